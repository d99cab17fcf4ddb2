//! The cluster's certificate authority. Only heads hold its key.

use std::{fs, io::ErrorKind, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SanType, SignatureAlgorithm,
};

use super::{Certificate, Credentials, HEAD_DNS_NAME, Identity, Key, NODE_DNS_NAME, Role};
use crate::{attribute::Kind, clock, files};

const KEY_FILE: &str = "ca.key";
const KEY_START: &str = "-----BEGIN PRIVATE KEY-----";
const POINT_BYTES: usize = 65;

pub struct Authority {
    cluster: u64,
    issuer: Issuer<'static, KeyPair>,
    certificate_pem: String,
}

fn params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Qorum cluster");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

impl Authority {
    pub fn generate(cluster: u64) -> Result<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(Self {
            cluster,
            certificate_pem: params().self_signed(&key)?.pem(),
            issuer: Issuer::new(params(), key),
        })
    }

    /// From the CA's certificate followed by its key.
    pub fn from_pem(cluster: u64, pem: &str) -> Result<Self> {
        let (certificate, key) = pem.split_at(pem.find(KEY_START).context("the CA's key is missing")?);
        let key = KeyPair::from_pem(key).context("the CA's key is garbled")?;
        Ok(Self { cluster, certificate_pem: certificate.into(), issuer: Issuer::new(params(), key) })
    }

    pub fn to_pem(&self) -> String {
        self.certificate_pem.clone() + &self.key_pem()
    }

    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// None on a host that does not hold the key.
    pub fn load(dir: &Path, own: &Credentials) -> Result<Option<Self>> {
        let path = dir.join(KEY_FILE);
        let key = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            key => key.map_err(anyhow::Error::from),
        };
        let authority =
            key.and_then(|key| Self::from_pem(own.certificate.cluster, &(own.ca_pem.clone() + &key)));
        authority.map(Some).with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let path = dir.join(KEY_FILE);
        files::write_private(&path, self.key_pem())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// What a certificate issued now would say.
    pub fn terms(&self, identity: Identity, generation: u32, lifetime: Duration) -> Certificate {
        let issued = clock::now();
        Certificate {
            cluster: self.cluster,
            is_invitation: false,
            identity,
            generation,
            issued,
            expires: issued + lifetime.as_secs() as i64,
        }
    }

    /// With a new key, made here.
    pub fn issue(&self, terms: &Certificate) -> Result<Credentials> {
        let key = Key::generate()?;
        key.certified(self.certificate_pem.clone(), &self.sign(terms, key.public())?)
    }

    /// Gives the certificate as PEM.
    pub fn sign(&self, terms: &Certificate, public_key: &[u8]) -> Result<String> {
        ensure!(public_key.len() == POINT_BYTES, "the key is not a P-256 point");
        Kind::Word.canonical(terms.identity.host.as_bytes())?;
        let mut params = CertificateParams::default();
        // It is valid from long ago, so that a host whose clock is behind can use it.
        params.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(terms.expires.unsigned_abs());
        params.distinguished_name.push(DnType::CommonName, &terms.identity.host);
        params.subject_alt_names.push(SanType::URI(terms.uri().try_into()?));
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        if !matches!(terms.identity.role, Role::Login | Role::Peer) && !terms.is_invitation {
            let name = if terms.identity.role.speaks_raft() { HEAD_DNS_NAME } else { NODE_DNS_NAME };
            params.subject_alt_names.push(SanType::DnsName(name.try_into()?));
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        Ok(params.signed_by(&Point(public_key), &self.issuer)?.pem())
    }
}

struct Point<'a>(&'a [u8]);

impl PublicKeyData for Point<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}
