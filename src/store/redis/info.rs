//! Reading the answers to `INFO` and `TIME`.

use std::time::Duration;

use super::{address::Address, command::Reply};
use crate::clock::Timestamp;

/// What `INFO replication` says.
pub(super) struct Replication {
    pub(super) is_master: bool,
    /// Names the history of the data. It changes when the server restarts or is promoted.
    pub(super) id: String,
    pub(super) offset: u64,
    /// Those that have been sent the data. They may still be loading it.
    pub(super) replicas: Vec<Replica>,
}

pub(super) struct Replica {
    /// `None` for a tool that listens on no port, and so cannot be promoted.
    pub(super) address: Option<Address>,
    /// How much it has confirmed. That is zero while it loads.
    pub(super) offset: Option<u64>,
    pub(super) silent_for: Duration,
}

impl Replication {
    /// Gives `None` for a service that hides its replication.
    pub(super) fn parse(reply: &Reply) -> Option<Self> {
        let is_replica = |name: &str| {
            name.strip_prefix("slave").is_some_and(|index| index.parse::<u32>().is_ok())
        };
        let replicas = fields(reply).filter(|(name, _)| is_replica(name));
        Some(Self {
            is_master: field(reply, "role")? == "master",
            id: field(reply, "master_replid")?.to_owned(),
            offset: field(reply, "master_repl_offset").and_then(|n| n.parse().ok()).unwrap_or(0),
            replicas: replicas.filter_map(|(_, line)| Replica::parse(line)).collect(),
        })
    }
}

impl Replica {
    fn parse(line: &str) -> Option<Self> {
        let get =
            |name| line.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let port = get("port").and_then(|port| port.parse().ok()).filter(|port| *port != 0);
        let number = |name| get(name)?.parse().ok();
        (get("state")? == "online").then(|| Self {
            address: get("ip").zip(port).map(|(host, port)| Address::tcp(host, port)),
            offset: number("offset"),
            silent_for: Duration::from_secs(number("lag").unwrap_or(0)),
        })
    }
}

pub(super) fn field<'a>(info: &'a Reply, name: &str) -> Option<&'a str> {
    fields(info).find(|(key, _)| *key == name).map(|(_, value)| value)
}

fn fields(info: &Reply) -> impl Iterator<Item = (&str, &str)> {
    info.text().unwrap_or_default().lines().filter_map(|line| line.split_once(':'))
}

pub(super) fn parse_time(reply: &Reply) -> Option<Timestamp> {
    let [seconds, micros] = reply.items() else { return None };
    let (seconds, micros) = (seconds.number()?, micros.number()?);
    Some(Timestamp::default() + Duration::from_secs(seconds) + Duration::from_micros(micros))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_replicas_that_have_been_sent_the_data_are_listed() {
        let info = "role:master\r\nslave0:ip=::1,port=7,state=online,offset=9,lag=1\r\n\
                    slave1:ip=b,port=8,state=wait_bgsave,offset=0,lag=0\r\nslave_priority:1\r\n\
                    master_replid:abc\r\nmaster_repl_offset:12\r\n";
        let info = Replication::parse(&Reply::Bytes(info.into())).unwrap();
        let [replica] = &info.replicas[..] else { panic!() };
        assert_eq!((&replica.address, replica.offset), (&Some(Address::tcp("::1", 7)), Some(9)));
        assert_eq!((info.is_master, &*info.id, info.offset), (true, "abc", 12));
        assert!(Replication::parse(&Reply::Bytes("role:master\r\n".into())).is_none());
    }
}
