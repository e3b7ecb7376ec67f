//! Charts. Their marks stretch with the page and their words are ordinary text, so they can be read at any width and
//! take the colours of the theme.

mod columns;
mod curves;
pub mod scale;

pub use columns::Columns;
pub use curves::{Curve, Curves, Stroke};
use maud::{Markup, html};
use scale::Scale;
pub use scale::Unit;

/// How many series have a colour of their own. The classes are `series-0` and up.
pub const COLOURS: usize = 8;

/// A label on the level axis, at a part of the width.
pub struct Tick {
    pub at: f64,
    pub label: String,
}

pub fn place(part: f64) -> String {
    format!("{:.2}%", 100.0 * part)
}

pub fn ticks(ticks: &[Tick]) -> Markup {
    html! { div.ticks aria-hidden="true" { @for tick in ticks { span style={ "left:" (place(tick.at)) } { (tick.label) } } } }
}

/// `keys` are the class and name of each series. In `marks`, an element with `data-tip` tells that on hovering, and
/// when the arrow keys reach it.
fn frame(title: &str, scale: &Scale, along: &[Tick], keys: &[(String, &str)], marks: Markup) -> Markup {
    html! {
        figure.chart {
            div.plot tabindex="0" role="group" aria-label=(title) {
                @for (value, label) in scale.levels() {
                    div.level style={ "bottom:" (place(scale.part(value))) } aria-hidden="true" { span { (label) } }
                }
                (marks)
            }
            (ticks(along))
            figcaption { @for (class, name) in keys { span { i class=(class) {} (name) } } }
        }
    }
}
