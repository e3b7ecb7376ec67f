//! `net find`.

use anyhow::Result;
use clap::Args;
use dandori_model::Size;
use dandori_model::net::{MATCHES, Match, Query};

use crate::connection::Connection;
use crate::host::Home;
use crate::output::{self, Format, Table, note, words};
use crate::{BadUsage, parse};

#[derive(Args)]
pub struct Find {
    /// Only nodes with this label. Repeat it for more
    #[arg(long, visible_alias = "label", value_name = "K=V", value_parser = parse::label)]
    on: Vec<(String, String)>,
    /// With at least this many cores
    #[arg(long, value_name = "N", value_parser = parse::cpus)]
    cpus: Option<u32>,
    /// With at least this much memory
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// With at least this many GPUs
    #[arg(long, value_name = "N", value_parser = parse::count)]
    gpus: Option<u32>,
    /// With a GPU whose model has this in its name
    #[arg(long, value_name = "TEXT")]
    gpu_model: Option<String>,
    /// Only nodes that run nothing
    #[arg(long)]
    idle: bool,
    /// Measure from this node [default: this machine's]
    #[arg(long, value_name = "NODE", value_parser = parse::node_name)]
    near: Option<String>,
    /// List no more than this many
    #[arg(long, value_name = "N", default_value_t = MATCHES, value_parser = parse::count)]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

pub fn find(flags: Find) -> Result<()> {
    let query = Query {
        labels: flags.on.into_iter().collect(),
        cpus: flags.cpus.unwrap_or(0),
        memory: flags.memory.unwrap_or_default(),
        gpus: flags.gpus.unwrap_or(0),
        gpu_model: flags.gpu_model,
        idle: flags.idle,
        near: flags.near,
        limit: Some(flags.limit),
    };
    query.check().map_err(|invalid| BadUsage(invalid.0))?;
    // A server that is named may not be that of this home's agent.
    let home = Home::find().ok().filter(|_| std::env::var_os("DANDORI_URL").is_none_or(|url| url.is_empty()));
    let beside = |home: Home| dandori_agent::neighbourhood::ask(&home.agent_folder(), &query);
    let found = match home.and_then(beside) {
        Some(found) => found?,
        None => match Connection::open().and_then(|it| Ok(it.client()?.find_nodes(&query)?)) {
            Err(error) if is_unreachable(&error) => {
                Home::find().ok().and_then(beside).unwrap_or(Err(error))?
            }
            found => found?,
        },
    };
    if flags.format.json {
        return output::print_json(&found);
    }
    if found.nodes.is_empty() {
        note!("No node that is in touch matches.");
        return Ok(());
    }
    let mut table =
        Table::with_header(&["NODE", "GROUP", "DELAY", "CPUS", "MEMORY", "GPUS", "BUSY", "LABELS"]);
    for Match { node, group, delay_ms } in &found.nodes {
        let labels = Vec::from_iter(node.labels.iter().map(|(key, value)| format!("{key}={value}")));
        table.row([
            words::safe(&node.name),
            group.as_deref().map_or("-".into(), words::safe),
            delay_ms.map_or("-".into(), |delay| format!("{delay:.2} ms")),
            node.cpus.to_string(),
            node.memory.to_string(),
            node.gpus.to_string(),
            if node.is_busy { "yes" } else { "no" }.into(),
            words::safe(&labels.join(" ")),
        ]);
    }
    table.print()
}

fn is_unreachable(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(dandori_client::Error::is_passing)
}
