//! The way in, and the embedded pages.

use std::sync::{Arc, LazyLock};

use axum::{
    extract::{Query, Request, State, rejection::QueryRejection},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use qorum_common::clock;
use serde::Deserialize;

use crate::Viewer;

const INDEX: &str = include_str!("../web/dist/index.html");
const SCRIPT: &[u8] = include_bytes!("../web/dist/assets/viewer.js.gz");
const STYLE: &[u8] = include_bytes!("../web/dist/assets/viewer.css.gz");
const HOW_TO_ENTER: &str = include_str!("how-to-enter.html");

static BUILD: LazyLock<String> = LazyLock::new(|| {
    format!("\"{:.32}\"", blake3::Hasher::new().update(SCRIPT).update(STYLE).finalize().to_hex())
});

#[derive(Default, Deserialize)]
pub struct Entrance {
    pass: String,
    /// The page to go on to.
    next: Option<String>,
}

fn turned_away(note: &'static str) -> Response {
    (StatusCode::UNAUTHORIZED, Html(HOW_TO_ENTER.replace("{note}", note))).into_response()
}

/// Browsers read `//host` and `/\host` as another site, and drop tabs and line ends first.
fn is_own_page(target: &str) -> bool {
    target.starts_with('/')
        && !target.starts_with("//")
        && target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

pub async fn enter(
    State(viewer): State<Arc<Viewer>>,
    headers: HeaderMap,
    asked: Result<Query<Entrance>, QueryRejection>,
) -> Response {
    let (now, Query(Entrance { pass, next })) = (clock::now(), asked.unwrap_or_default());
    // A page that goes to another head after a failover may hold only an old link.
    let known = || viewer.signed_in(&headers).filter(|_| next.is_some());
    let Some(grant) = viewer.signer.read_link(&pass, now).or_else(known) else {
        return turned_away("This link has expired, or is not whole.");
    };
    viewer.source.expect_searches();
    let (seconds, secure) = (grant.expires - now, if viewer.is_secure { "; Secure" } else { "" });
    let (name, value) = (&viewer.cookie, viewer.signer.cookie(grant));
    let cookie = format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    let next = next.as_deref().filter(|next| is_own_page(next)).unwrap_or("/");
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

pub async fn file(State(viewer): State<Arc<Viewer>>, uri: Uri, headers: HeaderMap) -> Response {
    if viewer.signed_in(&headers).is_none() {
        return turned_away("It needs no password.");
    }
    let (kind, content) = match uri.path() {
        "/assets/viewer.js" => ("text/javascript; charset=utf-8", SCRIPT),
        "/assets/viewer.css" => ("text/css; charset=utf-8", STYLE),
        path if path.starts_with("/assets/") => return StatusCode::NOT_FOUND.into_response(),
        _ => return Html(INDEX).into_response(),
    };
    let caching = [(header::ETAG, BUILD.as_str()), (header::CACHE_CONTROL, "private, no-cache")];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *BUILD) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(header::CONTENT_TYPE, kind), (header::CONTENT_ENCODING, "gzip")], content).into_response()
}

/// On every answer. Even if a user's text did get into a page as markup, it could run nothing.
pub async fn guard(State(viewer): State<Arc<Viewer>>, request: Request, next: Next) -> Response {
    let heads =
        viewer.signed_in(request.headers()).map(|_| viewer.source.urls().join(" ")).unwrap_or_default();
    let mut response = next.run(request).await;
    let policy = format!(
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'; connect-src 'self' {heads}"
    );
    let (headers, fixed) = (response.headers_mut(), HeaderValue::from_static);
    headers.insert(header::CONTENT_SECURITY_POLICY, policy.try_into().unwrap_or(fixed("default-src 'none'")));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, fixed("nosniff"));
    headers.insert(header::REFERRER_POLICY, fixed("no-referrer"));
    headers.entry(header::CACHE_CONTROL).or_insert(fixed("no-store"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_on_only_to_a_page_of_the_viewer() {
        assert!(is_own_page("/jobs?q=a%20b&user=alice"));
        for elsewhere in
            ["", "jobs", "//example.org", "/\\example.org", "/\t/example.org", "https://example.org"]
        {
            assert!(!is_own_page(elsewhere), "{elsewhere:?}");
        }
    }
}
