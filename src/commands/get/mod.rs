//! `get`.

mod transfer;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand, ValueHint};
use dandori_client::Shelf;
use dandori_files::{Destination, Link, Numbers, Patterns, Route, ServerFiles};
use dandori_model::files::{Collected, EntryKind, Manifest, Staging};
use dandori_model::{Job, JobId, OsText, Size, State, Submission, Target, TaskCounts, counted};
use serde::Serialize;
pub use transfer::Transfer;

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{self, Format, note, warn, words};

/// Different notes that are shown.
const SHOWN_NOTES: usize = 20;

#[derive(Subcommand)]
pub enum Command {
    /// Fetch the files that --collect brought back from a job
    ///
    /// Each replaces any file of its name, whole or not at all. The tasks of an array each get a folder,
    /// like 12_3. The server keeps the files until the job is purged.
    #[command(after_help = examples![
        "dandori get 12",
        "dandori get 12 --to results --merge   # an array whose tasks name their files differently",
        "dandori get 12_3 --to third",
    ])]
    Get(Get),
}

#[derive(Args)]
pub struct Get {
    /// A job, like 12, or a task, like 12_3
    #[arg(value_name = "ID")]
    target: Target,
    /// The folder to put them in, which is made if it is missing
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    to: PathBuf,
    /// Put all tasks' files in that one folder. A task whose names are taken still gets its own
    #[arg(long)]
    merge: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Fetched {
    files: Vec<FetchedFile>,
    size: Size,
    notes: Vec<Note>,
    /// How many tasks had results, though perhaps empty ones.
    tasks: u64,
}

#[derive(Serialize)]
struct FetchedFile {
    task: Option<u32>,
    path: OsText,
    size: Size,
}

#[derive(Serialize)]
struct Note {
    task: Option<u32>,
    text: String,
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        let Self::Get(Get { target, to, merge, format }) = self;
        let connection = Connection::open()?;
        let link = Transfer::new(&connection);
        let job = link.persist(|client| client.job(target))?.job;
        let fetched = fetch(&link, &job, &to, merge)?;
        drop(link);
        if fetched.tasks == 0 {
            bail!("{}", why_nothing(&job));
        }
        fetched.tell(&job, &to);
        if format.json {
            output::print_json(&fetched)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What `run` does once its job has ended.
pub fn after_run(connection: &Connection, submission: &Submission, id: JobId) -> Result<()> {
    if !submission.launch.staging.as_ref().is_some_and(Staging::collects) {
        return Ok(());
    }
    let (link, folder) = (Transfer::new(connection), submission.launch.folder.as_path());
    let to = if std::env::current_dir().is_ok_and(|here| here == folder) { Path::new(".") } else { folder };
    let outcome = link.persist(|client| client.job(id.into())).map_err(Into::into).and_then(|found| {
        let fetched = fetch(&link, &found.job, to, false)?;
        if fetched.tasks > 0 {
            fetched.tell(&found.job, to);
        }
        Ok(())
    });
    outcome.map_err(|error: anyhow::Error| anyhow::anyhow!("{error:#}. `dandori get {id}` tries again"))
}

fn fetch(link: &Transfer<'_>, job: &Job, to: &Path, merge: bool) -> Result<Fetched> {
    let (target, mut fetched) = (words::target_of(job), Fetched::default());
    let (mut top, mut taken, mut from) = (None, Taken::default(), Some(0));
    while let Some(first) = from {
        let page = link.persist(|client| client.results(target, first))?;
        let collect = match page.staging {
            Some(staging) if staging.collects() => staging.collect,
            Some(_) => bail!("job {} was given no --collect, so its scratch folder was not kept", job.id),
            None => bail!("job {} was not staged: its files are in the folder in which it ran", job.id),
        };
        for Collected { task, line, manifest, inline } in page.results {
            let source = Target { job: job.id, task: job.is_array.then_some(task) };
            let files = ServerFiles { link, shelf: Shelf::Job(job.id), manifest };
            let delivery =
                files.delivery(inline).with_context(|| format!("cannot fetch the files of {source}"))?;
            let manifest = delivery.manifest();
            let collect = Numbers { job: Some(job.id), task: Some(task), attempt: None }.fill(&collect);
            if let Some(path) = Patterns::new(&collect, line.as_ref())?.stranger(manifest) {
                bail!(
                    "the files of {source} include {path:?}, which --collect did not ask for; none of them was written"
                );
            }
            fetched.tasks += 1;
            fetched
                .notes
                .extend(manifest.notes.iter().map(|text| Note { task: source.task, text: text.clone() }));
            if manifest.entries.is_empty() {
                continue;
            }
            let top: &Destination = match &top {
                Some(top) => top,
                None => top.insert(Destination::folder(to)?),
            };
            let is_apart = words::is_whole_array(job) && !(merge && taken.claim(job.id, manifest));
            if is_apart && merge {
                let text =
                    "names that another task has used are kept apart, in a folder named after the task"
                        .into();
                fetched.notes.push(Note { task: source.task, text });
            }
            let own = is_apart.then(|| top.subfolder(&source.to_string())).transpose()?;
            let destination = own.as_ref().unwrap_or(top);
            delivery.unpack(Route::direct(&files), destination)?;
            fetched.add(source.task, destination.path(), manifest);
        }
        from = page.next;
    }
    Ok(fetched)
}

/// The paths that tasks have used in a folder that they share, each with whether it is a folder.
#[derive(Default)]
struct Taken(HashMap<OsText, bool>);

impl Taken {
    /// Takes all of a task's paths, or none.
    fn claim(&mut self, job: JobId, manifest: &Manifest) -> bool {
        let paths = manifest.entries.iter().map(|entry| (&entry.path, entry.kind == EntryKind::Folder));
        let is_a_tasks_folder =
            |path: &OsText| path.lossy().parse::<Target>().is_ok_and(|it| it.job == job && it.task.is_some());
        let is_free = |(path, is_folder): (&OsText, bool)| {
            self.0.get(path).is_none_or(|&was_folder| was_folder && is_folder) && !is_a_tasks_folder(path)
        };
        let are_free = paths.clone().all(is_free);
        if are_free {
            self.0.extend(paths.map(|(path, is_folder)| (path.clone(), is_folder)));
        }
        are_free
    }
}

fn why_nothing(job: &Job) -> String {
    let target = words::target_of(job);
    let subject = words::targets(&[target]);
    match job.state {
        State::Succeeded | State::Failed | State::Cancelled => {
            let reason = words::safe(job.verdict.reason.as_deref().unwrap_or_default());
            format!("no files have come back from {subject}, which {}. {reason}", words::is(job.state))
                .trim_end()
                .into()
        }
        state => format!(
            "{subject} is {state}, and its files come back when it ends; `dandori wait {target}` waits for that"
        ),
    }
}

impl Fetched {
    fn add(&mut self, task: Option<u32>, folder: &Path, manifest: &Manifest) {
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        let files = manifest.entries.iter().filter(|entry| entry.kind != EntryKind::Folder);
        self.files.extend(files.map(|entry| FetchedFile {
            task,
            path: folder.join(entry.path.as_path()).into(),
            size: entry.size(),
        }));
        self.size = self.size + manifest.size();
    }

    /// The tasks that gave nothing. Some may have ended, and been fetched, since `tasks` were counted.
    fn others(&self, tasks: &TaskCounts) -> String {
        let ended = tasks.finished().saturating_sub(self.tasks);
        let unfinished = tasks.total().saturating_sub(self.tasks + ended);
        let kinds = [(unfinished, "unfinished"), (ended, "ended without files")];
        let present = kinds.iter().filter(|(count, _)| *count > 0);
        present.map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(", ")
    }

    fn tell(&self, job: &Job, to: &Path) {
        let mut notes = BTreeMap::<_, Vec<_>>::new();
        for Note { task, text } in &self.notes {
            notes.entry(text).or_default().push(Target { job: job.id, task: *task });
        }
        for (text, targets) in notes.iter().take(SHOWN_NOTES) {
            warn(format!("{}: {}", words::targets(targets), words::safe(text)));
        }
        if notes.len() > SHOWN_NOTES {
            warn(format!("{} more; `dandori get {} --json` lists them", notes.len() - SHOWN_NOTES, job.id));
        }
        let place =
            if to == Path::new(".") { "this folder".into() } else { words::quoted(&to.to_owned().into()) };
        let what = format!("{} ({})", counted(self.files.len() as u64, "file"), self.size);
        match job.tasks.total() {
            _ if !words::is_whole_array(job) => note!("Fetched {what} to {place}."),
            total if total == self.tasks => note!("Fetched {what} of {} to {place}.", counted(total, "task")),
            total => note!(
                "Fetched {what} of {} of the {total} tasks to {place}; nothing has come back from the others ({}).",
                self.tasks,
                self.others(&job.tasks)
            ),
        }
    }
}
