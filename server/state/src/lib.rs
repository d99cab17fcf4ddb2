//! The replicated state machine.
//!
//! [`State::apply`] is the only writer. It reads no clock, random source or hash order, so every head that
//! applies the same log holds the same state. A clone shares its memory with the original and costs next
//! to nothing: readers and the scheduler work on clones, and never hold up the writer.

mod access;
mod alter;
mod amounts;
mod answers;
mod array;
mod arrivals;
mod bulk;
mod calendar;
mod cluster;
mod delete;
mod demand;
mod depend;
mod ends;
mod event;
mod execution;
mod extend;
mod fairshare;
pub mod fit;
mod impossible;
mod job;
mod jobs;
mod limits;
mod mail;
mod manage;
mod moves;
mod node;
mod peers;
mod policy;
mod pools;
mod priority;
mod ranges;
mod request;
mod reservation;
mod reserving;
mod resources;
mod routing;
mod runs;
mod saved;
mod shape;
mod steering;
mod submit;
pub mod testing;
mod ties;
mod tokens;
mod usage;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet, Vector};
use qorum_common::{
    attribute::{self, Attributes, Key, Kind, Object, queue, server},
    catalogue::Catalogue,
    error, resource,
};
use qorum_proto::{Ask, Cluster, Command, Member, Token, ask, command};

pub use access::Actor;
pub use amounts::Amounts;
pub use answers::{Answer, Refusals};
pub use array::Array;
pub use calendar::{Booking, Calendar, Holder, NEVER, Window};
pub use cluster::VERSION;
pub use delete::BY_SERVER;
pub use demand::{ChunkDemand, Class, Demand, Property};
pub use ends::RUN_ATTEMPTS;
pub use event::{Digest, Event, Record, Shelf};
pub use execution::{Execution, Pace, Seat};
pub use fairshare::Fairshare;
pub use job::{Ending, Job, JobState};
pub use jobs::Jobs;
pub use mail::Outbox;
pub use manage::SCHEDULER;
pub use node::{Load, Node, Tenancy};
pub use peers::{Consignment, Peers};
pub use policy::Policy;
pub use priority::{Factors, Flood, Merit};
pub use reservation::{Occurrence, Reservation, Reservations};
pub use reserving::{Draft, letter_of};
pub use routing::Line;
pub use saved::Damaged;
pub use ties::Ties;
pub use usage::{Entity, Holding, Running};

/// The name of a node, queue or user.
pub type Name = Arc<str>;

/// With history off, a finished job is still kept this long, unseen, for `qsub -W block=true`.
const UNSEEN_HISTORY_SECONDS: i64 = 600;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub cluster: Arc<Cluster>,
    pub attributes: Attributes,
    /// The site's own, as `qmgr` set them.
    pub resources: OrdMap<Name, Attributes>,
    pub catalogue: Catalogue,
    /// The attributes of the scheduler.
    pub sched: Attributes,
    pub policy: Arc<Policy>,
    pub queues: OrdMap<Name, Attributes>,
    pub nodes: OrdMap<Name, Node>,
    pub jobs: Jobs,
    pub running: Running,
    pub fairshare: Fairshare,
    pub reservations: Reservations,
    pub calendar: Calendar,
    pub ties: Ties,
    pub outbox: Outbox,
    pub peers: Peers,
    /// For the viewer's API, by the digest of their text.
    pub tokens: OrdMap<Digest, Token>,
    pub next_sequence: u64,
    /// How many jobs have passed one with a higher priority.
    pub backfills: u64,
    /// Counts requests, and jobs that become ready. Only these let one job take another's planned start.
    pub upheavals: u64,
    /// The time of the command being applied.
    now: i64,
    answers: answers::Answers,
    queues_with_nodes: OrdSet<Name>,
    extensions: OrdMap<Name, Vec<extend::Extension>>,
    /// By the name in each peer's certificate.
    ledgers: OrdMap<Name, arrivals::Ledger>,
    bulks: Vector<bulk::Bulk>,
}

impl State {
    /// A new cluster, with one queue and no nodes.
    pub fn found(cluster: u64, name: &str, members: Vec<Member>) -> Self {
        let mut workq = Attributes::default();
        workq.set(queue::TYPE, "Execution");
        workq.set(queue::ENABLED, "True");
        workq.set(queue::STARTED, "True");
        let mut attributes = Attributes::default();
        attributes.set(server::DEFAULT_QUEUE, "workq");
        attributes.set_resource(server::DEFAULT_CHUNK, resource::NCPUS, "1");
        attributes.set_resource(server::DEFAULT_CHUNK, resource::MEM, "400mb");
        attributes.set_resource(server::RESOURCES_DEFAULT, resource::WALLTIME, "24:00:00");
        Self {
            cluster: Arc::new(cluster::found(cluster, name, members)),
            attributes,
            queues: OrdMap::unit("workq".into(), workq),
            next_sequence: 1,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, command: Command, events: &mut Vec<Event>) {
        self.answers.pass_time(command.time.saturating_sub(self.now));
        let before = std::mem::replace(&mut self.now, command.time);
        if before / self.policy.windows.seconds != self.now / self.policy.windows.seconds {
            self.close_idle_accounts();
        }
        match command.kind {
            Some(command::Kind::Ask(ask)) => self.ask(ask, events),
            Some(command::Kind::StartRuns(runs)) => {
                runs.preemptions.into_iter().for_each(|preemption| self.preempt(preemption, events));
                runs.starts.into_iter().for_each(|run| self.start(run, events))
            }
            Some(command::Kind::EndRuns(runs)) => {
                runs.ends.into_iter().for_each(|end| self.end(&runs.node, end, events));
            }
            Some(command::Kind::RegisterNode(node)) => self.register_node(node),
            Some(command::Kind::ContinueBulk(_)) => self.continue_bulk(events),
            Some(command::Kind::ExpireHistory(_)) => events.push(Event::HistoryExpired {
                before: self.now - self.history_seconds(),
                live_environments: self.jobs.blobs(Shelf::Environments).clone(),
            }),
            Some(command::Kind::FailNode(node)) => self.fail_node(&node.name, events),
            Some(command::Kind::SetSuffrage(change)) => self.set_suffrage(change),
            Some(command::Kind::CheckState(_)) => events.push(Event::CheckState),
            Some(command::Kind::RaiseVersion(raise)) => {
                self.change_cluster(|cluster| cluster.version = raise.version)
            }
            Some(command::Kind::AbandonJob(job)) => self.abandon(job.sequence, events),
            Some(command::Kind::ScriptEnded(run)) => self.end_script(run.into(), events),
            Some(command::Kind::RouteJobs(jobs)) => self.route(&jobs.sequences, events),
            Some(command::Kind::Reseat(reseat)) => self.reseat(reseat, events),
            Some(command::Kind::MailSent(sent)) => self.outbox.forget_through(sent.through),
            None => {}
        }
        self.do_what_is_due(events);
        self.resume_those_with_room(events);
    }

    fn ask(&mut self, ask: Ask, events: &mut Vec<Event>) {
        let key = Digest::from_bytes(&ask.key);
        if let Some(answer) = self.answers.recall(key) {
            return events.push(Event::Answered(key, answer.clone()));
        }
        if self.bulks.iter().any(|bulk| bulk.key == key) {
            return;
        }
        let precursors = match &ask.kind {
            Some(ask::Kind::Submission(job)) => &job.precursors[..],
            Some(ask::Kind::ChangeJobs(change)) => &change.precursors,
            _ => &[],
        };
        // It is not remembered, so that the leader can look again and ask once more.
        let overtaken = || Event::Answered(key, Answer::refused(error::OVERTAKEN.into()));
        if self.has_overtaken(precursors) {
            return events.push(overtaken());
        }
        let barred = ask.caller.as_ref().and_then(|caller| self.may_call(caller).err());
        let caller = ask.caller.unwrap_or_default();
        let answer = match ask.kind {
            Some(ask::Kind::Admission(admission)) => self.take_in(&caller, admission, events),
            _ if let Some(refusal) = barred => Answer::refused(refusal),
            _ if ask.age_seconds > answers::OLDEST_RETRY_SECONDS => Answer::refused(
                error::INVALID_REQUEST
                    .because("it was first sent too long ago to tell whether it took effect"),
            ),
            Some(ask::Kind::Submission(job)) => {
                self.submit(&caller, job, 0, events).unwrap_or_else(Answer::refused)
            }
            Some(ask::Kind::ChangeJobs(change)) => return self.begin_bulk(key, caller, change, events),
            Some(ask::Kind::Manage(manage)) => self.manage(&caller, &manage, events),
            Some(ask::Kind::Reserve(request)) => match self.reserve(&caller, &request, events) {
                Some(answer) => answer,
                None => return events.push(overtaken()),
            },
            Some(ask::Kind::Cancel(id)) => self.cancel(&caller, &id, events).into(),
            Some(ask::Kind::AddToken(token)) => self.add_token(&caller, token).into(),
            Some(ask::Kind::RevokeToken(named)) => self.revoke_token(&caller, &named).into(),
            Some(ask::Kind::Enlist(member)) => self.enlist(member).into(),
            Some(ask::Kind::Remove(host)) => self.remove_member(&caller, &host).into(),
            Some(ask::Kind::Revoke(host)) => self.revoke(&caller, host).into(),
            Some(ask::Kind::AddPeer(peer)) => self.add_peer(&caller, peer, events).into(),
            Some(ask::Kind::RemovePeer(peer)) => self.remove_peer(&caller, &peer, events).into(),
            Some(ask::Kind::Settlement(moves)) => {
                self.settle_moves(moves, events);
                Ok(()).into()
            }
            None => Answer::refused(error::UNSUPPORTED.into()),
        };
        self.answer(key, answer, events);
    }

    fn answer(&mut self, key: Digest, answer: Answer, events: &mut Vec<Event>) {
        self.upheavals += 1;
        self.answers.remember(key, answer.clone());
        events.push(Event::Answered(key, answer));
    }

    /// The server's name, which ends each job id.
    pub fn name(&self) -> &str {
        &self.cluster.name
    }

    /// When the last command was proposed.
    pub fn time(&self) -> i64 {
        self.now
    }

    /// A server attribute, or its default.
    pub fn setting(&self, key: Key) -> Option<&[u8]> {
        self.attributes
            .get(key)
            .or_else(|| attribute::by_key(Object::Server, key)?.default.map(str::as_bytes))
    }

    pub fn is_on(&self, key: Key) -> bool {
        self.setting(key) == Some(b"True")
    }

    /// How long a finished job is stored.
    pub fn history_seconds(&self) -> i64 {
        let duration = self.setting(server::HISTORY_DURATION).and_then(|value| Kind::Duration.number(value));
        duration.filter(|_| self.shows_history()).unwrap_or(UNSEEN_HISTORY_SECONDS)
    }

    pub fn shows_history(&self) -> bool {
        self.is_on(server::HISTORY_ENABLE) && self.setting(server::HISTORY_DURATION) != Some(b"00:00:00")
    }
}
