//! Makes a submission of the options of `sbatch` or `srun`, and hands it in.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dandori_client::Error;
use dandori_model::{JobDetail, OsText, Program, Size, Submission, limits};
use dandori_slurm::job::{Hosts, Job};
use dandori_slurm::values;
use jiff::ZonedDateTime;

use super::Frame;
pub use super::negotiation::negotiate;
use super::negotiation::rejection;
use crate::connection::Connection;
use crate::output::note;
use crate::submission::{self, environment, read_up_to};

/// What `--export=NONE` leaves, as a login would set them.
const LOGIN: [&str; 5] = ["HOME", "LANG", "LOGNAME", "SHELL", "USER"];
const LOGIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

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

pub fn folder(job: &Job) -> Result<PathBuf> {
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
