//! Approves kubelet CSRs on bare metal by checking them against host inventory, and explains the
//! rest.
//!
//! This crate is the command line. The `rules` crate decides, and the `writer` crate writes
//! approvals.

#![warn(unreachable_pub)]

pub mod cli;
pub mod cluster;
pub mod dump;
pub mod import;
pub mod policy_addition;
pub mod policy_document;
pub mod report;
pub mod service;
pub mod telemetry;
