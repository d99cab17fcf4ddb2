//! `qorum doctor`: checks a host, and says how to mend what it finds. It changes nothing.

mod cluster;
mod host;
mod network;

use std::{
    fmt::Display,
    process::ExitCode,
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use qorum_common::{config::Config, identity::Credentials};
use serde::Serialize;

use crate::{
    daemon::Kind,
    site::{ConfigFile, say},
};

/// A name service or a file system may hang, which is itself a finding.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_NAMED: usize = 10;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Look these users up here, as well as those who have jobs
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    user: Vec<String>,
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

struct Patient {
    config: Config,
    credentials: Credentials,
    users: Vec<String>,
    /// Several checks need them, and a server that hangs takes seconds to give up on.
    answers: OnceLock<network::Answers>,
}

impl Patient {
    fn kind(&self) -> Kind {
        Kind::for_role(self.credentials.certificate.identity.role)
    }
}

type Check = fn(&Patient) -> Vec<Finding>;

const CHECKS: [(&str, Check); 8] = [
    ("certificate", host::certificate),
    ("daemon", host::daemon),
    ("servers", network::servers),
    ("nodes", cluster::node_ports),
    ("cgroups", host::cgroups),
    ("scratch", host::scratch),
    ("disk", host::disk),
    ("users", cluster::users),
];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Fault,
}

#[derive(Clone, Serialize)]
struct Finding {
    level: Level,
    subject: &'static str,
    found: String,
    mend: Option<String>,
}

fn ok(subject: &'static str, found: impl Display) -> Finding {
    Finding { level: Level::Ok, subject, found: found.to_string(), mend: None }
}

fn warning(subject: &'static str, found: impl Display, mend: impl Display) -> Finding {
    Finding { level: Level::Warning, mend: Some(mend.to_string()), ..ok(subject, found) }
}

fn fault(subject: &'static str, found: impl Display, mend: impl Display) -> Finding {
    Finding { level: Level::Fault, ..warning(subject, found, mend) }
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Fails if it finds a fault.
pub fn run(options: &Options) -> Result<ExitCode> {
    let findings = match options.file.load() {
        Ok((config, credentials)) => {
            examine(Patient { config, credentials, users: options.user.clone(), answers: OnceLock::new() })
        }
        Err(error) => {
            let mend =
                "run this as root, or as the daemon's user; `qorum init` or `qorum join` sets a host up";
            vec![fault("set-up", format!("{error:#}"), mend)]
        }
    };
    match options.json {
        true => say(serde_json::to_string_pretty(&findings)?)?,
        false => findings.iter().try_for_each(show)?,
    }
    Ok(u8::from(findings.iter().any(|finding| finding.level == Level::Fault)).into())
}

fn show(Finding { level, subject, found, mend }: &Finding) -> Result<()> {
    let level = match level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Fault => "fault",
    };
    say(format_args!("{level:8} {subject:12} {}", found.replace('\n', "\n                      ")))?;
    mend.iter().try_for_each(|mend| say(format_args!("{:22}To mend it: {mend}", "")))
}

fn examine(patient: Patient) -> Vec<Finding> {
    let (patient, give_up_at) = (Arc::new(patient), Instant::now() + PATIENCE);
    let begun = CHECKS.map(|(subject, check)| {
        let ((sender, receiver), patient) = (mpsc::channel(), Arc::clone(&patient));
        thread::spawn(move || sender.send(check(&patient)));
        (subject, receiver)
    });
    let finish = |(subject, receiver): (_, mpsc::Receiver<_>)| {
        receiver.recv_timeout(give_up_at.saturating_duration_since(Instant::now())).unwrap_or_else(|_| {
            let found = format!("the check did not end in {} s", PATIENCE.as_secs());
            vec![fault(subject, found, "look for a file system, a name service or a daemon that hangs")]
        })
    };
    begun.into_iter().flat_map(finish).collect()
}
