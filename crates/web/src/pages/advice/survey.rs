//! The survey's form.

use axum::http::Method;
use dandori_model::advice::{Answers, QUESTIONS};
use maud::html;

use crate::parts;
use crate::trouble::Result;
use crate::visit::{Form, Visit, typed};

const FORGET: &str = "forget";

pub async fn show(visit: Visit) -> Result {
    let Answers(given) = visit.api.get("survey/answers").await?;
    let fields = html! {
        @for (number, question) in (1_u32..).zip(&QUESTIONS) {
            fieldset.field.question {
                legend { (number) ". " (question.text) }
                div {
                    @for (level, label) in question.choices() {
                        label.tick {
                            input type="radio" name=(question.item) value=(level) checked[given.get(question.item) == Some(&level)];
                            (label)
                        }
                    }
                }
            }
        }
        div.actions {
            button.primary { "Save my answers" }
            @if !given.is_empty() { button.danger name=(FORGET) value="true" { "Delete my answers" } }
        }
    };
    let lead = html! { "Think of your usual job, and skip what you do not know. Admins see the answers without names." };
    let body = html! { section.card { (parts::form(&visit, "/advice/survey", fields)) } };
    Ok(visit.page("Survey").under("/advice", "Advice").lead(lead).show(body))
}

pub async fn save(visit: Visit, Form(pairs): Form<Vec<(String, String)>>) -> Result {
    if pairs.iter().any(|(name, _)| name == FORGET) {
        visit.api.delete::<u64>("survey/answers").await?;
        return Ok(visit.done("/advice/survey", "Your answers are deleted."));
    }
    let mut answers = Answers::default();
    for (item, level) in pairs.iter().filter(|(name, _)| name != "proof") {
        answers.0.extend(typed::<u8>(item, level)?.map(|level| (item.clone(), level)));
    }
    visit.api.call::<()>(Method::PUT, "survey/answers", &answers).await?;
    Ok(visit.done("/advice", "Thank you. Your answers are saved."))
}
