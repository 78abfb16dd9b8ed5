//! Approves kubelet CSRs on bare metal by checking them against host inventory, and explains the rest.
//!
//! The modules are declared in layer order: each imports only from those above it. `docs/development.md` has a diagram.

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

/// Renders decisions and host status.
pub mod report;

// Nothing above this line does I/O or reads a clock.

/// Reads saved objects from files, directories and archives.
pub mod dump;

/// Drafts a policy from installer configuration, libvirt networks or Nodes.
pub mod import;

/// API server access: list, watch, approval and leader election.
pub mod kubernetes;

/// The control loop and the approval writer.
pub mod controller;

/// Arguments, output and exit codes.
pub mod cli;
