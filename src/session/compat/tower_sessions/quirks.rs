//! All that we rely on in tower-sessions beyond its documentation. Each has a test below.
//!
//! Its `Session` is a concrete type that tells its store little, so these are how we learn the rest.
//!
//! | To learn or do | We rely on | Without it |
//! |---|---|---|
//! | Whose call reaches the store | [`own_call`] | Each native read would write to Redis |
//! | `clear`, as against `remove` | [`WITNESS`] | `flush` after `cycle_id` would sign no one out |
//! | `cycle_id`, as against `flush` | [`is_cycling`] | One would be taken for the other |
//! | That `set_expiry` was called | [`unset_expiry`] | Setting the idle timeout would be ignored |
//! | That a session with no id was read | [`was_looked_at`] | Every response would need `Vary` |

use std::{
    fmt::{self, Write},
    time::Duration,
};

use tower_sessions::{Expiry, Session};

/// Why we, and not the app, are calling a tower session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Purpose {
    /// To see its record.
    Pull,
    /// To change its own state. The store finds nothing, keeps nothing and deletes nothing.
    Reset,
}

tokio::task_local! {
    static PURPOSE: Purpose;
}

/// A session calls its store within the caller's task, so the store can ask for the [`purpose`].
pub(in crate::session) fn own_call<F: Future>(
    purpose: Purpose,
    call: F,
) -> impl Future<Output = F::Output> {
    PURPOSE.scope(purpose, call)
}

pub(in crate::session) fn purpose() -> Option<Purpose> {
    PURPOSE.try_get().ok()
}

/// Makes a session that has an id drop its record, so that it asks its store when it is next used.
pub(in crate::session) async fn forget(session: &Session) {
    let _ = own_call(Purpose::Reset, session.load()).await;
}

/// Leaves a session with an empty record and no id.
pub(super) async fn empty(session: &Session) {
    match session.id() {
        Some(_) => drop(own_call(Purpose::Reset, session.flush()).await),
        None => session.clear().await,
    }
}

/// Makes a session take the id that its store's `create` gives, and [`forget`] its record.
pub(super) async fn rename(session: &Session) {
    empty(session).await;
    let _ = own_call(Purpose::Reset, session.save()).await;
    forget(session).await;
}

/// An attribute that every record is given and that is never stored. The app cannot know of it, so
/// it goes missing only through `clear` or `flush`.
pub(in crate::session) const WITNESS: &str = "\0cloakroom";

/// For a store's `delete`: `cycle_id` drops the session's id before that call, and `flush` after.
pub(in crate::session) fn is_cycling(session: &Session) -> bool {
    session.id().is_none()
}

/// The expiry that a session starts with. The odd nanosecond makes whatever the app sets differ.
pub(super) fn unset_expiry(idle: Duration) -> Option<Expiry> {
    Some(Expiry::OnInactivity(time::Duration::NANOSECOND + idle))
}

/// Whether a session that has no id was read.
///
/// It answers without asking its store, yet the page depends on there being no cookie. Only its
/// `Debug` shows that it has made itself a record. If that output ever changes, the answer becomes
/// "yes", which costs a needless `Vary` and nothing else.
pub(super) fn was_looked_at(session: &Session) -> bool {
    let mut scan = Scan::Searching;
    // The scan stops the formatter with an error once it knows.
    let _ = write!(scan, "{session:?}");
    scan != Scan::NoRecord
}

#[derive(PartialEq)]
enum Scan {
    Searching,
    InRecord,
    NoRecord,
}

impl Write for Scan {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match (&self, piece) {
            (Self::Searching, "record") => *self = Self::InRecord,
            (Self::InRecord, "Some" | "expiry") => return Err(fmt::Error),
            (Self::InRecord, "None") => {
                *self = Self::NoRecord;
                return Err(fmt::Error);
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, OnceLock};

    use parking_lot::Mutex;
    use tower_sessions::{
        SessionStore,
        session::{Id, Record},
        session_store::Result,
    };

    use super::*;

    /// A store that writes down what it can tell of each call.
    #[derive(Default)]
    struct Spy {
        session: OnceLock<Session>,
        calls: Mutex<Vec<String>>,
    }

    impl fmt::Debug for Spy {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("Spy")
        }
    }

    impl Spy {
        fn with(id: Option<Id>) -> (Arc<Self>, Session) {
            let spy = Arc::new(Self::default());
            let session = Session::new(id, spy.clone(), unset_expiry(Duration::from_secs(60)));
            spy.session.set(session.clone()).unwrap();
            (spy, session)
        }

        fn note(&self, call: &str) {
            let why = purpose().map(|purpose| format!(" for {purpose:?}")).unwrap_or_default();
            self.calls.lock().push(format!("{call}{why}"));
        }

        fn calls(&self) -> Vec<String> {
            std::mem::take(&mut self.calls.lock())
        }
    }

    #[async_trait::async_trait]
    impl SessionStore for Spy {
        async fn load(&self, id: &Id) -> Result<Option<Record>> {
            self.note("load");
            let record = super::super::record::with_witness(*id, [("n".into(), 1.into())].into());
            Ok((purpose() != Some(Purpose::Reset)).then_some(record))
        }

        async fn create(&self, record: &mut Record) -> Result<()> {
            record.id = Id(2);
            Ok(())
        }

        async fn save(&self, record: &Record) -> Result<()> {
            self.note(if record.data.contains_key(WITNESS) { "save" } else { "save cleared" });
            Ok(())
        }

        async fn delete(&self, _: &Id) -> Result<()> {
            self.note(if is_cycling(self.session.get().unwrap()) { "cycle" } else { "flush" });
            Ok(())
        }
    }

    #[tokio::test]
    async fn the_store_can_tell_our_calls_from_the_apps() {
        let (spy, session) = Spy::with(Some(Id(1)));
        session.save().await.unwrap();
        own_call(Purpose::Pull, session.save()).await.unwrap();
        assert_eq!(spy.calls(), ["load", "save", "save for Pull"]);
    }

    #[tokio::test]
    async fn a_session_that_has_forgotten_asks_again_before_it_writes() {
        let (spy, session) = Spy::with(Some(Id(1)));
        session.insert("n", 2).await.unwrap();
        forget(&session).await;
        assert_eq!(session.insert_value("n", 3.into()).await.unwrap(), Some(1.into()));
        assert_eq!(spy.calls(), ["load", "load for Reset", "load"]);
    }

    #[tokio::test]
    async fn a_session_can_be_renamed() {
        for id in [None, Some(Id(1))] {
            let (_, session) = Spy::with(id);
            session.insert("n", 2).await.unwrap();
            rename(&session).await;
            assert_eq!((session.id(), session.get("n").await.unwrap()), (Some(Id(2)), Some(1)));
        }
    }

    #[tokio::test]
    async fn only_clear_removes_the_witness() {
        let (spy, session) = Spy::with(Some(Id(1)));
        session.remove_value("n").await.unwrap();
        session.save().await.unwrap();
        session.clear().await;
        session.save().await.unwrap();
        assert_eq!(spy.calls(), ["load", "save", "save cleared"]);
    }

    #[tokio::test]
    async fn the_store_can_tell_cycle_id_from_flush_and_hears_of_no_flush_after_it() {
        let (spy, session) = Spy::with(Some(Id(1)));
        session.flush().await.unwrap();
        assert_eq!(spy.calls(), ["flush"]);

        let (spy, session) = Spy::with(Some(Id(1)));
        session.cycle_id().await.unwrap();
        session.flush().await.unwrap();
        assert_eq!(spy.calls(), ["load", "cycle"]);
    }

    #[test]
    fn setting_the_idle_timeout_shows() {
        let (_, session) = Spy::with(None);
        let before = session.expiry();
        session.set_expiry(Some(Expiry::OnInactivity(time::Duration::MINUTE)));
        assert!(session.expiry() != before && session.is_modified());
    }

    #[tokio::test]
    async fn a_read_without_an_id_shows() {
        let (spy, session) = Spy::with(None);
        assert!(!was_looked_at(&session));
        session.get_value("n").await.unwrap();
        assert!(was_looked_at(&session) && spy.calls().is_empty());
    }
}
