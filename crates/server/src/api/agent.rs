//! The routes by which agents join, report and get their orders. `dandori_model::wire` has the protocol.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_learn::Kind;
use dandori_model::wire::{
    Assignment, Bell, Exchange, JobLaunch, Join, Joined, Order, PROTOCOL, Reply, Traits,
};
use dandori_model::{Invalid, JobId, Node, NodeId, Request, Span, VERSION, limits};
use dandori_store::{Reader, Subject};

use tokio::sync::Semaphore;

use super::App;
use super::auth::{Invitee, NodeCaller};

use super::extract::AgentBody;
use crate::driver::Driver;
use crate::engine::NotApplied;
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::{secrets, slurm};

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
    let _turn = exchange.hello.as_ref().map(|_| shared.agents.0.try_acquire()).transpose().map_err(|_| {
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

/// Adds to the orders what the engine does not hold. A job whose record is damaged fails, and no other.
fn complete(shared: &Arc<Shared>, node: NodeId, mut orders: Vec<Order>) -> Result<Reply> {
    let mut by_job: BTreeMap<JobId, Vec<&mut Assignment>> = BTreeMap::new();
    for order in &mut orders {
        if let Order::Start(assignment) | Order::Ahead(assignment) = order {
            assignment.token = secrets::job_token(&shared.cluster, assignment.run);
            by_job.entry(assignment.job).or_default().push(assignment);
        }
    }
    let mut launches = Vec::new();
    for (job, mut assignments) in by_job {
        match shared.read_now(|reader| Ok(launch(shared, reader, job, &mut assignments)))? {
            Ok(launch) => launches.push(launch),
            Err(damage @ dandori_store::Error::Damaged { .. }) => {
                let runs: Vec<_> = assignments.iter().map(|assignment| assignment.run).collect();
                drop(shared.driver.change(move |core| {
                    runs.into_iter()
                        .for_each(|run| core.engine.unsendable(core.now, node, run, damage.to_string()));
                    Ok(())
                }));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let has_launch = |job| launches.binary_search_by_key(&job, |launch| launch.job).is_ok();
    orders.retain(|order| !matches!(order, Order::Start(it) | Order::Ahead(it) if !has_launch(it.job)));
    Ok(Reply { wants_hello: false, launches, orders, ..Reply::default() })
}

fn launch(
    shared: &Shared,
    reader: &Reader,
    job: JobId,
    assignments: &mut [&mut Assignment],
) -> dandori_store::Result<JobLaunch> {
    let mut spec = reader.spec(job)?;
    spec.launch.environment = reader.environment(job)?;
    if spec.has_lines {
        let lines =
            reader.lines(job, assignments.iter().filter_map(|assignment| assignment.task).collect())?;
        assignments.iter_mut().for_each(|assignment| {
            assignment.line = assignment.task.and_then(|task| lines.get(&task)).cloned()
        });
    }
    let record = reader.job(job)?;
    let gang = assignments.first().and_then(|assignment| assignment.gang.as_deref());
    let ranks_as = match record.as_ref().zip(gang.filter(|gang| gang.place == 0 && gang.members.len() > 1)) {
        Some((record, gang)) => {
            let program = Kind::number_of(&Subject::stored(record, &spec).describe());
            reader.traced_run(&record.user, program, gang.members.iter().map(|member| member.ranks).sum())?
        }
        None => None,
    };
    Ok(JobLaunch {
        job,
        ranks_as,
        slurm: record.as_ref().and_then(|record| slurm::facts(record, &spec)).map(Box::new),
        launch: spec.launch,
        account: record.map(|job| job.account).unwrap_or_default(),
        output_limit: shared.settings.output_limit,
        kill_grace: shared.settings.kill_grace,
    })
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

/// Lets only so many agents say hello at once, so that their return after a restart starves no other request.
pub struct Gate(Semaphore);

impl Default for Gate {
    fn default() -> Self {
        Self(Semaphore::new(HELLOS_AT_ONCE))
    }
}
