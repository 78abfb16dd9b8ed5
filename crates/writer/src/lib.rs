//! The only code that writes an approval, and the API client and cache that it decides from. Start at [`controller`].

#![warn(unreachable_pub)]

/// Bounded reads of text files.
pub mod input;

/// API server access: list, watch, approval and leader election.
pub mod kubernetes;

/// The control loop and the approval writer.
pub mod controller;
