//! Editing a text file. A browser changes line ends as it likes, so the form remembers the file's own.

use dandori_model::Size;
use dandori_model::files::Hash;
use dandori_model::workspace::{Item, Place, UploadQuery};
use maud::html;
use serde::Deserialize;

use super::{forms, page_at, view};
use crate::trouble::{Result, Trouble};
use crate::visit::{Form, Visit};
use crate::{parts, words};

const LARGEST: Size = Size::mib(1);
const MARK: &str = "\u{feff}";

pub fn address(path: &Place) -> String {
    words::address("/files", &[("path", path.as_str()), ("edit", "true")])
}

#[derive(Deserialize)]
pub struct Edited {
    path: Place,
    version: Hash,
    has_mark: bool,
    has_crlf: bool,
    #[serde(default)]
    text: String,
}

fn as_in_file(text: &str, has_mark: bool, has_crlf: bool) -> String {
    let text = text.replace("\r\n", "\n").replace(['\r', '\n'], if has_crlf { "\r\n" } else { "\n" });
    if has_mark { format!("{MARK}{text}") } else { text }
}

pub struct Editable {
    text: String,
    has_mark: bool,
    has_crlf: bool,
}

/// Refuses a file that saving would harm.
pub async fn open(visit: &Visit, path: &Place, file: &Item) -> Result<Editable> {
    let refuse =
        |why: &str| Trouble::refused(format!("this file {why}; download it, and edit it in another program"));
    if file.size > LARGEST {
        return Err(refuse(&format!("is larger than {LARGEST}")));
    }
    let bytes = view::start_of(visit, "workspace/file", path, file.size).await?;
    let whole = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let whole = whole.ok_or_else(|| refuse("is not UTF-8 text"))?;
    let (has_mark, has_crlf) = (whole.starts_with(MARK), whole.contains("\r\n"));
    let text = whole.strip_prefix(MARK).unwrap_or(whole);
    if as_in_file(text, has_mark, has_crlf) != whole {
        return Err(refuse("has line ends of several kinds, which saving here would change"));
    }
    Ok(Editable { text: text.into(), has_mark, has_crlf })
}

pub async fn show(visit: &Visit, path: &Place, file: &Item) -> Result {
    let Editable { text, has_mark, has_crlf } = open(visit, path, file).await?;
    let fields = html! {
        input type="hidden" name="path" value=(path);
        input type="hidden" name="version" value=[file.version];
        input type="hidden" name="has_mark" value=(has_mark);
        input type="hidden" name="has_crlf" value=(has_crlf);
        // A browser drops the first line break.
        textarea #editor name="text" aria-label="Contents" wrap="off" spellcheck="false" autofocus {
            "\n" (text)
        }
        div.actions {
            button.primary { "Save" }
            a.button href=(super::address("/files", path.as_str())) { "Cancel" }
            small { "UTF-8" @if has_mark { " with BOM" } " · " (if has_crlf { "CRLF" } else { "LF" }) }
        }
    };
    let body = html! { section.card { (parts::form(visit, "/files/save", fields)) } };
    Ok(page_at(visit, path).lead(view::facts(visit, file)).show(body))
}

pub async fn save(visit: Visit, Form(edited): Form<Edited>) -> Result {
    let query = UploadQuery { path: edited.path, version: Some(edited.version), ..UploadQuery::default() };
    forms::store(&visit, &query, as_in_file(&edited.text, edited.has_mark, edited.has_crlf)).await?;
    Ok(visit.done(&super::address("/files", query.path.as_str()), &format!("Saved {}.", query.path.name())))
}
