//! Starting an agent: joining, and taking over what an earlier one left.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dandori_model::wire::{Begun, Traits};
use dandori_model::{JoinToken, Resources, Size, Span, counted};

use super::{Agent, now};
use crate::account::Accounts;
use crate::book::{Book, Profile};
use crate::hardware;
use crate::identity::{self, Identity, Offer};
use crate::inbox::{self, Event};
use crate::key::Key;
use crate::link::{BackOff, Link};
use crate::neighbourhood::{self, Neighbourhood};
use crate::pool::{Pool, Premises};
use crate::protocol::Site;
use crate::recovery::{self, Recovered};
use crate::scratch::Scratch;
use crate::sense::{Sensor, Terms};
use crate::sleep::Sleeper;
use crate::spool::Spool;
use crate::survey::{self, Sample, Surveyor};
use crate::upload::Uploads;

pub struct Config {
    /// It exists, and no other agent uses it.
    pub folder: PathBuf,
    pub name: Option<String>,
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub join: Option<JoinToken>,
    pub terms: Terms,
    /// The time between samples of outside load.
    pub load_step: Span,
    /// Outside load from before the agent kept its own history, in percent of the machine.
    pub load_history: Vec<Sample>,
    /// It tries to join for this long, and ends after this long with neither a server nor a task.
    pub give_up_after: Option<Span>,
}

impl Agent {
    /// Joins if it has to, and takes over what an earlier agent left.
    pub fn start(config: Config) -> Result<Self> {
        let folder = std::path::absolute(&config.folder)?;
        let offer = Offer { cpus: config.cpus, memory: config.memory }.or_as_before(&folder)?;
        let memory = offer.memory.or_else(hardware::memory);
        let memory =
            memory.context("cannot tell how much memory this machine has; state it with --memory")?;
        let capacity = Resources { cpus: offer.cpus.unwrap_or_else(hardware::cpus), memory };
        let (give_up_after, began, mut back_off) =
            (config.give_up_after.map(Duration::from), Instant::now(), BackOff::default());
        let is_passing =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(dandori_client::Error::is_passing);
        let identity = loop {
            match Identity::establish(&folder, config.name.clone(), "", config.join.clone()) {
                Err(error) if is_passing(&error) && give_up_after.is_some_and(|it| began.elapsed() < it) => {
                    back_off.sleep()
                }
                outcome => break outcome?,
            }
        };
        let (client, spool) = (identity.client()?, Spool::of_cluster(&folder, &identity.cluster));
        let key = Key::establish(&folder, &identity.cluster)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        let Recovered { survivors, life } = recovery::recover(&spool, &key)?;
        let ledgers = survivors.iter().flat_map(|survivor| &survivor.ledger);
        let entries: Vec<_> =
            ledgers.flat_map(|it| it.runs.values()).map(|it| (it.begun, it.forwarded)).collect();
        let profile = Profile { session: identity::next_session(&folder), life, capacity };
        let (inbox, post) = inbox::open()?;
        let (name, url) = (identity.name, identity.url);
        log::info!("node {name} offers {} and {memory} to {url}", counted(capacity.cpus, "core"));
        let (accounts, terms) = (Accounts::new(config.terms.share), config.terms);
        let scratch = Scratch::new(terms.scratch.as_deref(), key.clone())?;
        let (folders, readings) = (terms.scratch.iter().chain([&folder]).cloned().collect(), post.clone());
        let changed = move |reading| _ = readings.send(Event::Sensed(Box::new(reading)));
        let (sensor, reading) =
            Sensor::start(&terms, &url, folders, changed).context("cannot watch the node")?;
        let sleeper = terms.sleeping.map(|it| Sleeper::start(it, &url, folder.clone(), post.clone()));
        let (only_account, site) =
            (accounts.only(), Site { node: name.clone(), url, pin: identity.pin, proxy: client.proxy() });
        let neighbourhood = Neighbourhood::start(neighbourhood::Config {
            peering: terms.peering,
            name: name.clone(),
            capacity,
            has_own_address: terms.address.is_some(),
            folder: folder.clone(),
            state: spool.folder().with_extension("peers"),
            scratch: scratch.clone(),
            client: client.clone(),
        });
        let premises = Premises {
            spool: spool.clone(),
            site,
            key,
            accounts,
            scratch,
            shared_folders: terms.shared_folders,
            is_tethered: false,
        };
        let mut seed = config.load_history;
        let percent = hardware::cpus() as f32 / 100.0;
        seed.iter_mut().for_each(|sample| sample.load *= percent);
        let (survey, surveys) = (survey::Config { folder, step: config.load_step, seed }, post.clone());
        let surveyor =
            Surveyor::start(survey, move |survey| _ = surveys.send(Event::Surveyed(Box::new(survey))));
        let mut agent = Self {
            surveyor: surveyor.context("cannot start a thread")?,
            neighbourhood: neighbourhood.context("cannot start a thread")?,
            is_greeting: false,
            book: Book::new(now(), profile, entries.iter().map(|entry| entry.0)),
            link: Link::open(&client, &post).context("cannot start a thread")?,
            uploads: Uploads::start(&client, &post).context("cannot start a thread")?,
            pool: Pool::new(premises, post.clone()),
            _sensor: sensor,
            sleeper: sleeper.transpose().context("cannot start a thread")?,
            traits: Traits::default(),
            give_up_after,
            last_busy: Instant::now(),
            ailment: None,
            only_account,
            fetchers: HashMap::new(),
            with_files: HashMap::new(),
            probe_at: Some(Instant::now()),
            leave_at: None,
            name,
            client,
            spool,
            inbox,
            post,
        };
        (agent.pool.cache_size, agent.pool.image_size) = (terms.cache_size, terms.image_size);
        agent.sensed(reading);
        for survivor in survivors {
            agent.pool.adopt(survivor).into_iter().for_each(|notice| agent.notice(notice));
        }
        for (Begun { run, .. }, forwarded) in entries {
            let spool = agent.pool.spool_of_run(run);
            agent.with_files.insert(run, spool.clone());
            if forwarded && agent.book.is_running(run) {
                agent.fetch_input(run, spool).context("cannot start a thread")?;
            }
        }
        Ok(agent)
    }
}
