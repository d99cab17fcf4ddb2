//! Takes an API call to the leader, finds who makes it, and gives it its turn.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{self, Body, Bytes},
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, HeaderName, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use qorum_common::clock;
use qorum_proto::{Browse, Browsed, Grant};
use tower::ServiceExt;

use crate::{
    Credential, Sight, Trouble, Viewer, Visitor,
    turns::{Holder, Turn},
};

/// Less than a message between heads may have.
const ANSWER_BYTES: usize = 100 << 20;
/// After a token that does not work, so that guesses cannot keep the server's core busy.
const PENALTY: Duration = Duration::from_millis(50);
const CREDENTIALS: [HeaderName; 2] = [header::AUTHORIZATION, header::COOKIE];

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
    _turn: Option<Turn>,
}

impl FromRequestParts<Arc<Viewer>> for Visit {
    type Rejection = Trouble;

    async fn from_request_parts(request: &mut Parts, viewer: &Arc<Viewer>) -> Result<Self, Trouble> {
        let credential = viewer.credential(&request.headers)?;
        let is_browser = matches!(credential, Credential::Signed(_));
        let sight = viewer.source.look().await?;
        let visitor = sight.admit(credential)?;
        Ok(Self { _turn: request.extensions.remove(), sight, visitor, is_browser })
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

/// Marks a call that another head has passed on, and that must go no further.
#[derive(Clone)]
struct PassedOn;

/// A body that keeps its caller's turn until it has been sent.
struct Unsent {
    body: Bytes,
    _turn: Turn,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

pub async fn admit(
    State(viewer): State<Arc<Viewer>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Trouble> {
    let holder = Holder::from(&viewer.credential(request.headers())?);
    let turn = viewer.turns.of(&holder).await;
    request.extensions_mut().insert(Arc::clone(&turn));
    let is_for_leader = [Method::GET, Method::HEAD].contains(request.method())
        && request.extensions().get::<PassedOn>().is_none();
    let response = if is_for_leader && !viewer.source.leads() {
        ask_leader(&viewer, request).await?
    } else {
        next.run(request).await
    };
    match response.status() {
        StatusCode::OK => viewer.turns.note(holder, true),
        StatusCode::UNAUTHORIZED => {
            viewer.turns.note(holder, false);
            tokio::time::sleep(PENALTY).await;
        }
        _ => {}
    }
    let (head, body) = response.into_parts();
    let too_large =
        |_| Trouble::BadRequest(format!("the answer is over {} MiB: lower the limit", ANSWER_BYTES >> 20));
    let body = body::to_bytes(body, ANSWER_BYTES).await.map_err(too_large)?;
    Ok(Response::from_parts(head, Bytes::from_owner(Unsent { body, _turn: turn }).into()))
}

/// Only the leader knows what jobs use and what is planned.
async fn ask_leader(viewer: &Viewer, request: Request) -> Result<Response, Trouble> {
    let headers = to_map(request.headers(), |name| CREDENTIALS.contains(name));
    let browse = Browse { target: request.uri().to_string(), headers };
    let Browsed { status, headers, body } = viewer.source.ask_leader(browse).await?;
    let response = Response::builder().status(status as u16);
    let response = headers.into_iter().fold(response, |all, (name, value)| all.header(name, &*value));
    response.body(Body::from(body)).map_err(|error| Trouble::Unavailable(error.to_string()))
}

pub async fn answer(api: Router, Browse { target, headers }: Browse) -> anyhow::Result<Browsed> {
    let request =
        headers.into_iter().fold(Request::get(target), |all, (name, value)| all.header(name, &*value));
    let (head, body) = api.oneshot(request.extension(PassedOn).body(Body::empty())?).await?.into_parts();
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
