//! What must hold whatever fails, judged only by what clients send and are sent.

use std::collections::HashMap;

use http::StatusCode;

use super::{
    app::Action,
    world::{Cookie, Reply},
};
use crate::DeviceId;

/// Counts sends and replies, to tell which came first.
pub(super) type Moment = u64;

#[derive(Default)]
pub(super) struct Promises {
    now: Moment,
    cookies: HashMap<String, Grant>,
    /// When each revocation began and when it returned.
    revocations: Vec<(&'static str, Moment, Moment)>,
    /// When the logout of each signed-in device was acknowledged.
    logouts: HashMap<DeviceId, Moment>,
}

/// What one cookie value may open.
#[derive(Clone, Default)]
struct Grant {
    /// The logins that it comes from, with the time of each one's reply.
    logins: Vec<(&'static str, Moment)>,
    /// The signed-in device that it has been seen to open.
    device: Option<DeviceId>,
    /// When a reply said that it has been replaced or logged out.
    dead_since: Option<Moment>,
}

impl Promises {
    pub(super) fn tick(&mut self) -> Moment {
        self.now += 1;
        self.now
    }

    /// Every value that any reply has carried, whether or not that reply arrived.
    pub(super) fn all_cookies(&self) -> Vec<Cookie> {
        let mut all: Vec<_> = self.cookies.iter().collect();
        all.sort_by_key(|(_, grant)| grant.logins.clone());
        all.into_iter().map(|(value, _)| Some(value.clone())).collect()
    }

    pub(super) fn revoked(&mut self, began: Moment, user: &'static str) {
        let now = self.tick();
        self.revocations.push((user, began, now));
    }

    /// Takes in the reply to a request that was `sent` with `cookie`, and judges it.
    pub(super) fn observe(&mut self, sent: Moment, cookie: &Cookie, action: Action, reply: &Reply) {
        let (now, is_ok) = (self.tick(), reply.status == StatusCode::OK);
        assert!(
            matches!(reply.status.as_u16(), 200 | 401 | 403 | 409 | 503),
            "{action:?}: {reply:?}"
        );
        let mut grant =
            cookie.as_ref().map(|value| self.cookies[value].clone()).unwrap_or_default();
        if let Some(view) = &reply.view {
            for name in view.user.iter().chain(&view.secret) {
                let is_entitled = grant.logins.iter().any(|(user, _)| user == name);
                assert!(is_entitled, "an id from before a login sees what it added: {view:?}");
            }
            let is_dead = |since: Option<Moment>| since.is_some_and(|since| since < sent);
            assert!(view.user.is_none() || !is_dead(grant.dead_since), "a dead id works: {view:?}");
            if let Some((user, device)) = view.user.as_ref().zip(view.device) {
                assert!(
                    !is_dead(self.logouts.get(&device).copied()),
                    "a logout was undone: {view:?}"
                );
                let is_revoked = |&(_, login): &(_, Moment)| {
                    self.revocations
                        .iter()
                        .any(|(whose, began, done)| whose == user && login < *began && *done < sent)
                };
                let mut logins = grant.logins.iter().filter(|(name, _)| name == user);
                assert!(!logins.all(is_revoked), "a session has outrun revoke_all: {view:?}");
                grant.device = Some(device);
            }
        }

        let issued = reply.set_cookie.clone().filter(|value| !value.is_empty());
        if let Some(value) = issued.clone().filter(|value| Some(value) != cookie.as_ref()) {
            let mut logins = grant.logins.clone();
            if let Action::Login(user, _) = action {
                logins.push((user, now));
            }
            self.cookies.entry(value).or_insert(Grant { logins, ..Grant::default() });
        }
        let Some(value) = cookie else { return };
        let is_spent = match action {
            Action::Cycle => is_ok && issued.is_some_and(|new| new != *value),
            Action::Logout => is_ok,
            _ => false,
        };
        if is_spent {
            grant.dead_since.get_or_insert(now);
        }
        let stored = self.cookies.get_mut(value).unwrap();
        (stored.device, stored.dead_since) =
            (grant.device.or(stored.device), stored.dead_since.or(grant.dead_since));
    }

    /// Records that `device` was logged out by a client whose id is known to have been current.
    pub(super) fn logged_out(&mut self, device: DeviceId) {
        let now = self.tick();
        self.logouts.insert(device, now);
    }
}
