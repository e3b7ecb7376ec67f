//! The script that a system runs for an order. Users' text is in it only as quoted, printable ASCII, with no line
//! break, so that no system can take it for a directive or refuse it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use dandori_model::Span;
use dandori_model::bridge::System;

use crate::allocation::{ENDS, SYSTEM};
use crate::{Error, Order, values};

/// Runs in a login shell, after the profile, which may have changed the folder and the variables.
const AFTER_LOGIN: &str = r#"cd "$1" || exit; PATH=$PATH${2:+:$2}; shift 2; while [ "$1" != -- ]; do export "$1"; shift; done; shift; exec "$@""#;

pub fn check(order: &Order) -> Result<(), Error> {
    let refuse = |message: &str| Err(Error(message.into()));
    let paths = [&order.directory, &order.log];
    let texts = order.command.iter().chain(order.variables.iter().map(|(_, value)| value));
    let mut texts = texts.map(|text| &text.0[..]).chain(paths.map(|path| path.as_os_str().as_bytes()));
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if order.command.first().is_none_or(|program| matches!(program.0.first(), None | Some(b'-'))) {
        refuse("the job needs a program, whose name does not start with -")
    } else if texts.any(|text| text.contains(&0)) {
        refuse("an argument, variable or path of the job holds a zero byte")
    } else if !paths.iter().all(|path| path.is_absolute()) {
        refuse("the job's folder and log must be absolute paths")
    } else if let Some((name, _)) = order.variables.iter().find(|(name, _)| !is_name(name)) {
        refuse(&format!("{name:?} is not the name of a variable"))
    } else if order.needs.nodes == 0 || order.needs.cpus == 0 || order.needs.ranks == Some(0) {
        refuse("the job needs at least one node, core and rank")
    } else {
        Ok(())
    }
}

/// `time` is what the system grants, and `tools` is where its commands are.
pub fn write(system: System, order: &Order, time: Option<Span>, tools: Option<&Path>) -> String {
    let path = |path: &Path| quote(path.as_os_str().as_bytes());
    let mut lines = vec!["#!/bin/sh".to_owned(), "nl='\n'".into(), format!("export {SYSTEM}={system}")];
    if system == System::Slurm {
        // These were for sbatch.
        lines.push("PATH=/usr/local/bin:/usr/bin:/bin; unset LD_LIBRARY_PATH".into());
    }
    lines.extend(time.map(|time| format!("export {ENDS}=$(($(date +%s) + {}))", values::seconds(time))));
    lines.push(format!("exec </dev/null >>{} 2>&1", path(&order.log)));
    lines.push("login=/bin/bash; [ -x $login ] || login=/bin/sh".into());

    let mut words = vec![path(&order.directory), path(tools.unwrap_or(Path::new("")))];
    words.extend(order.variables.iter().map(|(name, value)| format!("{name}={}", quote(&value.0))));
    words.push("--".into());
    words.extend(order.command.iter().map(|word| quote(&word.0)));
    let run = format!("$login -l -c '{AFTER_LOGIN}' job {}", words.join(" "));
    if system == System::GridEngine {
        // Status 99 would requeue the job, and 100 would keep it in the queue. Signals reach the program directly.
        lines.extend(["trap : USR1 USR2 XCPU TERM".into(), run, "status=$?".into()]);
        lines.push(
            r#"case $status in 99 | 100) echo "exit status $status"; exit 1 ;; esac; exit $status"#.into(),
        );
    } else {
        lines.push(format!("exec {run}"));
    }
    lines.join("\n") + "\n"
}

/// `path` if no system reads anything into it, as they do with `%`, `$`, `:` and `,`, or else `otherwise`. The
/// script opens the real one in any case; a system that knows it too adds its own last words to the log.
pub fn plain_or<'a>(path: &'a Path, otherwise: &'a str) -> &'a str {
    let is_plain = |text: &&str| {
        text.len() < 900 && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    path.to_str().filter(is_plain).unwrap_or(otherwise)
}

fn quote(bytes: &[u8]) -> String {
    let is_literal = |byte: &u8| matches!(byte, b' '..=b'~') && !b"'#".contains(byte);
    let is_coded = |byte: &u8| !is_literal(byte) && *byte != b'\n';
    let mut text = String::new();
    for run in bytes.chunk_by(|a, b| (is_literal(a), is_coded(a)) == (is_literal(b), is_coded(b))) {
        if run.iter().all(is_literal) {
            text += &format!("'{}'", String::from_utf8_lossy(run));
        } else if run.iter().all(is_coded) {
            let codes: Vec<_> = run.iter().map(|byte| format!("\\{byte:03o}")).collect();
            text += &format!("\"$(printf '{}')\"", codes.concat());
        } else {
            // A command's output would lose it.
            text += &"\"$nl\"".repeat(run.len());
        }
    }
    if text.is_empty() { "''".into() } else { text }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::values::tests::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, ..seeded() })]

        #[test]
        fn any_bytes_stay_text(words in vec(vec(prop_oneof![1..=255_u8, prop::sample::select(b"\n\r'\"\\$`#% ".to_vec())], 0..12), 1..6)) {
            let quoted: Vec<_> = words.iter().map(|word| quote(word)).collect();
            prop_assert!(quoted.concat().bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'#'));
            let script = format!("nl='\n'; printf '%s\\0' {}", quoted.join(" "));
            let expected: Vec<u8> = words.iter().flat_map(|word| word.iter().copied().chain([0])).collect();
            for shell in ["sh", "bash"] {
                prop_assert_eq!(&Command::new(shell).args(["-c", &script]).output().unwrap().stdout, &expected);
            }
        }
    }
}
