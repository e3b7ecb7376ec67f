//! `squeue`.

mod fields;

use std::collections::BTreeSet;
use std::time::Duration;

use dandori_model::OsText;
use dandori_model::slurm::listing::{Extra, ListedJob, ListingQuery};
use dandori_model::slurm::{CLUSTER, hosts};

use self::fields::{FIELDS, Value};
use super::entry::{Entry, entries};
use super::figures::Units;
use super::layout::{self, Layout, SortKey};
use super::options::Meaning::{Do, Help, Idle, Moot, Refused, Version};
use super::options::{self, Result, Row, items, stop};
use super::{JobState, MIN_JOB_AGE, Setting};
use crate::getopt::Takes::{self, MaybeValue, Nothing};

const USUAL: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
const STARTS: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
const STATES_ONLY: &str = "%.18i %.2t";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Opt {
    Accounts,
    Apart,
    Clusters,
    Iterate,
    Jobs,
    Letters,
    Licenses,
    Long,
    Me,
    Names,
    NamedFields,
    NoConvert,
    Nodes,
    NoHeader,
    OnlyState,
    Partitions,
    Qos,
    Reservation,
    Sort,
    Start,
    States,
    Users,
}

const JSON: &str = "use `dandori jobs --everyone --json`";

const OPTIONS: &[Row<Opt>] = &[
    ("accounts", 'A', Takes::Value, Do(Opt::Accounts)),
    ("all", 'a', Nothing, Moot),
    ("array", 'r', Nothing, Do(Opt::Apart)),
    ("array-unique", ' ', Nothing, Moot),
    ("clusters", 'M', Takes::Value, Do(Opt::Clusters)),
    ("expand-patterns", ' ', Nothing, Moot),
    ("federation", ' ', Nothing, Moot),
    ("format", 'o', Takes::Value, Do(Opt::Letters)),
    ("Format", 'O', Takes::Value, Do(Opt::NamedFields)),
    ("help", ' ', Nothing, Help),
    ("hide", ' ', Nothing, Moot),
    ("iterate", 'i', Takes::Value, Do(Opt::Iterate)),
    ("jobs", 'j', MaybeValue, Do(Opt::Jobs)),
    ("json", ' ', MaybeValue, Refused(JSON)),
    ("licenses", 'L', Takes::Value, Do(Opt::Licenses)),
    ("local", ' ', Nothing, Moot),
    ("long", 'l', Nothing, Do(Opt::Long)),
    ("me", ' ', Nothing, Do(Opt::Me)),
    ("names", 'n', Takes::Value, Do(Opt::Names)),
    ("noconvert", ' ', Nothing, Do(Opt::NoConvert)),
    ("nodelist", 'w', Takes::Value, Do(Opt::Nodes)),
    ("nodes", ' ', Takes::Value, Do(Opt::Nodes)),
    ("noheader", 'h', Nothing, Do(Opt::NoHeader)),
    ("only-job-state", ' ', Nothing, Do(Opt::OnlyState)),
    ("partitions", 'p', Takes::Value, Do(Opt::Partitions)),
    ("priority", 'P', Nothing, Moot),
    ("qos", 'q', Takes::Value, Do(Opt::Qos)),
    ("reservation", 'R', Takes::Value, Do(Opt::Reservation)),
    ("sibling", ' ', Nothing, Moot),
    ("sort", 'S', Takes::Value, Do(Opt::Sort)),
    ("start", ' ', Nothing, Do(Opt::Start)),
    ("states", 't', Takes::Value, Do(Opt::States)),
    ("steps", 's', MaybeValue, Refused("dandori keeps no list of a job's steps")),
    ("usage", ' ', Nothing, Help),
    ("users", 'u', Takes::Value, Do(Opt::Users)),
    ("verbose", 'v', Nothing, Idle),
    ("version", 'V', Nothing, Version),
    ("yaml", ' ', MaybeValue, Refused(JSON)),
];

const VARIABLES: &[(&str, Opt)] = &[
    ("SQUEUE_ACCOUNT", Opt::Accounts),
    ("SQUEUE_ARRAY", Opt::Apart),
    ("SQUEUE_FORMAT2", Opt::NamedFields),
    ("SQUEUE_FORMAT", Opt::Letters),
    ("SQUEUE_LICENSES", Opt::Licenses),
    ("SQUEUE_NAMES", Opt::Names),
    ("SQUEUE_PARTITION", Opt::Partitions),
    ("SQUEUE_QOS", Opt::Qos),
    ("SQUEUE_SORT", Opt::Sort),
    ("SQUEUE_STATES", Opt::States),
    ("SQUEUE_USERS", Opt::Users),
];

pub struct Squeue {
    pub warnings: Vec<String>,
    /// It prints again and again, with this pause.
    pub period: Option<Duration>,
    pub nodes: BTreeSet<String>,
    query: ListingQuery,
    states: Vec<JobState>,
    qos: BTreeSet<String>,
    licenses: BTreeSet<String>,
    reservation: Option<String>,
    layout: Layout<Value>,
    order: Vec<SortKey<Value>>,
    units: Units,
    switches: Vec<Opt>,
}

impl Squeue {
    pub fn read(words: Vec<OsText>, setting: &Setting) -> Result<Self> {
        let mut line = options::read("squeue [OPTIONS]", OPTIONS, words)?;
        options::from_variables(&mut line, setting, VARIABLES);
        let switches: Vec<_> = line.options.iter().map(|(option, _)| *option).collect();
        let is_start = switches.contains(&Opt::Start);
        let mut it = Self {
            warnings: line.warnings,
            period: None,
            nodes: BTreeSet::new(),
            query: ListingQuery::default(),
            states: Vec::from_iter(is_start.then_some(JobState::PENDING)),
            qos: BTreeSet::new(),
            licenses: BTreeSet::new(),
            reservation: None,
            layout: Layout::of_letters(USUAL, FIELDS)?,
            order: layout::sort_keys(if is_start { "S" } else { "P,t,-p" }, FIELDS)?,
            units: Units::Exact,
            switches,
        };
        let mut operands = line.operands.into_iter();
        let mut is_stated = false;
        for (option, value) in line.options {
            // A variable's format comes first, so these go before it. `-o` goes before them.
            let preset = match option {
                Opt::Long => Some(LONG),
                Opt::Start => Some(STARTS),
                Opt::OnlyState => Some(STATES_ONLY),
                _ => None,
            };
            if let Some(preset) = preset.filter(|_| !is_stated) {
                it.layout = Layout::of_letters(preset, FIELDS)?;
            }
            let is_variable = |name| (setting.variable)(name).is_some_and(|format| format == value);
            is_stated |= matches!(option, Opt::Letters | Opt::NamedFields)
                && !["SQUEUE_FORMAT", "SQUEUE_FORMAT2"].into_iter().any(is_variable);
            let takes_operand = option == Opt::Jobs && value.is_empty();
            it.take(
                option,
                &if takes_operand { operands.next().unwrap_or_default() } else { value },
                setting,
            )?;
        }
        if let Some(word) = operands.next() {
            stop!("Unrecognized option: {word}");
        }
        let fields =
            it.layout.columns.iter().map(|column| column.field).chain(it.order.iter().map(|key| key.0));
        it.query.wants.extend(fields.flat_map(|field| field.value.needs()));
        it.query.wants.extend((!it.qos.is_empty()).then_some(Extra::Details));
        it.query.states.extend(it.states.iter().flat_map(|state| state.ours));
        Ok(it)
    }

    fn take(&mut self, option: Opt, value: &str, setting: &Setting) -> Result<()> {
        match option {
            Opt::Accounts => self.query.projects = items(value).collect(),
            Opt::Iterate => self.period = Some(options::period(value)?),
            Opt::Jobs => {
                for id in options::id_items(value) {
                    if options::add_targets(&mut self.query.ids, id).is_none() {
                        stop!("Invalid job id: {id}");
                    }
                }
            }
            Opt::Letters => self.layout = Layout::of_letters(value, FIELDS)?,
            Opt::Licenses => self.licenses = items(value).collect(),
            Opt::Me => self.query.mine = true,
            Opt::Names => self.query.names = items(value).collect(),
            Opt::NamedFields => self.layout = Layout::of_names(value, FIELDS)?,
            Opt::NoConvert => self.units = Units::Unconverted,
            Opt::Nodes => self.nodes = hosts::expand(value)?.into_iter().collect(),
            Opt::Partitions => self.query.queues = items(value).collect(),
            Opt::Qos => self.qos = items(value).collect(),
            Opt::Reservation => self.reservation = Some(value.into()),
            Opt::Sort => self.order = layout::sort_keys(value, FIELDS)?,
            Opt::States => self.states = states(value)?,
            Opt::Users => options::add_users(&mut self.query, value, setting),
            Opt::Apart | Opt::Clusters | Opt::Long | Opt::NoHeader | Opt::OnlyState | Opt::Start => {}
        }
        Ok(())
    }

    pub fn query(&self, setting: &Setting) -> ListingQuery {
        let reaches_back = self.query.states.iter().any(|state| state.is_finished());
        ListingQuery { ended_since: reaches_back.then(|| setting.now - MIN_JOB_AGE), ..self.query.clone() }
    }

    pub fn lines<'a>(
        &'a self,
        jobs: &'a [ListedJob],
        setting: &'a Setting,
    ) -> impl Iterator<Item = String> + 'a {
        let has = |switch| self.switches.contains(&switch);
        let heading = [
            has(Opt::Clusters).then(|| format!("CLUSTER: {CLUSTER}")),
            (has(Opt::Long) || has(Opt::Iterate)).then(|| setting.date_line()),
            Some(self.layout.header()),
        ];
        let mut entries: Vec<_> = entries(jobs, setting, self.units).filter(|it| self.shows(it)).collect();
        layout::sort(&mut entries, &self.order, fields::rank);
        let (has_heading, apart) = (!has(Opt::NoHeader), has(Opt::Apart));
        let line = |entry: Entry| self.layout.line(|field| (field.value.text(&entry), fields::spills(field)));
        let body = entries.into_iter().flat_map(move |entry| entry.spread(apart)).map(line);
        heading.into_iter().flatten().filter(move |_| has_heading).chain(body)
    }

    fn shows(&self, entry: &Entry) -> bool {
        let placement = &entry.job.placement;
        (self.states.is_empty() || self.states.contains(&JobState::of(entry.row)))
            && (self.nodes.is_empty() || entry.row.nodes.iter().any(|node| self.nodes.contains(node)))
            && (self.qos.is_empty() || self.qos.contains(entry.qos()))
            && (self.licenses.is_empty() || placement.licenses.keys().any(|it| self.licenses.contains(it)))
            && (self.reservation.is_none() || self.reservation == placement.reservation)
    }
}

fn states(list: &str) -> Result<Vec<JobState>> {
    if list.eq_ignore_ascii_case("all") {
        return Ok(JobState::ALL.into());
    }
    let named = |name: String| match JobState::named(&name) {
        Some(state) => Ok(state),
        None => {
            let valid = JobState::ALL.map(|state| state.name).join(",");
            stop!("Invalid job state specified: {name}\nsqueue: error: Valid job states include: {valid}\n")
        }
    };
    items(list).map(named).collect()
}
