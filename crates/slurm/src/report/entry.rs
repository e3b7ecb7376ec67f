//! One line of a listing, and the facts about it that several commands print.

use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::slurm::listing::{ListedDetails, ListedJob, ListedRow};
use dandori_model::slurm::{Batch, FileNaming, IdBlock, hosts};
use dandori_model::{
    Cause, Dependency, Input, JobId, Moment, OsText, Output, Size, Span, State, Until, Wait,
};

use super::figures::{Units, task_list};
use super::{Setting, UnixAccount};

/// Slurm's priorities are never negative. This one stands for dandori's 0.
const USUAL_PRIORITY: i64 = 10_000;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub job: &'a ListedJob,
    pub row: &'a ListedRow,
    /// Set if it is a single task of an array.
    pub task: Option<u32>,
    pub setting: &'a Setting,
    pub units: Units,
}

pub fn entries<'a>(
    jobs: &'a [ListedJob],
    setting: &'a Setting,
    units: Units,
) -> impl Iterator<Item = Entry<'a>> {
    jobs.iter().flat_map(move |job| {
        job.rows.iter().map(move |row| {
            let task = row.tasks.as_ref().filter(|tasks| tasks.len() == 1).and_then(|tasks| tasks.first());
            Entry { job, row, task, setting, units }
        })
    })
}

pub fn or_null(text: Option<impl Into<String>>) -> String {
    text.map(Into::into).filter(|text| !text.is_empty()).unwrap_or_else(|| "(null)".into())
}

impl<'a> Entry<'a> {
    /// Itself, or if `apart` an entry for each of its tasks.
    pub fn spread(self, apart: bool) -> impl Iterator<Item = Self> {
        let tasks = self.row.tasks.as_ref().filter(|_| apart);
        let each = tasks.into_iter().flat_map(|tasks| tasks.iter_from(0));
        each.map(move |task| Self { task: Some(task), ..self }).chain(tasks.is_none().then_some(self))
    }

    /// `7`, `7_3` or `7_[4-9%2]`.
    pub fn id(&self) -> String {
        match (self.task, self.tasks()) {
            (Some(task), _) => format!("{}_{task}", self.job.id),
            (None, Some(tasks)) => format!("{}_[{tasks}]", self.job.id),
            (None, None) => self.job.id.to_string(),
        }
    }

    /// `3` or `4-9%2`.
    pub fn tasks(&self) -> Option<String> {
        let cap = self.job.max_running.map(|cap| format!("%{cap}")).unwrap_or_default();
        let several = || Some(task_list(self.row.tasks.as_ref()?) + &cap);
        self.task.map(|task| task.to_string()).or_else(several)
    }

    /// The tasks of an array that did not come through `sbatch` all have the array's.
    pub fn raw_id(&self) -> JobId {
        let own =
            || IdBlock { array: self.job.id, indices: self.details()?.indices.as_ref()? }.id_of(self.task?);
        own().unwrap_or(self.job.id)
    }

    pub fn details(&self) -> Option<&'a ListedDetails> {
        self.job.details.as_deref()
    }

    pub fn batch(&self) -> Option<&'a Batch> {
        self.details()?.batch.as_deref()
    }

    pub fn partition(&self) -> &'a str {
        self.job.placement.queue.as_deref().unwrap_or(DEFAULT_QUEUE)
    }

    pub fn qos(&self) -> &'a str {
        self.batch().and_then(|batch| batch.qos.as_deref()).unwrap_or("normal")
    }

    pub fn comment(&self) -> Option<&'a str> {
        self.details()?.comment.as_deref()
    }

    pub fn folder(&self) -> Option<String> {
        Some(self.details()?.folder.as_ref()?.lossy().into())
    }

    /// `--wrap` has none.
    pub fn command(&self) -> Option<&'a str> {
        self.details()?.command.as_deref().filter(|&command| command != "wrap" || self.batch().is_none())
    }

    pub fn account(&self) -> Option<UnixAccount> {
        (self.setting.account)(self.details().and_then(|it| it.account.as_ref()).unwrap_or(&self.job.user))
    }

    pub fn priority(&self) -> i64 {
        if self.row.state == State::Held { 0 } else { (USUAL_PRIORITY + i64::from(self.job.priority)).max(1) }
    }

    pub fn nice(&self) -> i64 {
        -i64::from(self.job.priority)
    }

    pub fn nodes(&self) -> u64 {
        self.job.request.node_count().into()
    }

    pub fn node_list(&self) -> String {
        hosts::compress(&self.row.nodes)
    }

    pub fn requested_nodes(&self) -> String {
        hosts::compress(&Vec::from_iter(&self.job.placement.nodes))
    }

    pub fn excluded_nodes(&self) -> String {
        let filter = self.job.placement.filter.iter();
        hosts::compress(&Vec::from_iter(filter.flat_map(|filter| &filter.exclude)))
    }

    pub fn requested_cpus(&self) -> u64 {
        u64::from(self.job.request.cores()) * self.nodes()
    }

    pub fn cpus(&self) -> u64 {
        self.row.cpus.map_or(self.requested_cpus(), |cpus| u64::from(cpus) * self.nodes())
    }

    pub fn cpus_per_task(&self) -> u32 {
        self.batch().map_or(self.job.request.cores(), |batch| batch.cpus_per_task.unwrap_or(1))
    }

    pub fn task_count(&self) -> u64 {
        let stated = self.batch().and_then(|batch| batch.tasks).map(u64::from);
        stated.unwrap_or(self.nodes() * u64::from(self.tasks_per_node().unwrap_or(1)))
    }

    pub fn tasks_per_node(&self) -> Option<u32> {
        self.batch().map_or(self.job.request.ranks_per_node, |batch| batch.tasks_per_node)
    }

    /// For each core or for each node, whichever was asked for.
    pub fn least_memory(&self) -> String {
        let each = self.batch().and_then(|batch| batch.memory_per_cpu).or(self.job.request.memory);
        self.units.megabytes(each.unwrap_or_default())
    }

    /// Over all its nodes.
    pub fn memory(&self) -> Option<String> {
        self.job.request.memory.map(|each| self.units.megabytes(Size(each.0.saturating_mul(self.nodes()))))
    }

    /// In the order of `squeue`.
    pub fn resources(&self, cpus: u64) -> Vec<String> {
        let gpus =
            self.job.request.gpus.map(|gpus| format!("gres/gpu={}", f64::from(gpus) * self.nodes() as f64));
        let memory = self.memory().map(|memory| format!("mem={memory}"));
        let (nodes, billing) = (format!("node={}", self.nodes()), format!("billing={cpus}"));
        [Some(format!("cpu={cpus}")), memory, Some(nodes), Some(billing), gpus]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn gpus_per_node(&self) -> Option<String> {
        self.job.request.gpus.map(|gpus| format!("gres:gpu:{}", f64::from(gpus)))
    }

    pub fn features(&self) -> String {
        let labels = self.job.placement.labels.iter().map(|(key, value)| format!("{key}={value}"));
        let choices = self.job.placement.filter.iter().flat_map(|filter| &filter.features);
        let choices: Vec<_> = choices.map(|all| Vec::from_iter(all.iter().cloned()).join("&")).collect();
        Vec::from_iter(labels.chain((!choices.is_empty()).then(|| choices.join("|")))).join("&")
    }

    pub fn licenses(&self) -> String {
        let seats = self.job.placement.licenses.iter().map(|(name, seats)| format!("{name}:{seats}"));
        seats.collect::<Vec<_>>().join(",")
    }

    /// Only while it waits for them.
    pub fn dependencies(&self) -> Option<String> {
        let is_unmet =
            matches!(self.row.waiting, Some(Wait::Dependency { .. })) || self.row.state == State::Held;
        let after = &self.details().filter(|_| is_unmet)?.after;
        let word = |it: &Dependency| match (it.until, it.any) {
            (Some(Until::Alone), _) => "singleton(unfulfilled)".into(),
            (Some(Until::Started), _) => format!("after:{}(unfulfilled)", it.target()),
            (Some(Until::Failed), _) => format!("afternotok:{}(unfulfilled)", it.target()),
            (None, true) => format!("afterany:{}(unfulfilled)", it.target()),
            (None, false) => format!("afterok:{}(unfulfilled)", it.target()),
        };
        Some(after.iter().map(word).collect::<Vec<_>>().join(if after.iter().any(|it| it.or) {
            "?"
        } else {
            ","
        }))
    }

    pub fn eligible(&self) -> Option<Moment> {
        let is_barred = self.row.state == State::Held
            || matches!(self.row.waiting, Some(Wait::Dependency { .. } | Wait::ArrayCap { .. }));
        (!is_barred).then(|| self.job.begin.unwrap_or_default().max(self.job.submitted))
    }

    /// When it has ended, or must end by its limit.
    pub fn end(&self) -> Option<Moment> {
        let from = if self.row.has_run() { Some(self.setting.now) } else { self.row.started };
        self.row.ended.or_else(|| Some(from? + self.time_left()?))
    }

    pub fn time_left(&self) -> Option<Span> {
        Some(self.job.request.time? - Span::seconds(super::figures::seconds(self.row.seconds)))
    }

    /// The status and the signal of its program.
    pub fn exit(&self) -> (i32, i32) {
        match (self.row.cause, self.row.signal, self.row.exit_code) {
            (Some(Cause::OutOfMemory), ..) => (0, 125),
            (_, Some(signal), _) => (0, signal),
            (Some(Cause::Start), _, None) => (1, 0),
            (_, _, code) => (code.unwrap_or(0), 0),
        }
    }

    pub fn stdin(&self) -> String {
        match self.details().map(|it| &it.stdin) {
            Some(Input::File(path)) => self.path(path),
            _ => "/dev/null".into(),
        }
    }

    /// Empty where the server keeps it.
    pub fn output(&self, stream: fn(&ListedDetails) -> &Output) -> String {
        match self.details().map(stream) {
            Some(Output::File(path)) => self.path(path),
            Some(Output::Discard) => "/dev/null".into(),
            Some(Output::Keep) | None => String::new(),
        }
    }

    /// Patterns that are not Slurm's are left as they were written.
    fn path(&self, pattern: &OsText) -> String {
        let naming = FileNaming {
            job: self.raw_id(),
            array: self.task.map(|task| (self.job.id, task)),
            restarts: self.row.restarts,
            name: &self.job.name,
            user: self.details().and_then(|it| it.account.as_ref()).unwrap_or(&self.job.user),
            node: self.row.nodes.first().map_or("%N", |node| node),
            ..FileNaming::default()
        };
        let path = if self.batch().is_some() { naming.expand(pattern) } else { pattern.clone() };
        match self.folder() {
            Some(folder) if !path.0.starts_with(b"/") => format!("{folder}/{}", path.lossy()),
            _ => path.lossy().into(),
        }
    }
}
