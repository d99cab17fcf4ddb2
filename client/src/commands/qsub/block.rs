//! `-W block=true`: waits for the job, and takes its exit status.

use std::sync::{Mutex, PoisonError};

use bstr::ByteSlice;
use nix::sys::signal::{SigSet, Signal};
use qorum_common::attribute::{Attributes, job};
use qorum_proto::{
    Object, Query,
    job_action::{Delete, Kind},
    request::Body,
};

use crate::{call::terminal, change_jobs, console::Console, failure::Failure, request};

pub const INTERRUPTIONS: [Signal; 3] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
const INTERRUPTED_STATUS: u8 = 2;
const DELETED_STATUS: u8 = 3;
const DELETED_SUBSTATE: i64 = 91;

/// Held by an interruption until it exits, so that the end of the job that it deletes does not decide the status.
static EXITING: Mutex<()> = Mutex::new(());

pub fn wait(console: &mut Console, id: String) -> Result<(), Failure> {
    // A hang-up leaves it running, since nobody chose that.
    delete_on(INTERRUPTIONS, id.clone());
    console.out.flush()?;
    let fields = [job::EXIT_STATUS, job::SUBSTATE, job::COMMENT];
    let query =
        Query { operands: vec![id.clone()], await_end: true, ..request::query(Object::Job, Some(&fields)) };
    let row = console.ask(Body::Query(query))?.rows.pop().unwrap_or_default();
    unless_interrupted();
    console.status = status(&id, &Attributes::from_packed(row.attributes))?;
    Ok(())
}

fn status(id: &str, job: &Attributes) -> Result<u8, Failure> {
    let is_deleted = job.integer(job::SUBSTATE) == Some(DELETED_SUBSTATE);
    match job.integer(job::EXIT_STATUS).filter(|_| !is_deleted) {
        Some(0) => Ok(0),
        // As in PBS, the low byte: 15 for a job that SIGTERM ended.
        Some(status) => Ok((status as u8).max(1)),
        None => Err(never_ran(id, job)),
    }
}

/// For a job that was deleted, or could not be started.
pub fn never_ran(id: &str, job: &Attributes) -> Failure {
    let comment = job.get(job::COMMENT).unwrap_or(b"Job was deleted").to_str_lossy();
    let message = match comment.split_once(" and terminated by ") {
        Some((_, rest)) => {
            format!("{id} Job to be deleted at request of {}", rest.split(';').next().unwrap_or(rest))
        }
        None => format!("{id} {comment}"),
    };
    Failure::new(DELETED_STATUS, message, "")
}

/// As in PBS, whoever stops the wait stops the job.
pub fn delete_on(signals: impl IntoIterator<Item = Signal>, id: String) {
    terminal::on_signal(SigSet::from_iter(signals), move |signal| {
        std::mem::forget(EXITING.lock());
        let mut console = Console::new(&super::MANUAL);
        let message = format!("wait for job {id} interrupted by signal {}", signal as i32);
        console.report(Failure::new(INTERRUPTED_STATUS, message, "the job is being deleted"));
        if let Err(failure) = change_jobs::run(&mut console, vec![id], Kind::Delete(Delete::default())) {
            console.report(failure);
        }
        INTERRUPTED_STATUS
    });
}

/// Never returns while an interruption is deleting the job.
pub fn unless_interrupted() {
    drop(EXITING.lock().unwrap_or_else(PoisonError::into_inner));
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
