//! Reads the fields that a browser sends, in a form or in an address.

use dandori_model::apps::{AppField, FieldKind, FieldValue, Filling, Overrides, Values};

use crate::pages::advice::sliders;
use crate::trouble::Result;
use crate::visit::typed;

pub type Pairs = Vec<(String, String)>;

/// The name and id of a field's control, which no other control has.
pub fn control(field: &AppField) -> String {
    format!("f-{}", field.name)
}

pub fn first<'a>(pairs: &'a Pairs, name: &str) -> &'a str {
    pairs.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
}

fn all(pairs: &Pairs, name: &str) -> Vec<String> {
    pairs.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
}

/// A browser sends nothing for a switch that is off, so here no field is left to its default.
pub fn values(fields: &[AppField], pairs: &Pairs) -> Values {
    fields.iter().map(|field| (field.name.clone(), FieldValue::Many(all(pairs, &control(field))))).collect()
}

/// Only those that the address names. Of several for a field that takes one, the first.
pub fn presets(fields: &[AppField], query: &Pairs) -> Values {
    let preset = |field: &AppField| {
        let mut texts = all(query, &field.name);
        texts.truncate(if field.kind == FieldKind::Files { usize::MAX } else { 1 });
        (!texts.is_empty()).then(|| (field.name.clone(), FieldValue::Many(texts)))
    };
    fields.iter().filter_map(preset).collect()
}

pub fn is_untouched(fields: &[AppField], filling: &Filling) -> bool {
    let is_default = |field: &AppField| {
        let (value, default) =
            (filling.values.get(&field.name), field.default.as_deref().unwrap_or_default());
        value.map(|value| value.texts().concat()).is_none_or(|text| {
            text == default || (text.is_empty() && field.kind == FieldKind::Switch && default == "false")
        })
    };
    Overrides { prefer: None, ..filling.overrides.clone() } == Overrides::default()
        && fields.iter().all(is_default)
}

pub fn overrides(pairs: &Pairs) -> Result<Overrides> {
    Ok(Overrides {
        name: typed("Job name", first(pairs, "name"))?,
        cpus: typed("Cores", first(pairs, "cpus"))?,
        memory: typed("Memory", first(pairs, "memory"))?,
        time: typed("Time limit", first(pairs, "time"))?,
        gpus: typed("GPUs", first(pairs, "gpus"))?,
        queue: typed("Queue", first(pairs, "queue"))?,
        project: typed("Project", first(pairs, "project"))?,
        prefer: sliders::read(pairs)?,
    })
}

/// One showing of a form makes one job for each way in which it is filled in.
pub fn filling(fields: &[AppField], pairs: &Pairs) -> Result<Filling> {
    let key = Some(first(pairs, "showing")).filter(|showing| !showing.is_empty()).map(|_| {
        let sent: Vec<_> = pairs.iter().filter(|(name, _)| name != "proof").collect();
        blake3::hash(format!("{sent:?}").as_bytes()).to_string()
    });
    Ok(Filling { values: values(fields, pairs), overrides: overrides(pairs)?, key })
}
