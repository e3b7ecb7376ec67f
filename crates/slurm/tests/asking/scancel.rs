use dandori_model::api::Action;
use dandori_model::slurm::Audience;
use dandori_model::slurm::listing::{ListedJob, ListedRow};
use dandori_model::{JobId, State, Target};
use dandori_slurm::Fault;
use dandori_slurm::getopt::{self, Line, Rest};
use dandori_slurm::scancel::{Asked, OPTIONS};
use proptest::prelude::*;

use crate::{made_of, seeded, words};

fn ask(line: &str) -> Result<Asked, Fault> {
    Asked::read(getopt::read(OPTIONS, words(line), Rest::Mixed).unwrap(), |_| None)
}

fn shown(targets: &[Target]) -> String {
    targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn ids_and_signals_are_read() {
    assert_eq!(shown(&ask("1,2_3 '4_[1-2,9%2]' '5_*' '6 7'").unwrap().ids), "1 2_3 4_1 4_2 4_9 5 6 7");
    for line in ["", "''", "0", "x", "7_", "7_[5", "7.0", "7_[0-9999999]", "-t done", "-s FOO 7", "-s USR1"] {
        assert_eq!(ask(line).unwrap_err().status, 1, "{line}");
    }
    let signal = |signal, audience| Action::Signal { signal, audience };
    for (line, action) in [
        ("7 -f -s KILL", Action::Cancel),
        ("7 --signal SIGTERM", signal(15, None)),
        ("7 -b", signal(9, Some(Audience::Shell))),
        ("7 -bf -s10", signal(10, Some(Audience::All))),
    ] {
        assert_eq!(ask(line).unwrap().action(), action);
    }
}

#[test]
fn a_filter_picks_tasks_out_of_an_array_only_where_it_must() {
    let job = |id, rows: &[(&str, State)]| {
        let rows = rows.iter().map(|(tasks, state)| ListedRow::bare(Some(tasks.parse().unwrap()), *state));
        ListedJob { id: JobId(id), rows: rows.collect(), ..ListedJob::default() }
    };
    // The first array goes on in a second page.
    let jobs = [
        job(1, &[("0", State::Running)]),
        job(1, &[("1-2", State::Queued)]),
        job(9, &[("0-99", State::Held)]),
    ];
    for (line, expected) in
        [("--me", "1 9"), ("-t PD", "1_1 1_2 9"), ("-t R", "1_0"), ("--me -s USR1", "1_0"), ("-R r", "")]
    {
        assert_eq!(shown(&ask(line).unwrap().choose(&jobs).unwrap()), expected, "{line}");
    }
    assert_eq!(shown(&ask("--me 1_0").unwrap().choose(&jobs[..1]).unwrap()), "1_0");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_word_comes_to_mean_every_job(word in made_of(&["7", "0", "_", "[", "]", "-", ",", " ", ".", "*", "%", "é"])) {
        let line = Line { options: Vec::new(), operands: vec![word.as_str().into()] };
        prop_assert!(Asked::read(line, |_| None).ok().is_none_or(|asked| !asked.ids.is_empty() && word.contains('7')));
    }
}
