//! Nodes' speed and outside load, as their agents report them.

use dandori_model::learn::{Forecast, ForecastStep, NodeForecast, Survey};
use dandori_model::wire::Order;
use dandori_model::{Moment, NodeId, Span, limits};
use dandori_schedule::Pace;
use dandori_store::Measured;

use super::Engine;
use super::nodes::Node;

/// A forecast that is younger than this is not made again on request.
const FRESH: Span = Span::seconds(1);

/// What a node has to say of its next hour.
#[derive(Debug, Clone)]
pub struct Prospect {
    pub forecast: Option<NodeForecast>,
    /// A fresher one can be had.
    pub is_stale: bool,
}

/// A short write says only what kind of disk it is: two of one kind can differ this much.
fn is_like(disk: f32, other: f32) -> bool {
    disk.max(other) < 3.0 * disk.min(other)
}

impl Node {
    pub(super) fn idle_pace(&self) -> Pace {
        self.record.measured.filter(|_| self.cluster().is_none()).map_or_else(
            Pace::default,
            |Measured { speed, reference }| Pace {
                cpu: speed.cpu / reference.cpu,
                disk: Some(if is_like(speed.disk, reference.disk) { reference.disk } else { speed.disk }),
                reference_disk: Some(reference.disk),
                forecast: None,
            },
        )
    }
}

impl Engine {
    pub(super) fn surveyed(&mut self, id: NodeId, survey: Survey) {
        let is_sane = |speed: f32| speed.is_normal() && speed > 0.0;
        let speed = survey.speed.filter(|speed| is_sane(speed.cpu) && is_sane(speed.disk));
        let reference = self.nodes.values().find_map(|node| node.record.measured).map(|it| it.reference);
        // A login node says nothing of the cluster behind it.
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.cluster().is_none()) else { return };
        let measured = speed.map(|speed| Measured { speed, reference: reference.unwrap_or(speed) });
        if measured.is_some() && measured != node.record.measured {
            node.record.measured = measured;
            self.changes.nodes.insert(id, node.record.clone());
        }
        node.busy = survey.busy.clamp(0.0, limits::CPUS as f32);
        node.forecast =
            survey.forecast.filter(|forecast| forecast.step > Span::ZERO).or(node.forecast.take());
        self.tell_pace(id);
    }

    pub(super) fn tell_pace(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get(&id).filter(|node| node.has_called()) {
            self.scheduler.set_pace(id, Pace { forecast: node.forecast.clone(), ..node.idle_pace() });
        }
    }

    pub fn ask_for_survey(&mut self, id: NodeId) {
        self.order(id, Order::Survey);
    }

    /// A forecast is stale if it was made well before `asked`.
    pub fn prospect(&self, asked: Moment, id: NodeId) -> Option<Prospect> {
        let node = self.nodes.get(&id)?;
        let view = |forecast: &Forecast| {
            let &Forecast { made, step, cores, history, .. } = forecast;
            let jobs = self.scheduler.busy_cores(id, asked.max(made), step);
            let steps = (1..).zip(forecast.steps).zip(jobs).map(|((number, load), jobs)| ForecastStep {
                time: made + step.times(f64::from(number)),
                load: load.cores,
                spread: load.spread,
                jobs,
            });
            let (node, processes) = (node.record.name.clone(), forecast.processes.clone());
            NodeForecast {
                node,
                made,
                step,
                cores,
                load: forecast.now,
                processes,
                history,
                steps: steps.collect(),
            }
        };
        let is_stale = node.in_step
            && node.cluster().is_none()
            && node.forecast.as_ref().is_none_or(|it| asked - it.made > FRESH.min(it.step));
        Some(Prospect { forecast: node.forecast.as_ref().map(view), is_stale })
    }
}
