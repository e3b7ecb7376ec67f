//! Choosing the files of some packages of an image, where they are all that installing those would give.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use dandori_model::packages::{Lock, Package};
use serde::Deserialize;

use super::contents::{self, Entry};
use super::install::description;
use super::slot::Slot;

/// Without it, micromamba does not take a folder for an environment.
const HISTORY: &str = "conda-meta/history";

#[derive(Deserialize)]
struct Installed {
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    noarch: serde_json::Value,
}

pub fn choose(source: &Slot, from: &Lock, numbers: &[u64]) -> Result<(Vec<Package>, Vec<Entry>)> {
    let mut entries = contents::read(source)?;
    let installed: Vec<_> =
        from.packages.iter().map(|package| read(source, package)).collect::<Result<_>>()?;
    let mut owners: HashMap<&str, usize> = entries.iter().map(|entry| (entry.0.as_str(), 0)).collect();
    for files in installed.iter().map(|one| one.files.iter().collect::<HashSet<_>>()) {
        for file in files {
            owners.entry(file).and_modify(|count| *count += 1);
        }
    }
    let stands_apart = |file: &String| match owners.get(file.as_str()) {
        Some(count) => *count == 1 && !is_link_script(file),
        // Conda lists modules that did not compile too.
        None => file.ends_with(".pyc"),
    };
    let mut chosen: Vec<_> = (from.packages.iter().zip(&installed))
        .filter(|(package, one)| numbers.contains(&package.number()) && one.files.iter().all(stands_apart))
        .collect();
    if !chosen.iter().any(|(package, _)| package.name == "python") {
        chosen.retain(|(_, one)| one.noarch != "python" && one.noarch["type"] != "python");
    }
    let descriptions: Vec<String> = chosen.iter().map(|(package, _)| description(package)).collect();
    let files = chosen.iter().flat_map(|(_, one)| &one.files).chain(&descriptions).map(String::as_str);
    let kept: HashSet<&Path> = files.chain([HISTORY]).flat_map(|file| Path::new(file).ancestors()).collect();
    entries.retain(|entry| kept.contains(Path::new(&entry.0)));
    Ok((chosen.into_iter().map(|(package, _)| package.clone()).collect(), entries))
}

fn read(source: &Slot, package: &Package) -> Result<Installed> {
    let path = source.environment().join(description(package));
    let failure = || format!("cannot read {}", path.display());
    serde_json::from_slice(&fs::read(&path).with_context(failure)?).with_context(failure)
}

fn is_link_script(file: &str) -> bool {
    file.starts_with("bin/.") && (file.ends_with("-post-link.sh") || file.ends_with("-pre-link.sh"))
}
