//! What the controller reports.

use std::sync::Arc;

use rules::{
    decision::{Code, Decision},
    model::csr::Csr,
};

use crate::{approval::Approval, kubernetes::ApiError};

/// Receives what the controller does.
pub trait Observer {
    /// A CSR is held or ignored for new reasons. In a dry run, also: it would be approved.
    fn on_decision(&mut self, decision: &Decision);
    fn on_approval(&mut self, approval: &Approval);
    /// An approval was sent, and the CSR was deleted or the controller stopped before its result
    /// could be read.
    fn on_unknown_result(&mut self, approval: &Approval);
    /// Another approver approved a CSR that was held for `codes`.
    fn on_override(&mut self, csr: &Csr, codes: &[Code]);
    /// An API call failed. `csr_name` is the CSR whose approval it was part of.
    fn on_error(&mut self, error: &ApiError, csr_name: Option<&Arc<str>>);
    /// The approval of a CSR keeps failing. It is reported again when the call or the status
    /// changes.
    fn on_repeated_failure(&mut self, _csr: &Csr, _error: &ApiError) {}
}
