//! The kinds of fault, a random series of them, and how each begins and ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::Signal;

use crate::cluster::{AGENTS, Cluster, NODE_TIMEOUT, server_count};
use crate::disk::Switch;

/// After this long a silent leader is deposed.
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    Kill,
    Pause,
    LongPause,
    Partition,
    LongPartition,
    SlowSyncs,
    FullDisk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Server,
    Agent,
}

/// Dealt from shuffled decks, so that a short run has every kind.
const DECK: [(Harm, Role, usize); 12] = [
    (Harm::Kill, Role::Server, 3),
    (Harm::Kill, Role::Agent, 4),
    (Harm::Pause, Role::Server, 1),
    (Harm::Pause, Role::Agent, 2),
    (Harm::LongPause, Role::Server, 1),
    (Harm::LongPause, Role::Agent, 1),
    (Harm::Partition, Role::Server, 1),
    (Harm::Partition, Role::Agent, 1),
    (Harm::LongPartition, Role::Agent, 1),
    (Harm::SlowSyncs, Role::Server, 1),
    (Harm::FullDisk, Role::Server, 1),
    (Harm::FullDisk, Role::Agent, 1),
];

#[derive(Debug)]
pub struct Fault {
    harm: Harm,
    role: Role,
    victims: Range<usize>,
    /// Whether a partition ends by resetting its connections.
    resets: bool,
    /// The least time since the fault before.
    pub gap: Duration,
    pub length: Duration,
}

pub fn plan(random: &mut Rng, count: usize, is_on_postgres: bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut deck: Vec<_> = DECK.iter().flat_map(|&(harm, role, n)| vec![(harm, role); n]).collect();
        random.shuffle(&mut deck);
        for (harm, role) in deck {
            let least = match (harm, role) {
                (Harm::LongPause, Role::Server) if is_on_postgres => LEADER_TIMEOUT,
                (Harm::LongPause | Harm::LongPartition, _) => NODE_TIMEOUT * 3 / 2,
                (Harm::SlowSyncs | Harm::FullDisk, _) => Duration::from_millis(500),
                _ => Duration::ZERO,
            };
            let victims = if role == Role::Agent { AGENTS } else { server_count(is_on_postgres) };
            faults.push(Fault {
                harm,
                role,
                victims: match (harm, role) {
                    // Servers share their database and their folder of files.
                    (Harm::SlowSyncs | Harm::FullDisk, Role::Server) => 0..victims,
                    _ => {
                        let index = random.usize(..victims);
                        index..index + 1
                    }
                },
                resets: random.bool(),
                gap: Duration::from_millis(random.u64(50..500)),
                length: least + Duration::from_millis(random.u64(50..700)),
            });
        }
    }
    faults.truncate(count);
    faults
}

impl Fault {
    pub fn has_same_victim(&self, other: &Self) -> bool {
        self.role == other.role && self.victims.clone().any(|index| other.victims.contains(&index))
    }

    pub fn set(&self, cluster: &mut Cluster, is_on: bool) -> Result<()> {
        self.victims.clone().try_for_each(|index| self.set_for(index, cluster, is_on))
    }

    fn set_for(&self, index: usize, cluster: &mut Cluster, is_on: bool) -> Result<()> {
        let daemons = if self.role == Role::Server { &mut cluster.servers } else { &mut cluster.agents };
        let daemon = daemons.get_mut(index).context("there is no such daemon")?;
        match self.harm {
            Harm::Kill if is_on => daemon.kill()?,
            Harm::Kill => daemon.revive()?,
            Harm::Pause | Harm::LongPause => {
                daemon.signal(if is_on { Signal::STOP } else { Signal::CONT })?
            }
            Harm::Partition | Harm::LongPartition => {
                // A server is cut off from its users as well as from its database.
                let users = (self.role == Role::Server).then_some(&cluster.client_line);
                for line in users.into_iter().chain([&daemon.line]) {
                    line.resets.store(self.resets, Relaxed);
                    line.is_cut.store(is_on, Relaxed);
                }
            }
            Harm::SlowSyncs => {
                daemon.line.delays_commits.store(is_on, Relaxed);
                Switch::slow(&daemon.home).set(is_on)?;
            }
            Harm::FullDisk => Switch::full(&daemon.home).set(is_on)?,
        }
        Ok(())
    }
}

pub fn print_counts(faults: &[Fault]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for fault in faults {
        *counts.entry((fault.harm, fault.role)).or_default() += 1;
    }
    let stops = faults.iter().filter(|it| matches!(it.harm, Harm::Kill | Harm::Pause | Harm::LongPause));
    println!("Faults: {}, of which {} kills and pauses", faults.len(), stops.count());
    for ((harm, role), count) in counts {
        println!("{count:6} {role:?} {harm:?}");
    }
}
