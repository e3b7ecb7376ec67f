//! Plans replicas beside the engine, in at most a tenth of a core, and tells the nodes what to keep.

mod planning;

use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::{Moment, Span};
use tokio::sync::Mutex;
use tokio::time::sleep;

use self::planning::Facts;
pub use self::planning::Planned;
use crate::driver::now;
use crate::failure::Result;
use crate::shared::Shared;
use crate::signals::next_round;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A plan stands for this many times as long as it took to make.
const REST: u32 = 9;
/// Reads age, so a replica loses its worth with no news.
const REVIEW: Span = Span::seconds(600);

/// The last plan, and until when it stands.
#[derive(Default)]
pub struct Latest(Mutex<Option<(Arc<Planned>, Instant)>>);

pub async fn keep(shared: Arc<Shared>) {
    let mut last: Result<Option<Moment>> = Ok(None);
    loop {
        next_round(&shared.signals.replicas, last).await;
        let stands =
            shared.replicas.0.lock().await.as_ref().map(|(_, until)| until.duration_since(Instant::now()));
        sleep(SHORTEST_PAUSE.max(stands.unwrap_or_default())).await;
        last = round(&shared).await;
    }
}

/// Says when the next is due.
async fn round(shared: &Arc<Shared>) -> Result<Option<Moment>> {
    let has_data = shared.read(|reader| Ok(reader.count_data_sets()? > 0)).await?;
    if !has_data && shared.driver.look(|core| core.engine.replicas().is_empty()).await? {
        return Ok(None);
    }
    plan(shared, &mut *shared.replicas.0.lock().await).await.map(|_| Some(now() + REVIEW))
}

pub async fn latest(shared: &Arc<Shared>) -> Result<Arc<Planned>> {
    let mut latest = shared.replicas.0.lock().await;
    match &*latest {
        Some((planned, until)) if Instant::now() < *until => Ok(Arc::clone(planned)),
        _ => plan(shared, &mut latest).await,
    }
}

async fn plan(shared: &Arc<Shared>, latest: &mut Option<(Arc<Planned>, Instant)>) -> Result<Arc<Planned>> {
    let (hosts, sites) =
        shared.driver.look(|core| (core.engine.hosts(), core.engine.sites(core.now))).await?;
    let made = shared.blocking(move |shared| {
        let began = Instant::now();
        let facts = shared.read_now(|reader| {
            let accounts = reader.users()?.into_iter().map(|user| (user.name, user.account)).collect();
            let damaged = reader.damaged_manifests()?.into_iter().collect();
            Ok(Facts {
                sets: reader.data_sets()?,
                reads: reader.data_reads()?,
                damaged,
                accounts,
                hosts,
                sites,
                now: now(),
            })
        });
        Ok((Arc::new(facts?.plan()), began.elapsed()))
    });
    let (planned, took) = made.await?;
    let told = Arc::clone(&planned);
    let tell = shared.driver.change(move |core| {
        told.wanted.iter().for_each(|(&node, wanted)| core.engine.want_replicas(node, wanted.clone()));
        told.damaged.iter().for_each(|&version| core.engine.ask_for_pieces(version));
        Ok(())
    });
    tell.await?;
    *latest = Some((Arc::clone(&planned), Instant::now() + took * REST));
    Ok(planned)
}
