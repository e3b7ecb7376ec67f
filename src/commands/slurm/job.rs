//! Makes a submission of the options of `sbatch` or `srun`, and hands it in.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dandori_client::{Client, Error};
use dandori_model::notices::NotifyOn;
use dandori_model::{JobDetail, OsText, Program, Size, Submission, limits};
use dandori_slurm::job::{Hosts, Job};
use dandori_slurm::{Fault, values};
use jiff::ZonedDateTime;

use super::Frame;
use crate::connection::Connection;
use crate::output::note;
use crate::submission::{self, environment, read_up_to};

/// What `--export=NONE` leaves, as a login would set them.
const LOGIN: [&str; 5] = ["HOME", "LANG", "LOGNAME", "SHELL", "USER"];
const LOGIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Each is a request.
const MOST_LAYOUTS: usize = 16;

type Variables = Vec<(OsString, OsString)>;

/// Streams for which no file was named are kept by the server.
pub fn submission(job: &mut Job, program: Program) -> Result<Submission> {
    let folder = folder(job)?;
    let (inherited, stated) = variables(job)?;
    let environment = environment::for_job(inherited, job.folder.is_some().then_some(&folder), stated);
    let mut submission = submission::plain(program, folder, environment)?;
    fill(job, &mut submission)?;
    submission.check().map_err(|invalid| rejection(&invalid.0))?;
    if !submission::is_deferred(&submission) {
        submission::check_folder(submission.launch.folder.as_path())?;
    }
    Ok(submission)
}

fn folder(job: &Job) -> Result<PathBuf> {
    let folder =
        job.folder.as_ref().map_or_else(std::env::current_dir, |it| std::path::absolute(it.as_path()));
    folder.context("cannot tell which folder this is; change to one that exists")
}

/// [`Job::fill`], with what it cannot find out by itself.
pub fn fill(job: &mut Job, submission: &mut Submission) -> Result<()> {
    read_hosts(job)?;
    job.fill(submission, ZonedDateTime::now)?;
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let batch = submission.launch.slurm.get_or_insert_default();
    batch.submit_line = words.join(" ");
    batch.submit_line.truncate(batch.submit_line.floor_char_boundary(limits::HISTORY_TEXT.as_usize()));
    batch.submit_host = crate::host::name();
    batch.submit_folder =
        std::env::current_dir().map_or_else(|_| submission.launch.folder.clone(), Into::into);
    Ok(())
}

pub fn read_hosts(job: &mut Job) -> Result<()> {
    for hosts in [&mut job.node_list, &mut job.excluded].into_iter().flatten() {
        if let Hosts::File(path) = hosts {
            let list = read(path, "a list of nodes")?;
            let names = Hosts::named(&String::from_utf8_lossy(&list));
            *hosts =
                names.with_context(|| format!("{path:?} is no list of nodes; write a name on each line"))?;
        }
    }
    Ok(())
}

fn read(path: &OsText, what: &str) -> Result<Vec<u8>> {
    let bytes = File::open(path.as_path()).and_then(|file| read_up_to(file, limits::ENVIRONMENT));
    let bytes = bytes.with_context(|| format!("cannot read {path:?} as {what}"))?;
    anyhow::ensure!(Size::of(&bytes) <= limits::ENVIRONMENT, "{what} is at most {}", limits::ENVIRONMENT);
    Ok(bytes)
}

/// Those that the job inherits, and those that were named for it.
pub fn variables(job: &Job) -> Result<(Variables, Variables)> {
    let export = job.exported()?;
    let inherited = if export.all && job.export_file.is_none() {
        std::env::vars_os().collect()
    } else if export.is_bare {
        Vec::new()
    } else {
        let own = LOGIN.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        own.chain([("PATH".into(), LOGIN_PATH.into())]).collect()
    };
    let mut stated = Variables::new();
    if let Some(file) = &job.export_file {
        let descriptor =
            values::number::<u32>(&file.lossy()).map(|number| OsText(format!("/dev/fd/{number}").into()));
        for entry in read(descriptor.as_ref().unwrap_or(file), "--export-file")?.split(|&byte| byte == 0) {
            if !entry.is_empty() {
                let variable = crate::parse::variable(OsStr::from_bytes(entry).into()).ok();
                stated.push(
                    variable.context("--export-file must hold NAME=VALUE, with a NUL byte after each")?,
                );
            }
        }
    }
    for (name, value) in &export.listed {
        let value =
            value.as_ref().map(|it| it.as_os_str().into()).or_else(|| std::env::var_os(name.as_os_str()));
        stated.extend(value.map(|value| (name.as_os_str().into(), value)));
    }
    let told = [
        ("SLURM_EXPORT_ENV", job.export.as_ref().filter(|_| !export.all).map(OsText::as_os_str)),
        ("SLURM_JOB_DEPENDENCY", job.dependency.as_ref().map(OsStr::new)),
        ("SLURM_JOB_RESERVATION", job.reservation.as_ref().map(OsStr::new)),
        ("SLURM_OVERCOMMIT", job.overcommits.then_some(OsStr::new("1"))),
    ];
    stated.extend(told.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
    Ok((inherited, stated))
}

/// Prints the job's warnings too. `submission` is left as the server took it.
pub fn send(
    frame: Frame,
    connection: &Connection,
    job: &mut Job,
    submission: &mut Submission,
) -> Result<JobDetail> {
    let hand_in = |submission: &Submission| match submission::send(connection, submission) {
        Err(error) => match error.downcast_ref() {
            Some(Error::Refused { status: 400..500, message }) => Ok(Err(message.clone())),
            _ => Err(error.context("Batch job submission failed")),
        },
        Ok(detail) => Ok(Ok(detail)),
    };
    let detail = negotiate(connection, job, submission, hand_in)?.map_err(|why| rejection(&why))?;
    job.warnings().for_each(|warning| frame.warn(warning));
    Ok(detail)
}

/// For `--test-only`.
pub fn test(frame: Frame, connection: &Connection, job: &mut Job, submission: &mut Submission) -> Result<()> {
    let predict = |submission: &Submission| {
        let predicted = connection.client()?.predict(submission)?;
        Ok(predicted.refusal.map_or(Ok(predicted.expected_start), Err))
    };
    let start = negotiate(connection, job, submission, predict)?.map_err(|why| rejection(&why))?;
    job.warnings().for_each(|warning| frame.warn(warning));
    let local = |start| jiff::Timestamp::from(start).to_zoned_datetime(jiff::tz::TimeZone::system());
    note!(
        "{}: Job 0 to start at {} using {} processors in partition {}",
        frame.name,
        start.map_or("Unknown".into(), |start| local(start).strftime("%Y-%m-%dT%H:%M:%S").to_string()),
        u64::from(submission.request.cores()) * u64::from(submission.request.node_count()),
        submission.placement.queue.as_deref().unwrap_or(dandori_model::policy::DEFAULT_QUEUE),
    );
    Ok(())
}

/// Offers the job until it is taken: without an account that is no project, on more nodes, and in the next
/// partition. The inner error is why the server refuses it.
pub fn negotiate<T>(
    connection: &Connection,
    job: &mut Job,
    submission: &mut Submission,
    offer: impl Fn(&Submission) -> Result<Result<T, String>>,
) -> Result<Result<T, String>> {
    drop_unsendable_mail(connection, job, submission);
    let (mut partitions, mut layouts) = (job.partitions.clone().into_iter().skip(1), None);
    if job.partitions.len() > 1 {
        job.skip("partition, as a list,", "the job waits only in the first that takes it");
    }
    loop {
        let why = match offer(submission)? {
            Ok(taken) => return Ok(Ok(taken)),
            Err(why) => why,
        };
        if why.contains(NO_PROJECT) && job.account.take().is_some() {
            submission.placement.project = None;
            job.skip(
                "account",
                "there is no such project, so the job counts as your own; see `dandori project list`",
            );
            continue;
        }
        let counts = job.node_counts()?;
        if layouts.is_none() && counts.start() < counts.end() && TOO_LARGE.iter().any(|it| why.contains(it)) {
            layouts = Some(wider(&connection.client()?, job)?.into_iter().take(MOST_LAYOUTS));
        }
        if let Some(nodes) = layouts.as_mut().and_then(Iterator::next) {
            job.spread(nodes, submission)?;
        } else if let Some(partition) = partitions.next() {
            (submission.placement.queue, layouts) = (Some(partition), None);
            job.spread(*counts.start(), submission)?;
        } else {
            return Ok(Err(why));
        }
    }
}

/// For each size of node, the fewest of them that hold the job, if that is more than it has tried.
fn wider(client: &Client, job: &Job) -> Result<BTreeSet<u32>> {
    let nodes = client.nodes()?;
    let sizes: BTreeSet<_> = nodes.iter().map(|node| (node.cpus, node.memory, node.gpus.len())).collect();
    let counts: Vec<_> = job.node_counts()?.collect();
    let fewest = |(cpus, memory, gpus)| {
        let fits = |count| {
            job.request(count).is_ok_and(|it| {
                it.cores() <= cpus && it.memory.unwrap_or_default() <= memory && it.devices() as usize <= gpus
            })
        };
        counts.get(Some(counts.partition_point(|&count| !fits(count))).filter(|&at| at > 0)?).copied()
    };
    Ok(sizes.into_iter().filter_map(fewest).collect())
}

/// Scripts bring their `--mail-user` from sites that have mail, and should run at those that have none.
fn drop_unsendable_mail(connection: &Connection, job: &mut Job, submission: &mut Submission) {
    let wish =
        submission.notify.as_ref().filter(|it| job.mail_on.is_some() && it.on != Some(NotifyOn::Never));
    let Some(wish) = wish else { return };
    let Ok(site) = connection.client().and_then(|client| client.notify_status()) else { return };
    let is_allowed = |address: &String| {
        let domain = address.rsplit('@').next().unwrap_or_default();
        site.mail_domains.is_empty() || site.mail_domains.iter().any(|it| it.eq_ignore_ascii_case(domain))
    };
    let why = if wish.to.is_empty() && site.to.is_empty() {
        "there is nobody to tell; give --mail-user an address, or use `dandori notify set`"
    } else if !wish.to.is_empty() && !site.has_mail {
        "this server sends no mail"
    } else if !wish.to.iter().all(is_allowed) {
        "this server sends no mail to that domain"
    } else {
        return;
    };
    submission.notify = None;
    job.unheeded.retain(|long, _| !long.starts_with("mail-type"));
    job.skip("mail-type", why);
}

const NO_PROJECT: &str = "there is no project named";
const TOO_LARGE: [&str; 2] = ["no node could run this job", "could give it"];
/// What the server's refusals hold, and what Slurm says in their place, for which some tools look.
const HEADLINES: [(&str, &str); 10] = [
    ("there is no queue named", "Invalid partition name specified"),
    ("may not use the queue", "User's group not permitted to use this partition"),
    ("may not use the project", "Invalid account or account/partition combination specified"),
    ("there is no licen", "Invalid license specification"),
    ("of the licence", "Invalid license specification"),
    ("reservation named", "Requested reservation is invalid"),
    ("there is no node named", "Invalid node name specified"),
    ("to wait for", "Job dependency problem"),
    (TOO_LARGE[0], "Requested node configuration is not available"),
    (TOO_LARGE[1], "Requested node configuration is not available"),
];

fn rejection(why: &str) -> Fault {
    let headline = HEADLINES.iter().find(|(part, _)| why.contains(part)).map(|(_, it)| format!("{it}: "));
    let fix = match why.contains(HEADLINES[0].0) {
        true => ". A partition is a queue: leave --partition out, or make it with `dandori queue set NAME`",
        false => "",
    };
    Fault::refused(format!("Batch job submission failed: {}{why}{fix}", headline.unwrap_or_default()))
}
