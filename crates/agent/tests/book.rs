//! The bookkeeping against a small model of the server, with lost messages, recalls and trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use dandori_agent::book::{Book, Effect, Now, Profile};
use dandori_model::bridge::Queued;
use dandori_model::wire::{
    Assignment, Captured, Ended, Ending, Exchange, Exit, JobLaunch, Meanwhile, Order, Reply, Report, Traits,
    Withheld,
};
use dandori_model::{JobId, Launch, Moment, Program, Resources, RunId, Size, Span, Usage};

const JOB: JobId = JobId(1);
const SLOTS: usize = 3;
const TASKS: u32 = 60;

#[derive(Default)]
struct Server {
    queued: BTreeSet<u32>,
    /// The task of each run, and whether it is known to have begun.
    placed: BTreeMap<RunId, (u32, bool)>,
    done: Vec<u32>,
    last_run: u64,
}

impl Server {
    fn exchange(&mut self, exchange: Exchange, random: &mut fastrand::Rng) -> Reply {
        if let Some(hello) = exchange.hello {
            let is_begun = |run| hello.begun.iter().any(|begun| begun.run == run);
            self.queued.extend(self.placed.extract_if(.., |&run, _| !is_begun(run)).map(|(_, it)| it.0));
            self.placed.values_mut().for_each(|placed| placed.1 = true);
        }
        for report in exchange.reports {
            match report {
                Report::Started(begun) => _ = self.placed.entry(begun.run).and_modify(|it| it.1 = true),
                Report::Sampled(_) | Report::Queued(_) => {}
                Report::Returned(run) => self.queued.extend(self.placed.remove(&run).map(|it| it.0)),
                Report::Ended(ended) => self.done.extend(self.placed.remove(&ended.run).map(|it| it.0)),
            }
        }
        let mut orders = Vec::from_iter((random.u8(..10) == 0).then_some(Order::Recall(JOB)));
        if exchange.trouble.is_none() {
            let running = self.placed.values().filter(|placed| placed.1).count();
            orders.extend((running..SLOTS).filter_map(|_| self.place(true)).map(Order::Start));
            orders.extend((0..random.u8(..5)).filter_map(|_| self.place(false)).map(Order::Ahead));
        }
        Reply { spread: Default::default(), wants_hello: false, launches: vec![launch().into()], orders }
    }

    fn place(&mut self, starts: bool) -> Option<Assignment> {
        let task = self.queued.pop_first()?;
        self.last_run += 1;
        let (run, token, steering) = (RunId(self.last_run), String::new(), Default::default());
        self.placed.insert(run, (task, starts));
        Some(Assignment {
            gang: None,
            forward: None,
            gpus: None,
            run,
            job: JOB,
            task: Some(task),
            line: None,
            attempt: 1,
            cpus: 1,
            token,
            steering,
        })
    }
}

fn launch() -> JobLaunch {
    let launch = Launch::of(Program::Command(vec!["true".into()]), "/".into());
    JobLaunch {
        account: String::new(),
        job: JOB,
        launch,
        output_limit: Size::MAX,
        kill_grace: Span::ZERO,
        slurm: None,
        ranks_as: None,
    }
}

fn ended(run: RunId) -> Ended {
    let (at, ending) = (Moment::default(), Ending::Finished(Exit::Code(0)));
    let (stdout, stderr) = (Captured::Nothing, Captured::Nothing);
    Ended {
        run,
        started: at,
        ended: at,
        ending,
        usage: Usage::default(),
        curve: Default::default(),
        stdout,
        stderr,
    }
}

fn simulate(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut now = Now { wall: Moment::default(), steady: Instant::now() };
    let profile = Profile { session: 1, life: String::new(), capacity: Resources::default() };
    let mut book = Book::new(now, profile, []);
    let mut server = Server { queued: (0..TASKS).collect(), ..Server::default() };
    let (mut running, mut uploading, mut ran, mut forgotten) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let mut answer = None;
    for step in 0..20_000 {
        now.steady += Duration::from_millis(random.u64(..if step % 97 == 0 { 3000 } else { 20 }));
        match random.u8(..100) {
            0..35 if !running.is_empty() => {
                let run = running.swap_remove(random.usize(..running.len()));
                book.freed(now, run);
                uploading.push(run);
            }
            35..70 if !uploading.is_empty() => {
                book.ended(now, ended(uploading.swap_remove(random.usize(..uploading.len()))));
            }
            70..95 => match answer.take() {
                Some(Some(reply)) => book.replied(now, reply),
                Some(None) => book.failed(now, Duration::from_millis(30)),
                None => {}
            },
            95 => book.set_trouble(now, Some("ill".into())),
            96.. => book.set_trouble(now, None),
            _ => {}
        }
        for effect in book.take_effects() {
            match effect {
                Effect::Start(_, assignment) => {
                    running.push(assignment.run);
                    ran.extend(assignment.task);
                }
                Effect::Forget(runs) => {
                    assert!(runs.iter().all(|run| !server.placed.contains_key(run)), "seed {seed}");
                    forgotten += runs.len() as u32;
                }
                Effect::Withdraw(_)
                | Effect::Steer(..)
                | Effect::Step(..)
                | Effect::Signal(..)
                | Effect::Sleep(_)
                | Effect::Wake(_)
                | Effect::CheckIn
                | Effect::Survey => unreachable!(),
            }
        }
        assert!(running.len() <= SLOTS, "seed {seed}: more runs than slots");
        if let Some(exchange) = book.exchange(now) {
            assert!(answer.is_none(), "seed {seed}: two exchanges at once");
            let reply = (random.u8(..12) > 0).then(|| server.exchange(exchange, &mut random));
            answer = Some(reply.filter(|_| random.u8(..12) > 0));
        }
        if forgotten == TASKS {
            break;
        }
    }
    ran.sort();
    server.done.sort();
    let all: Vec<_> = (0..TASKS).collect();
    assert_eq!((&ran, &server.done, forgotten), (&all, &all, TASKS), "seed {seed}");
}

#[test]
fn every_task_runs_once_and_no_node_is_overfilled() {
    (0..500).for_each(simulate);
}

/// A book that runs run 1, and holds run 2 ahead.
fn busy_book() -> (Book, Now) {
    let now = Now { wall: Moment::default(), steady: Instant::now() };
    let mut book =
        Book::new(now, Profile { session: 1, life: String::new(), capacity: Resources::default() }, []);
    assert_eq!(book.exchange(now).and_then(|hello| hello.traits), Some(Traits::default()));
    let mut server = Server { queued: [1, 2].into(), ..Server::default() };
    let orders = [server.place(true).map(Order::Start), server.place(false).map(Order::Ahead)];
    let orders = orders.into_iter().flatten().collect();
    book.replied(now, Reply { launches: vec![launch().into()], orders, ..Reply::default() });
    assert_eq!(book.take_effects().len(), 1);
    (book, now)
}

#[test]
fn readiness_and_traits_are_told_once_and_again_with_each_hello() {
    let (mut book, now) = busy_book();
    let traits = Traits { address: Some("here".into()), ..Traits::default() };
    book.set_traits(now, traits.clone());
    [1, 1, 7].into_iter().for_each(|run| book.readied(now, RunId(run)));
    let news = |book: &mut Book| book.exchange(now).map(|exchange| (exchange.ready, exchange.traits));
    assert_eq!(news(&mut book), Some((vec![RunId(1)], Some(traits.clone()))));
    book.replied(now, Reply::default());
    book.rung(now, Duration::ZERO);
    assert_eq!(news(&mut book), Some((Vec::new(), None)));
    book.failed(now, Duration::ZERO);
    assert_eq!(news(&mut book), Some((vec![RunId(1)], Some(traits))));
}

#[test]
fn held_work_is_given_back_by_a_node_that_is_withheld_or_unfit_for_it() {
    let withheld = Some(Withheld { reason: String::new(), running: Meanwhile::Finish });
    for is_withheld in [true, false] {
        let (mut book, now) = busy_book();
        if is_withheld {
            book.set_traits(now, Traits { withheld: withheld.clone(), ..Traits::default() });
            book.freed(now, RunId(1));
        } else {
            book.found_unfit(now, RunId(1));
        }
        assert_eq!(book.take_effects(), []);
        assert_eq!(book.exchange(now).unwrap().reports, [Report::Returned(RunId(2))]);
    }
}

#[test]
fn behind_a_bridge_a_run_waits_until_it_is_said_to_have_started() {
    let mut now = Now { wall: Moment::default(), steady: Instant::now() };
    let profile = Profile { session: 1, life: String::new(), capacity: Resources::default() };
    let (mut book, mut server) = (Book::new(now, profile, []), Server::default());
    server.queued.extend(1..=3);
    let mut next = || Assignment { forward: Some(Box::default()), ..server.place(false).unwrap() };
    let mut exchange = |book: &mut Book, orders| {
        now.steady += Duration::from_millis(300);
        book.rung(now, Duration::ZERO);
        let exchange = book.exchange(now).unwrap();
        book.replied(now, Reply { launches: vec![launch().into()], orders, ..Reply::default() });
        (exchange, now)
    };
    let [first, second, third] = [1, 2, 3].map(RunId);
    let waits = |run| Queued { run, id: None, reason: None };

    let (_, at) = exchange(&mut book, vec![Order::Start(next()), Order::Ahead(next()), Order::Ahead(next())]);
    book.started(at, first, at.wall);
    book.freed(at, first);
    book.ended(at, ended(first));
    book.take_effects();
    let (told, at) = exchange(&mut book, [first, second, third].map(Order::Withdraw).into());
    assert_eq!(told.reports, [Report::Queued(waits(second)), Report::Ended(ended(first))]);
    assert_eq!(book.take_effects(), [Effect::Withdraw(second), Effect::Forget(vec![first])]);

    book.set_capacity(at, Resources { cpus: 2, ..Resources::default() });
    let (told, _) = exchange(&mut book, Vec::new());
    let hello = told.hello.unwrap();
    assert_eq!((hello.capacity.cpus, hello.begun, hello.queued), (2, vec![], vec![waits(second)]));
    assert_eq!(told.reports, [Report::Returned(third)]);
}
