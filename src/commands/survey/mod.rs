//! `survey`.

mod answers;
mod fit;
pub mod hints;
mod report;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, Subcommand};
use dandori_model::JobId;
use dandori_model::advice::{FactorName, Rating};

use crate::cli::examples;
use crate::connection::Connection;
use crate::output::{Format, note};

#[derive(Subcommand)]
pub enum Command {
    /// List the questions and their answers
    #[command(after_help = examples!["dandori survey questions", "dandori survey questions --json"])]
    Questions(Format),

    /// Answer the questions, so that advice learns what this site's users need
    #[command(after_help = examples![
        "dandori survey answer                       # asks them one by one",
        "dandori survey answer memory=4 gpu_speed=1  # changes only these",
    ])]
    Answer(answers::Answer),

    /// Say whether a job that took advice was what you wanted
    #[command(after_help = examples!["dandori survey rate 12 yes", "dandori survey rate 12 no --remark 'too little memory'"])]
    Rate(Rate),

    /// Add answers from a CSV or xlsx file. For admins
    ///
    /// Rows that were imported before are not added again, so a growing export can be imported whole.
    #[command(after_help = examples!["dandori survey import responses.xlsx"])]
    Import(answers::Import),

    /// Delete your answers, or the imported ones
    #[command(after_help = examples!["dandori survey forget", "dandori survey forget --imported"])]
    Forget(answers::Forget),

    /// Show the site's own model, whether advice goes by it, and how satisfied users are. For admins
    #[command(after_help = examples!["dandori survey show", "dandori survey show --json"])]
    Show(Format),

    /// Name a factor of the site's model, which makes it a pattern of that name. For admins
    #[command(after_help = examples!["dandori survey name 2 genomics", "dandori survey name memory big-memory"])]
    Name(Name),

    /// Do a factor analysis of a file of answers, or of the site's
    ///
    /// With a file it needs no server. It never changes the model that advice goes by.
    #[command(after_help = examples![
        "dandori survey fit answers.csv --factors 5 --method ml --rotation varimax --json",
        "dandori survey fit answers.xlsx --factors scree --drop-below 0.3 --validate",
        "dandori survey fit --factors chi-square --rotation promax --scores",
    ])]
    Fit(fit::FitFlags),
}

#[derive(Args)]
pub struct Rate {
    #[arg(value_name = "ID")]
    job: JobId,
    #[arg(value_name = "yes|no", action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    satisfied: bool,
    /// What was amiss, for the admins to read
    #[arg(long, value_name = "TEXT")]
    remark: Option<String>,
}

#[derive(Args)]
pub struct Name {
    /// Its present name, or its number from 1
    factor: String,
    name: String,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Questions(format) => answers::questions(format),
            Self::Answer(flags) => answers::answer(flags),
            Self::Import(flags) => answers::import(flags),
            Self::Forget(flags) => answers::forget(flags),
            Self::Show(format) => report::show(format),
            Self::Fit(flags) => fit::fit(flags),
            Self::Rate(Rate { job, satisfied, remark }) => {
                Connection::open()?.client()?.rate(job, &Rating { satisfied, remark })?;
                note!("Thank you.");
                Ok(())
            }
            Self::Name(Name { factor, name }) => {
                let model = Connection::open()?.client()?.name_factor(&FactorName { factor, name })?;
                note!("The factors are now {}.", model.factors.join(", "));
                Ok(())
            }
        }
    }
}
