//! `showbf`.

use std::ffi::OsString;

use bstr::ByteSlice;
use qorum_proto::inquiry::Kind;

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    findings::span,
    output::scaled::{Rounding, Scaled},
};

pub const MANUAL: Manual = Manual {
    name: "showbf",
    summary: "Show what could start at once",
    usage: "showbf [-q queue] [--json]",
    help: "\
Each row is what is free, and for how long, before a planned start or a reservation needs it.
Limits and licences are not counted: qsub --test-only tries a whole job.
  -q, -c QUEUE  on the nodes of this queue, and not of the default one

Example:
  showbf -q gpu
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse_with_long(words, "c:q:", &["json"])?;
    if !arguments.take_names().is_empty() {
        return Err(Failure::usage("", "name a queue with -q"));
    }
    let queue = arguments.last('q').or(arguments.last('c')).unwrap_or_default().to_str_lossy().into_owned();
    let (findings, out) = (console.inquire(Kind::GapsIn(queue), |_, _| {})?, &mut console.out);
    if arguments.has_long("json") {
        out.line(serde_json::json!({ "time": findings.time, "gaps": findings.gaps }).to_string());
    } else if findings.gaps.is_empty() {
        out.line("no procs available");
    } else {
        out.line("Procs  Nodes   GPUs      Duration  Most on one node");
        out.line("-----  -----  -----  ------------  ----------------");
        for gap in findings.gaps {
            let mem = Scaled { amount: gap.its_mem_bytes, prefix: 0 }.within(99_999, Rounding::Down);
            let (procs, nodes, gpus, time) = (gap.procs, gap.nodes, gap.gpus, span(gap.seconds));
            out.line(format!(
                "{procs:5}  {nodes:5}  {gpus:5}  {time:>12}  ncpus={}:mem={mem}",
                gap.most_procs
            ));
        }
    }
    Ok(())
}
