//! `qorum handover`, `qorum remove` and `qorum revoke`.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use qorum_common::connection::Connection;
use qorum_proto::{ClusterStatus, administer::Kind};

use super::{Relay, accepted, host_name, request, say, status};

const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Named {
    /// The host's name in the cluster
    #[arg(value_parser = host_name)]
    name: String,
    #[command(flatten)]
    relay: Relay,
}

/// Says whether it came true in time.
fn wait(connection: &Connection, patience: Duration, done: impl Fn(&ClusterStatus) -> bool) -> Result<bool> {
    let give_up_at = Instant::now() + patience;
    while !done(&status::fetch(connection)?) {
        if Instant::now() >= give_up_at {
            return Ok(false);
        }
        thread::sleep(PAUSE);
    }
    Ok(true)
}

impl Named {
    fn ask(&self, kind: fn(String) -> Kind) -> Result<Connection> {
        let connection = self.relay.connect()?;
        accepted(connection.ask(request(kind(self.name.clone())))?)?;
        Ok(connection)
    }

    pub fn hand_over(self) -> Result<()> {
        const ELECTION: Duration = Duration::from_secs(5);
        let leads =
            |status: &ClusterStatus| status::leader(status).is_some_and(|leader| leader.name == self.name);
        let took_over = wait(&self.ask(Kind::HandOver)?, ELECTION, leads)?;
        ensure!(took_over, "{} did not take over: `qorum status` shows how it is", self.name);
        say(format_args!("{} leads.", self.name))
    }

    pub fn remove(self) -> Result<()> {
        let connection = self.ask(Kind::Remove)?;
        let is_gone = |status: &ClusterStatus| {
            status::members(status).all(|(member, _)| member.name != self.name || !member.leaving)
        };
        let removed = wait(&connection, PATIENCE, is_gone)?;
        ensure!(
            removed,
            "{} stays until most of the other servers answer, and then goes by itself",
            self.name
        );
        say(format_args!(
            "{0} is removed. If its host is no longer to be trusted: qorum revoke {0}\n{1}",
            self.name,
            status::failover(&status::fetch(&connection)?)
        ))
    }

    pub fn revoke(self) -> Result<()> {
        self.ask(Kind::Revoke)?;
        say(format_args!("Every certificate and token that {} was given so far is refused.", self.name))
    }
}
