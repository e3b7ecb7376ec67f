//! Works out a reservation's nodes and times from what an admin asks for.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use dandori_model::policy::{Definition, Kind, Reservation};
use dandori_model::{Invalid, Labels, Moment, Node, Span, counted, limits};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::define;
use crate::api::extract::{Body, Path};
use crate::api::{App, Caller};
use crate::driver::Core;
use crate::failure::Result;

/// What is left out stays as it is.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReservationChange {
    nodes: Option<BTreeSet<String>>,
    /// In place of `nodes`: the server chooses this many.
    count: Option<u32>,
    /// It chooses among the nodes with these.
    labels: Labels,
    users: Option<BTreeSet<String>>,
    /// Now, for a new one.
    start: Option<Moment>,
    end: Option<Moment>,
    /// In place of `end`.
    duration: Option<Span>,
    evicts: Option<bool>,
}

/// Makes a reservation, or changes what is given. For admins.
#[utoipa::path(post, path = "/v1/reservations/{name}", params(("name" = String, Path)), request_body = ReservationChange, responses((status = OK, body = Reservation)))]
pub async fn set_reservation(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(change): Body<ReservationChange>,
) -> Result<Json<Value>> {
    let make = move |core: &Core, name: &str, before| {
        let before = if let Some(Definition::Reservation(it)) = before { Some(it) } else { None };
        Ok(Definition::Reservation(change.apply(core, name, before)?))
    };
    define::set(&shared, caller, Kind::Reservation, name, make).await
}

impl ReservationChange {
    fn apply(
        self,
        core: &Core,
        name: &str,
        before: Option<Reservation>,
    ) -> std::result::Result<Reservation, Invalid> {
        let refuse = |message: &str| Err(Invalid(message.into()));
        let start = self.start.or(before.as_ref().map(|it| it.start)).unwrap_or(core.now);
        let end = match (self.end, self.duration, &before) {
            (Some(end), None, _) => end,
            (None, Some(duration), _) => start + duration.min(limits::SPAN),
            (None, None, Some(before)) => before.end,
            _ => return refuse("say when it ends, with either --end or --duration"),
        };
        if self.count.is_none() && !self.labels.is_empty() {
            return refuse("--on says among which nodes --count chooses; give both");
        }
        let evicts = self.evicts.unwrap_or(before.as_ref().is_some_and(|it| it.evicts));
        let (nodes, users) = before.map(|it| (it.nodes, it.users)).unwrap_or_default();
        let mut reservation =
            Reservation { name: name.into(), nodes, users: self.users.unwrap_or(users), start, end, evicts };
        match (self.nodes, self.count) {
            (Some(nodes), None) => reservation.nodes = nodes,
            (None, Some(count)) => reservation.nodes = choose(core, &reservation, count, &self.labels)?,
            (None, None) if !reservation.nodes.is_empty() => {}
            _ => return refuse("say which nodes it keeps, with either --node or --count"),
        }
        Ok(reservation)
    }
}

/// Those that it has already, then those that are up, and the least busy of them.
fn choose(
    core: &Core,
    wanted: &Reservation,
    count: u32,
    labels: &Labels,
) -> std::result::Result<BTreeSet<String>, Invalid> {
    let clashes = |it: &Reservation| it.name != wanted.name && it.start < wanted.end && wanted.start < it.end;
    let kept: BTreeSet<_> =
        core.engine.reservations().into_iter().filter(clashes).flat_map(|it| it.nodes).collect();
    let has_labels = |node: &Node| labels.iter().all(|(key, value)| node.labels.get(key) == Some(value));
    let mut free = core.engine.nodes();
    free.retain(|node| has_labels(node) && !kept.contains(&node.name));
    if free.len() < count as usize {
        let (asked, which) =
            (counted(count, "node"), if labels.is_empty() { "" } else { " with those labels" });
        let left = free.len();
        return Err(Invalid(format!(
            "it asks for {asked}, and there are {left}{which} that no other reservation has then; ask for fewer"
        )));
    }
    free.sort_by_key(|node| (!wanted.nodes.contains(&node.name), !node.state.is_well(), node.reserved.cpus));
    Ok(free.into_iter().take(count as usize).map(|node| node.name).collect())
}
