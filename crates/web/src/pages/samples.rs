//! A job's CPU and memory over time.

use dandori_model::samples::{RunPoint, RunSamples};
use dandori_model::{Job, JobDetail, Moment, Size, State, Target, counted};
use maud::{Markup, html};

use crate::charts::scale::Window;
use crate::charts::{Curve, Curves, Stroke, Unit};
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{parts, words};

const GREY: usize = 7;
/// A mark that is higher than so many times the peak would flatten the curves, so it is only named.
const FARTHEST_MARK: f64 = 8.0;

struct Runs<'a> {
    visit: &'a Visit,
    job: &'a Job,
    runs: &'a [RunSamples],
    window: Window,
}

/// The cards of a job's page that show its CPU and memory over time.
pub async fn of_job(visit: &Visit, JobDetail { job, .. }: &JobDetail) -> Result<Markup> {
    if job.started.is_none() && job.attempts == 0 {
        return Ok(html! {});
    }
    let target = Target { job: job.id, task: job.task };
    let runs: Vec<RunSamples> = visit.api.get(&format!("jobs/{target}/samples")).await?;
    let from = runs.iter().map(|run| run.started).min();
    let to = runs.iter().filter_map(|run| Some(run.points.last()?.time)).max();
    let Some((from, to)) = from.zip(to) else {
        let soon = html! { p.faint { "They are drawn here once a task has run for a few seconds." } };
        return Ok(if job.state == State::Running {
            parts::card("CPU and memory", soon)
        } else {
            html! {}
        });
    };
    let runs = Runs { visit, job, runs: &runs, window: Window { from, to } };
    Ok(html! { div.grid #samples { (runs.cores()) (runs.memory()) } })
}

impl Runs<'_> {
    fn is_whole_array(&self) -> bool {
        self.job.is_array && self.job.task.is_none()
    }

    fn cores(&self) -> Markup {
        let reserved = self.runs.iter().map(|run| run.cpus).max().unwrap_or(1);
        let mut curves = self.curves("Busy", 0, |point| point.cores.into());
        curves.push(self.mark("Reserved", GREY, reserved.into()));
        let mean = self.runs.iter().map(mean_cores).sum::<f64>() / self.runs.len() as f64;
        let summary = format!("{} of {} on average", words::amount(mean), counted(reserved, "core"));
        self.card("CPU", &summary, Unit::Number, curves, Vec::new())
    }

    fn memory(&self) -> Markup {
        let peak = self.runs.iter().flat_map(|run| &run.points).map(|it| it.memory).max().unwrap_or_default();
        let limit = self.runs.iter().filter_map(|run| run.memory_limit).max();
        let reserved = self.runs.iter().map(|run| run.memory).max().filter(|&size| size > Size::ZERO);
        let (word, room) = if limit.is_some() { ("Limit", limit) } else { ("Reserved", reserved) };
        let estimate =
            self.job.estimate.and_then(|estimate| estimate.memory).filter(|&size| Some(size) != room);
        let mut curves = self.curves("Used", 2, |point| point.memory.0 as f64);
        let mut summary = format!("Highest sample {peak}");
        for (name, colour, size) in [(word, GREY, room), ("Estimate", 6, estimate)] {
            let Some(size) = size else { continue };
            summary += &format!(" · {} {size}", name.to_lowercase());
            let is_near = size.0 as f64 <= FARTHEST_MARK * peak.0 as f64;
            curves.extend(is_near.then(|| self.mark(name, colour, size.0 as f64)));
        }
        let mut notes = Vec::new();
        if let Some(usage) = self.job.usage.filter(|it| it.peak_memory.0 > peak.0 + peak.0 / 10) {
            notes.push(format!(
                "Its peak of {} also counts the moments between samples, and the process that started it.",
                usage.peak_memory
            ));
        }
        if limit.is_none() && reserved.is_some() {
            notes.push(
                "With no memory asked for, its estimate or its cores' share of the node is reserved. \
                 That is not a limit."
                    .into(),
            );
        }
        self.card("Memory", &summary, Unit::Bytes, curves, notes)
    }

    /// One for each run. `name` and `colour` are for a run that is alone.
    fn curves(&self, name: &str, colour: usize, value: impl Fn(&RunPoint) -> f64) -> Vec<Curve> {
        let curve = |(place, run): (usize, &RunSamples)| {
            let (name, colour, stroke) = match self.runs.len() {
                _ if self.is_whole_array() => (format!("Task {}", run.task), place, Stroke::Line),
                1 => (name.into(), colour, Stroke::Area),
                _ => (run.node.clone(), place, Stroke::Line),
            };
            let first = run.points.first().map(|first| (run.started, Some(value(first))));
            let points = first.into_iter().chain(run.points.iter().map(|it| (it.time, Some(value(it)))));
            Curve { name, colour, stroke, points: points.collect() }
        };
        self.runs.iter().enumerate().map(curve).collect()
    }

    fn mark(&self, name: &str, colour: usize, value: f64) -> Curve {
        let points = vec![(self.window.from, Some(value)), (self.window.to, Some(value))];
        Curve { name: name.into(), colour, stroke: Stroke::Dashed, points }
    }

    /// Says so if the curves are not all that there is.
    fn caveat(&self) -> Option<String> {
        let (shown, attempt) = (self.runs.len() as u64, self.runs.first()?.attempt);
        let (tasks, nodes) = (self.job.tasks.total(), self.job.request.node_count());
        if self.is_whole_array() {
            (shown < tasks)
                .then(|| format!("{shown} of {} tasks. Open a task for its own.", words::count(tasks)))
        } else if shown < nodes.into() {
            Some(format!("{shown} of its {} nodes.", words::count(nodes)))
        } else {
            (self.job.attempts > 1).then(|| format!("Attempt {attempt} of {}.", self.job.attempts))
        }
    }

    fn card(&self, title: &str, summary: &str, unit: Unit, curves: Vec<Curve>, notes: Vec<String>) -> Markup {
        let label = format!("{title} over time. {summary}");
        let chart = Curves { title: &label, clock: &self.visit.clock, window: self.window, unit, curves };
        let body = html! { (chart) @for note in self.caveat().into_iter().chain(notes) { small { (note) } } };
        parts::card_with(title, html! { small { (summary) } }, body)
    }
}

fn mean_cores(run: &RunSamples) -> f64 {
    let add = |(work, from): (f64, Moment), point: &RunPoint| {
        (work + f64::from(point.cores) * (point.time - from).as_seconds(), point.time)
    };
    let (work, end) = run.points.iter().fold((0.0, run.started), add);
    work / (end - run.started).as_seconds().max(f64::EPSILON)
}
