//! What stands between a keeper or a step and a job's program: the sandbox of a virtual cluster, and the tracer.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use dandori_model::Size;

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__within";
/// Each counts unless it is empty. This one is the folder to record calls in.
pub const TRACE: &str = "DANDORI_TRACE";
pub const ISOLATE: &str = "DANDORI_ISOLATE";
/// Set inside the sandbox.
pub const ISOLATED: &str = "DANDORI_ISOLATED";

const TRACE_SIZE: &str = "DANDORI_TRACE_SIZE";
const USUAL_TRACE_SIZE: Size = Size::mib(256);
/// Bubblewrap would die of these before the program has had its chance to handle them.
const SIGNALS: [i32; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

fn told(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn binary() -> OsString {
    told("DANDORI_BINARY").unwrap_or_else(|| "dandori".into())
}

/// The words that a step's command needs before its own.
pub fn prefix() -> Vec<OsString> {
    told(TRACE).or(told(ISOLATE)).map(|_| vec![binary(), ARGUMENT.into()]).unwrap_or_default()
}

/// `__within PROGRAM ARGUMENT...`
pub fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let Some((program, arguments)) = words.split_first() else { return ExitCode::FAILURE };
    // Where there is no bubblewrap, or the machine lets it make no namespace, the program runs as any job's does.
    let works = || {
        sandbox().arg("true").stdin(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
    };
    if told(ISOLATE).is_some() && works() {
        let mut command = sandbox();
        command.arg(binary()).arg(ARGUMENT).args(&words).env(ISOLATE, "").env(ISOLATED, "1");
        command.envs(own_temporary().map(|folder| ("TMPDIR", folder)));
        treat_signals(libc::SIG_IGN);
        return fail("bwrap".as_ref(), &command.exec());
    }
    if told(ISOLATED).is_some() {
        treat_signals(libc::SIG_DFL);
    }
    if let Some(folder) = told(TRACE) {
        let limit = env::var(TRACE_SIZE).ok().and_then(|size| size.parse().ok());
        return dandori_record::run(folder.as_ref(), limit.unwrap_or(USUAL_TRACE_SIZE), &words);
    }
    fail(program, &Command::new(program).args(arguments).exec())
}

fn fail(program: &OsStr, error: &io::Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: cannot run {program:?}: {error}");
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn treat_signals(how: libc::sighandler_t) {
    for signal in SIGNALS {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(signal, how) };
    }
}

/// Each sandbox numbers its processes from 1, and MPI names its files after those numbers.
fn own_temporary() -> Option<PathBuf> {
    let folder = Path::new(&told("DANDORI_PRIVATE")?).join("tmp");
    let own = folder.join(std::process::id().to_string());
    (told("TMPDIR")? == folder && std::fs::create_dir_all(&own).is_ok()).then_some(own)
}

fn sandbox() -> Command {
    let mut command = Command::new("bwrap");
    command.args([
        "--ro-bind",
        "/",
        "/",
        "--dev-bind",
        "/dev",
        "/dev",
        "--tmpfs",
        "/dev/shm",
        "--proc",
        "/proc",
    ]);
    command.args(["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"]);
    let named = ["HOME", "TMPDIR", "DANDORI_PRIVATE"].into_iter().filter_map(told).map(PathBuf::from);
    let writable = named.chain(["/tmp".into(), ".".into()]).map(|folder| ("--bind", folder));
    let images = told(crate::stage::IMAGE).map(|image| ("--ro-bind", PathBuf::from(image)));
    for (how, folder) in writable.chain(images) {
        if let Some(real) = folder.canonicalize().ok().filter(|real| real.parent().is_some()) {
            command.arg(how).args([&real, &real]);
        }
    }
    command.arg("--");
    command
}
