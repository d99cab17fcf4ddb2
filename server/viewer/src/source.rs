//! What the viewer needs of the server.

use std::sync::{Arc, RwLock};

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use qorum_proto::{Browse, Browsed, Grant};

use crate::{
    ledger::Ledger,
    model::{Bar, JobDetail, Node, Outlook, Overview, Problem, Series},
};

#[tonic::async_trait]
pub trait Source: Send + Sync {
    fn leads(&self) -> bool;

    /// Where the heads' viewers are.
    fn urls(&self) -> Vec<String>;

    /// The cluster with every change that has been acknowledged. Only the leader can give it.
    async fn look(&self) -> Result<Box<dyn Sight>, Trouble>;

    async fn ask_leader(&self, browse: Browse) -> Result<Browsed, Trouble>;

    /// Someone has opened the pages, and may soon search history.
    fn expect_searches(&self);
}

/// The cluster at one moment. All but the first three may block.
pub trait Sight: Send {
    fn time(&self) -> i64;
    fn cluster(&self) -> &str;
    fn admit(&self, credential: Credential) -> Result<Visitor, Trouble>;

    fn overview(&self, visitor: &Visitor) -> Overview;
    fn nodes(&self) -> Vec<Node>;
    /// Of the whole cluster, if no node is named.
    fn series(&self, nodes: &[&str], since: i64) -> Result<Series, Trouble>;
    fn bars(&self, visitor: &Visitor) -> Vec<Bar>;
    fn shares(&self, visitor: &Visitor) -> Vec<Share>;
    fn job(&self, visitor: &Visitor, id: &str) -> Result<JobDetail, Trouble>;
    fn outlook(&self, visitor: &Visitor, id: &str) -> Result<Outlook, Trouble>;
    /// Everyone's jobs, as of this moment or a later one.
    fn ledger(&self, needs_history: bool) -> Result<Arc<RwLock<Ledger>>, Trouble>;
}

pub enum Credential {
    /// From a cookie whose signature has been checked.
    Signed(Grant),
    Token(String),
}

pub struct Visitor {
    pub grant: Grant,
    pub user: String,
    pub sees_all: bool,
}

impl Visitor {
    pub fn sees(&self, owner: &str) -> bool {
        self.sees_all || owner == self.user
    }
}

/// A user's fairshare, in percent.
pub struct Share {
    pub user: String,
    pub used: f64,
    pub target: Option<f64>,
}

#[derive(Debug, PartialEq)]
pub enum Trouble {
    BadRequest(String),
    /// It has no credential that works.
    Stranger,
    Forbidden(String),
    NotFound(String),
    Unavailable(String),
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        const HOW: &str = "run `qorum view` for a link, or send a token from `qorum token` as \
                           `Authorization: Bearer TOKEN`; one that has expired or is revoked does not work";
        let problem = |status, error| (status, Json(Problem { error })).into_response();
        match self {
            Self::BadRequest(error) => problem(StatusCode::BAD_REQUEST, error),
            Self::Stranger => {
                ([(header::WWW_AUTHENTICATE, "Bearer")], problem(StatusCode::UNAUTHORIZED, HOW.into()))
                    .into_response()
            }
            Self::Forbidden(error) => problem(StatusCode::FORBIDDEN, error),
            Self::NotFound(error) => problem(StatusCode::NOT_FOUND, error),
            Self::Unavailable(error) => {
                ([(header::RETRY_AFTER, "1")], problem(StatusCode::SERVICE_UNAVAILABLE, error))
                    .into_response()
            }
        }
    }
}
