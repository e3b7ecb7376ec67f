//! The file of `--multi-prog`, whose lines are `RANKS COMMAND...`.

use dandori_model::OsText;

use crate::{Fault, values};

/// The command of each rank. `%t` is the rank, and `%o` its place among those of its line.
pub fn read(text: &[u8], tasks: u32, more: &[OsText]) -> Result<Vec<Vec<OsText>>, Fault> {
    let mut commands = vec![Vec::new(); tasks as usize];
    let text = String::from_utf8_lossy(text).replace("\\\n", "");
    for (number, line) in (1..).zip(text.lines()) {
        let fault =
            |problem: &str| Fault::refused(format!("line {number} of the --multi-prog file {problem}"));
        let words = shlex::split(line).ok_or_else(|| fault("has a quote that is not closed"))?;
        let Some((ranks, command)) = words.split_first() else { continue };
        if command.is_empty() {
            return Err(fault("has no command"));
        }
        let ranks = match &**ranks {
            "*" => (0..tasks).filter(|&rank| commands[rank as usize].is_empty()).collect(),
            listed => ranks_in(listed, tasks).ok_or_else(|| {
                fault(&format!("must begin with * or with tasks below {tasks}, like 0,2-3"))
            })?,
        };
        for (offset, rank) in ranks.into_iter().enumerate() {
            let fill =
                |word: &String| word.replace("%t", &rank.to_string()).replace("%o", &offset.to_string());
            let words = command.iter().map(|word| OsText(fill(word).into())).chain(more.iter().cloned());
            if !std::mem::replace(&mut commands[rank as usize], words.collect()).is_empty() {
                return Err(fault(&format!("gives task {rank} a second command")));
            }
        }
    }
    match commands.iter().position(Vec::is_empty) {
        Some(rank) => Err(Fault::refused(format!("the --multi-prog file has no command for task {rank}"))),
        None => Ok(commands),
    }
}

fn ranks_in(list: &str, tasks: u32) -> Option<Vec<u32>> {
    let mut ranks = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        ranks.extend(values::number(first)?..=values::number::<u32>(last).filter(|&last| last < tasks)?);
        if ranks.len() > tasks as usize {
            return None;
        }
    }
    Some(ranks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_rank_gets_its_line() {
        let commands = read(b"# roles\n1,3 work 'a %t' %o\n\n* lead %o\n", 4, &["x".into()]).unwrap();
        let line = |words: &Vec<OsText>| words.iter().map(OsText::lossy).collect::<Vec<_>>().join("|");
        let lines: Vec<_> = commands.iter().map(line).collect();
        assert_eq!(lines, ["lead|0|x", "work|a 1|0|x", "lead|1|x", "work|a 3|1|x"]);
        assert!(read(b"0 a", 2, &[]).unwrap_err().message.contains("task 1"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_file_is_refused_or_leaves_no_task_out(text in "([0-3*,-]{1,3} [a'%t#]{0,3}\n){0,3}", tasks in 1..4u32) {
            if let Ok(commands) = read(text.as_bytes(), tasks, &[]) {
                prop_assert_eq!(commands.iter().filter(|it| !it.is_empty()).count(), tasks as usize);
            }
        }
    }
}
