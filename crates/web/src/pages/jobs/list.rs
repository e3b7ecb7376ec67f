//! `/jobs`: searching, filtering and paging.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Redirect};
use dandori_model::api::{JobPage, JobQuery};
use dandori_model::{Job, JobId, State, Target};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{ROWS, rows};
use crate::guard::PROOF_HEADER;
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Query, Visit, typed};
use crate::{parts, words};

/// No user can have this name.
const EVERYONE: &str = "*";
/// The jobs that are looked at until the visitor asks to look further.
const GLANCE: u32 = 2000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// Empty for the visitor.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub queue: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub project: String,
    /// The page has this job and older ones.
    pub to: Option<JobId>,
    /// The page has this job and newer ones.
    pub from: Option<JobId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub far: bool,
}

impl View {
    /// The address of its first page, after a change.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut view = Self { to: None, from: None, ..self.clone() };
        change(&mut view);
        words::address("/jobs", &view)
    }

    fn query(&self) -> Result<JobQuery> {
        Ok(JobQuery {
            all: true,
            everyone: self.user == EVERYONE,
            user: typed("User", &self.user)?.filter(|_| self.user != EVERYONE),
            // Quotes make a number part of a name.
            search: typed("Search", self.q.trim().trim_matches('"'))?,
            state: typed("State", &self.state)?,
            queue: typed("Queue", &self.queue)?,
            project: typed("Project", &self.project)?,
            look_at: (!self.far).then_some(GLANCE),
            newest_first: self.from.is_none(),
            from: self.from.or(self.to),
            limit: Some(ROWS),
            ..JobQuery::default()
        })
    }
}

pub async fn page(visit: Visit, Query(mut view): Query<View>) -> Result {
    let mut page = match by_id(&visit, &view).await? {
        Some((target, job)) if rows::is_open(&visit, &job) => {
            return Ok(Redirect::to(&format!("/jobs/{target}")).into_response());
        }
        Some((_, job)) => JobPage { jobs: vec![job], next: None },
        None => visit.api.ask("jobs", &view.query()?).await?,
    };
    if view.from.is_some() && page.next.is_none() {
        (view.from, view.to) = (None, None);
        page = visit.api.ask("jobs", &view.query()?).await?;
    } else if view.from.is_some() {
        page.jobs.reverse();
    }
    let body = html! {
        section.card {
            (filters(&view, &page.jobs))
            @if !page.jobs.is_empty() {
                (rows::table(&visit, &view, &page.jobs))
            } @else if page.next.is_none() {
                (nothing(&view))
            }
            (turns(&view, &page))
        }
    };
    let new = html! { a.button.primary href="/apps" { (Icon::PLUS) "New job" } };
    Ok(visit.page("Jobs").actions(new).live(!view.far).show(body))
}

/// The job whose id was searched for. A page that is being kept up to date stays the list that it is.
async fn by_id(visit: &Visit, view: &View) -> Result<Option<(Target, Job)>> {
    let is_first = view.to.or(view.from).is_none();
    let Some(target) = view.q.parse::<Target>().ok().filter(|_| is_first) else { return Ok(None) };
    let query =
        JobQuery { all: true, everyone: true, from: Some(target.job), limit: Some(1), ..JobQuery::default() };
    let job = visit.api.ask::<JobPage>("jobs", &query).await?.jobs.pop().filter(|job| job.id == target.job);
    let is_update = visit.headers.contains_key(PROOF_HEADER);
    Ok(job.filter(|job| !(is_update && rows::is_open(visit, job))).map(|job| (target, job)))
}

fn filters(view: &View, jobs: &[Job]) -> Markup {
    let listed = jobs.iter().map(|job| &*job.user).filter(|_| view.user == EVERYONE);
    let users: BTreeSet<_> =
        listed.chain([&*view.user]).filter(|user| !["", EVERYONE].contains(user)).collect();
    let chip = |name: &str, value: &str, without: String| {
        html! {
            @if !value.is_empty() {
                input type="hidden" name=(name) value=(value);
                a.button href=(without) title="Remove this filter" { (name) " " (value) " ×" }
            }
        }
    };
    html! {
        form.filters action="/jobs" role="search" {
            input type="search" name="q" value=(view.q) placeholder="Id, or part of a name"
                aria-label="Search";
            select name="state" aria-label="State" {
                option value="" { "Any state" }
                @for state in State::ALL {
                    option selected[view.state == state.as_str()] { (state) }
                }
            }
            select name="user" aria-label="Whose jobs" {
                option value="" { "Mine" }
                option value=(EVERYONE) selected[view.user == EVERYONE] { "Everyone's" }
                @for user in users { option id={ "user-" (user) } selected[view.user == user] { (user) } }
            }
            (chip("queue", &view.queue, view.with(|view| view.queue.clear())))
            (chip("project", &view.project, view.with(|view| view.project.clear())))
            button { "Search" }
        }
    }
}

fn nothing(view: &View) -> Markup {
    if *view == View::default() {
        let next = html! {
            p { "Fill in the form of an application, or submit any command from a shell:" }
            (parts::copyable("dandori submit -- echo hello"))
            div.actions {
                a.button.primary href="/apps" { "Choose an application" }
                a.button href="/jobs?user=*" { "See everyone's jobs" }
            }
        };
        return parts::empty(Icon::JOBS, "You have no jobs yet", next);
    }
    let next = html! {
        p { "Try a shorter part of the name, or fewer filters." }
        div.actions {
            a.button href="/jobs" { "Clear the filters" }
            @if view.user != EVERYONE {
                a.button href=(view.with(|view| view.user = EVERYONE.into())) { "Look in everyone's jobs" }
            }
        }
    };
    parts::empty(Icon::JOBS, "No job matches", next)
}

/// The links to the pages on either side.
fn turns(view: &View, page: &JobPage) -> Markup {
    let (newer, older) = match view.from {
        Some(from) => (page.next, Some(JobId(from.0.saturating_sub(1)))),
        None => (view.to.map(|to| JobId(to.0.saturating_add(1))), page.next),
    };
    let stopped_at = page.next.filter(|_| page.jobs.len() < ROWS as usize);
    html! {
        @if let Some(next) = stopped_at {
            p.notice {
                "The search has got as far as job " (next) ", and found "
                @if page.jobs.is_empty() { "nothing" } @else { "these" } " so far. "
                a href=(view.with(|it| {
                    (it.from, it.to) = if view.from.is_some() { (newer, None) } else { (None, older) };
                    it.far = true;
                })) { "Look further" }
            }
        }
        @if newer.is_some() || (older.is_some() && stopped_at.is_none()) {
            nav.turns aria-label="More jobs" {
                @if newer.is_some() {
                    a.button.quiet href=(view.with(|_| {})) { "Newest" }
                    a.button rel="prev" href=(view.with(|view| view.from = newer)) { "Newer" }
                }
                @if older.is_some() {
                    a.button rel="next" href=(view.with(|view| view.to = older)) { "Older" }
                }
            }
        }
    }
}
