//! Runs a program for a limited time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use dandori_model::Span;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::quote;

/// Of each stream.
const OUTPUT_BYTES: u64 = 16 << 20;
const LONGEST_NAP: Duration = Duration::from_millis(100);

pub struct Failure {
    /// It goes on from the program's name: `says: no such host`.
    pub words: String,
    pub status: Option<i32>,
}

/// The text stays out of the shell's own arguments, which every account can read.
pub fn shell(text: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"eval "unset DANDORI_COMMAND; $DANDORI_COMMAND""#]).env("DANDORI_COMMAND", text);
    command
}

/// Returns its output. That goes to files, so what it leaves running holds nothing up and is not cut off.
pub fn run(command: &mut Command, patience: Span) -> Result<String, Failure> {
    let failure = |words| Failure { words, status: None };
    match finish(command, patience) {
        Err(error) => Err(failure(format!("cannot be run: {error}"))),
        Ok(None) => Err(failure(format!("did not end within {patience}"))),
        Ok(Some((status, [stdout, _]))) if status.success() => Ok(stdout),
        Ok(Some((status, [_, stderr]))) => {
            let said = stderr.lines().map(str::trim).rfind(|line| !line.is_empty() && !echoes(command, line));
            let words = said.map_or(format!("failed ({status})"), |it| format!("says: {}", quote(it)));
            Err(Failure { words, status: status.code() })
        }
    }
}

/// A shell repeats its command under `set -x`, and bash does so after a mistake in it.
fn echoes(command: &Command, line: &str) -> bool {
    let text = command.get_envs().find(|it| it.0 == "DANDORI_COMMAND").and_then(|it| it.1?.to_str());
    let is_quoted = |own: &str| line.ends_with(&format!("{own}'"));
    line.starts_with('+')
        || text.is_some_and(|text| text.lines().filter(|it| !it.trim().is_empty()).any(is_quoted))
}

pub fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

fn finish(command: &mut Command, patience: Span) -> io::Result<Option<(ExitStatus, [String; 2])>> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.current_dir("/").process_group(0).stdin(Stdio::null());
    let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let (deadline, mut nap) = (Instant::now() + patience.into(), Duration::from_millis(1));
    let is_flooded =
        || [&stdout, &stderr].iter().any(|file| file.metadata().is_ok_and(|it| it.len() > OUTPUT_BYTES));
    while Instant::now() < deadline && !is_flooded() {
        if let Some(status) = child.try_wait()?.filter(|_| !is_flooded()) {
            return Ok(Some((status, [text(&stdout)?, text(&stderr)?])));
        }
        std::thread::sleep(nap);
        nap = (nap * 2).min(LONGEST_NAP);
    }
    if child.try_wait()?.is_none() {
        kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
        child.wait()?;
    }
    if is_flooded() { Err(io::Error::other("it prints more than 16M")) } else { Ok(None) }
}

fn text(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(text: &str, patience: Span) -> Result<String, String> {
        run(&mut shell(text), patience).map_err(|failure| failure.words)
    }

    #[test]
    fn a_command_is_not_among_its_shells_arguments() {
        let said = outcome("cat /proc/$$/cmdline; env # hunter2", Span::seconds(60)).unwrap();
        assert!(said.contains("eval") && !said.contains("hunter2"), "{said}");
    }

    #[test]
    fn a_command_that_fails_hangs_or_floods_says_so() {
        let minute = Span::seconds(60);
        assert_eq!(
            outcome("printf 'a\\nNo\\033room.\\n\\n' >&2; false", minute),
            Err("says: No room".into())
        );
        assert_eq!(outcome("set -x; false hunter2", minute), Err("failed (exit status: 1)".into()));
        assert_eq!(outcome("sleep 600", Span::millis(50)), Err("did not end within 50ms".into()));
        assert_eq!(outcome("yes", minute), Err("cannot be run: it prints more than 16M".into()));
    }
}
