//! The progress bar of a deletion.
//!
//! A request says nothing until it is done, and splitting it would cost time. So each cell of the bar
//! stands for one job, evenly spaced through the list, and fills once the server has dealt with that job.

use std::{
    io::{self, IsTerminal, Write},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use qorum_common::connection::Connection;
use qorum_proto::{Object, Query, request::Body};

use super::Selection;
use crate::request;

const CELLS: usize = 40;
const FIRST_SHOWN_AFTER: Duration = Duration::from_millis(500);
const REDRAWN_AFTER: Duration = Duration::from_millis(200);

pub fn show_during<T>(connection: &Connection, selection: &Selection, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel();
        // Without a thread to spare, the jobs are deleted all the same.
        let _ = thread::Builder::new().spawn_scoped(scope, move || watch(connection, selection, &done));
        work()
    })
}

fn watch(connection: &Connection, Selection { jobs, server, .. }: &Selection, done: &Receiver<()>) {
    let samples = (1..=CELLS).map(|cell| jobs[(cell * jobs.len()).div_ceil(CELLS) - 1]);
    let still_there = Query {
        operands: samples.map(|job| job.id.text(job.is_array, server)).collect(),
        filters: vec![request::in_states("QHRSB")],
        ..request::query(Object::Job, Some(&[]))
    };
    let mut shown = String::new();
    let mut pause = FIRST_SHOWN_AFTER;
    while done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let Ok(reply) = connection.ask(Body::Query(still_there.clone())) else { break };
        shown = bar(CELLS.saturating_sub(reply.rows.len()), jobs.len());
        let _ = write!(io::stderr(), "\r{shown}");
        pause = REDRAWN_AFTER;
    }
    if !shown.is_empty() {
        let _ = write!(io::stderr(), "\r{}\r", " ".repeat(shown.len()));
    }
}

fn bar(filled: usize, jobs: usize) -> String {
    format!("deleting [{:CELLS$}] {:3}% of {jobs}", "#".repeat(filled), 100 * filled / CELLS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_fills_and_keeps_its_length_so_that_it_covers_the_last() {
        assert_eq!(bar(10, 900), format!("deleting [##########{}]  25% of 900", " ".repeat(30)));
        assert_eq!(bar(0, 900).len(), bar(CELLS, 900).len());
    }
}
