//! Passwords, and the limit on trying them.

use serde_json::json;

use super::{admitted, api_of, browser, is_in, server, sessions};
use crate::api::Caller;
use crate::support::{Cluster, Shown, Surfer, assert_contains};

const FIRST: &str = " correct hörse ";
const SECOND: &str = "battery staple";

fn log_in(cluster: &Cluster, user: &str, password: &str, next: &str) -> Shown {
    let form = serde_html_form::to_string([("user", user), ("password", password), ("next", next)]).unwrap();
    Surfer::stranger(cluster).send("POST /login", &[], form.as_bytes())
}

#[track_caller]
fn set(caller: &Caller, password: &str) -> serde_json::Value {
    caller.send("PUT /v1/passwords/ann", json!({"new": password}).to_string()).ok()
}

#[test]
fn a_password_from_a_file_logs_in_until_it_is_removed() {
    let (cluster, ann) = server();
    cluster.shell("echo short | dandori password ann").fails(1, "at least 10 characters");
    cluster.write("password", format!("\u{feff}{FIRST}\r\n"));
    cluster.shell("dandori password ann < password").ok();

    let answer = log_in(&cluster, "ann", FIRST, "/jobs?q=a%20b");
    assert_eq!(answer.done(), "/jobs?q=a%20b");
    for next in ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/login/link.x"]
    {
        let page = Surfer::stranger(&cluster).page(&format!("/login?next={}", next.replace('\\', "%5C")));
        assert_contains(&page, r#"name="next" value="/""#);
    }
    assert_eq!(log_in(&cluster, "ann", FIRST, "//elsewhere.example").done(), "/");

    let refusal = |user| log_in(&cluster, user, SECOND, "").expect(401).replace(&format!("\"{user}\""), "");
    assert_eq!(refusal("ann"), refusal("unheard-of"));
    let admin = Caller::admin(&cluster);
    let told = ["users", "passwords", "tokens", "audit"]
        .map(|it| admin.call(&format!("GET /v1/{it}")).ok().to_string());
    for secret in ["argon2", "hörse", SECOND, "unheard-of"] {
        assert!(!told.concat().contains(secret), "{secret} is in {told:?}");
    }

    ann.send("PUT /v1/passwords/ann", "{}").refuses(400, "missing field `new`");
    cluster.dandori("password ann --remove").ok();
    assert!(!is_in(&admitted(&cluster, &answer)));
    log_in(&cluster, "ann", FIRST, "").expect(401);
}

#[test]
fn whatever_came_by_the_password_must_give_it_to_change_it() {
    let (cluster, ann) = server();
    let by_link = browser(&cluster, &ann);
    by_link.post("/account/password", &[("new", FIRST), ("again", SECOND)]).expect(422);
    by_link.post("/account/password", &[("new", FIRST), ("again", FIRST)]).done();

    let surfer = admitted(&cluster, &log_in(&cluster, "ann", FIRST, ""));
    assert_contains(&surfer.page("/account"), "Old password");
    let change = |old| surfer.post("/account/password", &[("old", old), ("new", SECOND), ("again", SECOND)]);
    assert_contains(&change("").expect(422), "give the old one");
    assert_contains(&change(SECOND).expect(403), "old password is wrong");
    let session = api_of(&cluster, &surfer);
    let token = ann.with(session.post("/v1/tokens", &json!({})).ok()["secret"].as_str());
    for heir in [token, api_of(&cluster, &browser(&cluster, &session))] {
        heir.send("PUT /v1/passwords/ann", r#"{"new": null}"#).refuses(422, "give the old one");
    }

    assert!(is_in(&by_link));
    change(FIRST).done();
    assert_eq!([is_in(&surfer), is_in(&by_link)], [true, false]);
    log_in(&cluster, "ann", SECOND, "").done();
}

#[test]
fn a_password_outlasts_neither_the_token_that_set_it_nor_its_user() {
    let (cluster, ann) = server();
    let issued = ann.post("/v1/tokens", &json!({"valid_for": 3600})).ok();
    let expires = &issued["token"]["expires"];
    assert_eq!(&set(&ann.with(issued["secret"].as_str()), FIRST)["expires"], expires);
    let session = api_of(&cluster, &admitted(&cluster, &log_in(&cluster, "ann", FIRST, "")));
    assert_eq!(&sessions(&ann)[0]["expires"], expires);
    assert_eq!(&session.post("/v1/tokens", &json!({})).ok()["token"]["expires"], expires);

    cluster.dandori("user remove ann").ok();
    cluster.dandori("user add ann --restore").ok();
    log_in(&cluster, "ann", FIRST, "").expect(401);
}

#[test]
fn wrong_passwords_are_slowed_and_lock_out_no_link_or_session() {
    let (cluster, ann) = server();
    set(&ann, FIRST);
    let surfer = browser(&cluster, &ann);
    let wrong = (0..30).take_while(|_| log_in(&cluster, "ann", SECOND, "").status == 401).count();
    assert!((10..30).contains(&wrong), "{wrong}");
    let refused = log_in(&cluster, "ann", FIRST, "");
    assert_contains(&refused.expect(429), "use a login link");
    assert!((1..=60).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    assert!(is_in(&surfer) && is_in(&browser(&cluster, &ann)));

    let log = cluster.json("audit");
    let refusals = log.as_array().unwrap().iter().filter(|entry| entry["refused"] == true);
    let noted: Vec<_> = refusals.map(|entry| entry["detail"].as_str().unwrap()).collect();
    assert_eq!(noted, ["POST /v1/sessions: a wrong password", "POST /v1/sessions: too many wrong passwords"]);

    set(&Caller::admin(&cluster), SECOND);
    log_in(&cluster, "ann", SECOND, "").done();
}
