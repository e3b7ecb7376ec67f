//! Which nodes may run which jobs.

use std::fmt;

use dandori_model::bridge::System;
use dandori_model::policy::{Payer, Queue, Reservation};
use dandori_model::{Launch, Placement, Request, counted};
use dandori_store::{Baggage, JobRecord, Reach};

use super::Engine;
use super::locality::baggage_of;
use super::nodes::Node;
use super::shares::payer_of;

/// All that decides where a job may run and which limits it runs under. Jobs that agree in it are one class.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Terms {
    pub user: String,
    pub account: String,
    pub volume: Option<String>,
    pub placement: Placement,
    /// The devices that it takes on each node.
    pub gpus: u32,
    pub nodes: u32,
    pub is_exclusive: bool,
    pub has_terminal: bool,
    pub baggage: Option<Box<Baggage>>,
    /// By whose fair share it is ranked, after a trade. It is charged to its own payer all the same.
    pub ranked_as: Option<Payer>,
}

impl Terms {
    pub fn new(
        user: &str,
        account: &str,
        request: Request,
        placement: &Placement,
        volume: Option<String>,
    ) -> Self {
        Self {
            user: user.into(),
            account: account.into(),
            volume,
            placement: placement.clone(),
            gpus: request.devices(),
            nodes: request.node_count(),
            is_exclusive: request.exclusive,
            has_terminal: false,
            baggage: None,
            ranked_as: None,
        }
    }

    pub fn launched_as(self, launch: &Launch) -> Self {
        Self { has_terminal: launch.terminal, baggage: baggage_of(launch), ..self }
    }

    pub fn of(job: &JobRecord) -> Self {
        let own = Self::new(&job.user, &job.account, job.request, &job.placement, job.volume.clone());
        let ranked_as =
            job.trading.as_ref().and_then(|it| it.place.as_ref()).map(|place| place.payer.clone());
        let ranked_as = ranked_as.filter(|payer| *payer != payer_of(&own));
        Self { has_terminal: job.has_terminal, baggage: job.baggage.clone(), ranked_as, ..own }
    }
}

/// Why a node may not run a job. The later ones come closer to it, and say more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bar<'a> {
    NotNamed,
    Excluded,
    Onward,
    OutsideReservation(&'a str),
    Label(&'a str, &'a str),
    Features,
    /// The job's nodes must agree in a label that this one lacks.
    Unlabelled(&'a str),
    /// An exclusive task would take more of it than a queue or a project allows.
    OverLimit {
        most: u32,
        of: &'static str,
    },
    /// Somebody sits waiting for a job with a terminal.
    Bridge,
    /// The job cannot be passed on so far.
    Beyond(Reach),
    /// A job that is not staged cannot leave the site.
    Cloud,
    User(&'a str),
    OtherAccount(&'a str),
    NoAccount(&'a str),
    Folder,
}

impl Bar<'_> {
    /// It was found by trying, and is tried again after a while.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::NoAccount(_) | Self::Folder)
    }
}

/// Goes on from a node's name.
impl fmt::Display for Bar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotNamed => write!(f, "is not among those of --node"),
            Self::Excluded => write!(f, "is among those of --exclude"),
            Self::Onward => write!(f, "leads to another dandori, and the job has come from one"),
            Self::Features => write!(
                f,
                "has no labels that match --constraint or the model of GPU; `dandori nodes` shows them"
            ),
            Self::OutsideReservation(name) => write!(f, "is not in the reservation {name}"),
            Self::Label(key, value) => write!(f, "lacks the label {key}={value}"),
            Self::Unlabelled(key) => write!(f, "has no label {key}, which --same needs"),
            Self::OverLimit { most, of } => write!(
                f,
                "is too large to take whole under the limit of {} of the job's queue or project; drop --exclusive",
                counted(*most, of)
            ),
            Self::Bridge => {
                write!(f, "is a bridge, which takes a job with a terminal only if --node names it")
            }
            Self::Beyond(Reach::OwnNodes) => {
                write!(
                    f,
                    "is a bridge, which takes no job with --checkpoint, --trace or --packages, and no virtual cluster"
                )
            }
            Self::Beyond(_) => {
                write!(f, "leads to another dandori, which does not have its data sets and objects")
            }
            Self::Cloud => {
                write!(f, "is a cloud instance, which does not see its folder; give --stage or --input")
            }
            Self::User(user) => write!(f, "does not serve the user {user}"),
            Self::OtherAccount(account) => {
                write!(f, "cannot run jobs as {account}, since its agent is not root and has no --share")
            }
            Self::NoAccount(account) => write!(f, "cannot run jobs as the Unix account {account}"),
            Self::Folder => write!(f, "does not see its folder"),
        }
    }
}

fn is_beyond(reach: Reach, node: &Node) -> bool {
    node.cluster().is_some_and(|cluster| match reach {
        Reach::Anywhere => false,
        Reach::ThisServer => cluster.system == System::Dandori,
        Reach::OwnNodes => true,
    })
}

/// A class's terms, with what the definitions that they name add.
pub(super) struct Sieve<'a> {
    terms: &'a Terms,
    queue: Option<&'a Queue>,
    most_cpus: Option<u32>,
    reservation: Option<&'a Reservation>,
}

impl<'a> Sieve<'a> {
    pub fn bar(&self, node: &Node) -> Option<Bar<'a>> {
        let (Terms { user, account, volume, placement, .. }, record) = (self.terms, &node.record);
        let mut labels =
            placement.labels.iter().chain(self.queue.into_iter().flat_map(|queue| &queue.labels));
        if !placement.nodes.is_empty() && !placement.nodes.contains(&record.name) {
            Some(Bar::NotNamed)
        } else if placement.filter.as_ref().is_some_and(|it| it.exclude.contains(&record.name)) {
            Some(Bar::Excluded)
        } else if placement.filter.as_ref().is_some_and(|it| it.has_crossed)
            && record.traits.cluster.as_ref().is_some_and(|it| it.system == System::Dandori)
        {
            Some(Bar::Onward)
        } else if placement.filter.as_ref().is_some_and(|it| !it.accepts(record.each_label())) {
            Some(Bar::Features)
        } else if let Some(reservation) = self.reservation.filter(|it| !it.nodes.contains(&record.name)) {
            Some(Bar::OutsideReservation(&reservation.name))
        } else if let Some((key, value)) = labels.find(|&(key, value)| record.label(key) != Some(value)) {
            Some(Bar::Label(key, value))
        } else if let Some(key) = self.shared_labels().find(|key| record.label(key).is_none()) {
            Some(Bar::Unlabelled(key))
        } else if let Some(bar) = self.over_limit(node) {
            Some(bar)
        } else if self.terms.has_terminal && placement.nodes.is_empty() && node.cluster().is_some() {
            Some(Bar::Bridge)
        } else if let Some(reach) =
            self.terms.baggage.as_ref().map(|it| it.reach).filter(|&it| is_beyond(it, node))
        {
            Some(Bar::Beyond(reach))
        } else if node.is_staged_only && volume.is_some() {
            Some(Bar::Cloud)
        } else if !record.serves(user) {
            Some(Bar::User(user))
        } else if record.traits.account.as_ref().is_some_and(|own| own != account) {
            Some(Bar::OtherAccount(account))
        } else if node.standing.lacks_account(account).is_some() {
            Some(Bar::NoAccount(account))
        } else {
            volume.as_ref().filter(|volume| node.standing.lacks_volume(volume).is_some()).map(|_| Bar::Folder)
        }
    }

    fn over_limit(&self, node: &Node) -> Option<Bar<'a>> {
        let over = |has: u32, most: Option<u32>, of| {
            let most =
                most.filter(|&most| self.terms.is_exclusive && has.saturating_mul(self.terms.nodes) > most)?;
            Some(Bar::OverLimit { most, of })
        };
        let most_gpus = self.queue.and_then(|queue| queue.max_user_gpus);
        let smallest = node.cluster().and_then(|it| it.machines.iter().map(|machines| machines.cpus).min());
        over(smallest.unwrap_or(node.record.capacity.cpus), self.most_cpus, "core")
            .or_else(|| over(node.gpu_count(), most_gpus, "GPU"))
    }

    /// The nodes of one task have the same group.
    pub fn group(&self, node: &Node) -> Vec<String> {
        self.shared_labels().filter_map(|key| node.record.label(key).cloned()).collect()
    }

    fn shared_labels(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.terms.placement.same.iter().map(String::as_str).filter(|&key| key != Placement::SPEED)
    }
}

impl super::policy::Policy {
    pub(super) fn sieve<'a>(&'a self, terms: &'a Terms) -> Sieve<'a> {
        let (queue, project) = (self.queue_of(&terms.placement), self.project_of(&terms.placement));
        Sieve {
            terms,
            queue,
            most_cpus: queue
                .and_then(Queue::most_cpus)
                .into_iter()
                .chain(project.and_then(|it| it.max_cpus))
                .min(),
            reservation: self.reservation_of(&terms.placement).map(|booked| &booked.reservation),
        }
    }
}

impl Engine {
    /// Names the node that comes closest to being allowed, among those that `suits` accepts, and what bars it.
    pub(super) fn closest_bar(&self, terms: &Terms, suits: impl Fn(&Node) -> bool) -> Option<String> {
        let sieve = self.policy.sieve(terms);
        let barred = || {
            self.nodes.values().filter(|node| suits(node)).filter_map(|node| Some((sieve.bar(node)?, node)))
        };
        let (bar, node) = barred().min_by_key(|&(bar, _)| std::cmp::Reverse(bar))?;
        let others = match barred().filter(|(other, _)| *other == bar).count() - 1 {
            0 => String::new(),
            others => format!(", like {},", counted(others as u64, "other")),
        };
        let name = &node.record.name;
        Some(match (bar, &terms.volume) {
            (Bar::NoAccount(account), _) => {
                format!("{name}{others} {bar} ({})", node.standing.lacks_account(account)?)
            }
            (Bar::Folder, Some(volume)) => format!(
                "{name}{others} {bar} ({}); with --stage it can run on any node",
                node.standing.lacks_volume(volume)?
            ),
            _ => format!("{name}{others} {bar}"),
        })
    }
}
