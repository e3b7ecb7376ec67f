//! `net plan`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, ValueHint};
use dandori_model::{JobId, Size, counted};
use dandori_optimize::circuits::{self, Options};
use dandori_optimize::ranks::Traffic;

use super::read_matrix;
use crate::commands::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say};
use crate::{BadUsage, parse};

const HYBRID: &str = "The hybrid network";
/// The nodes and the circuits that are listed for people.
const SHOWN: usize = 32;

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["job", "traffic"]).required(true))]
pub struct Plan {
    /// An MPI job that was run with --trace
    #[arg(value_name = "JOB")]
    job: Option<JobId>,
    /// The bytes from each rank to each, as a square CSV file. It needs no server
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "ranks_per_node")]
    traffic: Option<PathBuf>,
    /// [default: the job's]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    ranks_per_node: Option<u32>,
    /// The nodes under one packet switch [default: the square root of all, and at most 32]
    #[arg(long, value_name = "N", value_parser = parse::count, help_heading = HYBRID)]
    nodes_per_switch: Option<u32>,
    /// Use no more circuits than this [default: one for every two nodes]
    #[arg(long, value_name = "N", help_heading = HYBRID)]
    circuits: Option<u32>,
    /// What a packet link carries in a second, like 1G [default: 10 Gbit]
    #[arg(long, value_name = "SIZE", help_heading = HYBRID)]
    packet_rate: Option<Size>,
    /// Likewise for a circuit
    #[arg(long, value_name = "SIZE", help_heading = HYBRID)]
    circuit_rate: Option<Size>,
    /// How many times slower a switch's uplink is than its nodes' links together [default: 4]
    #[arg(long, value_name = "TIMES", help_heading = HYBRID)]
    oversubscription: Option<f64>,
    #[command(flatten)]
    format: Format,
}

/// With the ranks that each of its nodes had.
fn of_job(job: JobId) -> Result<(Traffic, u32)> {
    let client = Connection::open()?.client()?;
    let (recorded, request) = (client.traffic(job)?, client.job(job.into())?.job.request);
    let traffic = Traffic::new(recorded.ranks, recorded.flows.iter().map(|it| (it.from, it.to, it.bytes)))?;
    Ok((traffic, recorded.ranks.div_ceil(request.node_count())))
}

pub fn plan(flags: Plan) -> Result<()> {
    let (traffic, ranks_per_node) = match (flags.job, &flags.traffic) {
        (Some(job), _) => of_job(job)?,
        (None, path) => {
            let path = path.as_ref().context("give a job, or --traffic")?;
            (
                Traffic::from_matrix(&read_matrix(path)?)
                    .with_context(|| format!("cannot use {}", files::name(path)))?,
                1,
            )
        }
    };
    let usual = Options::default();
    let options = Options {
        nodes_per_switch: flags.nodes_per_switch,
        most_circuits: flags.circuits,
        packet_rate: flags.packet_rate.map_or(usual.packet_rate, |rate| rate.0 as f64),
        circuit_rate: flags.circuit_rate.map_or(usual.circuit_rate, |rate| rate.0 as f64),
        oversubscription: flags.oversubscription.unwrap_or(usual.oversubscription),
    };
    let ranks_per_node = flags.ranks_per_node.unwrap_or(ranks_per_node);
    let plan = files::working("Planning", || circuits::plan(&traffic, ranks_per_node, &options));
    let plan = plan.map_err(|error| BadUsage(error.to_string()))?;
    if flags.format.json { output::print_json(&plan) } else { print(&plan) }
}

fn print(plan: &circuits::Plan) -> Result<()> {
    let mut nodes = Table::with_header(&["NODE", "SWITCH", "CIRCUIT TO", "RANKS"]);
    for (node, ranks) in (0..).zip(&plan.nodes).take(SHOWN) {
        let switch = plan.groups.iter().position(|group| group.contains(&node)).unwrap_or(0);
        let circuit = plan.circuits.iter().find(|circuit| circuit.nodes.contains(&node));
        let peer = circuit.map_or("-".into(), |it| (it.nodes[0] + it.nodes[1] - node).to_string());
        let ranks = Vec::from_iter(ranks.iter().map(u32::to_string)).join(" ");
        nodes.row([node.to_string(), switch.to_string(), peer, ranks]);
    }
    nodes.print()?;
    if let more @ 1.. = plan.nodes.len().saturating_sub(SHOWN) {
        say!("and {more} more")?;
    }
    let [before, after] = [plan.off_node.before, plan.off_node.after].map(|share| 100.0 * share);
    say!("\nOf the bytes, {after:.1}% leave their node, against {before:.1}% with the ranks in order.\n")?;
    let mut times = Table::with_header(&["NETWORK", "SIMULATED SECONDS"]);
    for (network, seconds) in [
        (format!("packets and {}", counted(plan.circuits.len() as u64, "circuit")), plan.seconds.hybrid),
        ("the same packets alone".into(), plan.seconds.packet_thin),
        ("packets at full bisection".into(), plan.seconds.packet_full_bisection),
    ] {
        times.row([network, if seconds < 0.01 { format!("{seconds:.2e}") } else { format!("{seconds:.3}") }]);
    }
    times.print()?;
    note!("--json has the forwarding tables too.");
    Ok(())
}
