//! The applications that can take some files of the workspace.

use dandori_model::apps::{Application, FieldKind};
use dandori_model::counted;
use dandori_model::workspace::{ListQuery, Listing};
use maud::html;

use super::{card, fetch};
use crate::trouble::Result;
use crate::visit::Visit;

pub async fn show(visit: &Visit, apps: &[Application], paths: &[String]) -> Result {
    let (what, kind) = match paths {
        [path] => (path.clone(), kind_of(visit, path).await?),
        _ => (counted(paths.len() as u64, "item"), FieldKind::Files),
    };
    let mut cards = Vec::new();
    for app in apps.iter().filter(|app| app.mistake.is_none()) {
        let fields = fetch(visit, &app.name).await?.fields;
        if let Some(field) = fields.iter().find(|field| [kind, FieldKind::Files].contains(&field.kind)) {
            let values: Vec<_> = paths.iter().map(|path| (field.name.as_str(), path.as_str())).collect();
            cards.push(card(app, &values));
        }
    }
    let lead = if cards.is_empty() { "No application takes " } else { "Choose the application for " };
    let page = visit.page("Use in a job").under("/apps", "Applications").lead(html! { (lead) (what) "." });
    Ok(page.show(html! { div.apps { @for card in cards { (card) } } }))
}

async fn kind_of(visit: &Visit, path: &str) -> Result<FieldKind> {
    let query = ListQuery { path: path.parse()?, limit: Some(1), ..ListQuery::default() };
    let listing: Listing = visit.api.ask("workspace", &query).await?;
    Ok(if listing.item.is_folder { FieldKind::Folder } else { FieldKind::File })
}
