//! TLS, with an authority that the tests make.

use cloakroom::{ErrorKind, Sessions, Tls};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::start_up::{patient, refuses};
use crate::support::{App, Cluster, Sentinel, Server};

struct Authority(CertifiedIssuer<'static, KeyPair>, TempDir);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, rand::random::<u64>().to_string());
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap());
        Self(issuer.unwrap(), TempDir::new().unwrap())
    }

    /// A certificate and its key.
    fn issue(&self, name: &str) -> (String, String) {
        let (params, key) = (CertificateParams::new([name.into()]), KeyPair::generate().unwrap());
        (params.unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// For servers with a certificate for `name`, which ask their clients for one too.
    fn config(&self, name: &str) -> String {
        let (certificate, key) = self.issue(name);
        let file = |(what, pem): (&str, String)| {
            let path = self.1.path().join(what);
            std::fs::write(&path, pem).unwrap();
            format!("tls-{what}-file {}\n", path.display())
        };
        let files = [("cert", certificate), ("key", key), ("ca-cert", self.0.pem())].map(file);
        files.concat() + "tls-replication yes\ntls-cluster yes"
    }

    fn client(&self) -> Tls {
        let (certificate, key) = self.issue("app");
        Tls::new().ca(self.0.pem()).client_certificate(certificate, key)
    }
}

fn url_of(server: &Server, host: &str) -> String {
    format!("rediss://{host}:{}", server.public_port)
}

fn by_name(url: &str) -> String {
    url.replacen("redis", "rediss", 1).replace("127.0.0.1", "localhost")
}

async fn assert_serves(url: &str, tls: Tls) {
    let store = patient().tls(tls).connect(url).await.unwrap();
    store.health().await.unwrap();
    let app = App(Sessions::builder(store).build().unwrap());
    let ada = app.member("ada").await;
    assert_eq!(app.user(&ada).await.as_deref(), Some("ada"));
    app.call(&ada, async |session| Ok(session.logout().await?)).await.ok();
    assert_eq!(app.user(&ada).await, None);
}

#[tokio::test]
async fn one_server_is_reached_with_or_without_a_client_certificate() {
    let ca = Authority::new();
    let server = Server::with(&ca.config("127.0.0.1"));
    assert_serves(&url_of(&server, "127.0.0.1"), ca.client()).await;
    server.run::<()>("CONFIG SET tls-auth-clients no");
    assert_serves(&url_of(&server, "127.0.0.1"), Tls::new().ca(ca.0.pem())).await;
}

#[tokio::test]
async fn a_master_that_sentinel_announces_by_address_is_known_by_the_name_in_the_url() {
    let ca = Authority::new();
    let config = ca.config("localhost");
    let sentinel = Sentinel::with(600_000, &config, &config);
    assert_serves(&by_name(&sentinel.url()), ca.client()).await;
}

#[tokio::test]
async fn cluster_nodes_that_announce_addresses_are_known_by_the_name_in_the_url() {
    let ca = Authority::new();
    let cluster = Cluster::with(600_000, &ca.config("localhost"));
    assert_serves(&by_name(&cluster.url()), ca.client()).await;
}

#[tokio::test]
async fn a_master_with_a_certificate_for_another_name_is_refused() {
    let ca = Authority::new();
    let mut sentinel = Sentinel::with(600_000, &ca.config("other.test"), "");
    let watch = format!("sentinel monitor main 127.0.0.1 {} 1", sentinel.master.public_port);
    let config = format!("{}\n{watch}", ca.config("localhost"));
    sentinel.sentinels = (0..3).map(|_| Server::sentinel(&config)).collect();
    let builder = patient().tls(ca.client());
    refuses(builder, &by_name(&sentinel.url()), ErrorKind::Config, "another host name").await;
}

#[tokio::test]
async fn what_is_wrong_with_tls_is_named() {
    let (ca, other) = (Authority::new(), Authority::new());
    let server = Server::with(&ca.config("localhost"));
    let url = url_of(&server, ":hunter2@localhost");
    let (certificate, _) = ca.issue("app");
    for (tls, words) in [
        (other.client(), "is not trusted"),
        (Tls::new().ca("ca.pem"), "the file's content, not its path"),
        (ca.client().client_certificate(&*certificate, "hunter2"), "private key"),
        (ca.client().client_certificate(&*certificate, ca.issue("app").1), "with its key"),
    ] {
        refuses(patient().tls(tls), &url, ErrorKind::Config, words).await;
    }
    refuses(patient(), &url, ErrorKind::Config, "Tls::ca").await;
    let trusting = || patient().tls(ca.client());
    let by_address = url_of(&server, ":hunter2@127.0.0.1");
    refuses(trusting(), &by_address, ErrorKind::Config, "another host name").await;
    refuses(trusting(), &server.url(), ErrorKind::Config, "start its URL with rediss").await;

    // The server hangs up on these, and its reason may be lost with the connection.
    let anonymous = patient().tls(Tls::new().ca(ca.0.pem()));
    refuses(anonymous, &url, ErrorKind::Unavailable, "client certificate").await;
    refuses(patient(), &url.replace("rediss", "redis"), ErrorKind::Unavailable, "TLS").await;
}

/// rustls panics here if the build has two providers and the app has installed neither.
#[test]
#[allow(deprecated, reason = "apps still call it")]
fn an_app_that_uses_rustls_with_its_defaults_does_not_panic() {
    let builder = rustls::ClientConfig::builder();
    assert!(!builder.crypto_provider().cipher_suites.is_empty());
}

/// As `openssl req -x509` makes it: it signs itself, and has a name only in its subject.
fn self_signed(folder: &TempDir) -> (String, String) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&key).unwrap().pem();
    let config = certificate_config(folder, &certificate, &key.serialize_pem());
    (certificate, config)
}

fn certificate_config(folder: &TempDir, certificate: &str, key: &str) -> String {
    let file = |(what, pem): (&str, &str)| {
        let path = folder.path().join(what);
        std::fs::write(&path, pem).unwrap();
        format!("tls-{what}-file {}\n", path.display())
    };
    [("cert", certificate), ("key", key)].map(file).concat() + "tls-auth-clients no\n"
}

#[tokio::test]
async fn a_self_signed_server_is_trusted_by_its_own_certificate_alone() {
    let folder = TempDir::new().unwrap();
    let (other, _) = self_signed(&folder);
    let (certificate, config) = self_signed(&folder);
    let server = Server::with(&config);
    let url = url_of(&server, "localhost");
    assert_serves(&url.replace("rediss", "valkeys"), Tls::new().pinned_certificate(&*certificate))
        .await;
    for tls in [Tls::new().pinned_certificate(other), Tls::new().ca(certificate)] {
        refuses(patient().tls(tls), &url, ErrorKind::Config, "Tls::pinned_certificate").await;
    }
}

#[tokio::test]
async fn a_pinned_certificate_may_be_of_version_1() {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::OrganizationName, "long enough for two-byte lengths");
    let mut der = params.self_signed(&key).unwrap().der().to_vec();
    // Version 1 lacks this field, which lies inside two lengths. No one checks the signature.
    let at = der.windows(5).position(|field| field == b"\xa0\x03\x02\x01\x02").unwrap();
    der.drain(at..at + 5);
    assert_eq!((der[1], der[5], at), (0x82, 0x82, 8));
    let body_length = usize::from(u16::from_be_bytes([der[6], der[7]])) - 5;
    assert!(body_length > 0xff);
    der[6..8].copy_from_slice(&(body_length as u16).to_be_bytes());
    let length = der.len() as u16 - 4;
    der[2..4].copy_from_slice(&length.to_be_bytes());
    let base64 = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, der);
    let certificate =
        &*format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n");
    let key = &key.serialize_pem();
    let folder = TempDir::new().unwrap();
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        let config = certificate_config(&folder, certificate, key);
        let server = Server::with(&format!("{config}tls-protocols {protocol}"));
        assert_serves(&url_of(&server, "localhost"), Tls::new().pinned_certificate(certificate))
            .await;
    }
}
