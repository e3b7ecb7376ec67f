//! Runs a command of the site's, for a limited time.

use std::io::{self, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use dandori_model::Span;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::procfs::Recipient;

const KEPT_BYTES: usize = 4096;
const REASON_CHARS: usize = 200;
/// How often to see whether it has exited, where something that it left behind keeps its output open.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub struct SiteCommand {
    text: String,
    timeout: Span,
    /// One that was killed. On a hung disk it lives on, and no other is started beside it.
    overdue: Option<Child>,
}

impl SiteCommand {
    pub fn new(text: String, timeout: Span) -> Self {
        Self { text, timeout, overdue: None }
    }

    /// The error goes on from the command's name: `says: the fan has stopped`.
    pub fn run(&mut self) -> Result<(), String> {
        self.ask().map(drop)
    }

    /// Returns its last line.
    pub fn ask(&mut self) -> Result<Option<String>, String> {
        let mut output = Vec::new();
        match self.finish(&mut output) {
            Ok(Some(status)) if status.success() => Ok(last_line(&output)),
            Ok(Some(status)) => Err(match last_line(&output) {
                Some(line) => format!("says: {line}"),
                None => format!("failed ({status})"),
            }),
            Ok(None) => Err(format!("did not end within {}", self.timeout)),
            Err(error) => Err(format!("cannot be run: {error}")),
        }
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<Option<ExitStatus>> {
        if self.overdue.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None))) {
            return Ok(None);
        }
        self.overdue = None;
        let (mut reader, writer) = io::pipe()?;
        let mut child = Command::new("/bin/sh")
            .args(["-c", &self.text])
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let (deadline, mut nap) = (Instant::now() + Duration::from(self.timeout), Duration::from_millis(1));
        while Instant::now() < deadline {
            let status = child.try_wait()?;
            let patience = if status.is_some() { Timespec::default() } else { GLANCE };
            match (read_more(&mut reader, patience, output), status) {
                (Some(0) | None, Some(status)) => return Ok(Some(status)),
                (Some(0), None) => {
                    std::thread::sleep(nap);
                    nap = (nap * 2).min(Duration::from_millis(100));
                }
                _ => {}
            }
        }
        Recipient::Group(child.id().cast_signed()).signal(libc::SIGKILL);
        self.overdue = Some(child);
        Ok(None)
    }
}

/// Returns how much came, which is zero at the end, or `None` if nothing was ready.
fn read_more(reader: &mut PipeReader, patience: Timespec, output: &mut Vec<u8>) -> Option<usize> {
    poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&patience)).ok().filter(|&ready| ready > 0)?;
    let mut buffer = [0; KEPT_BYTES];
    let length = reader.read(&mut buffer).ok()?;
    output.extend(&buffer[..length]);
    output.drain(..output.len().saturating_sub(KEPT_BYTES));
    Some(length)
}

fn last_line(output: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(output);
    let line = text.lines().map(|line| line.trim().trim_end_matches('.')).rfind(|line| !line.is_empty())?;
    Some(line.chars().take(REASON_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(text: &str) -> Result<(), String> {
        SiteCommand::new(text.into(), Span::seconds(60)).run()
    }

    #[test]
    fn the_reason_is_the_last_line_of_either_stream() {
        assert_eq!(run("echo trouble"), Ok(()));
        assert_eq!(run("seq 100000; printf 'No\\033fan.\\r\\n\\n' >&2; false"), Err("says: No fan".into()));
        assert_eq!(run("exit 3"), Err("failed (exit status: 3)".into()));
    }

    #[test]
    fn a_command_that_hangs_is_killed() {
        let mut command = SiteCommand::new("sleep 600".into(), Span::millis(50));
        assert_eq!(command.run(), Err("did not end within 50ms".into()));
        assert!(!command.overdue.unwrap().wait().unwrap().success());
    }
}
