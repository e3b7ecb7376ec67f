//! `#SBATCH` lines in a script that is given to dandori's own commands.

use serde_json::json;

use crate::support::Cluster;

#[test]
fn submit_reads_directives_and_its_flags_win() {
    let cluster = Cluster::up(4);
    cluster.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -J theirs -n2 -t 10 --mem-per-cpu 100 -A elsewhere --export=ALL,A=1,B=1\n\
         echo $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK $A$B; basename $(readlink $(command -v srun))\n",
    );
    cluster.dandori("submit job.sh").ok().says("#SBATCH --account is not honoured");
    let request = &cluster.await_state(1, "succeeded")["request"];
    assert_eq!([&request["cpus"], &request["time"], &request["memory"]], [2, 600, 200 << 20]);
    assert_eq!(cluster.logs(1), "theirs 2 11\ndandori\n");

    cluster.dandori("run --name mine --cpus 4 --time 1h --env B=2 --stdout out.%j job.sh").ok();
    assert_eq!(cluster.read("out.2"), "mine 2 2 12\ndandori\n");
    let request = &cluster.job(2)["request"];
    assert_eq!([&request["cpus"], &request["time"], &request["memory"]], [4, 3600, 400 << 20]);
    cluster.dandori("submit --project elsewhere job.sh").fails(1, "there is no project");

    cluster.write("big.sh", "#SBATCH -c 64\ntrue\n");
    cluster.dandori("predict big.sh").ok().says("64 cores");
    cluster.write("bad.sh", "#SBATCH -t soon\ntrue\n");
    cluster.dandori("submit bad.sh").fails(1, "in the #SBATCH lines of bad.sh: Invalid --time");
}

#[test]
fn a_staged_script_stays_in_its_scratch_folder_and_its_output_comes_back() {
    let cluster = Cluster::up(2);
    cluster.write("data", "sent");
    cluster.write("job.sh", "#!/bin/sh\n#SBATCH -D /elsewhere -a 1-2 -o logs/%x-%2a.out\ncd /; cd $SLURM_SUBMIT_DIR; cat data; rm data\n");
    cluster.dandori("submit --input data job.sh").ok().says("--chdir is not honoured");
    assert_eq!(cluster.await_state(1, "succeeded")["tasks"]["succeeded"], json!(2));
    cluster.dandori("get 1_2 --to back").ok();
    assert_eq!([cluster.read("back/logs/job.sh-02.out"), cluster.read("data")], ["sent"; 2]);
}
