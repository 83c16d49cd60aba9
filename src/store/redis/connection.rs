//! One connection, used until its first fault. This is the only file that names fred.

use std::{future::ready, sync::Arc, time::Duration};

use bytes::Bytes;
pub(super) use fred::util::{redis_keyslot as hash_slot, sha1_hash};
use fred::{
    clients::Client,
    error::{Error as FredError, ErrorKind as FredKind},
    interfaces::{ClientLike, KeysInterface},
    types::{
        ClusterHash, CustomCommand, Resp3Frame, Value,
        config::{Config, ConnectionConfig, ServerConfig, TcpConfig},
    },
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    address::Address,
    command::{Command, Reply, Verb},
    config::ConnectOptions,
    credentials::Credentials,
    fault::{Fault, without_arguments},
    handshake::{self, ConnectError},
};
use crate::{Key, store::observe::count};

pub(super) struct Connection {
    pub(super) address: Address,
    /// How long `HELLO` took.
    pub(super) round_trip: Duration,
    credentials: Mutex<Option<Arc<Credentials>>>,
    client: Client,
    /// fred's task that reads and writes the socket.
    io: AbortHandle,
    closed: CancellationToken,
}

/// The reply to a command that is already in line to be written, or `None` if the connection broke.
/// So commands go out in the order in which they were sent, whenever their replies are awaited.
#[must_use]
pub(super) struct Pending(BoxFuture<'static, Option<Reply>>);

impl Pending {
    /// fred queues a command when its future is first polled.
    fn start(reply: impl Future<Output = Option<Reply>> + Send + 'static) -> Self {
        let mut reply = reply.boxed();
        Self(reply.as_mut().now_or_never().map_or(reply, |reply| ready(reply).boxed()))
    }
}

impl Connection {
    /// It waits for ever for a server that does not answer.
    pub(super) async fn open(
        address: Address,
        options: &ConnectOptions,
        credentials: Option<Arc<Credentials>>,
    ) -> Result<Self, ConnectError> {
        let client = client(&address, options, credentials.as_deref());
        let mut io = client.connect();
        let mut connection = Self {
            address,
            round_trip: Duration::ZERO,
            credentials: Mutex::new(credentials),
            client,
            io: io.abort_handle(),
            closed: CancellationToken::new(),
        };
        // fred sends commands of its own first, so the second `HELLO` is the one to time.
        for _ in 0..2 {
            let sent = Instant::now();
            tokio::select! {
                biased;
                ended = &mut io => return Err(explain(ended.ok().and_then(Result::err))),
                hello = connection.call(Command::hello()) => handshake::check(hello, options.mode)?,
            }
            connection.round_trip = sent.elapsed();
        }
        count!("cloakroom_redis_connections_total");
        // Once its task is gone, fred would leave commands waiting for ever.
        let closed = connection.closed.clone().drop_guard();
        tokio::spawn(io.map(|_| drop(closed)));
        Ok(connection)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Drops the connection, with whatever has not been written yet.
    pub(super) fn close(&self) {
        self.io.abort();
        self.closed.cancel();
    }

    /// Runs `work` on this connection, and closes the connection if that takes longer than `limit`
    /// and the time on the wire.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            output = work => output,
            () = self.closed() => Err(Fault::Broken),
            () = sleep(limit + 2 * self.round_trip) => {
                self.close();
                Err(Fault::Silent)
            }
        }
    }

    pub(super) fn send(&self, command: Command) -> Pending {
        let (name, first) = match command.verb {
            Verb::Plain(name) => (name, None),
            Verb::Script(script) => ("EVAL", Some(script.source())),
            Verb::KnownScript(script) => ("EVALSHA", Some(script.sha())),
        };
        let args =
            first.map(Bytes::from).into_iter().chain(command.args).map(Value::Bytes).collect();
        let (client, name) =
            (self.client.clone(), CustomCommand::new_static(name, ClusterHash::Random, false));
        Pending::start(
            async move { client.custom_raw::<Value>(name, args).await.ok().map(convert) },
        )
    }

    /// fred writes each custom command by itself, but joins the `MGET`s of its own in one packet.
    pub(super) fn send_mget<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Pending {
        let mut names = Vec::<fred::types::Key>::with_capacity(keys.size_hint().1.unwrap_or(0));
        names.extend(keys.map(|key| key.bytes().clone().into()));
        let client = self.client.clone();
        Pending::start(async move { convert_read(client.mget(names).await) })
    }

    /// For one key, this is less work than `MGET`. It too finds nothing where there is no string.
    pub(super) fn send_get(&self, key: &Key) -> Pending {
        let (client, name) = (self.client.clone(), key.bytes().clone());
        Pending::start(async move { convert_read(client.get(name).await) })
    }

    /// It may wait for ever, unless it runs [`within`](Self::within) a limit.
    pub(super) async fn receive(&self, pending: Pending) -> Result<Reply, Fault> {
        match pending.0.await {
            Some(Reply::Error(message)) => Err(Fault::from_reply(&message, &self.address)),
            Some(reply) => Ok(reply),
            None => {
                self.close();
                Err(Fault::Broken)
            }
        }
    }

    /// Sends `command` now, and gives the wait for its reply.
    pub(super) fn call(&self, command: Command) -> impl Future<Output = Result<Reply, Fault>> {
        self.receive(self.send(command))
    }

    /// Signs in again if the credentials have changed. Some services close a connection whose
    /// token has expired.
    pub(super) async fn renew(&self, credentials: &Arc<Credentials>) -> Result<(), Fault> {
        if self.credentials.lock().replace(credentials.clone()).as_ref() == Some(credentials) {
            return Ok(());
        }
        let args = credentials.username.iter().chain([&*credentials.password]).cloned();
        self.call(args.fold(Command::new("AUTH"), Command::arg)).await.map(drop)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.io.abort();
    }
}

fn client(
    address: &Address,
    options: &ConnectOptions,
    credentials: Option<&Credentials>,
) -> Client {
    let config = Config {
        server: match address {
            Address::Tcp { host, port } => ServerConfig::new_centralized(host, *port),
            #[cfg(unix)]
            Address::Unix(path) => ServerConfig::new_unix_socket(path),
            #[cfg(not(unix))]
            Address::Unix(path) => ServerConfig::new_centralized(path, 0),
        },
        username: credentials.and_then(|credentials| credentials.username.clone()),
        password: credentials.map(|credentials| credentials.password.to_string()),
        database: options.database,
        #[cfg(feature = "tls")]
        tls: options.tls.clone().map(Into::into),
        ..Config::default()
    };
    let connection = ConnectionConfig {
        max_command_attempts: 1,
        max_redirections: 0,
        disable_cluster_health_check: true,
        tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
        ..ConnectionConfig::default()
    };
    // With no reconnect policy, fred's task ends with the connection.
    Client::new(config, None, Some(connection), None)
}

/// fred's error is not kept as the cause, since it may quote the password.
fn explain(cause: Option<FredError>) -> ConnectError {
    match cause {
        Some(cause) if *cause.kind() == FredKind::Auth => {
            ConnectError::Password(without_arguments(cause.details()).to_owned())
        }
        Some(cause) => ConnectError::from_details(cause.details()),
        None => Fault::Broken.into(),
    }
}

fn convert_read(read: Result<Value, FredError>) -> Option<Reply> {
    let item = |value: Value| value.into_bytes().map_or(Reply::Nil, Reply::Bytes);
    match read {
        Ok(Value::Array(values)) => Some(Reply::Array(values.into_iter().map(item).collect())),
        Ok(value) => Some(item(value)),
        Err(error) if matches!(error.kind(), FredKind::IO | FredKind::Canceled) => None,
        Err(error) if error.details().starts_with("WRONGTYPE") => Some(Reply::Nil),
        Err(error) => Some(Reply::Error(error.details().to_owned())),
    }
}

fn convert(frame: Resp3Frame) -> Reply {
    match frame {
        Resp3Frame::Number { data, .. } => Reply::Integer(data),
        Resp3Frame::BlobString { data, .. } | Resp3Frame::SimpleString { data, .. } => {
            Reply::Bytes(data)
        }
        Resp3Frame::Array { data, .. } => Reply::Array(data.into_iter().map(convert).collect()),
        Resp3Frame::SimpleError { data, .. } => Reply::Error(data.to_string()),
        _ => Reply::Nil,
    }
}
