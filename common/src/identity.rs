//! Certificates: each names a host and its role, in a URI such as `qorum://node/node01`.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use rustls_pki_types::{CertificateDer, pem::PemObject};
use tonic::transport::{self, ClientTlsConfig, ServerTlsConfig};

/// Only the certificates of Raft members carry this name, so no other host can pose as a head.
const HEAD_DNS_NAME: &str = "head.qorum.invalid";
const SCHEME: &str = "qorum://";
const CA_FILE: &str = "ca.pem";
const CERTIFICATE_FILE: &str = "host.pem";
const KEY_FILE: &str = "host.key";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Head,
    Witness,
    Node,
    Login,
}

impl Role {
    const ALL: [Self; 4] = [Self::Head, Self::Witness, Self::Node, Self::Login];

    fn word(self) -> &'static str {
        match self {
            Self::Head => "head",
            Self::Witness => "witness",
            Self::Node => "node",
            Self::Login => "login",
        }
    }

    pub fn speaks_raft(self) -> bool {
        matches!(self, Self::Head | Self::Witness)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    pub host: String,
}

impl Identity {
    /// What a certificate says. Whether to believe it is for the TLS handshake to decide.
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
        let (role, host) =
            certificate.valid_uri_names().find_map(|uri| uri.strip_prefix(SCHEME))?.split_once('/')?;
        Some(Self { role: Role::ALL.into_iter().find(|known| known.word() == role)?, host: host.to_owned() })
    }
}

/// A cluster's certificate authority.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Qorum cluster");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    pub fn issue(&self, identity: Identity) -> Result<Credentials> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, &identity.host);
        let uri = format!("{SCHEME}{}/{}", identity.role.word(), identity.host);
        params.subject_alt_names.push(SanType::URI(uri.try_into()?));
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        if identity.role.speaks_raft() {
            params.subject_alt_names.push(SanType::DnsName(HEAD_DNS_NAME.try_into()?));
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials { identity, ca: self.certificate.clone(), certificate, key: key.serialize_pem() })
    }
}

/// What a daemon proves itself with, and checks its peers against.
#[derive(Clone)]
pub struct Credentials {
    pub identity: Identity,
    ca: String,
    certificate: String,
    key: String,
}

impl Credentials {
    pub fn load(dir: &Path) -> Result<Self> {
        let read = |name| {
            let path = dir.join(name);
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let certificate = read(CERTIFICATE_FILE)?;
        let identity = CertificateDer::from_pem_slice(certificate.as_bytes())
            .ok()
            .and_then(|der| Identity::of(&der))
            .with_context(|| {
                format!("{} is not a Qorum certificate", dir.join(CERTIFICATE_FILE).display())
            })?;
        Ok(Self { identity, ca: read(CA_FILE)?, certificate, key: read(KEY_FILE)? })
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let write = || -> std::io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            for (name, text) in
                [(CA_FILE, &self.ca), (CERTIFICATE_FILE, &self.certificate), (KEY_FILE, &self.key)]
            {
                let mut options = OpenOptions::new();
                let mut file =
                    options.write(true).create(true).truncate(true).mode(0o600).open(dir.join(name))?;
                file.write_all(text.as_bytes())?;
            }
            Ok(())
        };
        write().with_context(|| format!("cannot write credentials to {}", dir.display()))
    }

    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// For dialling a head.
    pub fn client_tls(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .ca_certificate(transport::Certificate::from_pem(&self.ca))
            .identity(transport::Identity::from_pem(&self.certificate, &self.key))
            .domain_name(HEAD_DNS_NAME)
    }

    /// For a head's port. A client with no certificate from the CA fails the handshake.
    pub fn server_tls(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .client_ca_root(transport::Certificate::from_pem(&self.ca))
            .identity(transport::Identity::from_pem(&self.certificate, &self.key))
    }
}
