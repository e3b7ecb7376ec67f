//! What a job's other flags mean when it is staged.

use super::{MIB, blobs, listing, noise};
use crate::support::{Cluster, assert_contains};

#[test]
fn a_staged_job_starts_empty_with_the_nodes_environment() {
    let cluster = Cluster::up(1);
    cluster.write("job.sh", "echo \"[$MINE] [$STATED] [$(ls -A)]\"; [ \"$PWD\" = \"$(pwd -P)\" ]");
    let ran = cluster.dandori_with("run --stage --env STATED=yes job.sh", |command| {
        command.env("MINE", "leaked");
    });
    assert_eq!(ran.ok().text(), "[] [yes] []\n");
}

#[test]
fn an_input_keeps_its_path_or_else_its_name() {
    let cluster = Cluster::up(1);
    for name in ["job/a/b/c", "job/a/unsent", "job/absolute", "other/far", "other/set/x"] {
        cluster.write(name, name);
    }
    cluster.shell("ln -s ../other/set job/linked").ok();
    let inputs = format!(
        "--input ./a/b/c --input ../other/far --input ../other/set/ --input linked --input {}",
        cluster.path("job/absolute").display()
    );
    let ran = cluster.dandori(&format!("run --chdir job {inputs} -- sh -c 'find . -type f | sort'"));
    assert_eq!(ran.ok().text(), "./a/b/c\n./absolute\n./far\n./linked/x\n./set/x\n");

    cluster.write("far", "");
    cluster
        .dandori("submit --chdir job --input ../far --input ../other/far -- true")
        .fails(1, r#"would both arrive as "far""#);
    cluster
        .dandori("submit --chdir other --input . --input ../far -- true")
        .fails(1, r#"would both arrive as "far""#);
}

#[test]
fn a_program_with_a_relative_path_is_sent_along() {
    let cluster = Cluster::up(1);
    cluster.shell("mkdir bin job && cp /bin/echo bin/sim").ok();
    for line in [
        "-- ./bin/sim",
        "bin/sim",
        "--chdir job -- ../bin/sim",
        "--chdir job bin/sim",
        "--input bin -- bin/sim",
    ] {
        assert_eq!(cluster.dandori(&format!("run --stage {line} hello")).ok().text(), "hello\n", "{line}");
    }
    cluster.dandori("submit --stage -- ./missing").fails(1, "a staged job's program is sent with it");
}

#[test]
fn stdin_is_sent_and_streams_in_files_come_back() {
    let cluster = Cluster::up(1);
    cluster.write("words", "b\na\n");
    cluster.dandori("run --stage --stdin words --stdout 'logs/[%j].out' --stderr %%.err -- sort").ok();
    assert_eq!(listing(&cluster, ""), "%.err logs/[1].out words");
    assert_eq!(cluster.read("logs/[1].out"), "a\nb\n");
}

#[test]
fn a_file_that_is_named_and_will_not_be_there_is_pointed_out() {
    let cluster = Cluster::new();
    cluster.start_server("");
    for name in ["job/in.csv", "job/out.csv", "far/data"] {
        cluster.write(name, "");
    }
    let submitted = cluster
        .dandori("submit --chdir job --input ../far --collect out.csv -- sim in.csv out.csv ../far/data")
        .ok();
    assert_contains(
        &submitted.stderr,
        "names in.csv, which is not sent; if it reads that, add --input in.csv",
    );
    assert_contains(&submitted.stderr, "names ../far/data, which arrives as far/data");
    assert!(
        !submitted.stderr.contains("out.csv") && !submitted.stderr.contains("not found"),
        "{}",
        submitted.stderr
    );
}

#[test]
fn what_cannot_be_staged_is_refused_and_predict_sends_nothing() {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster.write("lines", "a\n");
    cluster.write(&format!("deep/{}x", "d/".repeat(70)), "");
    for (flags, status, message) in [
        ("--input missing", 1, r#"cannot send "missing": No such file"#),
        ("--input /", 1, "cannot send all of"),
        ("--input /dev/null", 1, "it is not a file, a folder or a link"),
        ("--input deep", 1, "over the limit of 64 names"),
        ("--each-line lines --input {}", 2, "every task gets the same inputs"),
        ("--collect ../out", 2, "leads out of the job's scratch folder"),
        ("--collect /tmp/out", 2, "leads out of the job's scratch folder"),
        ("--stage --stdout ../out", 2, "leads out of the job's scratch folder"),
        ("--collect '[a'", 2, "is not a pattern"),
        ("--collect ''", 2, "a path or pattern is 1 to"),
    ] {
        cluster.dandori(&format!("submit {flags} -- true")).fails(status, message);
    }
    assert_eq!(cluster.json("jobs --all"), serde_json::json!([]));

    cluster.write("large", noise(1, MIB));
    cluster.dandori("predict --input large -- true").ok();
    assert_eq!(blobs(&cluster).len(), 0);
    cluster.submit("--input large -- true");
    assert_eq!(blobs(&cluster).len(), 1);
}

#[test]
fn a_wildcard_that_the_shell_expands_does_not_become_the_script() {
    let cluster = Cluster::up(1);
    cluster.write("a.txt", "true\n");
    cluster.write("b.txt", "echo \"$@\"\n");
    let refusal = "takes one value, so b.txt would be run as the script";
    cluster.shell("dandori run --input *.txt -- wc -l a.txt").fails(2, refusal).says("Repeat --input");
    cluster.shell("dandori submit --collect *.txt --cpus 1 -- true").fails(2, refusal).says("in quotes");
    assert_eq!(cluster.json("jobs --all"), serde_json::json!([]));
    for line in ["--input=a.txt b.txt -- x", "--input a.txt -- sh -c 'echo \"$@\"' sh -- x"] {
        assert_eq!(cluster.dandori(&format!("run {line}")).ok().text(), "-- x\n");
    }
}

#[test]
fn likely_mistakes_with_files_and_nodes_are_explained() {
    let cluster = Cluster::new();
    cluster.start_server("");
    for (name, text) in [("s.sh", "true"), ("in/1.csv", ""), ("lines", "in/1.csv"), ("stems", "0\n1")] {
        cluster.write(name, text);
    }
    for (line, status, message) in [
        ("s.sh --collect out", 0, "--collect goes to the script"),
        ("--stage s.sh --input=in", 0, "--input goes to the script"),
        ("--cpus 1 s.sh --gpus 1", 0, "--gpus goes to the script"),
        ("--cpus 4 -- /usr/bin/mpirun ./app", 0, "add --nodes 1"),
        ("--stage --each-line lines s.sh", 0, "names in/1.csv, which is not sent"),
        ("--stage --each-line stems -- wc in/{}.csv", 0, "names in/1.csv, which is not sent"),
        ("--input 'in/*.csv' -- true", 1, "takes paths, not patterns"),
        ("--after 1 --input made -- true", 1, "Inputs are sent at the submit"),
        ("--input lines --array 1 --stdin in/%a.csv -- wc", 2, "or their folder, with --input"),
    ] {
        cluster.dandori(&format!("submit {line}")).exits(status).says(message);
    }
    for line in [
        "--input in s.sh --input in",
        "--hold --nodes 1 -- mpirun ./app",
        "--input in --each-line lines -- wc {}",
        "--input in --array 1 --stdin in/%a.csv -- wc",
        "--input ./in/1.csv --array 1 --stdin ./in/%a.csv -- wc",
        "--input . --array 1 --stdin in/%a.csv -- wc",
    ] {
        let said = cluster.dandori(&format!("submit {line}")).ok().stderr;
        assert!(!said.contains("warning"), "{line}: {said}");
    }
}
