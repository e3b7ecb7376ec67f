//! What is done when the server refuses a job that Slurm would have taken. Most jobs need none of it.

use std::collections::BTreeSet;

use anyhow::Result;
use dandori_client::Client;
use dandori_model::Submission;
use dandori_model::notices::NotifyOn;
use dandori_slurm::Fault;
use dandori_slurm::job::Job;

use crate::connection::Connection;

/// Each is a request.
const MOST_LAYOUTS: usize = 16;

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

pub fn rejection(why: &str) -> Fault {
    let headline = HEADLINES.iter().find(|(part, _)| why.contains(part)).map(|(_, it)| format!("{it}: "));
    let fix = match why.contains(HEADLINES[0].0) {
        true => ". A partition is a queue: leave --partition out, or make it with `dandori queue set NAME`",
        false => "",
    };
    Fault::refused(format!("Batch job submission failed: {}{why}{fix}", headline.unwrap_or_default()))
}
