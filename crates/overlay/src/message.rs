//! What nodes say to each other.

use dandori_model::net::{Attributes, Contact, Findings, PEERS, SITE};
use dandori_model::{Labels, Node, check_labels};
use serde::{Deserialize, Serialize};

/// The most cards, neighbours or heirs in one message.
pub const FEW: usize = 8;

/// Lets its holder make one measurement.
pub type Ticket = [u8; 16];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub contact: Contact,
}

impl Peer {
    pub fn is_sound(&self) -> bool {
        Node::check_name(&self.name).and(self.contact.check()).is_ok()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub id: String,
    /// Its id is a `site` label, so delays neither split it nor merge it.
    pub is_site: bool,
    /// Higher than that of the group that it came from, so that the older id survives a merger.
    pub generation: u32,
    /// Raised when a representative is given up for dead.
    pub term: u32,
    /// Its representative.
    pub head: Peer,
}

impl Group {
    /// Whether `other` gives way if the two become one. The order is total, so two never give way to each other.
    pub fn outranks(&self, other: &Self) -> bool {
        if self.id == other.id {
            (other.term, &self.head.name) < (self.term, &other.head.name)
        } else {
            (self.generation, &self.id) < (other.generation, &other.id)
        }
    }

    fn is_sound(&self) -> bool {
        self.head.is_sound() && check_labels(&Labels::from([(SITE.into(), self.id.clone())])).is_ok()
    }
}

/// What a node says of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub peer: Peer,
    pub group: Option<Group>,
    /// Its mean delay to the rest of its group.
    pub index: Option<f64>,
}

impl Card {
    pub fn is_sound(&self) -> bool {
        self.peer.is_sound() && self.group.iter().all(Group::is_sound)
    }

    /// The group that it represents.
    pub fn leads(&self) -> Option<&Group> {
        self.group.as_ref().filter(|group| group.head.name == self.peer.name)
    }
}

/// Another group, as one node sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    pub group: Group,
    pub between: f64,
    pub within: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub attributes: Attributes,
    pub delays: Vec<(String, f64)>,
    pub neighbours: Vec<Neighbour>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Greeting,
    /// Asks for a ticket, and to be called back.
    Probe,
    /// From a member to its representative.
    Report(Box<Report>),
    Findings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub card: Card,
    pub subject: Subject,
}

impl Request {
    pub fn is_sound(&self) -> bool {
        let Subject::Report(report) = &self.subject else { return self.card.is_sound() };
        self.card.is_sound()
            && report.attributes.name == self.card.peer.name
            && report.attributes.check().is_ok()
            && report.delays.len() <= PEERS
            && report.delays.iter().all(|(name, _)| Node::check_name(name).is_ok())
            && report.neighbours.len() <= FEW
            && report.neighbours.iter().all(|it| it.group.is_sound())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub card: Card,
    /// Some of the nodes that it has heard from.
    pub others: Vec<Card>,
    /// To a report: the group that the member is to leave for.
    pub order: Option<Group>,
    /// To a report: who takes over from the representative, in order.
    pub heirs: Vec<Peer>,
    pub findings: Option<Findings>,
    pub ticket: Option<Ticket>,
    /// To a probe: whether the asker's address took a connection.
    pub called_back: Option<bool>,
}

impl Answer {
    pub fn is_sound(&self) -> bool {
        self.others.len().max(self.heirs.len()) <= FEW
            && self.others.iter().chain([&self.card]).all(Card::is_sound)
            && self.order.iter().all(Group::is_sound)
            && self.heirs.iter().all(Peer::is_sound)
            && self.findings.iter().all(|it| it.check().is_ok())
    }
}
