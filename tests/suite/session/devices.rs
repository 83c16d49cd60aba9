//! Listing and revoking a user's sessions.

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use cloakroom::{DeviceId, EndReason, Session, SignedIn};

use crate::support::{App, Backend, Browser, Kind, eventually};

on_every_store!(
    the_list_shows_labels_and_the_current_device,
    revocation_ends_one_the_others_or_all,
    a_user_cannot_revoke_anothers_device,
    late_save_does_not_revive_a_revoked_session,
    revoke_all_catches_sessions_that_are_rotating,
    a_rotating_device_is_listed_exactly_once,
);
on_every_redis!(
    a_lost_index_ends_its_sessions_within_one_slide,
    nothing_grows_over_a_hundred_rounds,
    dead_entries_are_pruned_and_the_index_expires
);

async fn device(app: &App, browser: &Browser) -> DeviceId {
    app.look(browser, async |session| session.device().await).await.unwrap()
}

async fn the_list_shows_labels_and_the_current_device(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let (phone, laptop) = (a.member("ada").await, a.member("ada").await);
    a.member("grace").await;
    a.call(&phone, async |session| Ok(session.set_label(&"é".repeat(300)))).await.ok();

    let list = async |me: SignedIn| {
        let devices = me.devices().await.unwrap().into_iter();
        axum::Json(
            devices.map(|device| (device.id, device.label, device.current)).collect::<Vec<_>>(),
        )
    };
    let reply = laptop.get(&Router::new().route("/", get(list)).layer(b.0.layer()), "/").await;
    assert_eq!(
        serde_json::from_str::<Vec<(DeviceId, Option<String>, bool)>>(&reply.body).unwrap(),
        [
            (device(&a, &phone).await, Some("é".repeat(256)), false),
            (device(&a, &laptop).await, None, true)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn last_seen_follows_use_even_when_the_deadline_is_fixed() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.member("ada").await;
    a.call(&browser, async |session| Ok(session.remember())).await.ok();
    tokio::time::advance(Duration::from_secs(600)).await;
    b.user(&browser).await;
    let device = a.0.list("ada").await.unwrap().remove(0);
    assert_eq!((device.last_seen - device.created).whole_seconds(), 600);
}

async fn revocation_ends_one_the_others_or_all(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let mut browsers = Vec::new();
    for _ in 0..4 {
        browsers.push(a.member("ada").await);
    }
    let working = async || {
        futures_util::future::join_all(
            browsers.iter().map(async |browser| a.user(browser).await.is_some()),
        )
        .await
    };

    assert!(b.0.revoke("ada", device(&a, &browsers[1]).await).await.unwrap());
    assert_eq!(working().await, [true, false, true, true]);
    assert_eq!(b.0.revoke_others("ada", device(&a, &browsers[2]).await).await.unwrap(), 2);
    assert_eq!(working().await, [false, false, true, false]);
    assert_eq!(
        (b.0.revoke_all("ada").await.unwrap(), b.0.revoke_all("ada").await.unwrap()),
        (1, 0)
    );
    assert_eq!(working().await, [false; 4]);
    assert_eq!(
        a.look(&browsers[0], async |session| session.end_reason().await).await,
        Some(EndReason::Revoked)
    );
}

async fn a_user_cannot_revoke_anothers_device(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let (ada, _) = (a.member("ada").await, a.member("mallory").await);
    assert!(!b.0.revoke("mallory", device(&a, &ada).await).await.unwrap());
    assert!(a.user(&ada).await.is_some());
}

async fn late_save_does_not_revive_a_revoked_session(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.member("ada").await;
    let write = a.pause(&browser, async |both| Ok(both.native.insert("n", 1).await?)).await;
    let rotation = a.pause(&browser, async |both| Ok(both.native.cycle_id().await?)).await;
    b.0.revoke_all("ada").await.unwrap();

    write.resume().await.leaves_cookie(StatusCode::CONFLICT);
    rotation.resume().await.leaves_cookie(StatusCode::CONFLICT);
    assert_eq!(b.user(&browser).await, None);
}

/// Rotates the session's id until that fails or `stop` says so, and gives every id that it had.
fn keep_rotating(
    app: App,
    browser: Browser,
    stop: impl Fn(usize) -> bool + Send + 'static,
) -> tokio::task::JoinHandle<Vec<Browser>> {
    tokio::spawn(async move {
        let mut ids = vec![browser];
        while !stop(ids.len()) {
            let reply = app
                .call(&ids[ids.len() - 1], |session: Session| async move {
                    Ok(session.cycle_id().await?)
                })
                .await;
            if reply.cookie().is_none() {
                break;
            }
            ids.push(reply.browser());
        }
        ids
    })
}

async fn revoke_all_catches_sessions_that_are_rotating(backend: &Backend) {
    let [a, b] = backend.apps().await;
    for round in 0..10 {
        let user = format!("user {round}");
        let browsers = futures_util::future::join_all((0..8).map(|_| a.member(&user))).await;
        let rotations: Vec<_> = browsers
            .into_iter()
            .map(|browser| keep_rotating(a.clone(), browser, |count| count > 100))
            .collect();
        for _ in 0..round {
            b.0.list(&user).await.unwrap();
        }
        b.0.revoke_all(&user).await.unwrap();
        for rotation in rotations {
            assert_eq!(b.user(rotation.await.unwrap().last().unwrap()).await, None);
        }
    }
}

async fn a_rotating_device_is_listed_exactly_once(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let rotation = keep_rotating(a.clone(), a.member("ada").await, |count| count > 100);
    while !rotation.is_finished() {
        assert_eq!(b.0.list("ada").await.unwrap().len(), 1);
        tokio::task::yield_now().await;
    }
    assert_eq!(rotation.await.unwrap().len(), 101);
}

async fn a_lost_index_ends_its_sessions_within_one_slide(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.idle_timeout(Duration::from_secs(30))).await;
    let (writer, remembered) = (a.member("ada").await, a.member("ada").await);
    a.call(&remembered, async |session| Ok(session.remember())).await.ok();
    backend.query::<()>(redis::cmd("DEL").arg(backend.keys("session:user:*")));
    let newer = a.member("ada").await;

    // One slide is half a second. Writing all the time does not put the check off.
    let slid = tokio::time::Instant::now() + Duration::from_millis(550);
    while tokio::time::Instant::now() < slid {
        b.call(&writer, async |session| Ok(session.insert("n", 1).await?)).await;
    }
    assert_eq!((b.user(&writer).await, b.user(&remembered).await), (None, None));
    assert!(b.user(&newer).await.is_some());
}

fn index_len(backend: &Backend) -> usize {
    backend.query(redis::cmd("STRLEN").arg(backend.keys("session:user:*")))
}

async fn nothing_grows_over_a_hundred_rounds(backend: &Backend) {
    let [a, b] = backend.apps().await;
    a.member("ada").await;
    let before = index_len(backend);
    for _ in 0..100 {
        let browser = b
            .call(&a.member("ada").await, async |session| Ok(session.cycle_id().await?))
            .await
            .browser();
        a.call(&browser, async |session| Ok(session.logout().await?)).await.ok();
    }
    eventually("the index is as small as before", async || index_len(backend) == before).await;
    eventually("the tombstones have expired", async || backend.keys("session:data:*").len() == 1)
        .await;
}

async fn dead_entries_are_pruned_and_the_index_expires(backend: &Backend) {
    let [a, _] = backend.apps().await;
    let [brief, _] =
        backend.apps_with(|builder| builder.idle_timeout(Duration::from_millis(50))).await;
    a.member("ada").await;
    let one = index_len(backend);
    for _ in 0..10 {
        brief.member("ada").await;
        eventually("it has idled out", async || a.0.list("ada").await.unwrap().len() == 1).await;
    }
    eventually("the index has shrunk", async || index_len(backend) < 3 * one).await;
    let ttl: u32 = backend.query(redis::cmd("TTL").arg(backend.keys("session:user:*")));
    assert!((86_000..=86_400).contains(&ttl));
}
