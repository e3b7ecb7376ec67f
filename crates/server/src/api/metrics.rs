//! Metrics for Prometheus. No label names a user, a job or a node, so they are few and tell nothing private.

use std::fmt::Display;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use dandori_model::policy::{LicenseStatus, QueueStatus};
use dandori_model::{self as model, Node, NodeState, TaskCounts, VERSION};
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::routing::routes;
use super::{App, Caller, Routes};
use crate::driver::Meters;
use crate::failure::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(metrics))
}

/// The cluster's metrics, in Prometheus's text format.
#[utoipa::path(get, path = "/v1/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
async fn metrics(State(shared): App, _: Caller) -> Result<impl IntoResponse> {
    let seen = shared.driver.look(|core| {
        let engine = &core.engine;
        let work = (engine.job_states(), engine.summary().tasks, core.meters.clone());
        (
            work,
            engine.nodes(),
            engine.queues(),
            engine.licenses(),
            core.outbox.undelivered(),
            core.trouble.is_some(),
        )
    });
    let ((jobs, tasks, meters), nodes, queues, licenses, undelivered, has_trouble) = seen.await?;
    let mut sheet = Sheet(Registry::with_prefix("dandori"));
    sheet.gauges("build_info", "Always 1, with the server's version", "version", [(VERSION, 1)]);
    sheet.gauge(
        "start_time_seconds",
        "When this server began to serve",
        shared.started.as_micros() as f64 / 1e6,
    );
    sheet.gauge("database_failing", "1 while nothing can be stored", u8::from(has_trouble).into());
    sheet.work(jobs, tasks, meters);
    sheet.nodes(&nodes);
    sheet.queues(&queues);
    sheet.licenses(&licenses);
    sheet.gauge("notices_undelivered", "Notices in the outbox", undelivered as f64);
    let fates = [("delivered", shared.dispatch.delivered.get()), ("dropped", shared.dispatch.dropped.get())];
    sheet.counters(
        "notices",
        "Notices that were delivered, or dropped as too old or too many",
        "result",
        fates,
    );
    let text =
        sheet.text().map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

struct Sheet(Registry);

type Label = [(&'static str, String); 1];

impl Sheet {
    fn work(&mut self, jobs: TaskCounts, tasks: TaskCounts, meters: Meters) {
        let by_state = |counts: TaskCounts, is_finished: bool| {
            let states = model::State::ALL.iter().filter(move |state| state.is_finished() == is_finished);
            states.map(move |&state| (state, counts.get(state)))
        };
        self.gauges("jobs", "Jobs that have not ended", "state", by_state(jobs, false));
        self.gauges("tasks", "Tasks that have not ended", "state", by_state(tasks, false));
        self.counters("jobs_ended", "Jobs that have ended", "result", by_state(meters.jobs, true));
        self.counters("tasks_ended", "Tasks that have ended", "result", by_state(meters.tasks, true));
        self.counters(
            "attempts_failed",
            "Attempts that failed, tried again or not",
            "cause",
            meters.failures,
        );
        self.0.register(
            "task_wait_seconds",
            "How long attempts that have ended had waited to start",
            meters.waits,
        );
        self.0.register("commit_seconds", "How long commits to the database took", meters.commits);
    }

    fn nodes(&mut self, nodes: &[Node]) {
        let count = |state| nodes.iter().filter(|node| node.state == state).count() as u64;
        self.gauges(
            "nodes",
            "Nodes that have joined",
            "state",
            NodeState::ALL.iter().map(|&it| (it, count(it))),
        );
        let mut resource = |name: &str, noun: &str, amounts: fn(&Node) -> (f64, f64)| {
            let up = nodes.iter().filter(|node| node.state == NodeState::Up);
            let offered = up.fold(0.0, |sum, node| sum + amounts(node).0);
            let reserved = nodes.iter().fold(0.0, |sum, node| sum + amounts(node).1);
            self.gauge(&format!("offered_{name}"), &format!("The {noun} of the nodes that are up"), offered);
            self.gauge(
                &format!("reserved_{name}"),
                &format!("The {noun} set aside for running tasks"),
                reserved,
            );
        };
        resource("cores", "cores", |node| (node.cpus.into(), node.reserved.cpus.into()));
        resource("memory_bytes", "memory", |node| (node.memory.0 as f64, node.reserved.memory.0 as f64));
        resource("gpus", "GPUs", |node| (node.gpus.len() as f64, node.gpus_reserved));
    }

    fn queues(&mut self, queues: &[QueueStatus]) {
        let mut each = |name, help, value: fn(&QueueStatus) -> u64| {
            self.gauges(name, help, "queue", queues.iter().map(|it| (&it.queue.name, value(it))));
        };
        each("queue_running_tasks", "Its tasks that run or are suspended", |it| it.activity.running);
        each("queue_waiting_tasks", "Its tasks that are queued or held", |it| it.activity.waiting);
        each("queue_reserved_cores", "The cores of its running tasks", |it| it.activity.cpus);
    }

    fn licenses(&mut self, licenses: &[LicenseStatus]) {
        let mut each = |name, help, value: fn(&LicenseStatus) -> u32| {
            self.gauges(
                name,
                help,
                "license",
                licenses.iter().map(|it| (&it.license.name, value(it).into())),
            );
        };
        each("license_seats", "Its seats in all", |it| it.license.seats);
        each("license_used_seats", "The seats of running tasks", |it| it.used);
        each("license_outside_seats", "The seats that are taken outside the queue", |it| it.outside);
        each("license_probe_failing", "1 while its probe gives no answer", |it| it.trouble.is_some().into());
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    fn gauges<K: Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, u64)>,
    ) {
        let family = Family::<Label, Gauge>::default();
        for (key, value) in values {
            family.get_or_create(&[(label, key.to_string())]).set(value as i64);
        }
        self.0.register(name, help, family);
    }

    fn counters<K: Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, u64)>,
    ) {
        let family = Family::<Label, Counter>::default();
        for (key, value) in values {
            family.get_or_create(&[(label, key.to_string())]).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    /// The library writes OpenMetrics. The format that every scraper and `promtool` read differs from that, here, only
    /// in that the comments name a counter with its `_total`.
    fn text(&self) -> std::result::Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode_registry(&mut text, &self.0)?;
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters
            .fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))))
    }
}
