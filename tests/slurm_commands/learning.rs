//! Jobs with made-up names and wrapper scripts are learned from.

use super::Slurm;
use crate::support::{Cluster, eventually};

#[test]
fn each_rule_of_a_workflow_is_estimated_from_its_own_jobs() {
    let cluster = Cluster::up(4);
    cluster.write("snakemake", "#!/bin/sh\n");
    cluster.shell("chmod +x snakemake").ok();
    let submit = |flags: &str, rule: &str, sample: u32| {
        let names = format!("-J 7f3a91c{sample}-{rule}-44d0 --comment rule_{rule}_wildcards_{sample}");
        cluster.sbatch(&format!("{flags} {names} --wrap './snakemake --target-jobs {rule}:sample={sample}'"))
    };
    (1..=3).for_each(|sample| _ = submit("", "align", sample));
    cluster.dandori("wait").ok();

    let [known, new] = ["align", "sort"].map(|rule| submit("--hold", rule, 4));
    let seconds = |id| cluster.job(id)["estimate"]["seconds"].clone();
    eventually("the known rule has an estimate", || seconds(known), |seconds| seconds.is_number());
    assert!(seconds(new).is_null());
}
