//! Each rule, both ways.

mod admission_records;
mod bounds;
mod client;
mod host_credentials;
mod hosts;
mod lookup_evidence;
mod missing_evidence;
mod names;
mod network_evidence;
mod properties;
mod providers;
mod recovery;
mod remedies;
mod serving;
mod unmatched_nodes;
mod validation;
