//! Pools on EC2.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{assert_is_hidden, await_reason, pool, server, stand_in};
use crate::support::{Cluster, eventually};

const SECRET: &str = "not-a-real-secret";

fn define(cluster: &Cluster, endpoint: &str, flags: &str) {
    cluster
        .write("keys", format!("[default]\naws_access_key_id = TESTER\naws_secret_access_key = {SECRET}\n"));
    let ec2 = format!(
        "--region us-east-1 --endpoint {endpoint} --keys-file keys --image ami-03cf127a --instance-type t3.small"
    );
    cluster
        .dandori(&format!(
            "pool set aws --max-spend 100 --price 1 --cpus 1 --memory 1G --idle 500ms {ec2} {flags}"
        ))
        .ok();
}

fn texts(xml: &str, element: &str) -> Vec<String> {
    xml.split(&format!("<{element}>"))
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap().trim().into())
        .collect()
}

/// The test boots what moto only records, by running an instance's user data where no `dandori` is installed.
#[test]
#[ignore = "needs tests/rigs/with-power"]
fn instances_join_by_their_user_data_and_are_terminated_across_a_crash() {
    let (cluster, endpoint) = (Cluster::new(), std::env::var("RIG_EC2_ENDPOINT").unwrap());
    let start = || {
        let server = cluster.spawn("server --listen 10.3.0.1:7741");
        eventually("the server answers", || cluster.dandori("status"), |status| status.status.success());
        server
    };
    let mut server = start();
    let ec2 = |query: &str| {
        let curl = format!(
            "curl -fsS --aws-sigv4 aws:amz:us-east-1:ec2 --user a:b -d 'Version=2016-11-15&Action={query}' {endpoint}"
        );
        cluster.shell(&curl).ok().text()
    };
    let alive = || {
        texts(
            &ec2("DescribeInstances&Filter.1.Name=instance-state-name&Filter.1.Value.1=running"),
            "instanceId",
        )
    };
    let foreign = texts(&ec2("RunInstances&ImageId=ami-03cf127a&MinCount=1&MaxCount=1"), "instanceId");
    let ours =
        || alive().into_iter().filter(|id| !foreign.contains(id)).collect::<std::collections::BTreeSet<_>>();
    define(&cluster, &endpoint, "--max-instances 2 --setup 'echo \"it'\\''s up\" >> setups' --spot");
    let sweep = cluster.submit_shell(
        "--stage --array 1-5 --time 1h",
        &format!("until test -e {}; do sleep 0.05; done", cluster.path("sweep").display()),
    );
    let made = eventually("there are two", ours, |ids| ids.len() == 2);
    eventually(
        "their ids are known",
        || cluster.json("nodes"),
        |nodes| (0..2).all(|it| nodes[it]["power"]["instance"].is_string()),
    );

    server.kill();
    let _machines = Vec::from_iter(made.iter().map(|id| {
        let data =
            texts(&ec2(&format!("DescribeInstanceAttribute&Attribute=userData&InstanceId={id}")), "value");
        cluster.write(id, BASE64_STANDARD.decode(&data[0]).unwrap());
        cluster.spawn_shell(&format!("PATH=/usr/bin:/bin DANDORI_HOME=$PWD/homes/{id} exec sh {id}"))
    }));
    server = start();
    eventually("two run", || cluster.job(sweep), |job| job["tasks"]["running"] == 2);
    assert_eq!((ours(), cluster.read("setups")), (made, "it's up\nit's up\n".into()));
    [SECRET, "dandori1_", "join."].into_iter().for_each(|secret| assert_is_hidden(&cluster, &server, secret));
    cluster.open("sweep");
    cluster.await_state(sweep, "succeeded");
    eventually(
        "the pool is empty",
        || (ours(), pool(&cluster)),
        |(left, pool)| left.is_empty() && pool["instances"] == 0,
    );
    assert!(alive().contains(&foreign[0]));
}

#[derive(Default)]
struct Region {
    /// What `RunInstances` fails with. With status 0 it is carried out, and its answer is lost.
    failure: (u16, &'static str),
    refuses_keys: bool,
    /// The id of each, and its tags as XML.
    instances: Vec<(String, String)>,
    made: usize,
}

impl Region {
    /// A listing has an empty first page, and then one instance on each.
    fn answer(&mut self, form: &BTreeMap<String, String>) -> (u16, String) {
        let error = |(status, code)| {
            (
                status,
                format!(
                    "<Response><Errors><Error><Code>{code}</Code><Message>Not now.</Message></Error></Errors></Response>"
                ),
            )
        };
        match &*form["Action"] {
            _ if self.refuses_keys => error((401, "AuthFailure")),
            "RunInstances" if self.failure.0 > 0 => error(self.failure),
            "RunInstances" => {
                let part = |number, part| &form[&format!("TagSpecification.1.Tag.{number}.{part}")];
                let tags = [1, 2].map(|it| {
                    format!("<item><key>{}</key><value>{}</value></item>", part(it, "Key"), part(it, "Value"))
                });
                self.made += 1;
                self.instances.push((format!("i-{}", self.made), tags.concat()));
                (0, String::new())
            }
            "TerminateInstances" => {
                self.instances.retain(|it| it.0 != form["InstanceId.1"]);
                (200, "<TerminateInstancesResponse/>".into())
            }
            _ => {
                let page: usize = form
                    .get("NextToken")
                    .map_or(0, |token| token.strip_prefix("a+b=").unwrap().parse().unwrap());
                let item = page.checked_sub(1).and_then(|place| self.instances.get(place)).map(|(id, tags)| {
                    let state = "<instanceState><name>running</name></instanceState>";
                    format!("<item><instancesSet><item><instanceId>{id}</instanceId>{state}<tagSet>{tags}</tagSet></item></instancesSet></item>")
                });
                let next =
                    (page < self.instances.len()).then(|| format!("<nextToken>a+b={}</nextToken>", page + 1));
                let (item, next) = (item.unwrap_or_default(), next.unwrap_or_default());
                (
                    200,
                    format!(
                        "<DescribeInstancesResponse><reservationSet>{item}</reservationSet>{next}</DescribeInstancesResponse>"
                    ),
                )
            }
        }
    }
}

#[test]
fn refusals_are_the_pools_reason_and_an_instance_whose_answer_was_lost_is_found() {
    let ((cluster, server), shared) =
        (server(), Arc::new(Mutex::new(Region { refuses_keys: true, ..Region::default() })));
    let (served, region) = (Arc::clone(&shared), || shared.lock().unwrap());
    let endpoint = stand_in::serve(move |_, body| {
        served.lock().unwrap().answer(&serde_html_form::from_str(body).unwrap())
    });
    define(&cluster, &endpoint, "--max-instances 1");
    cluster.submit("--stage -- true");
    await_reason(&cluster, "EC2 refuses the keys");
    for failure in
        [(503, "RequestLimitExceeded"), (500, "InsufficientInstanceCapacity"), (400, "VcpuLimitExceeded")]
    {
        *region() = Region { failure, ..Region::default() };
        cluster.dandori("pool set aws").ok();
        assert_eq!(await_reason(&cluster, &format!("{}: Not now", failure.1))["instances"], 0);
    }

    *region() = Region::default();
    cluster.dandori("pool set aws").ok();
    eventually("it is found", || cluster.node("aws-1"), |node| node["power"]["instance"] == "i-1");
    let tags = region().instances[0].1.clone();
    region().instances.push(("i-double".into(), tags));
    cluster.dandori("pool set aws").ok();
    eventually(
        "the double is gone",
        || region().instances.clone(),
        |all| all.len() == 1 && all[0].0 == "i-1",
    );
    cluster.dandori("pool set aws --max-instances 0").ok();
    eventually("all are gone", || region().instances.len(), |&count| count == 0);
    assert_eq!(region().made, 1);
    assert_is_hidden(&cluster, &server, SECRET);
    cluster.dandori("pool set aws --endpoint none").fails(1, "on loopback");
}
