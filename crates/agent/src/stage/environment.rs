//! Giving a run its conda environment, and keeping the images that its user's next runs will want.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow};
use dandori_client::Client;
use dandori_conda::{Images, activate};
use dandori_files::{Delivery, Destination, Link, Part, usual_limit};
use dandori_model::packages::{BuildReport, Lock, Package, PastRequests, RunEnvironment};
use dandori_model::{OsText, Size};
use dandori_optimize::images::{Plan, plan};

use super::{Nearby, Server};
use crate::scratch;

/// The real folder of the environment, to which `CONDA_PREFIX` leads.
pub const IMAGE: &str = "DANDORI_IMAGE";
/// What the agent tells of its budget for each user, and of where it has found micromamba.
pub const BUDGET: &str = "DANDORI_IMAGE_SIZE";
pub const MICROMAMBA: &str = "DANDORI_MICROMAMBA";

/// `file` is in the run's own folder, and gets the variables to set.
pub fn provide(server: &Server, cache: &Path, file: &Path) -> Result<()> {
    let RunEnvironment { lock, owner } = server.persist(Client::run_environment)?;
    let told = env::var_os(MICROMAMBA).map(PathBuf::from).filter(|path| path.exists());
    let images = Images {
        folder: cache.with_file_name(scratch::IMAGES).join(&owner),
        alias: scratch::alias_of_images(&owner),
        program: told.unwrap_or_else(|| "micromamba".into()),
    };
    let nearby = Nearby::new(&server.0, Some(cache))?;
    let fetch = |package: &Package, folder: &Path| {
        let place = lock.packages.iter().position(|other| other == package).unwrap_or_default();
        let source = |part: Part, into: &mut [u8]| {
            Ok(server.persist(|it| it.package_range(place, part.offset, into))?)
        };
        let delivery = Delivery::object(package.object(), package.file_name().into())?;
        nearby.unpack(&delivery, &source, &Destination::scratch(folder)?)
    };
    let provided = images.provide(&lock, file.parent().unwrap_or(file), &fetch).map_err(as_the_jobs)?;
    let mut variables = activate(&provided, &Vec::from_iter(env::vars_os())).map_err(as_the_jobs)?;
    variables.push((IMAGE.into(), provided.real.into()));
    let variables =
        Vec::from_iter(variables.into_iter().map(|(name, value)| (OsText::from(name), OsText::from(value))));
    fs::write(file, serde_json::to_vec(&variables)?)?;

    // The job needs nothing of what follows.
    nearby.report();
    if provided.build.installed > 0 || env::var_os("DANDORI_TASK").is_none() {
        tend(server, &images, &lock).ok();
    }
    let report = BuildReport { build: provided.build, images: images.list() };
    nearby.ask(|client, node| client.report_build(node, &report));
    Ok(())
}

/// Only a full disk would stop every other job on this node too.
fn as_the_jobs(error: anyhow::Error) -> anyhow::Error {
    let is_full = |cause: &io::Error| cause.kind() == io::ErrorKind::StorageFull;
    if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full) {
        error
    } else {
        anyhow!("{error:#}")
    }
}

/// Makes and drops images as the user's requests advise, after `lock` has been built.
fn tend(server: &Server, images: &Images, lock: &Lock) -> Result<()> {
    let budget = env::var(BUDGET).ok().map(|size| size.parse::<Size>()).transpose()?;
    let budget = budget.unwrap_or_else(|| usual_limit(&images.folder));
    let PastRequests { mut requests, sizes } = server.0.past_requests()?;
    let held = images.list();
    let own = held.iter().find(|image| image.id == lock.id).context("the image has gone")?;
    // Later requests may have been submitted while this one waited.
    if let Some(place) = requests.iter().rposition(|request| *request == own.packages) {
        requests.remove(place);
    }
    requests.push(own.packages.clone());

    // Only the sizes of packages' files are known, and they unpack as this environment's did.
    let swelling = own.size.0 as f64 / lock.size().0.max(1) as f64;
    let mut sizes = BTreeMap::from_iter(
        sizes.into_iter().map(|(number, size)| (number, (size.0 as f64 * swelling) as u64)),
    );
    for image in &held {
        let even = image.size.0 / image.packages.len().max(1) as u64;
        image.packages.iter().for_each(|&number| _ = sizes.entry(number).or_insert(even));
    }
    let sets = Vec::from_iter(held.iter().map(|image| image.packages.clone()));
    let Plan { keep, carve } =
        plan(&requests, &sets, &|number| sizes.get(&number).map_or(1, |&it| it.max(1)), budget.0);
    for (_, image) in held.iter().enumerate().filter(|(place, _)| !keep.contains(place)) {
        images.remove(image.id);
    }
    carve.iter().try_for_each(|numbers| images.carve(lock, numbers).map(drop))
}
