//! Each rule, both ways.

mod abandoned;
mod admission_records;
mod approved;
mod client;
mod history;
mod host_credentials;
mod hosts;
mod lookup_evidence;
mod missing_evidence;
mod names;
mod network_evidence;
mod properties;
mod providers;
mod recovery;
mod registered_nodes;
mod revocation;
mod second_identity;
mod serving;
mod unmatched_nodes;
mod validation;
