//! Explains decisions, plans fixes and tracks host progress. It does no I/O, and cannot reach the
//! approval writer.

pub mod decision_text;
pub mod diagnosis;
pub mod distribution;
pub mod evidence_text;
mod heartbeat;
pub mod host_status;
pub mod identification;
pub mod name_order;
pub mod plan;
pub mod reason_text;
pub mod remedy;
pub mod remedy_text;
pub mod root_cause;
mod safeguards;
pub mod selection;
pub mod simulation;
mod source_text;
pub mod suggestions;
pub mod wait_condition;
pub mod warnings;
