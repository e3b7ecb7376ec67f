//! Solving, building and keeping conda environments.
