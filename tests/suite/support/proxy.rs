//! A proxy on loopback that harms the traffic of chosen script calls.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Server, eventually};

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    /// The call runs, and the connection closes in place of the reply.
    Cut,
    /// The call runs, and its reply and all behind it are held back.
    LateReply(Duration),
    /// The call itself is held back, and is delivered even if its sender has hung up.
    LateCall(Duration),
    /// The call runs, and this is sent in place of the reply.
    Answer(&'static str),
}

pub struct Proxy {
    port: u16,
    next: Arc<Mutex<Option<Harm>>>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        Self::lagging(server, Duration::ZERO).await
    }

    /// Holds every reply for `lag`, as a distant network would.
    pub async fn lagging(server: &Server, lag: Duration) -> Self {
        Self::start(server.port, lag).await
    }

    pub async fn to_port(port: u16) -> Self {
        Self::start(port, Duration::ZERO).await
    }

    async fn start(target: u16, lag: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let next = Arc::<Mutex<_>>::default();
        let harm = next.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                relays.spawn(relay(client, target, lag, harm.clone()));
            }
        });
        Self { port, next, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Harms the next script call on any connection.
    pub fn harm_next(&self, harm: Harm) {
        *self.next.lock() = Some(harm);
    }

    pub async fn has_struck(&self) {
        eventually("a script call is harmed", async || self.next.lock().is_none()).await;
    }
}

async fn relay(
    mut client: TcpStream,
    target: u16,
    lag: Duration,
    next: Arc<Mutex<Option<Harm>>>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut calls, mut replies, mut harm) = (Vec::new(), Vec::new(), None);
    loop {
        tokio::select! {
            read = client.read_buf(&mut calls) => {
                if read? == 0 {
                    return Ok(());
                }
                if harm.is_none() && calls.windows(4).any(|word| word == b"EVAL") {
                    harm = next.lock().take();
                }
                if let Some(Harm::LateCall(delay)) = harm {
                    sleep(delay).await;
                }
                server.write_all(&calls).await?;
                calls = Vec::with_capacity(1 << 16);
            }
            read = server.read_buf(&mut replies) => {
                match (read?, harm.take()) {
                    (0, _) | (_, Some(Harm::Cut)) => return Ok(()),
                    (_, Some(Harm::LateReply(delay))) => sleep(delay).await,
                    (_, Some(Harm::Answer(reply))) => replies = reply.into(),
                    _ if !lag.is_zero() => sleep(lag).await,
                    _ => {}
                }
                client.write_all(&replies).await?;
                replies = Vec::with_capacity(1 << 16);
            }
        }
    }
}
