//! Advice on what to ask for, and the survey behind it.

mod answers;
mod model;
mod options;
mod ratings;

pub use options::apply;

use super::Routes;
use super::routing::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(options::patterns))
        .routes(routes!(options::advise))
        .routes(routes!(ratings::rate))
        .routes(routes!(answers::own_answers, answers::answer, answers::forget_own_answers))
        .routes(routes!(answers::respondents, answers::import_answers, answers::forget_imported_answers))
        .routes(routes!(model::survey_report, model::name_factor))
}
