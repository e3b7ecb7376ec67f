//! The pages for users, tokens and the audit log.

use super::{admitted, browser, is_in, server, sessions};
use crate::api::Caller;
use crate::support::{Surfer, assert_contains, own_account};

/// What a page offers to copy.
fn secrets(page: &str) -> Vec<&str> {
    page.split("class=\"copyable\"><code>").skip(1).map(|rest| rest.split('<').next().unwrap()).collect()
}

#[test]
fn an_admin_adds_changes_removes_and_restores_a_user() {
    let (cluster, _) = server();
    let admin = Surfer::admin(&cluster);
    let added = admin.post("/users", &[("name", "bob+x@lab"), ("account", &own_account())]).expect(200);
    let [link, token] = secrets(&added)[..] else { panic!("{added}") };
    let bob = admitted(&cluster, &admin.get(link.strip_prefix(&admin.url).unwrap()));
    cluster.shell(&format!("DANDORI_TOKEN={token} dandori status")).ok().prints("bob+x@lab");

    let here = "/users/bob%2Bx%40lab";
    assert_contains(&admin.page("/users?q=BOB"), here);
    assert_eq!(admin.post(here, &[("account", "<b>"), ("admin", "true")]).done(), here);
    assert_contains(&bob.page("/audit"), "account &lt;b&gt;, admin");
    admin.post(&format!("{here}/quota"), &[("quota", "3G")]).done();
    assert_contains(&admin.page(here), "of 3G");
    let password = "a long password";
    admin.post(&format!("{here}/password"), &[("new", password), ("again", password)]).done();
    assert_eq!(Caller::admin(&cluster).call("GET /v1/passwords").ok()[0]["user"], "bob+x@lab");

    let made = admin.post(&format!("{here}/link"), &[("valid_for", "3d")]).expect(200);
    let bob = admitted(&cluster, &admin.get(secrets(&made)[0].strip_prefix(&admin.url).unwrap()));
    admin.post(&format!("{here}/remove"), &[]).done();
    assert!(!is_in(&bob));
    assert_contains(&admin.page(here), "was removed");
    admin.post("/users", &[("name", "bob+x@lab"), ("restore", "true")]).expect(200);
    admin.get("/users/nobody-here").expect(404);
}

#[test]
fn tokens_are_shown_once_and_revoked() {
    let (cluster, ann) = server();
    let (admin, surfer) = (Surfer::admin(&cluster), browser(&cluster, &ann));
    assert_contains(&surfer.post("/tokens", &[("valid_for", "5")]).expect(422), "Valid for");
    let made = surfer.post("/tokens", &[("place", "account"), ("name", "laptop")]).expect(200);
    let token = secrets(&made)[0];
    assert_eq!(ann.with(Some(token)).call("GET /v1/me").ok()["user"], "ann");
    for page in [surfer.page("/account"), admin.page("/tokens?q=ann")] {
        assert!(page.contains(">laptop<") && !page.contains(&token[..30]));
    }

    let joining = admin.post("/tokens/join", &[("users", "ann")]).expect(200);
    let word = secrets(&joining)[0].strip_prefix("dandori agent --join ").unwrap();
    let join: dandori_model::JoinToken = word.parse().unwrap();
    assert_eq!(join.url, admin.url);
    ann.with(Some(&join.secret)).join("new");
    assert_contains(&admin.page("/tokens"), "that serve ann");

    admin.post("/tokens/revoke", &[("id", sessions(&ann)[0]["id"].as_str().unwrap())]).done();
    assert!(!is_in(&surfer));
}

#[test]
fn a_user_reaches_no_admins_page_or_form() {
    let (cluster, ann) = server();
    let (surfer, first) = (browser(&cluster, &ann), own_account());
    for path in ["/users", "/users/ann", "/tokens", "/audit"] {
        assert_contains(&surfer.get(path).expect(403), "Only an admin");
        assert!(Surfer::stranger(&cluster).get(path).done().starts_with("/login?next="));
    }
    let id = cluster.json("token list")[0]["id"].as_str().unwrap().to_owned();
    let fields = [("name", "eve"), ("user", &first), ("id", &id), ("admin", "true"), ("remove", "true")];
    let of_first = ["/link", "/password", "/remove"].map(|end| format!("/users/{first}{end}"));
    let others = ["/users", "/users/ann", "/users/ann/quota", "/tokens", "/tokens/join", "/tokens/revoke"];
    for path in of_first.iter().map(String::as_str).chain(others) {
        assert_contains(&surfer.post(path, &fields).expect(403), "Only an admin");
    }
}

#[test]
fn a_user_is_asked_for_a_password_until_there_is_one() {
    let (cluster, ann) = server();
    let surfer = browser(&cluster, &ann);
    let asks = || surfer.page("/").contains("Choose a password");
    assert!(asks());
    surfer.post("/account/password", &[("new", "a long password"), ("again", "a long password")]).done();
    assert!(!asks());
}
