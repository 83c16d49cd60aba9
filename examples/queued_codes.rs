//! Delivers a login code through the queue, with neither code nor address readable in Redis.
//!
//! `cargo run --example queued_codes --features queue` runs it in memory. Set `REDIS_URL` for Redis.

use std::time::Duration;

use axum::BoxError;
use cloakroom::{
    Secret, Store,
    code::{Code, CodeError, Codes, Recipient, SealedCode},
    queue::{Job, Queue},
};

/// What the web instances and the workers each build, from the same secret.
#[derive(Clone)]
pub(crate) struct Outbox {
    pub(crate) codes: Codes,
    pub(crate) queue: Queue<SealedCode>,
}

impl Outbox {
    pub(crate) fn new(store: Store, secret: Secret) -> cloakroom::Result<Self> {
        // Someone is waiting for the mail, so the attempts are few and quick.
        let queue = Queue::builder(store.clone(), "login-codes")
            .max_attempts(3)
            .backoff(Duration::from_millis(250), Duration::from_secs(1))
            .build()?;
        Ok(Self { codes: Codes::builder(store, "login", secret).build()?, queue })
    }

    /// The request's part. It does not wait for the provider.
    pub(crate) async fn request(&self, to: &Recipient) -> Result<(), CodeError> {
        let push = async |code| self.queue.push(&self.codes.seal(&code)?).await;
        self.codes.send(to, push).await.map(drop)
    }

    /// The worker's part.
    pub(crate) async fn deliver<F: Future<Output = Result<(), BoxError>>>(
        self,
        job: Job<SealedCode>,
        provider: impl FnOnce(Code) -> F,
    ) -> Result<(), BoxError> {
        let code = match self.codes.open(&job.data) {
            Err(CodeError::Expired) => return Ok(()),
            opened => opened?,
        };
        if provider(code.clone()).await.is_ok() {
            return Ok(());
        }
        if job.is_last_attempt() {
            // Lifts the cooldown, so that the visitor may ask again at once.
            self.codes.undelivered(&code).await?;
        }
        // A dead letter keeps this text, and the provider's own may quote the address.
        Err("the mail provider failed".into())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let store = match std::env::var("REDIS_URL") {
        Ok(url) => Store::connect(url).await?,
        Err(_) => Store::memory(),
    };
    // A real app reads its secret from its configuration.
    let secret = Secret::new(rand::random::<[u8; 32]>())?;
    let outbox = Outbox::new(store, secret)?;

    let (mail, mut inbox) = tokio::sync::mpsc::channel(1);
    let worker = outbox.clone();
    let deliver = move |job| {
        let mail = mail.clone();
        worker.clone().deliver(job, async move |code| Ok(mail.send(code).await?))
    };
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let working = tokio::spawn(outbox.queue.work(deliver, stopped));

    let ada = Recipient::parse("ada@example.com")?;
    outbox.request(&ada).await?;
    let code = inbox.recv().await.ok_or("the worker has stopped")?;
    println!("mail to {}: your code is {}", code.recipient().as_str(), code.as_str());
    outbox.codes.verify(&ada, code.as_str()).await?;
    println!("verified");

    drop(stop);
    Ok(working.await?)
}
