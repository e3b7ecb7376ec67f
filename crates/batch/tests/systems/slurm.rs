use std::fs;
use std::process::Command;

use dandori_model::{Size, Span};

use super::*;

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn jobs_live_and_end_with_accounting() {
    life::check(Site::new(System::Slurm), "SLURM_JOB_ID", End::Cancelled);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn jobs_live_and_end_without_accounting() {
    let mut site = Site::new(System::Slurm);
    site.set("SLURM_CONF", std::env::var("SLURM_CONF_PLAIN").unwrap());
    life::check(site, "SLURM_JOB_ID", End::Cancelled);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn needs_are_granted_or_refused_in_slurms_words() {
    let mut site = Site::new(System::Slurm);
    let name = format!("short{}", std::process::id());
    let partition = ["create", &format!("PartitionName={name}"), "Nodes=node1", "MaxTime=5", "MaxNodes=1"];
    assert!(Command::new("scontrol").args(partition).status().unwrap().success());
    site.settings.queue = Some(name);
    fs::write(site.path(".profile"), "export FROM_PROFILE=yes; cd /").unwrap();
    let batch = site.open();
    let cluster = batch.describe().unwrap();
    assert_eq!((cluster.max_time, cluster.max_nodes), (Some(Span::seconds(300)), Some(1)));

    let (memory, time) = (Some(Size::mib(300)), Some(Span::seconds(200)));
    let script = "srun sh -c 'echo rank $SLURM_PROCID $FROM_PROFILE'; scontrol show job $SLURM_JOB_ID";
    let ranks = site.order(script, Needs { cpus: 5, ranks: Some(2), memory, time, ..Needs::default() });
    let too_long = site.order("true", Needs { time: Some(Span::seconds(600)), ..Needs::default() });
    let [ranks_id, too_long_id] = [&ranks, &too_long].map(|order| accepted(&batch, order));
    let job = site.await_job(&batch, &too_long_id, |state| state == State::Impossible);
    assert!(job.reason.unwrap().starts_with("Partition"));
    batch.cancel(&[too_long_id]).unwrap();
    assert_eq!(site.end(&batch, &ranks_id), End::Exited(0), "{}", log(&ranks));
    for words in
        ["rank 0 yes", "rank 1 yes", "NumCPUs=6", "Requeue=0", "TimeLimit=00:04:00", "MinMemoryNode=300M"]
    {
        assert!(log(&ranks).contains(words), "{words}: {}", log(&ranks));
    }
    let huge = Needs { memory: Some(Size::mib(1 << 20)), ..Needs::default() };
    assert_rejected(&batch, &site.order("true", huge), "Memory specification can not be satisfied");
    assert_rejected(
        &batch,
        &site.order("true", Needs { gpus: 1, ..Needs::default() }),
        "Invalid generic resource",
    );

    // A controller that has forgotten the job leaves it to the records.
    faults::install(&mut site, "squeue", faults::NO_JOBS);
    let batch = site.open();
    assert_eq!(site.end(&batch, &ranks_id), End::Exited(0));
    assert_eq!(batch.find(&[ranks.tag], site.since).unwrap()[0].id, ranks_id);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn a_controller_that_is_down_tells_nothing() {
    let mut site = Site::new(System::Slurm);
    let settings = fs::read_to_string(std::env::var("SLURM_CONF_PLAIN").unwrap()).unwrap();
    fs::write(site.path("slurm.conf"), &settings).unwrap();
    site.set("SLURM_CONF", site.path("slurm.conf"));
    let batch = site.open();
    // Nothing in the rig's network listens there.
    fs::write(site.path("slurm.conf"), settings + "SlurmctldPort=6998\nMessageTimeout=1\n").unwrap();
    life::check_outage(&site, &batch);
    assert!(Batch::open(site.settings).err().unwrap().0.contains("Unable to contact slurm controller"));
}
