//! `sacct`.

mod fields;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use dandori_model::slurm::hosts;
use dandori_model::slurm::listing::{Extra, ListedJob, ListingQuery};
use dandori_model::{OsText, Span, Target};

use self::fields::{FIELDS, Field};
use self::window::Window;
use super::entry::{Entry, entries};
use super::figures::Units;
use super::grid::Grid;
use super::options::Meaning::{Do, Help, Idle, Moot, Refused, Version};
use super::options::{self, Result, Row, items, stop};
use super::{JobState, Setting, Stop};
use crate::getopt::Takes::{MaybeValue, Nothing, Value};
use crate::values;

const USUAL: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,\
    NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,\
    ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,\
    MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,\
    TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Opt {
    Accounts,
    AllUsers,
    Apart,
    Brief,
    Cpus,
    Delimiter,
    Duplicates,
    End,
    Format,
    HelpFormat,
    Jobs,
    LeastTime,
    Long,
    MostTime,
    Names,
    NoConvert,
    NodeCount,
    Nodes,
    NoHeader,
    NoSteps,
    Parsable,
    Parsable2,
    Partitions,
    Qos,
    Reasons,
    Start,
    States,
    Truncate,
    Units,
    Users,
}

const JSON: &str = "use `dandori jobs --all --json`";
const NO_GROUPS: &str = "dandori has no groups; choose by --accounts or --user";

const OPTIONS: &[Row<Opt>] = &[
    ("accounts", 'A', Value, Do(Opt::Accounts)),
    ("allclusters", 'L', Nothing, Moot),
    ("allocations", 'X', Nothing, Do(Opt::NoSteps)),
    ("allusers", 'a', Nothing, Do(Opt::AllUsers)),
    ("array", ' ', Nothing, Do(Opt::Apart)),
    ("associations", 'x', Value, Refused("choose by --accounts or --user")),
    ("batch-script", 'B', Nothing, Refused("use `scontrol write batch_script ID -`")),
    ("brief", 'b', Nothing, Do(Opt::Brief)),
    ("clusters", 'M', Value, Moot),
    ("completion", 'c', Nothing, Idle),
    ("constraints", 'C', Value, Refused("print the field Constraints, and filter that")),
    ("delimiter", ' ', Value, Do(Opt::Delimiter)),
    ("duplicates", 'D', Nothing, Do(Opt::Duplicates)),
    ("endtime", 'E', Value, Do(Opt::End)),
    ("env-vars", ' ', Nothing, Refused("dandori shows no job's environment")),
    ("expand-patterns", ' ', Nothing, Moot),
    ("federation", ' ', Nothing, Moot),
    ("fields", ' ', Value, Do(Opt::Format)),
    ("file", 'f', Value, Refused("`dandori history import` reads logs of jobs")),
    ("flags", 'F', Value, Refused("dandori has one scheduler")),
    ("format", 'o', Value, Do(Opt::Format)),
    ("gid", 'g', Value, Refused(NO_GROUPS)),
    ("group", ' ', Value, Refused(NO_GROUPS)),
    ("help", 'h', Nothing, Help),
    ("helpformat", 'e', Nothing, Do(Opt::HelpFormat)),
    ("jobs", 'j', Value, Do(Opt::Jobs)),
    ("json", ' ', MaybeValue, Refused(JSON)),
    ("local", ' ', Nothing, Moot),
    ("long", 'l', Nothing, Do(Opt::Long)),
    ("name", ' ', Value, Do(Opt::Names)),
    ("ncpus", 'I', Value, Do(Opt::Cpus)),
    ("nnodes", 'i', Value, Do(Opt::NodeCount)),
    ("noconvert", ' ', Nothing, Do(Opt::NoConvert)),
    ("nodelist", 'N', Value, Do(Opt::Nodes)),
    ("noheader", 'n', Nothing, Do(Opt::NoHeader)),
    ("parsable", 'p', Nothing, Do(Opt::Parsable)),
    ("parsable2", 'P', Nothing, Do(Opt::Parsable2)),
    ("partition", 'r', Value, Do(Opt::Partitions)),
    ("qos", 'q', Value, Do(Opt::Qos)),
    ("reason", 'R', Value, Do(Opt::Reasons)),
    ("starttime", 'S', Value, Do(Opt::Start)),
    ("state", 's', Value, Do(Opt::States)),
    ("timelimit-max", 'K', Value, Do(Opt::MostTime)),
    ("timelimit-min", 'k', Value, Do(Opt::LeastTime)),
    ("truncate", 'T', Nothing, Do(Opt::Truncate)),
    ("uid", ' ', Value, Do(Opt::Users)),
    ("units", ' ', Value, Do(Opt::Units)),
    ("usage", ' ', Nothing, Help),
    ("use-local-uid", ' ', Nothing, Moot),
    ("user", 'u', Value, Do(Opt::Users)),
    ("verbose", 'v', Nothing, Idle),
    ("version", 'V', Nothing, Version),
    ("wckeys", 'W', Value, Refused("dandori keeps no such keys; choose by --accounts")),
    ("whole-hetjob", ' ', MaybeValue, Moot),
    ("yaml", ' ', MaybeValue, Refused(JSON)),
];

#[derive(Default)]
pub struct Sacct {
    pub warnings: Vec<String>,
    pub query: ListingQuery,
    window: Window,
    /// What was named as `ID.STEP`, and not as a whole.
    steps: BTreeMap<Target, BTreeSet<String>>,
    nodes: BTreeSet<String>,
    qos: BTreeSet<String>,
    reasons: BTreeSet<String>,
    cpus: Option<RangeInclusive<u64>>,
    node_count: Option<RangeInclusive<u64>>,
    least_time: Option<Span>,
    most_time: Option<Span>,
    fields: Vec<&'static Field>,
    grid: Grid,
    units: Units,
    switches: Vec<Opt>,
}

impl Sacct {
    pub fn read(words: Vec<OsText>, setting: &Setting) -> Result<Self> {
        let line = options::read("sacct [OPTIONS]", OPTIONS, words)?;
        if !line.operands.is_empty() {
            stop!("Unknown arguments:\nsacct: error:  {}", line.operands.join("\nsacct: error:  "));
        }
        let switches = line.options.iter().map(|(option, _)| *option).collect();
        let mut it = Self { warnings: line.warnings, switches, ..Self::default() };
        let stated =
            |wanted| line.options.iter().rfind(|(option, _)| *option == wanted).map(|it| it.1.clone());
        for (option, value) in &line.options {
            it.take(*option, value, setting)?;
        }
        if it.fields.is_empty() {
            it.add_fields(&(setting.variable)("SACCT_FORMAT").unwrap_or(USUAL.into()), true)?;
        }
        let (states, names_jobs) = (std::mem::take(&mut it.window.states), !it.query.ids.is_empty());
        it.window = Window::new([stated(Opt::Start), stated(Opt::End)], states, names_jobs, setting)?;
        it.complete_query();
        Ok(it)
    }

    fn take(&mut self, option: Opt, value: &str, setting: &Setting) -> Result<()> {
        let range = || match values::node_range(value) {
            Some((least, most)) => Ok(Some(least.into()..=most.into())),
            None => Err(Stop::Error(format!("\"{value}\" is not a number, or a range such as 2-4"))),
        };
        let time = || match values::time(value) {
            Some(limit) => Ok(Some(limit.unwrap_or(Span::MAX))),
            None => Err(Stop::Error(format!("Invalid time limit specification: {value}"))),
        };
        match option {
            Opt::Accounts => self.query.projects.extend(items(value)),
            Opt::Brief => self.add_fields(BRIEF, false)?,
            Opt::Cpus => self.cpus = range()?,
            Opt::Delimiter => self.grid.delimiter = Some(value.into()),
            Opt::Format => self.add_fields(value, true)?,
            Opt::HelpFormat => {
                let names = |fields: &[Field]| {
                    fields.iter().map(|it| format!("{:19}", it.header)).collect::<Vec<_>>().join(" ")
                };
                return Err(Stop::Help(FIELDS.chunks(4).map(names).collect::<Vec<_>>().join("\n")));
            }
            Opt::Jobs => options::id_items(value).try_for_each(|id| self.add_id(id))?,
            Opt::LeastTime => self.least_time = time()?,
            Opt::Long => self.add_fields(LONG, false)?,
            Opt::MostTime => self.most_time = time()?,
            Opt::Names => self.query.names.extend(items(value)),
            Opt::NoConvert => self.units = Units::Unconverted,
            Opt::NodeCount => self.node_count = range()?,
            Opt::Nodes => self.nodes.extend(hosts::expand(value)?),
            Opt::NoHeader => self.grid.has_no_header = true,
            Opt::Parsable | Opt::Parsable2 => self.grid.parsable = Some(option == Opt::Parsable),
            Opt::Partitions => self.query.queues.extend(items(value)),
            Opt::Qos => self.qos.extend(items(value)),
            Opt::Reasons => self.reasons.extend(items(&value.to_ascii_lowercase())),
            Opt::States => {
                for name in items(value) {
                    let unknown =
                        || Stop::Verbatim(format!("sacct: fatal: unrecognized job state value '{name}'"));
                    self.window.states.push(JobState::named(&name).ok_or_else(unknown)?);
                }
            }
            Opt::Units => match Units::named(value) {
                Some(units) => self.units = units,
                None => stop!("Invalid unit type '{value}'. Possible options are 'KMGTP'"),
            },
            Opt::Users => options::add_users(&mut self.query, value, setting),
            Opt::AllUsers | Opt::Apart | Opt::Duplicates | Opt::NoSteps | Opt::Truncate => {}
            Opt::Start | Opt::End => {}
        }
        Ok(())
    }

    fn add_fields(&mut self, format: &str, warns: bool) -> Result<()> {
        let fields = self.grid.choose(format, FIELDS, |field| (field.header, field.width))?;
        if warns && fields.len() < FIELDS.len() {
            let empty = fields.iter().filter(|field| !field.is_measured());
            self.warnings.extend(
                empty.map(|it| format!("{} is not recorded by dandori, and is left empty", it.header)),
            );
        }
        self.fields.extend(fields);
        Ok(())
    }

    fn add_id(&mut self, text: &str) -> Result<()> {
        let (id, step) = text.split_once('.').map_or((text, None), |(id, step)| (id, Some(step)));
        let is_step = |step| {
            ["batch", "extern", "interactive"].contains(&step) || values::number::<u32>(step).is_some()
        };
        let before = self.query.ids.len();
        if !step.is_none_or(is_step) || options::add_targets(&mut self.query.ids, id).is_none() {
            return Err(Stop::Verbatim(format!("sacct: fatal: Bad job/step specified: {text}")));
        }
        for &target in &self.query.ids[before..] {
            self.steps.entry(target).or_default().insert(step.unwrap_or_default().into());
        }
        Ok(())
    }

    fn complete_query(&mut self) {
        self.steps.retain(|_, steps| !steps.contains(""));
        let has = |switch| self.switches.contains(&switch);
        let (is_everyones, shows_steps, has_duplicates) =
            (has(Opt::AllUsers), !has(Opt::NoSteps), has(Opt::Duplicates));
        let query = &mut self.query;
        if is_everyones {
            (query.users, query.mine) = (BTreeSet::new(), false);
        } else if query.users.is_empty() && query.ids.is_empty() {
            query.mine = true;
        }
        (query.ended_since, query.submitted_by) = (Some(self.window.start), self.window.end);
        // A job that was pending or running in the period may be anything by now.
        if self.window.states.iter().all(|state| state.ours.iter().all(|ours| ours.is_finished())) {
            query.states.extend(self.window.states.iter().flat_map(|state| state.ours));
        }
        query.wants.extend(self.fields.iter().flat_map(|field| field.needs));
        query.wants.extend((shows_steps || !self.qos.is_empty()).then_some(Extra::Details));
        query.wants.extend((!self.reasons.is_empty()).then_some(Extra::Reasons));
        query.wants.extend(has_duplicates.then_some(Extra::EarlierAttempts));
    }

    /// Leaves of the server's answer what falls into the period.
    pub fn narrow(&self, jobs: &mut [ListedJob], setting: &Setting) {
        for job in jobs {
            let mut rows = std::mem::take(&mut job.rows);
            rows.retain(|row| self.window.holds(job, row));
            if self.switches.contains(&Opt::Truncate) {
                rows.iter_mut().for_each(|row| self.window.clip(row, setting.now));
            }
            job.rows = rows;
        }
    }

    pub fn lines<'a>(
        &'a self,
        jobs: &'a [ListedJob],
        setting: &'a Setting,
    ) -> impl Iterator<Item = String> + 'a {
        let (apart, shows_steps) =
            (self.switches.contains(&Opt::Apart), !self.switches.contains(&Opt::NoSteps));
        let entries = entries(jobs, setting, self.units).filter(|entry| self.shows(entry));
        let body = entries.flat_map(move |entry| entry.spread(apart)).flat_map(move |entry| {
            let line = |is_step: bool| {
                let cells =
                    self.fields.iter().map(|field| if is_step { field.of_step } else { field.of_job });
                self.grid.line(cells.map(|cell| cell.map(|cell| cell(&entry)).unwrap_or_default()))
            };
            let names =
                [Target { job: entry.job.id, task: entry.task }, entry.job.id.into(), entry.raw_id().into()];
            let only = names.iter().find_map(|name| self.steps.get(name));
            let has_step = shows_steps
                && entry.row.has_run()
                && only.is_none_or(|it| it.contains(fields::step_name(&entry)));
            only.is_none().then(|| line(false)).into_iter().chain(has_step.then(|| line(true)))
        });
        self.grid.header().into_iter().chain(body)
    }

    fn shows(&self, entry: &Entry) -> bool {
        let limit = entry.job.request.time.unwrap_or(Span::MAX);
        (self.nodes.is_empty() || entry.row.nodes.iter().any(|node| self.nodes.contains(node)))
            && (self.qos.is_empty() || self.qos.contains(entry.qos()))
            && (self.reasons.is_empty()
                || self.reasons.contains(&fields::accounted_reason(entry).to_ascii_lowercase()))
            && self.cpus.as_ref().is_none_or(|range| range.contains(&entry.cpus()))
            && self.node_count.as_ref().is_none_or(|range| range.contains(&entry.nodes()))
            && self.least_time.is_none_or(|least| limit >= least)
            && self.most_time.or(self.least_time).is_none_or(|most| limit <= most)
    }
}
