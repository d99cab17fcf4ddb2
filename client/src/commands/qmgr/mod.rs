//! `qmgr`.

mod lines;
mod prompt;
mod quoting;
mod script;
mod show;
mod statement;

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, IsTerminal},
};

use qorum_common::{
    attribute::{self, Change, server},
    catalogue::Catalogue,
    error, quoted,
};
use qorum_proto::{
    Manage, Object, Query, Refusal, Reply, Setting, manage, request::Body, setting::Operation,
};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    output::visible,
    request,
};
use script::Script;
use statement::{Statement, Target, Verb};

pub const MANUAL: Manual = Manual {
    name: "qmgr",
    summary: "Show and change the server, queues, nodes and resources",
    usage: "qmgr [-a] [-c command] [-e] [-n] [-z] [server]",
    help: "\
Without -c, commands are read from standard input, at a terminal with editing and history.
  -a  stop at the first error
  -e  echo each command
  -n  check the syntax, and carry nothing out
  -z  print no errors

A command is VERB OBJECT [NAME,...] [ATTRIBUTE [= VALUE], ...], and ends at a semicolon or the line's end.
  Verbs    create, delete, set, unset, list, print; help, quit
  Objects  server, queue, node, resource, sched; the name @default stands for all
Verbs and objects may be shortened. += and -= change lists and numbers. What print writes can be read back.

Examples:
  qmgr -c 'create queue short queue_type = execution, enabled = true, started = true'
  qmgr -c 'set queue short resources_max.walltime = 01:00:00'
  qmgr -c 'create resource matlab type = long, flag = q'
  qmgr -c 'print server' > site.qmgr
",
};

/// PBS's statuses, where it does not use the error's number.
const FAILED: u8 = 1;
const STOPPED_AT_REFUSAL: u8 = 2;

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "ac:enz").map_err(|failure| failure.with_status(FAILED))?;
    console.quiet = arguments.has('z');
    let servers = arguments.take_names();
    servers.iter().try_for_each(|server| console.require_server(server))?;
    let mut session = Session {
        console,
        server: servers.first().map_or("default", String::as_str),
        stops_at_error: arguments.has('a'),
        echoes: arguments.has('e'),
        checks_only: arguments.has('n'),
        script: None,
    };
    match arguments.last('c') {
        Some(commands) => session.read(commands),
        None if io::stdin().is_terminal() => session.read(BufReader::new(prompt::Prompt::open()?)),
        None => {
            session.script = Some(Script::default());
            session.read(io::stdin().lock())?;
            session.script.map_or(Ok(()), |script| script.finish(console))
        }
    }
}

/// The changes that a script would make, each with its line, for a cluster that is only simulated.
pub fn changes_in(mut input: impl BufRead) -> Result<Vec<(usize, Manage)>, String> {
    let (mut script, mut changes, mut lines_read) = (Script::default(), Vec::new(), 0);
    loop {
        let line = lines_read + 1;
        let told = |failure: Failure| format!("line {line}: {}; {}", failure.message, failure.advice);
        let Some(commands) = lines::read(&mut input, &mut lines_read).map_err(told)? else {
            return Ok(changes);
        };
        for command in commands {
            match statement::parse(&command).map_err(told)? {
                Statement::Quit => return Ok(changes),
                Statement::Help => {}
                Statement::On(mut target) => {
                    script.follow(&mut target);
                    let local = target.names.iter().map(|name| name.split('@').next().unwrap_or_default());
                    let names = local.filter(|name| !name.is_empty() && target.object != Object::Server);
                    changes.extend(
                        target.change_to(names.map(String::from).collect()).map(|change| (line, change)),
                    );
                }
            }
        }
    }
}

impl Target {
    /// None if it only shows.
    fn change_to(&self, names: Vec<String>) -> Option<Manage> {
        let verb = match self.verb {
            Verb::Create => manage::Verb::Create,
            Verb::Delete => manage::Verb::Delete,
            Verb::Set | Verb::Unset => manage::Verb::Set,
            Verb::List | Verb::Print => return None,
        };
        Some(Manage { verb: verb.into(), object: self.object.into(), names, settings: self.settings.clone() })
    }
}

struct Session<'a> {
    console: &'a mut Console,
    /// As error messages name it.
    server: &'a str,
    stops_at_error: bool,
    echoes: bool,
    checks_only: bool,
    script: Option<Script>,
}

impl Session<'_> {
    fn read(&mut self, mut input: impl BufRead) -> Result<(), Failure> {
        let mut lines_read = 0;
        loop {
            self.console.out.flush()?;
            let number = lines_read + 1;
            let Some(commands) = lines::read(&mut input, &mut lines_read)? else { return Ok(()) };
            for command in commands {
                if !self.obey(&command, number)? {
                    return Ok(());
                }
            }
        }
    }

    /// Says whether to go on.
    fn obey(&mut self, command: &[u8], line: usize) -> Result<bool, Failure> {
        if self.echoes {
            self.console.out.line(visible(command));
        }
        match statement::parse(command) {
            Err(failure) => {
                self.console.report(failure.at(format_args!("line {line}")));
                return Ok(self.goes_on_after(FAILED));
            }
            Ok(Statement::Quit) => return Ok(false),
            Ok(Statement::Help) => self.console.out.push(MANUAL.help),
            Ok(Statement::On(_)) if self.checks_only => {}
            Ok(Statement::On(mut target)) => {
                self.script.iter_mut().for_each(|script| script.follow(&mut target));
                let mut refused = self.carry_out(&target)?;
                // What `print` writes creates objects that a new cluster has already.
                let is_bare =
                    self.script.is_some() && target.verb == Verb::Create && target.settings.is_empty();
                let existing =
                    [error::QUEUE_EXISTS, error::NODE_EXISTS, error::DUPLICATE].map(|error| error.code);
                refused.retain(|(_, refusal)| !(is_bare && existing.contains(&refusal.code)));
                if refused.is_empty() {
                    self.note_futile(&target);
                }
                refused.iter().for_each(|(name, refusal)| self.report(&target, name, refusal));
                return Ok(refused.is_empty() || self.goes_on_after(STOPPED_AT_REFUSAL));
            }
        }
        Ok(true)
    }

    fn note_futile(&mut self, target: &Target) {
        let set = target.settings.iter().filter(|setting| setting.operation() == Operation::Set);
        for attribute in set.filter_map(|setting| attribute::by_name(target.object, &setting.attribute)) {
            attribute.futility().inspect(|why| {
                self.console.note(format!("{} has no effect: {}", attribute.name, why.replace('`', "")))
            });
        }
    }

    fn goes_on_after(&mut self, status_if_stopped: u8) -> bool {
        if self.stops_at_error {
            self.console.status = status_if_stopped;
        }
        !self.stops_at_error
    }

    /// Gives the refusals, each with the name of its object.
    fn carry_out(&mut self, target: &Target) -> Result<Vec<(String, Refusal)>, Failure> {
        let names = match target.object {
            Object::Server => {
                for name in &target.names {
                    // A mistyped attribute reads as the name of a server.
                    let place = format!("{} is no attribute, so it is taken for a server", quoted(name));
                    let required = self.console.require_server(name.trim_start_matches('@'));
                    required.map_err(|failure| failure.at(place))?;
                }
                Vec::new()
            }
            _ => self.console.local_names(&target.names)?,
        };
        let is_qsub_default = |setting: &&Setting| {
            attribute::by_name(target.object, &setting.attribute)
                .is_some_and(|it| (target.object, it.key) == (Object::Server, server::DEFAULT_QSUB_ARGUMENTS))
        };
        for setting in target.settings.iter().filter(is_qsub_default) {
            if let Err(failure) = super::qsub::check_defaults(&String::from_utf8_lossy(&setting.value)) {
                return Ok(vec![(
                    String::new(),
                    error::ILLEGAL_VALUE.because(format!("{}\n{}", failure.message, failure.advice)),
                )]);
            }
        }
        let reply = match target.change_to(names.clone()) {
            Some(manage) => self.console.connection.ask(Body::Manage(manage))?,
            None => self.show(target, &names)?,
        };
        Ok(named(&reply, &names))
    }

    fn show(&mut self, target: &Target, names: &[String]) -> Result<Reply, Failure> {
        let wanted =
            target.settings.iter().map(|setting| Change::check(target.object, setting, &Catalogue::OPEN));
        let wanted: Vec<Change> = match wanted.collect() {
            Ok(wanted) => wanted,
            Err(refusal) => return Ok(Reply { refusals: vec![refusal], ..Reply::default() }),
        };
        let mut show = |verb, object, names: &[String]| {
            let query = Query { operands: names.to_vec(), ..request::query(object, None) };
            let mut printer = show::Printer::new(verb, object, &wanted);
            self.console.list(query, |out, _, row| printer.row(out, row))
        };
        // The whole server includes its resources and queues, which its attributes need to exist first.
        if (target.verb, target.object) == (Verb::Print, Object::Server) && wanted.is_empty() {
            for object in [Object::Resource, Object::Queue] {
                let reply = show(Verb::Print, object, &[])?;
                if !reply.refusals.is_empty() {
                    return Ok(reply);
                }
            }
        }
        show(target.verb, target.object, names)
    }

    fn report(&mut self, target: &Target, name: &str, refusal: &Refusal) {
        let failure =
            Failure::refused(refusal, format!("qmgr obj={name} svr={}: {}", self.server, refusal.message));
        let status = if matches!(target.verb, Verb::List | Verb::Print) { FAILED } else { failure.status };
        self.console.report_unnamed(failure);
        self.console.report(Failure::new(
            status,
            format!("Error ({}) returned from server", refusal.code),
            "",
        ));
    }
}

fn named(reply: &Reply, names: &[String]) -> Vec<(String, Refusal)> {
    request::refusals_of_each(reply, names)
        .into_iter()
        .map(|(name, refusal)| (name.into(), refusal.clone()))
        .collect()
}
