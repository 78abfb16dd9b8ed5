//! Converts the objects that a dump kept whole to their API types.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// The newest copy of each object of `kind`, by namespace and name.
pub fn select_saved_objects<'a>(
    objects: &'a [Value],
    kind: &str,
) -> BTreeMap<(&'a str, &'a str), &'a Value> {
    let get_field =
        |object: &'a Value, key: &str| object["metadata"][key].as_str().unwrap_or_default();
    let mut objects: Vec<_> = objects
        .iter()
        .filter(|object| object["kind"] == kind)
        .collect();
    objects.sort_by_key(|object| get_field(object, "resourceVersion").parse::<u64>().ok());
    objects
        .into_iter()
        .map(|object| {
            (
                (get_field(object, "namespace"), get_field(object, "name")),
                object,
            )
        })
        .collect()
}

/// Like [`select_saved_objects`], without the objects that the API server would reject.
pub fn parse_saved_objects<'a, K: DeserializeOwned>(
    objects: &'a [Value],
    kind: &str,
) -> BTreeMap<(&'a str, &'a str), K> {
    let objects = select_saved_objects(objects, kind).into_iter();
    objects
        .filter_map(|(key, object)| Some((key, K::deserialize(object).ok()?)))
        .collect()
}
