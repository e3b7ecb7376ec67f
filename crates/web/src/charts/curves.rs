//! Amounts over time.

use dandori_model::{Moment, Span};
use maud::{Markup, Render, html};

use super::scale::{Scale, Window};
use super::{COLOURS, Unit, frame, place};
use crate::words::Clock;

/// How many places along the chart have a tip.
const TIPS: u32 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stroke {
    Line,
    Area,
    /// For what has yet to happen, and for limits.
    Dashed,
}

pub struct Curve {
    pub name: String,
    pub colour: usize,
    pub stroke: Stroke,
    /// In order of time. `None` breaks the curve.
    pub points: Vec<(Moment, Option<f64>)>,
}

pub struct Curves<'a> {
    /// For those who cannot see it.
    pub title: &'a str,
    pub clock: &'a Clock,
    pub window: Window,
    pub unit: Unit,
    pub curves: Vec<Curve>,
}

impl Curve {
    fn class(&self) -> String {
        format!(
            "series-{}{}",
            self.colour % COLOURS,
            if self.stroke == Stroke::Dashed { " dashed" } else { "" }
        )
    }

    /// That of the nearest point, unless the curve is not drawn there.
    fn value_at(&self, moment: Moment) -> Option<f64> {
        let next = self.points.partition_point(|&(time, _)| time < moment);
        let (before, after) = (self.points.get(next.checked_sub(1)?)?, self.points.get(next)?);
        if moment - before.0 < after.0 - moment { before.1 } else { after.1 }
    }
}

impl Curves<'_> {
    fn draw(&self, curve: &Curve, scale: &Scale) -> Markup {
        let (mut line, mut area) = (String::new(), String::new());
        for stretch in curve.points.split(|(_, value)| value.is_none()) {
            let x = |moment| 1000.0 * self.window.part(moment);
            let corner = |&(moment, value): &(Moment, Option<f64>)| {
                format!("{:.1},{:.1}", x(moment), 1000.0 * (1.0 - scale.part(value.unwrap_or_default())))
            };
            let Some((first, last)) = stretch.first().zip(stretch.last()) else { continue };
            let corners = stretch.iter().map(corner).collect::<Vec<_>>().join(" ");
            // The last step makes a dot of a lone point.
            line += &format!("M{corners}h0");
            area += &format!("M{:.1},1000 {corners} {:.1},1000z", x(first.0), x(last.0));
        }
        html! {
            g class=(curve.class()) {
                @if curve.stroke == Stroke::Area { path.area d=(area) {} }
                path.line d=(line) {}
            }
        }
    }

    fn tip(&self, place: u32) -> Option<String> {
        let length = self.window.to - self.window.from;
        let moment = self.window.from + length.times((f64::from(place) + 0.5) / f64::from(TIPS));
        let line =
            |curve: &Curve| Some(format!("\n{}: {}", curve.name, self.unit.write(curve.value_at(moment)?)));
        let lines: String = self.curves.iter().filter_map(line).collect();
        let time = match length < Span::seconds(3600) {
            true => self.clock.local(moment).strftime("%H:%M:%S").to_string(),
            false => self.clock.short(moment),
        };
        (!lines.is_empty()).then(|| time + &lines)
    }
}

impl Render for Curves<'_> {
    fn render(&self) -> Markup {
        let scale = Scale::new(
            self.unit,
            self.curves.iter().flat_map(|curve| &curve.points).filter_map(|point| point.1),
        );
        let keys: Vec<_> = self.curves.iter().map(|curve| (curve.class(), &*curve.name)).collect();
        let now = self.window.part(self.clock.now);
        let marks = html! {
            svg viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true" {
                @for curve in &self.curves { (self.draw(curve, &scale)) }
            }
            @if now > 0.01 && now < 0.97 { div.now style={ "left:" (place(now)) } { span { "now" } } }
            div.stacks { @for place in 0..TIPS { div data-tip=[self.tip(place)] {} } }
        };
        frame(self.title, &scale, &self.window.ticks(self.clock), &keys, marks)
    }
}
