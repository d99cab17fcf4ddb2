//! The one stream to the leader, opened again whenever it fails.

use std::{collections::BTreeSet, pin::Pin, sync::Arc, time::Duration};

use qorum_common::heads::{self, Attempt, Client, Heads};
use qorum_proto::{Orders, Reports};
use tokio::{sync::mpsc, time::sleep};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};
use tracing::{info, warn};

use crate::table::Event;

/// The pause before the next attempt doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LAST_PAUSE: Duration = Duration::from_millis(100);
/// Beyond this, reports wait in the job table, where a newer sample replaces an older one.
const QUEUED_BATCHES: usize = 2;
const LOGGED_FAULTS: usize = 16;

type Opening = Pin<Box<dyn Future<Output = Result<Response<Streaming<Orders>>, Status>> + Send>>;

type Seeking = Pin<Box<dyn Future<Output = Option<(Client, Attempt)>> + Send>>;

enum Incoming {
    Opening(Opening),
    Open(Box<Streaming<Orders>>),
}

impl Incoming {
    async fn next(&mut self) -> Result<Orders, Status> {
        loop {
            match self {
                Self::Opening(opening) => *self = Self::Open(Box::new(opening.await?.into_inner())),
                Self::Open(stream) => {
                    return stream.message().await?.ok_or_else(|| Status::unavailable("the head hung up"));
                }
            }
        }
    }
}

enum State {
    Down(Seeking),
    /// Orders are read straight from the stream, so none outlasts its link.
    Up {
        superseded: Pin<Box<dyn Future<Output = ()> + Send>>,
        reports: mpsc::Sender<Reports>,
        orders: Incoming,
    },
}

pub struct Link {
    heads: Arc<Heads>,
    state: State,
    pause: Duration,
    /// Since the last good link, so that a lasting fault takes one line in the log.
    logged_faults: BTreeSet<String>,
}

impl Link {
    pub fn new(heads: Arc<Heads>) -> Self {
        Self {
            state: seek(&heads, Duration::ZERO),
            heads,
            pause: FIRST_PAUSE,
            logged_faults: BTreeSet::new(),
        }
    }

    /// With `has_reports`, None says that there is room to send them. This is cancel safe.
    pub async fn next_event(&mut self, has_reports: bool) -> Option<Event> {
        let (superseded, reports, orders) = loop {
            match &mut self.state {
                State::Up { superseded, reports, orders } => break (superseded, reports, orders),
                State::Down(seeking) => match seeking.await {
                    Some((client, attempt)) => {
                        self.open(client, attempt);
                        return Some(Event::LinkUp);
                    }
                    None => self.state = seek(&self.heads, LAST_PAUSE),
                },
            }
        };
        let received = tokio::select! {
            biased;
            Ok(_room) = reports.reserve(), if has_reports => return None,
            received = orders.next() => received,
            () = superseded => Err(Status::unavailable("another head leads now")),
        };
        match received {
            Ok(orders) => Some(Event::Orders(orders)),
            Err(status) => {
                self.close(&status);
                Some(Event::LinkDown)
            }
        }
    }

    pub fn send(&mut self, batch: Option<Reports>) {
        if let (State::Up { reports, .. }, Some(batch)) = (&self.state, batch) {
            // There is room, so this fails only on a broken link. The next one repeats the reports.
            let _ = reports.try_send(batch);
        }
    }

    /// The job table has taken orders from the other end.
    pub fn confirm(&mut self) {
        self.pause = FIRST_PAUSE;
        if !self.logged_faults.is_empty() {
            self.logged_faults.clear();
            info!("linked to the leader");
        }
    }

    /// The job table has found that the other end is not the leader, or has gone silent.
    pub fn reject(&mut self) {
        self.close(&Status::unavailable("the head is silent, or of another cluster or an earlier term"));
    }

    fn open(&mut self, mut client: Client, attempt: Attempt) {
        let (reports, queue) = mpsc::channel(QUEUED_BATCHES);
        let opening = Box::pin(async move { client.link(ReceiverStream::new(queue)).await });
        let heads = Arc::clone(&self.heads);
        let superseded = Box::pin(async move { heads.superseded(&attempt).await });
        self.state = State::Up { superseded, reports, orders: Incoming::Opening(opening) };
    }

    fn close(&mut self, status: &Status) {
        self.state = seek(&self.heads, self.pause);
        self.pause = LAST_PAUSE.min(2 * self.pause);
        let fault = heads::describe(status);
        if self.logged_faults.len() < LOGGED_FAULTS && self.logged_faults.insert(fault.clone()) {
            warn!("no link to the leader: {fault}");
        }
    }
}

fn seek(heads: &Arc<Heads>, pause: Duration) -> State {
    let heads = Arc::clone(heads);
    State::Down(Box::pin(async move {
        sleep(pause).await;
        heads.leader().await
    }))
}
