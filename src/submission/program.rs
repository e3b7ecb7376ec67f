//! Tells a command from a script, and copies the script.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use dandori_model::{Blob, Launch, OsText, Program, limits};

use super::{UTF8_MARK, is_utf16, read_up_to};
use crate::cli::Cli;
use crate::host::is_executable;
use crate::output::{warn, words};

/// What scripts that `/bin/sh` cannot run are commonly called.
const OTHER_LANGUAGES: [&str; 7] = ["py", "R", "r", "jl", "pl", "rb", "js"];

/// `words` are the last words of this process's command line. A staged job's inputs are found from `staged_from`.
pub fn from_words(words: Vec<OsString>, staged_from: Option<&PathBuf>) -> Result<Program> {
    // The parser drops the `--` that tells the two forms apart.
    let is_command = std::env::args_os().rev().nth(words.len()).is_some_and(|word| word == "--");
    let mut words: Vec<OsText> = words.into_iter().map(OsText::from).collect();
    let Some(first) = words.first_mut().filter(|_| !is_command) else { return Ok(Program::Command(words)) };
    let (path, name) = (first.as_path(), words::quoted(first));

    let text = match File::open(path).and_then(|file| read_up_to(file, limits::SCRIPT)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
            let search = std::env::var_os("PATH").unwrap_or_default();
            if is_program(path.as_os_str(), &search, Path::new(".")) {
                return Ok(Program::Command(words));
            }
            let flag = std::env::args_os().rev().nth(words.len()).unwrap_or_default();
            if let Some(flag) = flag.to_str().filter(|flag| has_optional_value(flag)) {
                bail!(
                    "there is no script or program {name} here; if it is the value of {flag}, join the two with ="
                );
            }
            bail!(
                "there is no script or program {name} here; to run a program that only the nodes have, put -- \
                 before it"
            );
        }
        text => text.with_context(|| format!("cannot read the script {name}"))?,
    };
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if is_utf16(&text) {
        bail!("the script {name} is UTF-16 text, which no shell reads; save it as UTF-8");
    }
    if text.starts_with(b"\x7fELF") || first_line.contains(&0) {
        // A binary is run where it lies, whatever folder the job has. A staged job takes it along.
        let binary = std::path::absolute(path)?;
        *first = match staged_from {
            Some(folder) if path.is_relative() => path_from(folder, &binary)?.into(),
            _ => binary.into(),
        };
        return Ok(Program::Command(words));
    }
    if text.starts_with(UTF8_MARK) {
        bail!(
            "the script {name} starts with a byte order mark (BOM), which no shell reads; save it without one"
        );
    }
    if first_line.ends_with(b"\r") {
        bail!("the script {name} has Windows line ends (CRLF); convert it with `sed -i 's/\\r$//' {name}`");
    }
    let is_other_language =
        path.extension().is_some_and(|ending| OTHER_LANGUAGES.iter().any(|l| ending == *l));
    if is_other_language && !text.starts_with(b"#!") {
        warn(format!(
            "{name} has no #! line, so /bin/sh will run it; add one, or write -- INTERPRETER {name}"
        ));
    }
    Ok(Program::Script { path: words.remove(0), text: Blob(text), arguments: words })
}

/// Such a flag leaves the next word for the script.
fn has_optional_value(flag: &str) -> bool {
    let cli = Cli::command();
    let mut flags = cli.find_subcommand("submit").into_iter().flat_map(|submit| submit.get_arguments());
    flags.any(|it| it.is_require_equals_set() && it.get_long() == flag.strip_prefix("--"))
}

/// A relative path from `folder` to the absolute `file`.
fn path_from(folder: &Path, file: &Path) -> Result<PathBuf> {
    if let Ok(inside) = file.strip_prefix(folder) {
        return Ok(Path::new(".").join(inside));
    }
    let folder =
        folder.canonicalize().with_context(|| format!("cannot use the folder {}", folder.display()))?;
    Ok(folder.iter().skip(1).map(|_| OsStr::new("..")).chain(file.iter().skip(1)).collect())
}

/// The program of a plain job, if this machine does not have it.
pub fn missing_program(launch: &Launch) -> Option<&OsText> {
    let Program::Command(words) = &launch.program else { return None };
    let is_from_here = launch.staging.is_none() && launch.packages.is_none() && launch.cluster.is_none();
    let program = words.first().filter(|program| is_from_here && !program.lossy().contains("{}"))?;
    let search = launch.environment.iter().find_map(|variable| variable.0.strip_prefix(b"PATH="));
    let search = OsStr::from_bytes(search.unwrap_or(b"/usr/bin:/bin"));
    (!is_program(program.as_os_str(), search, launch.folder.as_path())).then_some(program)
}

/// Looks as a shell in `folder` would, with `search` as its `PATH`.
fn is_program(word: &OsStr, search: &OsStr, folder: &Path) -> bool {
    let runs = |path: &Path| is_executable(&folder.join(path));
    match word.as_bytes().contains(&b'/') {
        true => runs(Path::new(word)),
        false => std::env::split_paths(search).any(|place| runs(&place.join(word))),
    }
}
