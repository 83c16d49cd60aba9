//! The ids that a request comes with, and which of them counts.

use std::sync::Arc;

use futures_util::{TryFutureExt, future::try_join_all};
use smallvec::SmallVec;
use tokio::time::Instant;

use crate::{
    Result,
    session::{
        compat::import,
        id::SessionId,
        loaded::{LoadedSession, Status},
        lookup,
        record::Role,
        repository::SessionRepository,
    },
};

/// In the order in which they are tried.
pub(crate) type PresentedIds = SmallVec<[PresentedId; 1]>;

#[derive(Clone, Copy)]
pub(crate) struct PresentedId {
    pub(in crate::session) id: SessionId,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Current,
    /// Signed with an older key, or one of two in a token, so the client should be sent it again.
    Outdated,
    /// Derived from this tower-sessions id, as little-endian bytes. It always comes last.
    Imported([u8; 16]),
}

/// The first live session, or else the most telling of the dead ids.
pub(super) async fn resolve(
    sessions: &Arc<SessionRepository>,
    presented: &[PresentedId],
    deadline: Instant,
) -> Result<Status> {
    // A browser keeps its old cookie long after its session has been imported.
    if let [own, PresentedId { origin: Origin::Imported(_), .. }] = presented
        && let live @ Status::Live(_) = lookup::load(sessions, own.id, deadline).await?
    {
        return Ok(live);
    }
    let (old, own): (Vec<&PresentedId>, Vec<_>) =
        presented.iter().partition(|presented| matches!(presented.origin, Origin::Imported(_)));
    let rank = |status: &Status| match status {
        Status::Live(_) => 0,
        Status::Replaced(_) => 1,
        Status::Absent(Some(_)) => 2,
        Status::Absent(None) => 3,
    };
    let load_best = || {
        let loads: Vec<_> =
            own.iter().map(|own| lookup::load(sessions, own.id, deadline)).collect();
        try_join_all(loads).map_ok(|all| all.into_iter().min_by_key(rank))
    };
    // A token with two ids comes from a request that failed, and that may be undoing its rotation.
    let is_in_doubt = |loaded: &LoadedSession| {
        let ids = own.iter().filter(|own| own.id.cell == loaded.cell.name).count();
        ids > 1 && loaded.role == Role::Current && loaded.record.access.may_be_undone()
    };
    let best = match load_best().await? {
        Some(Status::Live(loaded)) if is_in_doubt(&loaded) => {
            match lookup::confirm(sessions, &loaded, deadline).await? {
                live @ Status::Live(_) => Some(live),
                _ => load_best().await?,
            }
        }
        // The undoing may also have fallen between the two reads.
        Some(Status::Replaced(_)) if own.len() > 1 => load_best().await?,
        best => best,
    };
    let best = best.unwrap_or(Status::Absent(None));
    // Behind a dead id, the old layer may have started another session during a rolling deploy.
    let is_other = |old: &&&PresentedId| own.iter().all(|own| own.id.cell != old.id.cell);
    match old.iter().find(is_other).filter(|_| best.live().is_none()) {
        Some(old) => {
            import::adopt(sessions, old, deadline).await?;
            let imported = lookup::load(sessions, old.id, deadline).await?;
            Ok(std::cmp::min_by_key(best, imported, rank))
        }
        None => Ok(best),
    }
}
