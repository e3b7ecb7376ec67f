//! The two requests that tie an agent to its server, each on a thread of its own, and their pace after a failure.

use std::io;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use dandori_client::{Client, Error};
use dandori_model::wire::{Exchange, Reply};
use dandori_model::{Span, limits};

use crate::book::Book;
use crate::inbox::{Event, Post, detach};
use crate::now;
use crate::spool::random;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Unless the server asks for more.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_SPREAD: Span = Span::seconds(600);
/// How long an exchange waits on a silent server. It doubles with each failure, for a server that is only slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);

/// Pauses that grow with each failure. They are drawn at random, so that agents do not all return at one instant.
#[derive(Default)]
pub struct BackOff {
    last: Duration,
    /// As in `Reply::spread`.
    spread: Duration,
}

impl BackOff {
    /// The first is anywhere in the spread, and no later one is below half of it.
    pub fn pause(&mut self) -> Duration {
        let (is_first, chance) = (self.last.is_zero(), fastrand::Rng::with_seed(random()).f64());
        self.last = (self.last * 2).clamp(FIRST_PAUSE.max(self.spread), LONGEST_PAUSE.max(self.spread * 2));
        let shortest = if is_first { FIRST_PAUSE / 2 } else { self.last / 2 };
        shortest + (self.last - shortest).mul_f64(chance)
    }

    pub fn sleep(&mut self) {
        std::thread::sleep(self.pause());
    }

    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }

    pub fn answered(&mut self, reply: &Reply) {
        *self = Self { last: Duration::ZERO, spread: reply.spread.clamp(Span::ZERO, LONGEST_SPREAD).into() };
    }
}

/// The end of a bell request.
pub struct Ring {
    /// Which of the agent's bell threads made it.
    bell: u64,
    /// The server wants an exchange. Otherwise it could not be reached.
    is_answered: bool,
}

pub struct Link {
    client: Client,
    post: Post,
    exchanges: mpsc::Sender<(Exchange, Duration)>,
    /// Wakes the thread numbered `bell`, if there is one.
    listen: Option<mpsc::Sender<()>>,
    bell: u64,
    is_listening: bool,
    back_off: BackOff,
    patience: Duration,
    /// Why the last exchange failed.
    outage: Option<String>,
    /// Since when exchanges have failed.
    pub lost_at: Option<Instant>,
}

impl Link {
    pub fn open(client: &Client, post: &Post) -> io::Result<Self> {
        let (exchanges, to_send) = mpsc::channel();
        let (caller, answers) = (client.clone(), post.clone());
        detach("exchange", move || {
            let make = |(exchange, patience)| caller.with_patience(patience).exchange(&exchange);
            to_send.iter().map(make).all(|answer| answers.send(Event::Answered(answer)));
        })?;
        Ok(Self {
            client: client.with_patience(Duration::from(limits::LONG_POLL) + FIRST_PATIENCE),
            post: post.clone(),
            exchanges,
            listen: None,
            bell: 0,
            is_listening: false,
            back_off: BackOff::default(),
            patience: FIRST_PATIENCE,
            outage: None,
            lost_at: None,
        })
    }

    /// It is followed by [`Event::Answered`].
    pub fn send(&self, exchange: Exchange) {
        self.exchanges.send((exchange, self.patience)).ok();
    }

    /// Tells the book, and says whether the server has answered. It fails if the server will not have the node.
    pub fn hear(
        &mut self,
        answer: dandori_client::Result<Reply>,
        book: &mut Book,
        node: &str,
    ) -> Result<bool> {
        match answer {
            Ok(reply) => {
                if self.outage.take().is_some() {
                    log::info!("the server answers again");
                }
                self.answered(&reply);
                book.replied(now(), reply);
            }
            Err(error) if error.is_bad_token() => bail!(
                "the server at {} does not know this node's token: the node {node} was removed, or another machine has \
                 taken its name; to join again, give --join a token from `dandori node token`",
                self.client.url()
            ),
            Err(error @ Error::Refused { status: 409, .. }) => return Err(error.into()),
            Err(error) => {
                let cause = error.to_string();
                if self.outage.replace(cause.clone()).as_ref() != Some(&cause) {
                    log::warn!("{cause}; jobs go on, and the agent keeps trying");
                }
                book.failed(now(), self.failed());
            }
        }
        self.lost_at = self.outage.is_some().then(|| self.lost_at.unwrap_or_else(Instant::now));
        Ok(self.outage.is_none())
    }

    /// Makes sure that a bell request is open, until the next [`Event::Rung`].
    fn answered(&mut self, reply: &Reply) {
        self.back_off.answered(reply);
        self.patience = FIRST_PATIENCE;
        if reply.wants_hello {
            return;
        }
        if self.listen.is_none() {
            self.listen =
                self.start_bell().inspect_err(|error| log::error!("cannot start a thread: {error}")).ok();
        }
        if !std::mem::replace(&mut self.is_listening, true)
            && self.listen.as_ref().is_none_or(|listen| listen.send(()).is_err())
        {
            self.post.send(Event::Rung(Ring { bell: self.bell, is_answered: false }));
        }
    }

    /// Returns the pause before the next exchange. An open bell request may hang on the server that was lost, so
    /// it is left to itself, and the next reply is followed by a new one.
    fn failed(&mut self) -> Duration {
        if std::mem::take(&mut self.is_listening) {
            (self.listen, self.bell) = (None, self.bell + 1);
        }
        self.patience = (self.patience * 2).min(LONGEST_PATIENCE);
        self.back_off.pause()
    }

    /// Returns the pause before the exchange that is called for, if one is.
    pub fn rung(&mut self, ring: Ring) -> Option<Duration> {
        (ring.bell == self.bell).then(|| {
            self.is_listening = false;
            if ring.is_answered { Duration::ZERO } else { self.back_off.pause() }
        })
    }

    fn start_bell(&self) -> io::Result<mpsc::Sender<()>> {
        let (listen, asked) = mpsc::channel();
        let (client, post, bell) = (self.client.clone(), self.post.clone(), self.bell);
        detach("bell", move || {
            // Paces a bell that keeps failing while exchanges work.
            let mut back_off = BackOff::default();
            while asked.recv().is_ok() {
                let is_answered = loop {
                    match client.bell() {
                        _ if asked.try_recv() == Err(TryRecvError::Disconnected) => return,
                        Ok(answer) if !answer.ring => back_off.reset(),
                        answer => break answer.is_ok(),
                    }
                };
                if is_answered {
                    back_off.reset()
                } else {
                    back_off.sleep()
                }
                post.send(Event::Rung(Ring { bell, is_answered }));
            }
        })?;
        Ok(listen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(spread: Duration) -> Vec<Duration> {
        let mut back_off = BackOff { spread, ..BackOff::default() };
        (0..12).map(|_| back_off.pause()).collect()
    }

    #[test]
    fn a_small_cluster_is_back_at_once_and_keeps_trying() {
        let pauses = pauses(Duration::ZERO);
        assert!(pauses[0] <= FIRST_PAUSE && (LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&pauses[11]));
    }

    #[test]
    fn the_agents_of_a_large_one_return_evenly_and_then_call_seldom() {
        let (spread, mut returns) = (Duration::from_secs(10), [0; 10]);
        for pauses in (0..10_000).map(|_| pauses(spread)) {
            returns[(pauses[0].as_secs() as usize).min(9)] += 1;
            assert!(pauses[0] <= spread && pauses[1..].iter().all(|it| (spread..=spread * 2).contains(it)));
        }
        // Ten standard deviations either way.
        assert!(returns.iter().all(|count| (700..1300).contains(count)), "{returns:?}");
    }
}
