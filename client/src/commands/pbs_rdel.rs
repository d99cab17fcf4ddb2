//! `pbs_rdel`.

use std::ffi::OsString;

use qorum_proto::request::Body;

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    request,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_rdel",
    summary: "Delete reservations, with their queues and jobs",
    usage: "pbs_rdel reservation...",
    help: "\
Example:
  pbs_rdel R12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let ids = Arguments::parse(words, "")?.take_names();
    if ids.is_empty() {
        return Err(Failure::usage("", "name a reservation"));
    }
    for id in ids {
        let reply = console.connection.ask(Body::Cancel(id.clone()))?;
        for refusal in &reply.refusals {
            let message = format!("{} {}", refusal.message, request::whole_id(&id, &reply.server));
            console.report(Failure::refused(refusal, message));
        }
    }
    Ok(())
}
