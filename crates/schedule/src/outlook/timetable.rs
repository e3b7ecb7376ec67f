//! Where and when the tasks at the front of the queue are expected to run.

use std::collections::{BTreeMap, HashMap};

use dandori_model::{JobId, Moment, NodeId};

use super::Outlook;
use super::play::Play;
use crate::Slot;

/// One task, on one of its nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stint {
    pub job: JobId,
    pub node: NodeId,
    pub cpus: u32,
    pub start: Moment,
    /// `None` for a task with neither a limit nor a guess.
    pub end: Option<Moment>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Timetable {
    /// Of the tasks that have yet to start, in the order of their starts.
    pub stints: Vec<Stint>,
    /// Set if there is work that was not looked at, and may start from then on.
    pub cut_at: Option<Moment>,
}

impl Outlook {
    /// As [`Self::answers`] reckons. A task that hangs on one of unknown length is left out.
    pub fn timetable(self, now: Moment) -> Timetable {
        let Self { copy, deferred, mut starts_left, is_partial, .. } = self;
        let mut play = Play::new(copy, deferred, now);
        let (mut tasks, mut has_stopped_any) = (BTreeMap::<Slot, Vec<Stint>>::new(), false);
        let (mut starts, mut slots, most_starts) = (HashMap::new(), HashMap::new(), starts_left);
        while starts_left > 0 {
            for (question, start) in play.start().into_iter().take(starts_left) {
                starts_left -= 1;
                let class = play.copy.occupant(start.slot).map(|it| play.copy.classes.get(it.class));
                if has_stopped_any && class.is_some_and(|class| class.is_preemptible) {
                    continue;
                }
                starts.insert(question, play.beginning(start.slot));
                slots.insert(question, start.slot);
                let end = play.end(start.slot);
                let stint = |slot: Slot| Stint {
                    job: start.job,
                    node: slot.node,
                    cpus: play.copy.room(slot).cpus,
                    start: play.beginning(slot),
                    end,
                };
                tasks.insert(start.slot, play.copy.slots_with(start.slot).into_iter().map(stint).collect());
            }
            let Some(stopped) = play.advance() else { break };
            has_stopped_any |= !stopped.is_empty();
            for slot in stopped {
                tasks.get_mut(&slot).into_iter().flatten().for_each(|stint| stint.end = Some(play.now));
            }
        }

        let is_cut = is_partial || starts_left == 0 && play.copy.in_order().next().is_some();
        for slot in play.doubts(now, &starts, most_starts).iter().filter_map(|question| slots.get(question)) {
            tasks.remove(slot);
        }
        let mut stints: Vec<_> = tasks.into_values().flatten().collect();
        stints.sort_by_key(|stint| stint.start);
        Timetable { cut_at: is_cut.then(|| stints.last().map_or(now, |last| last.start)), stints }
    }
}
