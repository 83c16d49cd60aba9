//! Calls that fail or are cancelled after their write was sent.

use std::time::Duration;

use cloakroom::{
    Store,
    code::{CodeError, Codes},
};
use tokio::time::sleep;

use super::fixtures::*;
use crate::support::{Harm, Proxy, Server, eventually};

const TIMEOUT: Duration = Duration::from_secs(1);

/// An instance behind a proxy, and a patient one beside it.
struct Rig {
    proxy: Proxy,
    harmed: Codes,
    other: Codes,
    server: Server,
}

async fn connect(url: String, timeout: Duration) -> Codes {
    let mut store = None;
    eventually("the store connects", async || {
        store = Store::builder().timeout(timeout).connect(&url).await.ok();
        store.is_some()
    })
    .await;
    builder(store.unwrap()).digits(10).build().unwrap()
}

impl Rig {
    async fn new(timeout: Duration) -> Self {
        let server = Server::start();
        let proxy = Proxy::to(&server).await;
        let (harmed, other) =
            (connect(proxy.url(), timeout).await, connect(server.url(), MINUTE).await);
        // Opens the connections and loads the script, so that the next call is the one to harm.
        eventually("a warm-up", async || {
            let to = to(&format!("{}@example.com", rand::random::<u64>()));
            let Ok(code) = harmed.issue(&to).await else { return false };
            let verified = harmed.verify(&to, code.as_str()).await.is_ok();
            // Waits until the use is settled.
            verified && other.verify(&to, code.as_str()).await.is_err()
        })
        .await;
        Self { proxy, harmed, other, server }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_right_code_that_got_503_succeeds_once_on_any_instance() {
    for harm in [Harm::LateReply(2 * TIMEOUT), Harm::LateCall(2 * TIMEOUT)] {
        let Rig { proxy, harmed, other, server: _server } = Rig::new(TIMEOUT).await;
        let code = other.issue(&ada()).await.unwrap();
        proxy.harm_next(harm);
        refused!(harmed.verify(&ada(), code.as_str()).await, Store(_));
        let instances = [other];
        assert_eq!(race_guess(&instances, &ada(), code.as_str()).await, (1, 0), "{harm:?}");
        sleep(TIMEOUT).await;
        refused!(instances[0].verify(&ada(), code.as_str()).await, Expired);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cancelled_verify_leaves_its_code_unspent() {
    let delay = Duration::from_millis(300);
    for harm in [Harm::LateReply(delay), Harm::LateCall(delay)] {
        let Rig { proxy, harmed, other, server: _server } = Rig::new(MINUTE).await;
        let code = other.issue(&ada()).await.unwrap();
        proxy.harm_next(harm);
        tokio::select! {
            biased;
            () = proxy.has_struck() => {}
            _ = harmed.verify(code.recipient(), code.as_str()) => panic!("it was held back"),
        }
        sleep(2 * delay).await;
        other.verify(&ada(), code.as_str()).await.unwrap();
        refused!(harmed.verify(&ada(), code.as_str()).await, Expired);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cut_reply_is_still_one_success() {
    let Rig { proxy, harmed, other, server: _server } = Rig::new(MINUTE).await;
    let code = other.issue(&ada()).await.unwrap();
    proxy.harm_next(Harm::Cut);
    harmed.verify(&ada(), code.as_str()).await.unwrap();
    refused!(other.verify(&ada(), code.as_str()).await, Expired);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_issue_that_got_503_starts_no_cooldown() {
    let Rig { proxy, harmed, other, server: _server } = Rig::new(TIMEOUT).await;
    proxy.harm_next(Harm::LateReply(2 * TIMEOUT));
    refused!(harmed.issue(&ada()).await, Store(_));
    let started = std::time::Instant::now();
    eventually("the send is given back", async || other.issue(&ada()).await.is_ok()).await;
    assert!(started.elapsed() < MINUTE - 2 * TIMEOUT, "the cooldown merely ran out");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_code_whose_instance_died_holding_it_never_works_again() {
    let server = Server::start();
    let proxy = Proxy::to(&server).await;
    let other = connect(server.url(), TIMEOUT).await;
    let patient = connect(server.url(), MINUTE).await;
    let code = patient.issue(&ada()).await.unwrap();

    let doomed = tokio::runtime::Runtime::new().unwrap();
    let store = doomed.spawn(Store::builder().timeout(MINUTE).connect(proxy.url())).await;
    let codes = builder(store.unwrap().unwrap()).digits(10).build().unwrap();
    let [key] = server.run::<Vec<String>>("KEYS code:*").try_into().unwrap();
    let stored = || server.run::<Vec<u8>>(&format!("GET {key}"));
    let (before, typed) = (stored(), code.as_str().to_owned());
    proxy.harm_next(Harm::LateReply(MINUTE));
    doomed.spawn(async move { codes.verify(&ada(), &typed).await });
    eventually("the code is claimed", async || stored() != before).await;
    doomed.shutdown_background();

    eventually("the claim counts as spent", async || {
        match other.verify(&ada(), code.as_str()).await {
            Err(CodeError::Store(_)) => false,
            Err(CodeError::Expired) => true,
            other => panic!("{other:?}"),
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn spent_and_cancelled_codes_stay_dead_when_redis_restarts_from_a_snapshot() {
    let mut server = Server::start();
    let codes = connect(server.url(), MINUTE).await;
    let mut issued = Vec::new();
    for name in ["spent", "cancelled", "unused"] {
        issued.push(codes.issue(&to(&format!("{name}@example.com"))).await.unwrap());
    }
    let [spent, cancelled, unused] = issued.try_into().unwrap();
    server.run::<()>("SAVE");
    let keys: Vec<String> = server.run("KEYS code:*");
    let stored = |server: &Server| -> Vec<Vec<u8>> {
        server.run_all(keys.iter().map(|key| format!("GET {key}")))
    };
    let snapshot = stored(&server);
    codes.verify(spent.recipient(), spent.as_str()).await.unwrap();
    refused!(codes.verify(spent.recipient(), spent.as_str()).await, Expired);
    codes.cancel(cancelled.recipient()).await.unwrap();

    server.kill();
    server.restart();
    eventually("both are written again", async || {
        stored(&server).iter().zip(&snapshot).filter(|(now, then)| now != then).count() == 2
    })
    .await;
    let fresh = connect(server.url(), MINUTE).await;
    for code in [spent, cancelled] {
        refused!(fresh.verify(code.recipient(), code.as_str()).await, Expired);
    }
    fresh.verify(unused.recipient(), unused.as_str()).await.unwrap();
}
