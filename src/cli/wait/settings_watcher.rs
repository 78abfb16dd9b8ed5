//! Detects a change to the settings that a wait adopted: a controller's, or the saved fixes.

use std::time::Duration;

use anyhow::ensure;
use futures::Stream;
use rules::{policy::settings::Settings, text};
use writer::kubernetes::Clusters;

use crate::cli::{
    options::Options,
    settings_source::{SettingsOrigin, SettingsSource, read_live_settings},
};

const POLL_INTERVAL: Duration = Duration::from_secs(3);

pub(super) enum SettingsEvent {
    Changed(Box<Settings>, SettingsSource),
    /// The settings in effect stay, as a controller's do while its policy is invalid.
    Unreadable(String),
}

pub(super) struct SettingsWatcher<'a> {
    pub options: &'a Options,
    pub clusters: &'a Clusters,
    /// Those of the command line.
    pub own_settings: &'a Settings,
    /// Of the settings in effect.
    pub source: SettingsSource,
}

fn is_controller(source: &SettingsSource) -> bool {
    matches!(source.origin, SettingsOrigin::Controller { .. })
}

impl SettingsWatcher<'_> {
    pub(super) fn into_events(self) -> impl Stream<Item = SettingsEvent> {
        futures::stream::unfold((self, None), async |(mut watcher, mut last_error)| {
            // With `--policy` nothing is adopted.
            while watcher.options.policy.is_none() {
                tokio::time::sleep(POLL_INTERVAL).await;
                match watcher.read_settings().await {
                    Ok((_, source)) if source == watcher.source => last_error = None,
                    Ok((settings, source)) => {
                        watcher.source = source.clone();
                        return Some((
                            SettingsEvent::Changed(settings.into(), source),
                            (watcher, None),
                        ));
                    }
                    Err(error) => {
                        let error = text::format_error_chain(error.as_ref());
                        if last_error.as_ref() != Some(&error) {
                            return Some((
                                SettingsEvent::Unreadable(error.clone()),
                                (watcher, Some(error)),
                            ));
                        }
                    }
                }
            }
            None
        })
    }

    async fn read_settings(&self) -> anyhow::Result<(Settings, SettingsSource)> {
        let (mut settings, mut source) =
            read_live_settings(self.options, self.own_settings.clone(), self.clusters).await?;
        // The defaults may admit more than its policy did, and it may be about to be reinstalled.
        ensure!(
            is_controller(&source) || !is_controller(&self.source),
            "the controller is no longer installed"
        );
        source.keep_saved_inventory(&self.source, self.options, &mut settings);
        Ok((settings, source))
    }
}
