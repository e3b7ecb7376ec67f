//! Made-up programs, run three ways on the same reads: staying, always following the file, and as advised.
//!
//! A program has 24 files of 20 MB to 2 GB, each at one of four sites. Each file has three successors of unequal
//! chance, which are mostly at its own site, and a run ends after 25 reads on average. The chain starts empty, and
//! learns only from the reads that it has been asked about.

use fastrand::Rng;

use super::{Advice, Chain, Job, Rates, Stored, advise};

/// The grid that the benchmark and the tests try, in bytes and in bytes a second.
pub const MEMORIES: [u64; 5] = [64 << 20, 256 << 20, 1 << 30, 4 << 30, 16 << 30];
pub const LINKS: [f64; 4] = [1.25e6, 12.5e6, 50e6, 125e6];

const SITES: usize = 4;
const FILES: usize = 24;
const RUNS: usize = 12;
const LOCAL_RATE: f64 = 250e6;
const RESTART_SECONDS: f64 = 2.0;
const CHANCE_OF_END: f64 = 0.04;

/// Throughputs, as the bytes read over the seconds spent reading and moving.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cell {
    pub staying: f64,
    pub following: f64,
    pub advised: f64,
}

/// Runs so many programs twelve times each. The same seed gives the same reads for any memory and link.
pub fn simulate(memory_bytes: u64, link_rate: f64, programs: usize, seed: u64) -> Cell {
    let rates = Rates::new(SITES, |from, to| if from == to { LOCAL_RATE } else { link_rate });
    let (mut random, allowed) = (Rng::with_seed(seed), Vec::from_iter(0..SITES));
    let (mut bytes, mut seconds) = (0.0, [0.0; 3]);
    for _ in 0..programs {
        let (program, mut chain) = (Program::new(&mut random), Chain::default());
        for _ in 0..RUNS {
            let site = random.usize(..SITES);
            let mut jobs =
                [Job { site, memory_bytes, restart_seconds: RESTART_SECONDS, allowed: &allowed }; 3];
            let mut reading = Some(0);
            while let Some(file) = reading {
                let stored = &program.files[file];
                let advised =
                    match advise(&chain, &jobs[2], &file, |&it| program.files.get(it).cloned(), &rates) {
                        Advice::Stay => jobs[2].site,
                        Advice::Move { to, .. } => to,
                    };
                for ((job, seconds), to) in
                    jobs.iter_mut().zip(&mut seconds).zip([site, stored.sites[0], advised])
                {
                    *seconds += job.move_seconds(&rates, job.site, to)
                        + rates.seconds(stored.bytes, [stored.sites[0]], to);
                    job.site = to;
                }
                bytes += stored.bytes as f64;
                reading = program.after(file, &mut random);
                chain.learn_step(&file, reading.as_ref());
            }
        }
    }
    let [staying, following, advised] = seconds.map(|it| bytes / it.max(f64::MIN_POSITIVE));
    Cell { staying, following, advised }
}

struct Program {
    files: Vec<Stored>,
    successors: Vec<[usize; 3]>,
}

impl Program {
    fn new(random: &mut Rng) -> Self {
        let stored =
            |file| Stored { bytes: (20e6 * 100_f64.powf(random.f64())) as u64, sites: vec![file % SITES] };
        let files = (0..FILES).map(stored).collect();
        let locality = 0.5 + 0.45 * random.f64();
        let mut successor = |file: usize| {
            let site = if random.f64() < locality { file % SITES } else { random.usize(..SITES) };
            site + SITES * random.usize(..FILES / SITES)
        };
        Self { files, successors: (0..FILES).map(|file| [file; 3].map(&mut successor)).collect() }
    }

    fn after(&self, file: usize, random: &mut Rng) -> Option<usize> {
        let which = match random.u8(..10) {
            ..7 => 0,
            7..9 => 1,
            _ => 2,
        };
        (random.f64() >= CHANCE_OF_END).then_some(self.successors[file][which])
    }
}
