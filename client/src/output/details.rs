//! Every attribute of a job, queue, node or server: as text, delimited values or JSON.

use std::collections::HashSet;

use bstr::ByteSlice;
use qorum_common::{
    attribute::{self, Attribute, Entry, Kind, node},
    environment, quoted,
};
use qorum_proto::{Object, Reply, Row};

use super::{
    Output,
    clock::Clock,
    is_inside_character,
    json::{self, Document},
    visible,
};
use crate::{arguments::Arguments, failure::Failure, request};

const LINE_COLUMNS: usize = 78;
const TAB_COLUMNS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// With its delimiter.
    Dsv(Vec<u8>),
    Json,
}

impl Format {
    /// From `-F` and `-D`.
    pub fn chosen(arguments: &Arguments) -> Result<Self, Failure> {
        let name = arguments.last('F').unwrap_or(b"default");
        match (name.to_ascii_lowercase().as_slice(), arguments.last('D')) {
            (b"default", None) => Ok(Self::Text),
            (b"json", None) => Ok(Self::Json),
            (b"dsv", Some(b"")) => Err(Failure::usage("", "-D: give a delimiter")),
            (b"dsv", delimiter) => Ok(Self::Dsv(delimiter.unwrap_or(b"|").to_vec())),
            (b"default" | b"json", Some(_)) => Err(Failure::usage("", "-D goes with -F dsv")),
            _ => Err(Failure::usage("", format!("-F: {} is not a format: give json or dsv", quoted(name)))),
        }
    }
}

pub struct Details {
    object: Object,
    format: Format,
    /// Long values of text go on to lines that start with a tab.
    folds: bool,
    document: Document,
    clock: Clock,
    scratch: Vec<u8>,
}

impl Details {
    pub fn new(object: Object, format: Format, folds: bool) -> Self {
        let document = Document::new(match object {
            Object::Job => "Jobs",
            Object::Queue => "Queue",
            Object::Node => "nodes",
            Object::Server | Object::Resource | Object::Sched => "Server",
            Object::Reservation => "Reservations",
        });
        let clock = if object == Object::Reservation { Clock::with_padded_days() } else { Clock::default() };
        Self { object, format, folds, document, clock, scratch: Vec::new() }
    }

    pub fn row(&mut self, out: &mut Output, reply: &Reply, row: &Row) {
        let (heading, indent) = match (self.object, &self.format) {
            (_, Format::Json) => return self.json_row(out, reply, row),
            (Object::Job, _) => ("Job Id: ", "\n    "),
            (Object::Reservation, _) => ("Resv ID: ", "\n"),
            (Object::Queue, _) => ("Queue: ", "\n    "),
            (Object::Server | Object::Resource | Object::Sched, _) => ("Server: ", "\n    "),
            (Object::Node, Format::Text) => ("", "\n     "),
            (Object::Node, _) => ("Name=", ""),
        };
        out.push(heading);
        out.push(visible(row.name.as_bytes()));
        for (attribute, entry) in in_order(self.object, row) {
            let value = match attribute.kind {
                Kind::Time => self.clock.show(entry.value),
                Kind::Environment => variable_list(&mut self.scratch, entry.value),
                _ if (self.object, entry.key) == (Object::Node, node::JOBS)
                    && self.format != Format::Text =>
                {
                    &entry.value.replace(" ", "")
                }
                _ => entry.value,
            };
            if let Format::Dsv(delimiter) = &self.format {
                out.push(delimiter);
                push_name(out, attribute, &entry);
                out.push("=");
                push_delimited(out, value, delimiter);
                continue;
            }
            out.push(indent);
            let column = "     = ".len() + push_name(out, attribute, &entry);
            out.push(" = ");
            if self.folds { push_folded(out, &visible(value), column) } else { out.push(visible(value)) }
        }
        out.push(if self.format == Format::Text { "\n\n" } else { "\n" });
    }

    pub fn finish(&mut self, out: &mut Output, server: Option<&str>) {
        if self.format == Format::Json {
            self.document.finish(out, server);
        }
    }

    fn json_row(&mut self, out: &mut Output, reply: &Reply, row: &Row) {
        self.document.item(out, &reply.server, &row.name);
        let mut open_list = None;
        for (attribute, entry) in in_order(self.object, row) {
            if open_list.take_if(|key| *key != entry.key).is_some() {
                self.document.close(out);
            }
            // PBS nests a name with a dot as it does a list of resources.
            let dotted = (attribute.kind == Kind::Time).then(|| attribute.name.split_once('.')).flatten();
            let (name, inner) = dotted.unwrap_or((attribute.name, entry.resource));
            if open_list.is_none() {
                self.document.key(out, name);
            }
            if attribute.kind.lists_resources() || dotted.is_some() {
                if open_list.replace(entry.key).is_none() {
                    self.document.open(out);
                }
                self.document.untrusted_key(out, inner.as_bytes());
            }
            let is_number = attribute.kind == Kind::Resources
                && reply.numeric_resources.iter().any(|name| name == entry.resource);
            self.json_value(
                out,
                if is_number { Kind::Float } else { attribute.kind_of(entry.resource) },
                entry,
            );
        }
    }

    fn json_value(&mut self, out: &mut Output, kind: Kind, Entry { key, value, .. }: Entry) {
        let of_node = self.object == Object::Node;
        match kind {
            // PBS gives a node's times in seconds, and a job's as dates.
            Kind::Time if of_node => json::number(out, value),
            Kind::Time => json::string(out, self.clock.show(value)),
            Kind::Environment => {
                self.document.open(out);
                for (name, value) in environment::variables(value) {
                    self.document.untrusted_key(out, name);
                    json::string(out, value);
                }
                self.document.close(out);
            }
            _ if of_node && key == node::JOBS => json::strings(out, &jobs_in_slots(value)),
            _ if kind.is_bare_number() => json::number(out, value),
            _ => json::string(out, value),
        }
    }
}

/// A row's attributes in the order that listings show them, less any that only a later version knows.
pub fn in_order(object: Object, row: &Row) -> impl Iterator<Item = (&'static Attribute, Entry<'_>)> {
    let table = attribute::table(object);
    let mut entries = Vec::with_capacity(2 * table.len());
    entries.extend(attribute::entries(&row.attributes));
    // This sort gains from the runs that the server's rows are made of.
    entries.sort_by(|a, b| a.key.cmp(&b.key).then_with(|| a.resource.cmp(b.resource)));
    let mut table = table.iter().peekable();
    entries.into_iter().filter_map(move |entry| {
        while table.next_if(|attribute| attribute.key < entry.key).is_some() {}
        table.peek().filter(|attribute| attribute.key == entry.key).map(|attribute| (*attribute, entry))
    })
}

/// Writes `attribute[.resource]`, and gives its length.
pub fn push_name(out: &mut Output, attribute: &Attribute, entry: &Entry) -> usize {
    let start = out.buffer.len();
    out.push(attribute.name);
    if !entry.resource.is_empty() {
        out.push(".");
        out.push(entry.resource);
    }
    out.buffer.len() - start
}

/// Each job of a node's `id/slot, id/slot`, once.
pub fn jobs_in_slots(slots: &[u8]) -> Vec<&[u8]> {
    let mut seen = HashSet::new();
    let jobs = slots.split_str(",").map(|slot| request::before(slot.trim_ascii(), b'/'));
    jobs.filter(|job| !job.is_empty() && seen.insert(*job)).collect()
}

/// A backslash goes before each delimiter within the value.
pub fn push_delimited(out: &mut Output, value: &[u8], delimiter: &[u8]) {
    for (position, part) in visible(value).split_str(delimiter).enumerate() {
        if position > 0 {
            out.push("\\");
            out.push(delimiter);
        }
        out.push(part);
    }
}

fn variable_list<'a>(list: &'a mut Vec<u8>, packed: &[u8]) -> &'a [u8] {
    list.clear();
    for &byte in packed.strip_suffix(b"\0").unwrap_or(packed) {
        match byte {
            0 => list.push(b','),
            b',' | b'\\' => list.extend([b'\\', byte]),
            _ => list.push(byte),
        }
    }
    list
}

/// Breaks where PBS does: before an item that will not fit, and within one that is too long for a line.
/// Like PBS, it does not count the commas.
fn push_folded(out: &mut Output, value: &[u8], mut column: usize) {
    for (position, item) in value.split(|byte| *byte == b',').enumerate() {
        let fits = column + item.len() < LINE_COLUMNS;
        if position > 0 {
            out.push(if fits { "," } else { ",\n\t" });
            column = if fits { column } else { TAB_COLUMNS + 1 };
        }
        let mut rest = item;
        loop {
            let room = (LINE_COLUMNS + 1).saturating_sub(column).max(1);
            let Some(end) = (room..rest.len()).find(|at| !is_inside_character(rest[*at])) else { break };
            out.push(&rest[..end]);
            out.push("\n\t");
            (rest, column) = (&rest[end..], TAB_COLUMNS);
        }
        out.push(rest);
        column += rest.len();
    }
}

#[cfg(test)]
mod tests;
