//! All tests, in one binary. Those that need more than Rust are ignored; `scripts/test` runs them too.

mod cli;
mod decision;
mod e2e;
mod harness;
mod integration;
mod simulation;
mod upgrade;

#[expect(clippy::single_component_path_imports, reason = "for crate::fixtures")]
use fixtures;
