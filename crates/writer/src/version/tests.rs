use super::*;

fn parse_version(number: u64) -> ResourceVersion {
    ResourceVersion::parse(&number.to_string()).unwrap()
}

#[test]
fn versions_are_decimal_numbers_of_any_length() {
    let versions =
        ["9", "10", "11", &"9".repeat(40)].map(|text| ResourceVersion::parse(text).unwrap());
    assert!(
        versions.is_sorted_by(|left, right| left < right)
            && ResourceVersion::default() < versions[0]
    );
    assert_eq!(
        ["", "1a", "-1"].map(ResourceVersion::parse),
        [None, None, None]
    );
}

fn build_report(version: Option<u64>, as_of: u64) -> ObjectVersion {
    ObjectVersion {
        version: version.map(parse_version),
        as_of: parse_version(as_of),
    }
}

#[test]
fn the_cache_is_current_if_it_has_the_reported_state_or_one_from_after_the_report() {
    // Every report is as of version 20.
    for (cached, cached_as_of, reported, expected) in [
        (Some(10), 10, Some(10), true),
        (None, 10, None, true),
        (Some(10), 10, Some(15), false),
        (Some(10), 10, None, false),
        (None, 10, Some(15), false),
        (Some(20), 20, Some(15), false),
        (Some(21), 21, Some(15), true),
        (Some(21), 21, None, true),
        (None, 21, Some(15), true),
    ] {
        let mut collection = CollectionVersions::new(Kind::Node, "");
        collection.set_object("a", build_report(cached, cached_as_of));
        collection.set_object("other", build_report(Some(30), 30));
        assert_eq!(
            collection.is_current("a", &build_report(reported, 20)),
            expected,
            "{cached:?} {reported:?}"
        );
    }
}

#[test]
fn a_list_is_newer_than_earlier_reports_and_may_set_the_versions_back() {
    let mut collection = CollectionVersions::new(Kind::Node, "");
    collection.set_object("unlisted", build_report(Some(900), 900));
    collection.set_object("deleted", build_report(None, 901));
    assert_eq!(collection.latest_version, parse_version(901));
    let keys = collection.finish_list(&ListVersions {
        objects: BTreeMap::new(),
        as_of: parse_version(20),
    });
    assert_eq!(
        (keys, &collection.latest_version),
        (vec![collection.build_key("unlisted")], &parse_version(20))
    );
    assert_eq!(
        [19, 20].map(|as_of| collection.is_newer("deleted", &build_report(Some(5), as_of))),
        [true, false]
    );
}

#[tokio::test(start_paused = true)]
async fn old_deletions_are_forgotten() {
    let mut collection = CollectionVersions::new(Kind::Node, "");
    for name in ["a", "b", "c"] {
        collection.set_object(name, build_report(None, 20));
        tokio::time::advance(DELETION_TTL / 2).await;
    }
    assert_eq!(
        ["a", "b", "c"].map(|name| collection.is_newer(name, &build_report(None, 10))),
        [false, true, true]
    );
}
