//! What an admin does to a node.

use dandori_model::samples::NodeDetail;
use dandori_model::{NodeChange, NodeState};
use maud::{Markup, html};
use serde::Deserialize;

use super::address;
use crate::parts;
use crate::trouble::Result;
use crate::visit::{Form, Path, Visit};

pub fn buttons(visit: &Visit, NodeDetail { node, can_resume, .. }: &NodeDetail) -> Markup {
    let form = |verb: &str, button| parts::form(visit, &format!("{}/{verb}", address(&node.name)), button);
    let question = format!("Remove {}? Its agent stops, and must join again to come back.", node.name);
    html! {
        @if *can_resume { (form("resume", html! { button.primary { "Resume" } })) }
        @match node.state {
            NodeState::Asleep | NodeState::Offline if node.power.wake.is_some() => (form("wake", html! { button { "Wake" } })),
            NodeState::Up if node.power.sleep_after.is_some() && node.running == 0 => {
                (form("sleep", html! { button { "Sleep" } }))
            },
            _ => {},
        }
        @if !can_resume || node.running > 0 || node.state == NodeState::Unhealthy {
            button data-opens="drain" { "Drain" }
        }
        (form("remove", html! { button.danger data-confirm=(question) { "Remove" } }))
    }
}

pub fn dialogs(visit: &Visit, name: &str) -> Markup {
    let here = address(name);
    let drain = html! {
        p.faint { "It takes no more work until you resume it. What runs there goes on to its end." }
        (parts::text_field("reason", "Reason", "Every user sees it.", ""))
        (parts::tick("force", "Stop what runs there now, and queue it again", false))
    };
    let label = html! {
        p.faint { "Jobs and queues choose nodes by label. This one stands over any of the node's own." }
        div.fields { (parts::text_field("key", "Key", "", "")) (parts::text_field("value", "Value", "", "")) }
    };
    html! {
        (parts::dialog(visit, "drain", &format!("Drain {name}"), &format!("{here}/drain"), "Drain", drain))
        (parts::dialog(visit, "label", &format!("Label {name}"), &format!("{here}/label"), "Set", label))
    }
}

async fn apply(visit: &Visit, name: &str, change: NodeChange, outcome: &str) -> Result {
    let here = address(name);
    visit.api.post::<()>(&here[1..], &change).await?;
    Ok(visit.done(
        if change == NodeChange::Remove { "/nodes" } else { &here },
        &format!("Node {name} {outcome}."),
    ))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Drain {
    reason: String,
    force: bool,
}

pub async fn drain(
    visit: Visit,
    Path(name): Path<String>,
    Form(Drain { reason, force }): Form<Drain>,
) -> Result {
    let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    apply(&visit, &name, NodeChange::Drain { reason, force }, "takes no more work").await
}

pub async fn resume(visit: Visit, Path(name): Path<String>) -> Result {
    apply(&visit, &name, NodeChange::Resume, "is resumed").await
}

pub async fn sleep(visit: Visit, Path(name): Path<String>) -> Result {
    apply(&visit, &name, NodeChange::Sleep, "is asked to sleep").await
}

pub async fn wake(visit: Visit, Path(name): Path<String>) -> Result {
    apply(&visit, &name, NodeChange::Wake, "is being woken").await
}

pub async fn remove(visit: Visit, Path(name): Path<String>) -> Result {
    apply(&visit, &name, NodeChange::Remove, "is removed").await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Label {
    key: String,
    value: String,
    remove: bool,
}

pub async fn label(visit: Visit, Path(name): Path<String>, Form(label): Form<Label>) -> Result {
    let value = (!label.remove).then(|| label.value.trim().into());
    let outcome = if label.remove { "has lost the label" } else { "has the label" };
    apply(&visit, &name, NodeChange::Label([(label.key.trim().into(), value)].into()), outcome).await
}
