use std::collections::BTreeSet;

use dandori_model::{Launch, Output, Program, Size, Span, Submission};
use dandori_slurm::Fault;
use dandori_slurm::getopt::{self, Rest, Takes};
use dandori_slurm::job::{Flag, Job, Opt};
use dandori_slurm::sbatch::{self, Asked};
use proptest::prelude::*;

use crate::{made_of, now, seeded, words};

fn ask(line: &str, variables: &str, directives: &str) -> Result<Job, Fault> {
    let line = getopt::read(&sbatch::options(), words(line), Rest::Operands).unwrap();
    let variable = |name: &str| {
        variables.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).map(Into::into)
    };
    Asked::read(line.options, variable, format!("#!/bin/sh\n{directives}\n").as_bytes())
        .map(|asked| asked.job)
}

fn submission(line: &str) -> Result<Submission, Fault> {
    let mut submission = Submission::of(Launch::of(Program::Command(words("true")), "/".into()));
    ask(line, "", "")?.fill(&mut submission, now).map(|()| submission)
}

#[test]
fn directives_are_one_list_of_words_before_the_first_command() {
    for (directives, name) in [
        ("#SBATCH -J a -J b", "b"),
        ("#SBATCH-J\n\n  # remark\n#SBATCH 'a b'\"$USER\"", "a b$USER"),
        ("#SBATCH -J a#b", "a"),
        ("#SBATCH -J a\\ \\#b", "a #b"),
        ("#SBATCH -J a\n #SBATCH -J b\n##SBATCH -J c\ntrue\n#SBATCH -J d", "a"),
        ("#SBATCH -J a\n#PBS -N b", "a"),
    ] {
        assert_eq!(ask("", "", directives).unwrap().name.unwrap(), name, "{directives}");
    }
    for (directives, status, message) in [
        ("#SBATCH -J a b", 255, "Invalid directive found in batch script: b"),
        ("#SBATCH --colour", 255, "unrecognized option '--colour'"),
        ("\n#SBATCH -J 'a", 1, "line 3: Unmatched quote"),
        ("#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -n2", 1, "hetjob"),
    ] {
        let fault = ask("", "", directives).unwrap_err();
        assert!(fault.status == status && fault.message.contains(message), "{fault:?}");
    }
}

#[test]
fn the_command_line_stands_over_variables_and_they_over_directives() {
    let variables =
        "SBATCH_JOB_NAME=v SBATCH_TIMELIMIT=2 SBATCH_EXCLUSIVE=1 SBATCH_NO_REQUEUE=0 SBATCH_MEM_PER_CPU=1";
    let job = ask("-J line", variables, "#SBATCH -J d -t 3 -c 4 --mem 5").unwrap();
    assert_eq!(
        (job.name.unwrap(), job.time, job.cpus_per_task),
        ("line".into(), Some(Span::seconds(120)), Some(4))
    );
    assert_eq!(
        (job.exclusive, job.no_requeue, job.memory, job.memory_per_cpu),
        (true, false, Some(Size::mib(5)), None)
    );
}

#[test]
fn the_lines_of_pbs_and_lsf_are_translated_or_named() {
    let pbs =
        "#PBS -N a -l select=2:ncpus=8:mpiprocs=4:mem=2gb,walltime=01:00:00 -V\n#PBS -k oe -l place=scatter";
    let job = ask("", "", pbs).unwrap();
    let same = ask("-J a -N2 --ntasks-per-node 4 -c2 --mem 2G -t 60", "", "").unwrap();
    assert_eq!(job, Job { foreign: ["#PBS -k".into(), "#PBS -l place".into()].into(), ..same });
    assert_eq!(ask("--ignore-pbs", "", pbs).unwrap(), Job::default());

    let job = ask("", "", "#BSUB -J a[1-4]%2 -n 3 -W 1:30 -o %J.%I\n#BSUB -R 'span[hosts=1]'").unwrap();
    let same = ask("-J a -a 1-4%2 -n3 -t 90 -o %A.%a", "", "").unwrap();
    assert_eq!(job, Job { foreign: ["#BSUB -R".into()].into(), ..same });
}

#[test]
fn amounts_for_tasks_and_gpus_become_amounts_for_each_node() {
    // Nodes, cores, megabytes and GPUs.
    for (line, expected) in [
        ("", (1, 1, 0, 0)),
        ("-n4 -c2 --mem-per-cpu 100", (1, 8, 800, 0)),
        ("-n5 -N2", (2, 3, 0, 0)),
        ("-n1 -N2", (1, 1, 0, 0)),
        ("-n9 --ntasks-per-node 4", (3, 4, 0, 0)),
        ("-N2-4 --ntasks-per-node 3 --mem 1G", (2, 3, 1024, 0)),
        ("-n8 -O --mincpus 2", (1, 2, 0, 0)),
        ("-w n[1-3]", (3, 1, 0, 0)),
        ("--gres gpu:2 --cpus-per-gpu 3 --mem-per-gpu 10", (1, 6, 20, 2)),
        ("-N2 -G 4", (2, 1, 0, 2)),
        ("-G 4 --gpus-per-node 2", (2, 1, 0, 2)),
        ("-n3 --gpus-per-task 2", (1, 3, 0, 6)),
        ("-G 2 --ntasks-per-gpu 2", (1, 4, 0, 2)),
        ("--tres-per-task cpu=2,gres/gpu:1", (1, 2, 0, 1)),
        ("--gpus-per-node 0", (1, 1, 0, 0)),
    ] {
        let it = submission(line).unwrap().request;
        assert_eq!(
            (it.node_count(), it.cores(), it.memory.unwrap_or_default().0 >> 20, it.devices()),
            expected,
            "{line}"
        );
    }
    let whole = submission("--mem 0").unwrap().request;
    assert!(whole.exclusive && whole.memory.is_none());
    for (line, message) in [
        ("--mem 1 --mem-per-cpu 1", "mutually exclusive"),
        ("--mem-per-gpu 1", "needs GPUs"),
        ("-N1 -n4 --ntasks-per-node 2", "not available"),
        ("-N3 -w a", "--nodelist cannot"),
        ("--gres mps:1", "--gres cannot"),
        ("-N2 -C '[a|b]'", "--constraint cannot"),
        ("-d aftercorr:1", "aftercorr"),
    ] {
        assert!(submission(line).unwrap_err().message.contains(message), "{line}");
    }
}

#[test]
fn stderr_follows_stdout_and_a_model_of_gpu_is_a_feature() {
    let Submission { launch, placement, .. } = submission("-o a -C 'b|c' -G a100:1").unwrap();
    assert_eq!([launch.stdout, launch.stderr], [Output::File("a".into()), Output::File("a".into())]);
    let filter = placement.filter.unwrap();
    let accepts = |labels: [(&str, &str); 2]| {
        filter.accepts(
            dandori_model::Labels::from(labels.map(|(key, value)| (key.into(), value.into()))).iter(),
        )
    };
    assert!(accepts([("gpu", "A100-sxm4"), ("b", "yes")]) && accepts([("gpu", "a100"), ("features", "x,c")]));
    assert!(!accepts([("gpu", "a1000"), ("b", "yes")]) && !accepts([("gpu", "a100"), ("b", "no")]));
}

#[test]
fn no_warning_holds_what_a_tool_could_take_for_an_id_or_a_failure() {
    let options = sbatch::options();
    assert_eq!(options.iter().map(|it| it.long).collect::<BTreeSet<_>>().len(), options.len());
    let letters: Vec<_> = options.iter().filter_map(|it| it.short).collect();
    assert_eq!(BTreeSet::from_iter(&letters).len(), letters.len());

    let mut job =
        ask("-q 1 -M 2 -m plane=3 --mail-type TIME_LIMIT_90 --kill-on-invalid-dep no", "", "#PBS -5 6")
            .unwrap();
    for option in options {
        if let Flag::Job(meaning @ Opt::Harmless(_)) = option.meaning {
            job.set(meaning, option.long, (option.takes != Takes::Nothing).then(|| "7".into()).as_ref())
                .unwrap();
            assert!(job.warnings().any(|it| it.starts_with(&format!("--{} ", option.long))));
        }
    }
    assert_eq!(job.warnings().find(|it| it.contains(char::is_numeric) || it.contains("failed")), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn quoted_text_comes_through_a_directive(text in made_of(&["a", " ", "#", "$", "\"", "'", "\\", "é", "-"])) {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        let job = ask("", "", &format!("#SBATCH --comment \"{escaped}\" # remark")).unwrap();
        prop_assert_eq!(job.comment.unwrap_or_default(), text);
    }

    #[test]
    fn any_directives_are_read_or_refused(text in made_of(&[
        "\n#SBATCH ", "\n#PBS ", "\n#BSUB ", "-l ", "-J", "-n", "-W ", "nodes=2", ":", "ppn=0", "ncpus=3", "[", "'", "é", " ", "1",
    ])) {
        prop_assert!(ask("", "", &text).err().is_none_or(|fault| [1, 255].contains(&fault.status)));
    }

    #[test]
    fn every_layout_has_room_for_all_tasks(tasks in 1..50_u32, cpus in 1..4_u32, each in proptest::option::of(1..9_u32)) {
        let job = Job { tasks: Some(tasks), cpus_per_task: Some(cpus), tasks_per_node: each, ..Job::default() };
        let mut submission = submission("").unwrap();
        for nodes in job.node_counts().unwrap() {
            job.spread(nodes, &mut submission).unwrap();
            let cores = submission.request.cores();
            let layout = submission.launch.slurm.as_ref().unwrap().layout(&vec![cores; nodes as usize]);
            prop_assert_eq!(layout.iter().sum::<u32>(), tasks);
            prop_assert!(layout.iter().all(|&here| here >= 1 && here * cpus <= cores && here <= each.unwrap_or(tasks)));
        }
    }
}
