//! The calls of the API. Their comments go into `openapi.json`.

use std::{error::Error, sync::Arc};

use axum::{
    Json, Router,
    extract::{
        FromRequestParts, Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{header, request::Parts},
    response::{IntoResponse, Response},
    routing::get,
};
use serde::de::DeserializeOwned;

use crate::{
    Trouble, Viewer,
    gate::Visit,
    metrics,
    model::*,
    paging::{Page, Words, names},
    search::search,
    sheet,
};

const DAY_SECONDS: u32 = 86_400;

pub fn router() -> Router<Arc<Viewer>> {
    let unknown = async |_: Visit| Trouble::NotFound("no such call: /api/v1/openapi.json lists them".into());
    let description =
        async |_: Visit| ([(header::CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    Router::new()
        .route("/api/v1/session", get(session))
        .route("/api/v1/overview", get(overview))
        .route("/api/v1/jobs", get(jobs))
        .route("/api/v1/jobs/{id}", get(job))
        .route("/api/v1/jobs/{id}/outlook", get(outlook))
        .route("/api/v1/changes", get(changes))
        .route("/api/v1/users", get(users))
        .route("/api/v1/nodes", get(nodes))
        .route("/api/v1/series", get(series))
        .route("/api/v1/plan", get(plan))
        .route("/api/v1/openapi.json", get(description))
        .route("/api/{*rest}", get(unknown))
        .route("/metrics", get(prometheus))
}

/// Parameters, with a mistake in them told as JSON.
pub struct Asked<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Trouble;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Trouble> {
        let cause = |error: QueryRejection| error.source().map_or(error.body_text(), ToString::to_string);
        let query = Query::try_from_uri(&request.uri).map_err(|error| Trouble::BadRequest(cause(error)))?;
        Ok(Self(query.0))
    }
}

impl From<PathRejection> for Trouble {
    fn from(error: PathRejection) -> Self {
        Self::BadRequest(error.body_text())
    }
}

/// Who is calling.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/session", responses((status = OK, body = Session))))]
pub async fn session(State(viewer): State<Arc<Viewer>>, visit: Visit) -> Json<Session> {
    let Visit { sight, visitor, is_browser, .. } = visit;
    // A token gets no link, whose cookie would outlast the token's revocation.
    let urls = if is_browser { viewer.source.urls() } else { Vec::new() };
    let links = urls.iter().map(|url| viewer.signer.link(url, visitor.grant.clone(), sight.time())).collect();
    if is_browser {
        viewer.source.expect_searches();
    }
    let (cluster, expires) = (sight.cluster().into(), visitor.grant.expires);
    Json(Session { user: visitor.user, cluster, sees_all: visitor.sees_all, expires, links })
}

/// What is allocated, used and free; the queues; and the health of heads and nodes.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/overview", responses((status = OK, body = Overview))))]
pub async fn overview(visit: Visit) -> Response {
    visit.answer(|sight, visitor| Ok(Json(sight.overview(visitor)))).await
}

/// The overview in Prometheus's text format.
#[cfg_attr(test, utoipa::path(get, path = "/metrics", responses((status = OK, body = String))))]
pub async fn prometheus(visit: Visit) -> Response {
    const TEXT: [(header::HeaderName, &str); 1] =
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    visit.answer(|sight, visitor| Ok((TEXT, metrics::render(&sight.overview(visitor))))).await
}

/// Searches live and finished jobs.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/jobs", params(JobQuery), responses((status = OK, body = JobPage))))]
pub async fn jobs(visit: Visit, Asked(query): Asked<JobQuery>) -> Response {
    let work = move |sight: &dyn crate::Sight, visitor: &_| {
        let ledger = sight.ledger(query.scope.unwrap_or_default() != Scope::Live)?;
        let (total, jobs) = search(&ledger.read().expect("no holder panics"), visitor, &query)?;
        Ok(match query.format.unwrap_or_default() {
            Format::Csv => sheet::download("jobs", sheet::JOBS, total, &jobs),
            Format::Json => {
                let jobs = jobs.into_iter().map(Arc::unwrap_or_clone).collect();
                Json(JobPage { time: sight.time(), total, jobs }).into_response()
            }
        })
    };
    visit.answer(work).await
}

/// One job, array or subjob, with its events and its usage over time.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/jobs/{id}", params(("id" = String, Path)), responses((status = OK, body = JobDetail))))]
pub async fn job(visit: Visit, id: Result<Path<String>, PathRejection>) -> Response {
    visit.answer(move |sight, visitor| sight.job(visitor, &id?).map(Json)).await
}

/// Why a live job waits, and when it should start.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/jobs/{id}/outlook", params(("id" = String, Path)), responses((status = OK, body = Outlook))))]
pub async fn outlook(visit: Visit, id: Result<Path<String>, PathRejection>) -> Response {
    visit.answer(move |sight, visitor| sight.outlook(visitor, &id?).map(Json)).await
}

/// The jobs that have changed since the last call.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/changes", params(ChangesQuery), responses((status = OK, body = Changes))))]
pub async fn changes(visit: Visit, Asked(query): Asked<ChangesQuery>) -> Response {
    let work = move |sight: &dyn crate::Sight, visitor: &_| {
        let limit = Page::new(None, query.limit, None, [1000, 10_000])?.limit().max(1);
        let ledger = sight.ledger(false)?;
        let changes =
            ledger.read().expect("no holder panics").changes(visitor, query.since.as_deref(), limit)?;
        Ok(Json(Changes { time: sight.time(), ..changes }))
    };
    visit.answer(work).await
}

/// What each user has asked for, used and wasted.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/users", params(UserQuery), responses((status = OK, body = UserPage))))]
pub async fn users(visit: Visit, Asked(query): Asked<UserQuery>) -> Response {
    let work = move |sight: &dyn crate::Sight, visitor: &_| {
        let page = Page::new(query.offset, query.limit, query.format, [100, 10_000])?;
        let (words, key) = (Words::new(query.q.as_deref())?, query.sort.unwrap_or_default());
        let since = sight.time() - i64::from(query.seconds.unwrap_or(7 * DAY_SECONDS));
        let (ledger, shares) = (sight.ledger(true)?, sight.shares(visitor));
        let mut users = crate::users::sum(&ledger.read().expect("no holder panics"), visitor, &shares, since);
        users.retain(|user| words.are_in(&[&user.name]));
        let compare =
            |a: &User, b: &User| a.key(key).total_cmp(&b.key(key)).then_with(|| a.name.cmp(&b.name));
        let (total, users) = page.of_sorted(users, query.order.unwrap_or_default(), compare);
        Ok(match query.format.unwrap_or_default() {
            Format::Csv => sheet::download("users", sheet::USERS, total, &users),
            Format::Json => Json(UserPage { time: sight.time(), total, users }).into_response(),
        })
    };
    visit.answer(work).await
}

/// Each node's state, and what is allocated, used and free on it.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/nodes", params(NodeQuery), responses((status = OK, body = NodePage))))]
pub async fn nodes(visit: Visit, Asked(query): Asked<NodeQuery>) -> Response {
    let work = move |sight: &dyn crate::Sight, _: &_| {
        let page = Page::new(query.offset, query.limit, query.format, [1000, 100_000])?;
        let (words, mut nodes) = (Words::new(query.q.as_deref())?, sight.nodes());
        nodes.retain(|node| words.are_in(&[&node.name, &node.comment]));
        let key = |node: &Node| match query.sort.unwrap_or_default() {
            NodeKey::Name => 0,
            NodeKey::State => node.state as u64,
            NodeKey::Jobs => node.jobs as u64,
            NodeKey::FreeCpus => node.cpus.free,
            NodeKey::FreeMem => node.mem.free,
            NodeKey::FreeGpus => node.gpus.free,
        };
        let compare = |a: &Node, b: &Node| (key(a), &a.name).cmp(&(key(b), &b.name));
        let (total, nodes) = page.of_sorted(nodes, query.order.unwrap_or(Order::Asc), compare);
        Ok(match query.format.unwrap_or_default() {
            Format::Csv => sheet::download("nodes", sheet::NODES, total, &nodes),
            Format::Json => Json(NodePage { time: sight.time(), total, nodes }).into_response(),
        })
    };
    visit.answer(work).await
}

/// Free CPUs and free memory over time.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/series", params(SeriesQuery), responses((status = OK, body = Series))))]
pub async fn series(visit: Visit, Asked(query): Asked<SeriesQuery>) -> Response {
    let back = i64::from(query.seconds.unwrap_or(DAY_SECONDS));
    visit
        .answer(move |sight, _| sight.series(&names("node", &query.node)?, sight.time() - back).map(Json))
        .await
}

/// Running jobs, planned starts and reservations, for a timeline.
#[cfg_attr(test, utoipa::path(get, path = "/api/v1/plan", params(PlanQuery), responses((status = OK, body = Plan))))]
pub async fn plan(visit: Visit, Asked(query): Asked<PlanQuery>) -> Response {
    let work = move |sight: &dyn crate::Sight, visitor: &_| {
        let (page, bars) = (Page::new(query.offset, query.limit, None, [1000, 10_000])?, sight.bars(visitor));
        Ok(Json(Plan { time: sight.time(), total: bars.len(), bars: page.of(bars) }))
    };
    visit.answer(work).await
}
