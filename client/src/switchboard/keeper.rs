//! The daemon's side of its switchboard.

use std::{convert::Infallible, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use qorum_common::{config::Config, frame, heads::Heads};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::sleep,
};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// Starts it, passes it the leader's tickets, and starts it again if it dies.
pub async fn keep(config: &Config, heads: &Heads, started: impl FnOnce()) -> Result<Infallible> {
    let (mut tickets, mut started) = (heads.tickets(), Some(started));
    loop {
        // This path still names our own program after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("qorum").arg(super::SUBCOMMAND).arg("--config").arg(&config.file).process_group(0);
        match command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() {
            Ok(mut child) => {
                let (mut input, mut output) =
                    child.stdin.take().zip(child.stdout.take()).expect("they are piped");
                let answer = output.read_u8().await;
                if let Some(started) = started.take() {
                    ensure!(answer.is_ok(), "its switchboard did not start");
                    started();
                }
                let pass_tickets = async {
                    loop {
                        if let Ok(ticket) = tickets.recv().await {
                            let _ = input.write_all(&frame::encode(&ticket)).await;
                        }
                    }
                };
                tokio::select! {
                    status = child.wait() => tracing::warn!("the switchboard has ended ({}), and starts again", status?),
                    () = pass_tickets => {}
                }
            }
            Err(error) if started.is_none() => tracing::warn!(%error, "cannot start the switchboard"),
            Err(error) => return Err(error).context("cannot start its switchboard"),
        }
        sleep(RESTART_DELAY).await;
    }
}
