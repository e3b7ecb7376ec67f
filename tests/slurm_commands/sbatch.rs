//! `sbatch` and `slurm install`.

use serde_json::json;

use super::Slurm;
use crate::support::{Cluster, assert_contains};

#[test]
fn install_can_be_repeated_and_replaces_only_its_own_links() {
    let cluster = Cluster::new();
    cluster.dandori("slurm install 'a b/bin'").ok().says("export PATH='").prints("sbatch");
    let again =
        cluster.shell("PATH=\"$PWD/a b/bin:$PATH\"; dandori slurm install 'a b/bin' && sbatch -V").ok();
    assert!(again.text().ends_with("\nslurm 23.02.0\n") && !again.stderr.contains("PATH"), "{again:?}");
    again.says("is dandori");

    cluster.shell("mkdir other; echo theirs > other/sbatch; chmod +x other/sbatch").ok();
    cluster.shell("PATH=$PWD/other:$PATH dandori slurm install bin").ok().says("another sbatch comes first");
    cluster.dandori("slurm install other").fails(1, "--force");
    assert!(cluster.read("other/sbatch") == "theirs\n" && !cluster.path("other/scancel").exists());
    cluster.dandori("slurm install other --force").ok();
    cluster.shell("other/sbatch --help").ok().prints("--cpus-per-task");
}

#[test]
fn the_first_script_starts_a_server_and_is_copied_at_once() {
    let cluster = Cluster::new();
    cluster.settings("listen = '127.0.0.1:0'");
    cluster.write("data", "12345");
    cluster.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH --hold --comment='a b' -t 5:30\ncat data; echo \" $1 $SLURM_JOB_NAME\" >&2\n",
    );
    let first = cluster.slurm("sbatch job.sh --mem=1 && rm job.sh").ok().says("Started dandori");
    assert_eq!(first.text(), "Submitted batch job 1\n");
    let job = cluster.await_state(1, "held");
    assert_eq!((&job["comment"], &job["request"]["time"]), (&json!("a b"), &json!(360)));
    cluster.dandori("release 1").ok();
    cluster.await_state(1, "succeeded");
    assert_eq!(cluster.read("slurm-1.out"), "12345 --mem=1 job.sh\n");
}

#[test]
fn a_script_comes_in_any_way_and_wait_exits_as_it_did() {
    let cluster = Cluster::up(2);
    cluster.write("job.sh", "#!/bin/sh\n#SBATCH -o name\necho $SLURM_JOB_NAME; exit 3\n");
    for (line, name) in
        [("sbatch -W < job.sh", "sbatch"), ("cat job.sh | SBATCH_WAIT=1 sbatch /dev/stdin", "stdin")]
    {
        cluster.slurm(line).exits(3);
        assert_eq!(cluster.read("name").trim(), name);
    }
    assert_eq!(cluster.slurm("sbatch -WQ --wrap 'kill -9 $$'").exits(1).text(), "");
    let array =
        cluster.slurm("sbatch -W --parsable -M all -a 0,7,4 --wrap 'exit $SLURM_ARRAY_TASK_ID'").exits(7);
    assert_eq!(array.text(), "4;dandori\n");
    assert!(cluster.path("slurm-4_7.out").exists());

    cluster.write("sub/in", "read");
    cluster.slurm("sbatch -W -D sub -i in -o out -e err --wrap 'cat; echo $SLURM_SUBMIT_DIR/ >&2'").ok();
    assert_eq!(cluster.read("sub/out"), "read");
    assert_eq!(cluster.read("sub/err").trim(), cluster.path("").to_str().unwrap());

    cluster.write("typo.sh", "#!/bin/bsah\n");
    cluster.slurm("sbatch -W -o typo typo.sh").exits(127);
    assert_contains(
        &cluster.read("typo"),
        "could not start: cannot run the script's interpreter \"/bin/bsah\"",
    );
}

#[test]
fn export_chooses_the_variables_and_a_bare_job_can_still_submit() {
    let cluster = Cluster::up(2);
    for (option, expected) in [
        ("", "1 2 "),
        ("--export=ALL,B=3,C='x y'", "1 3 x y"),
        ("--export=A,C=4", "1  4"),
        ("--export-file=vars", "  5"),
        ("--export-file=7 7<vars", "  5"),
    ] {
        cluster.write("vars", "C=5\0");
        cluster.slurm(&format!("A=1 B=2 sbatch -W -o out {option} --wrap 'printf %s \"$A $B $C\"'")).ok();
        assert_eq!(cluster.read("out"), expected, "{option}");
    }
    let inner = "sbatch -W -o out --wrap \"echo \\$A-\\$SLURM_JOB_NAME-${HOME:+home}\"";
    cluster.slurm(&format!("A=1 sbatch -W -J outer --export=NONE --wrap '{inner}'")).ok();
    assert_eq!(cluster.read("out"), "-wrap-home\n");
}

#[test]
fn what_cannot_be_done_is_refused_or_named() {
    let cluster = Cluster::up(2);
    cluster.write("crlf", "#!/bin/sh\r\n");
    cluster.write("bare", "true\n");
    cluster.write("bom", "\u{feff}#!/bin/sh\n");
    cluster.write("pasted", "#!/bin/sh\n#SBATCH –-time=5\n");
    cluster.write("late", "#!/bin/sh\nset -e\n#SBATCH -c 2\n");
    for (line, status, message) in [
        ("crlf", 1, "DOS line breaks"),
        ("bare", 1, "must start with #!"),
        ("bom", 1, "byte-order mark"),
        ("pasted", 255, "plain hyphens"),
        ("--test-only late", 0, "above the first command"),
        ("/dev/zero", 1, "at most 4M"),
        ("missing", 1, "sbatch: error: Unable to open file missing"),
        ("--colour", 255, "sbatch: unrecognized option '--colour'"),
        ("-t 1h --wrap x", 255, "Invalid --time specification"),
        ("--container x --wrap x", 1, "--container cannot be honoured"),
        ("-D missing --wrap x", 1, "cannot run in the folder"),
        ("-p gpu --wrap x", 1, "Batch job submission failed: Invalid partition name specified"),
        ("-p gpu --test-only --wrap x", 1, "`dandori queue set NAME`"),
        ("-L x --wrap x", 1, "Invalid license specification"),
        ("--reservation x --wrap x", 1, "Requested reservation is invalid"),
        ("-x x --wrap x", 1, "Invalid node name specified"),
        ("-d afterok:9 --wrap x", 1, "Job dependency problem"),
        ("--mem 1T --wrap x", 1, "Requested node configuration is not available"),
        ("--test-only -c2 --wrap x", 0, "using 2 processors in partition default"),
    ] {
        assert_eq!(cluster.slurm(&format!("sbatch {line}")).fails(status, message).text(), "");
    }

    let foreign =
        "-A theirs -p theirs,default -q long --wckey submitit --mail-type END --mail-user a@example.org";
    let taken = cluster.slurm(&format!("sbatch {foreign} --wrap true")).ok();
    assert_eq!(taken.text(), "Submitted batch job 1\n");
    for option in ["account", "partition", "qos", "wckey", "mail-type"] {
        assert_contains(&taken.stderr, &format!("sbatch: warning: --{option}"));
    }
    assert!(!taken.stderr.contains(char::is_numeric), "{}", taken.stderr);

    cluster.shell("dandori queue set long && dandori project set lab && dandori license set solver 2").ok();
    let job = cluster
        .job(cluster.sbatch("-p long -A lab -L solver:2 --nice -b now+1hour -d afterany:1 --wrap true"));
    assert_eq!(job["placement"], json!({"queue": "long", "project": "lab", "licenses": {"solver": 2}}));
    assert!(job["priority"] == -100 && job["begin"].is_string() && job["after"][0]["any"] == true, "{job:#}");
}

#[test]
fn nodes_are_chosen_by_name_feature_and_gpu_and_tasks_spread_over_them() {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster.start_agent("a", "--cpus 2 --label ssd=yes");
    cluster.start_agent("b", "--cpus 2 --gpu-devices 0 --label gpu=a100-40gb");
    for (options, nodes) in [("-x a", "b"), ("-w b", "b"), ("-C 'nvme|ssd'", "a"), ("--gres gpu:a100:1", "b")]
    {
        let job = cluster.await_state(cluster.sbatch(&format!("{options} --wrap true")), "succeeded");
        assert_eq!(job["nodes"], json!([nodes]), "{options}");
    }
    cluster.slurm("sbatch -W -n3 -o out --wrap 'echo $SLURM_NTASKS $SLURM_TASKS_PER_NODE'").ok();
    assert_eq!(cluster.read("out"), "3 2,1\n");
    cluster.slurm("sbatch -n5 --wrap true").fails(1, "it asks for 3 nodes, and only 2");
    cluster.slurm("sbatch -N1 -n3 --wrap true").fails(1, "the largest node has 2");
    cluster.slurm("sbatch -G v100:1 --wrap true").fails(1, "the model of GPU");
}
