//! Fair share: among jobs of one priority, those of whoever has lately had least go first.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;

use dandori_model::policy::{Payer, ShareStatus};
use dandori_model::{Moment, Span};
use dandori_schedule::{PayerId, Scheduler};
use dandori_store::Charge;

use super::Engine;
use super::eligibility::Terms;

/// Running tasks count as if they had already run this much longer, so that a start tells at once.
const LOOK_AHEAD_SECONDS: f64 = 60.0;
/// Payers whose use is within about 40% of each other's are equals, and their jobs go in the learned order.
const TIERS_IN_A_DOUBLING: f64 = 2.0;

#[derive(Default)]
pub(super) struct Shares {
    ids: BTreeMap<Payer, PayerId>,
    accounts: Vec<Account>,
}

#[derive(Clone)]
struct Account {
    payer: Payer,
    share: u32,
    charge: Charge,
    /// Of its running tasks.
    cpus: u64,
    tier: u32,
    /// The charge has grown since it was stored.
    is_unsaved: bool,
}

impl Account {
    fn advance(&mut self, now: Moment, half_life: Span) {
        let (rate, seconds) = (LN_2 / half_life.as_seconds(), (now - self.charge.at).as_seconds());
        let faded = -(-rate * seconds).exp_m1();
        // Under a steady load the charge tends to this.
        let level = self.cpus as f64 / rate;
        self.charge = Charge {
            cpu_seconds: self.charge.cpu_seconds + (level - self.charge.cpu_seconds) * faded,
            at: now,
        };
        self.is_unsaved |= self.cpus > 0;
    }

    fn rank(&mut self, id: PayerId, scheduler: &mut Scheduler) {
        let used = (self.charge.cpu_seconds + self.cpus as f64 * LOOK_AHEAD_SECONDS) / f64::from(self.share);
        let tier = ((1.0 + used).log2() * TIERS_IN_A_DOUBLING) as u32;
        if std::mem::replace(&mut self.tier, tier) != tier {
            scheduler.set_tier(id, tier);
        }
    }
}

impl Shares {
    /// Who is charged, and by whose share it is ranked.
    pub fn ids_of(&mut self, terms: &Terms) -> [PayerId; 2] {
        let own = payer_of(terms);
        [own.clone(), terms.ranked_as.clone().unwrap_or(own)]
            .map(|payer| self.open(payer, Charge { cpu_seconds: 0.0, at: Moment::default() }))
    }

    /// Who would be charged. It opens no account.
    pub fn trial_id(&self, terms: &Terms) -> PayerId {
        self.ids.get(&payer_of(terms)).copied().unwrap_or(PayerId(self.accounts.len() as u32))
    }

    pub fn open(&mut self, payer: Payer, charge: Charge) -> PayerId {
        *self.ids.entry(payer.clone()).or_insert_with(|| {
            self.accounts.push(Account { payer, share: 1, charge, cpus: 0, tier: 0, is_unsaved: false });
            PayerId(self.accounts.len() as u32 - 1)
        })
    }
}

impl Engine {
    /// The payer's tasks have given up `freed` cores, and taken `taken`.
    pub(super) fn charge(&mut self, now: Moment, id: PayerId, freed: u64, taken: u64) {
        let half_life = self.rules.share_half_life;
        if let Some(account) =
            self.shares.accounts.get_mut(id.0 as usize).filter(|_| freed != taken && half_life > Span::ZERO)
        {
            account.advance(now, half_life);
            account.cpus = account.cpus + taken - freed;
            account.share = share_of(&self.policy, &account.payer);
            let before = account.tier;
            account.rank(id, &mut self.scheduler);
            self.order_changed |= account.tier != before;
        }
    }

    /// Lets charges fade and grow, and stores them. A crash forgets only what was used since.
    pub(super) fn review_shares(&mut self, now: Moment) {
        let half_life = self.rules.share_half_life;
        for (id, account) in (0..).zip(&mut self.shares.accounts).filter(|_| half_life > Span::ZERO) {
            account.share = share_of(&self.policy, &account.payer);
            account.advance(now, half_life);
            account.rank(PayerId(id), &mut self.scheduler);
            if std::mem::take(&mut account.is_unsaved) {
                self.changes.charges.insert(account.payer.clone(), account.charge);
            }
        }
    }

    /// The first in the queue first. Empty if fair share is off.
    pub fn shares(&self, now: Moment) -> Vec<ShareStatus> {
        let half_life = self.rules.share_half_life;
        let status = |mut account: Account| {
            account.advance(now, half_life);
            let share = share_of(&self.policy, &account.payer);
            ShareStatus {
                payer: account.payer,
                share,
                cpu_seconds: account.charge.cpu_seconds,
                tier: account.tier,
            }
        };
        let mut all: Vec<_> =
            self.shares.accounts.iter().filter(|_| half_life > Span::ZERO).cloned().map(status).collect();
        all.sort_by(|a, b| (a.tier, &a.payer).cmp(&(b.tier, &b.payer)));
        all
    }
}

fn share_of(policy: &super::policy::Policy, payer: &Payer) -> u32 {
    match payer {
        Payer::Project(name) => policy.projects.get(name).map_or(1, |project| project.share),
        Payer::User(_) => 1,
    }
}

pub(super) fn payer_of(terms: &Terms) -> Payer {
    terms.placement.project.clone().map_or_else(|| Payer::User(terms.user.clone()), Payer::Project)
}
