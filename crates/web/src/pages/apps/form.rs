//! An application's form.

use std::time::Duration;

use axum::response::IntoResponse;
use dandori_model::advice::JobPattern;
use dandori_model::apps::{AppDetail, AppField, FieldKind, Filling, Overrides, Preview};
use dandori_model::policy::{ProjectStatus, QueueStatus};
use dandori_model::{JobDetail, Size, Target};
use maud::{Markup, html};

use super::sent::{self, Pairs};
use super::{address, fetch, may_edit, preview};
use crate::pages::advice::{self, sliders};
use crate::pages::files;
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Path, Query, Visit, typed};
use crate::{parts, words};

/// The form does not wait for a server that is still learning its history. The script asks again.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn show(visit: Visit, Path(name): Path<String>, Query(query): Query<Pairs>) -> Result {
    let detail = fetch(&visit, &name).await?;
    let (app, here) = (&detail.app, format!("/{}", address(&name)));
    let change = if may_edit(&visit, app) { "Edit" } else { "Make a copy" };
    let page = visit.page(&app.title).under("/apps", "Applications");
    let page = page
        .lead(html! { (app.description) })
        .actions(html! { a.button href={ (here) "/edit" } { (change) } });
    if let Some(mistake) = &app.mistake {
        return Ok(page.show(html! { p.notice.bad { (words::sentence(&mistake.to_string())) } }));
    }

    let (mut filling, notes) = match typed("from", sent::first(&query, "from"))? {
        Some(job) => as_it_was(&visit, &detail, job).await?,
        None => Default::default(),
    };
    filling.values.extend(sent::presets(&detail.fields, &query));
    filling.overrides.prefer = sliders::read(&query)?.or(filling.overrides.prefer);
    let preview = tokio::time::timeout(PATIENCE, ask(&visit, &detail, &filling)).await;
    let preview = preview.unwrap_or_else(|_| preview::of_problem("the prediction is not ready yet".into()));
    let showing = blake3::hash(format!("{} {}", visit.proof, visit.clock.now).as_bytes());
    let inner = html! {
        input type="hidden" name="showing" value=(showing);
        div.split {
            section.card.filling {
                @for field in &detail.fields { (control(field, &filling)) }
                (resources(&visit, &filling.overrides, &preview.usual).await?)
                div.actions { button.primary { "Submit job" } }
            }
            aside.card #preview data-asks={ (here) "/preview" } aria-label="What to expect" {
                (preview::panel(&visit, &preview))
            }
        }
    };
    Ok(page.show(html! {
        @for note in notes { p.notice.warn { (note) } }
        (parts::form(&visit, &here, inner))
    }))
}

pub async fn submit(visit: Visit, Path(name): Path<String>, Form(pairs): Form<Pairs>) -> Result {
    let fields = fetch(&visit, &name).await?.fields;
    let made = visit.api.post(&format!("{}/jobs", address(&name)), &sent::filling(&fields, &pairs)?).await;
    let detail: JobDetail = made.map_err(|it| Trouble::new(it.status, by_label(&fields, it.message)))?;
    Ok(visit.done(&format!("/jobs/{}", detail.job.id), &format!("Submitted job {}.", detail.job.id)))
}

/// The side panel alone, for the script.
pub async fn foresee(visit: Visit, Path(name): Path<String>, Form(pairs): Form<Pairs>) -> Result {
    let detail = fetch(&visit, &name).await?;
    let preview = match sent::filling(&detail.fields, &pairs) {
        Ok(filling) => ask(&visit, &detail, &filling).await,
        Err(trouble) => preview::of_problem(trouble.message),
    };
    Ok(preview::panel(&visit, &preview).into_response())
}

/// It finds no fault with a form that has not been touched.
async fn ask(visit: &Visit, AppDetail { app, fields, .. }: &AppDetail, filling: &Filling) -> Preview {
    match visit.api.post::<Preview>(&format!("{}/predictions", address(&app.name)), filling).await {
        Ok(preview) if sent::is_untouched(fields, filling) => Preview { problem: None, ..preview },
        Ok(preview) => Preview { problem: preview.problem.map(|it| by_label(fields, it)), ..preview },
        Err(trouble) => preview::of_problem(trouble.message),
    }
}

/// The API calls a field by its name, which a form does not show.
fn by_label(fields: &[AppField], message: String) -> String {
    let renamed = |AppField { name, label, .. }: &AppField| {
        let starts = [format!("the field {name} "), format!("the field {label:?} ({name}) ")];
        starts.iter().find_map(|start| Some(format!("the field {label:?} {}", message.strip_prefix(start)?)))
    };
    fields.iter().find_map(renamed).unwrap_or(message)
}

/// The form that a job was made from, and what cannot be as it was.
async fn as_it_was(visit: &Visit, detail: &AppDetail, job: Target) -> Result<(Filling, Vec<String>)> {
    let made: JobDetail = visit.api.get(&format!("jobs/{job}")).await?;
    let Some(mut form) = made.form.filter(|form| form.app == detail.app.name) else {
        return Err(Trouble::refused(format!("job {job} was not made from this application")));
    };
    let mut notes = Vec::new();
    form.values.retain(|name, value| {
        let (field, has_value) =
            (detail.fields.iter().find(|it| it.name == *name), !value.texts().concat().is_empty());
        let is_local = form.local_files && field.is_some_and(|field| field.kind.is_path());
        match field {
            None if has_value => notes.push(format!("The application no longer has the field {name}.")),
            Some(field) if has_value && is_local => notes.push(format!(
                "{} of job {job} came from the command line's machine. Choose it again from your workspace.",
                field.label
            )),
            _ => {}
        }
        field.is_some() && !is_local
    });
    Ok((Filling { values: form.values, overrides: form.overrides, key: None }, notes))
}

fn control(field: &AppField, filling: &Filling) -> Markup {
    let given = filling.values.get(&field.name).map_or(field.default.as_slice(), |value| value.texts());
    let texts: Vec<_> = given.iter().filter(|text| !text.is_empty()).cloned().collect();
    let (id, text, is_required) =
        (sent::control(field), texts.first().map_or("", String::as_str), !field.optional);
    let input = match field.kind {
        FieldKind::Switch => {
            return html! {
                div.field {
                    (parts::tick(&id, &field.label, dandori_model::apps::switch(text) == Some(true)))
                    @if !field.help.is_empty() { small { (field.help) } }
                }
            };
        }
        FieldKind::Text => html! {
            input id=(id) name=(id) value=(text) required[is_required] autocomplete="off" spellcheck="false";
        },
        // A browser drops the first line feed.
        FieldKind::LongText => html! {
            textarea id=(id) name=(id) rows="8" required[is_required] spellcheck="false" { "\n" (text) }
        },
        FieldKind::Integer | FieldKind::Number => html! {
            input type="number" id=(id) name=(id) value=(text) min=[field.min] max=[field.max]
                step=[(field.kind == FieldKind::Number).then_some("any")] required[is_required];
        },
        FieldKind::Choice => {
            let choices = field.choices.iter().map(|choice| (choice.value.as_str(), choice.label.as_str()));
            select(&id, field.optional.then_some("None"), choices.collect(), text)
        }
        FieldKind::File | FieldKind::Files | FieldKind::Folder => {
            files::picker(&id, &texts, field.kind == FieldKind::Files)
        }
    };
    let range = field.range().map(|range| words::sentence(&range)).unwrap_or_default();
    html! {
        div.field {
            label for=(id) { (field.label) @if field.optional { span.faint { " optional" } } }
            (input)
            @if !field.help.is_empty() || !range.is_empty() { small { (field.help) " " (range) } }
        }
    }
}

/// A value that is no longer offered stays chosen, so that no other is sent in its place unseen.
fn select(id: &str, none: Option<&str>, choices: Vec<(&str, &str)>, chosen: &str) -> Markup {
    let is_offered = choices.iter().any(|(value, _)| *value == chosen);
    html! {
        select id=(id) name=(id) {
            @if let Some(none) = none { option value="" { (none) } }
            @if !is_offered && !chosen.is_empty() { option value=(chosen) selected { (chosen) " (not offered)" } }
            @for (value, label) in choices { option value=(value) selected[value == chosen] { (label) } }
        }
    }
}

/// What the application asks for is only ever a placeholder, so it cannot overwrite what was typed.
async fn resources(visit: &Visit, typed: &Overrides, usual: &Overrides) -> Result<Markup> {
    let patterns: Vec<JobPattern> = visit.api.get("patterns").await?;
    let queues: Vec<QueueStatus> = visit.api.get("queues").await?;
    let projects: Vec<ProjectStatus> = visit.api.get("projects").await?;
    let queues = queues.iter().map(|it| (it.queue.name.as_str(), it.queue.name.as_str()));
    let projects = projects.iter().map(|it| &it.project);
    let projects = projects.filter(|it| it.users.is_empty() || it.users.contains(&visit.visitor.user));
    let projects = projects.map(|it| (it.name.as_str(), it.name.as_str()));
    let [cpus, memory, time, gpus, queue] = preview::usual(usual).map(|(_, text)| text);
    let input = |name: &str, label: &str, value: Option<String>, usual: &str| {
        let input =
            html! { input id=(name) name=(name) value=[value] placeholder=(usual) autocomplete="off"; };
        parts::field(name, label, "", input)
    };
    let menu = |name: &str, label: &str, none: &str, choices: Vec<(&str, &str)>, chosen: &Option<String>| {
        parts::field(
            name,
            label,
            "",
            select(name, Some(none), choices, chosen.as_deref().unwrap_or_default()),
        )
    };
    let name = html! { input #name name="name" value=[&typed.name] autocomplete="off"; };
    let hint = "Optional. Other users see a name that you give here.";
    Ok(html! {
        (parts::field("name", "Job name", hint, name))
        details open[typed.prefer.is_some()] {
            summary { "Advice: what kind of job is it?" }
            (sliders::show(&patterns, typed.prefer.as_ref()))
            (sliders::aim(typed.prefer.as_ref()))
            small { "Move a slider, and the job is given the resources that you and the application leave open." }
        }
        (advice::invitation(visit).await?)
        details open[Overrides { name: None, prefer: None, ..typed.clone() } != Overrides::default()] {
            summary { "Resources" }
            div.fields {
                (input("cpus", "Cores", typed.cpus.map(|it| it.to_string()), &cpus))
                (input("memory", "Memory", typed.memory.map(Size::exactly), &memory))
                (input("time", "Time limit", typed.time.map(|it| it.to_string()), &time))
                (input("gpus", "GPUs", typed.gpus.map(|it| it.to_string()), &gpus))
                (menu("queue", "Queue", &queue, queues.collect(), &typed.queue))
                (menu("project", "Project", "None", projects.collect(), &typed.project))
            }
            small { "What you leave empty is as the application asks. Write memory like 4G, and time like 1h30m." }
        }
    })
}
