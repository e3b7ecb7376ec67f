//! The style sheet, the script and the logo, which are part of the binary.

use std::sync::LazyLock;

use axum::http::header;
use axum::routing::get;
use maud::{Markup, html};

use crate::Routes;

macro_rules! joined {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../assets/", $file))),+) };
}

const STYLE: &str = joined!(
    "base.css",
    "controls.css",
    "charts.css",
    "overview.css",
    "jobs.css",
    "apps.css",
    "advice.css",
    "files.css",
    "nodes.css",
    "usage.css"
);
/// The files share one scope. `base.js` has what the others use, and each of those is one block.
const SCRIPT: &str = joined!("base.js", "live.js", "forms.js", "charts.js", "jobs.js", "apps.js", "files.js");
const LOGO: &str = joined!("logo.svg");

/// Is in their addresses, so that a browser may keep them for ever.
static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("{:.12}", blake3::hash([STYLE, SCRIPT, LOGO].concat().as_bytes()).to_hex()));

pub fn routes() -> Routes {
    let serve = |kind: &'static str, text: &'static str| {
        get(async move || {
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], text)
        })
    };
    Routes::new()
        .route("/assets/dandori.css", serve("text/css; charset=utf-8", STYLE))
        .route("/assets/dandori.js", serve("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/dandori.svg", serve("image/svg+xml", LOGO))
}

fn address(ending: &str) -> String {
    format!("/assets/dandori.{ending}?{}", *VERSION)
}

pub fn logo() -> String {
    address("svg")
}

/// The script comes before the page, so that the chosen theme is set before anything is drawn.
pub fn links() -> Markup {
    html! {
        link rel="icon" href=(logo());
        link rel="stylesheet" href=(address("css"));
        script src=(address("js")) {}
    }
}
