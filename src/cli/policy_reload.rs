//! Loads the policy for `run`, and again whenever its file changes or the process receives SIGHUP.

mod change_detector;
mod write_monitor;

use std::{os::unix::fs::MetadataExt, path::Path, time::Duration};

use data_encoding::HEXLOWER;
use futures::Stream;
use ring::digest::{SHA256, digest};
use rules::{
    policy::{Policy, settings::Settings},
    text,
};
use tokio::signal::unix::Signal;
use writer::{controller::lookup::Lookups, kubernetes::ApiClient};

use self::{
    change_detector::{ChangeDetector, FileContents},
    write_monitor::WriteMonitor,
};
use super::options::{CommandTarget, Options, parse_policy, read_policy_text};
use crate::service::LoadedPolicy;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Follows symbolic links, so it also changes when a ConfigMap volume swaps its `..data` link.
/// `None` also for a pipe, which can be read only once.
type FileSignature = Option<(u64, u64, i64, i64)>;

fn read_signature(path: &Path) -> FileSignature {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    ))
}

struct PolicyFile<'a> {
    path: &'a Path,
    /// From before `contents` was read.
    signature: FileSignature,
    contents: FileContents,
}

impl<'a> PolicyFile<'a> {
    fn read(path: &'a Path) -> Self {
        let signature = read_signature(path);
        Self {
            path,
            signature,
            contents: read_policy_text(path).map_err(|error| error.to_string()),
        }
    }

    /// Updates `contents` to the next ones to load.
    async fn wait_for_change(&mut self, monitor: &mut WriteMonitor, hangups: &mut Signal) {
        let mut detector = ChangeDetector::new(self.contents.clone());
        let mut latest = Self {
            path: self.path,
            signature: self.signature,
            contents: self.contents.clone(),
        };
        loop {
            if tokio::time::timeout(POLL_INTERVAL, hangups.recv())
                .await
                .is_ok()
            {
                *self = Self::read(self.path);
                return;
            }
            let is_incomplete = monitor.is_written_during(self.path, || {
                if read_signature(self.path) != latest.signature {
                    latest = Self::read(self.path);
                }
            });
            if is_incomplete {
                // A write can end within the resolution of the file's timestamps.
                latest.signature = None;
                continue;
            }
            if let Some(contents) = detector.record_sample(&latest.contents) {
                // The file may already have later contents, so the next poll reads it again.
                (self.signature, self.contents) = (None, contents);
                return;
            }
        }
    }
}

pub(super) struct PolicyLoader<'a> {
    options: &'a Options,
    /// As last loaded, valid or not. `None` without `--policy`.
    file: Option<(WriteMonitor, PolicyFile<'a>)>,
}

impl<'a> PolicyLoader<'a> {
    pub(super) fn new(options: &'a Options) -> Self {
        Self {
            options,
            file: options
                .policy
                .as_deref()
                .map(|path| (WriteMonitor::new(path), PolicyFile::read(path))),
        }
    }

    /// Returns the settings, and the digest that identifies the policy.
    pub(super) fn load_settings(&self) -> anyhow::Result<(Settings, String)> {
        let (mut policy, mut policy_digest) = (Policy::default(), "none".to_owned());
        if let Some((_, file)) = &self.file {
            let policy_text = file.contents.clone().map_err(anyhow::Error::msg)?;
            policy = parse_policy(file.path, &policy_text)?;
            policy_digest = HEXLOWER.encode(&digest(&SHA256, policy_text.as_bytes()).as_ref()[..8]);
        }
        Ok((
            self.options
                .merge_settings(policy, CommandTarget::Workstation)?,
            policy_digest,
        ))
    }

    /// Yields the policy after each change to its file's contents and each signal on `hangups`.
    pub(super) fn into_reloads(
        self,
        client: ApiClient,
        hangups: Signal,
    ) -> impl Stream<Item = Result<LoadedPolicy, String>> {
        futures::stream::unfold(
            (self, client, hangups),
            async |(mut loader, client, mut hangups)| {
                let (monitor, file) = loader.file.as_mut()?;
                file.wait_for_change(monitor, &mut hangups).await;
                let result = loader
                    .load_settings()
                    .and_then(|loaded| attach_lookups(loaded, &client));
                let result = result
                    .map_err(|error| text::escape_text(&text::format_error_chain(error.as_ref())));
                Some((result, (loader, client, hangups)))
            },
        )
    }
}

pub(super) fn attach_lookups(
    (settings, digest): (Settings, String),
    client: &ApiClient,
) -> anyhow::Result<LoadedPolicy> {
    Ok(LoadedPolicy {
        lookups: Lookups::new(&settings.policy, Some(client.clone()))?,
        settings,
        digest,
    })
}
