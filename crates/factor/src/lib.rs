//! Factor analysis of survey answers, after Kokubu, Sato and Matsuoka's survey of TSUBAME users.
//!
//! A [`Table`] of answers is [`fit`]ted. [`validate`] says how well the [`Fit`] rebuilds answers, and [`compare`]
//! whether it does better than a [`Model`]. Nothing here knows of files, clusters or what the questions mean.

mod cell;
mod compare;
mod count;
mod delimited;
mod eigen;
mod error;
mod extract;
mod fit;
mod goodness;
mod matrix;
mod model;
mod options;
mod read;
mod rotate;
mod sample;
mod table;
mod validate;
mod xlsx;

pub use compare::{Comparison, compare};
pub use count::Counts;
pub use error::Error;
pub use fit::{Fit, fit};
pub use model::Model;
pub use options::{Factors, Method, Options, Rotation};
pub use read::{Reading, Skip, Skipped};
pub use table::Table;
pub use validate::{Distances, Validation, distance, validate};

/// The size of a file, and of each part of a workbook once unpacked.
pub const MAX_BYTES: usize = 16 << 20;
pub const MAX_ROWS: usize = 50_000;
/// Counts the columns that are passed over too.
pub const MAX_COLUMNS: usize = 256;
pub const MAX_ITEMS: usize = 100;
/// The bound keeps sums of squares finite.
pub const MAX_ANSWER: f64 = 1e15;
