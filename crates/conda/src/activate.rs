//! The variables that put a job in an environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Provided, tool};

const PATIENCE: Duration = Duration::from_secs(60);
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Many packages' scripts assume bash.
const SHELLS: [&str; 2] = ["/bin/bash", "/usr/bin/bash"];
const SCRIPT: &str = r#"for dandori_script do . "$dandori_script" >&2; done; exec /usr/bin/env -0"#;
const SHELLS_OWN: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

type Variables = BTreeMap<OsString, OsString>;

/// What to set over `base`. A shell is started only if a package has an activation script.
pub fn activate(provided: &Provided, base: &[(OsString, OsString)]) -> Result<Vec<(OsString, OsString)>> {
    let (prefix, base): (_, Variables) = (&provided.prefix, base.iter().cloned().collect());
    let mut set = Variables::from([
        ("PATH".into(), search_path(prefix, &base)?),
        ("CONDA_PREFIX".into(), prefix.into()),
        ("CONDA_DEFAULT_ENV".into(), prefix.into()),
        ("CONDA_SHLVL".into(), "1".into()),
    ]);
    for file in files_in(&prefix.join("etc/conda/env_vars.d"), "json") {
        set.extend(read_variables(&file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let scripts = files_in(&prefix.join("etc/conda/activate.d"), "sh");
    if !scripts.is_empty() {
        let mut before = base;
        before.remove(OsStr::new("BASH_ENV"));
        before.extend(set.clone());
        let after = run_scripts(&scripts, &before).context("cannot activate the environment")?;
        let is_change = |(name, value): &(OsString, OsString)| {
            before.get(name) != Some(value) && !SHELLS_OWN.iter().any(|own| name == own)
        };
        set.extend(after.into_iter().filter(is_change));
    }
    Ok(set.into_iter().collect())
}

/// Without the programs of the environments that were active where the job was submitted.
fn search_path(prefix: &Path, base: &Variables) -> Result<OsString> {
    let active = base.iter().filter(|(name, _)| name.as_bytes().starts_with(b"CONDA_PREFIX"));
    let others: Vec<PathBuf> = active.map(|(_, prefix)| Path::new(prefix).join("bin")).collect();
    let old = base.get(OsStr::new("PATH")).filter(|path| !path.is_empty());
    let old = std::env::split_paths(old.map_or(OsStr::new(USUAL_PATH), |path| path));
    let kept =
        old.filter(|folder| !others.contains(folder) || USUAL_PATH.split(':').any(|usual| folder == usual));
    Ok(std::env::join_paths([prefix.join("bin")].into_iter().chain(kept))?)
}

fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|own| own == ending)).collect();
    paths.sort();
    paths
}

fn read_variables(file: &Path) -> Result<Variables> {
    let values: BTreeMap<String, serde_json::Value> = serde_json::from_slice(&fs::read(file)?)?;
    let text = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    Ok(values.into_iter().map(|(name, value)| (name.into(), text(value).into())).collect())
}

fn run_scripts(scripts: &[PathBuf], variables: &Variables) -> Result<Variables> {
    let shell = SHELLS.into_iter().find(|shell| Path::new(shell).exists()).unwrap_or("/bin/sh");
    let mut command = Command::new(shell);
    command.args(["-c", SCRIPT, "activate"]).args(scripts).env_clear().envs(variables).stdin(Stdio::null());
    let output = tool::run(&mut command, PATIENCE).context("its activation scripts")?;
    let is_whole = output.status.success() && !output.out.is_empty();
    ensure!(is_whole, "an activation script ended the shell: {}", output.complaint());
    let pair = |entry: &[u8]| {
        let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(value.get(1..)?).into()))
    };
    Ok(output.out.split(|byte| *byte == 0).filter_map(pair).collect())
}
