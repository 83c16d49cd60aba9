//! Telling two limits on one table from one limit whose quota has changed.
//!
//! The store sees another quota in both cases. But two limits are alive side by side in a process.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};

use super::bucket::{OtherQuotas, Quota};
use crate::Key;

/// The quotas of this process's limiters on one table.
type Quotas = RwLock<Vec<Quota>>;

static TABLES: Mutex<BTreeMap<Key, Weak<Quotas>>> = Mutex::new(BTreeMap::new());

/// Lists a limiter's quota under its table until it is dropped.
pub(super) struct Registration {
    quotas: Arc<Quotas>,
    own: Quota,
}

impl Registration {
    /// `table` is the start that the limiter's keys share.
    pub(super) fn new(table: Key, own: Quota) -> Self {
        let mut tables = TABLES.lock();
        tables.retain(|_, quotas| quotas.strong_count() > 0);
        let quotas = tables.get(&table).and_then(Weak::upgrade).unwrap_or_default();
        tables.insert(table, Arc::downgrade(&quotas));
        quotas.write().push(own);
        Self { quotas, own }
    }

    pub(super) fn other_quotas(&self) -> OtherQuotas {
        match self.quotas.read().iter().all(|quota| *quota == self.own) {
            true => OtherQuotas::Predecessors,
            false => OtherQuotas::Siblings,
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut quotas = self.quotas.write();
        if let Some(own) = quotas.iter().position(|quota| *quota == self.own) {
            quotas.swap_remove(own);
        }
    }
}
