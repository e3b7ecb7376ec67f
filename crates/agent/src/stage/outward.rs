//! Sending what a run leaves: its results, its checkpoint and its trace.

use std::path::Path;

use anyhow::{Context, Result};
use dandori_client::Client;
use dandori_files::{Link, Numbers, Patterns, Purpose};
use dandori_model::checkpoint::Saved;
use dandori_model::diagnosis::CallReport;
use dandori_model::files::{Manifest, Parcel, RunFiles};
use dandori_model::{JobId, OsText};

use super::{Chores, STAMPS, Server, ranks};

pub fn bring_out(server: &Server, chores: &Chores) -> Result<()> {
    let RunFiles { job, staging, .. } = server.persist(Client::run_files)?;
    let collects = staging.collects() && !chores.skips_results;
    let results = collects.then(|| send_results(server, job, &staging.collect)).transpose()?;
    if let Some(folder) = &chores.checkpoint {
        save(server, folder.as_path(), results).context("cannot send its checkpoint")?;
    }
    // A job has not failed for want of its trace.
    if let Some(folder) = chores.trace.as_ref().map(OsText::as_path) {
        ranks::report(server, folder).ok();
        report_calls(server, folder, chores.has_failed).ok();
    }
    Ok(())
}

fn report_calls(server: &Server, folder: &Path, has_failed: bool) -> Result<()> {
    let (report, node) = (
        CallReport { recording: dandori_record::gather(folder), has_failed },
        std::env::var("DANDORI_NODE")?,
    );
    Ok(server.persist(|client| client.report_calls(&node, &report))?)
}

/// Notes how the inputs stand, so that only those that the job changes come back.
pub fn note_inputs(arrived: Vec<Manifest>, stamps: &Path) -> Result<()> {
    let mut entries = Vec::from_iter(arrived.into_iter().flat_map(|manifest| manifest.entries));
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    let inputs = Manifest { entries, ..Manifest::default() };
    std::fs::write(stamps.with_extension("json"), serde_json::to_vec(&inputs)?)?;
    Ok(dandori_files::stamp(Path::new("."), &inputs, stamps)?)
}

fn send_results(server: &Server, job: JobId, collect: &[String]) -> Result<Parcel> {
    let (here, stamps) = (Path::new("."), Path::new(STAMPS));
    // Without this list, unchanged inputs come back too, which is better than nothing coming back.
    let inputs =
        std::fs::read(stamps.with_extension("json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let untouched = inputs.map(|inputs: Manifest| dandori_files::untouched(here, &inputs, stamps));
    let number = |name| std::env::var(name).ok()?.parse().ok();
    let numbers = Numbers {
        job: Some(job),
        task: number("DANDORI_TASK").or(Some(0)),
        attempt: number("DANDORI_ATTEMPT"),
    };
    let line = std::env::var_os("DANDORI_LINE").map(OsText::from);
    let patterns = Patterns::new(&numbers.fill(collect), line.as_ref())?;
    let selection = dandori_files::collect(here, &patterns, &untouched.unwrap_or_default())?;
    dandori_files::send(server, &selection, Purpose::Results)
}

/// A job that has left its folder empty has saved nothing, and keeps any earlier checkpoint.
fn save(server: &Server, folder: &Path, results: Option<Parcel>) -> Result<()> {
    if folder.read_dir()?.next().is_none() {
        return Ok(());
    }
    relate_links(folder, folder, Path::new(""))?;
    let state = dandori_files::send(server, &dandori_files::inputs(folder, &[".".into()])?, Purpose::Inputs)?;
    let saved = Saved { state: state.manifest, results: results.map(|parcel| parcel.manifest) };
    Ok(server.persist(|client| client.save_checkpoint(&saved))?)
}

/// A link into the folder by its whole path would lead nowhere on the next node. `up` leads from `folder` to `top`.
fn relate_links(top: &Path, folder: &Path, up: &Path) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let (path, kind) = entry.and_then(|it| Ok((it.path(), it.file_type()?)))?;
        if kind.is_dir() {
            relate_links(top, &path, &up.join(".."))?;
        } else if let Some(inside) = path.read_link().ok().as_ref().and_then(|it| it.strip_prefix(top).ok()) {
            std::fs::remove_file(&path)?;
            std::os::unix::fs::symlink(Path::new(".").join(up).join(inside), &path)?;
        }
    }
    Ok(())
}
