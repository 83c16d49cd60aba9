//! Rolling deploys, with real processes: any two neighbouring steps serve the same browsers.

use axum::http::StatusCode;
use futures_util::future::{join, join_all};
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::instance::{Instance, Jar};
use crate::support::Server;

const BROWSERS: u64 = 16;
const REQUESTS: usize = 30;

/// A browser, and what it must be shown.
struct Client {
    number: u64,
    random: StdRng,
    jar: Jar,
    user: String,
    count: u32,
}

impl Client {
    fn all() -> Vec<Self> {
        let new = |number| {
            let (jar, user, count) = Default::default();
            Self { number, random: StdRng::seed_from_u64(number), jar, user, count }
        };
        (0..BROWSERS).map(new).collect()
    }

    async fn check(&mut self, instance: &Instance) {
        let shown = instance.visit(&mut self.jar, "/me").await;
        assert_eq!(shown, format!("{}:{}", self.user, self.count), "at step {}", instance.step);
    }

    /// Checks that no instance lets in any of the cookies that the browser has had.
    async fn is_out(&mut self, stolen: &[Jar], pair: [&Instance; 2]) {
        (self.user, self.count) = Default::default();
        for (jar, instance) in stolen.iter().flat_map(|jar| pair.map(|instance| (jar, instance))) {
            assert_eq!(instance.get(jar, "/me").await.body, ":0", "at step {}", instance.step);
        }
    }

    async fn act(&mut self, [first, second]: [&Instance; 2]) {
        let [here, there] = if self.random.random() { [first, second] } else { [second, first] };
        let before = self.jar.clone();
        match self.random.random_range(0..12) {
            0..3 => {
                (self.user, self.count) =
                    (format!("{}-{}", self.number, self.random.random_range(0..2)), 0);
                here.visit(&mut self.jar, &format!("/login/{}", self.user)).await;
            }
            3..7 => {
                here.visit(&mut self.jar, "/add").await;
                self.count += 1;
            }
            7 => {
                // The page's other requests go elsewhere at the same moment, and answer last.
                let (out, other) =
                    join(here.get(&before, "/logout"), there.get(&before, "/me")).await;
                assert_eq!(out.status, StatusCode::OK);
                let mut with_other = before.clone();
                with_other.obey(&other);
                self.jar.obey(&out);
                self.jar.obey(&other);
                self.is_out(&[before, with_other], [here, there]).await;
            }
            8 if !self.user.is_empty() && !matches!(here.step, "tower" | "beside") => {
                here.visit(&mut Jar::default(), &format!("/revoke/{}", self.user)).await;
                self.is_out(&[before], [there, here]).await;
            }
            9 => {
                let (added, read) =
                    join(here.get(&before, "/add"), there.get(&before, "/me")).await;
                assert_eq!((added.status, read.status), (StatusCode::OK, StatusCode::OK));
                assert!(read.body.starts_with(&format!("{}:", self.user)), "{}", read.body);
                self.jar.obey(&read);
                self.jar.obey(&added);
                self.count += 1;
            }
            _ => self.check(here).await,
        }
    }
}

/// Rolls from each step to the next. Between two rolls, every browser comes by once.
async fn roll(steps: &[&'static str]) {
    let (server, mut clients) = (Server::start(), Client::all());
    let mut old = Instance::start(steps[0], &server.url());
    for step in &steps[1..] {
        let new = Instance::start(step, &server.url());
        let browse = async |client: &mut Client| {
            for _ in 0..REQUESTS {
                client.act([&old, &new]).await;
            }
            client.check(&old).await;
            client.check(&new).await;
        };
        join_all(clients.iter_mut().map(browse)).await;
        old = new;
    }
    assert!(clients.iter().any(|client| !client.user.is_empty()));
}

#[tokio::test]
async fn every_step_from_tower_sessions_runs_beside_the_next_and_rolls_back() {
    roll(&["tower", "beside", "tower", "beside", "import", "beside", "import", "plain", "import"])
        .await;
}

#[cfg(all(feature = "encryption", feature = "signing"))]
#[tokio::test]
async fn every_step_to_signing_and_encryption_runs_beside_the_next_and_rolls_back() {
    roll(&["plain", "defer", "accept", "protected", "accept", "defer", "plain"]).await;
}
