//! What a pool has spent, by its own price. The provider's bill is never read.

use dandori_model::{Moment, Span};
use dandori_store::power::Instance;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Fleet;
use crate::engine::Engine;

/// Instances are given up this long before the money has run out, since destroying them takes a moment.
const MARGIN: Span = Span::seconds(10);
/// For each of them, since only a few are destroyed at once.
const MARGIN_OF_EACH: Span = Span::millis(500);

fn start_of_month(now: Moment) -> Moment {
    let first = TimeZone::UTC.to_datetime(Timestamp::from(now)).date().first_of_month();
    TimeZone::UTC.to_timestamp(first.into()).map_or(now, Moment::from)
}

fn cost(now: Moment, instance: &Instance) -> f64 {
    instance.price * (now - instance.since.max(start_of_month(now))).as_hours()
}

impl Engine {
    /// This month.
    pub(super) fn spent(&self, now: Moment, fleet: &Fleet) -> f64 {
        let account =
            self.power.site.pools.get(&fleet.pool.name).filter(|it| it.month >= start_of_month(now));
        self.instances(fleet)
            .fold(account.map_or(0.0, |it| it.spent), |sum, instance| sum + cost(now, instance))
    }

    pub(super) fn money_left(&self, now: Moment, fleet: &Fleet) -> f64 {
        fleet.pool.max_spend.unwrap_or_default() - self.spent(now, fleet)
    }

    /// Until it has started, and has been idle for as long as it may.
    pub(super) fn can_pay_for_one(&self, now: Moment, fleet: &Fleet) -> bool {
        let to_destroy = MARGIN_OF_EACH.times(self.instances(fleet).count() as f64);
        let life = (self.pool_boot(fleet) + fleet.pool.idle + to_destroy).as_hours();
        fleet.pool.price.unwrap_or_default() * life + self.rate(fleet) * life <= self.money_left(now, fleet)
    }

    /// When its instances must go, if it keeps them all.
    pub(super) fn broke_at(&self, now: Moment, fleet: &Fleet) -> Option<Moment> {
        let margin = MARGIN.min(fleet.pool.idle) + MARGIN_OF_EACH.times(self.instances(fleet).count() as f64);
        let lasts =
            |rate: f64| Span::from_seconds((self.money_left(now, fleet) / rate * 3600.0).clamp(0.0, 1e9));
        Some(self.rate(fleet)).filter(|&rate| rate > 0.0).map(|rate| now + lasts(rate) - margin)
    }

    /// For an instance that is gone.
    pub(super) fn charge_pool(&mut self, now: Moment, pool: &str, instance: &Instance) {
        let (account, month) = (self.power.site.pools.entry(pool.into()).or_default(), start_of_month(now));
        if account.month < month {
            (account.month, account.spent) = (month, 0.0);
        }
        account.spent += cost(now, instance);
        self.store_site();
    }

    /// For an hour.
    fn rate(&self, fleet: &Fleet) -> f64 {
        self.instances(fleet).map(|instance| instance.price).sum()
    }

    fn instances<'a>(&'a self, fleet: &'a Fleet) -> impl Iterator<Item = &'a Instance> {
        self.places(fleet).filter_map(|node| node.record.power.instance.as_ref())
    }
}
