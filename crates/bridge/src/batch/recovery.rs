//! Finding the jobs of an earlier bridge again. Nothing is submitted here: a run that no folder has is given back.

use std::time::Instant;
use std::{fs, io};

use anyhow::{Context, Result};
use dandori_model::RunId;

use super::job::{Job, Name, Stage};
use super::pilots::Shape;
use super::{Carried, Desk, needs};
use crate::allocation::folder::{Claimant, Folder};
use crate::allocation::lines::{Reader, Writer};
use crate::allocation::messages::{Order, Role};
use crate::outlet::Resumed;

impl Desk {
    pub(super) fn folders(&self) -> io::Result<Vec<Folder>> {
        fs::read_dir(self.jobs_folder())?.map(|entry| Ok(Folder::at(entry?.path()))).collect()
    }

    pub(super) fn recover(&mut self, now: Instant, resumed: Vec<Resumed>) -> Result<()> {
        let mut begun = Vec::new();
        for Resumed { run, started } in resumed {
            begun.extend(started.map(|_| run.assignment.run));
            self.runs.insert(run.assignment.run, Carried::new(run));
        }
        for folder in
            self.folders().with_context(|| format!("cannot read {}", self.jobs_folder().display()))?
        {
            let path = folder.path().to_owned();
            self.take_over(now, folder).with_context(|| format!("cannot take over {}", path.display()))?;
        }
        for run in begun {
            if self.runs.get(&run).is_some_and(|carried| carried.place.is_none()) {
                let problem = "the folder of its job has been removed".into();
                self.fail_unstarted(run, dandori_model::wire::Ending::Lost { problem });
            }
        }
        for run in Vec::from_iter(self.runs.keys().copied()) {
            let Some(carried) = self.runs.get(&run) else { continue };
            match carried.place.and_then(|name| self.jobs.get(&name)).map(|job| job.stage) {
                None | Some(Stage::Dismissed) => self.give_back(run),
                // The last bridge may have died before it passed this on.
                Some(_) => {
                    let (steering, is_stopped) =
                        (needs::enforced(&carried.run.assignment), carried.is_stopped());
                    self.pass_on(now, run, &Order::Steer(run, steering));
                    if is_stopped && self.call_off(now, Name::Single(run)) {
                        self.give_back(run);
                    }
                }
            }
        }
        Ok(())
    }

    fn take_over(&mut self, now: Instant, folder: Folder) -> io::Result<()> {
        let name = folder.path().file_name().and_then(|name| Name::parse(name.to_str()?));
        let Some(name) = name else { return Ok(()) };
        let Some(charter) = folder.charter()? else {
            folder.remove();
            return Ok(());
        };
        let orders = Writer::take_over(folder.orders())?;
        let mut job = Job::new(now, folder.clone(), charter, orders, &self.watch);
        job.id = folder.id();
        job.runs = given_runs(&folder, |run| self.runs.contains_key(&run))?.into_iter().collect();
        for run in &job.runs {
            self.runs.entry(*run).and_modify(|carried| carried.place = Some(name));
        }
        // Without its run, a job was not submitted yet, or is of no more use.
        let is_orphan = matches!(name, Name::Single(_)) && job.runs.is_empty();
        if folder.claimant() == Some(Claimant::Bridge) || (is_orphan && folder.claim(Claimant::Bridge)?) {
            job.stage = Stage::Dismissed;
        } else if let (Name::Pilot(id), Role::Pilot { cpus, memory }, Some(lease)) =
            (name, job.charter.role, job.charter.lease)
        {
            let need = |run: &RunId| Some((*run, needs::in_pilot(&self.runs.get(run)?.run)?));
            self.pilots.adopt(
                now,
                id,
                Shape { cpus, memory, lease },
                job.runs.iter().filter_map(need).collect(),
            );
        }
        job.orders.push(&Order::Clear);
        self.jobs.insert(name, job);
        self.tell_waiting(name);
        Ok(())
    }
}

fn given_runs(folder: &Folder, is_wanted: impl Fn(RunId) -> bool) -> io::Result<Vec<RunId>> {
    let (mut reader, mut runs) = (Reader::new(folder.orders()), Vec::new());
    loop {
        let orders: Vec<Order> = reader.read()?;
        if orders.is_empty() {
            return Ok(runs);
        }
        runs.extend(orders.into_iter().filter_map(|order| match order {
            Order::Start { assignment, .. } => Some(assignment.run).filter(|run| is_wanted(*run)),
            _ => None,
        }));
    }
}
