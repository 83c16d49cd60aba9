//! Signed ids and encrypted sessions.

use axum::http::StatusCode;
use cloakroom::{Secret, Sessions, SessionsBuilder, Store};

use crate::support::{App, Backend, Browser, Server};

on_every_store!(
    secrets_rotate_without_signing_anyone_out,
    protection_can_be_turned_on_without_signing_anyone_out
);
on_every_redis!(an_encrypted_session_is_unreadable_and_opens_under_no_other_key);

fn secret(n: u8) -> Secret {
    Secret::new([n; 32]).unwrap()
}

fn protect(builder: SessionsBuilder, secret: Secret) -> SessionsBuilder {
    builder.sign_ids(secret.clone()).encrypt(secret)
}

/// Reads the session, which must be there, and takes any cookie that comes with the answer.
async fn visit(app: &App, browser: &mut Browser) {
    let reply =
        app.call(browser, async |session| Ok(session.user().await?.unwrap_or_default())).await.ok();
    assert_eq!(reply.body, "ada");
    if reply.cookie().is_some() {
        *browser = reply.browser();
    }
}

#[tokio::test]
async fn a_made_up_id_never_reaches_redis() {
    let server = Server::start();
    let store = Store::builder()
        .timeout(std::time::Duration::from_secs(30))
        .connect(server.url())
        .await
        .unwrap();
    let app = App(Sessions::builder(store).sign_ids(secret(1)).build().unwrap());
    let (real, other) = (app.visitor().await, app.visitor().await);
    let (id, signature) = real.cookie().split_once('.').unwrap();
    let swapped = format!("{}.{signature}", other.cookie().split_once('.').unwrap().0);

    server.run::<()>("CONFIG RESETSTAT");
    for forged in [id.to_owned(), format!("{id}."), format!("{id}.{}", "A".repeat(22)), swapped] {
        assert_eq!(app.name(&Browser::with("cookie", forged)).await, None);
    }
    assert!(!server.says("INFO commandstats", "get:"));
    assert!(app.name(&real).await.is_some() && server.says("INFO commandstats", "get:"));
}

async fn secrets_rotate_without_signing_anyone_out(backend: &Backend) {
    let rings =
        [secret(1), secret(1).also_accept(secret(2)), secret(2).also_accept(secret(1)), secret(2)];
    let mut deploys = Vec::new();
    for ring in rings {
        deploys.push(App(protect(Sessions::builder(backend.store().await), ring).build().unwrap()));
    }
    let (mut active, dormant) = (deploys[0].member("ada").await, deploys[0].member("ada").await);
    // During each roll, requests go back and forth between old and new instances.
    for pair in deploys.windows(2) {
        for app in [&pair[1], &pair[0], &pair[1]] {
            visit(app, &mut active).await;
        }
    }
    assert_eq!(deploys[3].user(&dormant).await, None);

    // An instance that cannot read a session can still end it.
    deploys[3].0.revoke_all("ada").await.unwrap();
    assert_eq!(deploys[0].user(&dormant).await, None);
}

async fn protection_can_be_turned_on_without_signing_anyone_out(backend: &Backend) {
    let [plain, _] = backend.apps().await;
    let [upgrading, _] =
        backend.apps_with(|builder| protect(builder, secret(1)).accept_unprotected()).await;
    let [strict, _] = backend.apps_with(|builder| protect(builder, secret(1))).await;
    let [encrypting, _] = backend.apps_with(|builder| builder.encrypt(secret(1))).await;
    let unsigned = plain.member("ada").await;
    assert_eq!((strict.user(&unsigned).await, encrypting.user(&unsigned).await), (None, None));

    let mut browser = unsigned.clone();
    visit(&upgrading, &mut browser).await;
    visit(&strict, &mut browser).await;
    // An instance without the secret must not take the session for a stranger's.
    plain
        .call(&unsigned, async |session| Ok(session.insert("n", 1).await?))
        .await
        .leaves_cookie(StatusCode::SERVICE_UNAVAILABLE);
}

async fn an_encrypted_session_is_unreadable_and_opens_under_no_other_key(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.encrypt(secret(1))).await;
    let victim = a.member("victim@example.com").await;
    let [victims_key] = backend.keys("session:data:*").try_into().unwrap();
    let thief = a.visitor().await;
    let thiefs_key =
        backend.keys("session:data:*").into_iter().find(|key| *key != victims_key).unwrap();
    let get = |key: &str| backend.query::<Vec<u8>>(redis::cmd("GET").arg(key));
    for key in backend.keys("*") {
        let stored = format!("{key}{}", get(&key).escape_ascii());
        assert!(!stored.contains("victim") && !stored.contains("name"), "{stored}");
    }

    // The thief's own header, which is valid for that key, before the victim's payload.
    backend
        .query::<()>(redis::cmd("SETRANGE").arg(&thiefs_key).arg(25).arg(&get(&victims_key)[25..]));
    assert_eq!(b.user(&thief).await, None);
    assert_eq!(b.user(&victim).await.as_deref(), Some("victim@example.com"));
}

#[test]
fn a_short_secret_fails_to_build() {
    let (builder, short) = (Sessions::builder(Store::memory()), Secret::new("hunter2").unwrap());
    for builder in [builder.clone().sign_ids(short.clone()), builder.encrypt(short)] {
        assert!(!format!("{builder:?}").contains("hunter2"));
        assert!(builder.build().unwrap_err().to_string().contains("shorter than 32 bytes"));
    }
}

#[tokio::test]
async fn an_app_that_signs_can_add_encryption_by_rolling_deploy() {
    let signing = Sessions::builder(Store::memory()).sign_ids(secret(1));
    let deferring = App(signing.clone().encrypt(secret(1)).defer_encryption().build().unwrap());
    visit(&App(signing.build().unwrap()), &mut deferring.member("ada").await).await;
}
