//! Puts the machine to sleep when the server says so, unless someone or something wants it.

mod logins;

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::sleep;
use std::time::{Duration, Instant};

use dandori_model::power::{Doze, Lan, Mac, ON_COMMAND, Sleep};
use dandori_model::{Moment, Span};
use rustix::time::{ClockId, clock_gettime};

use crate::inbox::{Event, Post, detach};
use crate::sense::command::SiteCommand;
use crate::sense::is_this_machine;
use crate::survey::meter::Meter;

const USUAL_COMMAND: &str = "systemctl suspend";
const COMMAND_TIMEOUT: Span = Span::seconds(120);
/// Between looks for users and load: a quarter of the idle time, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(15));
/// Over which the load is measured once more, after the order has come.
const LAST_LOOK: Duration = Duration::from_millis(500);
/// Lets the server hear that the machine is going.
const PARTING: Duration = Duration::from_millis(300);
/// How long a command that has succeeded may take to have its effect: the idle time, within these bounds.
const EFFECT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(90));

/// What the owner has set.
#[derive(Debug, Clone)]
pub struct Sleeping {
    /// Without it, the machine sleeps only by an admin's command.
    pub after: Option<Span>,
    pub command: Option<String>,
    /// The cores of outside load above which it is in use.
    pub idle_load: f32,
}

/// News from the sleeper's thread.
pub enum Drowse {
    Hindrance(Option<String>),
    Attempt(Moment, Doze),
}

pub(crate) struct Sleeper {
    pub state: Sleep,
    orders: Sender<Moment>,
}

impl Sleeper {
    /// `folder` is the agent's.
    pub fn start(terms: Sleeping, server_url: &str, folder: PathBuf, post: Post) -> io::Result<Self> {
        let ((orders, inbox), after) = (mpsc::channel(), terms.after.unwrap_or(ON_COMMAND));
        let pause = (Duration::from(after) / 4).clamp(PAUSE.0, PAUSE.1);
        let watch = Watch {
            has_server: terms.command.is_none() && is_this_machine(server_url),
            command: SiteCommand::new(terms.command.clone().unwrap_or(USUAL_COMMAND.into()), COMMAND_TIMEOUT),
            meter: Meter::new(folder, pause),
            terms,
            post,
        };
        detach("sleeper", move || watch.run(&inbox, pause))?;
        Ok(Self { state: Sleep { after, ..Sleep::default() }, orders })
    }

    pub fn obey(&mut self, order: Moment, is_idle: bool) {
        let is_passed_on = is_idle && self.orders.send(order).is_ok();
        let doze = if is_passed_on { Doze::Checking } else { Doze::Declined("it has a task".into()) };
        self.state.attempt = Some((order, doze));
    }

    pub fn hear(&mut self, news: Drowse) {
        match (news, &mut self.state.attempt) {
            (Drowse::Hindrance(hindrance), _) => self.state.hindrance = hindrance,
            (Drowse::Attempt(order, doze), Some(attempt)) if attempt.0 == order => attempt.1 = doze,
            (Drowse::Attempt(..), _) => {}
        }
    }
}

struct Watch {
    terms: Sleeping,
    /// And its owner has named no command, which would show that they mean it.
    has_server: bool,
    command: SiteCommand,
    meter: Meter,
    post: Post,
}

/// How long the machine has been suspended since it started.
fn time_asleep() -> Span {
    let [all, awake] = [ClockId::Boottime, ClockId::Monotonic].map(clock_gettime);
    Span::from_seconds((all.tv_sec - awake.tv_sec) as f64 + (all.tv_nsec - awake.tv_nsec) as f64 / 1e9)
}

impl Watch {
    fn run(mut self, orders: &Receiver<Moment>, pause: Duration) {
        let memory = self.terms.after.map_or(pause, Duration::from);
        let (mut sign, mut told) = (None::<(Instant, &str)>, None);
        // The order whose command has succeeded, with the time asleep before it, and when to stop expecting more.
        let mut going: Option<(Moment, Span, Option<Instant>)> = None;
        loop {
            match orders.recv_timeout(if matches!(going, Some((_, _, Some(_)))) { PAUSE.0 } else { pause }) {
                Err(RecvTimeoutError::Disconnected) => return,
                Ok(order) => {
                    let (before, patience) = (time_asleep(), memory.clamp(EFFECT.0, EFFECT.1));
                    let patience = if self.terms.after.is_some() { patience } else { EFFECT.1 };
                    going = self.go(order).then(|| (order, before, Some(Instant::now() + patience)));
                }
                Err(RecvTimeoutError::Timeout) => match &mut going {
                    Some((order, before, _)) if time_asleep() - *before > Span::millis(500) => {
                        log::info!("the machine has slept, and is back");
                        self.tell(*order, Doze::Back);
                        going = None;
                    }
                    Some((order, _, until @ Some(_))) if *until < Some(Instant::now()) => {
                        *until = None;
                        self.post.send(Event::Drowsed(Drowse::Attempt(*order, Doze::Lingering)));
                    }
                    Some((_, _, Some(_))) => {}
                    _ => {
                        sign = self
                            .hindrance()
                            .map(|it| (Instant::now(), it))
                            .or(sign.filter(|it| it.0.elapsed() < memory));
                        if std::mem::replace(&mut told, sign.map(|it| it.1)) != sign.map(|it| it.1) {
                            self.post.send(Event::Drowsed(Drowse::Hindrance(told.map(Into::into))));
                        }
                    }
                },
            }
        }
    }

    /// The load is that since the last call.
    fn hindrance(&mut self) -> Option<&'static str> {
        let is_busy = self.meter.look().is_none_or(|look| look.used > self.terms.idle_load * look.seconds);
        if self.has_server {
            Some("the server runs on it, and its agent has no --sleep-command")
        } else if logins::has_any() {
            Some("someone is logged in")
        } else {
            is_busy.then_some("other programs are busy")
        }
    }

    /// Says whether the command has succeeded.
    fn go(&mut self, order: Moment) -> bool {
        self.meter.look();
        sleep(LAST_LOOK);
        if let Some(hindrance) = self.hindrance() {
            self.tell(order, Doze::Declined(hindrance.into()));
            return false;
        }
        log::info!("the machine goes to sleep");
        self.tell(order, Doze::Going);
        sleep(PARTING);
        let failure = self.command.run().err();
        failure
            .iter()
            .for_each(|failure| self.tell(order, Doze::Failed(format!("its sleep command {failure}"))));
        failure.is_none()
    }

    fn tell(&self, order: Moment, doze: Doze) {
        self.post.send(Event::Drowsed(Drowse::Attempt(order, doze)));
    }
}

/// Sends its magic packet to this machine's own subnet.
pub fn wake_neighbour(lan: Option<Lan>, mac: Mac) {
    let Some(target) = lan.map(Lan::target) else { return };
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0));
    if let Err(error) =
        socket.and_then(|it| it.set_broadcast(true).and_then(|()| it.send_to(&mac.magic_packet(), target)))
    {
        log::warn!("cannot wake the neighbour {mac}: {error}");
    }
}
