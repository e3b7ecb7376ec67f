//! `net plan --traffic` on the reference matrices, as they are and with their ranks shuffled.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{process, report};

const SHUFFLES: u64 = 20;

pub fn measure(data: Option<&Path>) -> Result<()> {
    report::heading(
        "ranks",
        &format!("off-node bytes against the best known, at worst over {SHUFFLES} shuffles and none"),
    );
    let Some(folder) = data.map(|data| data.join("traffic")) else {
        println!("  not measured; give --data");
        return Ok(());
    };
    let baselines: Value = serde_json::from_slice(&fs::read(folder.join("baselines.json"))?)?;
    let shuffled = tempfile::NamedTempFile::new()?;
    for (name, cases) in baselines.as_object().context("baselines.json holds no object")? {
        let text = fs::read_to_string(folder.join(name))?;
        let cells = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(','))));
        for (ranks, known) in cases.as_object().into_iter().flatten() {
            let mut worst = 0.0_f64;
            for seed in 0..=SHUFFLES {
                let mut order = Vec::from_iter(0..cells.len());
                if seed > 0 {
                    fastrand::Rng::with_seed(seed).shuffle(&mut order);
                }
                let row =
                    |&from: &usize| Vec::from_iter(order.iter().map(|&to| cells[from][to])).join(",") + "\n";
                fs::write(&shuffled, order.iter().map(row).collect::<String>())?;
                let mut plan = process::command(process::binary());
                plan.args(["net", "plan", "--json", "--ranks-per-node", ranks, "--traffic"])
                    .arg(shuffled.path());
                let plan: Value = serde_json::from_str(&process::output(&mut plan)?)?;
                worst = worst.max(plan["off_node"]["after"].as_f64().context("the plan has no share")?);
            }
            let best = known["best_known"].as_f64().context("there is no best_known")?;
            report::amount(
                &format!("{ranks} on a node"),
                worst / best,
                "×",
                1.02,
                &format!("{name}: {worst:.4}"),
            );
        }
    }
    Ok(())
}
