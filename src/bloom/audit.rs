//! Noticing lost adds on a server that gives no replication id.
//!
//! Redis loses writes by going back to an earlier state. So if an item that was there at the last
//! sync is there now, only adds since then can be missing, and those are sent once more.

use super::{
    replica::Replica,
    shared::{Fingerprint, Generation, Request},
};
use crate::Result;

#[derive(Default)]
pub(super) struct Audit {
    /// The number of the first add that has not been sent a second time.
    next: u64,
    /// The last one that has, and the generation that was live then.
    witness: Option<(Fingerprint, Generation)>,
}

impl Audit {
    pub(super) async fn run(&mut self, replica: &Replica) -> Result<()> {
        if let Some((item, then)) = self.witness {
            let answer = replica.send(Request::Check(item)).await?;
            if answer.live != Some(then) || answer.generation.is_none() {
                // A later generation may have dropped the item with its row.
                if answer.live.is_some_and(|live| live.id <= then.id) {
                    // The adds of instances that have stopped since are lost too.
                    replica.send(Request::Discard).await?;
                }
                self.witness = None;
            }
        }
        let (items, next) = replica.journal.lock().since(self.next);
        if let Some(&last) = items.last() {
            self.witness = replica.resend(&items).await?.map(|live| (last, live));
        }
        self.next = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, time::Duration};

    use tokio::time::sleep;

    use crate::{
        Store,
        bloom::{BloomFilter, shared::Filters},
    };

    /// The memory store has no replication id either.
    #[tokio::test(start_paused = true)]
    async fn a_lost_add_is_sent_again_or_turns_the_filter_cold() {
        let store = Store::memory();
        let [a, b] = [(); 2]
            .map(|()| BloomFilter::builder(store.clone(), "orders").capacity(99).build().unwrap());
        let (filters, pause) = (store.in_memory::<Filters>().unwrap(), Duration::from_millis(1500));
        a.rebuild(|| async { Ok::<_, Infallible>([0; 0]) }).await.unwrap();

        a.add(1).await.unwrap();
        filters.lose_all_adds();
        a.add(2).await.unwrap();
        sleep(pause).await;
        assert!(b.may_contain(1).await && !b.may_contain(3).await);

        filters.lose_all_adds();
        sleep(pause).await;
        assert!(!b.is_warm().await.unwrap());
    }
}
