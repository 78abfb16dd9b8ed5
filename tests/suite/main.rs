//! All tests, in one binary. Those that need more than Rust are ignored; `scripts/test` runs them
//! too.

#![expect(clippy::disallowed_types, reason = "the harness also writes CSRs")]

mod cli;
mod decision;
mod e2e;
mod harness;
mod integration;
mod simulation;
mod upgrade;
