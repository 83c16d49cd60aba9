//! Sign in with a code, on any instance, and manage your devices. See `docs/demo.md`.
//!
//! `cargo run --example login` starts two instances that share one store.

mod browser;
mod challenge;
mod devices;
mod page;
mod sender;
mod settings;
mod sign_in;

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    extract::State,
    http::StatusCode,
    middleware::{from_fn_with_state, map_response_with_state},
    routing::{get, post},
};
use cloakroom::{
    CookieSettings, Sessions,
    code::Codes,
    limit::{ProxyHeader, RateLimitLayer, RateLimiter},
};
use tokio::{net::TcpListener, task::JoinSet};
use tower_http::csrf::CsrfLayer;

use crate::{browser::Scheme, settings::Settings};

#[derive(Clone)]
struct App {
    instance: String,
    sessions: Sessions,
    codes: Codes,
}

fn router(settings: &Settings, instance: String) -> cloakroom::Result<Router> {
    let store = settings.store.clone();
    let cookie = match settings.scheme {
        Scheme::Https => CookieSettings::new(),
        Scheme::PlainHttp => CookieSettings::new().allow_plain_http(),
    };
    let sessions = Sessions::builder(store.clone()).cookie(cookie).sign_in_url("/login").build()?;
    let codes = Codes::builder(store.clone(), "login", settings.secret.clone())
        // A double click sends the code twice, and the browser keeps only the second reply.
        .accept_repeats(Duration::from_secs(60))
        .build()?;
    let app = App { instance, sessions, codes };

    // Codes have budgets for each recipient. These stop a client that tries many recipients.
    let per_address = |table, requests| {
        let limiter = RateLimiter::builder(store.clone(), table)
            .quota(requests, Duration::from_secs(10 * 60))
            .build()?;
        RateLimitLayer::builder(limiter)
            .trust_proxies(ProxyHeader::XForwardedFor, &settings.proxies)
            .build()
    };
    let (sends, guesses) = (per_address("sends", 10)?, per_address("guesses", 30)?);
    let health = async |State(store): State<cloakroom::Store>| store.health().await;

    Ok(Router::new()
        .route("/", get(devices::list))
        .route(
            "/login",
            post(sign_in::send_code).route_layer(sends.clone()).get(sign_in::address_form),
        )
        .route("/code", post(challenge::verify).route_layer(guesses).get(challenge::form))
        .route("/code/resend", post(challenge::resend).route_layer(sends))
        .route("/logout", post(devices::sign_out))
        .route("/logout/everywhere", post(devices::revoke))
        .route("/devices/{id}/logout", post(devices::revoke))
        .layer(app.sessions.layer())
        .layer(from_fn_with_state(settings.scheme, browser::identify))
        .route("/style.css", get(page::STYLE))
        .fallback((StatusCode::NOT_FOUND, "There is no such page."))
        .layer(CsrfLayer::new())
        .layer(map_response_with_state(app.clone(), page::dress_errors))
        .route("/health", get(health).with_state(store))
        .with_state(app))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let settings = Settings::read().await?;

    let mut instances = JoinSet::new();
    for address in &settings.addresses {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let address = listener.local_addr()?;
        let name = settings.name.clone().unwrap_or_else(|| format!("port {}", address.port()));
        let app = router(&settings, name)?.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum::serve(listener, app).with_graceful_shutdown(stop_signal()?);
        instances.spawn(server.into_future());
        tracing::info!("listening on http://{address}");
    }
    while let Some(ended) = instances.join_next().await {
        ended??;
    }
    Ok(())
}

/// Resolves when a supervisor such as Docker asks the process to stop.
fn stop_signal() -> std::io::Result<impl Future<Output = ()> + use<>> {
    #[cfg(unix)]
    let mut stop = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut stop = tokio::signal::windows::ctrl_shutdown()?;
    Ok(async move {
        stop.recv().await;
    })
}
