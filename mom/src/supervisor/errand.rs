//! Reaching a path that a job names: straight, if this node shares it, or else through its host.

use std::{
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, mpsc::TryRecvError},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use qorum_common::{
    connection::Connection,
    job_id::names_server,
    transfer::{self, Wire, path_of},
};
use qorum_proto::{Consult, HostPath, call, consult, request::Body};

use super::{Supervisor, job::Job, session, waiting::in_background};
use crate::clock;

/// For a host to answer, which may be restarting.
const SUMMONS_PATIENCE: Duration = Duration::from_secs(60);
const SUMMONS_INTERVAL: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 3;
const USUAL_SHARED_PATH: &str = "/home";

/// For messages.
pub fn shown(place: &HostPath) -> String {
    let path = path_of(&place.path).display();
    if place.host.is_empty() { path.to_string() } else { format!("{}:{path}", place.host) }
}

impl Supervisor {
    /// The path on this node, if it is the one that was meant.
    pub(super) fn near(&mut self, job: &mut Job, place: &HostPath) -> Result<Option<PathBuf>> {
        let path = job.account.home.join(path_of(&place.path));
        let is_near = match &self.site.config.shared_paths {
            _ if names_server(&place.host, &self.site.node) => true,
            Some(shared) => shared.iter().any(|prefix| path.starts_with(prefix)),
            None if path.starts_with(USUAL_SHARED_PATH) => {
                let path = path.clone();
                !self.as_owner(job, move |_| crate::disk::is_on_own_disk(&path))?
            }
            None => false,
        };
        Ok(is_near.then_some(path))
    }

    /// Does `work` as the job's owner, with the host of `place` at the other end of the wire.
    pub(super) fn errand<T: Send + 'static>(
        &mut self,
        job: &mut Job,
        place: &HostPath,
        work: impl Fn(&mut Wire) -> transfer::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (work, is_near) = (Arc::new(work), self.near(job, place)?.is_some());
        let mut failure = anyhow!("it was not tried");
        for _ in 0..ATTEMPTS {
            let stream = if is_near { serve_here(job)? } else { self.summon(job, &place.host)? };
            let (work, used) = (Arc::clone(&work), stream.try_clone()?);
            let outcome = self.as_owner(job, move |progress| work(&mut Wire::new(used, &|| progress.step())));
            match outcome {
                Ok(Err(broken @ transfer::Error::Connection(_))) => failure = broken.into(),
                Ok(outcome) => {
                    job.wire = (!is_near).then(|| (place.host.clone(), stream));
                    return Ok(outcome?);
                }
                Err(stalled) => {
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                    return Err(stalled);
                }
            }
        }
        Err(failure)
    }

    /// Has the leader ask a host to call, since no port is open there.
    fn summon(&mut self, job: &mut Job, host: &str) -> Result<UnixStream> {
        if let Some((_, stream)) = job.wire.take().filter(|(last, _)| last == host) {
            return Ok(stream);
        }
        let (began, mut asking) = (clock::since_boot(), None);
        let mut next_summons = began;
        while !job.silent_hosts.iter().any(|silent| silent == host) {
            job.check_wanted()?;
            let is_answer = |call: &qorum_proto::Call, kind: &call::Kind| {
                matches!(kind, call::Kind::Errand(_)) && names_server(host, &call.host)
            };
            if let Some((_, stream)) = job.take_call(is_answer)
                && session::accept(&stream).is_ok()
            {
                return Ok(stream);
            }
            let now = clock::since_boot();
            match asking.as_ref().map(std::sync::mpsc::Receiver::try_recv) {
                _ if now >= began + SUMMONS_PATIENCE => job.silent_hosts.push(host.into()),
                Some(Ok(Some(refusal))) => bail!("{refusal}"),
                Some(Err(TryRecvError::Empty)) => {}
                _ if now < next_summons => {}
                _ => {
                    let summon = consult::Kind::Summon(consult::Summon {
                        run_number: job.run.number,
                        host: host.into(),
                    });
                    let request = Body::Consult(Consult { job: job.launch.job.clone(), kind: Some(summon) });
                    let relay = Connection::at(self.site.own_relay());
                    asking =
                        Some(in_background(move || Some(relay.ask(request).ok()?.refusals.pop()?.advice))?);
                    next_summons = now + SUMMONS_INTERVAL;
                }
            }
            self.listen(job, Some(next_summons.max(now + SUMMONS_INTERVAL / 20)));
        }
        bail!("{host} did not call within {} seconds", SUMMONS_PATIENCE.as_secs())
    }
}

/// Stands in for the host of a path that this node shares.
fn serve_here(job: &Job) -> Result<UnixStream> {
    let ((ours, theirs), account) = (UnixStream::pair()?, job.account.clone());
    thread::Builder::new().spawn(move || {
        account.owner.assume().map(|()| Wire::new(theirs, &|| Ok(())).serve(|_, _| Ok(account.home.clone())))
    })?;
    Ok(ours)
}
