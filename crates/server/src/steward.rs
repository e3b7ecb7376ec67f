//! Has the engine review which nodes are on, and runs its errands. Each has a thread, so none holds up another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::power::Pool;
use dandori_model::{JoinToken, Moment, NodeId, Span};
use dandori_power::{Creation, Provider, Start};
use dandori_store::Bearer;
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::api::users::{self, Terms};
use crate::driver::{Core, now};
use crate::engine::Errand;
use crate::failure::Result;
use crate::shared::Shared;
use crate::signals::{AFTER_FAILURE, next_round};
use crate::{audit, listen};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The pause after a review, in times that it took.
const REST: u32 = 5;
/// A join token outlasts the wait for its instance by this much, which may have grown meanwhile.
const TOKEN_MARGIN: Span = Span::seconds(600);

/// The error is part of a sentence.
type Outcome<T> = std::result::Result<T, String>;

pub async fn tend(shared: Arc<Shared>) {
    loop {
        let began = Instant::now();
        let next = review(&shared).await;
        sleep(SHORTEST_PAUSE.max(began.elapsed() * REST).min(AFTER_FAILURE)).await;
        next_round(&shared.signals.power, next).await;
    }
}

async fn review(shared: &Arc<Shared>) -> Result<Option<Moment>> {
    let wanted = match shared.driver.look(|core| core.engine.power_trial(core.now)).await? {
        Some(trial) => shared.blocking(move |_| Ok(trial.run(now()))).await?,
        None => Default::default(),
    };
    let (errands, next) = shared.driver.change(|core| Ok(core.engine.review_power(core.now, wanted))).await?;
    errands.into_iter().for_each(|errand| drop(tokio::spawn(run(Arc::clone(shared), errand))));
    Ok(next)
}

/// If its outcome cannot be stored, the engine is loaded again and finds out as it does after a crash.
async fn run(shared: Arc<Shared>, errand: Errand) -> Result<()> {
    match errand {
        Errand::Wake { node, name, wake } => {
            let outcome = aside(move || dandori_power::wake(&name, &wake)).await.flatten();
            tell(&shared, move |core| core.engine.signalled(core.now, node, outcome)).await
        }
        Errand::Create { pool, node, name, tag, patience } => {
            let outcome = match invite(&shared, &pool, node, name, tag.clone(), patience).await {
                Ok(start) => {
                    let tag = tag.clone();
                    ask(&shared, Arc::clone(&pool), move |it| it.create(&tag, &start))
                        .await
                        .unwrap_or_else(Creation::Refused)
                }
                Err(failure) => Creation::Refused(failure.message),
            };
            let (own, made) = (tag.clone(), outcome.clone());
            let is_known = shared.driver.change(move |core| {
                let is_known = core.engine.has_instance(node, &own);
                core.engine.created(core.now, node, &own, outcome);
                Ok(is_known)
            });
            // An engine that was loaded again meanwhile may have given it up before it existed.
            if !is_known.await? && !matches!(made, Creation::Refused(_)) {
                let id = if let Creation::Made(id) = made { id } else { None };
                let outcome = ask(&shared, pool, move |it| it.destroy(&tag, id.as_deref())).await.flatten();
                outcome.unwrap_or_else(|why| {
                    log::warn!("an instance that came too late could not be destroyed: {why}")
                });
            }
            Ok(())
        }
        Errand::Destroy { pool, node, tag, id } => {
            let (name, own) = (pool.name.clone(), tag.clone());
            let outcome = ask(&shared, pool, move |it| it.destroy(&own, id.as_deref())).await.flatten();
            users::change(&shared, move |core| {
                if let Some(node) = node.filter(|&node| core.engine.has_instance(node, &tag)) {
                    core.store.revoke_tokens_of(&Bearer::Node(node))?;
                    core.store.revoke_tokens_of(&Bearer::Instance { node, tag: tag.clone() })?;
                }
                core.engine.destroyed(core.now, &name, node, &tag, outcome);
                Ok(())
            })
            .await
        }
        Errand::List { pool } => {
            let (name, outcome) = (pool.name.clone(), ask(&shared, pool, |it| it.list()).await.flatten());
            tell(&shared, move |core| core.engine.listed(core.now, &name, outcome)).await
        }
    }
}

async fn tell(shared: &Shared, news: impl FnOnce(&mut Core) + Send + 'static) -> Result<()> {
    let told = shared.driver.change(|core| {
        news(core);
        Ok(())
    });
    told.await
}

/// No thread of the runtime's is used, since a server that stops waits for those.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Outcome<T> {
    let (sender, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().name("errand".into()).spawn(move || _ = sender.send(work()));
    thread.map_err(|error| format!("the server cannot start a thread: {error}"))?;
    receiver.await.map_err(|error| error.to_string())
}

async fn ask<T: Send + 'static>(
    shared: &Shared,
    pool: Arc<Pool>,
    work: impl FnOnce(Provider) -> T + Send + 'static,
) -> Outcome<T> {
    let cluster = shared.cluster.id.clone();
    aside(move || work(Provider { cluster: &cluster, pool: &pool })).await
}

/// By which the pool's instances reach the server.
pub fn url_for(shared: &Shared, pool: &Pool) -> String {
    let (own, host) =
        (listen::local_url(shared.address, shared.certificate.is_some()), rustix::system::uname());
    pool.url
        .clone()
        .unwrap_or_else(|| users::reach(shared).url_for_others(&own, &host.nodename().to_string_lossy()))
}

/// Makes the instance's token, and revokes that of the one before it.
async fn invite(
    shared: &Shared,
    pool: &Arc<Pool>,
    node: NodeId,
    name: String,
    tag: String,
    patience: Span,
) -> Result<Start> {
    let (cluster, url, pin, pool) =
        (shared.cluster.clone(), url_for(shared, pool), users::reach(shared).pin, Arc::clone(pool));
    users::change(shared, move |core| {
        core.store.revoke_tokens_of(&Bearer::Node(node))?;
        let terms = Terms {
            bearer: Bearer::Instance { node, tag },
            name: None,
            created_by: format!("pool {}", pool.name),
            asked: Some(core.now + patience + TOKEN_MARGIN),
            descent: Default::default(),
        };
        let (secret, record) = users::mint(core, &cluster, terms)?;
        audit::note_unsigned(core, "pool grow", format!("{name}, with join token {}", record.id))?;
        let mut users = core.store.users()?;
        users.retain(|user| {
            user.removed.is_none() && (pool.users.is_empty() || pool.users.contains(&user.name))
        });
        let accounts = users.into_iter().map(|user| user.account).collect();
        Ok(Start { node: name, join: JoinToken { cluster: cluster.id, url, pin, secret }, accounts })
    })
    .await
}
