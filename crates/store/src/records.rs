//! What is stored. Their JSON is a stored format: a new field needs a default.

mod commits;
mod jobs;
mod nodes;
mod runs;

use dandori_model::Moment;

pub use self::commits::*;
pub use self::jobs::*;
pub use self::nodes::*;
pub use self::runs::*;

fn never() -> Moment {
    Moment::NEVER
}

fn is_never(moment: &Moment) -> bool {
    *moment == Moment::NEVER
}
