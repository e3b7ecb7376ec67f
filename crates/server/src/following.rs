//! Whether a job that can be moved should go to the data that it is about to read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dandori_model::data::DataSet;
use dandori_model::swarm::Content;
use dandori_model::{JobId, RunId, Span};
use dandori_optimize::moves::{Advice, Chain, Job, Rates, Stored, advise};
use dandori_store::Heading;
use dandori_store::data::DataRead;

use crate::api::Caller;
use crate::engine::{Mover, Sites};
use crate::failure::Result;
use crate::shared::Shared;

/// The latest of its program, from which its habits are learned.
const READS: u32 = 2000;
/// That it may go to, and beside those that hold copies.
const SITES: usize = 32;
/// To stop, save and start again, beside the time that the checkpoint travels.
const RESTART_SECONDS: f64 = 3.0;
/// The server's own store, among the sites of the model.
const SERVER: usize = 0;

/// The size of a data set, and the sites that have it.
type Copies = BTreeMap<String, (u64, BTreeSet<String>)>;

pub async fn weigh(
    shared: &Arc<Shared>,
    caller: &Caller,
    run: RunId,
    program: u64,
    next: &DataSet,
) -> Result<Option<Heading>> {
    let mover = shared.driver.look(move |core| core.engine.mover(run)).await?;
    let Some(mover) = mover.filter(|mover| !mover.open.is_empty()) else { return Ok(None) };
    let (user, account, job, name) =
        (caller.user.clone(), caller.account.clone(), caller.job, next.name.clone());
    let first = name.clone();
    let known = shared.read(move |reader| {
        let reads = reader.reads_of_program(&user, program, READS)?;
        let names: BTreeSet<_> = reads.iter().map(|read| &read.name).chain([&first]).collect();
        let sets =
            names.into_iter().map(|name| reader.data_set(name)).collect::<dandori_store::Result<Vec<_>>>()?;
        Ok((reads, sets))
    });
    let (reads, sets) = known.await?;
    let jobs: BTreeSet<_> = reads.iter().map(|read| read.job).collect();
    let situation = shared.driver.look(move |core| {
        let place = |set: DataSet| {
            let places = core.engine.whereabouts(&Content::Manifest(set.version), &account).places;
            (set.name, (set.size.0, places))
        };
        let copies: Copies = sets.into_iter().flatten().map(place).collect();
        let going_on = jobs.into_iter().filter(|&job| core.engine.is_unfinished(job)).collect();
        (copies, going_on, core.engine.sites(core.now))
    });
    let (copies, going_on, sites) = situation.await?;
    shared
        .blocking(move |_| Ok(decide(&habits(&reads, &going_on, job, &name), &name, &mover, &copies, &sites)))
        .await
}

/// `asker` is about to read `next`.
fn habits(reads: &[DataRead], going_on: &BTreeSet<JobId>, asker: Option<JobId>, next: &str) -> Chain<String> {
    let (mut runs, mut chain) = (BTreeMap::<_, Vec<_>>::new(), Chain::default());
    reads.iter().for_each(|read| runs.entry((read.job, read.task)).or_default().push(read.name.clone()));
    for ((job, _), mut names) in runs {
        names.extend((Some(job) == asker).then(|| next.into()));
        if going_on.contains(&job) { chain.learn_so_far(&names) } else { chain.learn_run(&names) }
    }
    chain
}

fn decide(
    chain: &Chain<String>,
    next: &String,
    mover: &Mover,
    copies: &Copies,
    sites: &Sites,
) -> Option<Heading> {
    let holders: BTreeSet<_> = copies.values().flat_map(|(_, places)| places).collect();
    let mut open = Vec::from_iter(&mover.open);
    open.sort_by_key(|site| std::cmp::Reverse((holders.contains(site), sites.from_server(site) as u64)));
    open.truncate(SITES);
    let others =
        holders.iter().copied().filter(|&place| *place != mover.site && !open.contains(&place)).take(SITES);
    let places = [&mover.site].into_iter().chain(open.iter().copied()).chain(others).map(String::as_str);
    let places = Vec::from_iter([""].into_iter().chain(places));
    let rates = Rates::new(places.len(), |from, to| match from {
        SERVER => sites.from_server(places[to]),
        _ => sites.between(places[from], places[to]),
    });
    let stored = |name: &String| {
        let (bytes, holders) = copies.get(name)?;
        let sites = (0..places.len()).filter(|&site| site == SERVER || holders.contains(places[site]));
        Some(Stored { bytes: *bytes, sites: sites.collect() })
    };
    // The checkpoint goes by way of the server, and the model counts only the way from there.
    let restart_seconds = RESTART_SECONDS + mover.memory.0 as f64 / sites.from_server(&mover.site);
    let allowed = Vec::from_iter(2..2 + open.len());
    match advise(
        chain,
        &Job { site: 1, memory_bytes: mover.memory.0, restart_seconds, allowed: &allowed },
        next,
        stored,
        &rates,
    ) {
        Advice::Stay => None,
        Advice::Move { to, gain_seconds } => {
            // Once it has stopped, the move is paid for wherever it goes on.
            Some(Heading {
                site: places[to].into(),
                gain: Span::seconds(1).times(gain_seconds + restart_seconds),
            })
        }
    }
}
