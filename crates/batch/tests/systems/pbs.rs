//! Against the stand-in, which shows only that the crate agrees with one reading of the manual.

use std::fs;

use dandori_model::{Size, Span};

use super::*;

pub fn site() -> Site {
    let mut site = Site::new(System::Pbs);
    fs::create_dir(site.path("server")).unwrap();
    site.set("PBS_SERVER", site.path("server"));
    site.search_first(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/support/pbs"));
    site
}

#[test]
fn jobs_live_and_end() {
    life::check(site(), "PBS_JOBID", End::Cancelled);
}

#[test]
fn limits_refusals_and_outages_come_back() {
    let site = site();
    let batch = site.open();
    let (memory, time) = (Some(Size::mib(100)), Some(Span::seconds(1)));
    let needs = Needs { nodes: 2, cpus: 4, ranks: Some(2), memory, time, exclusive: true, gpus: 0 };
    let overdue = accepted(&batch, &Order { name: "n".repeat(100), ..site.order("sleep 600", needs) });
    let asked = |name| fs::read_to_string(site.path(&format!("server/1/Resource_List.{name}"))).unwrap();
    assert_eq!(
        ["select", "place", "walltime"].map(asked),
        ["2:ncpus=4:mpiprocs=2:mem=100mb", "scatter:excl", "00:00:01"]
    );
    let wide = accepted(&batch, &site.order("true", Needs { cpus: 65, ..Needs::default() }));
    site.await_job(&batch, &wide, |state| state == State::Impossible);
    assert_rejected(
        &batch,
        &site.order("true", Needs { gpus: 1, ..Needs::default() }),
        "Unknown resource: ngpus",
    );
    assert_eq!(site.end(&batch, &overdue), End::TimeLimit);

    fs::write(site.path("server/no-history"), "").unwrap();
    assert_eq!(batch.inquest(std::slice::from_ref(&overdue), site.since)[&overdue], Finding::Forgotten);
    assert_eq!(batch.find(&[Tag::new("other").unwrap()], site.since), Ok(Vec::new()));
    fs::write(site.path("server/full"), "").unwrap();
    assert!(matches!(batch.submit(&site.order("true", Needs::default())), Submitted::Busy(_)));
    fs::write(site.path("server/down"), "").unwrap();
    life::check_outage(&site, &batch);
}
