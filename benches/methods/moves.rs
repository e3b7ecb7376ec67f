//! The throughput of jobs that move as advised, against staying and always following, and the time for one answer.
//! A number among the arguments is the seed.

use std::hint::black_box;
use std::time::Instant;

use dandori_optimize::moves::{Chain, Job, LINKS, MEMORIES, Rates, Stored, advise, simulate};

const PROGRAMS: usize = 40;

fn main() {
    let seed = std::env::args().find_map(|it| it.parse().ok()).unwrap_or(1);
    println!("Gain in throughput over staying / over always following (target: none below 0)");
    println!("{:>10}{}", "memory", LINKS.map(|link| format!("{:>13} Mbit/s", link * 8e-6)).concat());
    let mut gains = Vec::new();
    for memory in MEMORIES {
        print!("{:>6} MiB", memory >> 20);
        for link in LINKS {
            let cell = simulate(memory, link, PROGRAMS, seed);
            let gain = [cell.staying, cell.following].map(|other| 100.0 * (cell.advised / other - 1.0));
            print!("{:>20}", format!("{:+.1}% /{:>+7.1}%", gain[0], gain[1]));
            gains.push(gain);
        }
        println!();
    }
    for (index, (other, published)) in [("staying", 38), ("following", 47)].into_iter().enumerate() {
        let mut gains = Vec::from_iter(gains.iter().map(|it| it[index]));
        gains.sort_by(f64::total_cmp);
        let [least, median, most] = [0, gains.len() / 2, gains.len() - 1].map(|it| gains[it]);
        println!(
            "Over {other}: least {least:+.2}%, median {median:+.0}%, most {most:+.0}% (published: up to {published}%)"
        );
    }
    time_one_answer();
}

/// With a full chain, whose every file has many successors.
fn time_one_answer() {
    const SITES: usize = 32;
    let (mut random, mut chain) = (fastrand::Rng::with_seed(1), Chain::default());
    for file in 0..1024_usize {
        (0..200).for_each(|_| chain.learn_step(&file, Some(&((file + random.usize(..16)) % 48))));
    }
    let rates = Rates::new(SITES, |from, to| if from == to { 1e9 } else { 1e7 });
    let job =
        Job { site: 0, memory_bytes: 1 << 30, restart_seconds: 2.0, allowed: &Vec::from_iter(0..SITES) };
    let stored = |file: &usize| Some(Stored { bytes: 1 << 30, sites: vec![file % SITES] });
    let start = Instant::now();
    (0..100).for_each(|file| _ = black_box(advise(&chain, &job, &file, stored, &rates)));
    println!("One answer, with {} files and {SITES} sites: {:.2?}", chain.files(), start.elapsed() / 100);
}
