use dandori_optimize::replicas::{
    File, Invalid, Log, Plan, Policy, Rates, Read, Replica, Shortfall, Situation, Strategy, evaluate, plan,
};
use fastrand::Rng;

const GB: u64 = 1_000_000_000;
const DAY: f64 = 86_400.0;

/// Files of a gigabyte, kept for good at site 0. Each takes a second within a site, and ten between two.
fn cluster(files: usize, gigabytes: &[u64]) -> Situation {
    Situation {
        files: vec![File { bytes: GB, least_copies: 1, permanent: vec![0], replicas: vec![] }; files],
        capacities: gigabytes.iter().map(|it| it * GB).collect(),
        budget: None,
        rates: Rates::new(gigabytes.len(), |from, to| if from == to { 1e9 } else { 1e8 }),
    }
}

/// From `(file, site, times)`, all at time 0 and each by another reader.
fn reads(counts: &[(usize, usize, usize)]) -> Vec<Read> {
    let reads = counts.iter().flat_map(|&(file, site, times)| vec![(file, site); times]);
    (0..).zip(reads).map(|(reader, (file, site))| Read { time: 0.0, site, file, reader }).collect()
}

/// Plans, checks what must hold of every plan, and carries it out.
#[cfg(test)]
fn carry_out(situation: &mut Situation, reads: &[Read], now: f64) -> Plan {
    let plan = plan(situation, reads, now, &Policy::default()).unwrap();
    for (index, file) in situation.files.iter_mut().enumerate() {
        let had_copy = file.permanent.len() + file.replicas.len() > 0;
        file.replicas.retain(|&site| !plan.drop.contains(&Replica { file: index, site }));
        assert_eq!(file.permanent.len() + file.replicas.len() > 0, had_copy, "file {index}");
        file.replicas.extend(plan.add.iter().filter(|it| it.file == index).map(|it| it.site));
        file.replicas.sort();
        assert_eq!(file.replicas, plan.replicas[index]);
    }
    assert_eq!(overfull(situation, &plan.replicas), plan.overfull);
    plan
}

fn held(situation: &Situation, replicas: &[Vec<usize>], site: usize) -> u64 {
    situation.files.iter().zip(replicas).filter(|it| it.1.contains(&site)).map(|it| it.0.bytes).sum()
}

fn overfull(situation: &Situation, replicas: &[Vec<usize>]) -> Vec<usize> {
    let sites = 0..situation.capacities.len();
    sites.filter(|&site| held(situation, replicas, site) > situation.capacities[site]).collect()
}

#[test]
fn one_read_earns_no_replica_and_repeated_reads_do() {
    let mut situation = cluster(1, &[0, 5, 5]);
    assert_eq!(carry_out(&mut situation, &reads(&[(0, 2, 1)]), 0.0).add, []);
    let plan = carry_out(&mut situation, &reads(&[(0, 2, 3)]), 0.0);
    assert_eq!(plan.add, [Replica { file: 0, site: 2 }]);
    let seconds = [plan.read_seconds_before, plan.gain_seconds(), plan.copy_seconds];
    assert_eq!(seconds.map(f64::round), [30.0, 27.0, 10.0]);
}

#[test]
fn a_replica_stays_until_a_rival_is_better_by_its_copy() {
    let mut situation = cluster(2, &[0, 1]);
    let mut after = |first, second| carry_out(&mut situation, &reads(&[(0, 1, first), (1, 1, second)]), 0.0);
    assert_eq!(after(5, 4).replicas, [vec![1], vec![]]);
    assert_eq!(after(5, 6).replicas, [vec![1], vec![]]);
    assert_eq!(after(5, 7).replicas, [vec![], vec![1]]);
}

#[test]
fn old_reads_count_less_and_an_unread_replica_goes_at_last() {
    let (mut situation, mut log) = (cluster(2, &[0, 1]), reads(&[(0, 1, 20), (1, 1, 4)]));
    log[20..].iter_mut().for_each(|read| read.time = 3.0 * DAY);
    assert_eq!(carry_out(&mut situation, &log, 3.0 * DAY).add, [Replica { file: 1, site: 1 }]);
    assert_eq!(carry_out(&mut situation, &log, 8.0 * DAY).drop, []);
    assert_eq!(carry_out(&mut situation, &log, 30.0 * DAY).drop, [Replica { file: 1, site: 1 }]);
}

#[test]
fn files_that_are_read_together_are_placed_as_one() {
    let mut log = reads(&[(0, 1, 6), (2, 1, 5)]);
    log.extend(reads(&[(1, 1, 5)]));
    let plan = carry_out(&mut cluster(3, &[0, 2]), &log, 0.0);
    assert_eq!((plan.clusters, plan.replicas), (vec![vec![0, 1]], vec![vec![1], vec![1], vec![]]));
}

#[test]
fn lost_copies_are_made_again_and_what_cannot_be_is_told() {
    let mut situation = cluster(3, &[0, 1, 0]);
    situation.files.iter_mut().for_each(|file| file.least_copies = 2);
    situation.files[2].permanent.clear();
    situation.files[1].bytes *= 2;
    let plan = carry_out(&mut situation, &[], 0.0);
    assert_eq!(plan.add, [Replica { file: 0, site: 1 }]);
    assert_eq!(plan.shortfalls, [Shortfall { file: 1, copies: 1 }, Shortfall { file: 2, copies: 0 }]);
    (situation.files[0].replicas, situation.capacities) = (vec![], vec![0, 0, GB]);
    assert_eq!(carry_out(&mut situation, &[], 0.0).add, [Replica { file: 0, site: 2 }]);
}

#[test]
fn a_last_copy_stays_even_where_it_does_not_fit() {
    let mut situation = cluster(1, &[0, 0]);
    situation.files[0] = File { bytes: GB, replicas: vec![0, 1], ..File::default() };
    let plan = carry_out(&mut situation, &[], 0.0);
    assert_eq!((plan.drop.len(), plan.overfull), (1, plan.replicas[0].clone()));
}

#[test]
fn a_site_or_a_file_that_does_not_exist_is_refused() {
    let (mut situation, policy) = (cluster(1, &[1, 1]), Policy::default());
    assert_eq!(plan(&situation, &reads(&[(0, 1, 1), (1, 1, 1)]), 0.0, &policy), Err(Invalid::Read(1)));
    situation.files[0].replicas.push(2);
    assert_eq!(plan(&situation, &[], 0.0, &policy), Err(Invalid::UnknownSite { file: 0, site: 2 }));
}

/// Its present replicas fit, and no file is read just once.
fn random_case(random: &mut Rng, files: usize, sites: usize) -> (Situation, Vec<Read>) {
    let mut situation = cluster(0, &vec![0; sites]);
    situation.rates = Rates::new(sites, |from, to| if from == to { 1e9 } else { 1e7 + 3e8 * random.f64() });
    for _ in 0..files {
        let (home, is_permanent) = (random.usize(..sites), random.u8(..4) > 0);
        let replicas =
            (0..sites).filter(|&it| if it == home { !is_permanent } else { random.u8(..5) == 0 }).collect();
        let permanent = Vec::from_iter(is_permanent.then_some(home));
        situation.files.push(File {
            bytes: random.u64(..3 * GB),
            least_copies: random.usize(..3),
            permanent,
            replicas,
        });
    }
    let present = Vec::from_iter(situation.files.iter().map(|it| it.replicas.clone()));
    let used = Vec::from_iter((0..sites).map(|site| held(&situation, &present, site)));
    situation.capacities = used.iter().map(|it| it + random.u64(..files as u64 * GB / 2)).collect();
    situation.budget = random.bool().then(|| used.iter().sum::<u64>() + random.u64(..files as u64 * GB));
    let counts = (0..2 * files).map(|_| (random.usize(..files), random.usize(..sites), random.usize(2..9)));
    let mut log = reads(&Vec::from_iter(counts));
    random.shuffle(&mut log);
    (situation, log)
}

/// The missing copies and the seconds of a placement, or nothing if it breaks a rule.
fn price(
    situation: &Situation,
    log: &[Read],
    smoothing: f64,
    replicas: &[Vec<usize>],
) -> Option<(usize, f64)> {
    let (sites, rates) = (0..situation.capacities.len(), &situation.rates);
    let used: u64 = sites.clone().map(|site| held(situation, replicas, site)).sum();
    if used > situation.budget.unwrap_or(u64::MAX) || !overfull(situation, replicas).is_empty() {
        return None;
    }
    let count = |wanted: &dyn Fn(&Read) -> bool| log.iter().filter(|it| wanted(it)).count() as f64;
    let (mut missing, mut seconds) = (0, used as f64 / 1e9 * Policy::default().seconds_per_gigabyte);
    for (index, (file, replicas)) in situation.files.iter().zip(replicas).enumerate() {
        let [before, after] = [&file.replicas, replicas].map(|it| [&it[..], &file.permanent].concat());
        after.iter().find(|site| before.contains(site))?;
        missing += file.least_copies.saturating_sub(after.len());
        for site in sites.clone() {
            let (own, all) =
                (count(&|it| (it.file, it.site) == (index, site)), count(&|it| it.file == index));
            let share =
                (own + smoothing * count(&|it| it.site == site) / log.len() as f64) / (all + smoothing);
            seconds += all * share * rates.seconds(file.bytes, after.iter().copied(), site);
            if after.contains(&site) && !before.contains(&site) {
                seconds += rates.seconds(file.bytes, before.iter().copied(), site);
            }
        }
    }
    Some((missing, seconds))
}

#[test]
fn small_plans_equal_brute_force() {
    for seed in 0..300 {
        let (files, sites) = [(4, 3), (6, 2), (3, 4)][seed as usize % 3];
        let (situation, log) = random_case(&mut Rng::with_seed(seed), files, sites);
        let plan = carry_out(&mut situation.clone(), &log, 0.0);
        let placements = (0..1 << (files * sites)).filter_map(|bits: usize| {
            let of_file =
                |file| Vec::from_iter((0..sites).filter(|site| bits >> (file * sites + site) & 1 == 1));
            let replicas = Vec::from_iter((0..files).map(of_file));
            let mut pairs = situation.files.iter().zip(&replicas);
            pairs.all(|(file, sites)| !sites.iter().any(|it| file.permanent.contains(it))).then_some(replicas)
        });
        let prices = placements.filter_map(|it| price(&situation, &log, plan.smoothing, &it));
        let best = prices.min_by(|a, b| a.partial_cmp(b).unwrap()).unwrap();
        let ours = price(&situation, &log, plan.smoothing, &plan.replicas).unwrap();
        assert!(
            ours.0 == best.0 && (ours.1 - best.1).abs() < 1e-6 * best.1,
            "seed {seed}: {ours:?}, {best:?}"
        );
        assert!(plan.proved_best, "seed {seed}");
    }
}

#[test]
fn larger_plans_keep_the_rules_repeat_and_settle() {
    for seed in 0..4 {
        let (mut situation, log) = random_case(&mut Rng::with_seed(seed), 80, 7);
        let (start, first) = (situation.clone(), carry_out(&mut situation, &log, 0.0));
        assert_eq!(plan(&start, &log, 0.0, &Policy::default()).as_ref(), Ok(&first));
        assert!(
            price(&start, &log, first.smoothing, &first.replicas).is_some() && first.gain_seconds() > 0.0
        );
        let mut rounds = (0..8).map(|_| carry_out(&mut situation, &log, 0.0));
        assert!(rounds.any(|plan| plan.add.is_empty() && plan.drop.is_empty()), "seed {seed}");
    }
}

#[test]
fn smoothing_follows_the_log_and_replicas_save_more_for_each_byte_than_a_cache() {
    let smoothings = [0.0, 0.95].map(|loyalty| {
        let (mut random, mut text) = (Rng::with_seed(1), String::from("time,client,file,size\n"));
        for time in 0..1500 {
            let file = 400_f64.powf(random.f64()) as usize;
            let site = if random.f64() < loyalty { file + 1 } else { random.usize(..10) };
            text += &format!("{time},{},{file},{}\n", site + 10 * random.usize(..99), 1000 + file % 7 * 500);
        }
        let log = Log::parse(text.as_bytes()).unwrap();
        let evaluation = evaluate(&log, &[0.3]).unwrap();
        let [none, cache, planned, paying, everywhere] = evaluation.scores[..] else {
            panic!("{evaluation:?}")
        };
        assert_eq!([none.storage, none.saving, everywhere.storage, everywhere.saving], [0.1, 0.0, 1.0, 1.0]);
        assert_eq!(planned.strategy, Strategy::Planned { most_storage: 0.3 });
        assert!(planned.storage <= 0.3 && planned.saving > cache.saving - 0.1, "{evaluation:?}");
        assert!(
            paying.saving / (paying.storage - 0.1) > cache.saving / (cache.storage - 0.1),
            "{evaluation:?}"
        );
        evaluation.smoothing
    });
    assert!(smoothings[0] >= 16.0 && smoothings[1] <= 1.0, "{smoothings:?}");
}
