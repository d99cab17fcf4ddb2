//! Passes on the parts of a request that name a peer, and joins the answers.

use std::sync::Arc;

use prost::Message;
use qorum_common::{depend, error, unquoted};
use qorum_proto::{
    Caller, ChangeJobs, EncodedReply, Forwarded, Peer, Query, Reply, Request, job_action::Kind, request::Body,
};
use qorum_state::Peers;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tonic::{Code, Status};

use super::{Service, Streamed, addressing::servers, call::Replies};

const MOST_PARTS: usize = 256;

/// A job that a request names beside its operands, with no server. A peer would take it for one of its own.
fn bare_id(body: &Body) -> Option<String> {
    let settings = match body {
        Body::Submit(submit) => &submit.settings,
        Body::ChangeJobs(change) => match change.action.as_ref()?.kind.as_ref()? {
            Kind::Alter(alter) => &alter.settings,
            Kind::SwapWith(other) => return (!other.contains(['.', '@'])).then(|| other.clone()),
            _ => return None,
        },
        _ => return None,
    };
    let lists = settings.iter().filter(|setting| setting.attribute.eq_ignore_ascii_case("depend"));
    let mut named = lists
        .filter_map(|list| depend::parse(str::from_utf8(&list.value).ok()?).ok())
        .flat_map(|list| list.jobs);
    named.find(|job| job.servers == ["", ""]).map(|job| job.named.into())
}

/// Neighbouring operands that go to one server.
struct Part {
    peer: Option<Arc<Peer>>,
    first: u32,
    count: u32,
    body: Body,
}

fn parts(mut body: Body, peers: &Peers) -> Vec<Part> {
    let named: Vec<_> = servers(&body).map(|server| peers.named(server)).collect();
    let mut operands = match &mut body {
        Body::ChangeJobs(ChangeJobs { jobs: operands, .. }) | Body::Query(Query { operands, .. }) => {
            std::mem::take(operands).into_iter()
        }
        _ => Default::default(),
    };
    let mut next = 0;
    let parts = named.chunk_by(|a, b| a.map(Arc::as_ptr) == b.map(Arc::as_ptr)).map(|run| {
        let (mut body, first, count) = (body.clone(), next, run.len() as u32);
        if let Body::ChangeJobs(ChangeJobs { jobs: own, .. }) | Body::Query(Query { operands: own, .. }) =
            &mut body
        {
            own.extend(operands.by_ref().take(run.len()));
        }
        next += count;
        Part { peer: run[0].cloned(), first, count, body }
    });
    parts.take(MOST_PARTS + 1).collect()
}

impl Service {
    /// Each part has an id that follows from the request's, so a retry repeats none.
    pub(super) async fn forward(
        self: &Arc<Self>,
        caller: Caller,
        request: Request,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let view = self.handle.read().await?;
        let Request { id, age_seconds, body, .. } = request;
        let parts = parts(body.expect("it names a server"), &view.state.peers);
        let too_many = || {
            error::INVALID_REQUEST
                .because(format!("it changes servers over {MOST_PARTS} times: sort the ids"))
        };
        let unclear = parts.iter().find(|part| part.peer.is_some()).and_then(|part| bare_id(&part.body));
        let unclear = unclear.map(|id| {
            error::INVALID_REQUEST.because(format!("give {} with its server's name", unquoted(&id)))
        });
        if let Some(refusal) =
            view.state.may_call(&caller).err().or(unclear).or((parts.len() > MOST_PARTS).then(too_many))
        {
            return Ok(self.only(Reply { refusals: vec![refusal], ..Reply::default() }));
        }
        let ((replies, stream), service) = (mpsc::channel(1), Arc::clone(self));
        tokio::spawn(async move {
            let serve = async {
                let (mut rest, is_whole) = (Reply { last: true, ..Reply::default() }, parts.len() == 1);
                for part in parts {
                    let (known, operands) = (rest.refusals.len(), part.first..part.first + part.count);
                    let request = Request {
                        id: id.wrapping_add(part.first.into()),
                        age_seconds,
                        body: Some(part.body),
                        ..Request::default()
                    };
                    service.serve_part(part.peer, &caller, request, &mut rest, &replies).await?;
                    for refusal in rest.refusals[known..].iter_mut().filter(|_| !is_whole) {
                        refusal
                            .operands
                            .iter_mut()
                            .for_each(|operand| *operand = operand.saturating_add(part.first));
                        if refusal.operands.is_empty() {
                            refusal.operands.extend(operands.clone());
                        }
                    }
                }
                if !is_whole || rest.server.is_empty() {
                    rest.server = service.handle.name.to_string();
                }
                Ok(EncodedReply { reply: rest.encode_to_vec().into() })
            };
            tokio::select! {
                last = serve => drop(replies.send(last).await),
                () = replies.closed() => {}
            }
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }

    /// Rows go straight to `replies`, and all else into `rest`.
    async fn serve_part(
        self: &Arc<Self>,
        peer: Option<Arc<Peer>>,
        caller: &Caller,
        request: Request,
        rest: &mut Reply,
        replies: &Replies,
    ) -> Result<(), Status> {
        let is_listing = matches!(request.body, Some(Body::Query(_)));
        let mut answers = match peer {
            None => self.serve(caller.clone(), request).await?,
            Some(peer) => {
                let Caller { user, group, groups, root, .. } = caller.clone();
                let call = Forwarded {
                    uid: u32::from(!root),
                    user,
                    group,
                    groups,
                    request: request.encode_to_vec().into(),
                };
                match self.embassy.call(&peer, call).await {
                    Err(status) if status.code() == Code::PermissionDenied => {
                        let advice = format!("{} turns this cluster away: {}", peer.name, status.message());
                        rest.refusals.push(error::BAD_HOST.because(advice));
                        return Ok(());
                    }
                    answers => answers?,
                }
            }
        };
        let broken =
            |why: &dyn ToString| Status::aborted(format!("an answer broke off: {}", why.to_string()));
        loop {
            let encoded = answers
                .next()
                .await
                .ok_or_else(|| broken(&"it has no end"))?
                .map_err(|status| broken(&status.message()))?;
            let mut reply = Reply::decode(encoded.reply).map_err(|error| broken(&error))?;
            let is_last = std::mem::take(&mut reply.last);
            rest.refusals.append(&mut reply.refusals);
            (rest.server, rest.job) = (reply.server.clone(), reply.job.clone());
            if is_listing {
                let _ = replies.send(Ok(EncodedReply { reply: reply.encode_to_vec().into() })).await;
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
