//! `qorum report` and `qextend info`.

use std::sync::Arc;

use prost::Message;
use qorum_common::{clock, error};
use qorum_proto::{Caller, EncodedReply, Reply, Report};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{Service, Streamed, administer::refused};
use crate::accounting::report;

impl Service {
    pub(super) async fn quota(&self, caller: &Caller, user: &str) -> Result<Reply, Status> {
        let (state, user) =
            (&self.handle.read().await?.state, if user.is_empty() { &caller.user } else { user });
        Ok(match state.may_call(caller) {
            Ok(()) if state.shows(caller, user) => {
                Reply { quota: Some(state.quota(user, clock::now())), ..Reply::default() }
            }
            Ok(()) => refused(error::UNAUTHORIZED.because("this server shows users only their own jobs")),
            Err(refusal) => refused(refusal),
        })
    }

    pub(super) async fn report(
        self: &Arc<Self>,
        caller: Caller,
        wanted: Report,
    ) -> Result<Streamed<EncodedReply>, Status> {
        let share = self.shares.listing(&caller.user).await;
        let view = self.handle.read().await?;
        let is_known = report::SUBJECTS.contains(&wanted.by.as_str());
        let subject = is_known.then_some(()).ok_or_else(|| {
            error::INVALID_REQUEST.because(format!("sum by {}", report::SUBJECTS.join(" or ")))
        });
        if let Err(refusal) = view.state.may_call(&caller).and(subject) {
            return Ok(self.only(refused(refusal)));
        }
        let ((replies, stream), service) = (mpsc::channel(1), Arc::clone(self));
        tokio::task::spawn_blocking(move || {
            let send = |reply: Reply| {
                replies.blocking_send(Ok(EncodedReply { reply: reply.encode_to_vec().into() })).is_ok()
            };
            let only = (!view.state.shows(&caller, "")).then_some(caller.user.as_str());
            let sums = report::sum(&service.disk.store.books, view.position.index, &wanted, only, || {
                send(Reply::default())
            });
            let unreadable =
                |cause| refused(error::SYSTEM.naming("the server cannot read its accounting files", cause));
            send(Reply {
                last: true,
                ..sums.map_or_else(unreadable, |sums| Reply { sums, ..Reply::default() })
            });
            drop(share);
        });
        Ok(Box::pin(ReceiverStream::new(stream)))
    }
}
