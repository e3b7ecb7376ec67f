//! What the options make of a submission.

use std::collections::BTreeSet;

use dandori_model::notices::{Notify, NotifyOn};
use dandori_model::slurm::Batch;
use dandori_model::{Dependency, Input, NodeFilter, OsText, Output, Placement, Submission, Tasks, Until};
use jiff::ZonedDateTime;

use super::{Hosts, Job};
use crate::Fault;
use crate::values::{self, Condition, Kind, Lean};

impl Job {
    /// Sets all but the program, its folder and environment, and where it was submitted from. It takes the first
    /// partition and the fewest nodes. Streams for which no file was named stay as they are.
    pub fn fill(
        &mut self,
        submission: &mut Submission,
        now: impl FnOnce() -> ZonedDateTime,
    ) -> Result<(), Fault> {
        if self.nodes.zip(self.tasks).is_some_and(|((least, _), tasks)| tasks < least) {
            self.skip("nodes", "there are fewer tasks than nodes, so the job gets a node for each task");
        }
        self.spread(*self.node_counts()?.start(), submission)?;
        submission.name = self.name.clone();
        submission.comment = self.comment.clone();
        submission.placement = self.placement()?;
        submission.tasks = self.array.clone().map_or(Tasks::One, Tasks::Array);
        submission.after = self.after()?;
        submission.priority = self.priority.unwrap_or(self.nice.saturating_neg());
        submission.hold = self.hold;
        submission.no_requeue = self.no_requeue;
        submission.notify = self.notify();
        let begin = |text: &String| {
            values::moment(text, &now(), Lean::Future).ok_or_else(|| {
                Fault::malformed(format!(
                    "Invalid --begin specification {text:.80?}; write it like 16:00, now+2hours or 2030-01-31T09:00"
                ))
            })
        };
        submission.begin = self.begin.as_ref().map(begin).transpose()?;

        let launch = &mut submission.launch;
        launch.warning = self.warning.map(|(warning, _)| warning);
        if let Some(path) = &self.input {
            launch.stdin = if is_null(path) { Input::Empty } else { Input::File(path.clone()) };
        }
        for (stream, path) in [
            (&mut launch.stdout, self.output.as_ref()),
            (&mut launch.stderr, self.error.as_ref().or(self.output.as_ref())),
        ] {
            if let Some(path) = path {
                *stream = if is_null(path) { Output::Discard } else { Output::File(path.clone()) };
            }
        }
        Ok(())
    }

    /// Lays the job out on this many nodes.
    pub fn spread(&self, nodes: u32, submission: &mut Submission) -> Result<(), Fault> {
        submission.request = self.request(nodes)?;
        let batch = submission.launch.slurm.get_or_insert_default();
        **batch = Batch {
            tasks: self.all_tasks(nodes),
            tasks_per_node: self.tasks_per_node,
            cpus_per_task: self.cpus_per_task,
            cpus_per_gpu: self.cpus_per_gpu,
            memory_per_cpu: self.memory_per_cpu,
            memory_per_gpu: self.memory_per_gpu,
            gpus: self.gpus.as_ref().map(ToString::to_string),
            gpus_per_node: self.gpus_per_node.as_ref().map(ToString::to_string),
            gpus_per_task: self.gpus_per_task.as_ref().map(ToString::to_string),
            qos: self.qos.clone(),
            appends: self.appends,
            warned: self.warning.map(|(_, audience)| audience).unwrap_or_default(),
            singleton: self.dependencies()?.singleton,
            ..std::mem::take(batch)
        };
        Ok(())
    }

    fn placement(&self) -> Result<Placement, Fault> {
        let names = |hosts: &Option<Hosts>| match hosts {
            Some(Hosts::Named(names)) => Ok(names.clone()),
            Some(Hosts::File(path)) => {
                Err(Fault::refused(format!("the list of nodes {path:?} was not read")))
            }
            None => Ok(BTreeSet::new()),
        };
        let filter =
            NodeFilter { exclude: names(&self.excluded)?, features: self.features()?, has_crossed: false };
        let mut placement = Placement {
            queue: self.partitions.first().cloned(),
            project: self.account.clone(),
            reservation: self.reservation.clone(),
            nodes: names(&self.node_list)?,
            filter: (filter != NodeFilter::default()).then(|| filter.into()),
            ..Placement::default()
        };
        for (name, seats) in self.licenses.iter().filter(|(_, seats)| *seats > 0) {
            let sum = placement.licenses.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*seats);
        }
        Ok(placement)
    }

    fn features(&self) -> Result<BTreeSet<BTreeSet<String>>, Fault> {
        let gpus = [&self.gpus, &self.gpus_per_node, &self.gpus_per_task].into_iter().flatten();
        let models: BTreeSet<_> = gpus.filter_map(|it| Some(format!("gpu={}", it.model.as_ref()?))).collect();
        let Some(text) = &self.constraint else {
            return Ok([models].into_iter().filter(|all| !all.is_empty()).collect());
        };
        let choices = values::constraint(text).ok_or(Fault::refused(format!(
            "Batch job submission failed: Invalid feature specification; --constraint takes at most {} names joined \
             by & and |, and no counts",
            dandori_model::limits::LABELS
        )))?;
        if text.contains('[') && choices.len() > 1 && *self.node_counts()?.start() > 1 {
            return Err(Fault::refused(
                "--constraint cannot be honoured: nodes are not matched by [A|B]; choose one of the features",
            ));
        }
        Ok(choices.iter().map(|all| all | &models).collect())
    }

    fn after(&self) -> Result<Vec<Dependency>, Fault> {
        let all = self.dependencies()?;
        let refuse = |why: &str| Fault::refused(format!("--dependency cannot be honoured: {why}"));
        if all.singleton && all.any_one {
            return Err(refuse("singleton can be joined to others only with a comma"));
        }
        let one = |&Condition { kind, target, minutes }| {
            let plain = Dependency { or: all.any_one, ..Dependency::on(target) };
            match kind {
                _ if minutes > 0 => Err(refuse("no delay can follow an id; use --begin")),
                Kind::Corresponding => {
                    Err(refuse("there is no aftercorr; afterok waits for the whole array"))
                }
                Kind::Succeeded => Ok(plain),
                Kind::Ended => Ok(Dependency { any: true, ..plain }),
                Kind::Started => Ok(Dependency { until: Some(Until::Started), ..plain }),
                Kind::Failed => Ok(Dependency { until: Some(Until::Failed), ..plain }),
            }
        };
        all.conditions.iter().map(one).collect()
    }

    /// As in Slurm, an address alone asks for nothing. A user's name stands for that user's own choice.
    fn notify(&self) -> Option<Notify> {
        let on = self.mail_on?;
        let to = self.mail_to.iter().flat_map(|list| list.split(',')).filter(|it| it.contains('@'));
        Some(Notify { to: to.filter(|_| on != NotifyOn::Never).map(Into::into).collect(), on: Some(on) })
    }
}

fn is_null(path: &OsText) -> bool {
    path.0 == b"/dev/null"
}
