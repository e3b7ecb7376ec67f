//! A simulation of building on the nodes predicted quickest, against a choice at random, by CPU and by disk.
//! A number among the arguments is the seed.

use std::hint::black_box;
use std::time::Instant;

use dandori_optimize::builds::{Machine, Model, Observation, Work};
use fastrand::Rng;

const SITES: usize = 20;
const NODES: usize = 200;
const BUILDS: usize = 30;
const CLUSTER_SIZES: [usize; 4] = [5, 20, 50, 100];

struct Node {
    real: Machine,
    measured: Machine,
}

/// What the model is not told. It differs from site to site, and from the model's priors.
struct Truth {
    link: f64,
    unpack: f64,
    write: f64,
}

/// A log-normal factor.
fn noise(random: &mut Rng, deviation: f64) -> f64 {
    (deviation * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)).exp()
}

/// CPUs span a factor of 4 and disks one of 20, independently. Both are measured with errors.
fn node(random: &mut Rng) -> Node {
    let real = Machine { cpu: 2500.0 * 4_f64.powf(random.f64()), disk: 30e6 * 20_f64.powf(random.f64()) };
    Node {
        real,
        measured: Machine { cpu: real.cpu * noise(random, 0.05), disk: real.disk * noise(random, 0.15) },
    }
}

fn work(random: &mut Rng) -> Work {
    let (installed, reused) = (random.u32(5..150), if random.bool() { random.u32(20..200) } else { 0 });
    let [installed_bytes, reused_bytes] =
        [installed, reused].map(|it| (f64::from(it) * 2e6 * noise(random, 0.6)) as u64);
    Work { installed, installed_bytes, reused, reused_bytes }
}

impl Truth {
    /// Unpacking and writing partly overlap, and one step in 200 is held up.
    fn seconds(&self, machine: Machine, work: Work, random: &mut Rng) -> [f64; 4] {
        let (cpu, disk) = (6000.0 / machine.cpu, (200e6 / machine.disk).powf(0.85));
        let (megabytes, count) = (work.installed_bytes as f64 / 1e6, f64::from(work.installed));
        let unpack = self.unpack * cpu * (megabytes + 0.4 * count);
        let write = self.write * disk * (megabytes.powf(1.05) + 0.6 * count);
        let steps = [
            0.2 + megabytes / self.link + 0.01 * count,
            0.01 * f64::from(work.reused) * (cpu * disk).sqrt(),
            0.3 + unpack.max(write) + 0.5 * unpack.min(write),
            0.05 + 0.05 * write,
        ];
        steps.map(|it| it * noise(random, 0.1) * if random.u8(..200) == 0 { 3.0 } else { 1.0 })
    }
}

/// Seconds of all builds at one site, choosing by the model, at random, by CPU, by disk and by the priors alone.
fn simulate(size: usize, random: &mut Rng) -> [f64; 5] {
    let [link, unpack, write] = [60.0, 0.06, 0.04].map(|it| it * noise(random, 0.6));
    let truth = Truth { link, unpack, write };
    let nodes = Vec::from_iter((0..NODES).map(|_| node(random)));
    let (mut seen, mut totals) = (Vec::new(), [0.0; 5]);
    for _ in 0..BUILDS {
        let (model, work) = (Model::fit(&seen), work(random));
        let mut builds = Vec::from_iter(nodes.iter().map(|node| {
            let (machine, seconds) = (Some(node.measured), truth.seconds(node.real, work, random));
            let [learned, prior] = [&model, &Model::default()].map(|it| it.predict(machine, work));
            let keys = [learned, random.f64(), -node.measured.cpu, -node.measured.disk, prior];
            (keys, Observation { machine, work, seconds })
        }));
        for (policy, total) in totals.iter_mut().enumerate() {
            builds.sort_by(|a, b| a.0[policy].total_cmp(&b.0[policy]));
            let chosen = builds[..size].iter().map(|it| it.1);
            *total += chosen.clone().map(|it| it.seconds.iter().sum()).fold(0.0, f64::max);
            if policy == 0 {
                seen.extend(chosen);
            }
        }
    }
    totals
}

fn main() {
    let mut random = Rng::with_seed(std::env::args().find_map(|it| it.parse().ok()).unwrap_or(1));
    println!(
        "A simulation, not real builds: {SITES} sites of {NODES} uneven nodes, {BUILDS} clusters at each."
    );
    println!("Reduction of the slowest node's build time, mean / best of the sites");
    println!("{:>9}{}", "nodes", ["random", "CPU only", "disk only", "priors only"].map(cell).concat());
    let mut all = Vec::new();
    for size in CLUSTER_SIZES {
        let sites = Vec::from_iter((0..SITES).map(|_| simulate(size, &mut random)));
        println!("{size:>9}{}", reductions(&sites));
        all.extend(sites);
    }
    println!("{:>9}{}", "all", reductions(&all));
    println!("published{}", ["up to 68%", "up to 60%", "up to 58%"].map(cell).concat());
    time_one_fit(&mut random);
}

fn cell(text: &str) -> String {
    format!("{text:>14}")
}

fn reductions(sites: &[[f64; 5]]) -> String {
    String::from_iter((1..5).map(|other| {
        let each = sites.iter().map(|it| 100.0 * (1.0 - it[0] / it[other]));
        let mean = each.clone().sum::<f64>() / sites.len() as f64;
        cell(&format!("{mean:.0}% / {:.0}%", each.fold(f64::MIN, f64::max)))
    }))
}

fn time_one_fit(random: &mut Rng) {
    let truth = Truth { link: 60.0, unpack: 0.06, write: 0.04 };
    let seen = Vec::from_iter((0..1000).map(|_| {
        let (node, work) = (node(random), work(random));
        Observation { machine: Some(node.measured), work, seconds: truth.seconds(node.real, work, random) }
    }));
    let start = Instant::now();
    black_box(Model::fit(&seen));
    println!("One fit, to {} builds: {:.1?}", seen.len(), start.elapsed());
}
