//! Amounts side by side, each stacked from its parts.

use maud::{Markup, Render, html};

use super::scale::Scale;
use super::{COLOURS, Tick, Unit, frame, place};

const MOST_LABELS: usize = 6;

pub struct Columns<'a> {
    /// For those who cannot see it.
    pub title: &'a str,
    pub unit: Unit,
    /// One for each column.
    pub labels: Vec<String>,
    /// Each has a name, and a value for each column.
    pub series: Vec<(String, Vec<f64>)>,
}

impl Columns<'_> {
    /// With the place and name of each series that has any.
    fn parts(&self, column: usize) -> impl Iterator<Item = (usize, &str, f64)> {
        let all = self.series.iter().enumerate();
        all.filter_map(move |(place, (name, values))| Some((place, &**name, *values.get(column)?)))
            .filter(|part| part.2 > 0.0)
    }
}

impl Render for Columns<'_> {
    fn render(&self) -> Markup {
        let count = self.labels.len();
        let scale =
            Scale::new(self.unit, (0..count).map(|column| self.parts(column).map(|part| part.2).sum()));
        let class = |place: usize| format!("series-{}", place % COLOURS);
        let keys: Vec<_> =
            self.series.iter().enumerate().map(|(place, (name, _))| (class(place), &**name)).collect();
        let labelled = self.labels.iter().enumerate().step_by(count.div_ceil(MOST_LABELS).max(1));
        let ticks: Vec<_> = labelled
            .map(|(column, label)| Tick { at: (column as f64 + 0.5) / count as f64, label: label.clone() })
            .collect();
        let tip = |column, label: &String| {
            let lines =
                self.parts(column).map(|(_, name, value)| format!("\n{name}: {}", self.unit.write(value)));
            label.clone() + &lines.collect::<String>()
        };
        let marks = html! {
            div.stacks {
                @for (column, label) in self.labels.iter().enumerate() {
                    div data-tip=(tip(column, label)) {
                        @for (series, _, value) in self.parts(column) {
                            i class=(class(series)) style={ "height:" (place(scale.part(value))) } {}
                        }
                    }
                }
            }
        };
        frame(self.title, &scale, &ticks, &keys, marks)
    }
}
