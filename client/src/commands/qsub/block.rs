//! `-W block=true`: waits for the job, and takes its exit status.

use std::{
    process,
    sync::{Mutex, PoisonError},
    thread,
};

use bstr::ByteSlice;
use nix::sys::signal::{SigSet, Signal};
use qorum_common::attribute::{Attributes, job};
use qorum_proto::{
    Object, Query,
    job_action::{Delete, Kind},
    request::Body,
};

use crate::{change_jobs, console::Console, failure::Failure, request};

const INTERRUPTED_STATUS: u8 = 2;
const DELETED_STATUS: u8 = 3;
const DELETED_SUBSTATE: i64 = 91;

/// Held by an interruption until it exits, so that the end of the job that it deletes does not decide the status.
static EXITING: Mutex<()> = Mutex::new(());

pub fn wait(console: &mut Console, id: String) -> Result<(), Failure> {
    delete_on_interrupt(id.clone());
    console.out.flush()?;
    let fields = [job::EXIT_STATUS, job::SUBSTATE, job::COMMENT];
    let query =
        Query { operands: vec![id.clone()], await_end: true, ..request::query(Object::Job, Some(&fields)) };
    let row = console.ask(Body::Query(query))?.rows.pop().unwrap_or_default();
    drop(EXITING.lock().unwrap_or_else(PoisonError::into_inner));
    console.status = status(&id, &Attributes::from_packed(row.attributes))?;
    Ok(())
}

fn status(id: &str, job: &Attributes) -> Result<u8, Failure> {
    let is_deleted = job.integer(job::SUBSTATE) == Some(DELETED_SUBSTATE);
    match job.integer(job::EXIT_STATUS).filter(|_| !is_deleted) {
        Some(0) => Ok(0),
        // As in PBS, the low byte: 15 for a job that SIGTERM ended.
        Some(status) => Ok((status as u8).max(1)),
        None => {
            let comment = job.get(job::COMMENT).unwrap_or(b"Job was deleted").to_str_lossy();
            let message = match comment.split_once(" and terminated by ") {
                Some((_, user)) => format!("{id} Job to be deleted at request of {user}"),
                None => format!("{id} {comment}"),
            };
            Err(Failure::new(DELETED_STATUS, message, ""))
        }
    }
}

/// As in PBS, whoever stops the wait stops the job. A hang-up leaves it running, since nobody chose that.
fn delete_on_interrupt(id: String) {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM]);
    let watch = move || {
        let Ok(signal) = signals.wait() else { return };
        let _exiting = EXITING.lock();
        let mut console = Console::new(&super::MANUAL);
        let message = format!("wait for job {id} interrupted by signal {}", signal as i32);
        console.report(Failure::new(INTERRUPTED_STATUS, message, "the job is being deleted"));
        if let Err(failure) = change_jobs::run(&mut console, vec![id], Kind::Delete(Delete::default())) {
            console.report(failure);
        }
        process::exit(INTERRUPTED_STATUS.into());
    };
    // The thread inherits the mask. Without it, the signals must keep their usual effect.
    if signals.thread_block().is_ok() && thread::Builder::new().spawn(watch).is_err() {
        let _ = signals.thread_unblock();
    }
}

#[cfg(test)]
mod tests {
    use qorum_common::attribute::Key;

    use super::*;
    use crate::output::row;

    fn status_of(attributes: &[(Key, &str, &str)]) -> Result<u8, Failure> {
        status("1.head", &Attributes::from_packed(row("1.head", attributes).attributes))
    }

    #[test]
    fn the_status_is_the_low_byte_of_the_jobs() {
        for (exit_status, expected) in [("0", 0), ("7", 7), ("271", 15), ("-29", 227), ("256", 1)] {
            assert_eq!(status_of(&[(job::EXIT_STATUS, "", exit_status)]), Ok(expected));
        }
    }

    #[test]
    fn a_deleted_job_or_array_gives_three() {
        assert_eq!(
            status_of(&[(job::COMMENT, "", "Deleted by ana")]),
            Err(Failure::new(3, "1.head Deleted by ana", ""))
        );
        assert_eq!(
            status_of(&[(job::EXIT_STATUS, "", "2"), (job::SUBSTATE, "", "91")]).unwrap_err().status,
            3
        );
    }
}
