//! API calls that no approval depends on.

pub mod approval_failures;
pub mod auto_approval;
pub mod declaration;
pub mod host_credential;
pub mod installation;
pub mod saved_fixes;
pub mod saved_objects;
pub mod wait_inputs;
