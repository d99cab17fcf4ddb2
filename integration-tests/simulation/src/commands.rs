//! Commands on a login host, which retry under one request id until they are answered or give up.

use std::{collections::BTreeMap, sync::Arc};

use qorum_proto::{Ask, Cluster, ask};
use qorum_state::{Answer, testing};

use crate::{
    Bug,
    agenda::{Event, Millis},
    network::{Host, Packet},
    outcome::Verdict,
    world::World,
};

const PATIENCE: Millis = 30_000;

#[derive(Clone)]
pub enum Request {
    Ask(Arc<Ask>),
    /// It must show the entry with this index.
    Read {
        at_least: u64,
    },
    HandOver(u64),
}

/// One attempt of a command.
#[derive(Clone)]
pub struct Call {
    pub command: u64,
    pub attempt: u64,
    pub request: Request,
}

#[derive(Clone)]
pub enum Reply {
    Answer(Answer),
    Cluster(Arc<Cluster>),
    Unavailable,
}

struct Command {
    call: Call,
    began: Millis,
    gives_up: bool,
}

#[derive(Default)]
pub struct Commands {
    waiting: BTreeMap<u64, Command>,
    issued: u64,
}

impl Commands {
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Gives the command's number.
    pub fn ask(&mut self, world: &mut World, user: &str, kind: ask::Kind) -> u64 {
        let ask = testing::request(world.rng.u128(..), user, kind);
        self.issue(world, Request::Ask(Arc::new(ask)))
    }

    pub fn read(&mut self, world: &mut World) -> u64 {
        self.issue(world, Request::Read { at_least: world.referee.acknowledged })
    }

    /// An administrator repeats it until it is answered.
    pub fn insist(&mut self, command: u64) {
        self.waiting.entry(command).and_modify(|command| command.gives_up = false);
    }

    pub fn hand_over(world: &mut World, member: u64) {
        if let Some(server) = world.find_leader(Host::Login) {
            let call = Call { command: 0, attempt: 0, request: Request::HandOver(member) };
            world.send(Host::Login, Host::Server(server), Packet::Call(call));
        }
    }

    fn issue(&mut self, world: &mut World, request: Request) -> u64 {
        self.issued += 1;
        let call = Call { command: self.issued, attempt: 0, request };
        self.waiting.insert(self.issued, Command { call, began: world.now(), gives_up: true });
        self.retry(world, self.issued, 0);
        self.issued
    }

    /// Gives up on this attempt, unless it is over already, and makes the next.
    pub fn retry(&mut self, world: &mut World, command: u64, attempt: u64) {
        let Some(Command { call, began, gives_up }) =
            self.waiting.get_mut(&command).filter(|command| command.call.attempt == attempt)
        else {
            return;
        };
        let age = world.now() - *began;
        if *gives_up && age >= PATIENCE {
            world.counts.count("commands that gave up");
            self.waiting.remove(&command);
            return;
        }
        call.attempt += 1;
        let mut wait = 250;
        if let Some(server) = world.find_leader(Host::Login) {
            if let Request::Ask(ask) = &mut call.request {
                let ask = Arc::make_mut(ask);
                ask.age_seconds = (age.min(PATIENCE) / 1000) as u32;
                if world.has_bug(Bug::FreshRequestId) {
                    ask.key = world.rng.u128(..).to_be_bytes().to_vec().into();
                }
            }
            world.send(Host::Login, Host::Server(server), Packet::Call(call.clone()));
            wait = world.rng.u64(300..3000);
        }
        world.agenda.after(wait, Event::Retry { command, attempt: call.attempt });
    }

    /// Says whether the reply ends its command.
    pub fn receive(&mut self, world: &mut World, call: &Call, reply: &Reply) -> Verdict<bool> {
        let Call { command, attempt, .. } = *call;
        if self.waiting.get(&command).is_none_or(|waiting| waiting.call.attempt != attempt) {
            return Ok(false);
        }
        match (reply, &call.request) {
            (Reply::Unavailable, _) => {
                world.agenda.after(100, Event::Retry { command, attempt });
                return Ok(false);
            }
            (Reply::Answer(answer), Request::Ask(ask)) => {
                if let Answer::Submitted { sequence, .. } = answer {
                    note!(world, "job {sequence} is acknowledged");
                    world.counts.count("jobs acknowledged");
                }
                world.referee.see_answer(ask, answer)?;
                // A read that begins just now is the likeliest to miss the change.
                if !world.is_calm() && world.chance(20) {
                    self.read(world);
                }
            }
            _ => world.counts.count("reads"),
        }
        self.waiting.remove(&command);
        Ok(true)
    }
}
