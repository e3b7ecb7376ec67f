//! OpenPBS and PBS Professional, from their manual.

mod answers;

use std::collections::BTreeSet;

use dandori_model::Moment;
use dandori_model::bridge::{Cluster, System};

use crate::commands::Commands;
use crate::dialect::{Dialect, Excuses, Sought, check_extra, unanswered, unreadable, words};
use crate::{Error, IDS_AT_ONCE, Id, Job, Order, Settings, Submitted, script, values};
use answers::Record;

const EXCUSES: Excuses = Excuses {
    lost: &[
        "end of file",
        "premature end",
        "protocol",
        "timed out",
        "connection reset",
        "communication failure",
    ],
    busy: &[
        "would exceed",
        "maximum number of jobs",
        "cannot connect to server",
        "queue is not enabled",
        "shutting down",
        "temporarily",
    ],
};
const NO_HISTORY: &str = "not configured to maintain job history";
/// What is said of a job that is no longer in a queue.
const GONE: [&str; 2] = ["Unknown Job Id", "Job has finished"];

pub struct Pbs {
    commands: Commands,
    queue: Option<String>,
    extra: Vec<String>,
}

impl Pbs {
    pub fn open(commands: Commands, settings: Settings) -> Result<Self, Error> {
        check_extra(&settings.extra, &["-q"], &["-J", "-I", "-z", "-Wblock", "block"])?;
        if settings.queue.as_ref().is_some_and(|queue| queue.contains('@')) {
            return Err(Error("give --partition only the queue, and name its server in PBS_SERVER".into()));
        }
        commands.require(&["qsub", "qstat", "qselect", "qdel", "pbsnodes"])?;
        let version = commands.ask("qstat", &["--version"])?;
        if !version.out.contains("pbs_version") && !version.complains_of(&["pbs_version"]) {
            return Err(Error(format!(
                "the qstat on PATH is not that of OpenPBS or PBS Professional, and Torque is not supported: {:.200}",
                version.message()
            )));
        }
        let pbs = Self { commands, queue: settings.queue, extra: settings.extra };
        pbs.list().map_err(unanswered)?;
        Ok(pbs)
    }

    fn arguments(&self, order: &Order) -> Vec<String> {
        let needs = order.needs;
        let mut select = format!(
            "select={}:ncpus={}:mpiprocs={}",
            needs.nodes,
            needs.cpus,
            needs.ranks.unwrap_or(needs.cpus)
        );
        select.extend(needs.memory.map(|size| format!(":mem={}mb", values::mebibytes(size))));
        select.extend((needs.gpus > 0).then(|| format!(":ngpus={}", needs.gpus)));
        let place = match (needs.nodes > 1, needs.exclusive) {
            (true, true) => Some("place=scatter:excl"),
            (true, false) => Some("place=scatter"),
            (false, true) => Some("place=excl"),
            (false, false) => None,
        };
        let mut arguments = words!["-m", "n"].to_vec();
        arguments.extend(self.extra.iter().cloned());
        // `-f` leaves no process behind. PBS would copy its own output over the log when the job ends.
        arguments.extend(words!["-f", "-r", "n", "-S", "/bin/sh", "-j", "oe", "-o", "/dev/null"]);
        arguments.extend(words!["-N", order.tag.job_name(&order.name), "-l", select]);
        arguments.extend(place.into_iter().flat_map(|place| words!["-l", place]));
        let time = needs.time.map(|time| format!("walltime={}", values::as_clock(time)));
        arguments.extend(time.into_iter().flat_map(|time| words!["-l", time]));
        arguments.extend(self.queue.iter().flat_map(|queue| words!["-q", queue]));
        arguments
    }

    /// `qstat` gives no full listing for one user.
    fn select(&self, options: &[&str]) -> Result<Vec<Id>, Error> {
        let answer = self.commands.ask("qselect", &[&["-u", &self.commands.user], options].concat())?;
        if answer.complains_of(&[NO_HISTORY]) {
            return self.select_live();
        }
        ids(&answer.output()?)
    }

    fn select_live(&self) -> Result<Vec<Id>, Error> {
        ids(&self.commands.output("qselect", &["-u", &self.commands.user])?)
    }

    /// Each of `ids` must be shown, or be said to be gone.
    fn show(&self, ids: &[Id], options: &[&str]) -> Result<Vec<Job>, Error> {
        let mut jobs = Vec::new();
        for ids in ids.chunks(IDS_AT_ONCE) {
            let arguments: Vec<_> =
                options.iter().copied().chain(["-f"]).chain(ids.iter().map(Id::as_str)).collect();
            let answer = self.commands.ask("qstat", &arguments)?;
            if !options.is_empty() && answer.complains_of(&[NO_HISTORY]) {
                jobs.extend(self.show(ids, &[])?);
                continue;
            }
            let records = answers::records("qstat", "Job Id: ", &answer.out)?;
            let gone = answer.err.lines().filter(|line| GONE.iter().any(|it| line.contains(it)));
            let named = gone.flat_map(str::split_whitespace).chain(records.iter().map(|it| it.name.as_str()));
            let numbers: BTreeSet<_> = named.filter_map(|id| id.split('.').next()).collect();
            if let Some(id) = ids.iter().find(|id| !numbers.contains(id.number())) {
                return Err(if answer.status.success() {
                    Error(format!("qstat left out job {id}"))
                } else {
                    answer.error()
                });
            }
            for record in &records {
                jobs.extend(answers::job(record)?);
            }
        }
        Ok(jobs)
    }

    fn one(&self, heading: &str, arguments: &[&str]) -> Result<Record, Error> {
        let text = self.commands.output("qstat", arguments)?;
        answers::records("qstat", heading, &text)?.pop().ok_or_else(|| unreadable("qstat", &text))
    }
}

/// Without arrays, which no bridge submits.
fn ids(text: &str) -> Result<Vec<Id>, Error> {
    let ids = text.split_whitespace().filter(|id| !id.contains('['));
    ids.map(|id| Id::new(id.split('@').next().unwrap_or(id)).map_err(|_| unreadable("qselect", text)))
        .collect()
}

impl Dialect for Pbs {
    fn describe(&self) -> Result<Cluster, Error> {
        let server = self.one("Server: ", &["-B", "-f"])?;
        let queue = self.queue.as_deref().or(server.get("default_queue"));
        let queue = queue.ok_or_else(|| {
            Error("PBS has no default queue; give --partition one that qstat -Q lists".into())
        })?;
        let queue = self.one("Queue: ", &["-Q", "-f", queue])?;
        let nodes = answers::records("pbsnodes", "", &self.commands.output("pbsnodes", &["-a"])?)?;
        answers::cluster(&server, &queue, &nodes)
    }

    fn submit(&self, order: &Order) -> Submitted {
        let script =
            script::write(System::Pbs, order, order.needs.time, self.commands.folder_of("qsub").as_deref());
        EXCUSES.judge(self.commands.submit("qsub", &self.arguments(order), &script))
    }

    fn list(&self) -> Result<Vec<Job>, Error> {
        self.show(&self.select_live()?, &[])
    }

    fn records(&self, sought: Sought, since: Moment) -> Result<Vec<Job>, Error> {
        match sought {
            Sought::Ids(ids) => self.show(ids, &["-x"]),
            Sought::All => {
                let since = jiff::Timestamp::from(since.max(Moment::default())).strftime("%Y%m%d%H%M");
                self.show(&self.select(&["-x", &format!("-tc.ge.{since}")])?, &["-x"])
            }
        }
    }

    fn cancel(&self, ids: &[Id]) -> Result<(), Error> {
        let answer = self.commands.ask("qdel", &ids.iter().map(Id::as_str).collect::<Vec<_>>())?;
        // A job that is on its way out is in no state to be deleted.
        let is_done = |line: &str| GONE.iter().chain(&["invalid for state"]).any(|it| line.contains(it));
        let is_late = !answer.err.is_empty() && answer.err.lines().all(is_done);
        if answer.status.success() || is_late { Ok(()) } else { Err(answer.error()) }
    }
}
