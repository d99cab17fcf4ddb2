//! One long stream to the leader for the small changes of every command on this host. Opening a call for
//! each would cost as much as all else that the relay and the head do for a `qsub`.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use prost::Message;
use qorum_common::heads::{Attempt, Client};
use qorum_proto::{Change, Forwarded, Request, changed::Outcome, request::Body};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

/// A larger request would hold up those behind it.
const LARGEST_BYTES: usize = 32 << 10;

type Waiting = HashMap<u64, oneshot::Sender<Result<Bytes, Status>>>;

#[derive(Default)]
pub struct Changes(Mutex<Option<Stream>>);

struct Stream {
    to: Attempt,
    /// Each user's share of the relay bounds this.
    requests: mpsc::UnboundedSender<Change>,
    /// None once the stream has ended.
    waiting: Arc<Mutex<Option<Waiting>>>,
    tags: u64,
}

/// Whether a request is small, and has its whole answer in one reply.
pub fn suits(request: &Bytes) -> bool {
    request.len() <= LARGEST_BYTES
        && Request::decode(request.clone()).is_ok_and(|request| {
            matches!(
                request.body,
                Some(Body::Submit(_) | Body::ChangeJobs(_) | Body::Manage(_) | Body::Cancel(_))
            )
        })
}

impl Changes {
    /// Gives the encoded reply.
    pub async fn ask(&self, head: Client, to: &Attempt, forwarded: Forwarded) -> Result<Bytes, Status> {
        let (answering, answer) = oneshot::channel();
        {
            let mut current = self.0.lock().expect("no holder panics");
            current.take_if(|stream| {
                stream.to != *to || stream.waiting.lock().expect("no holder panics").is_none()
            });
            let stream = current.get_or_insert_with(|| Stream::open(head, to.clone()));
            stream.tags += 1;
            if let Some(waiting) = &mut *stream.waiting.lock().expect("no holder panics") {
                waiting.insert(stream.tags, answering);
                let _ = stream.requests.send(Change { tag: stream.tags, forwarded: Some(forwarded) });
            }
        }
        answer.await.unwrap_or_else(|_| Err(Status::aborted("the connection to the leader broke")))
    }
}

impl Stream {
    fn open(mut head: Client, to: Attempt) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        let stream = Self { to, requests, waiting: Arc::new(Mutex::new(Some(Waiting::new()))), tags: 0 };
        let waiting = Arc::clone(&stream.waiting);
        tokio::spawn(async move {
            let waiting = || waiting.lock().expect("no holder panics");
            let mut answers = match head.changes(UnboundedReceiverStream::new(queue)).await {
                Ok(answers) => answers.into_inner(),
                Err(status) => {
                    let askers = waiting().take().into_iter().flat_map(Waiting::into_values);
                    return askers.for_each(|asker| _ = asker.send(Err(status.clone())));
                }
            };
            while let Ok(Some(changed)) = answers.message().await {
                let asker = waiting().as_mut().and_then(|waiting| waiting.remove(&changed.tag));
                let answer = changed.outcome.map(|outcome| match outcome {
                    Outcome::Reply(reply) => Ok(reply),
                    Outcome::Failure(failure) => Err(Status::new(failure.code.into(), failure.message)),
                });
                asker.zip(answer).map(|(asker, answer)| asker.send(answer));
            }
            waiting().take();
        });
        stream
    }
}
