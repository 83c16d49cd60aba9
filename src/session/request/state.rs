//! What a request knows of its session, and how it comes to know it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use futures_util::future::join_all;
use tokio::sync::{Mutex, MutexGuard};

use super::{Origin, Presented, PresentedId};
use crate::{
    Error, ErrorKind, Result,
    clock::Timestamp,
    session::{
        Attributes, Digest, EndReason, Expiry, SessionId, SessionRepository,
        attributes::Changes,
        record::Tombstone,
        repository::{Activity, Found, LoadedSession},
    },
};

pub(crate) struct RequestSession {
    pub(crate) repository: Arc<SessionRepository>,
    pub(super) presented: Presented,
    arrived: Timestamp,
    /// LoadedSession across round trips, so that the calls of one request take turns.
    pub(super) state: Mutex<State>,
    pub(super) settings: parking_lot::Mutex<PendingSettings>,
    /// Set when the response has gone, after which no id can reach the client.
    pub(super) detached: AtomicBool,
    /// See [`RequestSession::take_alarm`]. Zero when it is not set.
    pub(super) alarm_millis: AtomicU64,
}

/// What can be asked for without waiting.
#[derive(Clone, Default)]
pub(super) struct PendingSettings {
    pub(super) expiry: Option<Expiry>,
    pub(super) label: Option<String>,
    pub(super) activity: Activity,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) standing: Status,
    pub(super) changes: Changes,
    pub(super) cycle: bool,
    /// The id of the live session, and the deadline that the client has been given for it.
    pub(super) client: Option<(SessionId, CookieState)>,
    /// The id that a new or rotated session will get.
    pub(super) next_id: Option<SessionId>,
    pub(super) logged_out: bool,
    /// A failure that the response must not hide, whatever the handler made of it.
    pub(super) failure: Option<Error>,
    /// An anonymous session that got a new id after the response. It can be watched and kept
    /// alive, but not read: the rotation may have been meant to lock this connection out.
    pub(super) trail: Option<Box<LoadedSession>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CookieState {
    /// The id is new.
    Nothing,
    /// The client has the id, but not in the form in which it is sent now.
    Outdated,
    Deadline(Option<Timestamp>),
}

#[derive(Default)]
#[expect(clippy::large_enum_variant, reason = "the visit is already on the heap")]
pub(super) enum Status {
    #[default]
    Unread,
    /// No session. A write starts one.
    Absent(Option<EndReason>),
    /// The request was under way when its session ended or got a new id. It may not write.
    Stale(Digest, Option<EndReason>),
    Live(LoadedSession),
}

impl State {
    pub(super) fn loaded(&self) -> Option<&LoadedSession> {
        match &self.standing {
            Status::Live(loaded) => Some(loaded),
            _ => None,
        }
    }

    /// The stored attributes, and the request's changes to them.
    pub(super) fn attributes<'a>(
        &'a mut self,
        none: &'a Attributes,
    ) -> (&'a Attributes, &'a mut Changes) {
        match &self.standing {
            Status::Live(loaded) => (&loaded.record.attributes, &mut self.changes),
            _ => (none, &mut self.changes),
        }
    }

    /// Takes in what the id with this digest now leads to, for a session that was live.
    pub(super) fn refresh(&mut self, digest: Digest, found: Found) {
        self.changes.rebase();
        self.standing = match found {
            Found::Live(loaded) => Status::Live(loaded),
            Found::Gone(Tombstone::Rotated { .. }) => Status::Stale(digest, None),
            Found::Gone(Tombstone::Ended { reason, .. }) => Status::Stale(digest, Some(reason)),
            Found::Absent => Status::Stale(digest, Some(EndReason::Expired)),
        };
    }

    /// Notes an error that says the store and the handler's idea of the session have parted.
    pub(super) fn note<T>(&mut self, result: Result<T>) -> Result<T> {
        use ErrorKind::{NewerFormat, SessionEnded, Unavailable, Unconfirmed};
        result.inspect_err(|error| {
            if matches!(error.kind(), Unavailable | Unconfirmed | NewerFormat | SessionEnded) {
                self.failure.get_or_insert_with(|| error.clone());
            }
        })
    }
}

impl RequestSession {
    pub(crate) fn new(repository: Arc<SessionRepository>, presented: Presented) -> Self {
        Self {
            arrived: if presented.is_empty() {
                Timestamp::default()
            } else {
                repository.store.now()
            },
            repository,
            presented,
            state: Mutex::default(),
            settings: parking_lot::Mutex::default(),
            detached: AtomicBool::new(false),
            alarm_millis: AtomicU64::new(0),
        }
    }

    pub(crate) fn detach(&self) {
        self.detached.store(true, Relaxed);
    }

    pub(super) fn is_detached(&self) -> bool {
        self.detached.load(Relaxed)
    }

    /// Calls seldom overlap, so waiting is kept out of every handler's future.
    pub(super) async fn turn(&self) -> MutexGuard<'_, State> {
        if let Ok(state) = self.state.try_lock() {
            return state;
        }
        Box::pin(self.state.lock()).await
    }

    /// Takes the request's turn, with the session read: once during the request, and anew for
    /// each call after it, since a connection may outlive its session by hours.
    pub(super) async fn open(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.turn().await;
        self.prepare(&mut state).await?;
        Ok(state)
    }

    pub(super) async fn prepare(&self, state: &mut State) -> Result<()> {
        let detached = self.is_detached();
        let read = match (&state.standing, &state.failure) {
            // A request waits for a failing store only once.
            (_, Some(failure)) if !detached && failure.kind() != ErrorKind::SessionEnded => {
                Err(failure.clone())
            }
            (Status::Unread, _) => Box::pin(self.read(state)).await,
            (Status::Live(_), _) if detached => Box::pin(self.catch_up(state)).await,
            _ => return Ok(()),
        };
        state.note(read)
    }

    async fn read(&self, state: &mut State) -> Result<()> {
        state.standing = match self.presented.as_slice() {
            [] => Status::Absent(None),
            [only @ PresentedId { origin: Origin::Current, .. }] => {
                self.standing(only, self.repository.load(only.digest).await?)
            }
            _ => Box::pin(self.read_several()).await?,
        };
        if let Status::Live(loaded) = &state.standing {
            // Sliding waits for the response, since the handler may yet opt out of it.
            let left = loaded.deadline.since(self.arrived);
            let renewed =
                loaded.record.lifetime.deadline(self.arrived, &self.repository.policy.timeouts);
            if renewed.since(loaded.deadline) > left {
                self.alarm_millis.store((left.as_millis() as u64 / 2).max(1), Relaxed);
            }
            let ticket = self.presented.iter().find(|ticket| ticket.digest == loaded.digest);
            state.client = ticket.map(|ticket| match ticket.origin {
                Origin::Current => (ticket.id, CookieState::Deadline(loaded.client_deadline())),
                _ => (ticket.id, CookieState::Outdated),
            });
        }
        Ok(())
    }

    /// The first live session, or else the most telling of the dead ids.
    async fn read_several(&self) -> Result<Status> {
        let (old, own): (Vec<&PresentedId>, Vec<_>) =
            self.presented.iter().partition(|ticket| matches!(ticket.origin, Origin::Imported(_)));
        let loaded = join_all(own.iter().map(|ticket| self.repository.load(ticket.digest))).await;
        let mut best = Status::Absent(None);
        for (found, ticket) in loaded.into_iter().zip(own) {
            best = match (best, self.standing(ticket, found?)) {
                (_, live @ Status::Live(_)) => return Ok(live),
                (Status::Absent(None), other) | (Status::Absent(_), other @ Status::Stale(..)) => {
                    other
                }
                (best, _) => best,
            };
        }
        if let (Status::Absent(None), [old]) = (&best, old.as_slice()) {
            self.repository.import_session(old).await?;
            best = self.standing(old, self.repository.load(old.digest).await?);
        }
        Ok(best)
    }

    fn standing(&self, &PresentedId { digest, origin, .. }: &PresentedId, found: Found) -> Status {
        // A logout leaves tower-sessions' cookie in place.
        let was_told =
            |reason: EndReason| reason.client_knows() && !matches!(origin, Origin::Imported(_));
        match found {
            Found::Live(loaded) => Status::Live(loaded),
            Found::Gone(Tombstone::Rotated { .. }) => Status::Stale(digest, None),
            Found::Gone(Tombstone::Ended { reason, at })
                if was_told(reason) || self.arrived < at =>
            {
                Status::Stale(digest, Some(reason))
            }
            // This client was never told, so it is not late: it must be able to sign in again.
            Found::Gone(Tombstone::Ended { reason, .. }) => Status::Absent(Some(reason)),
            Found::Absent => Status::Absent(None),
        }
    }

    async fn catch_up(&self, state: &mut State) -> Result<()> {
        let Some(loaded) = state.loaded() else { return Ok(()) };
        let (digest, anonymous) = (loaded.digest, loaded.record.user.is_none());
        state.standing = match self.repository.follow(loaded).await? {
            Ok(rotated) if anonymous && rotated.digest != digest => {
                state.trail = Some(Box::new(rotated));
                Status::Stale(digest, None)
            }
            Ok(loaded) => Status::Live(loaded),
            Err(reason) => Status::Stale(digest, Some(reason)),
        };
        state.changes.rebase();
        Ok(())
    }
}
