//! From a request to its lock. The solver takes much memory, so one runs at a time, and requests that agree share it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use dandori_conda::Unsolved;
use dandori_model::Invalid;
use dandori_model::packages::{Lock, Wish};
use tokio::sync::watch;

use super::PackageSettings;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// Of one user.
const WAITING: usize = 16;

type Outcome = Option<std::result::Result<Lock, (StatusCode, String)>>;
/// The user, the channels and the packages.
type Key = (String, Vec<String>, Vec<String>);

#[derive(Default)]
pub struct Underway {
    outcomes: Mutex<HashMap<Key, watch::Receiver<Outcome>>>,
    turn: tokio::sync::Mutex<()>,
}

impl Underway {
    fn outcomes(&self) -> MutexGuard<'_, HashMap<Key, watch::Receiver<Outcome>>> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The server would fetch from whatever address a channel has, so only those that an admin has listed will do.
fn channels_for(wish: &Wish, settings: &PackageSettings) -> Result<Vec<String>> {
    let named = wish.specs.iter().filter_map(|spec| Some(spec.split_once("::")?.0.to_owned()));
    // Anaconda's own channels have terms of their own, and nearly every exported file names them.
    let stated = wish.channels.iter().filter(|it| *it != "defaults" || settings.other_channels.contains(it));
    let mut channels = Vec::new();
    for channel in stated.cloned().chain(settings.channels.clone()).chain(named) {
        if !settings.channels.contains(&channel) && !settings.other_channels.contains(&channel) {
            return Err(Invalid(format!(
                "the channel {channel:?} is not allowed here; an admin can add it to `other_channels` under [packages] \
                 in the server's settings"
            ))
            .into());
        }
        if !channels.contains(&channel) {
            channels.push(channel);
        }
    }
    Ok(channels)
}

/// The solver goes on if this is dropped, and its lock is then there for the next request.
pub async fn solve(shared: &Arc<Shared>, user: &str, wish: &Wish) -> Result<Lock> {
    let settings = &shared.packages.settings;
    if let Some(id) = wish.lock {
        let unknown = || Invalid(format!("there is no lock {id} here; leave it out to have one made")).into();
        return shared.read_now(|reader| reader.lock_by_id(id)?.ok_or_else(unknown));
    }
    let wish = Wish { channels: channels_for(wish, settings)?, ..wish.clone() };
    if !wish.solve_again
        && let Some(lock) = shared.read_now(|reader| Ok(reader.solved(user, &wish, &settings.platform)?))?
    {
        return Ok(lock);
    }
    let mut outcome = begin(shared, user, wish)?;
    let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
    outcome.ok_or_else(Failure::stopping)?.map_err(|(status, message)| Failure::new(status, message))
}

fn begin(shared: &Arc<Shared>, user: &str, wish: Wish) -> Result<watch::Receiver<Outcome>> {
    let key = (user.to_owned(), wish.channels.clone(), wish.specs.clone());
    let mut outcomes = shared.packages.underway.outcomes();
    if let Some(outcome) = outcomes.get(&key) {
        return Ok(outcome.clone());
    }
    if outcomes.keys().filter(|(other, ..)| other == user).count() >= WAITING {
        let message =
            format!("{WAITING} requests of yours wait for the solver; try again when they are done");
        return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
    }
    let ((sender, outcome), shared) = (watch::channel(None), Arc::clone(shared));
    outcomes.insert(key.clone(), outcome.clone());
    tokio::spawn(async move {
        let solved = solve_and_store(&shared, key.0.clone(), wish).await;
        shared.packages.underway.outcomes().remove(&key);
        sender.send_replace(Some(solved.map_err(|failure| (failure.status, failure.message))));
    });
    Ok(outcome)
}

async fn solve_and_store(shared: &Arc<Shared>, user: String, wish: Wish) -> Result<Lock> {
    let (_turn, asked) = (shared.packages.underway.turn.lock().await, wish.clone());
    let solved = shared.blocking(move |Shared { packages, .. }| {
        packages.solver.solve(&asked.specs, &asked.channels, &packages.settings.platform).map_err(|why| {
            match why {
                Unsolved::Refused(why) => Invalid(format!("the packages cannot be solved: {why}")).into(),
                Unsolved::Unavailable(why) => Failure::new(
                    StatusCode::FAILED_DEPENDENCY,
                    format!("the server cannot solve for packages: {why}"),
                ),
            }
        })
    });
    let lock = solved.await?;
    shared.driver.change(move |core| Ok(core.store.add_lock(&user, &wish, &lock).map(|()| lock)?)).await
}
