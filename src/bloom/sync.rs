//! The task that keeps a [`Replica`] in step with the store.

use std::{
    sync::{Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::sleep;

use super::{
    audit::Audit,
    journal::Repair,
    replica::Replica,
    shared::{Bits, Generation, Request},
};
use crate::{Result, outage::OutageLog, store::in_background};

pub(super) const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// A filter that has not been used for this many intervals is synced only once in so many, since
/// some services bill for each command.
const IDLE_INTERVALS: u64 = 60;
/// After an outage, other instances get this many intervals to send what they could not add.
const SYNCS_AFTER_OUTAGE: u8 = 3;
const DOWNLOAD_CHUNK: usize = 256 * 1024;

pub(super) async fn keep_in_step(replica: Weak<Replica>) {
    let (log, mut audit, mut unused_for) = (OutageLog::default(), Audit::default(), 0);
    while let Some(replica) = replica.upgrade() {
        unused_for = if replica.was_used.swap(false, Relaxed) { 0 } else { unused_for + 1 };
        if unused_for < IDLE_INTERVALS || unused_for % IDLE_INTERVALS == 0 || replica.is_in_doubt()
        {
            let synced = log.check(sync(&replica, &mut audit).await, |error| {
                tracing::warn!(%error, key = %replica.key, "the Bloom filter passes everything");
            });
            let one_less = replica.syncs_to_wait.load(Relaxed).saturating_sub(1);
            replica.syncs_to_wait.store(synced.map_or(SYNCS_AFTER_OUTAGE, |()| one_less), Relaxed);
        }
        drop(replica);
        sleep(SYNC_INTERVAL).await;
    }
}

async fn sync(replica: &Replica, audit: &mut Audit) -> Result<()> {
    let held = replica.copy.read().as_ref().map(|(generation, _)| *generation);
    let status = replica.send(Request::Status).await?;
    *replica.warm_until.lock() = status.warm_until();
    repair(replica).await?;
    if !status.has_replication_id() {
        audit.run(replica).await?;
    }
    match status.live {
        live if live == held => {}
        Some(generation) => in_background(download(replica, generation)).await?,
        None => {
            tracing::warn!(
                key = %replica.key,
                "the Bloom filter expired, was lost or is corrupt; all passes until a rebuild"
            );
            replica.copy.write().take_if(|(generation, _)| Some(*generation) == held);
        }
    }
    Ok(())
}

async fn repair(replica: &Replica) -> Result<()> {
    let Some((repair, version)) = replica.journal.lock().repair() else { return Ok(()) };
    match repair {
        Repair::Resend(items) => drop(replica.resend(&items).await?),
        Repair::Discard => drop(replica.send(Request::Discard).await?),
    }
    replica.journal.lock().repaired(version);
    Ok(())
}

async fn download(replica: &Replica, generation: Generation) -> Result<()> {
    let bits = Bits::new(generation.shape);
    for offset in (0..generation.shape.bytes()).step_by(DOWNLOAD_CHUNK) {
        let answer = replica.send(Request::Download { offset, length: DOWNLOAD_CHUNK }).await?;
        if answer.generation != Some(generation) {
            return Ok(());
        }
        bits.merge(offset, &answer.bits);
    }
    replica.adopt(generation, bits);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::{
        Store,
        bloom::{BloomFilter, shared::Filters},
    };

    #[tokio::test(start_paused = true)]
    async fn an_idle_filter_is_synced_once_a_minute_and_at_once_when_it_is_used() {
        let store = Store::memory();
        let filter = BloomFilter::builder(store.clone(), "orders").capacity(9).build().unwrap();
        tokio::spawn(filter.clone().keep_warm(|| async { Ok::<_, Infallible>([1]) }));
        let filters = store.in_memory::<Filters>().unwrap();
        sleep(SYNC_INTERVAL * 100).await;
        filters.requests.store(0, Relaxed);
        sleep(SYNC_INTERVAL * 3600).await;
        assert_eq!(filters.requests.load(Relaxed), 60);

        filter.replica.send(Request::Discard).await.unwrap();
        assert!(filter.may_contain(2).await);
        sleep(SYNC_INTERVAL * 3).await;
        assert!(!filter.may_contain(2).await);
    }
}
