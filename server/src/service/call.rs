//! A command's request: says who is calling, checks its size, and passes it to the core or to a listing.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;
use qorum_common::{
    attribute::server,
    error,
    identity::{Identity, Role},
    job_id::{JobId, JobRef, names_server},
    size::Size,
};
use qorum_proto::{
    Admission, Arrival, Ask, Blob, Caller, ChangeJobs, EncodedReply, Forwarded, Query, Refusal, Reply,
    Request, Submission, Submit, administer, admission::Verdict, ask, job_action, request::Body, viewing,
};
use qorum_state::Answer;
use tokio::{sync::mpsc, time};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{Service, Streamed, addressing, bounds::within_limits};
use crate::{
    digest,
    head::{Input, Standing, Unavailable},
    listing,
};

/// Pages of a listing that may wait for a slow reader.
const QUEUED_PAGES: usize = 2;
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);
/// New jobs wait while this much history is still to be written.
const STORE_BACKLOG_BYTES: u64 = 1 << 30;

pub type Replies = mpsc::Sender<Result<EncodedReply, Status>>;

impl Service {
    pub(super) async fn call(
        self: &Arc<Self>,
        relay: Identity,
        forwarded: Forwarded,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let Forwarded { uid, user, group, groups, request } = forwarded;
        let mut request = super::metered::decode(request)?;
        let from_peer = relay.role == Role::Peer;
        let administrator = (uid == 0 && relay.role == Role::Head)
            || (!from_peer && self.config.names_administrator(&user, &relay.host));
        let mut caller = Caller {
            groups,
            user,
            group,
            host: relay.host,
            root: uid == 0,
            administrator,
            on_node: relay.role == Role::Node,
            from_peer,
        };
        tracing::debug!(user = caller.user, host = caller.host, id = request.id, "a request");
        match &request.body {
            // A peer's root may look, as anyone may.
            Some(Body::Query(_)) if from_peer && caller.is_root() => {
                (caller.user, caller.root) = ("nobody".into(), false)
            }
            Some(Body::Query(_) | Body::Submit(_) | Body::ChangeJobs(_) | Body::Arrival(_)) if from_peer => {}
            _ if from_peer => {
                return Err(Status::permission_denied(
                    "a peer may only submit and change jobs, and make listings",
                ));
            }
            Some(body) if addressing::names_another(body, &request.default_server, &self.handle.name) => {
                let state = &self.handle.read().await?.state;
                let address = |body| addressing::address(body, &request.default_server, state, &caller.host);
                match request.body.take().map(|body| within_limits(body).and_then(address)).transpose() {
                    Ok(body) => request.body = body,
                    Err(refusal) => {
                        return Ok(self.only(Reply { refusals: vec![refusal], ..Reply::default() }));
                    }
                }
                if request.body.as_ref().is_some_and(|body| addressing::names_another(body, "", state.name()))
                {
                    return self.forward(caller, request).await;
                }
            }
            _ => {}
        }
        self.serve(caller, request).await
    }

    /// A request for this server.
    pub(super) async fn serve(
        self: &Arc<Self>,
        mut caller: Caller,
        request: Request,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let (body, waybill) = match request.body {
            Some(Body::Arrival(Arrival { waybill, submit })) if caller.from_peer => {
                (submit.map(Body::Submit), waybill)
            }
            body => (body, None),
        };
        let kind = match body.ok_or_else(|| Refusal::from(error::UNSUPPORTED)).and_then(within_limits) {
            Ok(Body::Query(query)) => return Ok(self.query(caller, query)),
            Ok(Body::Administer(order)) => match order.kind {
                Some(administer::Kind::Status(_)) => {
                    return self.status().await.map(|reply| self.only(reply));
                }
                Some(administer::Kind::Backup(_)) => return self.backup(&caller).await,
                Some(administer::Kind::HandOver(to)) => {
                    return self.hand_over(&caller, &to).await.map(|reply| self.only(reply));
                }
                Some(administer::Kind::Remove(host)) => Ok(ask::Kind::Remove(host)),
                Some(administer::Kind::Revoke(host)) => Ok(ask::Kind::Revoke(host)),
                Some(administer::Kind::Terminate(_)) => {
                    return self.terminate(&caller).await.map(|reply| self.only(reply));
                }
                Some(administer::Kind::AddPeer(peer)) => Ok(ask::Kind::AddPeer(peer)),
                Some(administer::Kind::RemovePeer(peer)) => Ok(ask::Kind::RemovePeer(peer)),
                None => Err(error::UNSUPPORTED.into()),
            },
            Ok(Body::Arrival(_)) => Err(error::UNSUPPORTED.into()),
            Ok(Body::Report(report)) => return self.report(caller, report).await,
            Ok(Body::QuotaOf(user)) => return self.quota(&caller, &user).await.map(|reply| self.only(reply)),
            Ok(Body::Consult(consult)) => {
                let refusal = self.consult(&self.handle.read().await?.state, &caller, consult).err();
                return Ok(self.only(Reply { refusals: refusal.into_iter().collect(), ..Reply::default() }));
            }
            // No `qsub` is there to add this server's default arguments to an arrival.
            Ok(Body::Submit(submit) | Body::Trial(submit))
                if waybill.is_none()
                    && let Some(refusal) = self.lacking_defaults(&submit) =>
            {
                Err(refusal)
            }
            Ok(Body::Submit(submit)) => self.submission(submit, request.age_seconds)?,
            Ok(Body::Trial(submit)) => return self.try_out(caller, submit).await,
            Ok(Body::Inquiry(inquiry)) => return self.inquire(caller, inquiry).await,
            Ok(Body::Viewing(viewing)) => match viewing.kind {
                Some(viewing::Kind::Link(_)) => {
                    return self.link_for(&caller).await.map(|reply| self.only(reply));
                }
                Some(viewing::Kind::ListTokens(_)) => {
                    return self.tokens(&caller).await.map(|reply| self.only(reply));
                }
                Some(viewing::Kind::AddToken(token)) => super::viewing::without_text(token),
                Some(viewing::Kind::RevokeToken(named)) => Ok(ask::Kind::RevokeToken(named)),
                None => Err(error::UNSUPPORTED.into()),
            },
            Ok(Body::Reserve(reserve)) => Ok(ask::Kind::Reserve(reserve)),
            Ok(Body::Cancel(id)) => Ok(ask::Kind::Cancel(id)),
            Ok(Body::ChangeJobs(change)) => {
                Ok(ask::Kind::ChangeJobs(ChangeJobs { precursors: Vec::new(), ..change }))
            }
            Ok(Body::Manage(manage)) => Ok(ask::Kind::Manage(manage)),
            Err(refusal) => Err(refusal),
        };
        let mut reply = Reply::default();
        let kind = match kind {
            Ok(kind) => self.prepared(&mut caller, kind).await?,
            refused => refused,
        };
        let admission = |verdict| {
            Ok(ask::Kind::Admission(Admission { waybill: waybill.clone(), verdict: Some(verdict) }))
        };
        let kind = match kind {
            Ok(ask::Kind::Submission(job)) if waybill.is_some() => admission(Verdict::Submission(job)),
            Err(refusal) if waybill.is_some() => admission(Verdict::Refusal(refusal)),
            kind => kind,
        };
        match kind {
            Ok(kind) => {
                let key = digest(&[&request.id.to_be_bytes(), caller.user.as_bytes()]).into();
                self.change(
                    Ask { key, age_seconds: request.age_seconds, caller: Some(caller), kind: Some(kind) },
                    &mut reply,
                )
                .await?;
            }
            Err(refusal) => reply.refusals.push(refusal),
        }
        Ok(self.only(reply))
    }

    /// Does what needs more than the state, short of history.
    pub(super) async fn prepared(
        &self,
        caller: &mut Caller,
        mut kind: ask::Kind,
    ) -> Result<Result<ask::Kind, Refusal>, Status> {
        let (attributes, leading) = {
            let standing = self.handle.standing.borrow();
            (standing.attributes.clone(), standing.leading)
        };
        if !leading {
            return Err(Unavailable { knows_leader: false, may_take_effect: false }.into());
        }
        if let Err(refusal) = self.filter.apply(&attributes, caller, &mut kind).await {
            return Ok(Err(refusal));
        }
        match &mut kind {
            ask::Kind::Submission(_) | ask::Kind::Reserve(_) => {}
            ask::Kind::ChangeJobs(ChangeJobs { jobs, action: Some(action), .. }) => match &mut action.kind {
                Some(job_action::Kind::Destination(_) | job_action::Kind::SwapWith(_)) => {}
                Some(job_action::Kind::Run(run)) => {
                    super::placing::fill(&*self.handle.read().await?, jobs.first(), run)
                }
                _ => caller.groups.clear(),
            },
            _ => caller.groups.clear(),
        }
        Ok(Ok(kind))
    }

    /// An answer in one reply.
    pub(super) fn only(&self, reply: Reply) -> Streamed<EncodedReply> {
        let reply = Reply { server: self.handle.name.to_string(), last: true, ..reply };
        Box::pin(tokio_stream::once(Ok(EncodedReply { reply: reply.encode_to_vec().into() })))
    }

    fn lacking_defaults(&self, submit: &Submit) -> Option<Refusal> {
        let standing = self.handle.standing.borrow();
        let wanted = standing.attributes.text(server::DEFAULT_QSUB_ARGUMENTS);
        wanted.filter(|wanted| *wanted != submit.defaults).map(|wanted| error::LACKS_DEFAULTS.because(wanted))
    }

    pub(super) fn submission(
        &self,
        submit: Submit,
        age_seconds: u32,
    ) -> Result<Result<ask::Kind, Refusal>, Unavailable> {
        let Submit { destination, settings, program, environment, workdir, .. } = submit;
        let program = Bytes::from(program.unwrap_or_default().encode_to_vec());
        let Standing { leading, could_hand_over, majority_lacks_room, .. } = *self.handle.standing.borrow();
        let space = &self.disk.space;
        let backlog = self.disk.store.backlog_bytes();
        let is_busy = backlog > STORE_BACKLOG_BYTES;
        let is_full = !space.has_room_for_job((program.len() + environment.len()) as u64 + backlog / 2);
        if !leading
            || is_busy
            || (is_full && !majority_lacks_room && could_hand_over && !space.has_room_for_job(0))
        {
            return Err(Unavailable { knows_leader: leading, may_take_effect: false });
        }
        if is_full || majority_lacks_room {
            let [free, reserve] =
                [space.free_bytes(), space.reserve_bytes].map(|bytes| Size::from_bytes(bytes >> 20 << 20));
            let cause = match is_full {
                true => format!("{} has {free} free and keeps {reserve} in reserve", self.host),
                false => "most servers are short of disk, as `qorum status` shows".into(),
            };
            let retried = if age_seconds > 0 { "; an earlier attempt may have been accepted" } else { "" };
            let advice = format!("{cause}; qdel still works{retried}");
            return Ok(Err(error::SYSTEM.naming("no space left for new jobs on the server's disk", advice)));
        }
        let blob = |content: Bytes| Some(Blob { digest: digest(&[&content]).into(), content });
        let (program, environment) = (blob(program), blob(environment));
        Ok(Ok(ask::Kind::Submission(Submission {
            destination,
            settings,
            workdir,
            program,
            environment,
            precursors: Vec::new(),
        })))
    }

    async fn change(&self, ask: Ask, reply: &mut Reply) -> Result<(), Status> {
        let (jobs, action) = match &ask.kind {
            Some(ask::Kind::Reserve(_)) => return self.reserve(ask, reply).await,
            Some(ask::Kind::ChangeJobs(change)) => {
                (change.jobs.clone(), change.action.as_ref().and_then(|action| action.kind.as_ref()))
            }
            _ => (Vec::new(), None),
        };
        let is_elsewhere = |queue: &str| {
            queue.split_once('@').is_some_and(|(_, server)| !names_server(server, &self.handle.name))
        };
        let is_leaving = matches!(action, Some(job_action::Kind::Destination(queue)) if is_elsewhere(queue));
        let jobs = Arc::new(jobs);
        match self.ask_knowing_history(ask).await? {
            Answer::Submitted { sequence, is_array } => {
                reply.job = JobId::whole(sequence).text(is_array, &self.handle.name)
            }
            Answer::Done(refusals) if refusals.iter().any(listing::is_of_unknown_operand) => {
                let uncertain = |why| Unavailable { may_take_effect: true, ..why };
                let (view, disk) = (self.handle.read().await.map_err(uncertain)?, Arc::clone(&self.disk));
                let jobs = Arc::clone(&jobs);
                let refine =
                    move || listing::tell_finished_from_unknown(&view.state, &disk.store, &jobs, &refusals);
                reply.refusals = blocking(refine).await?;
            }
            Answer::Done(refusals) => reply.refusals = refusals.to_vec(),
        }
        if is_leaving { self.await_moves(&jobs, reply).await } else { Ok(()) }
    }

    /// It looks again as long as a job that it names finishes between the look and the change.
    async fn ask_knowing_history(&self, mut ask: Ask) -> Result<Answer, Status> {
        let Some(named) = ask.kind.as_ref().and_then(listing::Named::by).map(Arc::new) else {
            return Ok(self.handle.ask(ask).await?);
        };
        loop {
            let (view, disk, named) = (self.handle.read().await?, Arc::clone(&self.disk), Arc::clone(&named));
            let found = blocking(move || named.look_up(&view.state, &disk.store)).await?;
            match &mut ask.kind {
                Some(ask::Kind::Submission(job)) => job.precursors = found,
                Some(ask::Kind::ChangeJobs(change)) => change.precursors = found,
                _ => {}
            }
            match self.handle.ask(ask.clone()).await? {
                Answer::Done(refusals) if refusals.iter().any(|it| it.code == error::OVERTAKEN.code) => {}
                answer => return Ok(answer),
            }
        }
    }

    fn query(self: &Arc<Self>, caller: Caller, query: Query) -> Streamed<EncodedReply> {
        let (replies, stream) = mpsc::channel(QUEUED_PAGES);
        let service = Arc::clone(self);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                listed = service.list(caller, query, replies.clone()) => {
                    if let Err(why) = listed {
                        let _ = replies.send(Err(why.into())).await;
                    }
                }
                () = replies.closed() => {}
            }
        });
        Box::pin(ReceiverStream::new(stream))
    }

    async fn list(
        self: Arc<Self>,
        caller: Caller,
        query: Query,
        replies: Replies,
    ) -> Result<(), Unavailable> {
        let awaited = query
            .operands
            .first()
            .filter(|_| query.await_end || query.await_start)
            .and_then(|job| JobRef::parse(job).ok());
        if let Some(job) = awaited.map(|job| JobId::whole(job.sequence)) {
            loop {
                let woken = self.handle.wake_at_end(job);
                match self.handle.read().await?.state.jobs.get(job) {
                    None => break,
                    Some(live) if query.await_start && live.execution.is_some() => break,
                    Some(live) if query.await_start && *live.class.user == *caller.user => {
                        self.handle.send(Input::Attended(job))
                    }
                    Some(_) => {}
                }
                let _ = replies.send(Ok(EncodedReply::default())).await;
                let _ = time::timeout(SIGN_OF_LIFE, woken).await;
            }
        }
        let share = self.shares.listing(&caller.user).await;
        let view = self.handle.read().await?;
        tokio::task::spawn_blocking(move || {
            let send = |reply| replies.blocking_send(Ok(EncodedReply { reply })).is_ok();
            listing::answer(&view, &self.disk.store, &self.host, &caller, &query, send);
            drop(share);
        });
        Ok(())
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Status> {
    let done = tokio::task::spawn_blocking(work).await.map_err(anyhow::Error::from).flatten();
    done.map_err(|error| Status::internal(error.to_string()))
}
