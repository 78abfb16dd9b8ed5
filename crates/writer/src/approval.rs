//! The three steps from a decision to an approval. Any number of writers may take them at once.
//!
//! ```text
//! Approved ──1. confirm.rs──▶ Confirmed ──2. claim.rs──▶ Claimed ──3. patch.rs──▶ ApprovalPatch
//! ```
//!
//! 1. **Confirm:** the evidence is as new as consistent reads that started after the CSR was seen.
//! 2. **Claim:** the host's admission record, confirmed in the same way, names the CSR's Node.
//! 3. **Approve:** a patch that is conditional on the version of the CSR that was decided.
//!
//! Each type has private fields, and only its own file builds it, from the type before it. The
//! steps do no I/O, and each type borrows the store, so none outlives a change to it. A step that
//! fails returns the calls that it needs. The controller makes them, and starts again from a new
//! decision. A serving CSR needs no claim, and mostly no read.
//!
//! No other crate can name these types or send the patch:
//!
//! ```compile_fail,E0603
//! use metal_csr_approver_writer::approval::patch::ApprovalPatch;
//! ```
//!
//! ```compile_fail,E0624
//! let _ = metal_csr_approver_writer::kubernetes::ApiClient::send_approval;
//! ```
//!
//! And the client refuses every other call that would create or change a CSR.

pub(crate) mod claim;
pub(crate) mod confirm;
pub(crate) mod patch;
#[cfg(test)]
mod tests;

pub use self::patch::Approval;
