//! The real engine and the real books of agents, with everything around them made up from one seed: clocks, the
//! network, processes, users and faults. The promises are checked after each step.

mod disk;
mod machine;
mod network;
mod server;
mod tally;
mod users;
mod weather;
mod witness;
mod world;

use std::cell::Cell;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::tally::Tally;
use crate::weather::Crash;
use crate::world::{Script, World};

const STEPS: u32 = 400;
/// A sweep plays its story twice for each commit, so it is a short one.
const STEPS_OF_SWEEP: u32 = 50;
/// One seed in so many is also written to SQLite, and played a second time to show that it comes out the same.
const THOROUGH_EVERY: u64 = 50;

#[derive(Parser)]
struct Flags {
    /// How many seeds to play
    #[arg(long, value_name = "N", default_value_t = 1000)]
    seeds: u64,
    /// The first of them
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    first: u64,
    /// How many more to play with a crash before and after each of their commits in turn
    #[arg(long, value_name = "N", default_value_t = 0)]
    sweeps: u64,
    /// Print all that happens
    #[arg(long)]
    tell: bool,
}

thread_local! {
    /// For the message of a panic.
    static PLAYING: Cell<Option<Script>> = const { Cell::new(None) };
}

fn play(script: Script) -> Result<Tally> {
    PLAYING.set(Some(script));
    World::new(script).and_then(World::play).with_context(|| format!("{script:?}"))
}

fn play_seeds(seeds: Range<u64>, tells: bool) -> Result<Tally> {
    let mut total = Tally::default();
    for seed in seeds {
        let script = Script { seed, steps: STEPS, crash: None, has_database: false, tells };
        let tally = play(script)?;
        if seed % THOROUGH_EVERY == 0 {
            let again = play(Script { has_database: true, tells: false, ..script })?;
            ensure!(again == tally, "seed {seed} came out as\n{tally}\nand then as\n{again}");
        }
        total.add(&tally);
    }
    Ok(total)
}

fn sweep(seeds: Range<u64>, tells: bool) -> Result<Tally> {
    let mut total = Tally::default();
    for seed in seeds {
        let script = Script { seed, steps: STEPS_OF_SWEEP, crash: None, has_database: false, tells };
        for commit in 0..play(script)?.of(tally::COMMITS) {
            for crash in [Crash::BeforeCommit, Crash::AfterCommit] {
                total.add(&play(Script { crash: Some((commit, crash)), ..script })?);
            }
        }
    }
    Ok(total)
}

fn main() -> Result<()> {
    let Flags { seeds, first, sweeps, tell } = Flags::parse();
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("{:?}", PLAYING.get());
        usual(panic);
    }));
    let mut total = play_seeds(first..first + seeds, tell)?;
    total.add(&sweep(first..first + sweeps, tell)?);
    println!("{total}No promise was broken in {seeds} seeds and {sweeps} sweeps.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_promises_hold_under_every_kind_of_fault() -> Result<()> {
        let total = play_seeds(0..300, false)?;
        for what in tally::ALL {
            ensure!(total.of(what) >= 10, "too little was tried:\n{total}");
        }
        Ok(())
    }

    #[test]
    fn the_promises_hold_after_a_crash_at_any_commit() -> Result<()> {
        let total = sweep(0..2, false)?;
        ensure!(total.of(tally::STORIES) >= 100, "too little was tried:\n{total}");
        Ok(())
    }
}
