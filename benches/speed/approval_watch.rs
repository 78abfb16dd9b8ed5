//! Times approvals by watching the CSRs.

use std::{collections::HashSet, time::Duration};

use fixtures::Edit;
use futures::{Stream, StreamExt};
use rules::parse::PrunedValue;
use serde_json::Value;

use crate::{
    fleet::Fleet,
    floor,
    harness::{CSR_PATH, RUNTIME, TestCluster},
    timing::{compute_median, measure_time},
};

/// Between two watch events.
const EVENT_TIMEOUT: Duration = Duration::from_mins(1);
const P50_SAMPLE_COUNT: usize = 51;

pub struct ApprovalWatch<'a> {
    cluster: &'a TestCluster,
    csrs: Box<dyn Stream<Item = PrunedValue> + Unpin>,
}

impl<'a> ApprovalWatch<'a> {
    pub fn start(cluster: &'a TestCluster) -> Self {
        let list = cluster.api.get(&format!("{CSR_PATH}?limit=1"));
        let resource_version = list["metadata"]["resourceVersion"].as_str().unwrap().into();
        Self {
            cluster,
            csrs: Box::new(floor::watch_csrs(&cluster.api, resource_version)),
        }
    }

    pub fn wait_for_approvals(&mut self, csrs: &[Value]) {
        let mut pending_names: HashSet<_> = csrs.iter().map(Edit::get_name).collect();
        while !pending_names.is_empty() {
            let next = RUNTIME
                .block_on(async { tokio::time::timeout(EVENT_TIMEOUT, self.csrs.next()).await });
            let csr = next
                .ok()
                .flatten()
                .unwrap_or_else(|| panic!("{} CSRs were not approved", pending_names.len()));
            if floor::is_approved(&csr) {
                pending_names.remove(csr.get_text("metadata.name").unwrap());
            }
        }
    }

    /// From sending `csr` to seeing it approved.
    pub fn measure_approval(&mut self, csr: Value) -> Duration {
        measure_time(|| {
            self.cluster.api.create(&csr);
            self.wait_for_approvals(&[csr]);
        })
    }

    /// Over serving CSRs that are 10 ms apart. `label` must make their names unique.
    pub fn measure_p50(&mut self, fleet: &Fleet, label: &str) -> Duration {
        let measure_sample = |index| {
            std::thread::sleep(Duration::from_millis(10));
            self.measure_approval(fleet.build_renewal(index, &format!("sample-{label}-{index}")))
        };
        compute_median((0..P50_SAMPLE_COUNT).map(measure_sample).collect())
    }
}
