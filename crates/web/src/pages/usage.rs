//! Who used the cluster, and at what cost.

mod charts;
mod tables;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use dandori_model::Span;
use dandori_model::usage::{Grouping, UsageAnswer, UsageLine, UsageQuery, UsageReport};
use jiff::civil::Date;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::{Query, Visit};
use crate::words::money;
use crate::{Routes, parts, words};

const INCOMPLETE: &str =
    "The server is still adding up past usage, so some is missing. It takes a minute or so.";
const MOST_LINES: u32 = 100;
const PRESETS: [(&str, &str); 5] =
    [("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days"), ("365d", "Year"), ("all", "All time")];

pub fn routes() -> Routes {
    Routes::new().route("/usage", get(page)).route("/usage/csv", get(csv))
}

/// What the address says. A field that was left empty says nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct View {
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Grouping>,
    #[serde(skip_serializing_if = "String::is_empty")]
    last: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    from: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    to: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    user: String,
}

impl View {
    fn query(&self, visit: &Visit) -> UsageQuery {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        UsageQuery {
            // To see only oneself by user tells little.
            by: self.by.or((!visit.visitor.admin).then_some(Grouping::App)),
            from: given(&self.from),
            to: given(&self.to),
            last: given(&self.last),
            user: given(&self.user),
            zone: visit.clock.zone.iana_name().map(String::from),
            ..UsageQuery::default()
        }
    }

    fn address(&self) -> String {
        words::address("/usage", self)
    }
}

async fn csv(visit: Visit, Query(view): Query<View>) -> Result {
    let report: UsageReport = visit.api.ask("usage", &view.query(&visit)).await?;
    if !report.is_complete {
        return Err(Trouble::new(StatusCode::SERVICE_UNAVAILABLE, INCOMPLETE));
    }
    let [from, to] = days(&visit, &report);
    let file = format!("attachment; filename=\"usage-by-{}-{from}-to-{to}.csv\"", report.by);
    let headers = [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &*file)];
    Ok((headers, report.csv()).into_response())
}

async fn page(visit: Visit, Query(view): Query<View>) -> Result {
    let query = UsageQuery { limit: Some(MOST_LINES), chart: true, ..view.query(&visit) };
    let UsageAnswer { report, rates_warning } = match visit.api.ask("usage", &query).await {
        Ok(answer) => answer,
        Err(trouble) if trouble.status == StatusCode::UNPROCESSABLE_ENTITY => {
            return Ok(refused(&visit, &view, query.by.unwrap_or(Grouping::User), &trouble));
        }
        Err(trouble) => return Err(trouble),
    };
    let lead = html! {
        @match &report.user {
            None => "Everyone's jobs",
            Some(user) if *user == visit.visitor.user => "Your jobs",
            Some(user) => { "The jobs of " (user) },
        }
        ", from " (visit.clock.at(report.from)) " to "
        @if report.to > visit.clock.now { "now" } @else { (visit.clock.at(report.to)) }
        @if !view.user.is_empty() && visit.visitor.admin {
            " · " a href=(View { user: String::new(), ..view.clone() }.address()) { "Show everyone" }
        }
    };
    let actions = html! {
        @if visit.visitor.admin { a.button href="/usage/planning" { "Plan a purchase" } }
        a.button href=(words::address("/usage/csv", &view)) download { (Icon::DOWNLOAD) "Download CSV" }
    };
    let body = html! {
        (controls(&view, report.by, days(&visit, &report).map(|day| day.to_string())))
        @if let Some(warning) = &rates_warning { p.notice.warn #rates { (words::sentence(warning)) } }
        @if !report.is_complete { p.notice.warn #incomplete { (INCOMPLETE) } }
        (figures(&visit, &report))
        @if report.cluster.energy != Default::default() { div.figures #energy { (super::power::energy(&report, "")) } }
        @if report.lines.is_empty() {
            section.card { (nothing(&visit, &view, report.by)) }
        } @else if report.by == Grouping::License {
            (tables::of_licenses(&report))
            (charts::of_licenses(&visit, &report))
        } @else {
            (charts::of_cores(&visit, &report))
            (tables::of_cores(&visit, &view, &report))
        }
    };
    Ok(visit.page("Usage").lead(lead).actions(actions).live(report.to > visit.clock.now).show(body))
}

/// The form as it was filled in, so that it can be put right.
fn refused(visit: &Visit, view: &View, by: Grouping, trouble: &Trouble) -> Response {
    let body = html! {
        p.notice.bad #problem role="alert" { (words::sentence(&trouble.message)) }
        (controls(view, by, [view.from.clone(), view.to.clone()]))
    };
    (trouble.status, visit.page("Usage").show(body)).into_response()
}

/// The first and the last of the period.
fn days(visit: &Visit, report: &UsageReport) -> [Date; 2] {
    // Where a zone's hours are not those of UTC, a day begins on the evening before.
    let almost_an_hour = Span::seconds(3599);
    [report.from + almost_an_hour, report.to - almost_an_hour].map(|moment| visit.clock.local(moment).date())
}

fn title(by: Grouping) -> &'static str {
    match by {
        Grouping::User => "User",
        Grouping::Project => "Project",
        Grouping::Node => "Node",
        Grouping::App => "Application",
        Grouping::License => "Licence",
    }
}

fn controls(view: &View, shown: Grouping, [from, to]: [String; 2]) -> Markup {
    let grouping = |&by| (View { by: Some(by), ..view.clone() }.address(), title(by), by == shown);
    let has_dates = !view.from.is_empty() || !view.to.is_empty();
    let chosen = if view.last.is_empty() { "30d" } else { &view.last };
    let preset = |(last, title): (&str, &'static str)| {
        let view = View { by: view.by, last: last.into(), user: view.user.clone(), ..View::default() };
        (view.address(), title, !has_dates && last == chosen)
    };

    html! {
        div.usage-controls {
            (parts::tabs("Group by", Grouping::ALL.iter().map(grouping)))
            (parts::tabs("Period", PRESETS.map(preset)))
            form.filters action="/usage" {
                input type="hidden" name="by" value=(shown);
                @if !view.user.is_empty() { input type="hidden" name="user" value=(view.user); }
                input type="date" name="from" value=(from) aria-label="First day" required;
                span.faint { "to" }
                input type="date" name="to" value=(to) aria-label="Last day" required;
                button { "Show" }
            }
        }
    }
}

/// Writes amounts of time, such as those of cores, in the unit that suits the largest.
#[derive(Clone, Copy)]
struct TimeUnit {
    name: &'static str,
    seconds: f64,
}

impl TimeUnit {
    fn fitting(seconds: f64) -> Self {
        match seconds {
            ..120.0 if seconds > 0.0 => Self { name: "seconds", seconds: 1.0 },
            120.0..7200.0 => Self { name: "minutes", seconds: 60.0 },
            _ => Self { name: "hours", seconds: 3600.0 },
        }
    }

    fn write(self, seconds: f64) -> String {
        let amount = seconds / self.seconds;
        if amount > 0.0 && amount < 0.005 { "<0.01".into() } else { words::amount(amount) }
    }
}

fn or_dash<T>(value: Option<T>, write: impl Fn(T) -> String) -> String {
    value.map_or("–".into(), write)
}

fn figures(visit: &Visit, report: &UsageReport) -> Markup {
    let UsageReport { total, cluster, .. } = report;
    let UsageLine { jobs, runs, failures, .. } = *total;
    let unit = TimeUnit::fitting(total.core_seconds);
    let used = total.cpu_efficiency.map(|part| format!("{} really used", words::percent(part)));
    let of_cluster = match (&report.user, cluster.utilization) {
        (Some(_), Some(all)) => format!("of the cluster; all jobs took {}", words::percent(all)),
        _ => "of the nodes' cores".into(),
    };
    let longest = total.longest_wait.map(|wait| format!("{} at the longest", words::span(wait)));
    let plural = if runs == 1 { "" } else { "s" };
    let attempts = format!("{} run{plural}, {} failed", words::count(runs), words::count(failures));
    html! {
        div.figures {
            (parts::figure(&format!("Core-{}", unit.name), unit.write(total.core_seconds), used.unwrap_or_default()))
            (parts::figure("Utilisation", or_dash(total.utilization, words::percent), of_cluster))
            (parts::figure("Jobs", words::count(jobs), attempts))
            (parts::figure("Mean wait", or_dash(total.mean_wait, words::span), longest.unwrap_or_default()))
            (parts::figure("Cost", or_dash(total.cost, money), match total.cost {
                Some(_) => report.currency.as_deref().unwrap_or("at the site's rates"),
                None if visit.visitor.admin => "settings.toml has no [rates]",
                None => "the site has set no rates",
            }))
        }
    }
}

fn nothing(visit: &Visit, view: &View, by: Grouping) -> Markup {
    let all_time = View { by: Some(by), last: "all".into(), user: view.user.clone(), ..View::default() };
    let is_license = by == Grouping::License;
    let next = html! {
        p {
            @if is_license { "A job takes a seat with " code { "--license NAME" } ", or through its application." }
            @else { "A job shows up here as soon as it starts." }
        }
        div.actions {
            @if is_license && visit.visitor.admin { a.button.primary href="/licenses" { "Set up licences" } }
            @else { a.button.primary href="/apps" { "Run an application" } }
            @if view.last != "all" { a.button href=(all_time.address()) { "Show all time" } }
        }
    };
    let title = if is_license { "No licence was used in this period" } else { "Nothing ran in this period" };
    parts::empty(Icon::USAGE, title, next)
}
