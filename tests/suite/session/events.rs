//! Session events.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use cloakroom::{
    DeviceId, EndReason, Event,
    EventKind::{self, Created, Ended, SignedIn},
    Session, Sessions, Store, time,
    tower_sessions::Expiry,
};
use tokio::task::JoinSet;

use crate::support::{App, Backend, Browser, eventually};

on_every_store!(
    each_event_is_handled_by_one_instance,
    an_expiry_is_reported_even_if_no_instance_was_running,
    a_session_in_use_is_reported_only_when_it_ends,
    an_expiry_that_is_brought_forward_is_reported_on_time,
    an_instance_that_records_nothing_still_reports_an_end,
    a_failed_handler_gets_the_event_again,
);

/// Handles events on some instances until it is dropped.
struct Handled {
    events: Arc<Mutex<Vec<Event>>>,
    _workers: JoinSet<cloakroom::Result<()>>,
}

impl Handled {
    fn on(apps: &[App]) -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let work = |app: &App| {
            let events = events.clone();
            let note = move |event| {
                std::future::ready(Ok::<_, String>(events.lock().unwrap().push(event)))
            };
            app.0.handle_events(note, std::future::pending())
        };
        Self { _workers: apps.iter().map(work).collect(), events }
    }

    fn of(&self, device: DeviceId) -> Vec<(EventKind, Option<String>)> {
        let events = self.events.lock().unwrap();
        events
            .iter()
            .filter(|event| event.device == device)
            .map(|event| (event.kind, event.user.clone()))
            .collect()
    }

    /// Waits for the device to have had these events and no other, in any order.
    async fn expect(&self, device: DeviceId, expected: &[(EventKind, Option<&str>)]) {
        eventually("the events are handled", async || self.of(device).len() >= expected.len())
            .await;
        let handled = self.of(device);
        let was_handled = |(kind, user): &(EventKind, Option<&str>)| {
            handled.contains(&(*kind, user.map(str::to_owned)))
        };
        assert!(handled.len() == expected.len() && expected.iter().all(was_handled), "{handled:?}");
    }
}

async fn device(app: &App, browser: &Browser) -> DeviceId {
    app.look(browser, async |session| session.device().await).await.unwrap()
}

const ADA: Option<&str> = Some("ada");

async fn each_event_is_handled_by_one_instance(backend: &Backend) {
    let apps = backend.apps_with(|builder| builder.record_events().max_per_user(1)).await;
    let ([a, b], handled) = (&apps, Handled::on(&apps));

    let browser = a.visitor().await;
    let logged_out = device(a, &browser).await;
    let browser = b.call(&browser, async |session| Ok(session.login("ada").await?)).await.browser();
    let browser = a.call(&browser, async |session| Ok(session.cycle_id().await?)).await.browser();
    b.call(&browser, async |session| Ok(session.logout().await?)).await.ok();

    let evicted = device(a, &a.member("ada").await).await;
    let browser = b.member("ada").await;
    let replaced = device(a, &browser).await;
    let revoked = device(
        a,
        &a.call(&browser, async |session| Ok(session.login("grace").await?)).await.browser(),
    )
    .await;
    b.0.revoke_all("grace").await.unwrap();

    handled
        .expect(logged_out, &[(Created, None), (SignedIn, ADA), (Ended(EndReason::LoggedOut), ADA)])
        .await;
    let ends = [
        (evicted, EndReason::SignedInElsewhere, ADA),
        (replaced, EndReason::Replaced, ADA),
        (revoked, EndReason::Revoked, Some("grace")),
    ];
    for (device, reason, user) in ends {
        handled.expect(device, &[(Created, user), (SignedIn, user), (Ended(reason), user)]).await;
    }
}

async fn an_expiry_is_reported_even_if_no_instance_was_running(backend: &Backend) {
    let configure = |builder: cloakroom::SessionsBuilder| {
        builder.record_events().idle_timeout(Duration::from_secs(3))
    };
    let [gone, _] = backend.apps_with(configure).await;
    let browser = gone
        .call(&gone.member("ada").await, async |session| Ok(session.cycle_id().await?))
        .await
        .browser();
    let device = device(&gone, &browser).await;
    eventually("the session has expired", async || gone.0.list("ada").await.unwrap().is_empty())
        .await;
    drop(gone);

    let handled = Handled::on(&backend.apps_with(configure).await);
    handled
        .expect(device, &[(Created, ADA), (SignedIn, ADA), (Ended(EndReason::Expired), ADA)])
        .await;
}

async fn a_session_in_use_is_reported_only_when_it_ends(backend: &Backend) {
    let apps = backend
        .apps_with(|builder| builder.record_events().idle_timeout(Duration::from_secs(3)))
        .await;
    let (handled, browser) = (Handled::on(&apps), apps[0].visitor().await);
    let device = device(&apps[0], &browser).await;
    let past_the_first_deadline = tokio::time::Instant::now() + Duration::from_secs(4);
    eventually("its first watch has come", async || {
        assert!(apps[1].name(&browser).await.is_some());
        tokio::time::Instant::now() > past_the_first_deadline
    })
    .await;
    handled.expect(device, &[(Created, None)]).await;
    handled.expect(device, &[(Created, None), (Ended(EndReason::Expired), None)]).await;
}

async fn an_expiry_that_is_brought_forward_is_reported_on_time(backend: &Backend) {
    let apps = backend.apps_with(|builder| builder.record_events()).await;
    let (handled, browser) = (Handled::on(&apps), apps[0].visitor().await);
    let device = device(&apps[0], &browser).await;
    let shorten = async |session: Session| {
        Ok(session.set_expiry(Some(Expiry::OnInactivity(time::Duration::SECOND))))
    };
    apps[1].call(&browser, shorten).await.ok();
    handled.expect(device, &[(Created, None), (Ended(EndReason::Expired), None)]).await;
}

async fn an_instance_that_records_nothing_still_reports_an_end(backend: &Backend) {
    let apps = backend
        .apps_with(|builder| builder.record_events().idle_timeout(Duration::from_secs(3)))
        .await;
    let [silent, _] = backend.apps().await;
    let handled = Handled::on(&apps);
    let device = device(&apps[0], &apps[0].member("ada").await).await;
    silent.0.revoke_all("ada").await.unwrap();
    handled
        .expect(device, &[(Created, ADA), (SignedIn, ADA), (Ended(EndReason::Revoked), ADA)])
        .await;
}

async fn a_failed_handler_gets_the_event_again(backend: &Backend) {
    let [a, b] = backend.apps_with(|builder| builder.record_events()).await;
    let (sender, mut attempts) = tokio::sync::mpsc::unbounded_channel();
    let fail = move |event| {
        std::future::ready(sender.send(event).map_or(Ok(()), |()| Err("the database is down")))
    };
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let worker = tokio::spawn(b.0.handle_events(fail, async { drop(stopped.await) }));
    a.visitor().await;

    assert_eq!(attempts.recv().await.unwrap(), attempts.recv().await.unwrap());
    drop(stop);
    worker.await.unwrap().unwrap();
}

#[tokio::test]
async fn events_need_the_setting() {
    let sessions = Sessions::builder(Store::memory()).build().unwrap();
    let error = sessions.handle_events(async |_| Ok::<_, String>(()), async {}).await.unwrap_err();
    assert!(error.to_string().contains("record_events()"));
}

#[tokio::test]
async fn a_login_whose_events_cannot_be_queued_is_reported_later() {
    let server = crate::support::Server::start();
    let store = Store::builder().timeout(Duration::from_secs(10));
    let store = store.connect(server.url()).await.unwrap();
    let app = App(Sessions::builder(store).record_events().build().unwrap());
    server.run::<()>("ACL SETUSER default -xadd -zadd");
    let device = device(&app, &app.member("ada").await).await;
    eventually("a push is refused", async || {
        !server.run::<Vec<redis::Value>>("ACL LOG").is_empty()
    })
    .await;
    server.run::<()>("ACL SETUSER default +xadd +zadd");
    let handled = Handled::on(&[app]);
    eventually("it is reported", async || {
        handled.of(device).contains(&(SignedIn, Some("ada".into())))
    })
    .await;
}

#[cfg(feature = "encryption")]
#[tokio::test]
async fn with_encryption_no_user_id_is_readable_in_the_queues() {
    let server = crate::support::Server::with("rdbcompression no");
    let store =
        Store::builder().timeout(Duration::from_secs(30)).connect(server.url()).await.unwrap();
    let secret = cloakroom::Secret::new([7; 32]).unwrap();
    let app = App(Sessions::builder(store).record_events().encrypt(secret).build().unwrap());
    let device = device(&app, &app.member("lovelace").await).await;
    app.0.revoke_all("lovelace").await.unwrap();
    let jobs = || {
        server
            .run::<Vec<String>>("KEYS *:ready*")
            .iter()
            .map(|key| server.run::<usize>(&format!("XLEN {key}")))
            .sum::<usize>()
    };
    eventually("all three are queued", async || jobs() == 3).await;
    for key in server.run::<Vec<String>>("KEYS *") {
        let stored: Vec<u8> = server.run(&format!("DUMP {key}"));
        assert!(!stored.escape_ascii().to_string().contains("lovelace"), "{key}");
    }
    let user = Some("lovelace");
    Handled::on(&[app])
        .expect(device, &[(Created, user), (SignedIn, user), (Ended(EndReason::Revoked), user)])
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_end_is_reported_once_however_often_the_session_was_watched_anew() {
    let apps = Backend::new(crate::support::Kind::Memory)
        .apps_with(|builder| builder.record_events())
        .await;
    let ([a, b], handled) = (&apps, Handled::on(&apps));
    for logs_out in [false, true] {
        let browser = a.visitor().await;
        let device = device(a, &browser).await;
        let browser =
            b.call(&browser, async |session| Ok(session.login("ada").await?)).await.browser();
        let minute = Duration::from_secs(60);
        a.call(&browser, async |session| Ok(session.set_timeouts(minute, 60 * minute))).await.ok();
        if logs_out {
            b.call(&browser, async |session| Ok(session.logout().await?)).await.ok();
        }
        tokio::time::sleep(24 * 60 * minute).await;
        let reason = if logs_out { EndReason::LoggedOut } else { EndReason::Expired };
        handled.expect(device, &[(Created, None), (SignedIn, ADA), (Ended(reason), ADA)]).await;
    }
}
