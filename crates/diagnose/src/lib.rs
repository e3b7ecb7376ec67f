//! Comparing a failed run with good ones.
