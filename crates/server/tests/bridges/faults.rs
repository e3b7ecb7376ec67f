//! Two bridges, under seeded faults and user actions.

use super::*;

impl World {
    fn meddle(&mut self, rng: &mut Rng, jobs: u64) {
        let job = self.job(JobId(rng.u64(1..=jobs)));
        let task =
            rng.choice(self.store.tasks(&job, None, 0, 100).unwrap()).filter(|_| job.is_array && rng.bool());
        let controls = [Control::Cancel, Control::Hold, Control::Release, Control::Suspend, Control::Resume];
        let _ = match controls.get(rng.usize(..7)) {
            Some(&control) => {
                self.engine.control(self.now, Target { job: job.id, task: task.map(|it| it.index) }, control)
            }
            None => {
                let update = serde_json::from_value(json!({"time": {"to": rng.u32(100..200)}})).unwrap();
                self.engine.update(self.now, job, &update)
            }
        };
    }

    fn step(&mut self, rng: &mut Rng, jobs: &mut u64, goes_silent: bool) {
        self.now = self.now + Span::millis(rng.i64(0..2000));
        let (at, node) = rng.choice([(0, NodeId(1)), (1, NodeId(2))]).unwrap();
        match rng.u32(..200) {
            0..6 => {
                let array = rng.choice([json!("one"), json!({"array": "1-40"}), json!({"array": "1-9%2"})]);
                self.submit(json!({"tasks": array, "request": {"nodes": rng.choice([None, None, Some(2)])}}));
                *jobs += 1;
            }
            6..14 if *jobs > 0 => self.meddle(rng, *jobs),
            14..16 => self.restart_server(),
            16..20 => self.exchange(at, false),
            20 => drop(self.engine.change_node(
                self.now,
                node,
                NodeChange::Drain { reason: None, force: rng.bool() },
            )),
            21..26 => drop(self.engine.change_node(self.now, node, NodeChange::Resume)),
            26 if goes_silent => {
                self.bridges[at].is_cut_off = true;
                self.time_out(60);
            }
            27..32 => self.bridges[at].is_cut_off = false,
            32..44 => self.bridges[at].give_back(),
            44..95 => rng
                .choice(self.bridges[at].waiting.keys().copied())
                .into_iter()
                .for_each(|run| self.begin(at, run)),
            95..145 => {
                let outgrew = Ending::Outgrew {
                    short_of: Shortage::Time,
                    exit: Exit::Signal(9),
                    time: Span::seconds(9),
                };
                let ending = if rng.u32(..15) == 0 { outgrew } else { SUCCESS };
                rng.choice(self.bridges[at].running.keys().copied())
                    .into_iter()
                    .for_each(|run| self.end(at, run, ending.clone()));
            }
            _ => self.exchange(at, true),
        }
        self.commit();
    }

    fn finish(&mut self, jobs: u64) {
        for (at, node) in [(0, NodeId(1)), (1, NodeId(2))] {
            self.bridges[at].is_cut_off = false;
            self.engine.change_node(self.now, node, NodeChange::Resume).unwrap();
        }
        for _ in 0..500 {
            for (job, control) in (1..=jobs).flat_map(|job| [(job, Control::Release), (job, Control::Resume)])
            {
                let _ = self.engine.control(self.now, JobId(job).into(), control);
            }
            self.pass(1);
            for at in 0..2 {
                for run in self.bridges[at].waiting.keys().copied().collect::<Vec<_>>() {
                    self.begin(at, run);
                }
                for run in self.bridges[at].running.keys().copied().collect::<Vec<_>>() {
                    self.end(at, run, SUCCESS);
                }
                self.bridges[at].give_back();
                self.exchange(at, true);
            }
            if self.engine.summary().jobs == 0 {
                return;
            }
        }
    }
}

#[test]
fn under_faults_every_task_gets_one_result_and_runs_only_as_often_as_is_recorded() {
    let mut attempts = 0;
    for seed in 0..10 {
        println!("seed {seed}");
        let (mut rng, mut world, mut jobs) = (Rng::with_seed(seed), World::new(2), 0);
        let goes_silent = seed % 2 == 1;
        (0..800).for_each(|_| world.step(&mut rng, &mut jobs, goes_silent));
        world.finish(jobs);
        for job in (1..=jobs).map(|id| world.job(JobId(id))) {
            assert!(matches!(job.state, State::Succeeded | State::Cancelled), "{job:?}");
            for task in world.store.tasks(&job, None, 0, 100).unwrap() {
                let recorded = world.store.attempts(job.id, task.index).unwrap();
                let successes = recorded.iter().filter(|it| it.attempt.state == State::Succeeded).count();
                assert_eq!(successes, usize::from(task.phase.state() == State::Succeeded), "{task:?}");
                let begun = world.begun.get(&(job.id, task.index)).copied().unwrap_or(0);
                assert_eq!(recorded.len() as u32, task.attempts);
                assert!(
                    begun == task.attempts || goes_silent && begun < task.attempts,
                    "{task:?} began {begun} times"
                );
                attempts += task.attempts;
            }
        }
        assert!(world.engine.nodes().iter().all(|node| node.reserved == Resources::default()));
    }
    assert!(attempts > 1000, "only {attempts} runs were tried");
}
