//! A relay on loopback that silently forgets idle connections, and counts the commands it carries.

use std::{collections::BTreeMap, future::pending, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::Server;

const IDLE_LIMIT: Duration = Duration::from_secs(45);

pub struct Middlebox {
    pub url: String,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

struct State {
    target: u16,
    commands: BTreeMap<String, u32>,
}

impl Middlebox {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { target: server.port, commands: BTreeMap::new() }));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, shared.clone()));
            }
        });
        Self { url, state, _task: AbortOnDropHandle::new(task) }
    }

    /// Sends new connections to `server`, as a name does after a failover.
    pub fn point_at(&self, server: &Server) {
        self.state.lock().target = server.port;
    }

    /// The queue's commands since the last call, by name. All the others count as `other`.
    pub fn take_commands(&self) -> BTreeMap<String, u32> {
        std::mem::take(&mut self.state.lock().commands)
    }
}

async fn relay(mut client: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    let target = state.lock().target;
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    let (mut calls, mut replies) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        tokio::select! {
            read = client.read(&mut calls) => {
                let calls @ [_, ..] = &calls[..read?] else { return Ok(()) };
                count(calls, &mut state.lock().commands);
                server.write_all(calls).await?;
            }
            read = server.read(&mut replies) => {
                let replies @ [_, ..] = &replies[..read?] else { return Ok(()) };
                client.write_all(replies).await?;
            }
            () = sleep(IDLE_LIMIT) => pending().await,
        }
    }
}

/// An idle instance's commands are small, so each arrives whole.
fn count(mut calls: &[u8], commands: &mut BTreeMap<String, u32>) {
    let mut parser = redis::Parser::new();
    while let Ok(redis::Value::Array(words)) = parser.parse_value(&mut calls) {
        let text = |word| redis::from_redis_value_ref::<String>(word).unwrap_or_default();
        let is_queues = words.iter().any(|word| text(word).starts_with("queue:"));
        let name = if is_queues { text(&words[0]) } else { "other".into() };
        *commands.entry(name).or_default() += 1;
    }
}
