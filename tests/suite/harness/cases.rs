//! Runs several test cases on one API server, because starting one costs more CPU than most cases.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fixtures::build_openshift_config;

use super::TestCluster;

impl TestCluster {
    /// Runs every case, even after a failure, each on an OpenShift cluster with no hosts, Nodes,
    /// CSRs or records. A case that changes RBAC or a CRD must restore it, or be the last.
    #[track_caller]
    pub fn run_cases(&self, cases: &[fn(&Self)]) {
        let has_failed = |index: &usize| {
            self.reset_objects();
            catch_unwind(AssertUnwindSafe(|| cases[*index](self))).is_err()
        };
        let failed_indexes: Vec<_> = (0..cases.len()).filter(has_failed).collect();
        assert!(
            failed_indexes.is_empty(),
            "the cases at indexes {failed_indexes:?} failed"
        );
    }

    fn reset_objects(&self) {
        self.delete_csrs_and_records();
        for directory in [
            "config.openshift.io",
            "events",
            "leases/kube-node-lease",
            "leases/metal-csr-approver",
            "machine.openshift.io",
            "metal3.io",
            "minions",
        ] {
            self.delete_from_etcd(directory);
        }
        self.create_objects(build_openshift_config());
    }
}
