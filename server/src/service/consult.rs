//! What nodes ask of the leader about a job's files, which never pass through here themselves.

use qorum_common::{
    attribute::job,
    error,
    identity::Role,
    job_id::{JobId, JobRef, names_server},
};
use qorum_proto::{Announcement, Caller, Consult, HostPath, Refusal, Ticket, consult};
use qorum_state::{Job, State};

use super::Service;
use crate::orders;

impl Service {
    pub(super) fn consult(&self, state: &State, caller: &Caller, consult: Consult) -> Result<(), Refusal> {
        let named = JobRef::parse(&consult.job).map_err(|bad| error::UNKNOWN_JOB.because(bad))?;
        if !caller.on_node {
            return Err(error::UNAUTHORIZED.because("only a node asks this"));
        }
        let job = state
            .jobs
            .get(JobId { sequence: named.sequence, index: named.subjobs.as_ref().map(|named| named.at(0)) });
        match (consult.kind.ok_or(error::UNSUPPORTED)?, job) {
            (consult::Kind::Discard(_), _) if !named.is_on(state.name()) => {
                Err(error::other_server(named.server, state.name()))
            }
            (consult::Kind::Discard(_), None) => Ok(()),
            (consult::Kind::Discard(_), Some(_)) => Err(error::BAD_STATE.because("the job is not finished")),
            (consult::Kind::Summon(summon), Some(job)) if may_summon(caller, job, summon.run_number) => {
                self.summon(state, job, &summon.host)
            }
            (consult::Kind::Summon(_), _) => {
                Err(error::BAD_STATE.because("the job has been deleted, or is being run again"))
            }
        }
    }

    /// Besides the host that a job came from, only login hosts act for its owner, and then never for root.
    fn summon(&self, state: &State, job: &Job, host: &str) -> Result<(), Refusal> {
        let submit_host = job.attributes.text(job::SUBMIT_HOST).unwrap_or_default();
        if job.attributes.get(job::HOPS).is_some() {
            return Err(error::UNAUTHORIZED
                .because("the job came from a peer, and the path is not one that this node shares"));
        }
        let watchers = self.watchers.lock().expect("no holder panics");
        let watcher = if names_server(host, submit_host) {
            // If it is away for now, the node asks again.
            let Some(watcher) = watchers.get(submit_host) else { return Ok(()) };
            watcher
        } else {
            let logins =
                watchers.iter().filter(|(_, watcher)| watcher.certificate.identity.role == Role::Login);
            let mut named = logins.filter(|(name, _)| names_server(host, name) && &*job.class.user != "root");
            let advice = || format!("{host} is neither the host that the job came from nor a login host");
            named.next().ok_or_else(|| error::UNAUTHORIZED.because(advice()))?.1
        };
        let files = orders::files(job);
        let there = |paths: &mut dyn Iterator<Item = Option<HostPath>>| {
            paths.flatten().filter(|path| path.host == host).map(|path| path.path).collect()
        };
        let outputs = [files.output, files.errors].into_iter().flatten().map(|output| output.destination);
        let node = job.first_node().and_then(|first| state.nodes.get(first)).expect("the job is running");
        let ticket = Ticket {
            job: job.id.text(false, state.name()),
            run_number: job.run_count,
            user: job.class.user.to_string(),
            node: node.name.to_string(),
            address: node.facts.as_ref().map(|facts| facts.address.clone()).unwrap_or_default(),
            readable: there(&mut files.stage_in.into_iter().map(|item| item.remote)),
            writable: there(&mut outputs.chain(files.stage_out.into_iter().map(|item| item.remote))),
        };
        let _ = watcher.tickets.try_send(Announcement { ticket: Some(ticket), ..Announcement::default() });
        Ok(())
    }
}

fn may_summon(caller: &Caller, job: &Job, run_number: u32) -> bool {
    let is_current =
        job.run_count == run_number && job.execution.as_ref().is_some_and(|run| !run.is_superseded);
    is_current
        && job.first_node().is_some_and(|first| **first == *caller.host)
        && (caller.root || caller.user == *job.class.user)
}
