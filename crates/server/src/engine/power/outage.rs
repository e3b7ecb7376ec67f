//! Stopping the whole cluster, and starting it again.

use dandori_model::power::{Outage, StopRequest};
use dandori_model::{Invalid, Moment, Span, limits};
use dandori_schedule::{Booking, BookingId};
use dandori_store::Eviction;

use crate::engine::Engine;

/// To the scheduler an outage is a reservation of all nodes, for nobody.
pub const OUTAGE: BookingId = BookingId(0);
/// How long it is taken to last, if it has no end.
const OPEN_ENDED: Span = Span::seconds(100 * 365 * 86_400);
const CLOCKS_DIFFER: Span = Span::seconds(120);

impl Engine {
    /// It takes the place of any earlier stop.
    pub fn stop_cluster(&mut self, now: Moment, request: StopRequest) -> Result<(), Invalid> {
        let start = request.at.unwrap_or(now).max(now);
        if let Some(at) = request.at.filter(|&at| at + CLOCKS_DIFFER < now) {
            return Err(Invalid(format!("{at} has passed; to stop now, give no time")));
        } else if request.until.is_some_and(|end| end <= start) {
            return Err(Invalid("a stop must end after it begins; give a later end, with its date".into()));
        } else if start > now + limits::SPAN {
            return Err(Invalid(format!("a stop must begin within {}", limits::SPAN)));
        } else if self.power.is_halted && start > now {
            return Err(Invalid(
                "the cluster is stopped already; start it first with `dandori power on`".into(),
            ));
        }
        let evicts = request.force || start > now;
        self.power.site.outage = Some(Outage { start, end: request.until, evicts });
        self.store_site();
        self.book_outage();
        if start == now {
            self.halt(now, evicts);
        }
        Ok(())
    }

    /// Ends a stop, or calls it off. What it has put to sleep is woken, and so is what was switched off by hand.
    pub fn start_cluster(&mut self, now: Moment) {
        let is_planned = self.power.site.outage.take().is_some_and(|outage| outage.start > now);
        self.store_site();
        self.book_outage();
        self.set_halted(now, false);
        let off = self.nodes.values().filter(|node| node.is_off() || node.record.power.wake.is_some());
        for id in Vec::from_iter(off.filter(|_| !is_planned).map(|node| node.record.id)) {
            // `power` shows those that nothing could wake.
            self.wake_now(now, id).ok();
        }
    }

    pub(in crate::engine) fn outage_start(&self) -> Option<Moment> {
        self.power.site.outage.map(|outage| outage.start)
    }

    pub(in crate::engine) fn is_halted(&self) -> bool {
        self.power.is_halted
    }

    pub(in crate::engine) fn next_outage_change(&self) -> Option<Moment> {
        self.power.site.outage.and_then(|it| if self.power.is_halted { it.end } else { Some(it.start) })
    }

    /// Begins or ends it, if the time has come.
    pub(in crate::engine) fn keep_outage(&mut self, now: Moment) {
        match self.power.site.outage {
            Some(outage) if outage.end.is_some_and(|end| end <= now) => self.start_cluster(now),
            Some(outage) if !self.power.is_halted && outage.start <= now => self.halt(now, outage.evicts),
            _ => {}
        }
    }

    /// Call it when a node has been added. What runs in another cluster does not mind an outage here.
    pub(in crate::engine) fn book_outage(&mut self) {
        let booking = |Outage { start, end, .. }| {
            let own = self.nodes.values().filter(|node| node.cluster().is_none());
            Booking {
                nodes: own.map(|node| node.record.id).collect(),
                start,
                end: end.unwrap_or(start + OPEN_ENDED),
            }
        };
        self.scheduler.set_booking(OUTAGE, self.power.site.outage.map(booking));
        self.order_changed = true;
    }

    fn halt(&mut self, now: Moment, evicts: bool) {
        self.set_halted(now, true);
        for id in Vec::from_iter(self.nodes.keys().copied()) {
            self.recall_from(id);
            for run in self.runs_on(id) {
                if self.is_bridge(id) {
                    self.withdraw(now, run);
                } else if evicts {
                    self.evict(now, run, Eviction::Outage);
                }
            }
        }
    }

    fn set_halted(&mut self, now: Moment, is_halted: bool) {
        (self.power.is_halted, self.power.has_news) = (is_halted, true);
        for id in Vec::from_iter(self.nodes.keys().copied()) {
            self.nodes.entry(id).and_modify(|node| {
                (node.power.is_halted, node.power.is_kept_up, node.power.idle_since) =
                    (is_halted, false, now);
                node.record.power.rest.iter_mut().for_each(|rest| rest.is_demanded = false);
            });
            self.tell_scheduler(id);
            self.note_state(now, id);
            self.review_node(id);
        }
    }
}
