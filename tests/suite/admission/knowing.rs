//! Which ids one instance knows.

use std::time::Duration;

use cloakroom::Store;
use tokio::time::sleep;

use super::instance::{Instance, forged};
use crate::support::Browser;

#[tokio::test]
async fn every_new_id_counts_at_once() {
    let instance = Instance::new(Store::memory());
    let mut browsers = Vec::new();
    for path in ["/insert", "/tower/insert", "/login"] {
        browsers.push(instance.get(&Browser::default(), path).await.browser());
    }
    let _busy = instance.busy().await;
    for mut browser in browsers {
        for path in ["/cycle", "/tower/cycle", "/login"] {
            let renewed = instance.get(&browser, path).await.browser();
            assert!(renewed != browser && instance.admits(&renewed).await, "{path}");
            browser = renewed;
        }
    }
}

#[tokio::test]
async fn only_an_id_that_proved_live_becomes_known() {
    let instance = Instance::new(Store::memory());
    let issue = async || Browser::default().get(&instance.back, "/insert").await.browser();
    let (read, failed, unread) = (issue().await, issue().await, issue().await);
    let replaced = issue().await;
    // The old id ends once the login's new one has come back.
    let signed_in = replaced.get(&instance.back, "/login").await.browser();
    signed_in.get(&instance.back, "/read").await.ok();

    instance.get(&read.clone().and("cookie", forged().cookie()), "/read").await.ok();
    assert_eq!(instance.get(&failed, "/fail").await.status, 500);
    instance.get(&unread, "/").await.ok();
    instance.get(&replaced, "/read").await.ok();
    for path in ["/", "/read", "/insert", "/login"] {
        instance.get(&forged(), path).await.ok();
    }

    let _busy = instance.busy().await;
    assert!(instance.admits(&read).await && instance.admits(&failed).await);
    assert!(!instance.admits(&unread).await && !instance.admits(&replaced).await);
}

#[tokio::test(start_paused = true)]
async fn a_session_ages_out_unless_it_is_used() {
    let minute = Duration::from_secs(60);
    let instance = Instance::with(Store::memory(), |builder| {
        builder.merge_every(minute / 60).known_for(minute)
    });
    let (idle, active) = (instance.visitor().await, instance.visitor().await);
    let _busy = instance.busy().await;
    for round in 1..=5 {
        sleep(minute * 9 / 10).await;
        instance.get(&active, "/read").await.ok();
        // In the second round it depends on where in its period the session began.
        assert!(round == 2 || instance.admits(&idle).await == (round == 1), "round {round}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_instance_learns_the_previous_generation_too() {
    let (store, minute) = (Store::memory(), Duration::from_secs(60));
    let open = || {
        Instance::with(store.clone(), |builder| builder.merge_every(minute / 60).known_for(minute))
    };
    let old = open();
    let visitor = old.visitor().await;
    sleep(minute - Duration::from_millis(100)).await;
    drop(old);

    let new = open();
    let _busy = new.busy().await;
    assert!(new.admits(&visitor).await);
}
