//! The HTTP API, as a program that is not `dandori` uses it.

use std::io::Read;

use dandori_model::limits;
use serde_json::{Value, json};
use ureq::http::Request;
use ureq::{AsSendBody, SendBody};

use crate::support::{Cluster, assert_contains};

pub struct Caller {
    pub url: String,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Caller {
    pub fn admin(cluster: &Cluster) -> Self {
        let login = cluster.login();
        Self { url: text(&login["url"]), token: Some(text(&login["token"])) }
    }

    pub fn with(&self, token: Option<&str>) -> Self {
        Self { url: self.url.clone(), token: token.map(String::from) }
    }

    /// `route` is a method and a path.
    #[track_caller]
    pub fn send(&self, route: &str, body: impl AsSendBody) -> Answer {
        let (method, path) = route.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let mut response = config.new_agent().run(request.body(body).unwrap()).unwrap();
        let mut bytes = Vec::new();
        // Only the server's own program is longer.
        std::io::copy(&mut std::io::Read::take(response.body_mut().as_reader(), 10 << 20), &mut bytes)
            .unwrap();
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Answer { status: response.status().as_u16(), body }
    }

    #[track_caller]
    pub fn call(&self, route: &str) -> Answer {
        self.send(route, ())
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send(&format!("POST {path}"), body.to_string())
    }

    /// Every route in the OpenAPI document but the login and the health check, with its parameters filled in.
    fn routes(&self) -> Vec<String> {
        let document = self.call("GET /v1/openapi.json").ok();
        let mut routes = Vec::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            let path = path.replace("{id}", "1").replace("{run}", "1").replace("{stream}", "stdout");
            let methods = methods.as_object().unwrap().keys();
            routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
        }
        routes.retain(|route| !["POST /v1/sessions", "GET /v1/serving"].contains(&route.as_str()));
        for known in ["POST /v1/jobs", "GET /v1/jobs/1/logs", "POST /v1/agent/join", "GET /v1/agent/bell"] {
            assert!(routes.iter().any(|route| route == known), "{known} is not among {routes:#?}");
        }
        routes
    }

    pub fn invitee(&self) -> Self {
        let invitation = self.post("/v1/invitations", &json!({"valid_for": 3600})).ok();
        self.with(invitation["secret"].as_str())
    }

    pub fn join(&self, name: &str) -> Self {
        self.with(self.post("/v1/agent/join", &json!({"name": name})).ok()["token"].as_str())
    }
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{self:#?}");
        self.body
    }

    #[track_caller]
    pub fn refuses(self, status: u16, message: &str) {
        assert_eq!(self.status, status, "{self:#?}");
        assert_contains(&text(&self.body["error"]), message);
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn server() -> (Cluster, Caller) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let admin = Caller::admin(&cluster);
    (cluster, admin)
}

/// The least submission, and these fields.
pub fn submission(mut fields: Value) -> Value {
    fields["launch"] = json!({"program": {"command": ["true"]}, "folder": "/"});
    fields
}

#[test]
fn every_route_refuses_no_token_and_a_wrong_one() {
    let (_cluster, admin) = server();
    let (_other_cluster, other_admin) = server();
    for route in admin.routes() {
        admin.with(None).call(&route).refuses(401, "has no token");
        for wrong in [Some("wrong"), Some("job.1.AAAA"), other_admin.token.as_deref()] {
            admin.with(wrong).call(&route).refuses(401, "token");
        }
    }
}

#[test]
fn a_node_that_missed_the_answer_joins_again_and_its_first_token_dies() {
    let (_cluster, admin) = server();
    let invitee = admin.invitee();
    let node = invitee.join("a");
    node.call("GET /v1/agent/bell").ok();
    let successor = invitee.join("a");
    node.call("GET /v1/agent/bell").refuses(401, "join again");
    successor.call("GET /v1/agent/bell").ok();
}

#[test]
fn a_jobs_token_is_no_admins_and_dies_with_the_job() {
    let cluster = Cluster::up(1);
    let admin = Caller::admin(&cluster);
    let id = cluster.submit_shell("", "printf %s \"$DANDORI_TOKEN\" > token; gate end");
    cluster.await_gate("end");
    let job = admin.with(Some(&cluster.read("token")));

    let child = job.post("/v1/jobs", &submission(json!({"hold": true}))).ok();
    assert_eq!(child["user"], cluster.job(id)["user"]);
    job.post("/v1/invitations", &json!({"valid_for": 60})).refuses(403, "this is a job's token");
    job.call("GET /v1/agent/bell").refuses(401, "no node by this token");

    cluster.open("end");
    cluster.await_state(id, "succeeded");
    job.call("GET /v1/jobs").refuses(401, "ended with it");
    for route in admin.routes() {
        job.call(&route).refuses(401, "token");
    }
}

#[test]
fn an_oversized_request_is_told_the_limit() {
    let (_cluster, admin) = server();
    let spaces = vec![b' '; limits::BODY.as_usize() + 1];
    admin.send("POST /v1/actions", &spaces).refuses(413, "limit of 32M");
    admin.send("PUT /v1/jobs/1/input", &spaces).refuses(413, "limit of 1M");
    let mut unannounced = std::io::repeat(b' ').take(limits::BODY.0);
    admin.send("PUT /v1/jobs/1/input", SendBody::from_reader(&mut unannounced)).refuses(413, "limit of 1M");
    admin.with(Some("wrong")).send("POST /v1/jobs", &spaces).refuses(401, "no user by this token");

    let mut wordy = submission(json!({}));
    wordy["launch"]["program"]["command"] = json!(["echo", "x".repeat(limits::ARGUMENTS.as_usize())]);
    admin.post("/v1/jobs", &wordy).refuses(422, "the limit is 2M");
    assert_eq!(admin.call("GET /v1/jobs").ok()["jobs"], json!([]));
}

#[test]
fn a_malformed_request_is_told_the_cause() {
    let (_cluster, admin) = server();
    for (body, message) in [
        ("", "EOF"),
        ("{\"launch\":\n  nonsense}", "line 2"),
        (&format!("{} {{}}", submission(json!({}))), "trailing characters"),
        ("{}", "missing field `launch`"),
        (&"[".repeat(100_000), "is not what /v1/openapi.json describes"),
    ] {
        admin.send("POST /v1/jobs", body).refuses(400, message);
    }
    for (fields, status, message) in [
        (json!({"prority": 1}), 400, "unknown field `prority`"),
        (json!({"request": {"cpu": 8}}), 400, "unknown field `request.cpu`"),
        (json!({"after": [{"job": 1, "always": true}]}), 400, "unknown field `after.0.always`"),
        (json!({"retries": "many"}), 400, "\"many\""),
        (json!({"tasks": {"array": "9-1"}}), 400, "backwards"),
        (json!({"request": {"cpus": 0}}), 422, "from 1"),
        (json!({"after": [{"job": 7}]}), 422, "job 7"),
    ] {
        admin.post("/v1/jobs", &submission(fields)).refuses(status, message);
    }
    let purge = json!({"select": {}, "action": {"purge": {"older": 60}}});
    admin.post("/v1/actions", &purge).refuses(400, "unknown field `action.older`");
    for (route, status, message) in [
        ("GET /v1/jobs/twelve", 400, "not an id"),
        ("GET /v1/jobs?state=done", 400, "done"),
        ("GET /v1/jobs/1/logs?cursor=x", 400, "not a cursor"),
        ("GET /v1/jobs/1", 404, "no job 1"),
        ("GET /v0/jobs", 404, "/v1/openapi.json"),
        ("DELETE /v1/jobs", 405, "/v1/openapi.json"),
    ] {
        admin.call(route).refuses(status, message);
    }
    assert_eq!(admin.call("GET /v1/jobs").ok()["jobs"], json!([]));
}

#[test]
fn a_repeated_key_makes_no_second_job() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let submit = |key: &str| {
        Caller::admin(&cluster).post("/v1/jobs", &submission(json!({"key": key}))).ok()["id"].clone()
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(submit("first"), 1));
        }
    });
    server.kill();
    cluster.start_server("");
    assert_eq!([submit("first"), submit("second")], [1, 2]);
    cluster.dandori("cancel 1").ok();
    assert_eq!(submit("first"), 1);
    assert_eq!(cluster.json("jobs --all").as_array().unwrap().len(), 2);
}

#[test]
fn the_openapi_document_defines_all_that_it_refers_to() {
    let (_cluster, admin) = server();
    let document = admin.call("GET /v1/openapi.json").ok();
    let whole = document.to_string();
    let references: Vec<_> =
        whole.split("\"$ref\":\"#").skip(1).flat_map(|rest| rest.split('"').next()).collect();
    assert!(references.contains(&"/components/schemas/Submission"));
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference} is not defined");
    }
}
