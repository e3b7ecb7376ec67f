use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use proptest::prelude::*;

use super::rig::Rig;
use super::{seeded, strings};
use crate::{Solver, Unsolved, own_platform, solve, spec, tool};

fn passes(text: &str) -> bool {
    spec::check(text, &strings(&["ours"]), "linux-64").is_ok()
}

#[test]
fn a_spec_stays_within_the_channels() {
    for text in ["a", "ours::a>=1,<2", "ours/noarch::a", "a 1.* h_0", "a[version='>=1,<=2', build=h*]"] {
        assert!(passes(text), "{text} was refused");
    }
    let elsewhere = ["other::a", "ours/label/x::a", "ours::other::a", "other:x:a", "a[channel=other]"];
    let odd = ["a[build=x url=y]", "a(channel=other)", "file:///a.conda", "a-1-0.tar.bz2", "ours::--offline"];
    for text in elsewhere.into_iter().chain(odd) {
        assert!(!passes(text), "{text} was accepted");
    }
}

#[test]
fn a_missing_tool_is_named_with_how_to_install_it() {
    let rig = Rig::new();
    let solver = Solver { program: rig.path("absent"), ..rig.solver() };
    let outcome = solver.solve(&strings(&["a"]), &[rig.channel()], own_platform());
    assert!(matches!(outcome, Err(Unsolved::Unavailable(why)) if why.contains("install micromamba")));
}

#[test]
fn a_program_that_hangs_is_ended() {
    let error = tool::run(Command::new("sleep").arg("600"), Duration::ZERO).err().unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}

#[test]
#[ignore = "needs micromamba"]
fn a_request_is_locked_with_what_it_depends_on() {
    let rig = Rig::with(&["base=1", "base=2", "app=1:base<2"]);
    fs::create_dir(rig.path("solver")).unwrap();
    fs::write(rig.path("solver/.condarc"), "pinned_packages: [base=2]\n").unwrap();
    let lock = rig.solve(&["app"]).unwrap();
    assert_eq!(lock.packages.iter().map(ToString::to_string).collect::<Vec<_>>(), ["base=1=0", "app=1=0"]);
    assert_eq!(rig.solve(&["base 1", &format!("{}::app", rig.channel())]).unwrap().id, lock.id);
    rig.publish(&["app=2"]);
    assert_eq!(rig.solve(&["app"]).unwrap().packages[0].to_string(), "app=2=0");
}

#[test]
#[ignore = "needs micromamba"]
fn a_bad_request_is_told_from_a_bad_channel() {
    let rig = Rig::with(&["base=1", "base=2", "app=1:base<2"]);
    for (specs, word) in [(&["nope"][..], "nope"), (&["app", "base=2"], "base"), (&["app>>=1"], "version")] {
        let outcome = rig.solve(specs);
        assert!(matches!(&outcome, Err(Unsolved::Refused(why)) if why.contains(word)), "{outcome:?}");
    }
    assert!(matches!(Rig::new().solve(&["app"]), Err(Unsolved::Unavailable(_))));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_spec_sets_a_channel(before in "a(\\[|\\(|\\[build=x[, ]{1,2}|\\[version='1'[, ]?)['\"]?", after in " ?=b'?[\\])]") {
        let text = format!("{before}channel{after}");
        prop_assert!(!passes(&text));
    }

    #[test]
    fn no_odd_answer_becomes_a_lock(text in "(\\{|\\}|\\[|\\]|\"actions\":|\"LINK\":|1|,){0,10}", code in 0..2) {
        let output = tool::Output { status: ExitStatus::from_raw(code << 8), out: text.into(), errors: Vec::new() };
        prop_assert!(solve::read_answer(&output).is_err());
    }
}
