use dandori_model::OsText;
use dandori_slurm::getopt::{Known, Line, Misuse, Rest, Takes, read};
use dandori_slurm::job::table::known;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{made_of, seeded, words};

const KNOWN: &[Known<()>] = &[
    known("jobs", Some('j'), Takes::Value, ()),
    known("mem", None, Takes::Value, ()),
    known("mem-per-cpu", None, Takes::Value, ()),
    known("hold", Some('H'), Takes::Nothing, ()),
    known("kill", Some('k'), Takes::MaybeValue, ()),
];

fn shown(line: &str, rest: Rest) -> Result<String, Misuse> {
    let Line { options, operands } = read(KNOWN, words(line), rest)?;
    let options = options
        .iter()
        .map(|it| it.value.as_ref().map_or(it.long.into(), |value| format!("{}={value}", it.long)));
    Ok(options.chain(operands.iter().map(|word| format!("<{word}>"))).collect::<Vec<_>>().join(" "))
}

#[test]
fn options_are_read_as_getopt_long_reads_them() {
    for (line, expected) in [
        ("--job 1 --mem=2 --mem-p 3", "jobs=1 mem=2 mem-per-cpu=3"),
        ("-Hj1 -Hj 2 -j -H", "hold jobs=1 hold jobs=2 jobs=-H"),
        ("-k a -koff --kill b --kill=c", "kill kill=off kill kill=c <a> <b>"),
        ("- -H -- -j", "hold <-> <-j>"),
    ] {
        assert_eq!(shown(line, Rest::Mixed).unwrap(), expected);
    }
    assert_eq!(shown("-H a -j -- b", Rest::Operands).unwrap(), "hold <a> <-j> <--> <b>");
    for (line, expected) in [
        ("--me 1", "option '--me' is ambiguous; possibilities: '--mem' '--mem-per-cpu'"),
        ("--=1", "unrecognized option '--=1'"),
        ("-Hz", "invalid option -- 'z'"),
        ("--hold=1", "option '--hold' doesn't allow an argument"),
        ("--job", "option '--jobs' requires an argument"),
        ("-j", "option requires an argument -- 'j'"),
    ] {
        assert_eq!(shown(line, Rest::Mixed).unwrap_err().to_string(), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_comes_through_in_every_spelling(values in vec((vec(any::<u8>(), 1..6), 0..5_usize), 0..5)) {
        let spelt = values.iter().flat_map(|(value, form)| match ["-j", "--jobs=", "--j=", "-j", "--jo"][*form].as_bytes() {
            option if *form < 3 => vec![OsText([option, value].concat())],
            option => vec![OsText(option.into()), OsText(value.clone())],
        });
        let line = read(KNOWN, spelt, Rest::Mixed).unwrap();
        prop_assert!(line.operands.is_empty());
        let found: Vec<_> = line.options.into_iter().map(|it| it.value.unwrap().0).collect();
        prop_assert_eq!(found, values.into_iter().map(|it| it.0).collect::<Vec<_>>());
    }

    #[test]
    fn the_words_of_a_command_stay_as_they_are(line in vec(made_of(&["-", "--", "j", "H", "k", "=", "é", "mem"]), 0..5)) {
        let line: Vec<OsText> = line.iter().map(|word| word.as_str().into()).collect();
        if let Ok(read) = read(KNOWN, line.clone(), Rest::Operands) {
            prop_assert!(line.ends_with(&read.operands));
        }
    }
}
