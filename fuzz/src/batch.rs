//! What Slurm, Grid Engine and PBS answer. The crate's interface runs commands, so its sources are borrowed.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../../crates/batch/src/commands.rs"]
pub mod commands;
#[path = "../../crates/batch/src/dialect.rs"]
pub mod dialect;
#[path = "../../crates/batch/src/gridengine/answers.rs"]
mod gridengine;
#[path = "../../crates/batch/src/job.rs"]
pub mod job;
#[path = "../../crates/batch/src/pbs/answers.rs"]
mod pbs;
#[path = "../../crates/batch/src/slurm/answers.rs"]
mod slurm;
#[path = "../../crates/batch/src/values.rs"]
pub mod values;
#[path = "../../crates/batch/src/gridengine/xml.rs"]
mod xml;

pub const IDS_AT_ONCE: usize = 500;

pub fn answers(input: &[u8]) {
    let text = &*crate::text(input);
    let _ = (slurm::queue(text), slurm::accounts(text), slurm::cluster(text, None));
    let _ = (gridengine::queue(text), gridengine::accounts(text), gridengine::reasons(text));
    let _ = gridengine::hosts(text, &["x.q".into()], Some("gpu"));
    pbs::records("qstat", "Job Id: ", text).iter().flatten().for_each(|record| drop(pbs::job(record)));
    if let Ok([server, queue, nodes @ ..]) = pbs::records("pbsnodes", "", text).as_deref() {
        let _ = pbs::cluster(server, queue, nodes);
    }
}
