//! `predict`.

use anyhow::Result;
use clap::Args;
use dandori_model::learn::{Predicted, Range};
use dandori_model::{Target, counted};

use crate::connection::Connection;
use crate::output::{self, Format, Table, estimate, say, words};
use crate::submission::JobFlags;

#[derive(Args)]
pub struct Predict {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    job: JobFlags,
}

pub fn predict(flags: Predict) -> Result<()> {
    let submission = flags.job.into_submission_with(Connection::open)?;
    let predicted = Connection::open()?.client()?.predict(&submission)?;
    if flags.format.json {
        return output::print_json(&predicted);
    }
    let Predicted { estimate, ranges, similar, runs, expected_start, refusal } = predicted;
    if let Some(why) = refusal {
        output::warn(format!("it would be refused: {}", words::safe(&why)));
    }
    let start = expected_start.map(|it| if it <= words::now() { "now".into() } else { words::relative(it) });
    let Some(estimate) = estimate else {
        say!(
            "No estimate: the history has {} of this program that count, and three are needed.",
            counted(runs, "run")
        )?;
        return start.map_or(Ok(()), |start| say!("It would start {start}."));
    };
    estimate::warning(&estimate, submission.request).into_iter().for_each(output::warn);
    let mut table = Table::default();
    table.field_if("Run time", estimate::time(&estimate));
    table.field_if("Peak memory", ranges.peak_memory.map(range));
    table.field_if("Would reserve", estimate.memory);
    let tenths = |cores: f32| format!("{cores:.1}");
    let cores = ranges.cpus.map(|Range { low, high }| Range { low: tenths(low), high: tenths(high) });
    table.field_if("Busy cores", amount(estimate.cpus.map(tenths), cores));
    table.field_if("Reads", amount(estimate.read, ranges.read));
    table.field_if("Writes", amount(estimate.written, ranges.written));
    table.field_if("Would start", start);
    let similar: Vec<_> = similar.into_iter().map(Target::from).collect();
    let likest = (!similar.is_empty()).then(|| format!("; most like {}", words::targets(&similar)));
    table.field("Rests on", format!("{}{}", counted(runs, "run"), likest.unwrap_or_default()));
    table.print()
}

fn range<T: ToString>(range: Range<T>) -> String {
    match (range.low.to_string(), range.high.to_string()) {
        (low, high) if low == high => low,
        (low, high) => format!("{low} to {high}"),
    }
}

fn amount<T: ToString>(likely: Option<T>, bounds: Option<Range<T>>) -> Option<String> {
    let likely = likely?.to_string();
    Some(bounds.map(range).filter(|it| *it != likely).map_or(likely.clone(), |it| format!("{likely} ({it})")))
}
