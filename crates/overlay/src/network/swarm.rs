//! The task that owns the libp2p swarm.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use dandori_model::limits;
use dandori_model::net::Contact;
use futures_util::StreamExt;
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::Boxed;
use libp2p::kad::store::{MemoryStore, MemoryStoreConfig};
use libp2p::kad::{self, GetProvidersOk, GetRecordOk, QueryResult};
use libp2p::request_response::{self, Message, OutboundRequestId, ProtocolSupport};
use libp2p::swarm::{self, NetworkBehaviour, SwarmEvent};
use libp2p::{PeerId, StreamProtocol, Swarm};
use tokio::sync::{mpsc, oneshot};

use super::codec::{Json, MESSAGE_BYTES};
use super::transport::multiaddr;
use super::{Asked, Call};
use crate::message::Answer;

const GROUPS: StreamProtocol = StreamProtocol::new("/dandori/groups/1");
const DIRECTORY: StreamProtocol = StreamProtocol::new("/dandori/directory/1");
/// For a request or a look-up, and for a connection that is not used.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The agent needs its descriptors for jobs.
const CONNECTIONS: u32 = 256;
const HANDSHAKES: u32 = 64;
const STREAMS: usize = 16;
const COPIES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(7);
const RECORDS: usize = 4096;

#[derive(NetworkBehaviour)]
struct Behaviour {
    limits: connection_limits::Behaviour,
    requests: request_response::Behaviour<Json>,
    table: kad::Behaviour<MemoryStore>,
}

pub struct Task {
    swarm: Swarm<Behaviour>,
    requests: HashMap<OutboundRequestId, oneshot::Sender<Answer>>,
    lookups: HashMap<kad::QueryId, mpsc::UnboundedSender<Vec<u8>>>,
    servers: HashSet<PeerId>,
}

impl Task {
    pub fn new(
        transport: Boxed<(PeerId, StreamMuxerBox)>,
        id: PeerId,
        me: &Contact,
        record_life: Duration,
    ) -> Self {
        let mut table = kad::Config::new(DIRECTORY);
        // Representatives publish again by themselves, so what a dead one left must not be kept alive.
        table
            .set_record_ttl(Some(record_life))
            .set_provider_record_ttl(Some(record_life))
            .set_replication_interval(None)
            .set_publication_interval(None)
            .set_provider_publication_interval(None)
            .set_periodic_bootstrap_interval(None)
            .set_caching(kad::Caching::Disabled)
            .set_kbucket_inserts(kad::BucketInserts::Manual)
            .set_replication_factor(COPIES)
            .set_query_timeout(TIMEOUT)
            .set_max_packet_size(4 * MESSAGE_BYTES);
        let store = MemoryStoreConfig {
            max_records: RECORDS,
            max_value_bytes: MESSAGE_BYTES,
            max_providers_per_key: limits::NODES as usize,
            ..MemoryStoreConfig::default()
        };
        let limits = ConnectionLimits::default()
            .with_max_pending_incoming(Some(HANDSHAKES))
            .with_max_established_incoming(Some(CONNECTIONS));
        let requests = request_response::Config::default()
            .with_request_timeout(TIMEOUT)
            .with_max_concurrent_streams(STREAMS);
        let mut behaviour = Behaviour {
            limits: connection_limits::Behaviour::new(limits),
            requests: request_response::Behaviour::new([(GROUPS, ProtocolSupport::Full)], requests),
            table: kad::Behaviour::with_config(id, MemoryStore::with_config(id, store), table),
        };
        behaviour.table.set_mode(Some(kad::Mode::Client));
        let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(TIMEOUT / 5);
        let mut swarm = Swarm::new(transport, behaviour, id, config);
        swarm.add_external_address(multiaddr(me.address));
        Self { swarm, requests: HashMap::new(), lookups: HashMap::new(), servers: HashSet::new() }
    }

    pub async fn run(mut self, mut calls: mpsc::UnboundedReceiver<Call>, asked: mpsc::Sender<Asked>) {
        loop {
            tokio::select! {
                call = calls.recv() => match call {
                    Some(call) => self.call(call),
                    None => return,
                },
                event = self.swarm.select_next_some() => match event {
                    SwarmEvent::Behaviour(BehaviourEvent::Requests(event)) => self.message(event, &asked),
                    SwarmEvent::Behaviour(BehaviourEvent::Table(event)) => self.progress(event),
                    _ => {}
                },
            }
        }
    }

    fn call(&mut self, call: Call) {
        let Behaviour { requests, table, .. } = self.swarm.behaviour_mut();
        match call {
            Call::Ask(to, request, reply) => {
                let Ok(peer) = to.peer.parse() else { return };
                let id = requests.send_request_with_addresses(&peer, request, vec![multiaddr(to.address)]);
                self.requests.insert(id, reply);
            }
            Call::Answer(channel, answer) => _ = requests.send_response(channel, answer),
            Call::Servers { others, is_one } => {
                table.set_mode(Some(if is_one { kad::Mode::Server } else { kad::Mode::Client }));
                self.servers.drain().for_each(|peer| _ = table.remove_peer(&peer));
                for (peer, address) in
                    others.iter().filter_map(|it| Some((it.peer.parse().ok()?, it.address)))
                {
                    table.add_address(&peer, multiaddr(address));
                    self.servers.insert(peer);
                }
            }
            Call::Put(key, value) => {
                // The store drops what has expired only when that is asked for.
                let now = std::time::Instant::now();
                table.store_mut().retain(|_, record| !record.is_expired(now));
                if let Err(error) =
                    table.put_record(kad::Record::new(key.into_bytes(), value), kad::Quorum::One)
                {
                    log::warn!("cannot add to the directory of nodes: {error}");
                }
            }
            Call::Provide(key) => _ = table.start_providing(kad::RecordKey::new(&key)),
            Call::Get(key, found) => {
                _ = self.lookups.insert(table.get_record(kad::RecordKey::new(&key)), found)
            }
            Call::Providers(key, found) => {
                self.lookups.insert(table.get_providers(kad::RecordKey::new(&key)), found);
            }
        }
    }

    fn message(
        &mut self,
        event: request_response::Event<crate::message::Request, Answer>,
        asked: &mpsc::Sender<Asked>,
    ) {
        match event {
            request_response::Event::Message {
                peer,
                message: Message::Request { request, channel, .. },
                ..
            } if request.card.peer.contact.peer == peer.to_string() => {
                asked.try_send((request, channel)).ok();
            }
            request_response::Event::Message {
                message: Message::Response { request_id, response }, ..
            } => {
                self.requests.remove(&request_id).and_then(|reply| reply.send(response).ok());
            }
            request_response::Event::OutboundFailure { request_id, peer, error, .. } => {
                log::debug!("no answer from the node {peer}: {error}");
                self.requests.remove(&request_id);
            }
            _ => {}
        }
    }

    fn progress(&mut self, event: kad::Event) {
        let kad::Event::OutboundQueryProgressed { id, result, step, .. } = event else { return };
        let Some(found) = self.lookups.get(&id) else { return };
        match result {
            QueryResult::GetRecord(Ok(GetRecordOk::FoundRecord(it))) => _ = found.send(it.record.value),
            QueryResult::GetProviders(Ok(GetProvidersOk::FoundProviders { providers, .. })) => {
                providers.iter().for_each(|peer| _ = found.send(peer.to_string().into_bytes()));
            }
            _ => {}
        }
        if step.last {
            self.lookups.remove(&id);
        }
    }
}
