//! Keeps `openapi.json` the same as the code. `UPDATE_DOCS=1` rewrites it.

use std::{env, fs};

use serde_json::json;
use utoipa::OpenApi;

use crate::{api, model::*};

#[derive(OpenApi)]
#[openapi(
    paths(
        api::session,
        api::overview,
        api::jobs,
        api::job,
        api::outlook,
        api::changes,
        api::users,
        api::nodes,
        api::series,
        api::plan,
        api::prometheus
    ),
    components(schemas(Problem, Format, Order, Scope, Mark, JobKey, UserKey, NodeKey, JobState, NodeState))
)]
struct Api;

#[test]
fn the_description_is_current() {
    let mut api = json!(Api::openapi());
    let about = "What the viewer shows, for programs. It is read-only. Times are seconds since 1970.";
    api["info"] = json!({ "title": "Qorum", "version": "1", "description": about });
    api["components"]["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
    api["security"] = json!([{ "token": [] }]);
    let problem = json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
    for path in api["paths"].as_object_mut().unwrap().values_mut() {
        path["get"].as_object_mut().unwrap().remove("tags");
        path["get"]["responses"]["200"]["description"] = json!("The answer.");
        path["get"]["responses"]["default"] =
            json!({ "description": "Why there is none.", "content": problem });
    }
    let (file, text) = (concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json"), format!("{api:#}\n"));
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(file, &text).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == text, "run this test with UPDATE_DOCS=1");
}
