//! One field of a definition: its control, and its value as text and as the API takes it.

use dandori_model::{Labels, Moment, Span};
use jiff::civil::DateTime;
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::parts;
use crate::trouble::{Result, Trouble};
use crate::visit::typed;
use crate::words::{Clock, plain_lines};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Names,
    Labels,
    Count,
    Signed,
    Span,
    Time,
    Command,
    Tick,
}

/// Its name in the API, its shape, its label and its hint.
pub struct Field(pub &'static str, pub Shape, pub &'static str, pub &'static str);

impl Field {
    pub fn control(&self) -> Markup {
        let &Self(key, shape, label, hint) = self;
        let control = match shape {
            Shape::Tick => return html! { div.field { (parts::tick(key, label, false)) small { (hint) } } },
            Shape::Names | Shape::Span => return parts::text_field(key, label, hint, ""),
            Shape::Labels | Shape::Command => html! { textarea name=(key) rows="2" spellcheck="false" {} },
            Shape::Count => html! { input name=(key) type="number" min="0"; },
            Shape::Signed => html! { input name=(key) type="number"; },
            Shape::Time => html! { input name=(key) type="datetime-local"; },
        };
        html! { label.field { span { (label) } (control) @if !hint.is_empty() { small { (hint) } } } }
    }

    /// As its control holds it, and so as a browser sends it back if it is left alone.
    pub fn text(&self, value: &Value, clock: &Clock) -> String {
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match (self.1, value) {
            (Shape::Span, Value::Number(seconds)) => {
                Span::from_seconds(seconds.as_f64().unwrap_or(0.0)).to_string()
            }
            (Shape::Time, Value::String(moment)) => {
                let local = |moment| clock.local(moment).strftime("%Y-%m-%dT%H:%M").to_string();
                moment.parse().map(local).unwrap_or_default()
            }
            (_, Value::Array(names)) => names.iter().map(word).collect::<Vec<_>>().join(", "),
            (_, Value::Object(labels)) => labels
                .iter()
                .map(|(key, value)| format!("{key}={}", word(value)))
                .collect::<Vec<_>>()
                .join("\n"),
            (_, Value::String(text)) => plain_lines(text),
            (_, Value::Null | Value::Bool(false)) => String::new(),
            (_, other) => other.to_string(),
        }
    }

    /// An empty field is null, which is the default, or an empty list. `was` is the text that it had.
    pub fn value(&self, text: &str, was: &str, clock: &Clock) -> Result<Value> {
        let &Self(_, shape, label, _) = self;
        let refuse = |advice: &str| Trouble::refused(format!("{label}: {advice}"));
        let no_number = |_| refuse("give a whole number, or leave it empty");
        Ok(match shape {
            Shape::Names => text.split([',', ' ']).filter(|name| !name.is_empty()).collect(),
            Shape::Labels => {
                json!(labels(text, was).ok_or_else(|| refuse("write one KEY=VALUE on each line"))?)
            }
            Shape::Count => json!(typed::<u32>(label, text).map_err(no_number)?),
            Shape::Signed => json!(typed::<i32>(label, text).map_err(no_number)?),
            Shape::Span => json!(typed::<Span>(label, text)?),
            Shape::Time => {
                let moment = typed::<DateTime>(label, text)?.map(|local| clock.zone.to_timestamp(local));
                json!(moment.transpose().map_err(|_| refuse("give a date and a time"))?.map(Moment::from))
            }
            Shape::Command => json!(Some(text.trim()).filter(|command| !command.is_empty())),
            Shape::Tick => json!(!text.is_empty()),
        })
    }
}

/// A line that was there before keeps its spaces.
fn labels(text: &str, was: &str) -> Option<Labels> {
    let label = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let value = if was.lines().any(|old| old == line) { value } else { value.trim() };
        Some((key.trim().into(), value.into()))
    };
    text.lines().filter(|line| !line.trim().is_empty()).map(label).collect()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use proptest::collection::{btree_map, btree_set};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_is_read_as_it_was_shown(
            labels in btree_map("[a-z]{1,4}", "[a-z ,=é]{1,6}", 0..4),
            names in btree_set("[a-z@.]{1,4}", 0..4),
            seconds in 1..10_000_000_i64,
        ) {
            let clock = Clock { now: Moment::default(), zone: TimeZone::posix("NPT-5:45").unwrap() };
            for (shape, value) in [
                (Shape::Labels, json!(labels)),
                (Shape::Names, json!(names)),
                (Shape::Span, json!(seconds)),
                (Shape::Signed, json!(-seconds)),
                (Shape::Time, json!(Moment::default() + Span::seconds(60 * seconds))),
            ] {
                let field = Field("", shape, "", "");
                let text = field.text(&value, &clock);
                prop_assert_eq!(field.value(&text, &text, &clock).unwrap(), value);
            }
        }
    }
}
