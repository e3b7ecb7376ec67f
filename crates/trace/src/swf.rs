//! The Standard Workload Format of the Parallel Workloads Archive.

use dandori_model::learn::{Description, Finish, MemoryCurve, PastJob};
use dandori_model::{JobId, Size, Span};

use crate::error::{quoted, refuse};
use crate::gathered::Gathered;
use crate::lines::Lines;
use crate::{Result, values};

const FIELDS: usize = 18;
/// The labels that the format has fields for, with those fields' numbers.
pub(crate) const LABELS: [(&str, usize); 4] =
    [("group", 13), ("executable", 14), ("queue", 15), ("partition", 16)];

pub(crate) fn recognises(line: &str) -> bool {
    line.trim_start().starts_with(';') || fields(line).is_ok()
}

pub(crate) fn read(lines: &mut Lines, gathered: &mut Gathered) -> Result<()> {
    while let Some(line) = lines.next()? {
        match line.text.trim_start().strip_prefix(';') {
            Some(comment) => gathered.log.processors = max_procs(comment).or(gathered.log.processors),
            None => {
                let row = job(&line.text, gathered);
                gathered.take(line.number, row)?;
            }
        }
    }
    Ok(())
}

fn max_procs(comment: &str) -> Option<u32> {
    let (_, value) =
        comment.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case("MaxProcs"))?;
    value.split_whitespace().next()?.parse().ok().filter(|&count| count > 0)
}

fn fields(line: &str) -> Result<[f64; FIELDS]> {
    let mut fields = [0.0; FIELDS];
    let mut words = line.split_whitespace();
    for (index, field) in fields.iter_mut().enumerate() {
        let Some(word) = words.next() else { refuse!("it has {index} fields, and SWF has {FIELDS}") };
        *field = match word.parse::<f64>() {
            Ok(number) if number.is_finite() => number,
            _ => refuse!(
                "field {} is {}, which is not a number; write -1 where unknown",
                index + 1,
                quoted(word)
            ),
        };
    }
    Ok(fields)
}

fn job(line: &str, gathered: &mut Gathered) -> Result<Option<PastJob>> {
    let fields = fields(line)?;
    // The format numbers its fields from 1, has whole values in all but two, and writes -1 for unknown.
    let whole = |number: usize| fields[number - 1].trunc();
    let positive = |number: usize| Some(whole(number)).filter(|&value| value > 0.0);
    let name = |number: usize| (whole(number) >= 0.0).then(|| (whole(number) as u64).to_string());

    let (Some(run), Some(cpus)) = (positive(4), positive(8).or(positive(5))) else { return Ok(None) };
    if !(0.0..1e15).contains(&whole(1)) {
        refuse!("{} is not a job number", whole(1));
    }
    let submitted = values::moment("the submit time", whole(2))?;
    let started = values::moment("the start", whole(2) + whole(3).max(0.0))?;
    let seconds = values::span("the run time", run)?;
    // Use is an average over the processors that the job was given, which may be more than it asked for.
    let allocated = positive(5).unwrap_or(cpus);
    let kilobytes = |each: f64, processors: f64| Size((each * processors * 1024.0) as u64);
    let description = Description {
        user: name(12).unwrap_or_default(),
        labels: LABELS
            .into_iter()
            .filter_map(|(label, field)| Some((label.to_owned(), name(field)?)))
            .collect(),
        cpus: values::cpus(cpus)?,
        time_limit: positive(9).and_then(values::time_limit),
        memory_limit: positive(10).map(|each| kilobytes(each, cpus)),
        ..Description::default()
    };
    Ok(Some(PastJob {
        id: JobId(whole(1) as u64).into(),
        imported: false,
        description: gathered.share(description),
        submitted,
        started,
        ended: started + seconds,
        seconds,
        finish: match whole(11) as i64 {
            0 => Finish::Failed,
            5 => Finish::Cancelled,
            _ => Finish::Succeeded,
        },
        cpu_seconds: (fields[5] >= 0.0).then(|| Span::from_seconds(fields[5] * allocated)),
        peak_memory: (fields[6] > 0.0).then(|| kilobytes(fields[6], allocated)),
        read: None,
        written: None,
        curve: MemoryCurve::default(),
        reference_seconds: None,
    }))
}
