//! What an app that used tower-sessions' `with_expiry` expects of its cookie.

use std::time::Duration;

use cloakroom::{
    Sessions, SessionsBuilder, Store,
    time::{self, OffsetDateTime},
    tower_sessions::Expiry,
};

use crate::support::{App, Browser, Reply};

const HOUR: i64 = 3600;

fn hourly() -> SessionsBuilder {
    Sessions::builder(Store::memory()).idle_timeout(Duration::from_secs(3600))
}

async fn insert(app: &App) -> Reply {
    app.both(&Browser::default(), async |both| Ok(both.tower.insert("n", 1).await?)).await
}

async fn set_expiry(app: &App, browser: &Browser, expiry: Option<Expiry>) -> Reply {
    app.both(browser, async |both| Ok(both.tower.set_expiry(expiry))).await.ok()
}

fn max_age(reply: &Reply) -> Option<i64> {
    reply.cookie().unwrap().max_age().map(|age| age.whole_seconds())
}

#[tokio::test(start_paused = true)]
async fn only_a_persistent_cookie_has_a_max_age_and_it_slides() {
    assert_eq!(max_age(&insert(&App(hourly().build().unwrap())).await), None);

    let app = App(hourly().persistent_cookie().build().unwrap());
    let reply = insert(&app).await;
    assert_eq!(max_age(&reply), Some(HOUR));
    tokio::time::advance(Duration::from_secs(1800)).await;
    let browser = reply.browser();
    let read = app.both(&browser, async |both| Ok(both.tower.get_value("n").await.map(drop)?));
    assert_eq!(max_age(&read.await), Some(HOUR));
}

#[tokio::test(start_paused = true)]
async fn a_date_or_the_idle_timeout_itself_gives_either_cookie_its_max_age() {
    for builder in [hourly(), hourly().persistent_cookie()] {
        let app = App(builder.build().unwrap());
        let browser = insert(&app).await.browser();
        let tomorrow = Expiry::AtDateTime(OffsetDateTime::now_utc() + time::Duration::DAY);
        let age = max_age(&set_expiry(&app, &browser, Some(tomorrow)).await).unwrap();
        assert!((23 * HOUR..=24 * HOUR).contains(&age), "{age}");

        let idle = Expiry::OnInactivity(time::Duration::HOUR);
        assert_eq!(max_age(&set_expiry(&app, &browser, Some(idle)).await), Some(HOUR));
    }
}

#[tokio::test(start_paused = true)]
async fn on_session_end_takes_the_max_age_off_a_persistent_cookie_for_good() {
    let app = App(hourly().persistent_cookie().build().unwrap());
    for expiry in [Some(Expiry::OnSessionEnd), None] {
        let browser = insert(&app).await.browser();
        assert_eq!(max_age(&set_expiry(&app, &browser, expiry).await), None);
        let cycled = app.both(&browser, async |both| Ok(both.tower.cycle_id().await?)).await;
        assert_eq!(max_age(&cycled), None);

        let restore = async |session: cloakroom::Session| Ok(session.set_expiry(None));
        assert_eq!(max_age(&app.call(&cycled.browser(), restore).await), Some(HOUR));
    }
}
