//! More work than the link to Redis can carry.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use cloakroom::Session;
use rand::distr::{Alphanumeric, SampleString};
use tokio::{task::JoinSet, time::sleep};

use super::*;
use crate::support::{Browser, Network, Relay, Server};

/// Narrow enough that the link is the limit, and not this process.
const BYTES_A_SECOND: u32 = if STRICT { 10_000_000 } else { 1_000_000 };

struct Site {
    app: App,
    browser: Browser,
    relay: Relay,
    _server: Server,
}

impl Site {
    async fn with_sessions_of(length: usize) -> Self {
        let server = Server::start();
        let network = Network { bytes_a_second: Some(BYTES_A_SECOND), ..Network::default() };
        let relay = Relay::over(network, &server).await;
        let direct = app(connect(&server.url(), 30 * SECOND).await);
        let text = Alphanumeric.sample_string(&mut rand::rng(), length);
        let fill = async |session: Session| Ok(session.insert("text", text).await?);
        let browser = direct.call(&Browser::default(), fill).await.ok().browser();
        Self { app: app(connect(&relay.url(), TIMEOUT).await), browser, relay, _server: server }
    }

    /// Each client reads again as soon as it is answered. Gives the successes a second.
    async fn goodput(&self, clients: usize) -> f64 {
        let served = Arc::new(AtomicUsize::new(0));
        let client = |_| {
            let (app, browser, served) = (self.app.clone(), self.browser.clone(), served.clone());
            async move {
                loop {
                    let read = async |session: Session| Ok(drop(session.user().await?));
                    served.fetch_add(
                        app.call(&browser, read).await.status.is_success().into(),
                        Relaxed,
                    );
                    tokio::task::yield_now().await;
                }
            }
        };
        let _clients: JoinSet<()> = (0..clients).map(client).collect();
        sleep(if STRICT { 4 * SECOND } else { SECOND }).await;
        let (start, before) = (Instant::now(), served.load(Relaxed));
        sleep(if STRICT { 5 * SECOND } else { SECOND }).await;
        crate::support::eventually("some are served", async || served.load(Relaxed) > before).await;
        (served.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
    }
}

async fn keeps_its_goodput(length: usize) {
    let _alone = alone().await;
    // This many could just be served within the timeout.
    let capacity = BYTES_A_SECOND as usize / length;
    let peak = match STRICT {
        true => Site::with_sessions_of(length).await.goodput(capacity / 3).await,
        false => 0.,
    };
    let site = Site::with_sessions_of(length).await;
    let overloaded = site.goodput(3 * capacity).await;
    let connections = site.relay.connections();
    figure(format_args!(
        "{peak:.0} a second at the peak, {overloaded:.0} at three times capacity; {connections} connections"
    ));
    assert!(overloaded > 0.8 * peak);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_times_capacity_keeps_most_of_the_goodput() {
    keeps_its_goodput(20_000).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_times_capacity_keeps_most_of_the_goodput_with_huge_sessions() {
    keeps_its_goodput(if STRICT { 900_000 } else { 100_000 }).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn watchers_leave_room_for_requests() {
    const MAX_PENDING: usize = 10;
    let _alone = alone().await;
    let server = Server::start();
    let relay = Relay::distant(SECOND / 10, &server).await;
    let store = Store::builder().timeout(30 * SECOND).max_pending(MAX_PENDING);
    let app = app(store.connect(relay.url()).await.unwrap());
    let (ada, bob) = (app.member("ada").await, app.member("bob").await);
    let mut watchers = JoinSet::new();
    for _ in 0..20 {
        let open = async |session: Session| Ok(session.user().await.map(|_| session)?);
        let opening = (0..MAX_PENDING / 2).map(|_| app.look(&ada, open));
        for session in futures_util::future::join_all(opening).await {
            watchers.spawn(async move { session.ended().await });
        }
    }
    // Their polls fill their lane and stay there.
    relay.cut();
    sleep(6 * SECOND).await;
    let logout = app.call(&bob, async |session| Ok(session.logout().await?));
    let mend = async {
        sleep(SECOND / 10).await;
        relay.mend();
    };
    tokio::join!(logout, mend).0.ok();
    assert!(watchers.try_join_next().is_none());
}
