//! Giving a login its place among its user's sessions, within `max_per_user`.
//!
//! [`admit`] adds a pending entry and harms no one, since the login may yet fail. [`make_room`]
//! then runs at each [`Stage`]. Before the response it marks at most other pending logins, and an undo
//! removes those marks. Active sessions are evicted only after the response.

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::{Entries, Entry, EntryState, LoadedIndex};
use crate::{
    EndReason, Result, WhenFull,
    clock::Timestamp,
    session::{loaded::session_ended, record::Contents, repository::SessionRepository},
    store::Durability,
};

/// Up to this many sessions are all read before one is turned away. Of more, only the headers are.
const FEW: usize = 16;
/// Above this limit, even pending logins give way only after the response, which saves it a round
/// trip. The first use of an id still keeps the limit exact.
const MANY: usize = 100;
/// Each login looks at this many entries that may have idled out, so that those cannot pile up.
const SAMPLE: usize = 4;

/// Entries as they were when their sessions were looked at, and the deadline of each live one.
type Probes = Vec<(Entry, Option<Timestamp>)>;

/// How far a login has come, which says whom it may push out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It is stored. Other pending logins give way.
    Stored,
    /// Its response has gone. Active sessions give way too.
    Delivered,
    /// Its id has come back, which makes it active.
    Returned,
}

/// The index for a login to start from. Only a limit that can refuse the login needs it fresh.
pub(crate) async fn read_index(
    sessions: &SessionRepository,
    user: &str,
    deadline: Instant,
) -> Result<LoadedIndex> {
    match sessions.policy.when_full {
        WhenFull::EvictOldest => sessions.index.read_to_edit(user, deadline).await,
        WhenFull::RefuseNewest => sessions.index.read(user, deadline).await,
    }
}

/// Fails if the user has no place left and nothing may be evicted. Gives what it has found out.
pub(crate) async fn check_limit(
    sessions: &SessionRepository,
    user: &str,
    index: &LoadedIndex,
    entry: &Entry,
    deadline: Instant,
) -> Result<Probes> {
    if !is_refused(sessions, &index.entries, entry) {
        return Ok(Probes::new());
    }
    let probes = probe(sessions, user, index.entries.signed_in().collect(), deadline).await?;
    let mut entries = index.entries.clone();
    learn(&mut entries, &probes, sessions.store.now());
    if is_refused(sessions, &entries, entry) {
        Err(sessions.policy.too_many_sessions())
    } else {
        Ok(probes)
    }
}

fn is_refused(sessions: &SessionRepository, entries: &Entries, entry: &Entry) -> bool {
    sessions.policy.when_full == WhenFull::RefuseNewest
        && entries.active_beside(entry) >= sessions.policy.max_per_user
        && entries.get(entry).is_none_or(|own| own.state != EntryState::Active)
}

/// Adds the entry of a session that is about to be signed in.
pub(crate) async fn admit(
    sessions: &SessionRepository,
    index: &mut LoadedIndex,
    entry: Entry,
    probes: &Probes,
    deadline: Instant,
) -> Result<()> {
    let admit = |entries: &mut Entries| {
        learn(entries, probes, sessions.store.now());
        if is_refused(sessions, entries, &entry) {
            return Err(sessions.policy.too_many_sessions());
        }
        entries.admit(entry);
        Ok(())
    };
    // If a failover lost the entry, a revocation could not find the session.
    sessions.index.edit(index, Durability::Critical, deadline, admit).await
}

/// Makes the entry of a signed-in session last longer, before the session itself may.
pub(crate) async fn extend(
    sessions: &SessionRepository,
    index: &mut LoadedIndex,
    entry: Entry,
    deadline: Instant,
) -> Result<()> {
    let extend = |entries: &mut Entries| match entries.refusal(&entry) {
        Some(_) => Err(session_ended()),
        None => {
            entries.admit(entry);
            Ok(())
        }
    };
    sessions.index.edit(index, Durability::Normal, deadline, extend).await
}

/// Marks as revoking the entries that must go for `entry` to be within the limit, and tells `note`
/// before each attempt to write that. If nothing may be evicted, it can be `entry` itself.
pub(crate) async fn make_room(
    sessions: &SessionRepository,
    user: &str,
    index: &mut LoadedIndex,
    entry: &Entry,
    stage: Stage,
    deadline: Instant,
    note: impl Fn(&[Entry]),
) -> Result<()> {
    let limit = (sessions.policy.max_per_user, sessions.policy.when_full);
    if stage == Stage::Stored && limit.1 == WhenFull::EvictOldest && limit.0 > MANY {
        return Ok(());
    }
    let may_go = |other: &Entry| stage != Stage::Stored || other.state == EntryState::Pending;
    let is_crowded = index.entries.surplus(entry, limit, &[]).iter().any(may_go);
    let others = index.entries.0.iter().filter(|other| !other.is(entry)).copied();
    let now = sessions.store.now();
    // Only live sessions count, so any that may have ended are looked at before one is evicted.
    let overdue = others.clone().filter(|other| other.live_until < now);
    let suspects: Vec<_> = match stage {
        _ if is_crowded && index.entries.0.len() <= FEW => others.collect(),
        _ if is_crowded => overdue.collect(),
        Stage::Delivered => overdue.take(SAMPLE).collect(),
        Stage::Stored | Stage::Returned => Vec::new(),
    };
    if !is_crowded && suspects.is_empty() && stage != Stage::Returned {
        return Ok(());
    }
    let probes = probe(sessions, user, suspects, deadline).await?;
    let failed: Vec<_> =
        probes.iter().filter(|(_, live)| live.is_none()).map(|(entry, _)| *entry).collect();
    let make_room = |entries: &mut Entries| {
        learn(entries, &probes, now);
        if entries.refusal(entry).is_some() {
            note(&[]);
            return Ok(());
        }
        let mut surplus = entries.surplus(entry, limit, &failed);
        surplus.retain(may_go);
        entries.revoke(EndReason::SignedInElsewhere, |other| {
            surplus.iter().any(|gone| gone.is(other))
        });
        if let Some(own) =
            entries.get_mut(entry).filter(|own| stage == Stage::Returned && !own.is_revoking())
        {
            (own.state, own.expires) = (EntryState::Active, own.expires.max(entry.expires));
        }
        let state = EntryState::Revoking(EndReason::SignedInElsewhere);
        note(&surplus.into_iter().map(|gone| Entry { state, ..gone }).collect::<Vec<_>>());
        Ok(())
    };
    sessions.index.edit(index, Durability::Normal, deadline, make_room).await
}

async fn probe(
    sessions: &SessionRepository,
    user: &str,
    suspects: Vec<Entry>,
    deadline: Instant,
) -> Result<Probes> {
    let are_few = suspects.len() <= FEW && sessions.policy.max_per_user <= FEW;
    let probe = |entry: Entry| async move {
        let live_until = match are_few {
            false => sessions.probe(entry.cell, deadline).await?,
            true => match sessions.read(entry.cell, deadline).await? {
                (cell, Contents::Session(record)) if entry.stands_for(user, &record) => {
                    Some(cell.deadline())
                }
                (cell, Contents::Unreadable) => Some(cell.deadline()),
                _ => None,
            },
        };
        Ok((entry, live_until))
    };
    try_join_all(suspects.into_iter().map(probe)).await
}

/// Notes which sessions are live, and drops the entries of those that are gone for good.
fn learn(entries: &mut Entries, probes: &Probes, now: Timestamp) {
    if probes.is_empty() {
        return;
    }
    let probes: std::collections::HashMap<_, _> =
        probes.iter().map(|probe| ((probe.0.cell, probe.0.device), probe)).collect();
    entries.0.retain_mut(|entry| {
        // An entry that has changed since belongs to a newer login.
        match probes.get(&(entry.cell, entry.device)).filter(|(then, _)| then == entry) {
            Some((_, Some(live_until))) => entry.live_until = *live_until,
            // A pending login's session may still be on its way to the store.
            Some((_, None)) => {
                return entry.state == EntryState::Pending && entry.live_until >= now;
            }
            None => {}
        }
        true
    });
}
