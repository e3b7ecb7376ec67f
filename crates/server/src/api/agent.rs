//! The routes by which agents join, report and get their orders. `dandori_model::wire` has the protocol.

mod launches;

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::wire::{Bell, Exchange, Join, Joined, PROTOCOL, Reply, Traits};
use dandori_model::{Invalid, Node, NodeId, Request, Span, VERSION, limits};
use tokio::sync::Semaphore;

use self::launches::{Launches, complete};
use super::App;
use super::auth::{Invitee, NodeCaller};
use super::extract::AgentBody;
use crate::driver::Driver;
use crate::engine::NotApplied;
use crate::failure::{Failure, Result};

const HELLOS_AT_ONCE: usize = 512;
/// Agents that have lost the server come back at about one in this long.
const RETURN_PACE: Span = Span::millis(2);

/// With the secret of a join token: makes this machine a node.
#[utoipa::path(post, path = "/v1/agent/join", request_body = Join, responses((status = OK, body = Joined)))]
pub async fn join(
    State(shared): App,
    invitee: Invitee,
    AgentBody(join): AgentBody<Join>,
) -> Result<Json<Joined>> {
    Node::check_name(&join.name)?;
    super::users::join(&shared, invitee, join.name).await.map(Json)
}

/// For nodes: reports go up, and orders come down.
#[utoipa::path(post, path = "/v1/agent/exchange", request_body = Exchange, responses((status = OK, body = Reply)))]
pub async fn exchange(
    State(shared): App,
    NodeCaller(node): NodeCaller,
    AgentBody(exchange): AgentBody<Exchange>,
) -> Result<Json<Reply>> {
    if exchange.protocol != PROTOCOL {
        let message = format!(
            "the agent speaks protocol {}, and this server (dandori {VERSION}) speaks {PROTOCOL}",
            exchange.protocol
        );
        return Err(Invalid(format!("{message}; install the same version on both")).into());
    }
    if let Some(capacity) = exchange.hello.as_ref().map(|hello| hello.capacity) {
        Request { cpus: Some(capacity.cpus), memory: Some(capacity.memory), ..Request::default() }.check()?;
    }
    exchange.traits.as_ref().map_or(Ok(()), Traits::check)?;
    let _turn =
        exchange.hello.as_ref().map(|_| shared.agents.hellos.try_acquire()).transpose().map_err(|_| {
            Failure::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "many agents are coming back at once; try again in a moment",
            )
        })?;
    let serial = exchange.serial;
    let orders = shared.driver.change_then(
        move |core| {
            let applied = core.engine.exchange(core.now, node, exchange);
            core.engine
                .take_ended_series(node)
                .iter()
                .try_for_each(|series| core.store.add_series(series))?;
            Ok(applied)
        },
        move |core, applied| {
            (applied.map(|()| core.engine.take_orders(node, serial)), core.engine.node_count())
        },
    );
    let (orders, nodes) = orders.await?;
    let spread = RETURN_PACE.times(nodes as f64);
    match orders {
        Ok(orders) if orders.is_empty() => Ok(Json(Reply { spread, ..Reply::default() })),
        Ok(orders) => Ok(Json(Reply { spread, ..complete(&shared, node, orders)? })),
        Err(NotApplied::WantsHello) => Ok(Json(Reply { wants_hello: true, spread, ..Reply::default() })),
        Err(NotApplied::Superseded) => Err(Failure::new(
            StatusCode::CONFLICT,
            "another agent has this node's identity; give each agent a home of its own",
        )),
    }
}

/// For nodes: answers when the server has orders, and often enough to show that the node is alive.
#[utoipa::path(get, path = "/v1/agent/bell", responses((status = OK, body = Bell)))]
pub async fn bell(State(shared): App, NodeCaller(node): NodeCaller) -> Result<Json<Bell>> {
    let pace = Duration::from(shared.settings.node_timeout.times(1.0 / 3.0).min(limits::LONG_POLL));
    let mut line = Line { driver: &shared.driver, node, is_open: true };
    let rung = shared.driver.look(move |core| core.bell(node)).await?;
    let ring = tokio::time::timeout(pace, rung).await.is_ok();
    line.is_open = false;
    Ok(Json(Bell { ring }))
}

/// Tells the engine when a bell request is dropped unanswered, which is when its connection closes.
struct Line<'a> {
    driver: &'a Driver,
    node: NodeId,
    is_open: bool,
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let node = self.node;
        if self.is_open {
            drop(self.driver.change(move |core| {
                core.hang_up(node);
                Ok(())
            }));
        }
    }
}

pub struct Agents {
    /// Only so many at once, so that agents' return after a restart starves no other request.
    hellos: Semaphore,
    launches: Launches,
}

impl Default for Agents {
    fn default() -> Self {
        Self { hellos: Semaphore::new(HELLOS_AT_ONCE), launches: Launches::default() }
    }
}
