//! Deciding whether to trust a server's certificate.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
};

/// Takes a pinned certificate, or makes the standard checks with the URL's host names standing in
/// for an IP address.
#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) pins: Vec<Pin>,
    pub(super) standard: Option<Arc<WebPkiServerVerifier>>,
    pub(super) url_names: Vec<ServerName<'static>>,
    pub(super) provider: Arc<CryptoProvider>,
}

impl Verifier {
    fn pin(&self, certificate: &CertificateDer<'_>) -> Option<&Pin> {
        self.pins.iter().find(|pin| pin.certificate == *certificate)
    }

    /// Checks a signature that the standard way refused, since that cannot read X.509 version 1.
    fn verify_by_pin(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
        refusal: rustls::Error,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = &self.pin(certificate).ok_or(refusal)?.public_key;
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature_with_raw_key(message, key, signature, algorithms)
    }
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
        if self.pin(certificate).is_some() {
            return Ok(ServerCertVerified::assertion());
        }
        let standard = self.standard.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        let verify = |name| standard.verify_server_cert(certificate, chain, name, ocsp, now);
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
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
            .or_else(|refusal| self.verify_by_pin(message, certificate, signature, refusal))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
            .or_else(|refusal| self.verify_by_pin(message, certificate, signature, refusal))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// A certificate that needs no name, authority or date to be trusted.
#[derive(Debug)]
pub(super) struct Pin {
    certificate: CertificateDer<'static>,
    public_key: SubjectPublicKeyInfoDer<'static>,
}

impl Pin {
    pub(super) fn new(certificate: CertificateDer<'static>) -> Result<Self, rustls::Error> {
        // rustls reads X.509 version 1 only as an authority, and gives its key without the wrapping.
        let mut store = RootCertStore::empty();
        store.add(certificate.clone())?;
        let keys = store.roots.iter().flat_map(|root| sequence(&root.subject_public_key_info));
        Ok(Self { certificate, public_key: keys.collect::<Vec<_>>().into() })
    }
}

/// Wraps `content` in a DER sequence.
fn sequence(content: &[u8]) -> Vec<u8> {
    let header = match (content.len() as u16).to_be_bytes() {
        [0, length @ ..0x80] => vec![0x30, length],
        [0, length] => vec![0x30, 0x81, length],
        [high, low] => vec![0x30, 0x82, high, low],
    };
    [&header, content].concat()
}
