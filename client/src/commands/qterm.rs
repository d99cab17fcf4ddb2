//! `qterm`.

use std::ffi::OsString;

use qorum_proto::{Administer, administer::Kind, request::Body};

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
};

pub const MANUAL: Manual = Manual {
    name: "qterm",
    summary: "Stop the head that leads",
    usage: "qterm [-t quick] [-s] [server]",
    help: "\
For managers. Running jobs go on, and another head takes over if there is one.
  -t quick, -s  no effect: that is the only way, and the scheduler is part of the server

Example:
  qterm
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "fFimst:")?;
    let other = arguments.options.iter().find(|(letter, value)| *letter != 's' && value != b"quick");
    if let Some((letter, value)) = other {
        let advice = "qterm stops one head and leaves jobs running; qrerun requeues them, and each daemon stops by its signal";
        return Err(Failure::unsupported(
            format!("option -{letter} {}", value.escape_ascii()).trim_end(),
            advice,
        ));
    }
    arguments.take_names().iter().try_for_each(|server| console.require_server(server))?;
    console.ask(Body::Administer(Administer { kind: Some(Kind::Terminate(Default::default())) })).map(drop)
}
