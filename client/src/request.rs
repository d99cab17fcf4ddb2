//! Builds the parts of requests, and takes their answers apart.

use bstr::ByteSlice;
use qorum_common::{
    BadValue,
    attribute::{self, Key, job},
    error,
    job_id::names_server,
    limits,
};
use qorum_proto::{
    Filter, Object, Query, Refusal, Reply, Row, Setting, filter::Test, request::Body, setting::Operation,
};

use crate::{console::Console, failure::Failure, output::Output};

/// `name` is an attribute, or `attribute.resource`.
pub fn setting(name: &str, operation: Operation, value: impl Into<Vec<u8>>) -> Setting {
    let (attribute, resource) = name.split_once('.').unwrap_or((name, ""));
    let value = value.into().into();
    Setting { attribute: attribute.into(), resource: resource.into(), operation: operation.into(), value }
}

pub fn setting_of(object: Object, key: Key, operation: Operation, value: &[u8]) -> Setting {
    setting(
        attribute::by_key(object, key).expect("the key is from this object's table").name,
        operation,
        value,
    )
}

pub fn set_on_job(key: Key, value: &[u8]) -> Setting {
    setting_of(Object::Job, key, Operation::Set, value)
}

pub fn filter(key: Key, test: Test, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Filter {
    let values = values.into_iter().map(|value| value.as_ref().to_vec().into()).collect();
    Filter { key: key.0.into(), resource: String::new(), test: test.into(), values }
}

pub fn having(key: Key, test: Test) -> Filter {
    filter(key, test, [""; 0])
}

pub fn in_states(letters: &str) -> Filter {
    filter(job::STATE, Test::Equal, letters.as_bytes().chunks(1))
}

/// The list is `user[@host],...`. A user is the same on every host.
pub fn owned_by(users: &[u8]) -> Filter {
    filter(job::USER, Test::Equal, users.split_str(",").map(|user| before(user, b'@').trim_ascii()))
}

/// For `--user`, where `all` stands for everyone.
pub fn owned_by_unless_all(users: &str) -> Option<Filter> {
    (users != "all").then(|| owned_by(users.as_bytes()))
}

/// For `--queue`. As a query's operand, anything else would be taken for a job or for every queue.
pub fn queue_operand(text: &str) -> Result<String, BadValue> {
    match text.starts_with(|first: char| first.is_ascii_alphabetic()) {
        true => Ok(text.to_owned()),
        false => Err(BadValue::new(text, "a queue's name", "qstat -Q lists the queues")),
    }
}

pub fn before(text: &[u8], separator: u8) -> &[u8] {
    &text[..text.iter().position(|byte| *byte == separator).unwrap_or(text.len())]
}

/// None asks for every attribute.
pub fn query(object: Object, fields: Option<&[Key]>) -> Query {
    Query {
        object: object.into(),
        all_fields: fields.is_none(),
        fields: fields.unwrap_or_default().iter().map(|key| key.0.into()).collect(),
        ..Query::default()
    }
}

/// Splits operands into lists that each fit in a request.
pub fn batches(operands: &[String]) -> impl Iterator<Item = &[String]> {
    const FRAMING_BYTES: usize = 8;
    let longest = operands.iter().map(String::len).max().unwrap_or(0) + FRAMING_BYTES;
    let room = limits::REQUEST_BYTES - 2 * limits::SETTINGS_BYTES;
    operands.chunks((room / longest).clamp(1, limits::OPERANDS))
}

/// One item for each refused operand, in their order. A refusal of the whole request has no operand.
pub fn refusals<'a>(reply: &'a Reply, operands: &'a [String]) -> Vec<(Option<&'a str>, &'a Refusal)> {
    let mut refused = Vec::new();
    for refusal in &reply.refusals {
        if refusal.operands.is_empty() {
            refused.push((None, refusal));
        }
        refused.extend(refusal.operands.iter().map(|position| (Some(*position as usize), refusal)));
    }
    refused.sort_by_key(|(position, _)| *position);
    let operand = |position: Option<usize>| operands.get(position?).map(String::as_str);
    refused.into_iter().map(|(position, refusal)| (operand(position), refusal)).collect()
}

/// As [`refusals`], but a refusal of the whole request counts against each operand.
pub fn refusals_of_each<'a>(reply: &'a Reply, operands: &'a [String]) -> Vec<(&'a str, &'a Refusal)> {
    let spread = |(operand, refusal)| match operand {
        Some(operand) => vec![(operand, refusal)],
        None if operands.is_empty() => vec![("", refusal)],
        None => operands.iter().map(|operand| (operand.as_str(), refusal)).collect(),
    };
    refusals(reply, operands).into_iter().flat_map(spread).collect()
}

/// A job id as PBS shows it in an error: with the server's name, if it was typed without.
pub fn whole_id(typed: &str, server: &str) -> String {
    if typed.contains(['.', '@']) { typed.to_owned() } else { format!("{typed}.{server}") }
}

impl Console {
    /// Streams the rows to the output through `show`, which is also given the reply that each came in.
    /// What comes back is the rest of the answer.
    pub fn list(
        &mut self,
        query: Query,
        mut show: impl FnMut(&mut Output, &Reply, &Row),
    ) -> Result<Reply, Failure> {
        let mut rest = Reply::default();
        self.connection.call(Body::Query(query), |mut reply| {
            for row in &reply.rows {
                show(&mut self.out, &reply, row);
                self.out.flush_if_full()?;
            }
            rest.refusals.append(&mut reply.refusals);
            rest.server = reply.server;
            Ok(())
        })?;
        Ok(rest)
    }

    /// For a request that succeeds or fails as a whole.
    pub fn ask(&self, body: Body) -> Result<Reply, Failure> {
        let mut reply = self.connection.ask(body)?;
        reply.refusals.pop().map_or(Ok(reply), |refusal| Err(refusal.into()))
    }

    /// Fails unless the name is that of this cluster's server, so that nothing meant for another is done here.
    pub fn require_server(&mut self, name: &str) -> Result<(), Failure> {
        if matches!(name, "" | "default") {
            return Ok(());
        }
        self.connection.drop_default_server();
        let server_for = |operands| {
            self.ask(Body::Query(Query { operands, ..query(Object::Server, Some(&[])) }))
                .map(|reply| reply.server)
        };
        let ours = server_for(Vec::new())?;
        if names_server(name, &ours) || server_for(vec![name.into()]).is_ok_and(|named| named == ours) {
            return Ok(());
        }
        Err(error::other_server(name, &ours).into())
    }

    /// Takes the server off each `name[@server]`. No names come back if one stands for all, as `@server` does.
    pub fn local_names(&mut self, names: &[String]) -> Result<Vec<String>, Failure> {
        let mut local = Vec::new();
        let mut means_all = false;
        for typed in names {
            let (name, server) = typed.split_once('@').unwrap_or((typed, ""));
            self.require_server(server)?;
            means_all |= name.is_empty() && !server.is_empty();
            local.push(name.to_owned());
        }
        Ok(if means_all { Vec::new() } else { local })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_come_in_the_order_of_the_operands() {
        let operands = ["1", "2", "3", "4"].map(String::from);
        let unknown = Refusal { operands: vec![0, 3], ..error::UNKNOWN_JOB.into() };
        let finished = Refusal { operands: vec![1], ..error::JOB_FINISHED.into() };
        let reply = Reply { refusals: vec![unknown.clone(), finished.clone()], ..Reply::default() };
        assert_eq!(refusals_of_each(&reply, &operands), [("1", &unknown), ("2", &finished), ("4", &unknown)]);
    }

    #[test]
    fn a_refusal_of_the_whole_request_counts_against_each_operand() {
        let operands = ["1", "2"].map(String::from);
        let refusal = Refusal::from(error::UNAUTHORIZED);
        let reply = Reply { refusals: vec![refusal.clone()], ..Reply::default() };
        assert_eq!(refusals(&reply, &operands), [(None, &refusal)]);
        assert_eq!(refusals_of_each(&reply, &operands), [("1", &refusal), ("2", &refusal)]);
    }

    #[test]
    fn batches_keep_within_both_limits() {
        let lengths = |operands: Vec<String>| batches(&operands).map(<[_]>::len).collect::<Vec<_>>();
        assert_eq!(lengths(vec![String::new(); limits::OPERANDS + 1]), [limits::OPERANDS, 1]);
        assert_eq!(lengths(vec!["7".repeat(1 << 20); 30]), [19, 11]);
    }
}
