//! What pages are built from. `assets/base.css` has the classes that need no function, such as `card` and `grid`.

use dandori_model::{Job, State, Target, TaskCounts};
use maud::{Markup, Render, html};

use crate::icons::Icon;
use crate::visit::Visit;
use crate::words;

/// A form that changes something. The script sends it, and shows a refusal inside it, so nothing typed is lost.
/// A button with `data-confirm="QUESTION"` asks first.
pub fn form(visit: &Visit, action: &str, body: Markup) -> Markup {
    html! { form method="post" action=(action) { input type="hidden" name="proof" value=(visit.proof); (body) } }
}

/// `control` has the id `id`. The hint may be empty.
pub fn field(id: &str, label: &str, hint: &str, control: Markup) -> Markup {
    html! { div.field { label for=(id) { (label) } (control) @if !hint.is_empty() { small { (hint) } } } }
}

/// The label holds the input, so that several forms of one page can have a field of the same name.
pub fn text_field(name: &str, label: &str, hint: &str, value: &str) -> Markup {
    html! {
        label.field {
            span { (label) }
            input name=(name) value=(value) autocomplete="off" spellcheck="false";
            @if !hint.is_empty() { small { (hint) } }
        }
    }
}

/// It posts `true` when ticked, and nothing otherwise.
pub fn tick(name: &str, label: &str, is_ticked: bool) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) value="true" checked[is_ticked]; (label) } }
}

/// A button with `data-opens="ID"` shows it. If that has `data-fill`, a JSON object, the fields of those names get
/// its values.
pub fn dialog(visit: &Visit, id: &str, title: &str, action: &str, verb: &str, fields: Markup) -> Markup {
    let body = html! {
        h2 { (title) }
        (fields)
        div.actions { button.primary { (verb) } button type="button" data-closes { "Close" } }
    };
    html! { dialog id=(id) aria-label=(title) { (form(visit, action, body)) } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    card_with(title, html! {}, body)
}

/// `aside` stands at the right of the title.
pub fn card_with(title: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } div.actions { (aside) } } (body) } }
}

/// One figure. Put several in a `div.figures`.
pub fn figure(label: &str, value: impl Render, note: impl Render) -> Markup {
    html! { div.figure { span { (label) } strong { (value) } small { (note) } } }
}

/// One row of a `dl.facts`.
pub fn fact(label: &str, value: impl Render) -> Markup {
    html! { dt { (label) } dd { (value) } }
}

/// In place of a list that has nothing in it. `next` says what to do.
pub fn empty(icon: Icon, title: &str, next: Markup) -> Markup {
    html! { div.empty { (icon) h3 { (title) } (next) } }
}

/// Scrolls sideways if it must. A cell with the class `wide` is left out on a phone, and `number` is set right.
pub fn table(head: Markup, rows: Markup) -> Markup {
    html! { div.table tabindex="0" { table { thead { tr { (head) } } tbody { (rows) } } } }
}

/// Links to views of one page, as addresses, titles and whether that is the one shown.
pub fn tabs(label: &str, views: impl IntoIterator<Item = (String, impl Render, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (address, title, is_shown) in views { a href=(address) aria-current=[is_shown.then_some("true")] { (title) } }
        }
    }
}

/// A command or a secret, with a button that copies it.
pub fn copyable(text: &str) -> Markup {
    html! { div.copyable { code { (text) } button.small type="button" data-copies { "Copy" } } }
}

/// The state of a job or of a node.
pub fn badge(state: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

/// Another user's job is only a line in the queue.
pub fn job_link(visit: &Visit, job: &Job) -> Markup {
    let target = Target { job: job.id, task: job.task };
    let words = html! { span.id { (target) } " " (job.name) };
    if visit.visitor.admin || job.user == visit.visitor.user {
        html! { a.job href={ "/jobs/" (target) } { (words) } }
    } else {
        html! { span.job { (words) } }
    }
}

/// How full something is.
pub fn meter(used: f64, all: f64) -> Markup {
    let part = if all > 0.0 { (used / all).clamp(0.0, 1.0) } else { 0.0 };
    html! { span.meter role="img" aria-label=(words::percent(part)) { i style=(width(part)) {} } }
}

/// An array's tasks by state.
pub fn progress(tasks: &TaskCounts) -> Markup {
    let order = [State::Succeeded, State::Failed, State::Cancelled, State::Running, State::Suspended];
    let label =
        format!("{} of {} tasks have ended", words::count(tasks.finished()), words::count(tasks.total()));
    html! {
        span.meter role="img" aria-label=(label) title=(label) {
            @for state in order.into_iter().filter(|&state| tasks.get(state) > 0) {
                i class=(state) style=(width(tasks.get(state) as f64 / tasks.total() as f64)) {}
            }
        }
    }
}

fn width(part: f64) -> String {
    format!("width:{:.1}%", 100.0 * part)
}
