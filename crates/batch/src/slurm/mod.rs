//! Slurm 20.11 and later.

mod answers;

use dandori_model::bridge::{Cluster, System};
use dandori_model::{Moment, Span};

use crate::commands::{Answer, Commands};
use crate::dialect::{Dialect, Excuses, Sought, check_extra, unanswered, with_commas, words};
use crate::{Error, Id, Job, Order, Settings, State, Submitted, script, values};

const EXCUSES: Excuses = Excuses {
    lost: &[
        "timed out",
        "send failure",
        "receive failure",
        "shutdown failure",
        "zero bytes",
        "unexpected message",
        "connection reset",
        "transport endpoint",
    ],
    busy: &[
        // As in QOSMaxSubmitJobPerUserLimit.
        "submitjob",
        "connect failure",
        "connection failure",
        "standby mode",
        "temporarily",
        "try again",
        "inactive or drain",
        "authentication error",
        "submissions disabled",
    ],
};

pub struct Slurm {
    commands: Commands,
    partition: Option<String>,
    extra: Vec<String>,
}

impl Slurm {
    pub fn open(mut commands: Commands, settings: Settings) -> Result<Self, Error> {
        let unusable =
            ["-M", "--clusters", "--cluster", "-a", "--array", "-W", "--wait", "--wrap", "--test-only"];
        check_extra(&settings.extra, &["-p", "--partition"], &unusable)?;
        // A copy of dandori, or a script that calls it, shows only in what it says.
        while let Some(folder) = commands.folder_of("sbatch")
            && commands.ask("sbatch", &["--version"])?.complains_of(&["is dandori"])
        {
            commands.pass_over(&folder);
        }
        commands.require(&["sbatch", "squeue", "scancel", "sinfo"])?;
        let slurm = Self { commands, partition: settings.queue, extra: settings.extra };
        slurm.list().map_err(unanswered)?;
        Ok(slurm)
    }

    fn arguments(&self, order: &Order, time: Option<Span>) -> Vec<String> {
        let needs = order.needs;
        let ranks = needs.ranks.unwrap_or(needs.cpus).min(needs.cpus);
        // Slurm gives cores only to tasks, and to each as many. A whole node may have none to spare.
        let each = if needs.exclusive { needs.cpus / ranks } else { needs.cpus.div_ceil(ranks) };
        // Of two options, the later counts.
        let mut arguments = self.extra.clone();
        arguments.extend(words![
            "--parsable",
            "--no-requeue",
            // That is next to nothing. With NONE, the job's own srun would pass nothing on.
            "--export=ALL",
            "--open-mode=append",
            format!("--job-name={}", order.tag.job_name(&order.name)),
            format!("--chdir={}", script::plain_or(&order.directory, "/")),
            format!("--output={}", script::plain_or(&order.log, "/dev/null")),
            format!("--nodes={}", needs.nodes),
            format!("--ntasks-per-node={ranks}"),
            format!("--cpus-per-task={each}"),
        ]);
        arguments.extend(self.partition.iter().map(|name| format!("--partition={name}")));
        arguments.extend(needs.memory.map(|size| format!("--mem={}M", values::mebibytes(size))));
        arguments.extend(time.map(|time| format!("--time={}", values::as_clock(time))));
        arguments.extend((needs.gpus > 0).then(|| format!("--gres=gpu:{}", needs.gpus)));
        arguments.extend(needs.exclusive.then(|| "--exclusive".into()));
        arguments
    }

    fn squeue(&self, filter: String) -> Result<Vec<Job>, Error> {
        let arguments = words!["--all", "--states=all", filter, answers::format(&answers::QUEUE)];
        let answer = self.commands.ask("squeue", &arguments)?;
        // It says so only when asked for a single job.
        if answer.complains_of(&["invalid job id specified"]) {
            return Ok(Vec::new());
        }
        answers::queue(&answer.output()?)
    }

    fn sacct(&self, filter: String) -> Result<Vec<Job>, Error> {
        if self.commands.locate("sacct").is_none() {
            return Ok(Vec::new());
        }
        let arguments = words![
            "--allocations",
            "--parsable",
            format!("--delimiter={}", answers::BETWEEN),
            format!("--format={}", answers::ACCOUNTS.join(",")),
            format!("--user={}", self.commands.user),
            filter,
        ];
        let answer = self.commands.ask("sacct", &arguments)?;
        if answer.complains_of(&["accounting storage is disabled"]) {
            return Ok(Vec::new());
        } else if answer.complains_of(&["error:"]) {
            // It can lose its database and still succeed.
            return Err(answer.error());
        }
        answers::accounts(&answer.output()?)
    }
}

impl Dialect for Slurm {
    fn describe(&self) -> Result<Cluster, Error> {
        let which = self.partition.as_ref().map_or("--all".into(), |name| format!("--partition={name}"));
        let arguments = words![which, "--Node", answers::format(&answers::NODES)];
        answers::cluster(&self.commands.output("sinfo", &arguments)?, self.partition.as_deref())
    }

    fn submit(&self, order: &Order) -> Submitted {
        let time = order
            .needs
            .time
            .map(|time| Span::seconds(values::seconds(time).next_multiple_of(60).cast_signed()));
        let script = script::write(System::Slurm, order, time, self.commands.folder_of("srun").as_deref());
        EXCUSES.judge(self.commands.submit("sbatch", &self.arguments(order, time), &script))
    }

    fn rehearse(&self) -> Option<Answer> {
        let mut arguments = Some(self.extra.clone()).filter(|extra| !extra.is_empty())?;
        arguments.extend(words!["--test-only", "--time=1"]);
        arguments.extend(self.partition.iter().map(|name| format!("--partition={name}")));
        self.commands.submit("sbatch", &arguments, "#!/bin/sh\n").ok()
    }

    fn list(&self) -> Result<Vec<Job>, Error> {
        self.squeue(format!("--user={}", self.commands.user))
    }

    fn records(&self, sought: Sought, since: Moment) -> Result<Vec<Job>, Error> {
        let Sought::Ids(ids) = sought else {
            let since = jiff::Timestamp::from(since.max(Moment::default() + Span::seconds(86_400)));
            return self.sacct(format!("--starttime={}", since.strftime("%Y-%m-%dT%H:%M:%S")));
        };
        let mut jobs = self.sacct(format!("--jobs={}", with_commas(ids)))?;
        // A job that the controller has lost runs for ever in the records, so only the controller is believed.
        jobs.retain(|job| matches!(job.state, State::Ended(_)));
        let rest: Vec<_> = ids.iter().filter(|id| jobs.iter().all(|job| job.id != **id)).cloned().collect();
        if !rest.is_empty() {
            jobs.extend(self.squeue(format!("--jobs={}", with_commas(&rest)))?);
        }
        Ok(jobs)
    }

    fn cancel(&self, ids: &[Id]) -> Result<(), Error> {
        let arguments: Vec<_> = ["--quiet"].into_iter().chain(ids.iter().map(Id::as_str)).collect();
        self.commands.output("scancel", &arguments).map(drop)
    }
}
