//! What runs and nodes have used over time.

mod load;
mod nodes;
mod series;

pub use load::{LoadAhead, LoadHistory, LoadLevel, LoadPoint, LoadQuery};
pub use nodes::{NodeDetail, NodePage, NodeSearch, NodeTask, StateChange};
pub use series::{RunPoint, RunSamples, RunSeries, SampleQuery, SeriesRecorder};
