//! `advise`, `--prefer` and the survey.

mod pages;
mod survey;

use serde_json::{Value, json};

use crate::bridges::spawn_bridge;
use crate::support::{Cluster, Finished, assert_contains, own_account, past_jobs};

const PATTERNS: [&str; 6] = ["gpu", "compute", "storage", "parallel", "large", "quick"];
const GIB: u64 = 1 << 30;

fn add_user(cluster: &Cluster, name: &str) -> String {
    cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text().trim().into()
}

#[track_caller]
fn as_user(cluster: &Cluster, token: &str, line: &str) -> Finished {
    cluster.dandori_with(line, |command| _ = command.env("DANDORI_TOKEN", token))
}

#[track_caller]
fn advise(cluster: &Cluster, line: &str) -> Value {
    cluster.dandori(&format!("advise --json {line}")).ok().json()
}

fn options(advice: &Value) -> &Vec<Value> {
    advice["options"].as_array().unwrap()
}

fn option<'a>(advice: &'a Value, name: &str) -> &'a Value {
    options(advice).iter().find(|option| option["name"] == name).unwrap()
}

fn joined(words: &Value, between: &str) -> String {
    Vec::from_iter(words.as_array().unwrap().iter().map(|word| word.as_str().unwrap())).join(between)
}

/// Submits every option for every pattern, by its flags and by its `#SBATCH` lines. Returns the options.
#[track_caller]
fn submit_all(cluster: &Cluster, token: &str, stated: &str) -> Vec<Value> {
    let mut all: Vec<Value> = Vec::new();
    for pattern in PATTERNS {
        let advice =
            as_user(cluster, token, &format!("advise --json --prefer {pattern} {stated}")).ok().json();
        assert_eq!(options(&advice).len(), 3, "{advice:#}");
        for option in options(&advice) {
            if all.iter().all(|other| other["flags"] != option["flags"]) {
                let flags = joined(&option["flags"], " ");
                let job =
                    as_user(cluster, token, &format!("submit --json --hold {flags} -- true")).ok().json();
                assert_eq!((&job["request"], &job["placement"]), (&option["request"], &option["placement"]));
                cluster.write("job.sh", format!("#!/bin/sh\n{}\ntrue\n", joined(&option["sbatch"], "\n")));
                let script = as_user(cluster, token, "submit --json --hold job.sh").ok().json();
                for field in ["cpus", "memory", "gpus", "time"] {
                    assert_eq!(script["request"][field], option["request"][field], "{option:#}");
                }
                assert_eq!(script["placement"], option["placement"]);
            }
            all.push(option.clone());
        }
    }
    all
}

#[test]
fn a_new_user_gets_from_three_weights_to_a_running_job_that_fits() {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster.start_agent("cards", "--cpus 16 --memory 64G --gpu-devices 0,1,2,3");
    let ann = add_user(&cluster, "ann");
    let weights = "--prefer gpu=5,compute=2,quick=1";
    let advice = as_user(&cluster, &ann, &format!("advise --json {weights}")).ok().json();
    let wish = (5.0 * 0.962 + 2.0 * 0.169 - 0.044) / 8.0;
    assert!((advice["wishes"]["gpu_speed"].as_f64().unwrap() - wish).abs() < 1e-9, "{advice:#}");
    assert_eq!(advice["wishes"].as_object().unwrap().len(), 13);
    assert_eq!(advice["wishes"], advise(&cluster, "--prefer 5:2:0:0:0:1")["wishes"]);
    let balanced = option(&advice, "balanced");
    assert!(balanced["expected_start"].is_string() && balanced["expected_end"].is_string(), "{balanced:#}");
    as_user(&cluster, &ann, &format!("advise {weights}")).ok().prints(&joined(&balanced["flags"], " "));
    as_user(&cluster, &ann, &format!("advise {weights} --sbatch")).ok().prints("#SBATCH --gres=gpu:");

    as_user(&cluster, &ann, &format!("submit {weights} -- gate advised"))
        .ok()
        .says("Advice (balanced): --cpus");
    let job = cluster.await_state(1, "running");
    assert_eq!(job["request"], balanced["request"]);
    assert!(
        job["request"]["gpus"].as_f64() >= Some(1.0) && job["request"]["cpus"].as_u64() > Some(1),
        "{job:#}"
    );

    as_user(&cluster, &ann, "survey rate 1 yes").fails(1, "has not ended");
    cluster.open("advised");
    cluster.await_state(1, "succeeded");
    cluster.dandori("survey rate 1 yes").fails(1, "only they can rate it");
    as_user(&cluster, &ann, "survey rate 1 no --remark 'too few cores'").ok();
    assert_eq!(cluster.job(1)["advised"]["satisfied"], false);
    cluster.dandori("survey show").ok().prints("0 of 1").prints("too few cores");

    let line = "run --prefer compute --choose cheapest --cpus 3 -- sh -c 'echo $DANDORI_CPUS'";
    assert_eq!(as_user(&cluster, &ann, line).ok().text(), "3\n");
    let request = &cluster.job(2)["request"];
    assert!(request["gpus"].is_null() && request["memory"].is_number(), "{request}");
}

#[test]
fn every_option_is_accepted_under_the_limits_of_queues_and_projects() {
    let cluster = Cluster::new();
    cluster.settings("[rates]\ncurrency = \"EUR\"\ncore_hour = 1.0\n[rates.nodes.old]\ncore_hour = 0.1\n");
    cluster.start_server("");
    let ann = add_user(&cluster, "ann");
    assert!(submit_all(&cluster, &ann, "").iter().all(|option| option["flags"] == json!(["--cpus", "1"])));

    cluster.start_agent("old", "--cpus 6 --memory 7001M");
    cluster.start_agent("wide", "--cpus 256 --memory 100G");
    cluster.start_agent("cards", "--cpus 8 --memory 300G --gpu-devices 0,1,2,3,4,5,6,7 --label kind=gpu");
    for line in [
        "queue set default --max-job-cpus 5 --max-time 7h --max-user-gpus 0",
        "queue set staff --users nobody",
        "project set vision --users ann --max-cpus 3",
        "queue set cards --projects vision --on kind=gpu --max-user-gpus 2",
    ] {
        cluster.dandori(line).ok();
    }
    let all = submit_all(&cluster, &ann, "");
    let of_gpus = &all[2];
    assert_eq!(of_gpus["placement"], json!({"queue": "cards", "project": "vision"}));
    assert_eq!(of_gpus["request"]["gpus"], 2.0);
    submit_all(&cluster, &ann, "--project vision --cpus 2");

    let advice = advise(&cluster, "--prefer parallel --time 2h");
    let (cheapest, balanced) = (option(&advice, "cheapest"), option(&advice, "balanced"));
    assert_eq!((&cheapest["placement"]["nodes"], &advice["currency"]), (&json!(["old"]), &json!("EUR")));
    let cores = cheapest["request"]["cpus"].as_f64().unwrap();
    assert!((cheapest["cost"].as_f64().unwrap() - cores * 0.1 * 2.0).abs() < 1e-9, "{cheapest:#}");
    assert_eq!(balanced["request"]["cpus"], 5);
    assert_contains(balanced["why"].as_str().unwrap(), "your limit there is 5 cores");
    cluster.dandori("advise --prefer gpu").ok().says("there is none that you could have");
    cluster.dandori("advise --prefer gpu --cpus 6").fails(1, "the queue default allows 5");
}

#[test]
fn pools_and_bridges_are_offered_at_their_own_sizes() {
    let (near, far) = (Cluster::new(), Cluster::up(4));
    near.start_server("");
    let (ann, login) = (add_user(&near, "ann"), far.login());
    near.dandori(
        "pool set sky --cpus 2 --memory 2G --gpus 1 --price 3 --max-instances 2 --max-spend 100 --shared-folders \
         --create-command false --destroy-command true",
    )
    .ok();
    let _bridge = spawn_bridge(&near, "over", "--bridge dandori --cpus 3", |command| {
        let text = |key: &str| login[key].as_str().unwrap();
        command.env("DANDORI_URL", text("url")).env("DANDORI_TOKEN", text("token"));
    });
    near.await_node("over", "up");
    let gpu = crate::support::eventually(
        "the pool is on offer",
        || advise(&near, "--prefer gpu --choose balanced")["options"][0].clone(),
        |option| option["request"]["gpus"] == 1.0,
    );
    assert_contains(gpu["why"].as_str().unwrap(), "rented instance");
    assert!(gpu["cost"].as_f64() > Some(0.0), "{gpu:#}");
    submit_all(&near, &ann, "");
    let advice = advise(&near, "--prefer parallel");
    assert_contains(option(&advice, "cheapest")["why"].as_str().unwrap(), "another cluster");
}

#[test]
fn the_soonest_option_takes_the_room_that_is_free() {
    let cluster = Cluster::up(16);
    cluster.submit("--cpus 14 --memory 100M --time 5h -- gate busy");
    cluster.await_gate("busy");
    let advice = advise(&cluster, "--prefer parallel");
    let soonest = option(&advice, "soonest");
    assert_contains(soonest["why"].as_str().unwrap(), "smaller than you wish");
    cluster.dandori(&format!("run {} -- true", joined(&soonest["flags"], " "))).ok();

    let wide = advise(&cluster, "--prefer parallel --cpus 8");
    let start: jiff::Timestamp =
        option(&wide, "soonest")["expected_start"].as_str().unwrap().parse().unwrap();
    assert!(start.as_second() > jiff::Timestamp::now().as_second() + 4 * 3600, "{wide:#}");
}

#[test]
fn history_sizes_a_request_and_only_mpi_gets_several_nodes() {
    let cluster = Cluster::new();
    cluster.start_up("--cpus 16 --memory 64G");
    let run = |_| json!({"seconds": 600, "cpu_seconds": 590, "peak_memory": GIB});
    cluster.import(past_jobs(12, &["./solve", "mesh"], run));
    let (wished, learned) =
        (advise(&cluster, "--prefer compute"), advise(&cluster, "--prefer compute -- ./solve mesh"));
    let (wished, learned) = (option(&wished, "balanced"), option(&learned, "balanced"));
    assert!(
        wished["request"]["memory"].as_u64() >= Some(24 * GIB) && wished["is_bound"] == true,
        "{wished:#}"
    );
    let request = &learned["request"];
    assert!((GIB + 1..=4 * GIB).contains(&request["memory"].as_u64().unwrap()), "{learned:#}");
    assert!((1200.0..=7200.0).contains(&request["time"].as_f64().unwrap()), "{learned:#}");
    assert_eq!((&request["cpus"], &learned["is_bound"]), (&json!(1), &json!(false)));

    cluster.start_agent("second", "--cpus 16 --memory 64G");
    let nodes = |command| {
        let advice = advise(&cluster, &format!("--prefer parallel -- {command}"));
        option(&advice, "balanced")["request"]["nodes"].clone()
    };
    assert_eq!((nodes("mpirun ./app"), nodes("./app")), (json!(2), Value::Null));
}

#[test]
fn bad_weights_are_refused_with_their_cause() {
    let cluster = Cluster::up(1);
    for (line, cause) in [
        ("advise --prefer gpus=5", "unknown pattern \"gpus\"; the patterns are gpu, compute"),
        ("submit --prefer fast -- true", "unknown pattern"),
        ("advise --prefer 0:0:0:0:0:0", "all the weights are zero"),
        ("advise --prefer 5:2", "there are 6 patterns"),
        ("advise --prefer gpu=-1", "is not a weight"),
        ("advise", "give weights"),
        ("submit --choose soonest -- true", "give that too"),
    ] {
        cluster.dandori(line).fails(2, cause);
    }
    assert_eq!(cluster.json("jobs --all"), json!([]));
    cluster.dandori("run -- true").ok();
    cluster.dandori("survey rate 1 yes").fails(1, "took no advice");
}
