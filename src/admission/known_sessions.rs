//! The sessions that any instance has seen lately, and the task that shares them.

use std::{
    sync::{
        Arc, Once, Weak,
        atomic::{
            AtomicBool,
            Ordering::{AcqRel, Acquire, Release},
        },
    },
    time::Duration,
};

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{generations::Generations, slots::Slots};
use crate::{
    Error, Result, Store,
    bloom::shared::{Bits, Fingerprint, Shape},
    clock::Timestamp,
    outage::OutageLog,
    session::Digest,
};

/// For this many merges after a start, a failure or a new period, the previous generation is
/// merged too, since other instances may still be adding to it.
const CATCH_UP_MERGES: u8 = 10;
/// The merging rests once there has been no request for this long.
const REST_AFTER: Duration = Duration::from_secs(2);

pub(super) struct KnownSessions {
    store: Store,
    period_ms: u64,
    merge_every: Duration,
    generations: RwLock<Generations>,
    /// Whether a merge has succeeded since the start or the last rest.
    has_merged: AtomicBool,
    /// Whether there has been a request since the last merge began.
    has_traffic: AtomicBool,
    rest_ended: Arc<Notify>,
    started: Once,
}

impl KnownSessions {
    pub(super) fn new(store: Store, shape: Shape, period: Duration, merge_every: Duration) -> Self {
        let period_ms = period.as_millis() as u64;
        Self {
            generations: Generations::new(shape, store.now().as_millis() / period_ms).into(),
            store,
            period_ms,
            merge_every,
            has_merged: AtomicBool::new(false),
            has_traffic: AtomicBool::new(false),
            rest_ended: Arc::default(),
            started: Once::new(),
        }
    }

    /// Starts or resumes the merging. It ends when the last handle is dropped.
    pub(super) fn note_request(self: &Arc<Self>, slots: &Arc<Slots>) {
        self.note_traffic();
        self.started
            .call_once(|| drop(tokio::spawn(keep_merging(Arc::downgrade(self), slots.clone()))));
    }

    pub(super) fn add(&self, id: Digest) {
        self.generations().insert(Fingerprint::of(id.0));
        self.note_traffic();
    }

    fn note_traffic(&self) {
        // Reading first keeps the cores from fighting over the flag.
        if !self.has_traffic.load(Acquire) && !self.has_traffic.swap(true, AcqRel) {
            self.rest_ended.notify_one();
        }
    }

    /// Until it has merged, an instance cannot tell who is new, so it counts every id as known.
    pub(super) fn knows(&self, id: Digest) -> bool {
        !self.has_merged.load(Acquire) || self.generations().contains(Fingerprint::of(id.0))
    }

    fn generations(&self) -> RwLockReadGuard<'_, Generations> {
        let number = self.store.now().as_millis() / self.period_ms;
        if !self.generations.read().serve(number) {
            self.generations.write().turn_to(number);
        }
        self.generations.read()
    }

    async fn merge(&self, number: u64, bits: &Bits) -> Result<()> {
        // Instances with other settings keep to their own keys.
        let condition = format!("{}-{}-{number}", bits.shape().bytes(), self.period_ms);
        let key = self.store.prefix("admission", "seen").key(&condition);
        let deadline = Timestamp::from_millis((number + 2) * self.period_ms);
        super::union::merge_bits(&self.store, &key, bits, deadline).await
    }
}

impl Drop for KnownSessions {
    fn drop(&mut self) {
        self.rest_ended.notify_one();
    }
}

async fn keep_merging(weak: Weak<KnownSessions>, slots: Arc<Slots>) {
    let (mut last_number, mut catching_up, mut is_failing) = (None, 0, false);
    let (log, mut last_traffic) = (OutageLog::default(), Instant::now());
    while let Some(known) = weak.upgrade() {
        if known.has_traffic.swap(false, AcqRel) || slots.in_flight() > 0 {
            last_traffic = Instant::now();
        } else if !is_failing && last_traffic.elapsed() >= REST_AFTER {
            known.has_merged.store(false, Release);
            let rest_ended = known.rest_ended.clone();
            drop(known);
            rest_ended.notified().await;
            continue;
        }
        let Generations { number, current, previous } = known.generations().clone();
        if last_number.replace(number) != Some(number) || is_failing {
            catching_up = CATCH_UP_MERGES;
        }
        let mut merged = known.merge(number, &current).await;
        if merged.is_ok() && catching_up > 0 {
            catching_up -= 1;
            merged = known.merge(number.saturating_sub(1), &previous).await;
        }
        let warn = |error: Error| tracing::warn!(%error, "admission cannot learn of other instances' visitors");
        is_failing = log.check(merged, warn).is_none();
        known.has_merged.fetch_or(!is_failing, Release);
        let pause = known.merge_every;
        drop(known);
        sleep(pause).await;
    }
}
