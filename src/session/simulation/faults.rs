//! A back end that takes time, and fails where a plan says so.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    Error, ErrorKind, Key, Result,
    clock::Timestamp,
    store::{Backend, Native, Write},
};

const ONE_WAY: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// It is refused.
    Before,
    /// It runs, and its reply is lost.
    After,
    /// Its caller is told that it failed, and then it runs.
    Late,
    /// It runs, and its caller waits in vain until its deadline.
    Stall,
    /// It takes this many milliseconds more to arrive.
    Slow(u64),
}

impl Fault {
    pub(super) const ALL: [Self; 5] =
        [Self::Before, Self::After, Self::Late, Self::Stall, Self::Slow(20)];
}

/// The faults to come, by the number of the operation on any instance.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) operations: usize,
    pub(super) faults: HashMap<usize, Fault>,
}

pub(super) struct Faulty {
    pub(super) inner: Arc<dyn Backend>,
    pub(super) plan: Arc<Mutex<Plan>>,
}

impl Faulty {
    /// `kind` is what the caller is told if the operation may have run.
    fn disturb<T: Send + 'static>(
        &self,
        deadline: Instant,
        kind: ErrorKind,
        operation: impl Future<Output = Result<T>> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let fault = {
            let mut plan = self.plan.lock();
            plan.operations += 1;
            let number = plan.operations;
            plan.faults.remove(&number)
        };
        Box::pin(async move {
            if fault == Some(Fault::Before) || Instant::now() >= deadline {
                sleep(ONE_WAY).await;
                return Err(Error::unavailable("refused"));
            }
            let delay = match fault {
                Some(Fault::Late) => Duration::from_millis(300),
                Some(Fault::Slow(millis)) => Duration::from_millis(millis),
                _ => ONE_WAY,
            };
            // As on a real connection, what has been sent runs even if its caller is dropped.
            let sent = tokio::spawn(async move {
                sleep(delay).await;
                if Instant::now() > deadline {
                    Err(Error::unavailable("too late"))
                } else {
                    operation.await
                }
            });
            match fault {
                None | Some(Fault::Slow(_)) => {
                    let reply = sent.await.unwrap();
                    sleep(ONE_WAY).await;
                    return reply;
                }
                Some(Fault::Stall) => sleep_until(deadline).await,
                Some(_) => sleep(ONE_WAY * 2).await,
            }
            Err(Error::new(kind, "no reply"))
        })
    }
}

impl Backend for Faulty {
    fn now(&self) -> Timestamp {
        self.inner.now()
    }

    fn read<'a>(&'a self, key: &'a Key, deadline: Instant) -> BoxFuture<'a, Result<Bytes>> {
        let (inner, key) = (self.inner.clone(), key.clone());
        self.disturb(
            deadline,
            ErrorKind::Unavailable,
            async move { inner.read(&key, deadline).await },
        )
    }

    fn write(&self, write: Write, deadline: Instant) -> BoxFuture<'_, Result<Option<Bytes>>> {
        let inner = self.inner.clone();
        self.disturb(
            deadline,
            ErrorKind::Unconfirmed,
            async move { inner.write(write, deadline).await },
        )
    }

    fn native(&self) -> Native<'_> {
        self.inner.native()
    }
}
