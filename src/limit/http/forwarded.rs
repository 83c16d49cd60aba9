//! Reading the addresses that proxies pass on.
//!
//! Everything is read from the right and as bytes. The left of a line is the client's to write,
//! and nothing there may change how the proxy's own part is understood.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName, header::FORWARDED};

/// The header in which your proxies name the client. Only this one is read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyHeader {
    /// `X-Forwarded-For`.
    XForwardedFor,
    /// The `for` parameter of `Forwarded` (RFC 7239).
    Forwarded,
    /// Another header that holds an address or a list of them, such as `X-Real-IP`.
    Other(HeaderName),
}

impl ProxyHeader {
    pub(super) fn name(&self) -> HeaderName {
        match self {
            Self::XForwardedFor => HeaderName::from_static("x-forwarded-for"),
            Self::Forwarded => FORWARDED,
            Self::Other(name) => name.clone(),
        }
    }

    /// The hops, nearest first, with `None` for one that is not an address.
    pub(super) fn hops(&self, headers: &HeaderMap) -> impl Iterator<Item = Option<IpAddr>> {
        let name = self.name();
        let has_parameters = name == FORWARDED;
        let lines = headers.get_all(name).into_iter().rev();
        lines
            .flat_map(|line| split_from_right(line.as_bytes(), b','))
            .map(move |hop| parse_node(if has_parameters { for_parameter(hop)? } else { hop }))
    }
}

/// The trimmed, non-empty pieces between the separators that stand outside quotes, last first.
fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut index, mut quoted) = (text.len(), false);
    let is_separator = move |byte: &u8| {
        index -= 1;
        // Inside a string, a quote is either escaped or the opening one, which follows `=`.
        if *byte == b'"' && !(quoted && text[..index].ends_with(b"\\")) {
            quoted = !quoted;
        }
        *byte == separator && !quoted
    };
    text.rsplit(is_separator).map(<[u8]>::trim_ascii).filter(|piece| !piece.is_empty())
}

fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    split_from_right(element, b';').find_map(|pair| {
        let (name, value) = str::from_utf8(pair).ok()?.split_once('=')?;
        name.trim().eq_ignore_ascii_case("for").then_some(value.as_bytes())
    })
}

/// An address, with or without quotes, brackets, a zone and a port.
fn parse_node(node: &[u8]) -> Option<IpAddr> {
    let node = str::from_utf8(node).ok()?.trim().trim_matches('"');
    let host = match (node.strip_prefix('['), node.split_once(':')) {
        (Some(rest), _) => rest.split_once(']')?.0,
        (None, Some((host, port))) if !port.contains(':') => host,
        _ => node,
    };
    let address: IpAddr = host.split('%').next()?.parse().ok()?;
    Some(address.to_canonical())
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn nearest(name: &'static str, line: &[u8]) -> Option<IpAddr> {
        let name = HeaderName::from_static(name);
        let headers =
            HeaderMap::from_iter([(name.clone(), HeaderValue::from_bytes(line).unwrap())]);
        ProxyHeader::Other(name).hops(&headers).collect::<Vec<_>>()[0]
    }

    #[test]
    fn every_spelling_of_an_address_is_understood() {
        for (node, address) in [
            (" 192.0.2.1\t", "192.0.2.1"),
            ("192.0.2.1:443", "192.0.2.1"),
            ("192.0.2.1, ,", "192.0.2.1"),
            ("::ffff:192.0.2.1", "192.0.2.1"),
            ("[::FFFF:c000:201]:80", "192.0.2.1"),
            ("2001:DB8:0::1", "2001:db8::1"),
            ("[2001:db8::1]", "2001:db8::1"),
            ("fe80::1%eth0", "fe80::1"),
        ] {
            assert_eq!(nearest("x-real-ip", node.as_bytes()), address.parse().ok(), "{node}");
        }
    }

    #[test]
    fn forwarded_gives_the_for_parameter_alone() {
        for (line, address) in [
            ("by=10.0.0.1; For=192.0.2.1 ;proto=https", "192.0.2.1"),
            (r#"for="[2001:db8::1]:_port""#, "2001:db8::1"),
            (r#"for=192.0.2.1;host="a,for=192.0.2.9;b=\";for=192.0.2.9;\\""#, "192.0.2.1"),
            ("for=192.0.2.1, proto=https", "none"),
            ("for=unknown", "none"),
        ] {
            assert_eq!(nearest("forwarded", line.as_bytes()), address.parse().ok(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_that_the_client_wrote_changes_the_proxys_part(
            junk in prop::collection::vec(prop::sample::select(&b"\"\\,;=[]:% for1.\xff"[..]), 0..24),
        ) {
            let address = "192.0.2.1".parse().ok();
            let line = |own: &str| [&junk, own.as_bytes()].concat();
            prop_assert_eq!(nearest("x-forwarded-for", &line(", 192.0.2.1")), address);
            prop_assert_eq!(nearest("forwarded", &line(",for=\"192.0.2.1:80\"")), address);
        }
    }
}
