//! What one user may have of the cluster.

use dandori_model::{Request, Size, Span};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Awake,
    Asleep,
    /// An instance of a pool, at this price for an hour.
    Rented(f64),
    Bridged,
}

/// A node, or behind a bridge the machines of one size.
#[derive(Debug, Clone)]
pub struct Machine {
    pub node: String,
    pub count: u32,
    pub place: Place,
    /// It takes work now, or can be brought up for it.
    pub is_ready: bool,
    pub cpus: u32,
    pub memory: Size,
    pub gpus: u32,
    pub gpu_memory: Option<Size>,
    /// Beside the reference node's.
    pub speed: f64,
    /// Bytes in a second.
    pub disk_speed: Option<f64>,
    pub max_time: Option<Span>,
}

impl Machine {
    pub(crate) fn holds(&self, request: Request) -> bool {
        self.cpus >= request.cores()
            && self.gpus >= request.devices()
            && request.memory.is_none_or(|memory| memory <= self.memory)
            && request.time.zip(self.max_time).is_none_or(|(time, most)| time <= most)
    }
}

/// A queue, with the project under which the user may enter it, and the nodes that it lets their job have.
#[derive(Debug, Clone, Default)]
pub struct Route {
    pub queue: Option<String>,
    pub project: Option<String>,
    pub max_time: Option<Span>,
    /// Of one task over all its nodes, as is the next.
    pub max_cpus: Option<u32>,
    pub max_gpus: Option<u32>,
    pub is_best_effort: bool,
    pub machines: Vec<Machine>,
}

impl Route {
    pub(crate) fn has_gpus(&self) -> bool {
        self.max_gpus != Some(0) && self.machines.iter().any(|machine| machine.gpus > 0)
    }

    /// How many of its machines could each hold this.
    pub(crate) fn room_for(&self, request: Request) -> u32 {
        let holding = self.machines.iter().filter(|machine| machine.holds(request));
        holding.fold(0, |sum, machine| sum.saturating_add(machine.count))
    }
}
