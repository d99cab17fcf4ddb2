//! Takes an API call to the leader, finds who makes it, and gives it its turn.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::{self, Body, Bytes},
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, HeaderName, Method, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use qorum_common::clock;
use qorum_proto::{Browse, Browsed, Grant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::ServiceExt;

use crate::{Credential, Sight, Trouble, Viewer, Visitor};

/// The rest wait, so that one user's flood of calls slows only that user.
const CALLS_PER_USER: usize = 2;
const CREDENTIALS: [HeaderName; 2] = [header::AUTHORIZATION, header::COOKIE];

#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Turns {
    async fn of(&self, user: &str) -> OwnedSemaphorePermit {
        let fresh = || Arc::new(Semaphore::new(CALLS_PER_USER));
        let own =
            Arc::clone(self.0.lock().expect("no holder panics").entry(user.into()).or_insert_with(fresh));
        own.acquire_owned().await.expect("it is never closed")
    }
}

impl Viewer {
    pub(crate) fn signed_in(&self, headers: &HeaderMap) -> Option<Grant> {
        let lines = headers.get_all(header::COOKIE).into_iter().map(|line| line.as_bytes());
        // Another service on the host may have set cookies that are not text.
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';')).flat_map(str::from_utf8);
        let own = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&self.cookie)?.strip_prefix('='));
        own.filter_map(|value| self.signer.read_cookie(value, clock::now())).next()
    }

    fn credential(&self, headers: &HeaderMap) -> Result<Credential, Trouble> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => Ok(Credential::Token(token.trim().into())),
            None => self.signed_in(headers).map(Credential::Signed).ok_or(Trouble::Stranger),
        }
    }
}

/// A call by someone who may make it.
pub struct Visit {
    pub sight: Box<dyn Sight>,
    pub visitor: Visitor,
    pub is_browser: bool,
    _turn: OwnedSemaphorePermit,
}

impl FromRequestParts<Arc<Viewer>> for Visit {
    type Rejection = Trouble;

    async fn from_request_parts(request: &mut Parts, viewer: &Arc<Viewer>) -> Result<Self, Trouble> {
        let credential = viewer.credential(&request.headers)?;
        let is_browser = matches!(credential, Credential::Signed(_));
        let sight = viewer.source.look().await?;
        let visitor = sight.admit(credential)?;
        Ok(Self { _turn: viewer.turns.of(&visitor.user).await, sight, visitor, is_browser })
    }
}

impl Visit {
    /// Works out the answer, and writes it, on a thread that may block.
    pub async fn answer<T: IntoResponse>(
        self,
        work: impl FnOnce(&dyn Sight, &Visitor) -> Result<T, Trouble> + Send + 'static,
    ) -> Response {
        let done = tokio::task::spawn_blocking(move || {
            let visit = self;
            work(&*visit.sight, &visit.visitor).into_response()
        });
        done.await.unwrap_or_else(|error| Trouble::Unavailable(error.to_string()).into_response())
    }
}

/// Only the leader knows what jobs use and what is planned.
pub async fn pass_to_leader(State(viewer): State<Arc<Viewer>>, request: Request, next: Next) -> Response {
    if viewer.source.leads()
        || request.method() != Method::GET
        || viewer.credential(request.headers()).is_err()
    {
        return next.run(request).await;
    }
    let headers = to_map(request.headers(), |name| CREDENTIALS.contains(name));
    let browsed = viewer.source.ask_leader(Browse { target: request.uri().to_string(), headers }).await;
    let relayed = browsed.and_then(|Browsed { status, headers, body }| {
        let response = Response::builder().status(status as u16);
        let response = headers.into_iter().fold(response, |all, (name, value)| all.header(name, &*value));
        response.body(Body::from(body)).map_err(|error| Trouble::Unavailable(error.to_string()))
    });
    relayed.into_response()
}

pub async fn answer(api: Router, Browse { target, headers }: Browse) -> anyhow::Result<Browsed> {
    let request =
        headers.into_iter().fold(Request::get(target), |all, (name, value)| all.header(name, &*value));
    let (head, body) = api.oneshot(request.body(Body::empty())?).await?.into_parts();
    let body = body::to_bytes(body, usize::MAX).await?;
    Ok(Browsed { status: head.status.as_u16().into(), headers: to_map(&head.headers, |_| true), body })
}

fn to_map(headers: &HeaderMap, is_wanted: impl Fn(&HeaderName) -> bool) -> BTreeMap<String, Bytes> {
    let joined =
        |name| headers.get_all(name).iter().map(|value| value.as_bytes()).collect::<Vec<_>>().join(&b';');
    headers
        .keys()
        .filter(|name| is_wanted(name))
        .map(|name| (name.to_string(), joined(name).into()))
        .collect()
}
