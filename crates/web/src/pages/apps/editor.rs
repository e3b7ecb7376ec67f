//! Writing an application file in the browser.

use axum::http::Method;
use dandori_model::apps::{self, AppFile, AppOrigin, AppRemoval, Application};
use maud::{Markup, html};
use serde::Deserialize;

use super::{address, fetch, may_edit};
use crate::trouble::Result;
use crate::visit::{Form, Path, Visit};
use crate::{parts, words};

const TEMPLATE: &str = include_str!("template.toml");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Edited {
    name: String,
    text: String,
    everyone: bool,
    /// It is stored already.
    replaces: bool,
}

pub async fn new(visit: Visit) -> Result {
    let page = visit.page("New application").under("/apps", "Applications");
    Ok(page.show(editor(&visit, &Edited { text: TEMPLATE.into(), ..Edited::default() })))
}

/// What the visitor may not change is the start of a copy.
pub async fn edit(visit: Visit, Path(name): Path<String>) -> Result {
    let detail = fetch(&visit, &name).await?;
    let (app, replaces) = (&detail.app, may_edit(&visit, &detail.app));
    let edited = Edited {
        name: if replaces { name.clone() } else { format!("my-{name}") },
        text: detail.text.clone(),
        everyone: replaces && app.origin == AppOrigin::Everyone,
        replaces,
    };
    let page = visit.page(if replaces { "Edit" } else { "Make a copy" });
    let page = page.under("/apps", "Applications").under(format!("/{}", address(&name)), &app.title);
    Ok(page.show(html! {
        @if let Some(mistake) = &app.mistake { p.notice.bad { (words::sentence(&mistake.to_string())) } }
        (editor(&visit, &edited))
    }))
}

pub async fn save(visit: Visit, Form(edited): Form<Edited>) -> Result {
    let name = edited.name.trim();
    apps::check_name(name)?;
    let text = edited.text.replace("\r\n", "\n");
    let file = AppFile { text, everyone: edited.everyone, only_new: !edited.replaces };
    let app: Application = visit.api.call(Method::PUT, &address(name), &file).await?;
    Ok(visit.done(&format!("/{}", address(name)), &format!("Saved {}.", app.title)))
}

pub async fn remove(visit: Visit, Path(name): Path<String>, Form(edited): Form<Edited>) -> Result {
    visit
        .api
        .delete::<()>(&words::address(&address(&name), &AppRemoval { everyone: edited.everyone }))
        .await?;
    Ok(visit.done("/apps", &format!("Removed {name}.")))
}

fn editor(visit: &Visit, edited: &Edited) -> Markup {
    let Edited { name, text, everyone, replaces } = edited;
    let fields = html! {
        @if *replaces {
            input type="hidden" name="name" value=(name);
            input type="hidden" name="replaces" value="true";
            input type="hidden" name="everyone" value=(everyone);
        } @else {
            (parts::text_field("name", "Name", "For its address, and for dandori submit --app NAME.", name))
        }
        (parts::field("app-file", "File", "", html! {
            div.numbered {
                pre aria-hidden="true" {}
                textarea #app-file name="text" rows="26" wrap="off" spellcheck="false" { "\n" (text) }
            }
        }))
        @if visit.visitor.admin && !replaces { (parts::tick("everyone", "Share it with everyone", false)) }
        div.actions {
            button.primary { "Save" }
            @if *replaces {
                button.danger formaction={ "/" (address(name)) "/remove" }
                    data-confirm={ "Remove " (name) "? Its jobs stay." } { "Remove" }
            }
            small { @if *everyone { "Everyone sees it." } @else if *replaces { "Only you see it." } }
        }
    };
    html! { div.split { section.card { (parts::form(visit, "/apps/new", fields)) } (guide()) } }
}

fn guide() -> Markup {
    let entries = [
        (
            "command",
            "The program and its arguments. {name} is a field's value. An inner list is left out \
          when a field in it is empty.",
        ),
        (
            "script, arguments",
            "In place of a command. The script gets the values as \"$1\", \"$2\" and so on.",
        ),
        ("collect", "The files to keep when the job ends, like [\"out/*.csv\"]."),
        (
            "array",
            "A task for each index, like \"1-{count}\". Each finds its own in the variable DANDORI_TASK.",
        ),
        (
            "[fields.NAME]",
            "type, label, help, default and optional. Text has without, numbers have min and max, a choice has \
          choices, and a switch has on and off.",
        ),
        ("type", "text, long_text, integer, number, choice, switch, file, files or folder."),
        (
            "[resources]",
            "cpus, memory, time, gpus, nodes, queue, labels and licenses. Each may hold a {field}, \
          and a choice may have resources of its own.",
        ),
        ("[env]", "Variables for the job."),
    ];
    parts::card(
        "What a file can say",
        html! {
            dl.guide { @for (key, meaning) in entries { dt { code { (key) } } dd { (meaning) } } }
        },
    )
}
