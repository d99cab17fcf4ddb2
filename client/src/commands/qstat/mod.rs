//! `qstat`.

mod alternate;
mod counts;
mod options;
mod plain;
mod summary;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
};

use qorum_common::{error, job_id::JobRef};
use qorum_proto::{Object, Query, Refusal, Reply, Row};

use crate::{
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    output::{Output, details::Details},
    request,
};
use options::{Options, View};

pub const MANUAL: Manual = Manual {
    name: "qstat",
    summary: "Show jobs, queues or the server",
    usage: "qstat [-p] [-w] [-x] [-J] [-t] [job_identifier... | destination...]
       qstat [-a|-i|-r|-H|-T] [-u users] [-n] [-s] [-1] [-G|-M] [-w] [-x] [-J] [-t] [job_identifier... | destination...]
       qstat -f [-w | -F json | -F dsv [-D delimiter]] [-x] [-J] [-t] [job_identifier... | destination...]
       qstat -Q [-f [-F format]] [destination...]
       qstat -q [-G|-M] [destination...]
       qstat -B [-f [-F format]] [server_name...]",
    help: "\
Which jobs, where none is named by its id:
  -x, -H    finished jobs too, or only those
  -u USERS  those of these users
  -r, -i    those that are running, or that are not
  -t, -J    subjobs too, or only arrays; both give only subjobs
How:
  -a        with what each asks for, as -u, -r, -i and -H also show
  -n, -s    with its nodes, or its comment; -1 keeps them on its line
  -G, -M    sizes in gigabytes, or megawords
  -T        when each is estimated to start, in place of the time used
  -p        the share done in place of the CPU time
  -w        wider columns; with -f, long values on one line
  -f        every attribute; with -F, as json or dsv
  -Q, -q    queues and their counts of jobs, or their limits
  -B        the server

Examples:
  qstat -u $USER
  qstat -s 12              why it waits
  qstat -x -f -F json 12   everything about it, even once it has finished
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let (options, operands) = Options::parse(words)?;
    console.out.cuts_ids = io::stdout().is_terminal();
    let mut listing = Listing {
        names_jobs: operands.iter().any(|operand| JobRef::parse(operand).is_ok()),
        details: Details::new(options.query.object(), options.format.clone(), !options.wide),
        options,
        rows: 0,
        totals: summary::Totals::default(),
        server: None,
    };
    let listed = match listing.options.query.object() {
        Object::Job if !operands.is_empty() => listing.jobs(console, &operands),
        _ => listing.list(console, &operands, true),
    };
    listing.finish(&mut console.out);
    listed
}

/// One table or document, however many requests it takes.
struct Listing {
    options: Options,
    details: Details,
    /// Tools that poll their jobs take every line but the header for one, so the server's comment is left out.
    names_jobs: bool,
    rows: usize,
    totals: summary::Totals,
    /// Known once the server has answered.
    server: Option<String>,
}

impl Listing {
    fn jobs(&mut self, console: &mut Console, operands: &[String]) -> Result<(), Failure> {
        let malformed = |operand: &str| is_job_id(operand).then(|| JobRef::parse(operand).err()).flatten();
        let go_together = |a: &str, b: &str| {
            is_job_id(a) == is_job_id(b) && malformed(a).is_none() && malformed(b).is_none()
        };
        for run in operands.chunk_by(|a, b| go_together(a, b)) {
            match malformed(&run[0]) {
                Some(why) => console.report(change_jobs::malformed_id(&run[0], why)),
                // As in PBS, a job named by its id is shown whatever its owner or state.
                None => request::batches(run)
                    .try_for_each(|batch| self.list(console, batch, !is_job_id(&run[0])))?,
            }
        }
        Ok(())
    }

    fn list(&mut self, console: &mut Console, operands: &[String], filtered: bool) -> Result<(), Failure> {
        let mut query = Query { operands: operands.to_vec(), ..self.options.query.clone() };
        query.filters.retain(|_| filtered);
        let reply = console.list(query, |out, reply, row| self.row(out, reply, row))?;
        for (operand, refusal) in request::refusals(&reply, operands) {
            console.report(Failure::refused(refusal, wording(refusal, operand, &reply.server)));
        }
        self.server = Some(reply.server);
        Ok(())
    }

    fn row(&mut self, out: &mut Output, reply: &Reply, row: &Row) {
        let (view, server) = (&self.options.view, reply.server.as_str());
        if self.rows == 0 {
            let comment =
                Some(&reply.server_comment[..]).filter(|comment| !comment.is_empty() && !self.names_jobs);
            match view {
                View::Full => {}
                View::Plain(plain) => plain.header(out, comment),
                View::Alternate(alternate) => alternate.header(out, server, comment),
                View::Queues => out.push(summary::QUEUES_HEADER),
                View::QueueLimits(_) => summary::limits_header(out, server),
                View::Servers => out.push(summary::SERVERS_HEADER),
            }
        }
        self.rows += 1;
        match view {
            View::Full => self.details.row(out, reply, row),
            View::Plain(plain) => plain.row(out, row),
            View::Alternate(alternate) => alternate.row(out, row),
            View::Queues => summary::queue(out, row),
            View::QueueLimits(unit) => summary::limits(out, row, *unit, &mut self.totals),
            View::Servers => summary::server(out, row),
        }
    }

    fn finish(&mut self, out: &mut Output) {
        match self.options.view {
            View::Full => self.details.finish(out, self.server.as_deref()),
            View::QueueLimits(_) if self.rows > 0 => self.totals.show(out),
            _ => {}
        }
    }
}

/// Any other operand is a destination.
fn is_job_id(operand: &str) -> bool {
    operand.starts_with(|first: char| first.is_ascii_digit())
}

fn wording(Refusal { code, message, .. }: &Refusal, operand: Option<&str>, server: &str) -> String {
    let Some(operand) = operand else { return message.clone() };
    let named = if is_job_id(operand) { request::whole_id(operand, server) } else { operand.to_owned() };
    match *code == error::JOB_FINISHED.code {
        true => format!("{named} {message}, use -x or -H to obtain historical job information"),
        false => format!("{message} {named}"),
    }
}
