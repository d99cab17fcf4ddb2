//! What a daemon proves itself with, and checks its peers against.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use rcgen::KeyPair;
use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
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
}
