//! `qenable`, `qdisable`, `qstart` and `qstop`.

use std::ffi::OsString;

use qorum_common::attribute::Key;
use qorum_proto::{Manage, Object, request::Body, setting::Operation};

use crate::{arguments::Arguments, console::Console, failure::Failure, request};

/// As in PBS, whatever the error.
pub const REFUSED: u8 = 2;

macro_rules! switch {
    ($name:ident $key:ident $value:literal $summary:literal $detail:literal) => {
        pub mod $name {
            use super::*;
            use crate::console::Manual;

            pub const MANUAL: Manual = Manual {
                name: stringify!($name),
                summary: $summary,
                usage: concat!(stringify!($name), " destination..."),
                help: concat!(
                    $detail,
                    " @server stands for all of its queues.\n\nExample:\n  ",
                    stringify!($name),
                    " short long\n"
                ),
            };

            pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
                set(words, console, qorum_common::attribute::queue::$key, $value)
            }
        }
    };
}

switch!(qenable ENABLED "True" "Let queues take new jobs" "For operators.");
switch!(qdisable ENABLED "False" "Keep queues from taking new jobs" "The jobs that they have still run.");
switch!(qstart STARTED "True" "Let the jobs of queues start, or be routed" "For operators.");
switch!(qstop STARTED "False" "Keep the jobs of queues from starting, or being routed" "Running jobs go on.");

fn set(words: Vec<OsString>, console: &mut Console, key: Key, value: &str) -> Result<(), Failure> {
    let typed = Arguments::parse(words, "")?.take_names();
    if typed.is_empty() {
        return Err(Failure::usage("", "name at least one queue"));
    }
    let (names, settings) = (
        console.local_names(&typed)?,
        vec![request::setting_of(Object::Queue, key, Operation::Set, value.as_bytes())],
    );
    let manage = Manage { object: Object::Queue.into(), names: names.clone(), settings, ..Manage::default() };
    let reply = console.connection.ask(Body::Manage(manage))?;
    for (name, refusal) in request::refusals_of_each(&reply, &names) {
        console.report(Failure::new(REFUSED, format!("{} {name}", refusal.message), &refusal.advice));
    }
    Ok(())
}
