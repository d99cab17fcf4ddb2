//! The state as a sequence of records, for snapshots. Indexes and node loads are not saved: loading
//! derives them again.

use std::sync::Arc;

use qorum_common::{
    attribute::{Attributes, job},
    catalogue,
    job_id::JobId,
};
use qorum_proto::{
    Boot, SavedAnswer, SavedBulk, SavedExtension, SavedHeader, SavedJob, SavedLedger, SavedNode, SavedPause,
    SavedQueue, StateRecord, saved_job, state_record::Kind,
};

use crate::{
    Answer, Array, Class, Digest, Execution, Job, Name, Node, Pace, Policy, Refusals, Seat, State,
    arrivals::Ledger, bulk::Bulk, extend::Extension, ranges::Ranges,
};

/// A record that no Qorum wrote, or that a later one did.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not usable")]
pub struct Damaged(String);

impl State {
    pub fn records(&self) -> impl Iterator<Item = StateRecord> {
        let header = SavedHeader {
            cluster: Some((*self.cluster).clone()),
            attributes: self.attributes.packed().clone(),
            next_sequence: self.next_sequence,
            time: self.now,
            answer_clock: self.answers.clock,
            sched_attributes: self.sched.packed().clone(),
            letters_sent: self.outbox.sent,
            digests_begun: self.outbox.gathering.0,
            digests_changed: self.outbox.gathering.1,
            last_departure: self.peers.last_departure,
            backfills: self.backfills,
            upheavals: self.upheavals,
            reservations_revision: self.reservations.revision,
        };
        let named = |(name, attributes): (&Name, &Attributes)| SavedQueue {
            name: name.to_string(),
            attributes: attributes.packed().clone(),
        };
        let nodes = self.nodes.values().map(|node| {
            let (name, attributes) = (node.name.to_string(), node.attributes.packed().clone());
            Kind::Node(SavedNode { name, attributes, facts: node.facts.clone(), last_used: node.last_used })
        });
        let jobs = self.jobs.iter().map(|job| Kind::Job(save_job(job)));
        let answers = self.answers.generations.iter().flat_map(|(generation, answers)| {
            answers.iter().map(|(key, answer)| Kind::Answer(save_answer(*generation, *key, answer)))
        });
        let bulks = self.bulks.iter().map(|bulk| {
            Kind::Bulk(SavedBulk {
                key: bulk.key.into(),
                caller: Some((*bulk.caller).clone()),
                change: Some((*bulk.change).clone()),
                done: bulk.done as u32,
                refusals: bulk.refusals.0.clone(),
            })
        });
        let extensions = self.extensions.iter().flat_map(|(user, extensions)| {
            extensions.iter().map(|&Extension { time, cpu_seconds }| {
                Kind::Extension(SavedExtension { user: user.to_string(), time, cpu_seconds })
            })
        });
        let ledgers = self.ledgers.iter().map(|(peer, Ledger { floor, answers })| {
            let answers =
                answers.iter().map(|(number, answer)| save_answer(*number, Digest::default(), answer));
            Kind::Ledger(SavedLedger { peer: peer.to_string(), floor: *floor, answers: answers.collect() })
        });
        let pauses = self.peers.pauses.iter().map(|((destination, user), until)| {
            Kind::Pause(SavedPause {
                destination: destination.to_string(),
                user: user.to_string(),
                until: *until,
            })
        });
        let kinds = [Kind::Header(header)]
            .into_iter()
            .chain(self.resources.iter().map(named).map(Kind::Resource))
            .chain(self.queues.iter().map(named).map(Kind::Queue))
            .chain(nodes)
            .chain(self.reservations.iter().map(|reservation| Kind::Reservation(reservation.record())))
            .chain(jobs)
            .chain(self.fairshare.records().map(Kind::Account))
            .chain(answers)
            .chain(bulks)
            .chain(extensions)
            .chain(self.peers.known.values().map(|peer| Kind::Peer((**peer).clone())))
            .chain(self.peers.departures.values().flat_map(|all| all.values().cloned().map(Kind::Departure)))
            .chain(ledgers)
            .chain(pauses)
            .chain(self.tokens.values().cloned().map(Kind::Token))
            .chain(self.ties.records().map(Kind::Tie))
            .chain(self.outbox.letters.iter().cloned().map(Kind::Letter))
            .chain(self.outbox.digests.values().cloned().map(Kind::Digest));
        kinds.map(|kind| StateRecord { kind: Some(kind) })
    }

    /// Roughly what the records take.
    pub fn saved_bytes(&self) -> u64 {
        let answers: usize = self.answers.generations.values().map(|answers| answers.len()).sum();
        (self.jobs.iter().map(|job| job.attributes.packed().len() + 128).sum::<usize>() + 40 * answers) as u64
    }

    /// Adds the next record to a state that began as the default.
    pub fn load(&mut self, record: StateRecord) -> Result<(), Damaged> {
        match record.kind.ok_or_else(|| Damaged("a record of an unknown kind".into()))? {
            Kind::Header(header) => {
                self.peers.last_departure = header.last_departure;
                self.cluster = Arc::new(header.cluster.unwrap_or_default());
                (self.attributes, self.sched) = (owned(&header.attributes), owned(&header.sched_attributes));
                self.policy = Arc::new(Policy::of(&self.sched));
                (self.backfills, self.upheavals, self.reservations.revision) =
                    (header.backfills, header.upheavals, header.reservations_revision);
                (self.next_sequence, self.now, self.answers.clock) =
                    (header.next_sequence, header.time, header.answer_clock);
                (self.outbox.sent, self.outbox.gathering) =
                    (header.letters_sent, (header.digests_begun, header.digests_changed));
            }
            Kind::Resource(SavedQueue { name, attributes }) => {
                let attributes = owned(&attributes);
                let resource = catalogue::define(&name, &attributes);
                self.catalogue
                    .insert(resource.map_err(|_| Damaged(format!("the record of resource {name}")))?);
                self.resources.insert(name.into(), attributes);
            }
            Kind::Reservation(saved) => {
                self.load_reservation(saved).ok_or_else(|| Damaged("the record of a reservation".into()))?
            }
            Kind::Account(saved) => {
                self.fairshare.load(saved).ok_or_else(|| Damaged("a record of fairshare".into()))?
            }
            Kind::Tie(tie) => {
                self.ties.load(tie).ok_or_else(|| Damaged("the record of a dependency".into()))?
            }
            Kind::Extension(SavedExtension { user, time, cpu_seconds }) => {
                self.extensions.entry(user.into()).or_default().push(Extension { time, cpu_seconds })
            }
            Kind::Peer(peer) => drop(self.peers.known.insert(peer.name.as_str().into(), Arc::new(peer))),
            Kind::Departure(departure) => self.peers.add_departure(departure),
            Kind::Ledger(SavedLedger { peer, floor, answers }) => {
                let answers =
                    answers.into_iter().map(|saved| (saved.generation, load_answer(saved))).collect();
                self.ledgers.insert(peer.into(), Ledger { floor, answers });
            }
            Kind::Pause(SavedPause { destination, user, until }) => {
                self.peers.pauses.insert((destination.into(), user.into()), until);
            }
            Kind::Token(token) => drop(self.tokens.insert(Digest::from_bytes(&token.digest), token)),
            Kind::Letter(letter) => self.outbox.letters.push_back(letter),
            Kind::Digest(digest) => drop(self.outbox.digests.insert(digest.to.clone(), digest)),
            Kind::Queue(queue) => drop(self.queues.insert(queue.name.into(), owned(&queue.attributes))),
            Kind::Node(saved) => {
                let mut node = Node { last_used: saved.last_used, ..Node::new(saved.name.into()) };
                node.define(owned(&saved.attributes), saved.facts, &self.catalogue);
                self.queues_with_nodes.extend(node.queue.clone());
                self.nodes.insert(node.name.clone(), node);
            }
            Kind::Job(saved) => {
                let sequence = saved.sequence;
                self.put(
                    self.load_job(saved).ok_or_else(|| Damaged(format!("the record of job {sequence}")))?,
                );
            }
            Kind::Answer(saved) => {
                self.answers
                    .generations
                    .entry(saved.generation)
                    .or_default()
                    .insert(Digest::from_bytes(&saved.key), load_answer(saved));
            }
            Kind::Bulk(saved) => self.bulks.push_back(Bulk {
                key: Digest::from_bytes(&saved.key),
                caller: Arc::new(saved.caller.unwrap_or_default()),
                change: Arc::new(saved.change.unwrap_or_default()),
                done: saved.done as usize,
                refusals: Refusals(saved.refusals),
            }),
        }
        Ok(())
    }

    fn load_job(&self, saved: SavedJob) -> Option<Job> {
        let attributes = owned(&saved.attributes);
        let (queue, _) = self.queues.get_key_value(saved.queue.as_str())?;
        let class = Class::of(saved.user.into(), queue.clone(), &attributes, self)?;
        let execution = match saved.execution {
            Some(saved) => {
                let seat = |(name, slot): (&String, u32)| {
                    Some(Seat { node: self.nodes.get(name.as_str())?.name.clone(), slot })
                };
                let seats = saved.nodes.iter().zip(saved.slots).map(seat).collect::<Option<_>>()?;
                let holder = |boot: Boot| (Name::from(boot.node), Name::from(boot.id));
                Some(Arc::new(Execution {
                    started: saved.started,
                    seats,
                    holders: saved.holders.into_iter().map(holder).collect(),
                    verdict: saved.verdict,
                    is_superseded: saved.is_superseded,
                    used: saved.used,
                    remarks: saved.remarks,
                    has_script_ended: saved.has_script_ended,
                    pace: match (saved.is_suspended, saved.is_resuming) {
                        (false, _) => Pace::Running,
                        (true, false) => Pace::Suspended,
                        (true, true) => Pace::Resuming,
                    },
                    notices: saved.notices.into(),
                    rate: saved.rate,
                    paused_seconds: saved.paused_seconds,
                    paused_since: saved.paused_since,
                }))
            }
            None => None,
        };
        let array = match saved.array {
            Some(saved_job::Array { waiting: bounds, began, any_failed, any_deleted }) => {
                let mut waiting = Ranges::default();
                bounds.chunks_exact(2).for_each(|pair| waiting.insert(pair[0]..pair[1]));
                let indices = Arc::new(attributes.text(job::INDICES)?.parse().ok()?);
                Some(Box::new(Array { indices, waiting, began, any_failed, any_deleted }))
            }
            None => None,
        };
        Some(Job {
            id: JobId { sequence: saved.sequence, index: saved.index },
            class: self.jobs.shared(class),
            held: crate::job::is_held(&attributes),
            interactive: attributes.is_true(job::INTERACTIVE),
            attributes,
            program: Digest::from_bytes(&saved.program),
            environment: Digest::from_bytes(&saved.environment),
            submitted: saved.submitted,
            modified: saved.modified,
            eligible: saved.eligible,
            run_count: saved.run_count,
            failed_launches: saved.failed_launches,
            blocked: saved.is_blocked,
            early: saved.is_early,
            forgotten: saved.is_forgotten,
            charged_bytes: saved.charged_bytes,
            departure: saved.departure,
            rank: saved.rank.unwrap_or(saved.sequence),
            follows: saved.follows,
            first_priority: saved.first_priority,
            backfills_before: saved.backfills_before,
            deleted_by: saved.deleted_by.map(Name::from),
            execution,
            array,
            ending: None,
        })
    }
}

/// A copy, since decoded bytes keep the whole buffer that they came from alive.
pub(crate) fn owned(packed: &[u8]) -> Attributes {
    Attributes::from_packed(bytes::Bytes::copy_from_slice(packed))
}

fn save_job(job: &Job) -> SavedJob {
    SavedJob {
        sequence: job.id.sequence,
        index: job.id.index,
        user: job.class.user.to_string(),
        queue: job.class.queue.to_string(),
        attributes: job.attributes.packed().clone(),
        program: job.program.into(),
        environment: job.environment.into(),
        submitted: job.submitted,
        modified: job.modified,
        eligible: job.eligible,
        run_count: job.run_count,
        failed_launches: job.failed_launches,
        is_blocked: job.blocked,
        is_early: job.early,
        is_forgotten: job.forgotten,
        charged_bytes: job.charged_bytes,
        departure: job.departure,
        rank: (job.rank != job.id.sequence).then_some(job.rank),
        follows: job.follows,
        first_priority: job.first_priority,
        backfills_before: job.backfills_before,
        deleted_by: job.deleted_by.as_deref().map(str::to_owned),
        execution: job.execution.as_ref().map(|execution| saved_job::Execution {
            started: execution.started,
            nodes: execution.seats.iter().map(|seat| seat.node.to_string()).collect(),
            slots: execution.seats.iter().map(|seat| seat.slot).collect(),
            holders: execution
                .holders
                .iter()
                .map(|(node, id)| Boot { node: node.to_string(), id: id.to_string() })
                .collect(),
            verdict: execution.verdict.clone(),
            is_superseded: execution.is_superseded,
            used: execution.used.clone(),
            remarks: execution.remarks.clone(),
            has_script_ended: execution.has_script_ended,
            is_suspended: execution.pace != Pace::Running,
            is_resuming: execution.pace == Pace::Resuming,
            notices: execution.notices.iter().cloned().collect(),
            rate: execution.rate,
            paused_seconds: execution.paused_seconds,
            paused_since: execution.paused_since,
        }),
        array: job.array.as_ref().map(|array| saved_job::Array {
            waiting: array.waiting.iter().flat_map(|range| [range.start, range.end]).collect(),
            began: array.began,
            any_failed: array.any_failed,
            any_deleted: array.any_deleted,
        }),
    }
}

fn load_answer(saved: SavedAnswer) -> Answer {
    match saved.sequence {
        0 => Answer::Done(saved.refusals.into()),
        sequence => Answer::Submitted { sequence, is_array: saved.is_array },
    }
}

fn save_answer(generation: u64, key: Digest, answer: &Answer) -> SavedAnswer {
    let saved = SavedAnswer { generation, key: key.into(), ..SavedAnswer::default() };
    match answer {
        Answer::Submitted { sequence, is_array } => {
            SavedAnswer { sequence: *sequence, is_array: *is_array, ..saved }
        }
        Answer::Done(refusals) => SavedAnswer { refusals: refusals.to_vec(), ..saved },
    }
}
