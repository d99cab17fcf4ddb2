//! Runs the core: gives it inputs and the time, and carries out its outputs.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, mpsc as sync_channel},
};

use anyhow::{Context, Result};
use qorum_common::{clock, heads::Heads, job_id::JobId};
use qorum_proto::{ClusterStatus, Stamp};
use qorum_state::{Answer, Event};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{self, MissedTickBehavior},
};

use crate::{
    disk::{Appender, Disk, Opened, RaftLog, snapshot},
    handle::{Answering, Handle, Message},
    head::{self, Fault, Head, Input, LinkId, LogWrite, Order, Output, Standing, Ticket, View},
    postman,
    service::Peers,
};

const INPUTS_PER_FLUSH: usize = 1024;

pub struct Runner {
    head: Head<RaftLog, File>,
    standing: watch::Sender<Standing>,
    disk: Arc<Disk>,
    handle: Handle,
    messages: mpsc::UnboundedReceiver<Message>,
    writes: sync_channel::Sender<LogWrite<File>>,
    peers: Peers,
    tickets: Ticket,
    asks: HashMap<Ticket, Answering<Answer>>,
    reads: HashMap<Ticket, Answering<Arc<View>>>,
    statuses: HashMap<Ticket, oneshot::Sender<ClusterStatus>>,
    links: HashMap<LinkId, mpsc::UnboundedSender<(Stamp, Vec<Order>)>>,
    awaiting_end: HashMap<JobId, Vec<oneshot::Sender<()>>>,
}

impl Runner {
    pub fn new(disk: Arc<Disk>, opened: Opened, heads: Arc<Heads>) -> Result<(Self, Handle)> {
        let Opened { recovered, appender, store_queue } = opened;
        let member = recovered.member;
        let head = Head::new(disk.log.clone(), recovered).context("cannot start Raft")?;
        let standing = watch::Sender::new(head.standing());
        let (handle, messages) = Handle::new(member, standing.subscribe());
        let (writes, write_queue) = sync_channel::channel();
        let (for_log, for_store) = (Arc::clone(&disk), Arc::clone(&disk));
        handle.spawn("log", move |handle| write_log(appender, &write_queue, &for_log, handle))?;
        handle.spawn("store", move |handle| {
            for_store.store.write(store_queue, &handle.name, &for_store.space)
        })?;
        let runner = Self {
            head,
            standing,
            peers: Peers::new(heads, handle.clone()),
            disk,
            handle: handle.clone(),
            messages,
            writes,
            tickets: 0,
            asks: HashMap::new(),
            reads: HashMap::new(),
            statuses: HashMap::new(),
            links: HashMap::new(),
            awaiting_end: HashMap::new(),
        };
        Ok((runner, handle))
    }

    /// Ends only if the core finds that this member must not go on, or a thread fails.
    pub async fn run(mut self) -> Result<Fault> {
        let mut ticks = time::interval(head::TICK);
        // Ticks missed during a pause say nothing about the other heads.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut messages = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    let (free_bytes, has_room) = (self.disk.space.free_bytes(), self.disk.space.has_room_for_job(0));
                    messages.push(Message::Input(Input::Tick { free_bytes, has_room }));
                }
                _ = self.messages.recv_many(&mut messages, INPUTS_PER_FLUSH) => {}
                () = tokio::task::yield_now(), if self.head.has_work() => {}
            }
            let time = clock::now();
            for message in messages.drain(..) {
                if let Some(input) = self.receive(message)? {
                    self.head.handle(input, time);
                }
            }
            let (outputs, standing) = (self.head.flush(time), self.head.standing());
            self.standing.send_if_modified(|last| std::mem::replace(last, standing) != *last);
            for output in outputs {
                if let Some(fault) = self.carry_out(output)? {
                    return Ok(fault);
                }
            }
        }
    }

    fn receive(&mut self, message: Message) -> Result<Option<Input<File>>> {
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
            Message::Status(answering) => {
                self.statuses.insert(self.tickets, answering);
                Input::Status(self.tickets)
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

    fn carry_out(&mut self, output: Output<File>) -> Result<Option<Fault>> {
        match output {
            Output::Write(write) => _ = self.writes.send(write),
            Output::Send(message) => self.peers.send(&message),
            Output::SendHealth(member, health) => self.peers.send_health(member, health),
            Output::SendSnapshot(message, position, state) => {
                self.peers.send_snapshot(&message, Arc::clone(&self.disk), position, *state)
            }
            Output::Digest(index, state) => self.handle.spawn("digest", move |handle| {
                handle.send(Input::Digested(index, snapshot::digest(&state)));
                Ok(())
            })?,
            Output::Status(ticket, status) => {
                _ = self.statuses.remove(&ticket).map(|asker| asker.send(status).ok())
            }
            Output::Stop(fault) => return Ok(Some(fault)),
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
            Output::InteractiveStarted(job) => _ = self.awaiting_end.remove(&job),
            Output::Mail(post) => {
                let handle = self.handle.clone();
                tokio::spawn(async move {
                    postman::deliver(&post).await;
                    handle.send(Input::Mailed(post.through));
                });
            }
            Output::CloseLink(link) => _ = self.links.remove(&link),
        }
        Ok(None)
    }
}

/// Group commit: everything that arrived during one sync shares the next.
fn write_log(
    mut appender: Appender,
    queue: &sync_channel::Receiver<LogWrite<File>>,
    disk: &Disk,
    handle: &Handle,
) -> Result<()> {
    while let Ok(first) = queue.recv() {
        let writes: Vec<_> = [first].into_iter().chain(queue.try_iter()).collect();
        let bytes: usize = writes.iter().flat_map(|write| &write.entries).map(head::log::weight).sum();
        disk.space.prepare_write(bytes as u64);
        let last = writes[writes.len() - 1].number;
        writes.into_iter().try_for_each(|write| appender.write(write, disk))?;
        appender.sync()?;
        handle.send(Input::Synced(last));
    }
    Ok(())
}
