//! The planned schedule, and the start of a job that has not been submitted.

use dandori_model::JobId;
use dandori_schedule::{Deferred, Question};
use proptest::prelude::*;

use crate::world::*;

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_timetable_and_a_proposal_agree_with_expected_starts(
        sizes in prop::collection::vec((1..5_u32, 1..50_i64), 1..20),
    ) {
        let jobs: Vec<_> = sizes.iter().map(|&(cpus, seconds)| job(0, cpus, seconds)).collect();
        let (last, mut scheduler) = (jobs.len() - 1, cluster(&[node(4), node(2)]));
        (0..last).for_each(|id| submit(&mut scheduler, id, jobs[id]));
        scheduler.plan(at(0));
        let newcomer = Deferred { waiting: waiting(last, jobs[last]), not_before: at(0), after: Vec::new() };
        let proposed = scheduler.outlook_for(JobId(last as u64), 100, |_| vec![newcomer]).answers(at(0));

        submit(&mut scheduler, last, jobs[last]);
        let questions: Vec<_> = scheduler.in_order().map(|job| Question { job, skip: 0 }).collect();
        let answers = scheduler.outlook(&questions, Vec::new(), 100).answers(at(0));
        let question = Question { job: JobId(last as u64), skip: 0 };
        prop_assert_eq!(proposed[&question], answers[&question]);

        let timetable = scheduler.whole_outlook(Vec::new(), 100).timetable(at(0));
        prop_assert_eq!((timetable.stints.len(), timetable.cut_at), (questions.len(), None));
        for stint in timetable.stints {
            let (cpus, seconds) = sizes[stint.job.0 as usize];
            prop_assert_eq!(stint.start, answers[&Question { job: stint.job, skip: 0 }]);
            prop_assert_eq!((stint.cpus, stint.end), (cpus, Some(stint.start + (at(seconds) - at(0)))));
        }
    }
}

#[test]
fn nothing_is_planned_after_an_unknown_end_or_beyond_the_depth() {
    let mut scheduler = cluster(&[node(1)]);
    for (id, job) in [job(0, 1, 10), unlimited(job(0, 1, 10)), job(0, 1, 10)].into_iter().enumerate() {
        submit(&mut scheduler, id, job);
    }
    let plan = |depth| {
        let timetable = scheduler.whole_outlook(Vec::new(), depth).timetable(at(0));
        (timetable.stints.iter().map(|stint| (stint.start, stint.end)).collect::<Vec<_>>(), timetable.cut_at)
    };
    assert_eq!(plan(10), (vec![(at(0), Some(at(10))), (at(10), None)], None));
    assert_eq!(plan(1), (vec![(at(0), Some(at(10)))], Some(at(0))));
}
