//! Usage over time.

use dandori_model::usage::{UsageReport, UsageSeries};
use maud::{Markup, html};

use super::{TimeUnit, title};
use crate::charts::scale::Window;
use crate::charts::{Columns, Curve, Curves, Stroke, Unit};
use crate::parts;
use crate::visit::Visit;

pub fn of_cores(visit: &Visit, report: &UsageReport) -> Markup {
    let Some(chart) = &report.chart else { return html! {} };
    let mut series: Vec<_> = chart.series.iter().map(|it| (it.name.clone(), it.seconds.clone())).collect();
    series.extend((!chart.others.is_empty()).then(|| ("others".into(), chart.others.clone())));
    let height = |column: usize| series.iter().filter_map(|(_, values)| values.get(column)).sum::<f64>();
    let unit = TimeUnit::fitting((0..chart.starts.len()).map(height).fold(0.0, f64::max));
    series.iter_mut().flat_map(|(_, values)| values).for_each(|value| *value /= unit.seconds);
    let title = format!("Core-{} per {}, by {}", unit.name, chart.grain, title(report.by).to_lowercase());
    let labels = chart.starts.iter().map(|&start| chart.grain.label(start, &visit.clock.zone)).collect();
    parts::card(&title, html! { (Columns { title: &title, unit: Unit::Number, labels, series }) })
}

pub fn of_licenses(visit: &Visit, report: &UsageReport) -> Markup {
    let Some(chart) = &report.chart else { return html! {} };
    let window = Window { from: report.from, to: report.to };
    let ends = || chart.starts.iter().skip(1).chain([&report.to]);
    let steps = |name: &str, colour, stroke, values: &[u64]| {
        let columns = chart.starts.iter().zip(ends()).zip(values);
        let points =
            columns.flat_map(|((&start, &end), &value)| [start, end].map(|at| (at, Some(value as f64))));
        Curve { name: name.into(), colour, stroke, points: points.collect() }
    };
    let card = |UsageSeries { name, peak_seats, seats, .. }: &UsageSeries| {
        let title = format!("{name}: the peak of each {}", chart.grain);
        let curves =
            vec![steps("Taken", 0, Stroke::Area, peak_seats), steps("Seats", 3, Stroke::Dashed, seats)];
        parts::card(
            &title,
            html! { (Curves { title: &title, clock: &visit.clock, window, unit: Unit::Count, curves }) },
        )
    };
    html! { div.grid { @for series in &chart.series { (card(series)) } } }
}
