//! Finds a cluster and its credentials the way kubectl does.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use data_encoding::BASE64_MIME;
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig},
};
use rules::text;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::{
    oid_registry::OID_NIST_EC_P521,
    prelude::{FromDer, X509Certificate},
};

use super::{proxy::select_proxy, transport};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(
        "no cluster: pass --kubeconfig, set KUBECONFIG, or read saved objects with --from (looked \
         for: {0})"
    )]
    NoCluster(String),
    #[error("cannot use {origin}: {cause}")]
    Invalid { origin: String, cause: String },
}

impl ConfigError {
    fn from_cause(origin: &str, error: impl Into<anyhow::Error>) -> Self {
        // A YAML error goes on to quote lines of the file, which hold keys.
        let cause = text::format_error_chain(error.into().as_ref())
            .lines()
            .next()
            .unwrap_or_default()
            .into();
        Self::Invalid {
            origin: origin.into(),
            cause,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Access {
    /// Without a path: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    Kubeconfig {
        path: Option<PathBuf>,
        context: Option<String>,
    },
    ServiceAccount,
}

impl Access {
    /// Reads the files, and returns a client with its server's URL.
    pub(super) fn build_client(&self) -> Result<(kube::Client, String), ConfigError> {
        let (origin, config) = match self.read_kubeconfig()? {
            Some((origin, kubeconfig)) => (origin, build_config(&kubeconfig)),
            None => (
                "the pod's service account".into(),
                Config::incluster().map_err(Into::into),
            ),
        };
        config
            .and_then(build_client)
            .map_err(|error| ConfigError::from_cause(&origin, error))
    }

    /// The merged kubeconfig with the selected context made current, and its description. `None`
    /// selects the pod's service account.
    fn read_kubeconfig(&self) -> Result<Option<(String, Kubeconfig)>, ConfigError> {
        let Self::Kubeconfig { path, context } = self else {
            return Ok(None);
        };
        let candidates = path
            .clone()
            .map_or_else(list_default_paths, |path| vec![path]);
        // kubectl skips missing files, unless one was named by a flag.
        let files: Vec<&PathBuf> = candidates
            .iter()
            .filter(|file| path.is_some() || file.exists())
            .collect();
        let names = text::format_list(candidates.iter().map(|file| file.display()));
        if files.is_empty() {
            let is_in_pod =
                context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
            return if is_in_pod {
                Ok(None)
            } else {
                Err(ConfigError::NoCluster(names))
            };
        }
        let mut merged = Kubeconfig::default();
        for file in files {
            let result = Kubeconfig::read_from(file).and_then(|mut next| {
                // kubectl writes an empty one to a file that has none.
                next.current_context.take_if(|name| name.is_empty());
                merged.merge(next)
            });
            merged = result.map_err(|error| {
                ConfigError::from_cause(&format!("kubeconfig {}", file.display()), error)
            })?;
        }
        merged.current_context = context.clone().or(merged.current_context);
        Ok(Some((format!("kubeconfig {names}"), merged)))
    }
}

fn list_default_paths() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect(),
    }
}

/// Replaces `Config::from_custom_kubeconfig`, which fails on values of `NO_PROXY` that kubectl
/// accepts.
fn build_config(kubeconfig: &Kubeconfig) -> anyhow::Result<Config> {
    let context_name = kubeconfig
        .current_context
        .as_ref()
        .context("it is empty or has no current-context, and --context is not given")?;
    let context = kubeconfig
        .contexts
        .iter()
        .find(|entry| entry.name == *context_name);
    let context = context.and_then(|entry| entry.context.as_ref());
    let context = context.with_context(|| format!("it has no context {context_name:?}"))?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|entry| entry.name == context.cluster);
    let cluster = cluster.and_then(|entry| entry.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let server = cluster.server.as_deref().unwrap_or_default().trim();
    let url = if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    };
    ensure!(
        !server.contains('@'),
        "the server of cluster {:?} has a user name in its URL",
        context.cluster
    );
    let url = url
        .parse()
        .with_context(|| format!("invalid server in cluster {:?}", context.cluster))?;

    let mut config = Config::new(url);
    let user = kubeconfig
        .auth_infos
        .iter()
        .find(|entry| Some(&entry.name) == context.user.as_ref());
    if let Some(credentials) = user.and_then(|entry| entry.auth_info.as_ref()) {
        config.auth_info = normalize_credentials(credentials)?;
    }
    if let Some(exec) = config
        .auth_info
        .exec
        .as_mut()
        .filter(|exec| exec.provide_cluster_info)
    {
        exec.cluster = Some(cluster.try_into()?);
    }
    config.default_namespace = context
        .namespace
        .clone()
        .filter(|name| !name.is_empty())
        .unwrap_or("default".into());
    config.root_cert = read_ca_bundle(cluster).context("invalid certificate-authority")?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    ensure!(
        !(config.accept_invalid_certs && config.root_cert.is_some()),
        "it sets both certificate-authority and insecure-skip-tls-verify"
    );
    config.tls_server_name = cluster
        .tls_server_name
        .clone()
        .filter(|name| !name.is_empty());
    let proxy_url = cluster.proxy_url.as_deref().filter(|url| !url.is_empty());
    config.proxy_url = proxy_url
        .map(str::parse)
        .transpose()
        .context("invalid proxy-url")?;
    Ok(config)
}

/// Makes kube read `credentials` as kubectl does, for which an empty string is an absent field.
fn normalize_credentials(credentials: &AuthInfo) -> anyhow::Result<AuthInfo> {
    let mut fields = serde_json::to_value(credentials)?;
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| value != "" && !value.is_null());
    }
    let mut credentials: AuthInfo = serde_json::from_value(fields)?;
    for path in [
        &mut credentials.token_file,
        &mut credentials.client_certificate,
        &mut credentials.client_key,
    ] {
        path.take_if(|path| is_empty_path(path));
    }
    // kubectl prefers the file to `token`, and trims it.
    if let Some(Ok(content)) = credentials.token_file.as_ref().map(std::fs::read_to_string) {
        // kube rereads a file every minute, but would send its newline. A `token` is read again
        // when the API server rejects it.
        let token = content.trim();
        credentials.token = if token == content {
            None
        } else {
            Some(token.into())
        };
    }
    Ok(credentials)
}

/// kube has resolved an empty path to the kubeconfig's directory.
fn is_empty_path(path: &str) -> bool {
    path.is_empty() || path.ends_with('/')
}

fn read_ca_bundle(cluster: &Cluster) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
    let data = cluster
        .certificate_authority_data
        .as_deref()
        .map(str::trim)
        .filter(|data| !data.is_empty());
    let path = cluster
        .certificate_authority
        .as_deref()
        .map(str::trim)
        .filter(|path| !is_empty_path(path));
    let pem = match (data, path) {
        (Some(data), _) => BASE64_MIME.decode(data.as_bytes())?,
        (None, Some(path)) => std::fs::read(path).with_context(|| path.to_owned())?,
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
    let certificates = certificates.collect::<Result<Vec<_>, _>>()?;
    ensure!(!certificates.is_empty(), "it holds no PEM certificate");
    Ok(Some(certificates))
}

fn has_p521_key(der: &[u8]) -> bool {
    X509Certificate::from_der(der).is_ok_and(|(_, certificate)| {
        let curve = certificate
            .public_key()
            .algorithm
            .parameters
            .as_ref()
            .and_then(|value| value.as_oid().ok());
        curve == Some(OID_NIST_EC_P521)
    })
}

fn build_client(mut config: Config) -> anyhow::Result<(kube::Client, String)> {
    ensure!(
        config
            .root_cert
            .as_ref()
            .is_none_or(|bundle| !bundle.iter().all(|der| has_p521_key(der))),
        "the cluster CA has an ECDSA P-521 key, which the TLS library cannot verify; it supports \
         RSA, P-256, P-384 and Ed25519"
    );
    if config.proxy_url.is_none() {
        let proxy = select_proxy(&config.cluster_url, |name| std::env::var(name).ok());
        config.proxy_url = proxy
            .map(|url| url.parse())
            .transpose()
            .context("invalid HTTPS_PROXY or HTTP_PROXY")?;
    }
    let server = config.cluster_url.to_string().trim_end_matches('/').into();
    Ok((transport::build_client(&config)?, server))
}
