//! Turns the flags that `submit` and `run` share into a submission.

pub mod app;
pub mod cluster;
mod directives;
pub mod environment;
pub mod haste;
mod inputs;
mod lines;
mod notify;
mod packages;
mod placement;
pub mod prefer;
mod program;
mod sending;
mod staging;

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgGroup, Args, ValueHint};
use dandori_model::checkpoint::Checkpoint;
use dandori_model::cluster::Membership;
use dandori_model::{
    ArraySpec, Dependency, Input, JobId, Launch, Moment, OsText, Output, Program, Request, Size, Span,
    Submission, Tasks, Warning,
};
pub use program::missing_program;
use rustix::fs::Mode;
pub use sending::{is_interruption, send, upload};

use crate::connection::Connection;
use crate::{BadUsage, parse};

const RESOURCES: &str = "What each task needs";
const MANY: &str = "Many tasks";
const WHEN: &str = "When it runs";
const SURROUNDINGS: &str = "Folder, environment and streams";

#[derive(Args)]
#[command(group = ArgGroup::new("many").args(["array", "each_line"]))]
pub struct JobFlags {
    /// A command and its arguments after --, or a script and its arguments, or with --app FIELD=VALUE...
    #[arg(required_unless_present = "app", trailing_var_arg = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
    /// Run an application, by its name or its file. The other flags override what it asks for
    #[arg(long, value_name = "NAME|FILE.toml", conflicts_with = "each_line")]
    app: Option<String>,
    /// A name to find it by [default: the program's]
    #[arg(long, value_parser = parse::job_name)]
    name: Option<String>,
    /// A note. Like the name, it helps to find the past jobs that this one resembles
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Record its calls, for `diagnose`, and what MPI ranks send to each other, by which the next run's are placed
    #[arg(long)]
    trace: bool,

    /// Cores [default: 1]
    #[arg(long, value_name = "N", value_parser = parse::cpus, help_heading = RESOURCES)]
    cpus: Option<u32>,
    /// Memory to reserve, beyond which it is ended, like 512M or 4G [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = parse::memory, help_heading = RESOURCES)]
    memory: Option<Size>,
    /// Time after which it is ended, like 90s, 1h30m or 2d [default: no limit]
    #[arg(long, value_name = "SPAN", help_heading = RESOURCES)]
    time: Option<Span>,
    /// Send a signal this long before the time limit, like USR1@5m
    #[arg(long, value_name = "SIGNAL@SPAN", value_parser = parse::warning, requires = "time", help_heading = RESOURCES)]
    warn: Option<Warning>,
    /// Share the node with no other job
    #[arg(long, help_heading = RESOURCES)]
    exclusive: bool,

    #[command(flatten)]
    placement: placement::Flags,
    #[command(flatten)]
    pub prefer: prefer::PreferFlags,
    /// A task for each index, like 1-100, 0-90:10 or 1,4,9; %10 at the end runs ten at a time
    #[arg(long, value_name = "INDICES", help_heading = MANY)]
    array: Option<ArraySpec>,
    /// A task for each line of a file, or of stdin for -; the line replaces {} in the arguments
    #[arg(long, value_name = "FILE", help_heading = MANY)]
    each_line: Option<PathBuf>,
    /// Run at most this many of the tasks at a time
    #[arg(long, value_name = "N", value_parser = parse::count, requires = "many", help_heading = MANY)]
    max_running: Option<u32>,

    /// Start when these jobs have succeeded, and fail if one does not
    #[arg(long, value_name = "ID", value_delimiter = ',', help_heading = WHEN)]
    after: Vec<JobId>,
    /// Start when these jobs have ended in any way
    #[arg(long, value_name = "ID", value_delimiter = ',', help_heading = WHEN)]
    after_any: Vec<JobId>,
    /// Start no sooner than this, like 2h, 22:00 or 2030-01-31T09:00
    #[arg(long, value_name = "WHEN", value_parser = parse::begin, help_heading = WHEN)]
    begin: Option<Moment>,
    /// Do not start until `dandori release`
    #[arg(long, help_heading = WHEN)]
    hold: bool,
    /// Higher runs first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true, help_heading = WHEN)]
    priority: i32,
    /// Try a task that fails up to this many more times
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = WHEN)]
    retries: u32,
    /// Double a time or memory limit that a task hits, and try it again, up to N times [default: 3]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "3", help_heading = WHEN)]
    retry_with_more: Option<u32>,
    /// Fail, and do not run again, if its node is lost or evicts it
    #[arg(long, help_heading = WHEN)]
    no_requeue: bool,
    /// Let it be moved: on this signal it saves in $DANDORI_CHECKPOINT, and exits with 75 [default: USR1@10m]
    #[arg(long, value_name = "SIGNAL@SPAN", num_args = 0..=1, require_equals = true, default_missing_value = "USR1", value_parser = parse::checkpoint, help_heading = WHEN)]
    checkpoint: Option<Checkpoint>,
    #[command(flatten, next_help_heading = WHEN)]
    haste: haste::HasteFlags,
    #[command(flatten)]
    notify: notify::NotifyFlags,

    #[command(flatten, next_help_heading = SURROUNDINGS)]
    packages: packages::Flags,
    /// Run in this virtual cluster of yours: on its nodes, and with its packages
    #[arg(long, value_name = "NAME", conflicts_with_all = ["reservation", "queue", "project", "packages"], help_heading = SURROUNDINGS)]
    cluster: Option<String>,
    /// Run in this folder [default: the current one]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath, help_heading = SURROUNDINGS)]
    chdir: Option<PathBuf>,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = OsStringValueParser::new().try_map(parse::variable), help_heading = SURROUNDINGS)]
    env: Vec<(OsString, OsString)>,
    /// Read stdin from this file, found from the job's folder
    #[arg(long, value_name = "PATH", help_heading = SURROUNDINGS)]
    stdin: Option<PathBuf>,
    /// Write stdout to this file in place of the log; %j is the job, %a the task and %n the attempt
    #[arg(long, value_name = "PATH", help_heading = SURROUNDINGS)]
    stdout: Option<PathBuf>,
    /// Likewise for stderr
    #[arg(long, value_name = "PATH", help_heading = SURROUNDINGS)]
    stderr: Option<PathBuf>,
    /// Keep no log of stdout and stderr
    #[arg(long, help_heading = SURROUNDINGS)]
    discard_output: bool,
    #[command(flatten)]
    staging: staging::Flags,
    /// `words` did not come from the command line, and name no script.
    #[arg(skip)]
    is_supplied: bool,
}

impl JobFlags {
    pub fn has_command(&self) -> bool {
        !self.words.is_empty() || self.app.is_some()
    }

    /// With this command, if none was given.
    pub fn or_command(mut self, words: Vec<OsString>) -> Self {
        if !self.has_command() {
            (self.words, self.is_supplied) = (words, true);
        }
        self
    }

    pub fn into_submission(self) -> Result<Submission> {
        self.into_submission_with(Connection::open_or_start)
    }

    /// `connect` is used only to fetch an application, or to look into the workspace.
    pub fn into_submission_with(mut self, connect: app::Connect) -> Result<Submission> {
        if self.warn.zip(self.time).is_some_and(|(warning, time)| warning.before >= time) {
            bail!(BadUsage("the span of --warn must be shorter than --time".into()));
        }
        if self.retry_with_more.is_some()
            && let Some(count) = self.words.first().and_then(|word| word.to_str()?.parse::<u32>().ok())
        {
            bail!(BadUsage(format!("for a number of doublings, write --retry-with-more={count}")));
        }
        if !self.is_supplied {
            staging::check_one_value_each(&self.words)?;
        }
        let folder = match &self.chdir {
            Some(folder) => std::path::absolute(folder),
            None => std::env::current_dir(),
        };
        let folder = folder.context("cannot tell which folder this is; change to one that exists")?;
        let mut app = self.app.map(|which| app::fill(&which, &self.words, &folder, connect)).transpose()?;
        if let Some(app) = &mut app {
            self.staging.add(std::mem::take(&mut app.inputs), app.draft.collect.clone());
        }
        let tasks = match (self.array, &self.each_line) {
            (Some(array), _) => {
                Tasks::Array(ArraySpec { max_running: self.max_running.or(array.max_running), ..array })
            }
            (None, Some(file)) => Tasks::Lines { text: lines::read(file)?, max_running: self.max_running },
            (None, None) => Tasks::One,
        };
        let unfiled = if self.discard_output { Output::Discard } else { Output::Keep };
        let output = |file: Option<PathBuf>| file.map_or(unfiled.clone(), |file| Output::File(file.into()));
        let is_plain = !self.staging.is_staged();
        let stated = directives::Stated {
            has_folder: self.chdir.is_some(),
            is_staged: !is_plain,
            variables: self.env.clone(),
        };
        let launch = Launch {
            program: match &app {
                Some(app) => app.draft.program.clone(),
                None if self.is_supplied => {
                    Program::Command(self.words.into_iter().map(Into::into).collect())
                }
                None => program::from_words(self.words, (!is_plain).then_some(&folder))?,
            },
            environment: environment::for_job(
                std::env::vars_os().filter(|_| is_plain),
                (is_plain && self.chdir.is_some()).then_some(&folder),
                self.env,
            ),
            whereabouts: is_plain.then(|| dandori_agent::whereabouts::of(&folder)).flatten(),
            staging: None,
            terminal: false,
            slurm: None,
            origin: None,
            checkpoint: self.checkpoint,
            trace: self.trace,
            packages: self.packages.wish()?,
            cluster: self.cluster.map(Membership::Joins),
            folder: folder.into(),
            umask: Some(umask()),
            stdin: self.stdin.map_or(Input::Empty, |file| Input::File(file.into())),
            stdout: output(self.stdout),
            stderr: output(self.stderr),
            warning: self.warn,
        };
        let after = self.after.into_iter().map(|job| Dependency::on(job.into()));
        let after_any =
            self.after_any.into_iter().map(|job| Dependency { any: true, ..Dependency::on(job.into()) });
        let mut submission = Submission {
            key: Some(random_key()?),
            name: self.name,
            comment: self.comment,
            input_sizes: inputs::sizes(&launch),
            line_sizes: inputs::of_lines(&launch, &tasks),
            launch,
            request: Request {
                cpus: self.cpus,
                memory: self.memory,
                time: self.time,
                exclusive: self.exclusive,
                ..self.placement.request()
            },
            placement: self.placement.placement()?,
            prefer: self.prefer.preferred(connect)?,
            tasks,
            after: after.chain(after_any).collect(),
            priority: self.priority,
            retries: self.retries,
            retry_with_more: self.retry_with_more.unwrap_or(0),
            hold: self.hold,
            begin: self.begin,
            no_requeue: self.no_requeue,
            haste: self.haste.given().unwrap_or_default(),
            form: None,
            notify: self.notify.notify()?,
        };
        match app {
            Some(app) => app.draft.complete(&mut submission, app.has_local_files),
            None => directives::apply(&mut submission, stated, connect)?,
        }
        if let Input::File(input) = &submission.launch.stdin
            && [&submission.launch.stdout, &submission.launch.stderr].contains(&&Output::File(input.clone()))
        {
            bail!(BadUsage(
                "the file of --stdin would be emptied before it is read; write to another".into()
            ));
        }
        self.staging.apply(&mut submission)?;
        submission.check().map_err(|invalid| BadUsage(invalid.0))?;
        if is_plain && !is_deferred(&submission) {
            check_paths(&submission.launch)?;
        }
        Ok(submission)
    }
}

/// A job with this process's umask, that runs in `folder` on a node that sees it, and has nothing else stated.
pub fn plain(program: Program, folder: PathBuf, environment: Vec<OsText>) -> Result<Submission> {
    let whereabouts = dandori_agent::whereabouts::of(&folder);
    let launch =
        Launch { environment, whereabouts, umask: Some(umask()), ..Launch::of(program, folder.into()) };
    Ok(Submission { key: Some(random_key()?), input_sizes: inputs::sizes(&launch), ..Submission::of(launch) })
}

/// What is allowed, but seldom meant.
pub fn likely_mistakes(submission: &Submission) -> Vec<String> {
    let mut mistakes = Vec::new();
    let words = submission.launch.program.words();
    if matches!(submission.tasks, Tasks::Array(_)) && words.iter().any(|word| word.0 == b"{}") {
        mistakes
            .push("{} is replaced only under --each-line; a task finds its index in $DANDORI_TASK".into());
    }
    if submission.retry_with_more > 0
        && submission.prefer.is_none()
        && submission.request.time.is_none()
        && submission.request.memory.is_none()
    {
        mistakes.push("--retry-with-more does nothing without --time or --memory".into());
    }
    if let Some(flag) = misplaced_flag(submission) {
        mistakes.push(format!("{flag} goes to the script; for dandori to read it, put it before the script"));
    }
    let program = words.first().and_then(|program| program.as_path().file_stem()?.to_str());
    if let Some(launcher @ ("mpirun" | "mpiexec")) = program
        && submission.prefer.is_none()
        && submission.request.nodes.or(submission.request.ranks_per_node).is_none()
    {
        mistakes.push(format!(
            "{launcher} is not told of the job's cores, and may take the whole machine; add --nodes 1"
        ));
    }
    mistakes
}

/// One of dandori's flags among a script's arguments, unless dandori was given the like too.
fn misplaced_flag(Submission { launch, request, form, .. }: &Submission) -> Option<&'static str> {
    let (Program::Script { arguments, .. }, None) = (&launch.program, form) else { return None };
    let (has_request, staging) = (*request != Request::default(), launch.staging.as_ref());
    let flags = [
        ("--cpus", has_request),
        ("--memory", has_request),
        ("--time", has_request),
        ("--gpus", request.gpus.is_some()),
        ("--nodes", request.nodes.is_some()),
        ("--stage", staging.is_some()),
        ("--input", staging.is_some_and(|staging| !staging.paths.is_empty() || !staging.sources.is_empty())),
        ("--collect", staging.is_some_and(|staging| staging.collects())),
    ];
    let is_argument = |flag: &str| {
        arguments.iter().any(|it| it.0.split(|&byte| byte == b'=').next() == Some(flag.as_bytes()))
    };
    flags.into_iter().find(|&(flag, is_given)| !is_given && is_argument(flag)).map(|(flag, _)| flag)
}

/// What a deferred job needs may yet be made, by an earlier job or by hand.
pub fn is_deferred(submission: &Submission) -> bool {
    submission.hold || submission.begin.is_some() || !submission.after.is_empty()
}

pub fn check_folder(folder: &Path) -> Result<()> {
    let found =
        folder.metadata().with_context(|| format!("cannot run in the folder {}", folder.display()))?;
    if !found.is_dir() {
        bail!("cannot run in {}: it is not a folder", folder.display());
    }
    Ok(())
}

fn check_paths(launch: &Launch) -> Result<()> {
    let folder = launch.folder.as_path();
    check_folder(folder)?;
    // A path with a pattern differs from task to task.
    if let Input::File(file) = &launch.stdin
        && !file.0.contains(&b'%')
    {
        check_input(&folder.join(file.as_path()))?;
    }
    Ok(())
}

fn check_input(path: &Path) -> Result<()> {
    let found = path.metadata().with_context(|| format!("cannot use {} as --stdin", path.display()))?;
    if found.is_dir() {
        bail!("cannot use {} as --stdin: it is a folder", path.display());
    }
    Ok(())
}

/// The only way to read it is to set it.
fn umask() -> u32 {
    let mask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(mask);
    mask.as_raw_mode()
}

fn random_key() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Reads a whole file, or pipe, unless it is longer than `limit`. Then it returns one byte more.
pub fn read_up_to(source: impl Read, limit: Size) -> std::io::Result<Vec<u8>> {
    let (mut source, mut bytes) = (source.take(limit.0 + 1), Vec::new());
    // Left to itself the buffer doubles, to twice the limit.
    loop {
        let more = source.limit().min((bytes.len() as u64).max(8192));
        bytes.try_reserve_exact(more as usize)?;
        if (&mut source).take(more).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
    }
}

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

fn is_utf16(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff")
}
