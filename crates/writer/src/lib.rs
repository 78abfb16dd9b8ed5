//! The only code that writes an approval, and the API client and cache that it decides from.
//! Start at [`approval`].

#![warn(unreachable_pub)]

/// Bounded reads of text files.
pub mod input;

mod version;

pub mod approval;

/// API server access: list, watch and write.
pub mod kubernetes;

/// The control loop, which takes each CSR through the steps of [`approval`].
pub mod controller;
