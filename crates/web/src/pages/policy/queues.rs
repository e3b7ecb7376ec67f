//! `/queues`.

use dandori_model::api::Status;
use dandori_model::counted;
use dandori_model::policy::{DEFAULT_QUEUE, Kind, Queue, QueueStatus};
use maud::{Markup, html};

use super::editor::Editor;
use super::fields::{Field, Shape};
use super::{activity, activity_head, names, table};
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::Visit;

#[rustfmt::skip]
pub static EDITOR: Editor = Editor {
    kind: Kind::Queue,
    noun: "queue",
    groups: &[
        ("Who may use it", &[
            Field("users", Shape::Names, "Users", "With no users and no projects, everyone may."),
            Field("projects", Shape::Names, "Projects",
                "Their jobs may enter too. Put commas between names."),
        ]),
        ("Limits (leave empty for none)", &[
            Field("max_time", Shape::Span, "Longest time", "Such as 2h. A job that states none gets it."),
            Field("max_job_cpus", Shape::Count, "Cores of one task", "Over all its nodes."),
            Field("max_cpus", Shape::Count, "Cores of the whole queue", ""),
            Field("max_user_cpus", Shape::Count, "Cores of one user", ""),
            Field("max_user_gpus", Shape::Count, "GPUs of one user", ""),
            Field("max_user_tasks", Shape::Count, "Running tasks of one user", ""),
        ]),
        ("How its jobs run", &[
            Field("priority", Shape::Signed, "Priority", "Added to that of its jobs. Higher runs first."),
            Field("labels", Shape::Labels, "Only on nodes with", "One KEY=VALUE label on each line."),
            Field("preemptible", Shape::Tick, "Best effort",
                "Its tasks take only spare room, and are queued again when another job wants it."),
            Field("pack_by_estimate", Shape::Tick, "Pack by estimate",
                "Jobs that state their memory are packed by what they are expected to use."),
        ]),
    ],
    review: |_, _| Ok(()),
};

pub async fn page(visit: Visit) -> Result {
    let mut queues: Vec<QueueStatus> = visit.api.get("queues").await?;
    queues.sort_by_key(|it| it.queue.name != DEFAULT_QUEUE);
    let cores = visit.api.get::<Status>("status").await?.cpus;
    let head = html! {
        th { "Queue" } th.wide { "Open to" } (activity_head()) th.number.wide { "Priority" }
        (Editor::edit_head(&visit))
    };
    let row = |QueueStatus { queue, activity: now }: &QueueStatus| {
        html! {
            tr id={ "queue-" (queue.name) } {
                td { strong { (queue.name) } small { (rules(queue)) } }
                td.wide { (audience(queue)) }
                (activity(*now, queue.max_cpus, cores))
                td.number.wide { (queue.priority) }
                (EDITOR.edit_cell(&visit, &queue.name, queue))
            }
        }
    };
    let purpose = html! {
        "That is all that most sites need. Another queue can give short jobs a higher priority, keep some "
        "nodes for some people, or lend out spare room. A job enters one with " code { "--queue NAME" } "."
    };
    let body = html! {
        section.card { (table(&queues, "queue list", head, row)) }
        @if queues.len() == 1 {
            (EDITOR.introduction(&visit, Icon::QUEUE, "Every job goes to the default queue", purpose))
        }
        (EDITOR.dialogs(&visit))
    };
    let lead = html! { "A queue sets who may run jobs, on which nodes and within what limits." };
    Ok(visit.page("Queues").lead(lead).actions(EDITOR.new_button(&visit)).live(true).show(body))
}

fn audience(queue: &Queue) -> Markup {
    html! {
        (names(&queue.users, if queue.projects.is_empty() { "Everyone" } else { "" }))
        @if !queue.projects.is_empty() { div { span.faint { "Jobs of " } (names(&queue.projects, "")) } }
    }
}

fn rules(queue: &Queue) -> String {
    let limit =
        |limit: Option<u32>, noun, whose| limit.map(|limit| format!("{} {whose}", counted(limit, noun)));
    let rules = [
        queue.preemptible.then(|| "Best effort".into()),
        queue.max_time.map(|time| format!("Up to {time}")),
        limit(queue.max_job_cpus, "core", "a task"),
        limit(queue.max_cpus, "core", "in all"),
        limit(queue.max_user_cpus, "core", "a user"),
        limit(queue.max_user_gpus, "GPU", "a user"),
        limit(queue.max_user_tasks, "task", "a user"),
        queue.pack_by_estimate.then(|| "Packed by estimate".into()),
    ];
    let labels = queue.labels.iter().map(|(key, value)| format!("On {key}={value}"));
    let rules: Vec<_> = rules.into_iter().flatten().chain(labels).collect();
    if rules.is_empty() { "No limits".into() } else { rules.join(" · ") }
}
