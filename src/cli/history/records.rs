//! The admission records that `history` reads, from a cluster or from a dump.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use rules::model::{admission_record::RECORD_NAMESPACE, resource::Kind};
use serde_json::Value;
use writer::kubernetes::{ApiError, Clusters, backoff::retry_with_backoff};

use crate::{cluster::saved_objects::select_saved_objects, report::history::HostHistory};

pub(super) enum Records {
    /// Listed for each pass, so that none is kept.
    Live(Clusters),
    Saved(Vec<HostHistory>),
}

impl Records {
    pub(super) async fn visit_records(
        &self,
        mut on_record: impl FnMut(HostHistory),
    ) -> Result<(), ApiError> {
        let collection = match self {
            Self::Live(clusters) => clusters.get_collection(Kind::AdmissionRecord),
            Self::Saved(records) => {
                records.iter().cloned().for_each(on_record);
                return Ok(());
            }
        };
        // A retry starts again at the first page.
        let mut visited_names = HashSet::new();
        let mut on_item = async |config_map: ConfigMap| {
            let name = config_map.name_any();
            let history = HostHistory::parse(&name, &config_map.data.unwrap_or_default());
            if visited_names.insert(name)
                && let Some(history) = history
            {
                on_record(history);
            }
        };
        let path = collection.get_default_path();
        retry_with_backoff(async || {
            collection
                .list_pages(|params| path.list(params), &mut on_item)
                .await
        })
        .await?;
        Ok(())
    }
}

/// An edited file may have values that are not strings. They are read as JSON, so that no record is
/// skipped.
pub(super) fn parse_saved_records(objects: &[Value]) -> Vec<HostHistory> {
    let format_value = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let parse_record = |name, object: &Value| {
        let data = object["data"].as_object().into_iter().flatten();
        HostHistory::parse(
            name,
            &data
                .map(|(key, value)| (key.clone(), format_value(value)))
                .collect(),
        )
    };
    select_saved_objects(objects, "ConfigMap")
        .into_iter()
        .filter(|((namespace, _), _)| *namespace == RECORD_NAMESPACE)
        .filter_map(|((_, name), object)| parse_record(name, object))
        .collect()
}
