//! The lines of a report.

use dandori_model::Span;
use dandori_model::usage::{CHARTED, Energy, Grouping, SEATS_LINE, UsageLine, UsageReport};
use maud::{Markup, html};

use super::{TimeUnit, View, money, or_dash, title};
use crate::visit::Visit;
use crate::{parts, words};

type Column = (&'static str, fn(&Energy) -> Option<f64>);

const ENERGY: [Column; 3] =
    [("kWh", |it| it.kwh), ("kWh saved", |it| it.kwh_saved), ("Cloud", |it| it.cloud_cost)];

pub(super) fn of_cores(visit: &Visit, view: &View, report: &UsageReport) -> Markup {
    let UsageReport { total, by, .. } = report;
    let (unit, has_gpus) = (TimeUnit::fitting(total.core_seconds), total.gpu_seconds > 0.0);
    let energy = Vec::from_iter(
        ENERGY.iter().filter(|(_, of)| report.lines.iter().any(|it| of(&it.energy).is_some())),
    );
    let head = html! {
        th { (title(*by)) }
        th.number { "Jobs" }
        th.number.wide { "Failed runs" }
        th.number { "Core-" (unit.name) }
        @if has_gpus { th.number.wide { "GPU-" (unit.name) } }
        th.wide { "Utilisation" }
        th.number.wide { "Mean wait" }
        th.number.wide { "Longest" }
        th.number.wide { "CPU used" }
        th.number.wide { "Memory used" }
        th.number.wide { "Time used" }
        @if total.cost.is_some() { th.number { "Cost" } }
        @for (title, _) in &energy { th.number.wide { (title) } }
    };
    let is_of_seats = |line: &UsageLine| *by == Grouping::Node && line.name == SEATS_LINE;
    let rows = html! {
        @for (place, line) in report.lines.iter().enumerate().filter(|(_, line)| !is_of_seats(line)) {
            tr id=(row_id(line)) {
                td.usage-name {
                    i class={ "swatch series-" (place.min(CHARTED)) } {}
                    @if *by == Grouping::User && visit.visitor.admin {
                        @let own = View { by: Some(Grouping::App), user: line.name.clone(), ..view.clone() };
                        a href=(own.address()) { (line.name) }
                    } @else { (line.name) }
                }
                td.number { (words::count(line.jobs)) }
                td.number.wide { (words::count(line.failures)) }
                td.number { (unit.write(line.core_seconds)) }
                @if has_gpus { td.number.wide { (unit.write(line.gpu_seconds)) } }
                td.wide { (utilization(line)) }
                td.number.wide { (or_dash(line.mean_wait, words::span)) }
                td.number.wide { (or_dash(line.longest_wait, words::span)) }
                @for part in [line.cpu_efficiency, line.memory_efficiency, line.time_efficiency] {
                    td.number.wide { (or_dash(part, words::percent)) }
                }
                @if let Some(cost) = line.cost { td.number { (money(cost)) } }
                @for (_, of) in &energy { td.number.wide { (or_dash(of(&line.energy), money)) } }
            }
        }
        @if let Some(cost) = report.lines.last().filter(|line| is_of_seats(line)).and_then(|line| line.cost) {
            tr #seats {
                td { "Licence seats" } td {} td.wide {} td {}
                @for _ in 0..6 + u8::from(has_gpus) { td.wide {} }
                td.number { (money(cost)) }
                @for _ in &energy { td.wide {} }
            }
        }
    };
    let note = "Cores count as they were set aside. “Used” is the part of the cores, the memory and the time limit \
        that ended runs really took.";
    card(report, parts::table(head, rows), note)
}

pub fn of_licenses(report: &UsageReport) -> Markup {
    let unit = TimeUnit::fitting(report.lines.first().map_or(0.0, UsageLine::seconds));
    let span = |seconds| words::span(Span::from_seconds(seconds));
    let head = html! {
        th { "Licence" }
        th.number.wide { "Jobs" }
        th.number.wide { "Seat-" (unit.name) }
        th.wide { "Utilisation" }
        th.number { "Peak" }
        th.number.wide { "All taken for" }
        th.number { "Waiting for seats" }
        @if report.total.cost.is_some() { th.number { "Cost" } }
    };
    let rows = html! {
        @for (line, seats) in report.lines.iter().filter_map(|line| Some((line, line.seats?))) {
            tr id=(row_id(line)) {
                td.usage-name { (line.name) }
                td.number.wide { (words::count(line.jobs)) }
                td.number.wide { (unit.write(seats.seat_seconds)) }
                td.wide { (utilization(line)) }
                td.number { (words::count(seats.peak_seats)) " of " (words::count(seats.seats)) }
                td.number.wide { (span(seats.seconds_at_limit)) }
                td.number { (span(seats.seat_wait_seconds)) }
                @if let Some(cost) = line.cost { td.number { (money(cost)) } }
            }
        }
    };
    let note = "Waiting for seats is summed over tasks, and counts only while a node had room and a seat was all \
        that they lacked. Peaks include seats taken outside the queue.";
    card(report, parts::table(head, rows), note)
}

fn row_id(line: &UsageLine) -> String {
    format!("line-{}", words::escaped(&line.name))
}

fn utilization(line: &UsageLine) -> Markup {
    html! {
        div.usage-share {
            (parts::meter(line.utilization.unwrap_or(0.0), 1.0))
            span.number { (or_dash(line.utilization, words::percent)) }
        }
    }
}

fn card(report: &UsageReport, table: Markup, note: &str) -> Markup {
    html! {
        section.card {
            (table)
            small {
                @if report.more > 0 { "The CSV has " (words::count(report.more)) " more. " }
                (note)
            }
        }
    }
}
