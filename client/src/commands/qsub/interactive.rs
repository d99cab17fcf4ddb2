//! `-I`: waits for the job to start, and joins this terminal to it.

use std::{thread, time::Duration};

use nix::sys::signal::Signal;
use qorum_common::attribute::{Attributes, job};
use qorum_proto::{Object, Query, Task, call, request::Body};

use super::block;
use crate::{
    call::{Line, Streams, shell_status, terminal, x11::Forwarding},
    console::Console,
    failure::Failure,
    request,
};

/// Between calls to a node that does not have the job yet.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub fn attend(console: &mut Console, id: &str, x11: Option<Forwarding>) -> Result<(), Failure> {
    let is_terminal = terminal::describe().is_some();
    block::delete_on(block::INTERRUPTIONS.into_iter().chain([Signal::SIGHUP]), id.into());
    say(console, format!("qsub: waiting for job {id} to start\n"))?;
    let outcome = await_start(console, id, x11.as_ref()).and_then(|line| {
        say(console, format!("qsub: job {id} ready\n\n"))?;
        line.converse(Streams { sends_input: true, is_terminal, x11 })
    });
    block::unless_interrupted();
    console.status = shell_status(outcome?);
    say(console, format!("\nqsub: job {id} completed\n"))
}

fn say(console: &mut Console, text: String) -> Result<(), Failure> {
    console.out.push(text);
    Ok(console.out.flush()?)
}

/// A launch may fail and be tried again, so the job is followed until it takes the call or ends.
fn await_start(console: &Console, id: &str, x11: Option<&Forwarding>) -> Result<Line, Failure> {
    let (mut pause, mut unanswered) = (FIRST_PAUSE, String::new());
    loop {
        let fields = [job::STATE, job::EXEC_HOST, job::SUBSTATE, job::COMMENT];
        let query = Query {
            operands: vec![id.into()],
            await_start: true,
            ..request::query(Object::Job, Some(&fields))
        };
        let job = Attributes::from_packed(
            console.ask(Body::Query(query))?.rows.pop().unwrap_or_default().attributes,
        );
        if job.text(job::STATE).is_none_or(|state| state == "F") {
            return Err(Failure { advice: unanswered, ..block::never_ran(id, &job) });
        }
        if let Some(node) = Console::nodes_of(&job).first() {
            let x11_cookie = x11.map(|x11| x11.cookie.to_vec()).unwrap_or_default().into();
            let task = Task { terminal: terminal::describe(), x11_cookie, ..Task::default() };
            match console.target(id.into(), node)?.call(call::Kind::Interactive(task)) {
                Ok(line) => return Ok(line),
                Err(failure) => unanswered = failure.message,
            }
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
