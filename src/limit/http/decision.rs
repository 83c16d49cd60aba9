//! Deciding on one request: whose it is, whether a list names them, and what their bucket says.

use std::{collections::HashSet, sync::Arc};

use axum_core::response::{IntoResponse, Response};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{StatusCode, request::Parts};
use sha2::{Digest, Sha256};

use super::{
    address::{Networks, bucket_name},
    client::{Client, Kind, Proxies},
};
use crate::{
    Error, Result, Session,
    limit::{Allowance, LimitError, RateLimiter, limiter::BucketName},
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

impl List {
    /// A client whom a proxy hides could be anyone.
    fn may_hold(&self, client: Client) -> bool {
        self.networks.contains_host(client.address)
            || (client.kind == Kind::Proxy && !self.networks.is_empty())
    }

    /// What is granted to a proxy's address must not pass to everyone behind it.
    fn surely_holds(&self, client: Client) -> bool {
        client.kind == Kind::Visitor && self.networks.contains_host(client.address)
    }
}

/// A layer's checked settings.
pub(super) struct Rules {
    pub(super) limiter: RateLimiter,
    pub(super) subject: Subject,
    pub(super) proxies: Proxies,
    pub(super) ipv6_prefix: Option<u8>,
    pub(super) allow: List,
    pub(super) deny: List,
}

pub(super) enum Refusal {
    Denied,
    Limit(LimitError),
}

impl Rules {
    /// Gives no allowance for a request that is not counted.
    pub(super) async fn admit(&self, request: &Parts) -> Result<Option<Allowance>, Refusal> {
        let lists_addresses = !(self.allow.networks.is_empty() && self.deny.networks.is_empty());
        let client = lists_addresses.then(|| self.proxies.client(request)).transpose()?;
        if client.is_some_and(|client| self.deny.may_hold(client)) {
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
        if is_named_in(&self.allow) || client.is_some_and(|client| self.allow.surely_holds(client))
        {
            return Ok(None);
        }
        let bucket = match (name, &self.subject) {
            (Some(user), Subject::User(_)) => BucketName {
                current: format!("user={}", hash(&user)),
                version_1: Some(format!("user={user}")),
            },
            (Some(key), _) => BucketName::unchanged(format!("key={}", hash(&key))),
            (None, _) => {
                let client = client.map_or_else(|| self.proxies.client(request), Ok)?;
                bucket_name(client.address, self.ipv6_prefix)
            }
        };
        self.limiter.check_named(bucket, 1).await.map(Some).map_err(Refusal::Limit)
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
}

/// A user's id or an API token must not lie readable in Redis.
fn hash(name: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(name)[..16])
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
