//! How the services and the disk's threads reach the core.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use anyhow::Result;
use qorum_common::job_id::JobId;
use qorum_proto::{Ask, ClusterStatus, Hello, Stamp};
use qorum_state::{Answer, Name};
use tokio::sync::{mpsc, oneshot, watch};

use crate::head::{Input, LinkId, Order, Standing, Unavailable, View};

pub type Answering<T> = oneshot::Sender<Result<T, Unavailable>>;
pub type OrderQueue = mpsc::UnboundedReceiver<(Stamp, Vec<Order>)>;

/// Callers have one of these in flight each, and there is a limit on callers, so the queue needs none.
pub enum Message {
    Input(Input<File>),
    Status(oneshot::Sender<ClusterStatus>),
    Ask(Ask, Answering<Answer>),
    Read(Answering<Arc<View>>),
    OpenLink(LinkId, Name, Hello, mpsc::UnboundedSender<(Stamp, Vec<Order>)>),
    WakeAtEnd(JobId, oneshot::Sender<()>),
    Failed(anyhow::Error),
}

#[derive(Clone)]
pub struct Handle {
    messages: mpsc::UnboundedSender<Message>,
    links: Arc<AtomicU64>,
    /// The server's name.
    pub name: Name,
    pub member: u64,
    pub standing: watch::Receiver<Standing>,
}

impl Handle {
    pub fn new(member: u64, standing: watch::Receiver<Standing>) -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (messages, queue) = mpsc::unbounded_channel();
        let name = standing.borrow().cluster.name.as_str().into();
        (Self { messages, links: Arc::default(), name, member, standing }, queue)
    }

    /// As this member sees it, whether or not it leads.
    pub async fn status(&self) -> ClusterStatus {
        let (answering, answer) = oneshot::channel();
        self.post(Message::Status(answering));
        answer.await.unwrap_or_default()
    }

    pub fn send(&self, input: Input<File>) {
        self.post(Message::Input(input));
    }

    pub async fn ask(&self, ask: Ask) -> Result<Answer, Unavailable> {
        self.call(|answering| Message::Ask(ask, answering)).await
    }

    pub async fn read(&self) -> Result<Arc<View>, Unavailable> {
        self.call(Message::Read).await
    }

    /// The queue closes when the core ends the link.
    pub fn open_link(&self, node: Name, hello: Hello) -> (LinkId, OrderQueue) {
        let (link, (orders, queue)) = (self.links.fetch_add(1, Ordering::Relaxed), mpsc::unbounded_channel());
        self.post(Message::OpenLink(link, node, hello, orders));
        (link, queue)
    }

    /// Wakes when the job finishes after this call, or if it is interactive starts, or sooner.
    pub fn wake_at_end(&self, job: JobId) -> oneshot::Receiver<()> {
        let (wake, woken) = oneshot::channel();
        self.post(Message::WakeAtEnd(job, wake));
        woken
    }

    async fn call<T>(&self, message: impl FnOnce(Answering<T>) -> Message) -> Result<T, Unavailable> {
        let (answering, answer) = oneshot::channel();
        self.post(message(answering));
        answer.await.unwrap_or(Err(Unavailable { knows_leader: false, may_take_effect: true }))
    }

    /// The runner is gone only if the server is about to stop.
    fn post(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// A thread whose failure stops the server.
    pub fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let handle = self.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            if let Err(error) = work(&handle) {
                handle.post(Message::Failed(error.context(format!("the {name} thread failed"))));
            }
        })?;
        Ok(())
    }
}
