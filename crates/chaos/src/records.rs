//! What the server has recorded of every job, task and attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::Client;
use crate::wait;

pub type Records = BTreeMap<u64, Job>;

#[derive(Deserialize)]
pub struct Job {
    id: u64,
    pub name: String,
    pub state: String,
    is_array: bool,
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

/// One page holds all the tasks of an array of this workload.
#[derive(Deserialize)]
struct Page {
    tasks: Vec<Summary>,
}

#[derive(Deserialize)]
struct Summary {
    index: u32,
    state: String,
    attempts: u32,
}

/// Tasks come from the API, as a `dandori show` for each would take longer than running them.
pub fn read(client: &Client) -> Result<Records> {
    let mut jobs: Vec<Job> = wait::for_success(|| client.json(&["jobs", "--all"]))?;
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(20)));
    let mut api = Api { http: config.build().new_agent(), client: client.clone() };
    for job in &mut jobs {
        if !job.is_array {
            job.tasks.insert(0, api.get(&job.id.to_string())?);
            continue;
        }
        for Summary { index, state, attempts } in api.get::<Page>(&format!("{}/tasks", job.id))?.tasks {
            // The summary of a success at the first attempt is its whole history.
            let task = if attempts == 1 && state == "succeeded" {
                Task { history: vec![Attempt { number: 1, state: state.clone(), cause: None }], state }
            } else {
                api.get(&format!("{}_{index}", job.id))?
            };
            job.tasks.insert(index, task);
        }
    }
    Ok(jobs.into_iter().map(|job| (job.id, job)).collect())
}

struct Api {
    http: ureq::Agent,
    client: Client,
}

impl Api {
    fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        let Client { urls, token, .. } = &mut self.client;
        let text = wait::for_success(|| -> Result<_> {
            let url = format!("{}/v1/jobs/{path}", urls.first().context("there is no server")?);
            let answer = self.http.get(&url).header("authorization", format!("Bearer {token}")).call();
            let answer = answer.inspect_err(|_| urls.rotate_left(1));
            Ok(answer.with_context(|| format!("cannot get {url}"))?.body_mut().read_to_string()?)
        })?;
        serde_json::from_str(&text).with_context(|| format!("cannot read /v1/jobs/{path}"))
    }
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
