//! The way from this host to each server: its name, its port, the certificates, and the two clocks.

use std::{
    net::{TcpStream, ToSocketAddrs},
    thread,
    time::Duration,
};

use anyhow::Result;
use prost::Message;
use qorum_common::{clock, heads};
use qorum_proto::{ClusterStatus, Forwarded, Reply, Request, administer::Kind};
use tonic::{Code, Status};

use super::{Finding, Patient, fault, ok, warning};
use crate::{
    daemon,
    site::{self, status},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// Beyond this, times in records and logs disagree.
const NOTICEABLE_SKEW_MILLIS: i64 = 2000;
/// Beyond this, a failover moves deadlines and reservations by minutes.
const HARMFUL_SKEW_MILLIS: i64 = 60_000;

/// The leader's answer, and how far our clock is ahead of its own at least.
pub struct Answer {
    status: ClusterStatus,
    skew_millis: i64,
}

/// For each server: what was found of the way there, and its status if it gave one.
pub type Answers = Vec<(Finding, Option<Answer>)>;

fn statuses(patient: &Patient) -> impl Iterator<Item = &Answer> {
    answers(patient).iter().filter_map(|(_, answer)| answer.as_ref())
}

fn answers(patient: &Patient) -> &Answers {
    patient.answers.get_or_init(|| ask_each(patient))
}

pub fn servers(patient: &Patient) -> Vec<Finding> {
    let mut findings: Vec<_> = answers(patient).iter().map(|(finding, _)| finding.clone()).collect();
    let Some(Answer { status, skew_millis }) =
        statuses(patient).max_by_key(|answer| answer.status.leader != 0)
    else {
        findings.push(fault("cluster", "no server gave its status", "mend what is said above"));
        return findings;
    };
    findings.push(clock_finding(*skew_millis));
    let level = if status::leader(status).is_some() { warning } else { fault };
    let mend = "`qorum status` shows each server, and `qorum doctor` there says more";
    findings.extend(status::troubles(status).into_iter().map(|trouble| level("cluster", trouble, mend)));
    findings.push(match status::spare_voters(status) {
        0 if status.members.len() > 1 => {
            warning("cluster", status::failover(status), "keep three servers running")
        }
        _ => ok("cluster", status::failover(status)),
    });
    findings
}

pub fn has_leader(patient: &Patient) -> bool {
    statuses(patient).any(|answer| answer.status.leader != 0)
}

fn clock_finding(skew_millis: i64) -> Finding {
    let way = if skew_millis > 0 { "ahead of" } else { "behind" };
    let found = format!("this host is {} s {way} the leader", (skew_millis.abs() + 500) / 1000);
    let mend = "keep both on time with chrony or systemd-timesyncd";
    match skew_millis.abs() {
        ..NOTICEABLE_SKEW_MILLIS => ok("clock", "this host agrees with the leader"),
        NOTICEABLE_SKEW_MILLIS..HARMFUL_SKEW_MILLIS => warning("clock", found, mend),
        _ => fault("clock", found, mend),
    }
}

fn ask_each(patient: &Patient) -> Answers {
    let cluster = heads::saved_cluster(&patient.config);
    let mut servers = patient.config.heads_of(cluster.as_ref());
    // The file may still list one that has been removed or has moved.
    if let Some(cluster) = &cluster {
        servers.retain(|address, _| {
            cluster.members.iter().any(|member| patient.config.address_of(member) == Some(address))
        });
    }
    thread::scope(|scope| {
        let asking: Vec<_> =
            servers.iter().map(|(address, name)| scope.spawn(|| ask(patient, name, address))).collect();
        asking.into_iter().filter_map(|thread| thread.join().ok()).collect()
    })
}

/// What is wrong with the way to a port, if anything.
pub fn knock(host: &str, address: &str) -> Result<(), Finding> {
    let unresolved = |error| {
        let mend = "add it to DNS or to /etc/hosts on this host";
        fault("name", format!("{address}, where {host} is, does not resolve: {error}"), mend)
    };
    let mut refusal = None;
    for resolved in address.to_socket_addrs().map_err(unresolved)? {
        match TcpStream::connect_timeout(&resolved, CONNECT_TIMEOUT) {
            Ok(_) => return Ok(()),
            Err(error) => {
                refusal = Some(format!("{host} does not answer at {address} ({}): {error}", resolved.ip()))
            }
        }
    }
    let mend =
        "start its daemon, open that port in any firewall between, and see that the address is its own";
    Err(fault("port", refusal.unwrap_or_default(), mend))
}

fn ask(patient: &Patient, name: &str, address: &str) -> (Finding, Option<Answer>) {
    if let Err(finding) = knock(name, address) {
        return (finding, None);
    }
    let reached = ok("port", format!("{name} answers at {address}, and takes this host's certificate"));
    let asked = daemon::runtime().map_err(Status::from).and_then(|runtime| {
        runtime.block_on(async {
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, fetch_status(patient, address)).await;
            answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("it says nothing")))
        })
    });
    let identity = &patient.credentials.certificate.identity;
    match asked {
        Ok(answer) => (reached, answer),
        // A follower leaves the answer to its leader.
        Err(status) if status.code() == Code::Unavailable && heads::root_cause(&status).is_none() => {
            (reached, None)
        }
        Err(status) if status.code() == Code::DeadlineExceeded => (
            fault(
                "port",
                format!("{name} takes a connection at {address}, but says nothing"),
                "restart its daemon",
            ),
            None,
        ),
        Err(status) => {
            let mend = format!(
                "compare the two clocks, and see that this is the cluster's own server; then give `qorum join` \
                 here a token from `qorum invite {} {}`",
                identity.role, identity.host
            );
            (
                fault(
                    "certificate",
                    format!(
                        "{name} at {address} and this host do not accept each other: {}",
                        heads::describe(&status)
                    ),
                    mend,
                ),
                None,
            )
        }
    }
}

/// Not through the relay, which may be down. Nor by watching, which would take the daemon's place there.
async fn fetch_status(patient: &Patient, address: &str) -> Result<Option<Answer>, Status> {
    let mut head = heads::dial(address, &patient.credentials, ANSWER_TIMEOUT)
        .map_err(|error| Status::invalid_argument(format!("{error:#}")))?;
    let body = Some(site::request(Kind::Status(Default::default())));
    let request = Request { body, ..Request::default() }.encode_to_vec().into();
    let before = clock::now_millis();
    let mut replies = head.call(Forwarded { request, ..Forwarded::default() }).await?.into_inner();
    let reply = replies.message().await?.and_then(|encoded| Reply::decode(encoded.reply).ok());
    let after = clock::now_millis();
    Ok(reply.and_then(|reply| reply.status).map(|status| Answer {
        skew_millis: status.time_millis.clamp(before, after.max(before)) - status.time_millis,
        status,
    }))
}
