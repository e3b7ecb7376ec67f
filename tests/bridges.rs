//! Other clusters as part of the pool.
