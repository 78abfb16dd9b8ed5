//! The admission record: one ConfigMap per host, through which all approval writers agree on the
//! host's Node name.
//!
//! This is a stored format. `docs/trust-model.md` specifies it, and every later release must read
//! it.

use compact_str::CompactString;
use data_encoding::HEXLOWER;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::name::Name;

/// Fixed, so that all writers agree. OpenShift does not let ordinary users create a project whose
/// name starts `kube-`.
pub const RECORD_NAMESPACE: &str = "kube-metal-csr-approver";
pub const RECORD_LABEL: &str = "metal-csr-approver/admission-record";
pub const RECORD_NAME_PREFIX: &str = "host-";
pub const FORMAT_VERSION: &str = "1";
/// History entries per host. A new entry overwrites the oldest.
pub const MAX_HISTORY_ENTRIES: u64 = 16;
/// Admissions per host whose latest-created CSR keeps its entry, however many retries follow.
pub const MAX_ADMISSION_ENTRIES: u64 = 8;
/// Of the readable part of a record's name.
const MAX_NAME_HINT_BYTES: usize = 40;

/// The part of a record that decisions read. The history stays in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AdmissionRecord {
    /// The ConfigMap's name.
    pub name: CompactString,
    pub resource_version: CompactString,
    /// The claim, or why the record is invalid. A record with a revocation may have no claim.
    pub claim: Result<Option<Claim>, Box<str>>,
    /// The revocation, or why it is invalid.
    pub revocation: Result<Option<Box<Revocation>>, Box<str>>,
    /// The number of the admission that the claim belongs to.
    pub admission_number: u64,
    /// The claim's history entry, if its writer kept no `data.admission-N`.
    pub unprotected_entry: Option<Box<str>>,
}

impl AdmissionRecord {
    pub fn get_claim(&self) -> Option<&Claim> {
        self.claim.as_ref().ok()?.as_ref()
    }

    pub fn get_revocation(&self) -> Option<&Revocation> {
        self.revocation.as_ref().ok()?.as_deref()
    }
}

/// The value of `data.revocation`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revocation {
    /// The username of the revoked credential.
    pub requestor: String,
    /// By the revoking command's clock.
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// When a new credential was created, by the API server's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl Revocation {
    /// Whether it holds a CSR that was created at `created_at`.
    pub fn covers(&self, created_at: Option<Timestamp>) -> bool {
        self.until.is_none() || created_at < self.until
    }
}

/// The value of `data.admission`. An admission is a host's approvals between two joins of its Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionState {
    /// Counts the admissions from 0. It selects `data.admission-N`.
    pub number: u64,
    /// Equal to the claim's, unless a writer that does not count admissions has changed the claim.
    pub csr_created: Timestamp,
}

/// The value of `data.claim`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub node: Name,
    /// The creation time of the newest CSR that claimed `node`. It ties the claim to one
    /// installation of the host.
    pub csr_created: Timestamp,
    /// The CSR that wrote this claim.
    pub csr: CompactString,
    pub csr_uid: Box<str>,
    /// Counts the claims on this host, from 0. It selects the history entry.
    pub sequence: u64,
}

/// The value of each `data.approval-N` and `data.admission-N`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    pub sequence: u64,
    /// By the writer's clock.
    pub time: Timestamp,
    pub node: Name,
    pub csr: String,
    pub requestor: String,
    /// `sha256:` and the digest of the CSR's SubjectPublicKeyInfo, in hexadecimal.
    pub public_key: String,
    pub evidence: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<RecoveryEntry>,
}

/// The recovery authorization that an approval relied on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecoveryEntry {
    /// `--recover`, the policy key, the annotation or `host credential`.
    pub source: String,
    /// The user who passed `--recover`. Only the API server's audit log has the author of a policy
    /// or an annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// The name of the record of the host `host_id`, which is `NAMESPACE/NAME` or a policy entry's
/// name. It depends on no UID, because `clusterctl move` and restores change those.
pub fn format_record_name(host_id: &str) -> String {
    let object_name = host_id.rsplit('/').next().unwrap_or(host_id);
    let sanitize = |c: char| {
        if c.is_ascii_lowercase() || c.is_ascii_digit() {
            c
        } else {
            '-'
        }
    };
    let hint: String = object_name
        .chars()
        .take(MAX_NAME_HINT_BYTES)
        .map(sanitize)
        .collect();
    let hash = HEXLOWER.encode(&digest(&SHA256, host_id.as_bytes()).as_ref()[..8]);
    format!("{RECORD_NAME_PREFIX}{hint}-{hash}")
}

/// The `data` key of the history entry with this `sequence`.
pub fn format_history_key(sequence: u64) -> String {
    format!("approval-{}", sequence % MAX_HISTORY_ENTRIES)
}

/// The `data` key of the entry that the admission with this `number` keeps.
pub fn format_admission_key(number: u64) -> String {
    format!("admission-{}", number % MAX_ADMISSION_ENTRIES)
}
