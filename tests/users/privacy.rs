//! What one user learns of another's jobs, and can do to them, by routes that are open to both.

use serde_json::json;

use super::{Person, column, server};
use crate::support::Cluster;

#[test]
fn anothers_job_is_only_a_line_in_the_queue() {
    let cluster = Cluster::up(1);
    let (ann, bob) = (Person::add(&cluster, "ann"), Person::add(&cluster, "bob"));
    cluster.write("s3cret.sh", "#!/no/s3cret/interpreter\n");
    let failed = ann.submit("--env KEY=s3cret --comment s3cret s3cret.sh s3cret");
    assert!(cluster.await_state(failed, "failed")["reason"].as_str().unwrap().contains("s3cret"));
    ann.submit("--hold s3cret.sh");
    ann.submit("--hold --name sweep s3cret.sh");

    let queue = bob.json("jobs --everyone --all");
    assert_eq!(
        [column(&queue, "user"), column(&queue, "name")],
        [json!(["ann", "ann", "ann"]), json!(["", "", "sweep"])]
    );
    assert!(!queue.to_string().contains("s3cret"), "{queue:#}");
    let guess = bob.api().call("GET /v1/jobs?everyone=true&all=true&name=s3cret.sh&limit=1").ok();
    assert_eq!(guess, json!({"jobs": [], "next": null}));
    assert_eq!(column(&bob.json("jobs --everyone --name sweep"), "id"), json!([3]));
    assert_eq!(cluster.json("jobs --everyone")[0]["name"], "s3cret.sh");

    let follower = bob.submit(&format!("--after {failed} -- true"));
    assert!(!cluster.await_state(follower, "failed").to_string().contains("s3cret"));
    for verb in ["show", "why", "logs", "wait"] {
        bob.dandori(&format!("{verb} {failed}")).fails(1, "belongs to ann");
    }
}

#[test]
fn anothers_job_cannot_be_changed() {
    let cluster = server();
    let (ann, bob) = (Person::add(&cluster, "ann"), Person::add(&cluster, "bob"));
    let (held, ended) = (ann.submit("--hold --name sweep -- true"), ann.submit("--name sweep -- true"));
    ann.dandori(&format!("cancel {ended}")).ok();
    let before = ann.json("jobs --all");
    for verb in [
        "cancel",
        "hold",
        "release",
        "suspend",
        "resume",
        "retry",
        "requeue",
        "signal USR1",
        "purge",
        "update --time 1h",
    ] {
        bob.dandori(&format!("{verb} {held} {ended}")).fails(1, "belongs to ann");
        bob.dandori(&format!("{verb} --name sweep"));
    }
    assert_eq!(ann.json("jobs --all"), before);
}

#[test]
fn the_history_tells_nothing_of_anothers_jobs_and_takes_no_imports_from_users() {
    let cluster = Cluster::up(1);
    let (ann, bob) = (Person::add(&cluster, "ann"), Person::add(&cluster, "bob"));
    for _ in 0..4 {
        ann.dandori("run -- echo s3cret").ok();
    }
    let predict = |person: &Person| person.dandori("predict --json -- echo s3cret").ok().json();
    assert_ne!(predict(&ann)["similar"], json!([]));
    assert_eq!(predict(&bob)["similar"], json!([]));
    assert!(!bob.dandori("history export").ok().text().contains("s3cret"));
    bob.dandori("history forget --all");
    bob.dandori("history forget 1 2 3 4");
    let own = ann.dandori("history export").ok().text();
    assert_eq!(own.matches("s3cret").count(), 4);

    cluster.write("own.jsonl", own);
    ann.dandori("history import own.jsonl").fails(1, "only an admin");
}

#[test]
fn only_an_admin_goes_above_priority_0() {
    let cluster = server();
    let ann = Person::add(&cluster, "ann");
    ann.dandori("submit --priority 1 -- true").fails(1, "only an admin may set a priority above 0");
    let id = ann.submit("--priority -5 -- true");
    ann.dandori(&format!("update {id} --priority 0")).ok();
    ann.dandori(&format!("update {id} --priority 1")).fails(1, "only an admin");
    cluster.dandori(&format!("update {id} --priority 9")).ok();
    ann.dandori(&format!("update {id} --priority 3")).ok();
    assert_eq!(cluster.job(id)["priority"], 3);
}
