//! The scalar values of a policy. Flags parse them the same way.

use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use ipnet::IpNet;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use regex::Regex;

use crate::{
    model::{
        address::{self, AddressRange, Mac},
        csr::{NODE_PREFIX, OPENSHIFT_BOOTSTRAPPER},
        name::{MAX_NAME_BYTES, Name},
    },
    text,
};

// Parts of the JSON Schema patterns, in the syntax that Go, ECMAScript and Rust share. A pattern
// accepts a superset of what its parser accepts.
/// Every character that `str::trim` removes is outside graphic ASCII.
const WHITESPACE_PATTERN: &str = "[^!-~]*";
const IP: &str = r"([0-9]+(\.[0-9]+){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)";
const DNS_NAME: &str = r"[0-9A-Za-z]([0-9A-Za-z.-]*[0-9A-Za-z])?\.?";
const ANY_TEXT: &str = r"[\s\S]*";

/// Declares a value that is written as a string: its name in errors, the expected form, its schema
/// pattern and its parser.
macro_rules! define_value {
    ($name:ident($inner:ty), $noun:literal, $expected:literal, $pattern:expr, $parse:expr) => {
        #[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(with = "String", description = $expected)]
        #[schemars(extend("pattern" = format!("^{WHITESPACE_PATTERN}({}){WHITESPACE_PATTERN}$", $pattern)))]
        pub struct $name(pub $inner);

        impl FromStr for $name {
            type Err = String;

            fn from_str(input: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Option<$inner> = $parse;
                parse(input.trim())
                    .map(Self)
                    .ok_or_else(|| format!("invalid {} {}: expected {}", $noun, text::quote_text(input), $expected))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(input: String) -> Result<Self, String> {
                input.parse()
            }
        }
    };
}

define_value!(
    Domain(Name),
    "domain",
    "a DNS domain such as lab.example",
    DNS_NAME,
    Name::parse_dns_name
);

define_value!(
    HostName(Name),
    "name",
    "a DNS name that is not a placeholder such as localhost",
    DNS_NAME,
    |text| { Name::parse_dns_name(text).filter(|name| !name.is_placeholder()) }
);

define_value!(
    Address(IpAddr),
    "address",
    "one IP address that is neither loopback nor link-local",
    format!("{IP}(/[0-9]+)?"),
    |text| {
        // A network would silently mean its first address alone.
        let is_network = text
            .parse::<IpNet>()
            .is_ok_and(|net| net == net.trunc() && net.prefix_len() < net.max_prefix_len());
        address::parse_address(text).filter(|address| address::is_usable(*address) && !is_network)
    }
);

define_value!(
    Network(AddressRange),
    "network",
    "an IP address, a network such as 192.0.2.0/24, or an ascending range such as \
     192.0.2.20-192.0.2.60",
    format!("{IP}(/[0-9]+|{WHITESPACE_PATTERN}-{WHITESPACE_PATTERN}{IP})?"),
    AddressRange::parse
);

define_value!(
    MacAddress(Mac),
    "MAC address",
    "six pairs of hexadecimal digits such as 52:54:00:12:34:56",
    "[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}",
    Mac::parse
);

define_value!(
    Period(SignedDuration),
    "duration",
    "a positive duration such as 90m, 2h or 7d",
    format!(r"\+?[PpTt]*[0-9]+[^0-9]{ANY_TEXT}"),
    |text| {
        let duration = text
            .parse::<Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?;
        duration.is_positive().then_some(duration)
    }
);

define_value!(
    Time(Timestamp),
    "time",
    "a time with its zone, such as 2027-01-31T18:00:00Z",
    format!("[+-]?[0-9]{{4}}[0-9-]+[Tt ][0-9:.,]+[Zz+-]{ANY_TEXT}"),
    |text| text.parse().ok()
);

define_value!(
    Server(SocketAddr),
    "server",
    "an IP address with an optional port, such as 192.0.2.1 or [2001:db8::1]:5353",
    format!(r"({IP}|\[{IP}(%[0-9]+)?\])(:[0-9]+)?"),
    |text| text
        .parse()
        .or_else(|_| text.parse().map(|address| SocketAddr::new(address, 53)))
        .ok()
);

define_value!(
    Pattern(Regex),
    "pattern",
    "a regular expression",
    ANY_TEXT,
    |text| {
        // Compiled alone first, so that an unbalanced parenthesis cannot escape the anchors.
        Regex::new(text)
            .and_then(|_| Regex::new(&format!("^(?:{text})$")))
            .ok()
    }
);

define_value!(
    ObjectPath((Name, Name)),
    "object",
    "NAMESPACE/NAME",
    format!("{DNS_NAME}/{DNS_NAME}"),
    |text| {
        text.split_once('/').and_then(|(namespace, name)| {
            Name::parse_node_name(namespace).zip(Name::parse_node_name(name))
        })
    }
);

define_value!(
    Username(Box<str>),
    "requestor",
    "one host's own username, such as system:serviceaccount:NAMESPACE:NAME, with no wildcard",
    "[!-~]+",
    |text| {
        // A declaration authorizes recovery, so it must not name an identity that is known to be
        // shared.
        let is_shared = text.starts_with(NODE_PREFIX)
            || [OPENSHIFT_BOOTSTRAPPER, "system:anonymous"].contains(&text);
        let is_one_name = text
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"*,".contains(&byte));
        // A CSR's username is truncated only above this length, so a truncated one equals no
        // declaration.
        (is_one_name && !is_shared && (1..=MAX_NAME_BYTES).contains(&text.len()))
            .then(|| text.into())
    }
);

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks the parser and the schema pattern of `T` on space-separated inputs, in which `_`
    /// stands for a space.
    fn assert_pattern<T: FromStr + schemars::JsonSchema>(valid: &str, invalid: &str) {
        let schema = schemars::schema_for!(T);
        let pattern = Regex::new(schema.get("pattern").unwrap().as_str().unwrap()).unwrap();
        for (inputs, expected) in [(valid, true), (invalid, false)] {
            for input in inputs
                .split_whitespace()
                .map(|input| input.replace('_', " "))
            {
                for input in [format!("\u{a0} {input}\n"), input] {
                    assert_eq!(input.parse::<T>().is_ok(), expected, "parser on {input:?}");
                    assert!(
                        pattern.is_match(&input) == expected || !expected && input.ends_with('\n'),
                        "{input:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn schema_patterns_accept_what_the_parsers_accept() {
        assert_pattern::<Domain>("a Lab.Example. x-1.y 7", "*.example -a a_b");
        assert_pattern::<HostName>("worker-0 W.lab.example.", "a,b");
        assert_pattern::<Address>(
            "192.0.2.1 192.0.2.1/24 2001:DB8::1/64 ::ffff:192.0.2.1",
            "bogus 192.0.2",
        );
        assert_pattern::<Network>(
            "192.0.2.0/24 ::/0 ::1 192.0.2.1-192.0.2.9 2001:db8::1_-_2001:db8::f",
            "bogus 10/8",
        );
        assert_pattern::<MacAddress>("52:54:00:AB:cd:56 52-54-00-12-34-56", "52:54:00");
        assert_pattern::<Period>(
            "90m +2h 1h_30m 1.5h 2_hours PT2H p1d 01:30:00 5µs",
            "2 -1h soon",
        );
        assert_pattern::<Time>(
            "2027-01-31T18:00:00Z 2027-01-31_19:00+01 20270131t180000.5z \
             +002027-01-31T18-05:00[UTC]",
            "2027-01-31 2027-01-31T18:00:00 tomorrow",
        );
        assert_pattern::<Server>(
            "192.0.2.1 192.0.2.1:5353 ::1 [2001:db8::1]:53 [fe80::1%2]:53",
            "dns.example",
        );
        assert_pattern::<Pattern>(r"a.* worker-\d+", "");
        assert_pattern::<ObjectPath>("kube-system/kube-root-ca.crt", "name a/b/c");
    }
}
