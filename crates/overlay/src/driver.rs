//! Runs a node: gives it its steps and its mail, and carries out its errands.

use std::future;
use std::sync::Arc;

use dandori_model::net::{Attributes, Contact, Findings, Found, Link, Query, Roster};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{self, MissedTickBehavior};

use crate::directory::{self, Asker, Keeper};
use crate::message::{Answer, Card, Subject};
use crate::network::{Asked, Network};
use crate::node::{Errand, Node, Purpose};
use crate::saved::Saved;
use crate::{Config, Error, probe};

/// A node lets itself be measured this often in one step. The others try again later.
const PROBES_SERVED: u32 = 4;

pub enum Command {
    Roster(Roster),
    Attributes(Attributes),
    Find(Query, oneshot::Sender<Result<Found, Error>>),
    Stop,
}

enum Outcome {
    Answered(Errand, Option<Box<Answer>>),
    Measured(Errand, Option<Link>),
    NearHome(Vec<Card>),
}

pub struct Driver {
    config: Config,
    saved: Saved,
    listener: Arc<TcpListener>,
    contact: Contact,
    node: Node,
    /// `None` until there is a key.
    network: Option<Network>,
    keeper: Keeper,
    errands: JoinSet<Outcome>,
    probes_served: u32,
}

impl Driver {
    pub fn new(
        config: Config,
        saved: Saved,
        listener: TcpListener,
        contact: Contact,
        attributes: Attributes,
    ) -> Self {
        let mut node =
            Node::new(contact.clone(), attributes, saved.group.clone(), config.apart, fastrand::u64(..));
        node.set_roster(saved.roster.iter().flat_map(|it| it.peers.clone()).collect());
        let (listener, keeper, errands) = (Arc::new(listener), Keeper::default(), JoinSet::new());
        Self { config, saved, listener, contact, node, network: None, keeper, errands, probes_served: 0 }
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>, tell: impl Fn(Findings)) {
        self.connect();
        let mut steps = time::interval(self.config.step);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut told = self.node.findings();
        tell(told.clone());
        loop {
            tokio::select! {
                command = commands.recv() => {
                    match command {
                        Some(Command::Roster(roster)) => self.set_roster(roster),
                        Some(Command::Attributes(attributes)) => self.node.set_attributes(attributes),
                        Some(Command::Find(query, reply)) => self.find(query, reply),
                        Some(Command::Stop) | None => return,
                    }
                    if self.node.knows_anyone() {
                        continue;
                    }
                }
                Some(asked) = next_request(&mut self.network) => {
                    self.answer(asked);
                    continue;
                }
                Some(Ok(outcome)) = self.errands.join_next() => {
                    self.conclude(outcome);
                    if self.node.knows_anyone() {
                        continue;
                    }
                }
                _ = steps.tick(), if self.node.knows_anyone() => self.step(),
            }
            let findings = self.node.findings();
            if findings != told {
                told = findings.clone();
                tell(findings);
            }
        }
    }

    fn set_roster(&mut self, roster: Roster) {
        self.node.set_roster(roster.peers.clone());
        let before = self.saved.roster.replace(roster);
        if before != self.saved.roster {
            self.save();
        }
        if before.map(|it| it.key) != self.saved.roster.as_ref().map(|it| it.key) {
            self.connect();
        }
    }

    fn connect(&mut self) {
        let Some(Roster { key, .. }) = self.saved.roster else { return };
        (self.errands, self.keeper) = (JoinSet::new(), Keeper::default());
        self.node.reconnect();
        let life = self.config.step * directory::RECORD_LIFE as u32;
        let start = |identity| Network::start(self.listener.clone(), &identity, &self.contact, key, life);
        let network = self.saved.identity().and_then(start);
        self.network = network.inspect_err(|error| log::warn!("cannot join the other nodes: {error}")).ok();
    }

    fn save(&self) {
        if let Err(error) = self.saved.write(&self.config.folder) {
            log::warn!("{error}");
        }
    }

    fn step(&mut self) {
        let Some(Network { handle, .. }) = &self.network else { return };
        self.probes_served = 0;
        for errand in self.node.step() {
            let network = handle.clone();
            self.errands.spawn(async move {
                let answer = network.ask(&errand.to, errand.request.clone()).await;
                Outcome::Answered(errand, answer.map(Box::new))
            });
        }
        let homes = directory::home_keys(self.config.ip, self.config.domain.as_ref(), self.node.site());
        if self.keeper.step(&self.node, &homes, handle) {
            let cards = directory::near_home(handle.clone(), homes);
            self.errands.spawn(async { Outcome::NearHome(cards.await) });
        }
        if self.saved.group.as_ref() != self.node.group() {
            self.saved.group = self.node.group().cloned();
            self.save();
        }
    }

    fn conclude(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Answered(errand, Some(answer)) => {
                let ticket = answer.ticket;
                self.node.answered(&errand, *answer);
                let Purpose::Probe { with_rate } = errand.purpose else { return };
                let Some(ticket) = ticket else { return self.node.put_off(&errand) };
                self.errands.spawn(async move {
                    let link = probe::measure(errand.to.contact.address, ticket, with_rate).await;
                    Outcome::Measured(errand, link)
                });
            }
            Outcome::Measured(errand, Some(link)) => self.node.measured(&errand, link),
            Outcome::Answered(errand, None) | Outcome::Measured(errand, None) => self.node.failed(&errand),
            Outcome::NearHome(cards) => self.node.hear_of_home(cards),
        }
    }

    fn answer(&mut self, (request, channel): Asked) {
        let Some(Network { handle, tickets, .. }) = &self.network else { return };
        let (is_probe, from) = (request.subject == Subject::Probe, request.card.peer.contact.address);
        let answer = self.node.asked(request);
        if !is_probe || self.probes_served >= PROBES_SERVED {
            return handle.answer(channel, answer);
        }
        self.probes_served += 1;
        let (network, ticket) = (handle.clone(), tickets.issue());
        tokio::spawn(async move {
            let called_back = Some(probe::takes_calls(from).await);
            network.answer(channel, Answer { ticket, called_back, ..answer });
        });
    }

    fn find(&self, query: Query, reply: oneshot::Sender<Result<Found, Error>>) {
        let node = &self.node;
        let network = self.network.as_ref().filter(|_| node.knows_anyone()).map(|it| it.handle.clone());
        let asker =
            Asker { card: node.card(), attributes: node.attributes().clone(), findings: node.findings() };
        tokio::spawn(async move { reply.send(directory::find(network, asker, query).await).ok() });
    }
}

async fn next_request(network: &mut Option<Network>) -> Option<Asked> {
    match network {
        Some(network) => network.asked.recv().await,
        None => future::pending().await,
    }
}
