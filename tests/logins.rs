//! Login links and sessions, and the guard that they pass.

mod pages;
mod passwords;

use serde_json::{Value, json};

use crate::api::Caller;
use crate::support::{Cluster, Shown, Surfer, assert_contains, own_account};

/// With the user ann, whose token is returned.
fn server() -> (Cluster, Caller) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let admin = Caller::admin(&cluster);
    let added = admin.post("/v1/users", &json!({"name": "ann", "account": own_account()})).ok();
    let ann = admin.with(added["secret"].as_str());
    (cluster, ann)
}

/// The path of a new link.
#[track_caller]
fn link(caller: &Caller, terms: Value) -> String {
    format!("/login/{}", caller.post("/v1/links", &terms).ok()["secret"].as_str().unwrap())
}

/// The browser that has got this answer to a login.
#[track_caller]
fn admitted(cluster: &Cluster, answer: &Shown) -> Surfer {
    answer.expect(303);
    Surfer {
        cookie: answer.header("set-cookie").split(';').next().unwrap().into(),
        ..Surfer::stranger(cluster)
    }
}

#[track_caller]
fn browser(cluster: &Cluster, caller: &Caller) -> Surfer {
    admitted(cluster, &Surfer::stranger(cluster).get(&link(caller, json!({}))))
}

fn api_of(cluster: &Cluster, surfer: &Surfer) -> Caller {
    Caller::admin(cluster).with(surfer.cookie.split('=').nth(1))
}

fn is_in(surfer: &Surfer) -> bool {
    let answer = surfer.get("/account");
    assert!(answer.status == 200 || answer.done() == "/login?next=%2Faccount");
    answer.status == 200
}

fn sessions(caller: &Caller) -> Vec<Value> {
    let tokens = caller.call("GET /v1/tokens").ok();
    tokens.as_array().unwrap().iter().filter(|token| token["kind"] == "session").cloned().collect()
}

#[test]
fn web_starts_a_server_and_prints_a_link_that_works_once() {
    let cluster = Cluster::new();
    let printed = cluster.dandori("web").ok().says("Started dandori").says("ssh -N -L").text();
    let stranger = Surfer::stranger(&cluster);
    let path = printed.strip_prefix(&stranger.url).unwrap().strip_suffix('\n').unwrap();
    assert_eq!(stranger.send(&format!("HEAD {path}"), &[], b"").header("set-cookie"), "");

    let answer = stranger.get(path);
    assert_eq!(answer.done(), "/");
    let cookie = answer.header("set-cookie");
    for attribute in ["; HttpOnly", "; SameSite=Lax", "; Path=/;", "; Max-Age=120"] {
        assert_contains(cookie, attribute);
    }
    assert!(!cookie.contains("Secure") && is_in(&admitted(&cluster, &answer)));
    cluster.dandori("token list").ok().prints("browser session");

    let again = stranger.get(path);
    assert_contains(&again.expect(401), "was used already");
    assert_contains(&again.expect(401), "dandori web");
    assert_eq!(again.header("set-cookie"), "");
    assert_contains(&stranger.get(&path[..path.len() - 2]).expect(401), "copy all of it");

    let link = cluster.json("web")["url"].as_str().unwrap().replace(&stranger.url, "GET ");
    assert_contains(
        stranger.send(&link, &[("x-forwarded-proto", "https")], b"").header("set-cookie"),
        "; Secure",
    );
}

#[test]
fn racing_uses_of_a_link_give_one_session() {
    let (cluster, ann) = server();
    let (path, stranger) = (link(&ann, json!({})), Surfer::stranger(&cluster));
    let mut statuses = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| stranger.get(&path).status)).map(|racer| racer.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!((statuses, sessions(&ann).len()), ([303, 401, 401, 401, 401, 401], 1));
}

#[test]
fn a_link_expires_is_no_token_and_only_an_admins_is_long_or_for_another() {
    let (cluster, ann) = server();
    let (admin, stranger) = (Caller::admin(&cluster), Surfer::stranger(&cluster));
    stranger.get(&link(&ann, json!({"valid_for": 0}))).expect(401);
    ann.post("/v1/links", &json!({"valid_for": 601})).refuses(422, "at most 10m");
    ann.post("/v1/links", &json!({"user": own_account()})).refuses(403, "only an admin");
    cluster.dandori("web --valid-for 8d").fails(1, "7d if an admin");
    cluster.dandori("web --user nobody-here").fails(1, "there is no user");

    let mailed = link(&admin, json!({"user": "ann", "valid_for": 7 * 86_400}));
    admin.with(mailed.strip_prefix("/login/")).call("GET /v1/me").refuses(403, "another kind");
    stranger.get(&format!("/login/{}", cluster.login()["token"].as_str().unwrap())).expect(401);
    let me = api_of(&cluster, &admitted(&cluster, &stranger.get(&mailed))).call("GET /v1/me").ok();
    assert_eq!([&me["user"], &me["admin"]], [&json!("ann"), &json!(false)]);
}

#[test]
fn nothing_that_a_session_gets_outlasts_the_token_that_it_came_from() {
    let (cluster, ann) = server();
    let lasting = api_of(&cluster, &browser(&cluster, &ann));
    assert_eq!(lasting.post("/v1/tokens", &json!({})).ok()["token"]["expires"], Value::Null);

    let issued = ann.post("/v1/tokens", &json!({"valid_for": 3600})).ok();
    let (brief, expires) = (ann.with(issued["secret"].as_str()), &issued["token"]["expires"]);
    let first = browser(&cluster, &brief);
    let second = browser(&cluster, &api_of(&cluster, &first));
    let session = api_of(&cluster, &second);
    assert_eq!(&sessions(&ann)[2]["expires"], expires);
    assert_eq!(&session.post("/v1/tokens", &json!({})).ok()["token"]["expires"], expires);

    let unused = link(&session, json!({}));
    ann.call(&format!("DELETE /v1/tokens/{}", issued["token"]["id"].as_str().unwrap())).ok();
    assert_eq!([is_in(&first), is_in(&second)], [false; 2]);
    second.get(&unused).expect(401);
    lasting.call("GET /v1/me").ok();
}

#[test]
fn a_session_ends_with_logout_with_too_many_newer_ones_and_with_its_user() {
    let (cluster, ann) = server();
    let browsers: Vec<_> = (0..21).map(|_| browser(&cluster, &ann)).collect();
    assert_eq!((is_in(&browsers[0]), is_in(&browsers[1]), sessions(&ann).len()), (false, true, 20));

    browsers[1].page("/logout");
    let left = browsers[1].post("/logout", &[]);
    assert_eq!(left.done(), "/login");
    assert_contains(left.header("set-cookie"), "=; Path=/; Max-Age=0;");
    assert_eq!([is_in(&browsers[1]), is_in(&browsers[2])], [false, true]);

    let unused = link(&ann, json!({}));
    cluster.dandori("user remove ann").ok();
    cluster.dandori("user add ann --restore").ok();
    assert!(!is_in(&browsers[2]));
    browsers[2].get(&unused).expect(401);
}

#[test]
fn a_forged_form_changes_nothing_and_the_api_takes_no_cookie() {
    let (cluster, ann) = server();
    let (surfer, other) = (browser(&cluster, &ann), browser(&cluster, &ann));
    let (right, wrong) = (format!("proof={}", surfer.proof()), format!("proof={}", other.proof()));
    for route in ["POST /tokens", "POST /logout", "POST /account/password"] {
        for (headers, body) in [
            (&[][..], ""),
            (&[], &*wrong),
            (&[("dandori-proof", &wrong[6..])], ""),
            (&[("origin", "http://elsewhere.example")], &right),
            (&[("origin", "null")], &right),
            (&[("sec-fetch-site", "same-site")], &right),
        ] {
            assert_contains(&surfer.send(route, headers, body.as_bytes()).expect(403), "did not come from");
        }
    }
    surfer.send("POST /login", &[("origin", "http://elsewhere.example")], b"user=ann").expect(403);
    assert_contains(&surfer.get("/v1/me").expect(401), "has no token");
    surfer.send("POST /v1/tokens", &[], b"{}").expect(401);
    assert_eq!(ann.call("GET /v1/tokens").ok().as_array().unwrap().len(), 3);
    surfer.send("POST /tokens", &[("origin", &surfer.url)], right.as_bytes()).expect(200);
}

#[test]
fn a_jobs_token_gets_no_link_and_sets_no_password() {
    let cluster = Cluster::up(1);
    for command in ["dandori web", "echo long enough now | dandori password"] {
        cluster.dandori(&format!("run -- sh -c '{command}'")).fails(1, "a job's token cannot");
    }
}
