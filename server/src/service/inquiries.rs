//! Questions to the scheduler, answered from a view, away from the core.

use std::sync::Arc;

use prost::Message;
use qorum_common::{
    attribute::server,
    clock, error,
    job_id::{JobId, JobRef},
};
use qorum_proto::{Caller, EncodedReply, Findings, Inquiry, Refusal, Reply, Submit, ask, inquiry::Kind};
use qorum_scheduler::{Roll, Scene};
use qorum_state::{Entity, Job, State};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{Service, Streamed, administer::refused, call::blocking};
use crate::{disk::Store, listing};

const JOBS_IN_A_PAGE: usize = 512;

impl Service {
    pub(super) async fn inquire(
        self: &Arc<Self>,
        caller: Caller,
        inquiry: Inquiry,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let share = self.shares.listing(&caller.user).await;
        let (view, service) = (self.handle.read().await?, Arc::clone(self));
        let (replies, stream) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let send = |reply: Reply| {
                let reply = Reply { server: view.state.name().into(), ..reply };
                replies.blocking_send(Ok(EncodedReply { reply: reply.encode_to_vec().into() })).is_ok()
            };
            let page = |findings| Reply { findings: Some(findings), ..Reply::default() };
            let scene = view.scene(clock::now());
            let last = answer(scene, &service.disk.store, &caller, inquiry, |findings| send(page(findings)));
            send(Reply { last: true, ..last.map_or_else(refused, page) });
            drop(share);
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }

    /// `qsub --test-only`. The job goes through the site's filter like any other.
    pub(super) async fn try_out(
        self: &Arc<Self>,
        mut caller: Caller,
        submit: Submit,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let prepared = match self.submission(submit, 0)? {
            Ok(kind) => self.prepared(&mut caller, kind).await?,
            refused => refused,
        };
        let share = self.shares.listing(&caller.user).await;
        let (view, disk) = (self.handle.read().await?, Arc::clone(&self.disk));
        let tried = blocking(move || {
            let named = prepared.as_ref().ok().and_then(listing::Named::by);
            let precursors = named.map(|named| named.look_up(&view.state, &disk.store)).transpose()?;
            let scene = view.scene(clock::now());
            Ok(prepared.and_then(|kind| {
                let ask::Kind::Submission(mut job) = kind else {
                    unreachable!("a filter changes only settings")
                };
                job.precursors = precursors.unwrap_or_default();
                Ok(Findings { jobs: vec![scene.try_out(caller, job)?], ..scene.findings() })
            }))
        });
        let reply = tried.await?.map_or_else(refused, |it| Reply { findings: Some(it), ..Reply::default() });
        drop(share);
        Ok(self.only(reply))
    }
}

/// Gives the last page, and sends any before it.
pub fn answer(
    scene: Scene,
    store: &Store,
    caller: &Caller,
    inquiry: Inquiry,
    send: impl Fn(Findings) -> bool,
) -> Result<Findings, Refusal> {
    let (state, mut findings) = (scene.state, scene.findings());
    state.may_call(caller)?;
    let sees_all = state.shows(caller, "");
    let shows = |user: &str| sees_all || user == caller.user;
    match inquiry.kind.ok_or(error::UNSUPPORTED)? {
        Kind::Job(asked) => {
            let job = find(state, store, &asked.id)?;
            if !shows(&job.class.user) {
                return Err(error::UNAUTHORIZED.because("this server shows users only their own jobs"));
            }
            findings.jobs.push(scene.examine(&job, asked.in_depth));
        }
        Kind::Roll(wanted) => Roll::new(scene).call(&wanted, shows, |job| {
            findings.jobs.push(job);
            findings.jobs.len() < JOBS_IN_A_PAGE
                || send(Findings { jobs: std::mem::take(&mut findings.jobs), ..findings.clone() })
        }),
        Kind::Shares(_) => {
            let is_shown = |entity: &Entity| sees_all || matches!(entity, Entity::User(user) if shows(user));
            findings.fairshare = Some(scene.shares(is_shown));
        }
        Kind::GapsIn(named) => {
            let name = match state.queue_in(&named)? {
                "" => state
                    .attributes
                    .text(server::DEFAULT_QUEUE)
                    .ok_or_else(|| error::NO_DEFAULT_QUEUE.because("name a queue with -q"))?,
                name => name,
            };
            let (queue, _) = state.queues.get_key_value(name).ok_or_else(|| state.unknown_queue(name))?;
            findings.gaps = scene.gaps(queue);
        }
    }
    Ok(findings)
}

/// A live job or array, or one subjob.
fn find(state: &State, store: &Store, id: &str) -> Result<Job, Refusal> {
    let named = JobRef::parse(id).map_err(|bad| error::UNKNOWN_JOB.because(bad))?;
    if !named.is_on(state.name()) || named.subjobs.as_ref().is_some_and(|subjobs| subjobs.count() > 1) {
        return Err(error::INVALID_REQUEST.because(format!("name one job or subjob of {}", state.name())));
    }
    let whole = JobId { sequence: named.sequence, index: named.subjobs.map(|subjobs| subjobs.at(0)) };
    let job = state.jobs.get(whole).map(|job| Job::clone(job)).or_else(|| Some(state.candidate(whole)?.0));
    job.ok_or_else(|| {
        let unknown = Refusal { operands: vec![0], ..error::UNKNOWN_JOB.into() };
        let told =
            listing::tell_finished_from_unknown(state, store, &[id.into()], std::slice::from_ref(&unknown));
        told.ok().and_then(|mut refusals| refusals.pop()).unwrap_or(unknown)
    })
}
