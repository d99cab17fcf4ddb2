//! Who a host is: its certificate, its credentials, and the cluster's authority that issues them.

mod authority;
mod credentials;

use std::{fmt, str::FromStr};

use rustls_pki_types::CertificateDer;

pub use authority::Authority;
pub use credentials::{Credentials, Key, provider};

use crate::{BadValue, clock};

/// Only the certificates of Raft members carry this name, so no other host can pose as a head.
const HEAD_DNS_NAME: &str = "head.qorum.invalid";
/// Likewise for nodes. Which node it is, the caller reads from the certificate.
pub const NODE_DNS_NAME: &str = "node.qorum.invalid";
/// For the user of a host that the heads no longer accept.
pub const EXPIRED: &str = "this host's certificate has expired: it needs `qorum join` with a new token";
const SCHEME: &str = "qorum://";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Head,
    Witness,
    Node,
    Login,
    /// Another cluster.
    Peer,
}

impl Role {
    const WORDS: [(Self, &str); 5] = [
        (Self::Head, "head"),
        (Self::Witness, "witness"),
        (Self::Node, "node"),
        (Self::Login, "login"),
        (Self::Peer, "peer"),
    ];

    pub fn speaks_raft(self) -> bool {
        matches!(self, Self::Head | Self::Witness)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::WORDS.iter().find(|(role, _)| role == self).map_or("", |(_, word)| word))
    }
}

impl FromStr for Role {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let found = Self::WORDS.iter().find(|(_, word)| word.eq_ignore_ascii_case(text));
        found
            .map(|(role, _)| *role)
            .ok_or_else(|| BadValue::new(text, "a role", "give head, witness, node, login or peer"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    pub host: String,
}

/// What a certificate says, in one URI: `qorum://CLUSTER/host/ROLE/NAME/GENERATION/ISSUED/EXPIRES`, with
/// `invitation` in place of `host` for one that is good only for enrolling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub cluster: u64,
    pub is_invitation: bool,
    pub identity: Identity,
    /// Revoking a host refuses all of its earlier generations.
    pub generation: u32,
    /// Seconds since 1970.
    pub issued: i64,
    pub expires: i64,
}

impl Certificate {
    /// Whether to believe it is for the TLS handshake to decide.
    pub fn of(der: &CertificateDer) -> Option<Self> {
        let certificate = webpki::EndEntityCert::try_from(der).ok()?;
        let parts: Vec<&str> =
            certificate.valid_uri_names().find_map(|uri| uri.strip_prefix(SCHEME))?.split('/').collect();
        let [cluster, purpose, role, host, generation, issued, expires, ..] = parts[..] else { return None };
        Some(Self {
            cluster: u64::from_str_radix(cluster, 16).ok()?,
            is_invitation: purpose != "host",
            identity: Identity { role: role.parse().ok()?, host: host.into() },
            generation: generation.parse().ok()?,
            issued: issued.parse().ok()?,
            expires: expires.parse().ok()?,
        })
    }

    fn uri(&self) -> String {
        let Self { cluster, is_invitation, identity: Identity { role, host }, generation, issued, expires } =
            self;
        let purpose = if *is_invitation { "invitation" } else { "host" };
        format!("{SCHEME}{cluster:016x}/{purpose}/{role}/{host}/{generation}/{issued}/{expires}")
    }

    pub fn has_expired(&self) -> bool {
        self.expires < clock::now()
    }

    pub fn renew_at(&self) -> i64 {
        self.issued + (self.expires - self.issued) / 2
    }

    pub fn overdue_at(&self) -> i64 {
        self.expires - (self.expires - self.issued) / 4
    }
}
