use dandori_optimize::moves::{Advice, Chain, Job, LINKS, MEMORIES, Rates, Stored, advise, simulate};

const GB: u64 = 1_000_000_000;
/// A move takes it 20 seconds.
const JOB: Job = Job { site: 0, memory_bytes: 19 * GB / 10, restart_seconds: 1.0, allowed: &[0, 1, 2] };

/// A file is named by its site and its gigabytes, each of which takes 1 second there and 10 elsewhere.
type Name = (usize, u64);

fn ask(chain: &Chain<Name>, job: &Job, file: Name) -> Advice {
    let rates = Rates::new(3, |from, to| if from == to { 1e9 } else { 1e8 });
    advise(chain, job, &file, |&(site, size)| Some(Stored { bytes: size * GB, sites: vec![site] }), &rates)
}

fn learned(run: &[Name], times: usize) -> Chain<Name> {
    let mut chain = Chain::default();
    (0..times).for_each(|_| chain.learn_run(run));
    chain
}

#[test]
fn with_no_evidence_a_read_must_pay_for_the_way_there_and_back() {
    assert_eq!(ask(&Chain::default(), &JOB, (1, 4)), Advice::Stay);
    let Advice::Move { to: 1, gain_seconds } = ask(&Chain::default(), &JOB, (1, 10)) else { panic!("stays") };
    assert!((gain_seconds - (90.0 - 2.0 * 20.0)).abs() < 1e-6, "{gain_seconds}");
}

#[test]
fn a_small_read_moves_the_job_once_it_is_known_to_lead_to_more() {
    let run = [(1, 1), (1, 2), (1, 3)];
    assert_eq!(ask(&learned(&run, 1), &JOB, run[0]), Advice::Stay);
    assert!(matches!(ask(&learned(&run, 10), &JOB, run[0]), Advice::Move { to: 1, .. }));
}

#[test]
fn a_job_moves_for_its_last_read_but_not_for_one_that_it_must_come_back_from() {
    assert!(matches!(ask(&learned(&[(1, 4)], 10), &JOB, (1, 4)), Advice::Move { to: 1, .. }));
    assert_eq!(ask(&learned(&[(1, 4), (0, 50)], 10), &JOB, (1, 4)), Advice::Stay);
}

#[test]
fn a_first_run_learns_from_itself() {
    let mut chain = Chain::default();
    chain.learn_so_far(&[(2, 1); 2]);
    assert_eq!(ask(&chain, &JOB, (2, 1)), Advice::Stay);
    chain.learn_so_far(&[(2, 1); 8]);
    assert!(matches!(ask(&chain, &JOB, (2, 1)), Advice::Move { to: 2, .. }));
}

#[test]
fn a_job_stays_if_the_site_is_barred_or_unknown() {
    let chain = Chain::default();
    assert_eq!(ask(&chain, &Job { allowed: &[2, 9], ..JOB }, (1, 100)), Advice::Stay);
    assert_eq!(ask(&chain, &Job { site: 9, ..JOB }, (1, 100)), Advice::Stay);
    assert_eq!(ask(&chain, &JOB, (9, 100)), Advice::Stay);
}

#[test]
fn the_chain_is_bounded_and_new_habits_displace_old() {
    let mut chain = Chain::default();
    (1..3000).for_each(|file| chain.learn_run(&[0, file]));
    assert_eq!((chain.files(), chain.successors(&0).count()), (1024, 16));
    assert_eq!([chain.chance_of_end(&1), chain.chance_of_end(&2999)], [0.0, 0.5]);
    (0..1000).for_each(|_| chain.learn_run(&[0, 7]));
    assert!(chain.successors(&0).any(|(&file, chance)| file == 7 && chance > 0.95));
}

#[test]
fn advice_is_on_average_no_worse_than_staying_or_following() {
    // Where moves are cheapest, following is nearly the best, and it takes the benchmark's 40 programs to tell.
    let cell = simulate(MEMORIES[0], LINKS[0], 40, 7);
    assert!(cell.advised >= cell.following.max(cell.staying), "{cell:?}");
    for (memory, link) in MEMORIES[1..].iter().flat_map(|&memory| [(memory, LINKS[0]), (memory, LINKS[3])]) {
        let cell = simulate(memory, link, 2, 7);
        // With a gigabyte of memory on a slow link, neither habit is good.
        let least =
            if (memory, link) == (1 << 30, LINKS[0]) { 1.05 } else { 1.0 } * cell.staying.max(cell.following);
        assert!(cell.advised >= least, "{memory} bytes at {link} bytes a second: {cell:?}");
    }
}
