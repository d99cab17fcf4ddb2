//! Turns the core's orders into what a node is sent.

mod launch;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use bytes::Bytes;
use prost::Message;
use qorum_common::attribute::{entries, job};
use qorum_common::environment;
use qorum_proto::{self as proto, End, Forget, Launch, Orders, Program, Stamp, end::Outcome, order::Kind};
use qorum_state::{Digest, Shelf};

use crate::head::{Launching, Order};
pub use launch::files;

/// A message is closed once it has this much, so that many large scripts do not add up past the limit.
const MESSAGE_BYTES: usize = 4 << 20;

pub type Blobs = BTreeMap<(Shelf, Digest), Bytes>;

/// What [`encode`] will look for.
pub fn needed_blobs(orders: &[Order]) -> impl Iterator<Item = (Shelf, Digest)> {
    orders.iter().flat_map(|order| match order {
        Order::Launch(Launching { job, .. }) => {
            vec![(Shelf::Programs, job.program), (Shelf::Environments, job.environment)]
        }
        _ => Vec::new(),
    })
}

/// The ends of launches whose blobs are gone. Unless the store is damaged, their jobs have been deleted since.
pub fn unlaunchable(orders: &[Order], blobs: &Blobs) -> Vec<End> {
    let ends = orders.iter().filter_map(|order| match order {
        Order::Launch(Launching { job, .. })
            if !needed_blobs(std::slice::from_ref(order)).all(|blob| blobs.contains_key(&blob)) =>
        {
            let note = "the server has lost its script or environment".into();
            Some(End {
                run: Some(job.run().into()),
                outcome: Outcome::NotLaunched.into(),
                note,
                ..End::default()
            })
        }
        _ => None,
    });
    ends.collect()
}

/// At least one message, without the [`unlaunchable`].
pub fn encode(server: &str, stamp: Stamp, orders: &[Order], blobs: &Blobs) -> Vec<Orders> {
    let fresh = || Orders { stamp: Some(stamp), ..Orders::default() };
    let (mut messages, mut message, mut bytes) = (Vec::new(), fresh(), 0);
    let mut positions: BTreeMap<(Digest, Digest), u32> = BTreeMap::new();
    for order in orders {
        if bytes > MESSAGE_BYTES {
            messages.push(std::mem::replace(&mut message, fresh()));
            (positions, bytes) = (BTreeMap::new(), 0);
        }
        let (run, kind) = match *order {
            Order::Launch(ref launching @ Launching { ref job, .. }) => {
                let program = blobs.get(&(Shelf::Programs, job.program));
                let Some((program, variables)) =
                    program.zip(blobs.get(&(Shelf::Environments, job.environment)))
                else {
                    continue;
                };
                let position = *positions.entry((job.program, job.environment)).or_insert_with(|| {
                    bytes += program.len() + variables.len();
                    message.programs.push(Program::decode(program.clone()).expect("a head encoded it"));
                    message.environments.push(variables.clone());
                    message.programs.len() as u32 - 1
                });
                let launch =
                    Launch { program: position, environment: position, ..launch::launch(server, launching) };
                bytes += launch.encoded_len();
                (job.run(), Kind::Launch(launch))
            }
            Order::Kill(run, ref kill) => (run, Kind::Kill(kill.clone())),
            Order::Steer(run, ref steer) => (run, Kind::Steer(steer.clone())),
            Order::Forget(run) => (run, Kind::Forget(Forget {})),
            Order::Pong(ping) => {
                message.pong = Some(ping);
                continue;
            }
        };
        message.orders.push(proto::Order { run: Some(run.into()), kind: Some(kind) });
    }
    messages.push(message);
    messages
}

/// The part of `Variable_List` that the server knows better than `qsub`.
pub fn origin_variables<'a>(attributes: &'a [u8], mut queue: &'a str) -> Vec<u8> {
    let mut host: &[u8] = b"";
    for entry in entries(attributes) {
        match entry.key {
            job::SUBMIT_HOST => host = entry.value,
            job::FIRST_QUEUE => queue = str::from_utf8(entry.value).unwrap_or(queue),
            _ => {}
        }
    }
    let mut variables = Vec::with_capacity(256);
    environment::push(&mut variables, "PBS_O_QUEUE", queue);
    environment::push(&mut variables, "PBS_O_HOST", host);
    variables
}

/// A subjob's own output path, from its array's.
pub fn with_index(path: &[u8], index: Option<u32>) -> Vec<u8> {
    index.map_or_else(|| path.to_vec(), |index| path.replace("^array_index^", index.to_string()))
}
