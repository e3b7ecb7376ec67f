//! How all of Slurm's commands read their options, complain and exit.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::Result;
use dandori_model::{OsText, VERSION};
use dandori_slurm::Fault;
use dandori_slurm::getopt::{self, Given, Known, Line, Misuse, Rest, Takes};

use crate::output::{ClosedPipe, note, say};

/// The release whose behaviour the commands follow, for the tools that ask.
pub const SLURM_VERSION: &str = "23.02.0";

/// One of the commands.
#[derive(Clone, Copy)]
pub struct Frame {
    pub name: &'static str,
    /// The exit status for an option that it does not know.
    pub misuse: u8,
    /// What `--help` prints.
    pub help: &'static str,
}

/// `--help` or `--version` has been answered, and there is nothing more to do.
#[derive(Debug, thiserror::Error)]
#[error("answered")]
struct Answered;

#[derive(Clone, Copy)]
enum Meaning<T> {
    Own(T),
    Help,
    Version,
}

impl Frame {
    /// A [`Fault`] exits with its own status, and any other error with 1.
    pub fn exit(self, outcome: Result<ExitCode>) -> ExitCode {
        outcome.unwrap_or_else(|error| {
            if error.is::<Answered>() {
                ExitCode::SUCCESS
            } else if error.is::<ClosedPipe>() {
                ClosedPipe::STATUS.into()
            } else if let Some(misuse) = error.downcast_ref::<Misuse>() {
                note!("{0}: {misuse}\nTry \"{0} --help\" for more information", self.name);
                self.misuse.into()
            } else {
                self.error(format_args!("{error:#}"));
                error.downcast_ref::<Fault>().map_or(1, |fault| fault.status).into()
            }
        })
    }

    pub fn error(self, message: impl Display) {
        note!("{}: error: {message}", self.name);
    }

    /// Some tools read both streams as one and take the first digits for the id, so it should hold none.
    pub fn warn(self, message: impl Display) {
        note!("{}: warning: {message}", self.name);
    }

    /// Answers `--help`, `--usage` and `--version` too, and `-h` and `-V` unless `known` has those letters. Its
    /// error then makes [`exit`](Self::exit) succeed.
    pub fn read<T: Copy>(self, known: &[Known<T>], words: Vec<OsText>, rest: Rest) -> Result<Line<T>> {
        let own = known.iter().map(|it| (it.long, it.short, it.takes, Meaning::Own(it.meaning)));
        let common = [
            ("help", Some('h'), Meaning::Help),
            ("usage", None, Meaning::Help),
            ("version", Some('V'), Meaning::Version),
        ];
        let all = own.chain(common.map(|(long, short, meaning)| (long, short, Takes::Nothing, meaning)));
        let all: Vec<_> =
            all.map(|(long, short, takes, meaning)| Known { long, short, takes, meaning }).collect();
        let Line { options, operands } = getopt::read(&all, words, rest)?;
        let answer = |Given { long, meaning, value }| {
            match meaning {
                Meaning::Own(meaning) => return Ok(Given { long, meaning, value }),
                Meaning::Help => say!(
                    "{}\n\nThis {} is dandori's; see docs/reference/slurm.md.",
                    self.help.trim_end(),
                    self.name
                )?,
                Meaning::Version => self.print_version()?,
            }
            Err(anyhow::Error::from(Answered))
        };
        Ok(Line { options: options.into_iter().map(answer).collect::<Result<_>>()?, operands })
    }

    /// Tools take the first or the last word of stdout for the number, so the rest goes to stderr.
    pub fn print_version(self) -> Result<()> {
        say!("slurm {SLURM_VERSION}")?;
        note!("This {} is dandori {VERSION}, which stands in for Slurm.", self.name);
        Ok(())
    }

    /// For `-M`. Whatever it names, the answer is of the one pool.
    pub fn check_clusters(self, list: &str) {
        if !dandori_slurm::values::is_this_cluster(list) {
            self.warn(dandori_slurm::values::ONE_CLUSTER);
        }
    }
}
