//! Which address a request comes from.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, connect_info::MockConnectInfo};
use http::request::Parts;
use ipnet::{IpNet, Ipv4Net};

use super::ProxyHeader;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Networks(Vec<IpNet>);

impl Networks {
    /// Reads the addresses and CIDR ranges that were given to `setting`.
    pub(super) fn parse(setting: &str, entries: &[String]) -> Result<Self> {
        let parse = |entry: &String| {
            let text = entry.trim();
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network.map(canonical).map_err(|_| {
                Error::config(format!(
                    "{setting} has the entry {entry:?}; \
                     write an address or a range, such as 192.0.2.1 or 10.0.0.0/8"
                ))
            })
        };
        entries.iter().map(parse).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

/// Addresses are compared as IPv4 where they can be, so ranges must be too.
fn canonical(network: IpNet) -> IpNet {
    match (network.addr(), network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
        (IpAddr::V6(_), IpAddr::V4(address), Some(length)) => {
            Ipv4Net::new(address, length).map_or(network, IpNet::V4)
        }
        _ => network,
    }
}

#[derive(Debug)]
pub(super) struct Proxies {
    pub(super) header: ProxyHeader,
    pub(super) trusted: Networks,
}

#[derive(Clone, Copy)]
pub(super) struct Client {
    pub(super) address: IpAddr,
    /// Set if `address` is a proxy's, which named its client in a way that is not an address.
    pub(super) is_hidden: bool,
}

impl Proxies {
    /// Walks back from the peer for as long as the one who speaks is trusted.
    pub(super) fn client(&self, request: &Parts) -> Result<Client> {
        let mut address = peer(request)?.ip().to_canonical();
        let mut hops = self.header.hops(&request.headers);
        while self.trusted.contains(address) {
            match hops.next() {
                Some(Some(hop)) => address = hop,
                Some(None) => return Ok(Client { address, is_hidden: true }),
                None => break,
            }
        }
        Ok(Client { address, is_hidden: false })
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
