//! The fixtures crate, under the path that the tests and the benchmark import.

pub use ::fixtures::*;
