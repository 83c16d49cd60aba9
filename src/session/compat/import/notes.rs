//! Notes about old sessions. Each is a cell that holds only its format version and its time.
//!
//! | Key, after `session:` | Says |
//! |---|---|
//! | `imported:<cell>` | This old session has been imported or ended |
//! | `revoked:<user's digest>` | This user's old sessions were revoked |
//! | `revoked:unowned-<n>` | So were those whose user is not known |
//! | `revoked:everyone` | So were all |
//! | `imported:unowned` | A session has been imported whose user is not known |
//!
//! An old store cannot be searched, so a revocation leaves a note for imports to find. It does so
//! even on an instance that has no import, since others may have one.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tower_sessions::session::Record as OldRecord;

use super::{Import, settings::Owner};
use crate::{
    DeviceId, Error, Key, Result, SessionView,
    clock::Timestamp,
    session::{
        id::{Digest, SessionId},
        repository::SessionRepository,
        revocation,
    },
    store::{Cell, Change, Durability, Snapshot},
};

const NOTE: &[u8] = &[1];
/// No browser keeps a cookie longer, so no old session can turn up later.
const LONGEST_COOKIE: Duration = Duration::from_secs(400 * 24 * 60 * 60);
/// Every `revoke_all` writes one of these notes. With a single one, instances would contend for it.
const UNOWNED_NOTES: u32 = 16;
/// The attribute of an old record that holds its [`Stamp`].
pub(super) const STAMP: &str = "\0cloakroom.1";

/// Says that an old session was good for its user at some time, which tower-sessions does not
/// record. So a login through the old layer is not taken for one that an earlier revocation meant.
#[derive(Serialize, Deserialize)]
struct Stamp {
    user: Option<String>,
    millis: u64,
}

/// When `old` was last known to be good for the user that it names now.
pub(super) fn stamp_of(import: &Import, old: &OldRecord) -> Option<Timestamp> {
    let stamp = Stamp::deserialize(old.data.get(STAMP)?).ok()?;
    (stamp.user == import.user_in(old)).then(|| Timestamp::from_millis(stamp.millis))
}

/// Stamps `old`, unless it has a stamp for its user.
pub(super) fn stamp(import: &Import, old: &mut OldRecord, now: Timestamp) {
    if stamp_of(import, old).is_none() {
        let stamp = Stamp { user: import.user_in(old), millis: now.as_millis() };
        old.data.insert(STAMP.to_owned(), serde_json::json!(stamp));
    }
}

fn key(sessions: &SessionRepository, table: &str, name: &str) -> Key {
    sessions.tables.prefix(&sessions.store, table).key(name)
}

fn user_key(sessions: &SessionRepository, user: &str) -> Key {
    Digest::of(user.as_bytes()).key(&sessions.tables.prefix(&sessions.store, "revoked"))
}

fn unowned_key(sessions: &SessionRepository, number: u32) -> Key {
    key(sessions, "revoked", &format!("unowned-{number}"))
}

fn imported_key(sessions: &SessionRepository, id: &SessionId) -> Key {
    id.cell.key(&sessions.tables.prefix(&sessions.store, "imported"))
}

async fn write(
    sessions: &SessionRepository,
    key: Key,
    lifetime: Duration,
    deadline: Instant,
) -> Result<()> {
    let put = |old: Option<&Cell>, now: Timestamp| {
        let (deadline, touched) = old.map(|old| (old.deadline, old.touched)).unwrap_or_default();
        let (deadline, touched) = (deadline.max(now + lifetime), touched.max(now));
        Ok::<_, Error>((Change::Put(Cell { payload: NOTE.into(), deadline, touched }), ()))
    };
    let unknown = Snapshot::default();
    sessions.store.modify_from(&key, &unknown, Durability::Critical, deadline, put).await.map(drop)
}

pub(super) async fn is_imported(
    sessions: &SessionRepository,
    id: &SessionId,
    deadline: Instant,
) -> Result<bool> {
    Ok(sessions.store.read(&imported_key(sessions, id), deadline).await?.cell().is_some())
}

/// The note outlasts `old`, even if a request in flight saves that once more.
pub(super) async fn note_imported(
    sessions: &SessionRepository,
    id: &SessionId,
    old: &OldRecord,
    deadline: Instant,
) -> Result<()> {
    let left = Duration::try_from(old.expiry_date - time::OffsetDateTime::now_utc());
    let lifetime = left.unwrap_or_default().min(LONGEST_COOKIE) + sessions.policy.timeouts.absolute;
    write(sessions, imported_key(sessions, id), lifetime, deadline).await
}

pub(super) async fn note_unowned(sessions: &SessionRepository, deadline: Instant) -> Result<()> {
    let timeouts = sessions.policy.timeouts;
    let longest = timeouts.remember.max(timeouts.absolute);
    write(sessions, key(sessions, "imported", "unowned"), longest, deadline).await
}

/// Whether a revocation has ruled `old` out.
pub(super) async fn is_revoked(
    sessions: &SessionRepository,
    import: &Import,
    old: &OldRecord,
    deadline: Instant,
) -> Result<bool> {
    let mut keys = vec![key(sessions, "revoked", "everyone")];
    match import.owner(old) {
        Owner::User(user) => keys.push(user_key(sessions, &user)),
        Owner::Unknown => keys.extend((0..UNOWNED_NOTES).map(|n| unowned_key(sessions, n))),
        Owner::Nobody => {}
    }
    let notes = try_join_all(keys.iter().map(|key| sessions.store.read(key, deadline))).await?;
    let good_at = stamp_of(import, old).unwrap_or_default();
    Ok(notes.iter().flat_map(|note| note.cell()).any(|note| note.touched >= good_at))
}

/// Rules out the user's sessions that are still in an old store.
pub(in crate::session) async fn block(
    sessions: &SessionRepository,
    user: &str,
    deadline: Instant,
) -> Result<()> {
    write(sessions, user_key(sessions, user), LONGEST_COOKIE, deadline).await
}

/// Rules out all sessions that are still in an old store. A scan must come after this.
pub(in crate::session) async fn block_everyone(sessions: &SessionRepository) -> Result<()> {
    let deadline = sessions.store.deadline();
    write(sessions, key(sessions, "revoked", "everyone"), LONGEST_COOKIE, deadline).await
}

/// Ends every old session whose user is not known, imported or not, but for the device `keep`.
pub(in crate::session) async fn revoke_unowned(
    sessions: &Arc<SessionRepository>,
    keep: Option<DeviceId>,
) -> Result<()> {
    let (store, deadline) = (&sessions.store, sessions.store.deadline());
    // An import writes its note and then reads this one, so at least one of the two sees the other.
    let revoked = unowned_key(sessions, rand::random_range(0..UNOWNED_NOTES));
    write(sessions, revoked, LONGEST_COOKIE, deadline).await?;
    let imported = key(sessions, "imported", "unowned");
    let note = store.read(&imported, deadline).await?;
    if note.cell().is_none() {
        return Ok(());
    }
    tracing::warn!(
        "a revocation is ending every imported session whose user is not known; set Import::user"
    );
    let is_unowned = |SessionView { record, .. }: &SessionView<'_>| {
        record.user.is_none()
            && record.authenticated == Timestamp::default()
            && Some(record.device) != keep
    };
    revocation::revoke_where(sessions, &is_unowned).await?;
    if keep.is_none() {
        // If another has been imported since, the note has changed and stays.
        store.write(&imported, &note, None, Durability::Normal, store.deadline()).await?;
    }
    Ok(())
}
