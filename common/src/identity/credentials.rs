//! What a daemon proves itself with, and checks its peers against.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result};
use rcgen::KeyPair;
use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::{CryptoProvider, ring},
        server::WebPkiClientVerifier,
    },
};
use tonic::transport::{self, ClientTlsConfig, ServerTlsConfig};

use super::{Certificate, HEAD_DNS_NAME};
use crate::files;

const CA_FILE: &str = "ca.pem";
/// The certificate and its key are one file, so that a renewal replaces both or neither.
const HOST_FILE: &str = "host.pem";

#[derive(Clone)]
pub struct Credentials {
    pub certificate: Certificate,
    pub ca_pem: String,
    /// The certificate, then its private key.
    pub host_pem: String,
}

/// A private key that has no certificate yet.
pub struct Key(KeyPair);

impl Key {
    pub fn generate() -> Result<Self> {
        Ok(Self(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?))
    }

    pub fn public(&self) -> &[u8] {
        self.0.public_key_raw()
    }

    pub fn certified(&self, ca_pem: String, certificate_pem: &str) -> Result<Credentials> {
        Credentials::from_pem(ca_pem, certificate_pem.to_owned() + &self.0.serialize_pem())
    }
}

impl Credentials {
    pub fn from_pem(ca_pem: String, host_pem: String) -> Result<Self> {
        let certificate =
            CertificateDer::from_pem_slice(host_pem.as_bytes()).ok().and_then(|der| Certificate::of(&der));
        let certificate = certificate.with_context(|| format!("{HOST_FILE} holds no Qorum certificate"))?;
        PrivateKeyDer::from_pem_slice(host_pem.as_bytes())
            .with_context(|| format!("{HOST_FILE} holds no key"))?;
        CertificateDer::from_pem_slice(ca_pem.as_bytes())
            .with_context(|| format!("{CA_FILE} holds no certificate"))?;
        Ok(Self { certificate, ca_pem, host_pem })
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let read = |name| fs::read_to_string(dir.join(name)).with_context(|| format!("cannot read {name}"));
        let load = || Self::from_pem(read(CA_FILE)?, read(HOST_FILE)?);
        load().with_context(|| format!("cannot use the credentials in {}", dir.display()))
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let write = || {
            files::create_private_folder(dir)?;
            files::write_private(&dir.join(CA_FILE), &self.ca_pem)?;
            files::write_private(&dir.join(HOST_FILE), &self.host_pem)
        };
        write().with_context(|| format!("cannot write credentials to {}", dir.display()))
    }

    fn tls(&self) -> (transport::Certificate, transport::Identity) {
        (
            transport::Certificate::from_pem(&self.ca_pem),
            transport::Identity::from_pem(&self.host_pem, &self.host_pem),
        )
    }

    /// For dialling a head.
    pub fn client_tls(&self) -> ClientTlsConfig {
        let (ca, own) = self.tls();
        ClientTlsConfig::new().ca_certificate(ca).identity(own).domain_name(HEAD_DNS_NAME)
    }

    /// For a head's port. A client with no certificate from the CA fails the handshake.
    pub fn server_tls(&self) -> ServerTlsConfig {
        let (ca, own) = self.tls();
        ServerTlsConfig::new().client_ca_root(ca).identity(own)
    }

    fn ders(&self) -> Result<(Arc<RootCertStore>, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let (mut roots, host) = (RootCertStore::empty(), self.host_pem.as_bytes());
        roots.add(CertificateDer::from_pem_slice(self.ca_pem.as_bytes())?)?;
        Ok((
            Arc::new(roots),
            vec![CertificateDer::from_pem_slice(host)?],
            PrivateKeyDer::from_pem_slice(host)?,
        ))
    }

    /// For dialling a node.
    pub fn connector(&self) -> Result<TlsConnector> {
        let (roots, own, key) = self.ders()?;
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_root_certificates(roots).with_client_auth_cert(own, key)?).into())
    }

    /// For a node's port, which is as closed to strangers as a head's.
    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (roots, own, key) = self.ders()?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?;
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(verifier).with_single_cert(own, key)?;
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}

#[expect(deprecated, reason = "the other provider needs cmake to build, and tonic uses this one too")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
