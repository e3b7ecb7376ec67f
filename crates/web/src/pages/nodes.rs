//! The nodes, and the load of the cluster.

mod changes;
mod detail;
mod join;
mod list;
mod load;

use axum::routing::{get, post};
use dandori_model::samples::LoadLevel;
pub use load::cluster_load;
use maud::{Markup, html};

use crate::charts::Unit;
use crate::{Routes, parts, words};

pub fn routes() -> Routes {
    Routes::new()
        .route("/nodes", get(list::page).post(join::invite))
        .route("/nodes/{name}", get(detail::page))
        .route("/nodes/{name}/drain", post(changes::drain))
        .route("/nodes/{name}/resume", post(changes::resume))
        .route("/nodes/{name}/sleep", post(changes::sleep))
        .route("/nodes/{name}/wake", post(changes::wake))
        .route("/nodes/{name}/label", post(changes::label))
        .route("/nodes/{name}/remove", post(changes::remove))
}

/// Of its page. Without the first slash, it is that of its route in the API.
fn address(node: &str) -> String {
    format!("/nodes/{}", words::escaped(node))
}

/// A figure for how much of something is set aside. `write` turns an amount into words.
fn fullness(label: &str, (used, all): (f64, f64), write: fn(f64) -> String, note: &str) -> Markup {
    let value = html! { (write(used)) span.of { " of " (write(all)) } };
    parts::figure(label, value, html! { (parts::meter(used, all)) (note) })
}

fn cores_and_memory(level: LoadLevel) -> Markup {
    let (cores, memory) = ((level.reserved.into(), level.cpus.into()), (level.memory_reserved, level.memory));
    let busy = format!("{} really busy", words::amount(level.busy.into()));
    html! {
        (fullness("Cores reserved", cores, words::amount, &busy))
        (fullness(
            "Memory reserved",
            (memory.0.0 as f64, memory.1.0 as f64),
            bytes,
            &format!("{} really used", level.memory_used),
        ))
    }
}

fn outside(level: LoadLevel) -> Markup {
    parts::figure("Outside load", words::amount(level.outside.into()), "cores busy with other work")
}

fn bytes(amount: f64) -> String {
    Unit::Bytes.write(amount)
}
