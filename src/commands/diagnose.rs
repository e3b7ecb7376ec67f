//! `diagnose`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use dandori_diagnose::{calls, formats};
use dandori_model::calls::Recording;
use dandori_model::diagnosis::{STRONG, Suspect};
use dandori_model::{Target, counted};
use serde_json::json;

use super::files;
use crate::connection::Connection;
use crate::output::{self, Format, note, say, words};

/// JSON has them all.
const SHOWN: usize = 8;

#[derive(Args)]
pub struct Diagnose {
    /// A job, or a task of an array. Of a whole array it is the first task that failed
    #[arg(value_name = "ID", required_unless_present = "import")]
    target: Option<Target>,
    /// A trace in Chrome's JSON format. The job keeps it as its own. With no ID, it needs no server
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    import: Option<PathBuf>,
    /// With no ID: such traces of good runs, to compare it with
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "target", value_hint = ValueHint::FilePath)]
    good: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub fn diagnose(Diagnose { target, import, good, format }: Diagnose) -> Result<()> {
    let imported = import.as_deref().map(read).transpose()?;
    let Some(target) = target else { return of_files(&imported.unwrap_or_default(), &good, format) };
    let client = Connection::open()?.client()?;
    imported.iter().try_for_each(|recording| client.import_calls(target, recording))?;
    let diagnosis = client.diagnose(target)?;
    if format.json {
        return output::print_json(&diagnosis);
    }
    let good = counted(diagnosis.compared_with.len() as u64, "good run");
    say!("{}, compared with {good}:\n", words::title(diagnosis.target))?;
    print(&diagnosis.suspects, &diagnosis.notes)
}

fn read(path: &Path) -> Result<Recording> {
    let cannot = || format!("cannot read {}", files::name(path));
    let file = BufReader::new(File::open(path).with_context(cannot)?);
    files::working("Reading", || formats::read_chrome(file)).with_context(cannot)
}

fn of_files(recording: &Recording, good: &[PathBuf], format: Format) -> Result<()> {
    let good = good.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    let (suspects, mut notes) = (calls::compare(recording, &good), recording.notes.clone());
    if good.is_empty() {
        notes.push(
            "There is no good run to compare it with, but only its own processes. Name some with --good."
                .into(),
        );
    }
    if format.json {
        output::print_json(&json!({"suspects": suspects, "notes": notes}))
    } else {
        print(&suspects, &notes)
    }
}

fn print(suspects: &[Suspect], notes: &[String]) -> Result<()> {
    for Suspect { name, kind, score, rank, node, path, why, .. } in suspects.iter().take(SHOWN) {
        let place = rank
            .map(|rank| format!("rank {rank}"))
            .into_iter()
            .chain(node.clone().filter(|node| node != name));
        let about = Vec::from_iter([kind.as_str().replace('_', " ")].into_iter().chain(place)).join(", ");
        say!("{score:.2}  {}  ({})", words::safe(name), words::safe(&about))?;
        say!("      {}", words::safe(why))?;
        if path.len() > 1 {
            say!("      {}", words::safe(&path.join(" > ")))?;
        }
    }
    if suspects.iter().all(|suspect| suspect.score < STRONG) {
        say!("Nothing stands out{}.", if suspects.is_empty() { "" } else { " strongly" })?;
    }
    notes.iter().for_each(|note| note!("{}", words::safe(note)));
    Ok(())
}
