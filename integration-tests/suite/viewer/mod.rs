//! The viewer's API, through curl. `integration-tests/browser` tries its pages.

mod access;
mod figures;
mod heads;

use qorum_integration_tests::{Sandbox, eventually};
use serde_json::Value;

/// A program with a token.
struct Monitor<'a> {
    sandbox: &'a Sandbox,
    url: String,
    token: String,
}

fn url_in(link: &str) -> String {
    link.split_once("/enter").unwrap().0.into()
}

/// The status, and the body.
fn curl(sandbox: &Sandbox, arguments: &str) -> (u32, String) {
    let said = sandbox.run(&format!("curl -sg --noproxy '*' -w '\\n%{{http_code}}' {arguments}")).stdout;
    let (body, status) = said.trim_end().rsplit_once('\n').unwrap_or(("", said.trim()));
    (status.parse().unwrap(), body.into())
}

impl<'a> Monitor<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        Self::of(sandbox, "")
    }

    /// `prefix` starts the command lines that make it.
    fn of(sandbox: &'a Sandbox, prefix: &str) -> Self {
        let url = url_in(&sandbox.ok(&format!("{prefix} qorum view")));
        Self { sandbox, url, token: sandbox.ok(&format!("{prefix} qorum token --name monitor")) }
    }

    fn at(&self, url: &str) -> Self {
        Self { url: url.into(), token: self.token.clone(), ..*self }
    }

    fn fetch(&self, path: &str) -> (u32, String) {
        curl(self.sandbox, &format!("-H 'Authorization: Bearer {}' '{}{path}'", self.token, self.url))
    }

    fn call(&self, call: &str) -> (u32, String) {
        self.fetch(&format!("/api/v1/{call}"))
    }

    /// As a monitor should, it calls again while no head leads.
    #[track_caller]
    fn get(&self, call: &str) -> Value {
        let mut answer = (0, String::new());
        eventually("the viewer answers", || {
            answer = self.call(call);
            ![0, 503].contains(&answer.0)
        });
        assert_eq!(answer.0, 200, "{call}: {}", answer.1);
        serde_json::from_str(&answer.1).unwrap()
    }

    #[track_caller]
    fn await_that(&self, call: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut answer = Value::Null;
        eventually(call, || {
            answer = self.get(call);
            holds(&answer)
        });
        answer
    }

    #[track_caller]
    fn ids(&self, query: &str) -> String {
        ids_in(&self.get(&format!("jobs?{query}")))
    }
}

fn ids_in(page: &Value) -> String {
    page["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["id"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}
