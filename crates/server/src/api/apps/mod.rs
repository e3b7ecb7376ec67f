//! Listing, storing and removing applications.

mod filling;
mod sources;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::Invalid;
use dandori_model::apps::{APPS, AppDetail, AppFile, AppOrigin, AppRemoval, Application, check_name};

use self::sources::Source;
use super::extract::{Body, Path, Query};
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::audit;
use crate::failure::{Failure, Result};

/// The body of a request. JSON may spell a file or a value out six times as long.
const BODY: u64 = 2 << 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_apps))
        .routes(routes!(show_app, store_app, remove_app))
        .routes(routes!(filling::predict_app))
        .routes(routes!(filling::submit_app))
}

/// The applications that the caller sees, by name. Those with a mistake are among them.
#[utoipa::path(get, path = "/v1/apps", responses((status = OK, body = Vec<Application>)))]
async fn list_apps(State(shared): App, caller: Caller) -> Result<Json<Vec<Application>>> {
    shared.blocking(move |shared| sources::all(shared, &caller.user)).await.map(Json)
}

/// One application, with its fields and its file.
#[utoipa::path(get, path = "/v1/apps/{name}", params(("name" = String, Path)), responses((status = OK, body = AppDetail)))]
async fn show_app(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<AppDetail>> {
    shared.blocking(move |shared| Ok(sources::find(shared, &caller.user, &name)?.detail())).await.map(Json)
}

/// Stores an application file, unless it has a mistake.
#[utoipa::path(put, path = "/v1/apps/{name}", params(("name" = String, Path)), request_body = AppFile, responses((status = OK, body = Application)))]
async fn store_app(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(file): Body<AppFile, BODY>,
) -> Result<Json<Application>> {
    let owner = owner(&caller, file.everyone)?;
    check_name(&name)?;
    let origin = if file.everyone { AppOrigin::Everyone } else { AppOrigin::Own };
    let source = Source::of_text(&name, origin, &file.text);
    let app = shared.blocking(move |_| Ok(source.detail().app)).await?;
    app.mistake.clone().map_or(Ok(()), |mistake| Err(Invalid::from(mistake)))?;
    let stored = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        let names = core.store.app_names(owner.as_deref())?;
        if names.contains(&name) && file.only_new {
            let why =
                format!("there is an application {name} already; choose another name, or edit that one");
            return Err(Failure::new(StatusCode::CONFLICT, why));
        }
        if !names.contains(&name) && names.len() >= APPS {
            return Err(Invalid(format!("the limit of {APPS} applications is reached; remove one")).into());
        }
        if file.everyone {
            audit::note(core, &caller, "app add", name.clone())?;
        }
        Ok(core.store.put_app(owner.as_deref(), &name, &file.text)?)
    });
    stored.await.map(|()| Json(app))
}

/// Removes a stored application. Its jobs stay.
#[utoipa::path(delete, path = "/v1/apps/{name}", params(("name" = String, Path), AppRemoval), responses((status = OK)))]
async fn remove_app(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Query(AppRemoval { everyone }): Query<AppRemoval>,
) -> Result<Json<()>> {
    let owner = owner(&caller, everyone)?;
    check_name(&name)?;
    let removed = shared.driver.free_room(move |core| {
        if !core.store.remove_app(owner.as_deref(), &name)? {
            let whose = if everyone { "for everyone" } else { "as your own" };
            let why = format!(
                "no application {name} is stored {whose}; `dandori app list` tells where each is from, and an \
                 admin removes a shared one with --everyone"
            );
            return Err(Failure::new(StatusCode::NOT_FOUND, why));
        }
        if everyone { audit::note(core, &caller, "app remove", name.clone()) } else { Ok(()) }
    });
    removed.await.map(Json)
}

fn owner(caller: &Caller, everyone: bool) -> Result<Option<String>> {
    if everyone { caller.must_be_admin().map(|()| None) } else { Ok(Some(caller.user.clone())) }
}
