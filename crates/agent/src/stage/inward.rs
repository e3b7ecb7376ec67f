//! Filling a run's folders: with its inputs, its data sets and objects, and what it had saved.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use dandori_client::{Client, Shelf};
use dandori_files::{Delivery, Destination, Link, ObjectSource, Part, ServerFiles, free_space};
use dandori_model::data::{Attachment, DATA_PREFIX};
use dandori_model::files::{Hash, RunFiles};
use dandori_model::swarm::{Content, Object};
use dandori_model::{JobId, OsText, Size};
use rustix::fs::Mode;

use super::{Chores, Nearby, STAMPS, Server};

/// A scratch disk with less than this is of no use to any job. With more, it is the job that is too large.
const USEFUL_SCRATCH: Size = Size::mib(64);

struct Unloader<'a> {
    server: &'a Server,
    job: JobId,
    nearby: Nearby,
}

pub fn bring_in(server: &Server, cache: &Path, chores: &Chores) -> Result<()> {
    let RunFiles { job, staging, saved } = server.persist(Client::run_files)?;
    chores.ranks.iter().for_each(|order| order.work_out(&server.0));
    let saved = saved.zip(chores.checkpoint.as_ref());
    if !staging.has_inputs() && saved.is_none() {
        return Ok(());
    }
    let unloader = Unloader { server, job, nearby: Nearby::new(&server.0, Some(cache))? };
    let here = Path::new(".");
    // The scratch folder itself is private, and files keep the modes that they had.
    rustix::process::umask(Mode::empty());
    if staging.has_inputs() {
        let sent = staging
            .inputs
            .map(|it| unloader.files(it.manifest))
            .map(|it| it.delivery(None).map(|found| (it, found)));
        let sent = sent.transpose()?;
        let attached = staging.attached.iter().map(|it| it.size);
        unloader.make_room(
            here,
            attached.chain(sent.iter().map(|it| it.1.manifest().size())).fold(Size::ZERO, |a, b| a + b),
        )?;
        let mut arrived = Vec::new();
        if let Some((source, delivery)) = sent {
            unloader.nearby.unpack(&delivery, &source, &Destination::scratch(here)?)?;
            arrived.push(delivery.into_manifest());
        }
        for (place, attachment) in staging.attached.iter().enumerate() {
            arrived.push(unloader.attach(place, attachment).with_context(|| attachment.source.clone())?);
        }
        if staging.collects() {
            super::outward::note_inputs(arrived, STAMPS.as_ref()).context("cannot note how they stand")?;
        }
    }
    if let Some((saved, folder)) = saved {
        let restore = |manifest, folder: &Path| {
            let source = unloader.files(manifest);
            let delivery = source.delivery(None)?;
            unloader.make_room(folder, delivery.manifest().size())?;
            // It is read once, so it would only crowd the cache.
            delivery.unpack(dandori_files::Route::direct(&source), &Destination::folder(folder)?).map(drop)
        };
        restore(saved.state, folder.as_path()).context("its checkpoint")?;
        saved.results.map_or(Ok(()), |results| restore(results, here)).context("its results so far")?;
    }
    unloader.nearby.report();
    Ok(())
}

impl Unloader<'_> {
    fn files(&self, manifest: Hash) -> ServerFiles<'_, Server> {
        ServerFiles { link: self.server, shelf: Shelf::Job(self.job), manifest }
    }

    fn make_room(&self, folder: &Path, size: Size) -> Result<()> {
        if free_space(folder).is_some_and(|free| free < size) {
            self.nearby.clear_cache();
        }
        match free_space(folder).filter(|&free| free < size) {
            None => Ok(()),
            Some(free) if free < USEFUL_SCRATCH => Err(io::Error::from(io::ErrorKind::StorageFull))
                .context(format!("the scratch disk has {free} free")),
            Some(free) => bail!(
                "they take {size}, and the node's scratch disk has {free} free; pick another with --node"
            ),
        }
    }

    /// Returns what has arrived, by its paths in the scratch folder.
    fn attach(&self, place: usize, attachment: &Attachment) -> Result<dandori_model::files::Manifest> {
        let path = attachment.path.as_path();
        let (folder, name) =
            (Path::new(".").join(path.parent().unwrap_or(path)), path.file_name().unwrap_or_default());
        std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o755)
            .create(&folder)?;
        let (destination, name) = (Destination::scratch(&folder)?, OsText::from(name.to_owned()));
        let delivery = match &attachment.content {
            &Content::Manifest(version) => {
                // The log of reads is of use, but no job depends on it.
                attachment.source.strip_prefix(DATA_PREFIX).map(|name| self.server.0.begin_read(name));
                let source = self.files(version);
                let delivery = source.delivery(None)?.renamed(&name)?;
                self.nearby.unpack(&delivery, &source, &destination).map(|()| delivery)?
            }
            Content::Object(object) => self.fetch_object(place, object, name, &destination)?,
        };
        let mut manifest = delivery.into_manifest();
        if let [only] = &mut manifest.entries[..] {
            only.path = attachment.path.clone();
        }
        Ok(manifest)
    }

    fn fetch_object(
        &self,
        place: usize,
        object: &Object,
        name: OsText,
        destination: &Destination,
    ) -> Result<Delivery> {
        let sign = || Ok(self.server.persist(|client| client.object_url(place))?.url);
        let relay = |part: Part, into: &mut [u8]| {
            Ok(self.server.persist(|client| client.object_range(place, part.offset, into))?)
        };
        let (delivery, source) =
            (Delivery::object(object.clone(), name)?, ObjectSource::new(object, sign()?, &sign, &relay));
        self.nearby.unpack(&delivery, &source, destination).map(|()| delivery)
    }
}
