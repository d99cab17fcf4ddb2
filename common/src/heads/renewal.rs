//! Gets a new certificate, for a new key that never leaves this host.

use std::{convert::Infallible, path::Path, time::Duration};

use anyhow::{Result, anyhow};
use qorum_proto::EnrolRequest;
use tokio::time;

use super::{Client, Heads, describe};
use crate::{
    clock,
    identity::{Authority, Credentials, EXPIRED, Key},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The clock may be set while it sleeps.
const LONGEST_SLEEP_SECONDS: i64 = 600;

/// Asks each head in turn, and saves the result in `dir`. A head is given the CA's key too.
pub async fn enrol(
    heads: impl IntoIterator<Item = (String, Client)>,
    old: &Credentials,
    dir: Option<&Path>,
) -> Result<Credentials> {
    let key = Key::generate()?;
    let mut faults = Vec::new();
    for (address, mut client) in heads {
        match time::timeout(
            CALL_TIMEOUT,
            client.enrol(EnrolRequest { public_key: key.public().to_vec().into() }),
        )
        .await
        {
            Ok(Ok(enrolled)) => {
                let enrolled = enrolled.into_inner();
                let new = key.certified(old.ca_pem.clone(), &enrolled.certificate_pem)?;
                let Some(dir) = dir else { return Ok(new) };
                new.save(dir)?;
                if !enrolled.authority_key_pem.is_empty() {
                    Authority::from_pem(
                        new.certificate.cluster,
                        &(new.ca_pem.clone() + &enrolled.authority_key_pem),
                    )?
                    .save(dir)?;
                }
                return Ok(new);
            }
            Ok(Err(status)) => faults.push(format!("{address}: {}", describe(&status))),
            Err(_) => faults.push(format!("{address}: no answer")),
        }
    }
    Err(anyhow!("no head issued a certificate: {}", faults.join("; ")))
}

impl Heads {
    pub(super) async fn keep_certified(&self) -> Infallible {
        loop {
            let old = self.credentials();
            // A head's own certificate follows a lifetime that has been shortened since.
            let by_configuration =
                old.certificate.issued + self.config.server.certificate_lifetime.as_secs() as i64 / 2;
            let mut wait = old.certificate.renew_at().min(by_configuration) - clock::now();
            if wait <= 0 {
                let Err(error) = self.renew(&old).await else { continue };
                tracing::warn!("cannot renew this host's certificate: {error:#}");
                wait = (old.certificate.expires - old.certificate.issued) / 50;
            }
            time::sleep(Duration::from_secs(wait.clamp(1, LONGEST_SLEEP_SECONDS) as u64)).await;
        }
    }

    async fn renew(&self, old: &Credentials) -> Result<()> {
        let dir = self.config.tls_dir();
        let new = match Authority::load(&dir, old)? {
            // A head needs no other's help, even if it was off until its certificate expired.
            Some(authority) => {
                let terms = authority.terms(
                    old.certificate.identity.clone(),
                    old.certificate.generation,
                    self.config.server.certificate_lifetime,
                );
                authority.issue(&terms).and_then(|new| new.save(&dir).map(|()| new))?
            }
            None => {
                anyhow::ensure!(!old.certificate.has_expired(), EXPIRED);
                let contacts = self.known.borrow().contacts.clone();
                enrol(
                    contacts.into_iter().map(|(address, contact)| (address.to_string(), contact.client)),
                    old,
                    Some(&dir),
                )
                .await?
            }
        };
        let is_due_again = new.certificate.renew_at() <= clock::now();
        let mut redialled = Ok(());
        self.known.send_modify(|known| redialled = known.redial(&new));
        self.credentials.send_replace(new);
        tracing::info!("renewed this host's certificate");
        anyhow::ensure!(
            !is_due_again,
            "the new one is old already: this host's clock is far ahead of the head's"
        );
        redialled
    }
}
