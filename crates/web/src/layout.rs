//! What is around every page.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::guard::PROOF_HEADER;
use crate::icons::Icon;
use crate::visit::Visit;
use crate::{assets, parts, session, words};

type Link = (&'static str, &'static str, Icon);

const WORK: &[Link] = &[
    ("/", "Overview", Icon::OVERVIEW),
    ("/jobs", "Jobs", Icon::JOBS),
    ("/apps", "Applications", Icon::RUN),
    ("/advice", "Advice", Icon::SLIDERS),
    ("/files", "Files", Icon::FOLDER),
    ("/data", "Data sets", Icon::DATA),
    ("/images", "Environments", Icon::PACKAGE),
    ("/nodes", "Nodes", Icon::NODES),
    ("/network", "Network", Icon::NETWORK),
    ("/power", "Power", Icon::POWER),
    ("/usage", "Usage", Icon::USAGE),
];
const SHARING: &[Link] = &[
    ("/queues", "Queues", Icon::QUEUE),
    ("/projects", "Projects", Icon::PROJECT),
    ("/licenses", "Licences", Icon::LICENSE),
    ("/reservations", "Reservations", Icon::CALENDAR),
    ("/trades", "Trades", Icon::TRADE),
];
const ADMIN: &[Link] = &[
    ("/users", "Users", Icon::USER),
    ("/tokens", "Tokens", Icon::KEY),
    ("/audit", "Audit log", Icon::CLOCK),
];

#[must_use]
pub struct Page<'a> {
    visit: &'a Visit,
    title: String,
    /// The pages above this one, as addresses and titles.
    trail: Vec<(String, String)>,
    lead: Option<Markup>,
    actions: Option<Markup>,
    is_live: bool,
}

impl Visit {
    pub fn page(&self, title: impl Into<String>) -> Page<'_> {
        Page {
            visit: self,
            title: title.into(),
            trail: Vec::new(),
            lead: None,
            actions: None,
            is_live: false,
        }
    }
}

impl Page<'_> {
    pub fn under(mut self, address: impl Into<String>, title: impl Into<String>) -> Self {
        self.trail.push((address.into(), title.into()));
        self
    }

    /// The line beneath the title.
    pub fn lead(self, lead: Markup) -> Self {
        Self { lead: Some(lead), ..self }
    }

    /// The buttons beside the title.
    pub fn actions(self, actions: Markup) -> Self {
        Self { actions: Some(actions), ..self }
    }

    /// The script asks for a live page again every few seconds, and changes what differs. It leaves alone what the
    /// visitor has typed, ticked or opened, and all inside an element with `data-own`.
    pub fn live(self, is_live: bool) -> Self {
        Self { is_live, ..self }
    }

    pub fn show(self, body: Markup) -> Response {
        let Self { visit, title, .. } = &self;
        let news = session::cookie(&visit.headers, session::NEWS)
            .filter(|news| !news.is_empty() && !visit.headers.contains_key(PROOF_HEADER));
        let page = html! {
            a.skip href="#main" { "Skip to the page" }
            (navigation(visit))
            main #main tabindex="-1" data-live[self.is_live] data-proof=(visit.proof) {
                div {
                    @if let Some(trouble) = &visit.visitor.trouble {
                        p.notice.bad role="alert" { (words::sentence(trouble)) }
                    }
                }
                header.heading {
                    div {
                        @if !self.trail.is_empty() {
                            nav.trail aria-label="Breadcrumb" {
                                @for (address, title) in &self.trail { a href=(address) { (title) } }
                            }
                        }
                        h1 { (title) }
                        @if let Some(lead) = &self.lead { div.lead { (lead) } }
                    }
                    div.actions { @if let Some(actions) = &self.actions { (actions) } }
                }
                (body)
            }
            div #news role="status" { @if let Some(news) = &news { p { (news) } } }
        };
        (news.map(|_| session::keep_news("")), document(title, "framed", page)).into_response()
    }
}

/// For a visitor who is not known.
pub fn bare(title: &str, body: Markup) -> Markup {
    document(title, "bare", html! { main #main { (brand()) div.card { h1 { (title) } (body) } } })
}

fn document(title: &str, class: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · dandori" }
                (assets::links())
            }
            body class=(class) { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::logo()) alt="" width="24" height="24"; "dandori" } }
}

fn navigation(visit: &Visit) -> Markup {
    let here = visit.uri.path().split('/').nth(1).unwrap_or_default();
    let link = |address: &str, title: &str, icon: Icon| {
        html! { a href=(address) aria-current=[(address[1..] == *here).then_some("page")] { (icon) span { (title) } } }
    };
    let links =
        |links: &[Link]| html! { @for &(address, title, icon) in links { (link(address, title, icon)) } };
    html! {
        header.side {
            (brand())
            button.quiet #menu type="button" aria-expanded="false" aria-controls="pages" { (Icon::MENU) "Menu" }
            nav #pages aria-label="Pages" {
                (links(WORK))
                h2 { "Sharing" }
                (links(SHARING))
                @if visit.visitor.admin { h2 { "Admin" } (links(ADMIN)) }
                div.foot {
                    (link("/account", &visit.visitor.user, Icon::USER))
                    button #theme type="button" { (Icon::THEME) "Light or dark" }
                    (parts::form(visit, "/logout", html! { button { (Icon::LEAVE) "Log out" } }))
                }
            }
        }
    }
}
