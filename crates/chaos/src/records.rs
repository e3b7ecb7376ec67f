//! What the server has recorded of every job, task and attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::client::Client;
use crate::wait;

pub type Records = BTreeMap<u64, Job>;

#[derive(Deserialize)]
pub struct Job {
    id: u64,
    pub name: String,
    pub state: String,
    is_array: bool,
    #[serde(rename = "tasks")]
    counts: BTreeMap<String, u32>,
    #[serde(skip)]
    pub tasks: BTreeMap<u32, Task>,
}

#[derive(Debug, Deserialize)]
pub struct Task {
    pub state: String,
    pub history: Vec<Attempt>,
}

#[derive(Debug, Deserialize)]
pub struct Attempt {
    pub number: u32,
    pub state: String,
    pub cause: Option<String>,
}

/// Tasks come from the API, as a `dandori show` for each would take longer than running them.
pub fn read(client: &Client) -> Result<Records> {
    let mut jobs: Vec<Job> = wait::for_success(|| client.json(&["jobs", "--all"]))?;
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(20)));
    let http = config.build().new_agent();
    let mut urls = client.urls.clone();
    let mut get = |target: &str| -> Result<Task> {
        let url = format!("{}/v1/jobs/{target}", urls.first().context("there is no server")?);
        let answer = http.get(&url).header("authorization", format!("Bearer {}", client.token)).call();
        let answer = answer.inspect_err(|_| urls.rotate_left(1));
        let text = answer.with_context(|| format!("cannot get {url}"))?.body_mut().read_to_string()?;
        Ok(serde_json::from_str(&text)?)
    };
    for job in &mut jobs {
        for index in if job.is_array { 1..=job.counts.values().sum() } else { 0..=0 } {
            let target = if job.is_array { format!("{}_{index}", job.id) } else { job.id.to_string() };
            job.tasks.insert(index, wait::for_success(|| get(&target))?);
        }
    }
    Ok(jobs.into_iter().map(|job| (job.id, job)).collect())
}

pub fn print_counts(records: &Records) {
    let tasks = || records.values().flat_map(|job| job.tasks.values());
    println!("Tasks: {}", tally(tasks().map(|task| &task.state)));
    let attempts = tasks().flat_map(|task| &task.history);
    println!("Attempts: {}", tally(attempts.map(|it| it.cause.as_ref().unwrap_or(&it.state))));
}

fn tally<'a>(words: impl Iterator<Item = &'a String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts.iter().map(|(word, count)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}
