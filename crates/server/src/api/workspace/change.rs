//! Making, moving and deleting.

use axum::Json;
use axum::extract::State;
use dandori_model::workspace::{FromTo, Item, OnePath, PAGE, Paths, Place};
use dandori_model::{Invalid, Size};

use super::{conflict, destination, existing, quota, taken};
use crate::api::extract::Body;
use crate::api::{App, Caller};
use crate::driver::Core;
use crate::failure::Result;

/// Makes a folder, and those above it, unless it is there.
#[utoipa::path(post, path = "/v1/workspace/folders", request_body = OnePath, responses((status = OK, body = Item)))]
pub async fn make_folder(
    State(shared): App,
    caller: Caller,
    Body(OnePath { path }): Body<OnePath>,
) -> Result<Json<Item>> {
    let usual = shared.settings.workspace_quota;
    let made = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        add_folder(core, &caller.user, usual, &path)?;
        Ok(existing(&core.store, &caller.user, &path)?.item)
    });
    made.await.map(Json)
}

pub fn add_folder(core: &Core, user: &str, usual: Size, path: &Place) -> Result<()> {
    let (found, entries) = destination(&core.store, user, path)?;
    if found.is_some_and(|found| !found.item.is_folder) {
        return Err(taken(path));
    }
    quota::check(&core.store.quota(user, usual)?, Size::ZERO, entries)?;
    Ok(core.store.make_folders(user, path, core.now)?)
}

/// Renames or moves a file or folder, and answers with its new path. If `to` is a folder, it goes into that.
/// Nothing is replaced.
#[utoipa::path(post, path = "/v1/workspace/moves", operation_id = "move_file", request_body = FromTo, responses((status = OK, body = OnePath)))]
pub async fn rename(
    State(shared): App,
    caller: Caller,
    Body(FromTo { from, to }): Body<FromTo>,
) -> Result<Json<OnePath>> {
    let usual = shared.settings.workspace_quota;
    let moved = shared.driver.change(move |core| {
        let (store, user) = (&core.store, &caller.user);
        caller.confirm(store)?;
        let entry = existing(store, user, not_top(&from)?)?;
        let goes_inside = to != from && store.entry(user, &to)?.is_some_and(|it| it.item.is_folder);
        let to = if goes_inside { to.join(from.name())? } else { to };
        match (destination(store, user, &to)?, from.rest_of(to.as_str())) {
            (_, Some("")) => {}
            (_, Some(_)) => return Err(conflict(format!("{:?} cannot go inside itself", from.as_str()))),
            ((Some(_), _), None) => return Err(taken(&to)),
            ((None, entries), None) => {
                quota::check(&store.quota(user, usual)?, Size::ZERO, entries - 1)?;
                store.move_entry(user, &entry, [&from, &to], core.now)?;
            }
        }
        Ok(OnePath { path: to })
    });
    moved.await.map(Json)
}

/// Deletes files, and folders with all that is in them. If one is missing, none is deleted. Jobs keep their inputs.
#[utoipa::path(post, path = "/v1/workspace/removals", operation_id = "remove_files", request_body = Paths, responses((status = OK, body = Vec<Item>)))]
pub async fn remove(
    State(shared): App,
    caller: Caller,
    Body(Paths { paths }): Body<Paths>,
) -> Result<Json<Vec<Item>>> {
    if paths.len() > PAGE as usize {
        return Err(Invalid(format!("at most {PAGE} paths are deleted at once; name their folder")).into());
    }
    let paths = paths.iter().map(|path| Ok(path.parse()?)).collect::<Result<Vec<Place>>>()?;
    let removed = shared.driver.free_room(move |core| {
        let (store, user, mut removed) = (&core.store, &caller.user, Vec::new());
        caller.confirm(store)?;
        paths.iter().try_for_each(|path| existing(store, user, not_top(path)?).map(drop))?;
        for path in &paths {
            // It may have gone with its folder.
            let Some(entry) = store.entry(user, path)? else { continue };
            store.delete_entry(user, path, &entry, core.now)?;
            removed.push(entry.item);
        }
        Ok(removed)
    });
    removed.await.inspect(|_| shared.transfers.sweep_soon()).map(Json)
}

fn not_top(path: &Place) -> Result<&Place> {
    if path.is_top() {
        Err(Invalid("name a file or folder, and not the whole workspace".into()).into())
    } else {
        Ok(path)
    }
}
