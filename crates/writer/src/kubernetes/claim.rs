//! Writes a claim to a host's admission record. The write is conditional on the version of the record that the
//! decision read, so of two writers that chose different names for a host, one gets a conflict.

use compact_str::CompactString;
use data_encoding::HEXLOWER;
use jiff::Timestamp;
use k8s_openapi::{
    api::{
        authentication::v1::SelfSubjectReview,
        core::v1::{ConfigMap, Namespace},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use rules::{
    decision::Decision,
    inventory::Host,
    model::{
        admission_record::{
            Claim, FORMAT_VERSION, HistoryEntry, RECORD_LABEL, RECORD_NAMESPACE, RecoveryEntry, format_history_key,
            format_record_name,
        },
        resource::{Key, Kind},
    },
    store::Store,
};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{ApiClient, ApiError, ResourcePath, WRITE_TIMEOUT, approval::Approval, collection::ObjectState};

/// One conditional write of one admission record.
pub struct ClaimWrite {
    pub key: Key,
    pub history_entry: Option<HistoryEntry>,
    host_id: String,
    /// `None` if the decision saw no record, so that the write must create it.
    resource_version: Option<CompactString>,
    claim: Claim,
}

impl ClaimWrite {
    /// `decision` must be the one that `approval` was built from, on the present contents of `store`. `has_claimed`
    /// is whether an earlier attempt already put this CSR in the history.
    pub fn new(store: &Store, decision: &Decision, approval: &Approval, has_claimed: bool) -> Self {
        let csr = decision.csr;
        let host_id = decision.host.map_or_else(|| approval.node.to_string(), Host::format_id);
        let key = Key::from_name(Kind::AdmissionRecord, &format_record_name(&host_id));
        let record = store.get_admission_record(&key.name);
        let previous = record.and_then(|record| record.get_claim());
        let same_name_claim = previous.filter(|claim| claim.node == approval.node);
        // A retry adds no history entry, so that retries cannot displace the history.
        let is_repeat = same_name_claim.is_some_and(|claim| has_claimed || claim.csr_uid == csr.spec.uid);
        let sequence = previous.map_or(0, |claim| claim.sequence.wrapping_add((!is_repeat).into()));
        let same_name_created = same_name_claim.map(|claim| claim.csr_created);
        Self {
            key,
            host_id,
            resource_version: record.map(|record| record.resource_version.clone()),
            claim: Claim {
                node: approval.node.clone(),
                csr_created: same_name_created.map_or(approval.created_at, |time| time.max(approval.created_at)),
                csr: (*csr.name).into(),
                csr_uid: csr.spec.uid.clone(),
                sequence,
            },
            history_entry: (!is_repeat).then(|| HistoryEntry {
                sequence,
                time: Timestamp::constant(Timestamp::now().as_second(), 0),
                node: approval.node.clone(),
                csr: csr.name.to_string(),
                requestor: approval.requestor.to_string(),
                public_key: format!("sha256:{}", HEXLOWER.encode(&csr.parsed.key_digest)),
                evidence: approval.message.clone(),
                recovery: decision.recovery_source.map(|source| RecoveryEntry { source: source.into(), user: None }),
            }),
        }
    }

    /// Returns the record's new state.
    pub async fn write(&self, client: &ApiClient) -> Result<Option<ObjectState>, ApiError> {
        let data = [
            ("formatVersion".to_owned(), FORMAT_VERSION.to_owned()),
            ("host".to_owned(), self.host_id.clone()),
            ("claim".to_owned(), json!(self.claim).to_string()),
        ];
        let history =
            self.history_entry.iter().map(|entry| (format_history_key(entry.sequence), json!(entry).to_string()));
        let record = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.key.name.to_string()),
                labels: Some([(RECORD_LABEL.to_owned(), "true".to_owned())].into()),
                resource_version: self.resource_version.as_deref().map(Into::into),
                ..ObjectMeta::default()
            },
            data: Some(data.into_iter().chain(history).collect()),
            ..ConfigMap::default()
        };
        let path = ResourcePath::from_type::<ConfigMap>(RECORD_NAMESPACE);
        let written = if self.resource_version.is_some() {
            // A merge patch keeps the other history entries. Its resourceVersion is a precondition.
            client.send(path.merge_patch(&self.key.name, &record), WRITE_TIMEOUT).await
        } else {
            match client.send(path.create(&record), WRITE_TIMEOUT).await {
                Err(error) if error.get_status_code() == Some(404) => {
                    create_record_namespace(client).await?;
                    client.send(path.create(&record), WRITE_TIMEOUT).await
                }
                result => result,
            }
        };
        Ok(ObjectState::parse(Kind::AdmissionRecord, &written?))
    }
}

/// For `approve` on a cluster where nothing is installed.
pub async fn create_record_namespace(client: &ApiClient) -> Result<(), ApiError> {
    let metadata = ObjectMeta { name: Some(RECORD_NAMESPACE.into()), ..ObjectMeta::default() };
    let call = ResourcePath::from_type::<Namespace>("").create(&Namespace { metadata, ..Namespace::default() });
    match client.send::<IgnoredAny>(call, WRITE_TIMEOUT).await {
        Err(error) if error.get_status_code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

/// The username that `client` authenticates as. `None` before Kubernetes 1.28, or if the review is forbidden.
pub async fn read_own_username(client: &ApiClient) -> Result<Option<String>, ApiError> {
    let call = ResourcePath::from_type::<SelfSubjectReview>("").create(&SelfSubjectReview::default());
    match client.send::<SelfSubjectReview>(call, WRITE_TIMEOUT).await {
        Err(error) if matches!(error.get_status_code(), Some(403 | 404)) => Ok(None),
        result => result.map(|review| review.status.and_then(|status| status.user_info?.username)),
    }
}
