//! The checks that ask the cluster what to look at: its nodes' ports, and the users who have jobs.

use std::{collections::BTreeSet, thread};

use nix::unistd::User;
use qorum_common::{
    attribute::{Attributes, Key, Object, job, node, server},
    connection::{CallError, Connection},
};
use qorum_proto::{Query, request::Body};

use super::{Finding, MOST_NAMED, Patient, fault, host, network, ok, some_of, warning};
use crate::daemon::Kind;

/// Should a firewall drop every attempt, so many still end within the doctor's patience.
const MOST_NODES: usize = 256;

/// Without a daemon or a leader there are no rows, and other checks say why.
fn each_row(
    patient: &Patient,
    object: Object,
    fields: &[Key],
    mut each: impl FnMut(String, Attributes),
) -> Result<(), CallError> {
    if !host::is_running(patient) || !network::has_leader(patient) {
        return Ok(());
    }
    let query = Query {
        object: object.into(),
        fields: fields.iter().map(|key| key.0.into()).collect(),
        ..Query::default()
    };
    Connection::at(patient.config.socket()).call(Body::Query(query), |reply| {
        reply.rows.into_iter().for_each(|row| each(row.name, Attributes::from_packed(row.attributes)));
        Ok(())
    })
}

fn unlisted(subject: &'static str, error: CallError) -> Vec<Finding> {
    vec![warning(subject, format!("cannot list them: {error}"), "ask again")]
}

/// Terminals, files and remote tasks go straight to them.
pub fn node_ports(patient: &Patient) -> Vec<Finding> {
    let (mut up, mut down) = (Vec::new(), Vec::new());
    let listed = each_row(patient, Object::Node, &[node::STATE, node::ADDRESS], |name, node| {
        match node.text(node::ADDRESS).filter(|_| node::is_up(&node)) {
            Some(address) => up.push((name, address.to_owned())),
            None => down.push(name),
        }
    });
    if let Err(error) = listed {
        return unlisted("nodes", error);
    }
    let tried: Vec<_> = up.iter().step_by(up.len().div_ceil(MOST_NODES).max(1)).collect();
    let mut findings: Vec<_> = thread::scope(|scope| {
        let knocking: Vec<_> =
            tried.iter().map(|(name, address)| scope.spawn(|| network::knock(name, address))).collect();
        knocking.into_iter().filter_map(|thread| thread.join().ok()?.err()).take(MOST_NAMED).collect()
    });
    if findings.is_empty() && !tried.is_empty() {
        findings.push(ok(
            "nodes",
            format!("their ports answer: {} tried of {} that are up", tried.len(), up.len()),
        ));
    }
    if !down.is_empty() {
        findings.push(warning("nodes", format!("down: {}", some_of(&down)), "run `qorum doctor` there"));
    }
    findings
}

pub fn users(patient: &Patient) -> Vec<Finding> {
    let mut names = BTreeSet::from_iter(patient.users.iter().cloned());
    let mut hides_jobs = false;
    if patient.kind() == Kind::Mom {
        let note_hiding = |_, it: Attributes| hides_jobs = it.text(server::QUERY_OTHER_JOBS) == Some("False");
        let add_owner = |_, job: Attributes| names.extend(job.text(job::USER).map(String::from));
        let listed = each_row(patient, Object::Server, &[server::QUERY_OTHER_JOBS], note_hiding)
            .and_then(|()| each_row(patient, Object::Job, &[job::USER], add_owner));
        if let Err(error) = listed {
            return unlisted("users", error);
        }
    }
    let (mut unknown, mut homeless) = (Vec::new(), Vec::new());
    for name in &names {
        match User::from_name(name) {
            Ok(Some(user)) if user.dir.is_dir() => {}
            Ok(Some(user)) => homeless.push(format!("{name} ({})", user.dir.display())),
            _ => unknown.push(name.clone()),
        }
    }
    let mut findings = Vec::new();
    if hides_jobs && patient.users.is_empty() {
        findings.push(warning(
            "users",
            "query_other_jobs may hide those who have jobs",
            "name them with --user",
        ));
    }
    if !unknown.is_empty() {
        let mend = "make `getent passwd NAME` work on this host: see /etc/nsswitch.conf, and sssd or LDAP";
        findings.push(fault("users", format!("unknown here: {}", some_of(&unknown)), mend));
    }
    if !homeless.is_empty() {
        findings.push(warning(
            "users",
            format!("no home here: {}", some_of(&homeless)),
            "mount or make their homes",
        ));
    }
    if findings.is_empty() && !names.is_empty() {
        findings.push(ok("users", format!("known here: {}", some_of(&Vec::from_iter(names)))));
    }
    findings
}
