//! Pieces of files, from node to node.
//!
//! Nodes that need one large input split the source's ranges among themselves, steal ranges from the slow, and swap
//! pieces, with no map of the network. The method is that of Matsuoka's group, in the Resilient Grid project.
//! There the nodes agree among themselves. Here a [`Tracker`] in the server decides, and signs a grant for each peer
//! that it sends a fetch to. An agent's [`Listener`] serves pieces against those, and an [`Asker`] asks for them.

mod ask;
mod grant;
mod listen;
mod protocol;
pub mod shelf;
#[cfg(test)]
mod tests;
mod tls;
mod tracker;

pub use ask::{Asker, Fault};
pub use grant::Signer;
pub use listen::{Host, Listener};
pub use protocol::Refusal;
pub use tracker::{Station, Topic, Tracker};
