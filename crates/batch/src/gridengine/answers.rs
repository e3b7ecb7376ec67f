//! What `qstat`, `qacct` and `qhost` say.

use std::collections::BTreeMap;

use dandori_model::Size;

use super::xml::Element;
use crate::dialect::unreadable;
use crate::{End, Error, Id, Job, State, Tag, values};

pub fn queue(text: &str) -> Result<Vec<Job>, Error> {
    let root = Element::parse(text, "job_info").ok_or_else(|| unreadable("qstat", text))?;
    let mut jobs = Vec::new();
    for job in root.children.iter().flat_map(|part| part.all("job_list")) {
        let value = |key| job.value(key).ok_or_else(|| Error(format!("qstat lists a job with no {key}")));
        let Some(tag) = Tag::in_name(value("JB_name")?) else { continue };
        let letters = value("state")?;
        let state = match (letters.contains('E'), letters.contains('q'), letters.contains('h')) {
            (true, ..) => State::Stuck,
            (_, true, true) => State::Held,
            (_, true, false) => State::Waiting,
            (_, false, _) => State::Running,
        };
        let reason = (state != State::Running).then(|| letters.into());
        jobs.push(Job { id: Id::new(value("JB_job_number")?)?, tag, state, reason, expected_start: None });
    }
    Ok(jobs)
}

/// The records of `qstat -j` and `qacct -j`, which start with a rule.
fn records(text: &str) -> impl Iterator<Item = &str> {
    text.split("==========\n").skip(1)
}

fn field<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    let after = |line: &'a str| line.strip_prefix(key).filter(|rest| rest.starts_with([' ', ':']));
    record.lines().find_map(after).map(|value| value.trim_start_matches(':').trim())
}

/// By job number.
pub fn reasons(text: &str) -> BTreeMap<&str, &str> {
    let reason = |record| {
        // The number of the task comes first.
        let error =
            field(record, "error reason").and_then(|text| text.split_once(':')).map(|(_, text)| text.trim());
        // A site that does not collect it has a remark in brackets.
        error.or_else(|| {
            field(record, "scheduling info").filter(|text| !text.is_empty() && !text.starts_with(['(', '-']))
        })
    };
    records(text).filter_map(|record| Some((field(record, "job_number")?, reason(record)?))).collect()
}

pub fn accounts(text: &str) -> Result<Vec<Job>, Error> {
    if !text.starts_with("==========") || !text.ends_with('\n') {
        return Err(unreadable("qacct", text));
    }
    let mut jobs = Vec::new();
    for record in records(text) {
        let value =
            |key| field(record, key).ok_or_else(|| Error(format!("qacct has a record with no {key}")));
        let number = |text: &str| {
            text.split(' ').next().and_then(|it| it.parse().ok()).ok_or_else(|| unreadable("qacct", text))
        };
        let Some(tag) = Tag::in_name(value("jobname")?) else { continue };
        // A parallel job may have a record for each of its tasks, too.
        if field(record, "pe_taskid").is_some_and(|task| task != "NONE") {
            continue;
        }
        let failed = value("failed")?;
        let end = end(record, number(failed)?, number(value("exit_status")?)?);
        let reason = failed.split_once(':').map(|(_, words)| words.trim().into());
        jobs.push(Job {
            id: Id::new(value("jobnumber")?)?,
            tag,
            state: State::Ended(end),
            reason,
            expected_start: None,
        });
    }
    Ok(jobs)
}

fn end(record: &str, failed: i32, status: i32) -> End {
    let words = field(record, "failed").unwrap_or_default();
    let asked =
        |name: &str| field(record, "category")?.split([' ', ',']).find_map(|it| it.strip_prefix(name));
    let ran = field(record, "ru_wallclock").and_then(|text| text.trim_end_matches('s').parse::<f64>().ok());
    match (words.contains("h_rt"), words.contains("h_vmem") || words.contains("h_rss")) {
        // One code stands for every limit, so the clock must tell.
        (true, true) => match (asked("h_rt=").and_then(values::clock), ran) {
            (Some(limit), Some(ran)) if ran + 1.0 < limit.as_seconds() => End::OutOfMemory,
            (None, _) if asked("h_vmem=").is_some() => End::OutOfMemory,
            _ => End::TimeLimit,
        },
        (true, false) => End::TimeLimit,
        (false, true) => End::OutOfMemory,
        _ if field(record, "deleted_by").is_some_and(|who| who != "NONE") => End::Cancelled,
        _ => match (failed, status) {
            (0 | 17 | 100, 129..=192) => End::Killed(status - 128),
            (0, _) => End::Exited(status),
            // The execution daemon lost the job.
            (18..=22, _) => End::NodeFailure,
            _ => End::Failed,
        },
    }
}

#[derive(Debug, PartialEq)]
pub struct Host<'a> {
    pub name: &'a str,
    pub slots: u32,
    pub memory: Size,
    pub has_gpus: bool,
}

/// Those of `queues` that are up. One that is down does not tell its memory.
pub fn hosts<'a>(text: &'a str, queues: &[String], gpu: Option<&str>) -> Result<Vec<Host<'a>>, Error> {
    let root = Element::parse(text, "qhost").ok_or_else(|| unreadable("qhost", text))?;
    let host = |host: &Element<'a>| {
        let takes_jobs = |queue: &&Element| queue.value("qtype_string").is_none_or(|kinds| kinds != "I");
        let queues =
            host.all("queue").filter(|queue| queues.iter().any(|it| it == queue.name)).filter(takes_jobs);
        Some(Host {
            name: host.name,
            slots: queues.filter_map(|queue| queue.value("slots")?.parse().ok()).max()?,
            memory: values::size(host.value("mem_total")?)?,
            has_gpus: gpu.is_some_and(|name| host.value(name).is_some()),
        })
    };
    Ok(root.all("host").filter_map(host).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::{damaged, seeded};

    const QHOST: &str = "<qhost><host name='global'><hostvalue name='mem_total'>-</hostvalue></host>
<host name='a'><hostvalue name='mem_total'>2.0G</hostvalue><resourcevalue name='gpu'>1.0</resourcevalue>
<queue name='x.q'><queuevalue name='slots'>8</queuevalue></queue>
<queue name='y.q'><queuevalue name='slots'>16</queuevalue></queue></host></qhost>";

    fn qstat() -> String {
        let job = |state| {
            format!(
                "<job_list><JB_job_number>7</JB_job_number><JB_name>a.dandori.t</JB_name><state>{state}</state></job_list>"
            )
        };
        let [running, waiting] =
            [["r", "hr", "dt"], ["qw", "hqw", "Eqw"]].map(|states| states.map(job).concat());
        format!(
            "<?xml version='1.0'?><job_info><queue_info>{running}</queue_info><job_info>{waiting}</job_info></job_info>"
        )
    }

    fn qacct() -> String {
        let limit = "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit";
        let record = |(failed, status, ran)| {
            format!(
                "==============\njobname  a.dandori.t \njobnumber  7 \nfailed  {failed}\nexit_status  {status}\nru_wallclock {ran}s\ncategory  -l h_rt=60,h_vmem=1G\n"
            )
        };
        let ends = [
            ("0", "3", 1),
            (limit, "137  (Killed)", 61),
            (limit, "137", 9),
            ("100 : assumedly after job", "137", 1),
            ("26  : opening input/output file", "0", 0),
        ];
        ends.map(record).concat()
    }

    fn states(jobs: Vec<Job>) -> String {
        format!("{:?}", jobs.iter().map(|job| job.state).collect::<Vec<_>>())
    }

    #[test]
    fn states_ends_and_hosts_are_read() {
        assert_eq!(states(queue(&qstat()).unwrap()), "[Running, Running, Running, Waiting, Held, Stuck]");
        let expected =
            "[Ended(Exited(3)), Ended(TimeLimit), Ended(OutOfMemory), Ended(Killed(9)), Ended(Failed)]";
        assert_eq!(states(accounts(&qacct()).unwrap()), expected);
        let expected = Host { name: "a", slots: 8, memory: Size::mib(2048), has_gpus: true };
        assert_eq!(hosts(QHOST, &["x.q".into()], Some("gpu")).unwrap(), [expected]);
    }

    #[test]
    fn a_listing_that_is_cut_anywhere_is_an_error() {
        let text = qstat();
        assert!((0..text.len()).all(|length| queue(&text[..length]).is_err()));
        assert!(queue(&"<job_info>".repeat(100_000)).is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn damage_makes_up_nothing(a in damaged(&qstat()), b in damaged(&qacct()), c in damaged(QHOST)) {
            prop_assert!(queue(&a).unwrap_or_default().len() <= 6);
            prop_assert!(accounts(&b).unwrap_or_default().len() <= 5 && reasons(&b).is_empty());
            prop_assert!(hosts(&c, &["x.q".into()], None).unwrap_or_default().len() <= 1);
        }
    }
}
