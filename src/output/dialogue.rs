//! Questions to someone at a terminal.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Context, Result, bail};

use super::{note, progress, write_all};

pub fn is_possible() -> bool {
    stdin().is_terminal() && stderr().is_terminal() && !progress::is_background(rustix::stdio::stdin())
}

/// Asks until the answer is one of `choices`, or is empty.
pub fn choose(prompt: &str, choices: &[u8]) -> Result<Option<u8>> {
    loop {
        write_all(rustix::stdio::stderr(), format!("{prompt} ").as_bytes())
            .context("cannot write to stderr")?;
        let mut line = String::new();
        if stdin().read_line(&mut line).context("cannot read the answer")? == 0 {
            bail!("the input ended before the last question");
        }
        match line.trim().parse() {
            _ if line.trim().is_empty() => return Ok(None),
            Ok(choice) if choices.contains(&choice) => return Ok(Some(choice)),
            _ => note!(
                "Type one of {}, or only Enter.",
                Vec::from_iter(choices.iter().map(u8::to_string)).join(", ")
            ),
        }
    }
}
