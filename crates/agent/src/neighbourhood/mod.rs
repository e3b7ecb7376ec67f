//! The node among its peers. One thread checks in with the server, and starts what its briefing calls for: the overlay,
//! the listener for pieces, and the keeping of replicas. A node that is alone starts none of them.

mod enquiries;
mod replicas;
mod shelves;

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dandori_client::Client;
use dandori_model::check_in::{Briefing, CheckIn};
use dandori_model::net::{Attributes, Findings};
use dandori_model::swarm::PublicKey;
use dandori_model::wire::Traits;
use dandori_model::{Labels, Resources, Size, Span};
use dandori_overlay::Overlay;
use dandori_peers::Listener;
use serde::{Deserialize, Serialize};

use self::enquiries::Enquiries;
pub use self::enquiries::ask;
use self::replicas::Replicas;
use self::shelves::Shelves;
use crate::hardware::full_host_name;
use crate::identity::{load, save};
use crate::inbox::detach;
use crate::link::BackOff;
use crate::scratch::Scratch;
use crate::sense::is_on_loopback;

/// With no news.
const CHECK_IN_EVERY: Duration = Duration::from_secs(300);
/// However much news there is.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);
const REMEMBERED: &str = "neighbourhood.json";

/// What the node's owner has set.
#[derive(Debug, Clone, Default)]
pub struct Peering {
    /// It neither listens for other nodes nor calls them.
    pub is_apart: bool,
    /// For the overlay. Pieces are served on the next.
    pub port: Option<u16>,
    pub step: Option<Span>,
    pub replica_size: Option<Size>,
}

pub(crate) struct Config {
    pub peering: Peering,
    pub name: String,
    pub capacity: Resources,
    /// The owner has stated the node's address.
    pub has_own_address: bool,
    /// The agent's.
    pub folder: PathBuf,
    /// Of the cluster, in the agent's folder.
    pub state: PathBuf,
    pub scratch: Scratch,
    pub client: Client,
}

enum News {
    /// The server has something to say, or may have forgotten the node.
    Due,
    Traits(Box<Traits>),
    Busy(bool),
    Findings(Findings),
    Stop,
}

/// Stops when it is dropped.
pub(crate) struct Neighbourhood {
    news: Sender<News>,
    is_busy: bool,
}

impl Neighbourhood {
    pub fn start(config: Config) -> std::io::Result<Self> {
        let (news, inbox) = mpsc::channel();
        let own = news.clone();
        detach("neighbourhood", move || Liaison::new(config, own).run(&inbox))?;
        Ok(Self { news, is_busy: false })
    }

    pub fn check_in(&self) {
        self.news.send(News::Due).ok();
    }

    pub fn describe(&self, traits: &Traits) {
        self.news.send(News::Traits(Box::new(traits.clone()))).ok();
    }

    pub fn set_busy(&mut self, is_busy: bool) {
        if std::mem::replace(&mut self.is_busy, is_busy) != is_busy {
            self.news.send(News::Busy(is_busy)).ok();
        }
    }
}

impl Drop for Neighbourhood {
    fn drop(&mut self) {
        self.news.send(News::Stop).ok();
    }
}

/// Of the last briefing, so that the node rejoins its peers while the server is down.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Remembered {
    has_company: bool,
    is_local: bool,
    labels: Labels,
    grant_key: Option<PublicKey>,
}

struct Liaison {
    config: Config,
    news: Sender<News>,
    remembered: Remembered,
    traits: Traits,
    is_busy: bool,
    findings: Findings,
    shelves: Shelves,
    replicas: Replicas,
    /// The address for which `doors` were opened, even if that failed, and whether with the overlay.
    opened: Option<(Option<String>, bool)>,
    doors: Option<Doors>,
}

struct Doors {
    listener: Listener,
    overlay: Option<(Arc<Overlay>, Option<Enquiries>)>,
}

impl Liaison {
    fn new(config: Config, news: Sender<News>) -> Self {
        let remembered: Remembered = load(&config.state.join(REMEMBERED)).ok().flatten().unwrap_or_default();
        let room = if config.peering.is_apart { Some(Size::ZERO) } else { config.peering.replica_size };
        let changed = news.clone();
        Self {
            shelves: Shelves::new(config.scratch.clone(), remembered.grant_key),
            replicas: Replicas::new(config.scratch.clone(), room, &config.client, move || {
                _ = changed.send(News::Due)
            }),
            config,
            news,
            remembered,
            traits: Traits::default(),
            is_busy: false,
            findings: Findings::default(),
            opened: None,
            doors: None,
        }
    }

    fn run(mut self, inbox: &Receiver<News>) {
        let (client, mut back_off) = (self.config.client.with_patience(PATIENCE), BackOff::default());
        let mut due = None::<Instant>;
        loop {
            let patience = due.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut is_due = due.is_some_and(|at| at <= Instant::now());
            for news in first.into_iter().chain(inbox.try_iter()) {
                match news {
                    News::Due => is_due = true,
                    News::Traits(traits) => self.traits = *traits,
                    News::Busy(is_busy) => self.is_busy = is_busy,
                    News::Findings(findings) => (self.findings, is_due) = (findings, true),
                    News::Stop => return,
                }
            }
            if self.open_doors() || is_due {
                let pause = match client.check_in(&self.check_in()) {
                    Ok(briefing) => {
                        back_off.reset();
                        if self.heed(briefing) {
                            Duration::ZERO
                        } else {
                            CHECK_IN_EVERY.mul_f64(0.75 + fastrand::f64() / 2.0)
                        }
                    }
                    Err(error) if error.is_passing() => back_off.pause(),
                    // The agent's exchanges meet the same refusal, and say so.
                    Err(_) => CHECK_IN_EVERY,
                };
                due = Some(Instant::now() + pause);
            }
            self.overlay().map(|overlay| overlay.set_attributes(self.attributes()));
            std::thread::sleep(SHORTEST_PAUSE);
        }
    }

    fn overlay(&self) -> Option<&Overlay> {
        self.doors.as_ref()?.overlay.as_ref().map(|(overlay, _)| &**overlay)
    }

    fn check_in(&self) -> CheckIn {
        CheckIn {
            is_apart: self.config.peering.is_apart,
            contact: self.overlay().map(|overlay| overlay.contact().clone()),
            findings: self.overlay().map(|_| self.findings.clone()).unwrap_or_default(),
            endpoint: self.doors.as_ref().map(|doors| doors.listener.endpoint()),
            room: self.replicas.room(),
            replicas: self.replicas.held(),
        }
    }

    /// Says whether the server has yet to hear of what came of it.
    fn heed(&mut self, briefing: Briefing) -> bool {
        let Briefing { is_alone, is_local, roster, grant_key, labels, replicas, lost, suspected } = briefing;
        // After a restart the server has yet to hear from the others.
        let has_company = !is_alone || self.remembered.has_company;
        let remembered = Remembered { has_company, is_local, labels, grant_key: Some(grant_key) };
        if remembered != self.remembered {
            crate::spool::make_private_folder(&self.config.state).ok();
            serde_json::to_vec(&remembered).ok().map(|json| save(&self.config.state.join(REMEMBERED), &json));
            self.remembered = remembered;
        }
        self.shelves.trust(grant_key);
        self.replicas.want(replicas, lost, suspected);
        let has_new_doors = self.open_doors();
        self.overlay().map(|overlay| overlay.set_roster(roster));
        has_new_doors
    }

    fn attributes(&self) -> Attributes {
        let (Traits { labels, gpus, .. }, Resources { cpus, memory }) = (&self.traits, self.config.capacity);
        Attributes {
            name: self.config.name.clone(),
            cpus,
            memory,
            gpus: gpus.len() as u32,
            gpu_model: gpus.first().and_then(|gpu| gpu.model.clone()),
            labels: labels.clone().into_iter().chain(self.remembered.labels.clone()).collect(),
            is_busy: self.is_busy,
        }
    }

    /// A cluster that is all on loopback stays there.
    fn ip(&self) -> Option<IpAddr> {
        if self.remembered.is_local
            && !self.config.has_own_address
            && is_on_loopback(self.config.client.url())
        {
            return Some(Ipv4Addr::LOCALHOST.into());
        }
        Some((self.traits.address.as_deref()?, 0).to_socket_addrs().ok()?.next()?.ip())
    }

    /// Opens those that are called for, anew if the node's address has changed. Says whether anything has changed.
    fn open_doors(&mut self) -> bool {
        let has_company = self.remembered.has_company;
        if self.config.peering.is_apart || !(has_company || self.replicas.are_wanted()) {
            return false;
        }
        let wanted = Some((self.traits.address.clone(), has_company));
        let Some(ip) = (self.opened != wanted).then(|| self.ip()).flatten() else { return false };
        (self.doors, self.opened) = (None, wanted);
        match self.doors_at(ip, has_company) {
            Ok(doors) => self.doors = Some(doors),
            Err(error) => log::warn!(
                "node {} serves no other node: {error:#}; check --address and --peer-port, or give --no-peers",
                self.config.name
            ),
        }
        true
    }

    fn doors_at(&self, ip: IpAddr, has_company: bool) -> Result<Doors> {
        let Peering { port, step, .. } = self.config.peering;
        let listener = Listener::start(ip, port.map(|port| port + 1), self.shelves.clone())?;
        if !has_company {
            return Ok(Doors { listener, overlay: None });
        }
        let usual = dandori_overlay::Config::new(self.config.state.clone(), ip);
        let domain = full_host_name().split_once('.').map(|(_, rest)| rest.into());
        let config =
            dandori_overlay::Config { port, domain, step: step.map_or(usual.step, Duration::from), ..usual };
        let news = self.news.clone();
        let overlay = Overlay::start(config, self.attributes(), move |findings| {
            _ = news.send(News::Findings(findings))
        });
        let overlay = Arc::new(overlay?);
        let enquiries = Enquiries::open(&self.config.folder, Arc::downgrade(&overlay))
            .context("`net find` cannot ask it");
        let enquiries = enquiries.inspect_err(|error| log::warn!("{error:#}")).ok();
        Ok(Doors { listener, overlay: Some((overlay, enquiries)) })
    }
}
