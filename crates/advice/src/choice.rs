//! The best candidate for each aim.

use dandori_model::advice::{AdvisedOption, Aim};
use dandori_model::{Moment, Span};

use crate::{Candidate, Wishes};

/// Starts within this of each other are as good as the same.
const GRAIN: f64 = 5.0;
/// The most that the dearest candidate loses for its cost, beside a fit of up to one.
const THRIFT: f64 = 0.3;
/// The wait at which a candidate loses half of a perfect fit, at the lowest level of `turnaround`.
const LEAST_PATIENCE: f64 = 225.0;

struct Weighed<'a> {
    candidate: &'a Candidate,
    start: Option<Moment>,
    /// In seconds. Infinite where it is not known.
    wait: f64,
    /// Likewise, until its result. With no history, all are taken to run equally long.
    until_done: f64,
    money: f64,
    bulk: f64,
}

/// `accepted` are the candidates that the cluster would take, each with its expected start. Of two that are equally
/// good, the earlier is chosen.
pub fn choose(now: Moment, wishes: &Wishes, accepted: &[(Candidate, Option<Moment>)]) -> Vec<AdvisedOption> {
    let has_roomy = accepted.iter().any(|(candidate, _)| !candidate.is_tight);
    let usable = accepted.iter().filter(|(candidate, _)| !has_roomy || !candidate.is_tight);
    let all: Vec<_> = usable.map(|(candidate, start)| weigh(now, candidate, *start)).collect();
    let most = |of: fn(&Weighed) -> f64| all.iter().map(of).fold(0.0, f64::max);
    let (most_money, most_bulk) = (most(|it| it.money), most(|it| it.bulk));
    let soonest = all.iter().map(|it| it.until_done).fold(f64::INFINITY, f64::min);

    let patience = LEAST_PATIENCE * 4_f64.powf(wishes.level("turnaround") - 1.0);
    let thrift = THRIFT * (5.0 - wishes.level("cost")) / 4.0;
    let worth = |it: &Weighed| {
        let dearness = if most_money > 0.0 { it.money / most_money } else { it.bulk / most_bulk };
        it.candidate.fit - (1.0 - patience / (patience + it.wait)) - thrift * dearness
    };
    let option = |aim: Aim| {
        let key = |it: &Weighed| match aim {
            Aim::Soonest if it.until_done <= soonest + GRAIN => [0.0, 0.0, -worth(it)],
            Aim::Soonest => [1.0, it.until_done, -worth(it)],
            Aim::Cheapest => [it.money, it.bulk, -worth(it)],
            Aim::Balanced => [0.0, 0.0, -worth(it)],
        };
        let chosen = all.iter().reduce(|best, it| if key(it) < key(best) { it } else { best })?;
        Some(chosen.as_option(aim, lead(aim, chosen, &all)))
    };
    Aim::ALL.iter().filter_map(|&aim| option(aim)).collect()
}

fn weigh(now: Moment, candidate: &Candidate, start: Option<Moment>) -> Weighed<'_> {
    let wait = start.map_or(f64::INFINITY, |start| (start - now).as_seconds().max(0.0));
    let seconds = candidate.seconds.map(Span::as_seconds);
    let hours = seconds.map_or(1.0, |seconds| seconds.max(1.0) / 3600.0);
    Weighed {
        candidate,
        start,
        wait,
        until_done: wait + seconds.unwrap_or(0.0),
        money: candidate.price.unwrap_or(0.0) * hours,
        bulk: candidate.bulk() * hours,
    }
}

fn lead(aim: Aim, chosen: &Weighed, all: &[Weighed]) -> &'static str {
    let is_fullest = all.iter().all(|it| it.candidate.fit <= chosen.candidate.fit + 0.05);
    match aim {
        Aim::Soonest if chosen.start.is_none() => {
            "No start can be foreseen, so this is the closest to your wishes"
        }
        Aim::Soonest if chosen.wait <= GRAIN && is_fullest => "There is room for it now",
        Aim::Soonest if chosen.wait <= GRAIN => "It is smaller than you wish, and there is room for it now",
        Aim::Soonest if chosen.candidate.seconds.is_some() => "No other size or queue should end sooner",
        Aim::Soonest => "No other size or queue should start sooner",
        Aim::Cheapest if all.iter().any(|it| it.money > chosen.money) => {
            "It costs least at this site's prices"
        }
        Aim::Cheapest => "It takes least of the cluster, and so of your share",
        Aim::Balanced if is_fullest => "It is the closest to your wishes that you can have here",
        Aim::Balanced => "It gives up some of your wishes, to wait less or cost less",
    }
}

impl Weighed<'_> {
    fn as_option(&self, name: Aim, lead: &str) -> AdvisedOption {
        let Candidate { request, placement, price, cores, remarks, .. } = self.candidate;
        let likely =
            self.candidate.seconds.filter(|&likely| request.time.is_none_or(|limit| likely <= limit));
        let seconds = likely.or(request.time);
        let hours = seconds.map(|seconds| seconds.as_seconds() / 3600.0);
        AdvisedOption {
            name,
            flags: AdvisedOption::flags_for(*request, placement),
            sbatch: AdvisedOption::sbatch_for(*request, placement),
            request: *request,
            placement: placement.clone(),
            expected_start: self.start,
            expected_end: self.start.zip(seconds).map(|(start, seconds)| start + seconds),
            seconds,
            is_bound: likely.is_none(),
            core_hours: hours.map(|hours| hours * cores),
            cost: price.zip(hours).map(|(price, hours)| price * hours),
            why: remarks.iter().fold(lead.to_owned(), |why, remark| why + "; " + remark) + ".",
        }
    }
}
