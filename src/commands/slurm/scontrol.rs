//! `scontrol`.

use std::collections::BTreeSet;
use std::fs;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail};
use dandori_client::{Client, Error};
use dandori_model::api::{Action, ActionRequest, Refusal, Selection};
use dandori_model::slurm::listing::{Extra, ListedJob, ListingQuery};
use dandori_model::{Moment, NodeChange, OsText, Request, State, Target};
use dandori_slurm::report::Stop;
use dandori_slurm::report::scontrol::show::{self, Record};
use dandori_slurm::report::scontrol::{JobUpdate, Order, Scontrol, host_list};

use super::frame::SLURM_VERSION;
use super::reports::{Call, NO_SUCH_JOB, print_lines};
use crate::output::{note, print_bytes, say};

/// Of more refusals, the rest are told in the server's words, which takes no look-up.
const TRANSLATED: usize = 100;

pub fn main(words: Vec<OsText>) -> ExitCode {
    Call::run("scontrol", |call| {
        let Scontrol { warnings, is_one_line, order } = Scontrol::read(words, &call.setting)?;
        call.warn(&warnings);
        let is_done = Control { call, is_one_line }.carry_out(order)?;
        Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

struct Control<'a> {
    call: &'a Call,
    is_one_line: bool,
}

/// Each method says whether all went well, having told of what did not.
impl Control<'_> {
    fn carry_out(&self, order: Order) -> Result<bool> {
        let (call, setting) = (self.call, &self.call.setting);
        let is_wanted = |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|it| it == name);
        match order {
            Order::Print(lines) => print_lines(lines).map(|()| true),
            Order::ListHosts { path, sorts } => {
                let list = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
                say!("{}", host_list(&list, sorts)?).map(|()| true)
            }
            Order::ShowJobs(ids) => {
                let is_by_id = !ids.is_empty();
                let wants = [Extra::Reasons, Extra::ExpectedStarts, Extra::Details].into();
                let jobs = call.list(ListingQuery { wants, ..call.recent(ids) })?.jobs;
                if jobs.is_empty() && is_by_id {
                    bail!(Stop::Verbatim(NO_SUCH_JOB.into()));
                }
                self.show(show::jobs(&jobs, setting), "Job", &None)
            }
            Order::ShowNodes(names) => self.show_nodes(names),
            Order::ShowPartitions(name) => {
                let (queues, nodes) = (call.queues()?, call.ask(Client::nodes)?);
                let wanted = queues.iter().filter(|it| is_wanted(&name, &it.name));
                self.show(wanted.map(|it| show::partition(it, &nodes)), "Partition", &name)
            }
            Order::ShowReservations(name) => {
                let wanted =
                    call.ask(Client::reservations)?.into_iter().filter(|it| is_wanted(&name, &it.name));
                self.show(wanted.map(|it| show::reservation(&it, setting)), "Reservation", &name)
            }
            Order::ShowLicenses(name) => {
                let wanted =
                    call.ask(Client::licenses)?.into_iter().filter(|it| is_wanted(&name, &it.license.name));
                self.show(wanted.map(|it| show::license(&it)), "License", &name)
            }
            Order::ShowConfig(name) => {
                print_lines(show::config(name.as_deref(), SLURM_VERSION, setting)).map(|()| true)
            }
            Order::Act { action, mut targets, names } => {
                if !names.is_empty() {
                    let query =
                        ListingQuery { names: names.into_iter().collect(), mine: true, ..Default::default() };
                    targets.extend(call.list(query)?.jobs.iter().map(|job| Target::from(job.id)));
                }
                if targets.is_empty() {
                    bail!("none of your unfinished jobs has that name");
                }
                self.act(action, targets)
            }
            Order::UpdateJobs(targets, update) => self.update_jobs(targets, &update),
            Order::UpdateNodes(names, change) => self.update_nodes(&names, &change),
            Order::WriteScript(target, path) => self.write_script(target, path),
            Order::Ping => self.ping(),
        }
    }

    fn show(&self, records: impl Iterator<Item = Record>, kind: &str, name: &Option<String>) -> Result<bool> {
        let mut records = records.map(|record| record.text(self.is_one_line)).peekable();
        match (records.peek().is_some(), name) {
            (true, _) => print_lines(records).map(|()| true),
            (false, Some(name)) => say!("{kind} {name} not found").map(|()| false),
            (false, None) => say!("No {}s in the system", kind.to_ascii_lowercase()).map(|()| true),
        }
    }

    fn show_nodes(&self, names: Vec<String>) -> Result<bool> {
        let (queues, mut nodes) = (self.call.queues()?, self.call.ask(Client::nodes)?);
        let mut missing = BTreeSet::from_iter(names);
        if !missing.is_empty() {
            nodes.retain(|node| missing.remove(&node.name));
        }
        if missing.is_empty() || !nodes.is_empty() {
            self.show(nodes.iter().map(|node| show::node(node, &queues)), "Node", &None)?;
        }
        print_lines(missing.iter().map(|name| format!("Node {name} not found"))).map(|()| missing.is_empty())
    }

    fn act(&self, action: Action, targets: Vec<Target>) -> Result<bool> {
        let is_requeue = matches!(action, Action::Requeue { .. });
        let request = ActionRequest { select: Selection { targets, ..Selection::default() }, action };
        if is_requeue {
            // A job that requeues itself gets TERM at once, and submitit needs this command to succeed.
            signal_hook::flag::register(libc::SIGTERM, Arc::new(AtomicBool::new(false)))?;
        }
        let report = self.call.ask(|client| match client.act(&request) {
            // A second requeue would end the task's next run.
            Err(error @ Error::Unreachable { sent: true, .. }) if is_requeue => Ok(Err(error)),
            outcome => outcome.map(Ok),
        })??;
        for (count, refusal) in report.refused.iter().enumerate() {
            match (count < TRANSLATED).then(|| self.in_slurms_words(&request.action, refusal)).flatten() {
                Some(why) => note!("{why} for job {}", refusal.target),
                None => self.call.frame.error(&refusal.error),
            }
        }
        Ok(report.refused.is_empty())
    }

    fn in_slurms_words(&self, action: &Action, refusal: &Refusal) -> Option<&'static str> {
        let Some(job) = self.look_up(refusal.target, []).ok()? else {
            return Some("Invalid job id specified");
        };
        let all = |is: fn(State) -> bool| job.rows.iter().all(|row| is(row.state));
        let is_pending = all(State::is_waiting);
        match action {
            _ if refusal.error.contains(" belongs to ") => Some("Access/permission denied"),
            Action::Suspend | Action::Requeue { .. } if is_pending => Some("Job is pending execution"),
            Action::Requeue { .. } => None,
            _ => all(State::is_finished).then_some("Job has already finished"),
        }
    }

    /// Its first page, however long ago it ended.
    fn look_up<const N: usize>(&self, target: Target, wants: [Extra; N]) -> Result<Option<ListedJob>> {
        let (ids, ended_since) = (vec![target], Some(Moment::default()));
        let query = ListingQuery { ids, ended_since, wants: wants.into(), ..ListingQuery::default() };
        Ok(self.call.ask(|client| client.listing(&query))?.jobs.pop())
    }

    fn update_jobs(&self, targets: Vec<Target>, update: &JobUpdate) -> Result<bool> {
        if !update.is_relative() {
            return self.act(Action::Update(update.applied_to(Request::default())?), targets);
        }
        let mut is_done = true;
        for target in targets {
            let Some(job) = self.look_up(target, [])? else {
                bail!(Stop::Verbatim(format!("Invalid job id specified for job {target}")));
            };
            is_done &= self.act(Action::Update(update.applied_to(job.request)?), vec![target])?;
        }
        Ok(is_done)
    }

    fn update_nodes(&self, names: &[String], change: &NodeChange) -> Result<bool> {
        let known: BTreeSet<_> = self.call.ask(Client::nodes)?.into_iter().map(|node| node.name).collect();
        if names.is_empty() || names.iter().any(|name| !known.contains(name)) {
            bail!(Stop::Verbatim("slurm_update error: Invalid node name specified".into()));
        }
        names
            .iter()
            .try_for_each(|name| self.call.ask(|client| client.change_node(name, change)))
            .map(|()| true)
    }

    fn write_script(&self, target: Target, path: Option<String>) -> Result<bool> {
        let Some(job) = self.look_up(target, [Extra::Details, Extra::Script])? else {
            bail!(Stop::Verbatim("job script retrieval failed: Invalid job id specified".into()));
        };
        let Some(script) = job.details.and_then(|details| details.script) else {
            bail!("job {target} has no script, or is another user's");
        };
        match path.unwrap_or_else(|| format!("slurm-{target}.sh")) {
            path if path == "-" => print_bytes(&script.0)?,
            path => {
                fs::write(&path, script.0).with_context(|| format!("cannot write {path}"))?;
                say!("batch script for job {target} written to {path}")?;
            }
        }
        Ok(true)
    }

    fn ping(&self) -> Result<bool> {
        let (url, trouble) = match self.call.connection()?.client() {
            Ok(client) => (client.current_url().to_owned(), client.status().err()),
            Err(error) => ("//localhost".into(), Some(error)),
        };
        let address = url.split_once("//").map_or(&*url, |(_, address)| address);
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        say!("Slurmctld(primary) at {host} is {}", if trouble.is_none() { "UP" } else { "DOWN" })?;
        Ok(trouble.map(|error| self.call.frame.error(error)).is_none())
    }
}
