//! Steps 2 and 3 of an approval: the claim, then the Approved condition.

use std::rc::Rc;

use rules::decision::RECOVER_FLAG;
use tokio::sync::OnceCell;

use super::{PendingApproval, WriteResult};
use crate::{
    controller::cache::ObjectRead,
    kubernetes::{
        ApiClient, ApiError, WRITE_TIMEOUT,
        approval::Approval,
        claim::{ClaimWrite, read_own_username},
        collection::{Collection, ObjectState},
    },
};

pub(super) struct WriteTask {
    pub client: ApiClient,
    /// `Some` under `--recover`.
    pub username: Option<Rc<OnceCell<Option<String>>>>,
    /// `None` for a serving CSR.
    pub claim: Option<(ObjectRead, ClaimWrite)>,
    pub csr_read: ObjectRead,
}

impl WriteTask {
    pub(super) async fn run(mut self, pending: PendingApproval, approval: Approval) -> WriteResult {
        let mut result = self.write_claim().await;
        let (has_claimed, mut is_result_unknown) = (result.is_ok(), false);
        if has_claimed {
            result = record_response(&self.client, &mut self.csr_read, approval.write(&self.client).await).await;
            is_result_unknown = result.as_ref().is_err_and(ApiError::is_result_unknown);
        }
        let reads = self.claim.map(|(read, _)| read).into_iter().chain([self.csr_read]).collect();
        WriteResult { pending, approval, reads, result, is_result_unknown, has_claimed }
    }

    async fn write_claim(&mut self) -> Result<(), ApiError> {
        let Some((read, claim)) = &mut self.claim else { return Ok(()) };
        if let Some((recovery, username)) =
            claim.history_entry.as_mut().and_then(|entry| entry.recovery.as_mut()).zip(self.username.as_ref())
            && recovery.source == RECOVER_FLAG
        {
            recovery.user.clone_from(username.get_or_try_init(|| read_own_username(&self.client)).await?);
        }
        record_response(&self.client, read, claim.write(&self.client).await).await
    }
}

/// Puts the written object in `read`. After a conflict or an unknown result, reads the object back instead.
async fn record_response(
    client: &ApiClient,
    read: &mut ObjectRead,
    response: Result<Option<ObjectState>, ApiError>,
) -> Result<(), ApiError> {
    if response.as_ref().is_err_and(|error| error.is_conflict() || error.is_result_unknown()) {
        let collection =
            Collection { client: client.clone(), kind: read.key.kind, namespace: read.key.namespace.to_string() };
        let read_back = collection.read_object(collection.get_default_version(), &read.key.name);
        read.state = tokio::time::timeout(WRITE_TIMEOUT, read_back).await.ok().and_then(Result::ok);
    }
    response.map(|state| read.state = state)
}
