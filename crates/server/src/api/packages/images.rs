//! The images that nodes keep, and the time that they have saved.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use dandori_model::Span;
use dandori_model::files::Hash;
use dandori_model::packages::{CachedImage, Image, ImageCache};
use dandori_store::{HeldImages, Reader};

use crate::api::{App, Caller};
use crate::failure::Result;

const BUILDS_LISTED: usize = 50;
const IMAGES_LISTED: usize = 2000;

/// What one user's locks say of packages and of requests.
#[derive(Default)]
struct Glossary {
    packages: BTreeMap<u64, String>,
    specs: BTreeMap<Hash, Vec<String>>,
}

impl Glossary {
    fn of(reader: &Reader, user: &str) -> Result<Self> {
        let wishes = reader.wishes(user)?.into_iter().filter_map(|wish| Some((wish.lock?, wish.specs)));
        let mut glossary = Self { specs: wishes.collect(), ..Self::default() };
        let ids = BTreeSet::from_iter(glossary.specs.keys().copied().chain(reader.package_requests(user)?));
        for id in ids {
            let packages = reader.lock_by_id(id)?.into_iter().flat_map(|lock| lock.packages);
            glossary.packages.extend(packages.map(|package| (package.number(), package.to_string())));
        }
        Ok(glossary)
    }

    fn describe(&self, held: &HeldImages, image: &Image) -> CachedImage {
        let mut packages =
            Vec::from_iter(image.packages.iter().filter_map(|it| self.packages.get(it).cloned()));
        packages.sort();
        let &Image { id, size, is_prebuilt, used, .. } = image;
        let specs = self.specs.get(&id).cloned().unwrap_or_default();
        CachedImage {
            id,
            node: held.node.clone(),
            user: held.user.clone(),
            packages,
            specs,
            size,
            is_prebuilt,
            used,
        }
    }
}

/// The caller's images and builds, or for an admin everyone's.
#[utoipa::path(get, path = "/v1/images", operation_id = "list_images", responses((status = OK, body = ImageCache)))]
pub async fn list(State(shared): App, caller: Caller) -> Result<Json<ImageCache>> {
    let nodes = shared.driver.look(|core| core.engine.builders()).await?;
    let nodes = BTreeSet::from_iter(nodes.into_iter().map(|(_, name, _)| name));
    let cache = shared.read(move |reader| {
        let user = Some(&*caller.user).filter(|_| !caller.is_admin);
        let mut images = Vec::new();
        for own in reader.images(user)?.chunk_by(|a, b| a.user == b.user) {
            let glossary = Glossary::of(reader, &own[0].user)?;
            let present = own.iter().filter(|held| nodes.contains(&held.node));
            let all = present.flat_map(|held| held.images.iter().map(move |image| (held, image)));
            images.extend(
                all.take(IMAGES_LISTED - images.len()).map(|(held, image)| glossary.describe(held, image)),
            );
        }
        let builds = reader.builds(0, u32::MAX)?.into_iter().map(|record| record.past);
        let mut builds = Vec::from_iter(builds.filter(|build| user.is_none_or(|user| build.user == user)));
        let hits = builds.iter().filter(|past| past.build.installed == 0).count() as u64;
        let (requests, saved) =
            (builds.len() as u64, builds.iter().fold(Span::ZERO, |sum, it| sum + it.saved));
        builds.truncate(BUILDS_LISTED);
        Ok(Json(ImageCache { images, builds, requests, hits, saved }))
    });
    cache.await
}
