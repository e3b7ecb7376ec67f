//! Measures the speed and memory targets through the real binary, each beside a yardstick from the same run.

mod array;
#[path = "../../tests/support/browser.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod browser;
mod cluster;
mod curves;
mod idle;
mod images;
mod log;
mod mpi;
mod network;
mod pages;
mod past;
mod postgres;
mod process;
mod queue;
mod ranks;
mod report;
mod round_trip;
mod scale;
mod slurm;
mod staging;
mod throughput;
mod timing;

use clap::{Parser, ValueEnum, value_parser};

#[derive(Parser)]
struct Flags {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// How many interleaved pairs of runs `throughput` makes
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = value_parser!(u32).range(1..))]
    pairs: u32,
    /// Divide the number of tasks, jobs and nodes by this, for a quick look
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    shrink: u32,
    /// How long the rows that watch an idle server do so
    #[arg(long, value_name = "N", default_value_t = 60)]
    idle_seconds: u32,
    /// Measure nothing, and write the made-up site of `pages` into this new DANDORI_HOME, to look at its pages
    #[arg(long, value_name = "HOME")]
    site: Option<std::path::PathBuf>,
    /// The folder of reference data, for `ranks`
    #[arg(long, value_name = "FOLDER")]
    data: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Row {
    Throughput,
    RoundTrip,
    Array,
    Queue,
    Idle,
    Curves,
    Postgres,
    Failover,
    Staging,
    Mpi,
    Pages,
    Log,
    Bridge,
    Sbatch,
    Swarm,
    Replica,
    Ranks,
    Images,
    Nodes,
    Jobs,
    Federation,
    Purge,
}

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let shrunk = |count: u32| count.div_ceil(flags.shrink);
    if let Some(home) = &flags.site {
        anyhow::ensure!(!home.exists(), "{} exists; name a new folder", home.display());
        return past::Past { tasks: shrunk(1_000_000), days: shrunk(365), is_array: false }
            .write(&home.join("server"));
    }
    if cfg!(debug_assertions) || flags.shrink > 1 {
        println!("The targets are for an optimized build at full size, which this is not.");
    }
    for row in if flags.rows.is_empty() { Row::value_variants() } else { &flags.rows } {
        match row {
            Row::Throughput => throughput::measure(shrunk(10_000), flags.pairs),
            Row::RoundTrip => round_trip::measure(shrunk(200)),
            Row::Array => array::measure(shrunk(1_000_000)),
            Row::Queue => queue::measure(shrunk(100_000)),
            Row::Idle => idle::measure(flags.idle_seconds),
            Row::Postgres => postgres::throughput(shrunk(10_000), flags.pairs),
            Row::Failover => postgres::failover(flags.pairs),
            Row::Staging => staging::measure(shrunk(2048), flags.pairs),
            Row::Pages => pages::measure(shrunk(1_000_000)),
            Row::Log => log::measure(shrunk(2048)),
            Row::Mpi => mpi::measure(flags.pairs),
            Row::Bridge => slurm::bridge(shrunk(1000), flags.pairs),
            Row::Sbatch => slurm::commands(shrunk(200)),
            Row::Swarm => network::swarm(shrunk(256)),
            Row::Replica => network::replica(shrunk(64)),
            Row::Ranks => ranks::measure(flags.data.as_deref()),
            Row::Images => images::measure(flags.pairs),
            Row::Nodes => scale::nodes::measure(shrunk(10_000), flags.idle_seconds),
            Row::Jobs => scale::jobs::measure(shrunk(1_000_000)),
            Row::Federation => scale::federation::measure(shrunk(10_000), flags.idle_seconds),
            Row::Purge => scale::purge::measure(shrunk(100_000)),
            Row::Curves => curves::measure(shrunk(60)),
        }?;
    }
    Ok(())
}
