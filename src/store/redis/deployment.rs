//! What is known about the Redis deployment as a whole, and shared by all its nodes.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};

use super::{
    address::Address,
    config::{ConnectOptions, Mode},
    url::Topology,
};
use crate::{Key, key::Prefix};

pub(super) struct Deployment {
    pub(super) options: Arc<ConnectOptions>,
    pub(super) has_sentinel: bool,
    pub(super) history: Arc<History>,
    /// The replicas that Sentinel or the Cluster would never promote.
    pub(super) unpromotable: RwLock<Vec<Address>>,
    /// For keys that live only as long as a probe.
    probe_prefix: Prefix,
    pub(super) probes: Ability,
    pub(super) wait: Ability,
    /// Whether one `MGET` may name any keys.
    pub(super) shared_reads: Ability,
    /// Whether one script may.
    pub(super) shared_scripts: Ability,
}

impl Deployment {
    pub(super) fn new(options: ConnectOptions, topology: &Topology, probe_prefix: Prefix) -> Self {
        let deployment = Self {
            options: Arc::new(options),
            has_sentinel: matches!(topology, Topology::Sentinel { .. }),
            history: Arc::default(),
            unpromotable: RwLock::default(),
            probe_prefix,
            probes: Ability::default(),
            wait: Ability::default(),
            shared_reads: Ability::default(),
            shared_scripts: Ability::default(),
        };
        if deployment.is_cluster() {
            deployment.shared_reads.rule_out();
            deployment.shared_scripts.rule_out();
        }
        deployment
    }

    /// A new key that nothing else uses.
    pub(super) fn probe_key(&self) -> Key {
        self.probe_prefix.key(&format!("{:x}", rand::random::<u64>()))
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.options.mode == Mode::Cluster
    }
}

/// Something that the servers are taken to allow until they show otherwise.
#[derive(Default)]
pub(super) struct Ability(AtomicBool);

impl Ability {
    pub(super) fn is_available(&self) -> bool {
        !self.0.load(Relaxed)
    }

    pub(super) fn rule_out(&self) {
        self.0.store(true, Relaxed);
    }
}

/// Counts the moments at which Redis may have lost writes that it had acknowledged.
///
/// The count rises before any reply from the server in question is handed out.
#[derive(Default)]
pub(in crate::store) struct History {
    breaks: AtomicU64,
    last_break: Mutex<Option<Instant>>,
    pub(in crate::store) changed: Notify,
}

impl History {
    pub(in crate::store) fn breaks(&self) -> u64 {
        self.breaks.load(SeqCst)
    }

    pub(in crate::store) fn broke_within(&self, time: Duration) -> bool {
        self.last_break.lock().is_some_and(|at| at.elapsed() < time)
    }

    pub(super) fn record_break(&self) {
        *self.last_break.lock() = Some(Instant::now());
        self.breaks.fetch_add(1, SeqCst);
        self.changed.notify_one();
    }

    /// The servers that are met at start-up have lost nothing that this instance wrote.
    pub(super) fn begin(&self) {
        *self.last_break.lock() = None;
    }
}
