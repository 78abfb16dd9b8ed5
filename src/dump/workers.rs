//! Parses files on worker threads while the calling thread reads and decompresses. Results and
//! errors are returned in submission order, so they do not depend on scheduling.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use super::{
    DumpError, DumpOptions,
    documents::{self, ParsedFile},
    traversal::{Submit, TextFile},
};

/// One reader cannot supply more.
const MAX_THREAD_COUNT: usize = 8;
/// Beyond this backlog the calling thread parses too, which bounds memory.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// The main thread's default, since the parsers recurse.
const STACK_BYTES: usize = 8 << 20;

/// Runs `produce`, and returns its result with the files that it submitted, parsed, except the
/// empty ones.
pub(super) fn parse_in_parallel<T>(
    options: &DumpOptions,
    produce: impl FnOnce(Submit) -> Result<T, DumpError>,
) -> Result<(T, Vec<ParsedFile>), DumpError> {
    let (sender, receiver) = mpsc::channel::<(usize, TextFile)>();
    let (receiver, results) = (Mutex::new(receiver), Mutex::new(Vec::new()));
    let (queued_bytes, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let parse_file = |(index, file): (usize, TextFile)| {
        let byte_count = file.fragment.bytes.len();
        let result = documents::parse_file(file, options);
        queued_bytes.fetch_sub(byte_count, Relaxed);
        has_failed.fetch_or(result.is_err(), Relaxed);
        if !result.as_ref().is_ok_and(ParsedFile::is_empty) {
            results
                .lock()
                .expect("no worker panics")
                .push((index, result));
        }
    };
    let drain_queue =
        || std::iter::from_fn(|| receiver.lock().ok()?.recv().ok()).for_each(parse_file);

    let output = thread::scope(|scope| {
        for _ in 1..thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREAD_COUNT)
        {
            // If no thread can be spawned, the calling thread does the work.
            drop(
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, drain_queue),
            );
        }
        let mut file_count = 0;
        let output = produce(&mut |file| {
            if has_failed.load(Relaxed) {
                // Never reported: the earlier file's error takes precedence.
                return Err(file.source.make_error("cancelled"));
            }
            file_count += 1;
            if queued_bytes.fetch_add(file.fragment.bytes.len(), Relaxed) > MAX_QUEUED_BYTES {
                parse_file((file_count, file));
            } else {
                sender
                    .send((file_count, file))
                    .expect("the receiver outlives the scope");
            }
            Ok(())
        });
        drop(sender);
        drain_queue();
        output
    });
    let mut results = results.into_inner().expect("no worker panics");
    results.sort_unstable_by_key(|(index, _)| *index);
    let files = results
        .into_iter()
        .map(|(_, result)| result)
        .collect::<Result<_, _>>()?;
    Ok((output?, files))
}
