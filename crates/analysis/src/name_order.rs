//! The order of reports: `worker-2` before `worker-10`, and equal causes together.

use std::{collections::HashMap, hash::Hash};

/// Splits `name` into runs of digits and of other bytes. A longer run of digits sorts after a
/// shorter one.
pub fn compute_sort_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 4);
    for run in name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(run.len()).unwrap_or(u8::MAX)]);
        }
        key.extend(run);
    }
    key
}

/// Sorts naturally and removes duplicates.
pub fn sort_names(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut names: Vec<String> = names.into_iter().collect();
    names.sort_by_cached_key(|name| compute_sort_key(name));
    names.dedup();
    names
}

/// Keeps the order of `items` within each group, and orders the groups by their first item.
pub fn group_by_key<T, K: Eq + Hash>(
    items: impl Iterator<Item = T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut indexes, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let index = *indexes.entry(get_key(&item)).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

/// A host's ID without its namespace.
pub fn strip_namespace(host_id: &str) -> &str {
    host_id.rsplit('/').next().unwrap_or(host_id)
}

/// The prefix `NAMESPACE/` if the `host_ids` that have a namespace all have that one, or else "".
pub fn find_common_namespace<'a>(host_ids: impl Iterator<Item = &'a str>) -> &'a str {
    let mut prefixes =
        host_ids.filter_map(|host_id| host_id.rfind('/').map(|index| &host_id[..=index]));
    let first = prefixes.next().unwrap_or_default();
    if prefixes.all(|prefix| prefix == first) {
        first
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let expected = [
            "master-9",
            "worker",
            "worker-2",
            "worker-2.a",
            "worker-10",
            "worker-10-1",
            "worker-a",
        ];
        assert_eq!(
            sort_names(
                expected
                    .iter()
                    .rev()
                    .chain(&expected)
                    .map(ToString::to_string)
            ),
            expected
        );
    }
}
