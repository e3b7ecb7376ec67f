//! An agent with the real book and back-off, whose tasks only pass time. It joins, exchanges, listens for its bell,
//! checks in and sends surveys as a real one does.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dandori_agent::book::{Book, Effect, Now, Profile};
use dandori_agent::link::BackOff;
use dandori_agent::now;
use dandori_model::check_in::CheckIn;
use dandori_model::learn::{Forecast, Load, Speed, Survey};
use dandori_model::net::{Contact, Findings, Link, PEERS, Standing};
use dandori_model::wire::{Bell, Captured, Ended, Ending, Exit, Join, Joined, Reply};
use dandori_model::{Blob, Moment, Resources, RunId, Size, Span, Usage};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use tokio::time::{sleep, sleep_until};

use super::http::Caller;

/// Between surveys, and between check-ins.
const ROUTINE: Duration = Duration::from_secs(300);
/// Machines are not all set up in one instant.
const JOINING_AT_ONCE: usize = 64;
const NODES_OF_A_GROUP: u32 = 500;

pub struct Fleet {
    address: SocketAddr,
    secret: String,
    name: String,
    nodes: u32,
    cpus: u32,
    task: Duration,
    joining: Semaphore,
}

impl Fleet {
    pub fn new(
        address: SocketAddr,
        secret: String,
        name: &str,
        nodes: u32,
        cpus: u32,
        task: Duration,
    ) -> Self {
        Self {
            address,
            secret,
            name: name.into(),
            nodes,
            cpus,
            task,
            joining: Semaphore::new(JOINING_AT_ONCE),
        }
    }

    fn name_of(&self, number: u32) -> String {
        format!("{}-{:05}", self.name, number % self.nodes)
    }

    /// No real agent is there to call the address.
    fn check_in(&self, number: u32) -> CheckIn {
        let link = |step| (self.name_of(number + step), Link { delay_ms: 0.4, bytes_per_second: None });
        let representative = self.name_of(number - number % NODES_OF_A_GROUP);
        CheckIn {
            contact: Some(Contact { peer: format!("{number:052}"), address: self.address }),
            findings: Findings {
                standing: Standing::Member { group: representative.clone(), representative },
                links: (1..=PEERS as u32).map(link).collect(),
            },
            room: Size::mib(10_000),
            ..CheckIn::default()
        }
    }
}

struct Agent {
    fleet: Arc<Fleet>,
    number: u32,
    caller: Caller,
    book: Book,
    back_off: BackOff,
    /// In the order in which they end.
    running: VecDeque<(Instant, RunId, Moment)>,
    next_routine: Instant,
    is_greeting: bool,
}

pub async fn run(fleet: Arc<Fleet>, number: u32) -> Result<()> {
    let turn = fleet.joining.acquire().await?;
    let join = serde_json::to_vec(&Join { name: fleet.name_of(number) })?;
    let Joined { token, .. } =
        Caller::new(fleet.address, number, &fleet.secret).call("join", Some(join)).await?;
    drop(turn);
    let capacity = Resources { cpus: fleet.cpus, memory: Size::mib(4096 * u64::from(fleet.cpus)) };
    let mut agent = Agent {
        caller: Caller::new(fleet.address, number, &token),
        book: Book::new(now(), Profile { session: 1, life: "simulated".into(), capacity }, []),
        back_off: BackOff::default(),
        running: VecDeque::new(),
        next_routine: Instant::now() + ROUTINE.mul_f64(f64::from(number) / f64::from(fleet.nodes)),
        is_greeting: false,
        fleet,
        number,
    };
    agent.survey(now());
    agent.work().await
}

impl Agent {
    async fn work(mut self) -> Result<()> {
        let mut exchange: Option<BoxFuture<Result<Reply>>> = None;
        let mut bell: Option<BoxFuture<Result<Bell>>> = None;
        loop {
            self.pass_time(now());
            if let Some(message) = self.book.exchange(now()) {
                self.is_greeting = message.hello.is_some();
                exchange =
                    Some(self.caller.clone().call("exchange", Some(serde_json::to_vec(&message)?)).boxed());
            }
            let ends = self.running.front().map(|run| run.0);
            let deadline = self.book.deadline().into_iter().chain(ends).fold(self.next_routine, Instant::min);
            let listen = |caller: &Caller| Some(caller.clone().call("bell", None).boxed());
            tokio::select! {
                Some(answer) = OptionFuture::from(exchange.as_mut()) => {
                    exchange = None;
                    match answer {
                        Ok(reply) => {
                            self.back_off.answered(&reply);
                            if !reply.wants_hello && bell.is_none() {
                                bell = listen(&self.caller);
                            }
                            self.book.replied(now(), reply);
                            if self.is_greeting {
                                self.check_in();
                            }
                        }
                        Err(_) => {
                            bell = None;
                            self.book.failed(now(), self.back_off.pause());
                        }
                    }
                }
                Some(answer) = OptionFuture::from(bell.as_mut()) => {
                    bell = None;
                    match answer {
                        Ok(Bell { ring: false }) => bell = listen(&self.caller),
                        Ok(Bell { ring: true }) => self.book.rung(now(), Duration::ZERO),
                        Err(_) => self.book.rung(now(), self.back_off.pause()),
                    }
                }
                () = sleep_until(deadline.into()) => {}
            }
        }
    }

    fn pass_time(&mut self, now: Now) {
        if self.next_routine <= now.steady {
            self.next_routine += ROUTINE;
            self.survey(now);
            self.check_in();
        }
        while let Some((_, run, started)) = self.running.pop_front_if(|run| run.0 <= now.steady) {
            self.book.freed(now, run);
            self.book.ended(now, success(run, started, now.wall));
        }
        for effect in self.book.take_effects() {
            match effect {
                Effect::Start(_, task) => {
                    self.running.push_back((now.steady + self.fleet.task, task.run, now.wall))
                }
                Effect::CheckIn => self.check_in(),
                Effect::Survey => self.survey(now),
                _ => {}
            }
        }
    }

    /// Speeds differ by up to a half.
    fn survey(&mut self, now: Now) {
        let load = Load { cores: 0.02, spread: 0.01 };
        let forecast = Forecast {
            made: now.wall,
            step: ROUTINE.into(),
            cores: self.fleet.cpus as f32,
            now: load.cores,
            steps: [load; 12],
            processes: vec!["sshd".into()],
            history: Span::seconds(86_400),
        };
        let speed = Speed { cpu: 100.0 + (self.number % 997) as f32 / 20.0, disk: 2e8 };
        self.book.surveyed(now, Survey { speed: Some(speed), forecast: Some(forecast), busy: 0.0 });
    }

    fn check_in(&self) {
        let (caller, said) =
            (self.caller.clone(), serde_json::to_vec(&self.fleet.check_in(self.number)).ok());
        tokio::spawn(async move {
            let mut back_off = BackOff::default();
            while caller.clone().call::<IgnoredAny>("check-in", said.clone()).await.is_err() {
                sleep(back_off.pause()).await;
            }
        });
    }
}

fn success(run: RunId, started: Moment, ended: Moment) -> Ended {
    let seconds = ended - started;
    Ended {
        run,
        started,
        ended,
        ending: Ending::Finished(Exit::Code(0)),
        usage: Usage { seconds, cpu_seconds: seconds, peak_memory: Size::mib(20), ..Usage::default() },
        curve: Default::default(),
        stdout: Captured::Small(Blob(format!("the result of run {}\n", run.0).into())),
        stderr: Captured::Nothing,
    }
}
