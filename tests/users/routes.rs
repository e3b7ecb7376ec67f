//! Every route against every role. A route that has no line here fails the test.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Person, own_account};
use crate::api::{Caller, submission};
use crate::support::{Cluster, eventually};

/// Is in the command, environment, input and output of the owner's job, which is job 1 and run 1.
const SECRET: &str = "s3cret";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    Nobody,
    Guesser,
    Expired,
    Revoked,
    Removed,
    EndedJob,
    Join,
    /// It has been given no work.
    Node,
    Other,
    OthersJob,
    /// The user is an admin, and the job is not.
    AdminsJob,
    Owner,
    /// Job 1 itself.
    OwnersJob,
    Admin,
}

use Role::*;

const USERS: &[Role] = &[Other, OthersJob, AdminsJob, Owner, OwnersJob, Admin];
const PEOPLE: &[Role] = &[Other, Owner, Admin];
const JOBS: &[Role] = &[OthersJob, AdminsJob, OwnersJob];
const OWNER: &[Role] = &[Owner, OwnersJob, Admin];
const ADMIN: &[Role] = &[Admin];
const ANYONE: &[Role] = &[
    Nobody, Guesser, Expired, Revoked, Removed, EndedJob, Join, Node, Other, OthersJob, AdminsJob, Owner,
    OwnersJob, Admin,
];

/// A route, the path (unless it is the route's, for job 1) and body to call it with, who gets past its guard, and the
/// status that they get. Requests that would change the setting name something that is not there.
struct Line(&'static str, &'static str, Value, &'static [Role], u16);

/// A hash that nothing has.
macro_rules! zeros {
    () => {
        "0000000000000000000000000000000000000000000000000000000000000000"
    };
}

/// To the tracker, about files that are not there.
fn call() -> Value {
    json!({"fetch": zeros!(), "content": {"manifest": zeros!()}, "size": 1, "pieces": 1, "keeps": true, "kept": [],
        "wanted": [], "pending": [], "done": [], "avoided": [], "tally": {}})
}

#[rustfmt::skip]
fn table() -> Vec<Line> {
    let none = || Value::Null;
    vec![
        Line("GET /v1/openapi.json", "", none(), USERS, 200),
        Line("GET /v1/serving", "", none(), ANYONE, 204),
        Line("GET /v1/backup", "", none(), ADMIN, 200),
        Line("GET /v1/status", "", none(), USERS, 200),
        Line("GET /v1/nodes", "", none(), USERS, 200),
        Line("GET /v1/nodes/{name}/forecast", "", none(), USERS, 404),

        Line("GET /v1/jobs", "/v1/jobs?everyone=true&all=true", none(), USERS, 200),
        Line("POST /v1/jobs", "", submission(json!({"hold": true})), USERS, 200),
        Line("GET /v1/jobs/{id}", "", none(), OWNER, 200),
        Line("GET /v1/jobs/{id}/tasks", "", none(), OWNER, 200),
        Line("GET /v1/jobs/{id}/logs", "", none(), OWNER, 200),
        Line("PUT /v1/jobs/{id}/input", "", none(), OWNER, 422),
        Line("POST /v1/listings", "", json!({"ended_since": "2000-01-01T00:00:00Z", "wants": ["details"]}), USERS, 200),
        Line("POST /v1/waits", "", json!({"select": {"targets": ["1", 1]}, "timeout": 0}), OWNER, 200),
        // It refuses each job by itself; see `privacy`.
        Line("POST /v1/actions", "", json!({"select": {"targets": ["1"]}, "action": "hold"}), USERS, 200),

        Line("POST /v1/files", "", json!({}), USERS, 200),
        Line("PUT /v1/files/pieces/{hash}", "", none(), USERS, 422),
        Line("GET /v1/run/files", "", none(), JOBS, 200),
        Line("POST /v1/run/files", "", json!({}), JOBS, 200),
        Line("GET /v1/jobs/{id}/files", "", none(), OWNER, 200),
        Line("GET /v1/jobs/{id}/files/{hash}", "", none(), OWNER, 404),
        Line("GET /v1/jobs/{id}/files/{hash}/contents", "", none(), OWNER, 404),

        Line("PUT /v1/run/checkpoint", "", json!({"state": zeros!()}), JOBS, 422),
        Line("GET /v1/run/objects/{place}", "/v1/run/objects/0", none(), JOBS, 404),
        Line("GET /v1/run/objects/{place}/contents", "/v1/run/objects/0/contents?offset=0&length=1", none(), JOBS, 404),

        // The owner has the data set `own`.
        Line("GET /v1/data", "", none(), USERS, 200),
        Line("GET /v1/data/{name}", "/v1/data/own", none(), OWNER, 200),
        Line("POST /v1/data/{name}", "/v1/data/own", json!({"copies": 0}), OWNER, 200),
        Line("DELETE /v1/data/{name}", "", none(), USERS, 404),
        Line("POST /v1/data/{name}/reads", "/v1/data/own/reads", json!({}), OWNER, 200),
        Line("GET /v1/data/{name}/files/{hash}", concat!("/v1/data/own/files/", zeros!()), none(), OWNER, 409),
        Line("GET /v1/data/{name}/files/{hash}/contents", concat!("/v1/data/own/files/", zeros!(), "/contents"), none(), OWNER, 409),
        Line("GET /v1/replicas", "", none(), USERS, 200),

        Line("GET /v1/net/groups", "", none(), USERS, 200),
        Line("POST /v1/net/find", "", json!({}), USERS, 200),
        Line("GET /v1/net/transfers", "", none(), USERS, 200),
        Line("GET /v1/jobs/{id}/traffic", "", none(), OWNER, 404),
        Line("PUT /v1/run/nodes/{name}/traffic", "", json!({"ranks": 1, "flows": []}), JOBS, 422),
        Line("PUT /v1/run/nodes/{name}/cache", "", json!({"held": []}), JOBS, 422),
        Line("POST /v1/run/nodes/{name}/swarm", "", call(), JOBS, 404),

        Line("POST /v1/locks", "", json!({"specs": ["elsewhere::x"]}), USERS, 422),
        Line("GET /v1/jobs/{id}/lock", "", none(), OWNER, 404),
        Line("GET /v1/images", "", none(), USERS, 200),
        Line("GET /v1/clusters", "", none(), USERS, 200),
        Line("PUT /v1/run/cluster", "", json!({"is_isolated": true}), JOBS, 422),
        Line("GET /v1/run/environment", "", none(), JOBS, 404),
        Line("GET /v1/run/environment/past", "", none(), JOBS, 200),
        Line("GET /v1/run/environment/packages/{place}", "/v1/run/environment/packages/0?offset=0&length=1", none(), JOBS, 404),
        Line("PUT /v1/run/nodes/{name}/build", "", json!({"images": [], "build": {"installed": 0, "installed_size": 0, "reused": 0,
            "reused_size": 0, "steps": {"fetch": 0, "copy": 0, "install": 0, "seal": 0}}}), JOBS, 422),
        Line("GET /v1/jobs/{id}/diagnosis", "", none(), OWNER, 422),
        Line("PUT /v1/jobs/{id}/calls", "", json!({"processes": [], "notes": []}), OWNER, 422),
        Line("PUT /v1/run/nodes/{name}/calls", "", json!({"recording": {"processes": [], "notes": []}, "has_failed": true}), JOBS, 422),

        Line("POST /v1/predictions", "", submission(json!({})), USERS, 200),
        Line("GET /v1/history", "", none(), USERS, 200),
        Line("POST /v1/history", "", json!({"jobs": []}), ADMIN, 200),
        Line("POST /v1/history/forget", "", json!("imported"), USERS, 200),

        Line("GET /v1/patterns", "", none(), USERS, 200),
        Line("POST /v1/advice", "", json!({"prefer": "compute=1"}), USERS, 200),
        Line("PUT /v1/jobs/{id}/rating", "", json!({"satisfied": true}), &[Owner, OwnersJob], 422),
        Line("GET /v1/survey/answers", "", none(), USERS, 200),
        Line("PUT /v1/survey/answers", "", json!({"memory": 3}), USERS, 200),
        Line("DELETE /v1/survey/answers", "", none(), USERS, 200),
        Line("GET /v1/survey/respondents", "", none(), ADMIN, 200),
        Line("POST /v1/survey/respondents", "", json!({"answers": []}), ADMIN, 200),
        Line("DELETE /v1/survey/respondents", "", none(), ADMIN, 200),
        Line("GET /v1/survey/model", "", none(), ADMIN, 200),
        Line("POST /v1/survey/model", "", json!({"factor": "1", "name": "new"}), ADMIN, 422),

        Line("POST /v1/queues/{name}", "/v1/queues/new", json!({}), ADMIN, 200),
        Line("GET /v1/queues", "", none(), USERS, 200),
        Line("DELETE /v1/queues/{name}", "", none(), ADMIN, 404),
        Line("POST /v1/projects/{name}", "/v1/projects/new", json!({}), ADMIN, 200),
        Line("GET /v1/projects", "", none(), USERS, 200),
        Line("DELETE /v1/projects/{name}", "", none(), ADMIN, 404),
        Line("POST /v1/licenses/{name}", "/v1/licenses/new", json!({"seats": 1, "probe": "echo 0 # s3cret"}), ADMIN, 200),
        Line("GET /v1/licenses", "", none(), USERS, 200),
        Line("DELETE /v1/licenses/{name}", "", none(), ADMIN, 404),
        Line("POST /v1/reservations/{name}", "/v1/reservations/new", json!({}), ADMIN, 422),
        Line("GET /v1/reservations", "", none(), USERS, 200),
        Line("DELETE /v1/reservations/{name}", "", none(), ADMIN, 404),
        Line("POST /v1/pools/{name}", "/v1/pools/new", json!({"max_instances": 0, "max_spend": 0, "price": 1, "cpus": 1, "memory": 1 << 30,
            "create_command": ": s3cret", "destroy_command": ": s3cret", "setup": ": s3cret"}), ADMIN, 200),
        Line("GET /v1/pools", "", none(), USERS, 200),
        Line("DELETE /v1/pools/{name}", "", none(), ADMIN, 404),
        Line("GET /v1/power", "", none(), USERS, 200),
        Line("POST /v1/power", "", json!({"until": "2000-01-01T00:00:00Z"}), ADMIN, 422),
        Line("DELETE /v1/power", "", none(), ADMIN, 200),
        Line("GET /v1/trades", "", none(), USERS, 200),
        Line("GET /v1/shares", "", none(), USERS, 200),
        Line("POST /v1/nodes/{name}", "/v1/nodes/spare", json!("resume"), ADMIN, 200),

        Line("GET /v1/steps/venue", "/v1/steps/venue?job=1", none(), OWNER, 200),
        Line("POST /v1/steps/send", "", json!({"from": {"step": 7, "to": {"run": 1, "place": 9}}, "number": 0, "frames": []}), OWNER, 422),
        Line("POST /v1/steps/collect", "", json!({"by": {"step": 7, "to": {"run": 1, "place": 0}}, "number": 0, "wait": false}), OWNER, 200),
        Line("POST /v1/steps/collect", "", json!({"by": {"step": 7, "to": null}, "number": 0, "wait": false}), JOBS, 200),

        Line("GET /v1/users", "", none(), ADMIN, 200),
        Line("POST /v1/users", "", json!({"name": "new"}), ADMIN, 200),
        Line("PUT /v1/users/{name}", "/v1/users/bob", json!({"admin": false}), ADMIN, 200),
        Line("DELETE /v1/users/{name}", "", none(), ADMIN, 404),
        Line("GET /v1/tokens", "", none(), PEOPLE, 200),
        Line("GET /v1/tokens", "/v1/tokens?user=ann", none(), &[Owner, Admin], 200),
        Line("POST /v1/tokens", "", json!({}), PEOPLE, 200),
        Line("POST /v1/tokens", "", json!({"user": "ann"}), &[Owner, Admin], 200),
        Line("DELETE /v1/tokens/{id}", "/v1/tokens/00", none(), PEOPLE, 404),
        Line("GET /v1/audit", "", none(), ADMIN, 200),
        Line("POST /v1/invitations", "", json!({"valid_for": 60}), ADMIN, 200),

        Line("GET /v1/apps", "", none(), USERS, 200),
        Line("GET /v1/apps/{name}", "/v1/apps/command", none(), USERS, 200),
        Line("PUT /v1/apps/{name}", "/v1/apps/mine", json!({"text": "command = ['true']"}), USERS, 200),
        Line("PUT /v1/apps/{name}", "", json!({"text": "", "everyone": true}), ADMIN, 422),
        Line("DELETE /v1/apps/{name}", "", none(), USERS, 404),
        Line("DELETE /v1/apps/{name}", "/v1/apps/absent?everyone=true", none(), ADMIN, 404),
        Line("POST /v1/apps/{name}/predictions", "/v1/apps/command/predictions", json!({}), USERS, 200),
        Line("POST /v1/apps/{name}/jobs", "/v1/apps/command/jobs", json!({}), USERS, 422),

        Line("POST /v1/jobs/{id}/rerun", "", json!({"hold": true}), &[Owner, OwnersJob], 200),

        Line("GET /v1/me", "", none(), USERS, 200),
        Line("POST /v1/links", "", json!({}), PEOPLE, 200),
        Line("POST /v1/links", "", json!({"user": "ann"}), &[Owner, Admin], 200),
        // It takes no token, and none stands in for a link or a password.
        Line("POST /v1/sessions", "", json!({"link": "link.guess"}), &[], 401),
        Line("GET /v1/passwords", "", none(), PEOPLE, 200),
        Line("GET /v1/passwords", "/v1/passwords?user=ann", none(), &[Owner, Admin], 200),
        Line("PUT /v1/passwords/{name}", "/v1/passwords/ann", json!({"new": null}), &[Owner, Admin], 200),

        Line("GET /v1/metrics", "", none(), USERS, 200),
        Line("GET /v1/notify", "", none(), PEOPLE, 200),
        Line("PUT /v1/notify", "", json!({}), PEOPLE, 200),
        Line("POST /v1/notify/test", "", json!({}), PEOPLE, 422),

        Line("GET /v1/plan", "", none(), USERS, 200),
        Line("GET /v1/what-if", "", none(), ADMIN, 200),
        Line("POST /v1/what-if", "", json!({"from": "2020-01-01T00:00:00Z"}), ADMIN, 200),

        Line("GET /v1/search/nodes", "", none(), USERS, 200),
        Line("GET /v1/nodes/{name}", "", none(), USERS, 404),
        Line("GET /v1/nodes/{name}/load", "", none(), USERS, 404),
        Line("GET /v1/load", "", none(), USERS, 200),
        Line("GET /v1/jobs/{id}/samples", "", none(), OWNER, 200),

        Line("GET /v1/usage", "/v1/usage?by=app&chart=true", none(), USERS, 200),

        Line("GET /v1/workspace", "", none(), USERS, 200),
        Line("GET /v1/workspace/file", "/v1/workspace/file?path=absent", none(), USERS, 404),
        Line("PUT /v1/workspace/file", "/v1/workspace/file?path=new", json!("text"), USERS, 200),
        Line("GET /v1/workspace/archive", "", none(), USERS, 200),
        Line("POST /v1/workspace/inputs", "", json!({"paths": ["absent"]}), USERS, 404),
        Line("POST /v1/workspace/folders", "", json!({"path": "folder"}), USERS, 200),
        Line("POST /v1/workspace/moves", "", json!({"from": "absent", "to": "other"}), USERS, 404),
        Line("POST /v1/workspace/removals", "", json!({"paths": ["absent"]}), USERS, 404),
        Line("GET /v1/workspace/quota", "", none(), USERS, 200),
        Line("GET /v1/workspace/quotas", "", none(), ADMIN, 200),
        Line("PUT /v1/workspace/quotas/{name}", "", json!({"quota": 1}), ADMIN, 404),
        Line("GET /v1/jobs/{id}/tree", "", none(), OWNER, 200),
        Line("GET /v1/jobs/{id}/tree/file", "", none(), OWNER, 404),
        Line("GET /v1/jobs/{id}/tree/archive", "", none(), OWNER, 404),
        Line("POST /v1/jobs/{id}/tree/copies", "", json!({"from": "results", "to": "saved"}), OWNER, 404),

        Line("POST /v1/agent/join", "", json!({"name": "new"}), &[Join], 200),
        Line("GET /v1/agent/binary", "", none(), &[Join], 200),
        Line("POST /v1/agent/exchange", "", none(), &[Node], 400),
        Line("GET /v1/agent/bell", "", none(), &[Node], 200),
        Line("POST /v1/agent/check-in", "", json!({}), &[Node], 200),
        Line("POST /v1/agent/swarm", "", call(), &[Node], 404),
        Line("GET /v1/agent/files/{hash}", "", none(), &[Node], 404),
        Line("GET /v1/agent/files/{hash}/contents", "", none(), &[Node], 404),
        Line("PUT /v1/agent/files/{hash}/pieces/{piece}", concat!("/v1/agent/files/", zeros!(), "/pieces/", zeros!()), json!("forged"), &[Node], 404),
        Line("GET /v1/agent/runs/{run}/input", "", none(), &[Node], 404),
        // It is told that no more is wanted.
        Line("PUT /v1/agent/runs/{run}/output/{stream}", "/v1/agent/runs/1/output/stdout", json!("forged"), &[Node], 200),
    ]
}

fn roles(cluster: &Cluster) -> Vec<(Role, Caller)> {
    let admin = Caller::admin(cluster);
    let (ann, bob) = (Person::add(cluster, "ann"), Person::add(cluster, "bob"));
    let script = format!("echo {SECRET}; printf %s \"$DANDORI_TOKEN\" > ann.token; gate ann");
    cluster.write(SECRET, format!("#!/bin/sh\n{script}\n"));
    assert_eq!(ann.submit(&format!("--memory 100M --env KEY={SECRET} {SECRET} {SECRET}")), 1);
    cluster.await_gate("ann");
    ann.dandori(&format!("data put {SECRET} --name own")).ok();
    eventually("the output is in", || cluster.logs(1), |output| output.contains(SECRET));

    let (ended, ended_job) = ann.running_job("ended");
    cluster.open("ended");
    cluster.await_state(ended, "succeeded");
    let revoked = ann.json("token create");
    ann.dandori(&format!("token revoke {}", revoked["id"].as_str().unwrap())).ok();
    let removed = Person::add(cluster, "eve --admin");
    cluster.dandori("user remove eve").ok();
    let first = Person::from(cluster, &format!("token create --user {}", own_account()));
    vec![
        (Nobody, admin.with(None)),
        (Guesser, admin.with(Some(&format!("user.{}", "A".repeat(43))))),
        (Expired, Person::from(cluster, "token create --valid-for 0s").api()),
        (Revoked, admin.with(revoked["token"].as_str())),
        (Removed, removed.api()),
        (EndedJob, ended_job.api()),
        (Join, admin.invitee()),
        (Node, admin.invitee().join("spare")),
        (Other, bob.api()),
        (OthersJob, bob.running_job("bob").1.api()),
        (AdminsJob, first.running_job("admin").1.api()),
        (Owner, ann.api()),
        (OwnersJob, admin.with(Some(&cluster.read("ann.token")))),
        (Admin, admin),
    ]
}

#[test]
fn every_route_lets_in_only_the_roles_of_its_line() {
    let cluster = Cluster::up(4);
    let document = Caller::admin(&cluster).call("GET /v1/openapi.json").ok();
    let paths = document["paths"].as_object().unwrap().iter();
    let routes: BTreeSet<_> = paths
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |it| format!("{} {path}", it.to_uppercase()))
        })
        .collect();
    let lines: BTreeSet<_> = table().iter().map(|line| line.0.to_owned()).collect();
    let unmatched: Vec<_> = routes.symmetric_difference(&lines).collect();
    assert!(unmatched.is_empty(), "these need a line in the table, or are gone: {unmatched:#?}");

    let (roles, mut wrong) = (roles(&cluster), Vec::new());
    for Line(route, path, body, allowed, status) in table() {
        let (method, template) = route.split_once(' ').unwrap();
        let filled = template
            .replace("{id}", "1")
            .replace("{run}", "1")
            .replace("{name}", "absent")
            .replace("{hash}", zeros!());
        let request = format!("{method} {}", if path.is_empty() { &filled } else { path });
        for (role, caller) in &roles {
            let answer =
                if body.is_null() { caller.call(&request) } else { caller.send(&request, body.to_string()) };
            let is_right = match role {
                _ if allowed.contains(role) => answer.status == status,
                Nobody | Guesser | Expired | Revoked | Removed | EndedJob => answer.status == 401,
                _ => matches!(answer.status, 401 | 403),
            };
            if !is_right || (!OWNER.contains(role) && answer.body.to_string().contains(SECRET)) {
                wrong.push(format!(
                    "{request} by {role:?}: {} {:.300}",
                    answer.status,
                    answer.body.to_string()
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    cluster.open("ann");
    cluster.await_state(1, "succeeded");
    assert_eq!(cluster.logs(1), format!("{SECRET}\n"));
}
