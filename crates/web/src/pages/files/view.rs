//! Showing and handing out a file, of the workspace or of a job.

use axum::body::{Body, Bytes, to_bytes};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use dandori_model::Size;
use dandori_model::workspace::{Item, Place, picture_type};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::trouble::{Result, Trouble};
use crate::visit::Visit;
use crate::{parts, words};

const TEXT: Size = Size::kib(256);
const PICTURE: Size = Size::mib(32);

/// The API's own answer, with the headers by which it keeps a download from running here.
pub async fn pass_on(visit: &Visit, route: &str) -> Result {
    let wanted = |name: HeaderName| visit.headers.get(&name).map(|value| (name, value.clone()));
    let headers = [header::RANGE, header::IF_RANGE].into_iter().filter_map(wanted).collect();
    let route = format!("{route}?{}", visit.uri.query().unwrap_or_default());
    visit.api.send(Method::GET, &route, headers, Body::empty()).await
}

/// Up to so many of the first bytes.
pub async fn start_of(visit: &Visit, route: &str, path: &Place, most: Size) -> Result<Bytes> {
    if most == Size::ZERO {
        return Ok(Bytes::new());
    }
    let range = HeaderValue::try_from(format!("bytes=0-{}", most.0 - 1)).map_err(Trouble::internal)?;
    let (route, headers) =
        (super::address(route, path.as_str()), HeaderMap::from_iter([(header::RANGE, range)]));
    let answer = visit.api.send(Method::GET, &route, headers, Body::empty()).await?;
    to_bytes(answer.into_body(), most.as_usize()).await.map_err(Trouble::internal)
}

pub enum Preview {
    Picture,
    Text(String),
    None,
}

impl Preview {
    pub async fn load(visit: &Visit, route: &str, path: &Place, file: &Item) -> Result<Self> {
        if picture_type(path.name()).is_some() {
            return Ok(if file.size <= PICTURE { Self::Picture } else { Self::None });
        }
        let bytes = start_of(visit, route, path, file.size.min(TEXT)).await?;
        Ok(if bytes.contains(&0) { Self::None } else { Self::Text(String::from_utf8_lossy(&bytes).into()) })
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    pub fn show(&self, file: &Item, download: &str) -> Markup {
        let nothing = |title, why: &str| parts::empty(Icon::FILE, title, html! { p { (why) } });
        html! {
            section.card.preview {
                @match self {
                    Self::Picture => { img src=(download) alt=(file.name); }
                    Self::Text(text) if text.is_empty() => (nothing("This file is empty", "It has no text.")),
                    Self::Text(text) => {
                        @if file.size > TEXT {
                            p.notice {
                                "This is the first " (TEXT) " of " (file.size) ". Download it for the rest."
                            }
                        }
                        // A browser drops the first line break.
                        pre tabindex="0" { "\n" (text) }
                    }
                    Self::None => (nothing("No preview", "Download it, and open it in its own program.")),
                }
            }
        }
    }
}

pub fn facts(visit: &Visit, file: &Item) -> Markup {
    html! {
        span title={ (words::count(file.size.0)) " bytes" } { (file.size) }
        " · modified " (visit.clock.at(file.modified))
    }
}

/// The link in a row.
pub fn name_link(address: &str, name: &str, is_folder: bool) -> Markup {
    html! {
        a.entry.folder[is_folder] href=(address) {
            (if is_folder { Icon::FOLDER } else { Icon::FILE }) span { (name) }
        }
    }
}

pub fn download_button(address: &str, name: &str) -> Markup {
    html! {
        a.button.small.quiet href=(address) title="Download" aria-label={ "Download " (name) } {
            (Icon::DOWNLOAD)
        }
    }
}

/// The way from one page of a long list to the others.
pub fn pager(route: &str, path: &Place, is_first: bool, next: Option<&str>) -> Markup {
    html! {
        @if !is_first || next.is_some() {
            nav.actions aria-label="Pages of the list" {
                @if !is_first { a.button href=(super::address(route, path.as_str())) { "First page" } }
                @if let Some(next) = next {
                    a.button href=(words::address(route, &[("path", path.as_str()), ("after", next)])) {
                        "Next page"
                    }
                }
            }
        }
    }
}
