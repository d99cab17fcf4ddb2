//! The tables of queues and of the server: `qstat -Q`, `-q` and `-B`.

use qorum_common::{
    attribute::{Attributes, Key, policy, queue, server},
    resource,
};
use qorum_proto::Row;

use super::{alternate::Unit, counts::Counts};
use crate::output::{Output, table::Excess};

pub const QUEUE_FIELDS: &[Key] = &[
    queue::TYPE,
    queue::TOTAL_JOBS,
    queue::STATE_COUNT,
    queue::RESOURCES_MAX,
    queue::ENABLED,
    queue::STARTED,
    policy::MAX_RUNNING,
];
pub const SERVER_FIELDS: &[Key] =
    &[server::STATE, server::TOTAL_JOBS, server::STATE_COUNT, policy::MAX_RUNNING];

pub const QUEUES_HEADER: &str = "\
Queue              Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type
---------------- ----- ----- --- --- ----- ----- ----- ----- ----- ----- ----
";
pub const SERVERS_HEADER: &str = "\
Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext Status
---------------- ----- ----- ----- ----- ----- ----- ----- ----- -----------
";

pub fn queue(out: &mut Output, row: &Row) {
    let attributes = name_and_total(out, row, queue::TOTAL_JOBS);
    for switch in [queue::ENABLED, queue::STARTED] {
        out.right(if attributes.is_true(switch) { "yes" } else { "no" }, 3, Excess::Kept);
    }
    state_counts(out, attributes.get(queue::STATE_COUNT));
    match attributes.get(queue::TYPE) {
        Some(kind) => out.left(kind, 4, Excess::Marked),
        None => out.push("not defined"),
    }
    out.end_row();
}

pub fn server(out: &mut Output, row: &Row) {
    let attributes = name_and_total(out, row, server::TOTAL_JOBS);
    state_counts(out, attributes.get(server::STATE_COUNT));
    out.line(attributes.get(server::STATE).unwrap_or_default());
}

/// Tools pass the name back, so it is not cut. `Max` is `max_running`, or 0 for none.
fn name_and_total(out: &mut Output, row: &Row, total: Key) -> Attributes {
    let attributes = Attributes::from_packed(row.attributes.clone());
    out.left(&row.name, 16, Excess::Kept);
    count(out, attributes.integer(policy::MAX_RUNNING).unwrap_or(0));
    count(out, attributes.integer(total).unwrap_or(0));
    attributes
}

fn state_counts(out: &mut Output, counts: Option<&[u8]>) {
    for state in ["Queued", "Running", "Held", "Waiting", "Transit", "Exiting"] {
        count(out, Counts(counts.unwrap_or_default()).of(state));
    }
}

fn count(out: &mut Output, count: i64) {
    out.right(count.to_string(), 5, Excess::Kept);
}

#[derive(Default)]
pub struct Totals {
    running: i64,
    waiting: i64,
}

impl Totals {
    pub fn show(&self, out: &mut Output) {
        out.line(format!("{0:47}----- -----\n{0:47}{1:5} {2:5}", "", self.running, self.waiting));
    }
}

pub fn limits_header(out: &mut Output, server: &str) {
    out.line(format!("\nserver: {server}\n"));
    out.line("Queue            Memory CPU Time Walltime Node   Run   Que   Lm  State");
    out.line("---------------- ------ -------- -------- ---- ----- ----- ----  -----");
}

pub fn limits(out: &mut Output, row: &Row, unit: Unit, totals: &mut Totals) {
    let attributes = Attributes::from_packed(row.attributes.clone());
    let most = |resource| attributes.resource(queue::RESOURCES_MAX, resource);
    out.left(&row.name, 16, Excess::Kept);
    out.right(most(resource::MEM).and_then(|size| unit.show(size)).unwrap_or("--  ".into()), 6, Excess::Kept);
    out.right(most(resource::CPUT).unwrap_or(b"--   "), 8, Excess::Cut);
    out.right(most(resource::WALLTIME).unwrap_or(b"--   "), 8, Excess::Cut);
    out.right(most(resource::NODECT).unwrap_or(b"-- "), 4, Excess::Kept);
    let counts = Counts(attributes.get(queue::STATE_COUNT).unwrap_or_default());
    let (running, waiting) =
        (counts.of("Running"), counts.of("Queued") + counts.of("Held") + counts.of("Waiting"));
    count(out, running);
    count(out, waiting);
    *totals = Totals { running: totals.running + running, waiting: totals.waiting + waiting };
    let enabled = if attributes.is_true(queue::ENABLED) { 'E' } else { 'D' };
    let started = if attributes.is_true(queue::STARTED) { 'R' } else { 'S' };
    out.line(format!("{:>4}   {enabled} {started}", attributes.text(policy::MAX_RUNNING).unwrap_or("--")));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::row;

    #[test]
    fn a_queue_shows_its_counts_switches_and_limits() {
        let attributes = [
            (queue::TYPE, "", "Execution"),
            (queue::TOTAL_JOBS, "", "150004"),
            (queue::STATE_COUNT, "", "Transit:0 Queued:150000 Held:3 Waiting:0 Running:1 Exiting:0 Begun:0 "),
            (queue::RESOURCES_MAX, "walltime", "02:00:00"),
            (queue::ENABLED, "", "True"),
        ];
        let (mut out, mut totals) = (Output::default(), Totals::default());
        queue(&mut out, &row("short", &attributes));
        limits(&mut out, &row("short", &attributes), Unit::AsGiven, &mut totals);
        totals.show(&mut out);
        let expected = "\
short                0 150004 yes  no 150000     1     3     0     0     0 Exe*
short              --      --    02:00:00  --      1 150003   --   E S
                                               ----- -----
                                                   1 150003
";
        assert_eq!(out.text(), expected);
    }
}
