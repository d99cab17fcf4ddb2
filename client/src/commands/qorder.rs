//! `qorder`.

use std::ffi::OsString;

use qorum_common::job_id::JobRef;
use qorum_proto::job_action::Kind;

use crate::{
    arguments::Arguments,
    change_jobs,
    console::{Console, Manual},
    failure::Failure,
    request,
};

pub const MANUAL: Manual = Manual {
    name: "qorder",
    summary: "Swap the places of two waiting jobs",
    usage: "qorder job_identifier job_identifier",
    help: "\
Jobs of two queues change queues too. qstat still lists them in order of id.

Example:
  qorder 12 15
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let ids = Arguments::parse(words, "")?.take_names();
    let [first, second] = &ids[..] else { return Err(Failure::usage("", "name two jobs")) };
    ids.iter()
        .try_for_each(|id| JobRef::parse(id).map(drop).map_err(|why| change_jobs::malformed_id(id, why)))?;
    let reply = console.connection.ask(change_jobs::body(&ids[..1], &Kind::SwapWith(second.clone())))?;
    let [first, second] = [first, second].map(|id| request::whole_id(id, &reply.server));
    reply.refusals.first().map_or(Ok(()), |refusal| {
        Err(Failure::refused(refusal, format!("{} {first} or {second}", refusal.message)))
    })
}
