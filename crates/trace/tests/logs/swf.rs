use std::sync::Arc;

use dandori_model::learn::Finish;
use dandori_model::{Moment, Size, Span};

use crate::{assert_problems, read};

#[test]
fn figures_for_each_processor_become_the_jobs() {
    let log = read("; MaxProcs: 64 (of 80)\n7 100 20 300 8 12.5 1000 4 600 2048 0 3 4 5 6 -1 -1 -1\n");
    let (job, description) = (&log.jobs[0], &log.jobs[0].description);
    assert_eq!(log.processors, Some(64));
    assert_eq!(
        [job.submitted, job.started, job.ended],
        [100, 120, 420].map(|at| Moment::default() + Span::seconds(at))
    );
    assert_eq!((job.id.job.0, job.finish, &*description.user, description.cpus), (7, Finish::Failed, "3", 4));
    assert_eq!((job.cpu_seconds, job.peak_memory), (Some(Span::seconds(100)), Some(Size::kib(8000))));
    assert_eq!(
        (description.time_limit, description.memory_limit),
        (Some(Span::seconds(600)), Some(Size::mib(8)))
    );
    assert_eq!(format!("{:?}", description.labels), r#"{"executable": "5", "group": "4", "queue": "6"}"#);
}

#[test]
fn unknown_fields_fall_back_and_jobs_that_never_ran_are_counted() {
    let log = read(
        "1 9 -1 10 2 -1 -1 -1 -1 -1 5 1 -1 -1 -1 -1 -1 -1
         2 3 -1 10 2 -1 -1 -1 -1 -1 -1 1 -1 -1 -1 -1 -1 -1
         3 9 0 0 2 -1 -1 2 60 -1 5 1 -1 -1 -1 -1 -1 -1
         4 9 0 10 -1 -1 -1 -1 60 -1 1 1 -1 -1 -1 -1 -1 -1
         5 9 0 NaN 2 -1 -1 2 60 -1 1 1 -1 -1 -1 -1 -1 -1",
    );
    let [first, second] = &log.jobs[..] else { panic!("{log:?}") };
    assert_eq!((first.finish, second.finish, log.not_run), (Finish::Cancelled, Finish::Succeeded, 2));
    assert_eq!(
        (first.started, first.description.cpus, first.description.time_limit),
        (first.submitted, 2, None)
    );
    assert!(Arc::ptr_eq(&first.description, &second.description));
    assert_problems(&log.problems, &[(5, "field 4 is \"NaN\"")]);
}

#[test]
fn an_export_keeps_what_the_format_has_room_for() {
    let log = read(
        "1 0 20 300 4 12 1000 4 600 2048 0 1 1 1 1 1 -1 -1\n2 9 0 5 1 -1 -1 1 -1 -1 5 2 1 2 -1 -1 -1 -1",
    );
    let mut file = Vec::new();
    dandori_trace::write_swf(&[log.jobs[1].clone(), log.jobs[0].clone()], &mut file).unwrap();
    assert_eq!(read(str::from_utf8(&file).unwrap()), log);
}

#[test]
fn an_export_reads_back_however_long_a_job_waited() {
    let log = read("JobID|State|Submit|Start|End\n1|COMPLETED|1000000000|1900000000|1900000060");
    let mut file = Vec::new();
    dandori_trace::write_swf(&log.jobs, &mut file).unwrap();
    let again = &read(str::from_utf8(&file).unwrap()).jobs[0];
    assert_eq!(again.started - again.submitted, log.jobs[0].started - log.jobs[0].submitted);
}
