//! Setting up and operating a cluster with the commands that an administrator uses.

mod backup;
mod certificates;
mod configuration;
mod damage;
mod doctor;
mod flooding;
mod formats;
mod joining;
mod membership;
mod names;
mod peers;
mod recovery;
mod roles;
mod status;

use qorum_common::{config::Config, heads, identity::Credentials};
use qorum_integration_tests::{Sandbox, Site, assert_says};
use serde_json::Value;

/// More than the log may grow by between snapshots.
const LARGE_BYTES: usize = 5 << 20;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, expected: &str) {
    assert_says(&sandbox.refused(line).1, expected);
}

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    [&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat()
}

/// Each member as `name:state`.
fn members(status: &Value) -> String {
    let text = |member: &Value, key| member[key].as_str().unwrap().to_owned();
    let members = status["members"].as_array().unwrap().iter();
    members.map(|member| text(member, "name") + ":" + &text(member, "state")).collect::<Vec<_>>().join(" ")
}

/// A held job whose script and environment only the cluster has. It prints its name twice.
fn submit_held(sandbox: &Sandbox, name: &str, padding_bytes: usize) -> String {
    sandbox.write("script", format!("#!/bin/sh\necho {name} $WORD; exit\n{}\n", "#".repeat(padding_bytes)));
    sandbox.ok(&format!("qsub -h -S /bin/sh -N {name} -v WORD={name} -o {name}.out -e /dev/null script"))
}

#[track_caller]
fn run_held(sandbox: &Sandbox, name: &str, id: &str) {
    sandbox.ok(&format!("qrls {id}"));
    assert_eq!(sandbox.exit_status(id), 0);
    assert_says(&sandbox.read(&format!("{name}.out")), &format!("{name} {name}\n"));
}

fn config_of(site: &Site, host: &str) -> Config {
    Config::load(&site.path(format!("{host}/qorum.toml"))).unwrap()
}

fn credentials_of(site: &Site, host: &str) -> Credentials {
    Credentials::load(&config_of(site, host).tls_dir()).unwrap()
}

/// A server's port, as a holder of these credentials reaches it.
fn dial(site: &Site, server: &str, credentials: &Credentials) -> heads::Client {
    heads::dial(&config_of(site, server).server.listen, credentials, std::time::Duration::from_secs(60))
        .unwrap()
}
