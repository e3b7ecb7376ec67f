//! Our own terminal, while it stands in for one on a node.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use dandori_agent::step::Link;
use dandori_model::OsText;
use dandori_model::steps::{Frame, Start, Window};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::consts::{SIGCONT, SIGWINCH};
use signal_hook::iterator::Signals;

/// The modes to go back to. There is one terminal, and any thread may be the one that ends the process.
static BEFORE: Mutex<Option<Termios>> = Mutex::new(None);

fn before() -> MutexGuard<'static, Option<Termios>> {
    BEFORE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The node's `$SHELL`, which a staged job does not have from here.
pub fn shell() -> [&'static str; 3] {
    ["/bin/sh", "-c", r#"exec "${SHELL:-/bin/sh}""#]
}

pub fn window() -> Window {
    let size = termios::tcgetwinsize(stdin()).or_else(|_| termios::tcgetwinsize(stdout())).ok();
    let size = size.filter(|size| size.ws_row > 0 && size.ws_col > 0);
    size.map_or(Window { rows: 24, columns: 80 }, |size| Window { rows: size.ws_row, columns: size.ws_col })
}

/// For a command that is to have a terminal like ours.
pub fn start(command: Vec<OsText>) -> Start {
    let kind = std::env::var_os("TERM").map(|kind| ("TERM".into(), kind.into()));
    Start { command, variables: kind.into_iter().collect(), window: Some(window()) }
}

/// Until it is dropped, every key goes to the step as it is typed.
pub struct Attached;

pub fn attach(link: &Link) -> Result<Attached> {
    let link = link.clone();
    attach_with(move |window| _ = link.send(Frame::Resize(window)))
}

pub fn attach_with(resize: impl Fn(Window) + Send + 'static) -> Result<Attached> {
    let mut signals = Signals::new([SIGWINCH, SIGCONT]).context("cannot watch the size of the window")?;
    if stdin().is_terminal() {
        *before() = Some(termios::tcgetattr(stdin()).context("cannot read the terminal's modes")?);
    }
    let attached = Attached;
    // Again after a stop, during which the shell will have set its own modes.
    let keep_up = move || {
        if let Some(before) = &*before() {
            let mut modes = before.clone();
            modes.make_raw();
            let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
        resize(window());
    };
    keep_up();
    let watch = move || signals.forever().for_each(|_| keep_up());
    std::thread::Builder::new().spawn(watch).context("cannot start a thread to watch the window")?;
    Ok(attached)
}

pub fn is_raw() -> bool {
    before().is_some()
}

pub fn restore() {
    if let Some(modes) = before().take() {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        restore();
    }
}
