//! The options, directives and formats of Slurm's commands.

use dandori_model::slurm::FileNaming;
use dandori_model::slurm::listing::{ListedJob, ListedRow};
use dandori_model::{JobId, Launch, OsText, Program, Span, State, Submission, Usage};
use dandori_slurm::getopt::{self, Rest};
use dandori_slurm::report::Setting;
use dandori_slurm::report::accounts::Accounts;
use dandori_slurm::report::sacct::Sacct;
use dandori_slurm::report::scontrol::Scontrol;
use dandori_slurm::report::sinfo::Sinfo;
use dandori_slurm::report::squeue::Squeue;
use dandori_slurm::srun::layout::{Defaults, Room, Shape};
use dandori_slurm::srun::{Options, pmi, programs};
use dandori_slurm::values::{self, Dependencies, Export, GpuCount, Gres, Lean};
use dandori_slurm::{sbatch, scancel};
use jiff::{Timestamp, ZonedDateTime};

use crate::model::{NOW, check_array, zone};
use crate::{parts, text};

fn now() -> ZonedDateTime {
    Timestamp::from(NOW).to_zoned_datetime(zone())
}

fn words(line: &str) -> Vec<OsText> {
    line.split_terminator(' ').map(Into::into).collect()
}

fn variable(list: &str, name: &str) -> Option<OsText> {
    list.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(Into::into)
}

pub fn values(input: &[u8]) {
    let text = &*text(input);
    if let Some(array) = values::array(text) {
        check_array(&array);
    }
    if let Some(gpus) = GpuCount::read(text) {
        assert_eq!(GpuCount::read(&gpus.to_string()), Some(gpus));
    }
    let _ = (values::time(text), values::memory(text), values::warning(text), values::node_range(text));
    let _ = (values::licenses(text), values::constraint(text), Dependencies::read(text), Gres::read(text));
    let _ = [Lean::Future, Lean::Present].map(|lean| values::moment(text, &now(), lean));
    Export::read(input);
    let naming = FileNaming {
        job: JobId(7),
        array: Some((JobId(5), 2)),
        step: Some(0),
        rank: 1,
        node_index: 0,
        restarts: 0,
        name: "né",
        user: "ann",
        node: "n1.example",
    };
    naming.expand(&OsText(input.into()));
}

pub fn sbatch(input: &[u8]) {
    let text = text(input);
    let [script, line, variables] = parts(&text);
    let script = script.as_bytes();
    let _ = (sbatch::check_script(script), sbatch::misplaced(script), sbatch::has_directives(script));
    let Ok(line) = getopt::read(&sbatch::options(), words(line), Rest::Operands) else { return };
    let Ok(mut asked) = sbatch::Asked::read(line.options, |name| variable(variables, name), script) else {
        return;
    };
    let mut submission = Submission::of(Launch::of(Program::Command(words("true")), "/".into()));
    let _ = (asked.job.exported(), asked.job.fill(&mut submission, now).map(|()| submission.check()));
}

pub fn srun(input: &[u8]) {
    let text = text(input);
    let [line, variables, file] = parts(&text);
    let _ = programs::read(file.as_bytes(), 4, &[]);
    let mut table = pmi::Table::new("job".into(), 4, None);
    file.lines().for_each(|line| drop(table.answer(line)));

    let Ok(line) = getopt::read(&Options::known(), words(line), Rest::Operands) else { return };
    let Ok(options) = Options::read(line, true, |name| variable(variables, name)) else { return };
    let rooms = [Room { cores: 4, gpus: 2 }; 3];
    let Ok(shape) = Shape::of(&options, &["a", "b", "c"], &rooms, Defaults::default()) else { return };
    if let Some(shares) = shape.lay_out(&rooms, &rooms) {
        assert_eq!(shares.iter().map(|share| share.ranks.len()).sum::<usize>(), shape.tasks as usize);
        pmi::mapping(&shares);
    }
}

fn jobs() -> Vec<ListedJob> {
    let hour = Span::seconds(3600);
    let ran = ListedRow {
        nodes: vec!["n1".into(), "n2".into()],
        started: Some(NOW - hour),
        ended: Some(NOW),
        seconds: hour,
        usage: Some(Usage::default()),
        ..ListedRow::bare(None, State::Succeeded)
    };
    let job = |(id, row)| ListedJob {
        id: JobId(id),
        name: "né".into(),
        submitted: NOW - hour,
        rows: vec![row],
        ..ListedJob::default()
    };
    (1..).zip([ran, ListedRow::bare("0-8:2,9".parse().ok(), State::Queued)]).map(job).collect()
}

pub fn reports(input: &[u8]) {
    let text = text(input);
    let Some((command, line)) = text.split_once(' ') else { return };
    let (words, mut jobs) = (words(line), jobs());
    let setting = &Setting { now: NOW, zone, variable: |_| None, account: |_| None };
    match command {
        "squeue" => drop(Squeue::read(words, setting).map(|it| it.lines(&jobs, setting).count())),
        "sacct" => drop(Sacct::read(words, setting).map(|it| {
            it.narrow(&mut jobs, setting);
            it.lines(&jobs, setting).count()
        })),
        "sinfo" => drop(Sinfo::read(words, setting).map(|it| it.lines(&[], &[], setting))),
        "scontrol" => drop(Scontrol::read(words, setting)),
        "sacctmgr" => drop(Accounts::of_sacctmgr(words).map(|it| it.lines("ann", &[], &[], setting))),
        "sshare" => drop(Accounts::of_sshare(words).map(|it| it.lines("ann", &[], &[], setting))),
        _ => {
            let Ok(line) = getopt::read(scancel::OPTIONS, words, Rest::Mixed) else { return };
            drop(scancel::Asked::read(line, |_| None).map(|it| it.choose(&jobs)));
        }
    }
}
