//! Pages and the usage report with many finished tasks stored, against the same with a thousand.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cluster::{ANY_PORT, Cluster};
use crate::past::{FIRST_USER, Past};
use crate::timing::{Comparison, compare, timed};
use crate::{process, report};

const FEW: u32 = 1000;
const PAIRS: u32 = 21;
/// Job 1 is the oldest, or the array.
const PAGES: &[&str] = &[
    "/",
    "/jobs",
    "/jobs?user=*",
    "/jobs?user=*&state=failed",
    "/jobs?user=*&state=cancelled",
    "/jobs?user=*&q=case+7",
    "/jobs?user=*&q=nothing",
    "/jobs/1",
    "/jobs/1?state=failed",
    "/jobs/1/rerun",
    "/apps",
    "/apps/command?command=bwa+case7",
    "/files",
    "/nodes",
    "/nodes/rack01",
    "/nodes/rack01?period=year",
    "/usage",
    "/usage?by=project&last=7d",
    "/usage?by=node&last=365d",
    "/usage?by=app&last=all",
    "/usage?by=license",
    "/usage/csv",
    "/usage/planning",
    "/queues",
    "/projects",
    "/licenses",
    "/reservations",
    "/users",
    "/tokens",
    "/audit",
    "/account",
];
const REPORTS: &[&str] = &["usage --by user --json", "usage --by node --last 365d --json"];

pub fn measure(tasks: u32) -> Result<()> {
    for (is_array, shape) in [(false, "separate jobs over a year"), (true, "one array")] {
        report::heading("pages", &format!("{tasks} finished tasks, as {shape}"));
        let (many, few) = (Site::start(tasks, is_array)?, Site::start(FEW, is_array)?);
        for page in PAGES {
            print(page, &compare(PAIRS, || many.time_page(page), || few.time_page(page))?);
        }
        for line in REPORTS {
            let time = |site: &Site| Ok(timed(|| site.cluster.dandori(line))?.0);
            print(&format!("dandori {line}"), &compare(PAIRS, || time(&many), || time(&few))?);
        }
    }
    Ok(())
}

fn print(what: &str, &Comparison { seconds, ratio, .. }: &Comparison) {
    let verdict = if seconds <= 0.1 && ratio <= 3.0 { "met" } else { "MISSED" };
    println!("  {what:<52}{:>7.2} ms {ratio:>5.2} ×  target 100 ms, 3 ×  {verdict}", 1e3 * seconds);
}

struct Site {
    cluster: Cluster,
    agent: ureq::Agent,
    /// Of an admin who has many jobs, and so sees most.
    cookie: String,
}

impl Site {
    fn start(tasks: u32, is_array: bool) -> Result<Self> {
        let past = Past { tasks, days: 365, is_array };
        let cluster = Cluster::start_after(ANY_PORT, |home| past.write(&home.join("server")))?;
        await_rest(cluster.server.pid())?;
        let usage: serde_json::Value =
            serde_json::from_str(&cluster.dandori("usage --by user --last 400d --json")?)?;
        let counted: u64 =
            usage.as_array().into_iter().flatten().filter_map(|row| row["tasks"].as_u64()).sum();
        ensure!(
            counted == u64::from(tasks) + 1,
            "the usage report counts {counted} of {tasks} tasks and one more"
        );

        let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().new_agent();
        cluster.dandori(&format!("user add {FIRST_USER} --admin"))?;
        let login = agent.get(cluster.dandori(&format!("web --user {FIRST_USER}"))?).call()?;
        let cookie = login.headers().get("set-cookie").context("the link gave no session")?.to_str()?;
        Ok(Self { cookie: cookie.split(';').next().unwrap_or_default().into(), cluster, agent })
    }

    fn time_page(&self, page: &str) -> Result<f64> {
        let request =
            self.agent.get(format!("{}{page}", self.cluster.client.url())).header("cookie", &self.cookie);
        let read = || {
            let mut answer = request.call().with_context(|| format!("cannot get {page}"))?;
            ensure!(answer.status() == 200, "{page} answered {}", answer.status());
            Ok(answer.body_mut().read_to_vec()?)
        };
        Ok(timed(read)?.0)
    }
}

/// A server that finds a long past learns from it and sums it up.
fn await_rest(server: u32) -> Result<()> {
    loop {
        let before = process::cpu_time(server)?;
        std::thread::sleep(Duration::from_secs(2));
        if process::cpu_time(server)? - before < Duration::from_millis(40) {
            return Ok(());
        }
    }
}
