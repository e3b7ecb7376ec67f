//! Measuring a link.
//!
//! A probe has a plain connection of its own to the overlay's port, and a short-lived thread at each end, so that it
//! times the network and neither the ciphers nor other messages. It begins with a ticket, which was given inside the
//! overlay and is good once. Then come fixed rounds of zeros, as far as the prober likes.
//!
//! On a busy machine most of a round trip is spent waiting for a core. The kernel counts that time, so each end
//! takes off its own: the answer to a round is the microseconds that the receiver waited.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use dandori_model::net::{Link, PROBE};
use tokio::sync::oneshot;

use crate::message::Ticket;

#[derive(Clone, Copy, PartialEq)]
struct Rounds {
    bytes: usize,
    count: usize,
}

const PINGS: Rounds = Rounds { bytes: 1, count: 6 };
/// A rate limiter lets a short burst through at full speed, so the time of [`PROBE`] is scaled from a longer one.
const TRAINS: Rounds = Rounds { bytes: 256 << 10, count: 3 };
const LOADS: Rounds = Rounds { bytes: 2 << 20, count: 2 };
/// No load is sent that would take longer.
const LONGEST_LOAD_SECONDS: f32 = 1.0;
/// Lets the receiver get back to sleep before a round, since only a wait that follows its waking is taken off.
const PAUSE: Duration = Duration::from_millis(2);
const SILENCE: Duration = Duration::from_secs(10);
const CONNECT: Duration = Duration::from_secs(3);
const OPEN_TICKETS: usize = 32;

#[derive(Clone, Default)]
pub struct Tickets(Arc<Mutex<VecDeque<Ticket>>>);

impl Tickets {
    pub fn issue(&self) -> Option<Ticket> {
        let mut ticket = Ticket::default();
        getrandom::fill(&mut ticket).ok()?;
        let mut open = self.open();
        open.push_front(ticket);
        open.truncate(OPEN_TICKETS);
        Some(ticket)
    }

    pub fn redeem(&self, ticket: &Ticket) -> bool {
        let mut open = self.open();
        open.iter().position(|it| it == ticket).and_then(|at| open.remove(at)).is_some()
    }

    fn open(&self) -> MutexGuard<'_, VecDeque<Ticket>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn takes_calls(address: SocketAddr) -> bool {
    matches!(tokio::time::timeout(CONNECT, tokio::net::TcpStream::connect(address)).await, Ok(Ok(_)))
}

pub async fn measure(address: SocketAddr, ticket: Ticket, with_rate: bool) -> Option<Link> {
    let (reply, link) = oneshot::channel();
    detach(move || _ = reply.send(send(address, ticket, with_rate))).ok()?;
    link.await.ok()?.inspect_err(|error| log::debug!("cannot measure the link to {address}: {error}")).ok()
}

/// For a connection that begins with a good ticket.
pub fn serve(stream: tokio::net::TcpStream) -> io::Result<()> {
    let stream = stream.into_std()?;
    detach(move || _ = receive(stream))
}

fn detach(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("probe".into()).spawn(work).map(drop)
}

/// The seconds of a round.
struct Timing {
    /// The least, since others' work only ever adds time.
    elapsed: f32,
    /// The median, since a wait in the middle of a round takes off too much.
    without_waits: f32,
}

fn send(address: SocketAddr, ticket: Ticket, with_rate: bool) -> io::Result<Link> {
    let mut stream = prepare(TcpStream::connect_timeout(&address, CONNECT)?)?;
    stream.write_all(&ticket)?;
    let (ping, train) = (time(&mut stream, PINGS)?, time(&mut stream, TRAINS)?);
    let sending = |seconds: f32| (seconds - ping.without_waits).max(seconds / 10.0);
    let share = PROBE.0 as f32 / TRAINS.bytes as f32;
    let delay_ms = 1000.0 * (ping.without_waits + share * sending(train.without_waits));
    // A load wakes both ends many times, and the link goes on working while they wait, so nothing is taken off.
    let mut rate = TRAINS.bytes as f32 / sending(train.elapsed);
    if with_rate && LOADS.bytes as f32 / rate < LONGEST_LOAD_SECONDS {
        rate = LOADS.bytes as f32 / sending(time(&mut stream, LOADS)?.elapsed);
    }
    Ok(Link { delay_ms, bytes_per_second: with_rate.then_some(rate) })
}

fn time(stream: &mut TcpStream, rounds: Rounds) -> io::Result<Timing> {
    let (zeros, mut theirs) = (vec![0; rounds.bytes], [0; 4]);
    let (mut least, mut corrected) = (Duration::MAX, Vec::new());
    for _ in 0..rounds.count {
        thread::sleep(PAUSE);
        let (before, started) = (waited(), Instant::now());
        stream.write_all(&zeros)?;
        stream.read_exact(&mut theirs)?;
        let (elapsed, ours) = (started.elapsed(), waited().saturating_sub(before));
        let waits = ours + Duration::from_micros(u32::from_be_bytes(theirs).into());
        least = least.min(elapsed);
        corrected.push(elapsed.saturating_sub(waits));
    }
    corrected.sort();
    let seconds = |time: Duration| time.as_secs_f32().max(1e-6);
    Ok(Timing { elapsed: seconds(least), without_waits: seconds(corrected[rounds.count / 2]) })
}

fn receive(stream: TcpStream) -> io::Result<()> {
    let mut stream = prepare(stream)?;
    stream.read_exact(&mut Ticket::default())?;
    for rounds in [PINGS, TRAINS, LOADS] {
        let mut buffer = vec![0; rounds.bytes.min(TRAINS.bytes)];
        for _ in 0..rounds.count {
            let before = waited();
            if rounds == TRAINS {
                sleep_until_received(&stream, rounds.bytes);
            }
            (0..rounds.bytes / buffer.len()).try_for_each(|_| stream.read_exact(&mut buffer))?;
            let micros = u32::try_from(waited().saturating_sub(before).as_micros()).unwrap_or(u32::MAX);
            stream.write_all(&micros.to_be_bytes())?;
        }
    }
    Ok(())
}

fn prepare(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE))?;
    stream.set_write_timeout(Some(SILENCE))?;
    Ok(stream)
}

/// A reader that wakes only once waits for a core only after the link has done its part.
fn sleep_until_received(stream: &TcpStream, bytes: usize) {
    let fd = stream.as_raw_fd();
    let wake_at = |bytes: libc::c_int| {
        let length = size_of_val(&bytes) as libc::socklen_t;
        // SAFETY: the socket is open, and the pointer is to an int that outlives the call.
        unsafe {
            libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const bytes).cast(), length)
        };
    };
    wake_at(bytes as libc::c_int);
    let mut wanted = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one `pollfd` that outlives the call.
    unsafe { libc::poll(&raw mut wanted, 1, SILENCE.as_millis() as libc::c_int) };
    // Otherwise a read that has taken a part would never be woken for the rest.
    wake_at(1);
}

/// How long this thread has waited for a core in all. Zero where the kernel does not say.
fn waited() -> Duration {
    let text = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(text.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0))
}
