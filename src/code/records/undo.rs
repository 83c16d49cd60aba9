//! Writes that must happen although their call has ended.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use super::Copies;
use crate::{code::record::Record, store::Durability};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Takes a write back in a task of its own, if it is dropped while armed.
pub(in crate::code) struct Undo {
    copies: Copies,
    edit: Arc<dyn Fn(&mut Record) + Send + Sync>,
    is_armed: AtomicBool,
}

impl Undo {
    pub(in crate::code) fn new(
        copies: &Copies,
        edit: impl Fn(&mut Record) + Send + Sync + 'static,
    ) -> Self {
        Self { copies: copies.clone(), edit: Arc::new(edit), is_armed: AtomicBool::new(false) }
    }

    /// Call it before the write is sent, since it may be stored without our hearing of it.
    pub(in crate::code) fn arm(&self) {
        self.is_armed.store(true, Relaxed);
    }

    pub(in crate::code) fn disarm(&self) {
        self.is_armed.store(false, Relaxed);
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if *self.is_armed.get_mut()
            && let Ok(runtime) = Handle::try_current()
        {
            let edit = self.edit.clone();
            runtime.spawn(keep_trying(self.copies.clone(), move |record| {
                edit(record);
                // The write may still be on its way. A new revision makes it fail when it arrives.
                record.must_write = true;
            }));
        }
    }
}

/// Applies `edit`, again after each failure for as long as a code lives.
pub(in crate::code) async fn keep_trying(mut copies: Copies, edit: impl Fn(&mut Record)) {
    let started = Instant::now();
    while let Err(error) = copies.edit(Durability::Critical, copies.store.deadline(), &edit).await {
        if started.elapsed() >= copies.policy.lifetime {
            return tracing::warn!(%error, "could not record what became of a code");
        }
        sleep(RETRY_PAUSE).await;
    }
}
