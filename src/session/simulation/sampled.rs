//! Longer histories, drawn by seed. Set `SEEDS` to run more of them.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use http::StatusCode;
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::time::sleep;

use super::{
    app::{Action, Via},
    faults::Fault,
    simulate,
    world::{Cookie, World},
};
use crate::{EventKind, WhenFull};

const USERS: [&str; 2] = ["ada", "bob"];
const STEPS: usize = 10;

#[test]
fn the_promises_hold_in_random_histories() {
    let seeds = std::env::var("SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let mut signed_in = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        signed_in += simulate(history(StdRng::seed_from_u64(seed)));
    }
    assert!(signed_in > seeds as usize / 2, "too few histories got anywhere");
}

/// Gives the number of devices that are signed in at its end.
async fn history(mut rng: StdRng) -> usize {
    let max = rng.random_range(1..=2);
    let world =
        World::new(max, *[WhenFull::EvictOldest, WhenFull::RefuseNewest].choose(&mut rng).unwrap());
    for _ in 0..rng.random_range(0..20) {
        world.plan_fault(rng.random_range(1..250), *Fault::ALL.choose(&mut rng).unwrap());
    }
    // Three browsers with two tabs each, and an operator.
    let jars: [Mutex<Cookie>; 3] = Default::default();
    let tabs: Vec<_> =
        (0..6).map(|number| tab(&world, &jars[number % 3], StdRng::from_rng(&mut rng))).collect();
    let operator = async {
        for _ in 0..2 {
            sleep(Duration::from_millis(rng.random_range(0..200))).await;
            world.revoke_all(rng.random_range(0..3), USERS.choose(&mut rng).unwrap()).await;
        }
    };
    futures_util::future::join(join_all(tabs), operator).await;
    world.heal();

    // A thief has kept every id that was ever issued, and tries them all twice.
    let (all, mut devices) = (world.promises.lock().all_cookies(), HashSet::new());
    for _ in 0..2 {
        devices.clear();
        for mut cookie in all.clone() {
            let view = world.view(&mut cookie).await;
            devices.extend(view.user.zip(view.device));
        }
    }
    for user in USERS {
        let working: HashSet<_> =
            devices.iter().filter(|(name, _)| name == user).map(|(_, device)| *device).collect();
        let listed = world.observer.list(user).await.unwrap();
        assert!(working.len() <= max, "{user} has {} devices", working.len());
        assert!(working.iter().all(|id| listed.iter().any(|device| device.id == *id)));
    }

    sleep(Duration::from_secs(31 * 60)).await;
    let (sign_ins, ends) = (
        world.events(|kind| kind == EventKind::SignedIn),
        world.events(|kind| matches!(kind, EventKind::Ended(_))),
    );
    for (user, device) in &devices {
        let is_about_it =
            |event: &crate::Event| event.device == *device && event.user.as_ref() == Some(user);
        assert!(
            sign_ins.iter().any(is_about_it) && ends.iter().any(is_about_it),
            "an event is missing"
        );
    }
    devices.len()
}

async fn tab(world: &World, jar: &Mutex<Cookie>, mut rng: StdRng) {
    for step in 0..STEPS {
        sleep(Duration::from_millis(rng.random_range(0..15))).await;
        let user = USERS.choose(&mut rng).unwrap();
        let action = match rng.random_range(0..12) {
            0..3 => Action::View,
            3..5 => Action::Add(step as u32),
            5..8 => Action::Login(user, Via::Native),
            8 => Action::Login(user, Via::AxumLogin),
            9 => Action::Cycle,
            10 => Action::Reauthenticate,
            _ => Action::Logout,
        };
        // Now and then it is a thief, with an id that some browser once had.
        let stolen = world
            .promises
            .lock()
            .all_cookies()
            .choose(&mut rng)
            .cloned()
            .filter(|_| rng.random_ratio(1, 5));
        let (is_thief, cookie) = (stolen.is_some(), stolen.unwrap_or_else(|| jar.lock().clone()));
        let action =
            if is_thief && action == Action::Reauthenticate { Action::View } else { action };
        let patience = if rng.random_ratio(1, 8) { rng.random_range(1..6) } else { usize::MAX };
        let Some(reply) = world.send(rng.random_range(0..3), &cookie, action, patience).await
        else {
            continue;
        };
        // The reply is lost, or overtaken by later ones.
        if !is_thief && (reply.status != StatusCode::OK || rng.random_ratio(7, 8)) {
            sleep(Duration::from_millis(if rng.random_ratio(1, 5) { 30 } else { 0 })).await;
            reply.store_in(&mut jar.lock());
        }
    }
}
