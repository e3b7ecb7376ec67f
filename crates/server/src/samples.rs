//! Looks at the load of all nodes now and then, and stores it and their changes of state in batches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dandori_model::samples::{LoadAhead, LoadLevel, LoadPoint};
use dandori_model::{Moment, NodeId, Span};
use dandori_store::samples::FINEST_GRAIN;
use tokio::time::sleep;

use crate::driver::{Core, now};
use crate::failure::Result;
use crate::shared::Shared;

/// A server that has just started looks more often, so that it soon has a curve to show.
const SHORTEST_PAUSE: Span = Span::seconds(3);
const LONGEST_PAUSE: Span = Span::seconds(30);
/// So long the looks themselves are shown. A grain is stored well within that.
const RECENT: Span = Span::seconds(900);
/// In one commit, which holds all else up.
const NODES_AT_ONCE: usize = 500;
/// The engine spends at most one part in so many on working out the cluster's present load.
const THRIFT: u32 = 100;

#[derive(Default)]
pub struct Samples {
    recent: Mutex<VecDeque<Arc<Look>>>,
    present: Mutex<Option<Present>>,
}

/// It stands for the time since the look before.
struct Look {
    from: Moment,
    span: Span,
    /// In order. `None` is the cluster.
    levels: Vec<(Option<NodeId>, LoadLevel)>,
}

#[derive(Clone)]
pub struct Present {
    pub level: LoadLevel,
    pub ahead: Vec<LoadAhead>,
    good_until: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Look {
    fn take(core: &Core, before: Moment) -> Self {
        let span = (core.now - before).min(LONGEST_PAUSE.times(2.0));
        let nodes = core.engine.node_loads().into_iter().map(|(node, level)| (Some(node), level));
        let levels = [(None, core.engine.cluster_load())].into_iter().chain(nodes).collect();
        Self { from: core.now - span, span, levels }
    }

    fn grain(&self) -> i64 {
        self.from.as_micros() / FINEST_GRAIN.as_micros()
    }

    fn level(&self, node: Option<NodeId>) -> Option<LoadLevel> {
        self.levels.binary_search_by_key(&node, |level| level.0).ok().map(|place| self.levels[place].1)
    }
}

impl Samples {
    /// When the looks that are in memory begin, and what they saw of a node or else of the cluster.
    pub fn recent(&self, node: Option<NodeId>) -> (Option<Moment>, Vec<LoadPoint>) {
        let looks = lock(&self.recent);
        let point = |it: &Arc<Look>| Some(LoadPoint { from: it.from, span: it.span, level: it.level(node)? });
        (looks.front().map(|look| look.from), looks.iter().filter_map(point).collect())
    }

    fn add(&self, look: Arc<Look>) {
        let mut looks = lock(&self.recent);
        looks.retain(|earlier| earlier.from <= look.from && look.from - earlier.from <= RECENT);
        looks.push_back(look);
    }
}

/// The cluster's. In a large one it may be a few seconds old.
pub async fn present(shared: &Shared) -> Result<Present> {
    let known = lock(&shared.samples.present).clone();
    if let Some(present) = known.filter(|present| Instant::now() < present.good_until) {
        return Ok(present);
    }
    let fresh = shared.driver.look(|core| {
        let start = Instant::now();
        let (level, ahead) = (core.engine.cluster_load(), core.engine.load_ahead(core.now, None));
        let rest = (start.elapsed() * THRIFT).min(Duration::from(LONGEST_PAUSE));
        Present { level, ahead, good_until: start + rest }
    });
    fresh.await.inspect(|present| *lock(&shared.samples.present) = Some(present.clone()))
}

pub async fn keep(shared: Arc<Shared>) {
    let (mut before, mut unstored) = (now(), Vec::<Arc<Look>>::new());
    loop {
        sleep((now() - shared.started).times(0.25).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).into()).await;
        let seen =
            shared.driver.look(move |core| (Arc::new(Look::take(core, before)), core.trouble.is_none()));
        let Ok((look, can_write)) = seen.await else { continue };
        before = look.from + look.span;
        shared.samples.add(Arc::clone(&look));
        let is_due = unstored.first().is_some_and(|first| first.grain() != look.grain());
        let due = if is_due { std::mem::take(&mut unstored) } else { Vec::new() };
        unstored.push(look);
        // A failure has been logged. More tries would only make the nodes say hello again.
        if can_write && store_loads(&shared, &due).await.is_ok() {
            let _ = store_state_changes(&shared).await;
        }
    }
}

/// They are of one grain.
async fn store_loads(shared: &Shared, looks: &[Arc<Look>]) -> Result<()> {
    let Some(from) = looks.first().map(|first| first.from) else { return Ok(()) };
    for (span, levels) in means(looks) {
        for some in levels.chunks(NODES_AT_ONCE).map(Vec::from) {
            let span = span.min(FINEST_GRAIN);
            shared.driver.change(move |core| Ok(core.store.add_loads(from, span, &some)?)).await?;
        }
    }
    Ok(())
}

/// By how long each node was seen.
fn means(looks: &[Arc<Look>]) -> BTreeMap<Span, Vec<(Option<NodeId>, LoadLevel)>> {
    let mut seen: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for look in looks.iter().filter(|look| look.span > Span::ZERO) {
        look.levels.iter().for_each(|(node, level)| seen.entry(*node).or_default().push((level, look.span)));
    }
    let mut means: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (node, levels) in seen {
        let whole = levels.iter().fold(Span::ZERO, |sum, &(_, span)| sum + span);
        let parts = levels.into_iter().map(|(&level, span)| (level, span.as_seconds() / whole.as_seconds()));
        means.entry(whole).or_default().push((node, LoadLevel::sum(parts)));
    }
    means
}

async fn store_state_changes(shared: &Shared) -> Result<()> {
    let store_some = |core: &mut Core| {
        let changed = core.engine.take_state_changes(NODES_AT_ONCE);
        changed.iter().try_for_each(|(node, changes)| core.store.add_state_changes(*node, changes))?;
        Ok(changed.len() == NODES_AT_ONCE)
    };
    while shared.driver.change(store_some).await? {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_is_over_the_time_for_which_the_node_was_seen() {
        let (node, busy) = (Some(NodeId(1)), |busy| LoadLevel { busy, ..LoadLevel::default() });
        let look = |seconds, levels| {
            Arc::new(Look { from: Moment::default(), span: Span::seconds(seconds), levels })
        };
        let looks = [look(10, vec![(None, busy(4.0)), (node, busy(4.0))]), look(30, vec![(None, busy(0.0))])];
        let expected =
            [(Span::seconds(10), vec![(node, busy(4.0))]), (Span::seconds(40), vec![(None, busy(1.0))])];
        assert_eq!(means(&looks), expected.into());
    }
}
