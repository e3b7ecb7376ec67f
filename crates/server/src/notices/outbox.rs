//! Decides who hears of what, and keeps count of the notices that wait. It lives on the engine's thread, and is loaded
//! again whenever the engine is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::notices::{Ailment, Event, JobEnd, Notice, Notify, NotifyOn};
use dandori_model::{Moment, Verdict};
use dandori_store::notices::Tray;
use dandori_store::{JobRecord, Store};

use super::{NotifySettings, Receiver, shown};
use crate::failure::Result;
use crate::views;

/// Past these, further notices are dropped.
const IN_A_TRAY: u64 = 20_000;
const OF_A_USER: u64 = 100_000;
const TRAYS_OF_A_USER: usize = 1000;
/// No user has this name.
pub const SITE: &str = "";

pub struct Outbox {
    pub settings: NotifySettings,
    cluster: String,
    /// Of every user who has ever asked for a notice, so that the jobs of the others cost no query.
    choices: HashMap<String, Notify>,
    /// The nodes of which it was last told that they are set aside.
    pub(super) ailing: BTreeMap<String, Ailment>,
    waiting: BTreeMap<String, Waiting>,
    /// Notices that were added since the courier was last called.
    has_news: bool,
    /// Since the driver last asked.
    dropped: u64,
}

#[derive(Default)]
struct Waiting {
    by_receiver: BTreeMap<String, u64>,
    total: u64,
    is_overflowing: bool,
}

impl Outbox {
    pub fn load(store: &Store, settings: NotifySettings) -> dandori_store::Result<Self> {
        let mut waiting: BTreeMap<_, Waiting> = BTreeMap::new();
        for (Tray { owner, receiver }, count) in store.trays()? {
            let of_owner = waiting.entry(owner).or_default();
            of_owner.by_receiver.insert(receiver, count);
            of_owner.total += count;
        }
        Ok(Self {
            settings,
            cluster: store.cluster()?.id,
            choices: store.user_notices()?.into_iter().collect(),
            ailing: store.node_notices()?.into_iter().collect(),
            has_news: !waiting.is_empty(),
            waiting,
            dropped: 0,
        })
    }

    pub fn choice(&self, user: &str) -> Option<&Notify> {
        self.choices.get(user)
    }

    pub fn choose(&mut self, store: &Store, user: &str, choice: Notify) -> Result<()> {
        store.put_user_notices(user, &choice)?;
        self.choices.insert(user.into(), choice);
        Ok(())
    }

    /// The job and its tasks have been written.
    pub fn job_ended(&mut self, store: &Store, job: &JobRecord) -> Result<()> {
        let is_wanted = |on: Option<NotifyOn>| on.unwrap_or(NotifyOn::End).covers(job.state);
        let mut own = BTreeSet::new();
        if let Some(standing) = self.choices.get(&job.user) {
            let Notify { to, on } = match store.job_notices(job.id)? {
                Some(wish) if !wish.to.is_empty() => wish,
                wish => Notify { to: standing.to.clone(), on: wish.and_then(|it| it.on).or(standing.on) },
            };
            own.extend(to.into_iter().filter(|_| is_wanted(on)));
        }
        let site = self.settings.jobs.iter().filter(|_| is_wanted(self.settings.jobs_on));
        let site: BTreeSet<_> = site.map(Receiver::in_full).collect();
        if own.is_empty() && site.is_empty() {
            return Ok(());
        }
        let verdict = views::job(store, job.clone())?.verdict;
        let end = |name, verdict| {
            let JobRecord { id, state, tasks, started, .. } = *job;
            Event::JobEnded(JobEnd { job: id, name, user: job.user.clone(), state, verdict, tasks, started })
        };
        // The site's receivers may be read by anybody, and a reason or an unchosen name tells of the command.
        let public = end(job.is_named.then(|| job.name.clone()), Verdict { reason: None, ..verdict.clone() });
        let at = job.ended.unwrap_or(job.submitted);
        self.post(store, &job.user, own, at, end(Some(job.name.clone()), verdict))?;
        self.post(store, SITE, site, at, public)
    }

    pub(super) fn post(
        &mut self,
        store: &Store,
        owner: &str,
        to: BTreeSet<String>,
        at: Moment,
        event: Event,
    ) -> Result<()> {
        let notice = self.notice(at, event);
        for receiver in to {
            let waiting = self.waiting.entry(owner.into()).or_default();
            if waiting.has_room_for(owner, &receiver) {
                *waiting.by_receiver.entry(receiver.clone()).or_default() += 1;
                (waiting.total, self.has_news) = (waiting.total + 1, true);
                store.add_notice(&Tray { owner: owner.into(), receiver }, &notice)?;
            } else {
                self.dropped += 1;
                if !std::mem::replace(&mut waiting.is_overflowing, true) {
                    log::warn!("too many notices wait, so further ones for {} are dropped", shown(&receiver));
                }
            }
        }
        Ok(())
    }

    pub(super) fn notice(&self, at: Moment, event: Event) -> Notice {
        let subject = match &event {
            Event::JobEnded(end) => format!("job {}", end.job),
            Event::NodeSetAside { node, .. } | Event::NodeBack { node } => format!("node {node}"),
            Event::Test { user } => format!("user {user}"),
        };
        let id = blake3::hash(format!("{} {subject} {at}", self.cluster).as_bytes());
        Notice { id: format!("{:.32}", id.to_hex()), at, event }
    }

    /// Up to and with the notice at the place `last`.
    pub(super) fn remove(&mut self, store: &Store, tray: &Tray, last: u64) -> Result<()> {
        let removed = store.remove_notices(tray, last)?;
        let Some(waiting) = self.waiting.get_mut(&tray.owner) else { return Ok(()) };
        waiting.total = waiting.total.saturating_sub(removed);
        waiting
            .by_receiver
            .entry(tray.receiver.clone())
            .and_modify(|count| *count = count.saturating_sub(removed));
        waiting.by_receiver.retain(|_, count| *count > 0);
        if waiting.by_receiver.is_empty() {
            self.waiting.remove(&tray.owner);
        }
        Ok(())
    }

    /// Those that hold any notices, and how many.
    pub fn trays(&self) -> impl Iterator<Item = (Tray, u64)> {
        self.waiting.iter().flat_map(|(owner, waiting)| {
            let tray = |receiver: &String| Tray { owner: owner.clone(), receiver: receiver.clone() };
            waiting.by_receiver.iter().map(move |(receiver, &count)| (tray(receiver), count))
        })
    }

    pub fn undelivered(&self) -> u64 {
        self.waiting.values().map(|waiting| waiting.total).sum()
    }

    /// Whether any notice was added since the last call, and how many were dropped.
    pub fn take_news(&mut self) -> (bool, u64) {
        (std::mem::take(&mut self.has_news), std::mem::take(&mut self.dropped))
    }
}

impl Waiting {
    fn has_room_for(&self, owner: &str, receiver: &str) -> bool {
        let count = self.by_receiver.get(receiver).copied();
        let is_modest =
            self.total < OF_A_USER && (count.is_some() || self.by_receiver.len() < TRAYS_OF_A_USER);
        count < Some(IN_A_TRAY) && (is_modest || owner == SITE)
    }
}

#[cfg(test)]
mod tests {
    use dandori_store::Cluster;

    use super::*;

    #[test]
    fn a_full_tray_drops_its_own_notices_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Cluster { id: "a".into(), signing_key: [0; 32] }).unwrap();
        let mut outbox = Outbox::load(&store, NotifySettings::default()).unwrap();
        let mut post = |to: String| {
            outbox
                .post(&store, "ann", [to].into(), Moment::default(), Event::Test { user: "ann".into() })
                .unwrap();
        };
        (0..IN_A_TRAY + 5).for_each(|_| post("dead@example.org".into()));
        (0..TRAYS_OF_A_USER).for_each(|number| post(format!("{number}@example.org")));
        assert_eq!(outbox.take_news(), (true, 6));
        let loaded = Outbox::load(&store, NotifySettings::default()).unwrap();
        assert_eq!(loaded.undelivered(), IN_A_TRAY + TRAYS_OF_A_USER as u64 - 1);
        assert!(loaded.trays().eq(outbox.trays()));
    }
}
