//! Sets and removes definitions. A request gives only the fields that are to change, and null for a default.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::access::Reach;
use dandori_model::policy::{DEFAULT_QUEUE, Definition, Kind, License, Project, Queue};
use dandori_model::power::{HIDDEN, Pool};
use dandori_model::{Invalid, check_word};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep};

use crate::api::extract::{Body, Path};
use crate::api::{App, Caller, long_poll_deadline};
use crate::driver::Core;
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{audit, licenses, steward};

type Fields = Map<String, Value>;

/// Makes a queue, or changes the fields that are given. Null lifts a limit. For admins.
#[utoipa::path(post, path = "/v1/queues/{name}", params(("name" = String, Path)), request_body = Queue, responses((status = OK, body = Queue)))]
pub async fn set_queue(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(given): Body<Fields>,
) -> Result<Json<Value>> {
    set(&shared, caller, Kind::Queue, name, move |_, name, before| {
        merged(name, before, given).map(Definition::Queue)
    })
    .await
}

/// Makes a project, or changes the fields that are given. Null lifts a limit. For admins.
#[utoipa::path(post, path = "/v1/projects/{name}", params(("name" = String, Path)), request_body = Project, responses((status = OK, body = Project)))]
pub async fn set_project(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(given): Body<Fields>,
) -> Result<Json<Value>> {
    set(&shared, caller, Kind::Project, name, move |_, name, before| {
        merged(name, before, given).map(Definition::Project)
    })
    .await
}

/// Makes a licence, or changes the fields that are given. Null takes its probe away. For admins.
#[utoipa::path(post, path = "/v1/licenses/{name}", params(("name" = String, Path)), request_body = License, responses((status = OK, body = License)))]
pub async fn set_license(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(given): Body<Fields>,
) -> Result<Json<Value>> {
    let outcome = set(&shared, caller, Kind::License, name, move |_, name, before| {
        if given.get("seats").map_or(before.is_none(), Value::is_null) {
            return Err(
                Invalid(format!("say how many seats it has, as in `dandori license set {name} 5`")).into()
            );
        }
        merged(name, before, given).map(Definition::License)
    });
    outcome.await
}

/// Makes a pool of cloud instances, or changes the fields that are given. For admins.
#[utoipa::path(post, path = "/v1/pools/{name}", params(("name" = String, Path)), request_body = Pool, responses((status = OK, body = Pool)))]
pub async fn set_pool(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(mut given): Body<Fields>,
) -> Result<Json<Value>> {
    given.retain(|_, value| value != HIDDEN);
    let server = Arc::clone(&shared);
    let outcome = set(&shared, caller, Kind::Pool, name, move |_, name, before| {
        let pool: Pool = merged(name, before, given)?;
        pool.check()?;
        let is_far = pool.ec2.region.is_some() && pool.ec2.endpoint.is_none();
        if let Some(port) = Reach::loopback_port(&steward::url_for(&server, &pool)).filter(|_| is_far) {
            let advice = format!("start it with `--listen 0.0.0.0:{port}`, or give the pool a --url");
            return Err(Invalid(format!("no instance could reach a server on loopback; {advice}")).into());
        }
        Ok(Definition::Pool(Box::new(pool)))
    });
    outcome.await
}

/// Removes a pool that has no instance. For admins.
#[utoipa::path(delete, path = "/v1/pools/{name}", params(("name" = String, Path)), responses((status = OK, description = "Done. The body is `null`.")))]
pub async fn remove_pool(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<()>> {
    caller.must_be_admin()?;
    // Nothing would look for a stray afterwards.
    let deadline = long_poll_deadline();
    let awaits_listing = |name: String| shared.driver.look(move |core| core.engine.awaits_listing(&name));
    while awaits_listing(name.clone()).await? && Instant::now() < deadline {
        sleep(Duration::from_millis(50)).await;
    }
    remove(&shared, caller, Kind::Pool, name).await
}

/// Removes a queue. For admins.
#[utoipa::path(delete, path = "/v1/queues/{name}", params(("name" = String, Path)), responses((status = OK, description = "Done. The body is `null`.")))]
pub async fn remove_queue(State(shared): App, caller: Caller, Path(name): Path<String>) -> Result<Json<()>> {
    remove(&shared, caller, Kind::Queue, name).await
}

/// Removes a project. For admins.
#[utoipa::path(delete, path = "/v1/projects/{name}", params(("name" = String, Path)), responses((status = OK, description = "Done. The body is `null`.")))]
pub async fn remove_project(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<()>> {
    remove(&shared, caller, Kind::Project, name).await
}

/// Removes a licence. For admins.
#[utoipa::path(delete, path = "/v1/licenses/{name}", params(("name" = String, Path)), responses((status = OK, description = "Done. The body is `null`.")))]
pub async fn remove_license(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<()>> {
    remove(&shared, caller, Kind::License, name).await
}

/// Removes a reservation. For admins.
#[utoipa::path(delete, path = "/v1/reservations/{name}", params(("name" = String, Path)), responses((status = OK, description = "Done. The body is `null`.")))]
pub async fn remove_reservation(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<()>> {
    remove(&shared, caller, Kind::Reservation, name).await
}

/// `make` is given the present definition. Reading and changing it are one step, so no other change is undone.
pub async fn set(
    shared: &Shared,
    caller: Caller,
    kind: Kind,
    name: String,
    make: impl FnOnce(&Core, &str, Option<Definition>) -> Result<Definition> + Send + 'static,
) -> Result<Json<Value>> {
    caller.must_be_admin()?;
    check_word(&name)?;
    let apply = move |core: &mut Core| {
        caller.confirm(&core.store)?;
        let before = core.engine.definition(kind, &name);
        let old = before.as_ref().map(fields).unwrap_or_default();
        let after = make(core, &name, before)?;
        after.check()?;
        let new = fields(&after);
        let shown = match after.clone() {
            Definition::Pool(pool) => fields(&Definition::Pool(Box::new(pool.without_commands()))),
            _ => new.clone(),
        };
        core.engine.define(core.now, after)?;
        let is_unset = |value: &Value| matches!(value.to_string().as_str(), "null" | "false" | "[]" | "{}");
        let is_news = |(key, value): &(&String, &Value)| {
            *key != "name" && old.get(*key).map_or(!is_unset(value), |old| old != *value)
        };
        let describe = |(key, value): (&String, &Value)| match key.as_str() {
            // It may hold a password.
            "probe" if !value.is_null() => " probe=(a command)".into(),
            _ => format!(" {key}={}", shown.get(key).unwrap_or(&Value::Null)),
        };
        let news: String = new.iter().filter(is_news).map(describe).collect();
        audit::note(core, &caller, &format!("{kind} set"), name + &news)?;
        Ok(Json(shown.into()))
    };
    shared.driver.change_then(apply, move |_, answer| tell_probes(kind, answer)).await
}

async fn remove(shared: &Shared, caller: Caller, kind: Kind, name: String) -> Result<Json<()>> {
    caller.must_be_admin()?;
    let apply = move |core: &mut Core| {
        caller.confirm(&core.store)?;
        if core.engine.definition(kind, &name).is_none() && (kind, &*name) != (Kind::Queue, DEFAULT_QUEUE) {
            let message = format!("there is no {kind} {name:?}; `dandori {kind}` lists them");
            return Err(Failure::new(StatusCode::NOT_FOUND, message));
        }
        core.engine.undefine(core.now, kind, &name)?;
        audit::note(core, &caller, &format!("{kind} remove"), name).map(Json)
    };
    shared.driver.change_then(apply, move |_, answer| tell_probes(kind, answer)).await
}

fn tell_probes<T>(kind: Kind, answer: T) -> T {
    if kind == Kind::License {
        licenses::changed();
    }
    answer
}

fn fields(definition: &Definition) -> Fields {
    let value = match definition {
        Definition::Queue(it) => serde_json::to_value(it),
        Definition::Project(it) => serde_json::to_value(it),
        Definition::License(it) => serde_json::to_value(it),
        Definition::Reservation(it) => serde_json::to_value(it),
        Definition::Pool(it) => serde_json::to_value(it),
    };
    value.and_then(serde_json::from_value).unwrap_or_default()
}

fn merged<T: Default + Serialize + DeserializeOwned>(
    name: &str,
    before: Option<Definition>,
    given: Fields,
) -> Result<T> {
    let malformed = |cause: String| {
        Failure::new(
            StatusCode::BAD_REQUEST,
            format!("the request is not what /v1/openapi.json describes: {cause}"),
        )
    };
    let defaults = serde_json::to_value(T::default()).unwrap_or_default();
    if let Some(field) = given.keys().find(|field| defaults.get(field).is_none()) {
        return Err(malformed(format!("unknown field `{field}`")));
    }
    let mut all = before.as_ref().map(fields).unwrap_or_default();
    all.extend(given);
    if all.insert("name".into(), name.into()).is_some_and(|given| given != name) {
        return Err(malformed("a name cannot be changed".into()));
    }
    all.retain(|_, value| !value.is_null());
    serde_json::from_value(all.into()).map_err(|error| malformed(error.to_string()))
}
