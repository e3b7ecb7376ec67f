//! Each user's own files. No route names a user's workspace, so nobody can ask for another's.

mod change;
mod intake;
mod quota;
mod read;
mod write;

use axum::http::StatusCode;
use dandori_model::workspace::Place;
use dandori_store::Reader;
use dandori_store::workspace::EntryRecord;
pub use quota::Claims;
pub use read::inputs;
pub use write::copy;

use super::Routes;
use super::routing::routes;
use crate::failure::{Failure, Result};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(read::list))
        .routes(routes!(read::file, write::upload))
        .routes(routes!(read::archive))
        .routes(routes!(read::offer))
        .routes(routes!(change::make_folder))
        .routes(routes!(change::rename))
        .routes(routes!(change::remove))
        .routes(routes!(quota::own))
        .routes(routes!(quota::all))
        .routes(routes!(quota::set))
}

fn existing(reader: &Reader, user: &str, path: &Place) -> Result<EntryRecord> {
    reader.entry(user, path)?.ok_or_else(|| {
        let message = format!("your workspace has no {:?}; check its name, or upload it", path.as_str());
        Failure::new(StatusCode::NOT_FOUND, message)
    })
}

/// What is at a path that is to be written, and how many entries it would add.
fn destination(reader: &Reader, user: &str, path: &Place) -> Result<(Option<EntryRecord>, u64)> {
    match reader.nearest_entry(user, path)? {
        (entry, 0) => Ok((Some(entry), 0)),
        (entry, missing) if entry.item.is_folder => Ok((None, missing as u64)),
        (entry, _) => Err(conflict(format!("{:?} is a file, so nothing can go inside it", entry.item.name))),
    }
}

fn conflict(message: String) -> Failure {
    Failure::new(StatusCode::CONFLICT, message)
}

fn taken(path: &Place) -> Failure {
    conflict(match path.as_str() {
        "" => "the name is missing".into(),
        path => format!("{path:?} is there already; choose another name, or delete that first"),
    })
}
