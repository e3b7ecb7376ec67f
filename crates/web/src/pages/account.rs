//! Placeholder.

use crate::Routes;
use crate::visit::Visit;

pub fn routes() -> Routes {
    Routes::new().route(
        "/account",
        axum::routing::get(async |visit: Visit| visit.page("Account").show(maud::html! {})),
    )
}
