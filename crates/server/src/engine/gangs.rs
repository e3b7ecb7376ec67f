//! Runs on several nodes. The program starts when all are ready. When one goes the others are stopped, and the
//! run ends when the last has gone.

use dandori_model::wire::{Course, Ended, Ending, Exit, Gang, Member, Order, Steering};
use dandori_model::{JobId, Moment, NodeId, Request, RunId, Usage};
use dandori_store::{Fate, GangRecord, MemberRecord, Run, Stage};

use super::Engine;
use super::tasks::steering;

/// How a member has gone.
pub(super) enum Departure {
    /// It never began the run.
    Returned,
    Ended(Box<Ended>),
    Lost(String),
}

/// What each member that has not gone should be doing.
pub(super) fn steerings(gang: &GangRecord, run: Run) -> impl Iterator<Item = (NodeId, Steering)> + '_ {
    let course = if gang.fate.is_some() { Course::Stop } else { run.course };
    let saves_within = steering(run).saves_within.filter(|_| gang.has_gathered && gang.fate.is_none());
    let first = Steering { course, is_gathering: !gang.has_gathered, saves_within, ..steering(run) };
    // The other ranks must live until the program has saved.
    let course = if saves_within.is_some() { Course::Run } else { course };
    let other = Steering { reserved: None, course, saves_within: None, ..first };
    let present = gang.members.iter().filter(|member| member.stage != Stage::Gone);
    present.map(move |it| (it.node, if it.node == run.node { first } else { other }))
}

impl Engine {
    pub(super) fn gang(&self, run: RunId) -> Option<&GangRecord> {
        self.jobs.get(&self.runs.get(&run)?.job)?.record.gangs.get(&run)
    }

    /// The run's gang, if this node is in it and has not gone.
    fn gang_with(&mut self, job: JobId, run: RunId, node: NodeId) -> Option<(&mut GangRecord, usize)> {
        let gang = self.jobs.get_mut(&job)?.record.gangs.get_mut(&run)?;
        let place =
            gang.members.iter().position(|member| member.node == node && member.stage != Stage::Gone)?;
        self.unsettled.insert(job);
        Some((gang, place))
    }

    pub(super) fn node_ids_of(&self, run: RunId) -> Vec<NodeId> {
        match self.gang(run) {
            Some(gang) => gang.members.iter().map(|member| member.node).collect(),
            None => self.task_of(run).iter().map(|(_, run)| run.node).collect(),
        }
    }

    /// The nodes as the job is told of them. Each one's share follows its cores and their speed.
    pub(super) fn describe_gang(&self, job: JobId, members: &[MemberRecord]) -> Option<Gang> {
        let request = Some(self.jobs.get(&job)?.record.request).filter(Request::is_parallel)?;
        let describe = |member: &MemberRecord| {
            let node = self.nodes.get(&member.node)?;
            let cpus = super::dispatch::cores_given(request, node.record.capacity);
            let outside = node.forecast.as_ref().map_or(0.0, |forecast| forecast.now);
            let left = (node.record.capacity.cpus as f32 - outside).clamp(cpus as f32 / 4.0, cpus as f32);
            Some(Member {
                node: node.record.name.clone(),
                address: node.record.traits.address.clone(),
                cpus,
                is_whole: member.room.cpus == node.record.capacity.cpus,
                ranks: request.ranks_per_node.unwrap_or(cpus),
                share: f64::from(left * node.idle_pace().cpu),
            })
        };
        let mut members = members.iter().map(describe).collect::<Option<Vec<_>>>()?;
        let whole: f64 = members.iter().map(|member| member.share).sum();
        members.iter_mut().for_each(|member| member.share /= whole);
        Some(Gang { members, place: 0 })
    }

    /// How many ranks a run was given, on all its nodes.
    pub fn ranks_of(&self, id: RunId) -> u32 {
        let Some((job, ..)) = self.run(id) else { return 0 };
        let nodes = self.node_ids_of(id).into_iter().filter_map(|node| self.nodes.get(&node));
        let cores = nodes.map(|node| super::dispatch::cores_given(job.request, node.record.capacity));
        cores.map(|cores| job.request.ranks_per_node.unwrap_or(cores)).sum()
    }

    pub(super) fn member_is_ready(&mut self, now: Moment, node: NodeId, id: RunId) {
        let Some((task, run)) = self.task_of(id) else { return };
        let Some((gang, place)) = self.gang_with(task.job, id, node) else { return };
        gang.members[place].stage = Stage::Ready;
        if !gang.has_gathered
            && run.course != Course::Stop
            && gang.members.iter().all(|it| it.stage == Stage::Ready)
        {
            gang.has_gathered = true;
            // Its age and its time limit count from the start of its program.
            let suspended_since = run.suspended_since.map(|_| now);
            self.steer(
                now,
                task,
                Run { started: Some(now), paused: Default::default(), suspended_since, ..run },
            );
        }
    }

    /// Tells a node that has said hello what its part of the run should be doing. Says whether it has a part.
    pub(super) fn member_is_found(&mut self, node: NodeId, id: RunId) -> bool {
        let own = |(_, run)| steerings(self.gang(id)?, run).find(|&(member, _)| member == node);
        let found = self.task_of(id).and_then(own);
        found.inspect(|&(_, steering)| self.order(node, Order::Steer { run: id, steering })).is_some()
    }

    pub(super) fn member_has_gone(&mut self, now: Moment, node: NodeId, id: RunId, departure: Departure) {
        let Some((task, run)) = self.task_of(id) else { return };
        let Some((gang, place)) = self.gang_with(task.job, id, node) else { return };
        gang.members[place].stage = Stage::Gone;
        let was_stopping = gang.fate.is_some();
        let fate = match departure {
            Departure::Ended(report) if !gang.has_gathered && matches!(report.ending, Ending::Stopped(_)) => {
                Some(Fate::Disbanded)
            }
            Departure::Ended(report) => {
                let (ending, usage) = (report.ending.clone(), report.usage);
                gang.usage = gang.usage.and(usage);
                if place == 0 {
                    gang.report = Some(report);
                }
                // Whoever was told to stop has no say, unless it is the program's own node and nobody went before.
                let is_told = matches!(ending, Ending::Stopped(_)) && (was_stopping || place > 0);
                (!is_told).then_some(Fate::Ended { node, ending })
            }
            _ if !gang.has_gathered => Some(Fate::Disbanded),
            Departure::Returned => Some(Fate::Lost { node, why: "it no longer has the task".into() }),
            Departure::Lost(why) => Some(Fate::Lost { node, why }),
        };
        // A program that has lost some of its ranks fails of that, and often says so first.
        let is_symptom = matches!(&gang.fate, Some(Fate::Ended { ending: Ending::Finished(exit), .. }) if *exit != Exit::Code(0));
        if !was_stopping || (is_symptom && fate.is_some()) {
            gang.fate = fate;
        }
        if gang.fate.is_none() && run.course != Course::Stop {
            gang.fate = Some(Fate::Lost { node, why: "its part of the task was stopped".into() });
        }
        if gang.members.iter().all(|member| member.stage == Stage::Gone) {
            let gang = gang.clone();
            self.disband(now, id, gang);
        } else if !was_stopping {
            self.steer(now, task, run);
        }
    }

    fn disband(&mut self, now: Moment, id: RunId, gang: GangRecord) {
        let Some((task, run)) = self.task_of(id) else { return };
        let started = run.started.unwrap_or(now);
        let report = |ending| {
            let first = gang
                .report
                .map_or_else(|| super::results::unrun(id, now, Ending::Stopped(Exit::Code(0))), |it| *it);
            Ended { ending, started, usage: Usage { seconds: first.usage.seconds, ..gang.usage }, ..first }
        };
        match gang.fate {
            None | Some(Fate::Disbanded) => self.take_back(now, task, run),
            Some(Fate::Lost { node, why }) => self.give_up(now, task, run, node, &why, None),
            Some(Fate::Ended { node, ending }) => self.judge_run(now, task, run, node, report(ending)),
        }
    }
}
