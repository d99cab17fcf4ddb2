//! What `list` and `print` write.

use bstr::ByteSlice;
use qorum_common::attribute::{Attribute, Change, Entry, Kind, Privilege, entries, queue, server};
use qorum_proto::{Object, Row};

use super::{quoting, statement::Verb};
use crate::output::{
    Output,
    clock::Clock,
    details::{in_order, push_name},
    visible,
};

const LINE_COLUMNS: usize = 80;
/// What PBS counts for the indent and the ` = `.
const MARGIN_COLUMNS: usize = 11;

pub struct Printer<'a> {
    verb: Verb,
    object: Object,
    /// The attributes to show. None named means all.
    wanted: &'a [Change],
    has_title: bool,
    clock: Clock,
}

impl<'a> Printer<'a> {
    pub fn new(verb: Verb, object: Object, wanted: &'a [Change]) -> Self {
        Self { verb, object, wanted, has_title: false, clock: Clock::default() }
    }

    pub fn row(&mut self, out: &mut Output, row: &Row) {
        let wanted = self.wanted;
        let attributes = in_order(self.object, row).filter(|(_, entry)| {
            let names = |it: &Change| {
                it.attribute.key == entry.key
                    && ["", entry.resource].iter().any(|name| name.eq_ignore_ascii_case(it.resource_name()))
            };
            wanted.is_empty() || wanted.iter().any(names)
        });
        let kind = match self.object {
            Object::Queue => "Queue",
            Object::Node => "Node",
            Object::Sched => "Sched",
            Object::Resource => "Resource",
            Object::Server | Object::Job | Object::Reservation => "Server",
        };
        if self.verb == Verb::List {
            out.line(format!("{kind} {}", row.name));
            attributes.for_each(|(attribute, entry)| self.list(out, attribute, entry));
            out.push("\n");
        } else if !is_of_reservation(self.object, row) {
            let subject = self.introduce(out, &kind.to_ascii_lowercase(), &row.name);
            attributes.for_each(|(attribute, entry)| print(out, &subject, attribute, entry));
        }
    }

    /// As in PBS, each item that does not fit on the first line gets its own.
    fn list(&mut self, out: &mut Output, attribute: &Attribute, entry: Entry) {
        out.push("    ");
        let mut column = MARGIN_COLUMNS + push_name(out, attribute, &entry);
        out.push(" = ");
        let value =
            visible(if attribute.kind == Kind::Time { self.clock.show(entry.value) } else { entry.value });
        for (position, item) in value.split_str(",").enumerate() {
            column += item.len() + 1;
            match position {
                0 => out.push(item),
                _ if column < LINE_COLUMNS => out.push([b",", item].concat()),
                _ => out.push([b",\n\t", item.trim_ascii_start()].concat()),
            }
        }
        out.push("\n");
    }

    /// Gives the words that follow `set`.
    fn introduce(&mut self, out: &mut Output, kind: &str, name: &str) -> String {
        if self.object == Object::Server {
            out.line("#\n# Set server attributes.\n#");
            return kind.to_owned();
        }
        if !std::mem::replace(&mut self.has_title, true) {
            let settings = if self.object == Object::Node { "properties" } else { "attributes" };
            out.line(format!("#\n# Create {kind}s and set their {settings}.\n#"));
        }
        out.line(format!("#\n# Create and define {kind} {name}\n#\ncreate {kind} {name}"));
        format!("{kind} {name}")
    }
}

/// Such a queue comes and goes with its reservation.
fn is_of_reservation(object: Object, row: &Row) -> bool {
    object == Object::Queue && entries(&row.attributes).any(|entry| entry.key == queue::RESERVATION)
}

/// Only what could be set again: of a node's state, for one, `offline` and not `down`.
fn print(out: &mut Output, subject: &str, attribute: &Attribute, entry: Entry) {
    if attribute.writer == Privilege::System || (subject == "server" && entry.key == server::NEXT_JOB) {
        return;
    }
    let kind = attribute.kind_of(entry.resource);
    let items: Vec<&[u8]> = match kind.is_list() || matches!(kind, Kind::Choice(_) | Kind::Shortened(_)) {
        true => entry.value.split_str(",").filter(|item| kind.canonical(item).is_ok()).collect(),
        false => vec![entry.value],
    };
    for (position, item) in items.iter().enumerate() {
        out.push(format!("set {subject} "));
        push_name(out, attribute, &entry);
        out.push(if position == 0 { " = " } else { " += " });
        out.line(quoting::quote(item));
    }
}

#[cfg(test)]
mod tests {
    use qorum_common::{
        attribute::{node, server},
        catalogue::Catalogue,
    };
    use qorum_proto::setting::Operation;

    use super::*;
    use crate::{output::row, request};

    fn shown(verb: Verb, object: Object, wanted: &[&str], row: &Row) -> String {
        let check = |name: &&str| {
            Change::check(object, &request::setting(name, Operation::Unset, ""), &Catalogue::OPEN).unwrap()
        };
        let wanted: Vec<Change> = wanted.iter().map(check).collect();
        let mut out = Output::default();
        Printer::new(verb, object, &wanted).row(&mut out, row);
        out.text().to_owned()
    }

    fn head() -> Row {
        let attributes = [
            (server::COMMENT, "", "Back soon, really"),
            (server::TOTAL_JOBS, "", "3"),
            (server::MANAGERS, "", "ana@*,ben@*"),
            (server::DEFAULT_CHUNK, "ncpus", "1"),
            (server::DEFAULT_CHUNK, "mem", "400mb"),
        ];
        row("head", &attributes)
    }

    #[test]
    fn print_writes_commands_for_what_can_be_set() {
        let expected = "#\n# Set server attributes.\n#
set server managers = ana@*
set server managers += ben@*
set server default_chunk.mem = 400mb
set server default_chunk.ncpus = 1
set server comment = \"Back soon, really\"\n";
        assert_eq!(shown(Verb::Print, Object::Server, &[], &head()), expected);
    }

    #[test]
    fn print_keeps_only_the_state_that_was_chosen() {
        let printed = |state| shown(Verb::Print, Object::Node, &[], &row("n1", &[(node::STATE, "", state)]));
        assert!(printed("down,offline").ends_with("\ncreate node n1\nset node n1 state = offline\n"));
        assert!(printed("job-busy").ends_with("\ncreate node n1\n"));
    }

    #[test]
    fn list_shows_what_is_named() {
        let expected = "Server head\n    total_jobs = 3\n    default_chunk.mem = 400mb\n\n";
        assert_eq!(
            shown(Verb::List, Object::Server, &["default_chunk.mem", "total_jobs"], &head()),
            expected
        );
    }
}
