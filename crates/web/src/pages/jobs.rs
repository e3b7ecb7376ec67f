//! The list of jobs, and each job's page.

mod actions;
mod diagnosis;
mod estimate;
mod facts;
mod list;
mod log;
mod one;
mod rerun;
mod rows;
mod tasks;
mod terminal;

use axum::routing::{get, post};

use crate::Routes;

/// Of jobs, or of tasks, on one page.
const ROWS: u32 = 50;

pub fn routes() -> Routes {
    Routes::new()
        .route("/jobs", get(list::page).post(actions::act))
        .route("/jobs/{id}", get(one::page))
        .route("/jobs/{id}/update", post(actions::update))
        .route("/jobs/{id}/rerun", get(rerun::page).post(rerun::submit))
        .route("/jobs/{id}/log", get(log::more))
        .route("/jobs/{id}/log/download", get(log::download))
}
