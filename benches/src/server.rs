//! Private Redis servers.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use redis::{Connection, FromRedisValue, InfoDict};
use tempfile::TempDir;

use crate::process::{LOAD_CORE, Process, Role, pinned};

#[derive(Clone, Copy, PartialEq)]
pub enum Topology {
    Standalone,
    /// Standalone, this many milliseconds away.
    Distant(u64),
    /// Standalone, with a replica two milliseconds from it.
    Replicated,
    /// Standalone, over TLS.
    Tls,
    /// Three masters.
    Cluster,
}

pub struct Redis {
    pub url: String,
    /// The median time of a `PING` over the slow link, if there is one.
    pub round_trip: Option<Duration>,
    /// The certificate to trust, as PEM, if the URL asks for TLS.
    pub certificate: Option<String>,
    nodes: Vec<Node>,
    _replica: Option<Node>,
    _link: Option<Process>,
}

impl Redis {
    pub fn start(topology: Topology) -> Result<Self> {
        let mut nodes = vec![Node::start(topology)?];
        let port = nodes[0].port;
        let (mut url, mut round_trip, mut link) = (url_of(port), None, None);
        let (mut certificate, mut replica) = (None, None);
        let slow_link = |millis| {
            Role::Link { redis_port: port, round_trip: Duration::from_millis(millis) }
                .spawn(LOAD_CORE)
        };
        match topology {
            Topology::Standalone => {}
            Topology::Tls => {
                (url, certificate) = nodes[0].serve_tls().map(|(url, pem)| (url, Some(pem)))?
            }
            Topology::Replicated => {
                let (process, port) = slow_link(2)?;
                (link, replica) = (Some(process), Some(nodes[0].add_replica(port)?));
            }
            Topology::Distant(millis) => {
                let (process, port) = slow_link(millis)?;
                (url, round_trip, link) = (url_of(port), Some(ping(port)?), Some(process));
            }
            Topology::Cluster => {
                nodes.extend([Node::start(topology)?, Node::start(topology)?]);
                form_cluster(&mut nodes)?;
                url = url.replace("redis:", "redis-cluster:");
            }
        }
        Ok(Self { url, round_trip, certificate, nodes, _replica: replica, _link: link })
    }

    pub fn cpu_micros(&self) -> Result<f64> {
        self.nodes.iter().map(|node| node.process.cpu_micros()).sum()
    }

    /// How often commands with this prefix have run, inside scripts too.
    pub fn calls(&mut self, prefix: &str) -> Result<f64> {
        let mut total = 0.0;
        for node in &mut self.nodes {
            let stats: String = node.query("INFO commandstats")?;
            for line in stats.lines().filter_map(|line| line.strip_prefix("cmdstat_")) {
                if line.starts_with(prefix) && !line.starts_with("info:") {
                    total += line.split(['=', ',']).nth(1).context("no count")?.parse::<f64>()?;
                }
            }
        }
        Ok(total)
    }

    /// The bytes that clients have sent.
    pub fn bytes_received(&mut self) -> Result<f64> {
        let received = |node: &mut Node| {
            node.query::<InfoDict>("INFO stats")?
                .get::<f64>("total_net_input_bytes")
                .context("no count")
        };
        self.nodes.iter_mut().map(received).sum()
    }

    /// Bytes in use, apart from the buffers of connections.
    pub fn memory(&mut self) -> Result<f64> {
        let info: InfoDict = self.nodes[0].query("INFO memory")?;
        let field = |name| info.get::<f64>(name).context(name);
        Ok(field("used_memory")? - field("mem_clients_normal")?)
    }

    pub fn empty(&mut self) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| node.query("FLUSHALL"))
    }
}

struct Node {
    port: u16,
    bus_port: u16,
    connection: Connection,
    process: Process,
    directory: TempDir,
}

impl Node {
    fn start(topology: Topology) -> Result<Self> {
        let free = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (port, bus_port) = (free()?.local_addr()?.port(), free()?.local_addr()?.port());
        let directory = TempDir::new()?;
        let mut command = pinned(LOAD_CORE, "redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        if topology == Topology::Cluster {
            command.args(["--cluster-enabled", "yes", "--cluster-port", &bus_port.to_string()]);
        }
        let process = Process(command.current_dir(&directory).stdout(Stdio::null()).spawn()?);
        let connection = patiently(|| connect(port)).context("redis-server did not start")?;
        Ok(Self { port, bus_port, connection, process, directory })
    }

    /// Gives the URL and the certificate.
    fn serve_tls(&mut self) -> Result<(String, String)> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(self.directory.path().join("cert"), identity.cert.pem())?;
        fs::write(self.directory.path().join("key"), identity.signing_key.serialize_pem())?;
        // The port that was set aside for the Cluster bus is free.
        let port = self.bus_port;
        self.query::<()>(&format!(
            "CONFIG SET tls-cert-file cert tls-key-file key tls-auth-clients no tls-port {port}"
        ))?;
        Ok((format!("rediss://127.0.0.1:{port}"), identity.cert.pem()))
    }

    /// Starts a replica that reaches this node at `port`.
    fn add_replica(&mut self, port: u16) -> Result<Self> {
        let mut replica = Self::start(Topology::Standalone)?;
        self.query::<()>("CONFIG SET repl-diskless-sync no")?;
        replica.query::<()>(&format!("REPLICAOF 127.0.0.1 {port}"))?;
        patiently(|| {
            self.query::<()>("PUBLISH bench ready")?;
            ensure!(self.query::<u8>("WAIT 1 100")? == 1, "the replica did not come online");
            Ok(())
        })?;
        Ok(replica)
    }

    fn query<T: FromRedisValue>(&mut self, command: &str) -> Result<T> {
        let words: Vec<_> = command.split(' ').collect();
        Ok(redis::Cmd::new().arg(words).query(&mut self.connection)?)
    }
}

fn form_cluster(nodes: &mut [Node]) -> Result<()> {
    let meet = format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].port, nodes[0].bus_port);
    for (node, slots) in nodes.iter_mut().zip(["0 5460", "5461 10922", "10923 16383"]) {
        node.query::<()>(&format!("CLUSTER ADDSLOTSRANGE {slots}"))?;
        node.query::<()>(&meet)?;
    }
    nodes.iter_mut().try_for_each(|node| {
        patiently(|| {
            let info: String = node.query("CLUSTER INFO")?;
            ensure!(info.contains("cluster_state:ok"), "the cluster did not form");
            Ok(())
        })
    })
}

fn url_of(port: u16) -> String {
    format!("redis://127.0.0.1:{port}")
}

fn connect(port: u16) -> Result<Connection> {
    Ok(redis::Client::open(url_of(port))?.get_connection()?)
}

fn ping(port: u16) -> Result<Duration> {
    let mut connection = connect(port)?;
    let mut times = Vec::new();
    for _ in 0..21 {
        let start = Instant::now();
        redis::cmd("PING").exec(&mut connection)?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}

fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
            result => return result,
        }
    }
}
