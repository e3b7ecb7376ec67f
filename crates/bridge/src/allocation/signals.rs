//! How an agent learns that the system is ending its job.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dandori_batch::Allocation;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGUSR1, SIGUSR2};

/// Readable when one has come.
pub struct Signals {
    bell: UnixStream,
    notice: Arc<AtomicBool>,
    forewarning: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct Heard {
    pub notice: bool,
    /// Slurm sends CONT to all processes before it sends TERM to any.
    pub forewarning: bool,
}

impl Signals {
    pub fn watch(allocation: &Allocation) -> io::Result<Self> {
        let (bell, clapper) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let signals = Self { bell, notice: Arc::default(), forewarning: Arc::default() };
        let notices = allocation.notices().iter().map(|signal| signal.as_raw()).chain([SIGHUP, SIGINT]);
        for (signal, flag) in notices.map(|it| (it, &signals.notice)).chain([(SIGCONT, &signals.forewarning)])
        {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
            signal_hook::low_level::pipe::register(signal, clapper.try_clone()?)?;
        }
        // `scancel --full --signal` is meant for the program.
        for signal in allocation.harmless().iter().map(|signal| signal.as_raw()).chain([SIGUSR1, SIGUSR2]) {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        Ok(signals)
    }

    pub fn take(&self) -> Heard {
        if (&self.bell).read(&mut [0; 64]).is_err() {
            return Heard::default();
        }
        let [notice, forewarning] =
            [&self.notice, &self.forewarning].map(|it| it.swap(false, Ordering::SeqCst));
        Heard { notice, forewarning }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
