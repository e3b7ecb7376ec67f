//! What becomes of a job behind a bridge.

use super::*;

fn profile(seconds: f32, mib: u64) -> Option<Profile> {
    let estimate = Estimate {
        seconds: Some(Span::from_seconds(seconds.into())),
        memory: Some(Size::mib(mib)),
        ..Estimate::default()
    };
    Some(Profile { estimate, times: Some(RunTimes([seconds; 10])) })
}

#[test]
fn a_run_is_queued_until_the_cluster_starts_it_and_the_delay_is_kept() {
    let mut world = World::new(1);
    let id = world.submit(json!({"request": {"cpus": 2, "nodes": 3}}));
    let task = world.waiting();
    let (job, node) = (world.job(id), world.engine.nodes().remove(0));
    assert_eq!((task.cpus, job.state, job.started, job.attempts), (2, State::Queued, None, 0));
    assert_eq!((node.reserved.cpus, node.running, node.bridge.unwrap().waiting), (6, 0, 1));
    world.pass(500);
    world.restart_server();
    assert_eq!(world.waiting().run, task.run);
    let Explanation { waiting, expected_start, .. } = world.explain(id);
    assert_eq!(waiting.unwrap().to_string(), "It waits in the queue of hpc as Slurm job 101 (Priority).");
    assert!(expected_start > Some(world.now));

    world.run_to(SUCCESS);
    let (job, ran) = (world.job(id), world.store.last_runs(9).unwrap().remove(0));
    assert_eq!((job.state, job.started, job.attempts), (State::Succeeded, Some(world.now), 1));
    assert_eq!((ran.started - ran.ready, ran.places[0].cpus), (Span::seconds(500), 6));
    world.restart_server();
    world.settle();
    assert_eq!(world.engine.nodes()[0].bridge.as_ref().unwrap().delay, Some(Span::seconds(500)));
}

#[test]
fn what_no_machine_could_run_is_refused_with_the_cause() {
    let world = World::new(1);
    let terminal = json!({"program": {"command": ["x"]}, "folder": "/", "terminal": true});
    for (fields, cause) in [
        (json!({"request": {"cpus": 5}}), "no machine of hpc has 5 cores"),
        (json!({"request": {"nodes": 4}}), "hpc can give it 3 machines, and not 4"),
        (json!({"request": {"time": 40_000}}), "no job for longer than 10h"),
        (json!({"request": {"nodes": 3, "exclusive": true}}), "may have only 8 cores"),
        (json!({"launch": terminal}), "only if --node names it"),
    ] {
        let refusal = world.engine.admit(USER, &World::submission(fields), &Ends::new()).unwrap_err();
        assert!(refusal.0.contains(cause), "{refusal}");
    }
}

#[test]
fn a_waiting_run_is_taken_back_to_be_held_changed_drained_or_cancelled() {
    let mut world = World::new(1);
    let id = world.submit(json!({}));
    let mut runs = BTreeSet::from([world.waiting().run]);
    let control = |world: &mut World, control| {
        world.engine.control(world.now, id.into(), control).unwrap();
        world.commit();
        // The order is lost.
        world.restart_server();
        world.settle();
        (world.job(id).state, world.bridges[0].waiting.len())
    };
    assert_eq!(control(&mut world, Control::Hold), (State::Held, 0));
    assert_eq!(control(&mut world, Control::Release), (State::Queued, 1));
    runs.insert(world.waiting().run);

    let update = |fields| serde_json::from_value::<Update>(fields).unwrap();
    world.engine.update(world.now, world.job(id), &update(json!({"name": "other"}))).unwrap();
    assert!(runs.contains(&world.waiting().run), "it keeps its place");
    world.engine.update(world.now, world.job(id), &update(json!({"cpus": 3}))).unwrap();
    assert_eq!(world.waiting().cpus, 3);

    assert!(world.engine.change_node(world.now, NodeId(1), NodeChange::Remove).is_err());
    world.engine.change_node(world.now, NodeId(1), NodeChange::Drain { reason: None, force: false }).unwrap();
    world.settle();
    assert!(world.bridges[0].waiting.is_empty());
    world.engine.change_node(world.now, NodeId(1), NodeChange::Resume).unwrap();
    world.waiting();
    assert_eq!(control(&mut world, Control::Cancel), (State::Cancelled, 0));
    assert_eq!(world.job(id).attempts, 0);
}

#[test]
fn a_job_that_the_cluster_rejects_fails_with_its_words_and_the_bridge_goes_on() {
    let mut world = World::new(2);
    for node in ["grid"].into_iter().chain(["hpc"; 12]) {
        let id = world.submit(json!({"placement": {"nodes": [node]}}));
        world.settle();
        let at = usize::from(node == "grid");
        let (run, _) = world.bridges[at].waiting.pop_first().unwrap();
        let ending = Ending::NotStarted { problem: "Invalid account".into(), exit_code: None };
        world.bridges[at].reports.push(ended(run, world.now, world.now, ending, Usage::default()));
        world.settle();
        let verdict = world.job(id).verdict;
        assert_eq!(verdict.cause, Some(Cause::Start));
        assert!(verdict.reason.unwrap().contains("Invalid account"));
    }
    for node in world.engine.nodes() {
        assert_eq!((node.state, node.bridge.unwrap().delay), (NodeState::Up, None));
    }
}

#[test]
fn a_run_that_outgrows_a_guess_gets_more_until_the_cluster_has_no_more() {
    for (short_of, cause) in [(Shortage::Time, Cause::Timeout), (Shortage::Memory, Cause::OutOfMemory)] {
        let mut world = World::new(1);
        let id = world.submit(json!({}));
        world.engine.expect(id, profile(600.0, 200));
        let mut asked = Vec::new();
        while asked.is_empty() || world.job(id).state == State::Queued {
            let forward = world.waiting().forward.unwrap();
            let (time, memory) = (forward.guessed_time.unwrap(), forward.guessed_memory.unwrap());
            asked.push(if short_of == Shortage::Time { time.as_seconds() as u64 } else { memory.0 >> 20 });
            world.run_to(Ending::Outgrew { short_of, exit: Exit::Signal(9), time });
        }
        let expected: &[u64] = if short_of == Shortage::Time {
            &[1320, 3960, 11_880, 35_640, 36_000]
        } else {
            &[428, 1284, 3852, 4096]
        };
        assert_eq!(asked, expected);
        let attempts = world.store.attempts(id, 0).unwrap();
        let causes: Vec<_> = attempts.iter().filter_map(|it| it.attempt.verdict.cause).collect();
        assert_eq!(causes, [vec![Cause::Evicted; asked.len() - 1], vec![cause]].concat());
    }
}

#[test]
fn a_guess_beyond_a_cluster_is_cut_to_it_and_a_run_that_outgrows_that_goes_elsewhere() {
    let mut world = World::new(1);
    let id = world.submit(json!({}));
    world.engine.expect(id, profile(1e6, 1_000_000));
    let forward = world.waiting().forward.unwrap();
    assert_eq!((forward.guessed_time, forward.guessed_memory), (Some(MAX_TIME), Some(MACHINE.memory)));

    let own = world.engine.join("own", None).unwrap();
    let hello = json!({"version": "", "life": "1", "capacity": {"cpus": 1, "memory": 1 << 30}, "begun": []});
    let exchange = json!({
        "protocol": PROTOCOL, "serial": {"session": 1, "sequence": 1}, "now": world.now, "hello": hello,
        "trouble": "It is not ready.", "reports": [],
    });
    world.engine.exchange(world.now, own, serde_json::from_value(exchange).unwrap()).unwrap();
    world.run_to(Ending::Outgrew { short_of: Shortage::Time, exit: Exit::Signal(9), time: MAX_TIME });
    world.restart_server();
    world.settle();
    assert_eq!((world.job(id).state, world.bridges[0].waiting.len()), (State::Queued, 0));
}

#[test]
fn a_silent_bridge_keeps_a_run_for_about_as_long_as_that_had_run() {
    let mut world = World::new(2);
    let drain = NodeChange::Drain { reason: None, force: false };
    world.engine.change_node(world.now, NodeId(2), drain).unwrap();
    let jobs = [3600, 600, 0].map(|age| {
        let id = world.submit(json!({}));
        let run = world.waiting().run;
        if age > 0 {
            world.begin(0, run);
            world.pass(age);
        }
        id
    });
    let on_grid = |world: &World| world.bridges[1].waiting.values().map(|it| it.job).collect::<BTreeSet<_>>();
    world.bridges[0].is_cut_off = true;
    world.time_out(60);
    assert_eq!(jobs.map(|id| world.job(id).state), [State::Running, State::Running, State::Queued]);
    world.engine.change_node(world.now, NodeId(2), NodeChange::Resume).unwrap();
    world.settle();
    assert_eq!(on_grid(&world), [jobs[2]].into());
    world.time_out(600);
    assert_eq!(on_grid(&world), [jobs[1], jobs[2]].into());

    world.bridges[0].is_cut_off = false;
    let fresh = world.submit(json!({"placement": {"nodes": ["hpc"]}}));
    world.settle();
    let Bridge { running, stopped, waiting, .. } = &world.bridges[0];
    assert_eq!(stopped.iter().filter_map(|run| Some(running.get(run)?.job)).collect::<Vec<_>>(), [jobs[1]]);
    assert!(waiting.values().any(|it| it.job == fresh), "a stale run keeps it out of work");
    assert!(waiting.keys().all(|run| run.0 > 3));
    assert_eq!((world.job(jobs[0]).state, world.job(jobs[0]).attempts), (State::Running, 1));
}

#[test]
fn a_bridge_that_returns_before_its_jobs_have_moved_keeps_them() {
    let mut world = World::new(1);
    let ids = [false, true].map(|no_requeue| world.submit(json!({"no_requeue": no_requeue})));
    world.settle();
    let runs: Vec<_> = world.bridges[0].waiting.keys().copied().collect();
    world.bridges[0].is_cut_off = true;
    world.time_out(60);
    assert_eq!(world.engine.nodes()[0].reserved.cpus, 1, "one that must not run twice may have begun");
    world.bridges[0].is_cut_off = false;
    world.settle();
    assert!(world.bridges[0].waiting.keys().eq(&runs));
    assert_eq!((world.engine.nodes()[0].reserved.cpus, ids.map(|id| world.job(id).attempts)), (2, [0, 0]));
}
