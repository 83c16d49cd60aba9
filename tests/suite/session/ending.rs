//! Logout and rotation, and the requests that are in flight when they happen.

use std::time::Duration;

use axum::http::StatusCode;
use cloakroom::{EndReason, Session, time};

use crate::support::{App, Backend, Both, Browser, Handled, Kind};

on_every_store!(
    no_request_in_flight_revives_a_logged_out_session,
    a_request_that_arrives_after_logout_is_a_strangers,
    logout_stands_even_if_the_response_fails,
    a_write_after_logout_starts_a_new_session,
    logout_ends_every_session_that_the_browser_presents,
    a_late_request_with_a_rotated_id_sees_nothing_and_changes_nothing,
    rotation_keeps_what_was_written_meanwhile,
    of_parallel_rotations_one_wins,
    an_update_after_cycle_id_never_reaches_the_old_id,
    an_unknown_id_is_never_adopted,
);

const WRITES: usize = 9;

/// Every way in which a request can write.
async fn write(way: usize, Both { native, tower }: Both) -> Handled {
    match way {
        0 => native.insert("name", "late").await?,
        1 => native.update("name", |_| "late".to_owned()).await.map(drop)?,
        2 => native.cycle_id().await?,
        3 => native.login("late").await?,
        4 => native.remember(),
        5 => native.clear().await,
        6 => tower.insert("name", "late").await?,
        7 => tower.cycle_id().await?,
        // A handler that hides the error.
        _ => drop(native.update("name", |_| "late".to_owned()).await),
    }
    Ok(())
}

async fn log_out(app: &App, browser: &Browser) {
    let cookie =
        app.call(browser, async |session| Ok(session.logout().await?)).await.ok().cookie().unwrap();
    assert_eq!((cookie.value(), cookie.max_age()), ("", Some(time::Duration::ZERO)));
}

async fn rotate(app: &App, browser: &Browser) -> Browser {
    app.call(browser, async |session| Ok(session.cycle_id().await?)).await.browser()
}

async fn no_request_in_flight_revives_a_logged_out_session(backend: &Backend) {
    let [a, b] = backend.apps().await;
    for way in 0..WRITES {
        for browser in [a.visitor().await, a.member("ada").await] {
            let in_flight = a.pause(&browser, move |both| write(way, both)).await;
            log_out(&b, &browser).await;
            in_flight.resume().await.leaves_cookie(StatusCode::CONFLICT);
            assert_eq!(a.name(&browser).await, None, "way {way}");
        }
    }
    assert_eq!((b.0.list("ada").await.unwrap(), b.0.list("late").await.unwrap()), (vec![], vec![]));
}

async fn a_request_that_arrives_after_logout_is_a_strangers(backend: &Backend) {
    let [a, b] = backend.apps().await;
    for way in 0..WRITES {
        let browser = a.member("ada").await;
        log_out(&a, &browser).await;
        let stranger = browser.clone().after(b.both(&browser, |both| write(way, both)).await.ok());
        assert_ne!(b.name(&stranger).await.as_deref(), Some("ada"));
        assert_eq!((b.name(&browser).await, b.user(&browser).await), (None, None));
        // The second click of two, whose first reply was dropped.
        log_out(&b, &browser).await;
    }
}

async fn logout_stands_even_if_the_response_fails(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let browser = a.member("ada").await;
    let reply = a
        .call(&browser, async |session| {
            Ok(session.logout().await.map(|()| StatusCode::BAD_GATEWAY)?)
        })
        .await;

    assert_eq!(reply.cookie().unwrap().value(), "");
    assert_eq!(
        b.look(&browser, async |session| session.end_reason().await).await,
        Some(EndReason::LoggedOut)
    );
}

async fn a_write_after_logout_starts_a_new_session(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let old = a.member("ada").await;
    let farewell = async |session: Session| {
        session.insert("secret", 1).await?;
        session.remember();
        session.logout().await?;
        Ok(session.insert("bye", true).await?)
    };
    let reply = a.call(&old, farewell).await;
    assert_eq!(reply.cookie().unwrap().max_age(), None);
    let new = reply.browser();

    assert_ne!(new, old);
    assert_eq!(b.get(&new, "bye").await, Some(true));
    assert_eq!(
        (b.user(&new).await, b.name(&new).await, b.get::<u8>(&new, "secret").await),
        (None, None, None)
    );
}

async fn logout_ends_every_session_that_the_browser_presents(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let both = a.member("ada").await.and("cookie", a.member("ada").await.cookie());
    log_out(&a, &both).await;
    assert_eq!(b.user(&both).await, None);
}

async fn a_late_request_with_a_rotated_id_sees_nothing_and_changes_nothing(backend: &Backend) {
    let [a, b] = backend.apps().await;
    for way in 0..WRITES {
        let old = a.member("ada").await;
        let in_flight = b.pause(&old, move |both| write(way, both)).await;
        let new = rotate(&a, &old).await;
        in_flight.resume().await.leaves_cookie(StatusCode::CONFLICT);

        let read = async |Both { native, tower }| {
            assert_eq!((native.user().await?, tower.get_value("name").await?), (None, None));
            Ok(())
        };
        b.both(&old, read).await.leaves_cookie(StatusCode::OK);
        let late = b.both(&old, |both| write(way, both)).await;
        match way {
            // A new id is asked for by a login, whose first reply may have been lost.
            3 => assert_eq!(b.name(&late.browser()).await, None),
            2 | 7 => drop(late.leaves_cookie(StatusCode::OK)),
            _ => drop(late.leaves_cookie(StatusCode::CONFLICT)),
        }
        b.call(&old, async |session| Ok(session.logout().await?))
            .await
            .leaves_cookie(StatusCode::CONFLICT);
        assert_eq!(b.name(&new).await.as_deref(), Some("ada"), "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_ten_seconds_a_rotated_id_is_simply_unknown() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let old = a.visitor().await;
    let new = rotate(&a, &old).await;
    tokio::time::advance(Duration::from_secs(9)).await;
    b.both(&old, |both| write(0, both)).await.leaves_cookie(StatusCode::CONFLICT);

    tokio::time::advance(Duration::from_secs(2)).await;
    let stranger = b.both(&old, |both| write(0, both)).await.browser();
    assert!(stranger != old && stranger != new);
    assert_eq!(a.name(&new).await.as_deref(), Some("ada"));
}

async fn rotation_keeps_what_was_written_meanwhile(backend: &Backend) {
    let [a, b] = backend.apps().await;
    for way in [2, 3, 7] {
        let old = a.visitor().await;
        let rotation = a.pause(&old, move |both| write(way, both)).await;
        b.call(&old, async |session| Ok(session.insert("meanwhile", true).await?)).await.ok();
        let new = rotation.resume().await.browser();
        assert_eq!(b.get(&new, "meanwhile").await, Some(true), "way {way}");
    }
}

async fn of_parallel_rotations_one_wins(backend: &Backend) {
    let apps = backend.apps().await;
    let old = apps[0].member("ada").await;
    let mut rotations = Vec::new();
    for n in 0..10 {
        rotations.push(apps[n % 2].pause(&old, |both| write(2, both)).await.resume());
    }
    let replies = futures_util::future::join_all(rotations).await;
    let (mut won, lost): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|reply| reply.status == StatusCode::OK);

    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|reply| drop(reply.leaves_cookie(StatusCode::CONFLICT)));
    assert_eq!(apps[1].user(&won.remove(0).browser()).await.as_deref(), Some("ada"));
    assert_eq!(apps[1].0.list("ada").await.unwrap().len(), 1);
}

async fn an_update_after_cycle_id_never_reaches_the_old_id(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let old = a.visitor().await;
    let elevate = async |session: Session| {
        session.cycle_id().await?;
        session.update("admin", |_| true).await?;
        assert_eq!(b.get::<bool>(&old, "admin").await, None);
        Ok(())
    };
    let new = a.call(&old, elevate).await.browser();
    assert_eq!(b.get(&new, "admin").await, Some(true));
}

async fn an_unknown_id_is_never_adopted(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let planted = Browser::with("cookie", "__Host-session=AAAAAAAAAAAAAAAAAAAAAA");
    for way in [0, 1, 3, 6] {
        assert_ne!(a.both(&planted, |both| write(way, both)).await.browser(), planted);
    }
    assert_eq!((b.name(&planted).await, b.user(&planted).await), (None, None));
}
