//! What the other server has to offer.

use std::collections::BTreeMap;

use dandori_client::Client;
use dandori_model::bridge::{Cluster, Machines, System};
use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::{Node, limits};

use super::Met;

pub struct Survey {
    /// Nodes that are down count too, so that what only they could run is not refused meanwhile.
    pub cluster: Cluster,
    pub takes_work: bool,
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

    let mut nodes = client.nodes().map_err(|error| error.to_string())?;
    nodes.retain(|node| {
        node.bridge.as_ref().is_none_or(|bridge| bridge.cluster.system != System::Dandori)
            && node.users.as_ref().is_none_or(|users| users.contains(&met.user))
            && queue.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value))
    });
    let mut sizes = BTreeMap::<_, u32>::new();
    for Machines { count, cpus, memory, gpus } in nodes.iter().flat_map(machines_of) {
        sizes.entry((gpus, cpus, memory)).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
    }
    let largest = sizes.into_iter().rev().take(limits::MACHINE_SIZES);
    let machines =
        largest.map(|((gpus, cpus, memory), count)| Machines { count, cpus, memory, gpus }).collect();
    Ok(Survey {
        cluster: Cluster { system: System::Dandori, machines, max_time: queue.max_time, max_nodes: None },
        takes_work: nodes.iter().any(|node| node.state.is_well()),
    })
}

fn machines_of(node: &Node) -> Vec<Machines> {
    match &node.bridge {
        Some(bridge) => bridge.cluster.machines.clone(),
        None if node.cpus == 0 => Vec::new(),
        None => {
            vec![Machines { count: 1, cpus: node.cpus, memory: node.memory, gpus: node.gpus.len() as u32 }]
        }
    }
}
