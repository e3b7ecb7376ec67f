//! The weights of patterns, as controls of a form.

use dandori_model::advice::{Aim, JobPattern, Preferred};
use maud::{Markup, html};

use crate::parts;
use crate::trouble::Result;
use crate::visit::typed;

/// Begins the name of a slider.
const PREFIX: &str = "prefer.";
pub const AIM: &str = "choose.option";
const MOST: f64 = 5.0;

pub fn show(patterns: &[JobPattern], preferred: Option<&Preferred>) -> Markup {
    html! {
        div.sliders {
            @for (place, JobPattern { name, about, .. }) in patterns.iter().enumerate() {
                @let weight = preferred.map_or(0.0, |it| it.weights.weight_of(place, name));
                label.field {
                    span { (name) }
                    input type="range" name={ (PREFIX) (name) } min="0" max=(weight.max(MOST)) value=(weight);
                    small { (about) }
                }
            }
        }
    }
}

pub fn title(aim: Aim) -> String {
    let (first, rest) = aim.as_str().split_at(1);
    first.to_uppercase() + rest
}

pub fn aim(preferred: Option<&Preferred>) -> Markup {
    let chosen = preferred.map_or(Aim::usual(), |it| it.aim);
    let menu = html! {
        select id=(AIM) name=(AIM) {
            @for &aim in Aim::ALL { option value=(aim) selected[aim == chosen] { (title(aim)) } }
        }
    };
    parts::field(AIM, "Option to take", "", menu)
}

/// Nothing, if every slider is at zero.
pub fn read(pairs: &[(String, String)]) -> Result<Option<Preferred>> {
    let moved = pairs.iter().filter(|(_, weight)| weight.parse() != Ok(0.0_f64));
    let weights = moved.filter_map(|(name, weight)| Some(format!("{}={weight}", name.strip_prefix(PREFIX)?)));
    let aim = pairs.iter().find(|(name, _)| name == AIM).map_or("", |(_, aim)| aim);
    let aim = typed("Option to take", aim)?.unwrap_or(Aim::usual());
    let weights = typed("Kind of job", &Vec::from_iter(weights).join(","))?;
    Ok(weights.map(|weights| Preferred { weights, aim, without_gpus: false }))
}
