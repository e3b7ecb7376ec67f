//! `/projects`, with fair share.

use dandori_model::api::Status;
use dandori_model::policy::{Kind, Payer, ProjectStatus, ShareStatus};
use maud::{Markup, html};

use super::editor::Editor;
use super::fields::{Field, Shape};
use super::{activity, activity_head, names, table};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::Visit;
use crate::{parts, words};

#[rustfmt::skip]
pub static EDITOR: Editor = Editor {
    kind: Kind::Project,
    noun: "project",
    groups: &[
        ("", &[Field("users", Shape::Names, "Members",
            "Who may submit for it, with commas. Everyone, if it is empty.")]),
        ("", &[
            Field("share", Shape::Count, "Share", "Its weight in fair share. Empty is 1, as for one user."),
            Field("max_cpus", Shape::Count, "Most cores at once", "Empty is no limit."),
        ]),
    ],
    review: |_, _| Ok(()),
};

pub async fn page(visit: Visit) -> Result {
    let projects: Vec<ProjectStatus> = visit.api.get("projects").await?;
    let shares: Vec<ShareStatus> = visit.api.get("shares").await?;
    let cores = visit.api.get::<Status>("status").await?.cpus;
    let head =
        html! { th { "Project" } (activity_head()) th.number.wide { "Share" } (Editor::edit_head(&visit)) };
    let row = |ProjectStatus { project, activity: now }: &ProjectStatus| {
        html! {
            tr id={ "project-" (project.name) } {
                td { strong { (project.name) } small { (names(&project.users, "Open to everyone")) } }
                (activity(*now, project.max_cpus, cores))
                td.number.wide { (words::count(project.share)) }
                (EDITOR.edit_cell(&visit, &project.name, project))
            }
        }
    };
    let purpose = html! {
        "Without projects, each user has an equal share. A project gives a group a share of its own, and a "
        "line in the usage report. A job joins one with " code { "--project NAME" } "."
    };
    let body = html! {
        @if projects.is_empty() {
            (EDITOR.introduction(&visit, Icon::PROJECT, "No projects yet", purpose))
        } @else {
            section.card { (table(&projects, "project list", head, row)) }
        }
        @if !shares.is_empty() { (fair_share(&shares)) }
        (EDITOR.dialogs(&visit))
    };
    let lead =
        html! { "A project gives a group of users a share of the cluster, and counts their use together." };
    Ok(visit.page("Projects").lead(lead).actions(EDITOR.new_button(&visit)).live(true).show(body))
}

fn fair_share(shares: &[ShareStatus]) -> Markup {
    let used: f64 = shares.iter().map(|it| it.cpu_seconds).sum();
    let weights: f64 = shares.iter().map(|it| f64::from(it.share)).sum();
    let head = html! {
        th { "Turn" } th { "User or project" } th { "Recent use" } th.number { "Fair part" }
        th.number.wide { "Core-hours" }
    };
    let row = |it: &ShareStatus| {
        let (kind, name) = match &it.payer {
            Payer::User(name) => ("user", name),
            Payer::Project(name) => ("project", name),
        };
        html! {
            tr id={ "share-" (kind) "-" (name) } {
                td.id { (1 + shares.partition_point(|other| other.tier < it.tier)) }
                td { (name) @if kind == "project" { " " span.tag { "project" } } }
                td {
                    (words::percent(if used > 0.0 { it.cpu_seconds / used } else { 0.0 }))
                    (parts::meter(it.cpu_seconds, used))
                }
                td.number { (words::percent(f64::from(it.share) / weights)) }
                td.number.wide { (words::amount(it.cpu_seconds / 3600.0)) }
            }
        }
    };
    let body = html! {
        p.faint {
            "Among jobs of one priority, those of whoever has lately used least for their share go first. "
            "Use counts less as it ages."
        }
        (table(shares, "shares", head, row))
    };
    parts::card("Fair share", body)
}
