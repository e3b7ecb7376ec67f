//! What the time of a step is linear in, and the coefficients that hold until builds have been timed.

use super::{Machine, Work};

pub const TERMS: usize = 13;
pub type Terms = [f64; TERMS];

/// A speed further than this factor from the usual one is more likely a bad measurement than a real machine.
const MOST_UNEVEN: f64 = 100.0;

/// Seconds on the usual machine, in the order of `terms`. A step does not depend on a term whose prior is zero.
#[rustfmt::skip]
pub const PRIORS: [Terms; 4] = [
    //     installed megabytes    installed packages      reused megabytes  reused packages
    // 1   any    cpu    disk     any    cpu    disk      any   cpu   disk  any   cpu   disk
    [0.10, 0.030, 0.005, 0.005,   0.020, 0.002, 0.002,    0.0,  0.0,  0.0,  0.0,  0.0,  0.0],
    [0.01, 0.0,   0.0,   0.0,     0.0,   0.0,   0.0,      5e-4, 1e-3, 1e-3, 1e-3, 2e-3, 2e-3],
    [0.10, 0.010, 0.060, 0.040,   0.010, 0.030, 0.020,    2e-5, 2e-5, 2e-5, 1e-4, 1e-4, 1e-4],
    [0.05, 0.001, 0.003, 0.005,   0.001, 0.002, 0.002,    1e-4, 2e-4, 2e-4, 2e-4, 4e-4, 4e-4],
];

/// A constant, and each amount of work alone, over the speed of the CPU and over that of the disk.
pub fn terms(machine: Option<Machine>, work: Work) -> Terms {
    let Machine { cpu, disk } = machine.unwrap_or(Machine::USUAL);
    let slownesses = [1.0, slowness(cpu, Machine::USUAL.cpu), slowness(disk, Machine::USUAL.disk)];
    let amounts = [
        work.installed_bytes as f64 / 1e6,
        f64::from(work.installed),
        work.reused_bytes as f64 / 1e6,
        f64::from(work.reused),
    ];
    std::array::from_fn(|index| index.checked_sub(1).map_or(1.0, |it| amounts[it / 3] * slownesses[it % 3]))
}

fn slowness(speed: f64, usual: f64) -> f64 {
    if speed.is_finite() && speed > 0.0 { (usual / speed).clamp(1.0 / MOST_UNEVEN, MOST_UNEVEN) } else { 1.0 }
}

pub fn dot(a: &Terms, b: &Terms) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
