//! What release 0.1.0 stored still opens.
//!
//! `release-0.1.0.txt` is every key that a build of that release wrote for these sessions, with
//! events on, and the cookies that it set. Its Redis ran sixty years ahead, so nothing has expired.

use std::sync::{Arc, Mutex};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cloakroom::{EndReason, EventKind, Secret, Sessions, Store};

use crate::support::{App, Browser, Server, eventually};

const DATA: &str = include_str!("release-0.1.0.txt");

fn restore() -> Server {
    let server = Server::start();
    let mut connection = server.connection().unwrap();
    for line in DATA.lines().filter(|line| !line.starts_with("cookie ")) {
        let bytes = |word: &str| {
            word.strip_prefix('#').map_or(word.into(), |data| URL_SAFE_NO_PAD.decode(data).unwrap())
        };
        redis::Cmd::new()
            .arg(line.split(' ').map(bytes).collect::<Vec<Vec<u8>>>())
            .exec(&mut connection)
            .unwrap();
    }
    server
}

async fn app(server: &Server, namespace: &str) -> App {
    let store = Store::builder().namespace(namespace).timeout(std::time::Duration::from_secs(30));
    let (builder, secret) = (
        Sessions::builder(store.connect(server.url()).await.unwrap()),
        Secret::new([7; 32]).unwrap(),
    );
    let builder = if namespace == "protected" {
        builder.sign_ids(secret.clone()).encrypt(secret)
    } else {
        builder
    };
    App(builder.record_events().build().unwrap())
}

fn browser(namespace: &str, name: &str) -> Browser {
    let start = format!("cookie {namespace} {name} ");
    Browser::with("cookie", DATA.lines().find_map(|line| line.strip_prefix(&start)).unwrap())
}

#[tokio::test]
async fn its_sessions_open_whole_and_can_be_written_rotated_and_revoked() {
    let server = restore();
    for namespace in ["plain", "protected"] {
        let app = app(&server, namespace).await;
        let [visitor, member, remembered, revoked] =
            ["visitor", "member", "remembered", "revoked"].map(|name| browser(namespace, name));
        let labels: Vec<_> = app
            .0
            .list("ada")
            .await
            .unwrap()
            .into_iter()
            .map(|device| device.label.unwrap())
            .collect();
        assert_eq!(labels, ["phone"; 2]);
        assert_eq!(
            app.look(&revoked, async |session| session.end_reason().await).await,
            Some(EndReason::Revoked)
        );
        for (browser, user) in
            [(&visitor, None), (&member, Some("ada")), (&remembered, Some("ada"))]
        {
            assert_eq!(app.user(browser).await.as_deref(), user);
            assert_eq!(
                app.look(browser, async |session| session.take_flashes::<String>().await).await,
                ["hello"]
            );
            assert_eq!(app.get::<Vec<String>>(browser, "cart").await.unwrap(), ["tea"; 40]);
        }

        let joined =
            app.call(&visitor, async |session| Ok(session.login("ada").await?)).await.browser();
        let rotated = app.call(&remembered, async |session| Ok(session.cycle_id().await?)).await;
        assert!(rotated.cookie().unwrap().max_age().is_some());
        let browsers = [joined, member, rotated.browser()];
        for browser in &browsers {
            assert!(
                app.user(browser).await.is_some()
                    && app.get::<Vec<String>>(browser, "cart").await.is_some()
            );
        }
        assert_eq!(
            (app.user(&remembered).await, app.0.revoke_all("ada").await.unwrap()),
            (None, 3)
        );
        for browser in &browsers {
            assert_eq!(app.user(browser).await, None);
        }
    }
}

#[tokio::test]
async fn its_queued_events_and_watches_are_handled() {
    let server = restore();
    // Every session expires, and every watch comes due.
    for key in server.run::<Vec<String>>("KEYS *:session:data:*") {
        server.run::<()>(&format!("DEL {key}"));
    }
    for key in server.run::<Vec<String>>("KEYS *:delayed*") {
        server.run::<()>(&format!("ZUNIONSTORE {key} 1 {key} WEIGHTS 0"));
    }
    for namespace in ["plain", "protected"] {
        let events = Arc::new(Mutex::new(Vec::new()));
        let log = events.clone();
        let note = move |event: cloakroom::Event| {
            std::future::ready(Ok::<_, String>(log.lock().unwrap().push((event.kind, event.user))))
        };
        let worker = tokio::spawn(
            app(&server, namespace).await.0.handle_events(note, std::future::pending()),
        );
        eventually("all are handled", async || events.lock().unwrap().len() >= 11).await;
        worker.abort();

        let count = |kind, user: Option<&str>| {
            events
                .lock()
                .unwrap()
                .iter()
                .filter(|event| (event.0, event.1.as_deref()) == (kind, user))
                .count()
        };
        let [revoked, expired] = [EndReason::Revoked, EndReason::Expired].map(EventKind::Ended);
        assert_eq!(
            (count(EventKind::Created, None), count(EventKind::SignedIn, Some("ada"))),
            (4, 3)
        );
        assert_eq!(
            (count(revoked, Some("ada")), count(expired, Some("ada")), count(expired, None)),
            (1, 2, 1)
        );
    }
}
