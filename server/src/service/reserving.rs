//! Finds nodes for `pbs_rsub` and `pbs_ralter`, away from the core, and puts the request in the log with them.

use qorum_common::{clock, error};
use qorum_proto::{Ask, Reply, Reserve, ask};
use qorum_state::{Answer, letter_of};
use tonic::Status;

use super::{Service, call::blocking};
use crate::head::View;

/// Each loses only to a change that took the same nodes, or to another reservation.
const ATTEMPTS: usize = 100;

impl Service {
    pub(super) async fn reserve(&self, ask: Ask, reply: &mut Reply) -> Result<(), Status> {
        for _ in 0..ATTEMPTS {
            let share = self.shares.listing(ask.caller.as_ref().map_or("", |caller| &caller.user)).await;
            let (view, ask) = (self.handle.read().await?, ask.clone());
            let (ask, letter) = blocking(move || Ok(with_nodes(&view, ask))).await?;
            drop(share);
            match self.handle.ask(ask).await? {
                Answer::Done(refusals) if refusals.iter().any(|it| it.code == error::OVERTAKEN.code) => {
                    continue;
                }
                Answer::Done(refusals) => reply.refusals = refusals.to_vec(),
                Answer::Submitted { sequence, .. } => {
                    reply.job = format!("{letter}{sequence}.{}", self.handle.name)
                }
            }
            return Ok(());
        }
        reply.refusals.push(error::NO_ROOM.because("others keep taking the nodes first: try again"));
        Ok(())
    }
}

/// With the letter of its id. What is wrong with the request itself is left for the state to say.
fn with_nodes(view: &View, mut ask: Ask) -> (Ask, char) {
    let Some(ask::Kind::Reserve(request)) = &mut ask.kind else { unreachable!("the caller has checked") };
    let scene = view.scene(clock::now());
    let draft = view.state.draft(&ask.caller.clone().unwrap_or_default(), request, scene.now);
    let found =
        draft.ok().filter(|draft| draft.needs_room).map_or(Ok(Vec::new()), |draft| scene.find_room(&draft));
    let (seatings, denial) = found.map_or_else(|why| (Vec::new(), why), |seatings| (seatings, String::new()));
    *request =
        Reserve { seatings, denial, revision: view.state.reservations.revision, ..std::mem::take(request) };
    let letter = letter_of(request);
    (ask, letter)
}
