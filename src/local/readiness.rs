//! A cluster is ready when a command would find every node up.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use qorum_common::attribute::{Attributes, Object, node};
use qorum_common::connection::Connection;
use qorum_proto::{Query, Reply, request::Body};

use super::{Shape, keeper::Keeper, run_folder::RunFolder};

const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(2);

/// With the server's name. None if the keeper gave up.
pub fn wait(keeper: &mut Keeper, shape: &Shape) -> Result<Option<(RunFolder, String)>> {
    let Some(run_folder) = keeper.run_folder.clone() else { return Ok(None) };
    let connection = Connection::at(run_folder.socket());
    let give_up_at = Instant::now() + PATIENCE;
    // A keeper that gives up removes the socket, which ends a call in progress.
    while !keeper.has_ended()? {
        let reason = match check(&connection, shape) {
            Ok(server) => {
                keeper.announce_ready()?;
                return Ok(Some((run_folder, server)));
            }
            Err(reason) => reason,
        };
        ensure!(Instant::now() < give_up_at, "the cluster is not ready after {PATIENCE:?}: {reason}");
        thread::sleep(PAUSE);
    }
    Ok(None)
}

/// An earlier start in the same folder may have had more nodes. Those stay down.
fn check(connection: &Connection, shape: &Shape) -> Result<String> {
    let query = Query { object: Object::Node.into(), fields: vec![node::STATE.0.into()], ..Query::default() };
    let Reply { rows: nodes, server, .. } = connection.ask(Body::Query(query))?;
    for name in shape.node_names() {
        ensure!(
            nodes
                .iter()
                .any(|row| row.name == name && node::is_up(&Attributes::from_packed(row.attributes.clone()))),
            "{name} is not up"
        );
    }
    Ok(server)
}
