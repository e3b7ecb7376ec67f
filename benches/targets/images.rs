//! What a conda environment adds to a job's start, with real packages from conda-forge.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::timing::{compare, timed};
use crate::{process, report};

const BASE: &str = "python=3.12";
/// Each needs nothing but Python.
const ADDED: [&str; 3] = ["six", "idna", "toml"];

pub fn measure(pairs: u32) -> Result<()> {
    report::heading("images", &format!("jobs with --packages {BASE}, from the command to their end"));
    if process::output(process::command("micromamba").arg("--version")).is_err() {
        println!("  not measured; install micromamba, and let it reach conda-forge");
        return Ok(());
    }
    let cluster = Cluster::start()?;
    let run =
        |flags: &str| timed(|| cluster.dandori(&format!("run {flags} -- true"))).map(|(seconds, _)| seconds);
    let forget = || {
        let line = "chmod -R u+w \"$0\"/dandori-*/*/images && rm -r \"$0\"/dandori-*/*/images";
        process::output(process::command("sh").args(["-c", line]).arg(cluster.folder().join("images")))
    };
    let scratch = cluster.folder().join("images");
    let _node =
        crate::cluster::Extra::join(&cluster, "builder", &format!("--scratch {}", scratch.display()), &[])?;
    let with = |packages: &str| run(&format!("--node builder --packages {packages}"));

    // Neither side then waits for the solver or for the channel.
    with(BASE)?;
    ADDED.iter().try_for_each(|added| with(&format!("{BASE},{added}")).map(drop))?;
    let times = compare(pairs, || with(BASE), || run("--node builder"))?;
    let detail = format!("{:.3} s; a plain job {:.3} s", times.seconds, times.yardstick_seconds);
    report::amount("cached", times.seconds - times.yardstick_seconds, "s", 0.3, &detail);

    let [mut warm, mut cold] =
        [ADDED.iter(), ADDED.iter()].map(|it| it.map(|added| format!("{BASE},{added}")).cycle());
    let from_image =
        || forget().and_then(|_| with(BASE)).and_then(|_| with(&warm.next().unwrap_or_default()));
    let from_nothing = || forget().and_then(|_| with(&cold.next().unwrap_or_default()));
    report::gain("one more", "a cold build", &compare(pairs.min(3), from_image, from_nothing)?, 3.0);
    Ok(())
}
