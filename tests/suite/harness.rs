//! Runs the binary and the servers that it talks to. The benchmark shares this module.

#[path = "harness/api.rs"]
mod api;
#[path = "harness/approver.rs"]
mod approver;
#[path = "harness/cases.rs"]
mod cases;
#[path = "harness/cluster.rs"]
mod cluster;
#[path = "harness/crds.rs"]
mod crds;
#[path = "harness/flood.rs"]
mod flood;
#[path = "harness/process.rs"]
mod process;
#[path = "harness/proxy.rs"]
mod proxy;
#[path = "harness/tunnel.rs"]
mod tunnel;

pub use self::{
    api::*, approver::*, cluster::*, crds::*, flood::*, process::*, proxy::*, tunnel::*,
};
