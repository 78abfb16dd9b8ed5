//! The rules: a pure function from cluster objects, the policy and lookup results to a verdict.
//! Start at [`decision`].

#![warn(unreachable_pub)]

/// Escaping, quoting and truncation of untrusted text.
pub mod text;

/// Value types: names, addresses, Nodes, CSRs, admission records.
pub mod model;

/// The policy file and the settings of one run.
pub mod policy;

/// Merges inventory objects into hosts.
pub mod inventory;

/// The indexed cluster state, and the reader that records what a decision depends on.
pub mod store;

/// The rules: a pure function from the store and a CSR to a verdict.
pub mod decision;

/// Converts API objects to model types.
pub mod parse;
