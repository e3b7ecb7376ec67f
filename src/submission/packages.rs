//! `--packages`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Args;
use dandori_model::Size;
use dandori_model::packages::Wish;

use crate::BadUsage;
use crate::commands::files;
use crate::connection::Connection;

const FILE: Size = Size::mib(1);

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    /// Run in a conda environment with these, like python=3.12,numpy, or with those of an environment.yml
    #[arg(long, value_name = "LIST|FILE.yml")]
    packages: Vec<String>,
    /// Take the newest packages that fit, and not those that the same list got before
    #[arg(long, requires = "packages")]
    solve_again: bool,
}

impl Flags {
    pub fn wish(self) -> Result<Option<Box<Wish>>> {
        let mut whole = Wish { solve_again: self.solve_again, ..Wish::default() };
        for text in &self.packages {
            let path = Path::new(text);
            let is_file = path
                .extension()
                .is_some_and(|it| ["yml", "yaml"].iter().any(|end| it.eq_ignore_ascii_case(end)));
            let part = match is_file {
                true => dandori_conda::read_environment(&files::read_whole(path, FILE)?)
                    .with_context(|| format!("cannot use {}", files::name(path)))?,
                false if path.extension().is_some() && path.is_file() => bail!(BadUsage(format!(
                    "{} is a file, and only an environment.yml is read; list its packages with commas",
                    files::name(path)
                ))),
                false => dandori_conda::read_list(text).map_err(|invalid| BadUsage(invalid.0))?,
            };
            whole.specs.extend(part.specs);
            whole.channels.extend(part.channels);
        }
        Ok((!self.packages.is_empty()).then(|| Box::new(whole)))
    }
}

/// Waits for the server to solve it.
pub fn lock(connection: &Connection, wish: &mut Wish) -> Result<()> {
    let client = connection.client()?;
    while wish.lock.is_none() {
        wish.lock = files::working("Solving", || client.solve(wish))?.map(|lock| lock.id);
    }
    Ok(())
}
