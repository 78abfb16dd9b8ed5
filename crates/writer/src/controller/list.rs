//! Lists one collection into the cache.
//!
//! A writer lists the CSRs first. Every other list then starts after those CSRs were created, so it
//! confirms their evidence, and a backlog does not read the inventory twice.

use std::rc::Rc;

use rules::model::resource::Kind;
use tokio::{sync::SetOnce, time::Instant};

use crate::{
    kubernetes::{
        ApiError,
        collection::{Collection, ObjectState},
    },
    version::{CollectionIndex, ListVersions},
};

/// The end of a list of one collection.
pub(super) struct ListSummary {
    pub collection_index: CollectionIndex,
    /// `None` if the kind is not served.
    pub api_version: Option<&'static str>,
    pub versions: ListVersions,
    /// Whether it is a list of CSRs that every other list started after.
    pub is_initial_csr_list: bool,
    pub finished_at: Instant,
}

/// Orders the lists of one cache.
#[derive(Clone)]
pub struct ListOrder {
    /// The other kinds are listed once this is set.
    csr_list_attempted: Rc<SetOnce<()>>,
}

impl ListOrder {
    /// For a command that writes nothing.
    pub fn new_concurrent() -> Self {
        Self {
            csr_list_attempted: Rc::new(SetOnce::new_with(Some(()))),
        }
    }

    pub fn new_csrs_first() -> Self {
        Self {
            csr_list_attempted: Rc::default(),
        }
    }

    /// Lists `collection` into `on_object`.
    pub(super) async fn list_collection(
        &self,
        collection_index: CollectionIndex,
        collection: &Collection,
        on_object: impl AsyncFn(ObjectState),
    ) -> Result<ListSummary, ApiError> {
        if collection.kind != Kind::Csr {
            self.csr_list_attempted.wait().await;
        }
        let (is_initial_csr_list, mut versions) = (
            !self.csr_list_attempted.initialized(),
            ListVersions::default(),
        );
        let record_and_forward = async |state: ObjectState| {
            // A list is one snapshot, so all of its objects existed before the first one arrived.
            _ = self.csr_list_attempted.set(());
            versions.objects.extend(
                state
                    .version
                    .version
                    .clone()
                    .map(|version| (state.key.name.clone(), version)),
            );
            on_object(state).await;
        };
        let result = collection.list_objects(record_and_forward).await;
        // Also after a failure, so that the other kinds report their own errors.
        _ = self.csr_list_attempted.set(());
        let position = result?;
        let api_version = position.as_ref().map(|position| position.api_version);
        versions.as_of = position.map_or_default(|position| position.resource_version);
        Ok(ListSummary {
            collection_index,
            api_version,
            versions,
            is_initial_csr_list,
            finished_at: Instant::now(),
        })
    }
}
