//! `/images`: virtual clusters, the environments that nodes keep, and the time that those have saved.

use axum::routing::get;
use dandori_model::cluster::VirtualCluster;
use dandori_model::counted;
use dandori_model::packages::{CachedImage, ImageCache, PastBuild};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{Routes, parts, words};

const SHOWN: usize = 100;

pub fn routes() -> Routes {
    Routes::new().route("/images", get(page))
}

async fn page(visit: Visit) -> Result {
    let cache: ImageCache = visit.api.get("images").await?;
    let clusters: Vec<VirtualCluster> = visit.api.get("clusters").await?;
    let purpose = html! {
        p { "A job with packages gets its conda environment on whichever node runs it. The node keeps that for the next." }
        (parts::copyable("dandori run --packages python=3.12,numpy -- python model.py"))
    };
    let body = html! {
        div #clusters { @if !clusters.is_empty() { (parts::card("Virtual clusters", of_clusters(&visit, &clusters))) } }
        @if cache.requests == 0 {
            section.card { (parts::empty(Icon::PACKAGE, "There is no environment yet", purpose)) }
        } @else {
            div.figures {
                (parts::figure("Time saved", words::span(cache.saved), "against building from nothing"))
                (parts::figure("Found in place", words::count(cache.hits), format!("of {}", counted(cache.requests, "request"))))
                (parts::figure("Images", words::count(cache.images.len() as u64), "on all nodes"))
            }
            (parts::card("Images", of_images(&visit, &cache.images)))
            (parts::card("Latest builds", of_builds(&visit, &cache.builds)))
        }
    };
    let lead = html! { "A request starts from the image that has most of its packages, and installs only the rest." };
    Ok(visit.page("Environments").lead(lead).live(true).show(body))
}

fn of_clusters(visit: &Visit, clusters: &[VirtualCluster]) -> Markup {
    let rows = html! {
        @for it in clusters.iter().take(SHOWN) {
            tr {
                td { a.wrapped href={ "/jobs/" (it.job) } { (it.name) } small { (it.user) } }
                td { (parts::badge(it.state)) @if let Some(ends) = it.ends { small { "ends " (visit.clock.relative(ends)) } } }
                td { (it.nodes.join(" ")) }
                td.wide { (it.packages.join(" ")) }
            }
        }
    };
    parts::table(html! { th { "Name" } th { "State" } th { "Nodes" } th.wide { "Packages" } }, rows)
}

fn of_images(visit: &Visit, images: &[CachedImage]) -> Markup {
    let rows = html! {
        @for it in images.iter().take(SHOWN) {
            tr {
                td {
                    strong.wrapped { @if it.specs.is_empty() { "Prebuilt" } @else { (it.specs.join(" ")) } }
                    details { summary { (counted(it.packages.len() as u64, "package")) } small { (it.packages.join(" ")) } }
                }
                td { a href={ "/nodes/" (words::escaped(&it.node)) } { (it.node) } small { (it.user) } }
                td.number { (it.size) }
                td.number.wide { (visit.clock.relative(it.used)) }
            }
        }
    };
    parts::table(html! { th { "With" } th { "Node" } th.number { "Size" } th.number.wide { "Used" } }, rows)
}

fn of_builds(visit: &Visit, builds: &[PastBuild]) -> Markup {
    let head = html! {
        th { "Job" } th.number { "Installed" } th.number.wide { "Reused" } th.number { "Took" }
        th.number.wide { "Predicted" } th.number { "Saved" }
    };
    let rows = html! {
        @for PastBuild { at, job, node, build, predicted, saved, .. } in builds {
            tr {
                td { (job) " on " (node) small { (visit.clock.relative(*at)) } }
                td.number { (build.installed) small { (build.installed_size) } }
                td.number.wide { (build.reused) small { (build.reused_size) } }
                td.number { (words::span(build.steps.total())) }
                td.number.wide { (words::span(*predicted)) }
                td.number { (words::span(*saved)) }
            }
        }
    };
    parts::table(head, rows)
}
