//! A real `tower_sessions::Session` on top of the request's [`RequestSession`].
//!
//! That type keeps a whole record of its own and knows only a `SessionStore`. So each request is
//! such a store. It hands out the visit's attributes, and turns a saved record into changes by
//! comparing it with what was handed out.
//!
//! To keep both interfaces in step, the tower session is *pulled* (saved, but only as far as the
//! visit) before a native call, and made to forget its record after a native change.

mod store;

use std::{mem, sync::Arc};

use http::{HeaderMap, Method};
use parking_lot::Mutex;
use tower_sessions::session::Id;

use super::peek::was_looked_at;
use crate::{
    Error, Result, Sessions,
    session::{
        http::{cookie::values_of, transport::Channel},
        id::Digest,
        record::{Attributes, Expiry, Scope},
        request::{Delivery, Origin, PresentedId, PresentedIds, RequestSession},
    },
};

/// Everything about one request's session.
pub(in crate::session) struct Context {
    pub(in crate::session) request: RequestSession,
    pub(in crate::session) sessions: Sessions,
    pub(in crate::session) channel: Channel,
    pub(in crate::session) is_head: bool,
    /// The session that an outer layer gave the request.
    pub(in crate::session) outer: Option<Arc<Context>>,
    bridge: Mutex<Bridge>,
}

#[derive(Default)]
struct Bridge {
    /// It holds this context, so it is let go when the request ends.
    tower: Option<tower_sessions::Session>,
    /// What the tower session's record loaded when it was last in step. `None` if it was given no
    /// record: one that it saves all the same was made by `clear`.
    handed_out: Option<Attributes>,
    expiry: Option<tower_sessions::Expiry>,
    /// Whether that record loaded [`store::WITNESS`].
    has_witness: bool,
    /// Set when that record holds the attributes of a user who has been replaced.
    is_stale: bool,
    is_cycled: bool,
    is_deleted: bool,
    /// The cause of the last failure, of which tower-sessions carries only the text.
    error: Option<Error>,
}

/// Why we, and not the app, are calling the tower session.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Pull,
    Forget,
}

tokio::task_local! {
    static PURPOSE: Purpose;
}

fn purpose() -> Option<Purpose> {
    PURPOSE.try_get().ok()
}

/// The tower session's id is the hash of the real one. It is as stable and as unique, but opens
/// nothing when that session's `Debug` prints it.
fn public_id(digest: Digest) -> Id {
    Id(i128::from_le_bytes(digest.0))
}

fn request_session(
    sessions: &Sessions,
    channel: Channel,
    presented: PresentedIds,
    delivery: Delivery,
) -> RequestSession {
    let repository = sessions.0.repository.clone();
    let scope = repository.policy.scopes.map_or(Scope::ANY, |scopes| scopes[channel as usize]);
    RequestSession::new(repository, presented, scope, delivery)
}

impl Context {
    pub(in crate::session) fn new(
        sessions: Sessions,
        method: &Method,
        headers: &HeaderMap,
        outer: Option<Arc<Self>>,
    ) -> (tower_sessions::Session, Arc<Self>) {
        let (channel, mut presented) = sessions.0.transport.read(headers);
        if let (Channel::Cookie, Some(import)) = (channel, &sessions.0.repository.import) {
            presented.extend(
                values_of(&import.cookie_name, headers).find_map(|value| import.read(value)),
            );
        }
        let id = match presented.as_slice() {
            [] => None,
            [only] | [only, PresentedId { origin: Origin::Imported(_), .. }] => {
                Some(only.id.digest)
            }
            // It is not known yet which is live, and a dead one may be shared with other clients.
            several => Some(Digest::of(
                &several.iter().flat_map(|ticket| ticket.id.digest.0).collect::<Vec<_>>(),
            )),
        };
        let repository = &sessions.0.repository;
        // The odd nanosecond makes whatever the app sets differ from this.
        let idle = time::Duration::NANOSECOND + repository.policy.timeouts.idle;
        let expiry = Some(tower_sessions::Expiry::OnInactivity(idle));
        let bridge = Bridge {
            handed_out: id.is_none().then(Attributes::default),
            expiry,
            ..Bridge::default()
        };

        let request = request_session(&sessions, channel, presented, Delivery::WithResponse);
        let is_head = method == Method::HEAD;
        let context = Arc::new(Self {
            request,
            sessions,
            channel,
            is_head,
            outer,
            bridge: Mutex::new(bridge),
        });
        let tower = tower_sessions::Session::new(id.map(public_id), context.clone(), expiry);
        context.bridge.lock().tower = Some(tower.clone());
        (tower, context)
    }

    /// A context that belongs to no request, and so has no tower session.
    pub(in crate::session) fn alone(
        sessions: Sessions,
        presented: PresentedIds,
        delivery: Delivery,
    ) -> Arc<Self> {
        let channel = Channel::Cookie;
        let request = request_session(&sessions, channel, presented, delivery);
        Arc::new(Self {
            request,
            sessions,
            channel,
            is_head: false,
            outer: None,
            bridge: Mutex::default(),
        })
    }

    pub(in crate::session) fn tower(&self) -> Option<tower_sessions::Session> {
        self.tower_if(|_, _| true)
    }

    pub(in crate::session) fn detach(&self) {
        self.request.detach();
        self.bridge.lock().tower = None;
    }

    fn tower_if(
        &self,
        condition: impl FnOnce(&Bridge, &tower_sessions::Session) -> bool,
    ) -> Option<tower_sessions::Session> {
        let bridge = self.bridge.lock();
        bridge.tower.as_ref().filter(|tower| condition(&bridge, tower)).cloned()
    }

    /// Whether the tower session may hold changes that the visit lacks.
    pub(in crate::session) fn has_news(&self) -> bool {
        self.bridge.lock().tower.as_ref().is_some_and(tower_sessions::Session::is_modified)
    }

    pub(in crate::session) fn was_used_without_id(&self) -> bool {
        self.bridge
            .lock()
            .tower
            .as_ref()
            .is_some_and(|tower| tower.id().is_none() && was_looked_at(tower))
    }

    pub(in crate::session) async fn pull(&self) -> Result<()> {
        self.pull_if(|tower| tower.is_modified()).await
    }

    /// Pulls, and gives the tower session an id: without one it would never ask for its record.
    pub(in crate::session) async fn before_change(&self) -> Result<()> {
        self.pull_if(|tower| tower.is_modified() || tower.id().is_none()).await
    }

    async fn pull_if(&self, is_needed: fn(&tower_sessions::Session) -> bool) -> Result<()> {
        let Some(tower) = self.tower_if(|_, tower| is_needed(tower)) else { return Ok(()) };
        Box::pin(async move {
            self.own_call(Purpose::Pull, tower.save()).await?;
            if mem::take(&mut self.bridge.lock().is_stale) {
                self.forget(&tower).await;
            }
            Ok(())
        })
        .await
    }

    pub(in crate::session) async fn after_change(&self) -> Result<()> {
        let Some(tower) =
            self.tower_if(|bridge, tower| bridge.handed_out.is_some() && tower.id().is_some())
        else {
            return Ok(());
        };
        // The app may have used the tower session while the native call was waiting.
        Box::pin(async move {
            self.pull().await?;
            self.forget(&tower).await;
            Ok(())
        })
        .await
    }

    /// Makes the tower session drop its record, so that it asks again when it is next used.
    async fn forget(&self, tower: &tower_sessions::Session) {
        self.bridge.lock().handed_out = None;
        let _ = self.own_call(Purpose::Forget, tower.load()).await;
    }

    pub(in crate::session) async fn after_logout(&self) {
        if let Some(tower) = self.tower_if(|_, _| true) {
            let _ = self.own_call(Purpose::Forget, tower.flush()).await;
        }
    }

    pub(in crate::session) fn set_expiry(&self, expiry: Expiry) {
        // This is later than anything set through the tower session so far.
        let mut bridge = self.bridge.lock();
        bridge.expiry = bridge.tower.as_ref().and_then(tower_sessions::Session::expiry);
        drop(bridge);
        self.request.configure(|settings| settings.expiry = Some(expiry));
    }

    async fn own_call<E>(
        &self,
        purpose: Purpose,
        call: impl Future<Output = Result<(), E>>,
    ) -> Result<()> {
        PURPOSE.scope(purpose, call).await.map_err(|_| {
            self.bridge
                .lock()
                .error
                .take()
                .unwrap_or_else(|| Error::unavailable("the tower session failed"))
        })
    }
}
