//! The keys that survive pruning. Any other key would read as absent, so [`path!`] makes using one
//! a compile error.

macro_rules! define_keys {
    ($($key:literal)*) => {
        const KEYS: &[&str] = &[$($key),*];

        /// `key` as a static string, if it is in the allow-list.
        pub(super) fn find_allowed_key(key: &str) -> Option<&'static str> {
            match key {
                $($key => Some($key),)*
                _ => None,
            }
        }
    };
}

define_keys! {
    // Lists, watch events and errors.
    "items" "continue" "remainingItemCount" "object" "code"
    // Every object.
    "apiVersion" "kind" "metadata" "spec" "status" "name" "namespace" "uid" "resourceVersion" "creationTimestamp"
    "deletionTimestamp" "annotations" "labels" "ownerReferences" "managedFields" "manager" "subresource"
    "conditions" "type" "reason" "message" "lastUpdateTime" "lastHeartbeatTime" "lastTransitionTime"
    // Annotations and labels.
    "metal-csr-approver/names" "metal-csr-approver/addresses" "metal-csr-approver/recover-until"
    "metal3.io/BareMetalHost" "agent-install.openshift.io/bmh" "cluster.x-k8s.io/cluster-name"
    "machine.openshift.io/cluster-api-cluster" "metal-csr-approver/requestor" "baremetalhost.metal3.io/paused"
    "host.metal3.io/external-remediation" "remediation.metal3.io/powered-off-for-remediation"
    "reboot.metal3.io/capbm-requested-power-off" "machine.openshift.io/machine" "cluster.x-k8s.io/cluster-namespace"
    // Only to explain a Node or a Cluster.
    "taints" "key" "nodeInfo" "osImage" "paused" "cluster.x-k8s.io/paused"
    // CSRs.
    "request" "signerName" "username" "groups" "usages" "expirationSeconds" "certificate"
    // Metal3.
    "bootMACAddress" "consumerRef" "hardware" "hostname" "nics" "ip" "mac" "provisioning" "state" "operationHistory"
    "provision" "start" "end" "errorMessage" "renderedData" "claim" "pool" "deprovision" "errorType" "online"
    "externallyProvisioned" "powerState"
    // Tinkerbell.
    "instance" "dhcp" "v1alpha1.tinkerbell.org/ownerName" "v1alpha1.tinkerbell.org/ownerNamespace"
    // Machines.
    "addresses" "address" "phase" "nodeRef" "clusterName" "infrastructureRef" "apiGroup" "failureMessage"
    "providerSpec" "value" "agentRef" "deprecated" "v1beta1" "controlPlaneEndpoint" "host"
    // KubeadmConfigs. Pruning reduces the two tokens to their IDs.
    "bootstrap" "configRef" "joinConfiguration" "discovery" "bootstrapToken" "token" "tlsBootstrapToken"
    // Cluster API IPAM, EgressIPs and the API server's Service.
    "poolRef" "addressRef" "claimRef" "egressIPs" "egressIP" "node" "clusterIP" "clusterIPs"
    // Agents.
    "approved" "clusterDeploymentName" "inventory" "interfaces" "macAddress" "ipV4Addresses" "ipV6Addresses"
    "progress" "currentStage" "stageStartTime" "progressInfo"
    // OpenShift's cluster objects.
    "baseDomain" "platformSpec" "platformStatus" "baremetal" "vsphere" "openstack" "nutanix" "ovirt"
    "apiServerInternalIP" "apiServerInternalIPs" "ingressIP" "ingressIPs" "nodeDNSIP" "machineNetworks" "apiServerURL"
    "apiServerInternalURI"
    // The history and the revocation of an admission record.
    "admission" "revocation" "approval-0" "approval-1" "approval-2" "approval-3" "approval-4"
    "approval-5" "approval-6" "approval-7" "approval-8" "approval-9" "approval-10"
    "approval-11" "approval-12" "approval-13" "approval-14" "approval-15"
    // Admission records, Node Leases, MachineSets and the kubelet CA.
    "formatVersion" "renewTime" "replicas" "data" "ca-bundle.crt" "ca.crt"
}

/// One key of the allow-list, which may contain dots, or several joined by dots.
#[derive(Clone, Copy)]
pub(super) struct FieldPath {
    text: &'static str,
    is_single_key: bool,
}

/// A [`FieldPath`] that is checked at compile time.
macro_rules! checked_path {
    ($text:expr) => {{
        const PATH: $crate::parse::allow_list::FieldPath =
            $crate::parse::allow_list::FieldPath::new($text);
        PATH
    }};
}
pub(super) use checked_path as path;

impl FieldPath {
    /// Call it through [`path!`].
    pub(super) const fn new(text: &'static str) -> Self {
        let is_single_key = is_allowed(text.as_bytes());
        let (mut rest, mut index) = (text.as_bytes(), 0);
        while !is_single_key && index <= rest.len() {
            if index == rest.len() || rest[index] == b'.' {
                let (key, tail) = rest.split_at(index);
                assert!(
                    is_allowed(key),
                    "a key of this path is missing from the allow-list"
                );
                let Some((_, tail)) = tail.split_first() else {
                    break;
                };
                (rest, index) = (tail, 0);
            } else {
                index += 1;
            }
        }
        Self {
            text,
            is_single_key,
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        self.text
    }

    pub(super) fn list_keys(self) -> impl Iterator<Item = &'static str> {
        self.text
            .splitn(if self.is_single_key { 1 } else { usize::MAX }, '.')
    }
}

/// [`find_allowed_key`] for constants, in which strings cannot be compared with `==`.
const fn is_allowed(key: &[u8]) -> bool {
    let mut remaining = KEYS;
    while let [candidate, rest @ ..] = remaining {
        let (candidate, mut index) = (candidate.as_bytes(), 0);
        while candidate.len() == key.len() && index < key.len() && candidate[index] == key[index] {
            index += 1;
        }
        if index == candidate.len() {
            return true;
        }
        remaining = rest;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_rejected_unless_every_key_is_allowed() {
        assert_eq!(
            path!("status.nodeRef.name").list_keys().collect::<Vec<_>>(),
            ["status", "nodeRef", "name"]
        );
        assert_eq!(path!("ca.crt").list_keys().collect::<Vec<_>>(), ["ca.crt"]);
        for text in ["", "spe", "specs", "spec.", "spec.unknown", "unknown.name"] {
            assert!(
                std::panic::catch_unwind(|| FieldPath::new(text)).is_err(),
                "{text}"
            );
        }
    }
}
