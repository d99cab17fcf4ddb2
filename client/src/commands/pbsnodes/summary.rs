//! `pbsnodes -S`: a line for each node, of what it has or, with `-j`, of what is free.

use bstr::ByteSlice;
use qorum_common::{
    attribute::{Attributes, Key, node},
    resource,
};
use qorum_proto::Row;

use crate::{
    output::{
        Output,
        details::{Format, jobs_in_slots, push_delimited},
        json::{self, Document},
        scaled::{Rounding, Scaled},
        table::Excess,
    },
    request::before,
};

pub const FIELDS: &[Key] = &[
    node::STATE,
    node::JOBS,
    node::SUSPENDED_JOBS,
    node::RESOURCES_AVAILABLE,
    node::RESOURCES_ASSIGNED,
    node::COMMENT,
];

const HEADER: &str = "\
vnode           state           OS       hardware host            queue        mem     ncpus   nmics   ngpus  comment
--------------- --------------- -------- -------- --------------- ---------- -------- ------- ------- ------- ---------
";
const JOBS_HEADER: &str =
    "                                                        mem       ncpus   nmics   ngpus
vnode           state           njobs   run   susp      f/t        f/t     f/t     f/t   jobs
--------------- --------------- ------ ----- ------ ------------ ------- ------- ------- -------
";
const NOTHING: &[u8] = b"--";

enum Value<'a> {
    /// On the left of its column.
    Text(&'a [u8]),
    /// On the right, as numbers are.
    Amount(String),
    Number(u64),
    Jobs(Vec<&'a [u8]>),
}

/// Its name among delimited values, its name in JSON, its width (0 for the last), and its value.
type Cell<'a> = (&'static str, &'static str, usize, Value<'a>);

pub struct Summary {
    format: Format,
    of_jobs: bool,
    excess: Excess,
    document: Document,
    has_header: bool,
}

impl Summary {
    pub fn new(format: Format, of_jobs: bool, uncut: bool) -> Self {
        let excess = if uncut || format != Format::Text { Excess::Kept } else { Excess::Cut };
        Self { format, of_jobs, excess, document: Document::new("nodes"), has_header: false }
    }

    pub fn row(&mut self, out: &mut Output, server: &str, row: &Row) {
        let node = Attributes::from_packed(row.attributes.clone());
        let state = node.get(node::STATE).unwrap_or(NOTHING);
        let state = if matches!(self.excess, Excess::Kept) { state } else { before(state, b',') };
        let mut cells = vec![("state", "State", 15, Value::Text(state))];
        cells.extend(if self.of_jobs { use_cells(&node) } else { capacity_cells(&node) });
        match &self.format {
            Format::Text => self.text(out, &row.name, cells),
            Format::Json => self.json(out, server, &row.name, cells),
            Format::Dsv(delimiter) => delimited(out, &row.name, cells, delimiter),
        }
    }

    pub fn finish(&mut self, out: &mut Output, server: Option<&str>) {
        if self.format == Format::Json {
            self.document.finish(out, server);
        }
    }

    fn text(&mut self, out: &mut Output, name: &str, cells: Vec<Cell>) {
        if !std::mem::replace(&mut self.has_header, true) {
            out.push(if self.of_jobs { JOBS_HEADER } else { HEADER });
        }
        out.left(name, 15, self.excess);
        for (_, _, width, value) in cells {
            let excess = if width == 0 { Excess::Kept } else { self.excess };
            match value {
                Value::Text(text) => out.left(text, width, excess),
                // A cut would make it another number.
                Value::Amount(_) | Value::Number(_) => out.right(value.plain(), width, Excess::Kept),
                Value::Jobs(jobs) => {
                    out.push(Value::Jobs(jobs.into_iter().map(|job| before(job, b'.')).collect()).plain());
                }
            }
        }
        out.end_row();
    }

    fn json(&mut self, out: &mut Output, server: &str, name: &str, cells: Vec<Cell>) {
        self.document.item(out, server, name);
        for (_, key, _, value) in cells {
            self.document.key(out, key);
            match value {
                Value::Jobs(jobs) => json::strings(out, &jobs),
                Value::Number(_) => out.push(value.plain()),
                _ => json::string(out, &value.plain()),
            }
        }
    }
}

impl Value<'_> {
    fn plain(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.to_vec(),
            Self::Amount(text) => text.clone().into(),
            Self::Number(number) => number.to_string().into(),
            Self::Jobs(jobs) if jobs.is_empty() => NOTHING.to_vec(),
            Self::Jobs(jobs) => jobs.join(b",".as_bytes()),
        }
    }
}

fn delimited(out: &mut Output, name: &str, cells: Vec<Cell>, delimiter: &[u8]) {
    out.push(format!("vnode={name}"));
    for (key, _, _, value) in cells {
        out.push([delimiter, key.as_bytes(), b"="].concat());
        push_delimited(out, &value.plain(), delimiter);
    }
    out.push("\n");
}

/// Tools cut these tables by position, so the columns that mean nothing here stay.
fn capacity_cells(node: &Attributes) -> Vec<Cell<'_>> {
    let number = |resource| Value::Number(node.amount(node::RESOURCES_AVAILABLE, resource).unwrap_or(0));
    let host = node.resource(node::RESOURCES_AVAILABLE, resource::HOST);
    vec![
        ("OS", "OS", 8, Value::Text(NOTHING)),
        ("hardware", "hardware", 8, Value::Text(NOTHING)),
        ("host", "host", 15, Value::Text(host.unwrap_or(NOTHING))),
        ("queue", "queue", 10, Value::Text(NOTHING)),
        ("mem", "Memory", 8, Value::Amount(short(memory(node, node::RESOURCES_AVAILABLE)))),
        ("ncpus", "ncpus", 7, number(resource::NCPUS)),
        ("nmics", "nmics", 7, Value::Number(0)),
        ("ngpus", "ngpus", 7, number(resource::NGPUS)),
        ("comment", "comment", 0, Value::Text(node.get(node::COMMENT).unwrap_or(NOTHING))),
    ]
}

fn use_cells(node: &Attributes) -> Vec<Cell<'_>> {
    let jobs = jobs_in_slots(node.get(node::JOBS).unwrap_or_default());
    let suspended = node.integer(node::SUSPENDED_JOBS).unwrap_or(0).unsigned_abs();
    let free_of_total = |resource| {
        let [total, assigned] = [node::RESOURCES_AVAILABLE, node::RESOURCES_ASSIGNED]
            .map(|key| node.amount(key, resource).unwrap_or(0));
        Value::Amount(format!("{}/{total}", total.saturating_sub(assigned)))
    };
    let total = memory(node, node::RESOURCES_AVAILABLE);
    let assigned = memory(node, node::RESOURCES_ASSIGNED).in_unit(total.prefix, Rounding::Nearest);
    let free = Scaled { amount: total.amount.saturating_sub(assigned.amount), ..total };
    vec![
        ("njobs", "Total Jobs", 6, Value::Number(jobs.len() as u64)),
        ("run", "Running Jobs", 5, Value::Number((jobs.len() as u64).saturating_sub(suspended))),
        ("susp", "Suspended Jobs", 6, Value::Number(suspended)),
        ("mem(f/t)", "mem f/t", 12, Value::Amount(format!("{}/{}", short(free), short(total)))),
        ("ncpus(f/t)", "ncpus f/t", 7, free_of_total(resource::NCPUS)),
        ("nmics(f/t)", "nmics f/t", 7, Value::Amount("0/0".into())),
        ("ngpus(f/t)", "ngpus f/t", 7, free_of_total(resource::NGPUS)),
        ("jobs", "jobs", 0, Value::Jobs(jobs)),
    ]
}

fn memory(node: &Attributes, key: Key) -> Scaled {
    node.resource(key, resource::MEM).and_then(Scaled::parse).unwrap_or(Scaled { amount: 0, prefix: 1 })
}

fn short(size: Scaled) -> String {
    size.within(999, Rounding::Nearest).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::output::row;

    fn shown(format: Format, of_jobs: bool) -> String {
        let node = [
            (node::STATE, "", "offline,job-busy"),
            (node::JOBS, "", "1.head/0, 1.head/1, 2[3].head/2"),
            (node::RESOURCES_AVAILABLE, "host", "node01"),
            (node::RESOURCES_AVAILABLE, "mem", "131900000kb"),
            (node::RESOURCES_AVAILABLE, "ncpus", "4"),
            (node::RESOURCES_ASSIGNED, "mem", "2097152kb"),
            (node::RESOURCES_ASSIGNED, "ncpus", "3"),
            (node::COMMENT, "", "fan|disk"),
        ];
        let (mut summary, mut out) = (Summary::new(format, of_jobs, false), Output::default());
        summary.row(&mut out, "head", &row("node01", &node));
        summary.finish(&mut out, Some("head"));
        out.text().to_owned()
    }

    #[test]
    fn the_table_of_jobs_shows_what_is_free() {
        let row = "node01          offline              2     2      0  124gb/126gb     1/4     0/0     0/0 1,2[3]\n";
        assert_eq!(shown(Format::Text, true), format!("{JOBS_HEADER}{row}"));
    }

    #[test]
    fn json_has_whole_ids_and_the_whole_state() {
        let document: serde_json::Value = serde_json::from_str(&shown(Format::Json, true)).unwrap();
        let expected = json!({
            "State": "offline,job-busy", "Total Jobs": 2, "Running Jobs": 2, "Suspended Jobs": 0, "mem f/t": "124gb/126gb",
            "ncpus f/t": "1/4", "nmics f/t": "0/0", "ngpus f/t": "0/0", "jobs": ["1.head", "2[3].head"],
        });
        assert_eq!(document["nodes"]["node01"], expected);
    }

    #[test]
    fn delimited_values_are_named() {
        let expected = "vnode=node01|state=offline,job-busy|OS=--|hardware=--|host=node01|queue=--|mem=126gb\
                        |ncpus=4|nmics=0|ngpus=0|comment=fan\\|disk\n";
        assert_eq!(shown(Format::Dsv(b"|".into()), false), expected);
    }
}
