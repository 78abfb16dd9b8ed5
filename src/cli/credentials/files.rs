//! The files that deliver a credential to its host.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use anyhow::Context;
use data_encoding::BASE64;
use serde_json::json;

use crate::cluster::host_credential::Credential;

pub(super) const TOKEN_FILE: &str = "host-token";
pub(super) const KUBECONFIG_FILE: &str = "bootstrap.kubeconfig";
pub(super) const IGNITION_FILE: &str = "credential.ign";
pub(super) const TOKEN_PATH: &str = "/etc/kubernetes/host-token";
const FILE_MODE: u32 = 0o600;

/// The kubelet's `--bootstrap-kubeconfig`, on OpenShift or with kubeadm.
pub(super) fn get_kubeconfig_path(is_openshift: bool) -> &'static str {
    if is_openshift { "/etc/kubernetes/kubeconfig" } else { "/etc/kubernetes/bootstrap-kubelet.conf" }
}

/// The token is in its own file because OpenShift's machine-config daemon rewrites the kubeconfig, and may log it.
/// `tokenFile` is relative to the kubeconfig, so the pair works in any directory.
fn render_kubeconfig(server_url: &str, ca_bundle: &[u8]) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubelet",
        "contexts": [{"name": "kubelet", "context": {"cluster": "local", "user": "kubelet"}}],
        "clusters": [{"name": "local", "cluster": {"server": server_url, "certificate-authority-data": BASE64.encode(ca_bundle)}}],
        "users": [{"name": "kubelet", "user": {"tokenFile": TOKEN_FILE}}],
    }))? + "\n")
}

/// Spec 3.2 is what OpenShift has accepted since 4.7.
fn render_ignition(files: [(&str, &[u8]); 2]) -> anyhow::Result<String> {
    let files = files.map(|(path, contents)| {
        // A merge keeps the fields that this entry omits, so `compression` must override the served config's.
        let contents = json!({"source": format!("data:;base64,{}", BASE64.encode(contents)), "compression": ""});
        json!({"path": path, "mode": FILE_MODE, "overwrite": true, "contents": contents})
    });
    Ok(serde_json::to_string_pretty(&json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}}))? + "\n")
}

pub(super) fn create_private_directory(path: &Path) -> anyhow::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create directory {}", path.display()))
}

/// Replaces `path` by a rename, so that an existing file's mode or link target never receives the contents.
fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary_path = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(FILE_MODE).open(&temporary_path)?;
    let result = file.write_all(contents).and_then(|()| fs::rename(&temporary_path, path));
    result.inspect_err(|_| drop(fs::remove_file(&temporary_path)))
}

pub(super) fn write_files(
    directory: &Path,
    credential: &Credential,
    server_url: &str,
    is_openshift: bool,
) -> anyhow::Result<()> {
    let kubeconfig = render_kubeconfig(server_url, &credential.ca_bundle)?;
    let ignition =
        render_ignition([(TOKEN_PATH, &credential.token), (get_kubeconfig_path(is_openshift), kubeconfig.as_bytes())])?;
    create_private_directory(directory)?;
    for (name, contents) in [
        (TOKEN_FILE, &*credential.token),
        (KUBECONFIG_FILE, kubeconfig.as_bytes()),
        (IGNITION_FILE, ignition.as_bytes()),
    ] {
        let path = directory.join(name);
        write_private_file(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_files_are_private_and_the_fragment_holds_the_other_two() {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name| directory.path().join(name);
        fs::write(get_path("other"), "unchanged").unwrap();
        symlink(get_path("other"), get_path(TOKEN_FILE)).unwrap();
        fs::write(get_path(IGNITION_FILE), "world-readable").unwrap();
        let credential = Credential { token: b"secret".into(), ca_bundle: b"ca".into() };
        write_files(directory.path(), &credential, "https://[2001:db8::1]:6443", true).unwrap();

        let [token, kubeconfig, ignition] = [TOKEN_FILE, KUBECONFIG_FILE, IGNITION_FILE].map(|name| {
            assert_eq!(fs::symlink_metadata(get_path(name)).unwrap().permissions().mode(), 0o100_600, "{name}");
            fs::read_to_string(get_path(name)).unwrap()
        });
        assert_eq!(fs::read_to_string(get_path("other")).unwrap(), "unchanged");
        assert!(token == "secret" && !kubeconfig.contains("secret") && TOKEN_PATH.ends_with(TOKEN_FILE));
        let files = &serde_json::from_str::<Value>(&ignition).unwrap()["storage"]["files"];
        for (file, path, contents) in
            [(&files[0], TOKEN_PATH, token), (&files[1], "/etc/kubernetes/kubeconfig", kubeconfig)]
        {
            assert_eq!((&file["path"], &file["mode"]), (&json!(path), &json!(0o600)));
            assert_eq!(file["contents"]["source"], format!("data:;base64,{}", BASE64.encode(contents.as_bytes())));
        }
    }
}
