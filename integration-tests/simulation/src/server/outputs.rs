//! Shows the referee what a running head has done, and carries out its outputs as the runner would.

use std::rc::Rc;

use qorum_proto::{Reports, Stamp};
use qorum_server::{
    disk::snapshot,
    head::{Input, Install, LinkId, LogWrite, Order, Output, Ticket},
    orders,
};
use raft::eraftpb::{EntryType, Message, MessageType};

use super::{Running, Store, Timer, inputs::end_transfer};
use crate::{
    Bug,
    commands::{Reply, Request},
    network::{Host, Packet, StreamId, Transfer, server_named},
    node::MOST_NODES,
    outcome::Verdict,
};

impl Running<'_> {
    pub(super) fn flush(&mut self) -> Verdict {
        self.process.is_flush_due = false;
        let before = self.process.head.applied().index;
        let outputs = self.process.head.flush(self.time);
        let has_installed =
            outputs.iter().any(|output| matches!(output, Output::Write(LogWrite { install: Some(_), .. })));
        self.show_progress(before, has_installed)?;
        self.announce()?;
        outputs.into_iter().try_for_each(|output| self.carry_out(output))?;
        if self.process.head.has_work() {
            self.flush_soon();
        }
        Ok(())
    }

    fn show_progress(&mut self, before: u64, has_installed: bool) -> Verdict {
        let applied = self.process.head.applied().index;
        if applied == before {
            return Ok(());
        }
        let mut is_delicate = has_installed;
        if has_installed {
            note!(self.world, "{} installs a snapshot at {applied}", Host::Server(self.index));
            self.world.counts.count("snapshot installs");
        } else {
            for (_, entry) in self.process.entries.range(before + 1..=applied) {
                self.world.see_applied(entry)?;
                is_delicate |= entry.entry_type != EntryType::EntryNormal;
            }
        }
        if is_delicate {
            self.risk_crash();
        }
        self.world.referee.see_state(self.host(), applied, self.process.head.state())
    }

    fn announce(&mut self) -> Verdict {
        let (me, standing) = (self.host(), self.process.head.standing());
        let (term, is_leading) = (standing.term, standing.leading);
        let last = self.world.announced.insert(self.index, standing);
        if is_leading && last.is_none_or(|last| !last.leading || last.term != term) {
            note!(self.world, "{me} leads in term {term}");
            self.world.counts.count("elections won");
            self.world.referee.see_leader(term, self.disk.member)?;
            for node in 0..MOST_NODES {
                self.world.send(me, Host::Node(node), Packet::Announcement);
            }
        }
        Ok(())
    }

    /// Faults at random seldom land in the few milliseconds where they matter most.
    fn is_ambushed(&mut self) -> bool {
        !self.world.is_calm() && self.world.chance(self.temper.ambush_percent)
    }

    fn risk_crash(&mut self) {
        if self.is_ambushed() {
            let delay = self.world.any_time(200);
            self.after(delay, Timer::Crash);
        }
    }

    fn carry_out(&mut self, output: Output<Store>) -> Verdict {
        let me = self.host();
        match output {
            Output::Write(write) => self.write(write),
            Output::Send(message) => self.send(message)?,
            Output::SendHealth(member, health) => {
                _ = self.post(member, Packet::Health(self.disk.member, health))
            }
            Output::SendSnapshot(message, position, state) => {
                let (member, store) = (message.to, self.disk.store.clone());
                let transfer =
                    Transfer { install: Rc::new(Install { position, state, store }), life: self.life };
                if !self.post(member, Packet::Snapshot(message, transfer)) {
                    end_transfer(self.world, me, self.life, member, false);
                }
            }
            Output::Store(index, events) => self.disk.add_to_store(index, events, &mut self.world.rng),
            Output::SaveSnapshot(position, state) => {
                let takes = self.world.any_time(1000);
                self.after(takes, Timer::SaveSnapshot(position, state));
            }
            Output::Compact(index) => {
                self.world.counts.count("compactions");
                self.disk.compact(index);
            }
            Output::Digest(index, state) => {
                self.world.counts.count("state digests");
                self.after(10, Timer::Input(Box::new(Input::Digested(index, snapshot::digest(&state)))));
            }
            Output::Answer(ticket, answer) => self.answer(ticket, Reply::Answer(answer)),
            Output::View(ticket, view) => {
                if let Some(Request::Read { at_least }) =
                    self.process.calls.get(&ticket).map(|call| &call.request)
                {
                    self.world.referee.see_read(me, *at_least, &view, &self.disk.store)?;
                }
                self.answer(ticket, Reply::Cluster(view.state.cluster.clone()));
            }
            Output::Unavailable(ticket, _) => self.answer(ticket, Reply::Unavailable),
            Output::Status(..) => {}
            Output::Orders(link, stamp, orders) => self.send_orders(link, stamp, &orders)?,
            Output::InteractiveStarted(_) => {}
            Output::Mail(post) => {
                self.world.counts.add("letters", post.letters.len() as u64);
                self.after(10, Timer::Input(Box::new(Input::Mailed(post.through))));
            }
            Output::CloseLink(link) => {
                if let Some(to) = self.process.links.remove(&link) {
                    self.world.stream(StreamId { link, from: me, to }, Packet::Closed(link));
                }
            }
            Output::Stop(fault) => require!(false, NoHeadStops, "{me} stops: {fault}"),
        }
        Ok(())
    }

    fn write(&mut self, write: LogWrite<Store>) {
        self.process.entries.extend(write.entries.iter().map(|entry| (entry.index, entry.clone())));
        if self.world.has_bug(Bug::AnswerBeforeSync) {
            self.after(0, Timer::Input(Box::new(Input::Synced(write.number))));
        }
        self.disk.write(write);
        self.begin_sync();
    }

    fn send(&mut self, message: Message) -> Verdict {
        let Message { msg_type, from, to, term, index, commit, reject, .. } = message;
        if !matches!(msg_type, MessageType::MsgHeartbeat | MessageType::MsgHeartbeatResponse) {
            let (rejects, entries) = (if reject { " rejects" } else { "" }, message.entries.len());
            note!(
                self.world,
                "  {from}>{to} {msg_type:?}{rejects} term {term} index {index}+{entries} commit {commit}"
            );
        }
        match msg_type {
            MessageType::MsgAppend | MessageType::MsgHeartbeat => {
                self.world.referee.see_leader(term, from)?
            }
            MessageType::MsgRequestVote | MessageType::MsgRequestVoteResponse if !reject => {
                let candidate = if msg_type == MessageType::MsgRequestVote { from } else { to };
                self.world.referee.see_vote(term, from, candidate)?;
                self.risk_crash();
            }
            MessageType::MsgTimeoutNow => self.world.counts.count("handovers"),
            _ => {}
        }
        self.post(to, Packet::Raft(message));
        Ok(())
    }

    /// Says whether it will arrive.
    fn post(&mut self, member: u64, packet: Packet) -> bool {
        let Some(member) = self.process.head.state().cluster.member(member).or_else(|| {
            // A host learns of newer members from the others' announcements.
            self.world.referee.state().cluster.member(member)
        }) else {
            return false;
        };
        let to = Host::Server(server_named(&member.name));
        self.world.send(self.host(), to, packet)
    }

    fn answer(&mut self, ticket: Ticket, reply: Reply) {
        let call = self.process.calls.remove(&ticket).expect("a head answers each call once");
        self.reply(call, reply);
    }

    fn send_orders(&mut self, link: LinkId, stamp: Stamp, batch: &[Order]) -> Verdict {
        let Some(&to) = self.process.links.get(&link) else { return Ok(()) };
        let has_kill = batch.iter().any(|order| matches!(order, Order::Kill { .. }));
        let supersedes = batch
            .iter()
            .any(|order| matches!(order, Order::Kill(_, qorum_proto::Kill { superseded: true, .. })));
        if (has_kill && self.is_ambushed()) || (supersedes && self.world.chance(30)) {
            let until = self.world.calm.min(self.world.now() + self.world.rng.u64(..6000));
            self.world.network.cut(self.host(), to, until);
        }
        let (from, state, stored) = (self.host(), self.process.head.state(), &self.disk.store.blobs);
        let blobs = orders::needed_blobs(batch).filter_map(|key| Some((key, stored.get(&key)?.clone())));
        let blobs = blobs.collect();
        let ends = orders::unlaunchable(batch, &blobs);
        for run in ends.iter().filter_map(|end| end.run).map(qorum_common::job_id::Run::from) {
            require!(state.jobs.get(run.job).is_none(), ScriptIsStored, "{from} has no script for {run}");
        }
        for message in orders::encode(state.name(), stamp, batch, &blobs) {
            self.world.stream(StreamId { link, from, to }, Packet::Orders(link, message));
        }
        if !ends.is_empty() {
            self.after(
                0,
                Timer::Input(Box::new(Input::Reports(link, Reports { ends, ..Reports::default() }))),
            );
        }
        Ok(())
    }
}
