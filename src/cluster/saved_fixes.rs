//! Saved fixes: the one ConfigMap in which `diagnose --apply` keeps what an operator confirmed.
//!
//! This is a stored format. `docs/diagnose.md` specifies it, and every later release must read it.
//! The controller never reads it, so write access to admission records cannot change its policy.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::{List, api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::api::ListParams;
use rules::{model::admission_record::RECORD_NAMESPACE, policy::PolicyError, text};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use writer::kubernetes::{
    ApiClient, ApiError, READ_TIMEOUT, ResourcePath, backoff::retry_with_backoff,
    claim::create_record_namespace,
};

use crate::{
    cluster::saved_objects::parse_saved_objects,
    policy_addition::{PolicyAddition, add_to_document},
    policy_document::PolicyDocument,
};

pub const CONFIG_MAP_NAME: &str = "saved-fixes";
const VERSION_KEY: &str = "formatVersion";
const FORMAT_VERSION: &str = "1";
const INVENTORY_KEY: &str = "inventory";
/// Followed by a number, which increases with each addition.
const FIX_KEY_PREFIX: &str = "fix-";
/// A write fails only if another operator's has succeeded since the read.
const MAX_WRITE_ATTEMPTS: usize = 10;

/// A value with the user who confirmed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Confirmed<T> {
    #[serde(flatten)]
    pub value: T,
    /// `None` if the API server does not reveal the username.
    pub confirmed_by: Option<String>,
    pub confirmed_at: Timestamp,
}

impl<T> Confirmed<T> {
    /// Such as "confirmed by admin at 2027-01-31T18:00:00Z".
    pub fn describe_confirmation(&self) -> String {
        let user = self.confirmed_by.as_deref().unwrap_or("an unknown user");
        format!("confirmed by {user} at {}", self.confirmed_at)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InventoryFlags {
    pub namespaces: Vec<String>,
    pub cluster_names: Vec<String>,
    /// Whether they describe an inventory in another cluster.
    pub remote: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SavedFixes {
    pub inventory: Option<Confirmed<InventoryFlags>>,
    /// By the number in the key.
    pub additions: BTreeMap<u32, Confirmed<PolicyAddition>>,
}

/// One write of `diagnose --apply`.
pub enum Update<'a> {
    SetInventory(&'a Confirmed<InventoryFlags>),
    AddFixes(&'a [Confirmed<PolicyAddition>]),
}

impl SavedFixes {
    /// A missing ConfigMap has no fixes.
    pub fn parse(config_map: Option<&ConfigMap>) -> anyhow::Result<Self> {
        let Some(config_map) = config_map else {
            return Ok(Self::default());
        };
        Self::parse_data(config_map.data.clone().unwrap_or_default()).with_context(|| {
            format!("invalid saved fixes in ConfigMap {RECORD_NAMESPACE}/{CONFIG_MAP_NAME}")
        })
    }

    fn parse_data(mut data: BTreeMap<String, String>) -> anyhow::Result<Self> {
        fn parse_value<T: DeserializeOwned>(key: &str, value: &str) -> anyhow::Result<T> {
            serde_json::from_str(value).with_context(|| format!("data.{key}"))
        }
        let version = data.remove(VERSION_KEY).unwrap_or_default();
        ensure!(
            version == FORMAT_VERSION,
            "data.{VERSION_KEY} is {}, expected {FORMAT_VERSION}: if a later release wrote it, \
             upgrade this program",
            text::quote_text(&version)
        );
        let mut fixes = Self::default();
        for (key, value) in &data {
            if key == INVENTORY_KEY {
                fixes.inventory = Some(parse_value(key, value)?);
                continue;
            }
            let number = key
                .strip_prefix(FIX_KEY_PREFIX)
                .and_then(|number| number.parse().ok());
            let Some(number) = number.filter(|number| format_fix_key(*number) == *key) else {
                bail!("unknown key data.{key}: expected {INVENTORY_KEY} or {FIX_KEY_PREFIX}NUMBER");
            };
            fixes.additions.insert(number, parse_value(key, value)?);
        }
        Ok(fixes)
    }

    pub fn is_empty(&self) -> bool {
        self.inventory.is_none() && self.additions.is_empty()
    }

    /// The default policy with the additions, each under a comment that has its key.
    pub fn render_policy(&self) -> Result<String, PolicyError> {
        let (mut document, policy) = PolicyDocument::parse("{}")?;
        let additions = self.additions.iter().map(|(number, addition)| {
            (
                &addition.value,
                format!(
                    "Saved as {}, {}.",
                    format_fix_key(*number),
                    addition.describe_confirmation()
                ),
            )
        });
        add_to_document(&mut document, &policy, additions);
        Ok(document.render_yaml(""))
    }

    /// The keys that `update` adds to or replaces in these fixes.
    fn build_data(&self, update: &Update) -> BTreeMap<String, String> {
        let mut data = BTreeMap::from([(VERSION_KEY.to_owned(), FORMAT_VERSION.to_owned())]);
        match update {
            Update::SetInventory(flags) => {
                _ = data.insert(INVENTORY_KEY.into(), json!(flags).to_string());
            }
            Update::AddFixes(additions) => {
                let mut number = self.additions.keys().last().copied().unwrap_or(0);
                for addition in *additions {
                    if !self
                        .additions
                        .values()
                        .any(|saved| saved.value == addition.value)
                    {
                        number += 1;
                        data.insert(format_fix_key(number), json!(addition).to_string());
                    }
                }
            }
        }
        data
    }
}

fn format_fix_key(number: u32) -> String {
    format!("{FIX_KEY_PREFIX}{number}")
}

/// Uses `list`, which every reader of admission records is allowed.
pub async fn read_config_map(client: &ApiClient) -> Result<Option<ConfigMap>, ApiError> {
    let selector = ListParams::default().fields(&format!("metadata.name={CONFIG_MAP_NAME}"));
    let path = ResourcePath::from_type::<ConfigMap>(RECORD_NAMESPACE);
    let list = retry_with_backoff(async || {
        client
            .send::<List<ConfigMap>>(path.list(&selector), READ_TIMEOUT)
            .await
    });
    Ok(list.await?.items.pop())
}

/// `objects` are those that a dump kept whole.
pub fn find_config_map(objects: &[Value]) -> Option<ConfigMap> {
    parse_saved_objects(objects, "ConfigMap").remove(&(RECORD_NAMESPACE, CONFIG_MAP_NAME))
}

/// Each write is conditional on the version that it read, so concurrent operators lose nothing.
pub async fn save_update(client: &ApiClient, update: &Update<'_>) -> anyhow::Result<()> {
    let path = ResourcePath::from_type::<ConfigMap>(RECORD_NAMESPACE);
    for _ in 0..MAX_WRITE_ATTEMPTS {
        let present = read_config_map(client).await?;
        let patch = ConfigMap {
            data: Some(SavedFixes::parse(present.as_ref())?.build_data(update)),
            metadata: ObjectMeta {
                name: Some(CONFIG_MAP_NAME.into()),
                resource_version: present
                    .as_ref()
                    .and_then(|present| present.metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            ..ConfigMap::default()
        };
        let call = if present.is_some() {
            path.merge_patch(CONFIG_MAP_NAME, &patch)
        } else {
            path.create(&patch)
        };
        match client.send::<IgnoredAny>(call, READ_TIMEOUT).await {
            Ok(_) => return Ok(()),
            Err(error) if present.is_none() && error.get_status_code() == Some(404) => {
                create_record_namespace(client).await?;
            }
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!(
        "ConfigMap {RECORD_NAMESPACE}/{CONFIG_MAP_NAME} changed during each of \
         {MAX_WRITE_ATTEMPTS} writes"
    )
}
