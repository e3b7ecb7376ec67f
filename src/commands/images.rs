//! `images`.

use anyhow::Result;
use clap::Args;
use dandori_model::packages::{ImageCache, Lock, PastBuild};
use dandori_model::{JobId, counted};

use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};

/// The characters of an image's contents that are shown.
const SHOWN: usize = 60;

#[derive(Args)]
pub struct Images {
    /// List the latest builds, with the time of each step
    #[arg(long)]
    builds: bool,
    /// Print the exact packages of a job, as `micromamba create --file` takes them
    #[arg(long, value_name = "ID", conflicts_with = "builds")]
    lock: Option<JobId>,
    #[command(flatten)]
    format: Format,
}

pub fn images(Images { builds, lock, format }: Images) -> Result<()> {
    let client = Connection::open()?.client()?;
    if let Some(job) = lock {
        let lock = client.lock(job)?;
        return if format.json { output::print_json(&lock) } else { print_lock(&lock) };
    }
    let cache = client.images()?;
    if format.json {
        return output::print_json(&cache);
    }
    if cache.requests == 0 {
        note!("There is no image yet. A job with --packages makes one.");
        return Ok(());
    }
    if builds { print_builds(&cache.builds) } else { print_images(&cache) }?;
    let ImageCache { requests, hits, saved, .. } = cache;
    say!(
        "\nOf {}, {hits} found everything in place. Images saved about {}.",
        counted(requests, "request"),
        words::whole(saved)
    )
}

fn print_lock(lock: &Lock) -> Result<()> {
    say!("# platform: {}\n@EXPLICIT", words::safe(&lock.platform))?;
    lock.packages.iter().try_for_each(|it| say!("{}", words::safe(&format!("{}#{}", it.url, it.sha256))))
}

fn print_images(cache: &ImageCache) -> Result<()> {
    let mut table =
        Table::with_header(&["IMAGE", "NODE", "USER", "KIND", "PACKAGES", "SIZE", "USED", "WITH"]);
    for image in &cache.images {
        let names = image.packages.iter().filter_map(|package| package.split('=').next());
        let with =
            if image.specs.is_empty() { Vec::from_iter(names).join(" ") } else { image.specs.join(" ") };
        table.row([
            format!("{:.12}", image.id.to_string()),
            image.node.clone(),
            image.user.clone(),
            if image.is_prebuilt { "prebuilt" } else { "requested" }.into(),
            image.packages.len().to_string(),
            image.size.to_string(),
            words::relative(image.used),
            console::truncate_str(&words::safe(&with), SHOWN, "…").into(),
        ]);
    }
    table.print()
}

fn print_builds(builds: &[PastBuild]) -> Result<()> {
    let mut table = Table::with_header(&[
        "JOB",
        "NODE",
        "REUSED",
        "INSTALLED",
        "FETCH",
        "COPY",
        "INSTALL",
        "SEAL",
        "PREDICTED",
        "SAVED",
    ]);
    for PastBuild { job, node, build, predicted, saved, .. } in builds {
        let steps = build.steps;
        let times = [steps.fetch, steps.copy, steps.install, steps.seal, *predicted, *saved];
        let counts = [job.to_string(), node.clone(), build.reused.to_string(), build.installed.to_string()];
        table.row(Vec::from_iter(
            counts.into_iter().chain(times.map(|time| format!("{:.1}s", time.as_seconds()))),
        ));
    }
    table.print()
}
