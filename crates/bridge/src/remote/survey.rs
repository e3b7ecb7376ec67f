//! What the other server has to offer.

use std::collections::{BTreeMap, BTreeSet};

use dandori_client::Client;
use dandori_model::bridge::{Cluster, Machines, System};
use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::{Node, NodeState};

use super::Met;

pub struct Survey {
    /// It has no machines if none takes work.
    pub cluster: Cluster,
    /// Its own bridges to dandori servers. They are no part of the offer, since a job could circle by way of them.
    pub onward: BTreeSet<String>,
}

/// The error is why the server cannot be used.
pub fn survey(client: &Client, destination: &str, queue: Option<&str>) -> Result<Survey, String> {
    let met = Met::from(client.status().map_err(|error| error.to_string())?);
    if met.to_string() != destination {
        return Err(format!("its login now leads to {met}, and not to {destination}"));
    }
    let (name, queues) =
        (queue.unwrap_or(DEFAULT_QUEUE), client.queues().map_err(|error| error.to_string())?);
    let queue = queues.into_iter().map(|status| status.queue).find(|queue| queue.name == name);
    let queue = queue.ok_or_else(|| format!("{} has no queue {name}; change --partition", client.url()))?;

    let leads_on = |node: &Node| node.labels.get("bridge").is_some_and(|it| it == System::Dandori.as_str());
    let (onward, nodes): (Vec<_>, Vec<_>) =
        client.nodes().map_err(|error| error.to_string())?.into_iter().partition(leads_on);
    let is_usable = |node: &&Node| {
        node.state == NodeState::Up
            && node.users.as_ref().is_none_or(|users| users.contains(&met.user))
            && queue.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    };
    let mut sizes = BTreeMap::<_, u32>::new();
    for node in nodes.iter().filter(is_usable) {
        *sizes.entry((node.cpus, node.memory, node.gpus.len() as u32)).or_default() += 1;
    }
    let machines = sizes
        .into_iter()
        .map(|((cpus, memory, gpus), count)| Machines { count, cpus, memory, gpus })
        .collect();
    Ok(Survey {
        cluster: Cluster { system: System::Dandori, machines, max_time: queue.max_time, max_nodes: None },
        onward: onward.into_iter().map(|node| node.name).collect(),
    })
}
