//! TCP relays, whose line can be cut or slowed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use crate::wait::TICK;

const COMMIT: &[u8] = b"COMMIT\0";
const SLOW_COMMIT: Duration = Duration::from_millis(300);

/// What the relays of one machine share.
#[derive(Default)]
pub struct Line {
    /// Nothing passes meanwhile, not even a close.
    pub is_cut: AtomicBool,
    /// Whether what a cut held back is dropped with its connection, and not delivered late.
    pub resets: AtomicBool,
    pub delays_commits: AtomicBool,
    /// How many messages have met a cut.
    pub held: AtomicU64,
    pub delayed_commits: AtomicU64,
}

impl Line {
    /// Returns the address that leads to `target` over this line.
    pub fn relay_to(self: &Arc<Self>, target: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, line) = (listener.local_addr()?, self.clone());
        thread::Builder::new().spawn(move || {
            for near in listener.incoming().flatten() {
                // The caller learns from the close that the target is down.
                let _ = line.connect(&near, target);
            }
        })?;
        Ok(address)
    }

    fn connect(self: &Arc<Self>, near: &TcpStream, target: SocketAddr) -> io::Result<()> {
        let far = TcpStream::connect(target)?;
        for (from, to) in [(near, &far), (&far, near)] {
            to.set_nodelay(true)?;
            let (line, from, to) = (self.clone(), from.try_clone()?, to.try_clone()?);
            thread::Builder::new().spawn(move || line.carry(from, to))?;
        }
        Ok(())
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let message = &buffer[..length];
            if self.delays_commits.load(Relaxed) && message.windows(COMMIT.len()).any(|it| it == COMMIT) {
                self.delayed_commits.fetch_add(1, Relaxed);
                thread::sleep(SLOW_COMMIT);
            }
            if !self.survives_cut() || length == 0 || to.write_all(message).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }

    fn survives_cut(&self) -> bool {
        if !self.is_cut.load(Relaxed) {
            return true;
        }
        self.held.fetch_add(1, Relaxed);
        while self.is_cut.load(Relaxed) {
            thread::sleep(TICK);
        }
        !self.resets.load(Relaxed)
    }
}
