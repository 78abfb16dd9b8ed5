//! Tells whether a process has written to a file and not yet closed it. Samples of the contents
//! cannot: a generator that pauses halfway looks like one that has finished.

use std::path::Path;

#[cfg(target_os = "linux")]
use rustix::{
    fd::OwnedFd,
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
};

/// It notices no write where inotify has no events: over NFS, or on another operating system.
pub(super) struct WriteMonitor {
    #[cfg(target_os = "linux")]
    inotify: Option<OwnedFd>,
    /// The watch descriptor of the file that the path last named.
    #[cfg(target_os = "linux")]
    watch: Option<i32>,
    is_write_in_progress: bool,
}

impl WriteMonitor {
    pub(super) fn new(path: &Path) -> Self {
        let mut monitor = Self {
            #[cfg(target_os = "linux")]
            inotify: inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok(),
            #[cfg(target_os = "linux")]
            watch: None,
            is_write_in_progress: false,
        };
        monitor.read_events(path);
        monitor
    }

    /// Whether what `read` returns, or has returned before, may be part of a write in progress.
    pub(super) fn is_written_during(&mut self, path: &Path, read: impl FnOnce()) -> bool {
        self.read_events(path);
        let was_in_progress = self.is_write_in_progress;
        read();
        let event_count = self.read_events(path);
        was_in_progress || event_count > 0
    }

    /// Returns the number of events.
    #[cfg(target_os = "linux")]
    fn read_events(&mut self, path: &Path) -> usize {
        let Some(descriptor) = &self.inotify else {
            return 0;
        };
        // For a file that is already watched, this returns the same watch.
        let watch = inotify::add_watch(
            descriptor,
            path,
            WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE,
        )
        .ok();
        if std::mem::replace(&mut self.watch, watch) != watch {
            self.is_write_in_progress = false;
        }
        let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
        let (mut reader, mut event_count) = (inotify::Reader::new(descriptor, &mut buffer), 0);
        while let Ok(event) = reader.next() {
            if Some(event.wd()) == watch {
                self.is_write_in_progress = event.events().contains(ReadFlags::MODIFY);
                event_count += 1;
            }
        }
        event_count
    }

    #[cfg(not(target_os = "linux"))]
    fn read_events(&mut self, _: &Path) -> usize {
        0
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{
        fs::{self, File},
        io::Write,
    };

    use super::WriteMonitor;

    #[test]
    fn a_write_is_in_progress_until_the_file_is_closed_or_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let (path, other_path) = (
            directory.path().join("policy"),
            directory.path().join("other"),
        );
        fs::write(&path, "old").unwrap();
        let mut monitor = WriteMonitor::new(&path);
        assert!(!monitor.is_written_during(&path, || {}));
        assert!(monitor.is_written_during(&path, || fs::write(&path, "new").unwrap()));

        let mut file = File::create(&path).unwrap();
        file.write_all(b"half").unwrap();
        assert!(monitor.is_written_during(&path, || {}) && monitor.is_written_during(&path, || {}));
        drop(file);
        assert!(!monitor.is_written_during(&path, || {}));

        let _unclosed_file = File::create(&path).unwrap();
        assert!(monitor.is_written_during(&path, || {}));
        fs::write(&other_path, "whole").unwrap();
        fs::rename(&other_path, &path).unwrap();
        assert!(!monitor.is_written_during(&path, || {}));
    }
}
