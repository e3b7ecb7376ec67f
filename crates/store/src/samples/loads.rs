//! The load of each node and of the cluster, at a few grains. The older it is, the coarser it is kept.

use std::array;
use std::ops::Range;
use std::sync::LazyLock;

use dandori_model::samples::{LoadLevel, LoadPoint};
use dandori_model::{Moment, NodeId, Span};

use crate::sql::{Row, Value, values};
use crate::{Reader, Result, Store};

const DAY: i64 = 86_400;
pub const FINEST_GRAIN: Span = Span::seconds(300);
pub const LONGEST_PAST: Span = Span::seconds(400 * DAY);
/// Finest first. Each is a multiple of the one before.
const GRAINS: [Grain; 3] = [
    Grain { step: FINEST_GRAIN, kept: Span::seconds(2 * DAY) },
    Grain { step: Span::seconds(3600), kept: Span::seconds(32 * DAY) },
    Grain { step: Span::seconds(DAY), kept: LONGEST_PAST },
];
/// A coarser grain is read where a finer would give more points.
const MOST_POINTS: f64 = 750.0;
/// No node has this id.
const CLUSTER: NodeId = NodeId(0);
const MIB: f64 = 1_048_576.0;
/// In which each of [`LoadLevel::amounts`] is stored.
const UNITS: [f64; 8] = [1e-3, 1e-3, 1e-3, 1e-3, 1e-3, MIB, MIB, MIB];
const TICKS_IN_A_QUERY: usize = 100;

/// Each tick is named, since a range of them would read the rows of all nodes.
static QUERY: LazyLock<String> = LazyLock::new(|| {
    let ticks: Vec<_> = (0..TICKS_IN_A_QUERY).map(|later| format!("$3 + {later}")).collect();
    format!("SELECT * FROM loads WHERE grain = $1 AND node = $2 AND tick IN ({})", ticks.join(", "))
});

#[derive(Clone, Copy)]
struct Grain {
    step: Span,
    kept: Span,
}

impl Grain {
    fn seconds(self) -> u64 {
        self.step.as_seconds() as u64
    }

    fn tick(self, moment: Moment) -> u64 {
        (moment.as_micros() / self.step.as_micros()).max(0).unsigned_abs()
    }

    fn start(self, tick: u64) -> Moment {
        Moment::default() + Span::micros(self.step.as_micros().saturating_mul(tick.cast_signed()))
    }
}

impl Reader {
    /// Of a node, or else of the cluster, in a period that ends about now. Finer grains fill in after the last
    /// whole one.
    pub fn loads(&self, node: Option<NodeId>, period: Range<Moment>) -> Result<Vec<LoadPoint>> {
        let length = (period.end - period.start).min(LONGEST_PAST);
        let reaches = |grain: &Grain| length <= grain.kept.min(grain.step.times(MOST_POINTS));
        let coarsest = GRAINS.iter().position(reaches).unwrap_or(GRAINS.len() - 1);
        let (mut points, mut from) = (Vec::new(), period.end - length);
        for &grain in GRAINS[..=coarsest].iter().rev() {
            let ticks = grain.tick(from)..grain.tick(period.end);
            for first in ticks.clone().step_by(TICKS_IN_A_QUERY) {
                let key = values![grain.seconds(), node.unwrap_or(CLUSTER), first];
                let found = self.sql.all(&QUERY, key, |row| read_point(grain, row))?;
                points.extend(found.into_iter().filter(|point| point.from < grain.start(ticks.end)));
            }
            from = from.max(grain.start(ticks.end));
        }
        points.sort_by_key(|point| point.from);
        Ok(points)
    }
}

fn read_point(grain: Grain, row: &mut Row<'_>) -> Result<LoadPoint> {
    let [_grain, tick, _node, seconds]: [u64; 4] =
        [row.number()?, row.number()?, row.number()?, row.number()?];
    let mut amounts = UNITS;
    for amount in &mut amounts {
        *amount *= row.number::<u64>()? as f64 / seconds.max(1) as f64;
    }
    Ok(LoadPoint { from: grain.start(tick), span: grain.step, level: LoadLevel::from_amounts(amounts) })
}

impl Store {
    /// Adds the mean levels during `span` from `from` on to each grain that is not finer than that, and drops some
    /// of what is too old. `None` is the cluster. No node may come twice.
    pub fn add_loads(&self, from: Moment, span: Span, levels: &[(Option<NodeId>, LoadLevel)]) -> Result<()> {
        let add = "ON CONFLICT (grain, tick, node) DO UPDATE SET seconds = loads.seconds + excluded.seconds,
            cpus = loads.cpus + excluded.cpus, reserved = loads.reserved + excluded.reserved,
            busy = loads.busy + excluded.busy, outside = loads.outside + excluded.outside,
            waiting = loads.waiting + excluded.waiting, memory = loads.memory + excluded.memory,
            memory_reserved = loads.memory_reserved + excluded.memory_reserved,
            memory_used = loads.memory_used + excluded.memory_used";
        // One tick at a time, so that the first write after a long stop is as quick as any.
        let expire = "DELETE FROM loads WHERE grain = $1
            AND tick = (SELECT MIN(tick) FROM loads WHERE grain = $1 AND tick < $2)";
        let (sql, seconds) = (self.writing()?, span.as_seconds().round().max(1.0));
        for grain in GRAINS.into_iter().filter(|grain| grain.step >= span) {
            let mut rows = sql.insert("loads", add);
            for &(node, level) in levels {
                let amounts = level.amounts();
                // The bound leaves room for a day of such sums.
                let sum = |place: usize| ((amounts[place] / UNITS[place]).min(1e13) * seconds).round() as u64;
                let sums: [Value<'_>; 8] = array::from_fn(|place| sum(place).into());
                let head =
                    values![grain.seconds(), grain.tick(from), node.unwrap_or(CLUSTER), seconds as u64];
                rows.add(&[&head[..], &sums[..]].concat())?;
            }
            rows.finish()?;
            sql.send(expire, values![grain.seconds(), grain.tick(from - grain.kept)])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dandori_model::Size;

    use super::*;
    use crate::Cluster;

    #[test]
    fn old_load_is_kept_coarsely_and_then_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Cluster { id: "c".into(), signing_key: [0; 32] }).unwrap();
        let (node, at) =
            (Some(NodeId(7)), |step: i64| Moment::default() + Span::seconds(500 * DAY + 300 * step));
        let steps = 3 * 288 + 14;
        for step in 0..steps {
            let level = LoadLevel { busy: (step % 2) as f32, memory: Size::mib(64), ..LoadLevel::default() };
            store.add_loads(at(step), FINEST_GRAIN, &[(None, LoadLevel::default()), (node, level)]).unwrap();
        }
        let year = store.loads(node, at(steps) - Span::seconds(365 * DAY)..at(steps)).unwrap();
        let seen: Vec<_> = year.iter().map(|it| (it.span.as_seconds() as i64, it.level.busy)).collect();
        assert_eq!(seen, [(DAY, 0.5), (DAY, 0.5), (DAY, 0.5), (3600, 0.5), (300, 0.0), (300, 1.0)]);
        assert!(year.iter().all(|point| point.level.memory == Size::mib(64)));
        assert_eq!(store.loads(node, at(steps - 288)..at(steps)).unwrap().len(), 288);

        let fine =
            store.sql.one("SELECT COUNT(*) FROM loads WHERE grain = 300", &[], |row| row.number::<u64>());
        assert_eq!(fine.unwrap(), Some(2 * 577));
        let plan = store.sql.all(&format!("EXPLAIN QUERY PLAN {}", *QUERY), values![300, 7, 0], |row| {
            Ok(format!("{:?}", row.all()?))
        });
        assert!(plan.unwrap().concat().contains("(grain=? AND tick=? AND node=?)"));
    }
}
