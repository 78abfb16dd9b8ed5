//! Writes a claim to a host's admission record.

use k8s_openapi::{
    api::{
        authentication::v1::SelfSubjectReview,
        core::v1::{ConfigMap, Namespace},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use rules::{
    decision::RecordUpdate,
    model::{
        admission_record::{RECORD_LABEL, RECORD_NAMESPACE},
        resource::Kind,
    },
    store::object::Object,
};
use serde::de::IgnoredAny;

use super::{
    client::{ApiClient, WRITE_TIMEOUT},
    collection::ObjectState,
    error::{ApiError, Cause, Verb},
    resource_path::ResourcePath,
};

/// Writes `update` if the record has the version that it was built on, and returns the new state.
pub(crate) async fn write_claim(
    client: &ApiClient,
    update: &RecordUpdate,
) -> Result<ObjectState, ApiError> {
    let (name, data) = (&update.get_key().name, update.build_data());
    let sent_claim = data
        .get("claim")
        .and_then(|claim| serde_json::from_str(claim).ok());
    let record = ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.to_string()),
            labels: Some([(RECORD_LABEL.to_owned(), "true".to_owned())].into()),
            resource_version: update.get_resource_version().map(Into::into),
            ..ObjectMeta::default()
        },
        data: Some(data),
        ..ConfigMap::default()
    };
    let path = ResourcePath::from_type::<ConfigMap>(RECORD_NAMESPACE);
    let (verb, response) = if update.get_resource_version().is_some() {
        // A merge patch keeps the other history entries. Its resourceVersion is a precondition.
        (
            Verb::Patch,
            client
                .send(path.merge_patch(name, &record), WRITE_TIMEOUT)
                .await?,
        )
    } else {
        let response = match client.send(path.create(&record), WRITE_TIMEOUT).await {
            Err(error) if error.get_status_code() == Some(404) => {
                create_record_namespace(client).await?;
                client.send(path.create(&record), WRITE_TIMEOUT).await
            }
            result => result,
        };
        (Verb::Create, response?)
    };
    let build_error = |cause| client.build_error(path.get_operation(verb), cause);
    let state = ObjectState::parse(Kind::AdmissionRecord, &response).map_err(build_error)?;
    match &state.object {
        Some(Object::AdmissionRecord(stored)) if stored.get_claim() == sent_claim.as_ref() => {
            Ok(state)
        }
        // Otherwise a mutating webhook would have the claim written again without a delay.
        _ => Err(build_error(Cause::InvalidResponse(
            "the stored record lacks the claim that was sent".into(),
        ))),
    }
}

/// For `approve` on a cluster where nothing is installed.
pub async fn create_record_namespace(client: &ApiClient) -> Result<(), ApiError> {
    let metadata = ObjectMeta {
        name: Some(RECORD_NAMESPACE.into()),
        ..ObjectMeta::default()
    };
    let call = ResourcePath::from_type::<Namespace>("").create(&Namespace {
        metadata,
        ..Namespace::default()
    });
    match client.send::<IgnoredAny>(call, WRITE_TIMEOUT).await {
        Err(error) if error.get_status_code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

/// The username that `client` authenticates as. `None` before Kubernetes 1.28, or if the review is
/// forbidden.
pub async fn read_own_username(client: &ApiClient) -> Result<Option<String>, ApiError> {
    let call =
        ResourcePath::from_type::<SelfSubjectReview>("").create(&SelfSubjectReview::default());
    match client.send::<SelfSubjectReview>(call, WRITE_TIMEOUT).await {
        Err(error) if matches!(error.get_status_code(), Some(403 | 404)) => Ok(None),
        result => result.map(|review| review.status.and_then(|status| status.user_info?.username)),
    }
}
