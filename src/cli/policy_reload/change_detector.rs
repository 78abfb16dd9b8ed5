//! Decides from samples of a file when new contents are complete. A half-written policy can be
//! valid, and admit more than the whole.

use std::time::Duration;

use tokio::time::Instant;

/// Contents that have stayed the same for this long are complete.
const STABLE_DURATION: Duration = Duration::from_secs(1);
/// After a file has kept changing for this long, so are contents that were sampled twice and then
/// replaced instead of extended.
const MAX_UNSTABLE_DURATION: Duration = Duration::from_secs(2);

/// The text, or why the file cannot be read.
pub(super) type FileContents = Result<String, String>;

pub(super) struct ChangeDetector {
    loaded: FileContents,
    latest: FileContents,
    latest_since: Instant,
    is_latest_repeated: bool,
    /// When a sample last had the loaded contents.
    unchanged_at: Instant,
}

impl ChangeDetector {
    pub(super) fn new(loaded: FileContents) -> Self {
        let now = Instant::now();
        Self {
            latest: loaded.clone(),
            loaded,
            latest_since: now,
            is_latest_repeated: false,
            unchanged_at: now,
        }
    }

    /// Returns the contents to load, once some that differ from the loaded ones are complete.
    pub(super) fn record_sample(&mut self, sample: &FileContents) -> Option<FileContents> {
        let is_loaded = *sample == self.loaded;
        if is_loaded {
            self.unchanged_at = Instant::now();
        }
        if *sample == self.latest {
            self.is_latest_repeated = true;
            let is_stable = self.latest_since.elapsed() >= STABLE_DURATION;
            return (is_stable && !is_loaded).then(|| sample.clone());
        }
        let previous = std::mem::replace(&mut self.latest, sample.clone());
        let was_repeated = std::mem::take(&mut self.is_latest_repeated);
        self.latest_since = Instant::now();
        let was_replaced =
            matches!((&previous, sample), (Ok(previous), Ok(text)) if !text.starts_with(previous));
        let keeps_changing = self.unchanged_at.elapsed() >= MAX_UNSTABLE_DURATION;
        (keeps_changing && was_repeated && was_replaced && previous != self.loaded)
            .then_some(previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples every 200 ms a file that had `old`, and then has each of `texts` for 800 ms.
    async fn find_first_load(texts: &[&str]) -> Option<String> {
        let mut detector = ChangeDetector::new(Ok("old".into()));
        for text in texts.iter().flat_map(|text| [text; 4]) {
            tokio::time::advance(Duration::from_millis(200)).await;
            if let Some(contents) = detector.record_sample(&Ok((*text).into())) {
                return contents.ok();
            }
        }
        None
    }

    #[tokio::test(start_paused = true)]
    async fn complete_contents_are_loaded_and_partial_or_unchanged_ones_are_not() {
        for (texts, expected) in [
            (&["new", "new"][..], Some("new")),
            (&["typo", "new", "new"], Some("new")),
            (&["a", "b", "c", "d", "e"], Some("c")),
            (&["", "a", "", "b", "", "c"], Some("b")),
            (
                &["", "a", "ab", "abc", "abcd", "abcde", "abcde"],
                Some("abcde"),
            ),
            (&["old", "", "old", "", "old", "old", "old"], None),
        ] {
            assert_eq!(
                find_first_load(texts).await.as_deref(),
                expected,
                "{texts:?}"
            );
        }
    }
}
