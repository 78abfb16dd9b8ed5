//! Decisions together with their reports. `crates/rules/tests` has the rules alone.

mod bounds;
mod remedies;
mod secrets;
mod unmatched_nodes;
mod wait_condition;
