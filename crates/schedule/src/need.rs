use dandori_model::{Devices, Gpus, Request, Resources, Size, Span};

use crate::booking::NOTICE;
use crate::{ClassId, Guess, Rank};

/// What one task takes, on each of its nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Need {
    pub cpus: u32,
    /// Without it, a task takes the node's share of memory for its cores.
    pub memory: Option<Size>,
    pub exclusive: bool,
    /// The task is sure to have ended after this long.
    pub duration: Option<Span>,
    pub guess: Option<Guess>,
    pub class: ClassId,
    pub nodes: u32,
    pub gpus: Option<Gpus>,
    /// Those that it holds, once it runs.
    pub devices: Devices,
    /// It runs, and is being stopped.
    pub is_leaving: bool,
    pub lending: Lending,
    /// `cpus` is a guess, for a task that asked for one.
    pub guesses_cpus: bool,
    pub guesses_memory: bool,
}

/// A task may take room only in order to lend it to others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lending {
    Never,
    /// It lasts as long on any node, so only the time to get ready counts.
    Later,
    /// It counts against its limits, but its room is free.
    Now,
}

impl From<Request> for Need {
    fn from(request: Request) -> Self {
        Self {
            cpus: request.cores(),
            memory: request.memory,
            exclusive: request.exclusive,
            duration: request.time,
            guess: None,
            class: ClassId::default(),
            nodes: request.nodes.unwrap_or(1),
            gpus: request.gpus,
            devices: Devices::default(),
            is_leaving: false,
            lending: Lending::Never,
            guesses_cpus: false,
            guesses_memory: false,
        }
    }
}

/// The tasks of one job that are free to start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Waiting {
    pub rank: Rank,
    pub need: Need,
    pub tasks: u64,
    pub max_running: Option<u32>,
}

/// Jobs of one shape differ only in memory and time, so one search answers for them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub class: ClassId,
    pub cpus: u32,
    pub exclusive: bool,
    states_memory: bool,
    pub gpus: Option<Gpus>,
    pub nodes: u32,
}

/// The amounts in which jobs of one shape differ. `Span::MAX` stands for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bulk {
    pub memory: Size,
    pub limit: Span,
    /// On the reference node.
    pub guess: Span,
    /// How long before a booking it has to start, on the reference node.
    pub clearance: Span,
}

impl Bulk {
    pub fn for_ever(memory: Size) -> Self {
        Self { memory, limit: Span::MAX, guess: Span::MAX, clearance: Span::MAX }
    }

    pub fn covers(self, other: Self) -> bool {
        self.memory >= other.memory
            && self.limit >= other.limit
            && self.guess >= other.guess
            && self.clearance >= other.clearance
    }

    pub fn least(self, other: Self) -> Self {
        Self {
            memory: self.memory.min(other.memory),
            limit: self.limit.min(other.limit),
            guess: self.guess.min(other.guess),
            clearance: self.clearance.min(other.clearance),
        }
    }

    pub fn most(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            limit: self.limit.max(other.limit),
            guess: self.guess.max(other.guess),
            clearance: self.clearance.max(other.clearance),
        }
    }
}

impl Need {
    pub(crate) fn shape(self) -> Shape {
        let Self { class, cpus, exclusive, gpus, .. } = self;
        Shape { class, cpus, exclusive, states_memory: self.memory.is_some(), gpus, nodes: self.nodes.max(1) }
    }

    pub(crate) fn limit(&self) -> Span {
        self.duration.unwrap_or(Span::MAX)
    }

    /// How much it takes of each device that it holds.
    pub(crate) fn parts_of_each(&self) -> u32 {
        self.gpus.filter(|_| !self.exclusive).map_or(Gpus::PARTS, Gpus::parts_of_each)
    }

    pub(crate) fn bulk(self) -> Bulk {
        Bulk {
            memory: self.memory.unwrap_or_default(),
            limit: self.limit(),
            guess: self.guess.map_or(Span::MAX, |guess| guess.median()),
            clearance: self.duration.or(self.guess.map(|guess| guess.longest())).unwrap_or(NOTICE),
        }
    }

    /// The times of its guess, within its limit.
    pub(crate) fn seconds(&self) -> Option<[f64; 10]> {
        let limit = self.limit().as_seconds();
        Some(self.guess?.times.0.map(|time| f64::from(time).max(0.0).min(limit)))
    }

    /// What the task takes on a node of this capacity.
    pub fn room(self, capacity: Resources) -> Resources {
        if self.exclusive {
            return capacity;
        }
        Resources { cpus: self.cpus, memory: self.memory.unwrap_or_else(|| share(self.cpus, capacity)) }
    }

    /// Whether the task fits into the `available` part of a node.
    pub(crate) fn fits(self, available: Resources, capacity: Resources) -> bool {
        self.shape()
            .most_memory(available, capacity)
            .is_some_and(|most| self.memory.unwrap_or_default() <= most)
    }

    /// Whether an empty node of this capacity could run the task.
    pub fn suits(self, capacity: Resources) -> bool {
        self.fits(capacity, capacity)
    }
}

impl Shape {
    /// The most memory that a job of this shape may state and fit into the `available` part of a node.
    pub fn most_memory(self, available: Resources, capacity: Resources) -> Option<Size> {
        let fits = available.cpus >= self.cpus
            && (!self.exclusive || available.covers(capacity))
            && (self.states_memory || available.memory >= share(self.cpus, capacity));
        fits.then_some(available.memory)
    }
}

fn share(cpus: u32, capacity: Resources) -> Size {
    let cpus = u128::from(cpus.min(capacity.cpus));
    Size((u128::from(capacity.memory.0) * cpus / u128::from(capacity.cpus.max(1))) as u64)
}
