//! What `--input` selects.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use dandori_model::OsText;
use dandori_model::files::{EntryKind, check_path, parent_of};
use walkdir::WalkDir;

use crate::selection::{Selection, describe, joined};

/// Where an input is, and its path in the scratch folder: the same as from `folder`, or else its own name.
fn locate(folder: &Path, input: &Path) -> Result<(PathBuf, PathBuf)> {
    let source = folder.join(input);
    source.metadata().with_context(|| format!("cannot send {input:?}"))?;
    let plain = |path: &Path| -> Option<PathBuf> {
        let names = path.components().filter(|part| *part != Component::CurDir);
        names.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
    };
    if let Some(inside) = source.strip_prefix(folder).ok().and_then(plain) {
        return Ok((folder.join(&inside), inside));
    }
    let resolve = |path: &Path| path.canonicalize().with_context(|| format!("cannot send {input:?}"));
    // A link keeps its own name.
    let source = match (source.parent(), source.file_name()) {
        (Some(parent), Some(name)) => resolve(parent)?.join(name),
        _ => resolve(&source)?,
    };
    match (source.strip_prefix(resolve(folder)?), source.file_name()) {
        (Ok(inside), _) => Ok((folder.join(inside), inside.into())),
        (_, Some(name)) => Ok((source.clone(), name.into())),
        _ => bail!("cannot send all of {input:?}; name the files that the job needs"),
    }
}

/// The path of an input in the scratch folder. Empty for `folder` itself.
pub fn arrival(folder: &Path, input: &Path) -> Result<PathBuf> {
    locate(folder, input).map(|(_, arrival)| arrival)
}

/// A link that is named is followed. One that is found in a folder stays a link, or is left out.
pub fn inputs(folder: &Path, paths: &[OsText]) -> Result<Selection> {
    // In order, so that a folder comes before what is in it.
    let mut located = BTreeMap::new();
    for path in paths {
        let (source, arrival) = locate(folder, path.as_path())?;
        if let Some(other) = located.insert(arrival.clone(), source.clone()).filter(|other| *other != source)
        {
            return Err(clash(&source, &other, &arrival));
        }
    }
    let mut selection = Selection::default();
    let mut left_out = BTreeMap::new();
    for (arrival, source) in &located {
        add(&mut selection, &mut left_out, arrival, source)?;
    }
    left_out.retain(|path, _| !selection.items.contains_key(path));
    left_out.into_values().for_each(|note| selection.note(note));
    Ok(selection)
}

fn clash(source: &Path, other: &Path, arrival: &Path) -> anyhow::Error {
    anyhow::anyhow!(
        "{source:?} and {other:?} would both arrive as {arrival:?}; send a link to one under another name"
    )
}

fn add(
    selection: &mut Selection,
    left_out: &mut BTreeMap<Vec<u8>, String>,
    arrival: &Path,
    source: &Path,
) -> Result<()> {
    let top = arrival.as_os_str().as_bytes();
    let places = std::iter::successors(Some(top), |path| parent_of(path)).zip(source.ancestors());
    for (path, source) in places {
        let Some(known) = selection.items.get(path) else { continue };
        if known.source != source {
            return Err(clash(source, &known.source, known.entry.path.as_path()));
        }
        match (path == top, matches!(known.entry.kind, EntryKind::Link(_))) {
            // It has come with a folder, or is reached through a link that has.
            (true, false) | (false, true) => return Ok(()),
            _ => break,
        }
    }
    selection.insert_parents(top, source)?;
    for found in WalkDir::new(source) {
        let found = found.map_err(|error| {
            let context = format!("cannot send {:?}", error.path().unwrap_or(source));
            error
                .into_io_error()
                .map_or_else(|| anyhow::anyhow!("it holds itself"), Into::into)
                .context(context)
        })?;
        let (file, is_named) = (found.path(), found.depth() == 0);
        let path = joined(top, file.strip_prefix(source)?);
        if path.is_empty() {
            continue;
        }
        let metadata = if is_named { file.metadata() } else { file.symlink_metadata() };
        let metadata = metadata.with_context(|| format!("cannot send {file:?}"))?;
        match describe(&path, file, &metadata) {
            Ok(entry) => {
                check_path(&entry.path)?;
                selection.insert(entry, file)?;
            }
            Err(why) if is_named => bail!("cannot send {file:?}: {why}"),
            Err(why) => {
                let hint =
                    if metadata.is_symlink() { "; name it by itself to send what it points to" } else { "" };
                left_out.insert(path.clone(), format!("{:?} is not sent: {why}{hint}", OsText(path)));
            }
        }
    }
    Ok(())
}
