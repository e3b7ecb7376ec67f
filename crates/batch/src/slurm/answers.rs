//! The tables of `squeue`, `sacct` and `sinfo`.

use std::collections::BTreeMap;

use dandori_model::bridge::{Cluster, System};
use dandori_model::{Moment, Size, Span};

use crate::dialect::{by_size, loosest, unreadable};
use crate::{End, Error, Id, Job, State, Tag, values};

/// After every cell. The names of the user's other jobs may hold `|` and line breaks.
pub const BETWEEN: &str = "|~|";
pub const QUEUE: [&str; 6] = ["JobID", "State", "exit_code", "StartTime", "Reason", "Name"];
pub const ACCOUNTS: [&str; 4] = ["JobIDRaw", "State", "ExitCode", "JobName"];
pub const NODES: [&str; 7] = ["Partition", "NodeList", "CPUs", "Memory", "Gres", "Time", "Size"];
/// What is left of Slurm's own code for a launch that failed, when it is read as a signal.
const LAUNCH_FAILED: i32 = 53;

/// With no width, so that nothing is cut.
pub fn format(columns: &[&str]) -> String {
    format!(
        "--Format={}",
        columns.iter().map(|name| format!("{name}:{BETWEEN}")).collect::<Vec<_>>().join(",")
    )
}

/// The heading shows that an answer with no rows is one.
fn rows<'a, const N: usize>(command: &str, heading: &str, text: &'a str) -> Result<Vec<[&'a str; N]>, Error> {
    let end = format!("{BETWEEN}\n");
    let is_headed = text.get(..heading.len()).is_some_and(|start| start.eq_ignore_ascii_case(heading));
    let table = text.strip_suffix(&end).filter(|_| is_headed).ok_or_else(|| unreadable(command, text))?;
    let cells = |row: &'a str| {
        let cells: Vec<_> = row.splitn(N, BETWEEN).map(str::trim).collect();
        cells.try_into().map_err(|_| unreadable(command, row))
    };
    table.split(&end).skip(1).map(cells).collect()
}

pub fn queue(text: &str) -> Result<Vec<Job>, Error> {
    let mut jobs = Vec::new();
    for [id, state, status, start, reason, name] in rows("squeue", QUEUE[0], text)? {
        let Some(tag) = Tag::in_name(name) else { continue };
        let status: u32 = status.parse().map_err(|_| unreadable("squeue", status))?;
        let exit = ((status >> 8 & 0xff).cast_signed(), (status & 0x7f).cast_signed());
        let state = match self::state(state, exit).ok_or_else(|| unreadable("squeue", state))? {
            State::Waiting => waiting(reason),
            State::Ended(End::Killed(_)) if reason == "BadConstraints" => State::Ended(End::Failed),
            state => state,
        };
        let start = start.parse().ok().filter(|_| state == State::Waiting);
        jobs.push(Job {
            id: Id::new(id)?,
            tag,
            state,
            reason: Some(reason.to_owned()).filter(|reason| !matches!(reason.as_str(), "" | "None")),
            expected_start: start.map(|seconds| Moment::default() + Span::seconds(seconds)),
        });
    }
    Ok(jobs)
}

pub fn accounts(text: &str) -> Result<Vec<Job>, Error> {
    let mut jobs = Vec::new();
    for [id, words, exit, name] in rows("sacct", ACCOUNTS[0], text)? {
        let Some(tag) = Tag::in_name(name) else { continue };
        let codes =
            exit.split_once(':').and_then(|(code, signal)| Some((code.parse().ok()?, signal.parse().ok()?)));
        let codes = codes.ok_or_else(|| unreadable("sacct", exit))?;
        let state = words.split(' ').next().and_then(|word| state(word, codes));
        let state = state.ok_or_else(|| unreadable("sacct", words))?;
        jobs.push(Job { id: Id::new(id)?, tag, state, reason: Some(words.into()), expected_start: None });
    }
    Ok(jobs)
}

fn state(word: &str, (code, signal): (i32, i32)) -> Option<State> {
    Some(State::Ended(match word {
        "PENDING" | "REQUEUED" | "REQUEUE_FED" => return Some(State::Waiting),
        "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => return Some(State::Stuck),
        "COMPLETED" => End::Exited(code),
        "FAILED" => match (code, signal) {
            (0, 0) | (_, LAUNCH_FAILED) => End::Failed,
            (_, 0) => End::Exited(code),
            _ => End::Killed(signal),
        },
        "TIMEOUT" => End::TimeLimit,
        "OUT_OF_MEMORY" => End::OutOfMemory,
        "CANCELLED" => End::Cancelled,
        "NODE_FAIL" | "BOOT_FAIL" => End::NodeFailure,
        "PREEMPTED" => End::Preempted,
        "DEADLINE" => End::Failed,
        // Later versions add states, and a job must never be given up for one.
        _ => {
            let is_word = !word.is_empty() && word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
            return is_word.then_some(State::Running);
        }
    }))
}

/// `InvalidAccount` and `InvalidQOS` are missing here because a job may show them for a while and then run.
fn waiting(reason: &str) -> State {
    let never = [
        "PartitionTimeLimit",
        "PartitionNodeLimit",
        "PartitionConfig",
        "BadConstraints",
        "DependencyNeverSatisfied",
        "MaxMemPerLimit",
        "AccountNotAllowed",
        "QOSNotAllowed",
    ];
    let is_limit = reason.starts_with("QOSMax") || reason.starts_with("AssocMax");
    let is_of_one_job = reason.contains("PerJob") || reason.ends_with("PerNode");
    if never.contains(&reason) || reason.starts_with("QOSMin") || (is_limit && is_of_one_job) {
        State::Impossible
    } else if reason.contains("requeued") && reason.ends_with("held") {
        State::Stuck
    } else if reason.starts_with("JobHeld") {
        State::Held
    } else {
        State::Waiting
    }
}

/// A named partition was chosen by `sinfo` itself.
pub fn cluster(text: &str, named: Option<&str>) -> Result<Cluster, Error> {
    let (mut nodes, mut times, mut sizes) = (BTreeMap::new(), Vec::new(), Vec::new());
    // With no such partition, some versions leave out the heading too.
    let rows = if text.is_empty() && named.is_some() { Vec::new() } else { rows("sinfo", NODES[0], text)? };
    for [partition, node, cpus, memory, gres, time, size] in rows {
        if named.is_some() || partition.ends_with('*') {
            let number =
                |cell: &str| cell.trim_end_matches('+').parse::<u32>().map_err(|_| unreadable("sinfo", cell));
            nodes.insert(node, (number(cpus)?, Size::mib(number(memory)?.into()), gpus(gres)));
            times.push(values::clock(time));
            sizes.push(size.rsplit('-').next().and_then(|most| most.parse().ok()));
        }
    }
    let machines = by_size(nodes.into_values());
    if machines.is_empty() {
        let which = named.map_or("a default partition".into(), |name| format!("a partition {name:?}"));
        return Err(Error(format!("Slurm has no nodes in {which}; give --partition one that sinfo lists")));
    }
    Ok(Cluster { system: System::Slurm, machines, max_time: loosest(times), max_nodes: loosest(sizes) })
}

/// In `gpu:a100:2(S:0,2),gpu:t4:1,mps:100`.
fn gpus(gres: &str) -> u32 {
    let kinds = gres.split(',').filter_map(|kind| kind.split('(').next()?.strip_prefix("gpu:"));
    kinds.filter_map(|kind| kind.rsplit(':').next()?.parse().ok()).fold(0, u32::saturating_add)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::{damaged, seeded};

    fn table(text: &str) -> String {
        text.replace(';', BETWEEN)
    }

    const SQUEUE: &str = "JOBID;STATE;EXIT_CODE;START_TIME;REASON;NAME;
1;PENDING;0;1000;Priority;a.dandori.t;
2;PENDING;0;N/A;QOSMaxWallDurationPerJobLimit;a.dandori.t;
3;PENDING;0;N/A;QOSMaxJobsPerUserLimit;a.dandori.t;
4;PENDING;0;N/A;launch failed requeued held;a.dandori.t;
5;RUNNING;0;900;None;another's|job
6|x;
7;COMPLETING;768;900;NonZeroExitCode;a.dandori.t;
8;FAILED;768;900;NonZeroExitCode;a.dandori.t;
9;FAILED;9;900;JobLaunchFailure;a.dandori.t;
10;FAILED;4021;900;JobLaunchFailure;a.dandori.t;
";
    const SACCT: &str = "JobIDRaw;State;ExitCode;JobName;
1;CANCELLED by 7;0:0;a.dandori.t;
2;OUT_OF_MEMORY;0:125;a.dandori.t;
3;TIMEOUT;0:0;a.dandori.t;
4;NODE_FAIL;1:0;a.dandori.t;
5;PREEMPTED;0:0;a.dandori.t;
";
    const SINFO: &str = "PARTITION;NODELIST;CPUS;MEMORY;GRES;TIMELIMIT;JOB_SIZE;
main*;a;8;1000;(null);1-00:00:00;1-4;
main*;b;8;1000;(null);1-00:00:00;1-4;
gpu;b;8;1000;(null);infinite;1-infinite;
main*;c;16;2000;gpu:a100:2(S:0,2),gpu:1,mps:100;1-00:00:00;1-4;
";

    fn states(jobs: &[Job]) -> String {
        format!("{:?}", jobs.iter().map(|job| job.state).collect::<Vec<_>>())
    }

    #[test]
    fn states_are_read_with_their_reasons() {
        let jobs = queue(&table(SQUEUE)).unwrap();
        let expected = "[Waiting, Impossible, Waiting, Stuck, Running, Ended(Exited(3)), Ended(Killed(9)), Ended(Failed)]";
        assert_eq!(states(&jobs), expected);
        assert_eq!(jobs[0].expected_start, Some(Moment::from_micros(1_000_000_000)));
        assert_eq!(jobs[0].reason.as_deref(), Some("Priority"));
        let expected =
            "[Ended(Cancelled), Ended(OutOfMemory), Ended(TimeLimit), Ended(NodeFailure), Ended(Preempted)]";
        assert_eq!(states(&accounts(&table(SACCT)).unwrap()), expected);
    }

    #[test]
    fn machines_are_counted_once() {
        let main = cluster(&table(SINFO), None).unwrap();
        let sizes: Vec<_> = main.machines.iter().map(|it| (it.count, it.cpus, it.gpus)).collect();
        assert_eq!(sizes, [(2, 8, 0), (1, 16, 3)]);
        assert_eq!((main.max_time, main.max_nodes), (Some(Span::seconds(86_400)), Some(4)));
        let both = cluster(&table(SINFO), Some("main,gpu")).unwrap();
        assert_eq!((both.machines, both.max_time, both.max_nodes), (main.machines, None, None));
    }

    #[test]
    fn an_answer_that_stops_within_a_row_is_an_error() {
        let text = table(SQUEUE);
        for cut in (0..text.len()).map(|length| &text[..length]).filter(|cut| !cut.ends_with("|~|\n")) {
            assert!(queue(cut).is_err(), "{cut}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn damage_makes_up_nothing(a in damaged(&table(SQUEUE)), b in damaged(&table(SACCT)), c in damaged(&table(SINFO))) {
            prop_assert!(queue(&a).unwrap_or_default().len() <= 8);
            prop_assert!(accounts(&b).unwrap_or_default().len() <= 5);
            prop_assert!(cluster(&c, None).ok().is_none_or(|cluster| !cluster.machines.is_empty()));
        }
    }
}
