//! Taking a job's output and staging its files on this host, as its owner, when the leader says so.

use std::{
    collections::HashMap,
    os::unix::net,
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Result, bail};
use qorum_common::{frame, limits, owner::Account, transfer::Wire};
use qorum_proto::{Call, Ticket, Traffic, call, traffic};
use tokio::{
    net::UnixStream,
    sync::{Semaphore, oneshot},
};

use super::{Switchboard, trunk};

/// Each takes a thread, which a home folder that hangs may keep. Beyond this a ticket is dropped, and its
/// node asks again.
const ERRANDS_PER_USER: usize = 256;

#[derive(Default)]
pub struct Shares(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Switchboard {
    pub(super) async fn run_errand(self: Arc<Self>, ticket: Ticket) {
        let job = ticket.job.clone();
        if let Err(error) = self.try_errand(ticket).await {
            tracing::warn!(job, "cannot take its files: {error:#}");
        }
    }

    async fn try_errand(&self, ticket: Ticket) -> Result<()> {
        let share = {
            let mut shares = self.errands.0.lock().expect("no holder panics");
            Arc::clone(
                shares.entry(ticket.user.clone()).or_insert_with(|| Semaphore::new(ERRANDS_PER_USER).into()),
            )
        };
        let Ok(permit) = share.try_acquire_owned() else { return Ok(()) };
        let Ticket { job, run_number, user, node, address, readable, writable } = ticket;
        let call =
            Call { job, user: user.clone(), kind: Some(call::Kind::Errand(run_number)), ..Call::default() };
        let mut stream = trunk::dial(&self.config, &node, &address, call).await?;
        match frame::receive::<Traffic>(&mut stream, limits::CALL_BYTES).await.map(|answer| answer.kind) {
            Ok(Some(traffic::Kind::Accepted(_))) => {}
            // A node that asks twice gets two calls, and needs one.
            Ok(Some(traffic::Kind::Refusal(_))) | Err(_) => return Ok(()),
            Ok(_) => bail!("{node} speaks out of turn"),
        }
        let ((ours, theirs), (done, finished)) = (net::UnixStream::pair()?, oneshot::channel::<()>());
        thread::Builder::new().spawn(move || {
            let home = Account::look_up(&user)
                .and_then(|account| Ok(account.owner.assume().map(|()| account.home)?));
            let home_for = |path: &[u8], writes: bool| match &home {
                Ok(home)
                    if (if writes { &writable } else { &readable }).iter().any(|allowed| allowed == path) =>
                {
                    Ok(home.clone())
                }
                Ok(_) => Err("that is not one of the job's paths".into()),
                Err(error) => Err(format!("{error:#}")),
            };
            Wire::new(theirs, &|| Ok(())).serve(home_for);
            drop((permit, done));
        })?;
        ours.set_nonblocking(true)?;
        trunk::carry(UnixStream::from_std(ours)?, stream).await;
        // If this process is on its way out, the thread must first remove what it has half written.
        let _ = finished.await;
        Ok(())
    }
}
