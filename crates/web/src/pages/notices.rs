//! The card of the account page on which a visitor chooses who is told when their jobs end.

use axum::http::Method;
use axum::routing::post;
use dandori_model::counted;
use dandori_model::notices::{Notify, NotifyOn, NotifyStatus, NotifyTest, Tested};
use maud::{Markup, html};
use serde::Deserialize;

use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit};
use crate::{Routes, parts, words};

const WHEN: [(NotifyOn, &str); 3] = [
    (NotifyOn::End, "When a job ends"),
    (NotifyOn::Failure, "Only when a job fails"),
    (NotifyOn::Never, "Never"),
];

pub fn routes() -> Routes {
    Routes::new().route("/account/notices", post(save)).route("/account/notices/test", post(test))
}

pub async fn of_visitor(visit: &Visit) -> Result<Markup> {
    let status: NotifyStatus = visit.api.get("notify").await?;
    let is_possible = status.has_mail || !status.allow_webhooks.is_empty();
    let to = html! { textarea #notify-to name="to" rows="2" spellcheck="false" { (status.to.join("\n")) } };
    let on = html! {
        select #notify-on name="on" {
            @for (on, label) in WHEN { option value=(on) selected[on == status.on] { (label) } }
        }
    };
    let fields = html! {
        (parts::field("notify-to", "E-mail addresses and webhooks", &what_is_allowed(&status), to))
        (parts::field("notify-on", "When", "An array makes one notice, and many make a digest.", on))
        div.actions {
            button.primary { "Save" }
            button formaction="/account/notices/test" { "Save and send a test" }
        }
    };
    let body = html! {
        @for it in &status.undelivered {
            @if let Some(trouble) = &it.trouble {
                p.notice.warn {
                    "Cannot deliver " (counted(it.notices, "notice")) " to " (it.to) ": " (trouble) "."
                }
            }
        }
        @if is_possible || !status.to.is_empty() {
            (parts::form(visit, "/account/notices", fields))
        } @else {
            p.faint {
                "You could get an e-mail or a chat message when a job ends. An admin must first add "
                code { "[mail]" } ", or " code { "allow_webhooks" } " under " code { "[notify]" }
                ", to the server's settings."
            }
        }
    };
    Ok(parts::card("Notices of your jobs", body))
}

fn what_is_allowed(status: &NotifyStatus) -> String {
    let mail = match &status.mail_domains[..] {
        _ if !status.has_mail => "This site sends no mail.".into(),
        [] => "Any e-mail address will do.".into(),
        domains => format!("E-mail addresses must be at {}.", domains.join(" or ")),
    };
    match &status.allow_webhooks[..] {
        [] => format!("One on each line. {mail}"),
        bases => format!("One on each line. {mail} Webhooks must lie under {}", bases.join(" or ")),
    }
}

#[derive(Deserialize)]
struct Choice {
    to: String,
    on: NotifyOn,
}

async fn store(visit: &Visit, choice: Choice) -> Result<NotifyStatus> {
    let to = choice.to.split_whitespace().map(|word| word.trim_end_matches([',', ';']));
    let to = to.filter(|word| !word.is_empty()).map(String::from).collect();
    visit.api.call(Method::PUT, "notify", &Notify { to, on: Some(choice.on) }).await
}

async fn save(visit: Visit, Form(choice): Form<Choice>) -> Result {
    let status = store(&visit, choice).await?;
    let is_off = status.to.is_empty() || status.on == NotifyOn::Never;
    let news = if is_off { "Nobody is told of your jobs." } else { "Saved. It holds for running jobs too." };
    Ok(visit.done("/account", news))
}

async fn test(visit: Visit, Form(choice): Form<Choice>) -> Result {
    store(&visit, choice).await?;
    let results: Vec<Tested> = visit.api.post("notify/test", &NotifyTest::default()).await?;
    let failure =
        |it: &Tested| Some(words::sentence(&format!("cannot tell {}: {}", it.to, it.trouble.as_ref()?)));
    match results.iter().filter_map(failure).collect::<Vec<_>>().join("\n") {
        failures if failures.is_empty() => Ok(visit.done("/account", "Saved, and a test was sent.")),
        failures => Err(Trouble::refused(failures)),
    }
}
