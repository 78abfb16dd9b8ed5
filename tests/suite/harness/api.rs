//! A blocking client for an API server.

use std::{path::Path, sync::LazyLock};

use fixtures::Edit;
use http_body_util::BodyExt;
use kube::client::Body;
use rules::model::resource::Kind;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;
use tokio::runtime::Handle;

pub const CSR_PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
pub const ADMISSION_RECORD_PATH: &str = "/api/v1/namespaces/kube-metal-csr-approver/configmaps";

/// Drives every test's connections from one thread.
pub static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

/// The group, the plural and the namespace, which is empty for a cluster-scoped object.
fn get_resource_location(object: &Value) -> (&str, String, &str) {
    let (kind, version) = (
        object["kind"].as_str().unwrap(),
        object["apiVersion"].as_str().unwrap(),
    );
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    let plural = Kind::from_kind_and_group(kind, group).map_or_else(
        || kind.to_lowercase() + "s",
        |kind| kind.get_resource().plural.into(),
    );
    (
        group,
        plural,
        object["metadata"]["namespace"].as_str().unwrap_or_default(),
    )
}

pub fn get_collection_path(object: &Value) -> String {
    let (group, plural, namespace) = get_resource_location(object);
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("namespaces/{namespace}/")
    };
    format!(
        "/{}/{}/{scope}{plural}",
        if group.is_empty() { "api" } else { "apis" },
        object["apiVersion"].as_str().unwrap()
    )
}

pub fn get_object_path(object: &Value) -> String {
    format!("{}/{}", get_collection_path(object), object.get_name())
}

pub fn get_etcd_key(object: &Value) -> String {
    let directory = match get_resource_location(object) {
        ("", plural, _) if plural == "nodes" => "minions".into(),
        ("certificates.k8s.io", plural, _) => plural,
        (group, plural, namespace) => format!("{group}/{plural}/{namespace}"),
    };
    format!(
        "/registry/{}/{}",
        directory.trim_end_matches('/'),
        object.get_name()
    )
}

/// Where `oc adm inspect` saves an object.
pub fn get_must_gather_path(object: &Value) -> String {
    let (group, plural, namespace) = get_resource_location(object);
    let scope = if namespace.is_empty() {
        "cluster-scoped-resources".into()
    } else {
        format!("namespaces/{namespace}")
    };
    format!(
        "{scope}/{}/{plural}/{}.yaml",
        if group.is_empty() { "core" } else { group },
        object.get_name()
    )
}

/// A request to the API server. One that creates a CSR impersonates the CSR's requestor.
pub fn build_http_request(method: &str, path: &str, body: &Value) -> http::Request<Body> {
    let content_type = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let mut request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", content_type);
    if (method, path) == ("POST", CSR_PATH) {
        request = request.header(
            "impersonate-user",
            body["spec"]["username"].as_str().unwrap(),
        );
        for group in body["spec"]["groups"].as_array().unwrap() {
            request = request.header("impersonate-group", group.as_str().unwrap());
        }
    }
    request
        .body(if body.is_null() {
            Body::empty()
        } else {
            body.to_string().into_bytes().into()
        })
        .unwrap()
}

impl Api {
    /// `credentials` are the server's CA and a token.
    pub fn new(url: &str, credentials: Option<(&Path, &str)>) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.default_retry = false;
        if let Some((ca, token)) = credentials {
            config.root_cert = Some(vec![CertificateDer::from_pem_file(ca).unwrap().to_vec()]);
            config.auth_info.token = Some(token.into());
        }
        let _context = RUNTIME.enter();
        Self {
            client: config.try_into().unwrap(),
        }
    }

    /// The status and the body. The status is 0 if there was no response.
    pub async fn send_http_request(&self, request: http::Request<Body>) -> (u16, String) {
        let result = async {
            let response = self.client.send(request).await?;
            Ok::<_, kube::Error>((
                response.status().as_u16(),
                response.into_body().collect().await?.to_bytes(),
            ))
        };
        result.await.map_or_else(
            |error| (0, error.to_string()),
            |(status, body)| (status, String::from_utf8_lossy(&body).into()),
        )
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> (u16, String) {
        RUNTIME.block_on(self.send_http_request(build_http_request(method, path, body)))
    }

    /// A call that must succeed.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, text) = self.call(method, path, body);
        assert!(
            (200..300).contains(&status),
            "{method} {path}: {status} {text}"
        );
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null)
    }

    pub fn try_get(&self, path: &str) -> Option<String> {
        Some(self.call("GET", path, &Value::Null))
            .filter(|(status, _)| *status == 200)
            .map(|(_, text)| text)
    }

    #[track_caller]
    pub fn list_items(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    /// Creates `object`, then writes its status subresource if it has a status.
    #[track_caller]
    pub fn create(&self, object: &Value) {
        let created = self.send("POST", &get_collection_path(object), object);
        if object["status"].is_object() {
            self.send(
                "PUT",
                &(get_object_path(object) + "/status"),
                &created.with_field("status", &object["status"]),
            );
        }
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.send("DELETE", &get_object_path(object), &Value::Null);
    }
}
