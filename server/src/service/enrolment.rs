//! How hosts get certificates, and how heads become members.

use std::time::Duration;

use qorum_common::{
    config,
    identity::{Certificate, Identity, Role},
};
use qorum_proto::{Ask, EnlistRequest, Enlisted, EnrolRequest, Enrolled, Member, ask};
use qorum_state::Answer;
use tonic::Status;

use super::Service;
use crate::digest;

/// A peer does not renew its certificate, which is good until it is revoked.
const PEER_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

impl Service {
    /// The new certificate says what the old one or the invitation did, for longer.
    pub(super) fn enrol(&self, old: Certificate, request: EnrolRequest) -> Result<Enrolled, Status> {
        let authority = self
            .authority
            .as_ref()
            .ok_or_else(|| Status::unavailable("this server does not hold the CA's key"))?;
        tracing::info!(host = old.identity.host, role = %old.identity.role, old.is_invitation, "issuing a certificate");
        let authority_key_pem =
            if old.identity.role == Role::Head { authority.key_pem() } else { String::new() };
        let lifetime =
            if old.identity.role == Role::Peer { PEER_LIFETIME } else { self.config.certificate_lifetime };
        let new = authority.terms(old.identity, old.generation, lifetime);
        let certificate_pem = authority
            .sign(&new, &request.public_key)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        Ok(Enrolled { certificate_pem, authority_key_pem })
    }

    pub(super) async fn enlist(
        &self,
        Identity { role, host }: Identity,
        request: EnlistRequest,
    ) -> Result<Enlisted, Status> {
        self.check_address(&host, &request.address).await?;
        let key = digest(&[&request.id.to_be_bytes(), &b"\0"[..], host.as_bytes()]).into();
        let member = Member {
            name: host.clone(),
            address: request.address,
            witness: role == Role::Witness,
            ..Member::default()
        };
        let answer =
            self.handle.ask(Ask { key, kind: Some(ask::Kind::Enlist(member)), ..Ask::default() }).await?;
        if let Answer::Done(refusals) = answer
            && let Some(refusal) = refusals.first()
        {
            return Err(Status::failed_precondition(&refusal.advice));
        }
        let cluster = (*self.handle.read().await?.state.cluster).clone();
        let member = cluster
            .member_named(&host)
            .ok_or_else(|| Status::failed_precondition("it was removed again at once"))?
            .id;
        Ok(Enlisted { member, cluster: Some(cluster) })
    }

    /// Every host will dial it. An empty one is left to each host's configuration.
    async fn check_address(&self, host: &str, address: &str) -> Result<(), Status> {
        if address.is_empty() {
            return Ok(());
        }
        config::port_of(address).map_err(|error| Status::failed_precondition(error.to_string()))?;
        let view = self.handle.read().await?;
        let mut members = view.state.cluster.members.iter();
        match members.find(|other| other.address == address && other.name != host) {
            Some(other) => {
                Err(Status::failed_precondition(format!("{address} is the address of {}", other.name)))
            }
            None => Ok(()),
        }
    }
}
