//! Progress, which only a terminal is shown, and commands that are given a terminal on their node.

mod advice;
mod pty;

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Cluster, Process, eventually};

/// A command with all three streams on a terminal.
struct Terminal {
    process: Process,
    keyboard: File,
    received: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn start(cluster: &Cluster, line: &str) -> Self {
        let keyboard =
            File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&keyboard, []).unwrap(), flags, Mode::empty()).unwrap();
        let process = cluster.spawn_with(line, |command| {
            let copy = || device.try_clone().unwrap();
            command.env("TERM", "xterm").stdin(copy()).stdout(copy()).stderr(copy());
            // Tests that run under `nohup` would hand down its setting.
            let hear_hang_ups = || {
                // SAFETY: the default needs no handler.
                unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
                Ok(())
            };
            // SAFETY: `signal` may be called after a fork.
            unsafe { std::os::unix::process::CommandExt::pre_exec(command, hear_hang_ups) };
        });
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let (mut screen, shared) = (keyboard.try_clone().unwrap(), Arc::clone(&received));
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut piece) {
                shared.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { process, keyboard, received }
    }

    /// What a person would see: of each line, what was written after the cursor last went back to its start.
    fn screen(&self) -> String {
        let text = String::from_utf8_lossy(&self.received.lock().unwrap()).replace("\x1b[K", "");
        text.split("\r\n").flat_map(|line| line.rsplit('\r').next()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn await_text(&self, part: &str) {
        eventually(&format!("{part:?} is shown"), || self.screen(), |screen| screen.contains(part));
    }

    #[track_caller]
    fn ends_showing(mut self, expected: &str) {
        self.process.finish().ok();
        eventually(&format!("only {expected:?} is left"), || self.screen(), |screen| screen == expected);
    }
}

#[test]
fn run_says_why_it_waits_and_then_gets_out_of_the_way() {
    let cluster = Cluster::up(1);
    cluster.submit("--time 1h -- gate first");
    let mut terminal =
        Terminal::start(&cluster, "run -- sh -c 'printf \"Name? \"; read name; echo hello $name'");
    terminal.await_text("is queued, should start in");
    let mut piped = cluster.spawn("run -- true");
    terminal.await_text("It waits for 1 core");
    cluster.open("first");
    terminal.await_text("Name? ");
    terminal.keyboard.write_all(b"you\n").unwrap();
    terminal.ends_showing("Name? you\nhello you\n");
    assert_eq!(piped.finish().ok().stderr, "");
}

#[test]
fn task_counts_never_garble_the_output() {
    let cluster = Cluster::up(1);
    let script = "gate start$DANDORI_TASK; printf half; gate end$DANDORI_TASK; echo \" $DANDORI_TASK\"";
    let run = Terminal::start(&cluster, &format!("run --array 1-2 -- sh -c '{script}'"));
    run.await_text("0/2  1 queued, 1 running");
    cluster.open("start1");
    run.await_text("half");
    // By the time that this shows its progress, `run` has had its turn too.
    let wait = Terminal::start(&cluster, "wait");
    wait.await_text("0/2");
    cluster.open("end1");
    run.await_text("1/2");
    wait.await_text("1/2");
    cluster.open("start2");
    cluster.open("end2");
    run.ends_showing("half 1\nhalf 2\n");
    wait.ends_showing("");
}
