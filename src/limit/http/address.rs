//! Lists of addresses, and which addresses count as one client.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::{Error, Result, limit::limiter::BucketName};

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

    /// Whether it holds `address`, or the IPv4 host that NAT64 has given that address.
    pub(super) fn contains_host(&self, address: IpAddr) -> bool {
        self.contains(address)
            || matches!(address, IpAddr::V6(address) if nat64(address).is_some_and(|host| self.contains(host.into())))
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

/// The IPv4 host behind an address in NAT64's well-known prefix (RFC 6052).
fn nat64(address: Ipv6Addr) -> Option<Ipv4Addr> {
    matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, _, _])
        .then(|| Ipv4Addr::from_bits(address.to_bits() as u32))
}

/// The IPv4 host at the end of a 6to4 (RFC 3056) or Teredo (RFC 4380) tunnel.
fn tunnelled(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x2002, ..] => Some(Ipv4Addr::from_bits((address.to_bits() >> 80) as u32)),
        [0x2001, 0, ..] => Some(Ipv4Addr::from_bits(!address.to_bits() as u32)),
        _ => None,
    }
}

/// The bucket of `address`. `prefix` is the app's setting for IPv6, if it has one.
pub(super) fn bucket_name(address: IpAddr, prefix: Option<u8>) -> BucketName {
    let address = match address {
        IpAddr::V4(address) => return BucketName::unchanged(format!("ip={address}")),
        IpAddr::V6(address) => address,
    };
    let network = |bits| {
        let network = Ipv6Net::new(address, bits).map_or(address, |network| network.network());
        // Colons would be escaped in the key.
        format!("ip={network}").replace(':', "-")
    };
    match (nat64(address).or(tunnelled(address)), address.segments()) {
        (Some(host), _) => bucket_name(host.into(), prefix),
        // NAT64 for local use (RFC 8215): each address is one IPv4 host, at a place we cannot know.
        (None, [0x64, 0xff9b, 1, ..]) => BucketName::unchanged(network(128)),
        (None, _) => BucketName {
            current: network(prefix.unwrap_or(56)),
            version_1: Some(network(prefix.unwrap_or(64))),
        },
    }
}
