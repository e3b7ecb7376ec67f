//! What the replays showed.

use dandori_model::plan::{Replayed, Trial, Waits};
use dandori_model::{Span, counted};
use maud::{Markup, html};

use super::Thing;
use crate::charts::{Columns, Unit};
use crate::visit::Visit;
use crate::{parts, words};

/// `steps` are the changes of the variants, and `by` is the one that was asked about.
pub fn show(visit: &Visit, thing: Thing, by: i32, steps: &[i32], replayed: &Replayed) -> Markup {
    let variants = steps.iter().copied().zip(&replayed.variants);
    let mut trials: Vec<_> = variants.chain([(0, &replayed.unchanged)]).collect();
    trials.sort_by_key(|&(step, _)| step);
    let asked = trials.iter().find(|&&(step, _)| step == by).map_or(&replayed.unchanged, |&(_, trial)| trial);
    let mut alike = trials.clone();
    alike.retain(|(_, trial)| {
        trial.impossible == replayed.unchanged.impossible && trial.impossible < replayed.runs
    });
    let chart = |title, of: fn(&Waits) -> Span| {
        let values = alike.iter().map(|(_, trial)| of(&trial.waits).as_seconds());
        let part = |is_wanted: fn(i32) -> bool| {
            alike
                .iter()
                .zip(values.clone())
                .map(|(&(step, _), it)| if is_wanted(step) { it } else { 0.0 })
                .collect()
        };
        let series = vec![
            ("With a change".into(), part(|step| step != 0)),
            ("As it is".into(), part(|step| step == 0)),
        ];
        let labels =
            alike.iter().map(|&(step, _)| if step == 0 { "now".into() } else { format!("{step:+}") });
        parts::card(
            title,
            html! { (Columns { title, unit: Unit::Seconds, labels: labels.collect(), series }) },
        )
    };
    html! {
        section.card #verdict {
            p { (sentence(&thing.change(by), replayed, asked)) }
            small {
                @if replayed.is_cut { "The period has more runs than are replayed. These are its latest " }
                @else { "From " }
                (words::count(replayed.runs)) @if replayed.runs == 1 { " run" } @else { " runs" }
                @if let Some(first) = replayed.first { ", submitted since " (visit.clock.at(first)) }
                "."
            }
        }
        @if alike.len() > 1 {
            div.grid { (chart("Mean wait", |it| it.mean)) (chart("Nine in ten start within", |it| it.p90)) }
        }
        (parts::card("Each replay", html! {
            (table(thing, by, &trials, replayed))
            small {
                "The closer the first row is to the site as it is, the more the others can be trusted. A replay has "
                "today's nodes, all up and equally fast. It knows no priorities, fair share, limits of queues, "
                "labels or reservations. Replays that differ in what cannot run have waits of different "
                "runs, so those are not charted."
            }
        }))
    }
}

fn sentence(change: &str, replayed: &Replayed, after: &Trial) -> String {
    let before = &replayed.unchanged;
    if after.impossible != before.impossible {
        let runs = counted(after.impossible.abs_diff(before.impossible), "run");
        let fate = if after.impossible > before.impossible {
            "could no longer run at all"
        } else {
            "could run that now cannot"
        };
        return format!("With {change}, {runs} {fate}, so the waits cannot be compared.");
    }
    if after.impossible == replayed.runs {
        return format!("With {change}, as on the site as it is, none of the runs could run at all.");
    }
    let (old, new) = (words::span(before.waits.mean), words::span(after.waits.mean));
    let waiting = match old == new {
        true => format!("the mean wait would have stayed at {old}"),
        false if after.waits.mean < before.waits.mean => {
            format!("the mean wait would have fallen from {old} to {new}")
        }
        false => format!("the mean wait would have risen from {old} to {new}"),
    };
    let (old, new) = (words::percent(before.utilisation), words::percent(after.utilisation));
    let used = if old == new { format!("stayed at {old}") } else { format!("gone from {old} to {new}") };
    format!("With {change}, {waiting}, and the use of the cores would have {used}.")
}

fn table(thing: Thing, by: i32, trials: &[(i32, &Trial)], replayed: &Replayed) -> Markup {
    let waits = |waits: Option<Waits>| {
        let cell = |of: fn(Waits) -> Span| waits.map_or("–".into(), |waits| words::span(of(waits)));
        html! {
            td.number { (cell(|it| it.mean)) }
            td.number.wide { (cell(|it| it.median)) }
            td.number { (cell(|it| it.p90)) }
            td.number.wide { (cell(|it| it.longest)) }
        }
    };
    let head = html! {
        th { "Site" } th.number { "Mean wait" } th.number.wide { "Median" } th.number { "9 in 10" }
        th.number.wide { "Longest" } th.number.wide { "Utilisation" } th.number { "Cannot run" }
    };
    let rows = html! {
        tr.faint { td { "What really happened" } (waits(Some(replayed.real))) td.wide {} td {} }
        @for &(step, trial) in trials {
            tr.asked[step == by] {
                td { @if step == 0 { "As it is" } @else { (thing.change(step)) } }
                (waits(replayed.waits_of(trial)))
                td.number.wide { (words::percent(trial.utilisation)) }
                td.number { (words::count(trial.impossible)) }
            }
        }
    };
    parts::table(head, rows)
}
