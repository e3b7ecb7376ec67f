//! `scontrol update`.

use dandori_model::api::{Limit, Update};
use dandori_model::slurm::hosts;
use dandori_model::{NodeChange, Request, Size, Span};

use super::{Order, keyword, targets, verbatim};
use crate::report::Setting;
use crate::report::options::{Result, stop};
use crate::values::{self, Lean};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobUpdate {
    update: Update,
    /// What is added to the time limit, and what is taken off it.
    shift: Option<(Span, Span)>,
    /// Over all its nodes.
    cpus: Option<u32>,
}

impl JobUpdate {
    /// Whether it depends on what each job has now.
    pub fn is_relative(&self) -> bool {
        self.shift.is_some() || self.cpus.is_some()
    }

    pub fn applied_to(&self, request: Request) -> Result<Update> {
        let mut update = self.update.clone();
        if let Some((more, less)) = self.shift {
            let Some(time) = request.time else {
                stop!("a job with no time limit has none to add to or take from")
            };
            update.time = Some(Limit::To(time + more - less));
        }
        update.cpus = self.cpus.map(|cpus| cpus.div_ceil(request.node_count())).or(update.cpus);
        Ok(update)
    }

    fn set(&mut self, key: &str, value: &str, setting: &Setting) -> Result<()> {
        let (key, value) = match key.strip_suffix(['+', '-']) {
            Some(name) => (name, format!("{}{value}", &key[name.len()..])),
            None => (key, value.into()),
        };
        let keys = "timelimit name jobname arraytaskthrottle nice minmemorynode mincpusnode numcpus starttime eligibletime";
        let (update, number) = (&mut self.update, values::number::<u32>(&value));
        let (name, understood) = match keyword(key, keys).filter(|_| key.len() > 2) {
            Some("timelimit") if let Some((sign @ ("+" | "-"), time)) = value.split_at_checked(1) => {
                let shift = |time| if sign == "+" { (time, Span::ZERO) } else { (Span::ZERO, time) };
                ("TimeLimit", values::time(time).flatten().map(|time| self.shift = Some(shift(time))))
            }
            Some("timelimit") => {
                ("TimeLimit", values::time(&value).map(|time| update.time = Some(limit(time))))
            }
            Some("name" | "jobname") => ("Name", Some(value).map(|name| update.name = Some(name))),
            Some("arraytaskthrottle") => {
                let cap = number.map(|cap| limit(Some(cap).filter(|&cap| cap > 0)));
                ("ArrayTaskThrottle", cap.map(|cap| update.max_running = Some(cap)))
            }
            Some("nice") => {
                let priority = value.parse::<i32>().ok().and_then(i32::checked_neg);
                ("Nice", priority.map(|priority| update.priority = Some(priority)))
            }
            Some("minmemorynode") => {
                let memory =
                    values::memory(&value).map(|size| limit(Some(size).filter(|&it| it > Size::ZERO)));
                ("MinMemoryNode", memory.map(|memory| update.memory = Some(memory)))
            }
            Some("mincpusnode") => ("MinCPUsNode", number.map(|cpus| update.cpus = Some(cpus))),
            Some("numcpus") => ("NumCPUs", number.map(|cpus| self.cpus = Some(cpus))),
            Some(_) => {
                let begin = values::moment(&value, &setting.zoned_now(), Lean::Future);
                ("StartTime", begin.map(|begin| update.begin = Some(begin)))
            }
            None => return unsupported(key, &value),
        };
        match understood {
            Some(()) => Ok(()),
            None => stop!("Invalid {name} value"),
        }
    }
}

fn limit<T>(amount: Option<T>) -> Limit<T> {
    amount.map_or(Limit::None, Limit::To)
}

fn unsupported<T>(key: &str, value: &str) -> Result<T> {
    verbatim(format!("Update of this parameter is not supported: {key}={value}\nRequest aborted"))
}

pub fn read(words: &[String], setting: &Setting) -> Result<Order> {
    let (mut pairs, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        // `update job 7 ...` is as good as `update job=7 ...`.
        let Some(pair) = word.split_once('=').or_else(|| Some((word, words.next()?))) else {
            return verbatim(format!("Invalid input: {word}\nRequest aborted"));
        };
        pairs.push(pair);
    }
    let entities = "jobid nodename partitionname reservationname";
    let entity = pairs.iter().enumerate().filter(|(_, (key, _))| key.len() > 2);
    let found = entity.filter_map(|(at, (key, _))| Some((keyword(key, entities)?, at))).min();
    let Some((entity, at)) = found else {
        return verbatim(
            "No valid entity in update command\nInput line must include \"JobId\" or \"NodeName\"".into(),
        );
    };
    let (_, names) = pairs.remove(at);
    match entity {
        "jobid" => {
            let (targets, mut update) = (targets(names)?, JobUpdate::default());
            pairs.iter().try_for_each(|(key, value)| update.set(key, value, setting))?;
            if pairs.is_empty() || targets.is_empty() {
                return verbatim("No changes specified".into());
            }
            Ok(Order::UpdateJobs(targets, update))
        }
        "nodename" => Ok(Order::UpdateNodes(hosts::expand(names)?, node_change(&pairs)?)),
        "partitionname" => stop!("updating a partition is not supported: use `dandori queue`"),
        _ => stop!("updating a reservation is not supported: use `dandori reservation`"),
    }
}

fn node_change(pairs: &[(&str, &str)]) -> Result<NodeChange> {
    let (mut state, mut reason) = (None, None);
    for &(key, value) in pairs {
        match keyword(key, "state reason") {
            Some("state") => state = Some(value),
            Some(_) => reason = Some(value.to_owned()).filter(|reason| !reason.is_empty()),
            None => return unsupported(key, value),
        }
    }
    let Some(state) = state else { return verbatim("No changes specified".into()) };
    match keyword(state, "drain down resume undrain idle") {
        Some("drain" | "down") if reason.is_none() => {
            verbatim("You must specify a reason when DOWNING or DRAINING a node. Request denied".into())
        }
        Some(state @ ("drain" | "down")) => Ok(NodeChange::Drain { reason, force: state == "down" }),
        Some(_) => Ok(NodeChange::Resume),
        None => stop!("State={state} is not supported: a node can be set to DRAIN, DOWN or RESUME"),
    }
}
