//! Sessions outside a request.

use std::net::IpAddr;

use cloakroom::{EndReason, ErrorKind, Session};
use futures_util::future::join_all;

use crate::support::{Backend, Browser};

on_every_store!(
    a_session_can_be_opened_by_its_id,
    update_all_changes_every_session_of_one_user,
    revoke_where_ends_exactly_the_sessions_that_pass,
    a_device_carries_typed_details_and_serializes,
);

async fn a_session_can_be_opened_by_its_id(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.member("ada").await;
    let session = b.0.open(&format!(" {}\n", browser.id())).await.unwrap().unwrap();
    assert_eq!(session.user().await.unwrap().as_deref(), Some("ada"));
    session.insert("export", "done").await.unwrap();
    assert_eq!(a.get::<String>(&browser, "export").await.unwrap(), "done");
    assert_eq!(session.cycle_id().await.unwrap_err().kind(), ErrorKind::Config);

    session.logout().await.unwrap();
    for id in [browser.id(), "", "junk", "AAAAAAAAAAAAAAAAAAAAAA"] {
        assert!(a.0.open(id).await.unwrap().is_none());
    }
}

async fn update_all_changes_every_session_of_one_user(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let (adas, bob) = (join_all((0..3).map(|_| a.member("ada"))).await, a.member("bob").await);
    let slow = a.pause(&adas[0], async |both| Ok(both.tower.insert("other", 1).await?)).await;
    let promote =
        |roles: Option<Vec<String>>| [roles.unwrap_or_default(), vec!["editor".into()]].concat();
    assert_eq!(b.0.update_all("ada", "roles", promote).await.unwrap(), 3);
    slow.resume().await.ok();

    for ada in &adas {
        assert_eq!(a.get::<Vec<String>>(ada, "roles").await.unwrap(), ["editor"]);
    }
    assert_eq!(a.get::<Vec<String>>(&bob, "roles").await, None);
}

async fn revoke_where_ends_exactly_the_sessions_that_pass(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let join = async |n: usize| {
        let start = async |session: Session| {
            session.insert("tenant", n % 3).await?;
            if n.is_multiple_of(2) {
                session.login(n).await?;
            }
            Ok(())
        };
        a.call(&Browser::default(), start).await.browser()
    };
    let browsers = join_all((0..150).map(join)).await;
    let closed = b.0.revoke_where(|session| session.get("tenant").unwrap() == Some(0)).await;
    assert_eq!(closed.unwrap(), 50);
    for (n, browser) in browsers.iter().enumerate() {
        let reason = a.look(browser, async |session| session.end_reason().await).await;
        assert_eq!(reason, n.is_multiple_of(3).then_some(EndReason::Revoked));
    }
    assert_eq!(b.0.revoke_where(|session| session.user().is_some()).await.unwrap(), 50);
    assert_eq!(
        (b.0.revoke_where(|_| true).await.unwrap(), b.0.list(2).await.unwrap()),
        (50, vec![])
    );
}

async fn a_device_carries_typed_details_and_serializes(backend: &Backend) {
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    struct Details {
        address: IpAddr,
    }

    let [a, b] = backend.apps().await;
    let details = Details { address: [192, 0, 2, 1].into() };
    let sign_in = async |session: Session| {
        assert_eq!(
            session.set_details("x".repeat(5000)).await.unwrap_err().kind(),
            ErrorKind::TooLarge
        );
        session.set_details(&details).await?;
        Ok(session.login("ada").await?)
    };
    a.call(&a.member("bob").await, sign_in).await.ok();
    let [device] = b.0.list("ada").await.unwrap().try_into().unwrap();
    assert_eq!((device.details().unwrap(), device.details::<u8>().is_err()), (Some(details), true));

    let json = serde_json::json!(device);
    assert_eq!(
        (&json["id"], &json["details"]["address"]),
        (&device.id.to_string().into(), &"192.0.2.1".into())
    );
    assert!(json["created"].as_str().unwrap().ends_with('Z'));
}
