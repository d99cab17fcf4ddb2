//! Runs the core: gives it inputs and the time, and carries out its outputs.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc as sync_channel,
    },
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use qorum_common::{config::Config, identity::Credentials, job_id::JobId};
use qorum_proto::{Ask, Hello, Stamp};
use qorum_state::{Answer, Event, Name};
use tokio::{
    sync::{mpsc, oneshot},
    time::{self, MissedTickBehavior},
};

use crate::{
    disk::{Appender, Disk, Opened, RaftLog},
    head::{self, Head, Input, LinkId, LogWrite, Order, Output, Ticket, Unavailable, View},
    service::Peers,
};

const INPUTS_PER_FLUSH: usize = 1024;

type Answering<T> = oneshot::Sender<Result<T, Unavailable>>;
pub type OrderQueue = mpsc::UnboundedReceiver<(Stamp, Vec<Order>)>;

/// Callers have one of these in flight each, and there is a limit on callers, so the queue needs none.
enum Message {
    Input(Input),
    Ask(Ask, Answering<Answer>),
    Read(Answering<Arc<View>>),
    OpenLink(LinkId, Name, Hello, mpsc::UnboundedSender<(Stamp, Vec<Order>)>),
    WakeAtEnd(JobId, oneshot::Sender<()>),
    Failed(anyhow::Error),
}

/// How the services reach the core.
#[derive(Clone)]
pub struct Handle {
    messages: mpsc::UnboundedSender<Message>,
    links: Arc<AtomicU64>,
    /// The server's name.
    pub name: Name,
    pub cluster: u64,
}

pub struct Runner {
    head: Head<RaftLog>,
    disk: Arc<Disk>,
    handle: Handle,
    messages: mpsc::UnboundedReceiver<Message>,
    writes: sync_channel::Sender<LogWrite>,
    peers: Peers,
    tickets: Ticket,
    asks: HashMap<Ticket, Answering<Answer>>,
    reads: HashMap<Ticket, Answering<Arc<View>>>,
    links: HashMap<LinkId, mpsc::UnboundedSender<(Stamp, Vec<Order>)>>,
    awaiting_end: HashMap<JobId, Vec<oneshot::Sender<()>>>,
}

impl Handle {
    pub fn send(&self, input: Input) {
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

    /// Wakes when the job or one of its subjobs finishes after this call, or sooner.
    pub fn wake_at_end(&self, job: JobId) -> oneshot::Receiver<()> {
        let (wake, woken) = oneshot::channel();
        self.post(Message::WakeAtEnd(job, wake));
        woken
    }

    async fn call<T>(&self, message: impl FnOnce(Answering<T>) -> Message) -> Result<T, Unavailable> {
        let (answering, answer) = oneshot::channel();
        self.post(message(answering));
        answer.await.unwrap_or(Err(Unavailable { leader: None, may_take_effect: true }))
    }

    /// The runner is gone only if the server is about to stop.
    fn post(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// A thread whose failure stops the server.
    fn spawn(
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

impl Runner {
    pub fn new(
        id: u64,
        disk: Arc<Disk>,
        opened: Opened,
        config: &Config,
        credentials: &Credentials,
    ) -> Result<(Self, Handle)> {
        let Opened { recovered, appender, store_queue } = opened;
        let (sender, messages) = mpsc::unbounded_channel();
        let (name, cluster) = (recovered.state.name.clone(), recovered.state.cluster);
        let handle = Handle { messages: sender, links: Arc::default(), name, cluster };
        let (writes, write_queue) = sync_channel::channel();
        let (for_log, for_store) = (Arc::clone(&disk), Arc::clone(&disk));
        handle.spawn("log", move |handle| write_log(appender, &write_queue, &for_log, handle))?;
        handle.spawn("store", move |handle| {
            for_store.store.write(store_queue, handle.name.clone(), &for_store.space)
        })?;
        let runner = Self {
            head: Head::new(id, disk.log.clone(), recovered).context("cannot start Raft")?,
            peers: Peers::new(id, config, credentials)?,
            disk,
            handle: handle.clone(),
            messages,
            writes,
            tickets: 0,
            asks: HashMap::new(),
            reads: HashMap::new(),
            links: HashMap::new(),
            awaiting_end: HashMap::new(),
        };
        Ok((runner, handle))
    }

    pub async fn run(mut self) -> Result<Infallible> {
        let mut ticks = time::interval(head::TICK);
        // Ticks missed during a pause say nothing about the other heads.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut messages = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => messages.push(Message::Input(Input::Tick)),
                _ = self.messages.recv_many(&mut messages, INPUTS_PER_FLUSH) => {}
                () = tokio::task::yield_now(), if self.head.has_work() => {}
            }
            let time = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64);
            for message in messages.drain(..) {
                if let Some(input) = self.receive(message)? {
                    self.head.handle(input, time);
                }
            }
            for output in self.head.flush(time) {
                self.carry_out(output)?;
            }
        }
    }

    fn receive(&mut self, message: Message) -> Result<Option<Input>> {
        self.tickets += 1;
        Ok(Some(match message {
            Message::Input(input) => {
                if let Input::LinkClosed(link) = input {
                    self.links.remove(&link);
                }
                input
            }
            Message::Ask(ask, answering) => {
                self.asks.insert(self.tickets, answering);
                Input::Ask(self.tickets, ask)
            }
            Message::Read(answering) => {
                self.reads.insert(self.tickets, answering);
                Input::Read(self.tickets)
            }
            Message::OpenLink(link, node, hello, orders) => {
                self.links.insert(link, orders);
                Input::LinkOpened(link, node, hello)
            }
            Message::WakeAtEnd(job, wake) => {
                // Clearing out those who left whenever the table is full costs little for each one added.
                if self.awaiting_end.len() == self.awaiting_end.capacity() {
                    self.awaiting_end.retain(|_, waiters| waiters.iter().any(|waiter| !waiter.is_closed()));
                    self.awaiting_end.reserve(self.awaiting_end.len());
                }
                let waiters = self.awaiting_end.entry(job).or_default();
                waiters.retain(|waiter| !waiter.is_closed());
                waiters.push(wake);
                return Ok(None);
            }
            Message::Failed(error) => return Err(error),
        }))
    }

    fn carry_out(&mut self, output: Output) -> Result<()> {
        match output {
            Output::Write(write) => _ = self.writes.send(write),
            Output::Send(message) => self.peers.send(self.head.stamp(), message),
            Output::Store(index, events) => {
                for event in &events {
                    if let Event::Finished(job) = event
                        && !self.awaiting_end.is_empty()
                    {
                        self.awaiting_end.remove(&job.id);
                    }
                }
                self.disk.store.add(index, events);
            }
            Output::SaveSnapshot(position, state) => {
                let disk = Arc::clone(&self.disk);
                self.handle.spawn("snapshot", move |handle| {
                    let saved = disk.save_snapshot(position, &state);
                    let bytes =
                        saved.inspect_err(|error| tracing::warn!("no snapshot for now: {error:#}")).ok();
                    handle.send(Input::SnapshotSaved(bytes));
                    Ok(())
                })?;
            }
            Output::Compact(index) => {
                let log = self.disk.log.clone();
                self.handle.spawn("compaction", move |_| log.compact(index))?;
            }
            Output::Answer(ticket, answer) => {
                _ = self.asks.remove(&ticket).map(|asker| asker.send(Ok(answer)))
            }
            Output::View(ticket, view) => _ = self.reads.remove(&ticket).map(|reader| reader.send(Ok(view))),
            Output::Unavailable(ticket, why) => {
                self.asks.remove(&ticket).map(|asker| asker.send(Err(why)));
                self.reads.remove(&ticket).map(|reader| reader.send(Err(why)));
            }
            Output::Orders(link, stamp, orders) => {
                _ = self.links.get(&link).map(|link| link.send((stamp, orders)))
            }
            Output::CloseLink(link) => _ = self.links.remove(&link),
        }
        Ok(())
    }
}

/// Group commit: everything that arrived during one sync shares the next.
fn write_log(
    mut appender: Appender,
    queue: &sync_channel::Receiver<LogWrite>,
    disk: &Disk,
    handle: &Handle,
) -> Result<()> {
    while let Ok(first) = queue.recv() {
        let writes: Vec<LogWrite> = [first].into_iter().chain(queue.try_iter()).collect();
        let bytes: usize = writes.iter().flat_map(|write| &write.entries).map(head::log::weight).sum();
        disk.space.prepare_write(bytes as u64);
        writes.iter().try_for_each(|write| appender.write(write))?;
        appender.sync()?;
        handle.send(Input::Synced(writes[writes.len() - 1].number));
    }
    Ok(())
}
