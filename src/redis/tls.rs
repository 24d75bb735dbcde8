//! TLS to Redis: the trusted certificates, and the names for which a server's certificate may be valid.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use fred::prelude::TlsConnector;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct TrustStore {
    roots: RootCertStore,
    /// The certificates in `redis.ca_file`. A server may present one of them as its own.
    pinned_certificates: Vec<CertificateDer<'static>>,
    /// The hosts in `redis.url`.
    configured_hosts: Vec<ServerName<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl TrustStore {
    pub fn load<'a>(ca_file: Option<&Path>, hosts: impl Iterator<Item = &'a str>) -> anyhow::Result<Arc<Self>> {
        let mut roots = RootCertStore::empty();
        let mut pinned_certificates = Vec::new();
        if let Some(file) = ca_file {
            let describe_error = || format!("redis.ca_file: {} is not a file of PEM certificates", file.display());
            for certificate in CertificateDer::pem_file_iter(file).with_context(describe_error)? {
                let certificate = certificate.with_context(describe_error)?;
                roots.add(certificate.clone()).with_context(describe_error)?;
                pinned_certificates.push(certificate);
            }
            ensure!(!roots.is_empty(), describe_error());
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            ensure!(!roots.is_empty(), "cannot read this machine's certificates; set redis.ca_file");
        }
        Ok(Arc::new(Self {
            roots,
            pinned_certificates,
            configured_hosts: hosts.filter_map(parse_server_name).collect(),
            algorithms: CryptoProvider::get_default()
                .context("no rustls provider is installed")?
                .signature_verification_algorithms,
        }))
    }

    /// A host in `redis.url` needs a certificate for that host. A host that was announced may instead have one for a
    /// host in `redis.url`: the holder of that certificate already decides which servers are announced.
    fn list_accepted_names(&self, host: &str) -> Vec<ServerName<'static>> {
        let mut names = Vec::from_iter(parse_server_name(host));
        if !names.iter().any(|name| self.configured_hosts.contains(name)) {
            names.extend(self.configured_hosts.iter().cloned());
        }
        names
    }

    /// The name for the SNI extension, which cannot carry an IP address.
    pub fn get_sni_name(&self, host: &str) -> Option<String> {
        let name = self.list_accepted_names(host).into_iter().find(|name| matches!(name, ServerName::DnsName(_)))?;
        Some(name.to_str().into_owned())
    }

    pub fn create_connector(self: &Arc<Self>, host: &str) -> TlsConnector {
        let verifier = Verifier { trust_store: self.clone(), accepted_names: self.list_accepted_names(host) };
        #[expect(deprecated, reason = "it takes the provider that `main` installs")]
        let builder = ClientConfig::builder();
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth().into()
    }
}

fn parse_server_name(host: &str) -> Option<ServerName<'static>> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()
}

/// Verifies one server: its chain, validity period, name and handshake signature.
#[derive(Debug)]
struct Verifier {
    trust_store: Arc<TrustStore>,
    accepted_names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _sni_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let TrustStore { roots, pinned_certificates, algorithms, .. } = &*self.trust_store;
        let certificate = ParsedCertificate::try_from(end_entity)?;
        match verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, algorithms.all) {
            // `openssl req -x509` sets CA:TRUE. webpki reports this only after it has checked the validity period.
            Err(Error::InvalidCertificate(CertificateError::Other(cause)))
                if cause.to_string() == "CaUsedAsEndEntity" && pinned_certificates.contains(end_entity) => {}
            result => result?,
        }
        let results = self.accepted_names.iter().map(|name| verify_server_name(&certificate, name));
        results.reduce(Result::or).unwrap_or(Err(CertificateError::NotValidForName.into()))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.trust_store.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.trust_store.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust_store.algorithms.supported_schemes()
    }
}
