//! Access tokens, minted on one instance and checked by a service with no store.

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use cloakroom::{
    Secret, Session, Sessions, Store,
    token::{Claims, Issuer, TokenError, Verifier},
};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};

use crate::support::{Backend, Browser, eventually};

on_every_store!(an_ended_session_mints_no_more);

fn secret(byte: u8) -> Secret {
    Secret::new([byte; 32]).unwrap()
}

fn issuer(secret: Secret) -> Issuer {
    Issuer::builder("reports", secret).build().unwrap()
}

fn verifier(issuer: &Issuer) -> Verifier {
    Verifier::new("reports", issuer.public_keys()).unwrap()
}

async fn ada(limit: u64) -> Session {
    let limit = Duration::from_secs(limit);
    let builder = Sessions::builder(Store::memory()).idle_timeout(limit).absolute_timeout(limit);
    let session = builder.build().unwrap().test_session();
    session.login("ada").await.unwrap();
    session
}

async fn an_ended_session_mints_no_more(backend: &Backend) {
    let ([a, b], issuer) = (backend.apps().await, issuer(secret(1)));
    let refuses = async |session: &Session| {
        assert!(matches!(issuer.mint(session).await, Err(TokenError::SignedOut)));
    };
    refuses(&a.look(&a.visitor().await, async |session| Ok(session)).await).await;

    let browser = a.member("ada").await;
    let kept = a.look(&browser, async |session| Ok(session)).await;
    issuer.mint(&kept).await.unwrap();
    let in_flight = async |session: Session| {
        issuer.mint(&session).await.unwrap();
        b.look(&browser, async |session| session.logout().await).await;
        Ok(refuses(&session).await)
    };
    a.call(&browser, in_flight).await.ok();
    refuses(&kept).await;
}

#[tokio::test]
async fn a_service_accepts_only_its_own_audience_key_and_algorithm() {
    let (own, session) = (issuer(secret(1)), ada(600).await);
    let service = Router::new()
        .route("/", get(async |claims: Claims| claims.user().to_owned()))
        .with_state(verifier(&own));
    let ask = async |token: &str| {
        Browser::with("authorization", format!("bearer  {token}")).get(&service, "/").await
    };
    assert_eq!(ask(own.mint(&session).await.unwrap().as_str()).await.ok().body, "ada");

    for other in [issuer(secret(2)), Issuer::builder("mail", secret(1)).build().unwrap()] {
        let token = other.mint(&session).await.unwrap();
        assert_eq!(ask(token.as_str()).await.status, StatusCode::UNAUTHORIZED);
    }
    let claims = serde_json::json!({
        "sub": "ada", "sid": "0000000000000000", "aud": "reports", "exp": u32::MAX,
    });
    let key = EncodingKey::from_secret(own.public_keys()[0].as_bytes()).unwrap();
    for bad in [&jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap(), "", "é.."] {
        assert_eq!(ask(bad).await.status, StatusCode::UNAUTHORIZED);
    }
}

#[tokio::test]
async fn a_token_expires_with_its_sessions_absolute_limit() {
    let (issuer, session) = (issuer(secret(1)), ada(4).await);
    let token = issuer.mint(&session).await.unwrap();
    assert!(token.expires_in() <= Duration::from_secs(4));
    let verifier = verifier(&issuer);
    let is_expired = async || matches!(verifier.verify(token.as_str()), Err(TokenError::Expired));
    eventually("the token expires", is_expired).await;
}

#[tokio::test]
async fn a_rotation_keeps_old_and_new_tokens_valid() {
    let session = ada(600).await;
    let both = verifier(&issuer(secret(1).also_accept(secret(2))));
    let new_only = verifier(&issuer(secret(2)));
    let old = issuer(secret(1)).mint(&session).await.unwrap();
    let new = issuer(secret(2).also_accept(secret(1))).mint(&session).await.unwrap();
    assert!(both.verify(old.as_str()).is_ok() && both.verify(new.as_str()).is_ok());
    assert!(new_only.verify(old.as_str()).is_err() && new_only.verify(new.as_str()).is_ok());
}

#[tokio::test]
async fn another_library_accepts_a_token() {
    let issuer = issuer(secret(1));
    let token = issuer.mint(&ada(600).await).await.unwrap();
    let key = DecodingKey::from_ed_components(&issuer.public_keys()[0]).unwrap();
    let mut validation = Validation::new(Algorithm::EdDSA);
    validation.set_audience(&["reports"]);
    let decoded = jsonwebtoken::decode::<serde_json::Value>(token.as_str(), &key, &validation);
    assert_eq!(decoded.unwrap().claims["sub"], "ada");
}

#[tokio::test]
async fn a_token_with_any_character_changed_is_refused() {
    let issuer = issuer(secret(1));
    let (token, verifier) = (issuer.mint(&ada(600).await).await.unwrap(), verifier(&issuer));
    for (index, character) in token.as_str().char_indices() {
        let mut altered = token.as_str().to_owned();
        altered.replace_range(index..=index, if character == 'A' { "B" } else { "A" });
        assert!(matches!(verifier.verify(&altered), Err(TokenError::Invalid)), "{index}");
    }
}
