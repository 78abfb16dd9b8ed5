//! Loads the policy for `run`, and again whenever its file changes or the process receives SIGHUP.

use std::{os::unix::fs::MetadataExt, path::Path, time::Duration};

use anyhow::ensure;
use data_encoding::HEXLOWER;
use futures::Stream;
use ring::digest::{SHA256, digest};
use rules::{
    policy::{Policy, settings::Settings},
    text,
};
use tokio::signal::unix::Signal;
use writer::{controller::lookup::Lookups, kubernetes::ApiClient};

use super::options::{CommandTarget, Options, parse_policy, read_policy_text};
use crate::service::LoadedPolicy;

/// A change is loaded once the file has stayed the same for one interval, so that a half-written file is not.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Follows symbolic links, so it also changes when a ConfigMap volume swaps its `..data` link.
type FileSignature = Option<(u64, u64, i64, i64)>;

fn read_signature(path: Option<&Path>) -> FileSignature {
    let metadata = path?.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

pub(super) struct PolicyLoader<'a> {
    options: &'a Options,
    /// Of the file when it was last read, valid or not.
    loaded_signature: FileSignature,
    has_loaded: bool,
}

impl<'a> PolicyLoader<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self { options, loaded_signature: None, has_loaded: false }
    }

    /// Returns the settings, and the digest that identifies the policy.
    pub(super) fn load_settings(&mut self) -> anyhow::Result<(Settings, String)> {
        let (mut policy, mut policy_digest) = (Policy::default(), "none".to_owned());
        if let Some(path) = self.options.policy.as_deref() {
            self.loaded_signature = read_signature(Some(path));
            let policy_text = read_policy_text(path)?;
            // `command > policy.yaml` leaves the file empty for a while, and the defaults may admit more.
            let is_truncated = self.has_loaded && policy_text.is_empty();
            ensure!(!is_truncated, "policy {} is empty; write {{}} to select the defaults", path.display());
            policy = parse_policy(path, &policy_text)?;
            policy_digest = HEXLOWER.encode(&digest(&SHA256, policy_text.as_bytes()).as_ref()[..8]);
        }
        self.has_loaded = true;
        Ok((self.options.merge_settings(policy, CommandTarget::Workstation)?, policy_digest))
    }

    /// Yields the policy after each change to its file and each signal on `hangups`.
    pub(super) fn into_reloads(
        self,
        client: ApiClient,
        hangups: Signal,
    ) -> impl Stream<Item = Result<LoadedPolicy, String>> {
        futures::stream::unfold((self, client, hangups), async |(mut loader, client, mut hangups)| {
            tokio::select! {
                _ = hangups.recv() => {}
                () = loader.wait_for_change() => {}
            }
            let result = loader.load_settings().and_then(|loaded| attach_lookups(loaded, &client));
            Some((
                result.map_err(|error| text::escape_text(&text::format_error_chain(error.as_ref()))),
                (loader, client, hangups),
            ))
        })
    }

    async fn wait_for_change(&self) {
        let mut previous = self.loaded_signature;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = read_signature(self.options.policy.as_deref());
            if current == previous && current != self.loaded_signature {
                return;
            }
            previous = current;
        }
    }
}

pub(super) fn attach_lookups(
    (settings, digest): (Settings, String),
    client: &ApiClient,
) -> anyhow::Result<LoadedPolicy> {
    Ok(LoadedPolicy { lookups: Lookups::new(&settings.policy, Some(client.clone()))?, settings, digest })
}
