//! From a job's launch to a running program: its arguments, its variables and the file to execute.

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::slurm::{self, Allocation};
use dandori_model::wire::{Assignment, Ending, JobLaunch, Lack};
use dandori_model::{JobId, Launch, OsText, Program};
use rustix::fs::{Access, FileType};

use super::Tools;
use super::setting::{Setting, unfit};
use super::system::Spawner;
use crate::protocol::{Provision, Site};
use crate::spool::{create_private, make_private_folder};
use crate::{procfs, step, whereabouts, within};

/// The tasks of a sweep share one look at their folder for this long.
const FOLDER_TRUSTED: Duration = Duration::from_secs(1);
const SHELL: &CStr = c"/bin/sh";
pub const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";
/// Whatever the submitter's environment says of these is dropped.
const OWN_VARIABLES: [&str; 15] = [
    "DANDORI_ATTEMPT",
    "DANDORI_BINARY",
    "DANDORI_CPUS",
    crate::stage::IMAGE,
    within::ISOLATE,
    "DANDORI_JOB",
    "DANDORI_KEEPER",
    "DANDORI_LINE",
    "DANDORI_NODE",
    "DANDORI_PIN",
    "DANDORI_PROXY",
    "DANDORI_TASK",
    "DANDORI_TOKEN",
    within::TRACE,
    "DANDORI_URL",
];

/// Why a run that was begun has no process.
#[derive(Debug)]
pub struct NotStarted {
    pub problem: String,
    exit_code: Option<i32>,
}

impl NotStarted {
    pub fn because(problem: String) -> Self {
        Self { problem, exit_code: None }
    }
}

impl From<NotStarted> for Ending {
    fn from(NotStarted { problem, exit_code }: NotStarted) -> Self {
        Self::NotStarted { problem, exit_code }
    }
}

/// A job, with all that its tasks have in common worked out once.
pub struct Job {
    pub given: Arc<JobLaunch>,
    pub environment: Vec<CString>,
    pub binary: PathBuf,
    /// The keeper's own folder in the scratch space, if the job needs one. It is made when it is used.
    pub scratch: PathBuf,
    node: String,
    /// It gets Slurm's variables and commands from dandori.
    pub imitates_slurm: bool,
    is_folder_shared: bool,
    folder_checked: Cell<Option<Instant>>,
    script: PathBuf,
    has_written_script: Cell<bool>,
    /// For a script: its interpreter, perhaps an argument, and its path.
    script_words: Vec<CString>,
}

impl Job {
    pub fn prepare(tools: &Tools, given: Arc<JobLaunch>, site: &Site, provision: Provision) -> Self {
        let (launch, id) = (&given.launch, tools.id);
        let running = || format!("/proc/{}/exe", procfs::own_pid()).into();
        let binary = provision.binary.map_or_else(running, |path| path.as_path().to_owned());
        let scratch = provision.scratch.map(|it| it.as_path().join(id.to_string())).unwrap_or_default();
        let script = if tools.is_guest() { scratch.join("script") } else { tools.spool.script(id) };
        let mut script_words = Vec::new();
        if let Program::Script { text, .. } = &launch.program {
            script_words = interpreter(&text.0).unwrap_or_else(|| vec![SHELL.into()]);
            script_words.push(c_text(script.as_os_str().as_bytes()));
        }

        let is_inherited = |it: &&OsText| OWN_VARIABLES.iter().all(|own| value_of(&it.0, own).is_none());
        let is_unstated =
            |it: &&OsText| !states(launch, it.0.split(|&byte| byte == b'=').next().unwrap_or_default());
        let imitates_slurm = launch.slurm.is_some() && !provision.defers_to_slurm;
        let is_of_another_job = |it: &OsText| imitates_slurm && slurm::is_job_variable(&it.0);
        let inherited = launch.environment.iter().filter(|it| is_inherited(it) && !is_of_another_job(it));
        let inherited = inherited.chain(provision.variables.iter().filter(is_unstated));
        let own = [
            variable("DANDORI_BINARY", binary.as_os_str().as_bytes()),
            variable("DANDORI_JOB", given.job.to_string()),
            variable("DANDORI_NODE", &site.node),
            variable("DANDORI_PROXY", site.proxy.as_deref().unwrap_or("none")),
            variable("DANDORI_URL", &site.url),
            c_text(id.marker()),
        ];
        let pin = site.pin.map(|pin| variable("DANDORI_PIN", pin.to_string()));
        Self {
            environment: inherited.map(|variable| c_text(&*variable.0)).chain(own).chain(pin).collect(),
            binary,
            scratch,
            node: site.node.clone(),
            imitates_slurm,
            is_folder_shared: provision.is_folder_shared,
            folder_checked: Cell::new(None),
            script,
            has_written_script: Cell::new(false),
            script_words,
            given,
        }
    }

    pub fn id(&self) -> JobId {
        self.given.job
    }

    pub fn launch(&self) -> &Launch {
        &self.given.launch
    }

    /// Set for a job of Slurm's commands.
    pub fn allocation<'a>(&'a self, assignment: &'a Assignment) -> Option<Allocation<'a>> {
        let facts = self.launch().origin.as_ref().map_or(&self.given.slurm, |origin| &origin.slurm);
        let (batch, facts) = self.launch().slurm.as_deref().zip(facts.as_deref())?;
        let (nodes, place) = match &assignment.gang {
            Some(gang) => {
                (gang.members.iter().map(|it| (it.node.as_str(), it.cpus)).collect(), gang.place as usize)
            }
            None => (vec![(self.node.as_str(), assignment.cpus)], 0),
        };
        Some(Allocation {
            batch,
            facts,
            job: assignment.job,
            task: assignment.task,
            attempt: assignment.attempt,
            user: &self.given.account,
            nodes,
            place,
            memory: assignment.steering.memory,
            gpus: assignment.gpus.as_deref().unwrap_or_default(),
        })
    }

    pub fn states(&self, variable: &str) -> bool {
        states(self.launch(), variable.as_bytes())
    }

    /// The account's own, which outlasts its jobs.
    pub fn cache(&self) -> PathBuf {
        self.scratch.with_file_name(crate::scratch::CACHE)
    }

    /// Sees that a plain job's folder is the one that it was submitted from.
    pub fn check_folder(&self) -> Result<(), Ending> {
        let launch = self.launch();
        let is_fresh = self.folder_checked.get().is_some_and(|at| at.elapsed() < FOLDER_TRUSTED);
        let needs_check = launch.staging.is_none() && !self.is_folder_shared && !is_fresh;
        let Some(submitted) = launch.whereabouts.as_ref().filter(|_| needs_check) else { return Ok(()) };
        whereabouts::check(launch.folder.as_path(), submitted)
            .map_err(|problem| Ending::Unfit { lack: Lack::Folder, problem })?;
        self.folder_checked.set(Some(Instant::now()));
        Ok(())
    }

    /// The script is given to its interpreter and never executed itself, since its disk may be mounted `noexec`.
    pub fn write_script(&self) -> Result<(), Ending> {
        let Program::Script { text, .. } = &self.launch().program else { return Ok(()) };
        if !self.has_written_script.take() || !self.script.exists() {
            let folder = self.script.parent().filter(|&folder| folder == self.scratch);
            let made = folder.map_or(Ok(()), make_private_folder).and_then(|()| create_private(&self.script));
            made.and_then(|mut file| file.write_all(&text.0)).map_err(|error| unfit(&self.script, &error))?;
        }
        self.has_written_script.set(true);
        Ok(())
    }

    /// Starts the task in the current folder, and returns its pid.
    pub fn spawn(
        &self,
        spawner: &Spawner,
        setting: &Setting,
        assignment: &Assignment,
        streams: &[Option<OwnedFd>; 3],
    ) -> Result<i32, NotStarted> {
        let (Program::Command(words) | Program::Script { arguments: words, .. }) = &self.launch().program;
        if let Program::Script { path, text, .. } = &self.launch().program
            && has_crlf_interpreter(&text.0)
        {
            return Err(crlf_problem(path.as_path()));
        }
        let filled = words.iter().map(|word| fill_in(word, assignment.line.as_ref()));
        let words: Vec<CString> = self.script_words.iter().cloned().chain(filled).collect();
        let (name, arguments) =
            words.split_first().ok_or(NotStarted::because("there is no command".into()))?;
        let program = find(name, setting.get("PATH").unwrap_or(DEFAULT_PATH))?;

        let spawn = |program: &CStr, first: &[&CStr]| {
            let words = first.iter().copied().chain(arguments.iter().map(CString::as_c_str));
            spawner.spawn(program, words, setting.environment(), streams)
        };
        if self.launch().terminal {
            let binary = c_text(self.binary.as_os_str().as_bytes());
            return spawn(&binary, &[c"dandori", &c_text(step::ARGUMENT), c"terminal", name]).map_err(
                |error| {
                    NotStarted::because(format!(
                        "cannot start {:?} to give it a terminal: {error}",
                        self.binary
                    ))
                },
            );
        }
        if setting.is_enclosed() {
            let binary = c_text(self.binary.as_os_str().as_bytes());
            let spawned = spawn(&binary, &[c"dandori", &c_text(within::ARGUMENT), name]);
            return spawned.map_err(|error| self.explain(&binary, &error));
        }
        match spawn(&program, &[name]) {
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) && !is_binary(&head(&program)) => {
                spawn(SHELL, &[SHELL, &program]).map_err(|error| self.explain(SHELL, &error))
            }
            spawned => spawned.map_err(|error| self.explain(&program, &error)),
        }
    }

    fn explain(&self, program: &CStr, error: &io::Error) -> NotStarted {
        let (path, is_missing) = (as_path(program), error.kind() == io::ErrorKind::NotFound);
        let role = if self.script_words.is_empty() { "program" } else { "script's interpreter" };
        let mut problem = format!("cannot run the {role} {path:?}: {error}");
        // The kernel says the same of a missing interpreter as of a missing program.
        if is_missing && path.exists() {
            let head = head(program);
            if has_crlf_interpreter(&head) {
                return crlf_problem(path);
            }
            problem = match interpreter(&head).as_deref() {
                Some([missing, ..]) => {
                    format!("the interpreter {:?}, which {path:?} names, is missing", as_path(missing))
                }
                _ => format!("{problem}; it exists, so its loader is missing"),
            };
        }
        NotStarted { problem, exit_code: Some(if is_missing { 127 } else { 126 }) }
    }
}

/// Looks a name up as `execvp` does. A file that cannot be run is the answer only if there is no better one.
fn find(name: &CStr, search_path: &[u8]) -> Result<CString, NotStarted> {
    if name.to_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let mut forbidden = None;
    for folder in search_path.split(|&byte| byte == b':') {
        let candidate =
            c_text([if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes()].concat());
        if rustix::fs::stat(&candidate).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()) {
            if rustix::fs::access(&candidate, Access::EXEC_OK).is_ok() {
                return Ok(candidate);
            }
            forbidden.get_or_insert(candidate);
        }
    }
    forbidden.ok_or_else(|| {
        let path = as_path(name);
        let mut problem = format!("the program {path:?} was not found in PATH");
        if fs::metadata(path).is_ok_and(|file| file.is_file()) {
            problem += &format!("; write ./{} for the one in the job's folder", path.display());
        }
        NotStarted { problem, exit_code: Some(127) }
    })
}

fn interpreter_line(script: &[u8]) -> Option<&[u8]> {
    script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()
}

/// Reads a `#!` line as Linux does: a program, and all the rest as one argument.
fn interpreter(script: &[u8]) -> Option<Vec<CString>> {
    let line = Some(interpreter_line(script)?.trim_ascii()).filter(|line| !line.is_empty())?;
    Some(line.splitn(2, u8::is_ascii_whitespace).map(|word| c_text(word.trim_ascii())).collect())
}

fn has_crlf_interpreter(script: &[u8]) -> bool {
    interpreter_line(script).is_some_and(|line| line.ends_with(b"\r"))
}

fn crlf_problem(script: &Path) -> NotStarted {
    let problem =
        format!("the #! line of {script:?} has a Windows line ending (CRLF); convert it with dos2unix");
    NotStarted { problem, exit_code: Some(126) }
}

/// A shell would only make noise of a program for another architecture.
fn is_binary(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF")
}

fn head(program: &CStr) -> Vec<u8> {
    let mut head = Vec::new();
    File::open(as_path(program)).and_then(|file| file.take(256).read_to_end(&mut head)).ok();
    head
}

fn fill_in(word: &OsText, line: Option<&OsText>) -> CString {
    let (mut filled, mut rest) = (Vec::new(), word.0.as_slice());
    while let Some(line) = line
        && let Some(at) = rest.windows(2).position(|pair| pair == b"{}")
    {
        filled.extend([&rest[..at], &line.0].concat());
        rest = &rest[at + 2..];
    }
    filled.extend(rest);
    c_text(filled)
}

fn states(launch: &Launch, name: &[u8]) -> bool {
    launch.environment.iter().any(|variable| value_of(&variable.0, name).is_some())
}

pub fn value_of(variable: &[u8], name: impl AsRef<[u8]>) -> Option<&[u8]> {
    variable.strip_prefix(name.as_ref())?.strip_prefix(b"=")
}

pub fn variable(name: &str, value: impl AsRef<[u8]>) -> CString {
    c_text([name.as_bytes(), b"=", value.as_ref()].concat())
}

/// Ends at a NUL, as it would for the kernel. Only a script's text can hold one.
pub fn c_text(bytes: impl Into<Vec<u8>>) -> CString {
    CString::new(bytes).unwrap_or_else(|error| {
        let end = error.nul_position();
        c_text(&error.into_vec()[..end])
    })
}

fn as_path(text: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(text.to_bytes()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn braces_are_replaced_once_and_only_with_a_line() {
        assert_eq!(fill_in(&"{}.{}{".into(), Some(&"a{}".into())), c"a{}.a{}{".to_owned());
        assert_eq!(fill_in(&"{}".into(), None), c"{}".to_owned());
    }

    #[test]
    fn an_interpreter_gets_at_most_one_argument() {
        assert_eq!(
            interpreter(b"#! /bin/env \t-S a b \nx").unwrap(),
            [c"/bin/env".into(), c"-S a b".to_owned()]
        );
        assert_eq!(interpreter(b"#!/bin/sh").unwrap(), [SHELL.to_owned()]);
        assert_eq!(interpreter(b"#!\necho"), None);
        assert!(has_crlf_interpreter(b"#!/bin/sh\r\necho") && !has_crlf_interpreter(b"#!/bin/sh\necho\r\n"));
    }

    #[test]
    fn lookup_passes_over_what_cannot_be_run() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["folder", "plain", "right"].map(|name| root.path().join(name));
        fs::create_dir_all(folders[0].join("tool")).unwrap();
        for (folder, mode) in [(&folders[1], 0o644), (&folders[2], 0o755)] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("tool"), "").unwrap();
            fs::set_permissions(folder.join("tool"), PermissionsExt::from_mode(mode)).unwrap();
        }
        let find_in = |count| find(c"tool", std::env::join_paths(&folders[..count]).unwrap().as_bytes());
        assert_eq!(as_path(&find_in(3).unwrap()), folders[2].join("tool"));
        assert_eq!(as_path(&find_in(2).unwrap()), folders[1].join("tool"));
        assert_eq!(find_in(1).unwrap_err().exit_code, Some(127));
    }
}
