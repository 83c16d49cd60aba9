//! One connection, used until its first fault.

use std::time::Duration;

use fred::{
    clients::Client,
    error::ErrorKind as FredKind,
    interfaces::{ClientLike, KeysInterface},
    types::{
        ClusterHash, CustomCommand, Resp3Frame, Value,
        config::{Config, ConnectionConfig, ServerConfig, TcpConfig},
    },
};
use futures_util::{FutureExt, future::join};
use tokio::{
    task::AbortHandle,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    command::{Command, Reply, Verb},
    config::{Access, Address},
    fault::Fault,
    handshake,
};
use crate::{Key, Result, store::observe::count};

/// Connecting takes several round trips, so it gets at least this long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub(super) address: Address,
    client: Client,
    router: AbortHandle,
    closed: CancellationToken,
}

impl Connection {
    pub(super) async fn open(address: Address, access: &Access) -> Result<Self> {
        let limit = access.limits.timeout.max(CONNECT_TIMEOUT);
        let server = ServerConfig::new_centralized(&address.host, address.port);
        let config = Config { server, ..access.config.clone() };
        let connection = ConnectionConfig {
            max_command_attempts: 1,
            max_redirections: 0,
            disable_cluster_health_check: true,
            tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
            ..ConnectionConfig::default()
        };
        // With no reconnect policy, fred's router task ends with the connection.
        let client = Client::new(config, None, Some(connection), None);
        let mut router = client.connect();
        let connection = Self {
            address,
            client,
            router: router.abort_handle(),
            closed: CancellationToken::new(),
        };

        let handshake = async {
            tokio::select! {
                biased;
                ended = &mut router => Err(handshake::failure(&connection.address, ended.ok().and_then(Result::err))),
                hello = connection.call(Command::new("HELLO").number(2)) => handshake::check(&connection.address, hello, access.mode),
            }
        };
        timeout(limit, handshake)
            .await
            .unwrap_or_else(|_| Err(Fault::Silent.into_error(&connection.address)))?;

        count!("cloakroom_redis_connections_total");
        // Once the router is gone, fred would leave commands waiting for ever.
        let closed = connection.closed.clone().drop_guard();
        tokio::spawn(router.map(|_| drop(closed)));
        Ok(connection)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Drops the connection, with whatever fred has not sent yet.
    pub(super) fn close(&self) {
        self.router.abort();
        self.closed.cancel();
    }

    /// Runs `work` on this connection until `deadline`, and closes the connection if it stays silent.
    pub(super) async fn guard<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = T>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            () = self.closed.cancelled() => Err(Fault::Broken),
            () = tokio::time::sleep_until(deadline) => {
                self.close();
                Err(Fault::Silent)
            }
        }
    }

    /// Sends `command`. Like the other calls, it waits for ever unless it is [guarded](Self::guard).
    pub(super) async fn call(&self, command: Command) -> Result<Reply, Fault> {
        let (name, first) = match command.verb {
            Verb::Plain(name) => (name, None),
            Verb::Script(script) => ("EVALSHA", Some(script.sha())),
        };
        let mut frame = self.send(name, first, &command).await?;
        if let (Verb::Script(script), Resp3Frame::SimpleError { data, .. }) = (command.verb, &frame)
            && data.starts_with("NOSCRIPT")
        {
            frame = self.send("EVAL", Some(script.source), &command).await?;
        }
        self.accept(frame)
    }

    /// Sends `command` right behind `ASKING`, which holds for one command only. The connection must
    /// belong to one task, so that nothing comes between the two.
    pub(super) async fn ask(&self, command: Command) -> Result<Reply, Fault> {
        let (name, first) = match command.verb {
            Verb::Plain(name) => (name, None),
            Verb::Script(script) => ("EVAL", Some(script.source)),
        };
        let (_, frame) =
            join(self.call(Command::new("ASKING")), self.send(name, first, &command)).await;
        self.accept(frame?)
    }

    /// fred writes each custom command by itself, but joins the `MGET`s of its own in one packet.
    pub(super) async fn mget(&self, keys: impl Iterator<Item = &Key>) -> Result<Vec<Reply>, Fault> {
        let keys: Vec<fred::types::Key> = keys.map(|key| key.bytes().clone().into()).collect();
        match self.client.mget(keys).await {
            Ok(Value::Array(values)) => Ok(values
                .into_iter()
                .map(|value| value.into_bytes().map_or(Reply::Nil, Reply::Bytes))
                .collect()),
            Ok(_) => Err(Fault::unexpected(&self.address)),
            Err(error) if matches!(error.kind(), FredKind::IO | FredKind::Canceled) => {
                Err(self.broken())
            }
            Err(error) => Err(self.refusal(error.details())),
        }
    }

    async fn send(
        &self,
        name: &'static str,
        first: Option<&'static str>,
        command: &Command,
    ) -> Result<Resp3Frame, Fault> {
        let first = first.map(bytes::Bytes::from);
        let args =
            first.into_iter().chain(command.args.iter().cloned()).map(Value::Bytes).collect();
        let name = CustomCommand::new_static(name, ClusterHash::Random, false);
        self.client.custom_raw::<Value>(name, args).await.map_err(|_| self.broken())
    }

    fn accept(&self, frame: Resp3Frame) -> Result<Reply, Fault> {
        match convert(frame) {
            Reply::Error(message) => Err(self.refusal(&message)),
            reply => Ok(reply),
        }
    }

    pub(super) fn refusal(&self, message: &str) -> Fault {
        let fault = Fault::from_reply(message, &self.address);
        if matches!(fault, Fault::Demoted) {
            self.close();
        }
        fault
    }

    fn broken(&self) -> Fault {
        self.close();
        Fault::Broken
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.router.abort();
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
