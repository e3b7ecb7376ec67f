//! `--app`: fills in an application from `FIELD=VALUE` words.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dandori_apps::{App, Draft, Input};
use dandori_model::Invalid;
use dandori_model::apps::{self, FieldValue, Mistake, Values};
use dandori_model::workspace::{INPUT_PREFIX, Place};

use super::read_up_to;
use crate::BadUsage;
use crate::connection::Connection;
use crate::output::words;

pub type Connect = fn() -> Result<Connection>;

/// An application file on this machine.
pub struct File {
    pub name: String,
    pub path: String,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::File::open(path).and_then(|file| read_up_to(file, apps::FILE));
        Ok(Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            path: path.to_string_lossy().into(),
            bytes: bytes.with_context(|| format!("cannot read the application file {path:?}"))?,
        })
    }

    pub fn app(&self) -> Result<App, Mistake> {
        App::read(&self.name, &self.path, &self.bytes)
    }
}

pub struct Completed {
    pub draft: Draft,
    /// As `--input` takes them.
    pub inputs: Vec<PathBuf>,
    pub has_local_files: bool,
}

/// `which` is a name, or the path of a file. Local files are found from `folder`.
pub fn fill(which: &str, assignments: &[OsString], folder: &Path, connect: Connect) -> Result<Completed> {
    let mut values = values(assignments)?;
    let app = if which.ends_with(".toml") || which.contains('/') {
        File::read(Path::new(which))?.app()
    } else {
        let text = connect()?.client()?.app(which)?.text;
        App::read(which, &format!("{which}.toml"), text.as_bytes())
    };
    let app = app.map_err(|mistake| Invalid(words::safe(&mistake.to_string())))?;
    let usage = |Invalid(why)| BadUsage(words::safe(&why));
    let given = app.fill(&values).map_err(usage)?.paths();
    let stored: Vec<_> = given.iter().filter_map(|path| path.strip_prefix(INPUT_PREFIX)).collect();
    let inputs = if stored.is_empty() {
        given.iter().map(|path| Ok((path.clone(), local(folder, path)?))).collect::<Result<_>>()?
    } else if stored.len() == given.len() {
        drop_prefixes(&app, &mut values);
        in_workspace(&connect()?, &stored)?
    } else {
        bail!(BadUsage(format!(
            "a job's files come from this machine or from the workspace, and not from both; put them all there, \
             and write {INPUT_PREFIX}PATH for each"
        )));
    };
    Ok(Completed {
        draft: app.fill(&values).and_then(|form| form.draft(&inputs)).map_err(usage)?,
        has_local_files: stored.is_empty() && !given.is_empty(),
        inputs: given.iter().map(PathBuf::from).collect(),
    })
}

/// A field that is given again gets several values.
fn values(assignments: &[OsString]) -> Result<Values> {
    let mut values = BTreeMap::<String, Vec<String>>::new();
    for word in assignments {
        let shown = words::quoted(&word.clone().into());
        match word.to_str().map(|word| (word.starts_with('-'), word.split_once('='))) {
            Some((false, Some((name, value)))) => values.entry(name.into()).or_default().push(value.into()),
            Some((true, _)) => bail!(BadUsage(format!("put {shown} before the first FIELD=VALUE"))),
            Some(_) => bail!(BadUsage(format!(
                "with --app, write FIELD=VALUE in place of {shown}; for several files, give the field once for each"
            ))),
            None => bail!(BadUsage(format!("{shown} is not UTF-8, as a field's value must be"))),
        }
    }
    Ok(values.into_iter().map(|(name, texts)| (name, FieldValue::Many(texts))).collect())
}

/// The job then keeps the values that the browser's form would have sent.
fn drop_prefixes(app: &App, values: &mut Values) {
    for field in app.fields().filter(|field| field.kind.is_path()) {
        let Some(FieldValue::Many(paths)) = values.get_mut(&field.name) else { continue };
        for path in paths.iter_mut().filter(|path| !path.is_empty()) {
            *path = bare(path.strip_prefix(INPUT_PREFIX).unwrap_or(path)).into();
        }
    }
}

/// An empty value would be none, and not the whole workspace.
fn bare(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

fn in_workspace(connection: &Connection, paths: &[&str]) -> Result<BTreeMap<String, Input>> {
    let client = connection.client()?;
    let input = |path: &&str| {
        let place: Place = path.parse()?;

        Ok((bare(path).into(), Input::from_workspace(&place, &client.workspace_item(&place)?)))
    };
    paths.iter().map(input).collect()
}

fn local(folder: &Path, path: &str) -> Result<Input> {
    let arrival = dandori_files::arrival(folder, Path::new(path))?.to_string_lossy().into();
    let size = dandori_files::inputs(folder, &[path.into()])?.size();
    Ok(Input { arrival, size, is_folder: folder.join(path).is_dir() })
}
