//! Finds the installed controllers and their policies, in two sequential round trips.
//!
//! Anyone who can create a namespace can create a Deployment with our labels. A controller is
//! therefore trusted only if a ClusterRoleBinding lets its ServiceAccount approve: whoever can edit
//! that one can already approve.

mod deployment;

use std::{collections::BTreeMap, path::Path};

use futures::future::{MaybeDone, join, maybe_done, try_join_all};
use k8s_openapi::{
    List,
    api::{
        apps,
        core::v1::ConfigMap,
        rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule},
    },
};
use kube::{
    ResourceExt,
    api::{ListParams, ObjectList},
};
use rules::model::csr::KUBELET_SIGNERS;
use serde_json::{Value, json};
use writer::kubernetes::{ApiClient, ApiError, READ_TIMEOUT, ResourcePath};

use self::deployment::{Container, Deployment, PodSpec};
use crate::cluster::saved_objects::parse_saved_objects;

const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "metal-csr-approver");
const SERVICE_ACCOUNT_CA_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

type ConfigMaps = BTreeMap<String, BTreeMap<String, String>>;

/// A Deployment that runs `metal-csr-approver run`.
pub struct Installation {
    pub namespace: String,
    pub name: String,
    pub replica_count: i32,
    pod: PodSpec,
    container: Container,
    /// The data of the ConfigMaps that the container mounts, by ConfigMap name.
    pub config_maps: ConfigMaps,
}

impl Installation {
    fn from_deployment(deployment: Deployment) -> Option<Self> {
        deployment
            .labels()
            .get(NAME_LABEL.0)
            .filter(|value| *value == NAME_LABEL.1)?;
        let spec = deployment.spec;
        let pod = spec.template.spec;
        let container = pod
            .containers
            .iter()
            .find(|container| list_arguments(container).any(|word| word == "run"));
        Some(Self {
            namespace: deployment.metadata.namespace?,
            name: deployment.metadata.name?,
            replica_count: spec.replicas.unwrap_or(1),
            container: container?.clone(),
            pod,
            config_maps: BTreeMap::new(),
        })
    }

    pub fn format_id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The arguments after the program name, with `$(NAME)` expanded for variables that have a
    /// literal value.
    pub fn expand_arguments(&self) -> Vec<String> {
        let get_value = |name: &str| {
            self.container
                .env
                .iter()
                .flatten()
                .rfind(|variable| variable.name == name)?
                .value
                .clone()
        };
        // One pass: expanding the values too could grow an argument exponentially.
        let reference = regex::Regex::new(r"\$\(([^)]*)\)").expect("a fixed pattern");
        let substitute =
            |found: &regex::Captures| get_value(&found[1]).unwrap_or_else(|| found[0].into());
        let expand = |argument: &String| reference.replace_all(argument, substitute).into_owned();
        list_arguments(&self.container).map(expand).collect()
    }

    /// The name and key of the ConfigMap entry that the container sees at `path`.
    pub fn locate_file(&self, path: &Path) -> Option<(String, String)> {
        let mounts = self.container.volume_mounts.iter().flatten();
        let mount = mounts
            .filter(|mount| path.starts_with(&mount.mount_path))
            .max_by_key(|mount| mount.mount_path.len());
        let Some(mount) = mount else {
            // The API server adds this volume to every pod.
            return (path == SERVICE_ACCOUNT_CA_PATH)
                .then(|| ("kube-root-ca.crt".into(), "ca.crt".into()));
        };
        let sub_path = Path::new(mount.sub_path.as_deref().unwrap_or_default());
        let relative_path = sub_path.join(path.strip_prefix(&mount.mount_path).ok()?);
        let source = self
            .pod
            .volumes
            .iter()
            .flatten()
            .find(|volume| volume.name == mount.name)?
            .config_map
            .as_ref()?;
        let key = match source.items.as_deref().unwrap_or_default() {
            [] => relative_path.file_name()?.to_str()?,
            items => {
                &items
                    .iter()
                    .find(|item| Path::new(&item.path) == relative_path)?
                    .key
            }
        };
        Some((source.name.clone(), key.into()))
    }

    fn list_config_map_names(&self) -> impl Iterator<Item = &str> {
        self.pod
            .volumes
            .iter()
            .flatten()
            .filter_map(|volume| Some(volume.config_map.as_ref()?.name.as_str()))
    }

    async fn read_config_maps(&self, client: &ApiClient) -> Result<ConfigMaps, ApiError> {
        let path = ResourcePath::from_type::<ConfigMap>(&self.namespace);
        let reads = self
            .list_config_map_names()
            .map(|name| client.send_optional::<ConfigMap>(path.get(name)));
        let config_maps = try_join_all(reads).await?.into_iter().flatten();
        Ok(config_maps
            .map(|config_map| (config_map.name_any(), config_map.data.unwrap_or_default()))
            .collect())
    }

    /// A group subject does not count: `system:serviceaccounts` includes every user's accounts.
    fn is_subject_of(&self, binding: &ClusterRoleBinding) -> bool {
        let account = self
            .pod
            .service_account_name
            .as_deref()
            .unwrap_or("default");
        binding
            .subjects
            .iter()
            .flatten()
            .any(|subject| match subject.kind.as_str() {
                "ServiceAccount" => {
                    subject.name == account && subject.namespace.as_ref() == Some(&self.namespace)
                }
                "User" => {
                    subject.name == format!("system:serviceaccount:{}:{account}", self.namespace)
                }
                _ => false,
            })
    }
}

fn list_arguments(container: &Container) -> impl Iterator<Item = &String> {
    container
        .command
        .iter()
        .flatten()
        .skip(1)
        .chain(container.args.iter().flatten())
}

/// The Deployment that a labelled policy ConfigMap implies: one that mounts it and has no other
/// flags.
fn infer_deployment(config_map: &ConfigMap) -> Option<Deployment> {
    config_map.data.as_ref()?.get("policy.yaml")?;
    let mount = json!({"name": "policy", "mountPath": "/"});
    let pod = json!({
        "containers": [{"name": "approver", "args": ["run", "--policy=/policy.yaml"], "volumeMounts": [mount]}],
        "volumes": [{"name": "policy", "configMap": {"name": config_map.name_any()}}],
    });
    serde_json::from_value(
        json!({"metadata": config_map.metadata, "spec": {"template": {"spec": pod}}}),
    )
    .ok()
}

/// The controllers among the objects of a dump. Nothing is approved from a dump, so they need no
/// binding.
pub fn list_saved_installations(objects: &[Value]) -> Vec<Installation> {
    let config_maps = parse_saved_objects::<ConfigMap>(objects, "ConfigMap");
    let mut installations: Vec<_> = parse_saved_objects(objects, "Deployment")
        .into_values()
        .filter_map(Installation::from_deployment)
        .collect();
    let inferred = config_maps
        .values()
        .filter_map(infer_deployment)
        .filter_map(Installation::from_deployment);
    let has_deployment = |namespace: &str| {
        installations
            .iter()
            .any(|installation| installation.namespace == namespace)
    };
    let inferred: Vec<_> = inferred
        .filter(|installation| !has_deployment(&installation.namespace))
        .collect();
    installations.extend(inferred);
    for installation in &mut installations {
        let get_data = |name: &str| {
            let config_map = config_maps.get(&(&*installation.namespace, name))?;
            Some((name.to_owned(), config_map.data.clone()?))
        };
        installation.config_maps = installation
            .list_config_map_names()
            .filter_map(get_data)
            .collect();
    }
    installations
}

/// Whether `rules` allow writing the approval of a CSR for both kubelet signers: a policy governs
/// both.
fn allows_approval(rules: &[PolicyRule]) -> bool {
    let includes = |values: &Option<Vec<String>>, expected: &[&str]| {
        values
            .iter()
            .flatten()
            .any(|value| value == "*" || expected.contains(&value.as_str()))
    };
    let allows = |verbs: &[&str], resources: &[&str], names: &[&str]| {
        rules.iter().any(|rule| {
            let rule_names = rule.resource_names.as_deref().unwrap_or_default();
            includes(&rule.api_groups, &["certificates.k8s.io"])
                && includes(&rule.resources, resources)
                && includes(&Some(rule.verbs.clone()), verbs)
                && (rule_names.is_empty()
                    || rule_names.iter().any(|name| names.contains(&name.as_str())))
        })
    };
    allows(
        &["patch", "update"],
        &["certificatesigningrequests/approval", "*/approval"],
        &[],
    ) && KUBELET_SIGNERS
        .iter()
        .all(|signer| allows(&["approve"], &["signers"], &[signer, "kubernetes.io/*"]))
}

/// The controllers that a ClusterRoleBinding authorizes to approve, with their ConfigMaps.
pub async fn list_authorized_installations(
    client: &ApiClient,
) -> Result<Vec<Installation>, ApiError> {
    let selector = ListParams::default().labels(&format!("{}={}", NAME_LABEL.0, NAME_LABEL.1));
    let call = ResourcePath::from_type::<apps::v1::Deployment>("").list(&selector);
    let mut deployments = std::pin::pin!(client.send::<ObjectList<Deployment>>(call, READ_TIMEOUT));
    let call = ResourcePath::from_type::<ClusterRoleBinding>("").list(&ListParams::default());
    let mut bindings = std::pin::pin!(maybe_done(
        client.send::<List<ClusterRoleBinding>>(call, READ_TIMEOUT)
    ));
    // Both lists are requested at once. Without a Deployment, the bindings are not awaited and
    // their error is ignored.
    let deployments = loop {
        let is_pending = matches!(*bindings, MaybeDone::Future(_));
        tokio::select! {
            result = &mut deployments => break result?.items,
            () = &mut bindings, if is_pending => {}
        }
    };
    if deployments.is_empty() {
        return Ok(Vec::new());
    }
    bindings.as_mut().await;
    let bindings = bindings
        .take_output()
        .transpose()?
        .map_or_default(|list| list.items);
    let installations = deployments
        .into_iter()
        .filter_map(Installation::from_deployment);
    let results =
        installations.map(|installation| read_if_authorized(client, installation, &bindings));
    Ok(try_join_all(results).await?.into_iter().flatten().collect())
}

/// One controller with its ConfigMaps. The caller must have its own reason to trust it.
pub async fn read_installation(
    client: &ApiClient,
    namespace: &str,
    name: &str,
) -> Result<Option<Installation>, ApiError> {
    let deployment = client
        .send_optional(ResourcePath::from_type::<apps::v1::Deployment>(namespace).get(name))
        .await?;
    let Some(installation) = deployment.and_then(Installation::from_deployment) else {
        return Ok(None);
    };
    Ok(Some(Installation {
        config_maps: installation.read_config_maps(client).await?,
        ..installation
    }))
}

async fn read_if_authorized(
    client: &ApiClient,
    installation: Installation,
    bindings: &[ClusterRoleBinding],
) -> Result<Option<Installation>, ApiError> {
    let bindings: Vec<_> = bindings
        .iter()
        .filter(|binding| installation.is_subject_of(binding))
        .collect();
    if bindings.is_empty() {
        return Ok(None);
    }
    let role_path = ResourcePath::from_type::<ClusterRole>("");
    let roles = bindings
        .iter()
        .map(|binding| client.send_optional::<ClusterRole>(role_path.get(&binding.role_ref.name)));
    let (roles, config_maps) =
        join(try_join_all(roles), installation.read_config_maps(client)).await;
    let rules: Vec<_> = roles?
        .into_iter()
        .flatten()
        .flat_map(|role| role.rules.unwrap_or_default())
        .collect();
    // An unreadable ConfigMap is an error only for an authorized controller.
    allows_approval(&rules)
        .then(|| {
            Ok(Installation {
                config_maps: config_maps?,
                ..installation
            })
        })
        .transpose()
}

#[cfg(test)]
mod tests {
    use rules::model::csr::{CLIENT_SIGNER, SERVING_SIGNER};

    use super::*;

    #[test]
    fn approval_needs_both_the_subresource_and_both_kubelet_signers() {
        let build_rule = |verb: &str, resource: &str, names: &[&str]| json!({"apiGroups": ["certificates.k8s.io"], "verbs": [verb], "resources": [resource], "resourceNames": names});
        let subresource = build_rule("patch", "certificatesigningrequests/approval", &[]);
        for (rules, expected) in [
            (
                json!([
                    subresource,
                    build_rule("approve", "signers", &[SERVING_SIGNER])
                ]),
                false,
            ),
            (
                json!([
                    subresource,
                    build_rule("approve", "signers", &[CLIENT_SIGNER, SERVING_SIGNER])
                ]),
                true,
            ),
            (
                json!([
                    subresource,
                    build_rule("approve", "signers", &["kubernetes.io/*"])
                ]),
                true,
            ),
            (
                json!([{"apiGroups": ["*"], "verbs": ["*"], "resources": ["*"]}]),
                true,
            ),
            (
                json!([
                    subresource,
                    build_rule("approve", "signers", &["example.com/other"])
                ]),
                false,
            ),
            (json!([subresource]), false),
            (json!([build_rule("approve", "signers", &[])]), false),
            (
                json!([{"apiGroups": ["*"], "verbs": ["get", "list"], "resources": ["*"]}]),
                false,
            ),
        ] {
            assert_eq!(
                allows_approval(&serde_json::from_value::<Vec<_>>(rules.clone()).unwrap()),
                expected,
                "{rules}"
            );
        }
    }

    #[test]
    fn a_file_is_located_through_items_and_sub_paths() {
        let locate_policy = |mount: Value, items: Value| {
            let deployment = json!({
                "metadata": {"name": "a", "namespace": "b", "labels": {NAME_LABEL.0: NAME_LABEL.1}},
                "spec": {"template": {"spec": {
                    "containers": [{"name": "sidecar"}, {"name": "c", "args": ["run"], "volumeMounts": [mount]}],
                    "volumes": [{"name": "v", "configMap": {"name": "map", "items": items}}],
                }}},
            });
            let installation =
                Installation::from_deployment(serde_json::from_value(deployment).unwrap()).unwrap();
            installation
                .locate_file(Path::new("/etc/a/policy.yaml"))
                .map(|(name, key)| format!("{name} {key}"))
        };
        let directory = json!({"name": "v", "mountPath": "/etc/a"});
        let file = json!({"name": "v", "mountPath": "/etc/a/policy.yaml", "subPath": "site"});
        assert_eq!(
            locate_policy(directory.clone(), Value::Null).unwrap(),
            "map policy.yaml"
        );
        assert_eq!(
            locate_policy(directory, json!([{"key": "lab", "path": "policy.yaml"}])).unwrap(),
            "map lab"
        );
        assert_eq!(locate_policy(file, Value::Null).unwrap(), "map site");
        assert_eq!(
            locate_policy(json!({"name": "v", "mountPath": "/etc/ab"}), Value::Null),
            None
        );
    }
}
