//! Signing in.

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use cloakroom::{EndReason, Session, SignedIn, WhenFull, time::OffsetDateTime};
use futures_util::future::join_all;

use crate::support::{App, Backend, Browser, Kind, Reply};

on_every_store!(
    login_rotates_the_id_and_keeps_a_visitors_data,
    login_drops_another_users_data,
    signed_in_answers_401_or_redirects,
    the_oldest_session_is_evicted_and_can_tell_why,
    parallel_logins_evict_down_to_exactly_the_limit,
    parallel_logins_are_refused_beyond_exactly_the_limit,
    a_refused_login_leaves_the_session_as_it_was,
);

async fn log_in(app: &App, browser: &Browser, user: &str) -> Reply {
    app.call(browser, async |session| Ok(session.login(user).await?)).await
}

async fn login_rotates_the_id_and_keeps_a_visitors_data(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let visitor = a.visitor().await;
    let device = a.look(&visitor, async |session| session.device().await).await;
    let member = log_in(&a, &visitor, "ada").await.browser();
    let again = log_in(&b, &member, "ada").await.browser();

    assert_eq!((b.name(&visitor).await, a.name(&member).await), (None, None));
    assert_eq!(
        (a.name(&again).await.as_deref(), a.user(&again).await.as_deref()),
        (Some("ada"), Some("ada"))
    );
    assert_eq!(
        a.0.list("ada").await.unwrap().iter().map(|device| Some(device.id)).collect::<Vec<_>>(),
        [device]
    );
    assert_eq!(log_in(&a, &again, "").await.status, StatusCode::BAD_REQUEST);
}

async fn login_drops_another_users_data(backend: &Backend) {
    let [a, b] = backend.apps().await;
    let ada = a.member("ada").await;
    a.call(&ada, async |session| Ok(session.remember())).await.ok();
    let switch = async |session: Session| {
        session.insert("draft", "by ada").await?;
        session.login("grace").await?;
        Ok(session.insert("welcome", true).await?)
    };
    let reply = a.call(&ada, switch).await;
    assert_eq!(reply.cookie().unwrap().max_age(), None);
    let grace = reply.browser();

    assert_eq!((b.name(&grace).await, b.get::<String>(&grace, "draft").await), (None, None));
    assert_eq!(
        (b.user(&grace).await.as_deref(), b.get(&grace, "welcome").await),
        (Some("grace"), Some(true))
    );
    assert_eq!(b.0.revoke_all("ada").await.unwrap(), 0);
    assert!(b.user(&grace).await.is_some());
    b.call(&ada, async |session| Ok(session.logout().await?))
        .await
        .leaves_cookie(StatusCode::CONFLICT);
}

#[tokio::test(start_paused = true)]
async fn login_starts_the_absolute_limit_anew() {
    let hour = Duration::from_secs(3600);
    let [a, b] = Backend::new(Kind::Memory)
        .apps_with(|builder| builder.idle_timeout(hour).absolute_timeout(hour))
        .await;
    let visitor = a.visitor().await;
    tokio::time::advance(hour * 3 / 4).await;
    let member = log_in(&a, &visitor, "ada").await.browser();
    tokio::time::advance(hour * 3 / 4).await;
    assert!(b.user(&member).await.is_some());
    tokio::time::advance(hour / 2).await;
    assert_eq!(b.user(&member).await, None);
}

async fn signed_in_answers_401_or_redirects(backend: &Backend) {
    async fn me(me: SignedIn) -> String {
        assert!((OffsetDateTime::now_utc() - me.since()).whole_seconds().abs() < 60);
        me.user().to_owned()
    }
    let router = |app: &App| {
        let maybe = async |me: Option<SignedIn>| me.is_some().to_string();
        Router::new().route("/", get(me)).route("/maybe", get(maybe)).layer(app.0.layer())
    };
    let [plain, _] = backend.apps().await;
    let [redirecting, _] = backend.apps_with(|builder| builder.sign_in_url("/login")).await;
    let (visitor, member) = (plain.visitor().await, plain.member("ada").await);

    assert_eq!(member.get(&router(&redirecting), "/").await.body, "ada");
    assert_eq!(visitor.get(&router(&plain), "/").await.status, StatusCode::UNAUTHORIZED);
    assert_eq!(visitor.get(&router(&plain), "/maybe").await.body, "false");
    let redirect = visitor.get(&router(&redirecting), "/").await;
    assert_eq!(
        (redirect.status, redirect.header("location")),
        (StatusCode::SEE_OTHER, vec!["/login"])
    );
}

#[tokio::test]
async fn a_router_can_be_tested_with_a_prepared_session() {
    let [app, _] = Backend::new(Kind::Memory).apps().await;
    let session = app.0.test_session();
    session.login("ada").await.unwrap();
    let visit = async |me: SignedIn, session: Session| session.insert("visitor", me.user()).await;
    let router = Router::new().route("/", get(visit)).layer(axum::Extension(session.clone()));

    Browser::default().get(&router, "/").await.ok();
    assert_eq!(session.get("visitor").await.unwrap(), Some("ada".to_owned()));
}

async fn the_oldest_session_is_evicted_and_can_tell_why(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.max_per_user(2)).await;
    let (first, second) = (a.member("ada").await, b.member("ada").await);
    // A new id neither makes a session younger nor counts as another.
    let first = a.call(&first, async |session| Ok(session.cycle_id().await?)).await.browser();
    assert!(b.user(&first).await.is_some() && b.user(&second).await.is_some());
    let third = a.member("ada").await;
    assert!(b.user(&third).await.is_some());

    let why = b.look(&first, async |session| session.end_reason().await).await;
    assert_eq!(
        (why, why.unwrap().to_string().as_str()),
        (Some(EndReason::SignedInElsewhere), "signed in elsewhere")
    );
    assert!(
        b.user(&first).await.is_none()
            && b.user(&second).await.is_some()
            && b.user(&third).await.is_some()
    );
    // That browser was never told, so it can sign in again at once.
    log_in(&b, &first, "ada").await.ok();
}

/// How many of 30 parallel logins were accepted, and how many of those then work.
async fn race(backend: &Backend, when_full: WhenFull) -> (usize, usize) {
    let apps = backend.apps_with(|builder| builder.max_per_user(3).when_full(when_full)).await;
    let login = |n: usize| {
        let app = apps[n % 2].clone();
        tokio::spawn(async move {
            app.call(&Browser::default(), |s| async move { Ok(s.login("ada").await?) }).await
        })
    };
    let (mut accepted, mut working) = (0, 0);
    for reply in join_all((0..30).map(login)).await.into_iter().map(Result::unwrap) {
        if reply.status != StatusCode::FORBIDDEN {
            accepted += 1;
            working += usize::from(apps[0].user(&reply.browser()).await.is_some());
        }
    }
    assert_eq!(apps[1].0.list("ada").await.unwrap().len(), working);
    (accepted, working)
}

async fn parallel_logins_evict_down_to_exactly_the_limit(backend: &Backend) {
    assert_eq!(race(backend, WhenFull::EvictOldest).await, (30, 3));
}

async fn parallel_logins_are_refused_beyond_exactly_the_limit(backend: &Backend) {
    // None of their ids has come back yet, so each gives way to the later ones.
    assert_eq!(race(backend, WhenFull::RefuseNewest).await.1, 3);
}

async fn a_refused_login_leaves_the_session_as_it_was(backend: &Backend) {
    let [a, b] = backend
        .apps_with(|builder| builder.max_per_user(1).when_full(WhenFull::RefuseNewest))
        .await;
    let (member, visitor) = (a.member("ada").await, a.visitor().await);
    assert!(a.user(&member).await.is_some());
    log_in(&b, &visitor, "ada").await.leaves_cookie(StatusCode::FORBIDDEN);
    assert_eq!((a.name(&visitor).await.as_deref(), a.user(&visitor).await), (Some("ada"), None));
    log_in(&b, &member, "ada").await.ok();
}

#[tokio::test(start_paused = true)]
async fn sessions_that_have_expired_do_not_count() {
    let limit = |builder: cloakroom::SessionsBuilder| {
        builder.max_per_user(20).when_full(WhenFull::RefuseNewest)
    };
    let [a, _] = Backend::new(Kind::Memory).apps_with(limit).await;
    let remembered =
        async |session: Session| Ok(session.login("ada").await.map(|()| session.remember())?);
    for _ in 0..19 {
        a.user(&a.call(&Browser::default(), remembered).await.browser()).await.unwrap();
    }
    for _ in 0..10 {
        a.user(&a.member("ada").await).await.unwrap();
        tokio::time::advance(Duration::from_secs(31 * 60)).await;
    }
    assert_eq!(a.0.list("ada").await.unwrap().len(), 19);
}

#[tokio::test]
async fn a_connection_of_the_old_id_reads_nothing_after_a_new_login() {
    let [a, b] = Backend::new(Kind::Memory).apps().await;
    let old = a.member("ada").await;
    let connection = a.look(&old, async |session| session.user().await.map(|_| session)).await;
    let sign_in_again = async |session: Session| {
        session.login("ada").await?;
        Ok(session.insert("secret", 1).await?)
    };
    let new = b.call(&old, sign_in_again).await.browser();
    let device = b.look(&new, async |session| session.device().await).await.unwrap();
    b.0.revoke_others("ada", device).await.unwrap();
    assert_eq!(connection.get::<u8>("secret").await.unwrap(), None);
    assert_eq!(connection.ended().await, EndReason::Replaced);
}
