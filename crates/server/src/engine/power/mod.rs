//! Which nodes are on. The engine decides, and hands out [`Errand`]s for whatever takes I/O.
//!
//! A review has three steps, so that playing the queue forward holds nothing up: [`Engine::power_trial`], the
//! trial's own run, and [`Engine::review_power`].

mod cloud;
mod energy;
mod outage;
mod sleeping;
mod views;
mod waking;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dandori_model::power::{Pool, PowerChange, Rhythm, USUAL_BOOT, Wake};
use dandori_model::{Invalid, JobId, Moment, NodeId, Span, limits};
use dandori_schedule::{Dormant, Trial, Wanted, Warmth, lead};
use dandori_store::power::{Age, SitePower};
use dandori_store::usage::Level;

pub(super) use self::outage::OUTAGE;
use super::Engine;
use super::nodes::Node;

/// Between reviews, while nothing happens.
const LONGEST_PAUSE: Span = Span::seconds(10);
/// How many jobs of the queue are played.
const DEPTH: usize = 200;
/// Those that wait for other jobs are looked for among this many of the oldest.
const OLDEST: usize = 2000;
/// A boot time is the median of this many.
const BOOTS: usize = 5;
const RHYTHM_STORED: Span = Span::seconds(600);
const FIRST_RETRY: Span = Span::seconds(5);
const LONGEST_RETRY: Span = Span::seconds(1800);

/// It must not begin before the review that made it is committed. Each has a method for its outcome.
#[derive(Debug, Clone, PartialEq)]
pub enum Errand {
    /// For [`Engine::signalled`]. With Wake-on-LAN, the address and the target are filled in.
    Wake { node: NodeId, name: String, wake: Wake },
    /// For [`Engine::created`]. The instance must call within `patience`.
    Create { pool: Arc<Pool>, node: NodeId, name: String, tag: String, patience: Span },
    /// For [`Engine::destroyed`]. A stray has no node.
    Destroy { pool: Arc<Pool>, node: Option<NodeId>, tag: String, id: Option<String> },
    /// For [`Engine::listed`].
    List { pool: Arc<Pool> },
}

#[derive(Default)]
pub(super) struct Power {
    site: SitePower,
    /// The outage has begun.
    is_halted: bool,
    /// The nodes that may sleep, are asleep or have known watts, and the places of instances.
    managed: BTreeSet<NodeId>,
    fleets: BTreeMap<String, cloud::Fleet>,
    warmth: Warmth,
    /// The latest arrival that the stored rhythm has.
    rhythm_stored: Moment,
    /// Of the nodes that may sleep.
    usual_boot: Span,
    warm_cores: u64,
    /// The cores of each job that this pass has started.
    widths: Vec<u64>,
    wanted: Wanted,
    meter: energy::Meter,
    pub has_news: bool,
    /// Of the review that is being made.
    errands: Vec<Errand>,
    next_review: Moment,
}

/// What is known of a node's power, and is not stored.
#[derive(Default)]
pub(super) struct Powering {
    /// When it last had a task, or came up.
    pub idle_since: Moment,
    is_halted: bool,
    measured_watts: Option<f32>,
    /// An errand for it is under way.
    is_busy: bool,
    /// Of waking it, of its sleep command, or of destroying its instance.
    trouble: Retry,
    stays_up: Option<String>,
    /// An admin has woken it during an outage.
    is_kept_up: bool,
    signals: waking::Signals,
    place: cloud::Place,
}

impl Powering {
    pub fn new(is_halted: bool) -> Self {
        Self { is_halted, ..Self::default() }
    }
}

/// Something that has failed, and is tried again after pauses that double.
#[derive(Default)]
struct Retry {
    why: Option<String>,
    failures: u32,
    not_before: Moment,
}

impl Retry {
    /// Says whether the reason is a new one.
    fn fail(&mut self, now: Moment, why: &str) -> bool {
        let pause = FIRST_RETRY.times(f64::from(self.failures).exp2()).min(LONGEST_RETRY);
        (self.failures, self.not_before) = (self.failures + 1, now + pause);
        self.reword(why)
    }

    fn reword(&mut self, why: &str) -> bool {
        let why = why[..why.floor_char_boundary(2 * limits::NAME_BYTES)].trim_end_matches('.');
        self.why.replace(why.into()).as_deref() != Some(why)
    }
}

fn median(spans: impl IntoIterator<Item = Span>) -> Option<Span> {
    let mut spans = Vec::from_iter(spans);
    spans.sort();
    spans.get(spans.len() / 2).copied()
}

fn learn_boot(boots: &mut Vec<Span>, boot: Span) {
    boots.push(boot.clamp(Span::millis(100), limits::BOOT_TIME));
    boots.drain(..boots.len().saturating_sub(BOOTS));
}

impl Power {
    pub fn new(site: SitePower, rhythm: Rhythm, levels: BTreeMap<Level, u64>) -> Self {
        Self {
            site,
            rhythm_stored: rhythm.last,
            warmth: Warmth::new(rhythm),
            usual_boot: USUAL_BOOT,
            meter: energy::Meter::new(levels),
            has_news: true,
            ..Self::default()
        }
    }

    fn is_active(&self) -> bool {
        !self.managed.is_empty() || !self.fleets.is_empty() || self.meter.is_running()
    }

    /// Says whether that moment has come. If not, there will be a review then.
    fn is_due(&mut self, now: Moment, at: Moment) -> bool {
        if at > now {
            self.next_review = self.next_review.min(at);
        }
        at <= now
    }

    /// Whether a task should start on the node too soon for it to be off now.
    fn wants(&self, now: Moment, id: NodeId, boot: Span) -> bool {
        self.wanted.nodes.get(&id).is_some_and(|&at| at <= now + lead(boot))
    }

    /// Of a node's state.
    pub fn note_change(&mut self) {
        (self.has_news, self.meter.has_switched) = (true, true);
    }

    pub fn note_start(&mut self, cores: u64) {
        self.widths.push(cores);
    }
}

impl Node {
    /// It takes no work now, and would if it were asked to.
    pub(super) fn is_dormant(&self) -> bool {
        let power = &self.record.power;
        let is_ready = match (&power.pool, &power.instance) {
            (None, _) => power.rest.is_some() && self.power.trouble.why.is_none() && self.can_be_woken(),
            (_, None) => self.power.place.is_on_offer,
            (_, Some(instance)) => instance.age == Age::Starting,
        };
        is_ready && self.record.drain.is_none() && !self.power.is_halted
    }

    /// Its agent is not expected to call.
    pub(super) fn is_off(&self) -> bool {
        self.record.power.rest.is_some() || (self.record.power.pool.is_some() && !self.is_serving())
    }

    /// Its power lets it take work.
    pub(super) fn is_powered(&self) -> bool {
        !self.is_off() && !self.power.is_halted && !self.power.place.is_surplus
    }

    fn known_boot(&self) -> Option<Span> {
        median(self.record.power.boots.iter().copied())
    }

    fn boot(&self) -> Span {
        self.known_boot().unwrap_or(USUAL_BOOT)
    }
}

impl Engine {
    /// Whether there should be a review now.
    pub fn take_power_news(&mut self) -> bool {
        std::mem::take(&mut self.power.has_news) && self.power.is_active()
    }

    /// `None` if no work could want a node.
    pub fn power_trial(&self, now: Moment) -> Option<Trial> {
        let may_switch = |node: &Node| {
            node.runs.is_empty() && (node.record.traits.sleep.is_some() || node.is_off() || node.is_serving())
        };
        if self.power.is_halted || !self.managed().any(may_switch) {
            return None;
        }
        let blocked = self.jobs.values().take(OLDEST).filter(|job| !job.unmet.is_empty());
        let later = self.begins.iter().map(|&(_, job)| job).take(DEPTH);
        let open: BTreeSet<JobId> = blocked.map(|job| job.record.id).take(DEPTH).chain(later).collect();
        let mut trial = self.scheduler.trial(self.deferred(now, open, DEPTH), DEPTH)?;
        for node in self.managed().filter(|node| node.record.power.pool.is_none()) {
            let (boot, id) = (node.boot(), node.record.id);
            trial.horizon = trial.horizon.max(lead(boot));
            match node.record.power.rest.filter(|_| node.is_dormant()).map(|rest| rest.waking) {
                Some(Some(since)) => trial.coming.push(coming(now, id, since, boot)),
                Some(None) => trial.asleep.push(Dormant { ready: now + boot, node: id }),
                None => {}
            }
        }
        self.offer_pools(now, &mut trial);
        Some(trial)
    }

    /// Switches nodes on and off. With the errands comes the time of the next review, if nothing else happens.
    pub fn review_power(&mut self, now: Moment, wanted: Wanted) -> (Vec<Errand>, Option<Moment>) {
        (self.power.wanted, self.power.next_review) = (wanted, now + LONGEST_PAUSE);
        let boots = self.managed().filter(|node| node.record.traits.sleep.is_some()).map(Node::boot);
        self.power.usual_boot = median(boots).unwrap_or(USUAL_BOOT);
        self.review_wanted(now);
        self.review_idle(now);
        self.review_waking(now);
        self.review_fleets(now);
        self.book_energy(now);
        let rhythm = &self.power.warmth.rhythm;
        if rhythm.last - self.power.rhythm_stored >= RHYTHM_STORED {
            (self.power.rhythm_stored, self.changes.rhythm) = (rhythm.last, Some(rhythm.clone()));
        }
        (std::mem::take(&mut self.power.errands), self.power.is_active().then_some(self.power.next_review))
    }

    /// Call it after planning.
    pub(super) fn note_warmth(&mut self, now: Moment) {
        if !self.power.managed.is_empty() {
            self.power.warmth.note(now, self.power.usual_boot, self.scheduler.busy(), &self.power.widths);
        }
        self.power.widths.clear();
    }

    /// Call it after an exchange has been applied.
    pub(super) fn power_heard(&mut self, now: Moment, id: NodeId, is_hello: bool, watts: Option<f32>) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.power.measured_watts = watts.filter(|it| (0.0..=dandori_model::power::Watts::MOST).contains(it));
        if node.record.power.pool.is_some() {
            self.instance_heard(now, id);
        } else if node.record.power.rest.is_some() {
            self.sleeper_heard(now, id, is_hello);
        }
    }

    pub(super) fn set_power(&mut self, now: Moment, id: NodeId, change: PowerChange) -> Result<(), Invalid> {
        change.check()?;
        let Some(node) = self.nodes.get_mut(&id) else { return Ok(()) };
        if node.record.power.pool.is_some() || node.cluster().is_some() {
            return Err(Invalid(format!(
                "{} is a bridge or an instance, and has no power to set",
                node.record.name
            )));
        }
        let (power, PowerChange { wake, boot_time, watts }) = (&mut node.record.power, change);
        if let Some(mut wake) = wake {
            if let Wake::Lan { mac: mac @ None, broadcast: Some(_) } = &mut wake {
                *mac = if let Some(Wake::Lan { mac, .. }) = power.wake { mac } else { None };
                if mac.is_none() && node.record.traits.lan.is_none() {
                    return Err(Invalid(format!(
                        "the network card of {} is not known; add --wake-on-lan=MAC",
                        node.record.name
                    )));
                }
            }
            (power.wake, node.power.trouble.failures, node.power.trouble.not_before) = (Some(wake), 0, now);
        }
        if let Some(boot) = boot_time {
            power.boots = vec![boot];
        }
        if let Some(watts) = watts {
            power.watts = (watts.busy > 0.0).then_some(watts);
        }
        self.store_node(now, id);
        Ok(())
    }

    /// Call it whenever the scheduler is told of the node.
    pub(super) fn enrol_in_power(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id) else { return };
        let power = &node.record.power;
        let is_managed = node.record.traits.sleep.is_some()
            || power.rest.is_some()
            || power.pool.is_some()
            || power.watts.is_some()
            || node.power.measured_watts.is_some();
        if is_managed && !node.record.is_removed {
            self.power.has_news |= self.power.managed.insert(id);
        } else {
            self.power.managed.remove(&id);
        }
        self.scheduler.set_dormant(id, node.is_dormant() && !node.record.is_removed);
    }

    fn managed(&self) -> impl Iterator<Item = &Node> {
        self.power.managed.iter().filter_map(|id| self.nodes.get(id))
    }

    fn managed_ids(&self, filter: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        self.managed().filter(|node| filter(node)).map(|node| node.record.id).collect()
    }

    /// Call it when a node's record has changed.
    fn store_node(&mut self, now: Moment, id: NodeId) {
        self.changes.nodes.extend(self.nodes.get(&id).map(|node| (id, node.record.clone())));
        self.power.meter.has_switched = true;
        self.tell_scheduler(id);
        self.note_state(now, id);
        self.review_node(id);
    }

    fn store_site(&mut self) {
        (self.changes.power, self.power.has_news) = (Some(self.power.site.clone()), true);
    }
}

/// One that is late is expected soon.
fn coming(now: Moment, node: NodeId, since: Moment, boot: Span) -> Dormant {
    Dormant { ready: (since + boot).max(now + boot.times(0.1)), node }
}
