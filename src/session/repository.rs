//! Reading and changing the cell of one session.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    compat::Import,
    hook::EventHook,
    id::Digest,
    index::UserIndex,
    loaded::{Activity, Holder, LoadedSession, Status},
    policy::Policy,
    record::{Contents, Lifetime, Record, RecordCipher, Role, is_tombstone},
};
use crate::{
    Error, Key, Result, Store,
    clock::Timestamp,
    key::Prefix,
    store::{Cell, Change, Durability, Snapshot},
};

/// As a cell's `touched` time, this makes the next request check the session against its user's
/// index. A login relies on that, since its two writes can each fail alone.
pub(super) const NEVER_CHECKED: Timestamp = Timestamp::EPOCH;

/// All sessions of one app.
pub(super) struct SessionRepository {
    pub(super) store: Store,
    pub(super) policy: Policy,
    pub(super) tables: Tables,
    pub(super) cipher: Arc<RecordCipher>,
    pub(super) index: UserIndex,
    pub(super) import: Option<Import>,
    pub(super) events: Option<Box<dyn EventHook>>,
}

/// Names the keys of one kind of session.
pub(super) struct Tables {
    /// The app's name for the kind and a dot, or nothing for the default kind.
    pub(super) table_prefix: String,
    pub(super) data: Prefix,
}

impl Tables {
    pub(super) fn new(store: &Store, table: Option<&str>) -> Self {
        let named = table.filter(|table| *table != "default");
        let table_prefix = named.map(|table| format!("{table}.")).unwrap_or_default();
        Self { data: store.prefix("session", &format!("{table_prefix}data")), table_prefix }
    }

    pub(super) fn prefix(&self, store: &Store, part: &str) -> Prefix {
        store.prefix("session", &format!("{}{part}", self.table_prefix))
    }
}

/// A session's cell as it was last read or written.
#[derive(Clone)]
pub(super) struct SessionCell {
    pub(super) name: Digest,
    pub(super) key: Key,
    snapshot: Snapshot,
}

impl SessionCell {
    pub(super) fn deadline(&self) -> Timestamp {
        self.snapshot.cell().map(|cell| cell.deadline).unwrap_or_default()
    }

    /// When the session was last checked against its user's index. That happens while it is in
    /// use, so this is its "last seen" too.
    pub(super) fn touched(&self) -> Timestamp {
        self.snapshot.cell().map(|cell| cell.touched).unwrap_or_default()
    }
}

/// A cell's state, for a rule to change.
pub(super) struct Draft {
    pub(super) contents: Contents,
    pub(super) deadline: Timestamp,
    pub(super) touched: Timestamp,
    pub(super) now: Timestamp,
}

/// Who writes, and whether that counts as use of the session.
#[derive(Clone, Copy)]
pub(super) struct EditOptions {
    pub(super) activity: Activity,
    /// Whether the response has gone, so that the writer is an open connection.
    pub(super) is_connection: bool,
}

impl SessionRepository {
    /// The cell with this name, taken to be empty.
    pub(super) fn cell(&self, name: Digest) -> SessionCell {
        SessionCell { name, key: name.key(&self.tables.data), snapshot: Snapshot::default() }
    }

    fn decode(&self, key: &Key, cell: Option<&Cell>) -> Result<Contents> {
        let Some(cell) = cell else { return Ok(Contents::Empty) };
        let contents = self.cipher.decode(key, &cell.payload)?;
        if matches!(contents, Contents::Unreadable) {
            tracing::error!(%key, "the stored session is corrupt, or cannot be decrypted, and counts as absent");
        }
        Ok(contents)
    }

    pub(super) fn contents(&self, cell: &SessionCell) -> Result<Contents> {
        self.decode(&cell.key, cell.snapshot.cell())
    }

    pub(super) async fn read(
        &self,
        name: Digest,
        deadline: Instant,
    ) -> Result<(SessionCell, Contents)> {
        let mut cell = self.cell(name);
        cell.snapshot = self.store.read(&cell.key, deadline).await?;
        let contents = self.contents(&cell)?;
        Ok((cell, contents))
    }

    /// What `holder` finds in a cell that has been read for its id.
    pub(super) fn status(&self, holder: Holder, read: (SessionCell, Contents)) -> Status {
        if matches!(&read.1, Contents::Session(record) if !self.policy.accepts(record.scope)) {
            return Status::Absent(None);
        }
        let now = self.store.now();
        Status::new(holder, read, |record| record.access.role(&holder.id, now), now)
    }

    /// What has become of `loaded`, for an open connection. An unchanged cell is not sent again.
    pub(super) async fn refresh(
        &self,
        loaded: &LoadedSession,
        deadline: Instant,
    ) -> Result<Status> {
        let mut cell = loaded.cell.clone();
        if let Some(changed) =
            self.store.read_if_changed(&cell.key, &cell.snapshot, deadline).await?
        {
            cell.snapshot = changed;
        }
        let (contents, now) = (self.contents(&cell)?, self.store.now());
        let role = |record: &Record| loaded.connection_role(record, now);
        Ok(Status::new(loaded.holder, (cell, contents), role, now).checked_at(loaded.checked))
    }

    /// The deadline of the session in a cell, if there is one, without fetching it.
    pub(super) async fn probe(&self, name: Digest, deadline: Instant) -> Result<Option<Timestamp>> {
        let head = self.store.read_head(&self.cell(name).key, 2, deadline).await?;
        Ok(head.filter(|head| !is_tombstone(&head.payload)).map(|head| head.deadline))
    }

    /// Applies `rule` to the cell atomically. It is written if the rule gives an output.
    ///
    /// `decoded` is what `known` holds, if the caller has that at hand.
    pub(super) async fn modify<T>(
        &self,
        known: &SessionCell,
        decoded: Option<&Record>,
        durability: Durability,
        deadline: Instant,
        mut rule: impl FnMut(&mut Draft) -> Result<Option<T>>,
    ) -> Result<(Option<T>, (SessionCell, Contents))> {
        let key = &known.key;
        let is_same = |a: Option<&Cell>, b: Option<&Cell>| {
            a.zip(b).is_some_and(|(a, b)| std::ptr::eq(&*a.payload, &*b.payload))
        };
        let apply = |cell: Option<&Cell>, now| {
            let contents = match decoded.filter(|_| is_same(cell, known.snapshot.cell())) {
                Some(record) => Contents::Session(Box::new(record.clone())),
                None => self.decode(key, cell)?,
            };
            let (deadline, touched) =
                cell.map(|cell| (cell.deadline, cell.touched)).unwrap_or_default();
            let mut draft = Draft { contents, deadline, touched, now };
            let Some(output) = rule(&mut draft)? else { return Ok((Change::Keep, None)) };
            let Draft { mut contents, deadline, touched, .. } = draft;
            let payload = self.cipher.encode(key, &contents)?;
            if let Contents::Session(record) = &mut contents {
                (record.is_outdated, record.was_sealed) = (false, self.cipher.encrypts());
                if let Some(plain) = payload.as_ref().filter(|_| !record.was_sealed) {
                    record.attributes.share_end_of(plain);
                }
            }
            let written = payload.map(|payload| Cell { payload, deadline, touched });
            let change = written.clone().map_or(Change::Delete, Change::Put);
            Ok::<_, Error>((change, Some((output, written, contents))))
        };
        let (applied, snapshot) =
            self.store.modify_from(key, &known.snapshot, durability, deadline, apply).await?;
        let stored = snapshot.cell();
        let (output, contents) = match applied {
            Some((output, written, contents)) if is_same(written.as_ref(), stored) => {
                (Some(output), contents)
            }
            // Other requests' changes went out in the same write.
            applied => (applied.map(|(output, ..)| output), self.decode(key, stored)?),
        };
        Ok((output, (SessionCell { name: known.name, key: key.clone(), snapshot }, contents)))
    }

    /// Applies `change` to the session as it is stored now, if the holder may still write to it.
    ///
    /// Gives what `change` returned in that case, and what the id leads to afterwards. Any write
    /// with an id that the client has sent also confirms the rotation that made that id.
    pub(super) async fn edit<T>(
        &self,
        loaded: &LoadedSession,
        options: EditOptions,
        deadline: Instant,
        mut change: impl FnMut(&mut Record) -> Result<T>,
    ) -> Result<(Option<T>, Status)> {
        let role = |record: &Record, now| match options.is_connection {
            true => loaded.connection_role(record, now),
            false => record.access.role(loaded.id(), now),
        };
        let rule = |draft: &mut Draft| {
            let Contents::Session(stored) = &mut draft.contents else { return Ok(None) };
            let role = role(stored, draft.now);
            if role == Role::Current && loaded.holder.is_presented && !options.is_connection {
                stored.access.confirm(loaded.id(), draft.now);
            }
            let record = match role {
                Role::Current | Role::Previous { .. } => Some(&mut **stored),
                Role::BeforeLogin => stored.visitor_mut(),
                Role::Replaced => None,
            };
            let Some(record) = record else { return Ok(None) };
            let before = (record.lifetime, record.attributes.size());
            record.attributes.drop_expired(draft.now);
            let output = change(record)?;
            self.policy.allow_size(before.1, record.attributes.size())?;
            // The cell's times belong to the login, not to the visitor beside it.
            if role != Role::BeforeLogin {
                self.move_times(draft, before.0, options.activity, loaded.checked);
            }
            Ok(Some(output))
        };
        let (output, after) = self
            .modify(&loaded.cell, loaded.whole_record(), Durability::Normal, deadline, rule)
            .await?;
        let now = self.store.now();
        let status = Status::new(loaded.holder, after, |record| role(record, now), now);
        Ok((output, status.checked_at(loaded.checked)))
    }

    /// Sets the times of a session that has been written to, and had the lifetime `before`.
    pub(super) fn move_times(
        &self,
        draft: &mut Draft,
        before: Lifetime,
        activity: Activity,
        checked: Timestamp,
    ) {
        let Contents::Session(record) = &mut draft.contents else { return };
        let (old, timeouts) = (draft.deadline, &self.policy.timeouts);
        if activity == Activity::Active {
            draft.deadline = before.slide(old, draft.now, timeouts);
            draft.touched = draft.touched.max(checked);
        }
        if record.lifetime != before {
            draft.deadline = record.lifetime.deadline(draft.now, timeouts);
        }
        // The watch that waits for the old deadline would report the expiry late.
        if draft.deadline < old && (record.outbox.is_some() || self.policy.records_events) {
            record.outbox.get_or_insert_default().add(Vec::new(), old);
        }
    }

    /// Stores a new deadline and the time of the last check, off the caller's path.
    pub(super) fn touch(self: &Arc<Self>, loaded: &LoadedSession, deadline: Timestamp) {
        let SessionCell { key, snapshot, .. } = &loaded.cell;
        if (deadline, loaded.checked) == (loaded.cell.deadline(), loaded.cell.touched()) {
            return;
        }
        // It goes on after another request's write, but never prolongs another lifetime.
        let (sessions, lifetime) = (self.clone(), loaded.record.lifetime);
        let is_same = move |key: &Key, cell: &Cell| {
            let contents = sessions.decode(key, Some(cell));
            matches!(contents, Ok(Contents::Session(record)) if record.lifetime == lifetime)
        };
        self.store.touch(key, snapshot, (deadline, loaded.checked), is_same);
    }
}
