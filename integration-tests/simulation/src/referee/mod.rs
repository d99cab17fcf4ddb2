//! Sees everything, and holds it against the one log that the heads have agreed on.

mod runs;

use std::collections::{BTreeMap, BTreeSet};

use qorum_common::{attribute::job, job_id::JobId};
use qorum_proto::{Ask, ask};
use qorum_server::head::{self, View};
use qorum_state::{Answer, Digest, Event, State};
use raft::eraftpb::{Entry, EntryType};

use runs::Runs;

use crate::{Counts, network::Host, outcome::Verdict, server::Store, world::World};

/// The founding snapshot stands for entry 1.
pub const FOUNDING_INDEX: u64 = 1;

pub struct Referee {
    pub runs: Runs,
    /// The index of the latest entry whose answer has reached a command.
    pub acknowledged: u64,
    pub last_change_of_membership: u64,
    /// The names of jobs that have left for the peer, and of those deleted on the way, which it may have too.
    pub moved: BTreeSet<String>,
    pub dropped_in_transit: BTreeSet<String>,
    /// Each committed entry, and the state after it.
    log: BTreeMap<u64, (Entry, State)>,
    leaders: BTreeMap<u64, u64>,
    /// By term and voter.
    votes: BTreeMap<(u64, u64), u64>,
    /// With the index at which each was first given.
    answers: BTreeMap<Digest, (u64, Answer)>,
    /// Every submission has a name of its own.
    sequences: BTreeMap<String, u64>,
}

impl World {
    /// The first head to apply an entry settles what it is.
    pub fn see_applied(&mut self, entry: &Entry) -> Verdict {
        let index = entry.index;
        if let Some((known, _)) = self.referee.log.get(&index) {
            require!(known == entry, ReplicasAgree, "entry {index} of term {} has been replaced", known.term);
            return Ok(());
        }
        note!(self, "entry {index} of term {} is committed: {}", entry.term, describe(entry));
        self.referee.commit(entry, &mut self.counts)
    }
}

fn describe(entry: &Entry) -> String {
    let encoded = if entry.entry_type == EntryType::EntryNormal { &entry.data } else { &entry.context };
    let command: qorum_proto::Command = prost::Message::decode(encoded.clone()).unwrap_or_default();
    match command.kind {
        Some(qorum_proto::command::Kind::Ask(ask)) => format!("{:.200}", format!("{:?}", ask.kind)),
        kind => format!("{kind:?}"),
    }
}

impl Referee {
    pub fn new(founded: State) -> Self {
        Self {
            runs: Runs::default(),
            acknowledged: 0,
            last_change_of_membership: 0,
            moved: BTreeSet::new(),
            dropped_in_transit: BTreeSet::new(),
            log: BTreeMap::from([(FOUNDING_INDEX, (Entry::default(), founded))]),
            leaders: BTreeMap::new(),
            votes: BTreeMap::new(),
            answers: BTreeMap::new(),
            sequences: BTreeMap::new(),
        }
    }

    pub fn last_index(&self) -> u64 {
        self.log.len() as u64
    }

    /// After every committed entry.
    pub fn state(&self) -> &State {
        &self.log[&self.last_index()].1
    }

    fn commit(&mut self, entry: &Entry, counts: &mut Counts) -> Verdict {
        let (index, mut state) = (entry.index, self.state().clone());
        require!(index == self.last_index() + 1, ReplicasAgree, "entry {index} is applied out of turn");
        let first_new = state.next_sequence;
        let events = head::apply(&mut state, entry);
        counts.count("entries committed");
        if entry.entry_type != EntryType::EntryNormal {
            counts.count("changes of membership");
            self.last_change_of_membership = index;
        }
        if state.has_bulk_in_progress() {
            counts.count("entries amid a bulk change");
        }
        for sequence in first_new..state.next_sequence {
            let job = state.jobs.get(JobId::whole(sequence)).expect("a new job is live");
            let name = job.attributes.text(job::NAME).unwrap_or_default();
            let twin = self.sequences.insert(name.into(), sequence);
            require!(
                twin.is_none(),
                NoJobDoubled,
                "{name} is job {sequence} as well as {}",
                twin.unwrap_or(0)
            );
        }
        for event in &events {
            match event {
                Event::Answered(key, _) if self.answers.contains_key(key) => {
                    counts.count("retries answered from memory")
                }
                Event::Answered(key, answer) => drop(self.answers.insert(*key, (index, answer.clone()))),
                Event::Finished(job) if job.departure.is_some() => {
                    let has_moved = job.attributes.get(job::MOVED_TO).is_some();
                    counts.add("jobs moved to the peer", has_moved.into());
                    let names = if has_moved { &mut self.moved } else { &mut self.dropped_in_transit };
                    names.insert(job.attributes.text(job::NAME).unwrap_or_default().into());
                }
                event => self.runs.follow(&state, event, counts)?,
            }
        }
        runs::check_loads(&state)?;
        self.log.insert(index, (entry.clone(), state));
        Ok(())
    }

    pub fn see_state(&self, host: Host, index: u64, state: &State) -> Verdict {
        let is_same = self.log.get(&index).is_some_and(|(_, known)| known == state);
        require!(is_same, ReplicasAgree, "{host} has a state of its own at entry {index}");
        Ok(())
    }

    pub fn see_leader(&mut self, term: u64, member: u64) -> Verdict {
        let first = *self.leaders.entry(term).or_insert(member);
        require!(first == member, OneLeaderPerTerm, "members {first} and {member} lead in term {term}");
        Ok(())
    }

    pub fn see_vote(&mut self, term: u64, voter: u64, candidate: u64) -> Verdict {
        let first = *self.votes.entry((term, voter)).or_insert(candidate);
        require!(
            first == candidate,
            OneVotePerTerm,
            "{voter} votes for {first} and {candidate} in term {term}"
        );
        Ok(())
    }

    /// A command has been told this.
    pub fn see_answer(&mut self, ask: &Ask, answer: &Answer) -> Verdict {
        let known = self.answers.get(&Digest::from_bytes(&ask.key)).filter(|(_, first)| first == answer);
        require!(known.is_some(), NoJobLost, "{answer:?} is not the answer that was committed");
        self.acknowledged = self.acknowledged.max(known.map_or(0, |(index, _)| *index));
        if let (Some(ask::Kind::Submission(submission)), Answer::Submitted { sequence, .. }) =
            (&ask.kind, answer)
        {
            let name = String::from_utf8_lossy(&submission.settings[0].value);
            require!(self.sequences.get(&*name) == Some(sequence), NoJobLost, "job {sequence} is not {name}");
        }
        Ok(())
    }

    pub fn see_read(&self, host: Host, at_least: u64, view: &View, store: &Store) -> Verdict {
        let index = view.position.index;
        require!(
            index >= at_least,
            ReadsAreFresh,
            "{host} shows entry {index}, after {at_least} was acknowledged"
        );
        self.see_state(host, index, &view.state)?;
        check_has_every_job(host, &view.state, store)
    }
}

/// Each is in memory or in history.
pub fn check_has_every_job(host: Host, state: &State, store: &Store) -> Verdict {
    for id in (1..state.next_sequence).map(JobId::whole) {
        let is_known = state.jobs.get(id).is_some() || store.history.contains(&id);
        require!(is_known, NoJobLost, "{host} knows nothing of job {}", id.sequence);
    }
    Ok(())
}
