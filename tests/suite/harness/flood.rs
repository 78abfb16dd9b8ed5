//! Sets of CSRs that the API server accepts and that are expensive to list, decide or log.

use data_encoding::BASE64;
use fixtures::{
    Edit, HostFixture, build_client_csr, build_serving_csr, minutes_ago, with_creation_time,
};
use serde_json::Value;

/// The etcd request that creates a CSR holds its name three times, and is limited to 1.5 MiB.
const MAX_NAME_BYTES: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flood {
    /// Among 100 CSRs, a 50 kB name where a list page of 100 would end, then a 70 kB name on an
    /// otherwise valid CSR.
    LongNames,
    /// 100 CSRs padded to 1 MB. Half are for another signer.
    Padding,
    /// 300 held serving CSRs with 256 SANs each.
    ManySans,
    /// 300 client CSRs under each of two names of one host. Those of one name are approved, and the
    /// others held.
    Siblings,
}

impl Flood {
    /// The CSRs that `host` requests. `percent` scales the name lengths of `LongNames`, and the
    /// count of the others.
    pub fn build_csrs(self, host: &HostFixture, percent: usize) -> Vec<Value> {
        let scale = |size: usize| size * percent / 100;
        let count = match self {
            Self::LongNames => 101,
            Self::Padding => scale(100),
            Self::ManySans => scale(300),
            Self::Siblings => 2 * scale(300),
        };
        let build_csr = |index: usize| {
            let (csr, suffix_length) = match (self, index) {
                (Self::LongNames, 99) => (build_client_csr("unlisted"), scale(50_000)),
                (Self::LongNames, 100) => (host.build_serving_csr(), scale(70_000)),
                (Self::LongNames, _) => (build_client_csr("unlisted"), 0),
                (Self::Padding, _) => (build_padded_csr(index), 0),
                (Self::ManySans, _) => (build_many_sans_csr(host, index), 0),
                (Self::Siblings, _) => (build_client_csr([&host.name, &host.fqdn][index % 2]), 0),
            };
            let name = format!(
                "flood-{index:05}{}",
                "x".repeat(suffix_length.min(MAX_NAME_BYTES))
            );
            with_creation_time(csr, minutes_ago(0)).with_field("metadata.name", name)
        };
        (0..count).map(build_csr).collect()
    }
}

/// The API server ignores what follows the PEM block.
fn build_padded_csr(index: usize) -> Value {
    let csr = build_client_csr("unlisted");
    let mut pem = BASE64
        .decode(csr["spec"]["request"].as_str().unwrap().as_bytes())
        .unwrap();
    // A multiple of three bytes, so that the padding can be appended as base64.
    pem.resize(pem.len().next_multiple_of(3), b'\n');
    let csr = csr.with_field(
        "spec.request",
        BASE64.encode(&pem) + &BASE64.encode(b"xxx").repeat(333_000),
    );
    if index.is_multiple_of(2) {
        csr
    } else {
        csr.with_field("spec.signerName", "lab.example/other")
    }
}

fn build_many_sans_csr(host: &HostFixture, index: usize) -> Value {
    let build_san = |san_index: usize| match san_index % 2 {
        0 => format!("alias-{index}-{san_index}.other.example"),
        _ => format!("2001:db8:2::{index:x}:{san_index:x}"),
    };
    let sans: Vec<_> = (0..256).map(build_san).collect();
    build_serving_csr(
        &host.fqdn,
        &sans.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}
