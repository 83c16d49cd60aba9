//! TLS settings, and the rustls configuration that they stand for.

use std::{fmt, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    client::WebPkiServerVerifier,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use zeroize::Zeroizing;

use super::verifier::{Pin, Verifier};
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
    pinned: Vec<Vec<u8>>,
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

    /// Trusts a server that shows exactly a certificate in this PEM text, whatever its name, issuer
    /// or dates. That suits a self-signed one. The system's authorities are then not trusted.
    /// Calls add up, so the next certificate can be given before the server has it.
    pub fn pinned_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.pinned.push(pem.into());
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

    pub(super) fn config<'a>(
        &self,
        url_hosts: impl Iterator<Item = &'a str>,
    ) -> Result<ClientConfig> {
        let built_in = || Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(built_in);
        let pinned = self.pinned.iter().map(|pem| certificates("the pinned certificate", pem));
        let pins = pinned.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(Pin::new);
        let pins = pins
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| unusable("the pinned certificate", error))?;
        let standard = (pins.is_empty() || !self.authorities.is_empty()).then(|| {
            WebPkiServerVerifier::builder_with_provider(Arc::new(self.roots()?), provider.clone())
                .build()
                .map_err(|_| Error::config("the system trusts no authority; give one with Tls::ca"))
        });
        let names = url_hosts.filter_map(|host| host.to_owned().try_into().ok());
        let url_names = names.filter(|name| matches!(name, ServerName::DnsName(_))).collect();
        let verifier = Verifier {
            pins,
            standard: standard.transpose()?,
            url_names,
            provider: provider.clone(),
        };

        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable("the TLS provider", error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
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
