//! Deciding on one request: whose it is, whether a list names them, and what their bucket says.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use axum_core::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{StatusCode, request::Parts};
use ipnet::Ipv6Net;
use sha2::{Digest, Sha256};

use super::address::{Networks, Proxies};
use crate::{
    Error, Result, Session,
    limit::{Allowance, LimitError, RateLimiter},
    outage::{Outages, probe_by_reading},
};

type KeyFn = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// What requests are counted by. One that has no such thing counts by its address.
#[derive(Clone)]
pub(super) enum Subject {
    Address,
    /// With the outages of the sessions' store, which need not be the limiter's.
    User(Arc<Outages>),
    Key(Arc<KeyFn>),
}

pub(super) struct List {
    pub(super) networks: Networks,
    pub(super) keys: HashSet<String>,
}

pub(super) struct Gate {
    pub(super) limiter: RateLimiter,
    pub(super) subject: Subject,
    pub(super) proxies: Proxies,
    pub(super) ipv6_prefix: u8,
    pub(super) allow: List,
    pub(super) deny: List,
}

pub(super) enum Refusal {
    Denied,
    Limit(LimitError),
}

impl Gate {
    /// Gives no allowance for a request that is not counted.
    pub(super) async fn admit(&self, request: &Parts) -> Result<Option<Allowance>, Refusal> {
        let lists_addresses = !(self.allow.networks.is_empty() && self.deny.networks.is_empty());
        let client = lists_addresses.then(|| self.proxies.client(request)).transpose()?;
        if client.is_some_and(|client| self.deny.networks.contains(client.address)) {
            return Err(Refusal::Denied);
        }
        let name = match &self.subject {
            Subject::Address => None,
            Subject::User(outages) => self.user(Session::of(&request.extensions)?, outages).await?,
            Subject::Key(key) => key(request),
        };
        let is_named_in = |list: &List| name.as_ref().is_some_and(|name| list.keys.contains(name));
        if is_named_in(&self.deny) {
            return Err(Refusal::Denied);
        }
        // A proxy's exemption does not pass to a client whom it hides.
        let known = client.filter(|client| !client.is_hidden);
        if is_named_in(&self.allow)
            || known.is_some_and(|client| self.allow.networks.contains(client.address))
        {
            return Ok(None);
        }
        let key = match name {
            Some(user) if matches!(self.subject, Subject::User(_)) => format!("user={user}"),
            // It is often an API token, which must not lie readable in Redis.
            Some(key) => {
                format!("key={}", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(key)[..16]))
            }
            None => self.address_key(self.proxies.client(request)?.address),
        };
        self.limiter.check(key).await.map(Some).map_err(Refusal::Limit)
    }

    /// The signed-in user. One whose session is out of reach counts as anonymous.
    async fn user(&self, session: &Session, outages: &Arc<Outages>) -> Result<Option<String>> {
        let Some((store, key)) = session.place() else { return session.user().await };
        match outages.attempt(store, &key, session.try_user(), probe_by_reading).await? {
            Some(user) => Ok(user),
            None if self.deny.keys.is_empty() => Ok(None),
            // The handler's own read might succeed, and would let a denied user in.
            None => Err(Error::unavailable("deny_keys cannot be checked without the session")),
        }
    }

    fn address_key(&self, address: IpAddr) -> String {
        match address {
            IpAddr::V4(address) => format!("ip={address}"),
            IpAddr::V6(address) => {
                let network = Ipv6Net::new(address, self.ipv6_prefix);
                let network = network.map_or(address, |network| network.network());
                // Colons would be escaped in the key.
                format!("ip={network}").replace(':', "-")
            }
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Limit(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Denied => (StatusCode::FORBIDDEN, "Access is denied.").into_response(),
            Self::Limit(error) => error.into_response(),
        }
    }
}
