//! Carrying out the server's orders: beginning runs, holding them ahead, and giving them back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dandori_model::wire::{Assignment, Begun, HOLD_AHEAD, JobLaunch, Order, Report, Traits};
use dandori_model::{JobId, RunId};

use super::{Book, Effect, GATHER, Held, Now, Run};

impl Book {
    pub(super) fn obey(&mut self, now: Now, order: Order, launches: &HashMap<JobId, Arc<JobLaunch>>) {
        let is_ahead = matches!(order, Order::Ahead(_));
        match order {
            Order::Start(assignment) | Order::Ahead(assignment) => {
                let Traits { withheld, sleep, .. } = &self.traits.latest;
                let is_going = sleep.iter().flat_map(|it| &it.attempt).any(|(_, doze)| doze.is_under_way());
                let takes_work =
                    self.trouble.is_none() && !self.is_stopping && withheld.is_none() && !is_going;
                match launches.get(&assignment.job).filter(|_| takes_work).cloned() {
                    _ if self.runs.contains_key(&assignment.run) => {}
                    Some(launch) if is_ahead => self.hold(now, launch, assignment),
                    Some(launch) => _ = self.begin(now, launch, assignment),
                    None => self.send_back(now, assignment.run),
                }
            }
            Order::Step { run, step } => {
                self.effects.extend(self.is_running(run).then_some(Effect::Step(run, step)))
            }
            Order::Signal { run, signal } => {
                self.effects.extend(self.is_running(run).then_some(Effect::Signal(run, signal)))
            }
            Order::Withdraw(run) if self.is_waiting(run) => self.effects.push(Effect::Withdraw(run)),
            Order::CheckIn => self.effects.push(Effect::CheckIn),
            Order::Survey => self.effects.push(Effect::Survey),
            Order::Sleep(order) => self.effects.push(Effect::Sleep(order)),
            Order::Wake(mac) => self.effects.push(Effect::Wake(mac)),
            Order::Recall(job) => self.give_back(now, |held| held.assignment.job == job),
            Order::Steer { run, steering } if self.is_running(run) => {
                self.effects.push(Effect::Steer(run, steering));
            }
            Order::Steer { run, .. } | Order::Withdraw(run) => {
                for lane in self.lanes.values_mut() {
                    if let Some(place) = lane.held.iter().position(|held| held.assignment.run == run) {
                        lane.held.remove(place);
                        return self.send_back(now, run);
                    }
                }
            }
        }
    }

    fn hold(&mut self, now: Now, launch: Arc<JobLaunch>, assignment: Assignment) {
        match self.lanes.get_mut(&assignment.job) {
            Some(lane) if lane.vacant > 0 => {
                lane.vacant -= 1;
                self.succeed(now, launch, assignment);
            }
            Some(lane) if lane.running > 0 => {
                lane.held.push_back(Held {
                    launch,
                    assignment,
                    until: now.steady + Duration::from(HOLD_AHEAD),
                });
                lane.low_water = lane.held.len() / 2;
            }
            _ => self.send_back(now, assignment.run),
        }
    }

    /// Begins a run in the room of one that has ended.
    pub(super) fn succeed(&mut self, now: Now, launch: Arc<JobLaunch>, assignment: Assignment) {
        let begun = self.begin(now, launch, assignment);
        if !self.is_waiting(begun.run) {
            self.reports.push_back(Report::Started(begun));
            self.due_by(now.steady + GATHER);
        }
    }

    fn begin(&mut self, now: Now, launch: Arc<JobLaunch>, assignment: Assignment) -> Begun {
        let begun = Begun { run: assignment.run, job: assignment.job, at: now.wall };
        match assignment.forward {
            Some(_) => self.enter_waiting(now, begun.run, begun.job),
            None => self.enter(begun),
        }
        self.effects.push(Effect::Start(launch, assignment));
        begun
    }

    pub(super) fn enter(&mut self, begun: Begun) {
        self.runs.insert(begun.run, Run { begun, is_running: true });
        self.lanes.entry(begun.job).or_default().running += 1;
    }

    /// Returns the job, if the run was running.
    pub(super) fn leave(&mut self, id: RunId) -> Option<JobId> {
        let run = self.runs.get_mut(&id).filter(|run| run.is_running)?;
        run.is_running = false;
        self.waiting.remove(&id);
        self.gauges.remove(&id);
        self.ready.remove(&id);
        self.lanes.get_mut(&run.begun.job)?.running -= 1;
        Some(run.begun.job)
    }

    /// Gives back held runs from the front of each lane, for as long as they are `unwanted`.
    pub(super) fn give_back(&mut self, now: Now, unwanted: impl Fn(&Held) -> bool) {
        let mut runs = Vec::new();
        for lane in self.lanes.values_mut() {
            while let Some(held) = lane.held.pop_front_if(|held| unwanted(held)) {
                runs.push(held.assignment.run);
            }
        }
        runs.sort();
        runs.into_iter().for_each(|run| self.send_back(now, run));
    }

    pub(super) fn send_back(&mut self, now: Now, run: RunId) {
        self.reports.push_back(Report::Returned(run));
        self.due_by(now.steady);
    }
}
