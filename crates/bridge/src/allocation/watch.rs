//! When to look at a file that another process writes: at once if the kernel tells of it, which it does not for
//! another machine's writes, and otherwise after pauses that grow.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// It does nothing where the user may have no more of them.
pub struct Watch(Option<OwnedFd>);

/// One watched file.
pub type Mark = i32;

impl Watch {
    pub fn new() -> Self {
        Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok())
    }

    /// The watch ends when the file is removed.
    pub fn add(&self, path: &Path) -> Option<Mark> {
        inotify::add_watch(self.0.as_ref()?, path, WatchFlags::CLOSE_WRITE).ok()
    }

    /// Readable when [`Self::take`] has something.
    pub fn signal(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// The files that have changed.
    pub fn take(&self) -> Vec<Mark> {
        let Some(watch) = &self.0 else { return Vec::new() };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(watch, &mut buffer);
        std::iter::from_fn(|| events.next().ok().map(|event| event.wd())).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Pace {
    pause: Duration,
    pub next: Instant,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { pause: FIRST_PAUSE, next: now }
    }

    /// Something has happened, and more may soon.
    pub fn quicken(&mut self, now: Instant) {
        *self = Self { pause: FIRST_PAUSE, next: self.next.min(now + FIRST_PAUSE) };
    }

    pub fn looked(&mut self, now: Instant, has_found: bool, longest: Duration) {
        self.pause = if has_found { FIRST_PAUSE } else { (self.pause * 2).min(longest) };
        self.next = now + self.pause;
    }
}
