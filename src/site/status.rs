//! `qorum status`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use qorum_common::connection::Connection;
use qorum_proto::{ClusterStatus, Member, administer::Kind, cluster_status::MemberStatus, member::Suffrage};
use serde_json::{Value, json};

use super::{Relay, accepted, local_time, request, say};

#[derive(Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    relay: Relay,
}

pub fn fetch(connection: &Connection) -> Result<ClusterStatus> {
    accepted(connection.ask(request(Kind::Status(Default::default())))?)?
        .status
        .context("the server sent no status")
}

pub fn members(status: &ClusterStatus) -> impl Iterator<Item = (&Member, &MemberStatus)> + Clone {
    status.members.iter().filter_map(|report| Some((status.cluster.as_ref()?.member(report.id)?, report)))
}

pub fn leader(status: &ClusterStatus) -> Option<&Member> {
    status.cluster.as_ref()?.member(status.leader)
}

/// Fails if no head leads.
pub fn run(options: &Options) -> Result<ExitCode> {
    let status = fetch(&options.relay.connect()?)?;
    say(if options.json { format!("{:#}", as_json(&status)) } else { as_text(&status) })?;
    Ok(if leader(&status).is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn role(member: &Member) -> &'static str {
    if member.witness { "witness" } else { "head" }
}

fn state(status: &ClusterStatus, member: &Member, report: &MemberStatus) -> &'static str {
    match member.suffrage() {
        _ if member.leaving => "leaving",
        _ if !report.answering => "down",
        _ if member.id == status.leader => "leader",
        Suffrage::Voter => "follower",
        Suffrage::Learner | Suffrage::None => "learner",
    }
}

fn certificate_expiry(status: &ClusterStatus, member: &Member) -> Option<i64> {
    status
        .certificates
        .iter()
        .find(|certificate| certificate.host == member.name)
        .map(|certificate| certificate.expires)
}

/// How many more voters could fail with a majority left.
pub fn spare_voters(status: &ClusterStatus) -> usize {
    let voters = members(status).filter(|(member, _)| member.suffrage() == Suffrage::Voter);
    voters.clone().filter(|(_, report)| report.answering).count().saturating_sub(voters.count() / 2 + 1)
}

pub fn failover(status: &ClusterStatus) -> String {
    match (status.cluster.iter().flat_map(|cluster| cluster.voters()).count(), spare_voters(status)) {
        (1, _) => "A single server cannot fail over.".into(),
        (2, _) => {
            "A group of two cannot fail over: losing either server stops the cluster. Add a witness.".into()
        }
        (_, 0) => "The cluster cannot fail over until another server answers.".into(),
        (_, 1) => "The cluster survives the loss of any one server.".into(),
        (_, spare) => format!("The cluster survives the loss of any {spare} servers."),
    }
}

pub fn troubles(status: &ClusterStatus) -> Vec<String> {
    let mut troubles = Vec::new();
    if leader(status).is_none() {
        troubles.push("no server leads: that takes a majority of them".into());
    }
    let reference = members(status)
        .find(|(member, _)| member.id == status.answered_by)
        .and_then(|(_, report)| report.health.as_ref());
    for (Member { name, .. }, report) in members(status) {
        let Some(health) = report.health.as_ref().filter(|_| report.answering) else {
            troubles.push(format!("{name} is not answering"));
            continue;
        };
        let differs = reference
            .is_some_and(|own| own.digest_index == health.digest_index && own.digest != health.digest);
        let found = [
            (!health.has_room, "is short of disk"),
            (health.stalled, "has a disk that has stalled"),
            (differs, "holds a state that differs from the answering server's"),
        ];
        troubles.extend(found.iter().filter(|(holds, _)| *holds).map(|(_, what)| format!("{name} {what}")));
    }
    let overdue = status.certificates.iter().filter(|certificate| certificate.overdue);
    troubles.extend(overdue.map(|late| {
        format!(
            "{} has not renewed its certificate, which is good until {}",
            late.host,
            local_time(late.expires)
        )
    }));
    troubles
}

fn as_json(status: &ClusterStatus) -> Value {
    let cluster = status.cluster.clone().unwrap_or_default();
    let members = members(status).map(|(member, report)| {
        json!({
            "name": member.name,
            "id": member.id,
            "role": role(member),
            "address": Some(&member.address).filter(|address| !address.is_empty()),
            "state": state(status, member, report),
            "voter": member.suffrage() == Suffrage::Voter,
            "lag": report.lag,
            "disk_free_bytes": report.health.as_ref().map(|health| health.free_bytes),
            "release": report.health.as_ref().map(|health| &health.release),
            "certificate_expires": certificate_expiry(status, member),
        })
    });
    json!({
        "server": cluster.name,
        "leader": leader(status).map(|leader| &leader.name),
        "epoch": cluster.epoch,
        "term": status.term,
        "version": cluster.version,
        "can_fail_over": spare_voters(status) > 0,
        "members": members.collect::<Vec<_>>(),
        "revoked": cluster.revocations.iter().map(|revocation| &revocation.host).collect::<Vec<_>>(),
        "trouble": troubles(status),
    })
}

fn as_text(status: &ClusterStatus) -> String {
    let unknown = || "-".to_owned();
    let mut rows = vec![
        ["NAME", "ROLE", "STATE", "LAG", "DISK FREE", "RELEASE", "CERTIFICATE UNTIL", "ADDRESS"]
            .map(String::from),
    ];
    rows.extend(members(status).map(|(member, report)| {
        [
            member.name.clone(),
            role(member).into(),
            state(status, member, report).into(),
            report.lag.to_string(),
            report.health.as_ref().map_or_else(unknown, |health| free_space(health.free_bytes)),
            report.health.as_ref().map_or_else(unknown, |health| health.release.clone()),
            certificate_expiry(status, member).map_or_else(unknown, local_time),
            Some(member.address.clone()).filter(|address| !address.is_empty()).unwrap_or_else(unknown),
        ]
    }));
    let cluster = status.cluster.clone().unwrap_or_default();
    let led_by = leader(status).map_or("no leader".into(), |leader| format!("leader {}", leader.name));
    let mut lines =
        vec![format!("Server {}: {led_by}, term {}, epoch {}\n", cluster.name, status.term, cluster.epoch)];
    for row in &rows {
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0) + 2;
        let cells: String =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        lines.push(cells.trim_end().into());
    }
    lines.push(format!("\n{}", failover(status)));
    lines.extend(troubles(status).iter().map(|trouble| format!("Trouble: {trouble}.")));
    lines.join("\n")
}

pub fn free_space(bytes: u64) -> String {
    if bytes >= 10 << 30 { format!("{}gb", bytes >> 30) } else { format!("{}mb", bytes >> 20) }
}
