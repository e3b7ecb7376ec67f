use dandori_model::Size;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn words(line: &str) -> Vec<String> {
    shell::Shell::new(line, &[]).next().unwrap_or_default().words
}

fn command(line: &str) -> Description {
    Description { command: words(line), ..Description::default() }
}

fn script(line: &str, text: &str) -> Description {
    Description { script: Some(text.into()), ..command(line) }
}

fn kind(line: &str) -> Kind {
    Traits::of(&command(line)).kind
}

fn keys_with(job: &Description, value: f32) -> Vec<u32> {
    let is_it = |one: &&Parameter| one.log().is_some_and(|log| (log - value.ln()).abs() < 1e-4);
    Traits::of(job).parameters.iter().filter(is_it).map(|one| one.key).collect()
}

#[test]
fn every_spelling_of_an_option_is_the_same_parameter() {
    let keys = keys_with(&command("sim --n 2000"), 2000.0);
    assert_eq!(keys.len(), 1);
    for line in
        ["sim --n=2000", "sim -n 2000", "sim -n2000", "sim n=2000", "sim --fast --n 2e3 x", "sim -n 2k"]
    {
        assert_eq!(keys_with(&command(line), 2000.0), keys, "{line}");
    }
}

#[test]
fn positionals_are_told_apart_by_their_place() {
    assert_eq!(keys_with(&command("sim 5 7"), 7.0), keys_with(&command("sim 6 --x 1 9"), 9.0));
    assert_ne!(keys_with(&command("sim 5 7"), 7.0), keys_with(&command("sim 7 5"), 7.0));
}

#[test]
fn wrappers_hide_neither_the_program_nor_its_parameters() {
    let plain = command("./sim --n 300");
    for line in [
        "/opt/bin/sim --n 300",
        "python3.12 -u sim --n 300",
        "python -m sim --n 300",
        "env -u HOME A=1 nice -n 5 time -v ./sim --n 300",
        "mpirun -n 4 --bind-to core --mca btl tcp ./sim --n 300",
        "srun --ntasks=4 -p long ./sim --n 300",
        "timeout 10m conda run -n work ./sim --n 300",
        "sh -c 'cd /data && ./sim --n 300 > out.log 2>&1'",
        "bash -lc './sim \"$@\"' bash --n 300",
    ] {
        assert_eq!(kind(line), Traits::of(&plain).kind, "{line}");
        assert_eq!(keys_with(&command(line), 300.0), keys_with(&plain, 300.0), "{line}");
    }
}

#[test]
fn different_programs_behind_one_wrapper_are_different_kinds() {
    for (a, b) in [
        ("python a.py", "python b.py"),
        ("python -m a", "python -m b"),
        ("python -c 'print(1)'", "python -c 'exit(1)'"),
        ("bash stage_1.sh", "bash stage_2.sh"),
        ("sh -c 'echo go; a'", "sh -c 'echo go; b'"),
        ("mpirun -n 4 a", "mpirun -n 4 b"),
        ("java -Xmx4g -jar a.jar", "java -Xmx4g -jar b.jar"),
    ] {
        assert_ne!(kind(a), kind(b), "{a}");
    }
}

#[test]
fn a_script_is_known_by_what_it_runs() {
    let text = "#!/bin/bash\n#SBATCH -J x81\nset -eu\nmodule load gcc\nexport N=${1:-10}\n\
                cat > in <<EOF\nsteps 70\nEOF\nsrun ./sim \\\n  --n \"$N\" # the work\necho done\n";
    let job = script("/tmp/tmp.Xa81k.sh 300", text);
    assert_eq!(Traits::of(&job).kind, kind("sim"));
    assert!(keys_with(&job, 300.0).contains(&keys_with(&command("sim --n 300"), 300.0)[0]));
    assert_eq!(keys_with(&job, 70.0).len(), 1);
}

#[test]
fn numbers_in_code_are_parameters() {
    assert_eq!(kind("python -c 'work(n=100)'"), kind("python -c 'work(n=25000)'"));
    assert_eq!(keys_with(&command("python -c 'work(n=100)'"), 100.0).len(), 1);
    let python = |n: u32| script("x", &format!("#!/usr/bin/env python3\nn = {n}\nwork(n)\n"));
    assert_eq!(Traits::of(&python(5)).kind, Traits::of(&python(600)).kind);
}

#[test]
fn a_workflow_step_is_known_by_its_name() {
    let step = |name: &str| {
        Traits::of(&Description { name: Some(name.into()), ..command("bash .command.run") }).kind
    };
    assert_eq!(step("nf-ALIGN_(liver)"), step("nf-ALIGN_(lung 2)"));
    assert_eq!(step("nf-ALIGN_(liver)"), step("nf-ALIGN__lung_"));
    assert_ne!(step("nf-ALIGN_(liver)"), step("nf-SORT_(liver)"));
}

#[test]
fn a_snakemake_job_is_its_rule_with_its_wildcards_and_inputs() {
    let job = |run: &str, target: &str| {
        let text = format!(
            "#!/bin/sh\n/env/bin/python -m snakemake --snakefile '/w/Snakefile' --target-jobs '{target}' \
             --attempt 1 --wait-for-files '/w/.snakemake/tmp.{run}' 'reads.fq' --mode 'remote'\n"
        );
        let sizes = [("/env/bin/python", 9000), ("/w/Snakefile", 50), ("reads.fq", 777)];
        let inputs = sizes.map(|(path, size)| (path.into(), Size(size))).into();
        Description { name: Some(run.into()), inputs, ..script("wrap", &text) }
    };
    let (first, again) = (job("f5422895-c674", "align:depth=30"), job("0be1d7aa-19f0", "align:depth=30"));
    assert_eq!(Traits::of(&first).signature, Traits::of(&again).signature);
    assert_eq!(Traits::of(&first).kind, Traits::of(&job("77", "align:depth=9")).kind);
    assert_ne!(Traits::of(&first).kind, Traits::of(&job("f5422895-c674", "sort:depth=30")).kind);
    assert_eq!([30.0, 777.0].map(|value| keys_with(&first, value).len()), [1, 1]);
}

#[test]
fn a_submitit_job_is_known_by_its_name_or_else_by_its_user() {
    let kind = |user: &str, name: &str, file: &str| {
        let text =
            "#!/bin/bash\nsrun --unbuffered --output /l/%j.out python -u -m submitit.core._submit /l\n";
        Traits::of(&Description { user: user.into(), name: Some(name.into()), ..script(file, text) }).kind
    };
    assert_eq!(
        kind("a", "submitit", ".submission_file_1f.sh"),
        kind("a", "submitit", ".submission_file_e0.sh")
    );
    assert_ne!(kind("a", "submitit", "x"), kind("b", "submitit", "x"));
    assert_eq!(kind("a", "train-1", "x"), kind("b", "train-2", "y"));
    assert_ne!(kind("a", "train", "x"), kind("a", "score", "x"));
}

#[test]
fn a_parsl_block_is_known_by_its_executor() {
    let kind = |name: &str| Traits::of(&Description { name: Some(name.into()), ..script(name, "CMD") }).kind;
    assert_eq!(kind("parsl.md.block-0.1798174301.52"), kind("parsl.md.block-7.1798179950.1183"));
    assert_ne!(kind("parsl.md.block-0.1798174301.52"), kind("parsl.fit.block-0.1798174301.52"));
}

#[test]
fn the_size_of_an_input_belongs_to_the_word_that_names_it() {
    let job =
        |line: &str, file: &str| Description { inputs: [(file.into(), Size(777))].into(), ..command(line) };
    let keys = keys_with(&job("sort --in a.txt", "a.txt"), 777.0);
    assert_eq!(keys.len(), 1);
    assert_eq!(keys, keys_with(&job("sort --in=b.txt", "b.txt"), 777.0));
    assert_eq!(keys_with(&job("sh -c 'sort < a.txt'", "a.txt"), 777.0).len(), 1);
}

#[test]
fn a_huge_script_is_read_at_its_ends() {
    let text = format!("cat > data <<EOF\n{}EOF\n./sim --n 4\n", "1 2 3 é\n".repeat(400_000));
    let traits = Traits::of(&script("job.sh", &text));
    assert_eq!(traits.kind, kind("sim"));
    assert!(traits.parameters.len() < 80);
}

fn any_text() -> impl Strategy<Value = String> {
    let pieces = "snakemake --target-jobs a:n=1, submitit.core._submit sh -c python -m mpirun -n --mca env = x 1e308 -0 nan 0 4G é ' \" \\ $ ${ } $( ( ) << < > & | ; # $@ -";
    let pieces: Vec<_> = pieces.split(' ').chain([" ", " ", " ", " ", " ", "\n", "\u{a0}"]).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_gives_finite_parameters_with_distinct_keys(text in any_text(), line in any_text()) {
        let split = Description { command: line.split(' ').map(String::from).collect(), ..Description::default() };
        for job in [script(&line, &text), command(&line), split] {
            let traits = Traits::of(&job);
            prop_assert!(traits.parameters.is_sorted_by(|a, b| a.key < b.key));
            prop_assert!(traits.parameters.iter().filter_map(|one| one.log()).all(f32::is_finite));
        }
    }

    #[test]
    fn the_order_of_options_changes_nothing(
        order in Just(vec!["--n 4", "--mode=fast", "-j8", "tol=1e-3", "--shift -2"]).prop_shuffle()
    ) {
        let signature = |options: &str| Traits::of(&command(&format!("sim {options}"))).signature;
        prop_assert_eq!(signature(&order.join(" ")), signature("--n 4 --mode=fast -j8 tol=1e-3 --shift -2"));
    }
}
