//! `tower_sessions::Session`, alone and beside the native one.

mod expiry;
mod late;
mod sequences;

use axum::http::StatusCode;
use cloakroom::{EndReason, Session};

use crate::support::{Backend, Both, Browser, Kind};

on_every_store!(
    each_interface_sees_what_the_other_did,
    the_tower_session_writes_only_what_changed,
    clear_works_before_the_session_is_read,
    flush_is_a_logout,
    flush_after_cycle_id_or_login_is_a_logout_too,
    cycle_id_keeps_data_and_user,
    an_explicit_save_is_visible_at_once,
    the_tower_id_is_stable_and_is_not_the_cookie,
);

async fn each_interface_sees_what_the_other_did(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let alternate = async |Both { native, tower }| {
        native.insert("n", 1).await?;
        assert_eq!(tower.get("n").await?, Some(1));
        tower.insert("n", 2).await?;
        assert_eq!(native.update("n", |n: Option<u8>| n.unwrap() + 1).await?, 3);
        assert_eq!(tower.remove("n").await?, Some(3));
        assert_eq!(native.get::<u8>("n").await?, None);
        tower.insert("tower", true).await?;
        Ok(native.insert("native", true).await?)
    };
    let known = a.visitor().await;
    a.both(&known, alternate).await.ok();
    for browser in [known, a.both(&Browser::default(), alternate).await.browser()] {
        assert_eq!(b.get::<u8>(&browser, "n").await, None);
        assert_eq!(
            (b.get(&browser, "tower").await, b.get(&browser, "native").await),
            (Some(true), Some(true))
        );
    }
}

async fn the_tower_session_writes_only_what_changed(backend: &Backend) {
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    struct Unsorted {
        z: u8,
        a: u128,
    }

    let [a, b] = backend.apps().await;
    let store = async |browser: &Browser, z| {
        a.call(browser, async |s| Ok(s.insert("it", Unsorted { z, a: u128::MAX }).await?)).await
    };
    let browser = store(&Browser::default(), 1).await.browser();
    let twice = async |Both { tower, .. }| {
        tower.insert("first", 1).await?;
        tower.save().await?;
        Ok(tower.insert("second", 2).await?)
    };
    let slow = b.pause(&browser, twice).await;
    store(&browser, 2).await.ok();
    a.call(&browser, async |session| Ok(session.insert("new", true).await?)).await.ok();
    slow.resume().await.ok();

    assert_eq!(a.get(&browser, "it").await, Some(Unsorted { z: 2, a: u128::MAX }));
    assert_eq!(
        (a.get(&browser, "new").await, a.get(&browser, "second").await),
        (Some(true), Some(2))
    );
}

async fn clear_works_before_the_session_is_read(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.visitor().await;
    let clear = async |Both { tower, .. }| {
        tower.clear().await;
        Ok(tower.insert("n", 1).await?)
    };
    a.both(&browser, clear).await.leaves_cookie(StatusCode::OK);
    assert_eq!((b.name(&browser).await, b.get(&browser, "n").await), (None, Some(1)));
}

async fn flush_is_a_logout(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.member("ada").await;
    let reply = a.both(&browser, async |both| Ok(both.tower.flush().await?)).await.ok();
    assert_eq!(reply.cookie().unwrap().value(), "");
    assert_eq!(
        b.look(&browser, async |session| session.end_reason().await).await,
        Some(EndReason::LoggedOut)
    );

    let start_over = async |Both { tower, .. }| {
        tower.get_value("name").await?;
        tower.flush().await?;
        Ok(tower.insert("name", "ada").await?)
    };
    let fresh = a.both(&a.member("ada").await, start_over).await.browser();
    assert_eq!((b.name(&fresh).await.as_deref(), b.user(&fresh).await), (Some("ada"), None));
}

async fn flush_after_cycle_id_or_login_is_a_logout_too(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let after_cycle = async |Both { tower, .. }| {
        tower.cycle_id().await?;
        Ok(tower.flush().await?)
    };
    let after_login = async |Both { native, tower }| {
        native.login("ada").await?;
        Ok(tower.flush().await?)
    };
    let replies = [
        a.both(&a.member("ada").await, after_cycle).await,
        a.both(&Browser::default(), after_login).await,
    ];
    for reply in replies {
        assert_eq!(reply.ok().cookie().unwrap().value(), "");
    }
    assert_eq!(b.0.list("ada").await.unwrap(), []);
}

async fn cycle_id_keeps_data_and_user(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let old = a.member("ada").await;
    let new = a.both(&old, async |both| Ok(both.tower.cycle_id().await?)).await.browser();
    assert_eq!(
        (b.name(&new).await.as_deref(), b.user(&new).await.as_deref()),
        (Some("ada"), Some("ada"))
    );
    assert_eq!(b.name(&old).await, None);
}

async fn an_explicit_save_is_visible_at_once(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.visitor().await;
    let save = async |Both { tower, .. }| {
        tower.insert("n", 1).await?;
        tower.save().await?;
        assert_eq!(b.get(&browser, "n").await, Some(1));
        Ok(())
    };
    a.both(&browser, save).await.ok();
}

async fn the_tower_id_is_stable_and_is_not_the_cookie(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let create = async |Both { tower, .. }| {
        assert_eq!(tower.id(), None);
        tower.insert("n", 1).await?;
        tower.save().await?;
        Ok(tower.id().unwrap().to_string())
    };
    let reply = a.both(&Browser::default(), create).await;
    let (id, browser) = (reply.body.clone(), reply.browser());

    assert_eq!(
        b.both(&browser, async |both| Ok(both.tower.id().unwrap().to_string())).await.body,
        id
    );
    assert_eq!(
        b.get::<u8>(&Browser::with("cookie", format!("__Host-session={id}")), "n").await,
        None
    );
}

#[tokio::test]
async fn flush_after_cycle_id_signs_out_a_user_with_no_attributes() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let sign_in = async |session: Session| Ok(session.login("ada").await?);
    let browser = a.call(&Browser::default(), sign_in).await.browser();
    let reply = a
        .both(&browser, async |both| {
            both.tower.cycle_id().await?;
            Ok(both.tower.flush().await?)
        })
        .await;
    assert_eq!(b.user(&browser.after(reply.ok())).await, None);
}

#[tokio::test]
async fn flush_after_cycle_id_signs_out_even_if_a_write_follows() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.member("ada").await;
    let reply = a
        .both(&browser, async |both| {
            both.tower.cycle_id().await?;
            both.tower.flush().await?;
            Ok(both.tower.insert("notice", "signed out").await?)
        })
        .await;
    assert_eq!(b.user(&browser.after(reply.ok())).await, None);
}

#[tokio::test]
async fn removing_the_last_attribute_beside_cycle_id_is_no_logout() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.member("ada").await;
    let reply = a
        .both(&browser, async |both| {
            both.tower.remove_value("name").await?;
            Ok(both.tower.cycle_id().await?)
        })
        .await;
    assert_eq!(b.user(&browser.after(reply.ok())).await.as_deref(), Some("ada"));
}

#[tokio::test]
async fn a_flush_with_a_rotated_id_is_not_answered_with_success() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let old = a.member("ada").await;
    let new = a.call(&old, async |session| Ok(session.cycle_id().await?)).await.browser();
    let reply = b
        .both(&old, async |both| {
            both.tower.get_value("name").await?;
            Ok(both.tower.flush().await?)
        })
        .await;
    assert_eq!(a.user(&new).await.as_deref(), Some("ada"));
    reply.leaves_cookie(StatusCode::CONFLICT);
}

#[tokio::test]
async fn a_tower_write_during_a_native_call_is_kept() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.visitor().await;
    a.both(&browser, async |both| {
        let count = both.native.update("n", |n: Option<u8>| n.unwrap_or(0) + 1);
        both.tower.get_value("name").await?;
        let (counted, inserted) = tokio::join!(count, both.tower.insert("theme", "dark"));
        counted?;
        Ok(inserted?)
    })
    .await
    .ok();
    assert_eq!(b.get::<String>(&browser, "theme").await.as_deref(), Some("dark"));
}

#[tokio::test]
async fn a_write_after_delete_starts_a_new_session() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let browser = a.visitor().await;
    let reply = a
        .both(&browser, async |both| {
            both.tower.get_value("name").await?;
            both.tower.delete().await?;
            Ok(both.tower.insert("notice", 1).await?)
        })
        .await;
    let fresh = reply.browser();
    assert_eq!((b.get(&fresh, "notice").await, b.name(&fresh).await), (Some(1), None));
}

#[tokio::test]
async fn the_tower_id_follows_a_native_login_or_cycle_id() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    for is_login in [true, false] {
        let rotate = async |Both { native, tower }| {
            if is_login {
                native.login("ada").await?
            } else {
                native.cycle_id().await?
            }
            assert!(tower.get_value("name").await?.is_some());
            Ok(tower.id().unwrap().to_string())
        };
        let reply = a.both(&a.visitor().await, rotate).await;
        let (id, browser) = (reply.body.clone(), reply.browser());
        let later = b.both(&browser, async |both| Ok(both.tower.id().unwrap().to_string()));
        assert_eq!(later.await.body, id);
    }
}
