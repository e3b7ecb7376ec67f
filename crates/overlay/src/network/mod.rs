//! The private libp2p network of one key: requests to nodes, and the Kademlia table.

mod codec;
mod swarm;
mod transport;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use dandori_model::net::{Contact, OverlayKey};
use libp2p::identity::Keypair;
use libp2p::request_response::ResponseChannel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::message::{Answer, Peer, Request};
use crate::probe::Tickets;

/// Requests beyond this many that wait for the driver are dropped.
const WAITING: usize = 256;

pub type Asked = (Request, ResponseChannel<Answer>);

enum Call {
    Ask(Contact, Request, oneshot::Sender<Answer>),
    Answer(ResponseChannel<Answer>, Answer),
    Servers { others: Vec<Contact>, is_one: bool },
    Put(String, Vec<u8>),
    Provide(String),
    Get(String, mpsc::UnboundedSender<Vec<u8>>),
    Providers(String, mpsc::UnboundedSender<Vec<u8>>),
}

/// All its connections end when it is dropped.
pub struct Network {
    pub handle: Handle,
    pub asked: mpsc::Receiver<Asked>,
    pub tickets: Tickets,
    _task: JoinSet<()>,
}

impl Network {
    pub fn start(
        listener: Arc<TcpListener>,
        identity: &Keypair,
        me: &Contact,
        key: OverlayKey,
        record_life: Duration,
    ) -> io::Result<Self> {
        let tickets = Tickets::default();
        let transport = transport::private(listener, tickets.clone(), identity, key)?;
        let ((calls, inbox), (post, asked)) = (mpsc::unbounded_channel(), mpsc::channel(WAITING));
        let mut task = JoinSet::new();
        task.spawn(
            swarm::Task::new(transport, identity.public().to_peer_id(), me, record_life).run(inbox, post),
        );
        Ok(Self { handle: Handle(calls), asked, tickets, _task: task })
    }
}

/// Once its network is gone, it gets no answers and finds nothing.
#[derive(Clone)]
pub struct Handle(mpsc::UnboundedSender<Call>);

impl Handle {
    pub async fn ask(&self, to: &Peer, request: Request) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        self.call(Call::Ask(to.contact.clone(), request, reply));
        answer.await.ok().filter(|it| it.card.peer == *to)
    }

    pub fn answer(&self, channel: ResponseChannel<Answer>, answer: Answer) {
        self.call(Call::Answer(channel, answer));
    }

    /// Says which nodes hold the table.
    pub fn set_servers(&self, others: Vec<Contact>, is_one: bool) {
        self.call(Call::Servers { others, is_one });
    }

    pub fn put(&self, key: String, value: &impl Serialize) {
        if let Ok(value) = serde_json::to_vec(value) {
            self.call(Call::Put(key, value));
        }
    }

    pub fn provide(&self, key: &str) {
        self.call(Call::Provide(key.into()));
    }

    /// Every version that is found.
    pub async fn get<T: DeserializeOwned>(&self, key: String) -> Vec<T> {
        let values = self.gather(|found| Call::Get(key, found)).await;
        values.iter().filter_map(|it| serde_json::from_slice(it).ok()).collect()
    }

    /// Their peer ids.
    pub async fn providers(&self, key: &str) -> Vec<String> {
        let peers = self.gather(|found| Call::Providers(key.into(), found)).await;
        peers.into_iter().filter_map(|it| String::from_utf8(it).ok()).collect()
    }

    async fn gather(&self, call: impl FnOnce(mpsc::UnboundedSender<Vec<u8>>) -> Call) -> BTreeSet<Vec<u8>> {
        let (found, mut values) = mpsc::unbounded_channel();
        self.call(call(found));
        let mut all = BTreeSet::new();
        while let Some(value) = values.recv().await {
            all.insert(value);
        }
        all
    }

    fn call(&self, call: Call) {
        self.0.send(call).ok();
    }
}
