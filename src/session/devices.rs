//! Listing a user's sessions.

use std::collections::{HashMap, HashSet};

use time::OffsetDateTime;

use super::{
    DeviceId, SessionRepository,
    index::{Entry, Index},
    repository::LoadedSession,
    user_index::check_user,
};
use crate::Result;

/// One of a user's sessions, as [`Sessions::list`](crate::Sessions::list) gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// What [`Sessions::revoke`](crate::Sessions::revoke) takes.
    pub id: DeviceId,
    /// When the user last signed in on it.
    pub created: OffsetDateTime,
    /// When it was last used, to within a sixtieth of the idle timeout.
    pub last_seen: OffsetDateTime,
    /// What [`Session::set_label`](crate::Session::set_label) stored. Escape it like any input.
    pub label: Option<String>,
    /// Whether it is the session that asked, through [`SignedIn::devices`](crate::SignedIn::devices).
    pub current: bool,
}

impl SessionRepository {
    /// The user's devices, in the order in which they first signed in.
    pub(crate) async fn list(&self, user: &str) -> Result<Vec<Device>> {
        check_user(user)?;
        let device = |loaded: LoadedSession| Device {
            id: loaded.record.device,
            created: loaded.record.lifetime.started.into(),
            last_seen: loaded.seen.max(loaded.record.lifetime.started).into(),
            label: loaded.record.label,
            current: false,
        };
        let (mut devices, mut places) = (Vec::<Option<Device>>::new(), HashMap::new());
        let mut entries: Vec<_> = self.index(user).await?.standing().copied().collect();
        let mut asked: HashSet<_> = entries.iter().map(|entry| entry.digest).collect();
        while !entries.is_empty() {
            for (entry, live) in self.probe(entries, device).await? {
                let place = *places.entry(entry.device).or_insert(devices.len());
                devices.resize(places.len(), None);
                devices[place] = live.or(devices[place].take());
            }
            // A device that seems dead may have been given a new id since the index was read.
            let seems_dead = |entry: &&Entry| {
                places.get(&entry.device).is_some_and(|&place| devices[place].is_none())
            };
            let index =
                if devices.contains(&None) { self.index(user).await? } else { Index::default() };
            entries = index
                .standing()
                .filter(seems_dead)
                .filter(|entry| asked.insert(entry.digest))
                .copied()
                .collect();
        }
        Ok(devices.into_iter().flatten().collect())
    }
}
