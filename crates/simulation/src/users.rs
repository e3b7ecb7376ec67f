//! What users and admins do: submitting jobs of every kind, changing their minds, and draining nodes.

use anyhow::{Context, Result, ensure};
use dandori_model::learn::{Estimate, Profile, RunTimes};
use dandori_model::policy::{Definition, License, Queue};
use dandori_model::{
    Dependency, JobId, Launch, Moment, NodeChange, NodeId, Size, Span, State, Submission, Target, Until,
};
use dandori_server::engine::{Control, Ends, Engine, Submitter};
use dandori_store::JobRecord;
use serde_json::{Value, json};

use crate::server::Server;
use crate::tally;
use crate::world::Scene;

pub const SEATS: u32 = 2;
/// In each step.
const SUBMITTING: f32 = 0.035;

fn any_launch() -> Value {
    json!({"program": {"command": ["x"]}, "folder": "/"})
}

pub fn launch() -> Result<Launch> {
    Ok(serde_json::from_value(any_launch())?)
}

pub fn define_policy(engine: &mut Engine, now: Moment) -> Result<()> {
    engine.define(
        now,
        Definition::Queue(Queue { name: "spare".into(), preemptible: true, ..Queue::default() }),
    )?;
    Ok(engine
        .define(now, Definition::License(License { name: "solver".into(), seats: SEATS, probe: None }))?)
}

/// Returns the job that was submitted, if one was. It comes first in its batch, so the disk is up to date.
pub fn act(scene: &mut Scene, server: &mut Server) -> Result<Option<JobId>> {
    if scene.is_calm {
        if scene.strikes(0.1) {
            let_everything_go(server.now(scene), server);
        }
        return Ok(None);
    }
    let known = server.disk.jobs.len() as u64;
    if known < 2 || scene.strikes(SUBMITTING) {
        return submit(scene, server);
    }
    let job = server.disk.jobs.get(&JobId(scene.rng.u64(1..=known))).context("ids have a gap")?;
    if scene.strikes(scene.weather.meddling) {
        meddle(scene, server, job.clone());
    } else if scene.strikes(0.05) {
        let id = job.id;
        guess(scene, &mut server.engine, id);
    } else if job.state == State::Queued && scene.strikes(0.2) {
        let (explanations, _) = server.engine.explain(server.now(scene), &[job.id.into()], 10);
        let has_reason = explanations.iter().all(|it| it.waiting.is_some() || it.stopping.is_some());
        ensure!(has_reason, "no reason is given for the wait of {job:?}");
    }
    Ok(None)
}

fn submit(scene: &mut Scene, server: &mut Server) -> Result<Option<JobId>> {
    let rng = &mut scene.rng;
    let mut wish = json!({
        "launch": any_launch(), "retries": rng.u32(..2), "priority": rng.i32(0..2), "no_requeue": rng.u32(..8) == 0,
    });
    if rng.bool() {
        wish["tasks"] = json!({"array": rng.choice(["1-30", "0-30:3%3", "1,5,9"])});
    }
    match rng.u32(..12) {
        0 | 1 => wish["request"] = json!({"nodes": rng.u32(2..=3)}),
        2 => wish["request"] = json!({"gpus": 1}),
        3 => wish["request"] = json!({"cpus": 2}),
        4 | 5 => wish["placement"] = json!({"queue": "spare"}),
        _ => {}
    }
    if rng.u32(..5) == 0 {
        wish["placement"]["licenses"] = json!({"solver": 1});
    }
    let mut after = Vec::new();
    let or = rng.bool();
    while let Some(other) = scene.rng.choice(server.disk.jobs.values()).filter(|_| scene.strikes(0.2)) {
        let until = scene.rng.choice([None, None, Some(Until::Started), Some(Until::Failed)]).flatten();
        let target = pick_target(scene, server, other);
        after.push(Dependency { any: scene.rng.bool(), until, or, ..Dependency::on(target) });
    }
    wish["after"] = json!(after);
    let (submission, ends): (Submission, _) = (serde_json::from_value(wish.clone())?, ends(server, &after));
    let user = if scene.rng.bool() { "a" } else { "b" };
    let submitter = Submitter { user, account: user, parent: None };
    if server.engine.admit(submitter, &submission, &ends).is_err() {
        return Ok(None);
    }
    let (id, _) = server.engine.submit(server.now(scene), submitter, &submission, &ends);
    scene.tell(|| format!("job {id} is submitted: {wish}"));
    scene.tally.count(tally::JOBS);
    Ok(Some(id))
}

fn pick_target(scene: &mut Scene, server: &Server, job: &JobRecord) -> Target {
    let task = scene.rng.choice(server.disk.tasks_of(job)).filter(|_| job.is_array && scene.rng.bool());
    Target { job: job.id, task: task.map(|task| task.index) }
}

fn ends(server: &Server, after: &[Dependency]) -> Ends {
    let end = |target: Target| {
        let job = server.disk.jobs.get(&target.job)?;
        let state = match target.task {
            Some(index) => server.disk.tasks_of(job).into_iter().find(|it| it.index == index)?.phase.state(),
            None => job.state,
        };
        state.is_finished().then_some((target, state))
    };
    after.iter().filter_map(|it| end(it.target())).collect()
}

/// Guesses are wild, and often more than any node has.
fn guess(scene: &mut Scene, engine: &mut Engine, job: JobId) {
    let seconds = scene.rng.f32() * 2.0 + 0.01;
    let estimate = Estimate {
        seconds: Some(Span::from_seconds(seconds.into())),
        memory: Some(Size::mib(scene.rng.u64(1..90))).filter(|_| scene.rng.bool()),
        cpus: Some(scene.rng.f32() * 3.0),
        ..Estimate::default()
    };
    engine.expect(job, Some(Profile { estimate, times: Some(RunTimes([seconds; 10])) }));
}

/// Much of this is declined, which is tried too.
fn meddle(scene: &mut Scene, server: &mut Server, job: JobRecord) {
    let (now, target) = (server.now(scene), pick_target(scene, server, &job));
    let node = NodeId(scene.rng.u32(1..=3));
    let controls = [Control::Cancel, Control::Hold, Control::Release, Control::Suspend, Control::Resume];
    let choice = scene.rng.usize(..12);
    scene.tell(|| format!("meddling of kind {choice} with {target} or {node:?}"));
    match choice {
        0..5 => {
            scene.witness.cancelled.extend((controls[choice] == Control::Cancel).then_some(job.id));
            _ = server.engine.control(now, target, controls[choice]);
        }
        5 => _ = server.engine.requeue(now, target, scene.rng.bool()),
        6 | 7 => {
            let wanted = if choice == 6 { State::Failed } else { State::Cancelled };
            let mut tasks = server.disk.tasks_of(&job);
            tasks.retain(|task| task.phase.state() == wanted && !job.untouched.contains(task.index));
            if !tasks.is_empty() {
                scene.witness.retried.extend(tasks.iter().map(|task| (task.job, task.index, task.attempts)));
                let ends = ends(server, &job.after);
                _ = server.engine.retry(now, job, tasks, false, &ends);
            }
        }
        8 => {
            _ = server.engine.change_node(
                now,
                node,
                NodeChange::Drain { reason: None, force: scene.rng.bool() },
            )
        }
        9 => _ = server.engine.change_node(now, node, NodeChange::Sleep),
        _ => _ = server.engine.change_node(now, node, NodeChange::Resume),
    }
}

fn let_everything_go(now: Moment, server: &mut Server) {
    (1..=3).for_each(|node| _ = server.engine.change_node(now, NodeId(node), NodeChange::Resume));
    for job in
        server.disk.jobs.values().filter(|job| job.tasks.held + job.tasks.suspended > 0 || job.suspended)
    {
        for control in [Control::Release, Control::Resume] {
            _ = server.engine.control(now, job.id.into(), control);
        }
    }
}
