//! Against a real etcd and kube-apiserver, with exactly the shipped permissions.

mod admission_records;
mod alerts;
mod approve;
mod causes;
mod connections;
mod controller;
mod credentials;
mod diagnose;
mod dns;
mod faults;
mod floods;
mod hypervisor;
mod leader;
mod manifests;
mod network_evidence;
mod policy_reload;
mod settings;
mod stale_evidence;
mod telemetry;
mod topologies;
mod wait;
mod write_results;
