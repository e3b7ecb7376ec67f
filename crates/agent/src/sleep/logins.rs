//! Whether anyone is logged in. Some systems keep only `utmp`, and some only systemd's sessions.

use std::fs;

use crate::procfs::Process;

pub fn has_any() -> bool {
    let sessions = fs::read_dir("/run/systemd/sessions").into_iter().flatten().flatten();
    // Beside each is a pipe, which a read would wait on.
    let mut files = sessions.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.any(|file| fs::read_to_string(file.path()).is_ok_and(|it| is_a_persons(&it))) || in_utmp()
}

/// A login screen, a cron job and a user's service manager have sessions too. One that is closing is left by
/// someone who has logged out.
fn is_a_persons(session: &str) -> bool {
    let has = |wanted: &[&str]| session.lines().any(|line| wanted.contains(&line));
    has(&["CLASS=user", "CLASS=user-early", "CLASS=user-light", "CLASS=user-early-light"])
        && !has(&["STATE=closing"])
}

fn in_utmp() -> bool {
    // SAFETY: only the sleeper's thread uses these functions, and each entry is read before the next call.
    unsafe {
        libc::setutxent();
        let mut entries = std::iter::from_fn(|| libc::getutxent().as_ref().map(|it| (it.ut_type, it.ut_pid)));
        let found = entries.any(|(kind, pid)| kind == libc::USER_PROCESS && Process::read(pid).is_some());
        libc::endutxent();
        found
    }
}
