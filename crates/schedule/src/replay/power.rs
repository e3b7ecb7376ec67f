//! The processors of a replay, each as a node of its own that sleeps and wakes.
//!
//! A job is allocated as if all were up, and begins when its own are. It gets those that became idle last, then those
//! that are nearest to being up, and then those that are off.

use std::collections::VecDeque;

use dandori_model::{Moment, Span};

use crate::{Scheduler, Warmth};

/// How often the learned policy looks ahead, at most and while it may matter.
const REVIEW: Span = Span::seconds(60);
const IDLE_REVIEW: Span = Span::seconds(300);
const DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sleeping {
    /// All is always on.
    Never,
    /// A processor goes off when it has been idle, and on when it is allocated.
    Timeout,
    /// What the server does: as [`Self::Timeout`], with a warm reserve, and waking ahead of expected starts.
    Learned,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Power {
    pub sleeping: Sleeping,
    pub sleep_after: Span,
    pub boot: Span,
    /// What an idle processor draws, as a part of what a busy or booting one does.
    pub idle_draw: f64,
}

pub(super) struct Processors {
    power: Power,
    all: u32,
    /// Allocated.
    busy: u32,
    off: u32,
    /// The free ones that are on, by since when they are idle. For one that boots, that is still to come.
    on: VecDeque<(Moment, u32)>,
    warmth: Warmth,
    /// Of the jobs that have been allocated since the last review.
    widths: Vec<u64>,
    /// The busy cores that waiting jobs should soon make, and when that was worked out.
    foreseen: (u32, Moment),
    /// In seconds of one processor, up to `counted`.
    seconds_on: f64,
    /// The part of that in which they computed or booted.
    seconds_working: f64,
    counted: Moment,
}

impl Processors {
    /// All are on.
    pub fn new(power: Power, all: u32, now: Moment) -> Self {
        Self {
            power,
            all,
            busy: 0,
            off: 0,
            on: [(now, all)].into(),
            warmth: Warmth::default(),
            widths: Vec::new(),
            foreseen: (0, now),
            seconds_on: 0.0,
            seconds_working: 0.0,
            counted: now,
        }
    }

    /// In seconds of one busy processor.
    pub fn energy(&self) -> f64 {
        self.seconds_working + (self.seconds_on - self.seconds_working) * self.power.idle_draw
    }

    /// Call it before all else at a moment.
    pub fn advance(&mut self, now: Moment) {
        self.seconds_on += f64::from(self.all - self.off) * (now - self.counted).as_seconds();
        self.counted = now;
    }

    pub fn release(&mut self, now: Moment, count: u32) {
        self.busy -= count;
        self.on.insert(self.on.partition_point(|it| it.0 <= now), (now, count));
    }

    /// Returns when they are up.
    pub fn allocate(&mut self, now: Moment, count: u32, run: Span) -> Moment {
        self.switch_on(now, count.saturating_sub(self.free_and_on()));
        let (mut left, mut ready) = (count, now);
        while left > 0 {
            let place = self.on.partition_point(|it| it.0 <= now).saturating_sub(1);
            let Some((since, there)) = self.on.get_mut(place) else { break };
            let taken = left.min(*there);
            (ready, left, *there) = (ready.max(*since), left - taken, *there - taken);
            if *there == 0 {
                self.on.remove(place);
            }
        }
        self.busy += count;
        self.widths.push(count.into());
        self.seconds_working += f64::from(count) * run.as_seconds();
        ready
    }

    /// Switches processors off and on, and says when to look again.
    pub fn review(&mut self, now: Moment, scheduler: &Scheduler) -> Option<Moment> {
        let Power { sleeping, sleep_after, boot, .. } = self.power;
        let widths = std::mem::take(&mut self.widths);
        let kept = match sleeping {
            Sleeping::Never => return None,
            Sleeping::Timeout => 0,
            Sleeping::Learned => {
                self.warmth.note(now, boot, self.busy.into(), &widths);
                self.wanted(now, scheduler)
            }
        };
        self.switch_on(now, kept.saturating_sub(self.free_and_on()));
        while let spare @ 1.. = self.free_and_on() - kept
            && let Some((_, there)) = self.on.front_mut().filter(|it| it.0 + sleep_after <= now)
        {
            let count = spare.min(*there);
            (*there, self.off) = (*there - count, self.off + count);
            self.on.pop_front_if(|it| it.1 == 0);
        }
        let expiry = self.on.iter().map(|it| it.0 + sleep_after).find(|&at| at > now);
        let pause = if scheduler.queue.jobs() > 0 { REVIEW } else { IDLE_REVIEW };
        expiry.into_iter().chain((sleeping == Sleeping::Learned).then_some(now + pause)).min()
    }

    fn wanted(&mut self, now: Moment, scheduler: &Scheduler) -> u32 {
        let (free, boot) = (self.all - self.busy, self.power.boot);
        if free > 0 && now - self.foreseen.1 >= REVIEW {
            let more = scheduler.cores_wanted(now, boot, DEPTH);
            self.foreseen = (if more > 0 { self.busy + more } else { 0 }, now);
        }
        let foreseen = self.foreseen.0.saturating_sub(self.busy).min(free);
        foreseen + self.warmth.cores_worth_keeping(now, boot, (free - foreseen).into()) as u32
    }

    fn free_and_on(&self) -> u32 {
        self.all - self.busy - self.off
    }

    fn switch_on(&mut self, now: Moment, count: u32) {
        if count > 0 {
            self.off -= count;
            self.on.push_back((now + self.power.boot, count));
            self.seconds_working += f64::from(count) * self.power.boot.as_seconds();
        }
    }
}
