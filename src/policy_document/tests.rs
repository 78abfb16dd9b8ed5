use super::*;

/// Also asserts that the meaning is unchanged.
#[track_caller]
fn rewrite_policy(yaml: &str) -> String {
    let (document, policy) = PolicyDocument::parse(yaml).unwrap();
    let rewritten = document.render_yaml("");
    assert_eq!(
        format!("{:?}", Policy::parse(&rewritten).unwrap()),
        format!("{policy:?}"),
        "{rewritten}"
    );
    rewritten
}

#[test]
fn each_comment_stays_with_its_key_or_item() {
    let yaml = r#"# café ⚠️
---
joinWindow: 3h # slow BMCs
domains: [a.example, 'b.example'] # both labs
dnsServers: # none yet
  # - 192.0.2.1
reservedAddresses:
- 192.0.2.1 # gateway
# proxy
- "192.0.2.2" # balancer
limits:
  namePattern: '[^#]+ # x'
  networks:
    - 192.0.2.0/24 # temporary
  # maxLifetime: 24h
hosts:
  # rack 1
  - addresses: [192.0.2.20]
    # - 192.0.2.21
    name: a
    # requestor: own
  - {name: b} # rack 2
  # - name: c
  #   names: [d]
bootstrapIdentities: []
# end"#;
    let expected = r#"# café ⚠️
# slow BMCs
joinWindow: "3h"
# both labs
domains:
  - "a.example"
  - "b.example"
# none yet
dnsServers:
  # - 192.0.2.1
reservedAddresses:
  # gateway
  - "192.0.2.1"
  # proxy
  # balancer
  - "192.0.2.2"
limits:
  namePattern: "[^#]+ # x"
  networks: ["192.0.2.0/24"]
  # 192.0.2.0/24: temporary
  # maxLifetime: 24h
hosts:
  # rack 1
  - name: "a"
    addresses: ["192.0.2.20"]
    # - 192.0.2.21
    # requestor: own
  # rack 2
  - name: "b"
  # - name: c
  #   names: [d]
bootstrapIdentities: []
# end
"#;
    assert_eq!(rewrite_policy(yaml), expected);
    assert_eq!(
        rewrite_policy(&format!("\u{feff}{}", yaml.replace('\n', "\r\n"))),
        expected
    );
    assert_eq!(rewrite_policy(&yaml.replace('\n', "\r")), expected);
    assert_eq!(rewrite_policy(expected), expected);
}

#[test]
fn other_yaml_forms_keep_their_values_and_comments() {
    for (yaml, expected) in [
        ("{}", "{}\n"),
        ("# only\n{}", "# only\n{}\n"),
        (
            "{\"joinWindow\": \"3h\"} # JSON",
            "# JSON\njoinWindow: \"3h\"\n",
        ),
        (
            "joinWindow: >- # header\n  3h\n\n# lab\ndomains: []",
            "# header\njoinWindow: \"3h\"\n# lab\ndomains: []\n",
        ),
        (
            "<<:\n  domains:\n    # lab\n    - a\n",
            "  # lab\ndomains:\n  - \"a\"\n",
        ),
        (
            "<<: {joinWindow: 3h} # merged\n",
            "# merged\njoinWindow: \"3h\"\n",
        ),
        (
            "domains: [&x a]\nhosts: [{name: *x}] # alias\n",
            "domains:\n  - \"a\"\n# alias\nhosts:\n  - name: \"a\"\n",
        ),
        (
            "# \u{202e}\u{2028}joinWindow: 3h\n{}",
            "# \\u{202e}\\u{2028}joinWindow: 3h\n{}\n",
        ),
        (
            "domains: [0x10, 1.10, 7e21345, True]",
            "domains:\n  - \"0x10\"\n  - \"1.10\"\n  - \"7e21345\"\n  - \"True\"\n",
        ),
        (
            "approveClient: no\nrequireHostCredential: yes",
            "approveClient: false\nrequireHostCredential: true\n",
        ),
        (
            "renewal: !caConfigMap a/b\nrecoverUntil: ~",
            "renewal:\n  caConfigMap: \"a/b\"\nrecoverUntil:\n",
        ),
    ] {
        assert_eq!(rewrite_policy(yaml), expected, "{yaml}");
    }
}
