//! Which client a request comes from.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, connect_info::MockConnectInfo};
use http::request::Parts;

use super::{ProxyHeader, address::Networks};
use crate::{Error, Result, outage::OutageLog};

pub(super) struct Proxies {
    header: ProxyHeader,
    trusted: Networks,
    log: OutageLog,
}

#[derive(Clone, Copy)]
pub(super) struct Client {
    pub(super) address: IpAddr,
    pub(super) kind: Kind,
}

/// Whose address it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Visitor,
    /// One from the proxies' own ranges: a client there, or a proxy that passed on no address.
    MaybeProxy,
    /// A proxy's, which named its client in a way that is not an address.
    Proxy,
}

impl Proxies {
    pub(super) fn new(header: ProxyHeader, trusted: Networks) -> Self {
        Self { header, trusted, log: OutageLog::default() }
    }

    /// Walks back from the peer for as long as the one who speaks is trusted.
    pub(super) fn client(&self, request: &Parts) -> Result<Client> {
        let mut address = peer(request)?.ip().to_canonical();
        let mut hops = self.header.hops(&request.headers).peekable();
        match (self.trusted.contains(address), hops.peek()) {
            // Counting the request against the proxy would put all visitors in one bucket.
            (true, None) => {
                return Err(Error::config(format!(
                    "the trusted proxy {address} sent no {} header; have it set one, or list only \
                     real proxies in trust_proxies, and add health checks outside the rate limit",
                    self.header.name()
                )));
            }
            // It is no error, since any client can send the header.
            (false, Some(_)) if is_internal(address) => self.log.failed(|| {
                tracing::warn!(%address, "this looks like a proxy, but is not in trust_proxies");
            }),
            _ => {}
        }
        while self.trusted.contains(address) {
            match hops.next() {
                Some(Some(hop)) => address = hop,
                Some(None) => return Ok(Client { address, kind: Kind::Proxy }),
                None => return Ok(Client { address, kind: Kind::MaybeProxy }),
            }
        }
        Ok(Client { address, kind: Kind::Visitor })
    }
}

fn is_internal(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private() || address.is_loopback(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_loopback(),
    }
}

fn peer(Parts { extensions, .. }: &Parts) -> Result<SocketAddr> {
    let real = extensions.get().map(|ConnectInfo(peer)| *peer);
    real.or_else(|| extensions.get().map(|MockConnectInfo(peer)| *peer)).ok_or_else(|| {
        Error::config(
            "the rate limit needs the client's address; \
             serve the app with `into_make_service_with_connect_info::<SocketAddr>()`",
        )
    })
}
