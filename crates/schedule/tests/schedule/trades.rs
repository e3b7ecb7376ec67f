//! Trades, and their ledger.

use std::collections::{BTreeSet, HashMap};

use dandori_model::{JobId, Moment, Span};
use dandori_schedule::{Ledger, Question, Role, Scheduler, Slot};
use proptest::prelude::*;

use crate::world::*;

const LIMIT: Span = Span::seconds(2000);
const SLACK: Span = Span::seconds(300);
const USERS: [&str; 3] = ["ann", "bob", "cy"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Ordinary,
    Urgent,
    Flexible,
}

#[derive(Debug, Clone, Copy)]
struct Wish {
    user: usize,
    kind: Kind,
    job: Job,
    /// It is cancelled this long after its submission, if it still waits.
    cancelled_after: Option<i64>,
}

/// A cluster that trades at every step, and checks each trade against the expected starts.
#[derive(Default)]
struct Site {
    scheduler: Scheduler,
    ledger: Ledger,
    latest: HashMap<JobId, Moment>,
    starts: HashMap<JobId, i64>,
    /// The waiting that each user's urgent jobs were spared, in trades that stood.
    gains: [i64; 3],
    trades: usize,
}

impl Site {
    fn planned(&self, now: i64) -> HashMap<Question, Moment> {
        let questions = Vec::from_iter(self.scheduler.in_order().map(|job| Question { job, skip: 0 }));
        self.scheduler.outlook(&questions, Vec::new(), 1000).answers(at(now))
    }

    fn trade(&mut self, now: i64, wishes: &[Wish]) {
        let wish = |job: JobId| wishes[job.0 as usize];
        let mut seekers =
            BTreeSet::from_iter(self.scheduler.in_order().filter(|&job| wish(job).kind == Kind::Urgent));
        loop {
            let market = self.scheduler.market(|job| match wish(job).kind {
                Kind::Ordinary => None,
                Kind::Urgent => {
                    Some(Role::Urgent { budget: self.ledger.spendable(USERS[wish(job).user], LIMIT) })
                }
                Kind::Flexible => {
                    Some(Role::Flexible { latest: self.latest.get(&job).copied(), slack: SLACK })
                }
            });
            let Some(deal) = market.and_then(|market| market.search(at(now), &mut seekers)) else { return };
            let before = self.planned(now);
            self.scheduler.swap_places(deal.urgent, deal.flexible);
            for (question, after) in self.planned(now) {
                match question.job {
                    job if job == deal.urgent => assert_eq!(after + deal.price(), before[&question]),
                    job if job == deal.flexible => assert!(after <= deal.latest),
                    _ => assert!(after <= before[&question], "{question:?} is later for {deal:?}"),
                }
            }
            self.ledger.enter(at(now), &deal, [deal.urgent, deal.flexible].map(|job| USERS[wish(job).user]));
            assert!(
                self.latest.insert(deal.flexible, deal.latest).is_none_or(|latest| latest == deal.latest)
            );
            self.gains[wish(deal.urgent).user] += deal.price().as_seconds() as i64;
            self.trades += 1;
        }
    }

    fn play(cpus: u32, wishes: &[Wish]) -> Self {
        let mut site = Self { scheduler: cluster(&[node(cpus)]), ..Self::default() };
        let mut running = Vec::<(i64, Slot, JobId)>::new();
        let cancels = wishes.iter().filter_map(|it| Some(it.job.submit + it.cancelled_after?));
        let mut events = BTreeSet::from_iter(wishes.iter().map(|it| it.job.submit).chain(cancels));
        while let Some(now) = events.pop_first() {
            for (_, slot, job) in running.extract_if(.., |it| it.0 == now) {
                site.scheduler.release(slot);
                site.ledger.settle(job, Span::seconds(wishes[job.0 as usize].job.seconds));
            }
            for (id, wish) in wishes.iter().enumerate() {
                let job = JobId(id as u64);
                if wish.job.submit == now {
                    submit(&mut site.scheduler, id, wish.job);
                } else if wish.cancelled_after == Some(now - wish.job.submit)
                    && !site.starts.contains_key(&job)
                {
                    site.scheduler.set_waiting(job, None);
                    site.ledger.undo(at(now), job, |other| !site.starts.contains_key(&other));
                } else if site.latest.get(&job).is_some_and(|&latest| latest <= at(now)) {
                    site.scheduler.move_back(job);
                }
            }
            for is_last in [false, true] {
                for start in site.scheduler.plan(at(now)) {
                    let end = now + wishes[start.job.0 as usize].job.seconds;
                    site.starts.insert(start.job, now);
                    running.push((end, start.slot, start.job));
                    events.insert(end);
                }
                if !is_last {
                    site.trade(now, wishes);
                }
            }
            let accounts = || site.ledger.accounts().values();
            assert_eq!(accounts().map(|it| it.balance).sum::<i64>(), 0);
            assert!(accounts().all(|it| it.withheld >= 0 && -it.balance <= LIMIT.as_seconds() as i64));
        }
        site
    }
}

fn wish(user: usize, kind: Kind, job: Job) -> Wish {
    Wish { user, kind, job, cancelled_after: None }
}

fn wishes() -> impl Strategy<Value = Vec<Wish>> {
    let kind = prop::sample::select(&[Kind::Ordinary, Kind::Urgent, Kind::Flexible][..]);
    let one = (0..3_usize, kind, 1..=4_u32, (1..10_i64, 1..4_i64), prop::option::weighted(0.15, 1..100_i64));
    prop::collection::vec(one, 2..25).prop_map(|all| {
        let made = |(place, (user, kind, cpus, (limit, early), cancelled_after)): (
            i64,
            (_, _, _, (i64, i64), _),
        )| {
            let job = Job { seconds: 12 * limit / early, ..job(3 * place, cpus, 12 * limit) };
            Wish { user, kind, job, cancelled_after }
        };
        (0..).zip(all).map(made).collect()
    })
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn balances_sum_to_zero_no_third_job_is_planned_later_and_all_run(wishes in wishes()) {
        let site = Site::play(4, &wishes);
        for (id, wish) in (0..).zip(&wishes) {
            prop_assert!(wish.cancelled_after.is_some() || site.starts.contains_key(&JobId(id)));
            prop_assert_eq!(site.ledger.trades_of(JobId(id)).count(), 0);
        }
    }

    #[test]
    fn no_stream_of_urgent_jobs_starves_a_flexible_one(seconds in 5..40_i64, ahead in 1..4_i64) {
        let first = (0..ahead).map(|_| wish(2, Kind::Ordinary, job(0, 1, seconds)));
        let stream = (0..100).map(|place| wish(place as usize % 2, Kind::Urgent, job(1 + place * seconds, 1, seconds)));
        let site = Site::play(1, &Vec::from_iter(first.chain([wish(2, Kind::Flexible, job(0, 1, seconds))]).chain(stream)));
        let (start, own) = (site.starts[&JobId(ahead as u64)], ahead * seconds);
        prop_assert!(own < start && at(start) <= at(own) + SLACK, "{start}");
    }
}

/// Of the user 0, whose jobs are all urgent, in so many rounds. Each has a blocker, a flexible job of `seller` that
/// states 200 s and runs for `ran`, and an honest user's job.
fn gain(rounds: i64, seller: usize, ran: i64, cancelled_after: Option<i64>) -> Site {
    let round = |start: i64| {
        let flexible = Wish {
            cancelled_after,
            ..wish(seller, Kind::Flexible, Job { seconds: ran, ..job(start + 1, 1, 200) })
        };
        let others = [(2, Kind::Ordinary, 0), (2, Kind::Ordinary, 2), (0, Kind::Urgent, 3)];
        let [blocker, honest, urgent] =
            others.map(|(user, kind, after)| wish(user, kind, job(start + after, 1, 50)));
        [blocker, flexible, honest, urgent]
    };
    Site::play(1, &Vec::from_iter((0..rounds).flat_map(|place| round(1000 * place))))
}

#[test]
fn marking_everything_urgent_gains_no_more_than_the_debt_limit() {
    let [short, long] = [20, 60].map(|rounds| gain(rounds, 1, 200, None));
    assert!(short.trades > 5 && short.trades == long.trades, "{} and {}", short.trades, long.trades);
    assert!(-long.ledger.accounts()["ann"].balance <= 2000);
}

#[test]
fn dummy_flexible_jobs_earn_nothing_and_keep_places_only_up_to_the_debt_limit() {
    assert_eq!(gain(20, 1, 200, Some(60)).ledger.accounts()["bob"].balance, 0);
    assert_eq!(gain(20, 1, 1, None).ledger.accounts()["bob"].balance, 20);
    for (ran, cancelled_after) in [(1, None), (200, Some(60))] {
        let [short, long] = [20, 60].map(|rounds| gain(rounds, 0, ran, cancelled_after).gains[0]);
        assert!(short == long && (1..=2000).contains(&long), "{short} and {long}");
    }
}
