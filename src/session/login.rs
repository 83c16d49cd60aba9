//! Signing in.
//!
//! A login is two writes: a pending entry in its user's index, and a [rotation](super::rotation) of
//! the session. The id is revealed only after both, and eviction and events wait for the response.
//!
//! From an anonymous session the writes go out in parallel, and the old id keeps working for a
//! while. Signing in over a signed-in session shuts the old id out at once. A change of user writes
//! the index first.

use std::{sync::Arc, time::Duration};

use futures_util::future::join;
use tokio::time::Instant;

use super::{
    DeviceId, EndReason,
    id::{Digest, SessionId},
    index::{Entry, LoadedIndex, eviction::Eviction, limit},
    loaded::{Activity, LoadedSession, session_ended},
    record::{Contents, EventKind, Lifetime, Notice, OldId, Record, Role, Scope},
    repository::{Draft, NEVER_CHECKED, SessionCell, SessionRepository},
    revocation,
    rotation::{NewId, WriteOutcome, record_events},
};
use crate::{Result, clock::Timestamp, store::Durability};

pub(super) struct Login<'a> {
    pub(super) sessions: &'a Arc<SessionRepository>,
    pub(super) user: &'a str,
    pub(super) kind: LoginKind,
    pub(super) scope: Scope,
    /// Applies what the request has pending.
    pub(super) prepare: &'a (dyn Fn(&mut Record, LoginCase) -> Result<()> + Sync),
    pub(super) deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoginKind {
    SignIn,
    /// The signed-in user has proved again who they are. The absolute limit stays.
    Reauthenticate,
}

/// What a login does to the session that its client came with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoginCase {
    /// There is none, or none that it may take over.
    Start,
    /// It is anonymous. The old id keeps a copy until the new one comes back.
    FromAnonymous,
    /// It is this user's already.
    Renew,
    /// It is another user's, which ends.
    Switch,
    /// An earlier login of this user has rotated it, and its reply may have been lost.
    Repeat,
}

/// What all attempts of one login must agree on.
struct Plan {
    now: Timestamp,
    /// For a session that is a new device.
    device: DeviceId,
}

/// What a trial of the login's rule has found.
struct Attempt<'a> {
    cell: &'a SessionCell,
    old: &'a SessionId,
    case: LoginCase,
    entry: Entry,
    /// Whether the session is in the index already, so that a revocation of it must stand.
    is_member: bool,
}

/// What has come of signing in to the session that the client came with.
enum TakeOver {
    Done(LoginCase),
    /// The old id has no right to what the cell holds, which is this.
    Refused(Contents),
}

impl Login<'_> {
    /// Signs in to the session of `old`, or to a new one. Gives `None` if the old id has lost its
    /// right to that session.
    pub(super) async fn run(
        &self,
        new: &mut NewId,
        old: Option<&Arc<LoadedSession>>,
        mut index: LoadedIndex,
    ) -> Result<Option<LoginCase>> {
        let sessions = self.sessions;
        let plan = Plan { now: sessions.store.now(), device: DeviceId::random() };
        let mut start = Record::new(plan.now, self.scope, &sessions.policy.timeouts);
        let case = 'written: {
            if let Some(old) = old {
                let record = match self.take_over(new, old, &mut index, &plan).await? {
                    TakeOver::Done(case) => break 'written case,
                    TakeOver::Refused(Contents::Session(record)) => record,
                    TakeOver::Refused(_) => return Ok(None),
                };
                // Another user's login is pending there, so this one goes on with a copy.
                let is_visitor = record.access.role(old.id(), plan.now) == Role::BeforeLogin;
                let Some(visitor) = record.visitor().filter(|_| is_visitor) else {
                    return Ok(None);
                };
                start = Record { device: start.device, ..visitor.clone() };
            }
            self.start(new, start, &mut index, &plan).await?;
            LoginCase::Start
        };
        self.schedule_eviction(new, index).await.map(|()| Some(case))
    }

    async fn start(
        &self,
        new: &mut NewId,
        mut record: Record,
        index: &mut LoadedIndex,
        plan: &Plan,
    ) -> Result<()> {
        self.sign_in(&mut record, plan.now);
        (self.prepare)(&mut record, LoginCase::Start)?;
        let entry = self.entry(new.id.digest, &record, plan.now);
        let probes =
            limit::check_limit(self.sessions, self.user, index, &entry, self.deadline).await?;
        let admit = limit::admit(self.sessions, index, entry, &probes, self.deadline);
        new.replaces = None;
        let (admitted, created) = join(admit, new.create(&record, NEVER_CHECKED)).await;
        admitted.and(created.map(drop))
    }

    async fn take_over(
        &self,
        new: &mut NewId,
        old: &Arc<LoadedSession>,
        index: &mut LoadedIndex,
        plan: &Plan,
    ) -> Result<TakeOver> {
        new.id = new.id.for_cell(old.cell.name);
        let (mut cell, mut contents) = (old.cell.clone(), self.sessions.contents(&old.cell)?);
        loop {
            // The entry is written beside the session, so it comes from a trial on the last read.
            let (deadline, touched) = (cell.deadline(), cell.touched());
            let mut trial = Draft { contents, deadline, touched, now: self.sessions.store.now() };
            let applied = self.apply(&mut trial, old.id(), &new.id, plan)?;
            let (Some((case, _)), Contents::Session(record)) = (applied, &trial.contents) else {
                return Ok(TakeOver::Refused(trial.contents));
            };
            let entry = self.entry(cell.name, record, plan.now);
            let is_member =
                matches!(case, LoginCase::Renew | LoginCase::Repeat) && record.visitor().is_none();
            if is_member && (index.is_remembered || index.entries.refusal(&entry).is_some()) {
                // Its entry may have come since the index was read. If not, it has been revoked.
                *index = self.sessions.index.read(self.user, self.deadline).await?;
                if let Some(reason) = index.entries.refusal(&entry) {
                    // Left as it is, it would turn away every retry until its next check.
                    let Self { sessions, user, deadline, .. } = *self;
                    Box::pin(revocation::end_unlisted(
                        sessions, user, &cell, entry, reason, deadline,
                    ))
                    .await?;
                    return Ok(TakeOver::Refused(Contents::Empty));
                }
            }
            let shuts_out = matches!(
                (case, self.kind),
                (LoginCase::Renew | LoginCase::Switch, LoginKind::SignIn)
            );
            new.replaces = shuts_out.then(|| old.clone());
            new.spares_old_id = self.kind == LoginKind::Reauthenticate;
            let attempt = Attempt { cell: &cell, old: old.id(), case, entry, is_member };
            match self.write(new, attempt, index, plan).await? {
                WriteOutcome::Written => return Ok(TakeOver::Done(case)),
                WriteOutcome::Declined(changed) => (cell, contents) = changed,
            }
        }
    }

    /// Writes the entry and the session. It declines if the cell has changed so that the entry no
    /// longer fits.
    async fn write(
        &self,
        new: &mut NewId,
        Attempt { cell, old, case, entry, is_member }: Attempt<'_>,
        index: &mut LoadedIndex,
        plan: &Plan,
    ) -> Result<WriteOutcome<(SessionCell, Contents)>> {
        let (sessions, deadline, id) = (self.sessions, self.deadline, new.id);
        let probes = limit::check_limit(sessions, self.user, index, &entry, deadline).await?;
        let admit = async {
            match is_member {
                true => limit::extend(sessions, index, entry, deadline).await,
                false => limit::admit(sessions, index, entry, &probes, deadline).await,
            }
        };
        let durability =
            if new.replaces.is_some() { Durability::Critical } else { Durability::Normal };
        let write = new.write(cell, durability, |draft| {
            let applied = self.apply(draft, old, &id, plan)?;
            let (Some((actual, notices)), Contents::Session(record)) = (applied, &draft.contents)
            else {
                return Ok(None);
            };
            // A parallel login of the same user may have got there first. Its entry is the same, so
            // this one goes on as a repeat.
            let is_repeat = (case, actual) == (LoginCase::FromAnonymous, LoginCase::Repeat);
            Ok((record.device == entry.device && (actual == case || is_repeat)).then_some(notices))
        });
        if case == LoginCase::Switch {
            // The other user's session must not end for a login that the index turns away.
            admit.await?;
            return write.await;
        }
        let (admitted, written) = join(admit, write).await;
        admitted.and(written)
    }

    /// The rule of a login. It gives `None` if the old id has no right to what the cell holds.
    fn apply(
        &self,
        draft: &mut Draft,
        old: &SessionId,
        new: &SessionId,
        plan: &Plan,
    ) -> Result<Option<(LoginCase, Vec<Notice>)>> {
        let Contents::Session(record) = &mut draft.contents else { return Ok(None) };
        let (now, lifetime) = (draft.now, record.lifetime);
        let case = match (record.access.role(old, now), record.belongs_to(self.user)) {
            (Role::Current, true) => LoginCase::Renew,
            (Role::Previous { .. }, true) if self.kind == LoginKind::SignIn => LoginCase::Renew,
            (_, true) if record.access.may_repeat_login(old, now) => LoginCase::Repeat,
            _ if self.kind == LoginKind::Reauthenticate => return Ok(None),
            (Role::Current, _) if record.user.is_none() => LoginCase::FromAnonymous,
            (Role::Current | Role::Previous { .. }, _) => LoginCase::Switch,
            (Role::BeforeLogin | Role::Replaced, _) => return Ok(None),
        };
        let mut events = Vec::new();
        match case {
            // `Start` never comes here, since it has no cell to change.
            LoginCase::Repeat | LoginCase::Start => record.repeat_login(new),
            LoginCase::Renew if self.kind == LoginKind::Reauthenticate => {
                let authenticated = std::mem::replace(&mut record.authenticated, plan.now);
                record.access.rotate(old, new, OldId::Session { authenticated }, now);
            }
            LoginCase::FromAnonymous | LoginCase::Renew | LoginCase::Switch => {
                let opens = if case == LoginCase::FromAnonymous {
                    record.as_visitor()
                } else {
                    OldId::LoginOnly
                };
                if case == LoginCase::Switch {
                    events.push(record.event(EventKind::Ended(EndReason::Replaced), plan.now));
                    let blank = Record::new(plan.now, self.scope, &self.sessions.policy.timeouts);
                    **record =
                        Record { device: plan.device, outbox: record.outbox.take(), ..blank };
                }
                self.sign_in(record, plan.now);
                events.extend(
                    (case == LoginCase::Switch).then(|| record.event(EventKind::Created, plan.now)),
                );
                record.access.rotate(old, new, opens, now);
                events.push(record.event(EventKind::SignedIn, record.lifetime.started));
            }
        }
        (self.prepare)(record, case)?;
        if events.is_empty() {
            self.sessions.move_times(draft, lifetime, Activity::Active, NEVER_CHECKED);
            return Ok(Some((case, events)));
        }
        let notices = record_events(self.sessions, record, events, draft.deadline);
        draft.deadline = record.lifetime.deadline(now, &self.sessions.policy.timeouts);
        draft.touched = NEVER_CHECKED;
        Ok(Some((case, notices)))
    }

    fn sign_in(&self, record: &mut Record, now: Timestamp) {
        let previous = record.user.replace(self.user.to_owned()).map(|_| record.lifetime.started);
        // Open connections tell a new login by its time, so two never share one.
        let started = now.max(previous.unwrap_or_default() + Duration::from_millis(1));
        record.lifetime =
            Lifetime::new(started, record.lifetime.expiry, &self.sessions.policy.timeouts);
        record.authenticated = started;
    }

    fn entry(&self, cell: Digest, record: &Record, now: Timestamp) -> Entry {
        Entry::new(cell, record, record.lifetime.deadline(now, &self.sessions.policy.timeouts))
    }

    /// Marks the pending logins that give way before the response, and leaves the rest for after it.
    async fn schedule_eviction(&self, new: &mut NewId, index: LoadedIndex) -> Result<()> {
        let entry = new.written.as_ref().ok_or_else(session_ended)?.entry();
        let eviction = Arc::new(Eviction::new(self.sessions.clone(), self.user.to_owned(), entry));
        new.on_undo = Some(Box::pin(eviction.clone().unmark()));
        let index = eviction.mark_pending_surplus(index, self.deadline).await?;
        let replaced = new.replaces.clone().filter(|old| old.record.device != entry.device);
        new.on_delivery = Some(Box::pin(eviction.evict(index, replaced)));
        Ok(())
    }
}
