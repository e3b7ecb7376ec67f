//! Line drawings on a square of 20.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub struct Icon(&'static str);

impl Icon {
    pub const OVERVIEW: Self = Self("M3 5h8M7 10h10M3 15h6M13 15h2");
    pub const JOBS: Self = Self("M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5");
    pub const RUN: Self = Self("M6 4l10 6-10 6z");
    pub const SLIDERS: Self = Self("M3 5h14M3 10h14M3 15h14M7 3v4M13 8v4M9 13v4");
    pub const FOLDER: Self = Self("M3 5h5l2 2h7v9H3z");
    pub const FILE: Self = Self("M5 3h6l4 4v10H5zM11 3v4h4");
    pub const NODES: Self = Self("M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.5M6 13.5h.5");
    pub const DATA: Self = Self("M4 5c0-3 12-3 12 0v10c0 3-12 3-12 0zM4 5c0 3 12 3 12 0M4 10c0 3 12 3 12 0");
    pub const PACKAGE: Self = Self("M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8");
    pub const NETWORK: Self = Self("M8 3h4v4H8zM3 13h4v4H3zM13 13h4v4h-4zM10 7v3M5 13v-3h10v3");
    pub const POWER: Self = Self("M10 2v7M6 5a6.5 6.5 0 108 0");
    pub const USAGE: Self = Self("M4 16v-5M8 16V5M12 16V8M16 16V3");
    pub const QUEUE: Self = Self("M3 7l7-4 7 4-7 4zM3 12l7 4 7-4");
    pub const PROJECT: Self = Self("M3 7h14v9H3zM7 7V4h6v3M3 11h14");
    pub const LICENSE: Self = Self("M4 3h12v14H4zM7 7h6M7 10h6M7 13h3");
    pub const CALENDAR: Self = Self("M3 5h14v12H3zM3 9h14M7 3v3M13 3v3");
    pub const TRADE: Self = Self("M4 7h12l-3-3M16 13H4l3 3");
    pub const USER: Self = Self("M10 3a3 3 0 100 6 3 3 0 000-6zM4 17c0-7 12-7 12 0");
    pub const KEY: Self = Self("M6 10a3 3 0 100 6 3 3 0 000-6zM8 11l8-8M13 6l2.5 2.5");
    pub const CLOCK: Self = Self("M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2");
    pub const PLUS: Self = Self("M10 4v12M4 10h12");
    pub const UPLOAD: Self = Self("M10 13V3M6 7l4-4 4 4M4 14v3h12v-3");
    pub const DOWNLOAD: Self = Self("M10 3v10M6 9l4 4 4-4M4 14v3h12v-3");
    pub const THEME: Self = Self("M16 12A7 7 0 118 4a6 6 0 008 8z");
    pub const LEAVE: Self = Self("M8 4H4v12h4M8 10h9M14 7l3 3-3 3");
    pub const MENU: Self = Self("M3 5h14M3 10h14M3 15h14");
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(self.0) {} } }
    }
}
