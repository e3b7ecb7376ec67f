//! How long each node would take to build an environment, going by past builds and the images that it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use dandori_model::Span;
use dandori_model::learn::Speed;
use dandori_model::packages::{Build, Image, Lock};
use dandori_optimize::builds::{Machine, Model, Observation, Work};
use dandori_store::{BuildRecord, Reader};

use crate::engine::BuildTimes;
use crate::failure::Result;
use crate::shared::Shared;

/// That the model is fitted to.
const LATEST: u32 = 300;

pub struct Predictor(Model);

fn machine(speed: Option<Speed>) -> Option<Machine> {
    speed.map(|speed| Machine { cpu: speed.cpu.into(), disk: speed.disk.into() })
}

fn work(build: &Build) -> Work {
    let &Build { installed, reused, installed_size, reused_size, .. } = build;
    Work { installed, reused, installed_bytes: installed_size.0, reused_bytes: reused_size.0 }
}

/// The build that starts from the best of these images.
pub fn build_from(lock: &Lock, images: &[Image]) -> Build {
    let sizes = BTreeMap::from_iter(lock.packages.iter().map(|package| (package.number(), package.size)));
    let size_of = |image: &Image| image.packages.iter().map(|it| Some(sizes.get(it)?.0)).sum::<Option<u64>>();
    let best = images.iter().filter_map(|image| Some((size_of(image)?, image.packages.len() as u32))).max();
    let (reused_size, reused) =
        best.map(|(size, count)| (dandori_model::Size(size), count)).unwrap_or_default();
    let installed = (lock.packages.len() as u32).saturating_sub(reused);
    Build { installed, installed_size: lock.size() - reused_size, reused, reused_size, ..Build::default() }
}

impl Predictor {
    pub fn fit(reader: &Reader) -> Result<Self> {
        let observe = |BuildRecord { past, speed }: &BuildRecord| {
            let steps = past.build.steps;
            let seconds = [steps.fetch, steps.copy, steps.install, steps.seal].map(Span::as_seconds);
            Observation { machine: machine(*speed), work: work(&past.build), seconds }
        };
        Ok(Self(Model::fit(&Vec::from_iter(reader.builds(1, LATEST)?.iter().map(observe)))))
    }

    pub fn time(&self, speed: Option<Speed>, build: &Build) -> Span {
        match build.installed {
            0 => Span::ZERO,
            _ => Span::from_seconds(self.0.predict(machine(speed), work(build))),
        }
    }
}

/// Has the user's jobs with this environment prefer the nodes that would have it soonest.
pub async fn tell_scheduler(shared: &Arc<Shared>, user: &str, lock: Lock) -> Result<()> {
    let (nodes, id) = (shared.driver.look(|core| core.engine.builders()).await?, lock.id);
    let (user, owner) = (user.to_owned(), user.to_owned());
    let times = shared.read(move |reader| {
        let predictor = Predictor::fit(reader)?;
        let held =
            BTreeMap::from_iter(reader.images(Some(&owner))?.into_iter().map(|it| (it.node, it.images)));
        let cold = build_from(&lock, &[]);
        let time = |name, speed| match held.get(&name) {
            Some(images) => predictor.time(speed, &build_from(&lock, images)),
            None => predictor.time(speed, &cold),
        };
        let nodes = nodes.into_iter().map(|(id, name, speed)| (id, time(name, speed))).collect();
        Ok(BuildTimes { usual: predictor.time(None, &cold), nodes })
    });
    let times = times.await?;
    shared
        .driver
        .change(move |core| {
            core.engine.expect_builds(&user, id, times);
            Ok(())
        })
        .await
}
