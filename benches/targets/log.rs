//! The memory of the server and of a real browser, while a job's page follows a large log.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::browser::Browser;
use crate::cluster::Cluster;
use crate::{process, report};

/// A mebibyte at a time, in lines of 64 bytes. The pause lets the page see much of it.
const JOB: &str = r#"
while [ ! -e go ]; do sleep 0.1; done
for part in $(seq "$1"); do
    yes "part $(printf %5d "$part") of a long log, in lines that a solver might write...." | head -n 16384
    sleep 0.02
done
echo the end
"#;

pub fn measure(mebibytes: u32) -> Result<()> {
    report::heading("log", &format!("a job's page in Chromium, while the job writes {mebibytes} MiB"));
    let cluster = Cluster::start()?;
    let profile = cluster.folder().join("browser");
    let browser = Browser::start(&profile)?;
    fs::write(cluster.folder().join("job.sh"), JOB)?;
    let id = cluster.dandori(&format!("submit job.sh {mebibytes}"))?.parse()?;
    browser.open(&cluster.dandori("web")?)?;
    browser.open(&format!("{}/jobs/{id}", cluster.client.url()))?;
    fs::write(cluster.folder().join("go"), "")?;

    let (mut server, mut page) = (Vec::new(), Vec::new());
    while !cluster.client.job(id)?.job.state.is_finished() {
        std::thread::sleep(Duration::from_millis(500));
        server.push(process::memory(cluster.server.pid())?.resident);
        page.push(memory_of_browser(&profile)?);
    }
    browser.await_text("#log", "the end")?;
    ensure!(server.len() >= 8, "the log was written too quickly for memory to be seen; use a larger one");
    for (name, samples) in [("server", server), ("browser", page)] {
        let peak = |quarter| {
            samples
                .chunks(samples.len().div_ceil(4))
                .nth(quarter)
                .into_iter()
                .flatten()
                .copied()
                .fold(0.0, f64::max)
        };
        let [first, second, third, last] = [0, 1, 2, 3].map(peak);
        let detail = format!("peaks by quarter: {first:.0}, {second:.0}, {third:.0} and {last:.0} MB");
        report::amount(name, last / first, "×", 1.2, &detail);
    }
    browser.devtools("HeapProfiler.collectGarbage", &json!({}))?;
    let heap = browser.evaluate("performance.memory.usedJSHeapSize")?.as_f64().unwrap_or(f64::NAN);
    let shown = browser.evaluate("document.getElementById('log').textContent.length")?;
    println!(
        "  at the end the page holds {shown} characters of the log, and its script {:.1} MB",
        heap / 1e6
    );
    Ok(())
}

/// All its processes have the folder among their arguments. Pages that they share are counted once.
fn memory_of_browser(folder: &Path) -> Result<f64> {
    let folder = folder.to_string_lossy();
    let of_process = |process: fs::DirEntry| {
        fs::read_to_string(process.path().join("cmdline")).ok().filter(|words| words.contains(&*folder))?;
        let sums = fs::read_to_string(process.path().join("smaps_rollup")).ok()?;
        sums.lines()
            .find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"))?
            .trim()
            .parse::<f64>()
            .ok()
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(of_process).sum::<f64>() * 1024.0 / 1e6)
}
