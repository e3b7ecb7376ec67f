//! Tells the site of nodes that are set aside, and of their return.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use dandori_model::notices::{Ailment, Event};
use dandori_model::{Moment, Span};

use super::Receiver;
use super::outbox::SITE;
use crate::driver::{Core, now};
use crate::engine::{Health, TICKS_IN_TIMEOUT};
use crate::failure::Result;
use crate::shared::Shared;

/// A node that fails is set aside for at least three times as long.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PROBATION: Span = Span::seconds(6 * 3600);
/// A node that has been back for this long starts afresh.
const FORGIVEN_AFTER: Span = Span::seconds(86_400);

/// A node counts as back when it has been well for a node timeout, and twice as long each time. So one that flaps
/// makes few notices.
#[derive(Default)]
struct Probation {
    well_since: HashMap<String, Moment>,
    /// When each was last told to be back, and after how long.
    returns: HashMap<String, (Moment, Span)>,
}

pub async fn watch(shared: &Shared) {
    let (timeout, mut probation) = (shared.settings.node_timeout, Probation::default());
    if shared.notify.nodes.is_empty() {
        return;
    }
    loop {
        tokio::time::sleep(LONGEST_PAUSE.min(Duration::from(timeout) / TICKS_IN_TIMEOUT)).await;
        let Ok((told, mut health)) = shared.driver.look(|core| look(core)).await else { continue };
        let events = probation.review(now(), timeout, &told, &health);
        let removed: Vec<_> = told.into_keys().filter(|node| health.remove(node).is_none()).collect();
        if !events.is_empty() || !removed.is_empty() {
            // If it cannot be stored, the next look finds the same.
            let _ = shared.driver.change(|core| record(core, events, removed)).await;
        }
    }
}

/// What was last told, and how the nodes are that ail or have ailed.
fn look(core: &Core) -> (BTreeMap<String, Ailment>, BTreeMap<String, Health>) {
    let told = &core.outbox.ailing;
    let matters =
        |(name, health): &(&str, Health)| matches!(health, Health::Ailing(..)) || told.contains_key(*name);
    (told.clone(), core.engine.health().filter(matters).map(|(name, health)| (name.into(), health)).collect())
}

impl Probation {
    fn review(
        &mut self,
        now: Moment,
        timeout: Span,
        told: &BTreeMap<String, Ailment>,
        health: &BTreeMap<String, Health>,
    ) -> Vec<Event> {
        self.well_since.retain(|node, _| health.get(node) == Some(&Health::Well));
        self.returns.retain(|_, (at, _)| now - *at < FORGIVEN_AFTER);
        let event = |(node, health): (&String, &Health)| match *health {
            Health::Ailing(cause, ref reason) => {
                let is_news = told.get(node).is_none_or(|&told| cause == Ailment::Lost && told != cause);
                is_news.then(|| Event::NodeSetAside { node: node.clone(), cause, reason: reason.clone() })
            }
            Health::Well => {
                self.is_served(now, timeout, node).then(|| Event::NodeBack { node: node.clone() })
            }
            Health::Unknown => None,
        };
        health.iter().filter_map(event).collect()
    }

    fn is_served(&mut self, now: Moment, timeout: Span, node: &str) -> bool {
        let needed = self.returns.get(node).map_or(timeout, |&(_, last)| last + last).min(LONGEST_PROBATION);
        let is_served = now - *self.well_since.entry(node.into()).or_insert(now) >= needed;
        if is_served {
            self.returns.insert(node.into(), (now, needed));
        }
        is_served
    }
}

fn record(core: &mut Core, events: Vec<Event>, removed: Vec<String>) -> Result<()> {
    let to: BTreeSet<_> = core.outbox.settings.nodes.iter().map(Receiver::in_full).collect();
    for event in events {
        match &event {
            Event::NodeSetAside { node, cause, .. } => remember(core, node, Some(*cause))?,
            Event::NodeBack { node } => remember(core, node, None)?,
            _ => {}
        }
        core.outbox.post(&core.store, SITE, to.clone(), core.now, event)?;
    }
    removed.iter().try_for_each(|node| remember(core, node, None))
}

fn remember(core: &mut Core, node: &str, ailment: Option<Ailment>) -> Result<()> {
    match ailment {
        Some(ailment) => core.outbox.ailing.insert(node.into(), ailment),
        None => core.outbox.ailing.remove(node),
    };
    Ok(core.store.put_node_notices(node, ailment)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_fails_every_hour_for_a_day_is_told_of_five_times() {
        let (mut probation, mut told, mut causes) = (Probation::default(), BTreeMap::new(), Vec::new());
        for minute in 0..24 * 60 {
            let health =
                if minute % 60 == 0 { Health::Ailing(Ailment::Failing, String::new()) } else { Health::Well };
            let health = (health != Health::Well || !told.is_empty()).then(|| ("a".to_owned(), health));
            let now = Moment::default() + Span::seconds(60 * minute);
            for event in probation.review(now, Span::seconds(300), &told, &health.into_iter().collect()) {
                told.clear();
                if let Event::NodeSetAside { node, cause, .. } = event {
                    told.insert(node, cause);
                    causes.push(cause);
                }
            }
        }
        assert_eq!(causes, [Ailment::Failing; 5]);
    }
}
