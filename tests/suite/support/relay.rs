//! A stretch of network on loopback: distant, narrow, forgetful, cut, or leading somewhere new.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU16, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::Server;

#[derive(Clone, Copy, Default)]
pub struct Network {
    pub round_trip: Duration,
    /// In each direction, for all connections together.
    pub bytes_a_second: Option<u32>,
    /// A connection that is idle for longer is forgotten in silence.
    pub idle_limit: Option<Duration>,
}

pub struct Relay {
    pub port: u16,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    network: Network,
    target: AtomicU16,
    is_cut: watch::Sender<bool>,
    connections: AtomicUsize,
    /// Towards the server, and back.
    directions: [Direction; 2],
}

struct Direction {
    bytes: AtomicUsize,
    busy_until: Mutex<Instant>,
    /// The first megabyte since it was last taken.
    record: Mutex<Vec<u8>>,
}

impl Relay {
    pub async fn to(server: &Server) -> Self {
        Self::over(Network::default(), server).await
    }

    pub async fn distant(round_trip: Duration, server: &Server) -> Self {
        Self::over(Network { round_trip, ..Network::default() }, server).await
    }

    pub async fn over(network: Network, server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let direction = |()| Direction {
            bytes: 0.into(),
            busy_until: Instant::now().into(),
            record: Mutex::default(),
        };
        let shared = Arc::new(Shared {
            network,
            target: server.port.into(),
            is_cut: watch::Sender::new(false),
            connections: 0.into(),
            directions: [(); 2].map(direction),
        });
        let for_task = shared.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(for_task.clone().connect(client));
            }
        });
        Self { port, shared, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Starts a replica that reaches its master through this relay.
    pub fn replica(&self, config: &str) -> Server {
        Server::with(&format!("replicaof 127.0.0.1 {}\n{config}", self.port))
    }

    /// New connections go to `server`. Those that are open stay where they are, as with a DNS name.
    pub fn point_at(&self, server: &Server) {
        self.shared.target.store(server.port, SeqCst);
    }

    /// Holds all traffic, and closes nothing.
    pub fn cut(&self) {
        self.shared.is_cut.send_replace(true);
    }

    pub fn mend(&self) {
        self.shared.is_cut.send_replace(false);
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    /// The replicas and the milliseconds that each `WAIT` since the last call asked for.
    pub fn take_waits(&self) -> Vec<(u32, u32)> {
        let sent = std::mem::take(&mut *self.shared.directions[0].record.lock());
        let arguments = |rest: &str| {
            let mut lines = rest.lines();
            Some((lines.nth(1)?.parse().ok()?, lines.nth(1)?.parse().ok()?))
        };
        String::from_utf8_lossy(&sent).split("\nWAIT\r\n").skip(1).filter_map(arguments).collect()
    }

    /// The bytes to the server and from it since the last call.
    pub fn take_bytes(&self) -> [usize; 2] {
        self.shared.directions.each_ref().map(|direction| direction.bytes.swap(0, SeqCst))
    }
}

impl Shared {
    async fn connect(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        self.connections.fetch_add(1, SeqCst);
        let server = TcpStream::connect(("127.0.0.1", self.target.load(SeqCst))).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), server.into_split());
        let (last_used, [up, down]) = (Mutex::new(Instant::now()), &self.directions);
        tokio::select! {
            ended = self.carry(from_client, to_server, up, &last_used) => ended,
            ended = self.carry(from_server, to_client, down, &last_used) => ended,
        }
    }

    async fn carry(
        &self,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
        direction: &Direction,
        last_used: &Mutex<Instant>,
    ) -> io::Result<()> {
        let (sender, mut on_the_wire) = mpsc::channel(256);
        let read = async move {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let now = Instant::now();
                if self.network.idle_limit.is_some_and(|limit| now - *last_used.lock() > limit) {
                    continue;
                }
                *last_used.lock() = now;
                direction.bytes.fetch_add(length, SeqCst);
                if direction.record.lock().len() < 1 << 20 {
                    direction.record.lock().extend(&buffer[..length]);
                }
                let time = self
                    .network
                    .bytes_a_second
                    .map(|rate| Duration::from_secs(length as u64) / rate);
                let sent = {
                    let mut busy_until = direction.busy_until.lock();
                    *busy_until = now.max(*busy_until) + time.unwrap_or_default();
                    *busy_until
                };
                let packet = (sent + self.network.round_trip / 2, buffer[..length].to_vec());
                sender.send(packet).await.map_err(io::Error::other)?;
            }
            io::Result::Ok(())
        };
        let write = async {
            while let Some((arrival, bytes)) = on_the_wire.recv().await {
                if arrival > Instant::now() {
                    sleep_until(arrival).await;
                }
                let _ = self.is_cut.subscribe().wait_for(|is_cut| !is_cut).await;
                to.write_all(&bytes).await?;
            }
            Ok(())
        };
        tokio::try_join!(read, write).map(drop)
    }
}
