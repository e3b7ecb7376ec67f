//! Grid Engine and its descendants.

mod answers;
mod site;
mod xml;

use std::time::SystemTime;

use dandori_model::Moment;
use dandori_model::bridge::{Cluster, System};

use crate::commands::{Answer, Commands};
use crate::dialect::{Dialect, Excuses, Sought, by_size, check_extra, unanswered, with_commas, words};
use crate::{Error, Id, Job, Needs, Order, Settings, State, Submitted, Tag, script};
use site::Site;

const EXCUSES: Excuses = Excuses {
    lost: &["failed receiving gdi", "got read error", "timeout"],
    busy: &[
        "jobs are allowed per",
        "connection refused",
        "unable to contact",
        "unable to send message",
        "try again",
    ],
};
/// How many jobs of a listing get a reason. Each one's takes a line for every host.
const EXPLAINED: usize = 20;

pub struct GridEngine {
    commands: Commands,
    queue: Option<String>,
    extra: Vec<String>,
    site: Site,
}

impl GridEngine {
    pub fn open(commands: Commands, settings: Settings) -> Result<Self, Error> {
        let Settings { queue, mut extra, .. } = settings;
        check_extra(&extra, &["-q"], &["-t", "-sync", "-verify"])?;
        commands.require(&["qsub", "qstat", "qdel", "qconf", "qhost"])?;
        let mut site = Site::survey(&commands, queue.as_deref())?;
        if let Some(at) = extra.iter().position(|word| word == "-pe") {
            let has_count =
                extra.get(at + 2).is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
            if has_count || at + 1 == extra.len() {
                return Err(Error(
                    "give -pe only the name of a parallel environment; each job has its own count".into(),
                ));
            }
            site.chosen = extra.drain(at..at + 2).next_back();
        }
        let system = Self { commands, queue, extra, site };
        system.list().map_err(unanswered)?;
        Ok(system)
    }

    /// Where the site has no resource for it, a host is had alone by taking all of its slots.
    fn needs(&self, needs: Needs) -> Result<Needs, Error> {
        if !needs.exclusive || self.site.has_exclusive() {
            return Ok(needs);
        }
        let sizes = self.describe()?.machines.into_iter().map(|machines| machines.cpus);
        Ok(Needs { cpus: sizes.filter(|&cpus| cpus >= needs.cpus).min().unwrap_or(needs.cpus), ..needs })
    }

    /// `qhost` tells only how many are free.
    fn gpus(&self, host: &str) -> Result<u32, Error> {
        let settings = site::settings(&self.commands.output("qconf", &["-se", host])?);
        let values = settings.iter().filter(|(key, _)| key == "complex_values");
        let mut values =
            values.flat_map(|(_, values)| values.split([',', ' ', '('])).filter_map(|it| it.split_once('='));
        let count = values.find(|(name, _)| Some(*name) == self.site.gpu_resource());
        Ok(count.and_then(|(_, count)| count.parse::<f64>().ok()).unwrap_or(0.0) as u32)
    }

    /// The listing stands without them.
    fn add_reasons(&self, jobs: &mut [Job]) {
        let in_state = |state| jobs.iter().filter(move |job| job.state == state).map(|job| job.id.clone());
        let ids: Vec<_> = in_state(State::Stuck).chain(in_state(State::Waiting)).take(EXPLAINED).collect();
        if !ids.is_empty()
            && let Ok(answer) = self.commands.ask("qstat", &["-j", &with_commas(&ids)])
        {
            let reasons = answers::reasons(&answer.out);
            for job in jobs {
                job.reason = reasons.get(job.id.as_str()).map(|&reason| reason.into()).or(job.reason.take());
            }
        }
    }
}

impl Dialect for GridEngine {
    fn describe(&self) -> Result<Cluster, Error> {
        let gpu = self.site.gpu_resource();
        let arguments: Vec<_> =
            ["-xml", "-q"].into_iter().chain(gpu.into_iter().flat_map(|name| ["-F", name])).collect();
        let text = self.commands.output("qhost", &arguments)?;
        let mut sizes = Vec::new();
        for host in answers::hosts(&text, &self.site.queues, gpu)? {
            sizes.push((host.slots, host.memory, if host.has_gpus { self.gpus(host.name)? } else { 0 }));
        }
        let machines = by_size(sizes);
        if machines.is_empty() {
            let queues = self.site.queues.join(", ");
            return Err(Error(format!(
                "no host of {queues} is up; give --partition a queue that qhost -q shows"
            )));
        }
        let max_nodes = (!self.site.spans_hosts()).then_some(1);
        Ok(Cluster { system: System::GridEngine, machines, max_time: self.site.max_time, max_nodes })
    }

    fn submit(&self, order: &Order) -> Submitted {
        let request = match self.needs(order.needs).map(|needs| self.site.request(&needs)) {
            Ok(Ok(request)) => request,
            Ok(Err(error)) => return Submitted::Rejected(error.0),
            Err(error) => return Submitted::Busy(error.0),
        };
        // Without `-w e`, a job that can never run waits for ever. The operator can turn it off.
        let mut arguments = words!["-w", "e", "-m", "n"].to_vec();
        arguments.extend(self.extra.iter().cloned());
        arguments
            .extend(words!["-terse", "-notify", "-r", "n", "-b", "n", "-C", "", "-S", "/bin/sh", "-j", "y"]);
        arguments.extend(words!["-N", order.tag.job_name(&order.name)]);
        arguments.extend(words!["-wd", script::plain_or(&order.directory, "/")]);
        arguments.extend(words!["-o", script::plain_or(&order.log, "/dev/null")]);
        arguments.extend(self.queue.iter().flat_map(|queue| words!["-hard", "-q", queue]));
        arguments.extend(request);
        let tools = self.commands.folder_of("qsub");
        let script = script::write(System::GridEngine, order, order.needs.time, tools.as_deref());
        match EXCUSES.judge(self.commands.submit("qsub", &arguments, &script)) {
            Submitted::Rejected(message) if message.contains("no suitable queues") => {
                // This submits nothing, and says what each queue lacks.
                arguments.extend(words!["-w", "v"]);
                let detail =
                    self.commands.submit("qsub", &arguments, &script).ok().map(|answer| answer.message());
                Submitted::Rejected(detail.filter(|it| it.contains("cannot run")).unwrap_or(message))
            }
            other => other,
        }
    }

    fn rehearse(&self) -> Option<Answer> {
        let mut arguments = Some(self.extra.clone()).filter(|extra| !extra.is_empty())?;
        arguments.extend(words!["-w", "v"]);
        self.commands.submit("qsub", &arguments, "#!/bin/sh\n").ok()
    }

    fn list(&self) -> Result<Vec<Job>, Error> {
        let text = self.commands.output("qstat", &["-xml", "-s", "prs", "-u", &self.commands.user])?;
        let mut jobs = answers::queue(&text)?;
        self.add_reasons(&mut jobs);
        Ok(jobs)
    }

    /// `qacct` reads its whole file for any question, and takes only one id.
    fn records(&self, _: Sought, since: Moment) -> Result<Vec<Job>, Error> {
        if self.commands.locate("qacct").is_none() {
            return Ok(Vec::new());
        }
        let days =
            ((Moment::from(SystemTime::now()) - since).as_seconds() / 86_400.0).ceil().clamp(1.0, 3650.0);
        let arguments = words!["-o", &self.commands.user, "-d", days.to_string(), "-j", Tag::pattern()];
        let answer = self.commands.ask("qacct", &arguments)?;
        let has_no_file =
            answer.out.contains("no jobs running since") || answer.complains_of(&["no jobs running since"]);
        if has_no_file || answer.complains_of(&[&format!("{} not found", Tag::pattern())]) {
            return Ok(Vec::new());
        }
        answers::accounts(&answer.output()?)
    }

    fn records_at_once(&self) -> usize {
        usize::MAX
    }

    fn cancel(&self, ids: &[Id]) -> Result<(), Error> {
        let answer = self.commands.ask("qdel", &[with_commas(ids)])?;
        let mut lines = answer.out.lines().chain(answer.err.lines()).peekable();
        let is_done =
            |line: &str| ["does not exist", "deleted job", "deletion"].iter().any(|it| line.contains(it));
        if answer.status.success() || (lines.peek().is_some() && lines.all(is_done)) {
            Ok(())
        } else {
            Err(answer.error())
        }
    }
}
