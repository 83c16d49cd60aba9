//! Round trips in a row, told by the time that a request takes over a slow link.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cloakroom::{Sessions, Store};

use crate::{
    report::{self, Spread},
    server::{Redis, Topology},
    site::Site,
};

pub const NAME: &str = "round-trips";
const ROUNDS: usize = 5;

/// One browser's requests, in order. `{}` stands for its user.
const STEPS: [(&str, &str); 8] = [
    ("Start a session", "/write"),
    ("Login", "/login/{}"),
    ("First request after a login", "/user"),
    ("Read", "/user"),
    ("Write", "/write"),
    ("`cycle_id`, signed in", "/cycle"),
    ("`reauthenticated`", "/again"),
    ("Logout", "/logout"),
];

#[tokio::main(flavor = "current_thread")]
pub async fn count() -> Result<()> {
    let redis = Redis::start(Topology::Distant(20))?;
    let round_trip = redis.round_trip.context("the link is not slow")?;
    let store = Store::connect(&redis.url).await?;
    let site = Site::new(Sessions::builder(store).record_events().build()?, 100);
    let mut trips = STEPS.map(|_| Vec::new());
    for user in 0..ROUNDS {
        let mut id = String::new();
        for ((_, path), trips) in STEPS.iter().zip(&mut trips) {
            // So that nothing is left over from the step before.
            tokio::time::sleep(Duration::from_millis(200)).await;
            let start = Instant::now();
            id = site.get(&path.replace("{}", &user.to_string()), &id).await?;
            trips.push(start.elapsed().div_duration_f64(round_trip));
            if *path == "/again" {
                site.get("/user", &id).await?;
            }
        }
    }
    report::table(&["Request, with events on", "Round trips"]);
    for ((title, _), trips) in STEPS.iter().zip(trips) {
        println!("| {title} | {:.0} |", Spread::of(trips.into_iter()).median);
    }
    Ok(())
}
