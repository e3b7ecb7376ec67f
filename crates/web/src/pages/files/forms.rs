//! Making, renaming and deleting, and what else is done with the selected files.

use axum::body::Body;
use axum::http::{HeaderMap, Method};
use dandori_model::counted;
use dandori_model::workspace::{FromTo, Item, OnePath, Paths, Place, UploadQuery};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{address, editor};
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit};
use crate::{parts, words};

pub fn new_dialogs(visit: &Visit, folder: &Place) -> Markup {
    let fields = html! {
        input type="hidden" name="folder" value=(folder); (parts::text_field("name", "Name", "", ""))
    };
    html! {
        (parts::dialog(visit, "new-folder", "New folder", "/files/folder", "Make the folder", fields.clone()))
        (parts::dialog(visit, "new-file", "New text file", "/files/new", "Make and edit", fields))
    }
}

#[derive(Deserialize)]
pub struct New {
    folder: Place,
    name: String,
}

impl New {
    fn path(&self) -> Result<Place> {
        let path = Some(self.folder.join(self.name.trim())?).filter(|path| *path != self.folder);
        path.ok_or_else(|| Trouble::refused("type a name for it"))
    }
}

pub async fn make_folder(visit: Visit, Form(new): Form<New>) -> Result {
    visit.api.post::<Item>("workspace/folders", &OnePath { path: new.path()? }).await?;
    Ok(visit.done(&address("/files", new.folder.as_str()), ""))
}

pub async fn make_file(visit: Visit, Form(new): Form<New>) -> Result {
    let query = UploadQuery { path: new.path()?, is_new: true, ..UploadQuery::default() };
    store(&visit, &query, String::new()).await?;
    Ok(visit.done(&editor::address(&query.path), ""))
}

pub async fn store(visit: &Visit, query: &UploadQuery, text: String) -> Result<()> {
    let route = words::address("workspace/file", query);
    visit.api.send(Method::PUT, &route, HeaderMap::new(), Body::from(text)).await.map(drop)
}

pub fn move_dialog(visit: &Visit) -> Markup {
    let hint = "Put a folder in front, as in old/a.csv, to move it there.";
    let fields = html! { input type="hidden" name="from"; (parts::text_field("to", "New path", hint, "")) };
    parts::dialog(visit, "move", "Rename or move", "/files/move", "Rename", fields)
}

/// What that dialog is filled with.
pub fn moving(path: &str) -> String {
    json!({ "from": path, "to": path }).to_string()
}

pub async fn rename(visit: Visit, Form(wish): Form<FromTo>) -> Result {
    let OnePath { path } = visit.api.post("workspace/moves", &wish).await?;
    Ok(visit.done(&address("/files", wish.from.parent().as_str()), &format!("It is now {path}.")))
}

/// The body has the fields `path`, and buttons that give the `verb`.
pub fn chosen(visit: &Visit, folder: &Place, body: Markup) -> Markup {
    parts::form(visit, "/files/chosen", html! { input type="hidden" name="folder" value=(folder); (body) })
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Run,
    Zip,
    Delete,
}

#[derive(Deserialize)]
pub struct Chosen {
    folder: Place,
    #[serde(default)]
    path: Vec<String>,
    verb: Verb,
}

pub async fn use_chosen(visit: Visit, Form(Chosen { folder, path: paths, verb }): Form<Chosen>) -> Result {
    /// Proxies take no longer one.
    const ADDRESS_BYTES: usize = 8000;

    if paths.is_empty() {
        return Err(Trouble::refused("first tick the files that you mean"));
    }
    let go_to =
        |route, key| match words::address(route, &paths.iter().map(|it| (key, it)).collect::<Vec<_>>()) {
            address if address.len() <= ADDRESS_BYTES => Ok(visit.done(&address, "")),
            _ => Err(Trouble::refused("too many are selected; choose the folder that holds them")),
        };
    match verb {
        Verb::Run => go_to("/apps", "path"),
        Verb::Zip => go_to("/files/archive", "path"),
        Verb::Delete => {
            let removed: Vec<Item> = visit.api.post("workspace/removals", &Paths { paths }).await?;
            let what = if let [only] = &removed[..] {
                only.name.clone()
            } else {
                counted(removed.len() as u64, "item")
            };
            Ok(visit.done(&address("/files", folder.as_str()), &format!("Deleted {what}.")))
        }
    }
}
