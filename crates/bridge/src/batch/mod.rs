//! The outlet to Slurm, Grid Engine and PBS.
//!
//! Each job that it submits runs the agent of [`crate::allocation`] in a folder of its own: for one run, or as a
//! pilot for many. Starts and ends are read there. The system is asked only about a job that waits or is silent.

mod binary;
mod clerks;
mod clock;
mod commands;
mod endings;
mod inquiry;
mod job;
mod mail;
mod needs;
mod pilots;
mod recovery;
mod reports;
mod submitting;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dandori_agent::inbox::{self, Inbox, detach};
use dandori_agent::protocol::{Outcome, Site};
use dandori_agent::spool::{Spool, make_private_folder};
use dandori_agent::wall_clock;
use dandori_batch::{Batch, Error};
use dandori_model::bridge::{Cluster, Queued};
use dandori_model::wire::{Begun, Ending};
use dandori_model::{JobId, Moment, RunId, Size, Span};

use self::clerks::{Answer, Clerks, Errand};
use self::inquiry::Inquiry;
use self::job::{Job, Name, Stage};
use self::mail::{Handle, Letter};
use self::pilots::{Pilots, Terms};
use self::submitting::Outbox;
use crate::allocation::watch::Watch;
use crate::outlet::{News, Outlet, Reporter, Run, Settings, Setup};

const PILOTS: u32 = 4;
const PILOT_IDLE: Span = Span::seconds(20);
const POLL: Span = Span::seconds(5);
/// Between looks at the cluster's machines, and for files that are left over.
const SURVEY: Duration = Duration::from_secs(600);

/// The outlet's thread. Each of the other files adds one of its duties.
struct Desk {
    settings: Settings,
    poll: Duration,
    folder: PathBuf,
    binary: PathBuf,
    mark: String,
    site: Site,
    reporter: Reporter,
    clerks: Clerks,
    watch: Watch,
    cluster: Option<Cluster>,
    /// `None` while a clerk is at it.
    survey_at: Option<Instant>,
    runs: HashMap<RunId, Carried>,
    /// Those that have a folder.
    jobs: BTreeMap<Name, Job>,
    pilots: Pilots,
    outbox: Outbox,
    inquiry: Inquiry,
    /// The job whose folder was last found fit, and when.
    checked: Option<(JobId, Instant)>,
}

/// A run, until it is forgotten.
struct Carried {
    run: Run,
    /// The job that it was given to, or that it waits to be submitted as.
    place: Option<Name>,
    progress: Progress,
    /// What was last told of its waiting.
    queued: Option<Queued>,
    /// For a run whose keeper will not tell.
    peak_memory: Size,
    /// It has left some in its job's spool.
    has_files: bool,
}

enum Progress {
    Waiting,
    Begun(Moment),
    /// It has ended because its job is ending.
    Cut(Box<Outcome>),
    Told,
}

impl Carried {
    fn new(run: Run) -> Self {
        let (progress, peak_memory) = (Progress::Waiting, Size::ZERO);
        Self { run, place: None, progress, queued: None, peak_memory, has_files: false }
    }
}

fn of_system(settings: &Settings) -> dandori_batch::Settings {
    dandori_batch::Settings {
        queue: settings.partition.clone(),
        extra: settings.submit_arguments.clone(),
        ..dandori_batch::Settings::new(settings.system)
    }
}

/// For a new bridge, so that a mistake in its settings leaves no node behind on the server.
pub fn check(settings: &Settings) -> Result<(), Error> {
    let batch = Batch::open(of_system(settings))?;
    batch.describe().and_then(|_| batch.check_arguments())
}

/// It fails if the system cannot be used, unless there may be results to bring back all the same.
pub fn open(setup: Setup, reporter: Reporter) -> Result<Box<dyn Outlet>> {
    let Setup { settings, folder, mark, site, resumed } = setup;
    let system = of_system(&settings);
    let batch = resumed.is_empty().then(|| Batch::open(system.clone())).transpose()?;
    batch.iter().try_for_each(Batch::check_arguments)?;
    let (now, (inbox, post)) = (Instant::now(), inbox::open()?);
    let terms = Terms {
        most: settings.pilots.unwrap_or(PILOTS).min(settings.max_jobs.unwrap_or(u32::MAX)) as usize,
        idle: settings.pilot_idle.unwrap_or(PILOT_IDLE).into(),
        ..Terms::default()
    };
    let poll = settings.poll.unwrap_or(POLL).into();
    let mut desk = Desk {
        binary: binary::path_in(&folder.join("bin")).context("cannot read this program's own file")?,
        clerks: Clerks::start(system, batch, &post).context("cannot start a thread")?,
        pilots: Pilots::new(terms, wall_clock().as_micros().unsigned_abs()),
        watch: Watch::new(),
        cluster: None,
        survey_at: Some(now),
        runs: HashMap::new(),
        jobs: BTreeMap::new(),
        outbox: Outbox::new(now),
        inquiry: Inquiry::new(now),
        checked: None,
        settings,
        poll,
        folder,
        mark,
        site,
        reporter,
    };
    let jobs = desk.jobs_folder();
    make_private_folder(&jobs).with_context(|| format!("cannot make {}", jobs.display()))?;
    desk.recover(now, resumed)?;
    // So that the first job need not wait for it. A submission tries again, and tells of a failure.
    binary::provide(&desk.binary).ok();
    detach("outlet", move || desk.work(&inbox)).context("cannot start a thread")?;
    Ok(Box::new(Handle(post)))
}

impl Desk {
    fn work(mut self, inbox: &Inbox<Letter>) {
        loop {
            let now = Instant::now();
            self.read_folders(now);
            self.follow_policy(now);
            self.write_orders();
            self.submit_next(now);
            self.inquire(now);
            self.clear_up(now);
            let looks = self.jobs.values().filter(|job| job.is_live()).map(|job| job.pace.next);
            let timers = [self.survey_at, self.pilots.deadline(), self.submit_at(), self.inquire_at()];
            let deadline = looks.chain(timers.into_iter().flatten()).min().unwrap_or(now + SURVEY);
            for letter in mail::wait(inbox, self.watch.signal(), deadline) {
                let now = Instant::now();
                match letter {
                    Letter::Command(command) => self.obey(now, *command),
                    Letter::Answer(Answer::Submitted(name, answer)) => self.submitted(now, name, answer),
                    Letter::Answer(Answer::Cancelled(names, answer)) => self.cancelled(now, names, answer),
                    Letter::Answer(Answer::Described(answer)) => self.described(now, answer),
                    Letter::Answer(Answer::Found(findings)) => self.found(now, findings),
                    Letter::Farewell => return self.write_orders(),
                }
            }
        }
    }

    fn jobs_folder(&self) -> PathBuf {
        self.folder.join("jobs")
    }

    /// What cannot be written now is tried again at the job's next look.
    fn write_orders(&mut self) {
        self.jobs.values_mut().filter(|job| job.is_live()).for_each(|job| _ = job.orders.flush());
    }

    fn clear_up(&mut self, now: Instant) {
        let is_done = |job: &Job| job.stage == Stage::Over && job.runs.is_empty() && !job.is_with_clerk;
        self.jobs.extract_if(.., |_, job| is_done(job)).for_each(|(_, job)| job.folder.remove());
        if self.survey_at.take_if(|at| *at <= now).is_some() {
            self.clerks.send(Errand::Describe);
            self.folders().into_iter().flatten().filter(|it| it.is_discarded()).for_each(|it| it.remove());
            let is_used = |path: &std::path::Path| {
                path == self.binary || self.jobs.values().any(|job| job.charter.binary.as_path() == path)
            };
            binary::remove_others(&self.folder.join("bin"), is_used);
        }
    }

    /// Once the cluster is known, a failure to describe it again changes nothing.
    fn described(&mut self, now: Instant, answer: Result<Cluster, Error>) {
        match answer {
            Ok(cluster) => {
                self.pilots.terms.machines.clone_from(&cluster.machines);
                self.pilots.terms.longest_lease = needs::longest_pilot_lease(&cluster);
                self.reporter.tell(News::Cluster(cluster.clone()));
                self.reporter.tell(News::Trouble(None));
                self.cluster = Some(cluster);
            }
            Err(error) if self.cluster.is_none() => self.reporter.tell(News::Trouble(Some(error.0))),
            Err(error) => log::warn!("{error}"),
        }
        self.survey_at = Some(now + if self.cluster.is_some() { SURVEY } else { self.poll * 2 });
    }

    fn tell_queued(&mut self, run: RunId, id: Option<String>, reason: Option<String>) {
        let Some(carried) = self.runs.get_mut(&run).filter(|it| !matches!(it.progress, Progress::Told))
        else {
            return;
        };
        let queued = Queued { run, id, reason };
        if carried.queued.replace(queued.clone()).as_ref() != Some(&queued) {
            self.reporter.tell(News::Queued(queued));
        }
    }

    /// Every run is told of once.
    fn conclude(&mut self, run: RunId, news: News) {
        let progress = self.runs.get_mut(&run).map(|it| std::mem::replace(&mut it.progress, Progress::Told));
        if progress.is_some_and(|before| !matches!(before, Progress::Told)) {
            self.reporter.tell(news);
        }
    }

    fn give_back(&mut self, run: RunId) {
        self.conclude(run, News::Returned(run));
    }

    fn fail_unstarted(&mut self, run: RunId, ending: Ending) {
        let Some(carried) = self.runs.get(&run) else { return };
        let begun = Begun { run, job: carried.run.assignment.job, at: wall_clock() };
        self.conclude(run, News::Ended(Outcome::unstarted(begun, ending), Spool::at(self.jobs_folder())));
    }
}
