//! The full listings of `qstat` and `pbsnodes`. Their JSON is missing from older versions, and is broken by some
//! jobs' variables in others.

use std::collections::BTreeMap;

use dandori_model::bridge::{Cluster, System};
use dandori_model::{Moment, Size};

use crate::dialect::{by_size, unreadable};
use crate::{End, Error, Id, Job, State, Tag, values};

pub struct Record {
    pub name: String,
    attributes: BTreeMap<String, String>,
}

impl Record {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }
}

/// Each starts with `heading` and its name, and ends with an empty line. A long value goes on after a tab.
pub fn records(command: &str, heading: &str, text: &str) -> Result<Vec<Record>, Error> {
    if !text.is_empty() && (!text.starts_with(heading) || !text.ends_with("\n\n")) {
        return Err(unreadable(command, text));
    }
    let (mut records, mut is_between) = (Vec::<Record>::new(), true);
    for line in text.replace("\n\t", "").lines() {
        if let Some(name) =
            line.strip_prefix(heading).filter(|name| is_between && name.starts_with(|c| c != ' '))
        {
            records.push(Record { name: name.trim().into(), attributes: BTreeMap::new() });
        } else if let (Some(record), Some((name, value))) = (records.last_mut(), line.split_once(" = ")) {
            record.attributes.entry(name.trim().into()).or_insert_with(|| value.trim().into());
        }
        is_between = line.is_empty();
    }
    Ok(records)
}

/// `None` if it has no tag, or ended on another server.
pub fn job(record: &Record) -> Result<Option<Job>, Error> {
    let value =
        |key| record.get(key).ok_or_else(|| Error(format!("qstat shows job {} with no {key}", record.name)));
    let Some(tag) = Tag::in_name(value("Job_Name")?) else { return Ok(None) };
    let comment = record.get("comment").unwrap_or_default();
    let state = match value("job_state")? {
        "F" => State::Ended(end(record)),
        "M" if record.get("substate") == Some(FINISHED) => return Ok(None),
        "Q" if comment.starts_with("Can Never Run") => State::Impossible,
        "Q" | "W" | "T" | "M" => State::Waiting,
        "H" if comment.contains("too many failed attempts") => State::Stuck,
        "H" => State::Held,
        _ => State::Running,
    };
    let reason = Some(comment.to_owned()).filter(|it| !it.is_empty() && state != State::Running);
    let expected_start =
        record.get("estimated.start_time").filter(|_| state == State::Waiting).and_then(moment);
    Ok(Some(Job { id: Id::new(&record.name)?, tag, state, reason, expected_start }))
}

/// Substates.
const DELETED: &str = "91";
const FINISHED: &str = "92";

fn end(record: &Record) -> End {
    let time = |name| record.get(name).and_then(values::clock);
    let is_overdue = time("resources_used.walltime")
        .zip(time("Resource_List.walltime"))
        .is_some_and(|(used, limit)| used >= limit);
    match record.number("Exit_status") {
        Some(-29 | -28) => End::TimeLimit,
        Some(-27 | -26) => End::OutOfMemory,
        // Its first node restarted or was lost, or another one was.
        Some(-4 | -14 | -20) => End::NodeFailure,
        // Older versions record only the signal.
        Some(257..) if is_overdue => End::TimeLimit,
        _ if record.get("substate") == Some(DELETED) => End::Cancelled,
        Some(status @ 257..) => End::Killed(status - 256),
        Some(status @ 0..) => End::Exited(status),
        _ => End::Failed,
    }
}

fn moment(text: &str) -> Option<Moment> {
    let time = jiff::civil::DateTime::strptime("%a %b %e %H:%M:%S %Y", text).ok()?;
    Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.into())
}

pub fn cluster(server: &Record, queue: &Record, nodes: &[Record]) -> Result<Cluster, Error> {
    // A queue that has nodes of its own uses no others. One that only routes may lead to any.
    let of = |queue: Option<&str>| nodes.iter().filter(|node| node.get("queue") == queue).collect::<Vec<_>>();
    let choices = [of(Some(&queue.name)), of(None), nodes.iter().collect()];
    let size = |node: &Record| {
        let memory = node.get("resources_available.mem").and_then(values::size).unwrap_or(Size::ZERO);
        Some((
            node.number("resources_available.ncpus")?,
            memory,
            node.number("resources_available.ngpus").unwrap_or(0),
        ))
    };
    let machines =
        by_size(choices.into_iter().find(|nodes| !nodes.is_empty()).into_iter().flatten().filter_map(size));
    if machines.is_empty() {
        return Err(Error(format!("pbsnodes -a shows no node with cores for the queue {}", queue.name)));
    }
    let limit = |name| queue.get(name).or(server.get(name));
    Ok(Cluster {
        system: System::Pbs,
        machines,
        max_time: limit("resources_max.walltime").and_then(values::clock),
        max_nodes: limit("resources_max.nodect").and_then(|count| count.parse().ok()),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::{damaged, seeded};

    const NODES: &str = "a\n     resources_available.mem = 2097152kb\n     resources_available.ncpus = 8\n
b\n     queue = gpu\n     resources_available.ncpus = 4\n     resources_available.ngpus = 2\n\n";

    fn qstat() -> String {
        let jobs = [
            "Q\n    comment = Not Running: Insufficient amount of res\n\tource: ncpus\n    estimated.start_time = Thu Jan  1 00:01:00 1970",
            "Q\n    comment = Can Never Run: Insufficient amount of resource: ngpus",
            "H\n    comment = job held, too many failed attempts to run",
            "E\n    Variable_List = A=one\n\n    job_state = F",
            "F\n    substate = 93\n    Exit_status = 3",
            "F\n    Exit_status = -29",
            "F\n    Exit_status = -27",
            "F\n    substate = 91\n    Exit_status = 271",
            "F\n    Exit_status = 265",
        ];
        jobs.map(|rest| format!("Job Id: 7.pbs\n    Job_Name = a.dand\n\tori.t\n    job_state = {rest}\n\n"))
            .concat()
    }

    fn jobs(text: &str) -> Result<Vec<Job>, Error> {
        records("qstat", "Job Id: ", text)?.iter().filter_map(|record| job(record).transpose()).collect()
    }

    #[test]
    fn wrapped_values_and_ends_are_read() {
        let jobs = jobs(&qstat()).unwrap();
        let expected = "[Waiting, Impossible, Stuck, Running, Ended(Exited(3)), Ended(TimeLimit), Ended(OutOfMemory), \
                        Ended(Cancelled), Ended(Killed(9))]";
        assert_eq!(format!("{:?}", jobs.iter().map(|job| job.state).collect::<Vec<_>>()), expected);
        assert_eq!(jobs[0].reason.as_deref(), Some("Not Running: Insufficient amount of resource: ncpus"));
        assert_eq!(jobs[0].expected_start, Some(Moment::from_micros(60_000_000)));
    }

    #[test]
    fn a_queue_has_its_own_nodes_or_the_common_ones() {
        let text = "Queue: gpu\n    resources_max.nodect = 2\n\nQueue: workq\n    resources_max.walltime = 48:00:00\n\n";
        let (queues, nodes) =
            (records("qstat", "Queue: ", text).unwrap(), records("pbsnodes", "", NODES).unwrap());
        let [gpu, work] = [0, 1].map(|at| cluster(&queues[at], &queues[at], &nodes).unwrap());
        assert_eq!((gpu.machines.len(), gpu.machines[0].gpus, gpu.max_nodes), (1, 2, Some(2)));
        assert_eq!((work.machines.len(), work.machines[0].memory), (1, Size::mib(2048)));
        assert_eq!(work.max_time.unwrap().to_string(), "2d");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn damage_makes_up_nothing(text in damaged(&qstat()), length in 1..qstat().len()) {
            prop_assert!(jobs(&text).unwrap_or_default().len() <= 9);
            let cut = &qstat()[..length];
            prop_assert!(cut.ends_with("\n\n") || jobs(cut).is_err());
        }
    }
}
