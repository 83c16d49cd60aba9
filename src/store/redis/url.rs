//! Reading a Redis URL. No error repeats any part of it: a malformed one may hold a password anywhere.

use percent_encoding::percent_decode_str;
use url::Url;

use super::{address::Address, credentials::Credentials};
use crate::{Error, Result};

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26_379;
const TCP_PARAMETERS: &[&str] =
    &["node", "sentinelServiceName", "sentinelUsername", "sentinelPassword"];
const UNIX_PARAMETERS: &[&str] = &["db"];

pub(super) struct RedisUrl {
    pub(super) topology: Topology,
    /// The servers that it names. There is at least one.
    pub(super) seeds: Vec<Address>,
    pub(super) credentials: Option<Credentials>,
    pub(super) database: Option<u8>,
    pub(super) is_secure: bool,
}

pub(super) enum Topology {
    Standalone,
    Sentinel { service: String, credentials: Option<Credentials> },
    Cluster,
}

impl RedisUrl {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        // The parser allows no password before an empty host.
        let is_unix = text.split_once("://").is_some_and(|(scheme, _)| scheme.ends_with("unix"));
        let text = if is_unix { text.replacen("@/", "@localhost/", 1) } else { text.to_owned() };
        let url = Url::parse(&text).map_err(|error| {
            invalid(&format!(
                "{error}; write it as redis://user:password@host:6379, with the password percent-encoded"
            ))
        })?;
        let (base, suffix) = match url.scheme() {
            "unix" => ("redis", "unix"),
            scheme => scheme.split_once(['-', '+']).unwrap_or((scheme, "")),
        };
        let is_secure = match (base, suffix) {
            ("redis" | "valkey", "" | "sentinel" | "cluster" | "unix") => false,
            ("rediss" | "valkeys", "" | "sentinel" | "cluster") => true,
            _ => {
                return Err(invalid(
                    "it must start with redis://, redis-sentinel://, redis-cluster:// or unix://, \
                     or rediss for TLS",
                ));
            }
        };
        let path = if is_unix { "" } else { url.path() };
        if [path, url.fragment().unwrap_or_default()].iter().any(|part| part.contains('@')) {
            return Err(invalid("a /, ? or # in the password must be percent-encoded"));
        }
        let query = Query::parse(&url, if is_unix { UNIX_PARAMETERS } else { TCP_PARAMETERS })?;

        let database = query.get("db").unwrap_or(path.trim_matches('/'));
        let database = Some(database).filter(|number| !number.is_empty()).map(str::parse);
        let database = database
            .transpose()
            .map_err(|_| invalid("its path can only be a database number from 0 to 255"))?;
        let seeds = match suffix {
            "unix" => vec![socket(&url)?],
            "sentinel" => servers(&url, &query, SENTINEL_PORT)?,
            _ => servers(&url, &query, PORT)?,
        };
        let topology = match suffix {
            "cluster" => Topology::Cluster,
            "sentinel" => Topology::Sentinel {
                service: query.get("sentinelServiceName").map(str::to_owned).ok_or_else(|| {
                    invalid("name the master that the Sentinels watch: ?sentinelServiceName=name")
                })?,
                credentials: credentials(
                    query.get("sentinelUsername"),
                    query.get("sentinelPassword"),
                ),
            },
            _ => Topology::Standalone,
        };
        let password = url.password().map(decode).transpose()?;
        let credentials = credentials(Some(&decode(url.username())?), password.as_deref());
        Ok(Self { topology, seeds, credentials, database, is_secure })
    }
}

struct Query(Vec<(String, String)>);

impl Query {
    /// A `+` stands for itself. Only in forms does it mean a space.
    fn parse(url: &Url, known: &[&str]) -> Result<Self> {
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, value)) if known.contains(&name) => Ok((name.to_owned(), decode(value)?)),
            // Ignored, a parameter such as `ssl=true` would leave the password in the clear.
            _ => Err(invalid(&format!(
                "its only parameters are {}, and a ? or & in a password must be percent-encoded",
                known.join(", ")
            ))),
        };
        pairs.map(pair).collect::<Result<_>>().map(Self)
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).last()
    }
}

fn servers(url: &Url, query: &Query, default_port: u16) -> Result<Vec<Address>> {
    let address = |url: &Url| {
        let host = url.host_str().filter(|host| !host.is_empty())?;
        Some(Address::tcp(host, url.port().unwrap_or(default_port)))
    };
    let node = |node| {
        let url = Url::parse(&format!("redis://{node}")).ok();
        url.as_ref()
            .and_then(address)
            .ok_or_else(|| invalid("write further nodes as node=host:port or node=[::1]:port"))
    };
    let first = address(url).ok_or_else(|| invalid("it needs a host"));
    std::iter::once(first).chain(query.all("node").map(node)).collect()
}

fn socket(url: &Url) -> Result<Address> {
    if cfg!(not(unix)) {
        return Err(Error::config("this system has no Unix sockets"));
    }
    if !matches!(url.host_str(), None | Some("" | "localhost")) || url.path().len() < 2 {
        return Err(invalid("write a socket's full path, as in unix:///run/redis.sock"));
    }
    decode(url.path()).map(Address::Unix)
}

fn credentials(username: Option<&str>, password: Option<&str>) -> Option<Credentials> {
    let password = password?;
    Some(match username {
        None | Some("") => Credentials::password(password),
        Some(username) => Credentials::new(username, password),
    })
}

fn decode(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| invalid("a % in a password must be written as %25"))
}

fn invalid(why: &str) -> Error {
    Error::config(format!("the Redis URL is not valid: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_url_keeps_ipv6_nodes_and_a_plus() {
        let url = "valkeys-sentinel://u:p+%40@[::1]/3?node=[::2]:7&node=c&sentinelServiceName=m\
                   &sentinelPassword=a+b=%26";
        let url = RedisUrl::parse(url).unwrap();
        let seeds: Vec<_> = url.seeds.iter().map(Address::to_string).collect();
        assert_eq!(seeds, ["[::1]:26379", "[::2]:7", "c:26379"]);
        assert!(url.is_secure && url.database == Some(3));
        assert!(url.credentials == Some(Credentials::new("u", "p+@")));
        let Topology::Sentinel { credentials, .. } = url.topology else { panic!() };
        assert!(credentials == Some(Credentials::password("a+b=&")));
    }

    #[test]
    #[cfg(unix)]
    fn a_socket_is_named_in_each_usual_way() {
        for url in
            ["unix:///a%20b?db=2", "redis+unix:///a%20b?db=2", "valkey-unix://:p@/a%20b?db=2"]
        {
            let url = RedisUrl::parse(url).unwrap();
            assert_eq!((url.seeds, url.database), (vec![Address::Unix("/a b".into())], Some(2)));
        }
    }
}
