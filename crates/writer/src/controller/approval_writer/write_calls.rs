//! Sends a claim or an approval. After a conflict or an unknown result, it reads the object back.

use std::{rc::Rc, time::Duration};

use rules::{
    decision::{RECOVER_FLAG, RecordUpdate},
    model::resource::Kind,
};
use tokio::sync::OnceCell;

use crate::{
    approval::patch::ApprovalPatch,
    kubernetes::{
        ApiClient, ApiError, Verb,
        claim::{read_own_username, write_claim},
        collection::{Collection, ObjectState},
    },
};

/// The read only saves waiting for the watch.
const READ_BACK_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::controller) struct WriteResult {
    pub result: Result<(), ApiError>,
    /// The object after the write, if it is known.
    pub state: Option<ObjectState>,
}

#[derive(Clone)]
pub(super) struct WriteCalls {
    pub client: ApiClient,
    /// The user to record for `--recover`. It is read on first use.
    username: Rc<OnceCell<Option<String>>>,
}

impl WriteCalls {
    pub(super) fn new(client: ApiClient) -> Self {
        Self {
            client,
            username: Rc::default(),
        }
    }

    pub(super) async fn send_claim(&self, mut update: RecordUpdate) -> WriteResult {
        if let Some(recovery) = update
            .get_recovery_mut()
            .filter(|recovery| recovery.source == RECOVER_FLAG)
        {
            match self
                .username
                .get_or_try_init(|| read_own_username(&self.client))
                .await
            {
                Ok(username) => recovery.user.clone_from(username),
                Err(error) => {
                    return WriteResult {
                        result: Err(error),
                        state: None,
                    };
                }
            }
        }
        let response = write_claim(&self.client, &update).await;
        complete_write(
            &self.get_collection(Kind::AdmissionRecord),
            &update.get_key().name,
            response,
        )
        .await
    }

    pub(super) async fn send_approval(&self, patch: ApprovalPatch) -> WriteResult {
        let (csrs, name) = (
            self.get_collection(Kind::Csr),
            patch.get_approval().name.clone(),
        );
        let parse_csr = |csr| {
            ObjectState::parse(Kind::Csr, &csr)
                .map_err(|cause| csrs.build_error(Verb::Patch, cause))
        };
        let response = self.client.send_approval(patch).await.and_then(parse_csr);
        complete_write(&csrs, &name, response).await
    }

    fn get_collection(&self, kind: Kind) -> Collection {
        let namespace = kind.get_fixed_namespace().unwrap_or_default().into();
        Collection {
            client: self.client.clone(),
            kind,
            namespace,
        }
    }
}

async fn complete_write(
    collection: &Collection,
    name: &str,
    response: Result<ObjectState, ApiError>,
) -> WriteResult {
    match response {
        Ok(state) => WriteResult {
            result: Ok(()),
            state: Some(state),
        },
        Err(error) if error.is_conflict() || error.is_result_unknown() => {
            let read_back = collection.read_object(collection.get_default_version(), name);
            let state = tokio::time::timeout(READ_BACK_TIMEOUT, read_back)
                .await
                .ok()
                .and_then(Result::ok);
            WriteResult {
                result: Err(error),
                state,
            }
        }
        Err(error) => WriteResult {
            result: Err(error),
            state: None,
        },
    }
}
