//! What a user asks for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::advice::Preferred;
use crate::apps::Filled;
use crate::checkpoint::Checkpoint;
use crate::cluster::Membership;
use crate::files::Staging;
use crate::notices::Notify;
use crate::origin::Origin;
use crate::packages::Wish;
use crate::slurm::Batch;
use crate::trade::Haste;
use crate::whereabouts::Whereabouts;
use crate::{
    ArraySpec, Blob, Dependency, Gpus, Invalid, Moment, OsText, Placement, Size, Span, limits, refuse,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// Repeating a submission with the same key makes no second job.
    pub key: Option<String>,
    /// Defaults to the program's file name.
    pub name: Option<String>,
    /// Free text. Like the name, it helps to find the past jobs that this one resembles.
    pub comment: Option<String>,
    /// The sizes of the files that the command or script names, by the path as it is written there.
    #[serde(default)]
    pub input_sizes: BTreeMap<String, Size>,
    /// For each of the first lines, the size of the file that it makes of the first argument with `{}`.
    #[serde(default, deserialize_with = "crate::bounded::line_sizes")]
    pub line_sizes: Vec<Option<Size>>,
    pub launch: Launch,
    #[serde(default)]
    pub request: Request,
    #[serde(default)]
    pub placement: Placement,
    /// Has advice fill in what `request` and `placement` leave open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefer: Option<Preferred>,
    #[serde(default)]
    pub tasks: Tasks,
    #[serde(default, deserialize_with = "crate::bounded::dependencies")]
    pub after: Vec<Dependency>,
    /// Higher runs first.
    #[serde(default)]
    pub priority: i32,
    /// How often a failed task is tried again.
    #[serde(default)]
    pub retries: u32,
    /// How often a time or memory limit that a task hits is doubled, and the task tried again.
    #[serde(default)]
    pub retry_with_more: u32,
    #[serde(default)]
    pub hold: bool,
    pub begin: Option<Moment>,
    /// Fail rather than run again when the node is lost, or evicts the task.
    #[serde(default)]
    pub no_requeue: bool,
    #[serde(default, skip_serializing_if = "Haste::is_ordinary")]
    pub haste: Haste,
    /// Set if it was made from an application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Filled>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify: Option<Notify>,
}

/// What is reserved for each task on each of its nodes, and enforced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Request {
    /// If not stated, one for each rank, or else one.
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub time: Option<Span>,
    /// Takes a whole node.
    pub exclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Gpus>,
    /// One, if not stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<u32>,
    /// For MPI. One for each core, if not stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks_per_node: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tasks {
    #[default]
    One,
    Array(ArraySpec),
    /// A task for each line, counted from 1.
    Lines {
        /// The lines, with a line feed between them. None is empty.
        text: OsText,
        max_running: Option<u32>,
    },
}

/// All that a node needs to start the job's tasks. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Launch {
    pub program: Program,
    /// An absolute path.
    pub folder: OsText,
    /// `NAME=VALUE`, each name once. The agent adds the `DANDORI_` variables.
    #[serde(default, deserialize_with = "crate::bounded::variables")]
    pub environment: Vec<OsText>,
    pub umask: Option<u32>,
    #[serde(default)]
    pub stdin: Input,
    #[serde(default)]
    pub stdout: Output,
    #[serde(default)]
    pub stderr: Output,
    pub warning: Option<Warning>,
    /// Of `folder`. Only a node that sees that very folder runs the job. Without it, the path is trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whereabouts: Option<Whereabouts>,
    /// Set for a job that runs in a scratch folder on any node, and not in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staging: Option<Staging>,
    /// The program gets a terminal, to which the submitter attaches.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminal: bool,
    /// Set for a job of `sbatch` or `srun`, or of a script with `#SBATCH` lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Box<Batch>>,
    /// Set by a bridge from another server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Origin>>,
    /// Set for a job that can be moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// What it does is recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trace: bool,
    /// Set for a job that runs in a conda environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<Box<Wish>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Membership>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// Run with no shell. The first word is looked up in the job's `PATH`.
    Command(#[serde(deserialize_with = "crate::bounded::arguments")] Vec<OsText>),
    /// Run by its `#!` line, or else by `/bin/sh`.
    Script {
        path: OsText,
        text: Blob,
        #[serde(deserialize_with = "crate::bounded::arguments")]
        arguments: Vec<OsText>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    #[default]
    Empty,
    /// A path on the node, from the job's folder, with the patterns of an output path.
    File(OsText),
    /// What the submitter sends to the job's input route.
    Forwarded,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// Kept by the server, for `logs`.
    #[default]
    Keep,
    Discard,
    /// A path on the node, from the job's folder. `%j` is the job id, `%a` the task index, `%n` the attempt
    /// and `%%` a percent sign. Missing folders are made.
    File(OsText),
}

/// A signal that the job gets shortly before its time limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    /// By Linux's numbers.
    pub signal: i32,
    pub before: Span,
}

impl Program {
    /// Its file's name, made fit to name a job.
    pub fn name(&self) -> String {
        let path = match self {
            Self::Command(words) => words.first().map(OsText::lossy).unwrap_or_default(),
            Self::Script { path, .. } => path.lossy(),
        };
        let file = path.rsplit('/').find(|part| !part.is_empty()).unwrap_or("job");
        file.chars().map(|c| if c.is_control() { '?' } else { c }).take(limits::NAME_BYTES / 4).collect()
    }

    /// The command line as the user gave it.
    pub fn words(&self) -> Vec<OsText> {
        match self {
            Self::Command(words) => words.clone(),
            Self::Script { path, arguments, .. } => [path].into_iter().chain(arguments).cloned().collect(),
        }
    }
}

impl Request {
    pub fn cores(&self) -> u32 {
        self.cpus.or(self.ranks_per_node).unwrap_or(1)
    }

    pub fn node_count(&self) -> u32 {
        self.nodes.unwrap_or(1)
    }

    /// The GPUs that it takes all or part of on each node.
    pub fn devices(&self) -> u32 {
        self.gpus.map_or(0, Gpus::devices)
    }

    /// Whether it is told its nodes and ranks, as MPI needs.
    pub fn is_parallel(&self) -> bool {
        self.nodes.is_some() || self.ranks_per_node.is_some()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if !(1..=limits::NODES).contains(&self.node_count()) {
            refuse!("--nodes must be from 1 to {}", limits::NODES);
        }
        if self.ranks_per_node.is_some_and(|ranks| !(1..=limits::CPUS).contains(&ranks)) {
            refuse!("--ranks-per-node must be from 1 to {}", limits::CPUS);
        }
        if !(1..=limits::CPUS).contains(&self.cores()) {
            refuse!("--cpus must be from 1 to {}", limits::CPUS);
        }
        if self.memory.is_some_and(|memory| !(Size::mib(1)..=limits::MEMORY).contains(&memory)) {
            refuse!("--memory must be from 1M to {}; leave it out for no limit", limits::MEMORY);
        }
        if self.time.is_some_and(|time| time == Span::ZERO || time > limits::SPAN) {
            refuse!("--time must be above zero and at most {}; leave it out for no limit", limits::SPAN);
        }
        Ok(())
    }
}

impl Submission {
    /// One task, with nothing stated.
    pub fn of(launch: Launch) -> Self {
        Self {
            key: None,
            name: None,
            comment: None,
            input_sizes: BTreeMap::new(),
            line_sizes: Vec::new(),
            launch,
            request: Request::default(),
            placement: Placement::default(),
            prefer: None,
            tasks: Tasks::One,
            after: Vec::new(),
            priority: 0,
            retries: 0,
            retry_with_more: 0,
            hold: false,
            begin: None,
            no_requeue: false,
            haste: Haste::Ordinary,
            form: None,
            notify: None,
        }
    }

    /// Refuses what is malformed or over a limit. Whether any node could run it is the server's question.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.key.as_ref().is_some_and(|key| key.len() > limits::KEY_BYTES || key.contains('\0')) {
            refuse!("a submission's key is text of at most {} bytes", limits::KEY_BYTES);
        }
        self.name.as_deref().map_or(Ok(()), Self::check_name)?;
        Self::check_retries(self.retries)?;
        if self.comment.as_ref().is_some_and(|comment| comment.len() > limits::COMMENT_BYTES) {
            refuse!("a comment is at most {} bytes", limits::COMMENT_BYTES);
        }
        if self.input_sizes.len() > limits::INPUT_SIZES
            || self.input_sizes.keys().any(|path| path.len() >= limits::PATH_BYTES)
        {
            refuse!(
                "input_sizes holds at most {} paths, each under {} bytes",
                limits::INPUT_SIZES,
                limits::PATH_BYTES
            );
        }
        if self.retry_with_more > limits::DOUBLINGS {
            refuse!("--retry-with-more is at most {}", limits::DOUBLINGS);
        }
        if self.after.len() > limits::DEPENDENCIES {
            refuse!("{}", crate::bounded::too_many_dependencies());
        }
        if self.after.iter().filter(|dependency| dependency.or).count() > limits::ALTERNATIVES {
            refuse!("a job waits for one of at most {} others; name fewer", limits::ALTERNATIVES);
        }
        if self.launch.stdin == Input::Forwarded && self.tasks != Tasks::One {
            refuse!("input cannot be forwarded to an array; use --stdin with a file");
        }
        if self.launch.checkpoint.is_some() && self.no_requeue {
            refuse!("a job with --checkpoint is moved by running it again; drop --no-requeue");
        }
        if self.launch.checkpoint.is_some() && self.launch.terminal {
            refuse!("a job with a terminal cannot be moved; drop --checkpoint");
        }
        self.check_membership()?;
        self.form.as_ref().map_or(Ok(()), Filled::check)?;
        self.request.check()?;
        self.placement.check()?;
        self.tasks.check()?;
        self.launch.check()
    }

    fn check_membership(&self) -> Result<(), Invalid> {
        let Some(membership) = &self.launch.cluster else { return Ok(()) };
        if self.launch.checkpoint.is_some() || !self.haste.is_ordinary() {
            refuse!(
                "a job in a virtual cluster is not moved or traded; drop --checkpoint, --urgent and --flexible"
            );
        }
        let Request { exclusive, time, nodes, .. } = self.request;
        let is_whole = exclusive && time.is_some() && nodes.is_some() && self.tasks == Tasks::One;
        match membership {
            Membership::Joins(name) => crate::check_word(name),
            Membership::Holds if is_whole && self.no_requeue && self.retries + self.retry_with_more == 0 => {
                crate::check_word(self.name.as_deref().unwrap_or_default())
            }
            Membership::Holds => {
                refuse!(
                    "a virtual cluster is one exclusive task with `nodes`, `time` and `no_requeue`, and no retries"
                )
            }
        }
    }

    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if name.is_empty() || name.len() > limits::NAME_BYTES || name.chars().any(char::is_control) {
            refuse!("a name is 1 to {} bytes, with no control characters", limits::NAME_BYTES);
        }
        Ok(())
    }

    pub fn check_retries(retries: u32) -> Result<(), Invalid> {
        if retries > limits::RETRIES {
            refuse!("--retries is at most {}", limits::RETRIES);
        }
        Ok(())
    }

    /// The stated name, or else the application's, or else the program's.
    pub fn name(&self) -> String {
        self.own_name().map_or_else(|| self.launch.program.name(), Into::into)
    }

    /// The stated name, or else the application's.
    pub fn own_name(&self) -> Option<&str> {
        let app = self.form.as_ref().map(|form| form.app.as_str());
        self.name.as_deref().or(app.filter(|&app| app != crate::apps::GENERAL))
    }
}

impl Tasks {
    fn check(&self) -> Result<(), Invalid> {
        let Self::Lines { text, max_running } = self else { return Ok(()) };
        if *max_running == Some(0) {
            refuse!("at least one task must be allowed to run");
        }
        if Size::of(&text.0) > limits::LINES {
            refuse!(
                "the lines take {}, and the limit is {}; split the file",
                Size::of(&text.0),
                limits::LINES
            );
        }
        for (number, line) in (1..).zip(text.0.split(|&byte| byte == b'\n')) {
            if line.is_empty() {
                refuse!("line {number} is empty; leave it out");
            }
            if line.contains(&0) {
                refuse!("line {number} holds a NUL byte, which no argument can; save the file as UTF-8 text");
            }
            if Size::of(line) > limits::LINE {
                refuse!(
                    "line {number} is longer than the limit of {}; pass a file's name instead",
                    limits::LINE
                );
            }
        }
        Ok(())
    }
}

impl Launch {
    /// With no variables, no input, and its output kept.
    pub fn of(program: Program, folder: OsText) -> Self {
        Self {
            program,
            folder,
            environment: Vec::new(),
            umask: None,
            stdin: Input::Empty,
            stdout: Output::Keep,
            stderr: Output::Keep,
            warning: None,
            whereabouts: None,
            staging: None,
            terminal: false,
            slurm: None,
            origin: None,
            checkpoint: None,
            trace: false,
            packages: None,
            cluster: None,
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let words = self.program.words();
        if words.first().is_none_or(|program| program.0.is_empty()) {
            refuse!("there is no command to run; give one after --");
        }
        check_texts("arguments", &words, limits::ARGUMENTS)?;
        check_texts("environment variables", &self.environment, limits::ENVIRONMENT)?;
        if let Program::Script { text, .. } = &self.program
            && Size::of(&text.0) > limits::SCRIPT
        {
            refuse!("a script is at most {}; run it as a command, after --", limits::SCRIPT);
        }
        let unnamed =
            |variable: &&OsText| variable.0.iter().position(|&b| b == b'=').is_none_or(|at| at == 0);
        if let Some(variable) = self.environment.iter().find(unnamed) {
            refuse!("{variable:?} is not a variable; write NAME=VALUE");
        }
        if !self.folder.0.starts_with(b"/") {
            refuse!("the folder {:?} is not an absolute path", self.folder);
        }
        if self.umask.is_some_and(|umask| umask > 0o777) {
            refuse!("a umask is at most 0777");
        }
        if self.warning.is_some_and(|warning| !(1..=64).contains(&warning.signal)) {
            refuse!("a warning signal is a number from 1 to 64");
        }
        self.whereabouts.as_ref().map_or(Ok(()), Whereabouts::check)?;
        self.staging.as_ref().map_or(Ok(()), Staging::check)?;
        self.slurm.as_deref().map_or(Ok(()), Batch::check)?;
        self.origin.as_deref().map_or(Ok(()), Origin::check)?;
        self.checkpoint.as_ref().map_or(Ok(()), Checkpoint::check)?;
        self.packages.as_deref().map_or(Ok(()), Wish::check)?;
        let mut paths = vec![&self.folder];
        if let Input::File(path) = &self.stdin {
            paths.push(path);
        }
        for output in [&self.stdout, &self.stderr] {
            if let Output::File(path) = output {
                paths.push(path);
            }
        }
        if paths.iter().any(|path| !(1..limits::PATH_BYTES).contains(&path.0.len()) || path.0.contains(&0)) {
            refuse!("a path is 1 to {} bytes, with no NUL byte", limits::PATH_BYTES - 1);
        }
        Ok(())
    }
}

fn check_texts(what: &str, texts: &[OsText], limit: Size) -> Result<(), Invalid> {
    let size = Size(texts.iter().map(|text| text.0.len() as u64 + 1).sum());
    if size > limit {
        refuse!("the {what} take {size}, and the limit is {limit}; put the data in a file");
    }
    if texts.iter().any(|text| text.0.contains(&0)) {
        refuse!("the {what} hold a NUL byte, which no program can be given");
    }
    Ok(())
}
