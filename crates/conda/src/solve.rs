//! Turning a request into exact packages.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use dandori_model::Size;
use dandori_model::packages::{Lock, PACKAGES, Package, Wish};
use serde::Deserialize;

use crate::guard::make_private;
use crate::tool::{self, Output};
use crate::{id_of, package, spec};

/// In micromamba's messages, when the request itself is at fault.
const REFUSALS: [&str; 5] =
    ["could not solve", "error parsing", "invalid spec", "matchspec", "fail to parse"];
/// Where its advice about caches and bug reports begins.
const ADVICE: &str = "If you run into this error repeatedly";

#[derive(Debug, Clone)]
pub struct Solver {
    pub program: PathBuf,
    /// Its root prefix, with the channels' indexes.
    pub folder: PathBuf,
    pub patience: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unsolved {
    /// Asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// The tool is missing, a channel is out of reach, or time ran out.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    actions: Actions,
    log_history: Vec<Logged>,
    solver_problems: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actions {
    #[serde(rename = "LINK")]
    link: Vec<Linked>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Logged {
    level: String,
    message: String,
}

#[derive(Deserialize)]
struct Linked {
    name: String,
    version: String,
    build: String,
    url: String,
    sha256: Option<String>,
    size: u64,
}

impl Solver {
    pub fn solve(&self, specs: &[String], channels: &[String], platform: &str) -> Result<Lock, Unsolved> {
        check(specs, channels, platform).map_err(Unsolved::Refused)?;
        make_private(&self.folder).map_err(|error| Unsolved::Unavailable(format!("{error:#}")))?;
        let root = std::path::absolute(&self.folder).unwrap_or_else(|_| self.folder.clone());
        let mut command = tool::micromamba(&self.program, "create", &root);
        command.args(["--dry-run", "--json", "--override-channels", "--platform", platform]);
        command.arg("--prefix").arg(root.join("never-made"));
        command.args(channels.iter().map(|channel| format!("--channel={channel}")));
        command.arg("--").args(specs).stdin(Stdio::null());
        let output = tool::run(&mut command, self.patience)
            .map_err(|error| Unsolved::Unavailable(tool::explain(&self.program, &error)))?;
        let packages = read_answer(&output)?;
        Ok(Lock { id: id_of(&packages), platform: platform.into(), packages })
    }
}

fn check(specs: &[String], channels: &[String], platform: &str) -> Result<(), String> {
    Wish { specs: specs.into(), channels: channels.into(), ..Wish::default() }
        .check()
        .map_err(|why| why.0)?;
    if channels.is_empty() {
        return Err("no channel is named; add one, such as conda-forge".into());
    }
    if let Some(odd) = channels.iter().find(|channel| channel.contains([',', '[', '$'])) {
        return Err(format!("{odd:.80?} is not one channel; write a name or a URL without , [ or $"));
    }
    if !platform.split('-').all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric())) {
        return Err(format!("{platform:.80?} is not a platform, as linux-64 is"));
    }
    specs.iter().try_for_each(|text| spec::check(text, channels, platform))
}

pub fn read_answer(output: &Output) -> Result<Vec<Package>, Unsolved> {
    let answer = serde_json::from_slice::<Answer>(&output.out);
    if !output.status.success() {
        return Err(failure(&answer.unwrap_or_default(), output));
    }
    let answer = answer.map_err(|error| {
        Unsolved::Unavailable(format!("cannot read micromamba's answer, as that of version 2: {error}"))
    })?;
    let count = answer.actions.link.len();
    if !(1..=PACKAGES).contains(&count) {
        return Err(Unsolved::Refused(format!("that makes {count} packages; a lock has 1 to {PACKAGES}")));
    }
    let lock = |Linked { name, version, build, url, sha256, size }| {
        let sha256 = sha256.unwrap_or_default().to_lowercase();
        let package = Package { name, version, build, url, sha256, size: Size(size) };
        package::check(&package).map(|()| package).map_err(|error| Unsolved::Refused(error.to_string()))
    };
    answer.actions.link.into_iter().map(lock).collect()
}

fn failure(answer: &Answer, output: &Output) -> Unsolved {
    let errors = answer.log_history.iter().filter(|entry| matches!(&*entry.level, "error" | "critical"));
    let message = match errors.map(|entry| &entry.message).max_by_key(|message| message.len()) {
        Some(message) => message.clone(),
        None if !answer.solver_problems.is_empty() => answer.solver_problems.join("\n"),
        None => output.complaint(),
    };
    let message = tool::trimmed(message.split(ADVICE).next().unwrap_or_default());
    let lower = message.to_lowercase();
    let is_at_fault = REFUSALS.iter().any(|sign| lower.contains(sign)) && !lower.contains("repodata");
    if is_at_fault || !answer.solver_problems.is_empty() {
        Unsolved::Refused(message)
    } else {
        Unsolved::Unavailable(format!("micromamba could not use the channels: {message}"))
    }
}
