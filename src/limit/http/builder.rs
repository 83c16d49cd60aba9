//! Settings of a [`RateLimitLayer`].

use std::{fmt, sync::Arc};

use http::request::Parts;

use super::{
    ProxyHeader, RateLimitLayer,
    address::Networks,
    client::Proxies,
    decision::{List, Rules, Subject},
};
use crate::{Error, Result, limit::RateLimiter, outage::Outages, settings};

/// Configures a [`RateLimitLayer`]. Start with [`RateLimitLayer::builder`].
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayerBuilder {
    limiter: RateLimiter,
    subject: Subject,
    proxies: Option<(ProxyHeader, Vec<String>)>,
    ipv6_prefix: Option<u8>,
    allow: Entries,
    deny: Entries,
}

#[derive(Clone, Default)]
struct Entries {
    networks: Vec<String>,
    keys: Vec<String>,
}

fn texts(items: impl IntoIterator<Item: ToString>) -> impl Iterator<Item = String> {
    items.into_iter().map(|item| item.to_string())
}

impl RateLimitLayerBuilder {
    pub(super) fn new(limiter: RateLimiter) -> Self {
        Self {
            limiter,
            subject: Subject::Address,
            proxies: None,
            ipv6_prefix: None,
            allow: Entries::default(),
            deny: Entries::default(),
        }
    }

    /// Counts requests by the signed-in user, and anonymous ones by address.
    ///
    /// The session layer must be outside this one. The handler shares the session's one read.
    /// While a session cannot be read, its requests count by address too, or get 503 if there are
    /// [`deny_keys`](Self::deny_keys).
    pub fn by_user(mut self) -> Self {
        self.subject = Subject::User(Outages::new("the rate limit counts users by address".into()));
        self
    }

    /// Counts requests by what `key` gives, and by address where it gives `None`.
    ///
    /// Give only what has been authenticated: a client who can make up keys gets a bucket for each.
    /// The store sees a hash of the key.
    pub fn by_key(
        mut self,
        key: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.subject = Subject::Key(Arc::new(key));
        self
    }

    /// How many leading bits of an IPv6 address make one client. Default: 56, as a home gets.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        self.ipv6_prefix = Some(bits);
        self
    }

    /// Believes `header` when it comes from one of `proxies`, which are addresses or CIDR ranges.
    ///
    /// Each of them must set the header or append to it: a request that one sends without it gets
    /// 500. An empty list is the same as [`no_proxy`](Self::no_proxy). One of the two is required.
    pub fn trust_proxies(
        mut self,
        header: ProxyHeader,
        proxies: impl IntoIterator<Item: ToString>,
    ) -> Self {
        self.proxies = Some((header, texts(proxies).collect()));
        self
    }

    /// Says that clients connect to the app directly, so that no header is believed.
    pub fn no_proxy(self) -> Self {
        self.trust_proxies(ProxyHeader::XForwardedFor, [""; 0])
    }

    /// Adds addresses or CIDR ranges whose requests pass uncounted. Default: none.
    ///
    /// An address that is also a trusted proxy's is still counted, since it may stand for anyone.
    pub fn allow(mut self, networks: impl IntoIterator<Item: ToString>) -> Self {
        self.allow.networks.extend(texts(networks));
        self
    }

    /// Adds addresses or CIDR ranges that get 403, even if they are also allowed. Default: none.
    pub fn deny(mut self, networks: impl IntoIterator<Item: ToString>) -> Self {
        self.deny.networks.extend(texts(networks));
        self
    }

    /// Like [`allow`](Self::allow), for the users or keys that requests are counted by.
    pub fn allow_keys(mut self, keys: impl IntoIterator<Item: ToString>) -> Self {
        self.allow.keys.extend(texts(keys));
        self
    }

    /// Like [`deny`](Self::deny), for the users or keys that requests are counted by.
    pub fn deny_keys(mut self, keys: impl IntoIterator<Item: ToString>) -> Self {
        self.deny.keys.extend(texts(keys));
        self
    }

    /// Checks the settings. A wrong one is a [`Config`](crate::ErrorKind::Config) error.
    pub fn build(self) -> Result<RateLimitLayer> {
        let Self { limiter, subject, proxies, ipv6_prefix, allow, deny } = self;
        let Some((header, proxies)) = proxies else {
            return Err(Error::config(
                "the rate limit must know whether the app is behind a proxy; \
                 call trust_proxies(header, ranges) or no_proxy()",
            ));
        };
        if let Some(bits) = ipv6_prefix {
            settings::within("ipv6_prefix", bits, 1..=128)?;
        }
        if matches!(subject, Subject::Address) && !(allow.keys.is_empty() && deny.keys.is_empty()) {
            return Err(Error::config(
                "allow_keys and deny_keys need by_user or by_key; list addresses with allow and deny",
            ));
        }
        Ok(RateLimitLayer::new(Rules {
            limiter,
            subject,
            proxies: Proxies::new(header, Networks::parse("trust_proxies", &proxies)?),
            ipv6_prefix,
            allow: allow.parse("allow")?,
            deny: deny.parse("deny")?,
        }))
    }
}

impl Entries {
    fn parse(self, setting: &str) -> Result<List> {
        let networks = Networks::parse(setting, &self.networks)?;
        Ok(List { networks, keys: self.keys.into_iter().collect() })
    }
}

impl fmt::Debug for RateLimitLayerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayerBuilder")
            .field("limiter", &self.limiter)
            .finish_non_exhaustive()
    }
}
