//! The code of `docs/recipes.md`, run as one app.

mod app;
mod impersonation;
mod oidc;
mod password_reset;
mod payment;
mod second_factor;
mod step_up;

use std::time::Duration;

use axum::{
    Router,
    body::Body,
    http::{Request, StatusCode},
    routing::{get, post},
};
use cloakroom::SignedIn;
use http_body_util::BodyExt;
use tower::ServiceExt;

use self::app::App;

#[test]
fn the_page_shows_this_code() {
    let page = include_str!("../../../docs/recipes.md");
    let recipes = [
        include_str!("impersonation.rs"),
        include_str!("oidc.rs"),
        include_str!("password_reset.rs"),
        include_str!("payment.rs"),
        include_str!("second_factor.rs"),
        include_str!("step_up.rs"),
    ];
    assert!(recipes.iter().all(|recipe| page.contains(recipe)));
    assert_eq!(page.matches("```rust").count(), recipes.len());
}

fn router(app: &App) -> Router {
    Router::new()
        .route("/password", post(second_factor::password))
        .route("/code", post(second_factor::code))
        .route("/oidc/start", get(oidc::start))
        .route("/oidc/callback", post(oidc::callback))
        .route("/oidc/finish", get(oidc::finish))
        .route("/oidc/logout", post(oidc::back_channel_logout))
        .route("/confirm", post(step_up::confirm))
        .route("/since", get(async |me: SignedIn| me.since().unix_timestamp().to_string()))
        .route("/forgot", post(password_reset::request))
        .route("/reset", post(password_reset::reset))
        .route("/impersonate/{customer}", post(impersonation::start))
        .route("/stop", post(impersonation::stop))
        .route("/paid", post(payment::payment_return))
        .route("/orders/{number}", get(impersonation::subject))
        .layer(app.sessions.layer())
        .with_state(app.clone())
}

#[derive(Clone)]
struct Tab {
    router: Router,
    cookie: String,
    /// The body or the `Location` of the last response.
    last: String,
}

impl Tab {
    fn new(app: &App) -> Self {
        Self { router: router(app), cookie: String::new(), last: String::new() }
    }

    /// Sends a GET, or a POST if there is a form.
    async fn send(&mut self, path: &str, form: Option<&str>, cookie: &str) -> u16 {
        let request =
            Request::builder().method(if form.is_some() { "POST" } else { "GET" }).uri(path);
        let request = request
            .header("cookie", cookie)
            .header("content-type", "application/x-www-form-urlencoded");
        let request = request.body(Body::from(form.unwrap_or_default().to_owned())).unwrap();
        let (parts, body) = self.router.clone().oneshot(request).await.unwrap().into_parts();
        let header = |name| Some(parts.headers.get(name)?.to_str().unwrap().to_owned());
        if let Some(cookie) = header("set-cookie") {
            self.cookie = cookie.split(';').next().unwrap().into();
        }
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        self.last = header("location").unwrap_or(body);
        parts.status.as_u16()
    }

    async fn get(&mut self, path: &str) -> u16 {
        self.send(path, None, &self.cookie.clone()).await
    }

    async fn post(&mut self, path: &str, form: &str) -> u16 {
        self.send(path, Some(form), &self.cookie.clone()).await
    }

    /// A POST from another site has no `SameSite=Lax` cookie, but the GET that it leads to has.
    async fn post_from_another_site(&mut self, path: &str, form: &str) -> u16 {
        assert_eq!(self.send(path, Some(form), "").await, StatusCode::SEE_OTHER);
        self.get(&self.last.clone()).await
    }

    async fn subject(&mut self) -> Option<&str> {
        (self.get("/orders/1").await == 200).then_some(&self.last)
    }

    async fn signed_in(app: &App, user: &str) -> Self {
        let mut tab = Self::new(app);
        assert_eq!(tab.post("/password", &format!("user={user}&password=old")).await, 200);
        assert_eq!(tab.post("/code", &format!("code=code-of-{user}")).await, 303);
        tab
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_factor_is_needed_in_time_and_survives_a_double_click() {
    let app = App::new();
    let [mut slow, mut tab] = [Tab::new(&app), Tab::new(&app)];
    slow.post("/password", "user=ada&password=old").await;
    tokio::time::advance(Duration::from_secs(301)).await;
    assert_eq!(slow.post("/code", "code=code-of-ada").await, 401);

    tab.post("/password", "user=ada&password=old").await;
    assert_eq!((tab.post("/code", "code=wrong").await, tab.subject().await), (401, None));
    tab.clone().post("/code", "code=code-of-ada").await;
    assert_eq!(
        (tab.post("/code?next=/cart", "code=code-of-ada").await, &*tab.last),
        (303, "/cart")
    );
    assert_eq!(
        (tab.subject().await, app.sessions.list("ada").await.unwrap().len()),
        (Some("ada"), 1)
    );

    slow.post("/password", "user=ada&password=old").await;
    for status in [401, 401, 429] {
        assert_eq!(slow.post("/code", "code=wrong").await, status);
    }
}

#[tokio::test]
async fn oidc_signs_in_only_the_browser_that_started_and_the_provider_can_end_it() {
    let app = App::new();
    let [mut tab, mut victim] = [Tab::new(&app), Tab::new(&app)];
    tab.get("/oidc/start").await;
    let answer = tab.last.split_once('?').unwrap().1.to_owned();
    assert_eq!(victim.post_from_another_site("/oidc/callback", &answer).await, 400);
    assert_eq!(tab.post_from_another_site("/oidc/callback", &answer).await, 303);
    assert_eq!((tab.subject().await, victim.subject().await), (Some("ada"), None));

    let (mut other, sid) =
        (Tab::signed_in(&app, "ada").await, answer.split(['=', '&']).nth(1).unwrap());
    assert_eq!(victim.post("/oidc/logout", &format!("logout_token={sid}")).await, 200);
    assert_eq!((tab.subject().await, other.subject().await), (None, Some("ada")));
}

#[tokio::test(start_paused = true)]
async fn a_step_up_needs_the_users_own_password() {
    let mut tab = Tab::signed_in(&App::new(), "ada").await;
    let since = async |tab: &mut Tab| {
        tab.get("/since").await;
        tab.last.parse::<i64>().unwrap()
    };
    let before = since(&mut tab).await;
    tokio::time::advance(Duration::from_secs(600)).await;
    assert_eq!(
        (tab.post("/confirm", "user=root&password=old").await, since(&mut tab).await),
        (401, before)
    );
    assert_eq!(tab.post("/confirm", "user=ada&password=old").await, 200);
    assert!(since(&mut tab).await >= before + 600);
}

#[tokio::test]
async fn a_password_reset_works_once_and_shuts_everyone_out() {
    let app = App::new();
    let (mut thief, mut half_way, mut owner) =
        (Tab::signed_in(&app, "ada").await, Tab::new(&app), Tab::new(&app));
    half_way.post("/password", "user=ada&password=old").await;
    for email in ["nobody%40example.com", "ada%40example.com"] {
        assert_eq!(owner.post("/forgot", &format!("email={email}")).await, 200);
    }
    let form = format!("password=new&token={}", app.mail.lock().concat());
    assert_eq!((owner.post("/reset", &form).await, owner.post("/reset", &form).await), (200, 422));
    assert_eq!(
        (thief.subject().await, half_way.post("/code", "code=code-of-ada").await),
        (None, 401)
    );
}

#[tokio::test(start_paused = true)]
async fn impersonation_ends_by_itself_and_with_the_admin_and_leaves_the_customer_alone() {
    let app = App::new();
    let (mut admin, mut ada) =
        (Tab::signed_in(&app, "root").await, Tab::signed_in(&app, "ada").await);
    assert_eq!(ada.post("/impersonate/root", "").await, 403);
    assert_eq!(
        (admin.post("/impersonate/ada", "").await, admin.subject().await),
        (200, Some("ada"))
    );
    assert_eq!(app.sessions.list("ada").await.unwrap().len(), 1);
    assert_eq!((admin.post("/stop", "").await, admin.subject().await), (200, Some("root")));

    admin.post("/impersonate/ada", "").await;
    tokio::time::advance(Duration::from_secs(901)).await;
    assert_eq!(admin.subject().await, Some("root"));
    admin.post("/impersonate/ada", "").await;
    app.sessions.revoke_all("root").await.unwrap();
    assert_eq!((admin.subject().await, ada.subject().await), (None, Some("ada")));
}

#[tokio::test]
async fn a_buyer_is_still_signed_in_after_the_payment_page() {
    let mut tab = Tab::signed_in(&App::new(), "ada").await;
    assert_eq!((tab.post_from_another_site("/paid", "order=7").await, &*tab.last), (200, "ada"));
}
