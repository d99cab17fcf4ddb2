//! `pbsnodes`.

mod summary;

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_common::attribute::{Attributes, node};
use qorum_proto::{Manage, Object, Query, Reply, Row, Setting, request::Body, setting::Operation};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::{
        Output,
        details::{Details, Format},
        table::Excess,
        visible,
    },
    request,
};
use summary::Summary;

pub const MANUAL: Manual = Manual {
    name: "pbsnodes",
    summary: "Show nodes, or take them out of service",
    usage: "pbsnodes [-S [-j] [-L]] [-F json | -F dsv [-D delimiter]] -a | node...
       pbsnodes -l
       pbsnodes [-o | -r] [-C comment] node...",
    help: "\
Without an option that changes them, it shows every attribute of the nodes.
  -a          all nodes
  -S          a table of what each has; with -j, of what is free, and its jobs; with -L, nothing is cut
  -F FORMAT   json or dsv
  -l          only the nodes that are down or offline, with their comments
  -o, -r      mark them offline, so that they get no new jobs, or put them back
  -C COMMENT  set their comment; an empty one removes it
  -q          print no errors

Examples:
  pbsnodes -aSj
  pbsnodes -o -C 'bad disk' node03
  pbsnodes -r -C '' node03
",
};

/// PBS's `pbsnodes` has one status for every fault.
const FAILED: u8 = 1;

enum Task {
    Show(Format),
    OutOfService,
    Change(Vec<Setting>),
}

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    // A host is one node, so `-v` and `-H` make no difference.
    let mut arguments =
        Arguments::parse(words, "acC:D:F:HjlLoqrs:Sv").map_err(|it| it.with_status(FAILED))?;
    console.quiet = arguments.has('q');
    let names = arguments.take_names();
    let task = task(&arguments, &names).map_err(|it| it.with_status(FAILED))?;
    console.require_server(&arguments.last('s').unwrap_or_default().to_str_lossy())?;
    match task {
        Task::Change(settings) => change(console, names, settings),
        Task::OutOfService => {
            list(console, request::query(Object::Node, Some(&[node::STATE, node::COMMENT])), out_of_service)
                .map(drop)
        }
        Task::Show(format) if arguments.has('S') => {
            let mut summary = Summary::new(format, arguments.has('j'), arguments.has('L'));
            let query = Query { operands: names, ..request::query(Object::Node, Some(summary::FIELDS)) };
            let server = list(console, query, |out, reply, row| summary.row(out, &reply.server, row));
            summary.finish(&mut console.out, server.as_deref().ok());
            server.map(drop)
        }
        Task::Show(format) => {
            let mut details = Details::new(Object::Node, format, false);
            let query = Query { operands: names, ..request::query(Object::Node, None) };
            let server = list(console, query, |out, reply, row| details.row(out, reply, row));
            details.finish(&mut console.out, server.as_deref().ok());
            server.map(drop)
        }
    }
}

fn task(arguments: &Arguments, names: &[String]) -> Result<Task, Failure> {
    let any = |letters: &str| letters.chars().any(|letter| arguments.has(letter));
    let misused = |advice| Err(Failure::usage("", advice));
    let set = |key, value: &[u8]| {
        let operation = if value.is_empty() { Operation::Unset } else { Operation::Set };
        request::setting_of(Object::Node, key, operation, value)
    };
    if any("corC") {
        if names.is_empty() || any("alSF") || (any("o") && any("cr")) {
            return misused("to change nodes, name them, and give -o or -r, -C, or both");
        }
        let state = any("cor").then(|| set(node::STATE, if any("o") { b"offline" } else { b"free" }));
        let comment = arguments.last('C').map(|comment| set(node::COMMENT, comment));
        Ok(Task::Change(state.into_iter().chain(comment).collect()))
    } else if any("l") {
        if names.is_empty() && !any("SF") {
            Ok(Task::OutOfService)
        } else {
            misused("-l takes no nodes, -S or -F")
        }
    } else if names.is_empty() && !any("a") {
        misused("name nodes, or give -a for all")
    } else {
        Ok(Task::Show(Format::chosen(arguments)?))
    }
}

fn change(console: &mut Console, names: Vec<String>, settings: Vec<Setting>) -> Result<(), Failure> {
    let manage = Manage { object: Object::Node.into(), names: names.clone(), settings, ..Manage::default() };
    let reply = console.connection.ask(Body::Manage(manage))?;
    for (name, refusal) in request::refusals_of_each(&reply, &names) {
        let message = format!("Error marking node {name} - {}", refusal.message);
        console.report_unnamed(Failure::new(FAILED, message, &refusal.advice));
    }
    Ok(())
}

/// Gives the server's name.
fn list(
    console: &mut Console,
    query: Query,
    show: impl FnMut(&mut Output, &Reply, &Row),
) -> Result<String, Failure> {
    let names = query.operands.clone();
    let reply = console.list(query, show)?;
    for (name, refusal) in request::refusals(&reply, &names) {
        let failure = |message: &str| Failure::new(FAILED, message, &refusal.advice);
        match name {
            Some(name) => {
                console.report_unnamed(failure(&format!("Node: {name},  Error: {}", refusal.message)))
            }
            None => console.report(failure(&refusal.message)),
        }
    }
    Ok(reply.server)
}

fn out_of_service(out: &mut Output, _: &Reply, row: &Row) {
    let attributes = Attributes::from_packed(row.attributes.clone());
    let state = attributes.get(node::STATE).unwrap_or_default();
    if state.contains_str("down") || state.contains_str("offline") {
        out.left(&row.name, 20, Excess::Kept);
        out.left(state, 0, Excess::Kept);
        out.push(visible(attributes.get(node::COMMENT).unwrap_or_default()));
        out.end_row();
    }
}
