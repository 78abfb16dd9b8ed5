//! Real kubelets, each with its own containerd, in network namespaces on one bridge.

mod host_credentials;
mod joining;
mod machine;
mod pod;
