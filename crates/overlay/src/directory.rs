//! The directory of nodes, in a Kademlia table that the representatives hold and every node can search.
//!
//! | Key | Holds |
//! |---|---|
//! | `groups` | Has every representative as a provider |
//! | `members/PEER/PAGE` | The attributes of that representative's members |
//! | `subnet/…`, `domain/…`, `site/…` | The card of a representative there, for newcomers |

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::SystemTime;

use dandori_model::limits;
use dandori_model::net::{Attributes, Contact, Findings, Found, Query, Standing};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::message::{Card, Group, Peer, Request, Subject};
use crate::network::Handle;
use crate::node::{BEAT, Node, Step};

/// What has not changed is published again after this long.
const RENEWAL: Step = 5 * BEAT;
pub const RECORD_LIFE: Step = 3 * RENEWAL;
const GROUPS: &str = "groups";
/// A page ends with the entry that takes it over this.
const PAGE_BYTES: usize = 48 << 10;
const LOOKUPS_AT_ONCE: usize = 8;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    contact: Contact,
    attributes: Attributes,
}

#[derive(Serialize, Deserialize)]
struct Page {
    group: Group,
    written: SystemTime,
    /// How many the group has.
    pages: u32,
    entries: Vec<Entry>,
}

/// Keeps one node's part of the table up to date.
#[derive(Default)]
pub struct Keeper {
    servers: Vec<Contact>,
    is_server: bool,
    /// The group, its members and the servers, when they were last published.
    published: Option<(Group, Vec<Entry>, Vec<Contact>)>,
    renew_at: Step,
    publish_at: Step,
    look_home_at: Option<Step>,
    steps: Step,
}

impl Keeper {
    /// Returns whether it is time to look for [`near_home`].
    pub fn step(&mut self, node: &Node, homes: &[String], network: &Handle) -> bool {
        self.steps += 1;
        let mut servers: Vec<&Contact> = node.heads().map(|it| &it.contact).collect();
        servers.sort_by_key(|it| (&it.peer, it.address));
        servers.dedup();
        let card = node.card();
        if !servers.iter().copied().eq(&self.servers) || card.leads().is_some() != self.is_server {
            (self.servers, self.is_server) = (servers.into_iter().cloned().collect(), card.leads().is_some());
            network.set_servers(self.servers.clone(), self.is_server);
        }
        // Before it publishes, or a representative would find only itself.
        let is_due = self.look_home_at.is_none_or(|at| self.is_server && self.steps >= at);
        if is_due && !self.servers.is_empty() {
            self.look_home_at = Some(self.steps + RENEWAL);
            return true;
        }
        if let Some(group) = card.leads().filter(|_| self.steps >= self.publish_at) {
            self.publish(node, group, homes, network);
        }
        false
    }

    fn publish(&mut self, node: &Node, group: &Group, homes: &[String], network: &Handle) {
        let entry = |(peer, it): (&Peer, &Attributes)| Entry {
            contact: peer.contact.clone(),
            attributes: it.clone(),
        };
        let entries: Vec<Entry> = node.members().map(entry).collect();
        let pages = paginate(&entries);
        // A group of many pages always has some news.
        self.publish_at = self.steps + 2 * pages.len() as Step;
        let current = Some((group.clone(), entries, self.servers.clone()));
        let is_renewal = self.steps >= self.renew_at;
        if current == self.published && !is_renewal {
            return;
        }
        let (count, written) = (pages.len() as u32, SystemTime::now());
        for (entries, number) in pages.into_iter().zip(0..) {
            let page = Page { group: group.clone(), written, pages: count, entries };
            network.put(page_key(&group.head.contact.peer, number), &page);
        }
        if is_renewal
            || self
                .published
                .as_ref()
                .is_none_or(|(old, _, servers)| old != group || *servers != self.servers)
        {
            network.provide(GROUPS);
            homes.iter().for_each(|key| network.put(key.clone(), &node.card()));
            self.renew_at = self.steps + RENEWAL;
        }
        self.published = current;
    }
}

fn paginate(entries: &[Entry]) -> Vec<Vec<Entry>> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
    for entry in entries {
        if bytes > PAGE_BYTES {
            pages.push(std::mem::take(&mut page));
            bytes = 0;
        }
        bytes += serde_json::to_vec(entry).map_or(0, |it| it.len());
        page.push(entry.clone());
    }
    pages.push(page);
    pages
}

fn page_key(peer: &str, number: u32) -> String {
    format!("members/{peer}/{number}")
}

pub fn home_keys(ip: IpAddr, domain: Option<&String>, site: Option<&String>) -> Vec<String> {
    let subnet = match ip {
        IpAddr::V4(ip) => format!("subnet/{}", Ipv4Addr::from_bits(ip.to_bits() & !0xff)),
        IpAddr::V6(ip) => format!("subnet/{}", Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64)),
    };
    let others = [domain.map(|it| format!("domain/{it}")), site.map(|it| format!("site/{it}"))];
    others.into_iter().flatten().chain([subnet]).collect()
}

pub async fn near_home(network: Handle, homes: Vec<String>) -> Vec<Card> {
    let cards = stream::iter(homes).map(|key| network.get::<Card>(key)).buffer_unordered(LOOKUPS_AT_ONCE);
    cards.concat().await.into_iter().filter(Card::is_sound).collect()
}

/// The asking node as it is now, which the directory may not know yet.
pub struct Asker {
    pub card: Card,
    pub attributes: Attributes,
    pub findings: Findings,
}

/// `network` is `None` for a node that knows no other.
pub async fn find(network: Option<Handle>, asker: Asker, query: Query) -> Result<Found, Error> {
    let pages = match &network {
        Some(network) => {
            Some(all_pages(network).await).filter(|it| !it.is_empty()).ok_or(Error::NoDirectory)?
        }
        None => Vec::new(),
    };
    let entries = || pages.iter().flat_map(|page| page.entries.iter().map(move |entry| (entry, &page.group)));
    let origin = query.near.as_ref().unwrap_or(&asker.attributes.name);
    let findings = if *origin == asker.attributes.name {
        asker.findings.clone()
    } else {
        let found = entries().find(|(entry, _)| entry.attributes.name == *origin).zip(network);
        let ((entry, group), network) = found.ok_or_else(|| Error::UnknownNode(origin.clone()))?;
        let peer = Peer { name: origin.clone(), contact: entry.contact.clone() };
        let answer = network.ask(&peer, Request { card: asker.card, subject: Subject::Findings }).await;
        answer.and_then(|it| it.findings).unwrap_or_else(|| Findings {
            standing: Standing::Member { group: group.id.clone(), representative: group.head.name.clone() },
            ..Findings::default()
        })
    };
    let others = entries().map(|(entry, group)| (&entry.attributes, Some(group.id.as_str())));
    let nodes = [(&asker.attributes, asker.findings.standing.group())].into_iter().chain(others);
    Ok(query.search(nodes, Some((origin, &findings))))
}

/// Newest first, since a node that has changed groups is in both for a while.
async fn all_pages(network: &Handle) -> Vec<Page> {
    let mut pages =
        fetch(network, network.providers(GROUPS).await.iter().map(|it| page_key(it, 0)).collect()).await;
    // A dead representative's pages linger beside its heir's.
    pages.sort_by_key(|it| Reverse((it.group.term, it.written)));
    let mut ids = BTreeSet::new();
    pages.retain(|it| ids.insert(it.group.id.clone()));
    let rest = pages.iter().flat_map(|first| {
        (1..first.pages.min(limits::NODES)).map(|number| page_key(&first.group.head.contact.peer, number))
    });
    let rest = rest.collect();
    pages.extend(fetch(network, rest).await);
    pages.sort_by_key(|it| Reverse(it.written));
    pages
}

async fn fetch(network: &Handle, keys: Vec<String>) -> Vec<Page> {
    let versions = stream::iter(keys).map(|key| network.get::<Page>(key)).buffer_unordered(LOOKUPS_AT_ONCE);
    let newest = versions
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .filter_map(|it| it.into_iter().max_by_key(|it| it.written));
    newest
        .filter(|page| page.entries.iter().all(|it| it.attributes.check().and(it.contact.check()).is_ok()))
        .collect()
}
