//! The files that deliver a credential to its host.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::Path,
};

use anyhow::{Context, ensure};
use data_encoding::BASE64;
use serde_json::json;

use crate::cluster::host_credential::Credential;

pub(super) const INSTALL_FILE: &str = "install.sh";
pub(super) const IGNITION_FILE: &str = "credential.ign";
const TOKEN_FILE: &str = "host-token";
const KUBECONFIG_FILE: &str = "bootstrap.kubeconfig";
const PRIVATE_MODE: u32 = 0o600;
const PUBLIC_MODE: u32 = 0o644;
const GROUP_WRITE: u32 = 0o020;
const WORLD_WRITE: u32 = 0o002;

/// A file that both `install.sh` and the Ignition config write on the host.
struct HostFile<'a> {
    path: &'static str,
    mode: u32,
    contents: &'a str,
}

fn list_host_files<'a>(token: &'a str, kubeconfig: &'a str) -> [HostFile<'a>; 5] {
    let private = |path, contents| HostFile {
        path,
        mode: PRIVATE_MODE,
        contents,
    };
    let public = |path, contents| HostFile {
        path,
        mode: PUBLIC_MODE,
        contents,
    };
    [
        private("/etc/kubernetes/host-token", token),
        private("/etc/kubernetes/host-kubeconfig", kubeconfig),
        public(
            "/etc/kubernetes/host-credential.sh",
            include_str!("host/host-credential.sh"),
        ),
        public(
            "/etc/systemd/system/kubelet-host-credential.service",
            include_str!("host/kubelet-host-credential.service"),
        ),
        public(
            "/etc/systemd/system/kubelet.service.d/host-credential.conf",
            include_str!("host/kubelet-drop-in.conf"),
        ),
    ]
}

/// `tokenFile` is relative to the kubeconfig, so the pair works in any directory.
fn render_kubeconfig(server_url: &str, ca_bundle: &[u8]) -> anyhow::Result<String> {
    let cluster =
        json!({"server": server_url, "certificate-authority-data": BASE64.encode(ca_bundle)});
    Ok(serde_json::to_string_pretty(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubelet",
        "contexts": [{"name": "kubelet", "context": {"cluster": "local", "user": "kubelet"}}],
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "kubelet", "user": {"tokenFile": TOKEN_FILE}}],
    }))? + "\n")
}

/// Spec 3.2 is what OpenShift has accepted since 4.7.
fn render_ignition(files: &[HostFile]) -> anyhow::Result<String> {
    let render_file = |HostFile {
                           path,
                           mode,
                           contents,
                       }: &HostFile| {
        let source = format!("data:;base64,{}", BASE64.encode(contents.as_bytes()));
        json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": source}})
    };
    let files: Vec<_> = files.iter().map(render_file).collect();
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}});
    Ok(serde_json::to_string_pretty(&config)? + "\n")
}

fn render_install_script(files: &[HostFile]) -> String {
    let render_call = |HostFile {
                           path,
                           mode,
                           contents,
                       }: &HostFile| {
        format!(
            "    write_file {path} {mode:o} '{}'\n",
            contents.replace('\'', r"'\''")
        )
    };
    let calls: String = files.iter().map(render_call).collect();
    include_str!("host/install.sh").replace("    # FILES\n", &calls)
}

/// The standard library has no `geteuid`, and a new pipe belongs to the effective user.
fn read_effective_uid() -> io::Result<u32> {
    let (reader, _writer) = io::pipe()?;
    Ok(File::from(OwnedFd::from(reader)).metadata()?.uid())
}

/// Whoever can write to `path` could replace `install.sh`, which runs as root. So an existing
/// directory must be our own, and loses its group's write permission.
pub(super) fn create_private_directory(path: &Path) -> anyhow::Result<()> {
    let create = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let metadata = fs::metadata(path)?;
        ensure!(
            metadata.uid() == read_effective_uid()?,
            "it belongs to another user"
        );
        ensure!(
            metadata.mode() & WORLD_WRITE == 0,
            "every user can write to it"
        );
        if metadata.mode() & GROUP_WRITE != 0 {
            fs::set_permissions(path, Permissions::from_mode(metadata.mode() & !GROUP_WRITE))?;
        }
        Ok(())
    };
    create().with_context(|| format!("cannot use directory {} for credentials", path.display()))
}

/// Replaces `path` by a rename, so that an existing file's mode or link target never receives the
/// contents.
fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary_path = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(PRIVATE_MODE)
        .open(&temporary_path)?;
    let result = file
        .write_all(contents)
        .and_then(|()| fs::rename(&temporary_path, path));
    result.inspect_err(|_| drop(fs::remove_file(&temporary_path)))
}

pub(super) fn write_files(
    directory: &Path,
    credential: &Credential,
    server_url: &str,
) -> anyhow::Result<()> {
    let kubeconfig = render_kubeconfig(server_url, &credential.ca_bundle)?;
    let host_files = list_host_files(&credential.token, &kubeconfig);
    create_private_directory(directory)?;
    for (name, contents) in [
        (TOKEN_FILE, &credential.token),
        (KUBECONFIG_FILE, &kubeconfig),
        (IGNITION_FILE, &render_ignition(&host_files)?),
        (INSTALL_FILE, &render_install_script(&host_files)),
    ] {
        let path = directory.join(name);
        write_private_file(&path, contents.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_directory_that_others_can_write_to_is_tightened_or_refused() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path();
        fs::set_permissions(path, Permissions::from_mode(0o775)).unwrap();
        create_private_directory(path).unwrap();
        assert_eq!(fs::metadata(path).unwrap().mode(), 0o040_755);

        let get_cause = |path| {
            create_private_directory(path)
                .unwrap_err()
                .root_cause()
                .to_string()
        };
        fs::set_permissions(path, Permissions::from_mode(0o1777)).unwrap();
        assert_eq!(get_cause(path), "every user can write to it");

        // Only root can give a directory away, and `/` is then foreign to everyone else.
        let is_root = std::os::unix::fs::chown(path, Some(65534), None).is_ok();
        let foreign_path = if is_root { path } else { Path::new("/") };
        assert_eq!(get_cause(foreign_path), "it belongs to another user");
    }

    #[test]
    fn the_files_are_private_and_replace_what_was_there() {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name| directory.path().join(name);
        fs::write(get_path("other"), "unchanged").unwrap();
        symlink(get_path("other"), get_path(TOKEN_FILE)).unwrap();
        fs::write(get_path(INSTALL_FILE), "world-readable").unwrap();
        let credential = Credential {
            token: "sec'ret".into(),
            ca_bundle: b"ca".into(),
            created_at: jiff::Timestamp::UNIX_EPOCH,
        };
        write_files(directory.path(), &credential, "https://[2001:db8::1]:6443").unwrap();

        let [token, kubeconfig, _, script] =
            [TOKEN_FILE, KUBECONFIG_FILE, IGNITION_FILE, INSTALL_FILE].map(|name| {
                let mode = fs::symlink_metadata(get_path(name))
                    .unwrap()
                    .permissions()
                    .mode();
                assert_eq!(mode, 0o100_600, "{name}");
                fs::read_to_string(get_path(name)).unwrap()
            });
        assert_eq!(fs::read_to_string(get_path("other")).unwrap(), "unchanged");
        assert_eq!(token, credential.token);
        assert!(!kubeconfig.contains(&token));
        assert!(
            script.contains(r"write_file /etc/kubernetes/host-token 600 'sec'\''ret'"),
            "{script}"
        );
    }
}
