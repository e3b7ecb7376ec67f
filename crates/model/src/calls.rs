//! The calls that a run's processes made.
