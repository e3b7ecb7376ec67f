//! `run --pty` and `exec --pty`.

use std::fs::File;
use std::io::Write;

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::Terminal;
use crate::support::{Cluster, Signal, eventually, is_alive};

const SHELL: &str = "env PS1=ready: bash --norc";

impl Terminal {
    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// A shell's line editor writes carriage returns of its own, so this looks at all that was received.
    #[track_caller]
    fn await_received(&self, part: &str) {
        let received = || String::from_utf8_lossy(&self.received.lock().unwrap()).into_owned();
        eventually(&format!("{part:?} is received"), received, |text| text.contains(part));
    }

    fn resize(&self, rows: u16, columns: u16) {
        tcsetwinsize(&self.keyboard, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        self.process.signal(Signal::WINCH);
    }
}

fn is_raw(terminal: &File) -> bool {
    !tcgetattr(terminal)
        .unwrap()
        .local_modes
        .intersects(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
}

#[test]
fn a_shell_has_keys_job_control_a_window_and_its_own_exit_status() {
    let cluster = Cluster::up(1);
    let mut shell = Terminal::start(&cluster, &format!("run --pty -- {SHELL}"));
    shell.await_received("ready:");
    assert!(is_raw(&shell.keyboard));

    shell.press("gate stopped\r");
    cluster.await_gate("stopped");
    shell.press("\x1a");
    shell.await_received("Stopped");
    shell.press("kill -9 %1; sh -c 'echo $$ > pid; exec gate interrupted'\r");
    cluster.await_gate("interrupted");
    shell.press("\x03");
    let pid = cluster.read("pid").trim().parse().unwrap();
    eventually("Ctrl-C ends the command", || is_alive(pid), |alive| !alive);

    shell.resize(31, 101);
    shell.press("until [ \"$(stty size)\" = '31 101' ]; do sleep 0.05; done; echo $TERM-$DANDORI_JOB\r");
    shell.await_received("xterm-1");
    shell.press("sleep 600 & exit 7\r");
    shell.process.finish().exits(7);
    assert!(!is_raw(&shell.keyboard));
    assert_eq!(cluster.job(1)["exit_code"], 7);
}

#[test]
fn a_hang_up_cancels_the_job_and_restores_the_terminal() {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"1h\"");
    cluster.start_up("--cpus 1");
    for (id, signal) in [(1, Signal::HUP), (2, Signal::TERM)] {
        let mut shell = Terminal::start(&cluster, &format!("run --pty -- {SHELL}"));
        shell.await_received("ready:");
        shell.process.signal(signal);
        shell.process.finish().exits(130);
        assert!(!is_raw(&shell.keyboard));
        assert_eq!(cluster.job(id)["state"], "cancelled");
    }
}

#[test]
fn a_job_whose_terminal_has_vanished_is_cancelled() {
    let cluster = Cluster::new();
    cluster.start_up("--cpus 1 --node-timeout 5s");
    let mut shell = Terminal::start(&cluster, &format!("run --pty -- {SHELL}"));
    shell.await_received("ready:");
    shell.process.kill();
    cluster.await_state(1, "cancelled");
}

#[test]
fn a_shell_outlasts_its_server_and_can_be_left_without_one() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up("--cpus 2");
    let job = cluster.submit("-- gate end");
    cluster.await_gate("end");
    let mut kept = Terminal::start(&cluster, &format!("run --pty -- {SHELL}"));
    let mut left = Terminal::start(&cluster, &format!("exec --job {job} --pty -- {SHELL}"));
    kept.await_received("ready:");
    left.await_received("ready:");
    up.kill();
    kept.press("echo $((6 * 7)); exit\r");
    let press = || {
        left.press("\x03");
        left.process.is_running()
    };
    eventually("Ctrl-C leaves", press, |is_running| !is_running);
    left.process.finish().exits(130);
    assert!(!is_raw(&left.keyboard));
    cluster.start_up("--cpus 2");
    kept.await_received("42");
    kept.process.finish().ok();
}

#[test]
fn with_no_command_it_is_the_users_shell_even_on_a_pipe_and_staged() {
    let cluster = Cluster::up(1);
    cluster.write("in.txt", "staged\n");
    let typed = "echo 'test -t 0 && echo $0-$(cat in.txt) > out.txt'";
    let run = "dandori run --pty --env SHELL=/bin/dash --input in.txt --collect out.txt";
    cluster.shell(&format!("{typed} | {run}")).ok();
    assert_eq!(cluster.read("out.txt"), "/bin/dash-staged\n");
}

#[test]
fn all_output_arrives_and_the_job_ends_as_its_program_did() {
    let cluster = Cluster::up(1);
    let expected: String = (1..=30_000).map(|number| format!("{number}\r\n")).collect();
    assert!(cluster.dandori("run --pty -- seq 30000").ok().text() == expected);
    cluster.dandori("run --pty -- sh -c 'kill -USR1 $$'").exits(138);
    assert_eq!(cluster.job(2)["cause"], "signal");
    cluster.dandori("run --pty -- /no/such/program").exits(127).says("/no/such/program");
    cluster.dandori("run --pty --array 1-2 -- true").fails(2, "--array");
    cluster.dandori("run").fails(2, "COMMAND");
}

#[test]
fn srun_gives_a_shell_a_terminal_and_leaves_the_cores_to_its_steps() {
    let cluster = Cluster::up(1);
    let mut shell = Terminal::start(&cluster, &format!("__srun --pty {SHELL}"));
    shell.await_received("ready:");
    shell.press("srun -i none gate interrupted\r");
    cluster.await_gate("interrupted");
    shell.press("\x03");
    shell.await_received("task 0: Interrupt");
    shell.resize(31, 101);
    shell.press("until [ \"$(stty size)\" = '31 101' ]; do sleep 0.05; done; exit 7\r");
    shell.process.finish().exits(7);
    assert!(!is_raw(&shell.keyboard));
}
