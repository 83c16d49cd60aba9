//! TLS settings, and the rustls configuration that they stand for.

use std::{fmt, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};
use zeroize::Zeroizing;

use super::config::Address;
use crate::{Error, Result};

/// Whom a `rediss://` store trusts, and how it proves who it is.
///
/// A server's certificate must be valid for the address under which it is reached. A server that
/// Sentinel or the Cluster announces by IP address may instead have one for a host name in the URL.
///
/// The cryptography is aws-lc-rs's, unless the app has installed a default provider for rustls.
///
/// ```no_run
/// # use cloakroom::{Store, Tls};
/// # async fn connect() -> Result<Store, Box<dyn std::error::Error>> {
/// let tls = Tls::new()
///     .ca(std::fs::read("ca.pem")?)
///     .client_certificate(std::fs::read("app.pem")?, std::fs::read("app.key")?);
/// Ok(Store::builder().tls(tls).connect("rediss://redis.internal").await?)
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Tls {
    authorities: Vec<Vec<u8>>,
    identity: Option<(Vec<u8>, Zeroizing<Vec<u8>>)>,
}

impl Tls {
    /// Trusts the system's authorities, and shows no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the authorities in this PEM text instead of the system's. Calls add up.
    pub fn ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.authorities.push(pem.into());
        self
    }

    /// Shows this certificate chain to servers that ask for one. Both arguments are PEM text.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        private_key: impl Into<Vec<u8>>,
    ) -> Self {
        self.identity = Some((chain.into(), Zeroizing::new(private_key.into())));
        self
    }

    pub(super) fn config(&self, seeds: &[Address]) -> Result<ClientConfig> {
        let built_in = || Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(built_in);
        let roots = Arc::new(self.roots()?);
        let standard = WebPkiServerVerifier::builder_with_provider(roots, provider.clone())
            .build()
            .map_err(|_| Error::config("the system trusts no authority; give one with Tls::ca"))?;
        let names = seeds.iter().filter_map(|seed| seed.host.clone().try_into().ok());
        let url_names = names.filter(|name| matches!(name, ServerName::DnsName(_))).collect();

        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable("the TLS provider", error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { standard, url_names }));
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        // The parser's own message may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            unusable("the client's private key", "it is not an unencrypted PEM key")
        })?;
        builder
            .with_client_auth_cert(certificates("the client certificate", chain)?, key)
            .map_err(|error| unusable("the client certificate with its key", error))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        if self.authorities.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        for pem in &self.authorities {
            for certificate in certificates("the CA", pem)? {
                roots.add(certificate).map_err(|error| unusable("the CA", error))?;
            }
        }
        Ok(roots)
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tls(..)")
    }
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem).map(Result::ok).collect();
    found.filter(|found| !found.is_empty()).ok_or_else(|| {
        unusable(what, "it holds no PEM certificate; give the file's content, not its path")
    })
}

fn unusable(what: &str, why: impl fmt::Display) -> Error {
    Error::config(format!("{what} cannot be used: {why}"))
}

/// The standard checks, with the URL's host names standing in for an IP address.
#[derive(Debug)]
struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    url_names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verify = |name| self.standard.verify_server_cert(certificate, chain, name, ocsp, now);
        verify(name).or_else(|error| match name {
            ServerName::IpAddress(_) => {
                self.url_names.iter().find_map(|name| verify(name).ok()).ok_or(error)
            }
            _ => Err(error),
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
