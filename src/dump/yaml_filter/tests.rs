use super::*;
use crate::dump::syntax::{parse_documents, parse_pruned_documents};

#[test]
fn only_the_collections_of_unread_keys_are_removed() {
    let yaml = "\
items:
- flags:
  - a

  # comment
  - b
  status:
    cpu:
      name: removed
    model: kept
    message: |
      cpu:
        text
    reason:
      'a
      cpu:
        text'
    images:
      - name: removed
---
cpu:
- a
kind: Node
";
    let expected = "\
items:
- flags:
  status:
    cpu:
    model: kept
    message: |
      cpu:
        text
    reason:
      'a
      cpu:
        text'
    images:
---
cpu:
kind: Node
";
    assert_eq!(remove_unread_collections(yaml).unwrap(), expected);
    assert_eq!(
        remove_unread_collections(&yaml.replace('\n', "\r\n")).unwrap(),
        expected.replace('\n', "\r\n")
    );
}

#[test]
fn an_anchor_is_found_only_where_a_node_can_start() {
    for yaml in [
        "a: &x 1",
        "- &id001\n  a: 1",
        "&x a: 1",
        "a: [&x 1]",
        "a: [1, &x]",
        "a: !!map &x\n",
        "--- &x\n",
    ] {
        assert!(has_anchor(yaml.as_bytes()), "{yaml}");
    }
    for yaml in [
        "a: b && c",
        "a: https://b/?c=1&d=2",
        "a: 'error: &v1.Pod{}'",
        "a: b &>/dev/null",
    ] {
        assert!(!has_anchor(yaml.as_bytes()), "{yaml}");
    }
}

/// `name`, `spec` and `kind` are read, and `cpu` is not.
#[test]
fn valid_yaml_has_the_same_value_with_and_without_the_filter() {
    const LINES: [&str; 30] = [
        "cpu:",
        "cpu:",
        "cpu:",
        "spec:",
        "spec:",
        "kind:",
        "name: a",
        "name: a",
        "cpu: a",
        "- cpu:",
        "- spec:",
        "- name: a",
        "- a",
        "-",
        "- - cpu:",
        "name: |",
        "- >",
        "name: 'a",
        "b'",
        "'a",
        "a",
        "",
        "# a",
        "---",
        "\"spec\":",
        "? spec",
        ": a",
        "<<:",
        "spec: [a,",
        "b]",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut shortened_count = 0;
    for _ in 0..20_000 {
        let build_line = |_| {
            format!(
                "{}{}\n",
                " ".repeat(2 * random.usize(..3)),
                LINES[random.usize(..LINES.len())]
            )
        };
        let yaml: String = std::iter::once("kind:\n".into())
            .chain((0..4).map(build_line))
            .collect();
        if remove_unread_collections(&yaml).is_none_or(|filtered| filtered == yaml) {
            continue;
        }
        let Ok(expected) = parse_documents::<PrunedValue>(&yaml, 0) else {
            continue;
        };
        assert_eq!(parse_pruned_documents(&yaml, 0), Ok(expected), "{yaml}");
        shortened_count += 1;
    }
    assert!(shortened_count > 500, "{shortened_count}");
}
