//! The dialogues of advice, and the hint at the survey.

use std::io::Write;

use super::Terminal;
use crate::support::Cluster;

#[test]
fn advise_asks_for_weights_and_the_survey_for_answers() {
    let cluster = Cluster::up(2);
    let mut advise = Terminal::start(&cluster, "advise");
    advise.keyboard.write_all(b"\n9\n5\n\n2\n\n\n").unwrap();
    advise.process.finish().ok();
    advise.await_text("Type one of 0, 1");
    advise.await_text("--prefer compute=5,parallel=2");

    let mut survey = Terminal::start(&cluster, "survey answer");
    survey.keyboard.write_all(format!("\n{}", "5\n".repeat(19)).as_bytes()).unwrap();
    survey.process.finish().ok();
    survey.await_text("answered 19 of the 20");
}

#[test]
fn the_survey_is_offered_once_and_only_to_a_person() {
    let cluster = Cluster::up(1);
    assert!(!cluster.dandori("submit -- true").ok().stderr.contains("survey"));
    let mut first = Terminal::start(&cluster, "submit -- true");
    first.process.finish().ok();
    first.await_text("dandori survey answer");

    let mut second = Terminal::start(&cluster, "submit --prefer quick -- true");
    second.process.finish().ok();
    // What is written after the command has ended follows all that it wrote.
    second.keyboard.write_all(b"the end").unwrap();
    second.await_text("the end");
    assert!(second.screen().contains("survey rate 3 yes") && !second.screen().contains("survey answer"));
}
