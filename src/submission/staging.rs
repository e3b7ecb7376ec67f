//! `--stage`, `--input` and `--collect`.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, ValueHint};
use dandori_files::{Link, Numbers, Patterns, Purpose, arrival};
use dandori_model::data::Source;
use dandori_model::files::Staging;
use dandori_model::workspace::{INPUT_PREFIX, Place};
use dandori_model::{Input, Launch, OsText, Output, Program, Submission, Tasks};

use super::is_deferred;
use crate::BadUsage;
use crate::commands::get::Transfer;
use crate::connection::Connection;
use crate::output::{warn, words};

const FILES: &str = "Files, where nodes share no folder";
/// The lines of `--each-line` that are looked at for files that are not sent.
const LINES_CHECKED: usize = 20;

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    /// Run on any node, in an empty scratch folder, with that node's environment plus --env
    #[arg(long, help_heading = FILES)]
    stage: bool,
    /// Send this file or folder to the scratch folder, as it is now; workspace:PATH is one of your workspace,
    /// data:NAME a data set and s3://BUCKET/KEY an object. Implies --stage
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, help_heading = FILES)]
    input: Vec<PathBuf>,
    /// Keep what matches when the job ends, for `dandori get`, like out, '*.csv' or out_%a. Implies --stage
    #[arg(long, value_name = "GLOB", help_heading = FILES)]
    collect: Vec<String>,
}

impl Flags {
    pub fn is_staged(&self) -> bool {
        self.stage || !self.input.is_empty() || !self.collect.is_empty()
    }

    /// Stages the job of an application, with its files and patterns.
    pub fn add(&mut self, inputs: Vec<PathBuf>, collect: Vec<String>) {
        self.stage = true;
        self.input.extend(inputs);
        self.collect.extend(collect);
    }

    /// Settles what travels each way, and points the job's own paths at where their files will be.
    pub fn apply(self, submission: &mut Submission) -> Result<()> {
        if !self.is_staged() {
            return Ok(());
        }
        let has_lines = matches!(submission.tasks, Tasks::Lines { .. });
        let is_deferred = is_deferred(submission);
        let launch = &mut submission.launch;
        let folder = launch.folder.as_path().to_owned();
        let mut sent = Sent { folder: &folder, paths: Vec::new(), arrivals: Vec::new(), fetched: Vec::new() };
        let (mut sources, mut fetched) = (Vec::new(), Vec::new());
        for input in &self.input {
            check_form(input, has_lines)?;
            if let Some((text, source)) = input.to_str().and_then(|text| Some((text, Source::parse(text)?))) {
                let arrival = source.map_err(|invalid| BadUsage(invalid.0))?.arrival();
                if !sources.iter().any(|known| known == text) {
                    sources.push(text.to_owned());
                    fetched.push(PathBuf::from(arrival));
                }
                continue;
            }
            if let Some(path) = in_workspace(input) {
                sent.add_from_workspace(input, path)?;
                continue;
            }
            sent.add(input).map_err(|error| match why_missing(&folder, input, is_deferred) {
                Some(hint) => anyhow!("{error:#}. {hint}"),
                None => error,
            })?;
        }
        sent.make_room_for(&sources, fetched)?;
        send_program(launch, &mut sent, has_lines)?;
        send_stdin(launch, &mut sent)?;
        sent.check_one_source()?;

        let mut collect = self.collect;
        for output in [&launch.stdout, &launch.stderr] {
            collect.extend(
                pattern_of_output(output, launch.slurm.is_some())
                    .filter(|pattern| !collect.contains(pattern)),
            );
        }
        let line = has_lines.then(|| "line".into());
        let of_any_task = Numbers::default().fill(&collect);
        let patterns =
            Patterns::new(&of_any_task, line.as_ref()).map_err(|error| BadUsage(error.to_string()))?;
        for named in submission.input_sizes.keys().map(Path::new) {
            if let Some(mistake) = sent.mistake(named, &patterns) {
                warn(mistake);
            }
        }
        if let Tasks::Lines { text, .. } = &submission.tasks
            && let Some(mistake) = sent.mistake_in_lines(text, &launch.program, &of_any_task)
        {
            warn(mistake);
        }
        launch.staging = Some(Staging { paths: sent.paths, collect, sources, ..Staging::default() });
        Ok(())
    }
}

/// `words` are the last of this process's command line. In `--input *.txt -- wc`, they start at the second file.
pub fn check_one_value_each(words: &[OsString]) -> Result<()> {
    let mut before = std::env::args_os().rev().skip(words.len());
    let (Some(value), Some(flag), Some(first)) = (before.next(), before.next(), words.first()) else {
        return Ok(());
    };
    let (flag, fix) = match flag.to_str() {
        Some(flag @ "--input") => (flag, "Repeat --input for each path, or name their folder"),
        Some(flag @ "--collect") => (flag, "Put a pattern in quotes, and repeat --collect for each"),
        _ => return Ok(()),
    };
    if words.iter().any(|word| word == "--") {
        let [value, first] = [value, first.clone()].map(|word| words::quoted(&word.into()));
        bail!(BadUsage(format!(
            "{flag} takes one value, so {first} would be run as the script; the shell may have expanded a wildcard. \
             {fix}. If it is the script, write {flag}={value}"
        )));
    }
    Ok(())
}

/// Sends a staged job's inputs, unless that has been done.
pub fn upload(connection: &Connection, submission: &mut Submission) -> Result<()> {
    let Launch { folder, staging, .. } = &mut submission.launch;
    let Some(staging) = staging.as_mut().filter(|it| !it.paths.is_empty() && !it.has_inputs()) else {
        return Ok(());
    };
    let stored: Vec<_> =
        staging.paths.iter().filter_map(|it| in_workspace(it.as_path())).map(String::from).collect();
    if !stored.is_empty() {
        let parcel = Transfer::new(connection).persist(|client| client.workspace_inputs(stored.clone()));
        staging.inputs = Some(parcel.context("cannot take the inputs, so no job was submitted")?);
        return Ok(());
    }
    let selection = dandori_files::inputs(folder.as_path(), &staging.paths)?;
    selection.notes().iter().for_each(|note| warn(words::safe(note)));
    let sent = dandori_files::send(&Transfer::new(connection), &selection, Purpose::Inputs);
    staging.inputs = Some(sent.context("cannot send the inputs, so no job was submitted")?);
    Ok(())
}

fn in_workspace(input: &Path) -> Option<&str> {
    input.to_str()?.strip_prefix(INPUT_PREFIX)
}

/// The inputs so far.
struct Sent<'a> {
    folder: &'a Path,
    paths: Vec<OsText>,
    arrivals: Vec<PathBuf>,
    /// Where the data sets and objects arrive.
    fetched: Vec<PathBuf>,
}

impl Sent<'_> {
    /// Returns its path in the scratch folder.
    fn add(&mut self, path: &Path) -> Result<PathBuf> {
        let arrival = arrival(self.folder, path)?;
        self.paths.push(path.to_owned().into());
        self.arrivals.push(arrival.clone());
        Ok(arrival)
    }

    fn add_from_workspace(&mut self, input: &Path, path: &str) -> Result<()> {
        let path = path.parse::<Place>().map_err(|invalid| BadUsage(invalid.0))?;
        self.paths.push(input.to_owned().into());
        self.arrivals.push(path.name().into());
        Ok(())
    }

    /// Refuses a source that would arrive in the place of something that is sent.
    fn make_room_for(&mut self, sources: &[String], fetched: Vec<PathBuf>) -> Result<()> {
        for (source, name) in sources.iter().zip(&fetched) {
            let is_in_folder = |arrival: &Path| {
                arrival == Path::new("") && self.folder.join(name).symlink_metadata().is_ok()
            };
            if let Some(place) = self.arrivals.iter().position(|it| it.starts_with(name) || is_in_folder(it))
            {
                let (source, path) = (words::safe(source), words::quoted(&self.paths[place]));
                bail!(BadUsage(format!(
                    "{source} and --input {path} would both bring {name:?}; name only one of them"
                )));
            }
        }
        self.fetched = fetched;
        Ok(())
    }

    fn check_one_source(&self) -> Result<()> {
        let is_local = |path: &&OsText| in_workspace(path.as_path()).is_none();
        match self.paths.iter().find(is_local) {
            Some(local) if !self.paths.iter().all(|path| is_local(&path)) => bail!(BadUsage(format!(
                "a job's inputs are all from the workspace, or all from here; first `dandori workspace put {}`",
                words::quoted(local)
            ))),
            _ => Ok(()),
        }
    }

    /// As [`Self::add`], unless an input already provides this path in the scratch folder.
    fn provide(&mut self, path: &Path) -> Result<PathBuf> {
        if self.covers(path) { Ok(path.into()) } else { self.add(path) }
    }

    fn covers(&self, path: &Path) -> bool {
        inside(path).is_some_and(|path| {
            self.arrivals.iter().chain(&self.fetched).any(|arrival| path.starts_with(arrival))
        })
    }

    /// Whether an input may provide this path, for some job, task and attempt.
    fn may_cover(&self, path: &OsText) -> bool {
        let pattern = Numbers::default().fill(&[Patterns::escape(&path.lossy())]);
        Patterns::new(&pattern, None).is_ok_and(|pattern| {
            self.arrivals
                .iter()
                .chain(&self.fetched)
                .any(|arrival| pattern.may_match_within(arrival.as_os_str().as_encoded_bytes()))
        })
    }

    /// The first [`Self::mistake`] in the first lines, by themselves or in the words that they become part of.
    fn mistake_in_lines(&self, lines: &OsText, program: &Program, collect: &[String]) -> Option<String> {
        let words = program.words();
        let forms: Vec<_> = words.iter().map(OsText::lossy).filter(|word| word.contains("{}")).collect();
        lines.0.split(|&byte| byte == b'\n').take(LINES_CHECKED).find_map(|line| {
            let line = OsText(line.into());
            let results = Patterns::new(collect, Some(&line)).ok()?;
            let filled = forms.iter().map(|form| PathBuf::from(form.replace("{}", &line.lossy())));
            let mut files =
                filled.chain([line.as_path().to_owned()]).filter(|path| self.folder.join(path).is_file());
            let mistake = files.find_map(|file| self.mistake(&file, &results))?;
            Some(format!("through --each-line, {mistake}. Other lines may need the same"))
        })
    }

    /// What is wrong with a word of the job that names a file here.
    fn mistake(&self, named: &Path, results: &Patterns) -> Option<String> {
        let shown = words::quoted(&named.to_owned().into());
        match inside(named) {
            Some(path) if self.covers(&path) || results.matches(path.as_os_str().as_encoded_bytes()) => None,
            Some(_) => Some(format!(
                "the job names {shown}, which is not sent; if it reads that, add --input {shown}"
            )),
            None => {
                let place = self.paths.iter().position(|path| named.starts_with(path.as_path()))?;
                let rest = named.strip_prefix(self.paths[place].as_path()).ok()?;
                let there = words::quoted(
                    &self.arrivals[place].components().chain(rest.components()).collect::<PathBuf>().into(),
                );
                Some(format!("the job names {shown}, which arrives as {there}; write that in its place"))
            }
        }
    }
}

/// Without its `./`, if it stays inside the folder.
fn inside(path: &Path) -> Option<PathBuf> {
    let names = path.components().filter(|part| *part != Component::CurDir);
    names.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

fn check_form(input: &Path, has_lines: bool) -> Result<()> {
    if has_lines && input.to_string_lossy().contains("{}") {
        bail!(BadUsage(
            "every task gets the same inputs, so {} is not replaced in --input; name their folder".into()
        ));
    }
    Ok(())
}

/// What its user may have expected of an input that does not exist.
fn why_missing(folder: &Path, input: &Path, is_deferred: bool) -> Option<&'static str> {
    if folder.join(input).try_exists().unwrap_or(true) {
        None
    } else if input.to_string_lossy().contains(['*', '?', '[']) {
        Some("--input takes paths, not patterns; name the folder, or repeat --input for each file")
    } else {
        is_deferred.then_some(
            "Inputs are sent at the submit, not when the job starts; if another job makes this one, \
             `dandori wait` for that and `dandori get` its files first",
        )
    }
}

/// A program with a relative path is the submitter's own. Any other is the node's.
fn send_program(launch: &mut Launch, sent: &mut Sent<'_>, has_lines: bool) -> Result<()> {
    let Program::Command(words) = &mut launch.program else { return Ok(()) };
    let Some(program) = words.first_mut() else { return Ok(()) };
    if !program.0.contains(&b'/')
        || program.0.starts_with(b"/")
        || (has_lines && program.lossy().contains("{}"))
    {
        return Ok(());
    }
    let path = program.as_path();
    let arrival = sent
        .provide(path)
        .context("a staged job's program is sent with it, unless it is in the node's PATH")?;
    if arrival != path {
        *program = Path::new(".").join(arrival).into();
    }
    Ok(())
}

fn send_stdin(launch: &mut Launch, sent: &mut Sent<'_>) -> Result<()> {
    let Input::File(file) = &mut launch.stdin else { return Ok(()) };
    let path = file.as_path();
    if file.0.contains(&b'%') && path.is_relative() && !sent.may_cover(file) {
        bail!(BadUsage(format!(
            "--stdin {} may differ from task to task, so it is not sent by itself; send the files, or their \
             folder, with --input",
            words::quoted(file)
        )));
    }
    // A path with a pattern differs from task to task, and a device is the node's own.
    if file.0.contains(&b'%') || path.starts_with("/dev") {
        return Ok(());
    }
    if sent.folder.join(path).is_dir() {
        bail!("cannot use {} as --stdin: it is a folder", words::quoted(file));
    }
    *file = sent.provide(path).context("a staged job's --stdin is sent with it")?.into();
    Ok(())
}

/// A stream that goes to a file in the scratch folder comes back.
fn pattern_of_output(output: &Output, is_slurms: bool) -> Option<String> {
    let Output::File(path) = output else { return None };
    let pattern = path.as_path().is_relative().then(|| Patterns::escape(&path.lossy()))?;
    Some(if is_slurms { with_wildcards(&pattern) } else { pattern })
}

/// In the place of Slurm's patterns, such as `%x` and `%3a`.
fn with_wildcards(pattern: &str) -> String {
    let one = |part: &str| {
        let mut pieces = part.split('%');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |done, piece| {
            match piece.trim_start_matches(|c: char| c.is_ascii_digit()).split_at_checked(1) {
                Some(("A" | "a" | "b" | "J" | "j" | "n" | "r" | "t", rest)) => format!("{done}[0-9]*{rest}"),
                Some(("N" | "s" | "u" | "x", rest)) => format!("{done}?*{rest}"),
                _ => format!("{done}%%{piece}"),
            }
        })
    };
    pattern.split("%%").map(one).collect::<Vec<_>>().join("%%")
}
