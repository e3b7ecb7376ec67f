//! Commands that are missing, hang, or say too little.

use std::fs;
use std::process::Command;

use dandori_model::Span;

use super::*;

pub const NO_JOBS: &str = "echo 'JOBID|~|STATE|~|EXIT_CODE|~|START_TIME|~|REASON|~|NAME|~|'";

/// Puts a script first on `PATH`.
pub fn install(site: &mut Site, name: &str, script: &str) {
    install_in(site, "bin", name, script);
}

fn install_in(site: &mut Site, folder: &str, name: &str, script: &str) {
    // Were it written by this process, another test's child could hold it open, and it could not be run.
    let write = r#"mkdir -p "$0" && printf '#!/bin/sh\n%s\n' "$2" >"$0/$1" && chmod +x "$0/$1""#;
    let folder = site.path(folder);
    assert!(
        Command::new("sh").args(["-c", write]).arg(&folder).args([name, script]).status().unwrap().success()
    );
    site.search_first(&folder);
}

/// A Slurm that has no jobs.
fn slurm() -> Site {
    let mut site = Site::new(System::Slurm);
    for name in ["sbatch", "squeue", "scancel", "sinfo"] {
        install(&mut site, name, NO_JOBS);
    }
    install(&mut site, "sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1");
    site
}

#[test]
fn a_failed_submission_is_rejected_only_when_that_is_certain() {
    let mut site = slurm();
    let batch = site.open();
    let order = site.order("true", Needs::default());
    for (script, expected) in [
        ("echo 'Welcome'; echo '12;cluster'", "Accepted(Id(\"12\"))"),
        ("echo 'error: Invalid account' >&2; exit 1", "Rejected(\"error: Invalid account\")"),
        ("echo 'error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1", "Busy"),
        ("echo 'error: Socket timed out on send/recv operation' >&2; exit 1", "Unknown"),
        ("printf 12", "Unknown"),
        ("true", "Unknown"),
        ("exit 1", "Unknown"),
        ("echo 'error: Invalid' >&2; kill -9 $$", "Unknown"),
    ] {
        install(&mut site, "sbatch", script);
        let outcome = format!("{:?}", batch.submit(&order));
        assert!(outcome.starts_with(expected), "{script}: {outcome}");
    }
    assert_rejected(&batch, &site.order("a\0b", Needs::default()), "zero byte");
    assert_rejected(
        &batch,
        &Order { variables: vec![("A;B".into(), "".into())], ..order },
        "name of a variable",
    );
}

#[test]
fn a_bad_answer_is_never_an_empty_list() {
    let mut site = slurm();
    let (batch, id) = (site.open(), Id::new("1").unwrap());
    assert_eq!(batch.list(), Ok(Vec::new()));
    let failed = format!("{NO_JOBS}; exit 1");
    let cut = format!("{NO_JOBS}; printf '1|~|RUNN'");
    for script in ["true", "echo 'Down for maintenance'", &failed, &cut] {
        install(&mut site, "squeue", script);
        assert!(batch.list().is_err(), "{script}");
        assert!(matches!(batch.inquest(std::slice::from_ref(&id), site.since)[&id], Finding::CannotTell(_)));
    }
    install(&mut site, "squeue", "exec cat /dev/zero");
    assert_eq!(batch.list().unwrap_err().0, "squeue wrote more than 256M");

    install(&mut site, "squeue", NO_JOBS);
    install(
        &mut site,
        "sacct",
        "echo 'JobIDRaw|~|State|~|ExitCode|~|JobName|~|'; echo 'sacct: error: no database' >&2",
    );
    assert!(matches!(batch.inquest(std::slice::from_ref(&id), site.since)[&id], Finding::CannotTell(_)));

    let mut site = pbs::site();
    install(&mut site, "qstat", "[ $1 != --version ] || echo pbs_version");
    assert_eq!(
        site.open().inquest(std::slice::from_ref(&id), site.since)[&id],
        Finding::CannotTell("qstat left out job 1".into())
    );
}

#[test]
fn a_command_that_hangs_is_killed_with_its_children() {
    let mut site = slurm();
    site.settings.patience = Span::seconds(2);
    let batch = until(|| Batch::open(site.settings.clone()));
    install(&mut site, "sbatch", "sleep 600 & echo $! >child; wait");
    let child = until(|| {
        let outcome = batch.submit(&site.order("true", Needs::default()));
        assert_eq!(outcome, Submitted::Unknown("sbatch did not answer within 2s".into()));
        fs::read_to_string(site.path("child"))
    });
    until(|| match fs::read_to_string(format!("/proc/{}/stat", child.trim())) {
        Ok(stat) if !stat.contains(") Z") => Err(stat),
        _ => Ok(()),
    });
}

#[test]
fn dandoris_own_commands_are_passed_over() {
    let mut site = slurm();
    install(&mut site, "sbatch", "echo 5");
    install_in(&mut site, "wrapped", "sbatch", "echo slurm 23.02.0; echo This sbatch is dandori 0.1.0 >&2");
    install_in(&mut site, "linked", "dandori", "echo 6");
    for name in ["sbatch", "squeue"] {
        std::os::unix::fs::symlink("dandori", site.path("linked").join(name)).unwrap();
    }
    assert_eq!(accepted(&site.open(), &site.order("true", Needs::default())).as_str(), "5");

    site.set("PATH", site.path("linked"));
    assert!(Batch::open(site.settings.clone()).err().unwrap().0.starts_with("there is no sbatch on PATH"));
    site.settings.extra = vec!["--clusters=other".into()];
    assert!(Batch::open(site.settings).err().unwrap().0.contains("--clusters"));
}

#[test]
fn a_job_that_ended_before_midnight_is_found_after_it() {
    let mut site = slurm();
    let order = site.order("true", Needs::default());
    let tag = order.tag.as_str();
    let sbatch = format!(r#"printf '%s\n' "$@" | grep -m1 'dandori.*{tag}$' >"$HOME/name"; echo 7"#);
    install(&mut site, "sbatch", &sbatch);
    // As the real one, it tells only of today unless it is given ids or an earlier start.
    let sacct = r#"echo 'JobIDRaw|~|State|~|ExitCode|~|JobName|~|'
        case "$*" in *--jobs=7* | *--starttime=2020-01-01T*)
            echo "7|~|COMPLETED|~|0:0|~|$(cat "$HOME/name")|~|" ;;
        esac"#;
    install(&mut site, "sacct", sacct);
    let batch = site.open();
    let id = accepted(&batch, &order);
    let since: Moment = "2020-01-01T23:59:00Z".parse().unwrap();
    let finding = batch.inquest(std::slice::from_ref(&id), since).remove(&id).unwrap();
    assert!(matches!(finding, Finding::Known(Job { state: State::Ended(_), .. })), "{finding:?}");
    assert_eq!(batch.find(&[order.tag], since).unwrap()[0].id, id);
}
