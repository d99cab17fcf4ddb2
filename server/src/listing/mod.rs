//! Answers queries from a view of the state and from the store, a page at a time.

mod describe;
mod filter;
mod job_rows;
mod jobs;
mod objects;
mod pages;
mod precursors;
mod reservations;
mod row;

use bytes::Bytes;
use qorum_common::error;
use qorum_proto::{Caller, Object, Query, Refusal};

use crate::{disk::Store, head::View};
pub use describe::{Archivist, Live};
pub use jobs::{find, is_of_unknown_operand, tell_finished_from_unknown};
use pages::Pages;
pub use precursors::Named;

/// Why a listing ends early.
enum Stop {
    ReaderLeft,
    Refused(Refusal),
}

impl From<anyhow::Error> for Stop {
    fn from(cause: anyhow::Error) -> Self {
        tracing::error!("cannot read history: {cause:#}");
        Self::Refused(error::SYSTEM.naming("the server cannot read its history", cause))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// `send` takes each encoded Reply, waits for a slow reader, and says whether the reader is still there.
pub fn answer(
    view: &View,
    store: &Store,
    host: &str,
    caller: &Caller,
    query: &Query,
    mut send: impl FnMut(Bytes) -> bool,
) {
    let mut pages = Pages::new(&view.state, &mut send);
    let listed = view.state.may_call(caller).map_err(Stop::from).and_then(|()| match query.object() {
        Object::Job => jobs::list(view, store, caller, query, &mut pages),
        _ => objects::list(view, host, query, &mut pages),
    });
    match listed {
        Ok(()) => pages.finish(None),
        Err(Stop::Refused(refusal)) => pages.finish(Some(refusal)),
        Err(Stop::ReaderLeft) => {}
    }
}
