use super::*;

fn parse_version(number: u64) -> ResourceVersion {
    ResourceVersion::parse(&number.to_string()).unwrap()
}

#[test]
fn versions_are_decimal_numbers_of_any_length() {
    let versions = ["9", "10", "11", &"9".repeat(40)].map(|text| ResourceVersion::parse(text).unwrap());
    assert!(versions.is_sorted_by(|left, right| left < right) && ResourceVersion::default() < versions[0]);
    assert_eq!(["", "1a", "-1"].map(ResourceVersion::parse), [None, None, None]);
}

#[test]
fn the_cache_is_current_if_it_has_the_reported_state_or_one_from_after_the_report() {
    // Every report is as of version 20.
    for (cached, watched, reported, expected) in [
        (Some(10), 10, Some(10), true),
        (None, 10, None, true),
        (Some(10), 10, Some(15), false),
        (Some(10), 10, None, false),
        (None, 10, Some(15), false),
        (Some(21), 10, Some(15), true),
        (Some(21), 10, None, true),
        (None, 21, Some(15), true),
        // These are possible only if the watch has lost an event.
        (Some(20), 10, Some(15), false),
        (Some(10), 20, Some(15), false),
    ] {
        let mut collection = CollectionVersions::new(Kind::Node, "");
        collection.set_object("a", cached.map(parse_version));
        collection.set_watched_version(parse_version(watched));
        let report = ObjectVersion { version: reported.map(parse_version), as_of: parse_version(20) };
        assert_eq!(collection.is_current("a", &report), expected, "{cached:?} {watched} {reported:?}");
    }
}

#[test]
fn a_collection_that_was_never_listed_is_current_only_with_the_reported_version() {
    let mut collection = CollectionVersions::new(Kind::NodeLease, "");
    collection.set_object("a", Some(parse_version(900)));
    assert!(!collection.is_current("a", &ObjectVersion { version: Some(parse_version(15)), as_of: parse_version(20) }));
}
