//! The web viewer: its pages, the JSON behind them and the metrics. It learns everything through a
//! [`Source`], which the server implements, and changes nothing.

mod api;
pub mod charts;
mod gate;
pub mod ledger;
mod metrics;
pub mod model;
#[cfg(test)]
mod openapi;
mod pages;
mod paging;
mod pass;
mod port;
mod search;
mod sheet;
mod source;
mod turns;
mod users;

use std::sync::Arc;

use axum::{Router, middleware, routing::get};
use qorum_proto::{Browse, Browsed};

pub use pass::Signer;
pub use port::Port;
pub use source::{Credential, Share, Sight, Source, Trouble, Visitor};

pub struct Viewer {
    source: Arc<dyn Source>,
    signer: Signer,
    /// A cookie goes to every port of a host, so each cluster has a name of its own for it.
    cookie: String,
    is_secure: bool,
    turns: turns::Turns,
}

impl Viewer {
    /// `url` is where users reach this head's viewer, if they can.
    pub fn new(source: Arc<dyn Source>, signer: Signer, cluster: u64, url: &str) -> Arc<Self> {
        let (cookie, is_secure) = (format!("qorum-{cluster:x}"), url.starts_with("https:"));
        Arc::new(Self { source, signer, cookie, is_secure, turns: turns::Turns::default() })
    }

    fn api(self: &Arc<Self>) -> Router<Arc<Self>> {
        api::router().layer(middleware::from_fn_with_state(Arc::clone(self), gate::admit))
    }

    fn router(self: &Arc<Self>) -> Router {
        let state = || Arc::clone(self);
        self.api()
            .route("/enter", get(pages::enter))
            .fallback(get(pages::file))
            .layer(middleware::from_fn_with_state(state(), pages::guard))
            .with_state(state())
    }

    /// Answers a call that another head has passed on.
    pub async fn answer(self: Arc<Self>, browse: Browse) -> anyhow::Result<Browsed> {
        gate::answer(self.api().with_state(self), browse).await
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
