//! Real kubelets. `lab` follows the docs on kubeadm hosts in a libvirt network. The other modules
//! start kubelets in network namespaces, for inventory kinds and pods that the lab does not have.

mod joining;
mod lab;
mod machine;
mod pod;
