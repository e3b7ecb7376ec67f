//! `password`.

use std::io::{self, BufRead, IsTerminal};

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::Term;
use dandori_model::logins::{PASSWORD_BYTES, PasswordChange, check_password};

use crate::connection::Connection;
use crate::output::{self, Format, note, say, words};
use crate::parse;

#[derive(Args)]
pub struct PasswordFlags {
    /// Whose, if you are an admin [default: yours]
    #[arg(value_parser = parse::word)]
    user: Option<String>,
    /// Remove it, so that only a login link logs in
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    format: Format,
}

pub fn password(flags: PasswordFlags) -> Result<()> {
    let client = Connection::open()?.client()?;
    let me = client.me()?;
    let user = flags.user.unwrap_or_else(|| me.user.clone());
    let old = (me.is_from_password && user == me.user).then(|| read("Old password")).transpose()?;
    let new = (!flags.remove).then(|| read_new(&user)).transpose()?;
    let password = client.change_password(&user, &PasswordChange { new, old })?;
    if flags.format.json {
        return output::print_json(&password);
    }
    let outcome = if password.is_some() { "Set" } else { "Removed" };
    say!("{outcome} the password of {}, and logged their browsers out.", words::safe(&user))?;
    if let Some(expires) = password.and_then(|password| password.expires) {
        note!("It works until {}, as your token does.", words::moment(expires));
    }
    Ok(())
}

fn read_new(user: &str) -> Result<String> {
    let new = read(&format!("New password for {}", words::safe(user)))?;
    check_password(&new)?;
    ensure!(
        !io::stdin().is_terminal() || read("Once more")? == new,
        "the two differ, so nothing was changed"
    );
    Ok(new)
}

fn read(prompt: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read_line(io::stdin().lock());
    }
    let terminal = Term::stderr();
    ensure!(terminal.is_term(), "cannot ask for the password while stderr is redirected; give it on stdin");
    let typed = terminal.write_str(&format!("{prompt}: ")).and_then(|()| terminal.read_secure_line());
    typed.context("cannot read the password")
}

/// Spaces count, as they do in a browser.
fn read_line(input: impl BufRead) -> Result<String> {
    let mut line = String::new();
    input
        .take(2 * PASSWORD_BYTES as u64)
        .read_line(&mut line)
        .context("cannot read the password as UTF-8")?;
    Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_password_is_read_however_its_file_was_saved(
            password in " ?\\PC{0,40} ?",
            start in "\u{feff}?",
            end in "(\r?\n.*)?",
        ) {
            prop_assert_eq!(read_line(format!("{start}{password}{end}").as_bytes()).unwrap(), password);
        }
    }
}
