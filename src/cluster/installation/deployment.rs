//! The fields of a Deployment that locate a controller's settings. k8s-openapi's type adds 1 MB to
//! the binary.

use k8s_openapi::api::core::v1::{ConfigMapVolumeSource, EnvVar, VolumeMount};
use kube::core::{NotUsed, Object};
use serde::Deserialize;

pub(super) type Deployment = Object<DeploymentSpec, NotUsed>;

#[derive(Clone, Deserialize)]
pub(super) struct DeploymentSpec {
    pub replicas: Option<i32>,
    pub template: PodTemplate,
}

#[derive(Clone, Deserialize)]
pub(super) struct PodTemplate {
    pub spec: PodSpec,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub containers: Vec<Container>,
    pub service_account_name: Option<String>,
    pub volumes: Option<Vec<Volume>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Container {
    pub command: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<EnvVar>>,
    pub volume_mounts: Option<Vec<VolumeMount>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    pub name: String,
    pub config_map: Option<ConfigMapVolumeSource>,
}
