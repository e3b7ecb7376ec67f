//! `survey questions`, `answer`, `import` and `forget`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use dandori_factor::{MAX_BYTES, Reading, Skip};
use dandori_model::advice::{Answers, QUESTIONS, Question, Respondents};
use dandori_model::{Invalid, Size, counted};
use flate2::read::MultiGzDecoder;

use crate::BadUsage;
use crate::commands::files;
use crate::connection::Connection;
use crate::output::{self, Format, Table, dialogue, note, say, words};
use crate::submission::read_up_to;

#[derive(Args)]
pub struct Answer {
    /// Levels from 1 to 5 [default: asked for]
    #[arg(value_name = "ITEM=LEVEL", value_delimiter = ',', value_parser = level)]
    given: Vec<(String, u8)>,
}

#[derive(Args)]
pub struct Import {
    /// A row for each respondent and a column for each question, or - for stdin
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Forget {
    /// All that were imported, and not your own. For admins
    #[arg(long)]
    imported: bool,
}

fn level(text: &str) -> Result<(String, u8), Invalid> {
    let parts =
        text.split_once('=').and_then(|(item, level)| Some((item.trim(), level.trim().parse().ok()?)));
    let (item, level) = parts.ok_or_else(|| Invalid("write an answer like memory=4".into()))?;
    Ok((item.into(), Answers::level(item, level)?))
}

fn choices(question: &Question) -> String {
    Vec::from_iter(question.choices().map(|(level, label)| format!("{level} {label}"))).join(", ")
}

pub fn questions(format: Format) -> Result<()> {
    if format.json {
        return output::print_json(&QUESTIONS);
    }
    let mut table = Table::with_header(&["ITEM", "QUESTION", "ANSWERS"]);
    QUESTIONS.iter().for_each(|it| table.row([it.item.into(), it.text.into(), choices(it)]));
    table.print()
}

pub fn answer(Answer { given }: Answer) -> Result<()> {
    if given.is_empty() && !dialogue::is_possible() {
        bail!(BadUsage(
            "give answers like memory=4, or run this on a terminal; `dandori survey questions` lists them"
                .into()
        ));
    }
    let client = Connection::open()?.client()?;
    let mut answers = client.answers()?;
    if given.is_empty() {
        note!("Think of your usual job. Enter skips a question, or keeps your earlier answer.");
        for (number, question) in (1..).zip(&QUESTIONS) {
            note!("\n{number}/{} {}\n  {}", QUESTIONS.len(), question.text, choices(question));
            let earlier = answers.0.get(question.item).map(|level| format!("[{level}] ")).unwrap_or_default();
            let levels = Vec::from_iter(question.choices().map(|(level, _)| level));
            let level = dialogue::choose(&format!("  {earlier}>"), &levels)?;
            answers.0.extend(level.map(|level| (question.item.into(), level)));
        }
    }
    answers.0.extend(given);
    client.answer(&answers)?;
    note!("Thank you. You have answered {} of the {} questions.", answers.0.len(), QUESTIONS.len());
    Ok(())
}

/// Tells on stderr of columns that may have been meant as answers.
pub fn read(path: &Path) -> Result<Reading> {
    let (name, limit) = (files::name(path), Size(MAX_BYTES as u64));
    let bytes = match path == "-" {
        true => read_up_to(std::io::stdin(), limit),
        false => File::open(path).and_then(|file| read_up_to(file, limit)),
    };
    let unpacked = |bytes: Vec<u8>| match bytes.starts_with(b"\x1f\x8b") {
        true => read_up_to(MultiGzDecoder::new(&bytes[..]), limit),
        false => Ok(bytes),
    };
    let bytes = bytes.and_then(unpacked).with_context(|| format!("cannot read {name}"))?;
    let reading = dandori_factor::Table::read(&bytes);
    let reading = reading.map_err(|error| anyhow!("{name}: {}", words::safe(&error.to_string())))?;
    let odd = reading.skipped.iter().filter(|skipped| skipped.reason != Skip::Bookkeeping);
    passed_over("hold no numbers or have no name", &Vec::from_iter(odd.map(|it| it.column.clone())));
    Ok(reading)
}

fn passed_over(why: &str, columns: &[String]) {
    if !columns.is_empty() {
        output::warn(format!("passed over columns that {why}: {}", words::safe(&columns.join(", "))));
    }
}

pub fn import(Import { file, format }: Import) -> Result<()> {
    let found = dandori_advice::answers_in(&read(&file)?);
    let (answers, unknown) = found.with_context(|| files::name(&file))?;
    passed_over("are no question of the survey", &unknown);
    let imported = Connection::open()?.client()?.import_answers(&Respondents { answers })?;
    if format.json {
        return output::print_json(&imported);
    }
    say!("Imported {}; {} had been before.", counted(imported.added, "respondent"), imported.known)
}

pub fn forget(Forget { imported }: Forget) -> Result<()> {
    let client = Connection::open()?.client()?;
    let count = if imported { client.forget_imported_answers() } else { client.forget_answers() }?;
    note!("Deleted the answers of {}.", counted(count, "respondent"));
    Ok(())
}
