//! The queues that events travel through.

use std::{sync::Arc, time::Duration};

use super::job::{Task, Watch};
use crate::{
    EndReason, EventKind, Result, Store,
    clock::Timestamp,
    codec::Value,
    queue::Queue,
    session::{
        record::{Notice, RecordCipher},
        repository::Tables,
    },
};

/// Devices are spread over this many queues, so that no Cluster slot takes them all. It is part of
/// the stored format.
const QUEUES: u8 = 8;
/// If no one handles events, each queue keeps this many, and as many overdue watches.
const BACKLOG: u64 = 16_384;
/// A watch comes this long after the deadline, so that the session is gone by then.
const SLACK: Duration = Duration::from_millis(50);

pub(super) struct EventQueues {
    pub(super) queues: Vec<Queue<Task>>,
    store: Store,
    cipher: Arc<RecordCipher>,
}

impl EventQueues {
    pub(super) fn new(store: &Store, tables: &Tables, cipher: Arc<RecordCipher>) -> Result<Self> {
        // No one could reach a dead letter, so a job is tried until it succeeds.
        let queue = |n| {
            let table = format!("{}session-events-{n}", tables.table_prefix);
            Queue::builder(store.clone(), table)
                .max_attempts(u32::MAX)
                .keep_at_most(BACKLOG)
                .build()
        };
        Ok(Self {
            queues: (0..QUEUES).map(queue).collect::<Result<_>>()?,
            store: store.clone(),
            cipher,
        })
    }

    async fn push(&self, task: Task, delay: Duration) -> Result<()> {
        let queue = &self.queues[usize::from(task.device().0[0] % QUEUES)];
        queue.push_encoded(Value::encode(&task, "an event")?, delay).await.map(drop)
    }

    pub(super) async fn push_watch(&self, watch: &Watch) -> Result<()> {
        self.push(Task::watch(watch, &self.cipher)?, watch.due.since(self.store.now()) + SLACK)
            .await
    }

    /// Queues one notice from the outbox of the session that `watch` is for.
    pub(super) async fn push_notice(&self, notice: &Notice, watch: &Watch) -> Result<()> {
        match notice {
            Notice::Watch(number) => {
                self.push_watch(&Watch { number: *number, ..watch.clone() }).await
            }
            Notice::Event { kind, user, device, at } => {
                let cipher = watch.is_sealed.then_some(&*self.cipher);
                self.push(
                    Task::event(*kind, user.as_deref(), *device, *at, cipher)?,
                    Duration::ZERO,
                )
                .await
            }
        }
    }

    pub(super) async fn push_end(
        &self,
        of: &Watch,
        reason: EndReason,
        at: Timestamp,
    ) -> Result<()> {
        let (user, device) = (of.user.clone(), of.device);
        self.push_notice(&Notice::Event { kind: EventKind::Ended(reason), user, device, at }, of)
            .await
    }
}
