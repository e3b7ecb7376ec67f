//! `/data`: the data sets, and the plan of their replicas.

use axum::routing::{get, post};
use dandori_model::data::{DataChange, DataSet, DataStatus, Readers, ReplicaPlan, ReplicaState, Step};
use dandori_model::{check_word, counted};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit, typed};
use crate::{Routes, parts, words};

const ROWS: usize = 200;

pub fn routes() -> Routes {
    Routes::new()
        .route("/data", get(list))
        .route("/data/plan", get(plan))
        .route("/data/share", post(share))
        .route("/data/remove", post(remove))
}

fn tabs(visit: &Visit) -> Markup {
    let views = [("/data", "Data sets"), ("/data/plan", "Replicas")];
    parts::tabs("Data", views.map(|(address, title)| (address.into(), title, visit.uri.path() == address)))
}

async fn list(visit: Visit) -> Result {
    let sets: Vec<DataStatus> = visit.api.get("data").await?;
    let head = html! {
        th { "Data set" } th.number { "Size" } th.wide { "Read by" } th.number.wide { "Reads" } th { "Replicas" }
        th { span.unseen { "Actions" } }
    };
    let purpose = html! {
        p { "A data set is sent once, and then kept near the jobs that read it." }
        (parts::copyable("dandori data put PATH --name NAME"))
        p { "A job gets it with " code { "--input data:NAME" } "." }
    };
    let fields = html! {
        input type="hidden" name="name";
        (parts::tick("everyone", "Every user may read it", false))
        (parts::text_field("users", "Users", "With commas.", ""))
        (parts::text_field("projects", "Projects", "Their members may read it.", ""))
        (parts::text_field("copies", "Copies", "The fewest sites that keep a replica, whoever reads it.", ""))
    };
    let body = html! {
        (tabs(&visit))
        section.card #sets {
            @if sets.is_empty() { (parts::empty(Icon::DATA, "There is no data set that you may read", purpose)) }
            @else { (parts::table(head, html! { @for set in sets.iter().take(ROWS) { (row(&visit, set)) } })) }
            @if sets.len() > ROWS { p.faint { code { "dandori data list" } " lists all " (words::count(sets.len() as u64)) "." } }
        }
        (parts::dialog(&visit, "share", "Share a data set", "/data/share", "Save", fields))
    };
    let lead = html! { "Named inputs, which jobs fetch from the nearest copy." };
    Ok(visit.page("Data sets").lead(lead).live(true).show(body))
}

fn row(visit: &Visit, DataStatus { set, replicas, reads, last_read, is_damaged }: &DataStatus) -> Markup {
    let Readers { everyone, users, projects } = &set.readers;
    let [users, projects] = [users, projects].map(|names| Vec::from_iter(names.iter().cloned()).join(", "));
    let fill = json!({"name": set.name, "everyone": everyone, "users": users, "projects": projects, "copies": set.copies});
    let remove = html! {
        input type="hidden" name="name" value=(set.name);
        button.small data-confirm={ "Remove " (set.name) " and its replicas?" } { "Remove" }
    };
    html! {
        tr id={ "data-" (set.name) } {
            td {
                strong.wrapped { (set.name) } @if *is_damaged { " " span.badge.failed { "damaged" } }
                small { "Put by " (set.owner) " " (visit.clock.relative(set.updated)) }
            }
            td.number { (set.size) small { (counted(set.files, "file")) } }
            td.wide { (set.readers) }
            td.number.wide { (words::count(*reads)) @if let Some(at) = last_read { small { (visit.clock.relative(*at)) } } }
            td {
                @if replicas.is_empty() { span.faint { "On the server only" } }
                @for it in replicas {
                    a href={ "/nodes/" (words::escaped(&it.node)) } title={ "At " (it.site) } { (it.node) }
                    @if it.state != ReplicaState::Ready { " " span.tag { (it.state) } } " "
                }
            }
            td {
                @if visit.visitor.admin || set.owner == visit.visitor.user {
                    div.actions {
                        button.small type="button" data-opens="share" data-fill=(fill) { "Share" }
                        (parts::form(visit, "/data/remove", remove))
                    }
                }
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    everyone: bool,
    users: String,
    projects: String,
    copies: String,
}

impl Fields {
    fn path(&self) -> Result<String> {
        check_word(&self.name)
            .map(|()| format!("data/{}", self.name))
            .map_err(|invalid| Trouble::refused(invalid.0))
    }
}

async fn share(visit: Visit, Form(fields): Form<Fields>) -> Result {
    let names =
        |text: &str| text.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect();
    let readers =
        Readers { everyone: fields.everyone, users: names(&fields.users), projects: names(&fields.projects) };
    let change =
        DataChange { version: None, readers: Some(readers), copies: typed("Copies", &fields.copies)? };
    let set: DataSet = visit.api.post(&fields.path()?, &change).await?;
    Ok(visit.done("/data", &format!("{} can be read by {}.", set.name, set.readers)))
}

async fn remove(visit: Visit, Form(fields): Form<Fields>) -> Result {
    let set: DataSet = visit.api.delete(&fields.path()?).await?;
    Ok(visit.done("/data", &format!("Removed {}.", set.name)))
}

async fn plan(visit: Visit) -> Result {
    let plan: ReplicaPlan = visit.api.get("replicas").await?;
    let sites = parts::table(
        html! { th { "Site" } th { "Room for replicas" } th.number { "From the server" } th.number.wide { "Within it" } },
        html! {
            @for site in plan.sites.iter().take(ROWS) {
                tr {
                    td { (site.name) small { (counted(site.nodes, "node")) } }
                    td { (site.planned) " of " (site.room) (parts::meter(site.planned.0 as f64, site.room.0 as f64)) }
                    td.number { (words::rate(site.rate_from_server)) }
                    td.number.wide { (words::rate(site.rate_within)) }
                }
            }
        },
    );
    let replicas = parts::table(
        html! { th { "Data set" } th.number { "Size" } th { "Site" } th { "Node" } th { "Step" } },
        html! {
            @for it in plan.replicas.iter().take(ROWS) {
                tr {
                    td { (it.data) } td.number { (it.size) } td { (it.site) } td { (it.node) }
                    td { span.badge.good[it.step == Step::Keep].running[it.step == Step::Add] { (it.step) } }
                }
            }
        },
    );
    let body = html! {
        (tabs(&visit))
        @for note in &plan.notes { p.notice { (note) } }
        div.figures {
            (parts::figure("From the server alone", words::span(plan.seconds_without), "for the recent reads"))
            (parts::figure("With today's replicas", words::span(plan.seconds_now), "for the same reads"))
            (parts::figure("As planned", words::span(plan.seconds_planned), format!("{} less than from the server", words::percent(plan.gain))))
        }
        (parts::card("Replicas", if plan.replicas.is_empty() { html! { p.faint { "No replica would repay its copying yet." } } } else { replicas }))
        @if !plan.sites.is_empty() { (parts::card("Sites", sites)) }
    };
    let lead =
        html! { "The server plans these from the reads of jobs, and the nodes copy them in the background." };
    Ok(visit.page("Replicas").under("/data", "Data sets").lead(lead).live(true).show(body))
}
