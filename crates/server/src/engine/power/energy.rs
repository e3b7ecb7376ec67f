//! What nodes draw and instances cost, as levels in the ledger.

use std::collections::BTreeMap;

use dandori_model::{Moment, Span};
use dandori_store::usage::{Level, Shift};

use crate::engine::nodes::Node;
use crate::engine::{Engine, TICKS_IN_TIMEOUT};

/// Changes of load are booked this often, so that the ledger does not grow with every short task.
const PAUSE: Span = Span::seconds(10);

#[derive(Default)]
pub(super) struct Meter {
    /// As the ledger has them. None is zero.
    levels: BTreeMap<Level, u64>,
    booked: Moment,
    /// A node may have gone on or off since.
    pub has_switched: bool,
}

impl Meter {
    pub fn new(levels: BTreeMap<Level, u64>) -> Self {
        Self { levels, ..Self::default() }
    }

    pub fn is_running(&self) -> bool {
        !self.levels.is_empty()
    }
}

impl Node {
    fn is_asleep(&self) -> bool {
        let is_resting = self.record.power.rest.is_some_and(|rest| rest.waking.is_none());
        is_resting && !self.is_falling_asleep() && !self.is_lingering()
    }

    /// What sleeping spares, in watts.
    fn saving(&self) -> Option<f32> {
        let power = &self.record.power;
        power.watts.map(|it| it.idle - it.asleep).or(power.idle_watts).filter(|_| self.is_asleep())
    }
}

impl Engine {
    /// In watts. A node that boots counts as busy.
    pub(super) fn draw(&self, node: &Node) -> Option<f32> {
        let (power, cpus) = (&node.record.power, node.record.capacity.cpus.max(1));
        let load = (self.scheduler.reserved(node.record.id).cpus as f32 / cpus as f32).min(1.0);
        if power.pool.is_some() || node.silent_ticks > TICKS_IN_TIMEOUT {
            None
        } else if node.is_asleep() {
            power.watts.map(|it| it.asleep).or(power.idle_watts.map(|_| 0.0))
        } else if power.rest.is_some_and(|rest| rest.waking.is_some()) {
            power.watts.map(|it| it.busy).or(power.idle_watts)
        } else {
            node.power.measured_watts.or(power.watts.map(|it| it.idle + (it.busy - it.idle) * load))
        }
    }

    pub(super) fn book_energy(&mut self, now: Moment) {
        let meter = &mut self.power.meter;
        if !std::mem::take(&mut meter.has_switched) && (meter.booked..meter.booked + PAUSE).contains(&now) {
            return;
        }
        let mut levels = BTreeMap::new();
        for node in self.managed() {
            let milliwatts = |watts: Option<f32>| watts.map(|watts| f64::from(watts) * 1e3);
            let amounts = [
                (Level::Draw as fn(String) -> Level, milliwatts(self.draw(node))),
                (Level::Saving, milliwatts(node.saving())),
                (Level::Rent, node.record.power.instance.as_ref().map(|it| it.price * 1e6)),
            ];
            for (level, amount) in amounts {
                let amount = amount.map(|it| it.round() as u64).filter(|&amount| amount > 0);
                levels.extend(amount.map(|amount| (level(node.record.name.clone()), amount)));
            }
        }
        let before =
            std::mem::replace(&mut self.power.meter, Meter { levels, booked: now, has_switched: false });
        self.changes.ledger.shifts.extend(Shift::between(&before.levels, &self.power.meter.levels));
    }
}
