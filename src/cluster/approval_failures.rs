//! Reads why a CSR that passes is still pending: the controller's Events, and the state of the
//! namespace of the admission records. Either read may be forbidden.

use std::cmp::Reverse;

use analysis::diagnosis::ApprovalFailures;
use k8s_openapi::{
    List,
    api::core::v1::{Event, Namespace},
};
use kube::api::ListParams;
use rules::{
    decision::{Verdict, decide_csr},
    model::{admission_record::RECORD_NAMESPACE, csr::Csr},
    store::Store,
};
use writer::kubernetes::{ApiClient, ApiError, READ_TIMEOUT, ResourcePath, error::ignore_status};

/// Sends no request unless a pending CSR passes, or may pass after a lookup.
pub async fn read_approval_failures(
    client: &ApiClient,
    store: &Store,
) -> Result<ApprovalFailures, ApiError> {
    let may_pass = |csr: &Csr| {
        let decision = decide_csr(store, csr);
        decision.get_verdict() == Verdict::Approve || !decision.required_lookups.is_empty()
    };
    if !store.get_csrs().iter().any(may_pass) {
        return Ok(ApprovalFailures::default());
    }
    let selector = format!(
        "involvedObject.kind=CertificateSigningRequest,reason={}",
        ApprovalFailures::EVENT_REASON
    );
    // The Events of cluster-scoped objects are in `default`.
    let list_events =
        ResourcePath::from_type::<Event>("default").list(&ListParams::default().fields(&selector));
    let get_namespace = ResourcePath::from_type::<Namespace>("").get(RECORD_NAMESPACE);
    let (events, namespace) = tokio::join!(
        Box::pin(client.send::<List<Event>>(list_events, READ_TIMEOUT)),
        Box::pin(client.send::<Namespace>(get_namespace, READ_TIMEOUT))
    );
    let mut events = ignore_status(events, &[403])?.map_or_default(|list| list.items);
    events.sort_by_key(|event| Reverse(event.metadata.creation_timestamp.clone()));
    let namespace = ignore_status(namespace, &[403, 404])?;
    Ok(ApprovalFailures {
        events: events
            .into_iter()
            .filter_map(|event| event.involved_object.name.zip(event.message))
            .collect(),
        is_records_namespace_terminating: namespace
            .is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()),
    })
}
