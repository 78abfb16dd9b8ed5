//! Validates a field's value, with an error that never quotes it.

use std::net::IpAddr;

use rules::{
    model::{
        address::{self, Mac},
        name::Name,
    },
    policy::value::HostName,
};

/// The type of a field's value: its parser, and its expected form for the error.
pub(super) struct ValueType<T> {
    pub parse: fn(&str) -> Option<T>,
    pub expected: &'static str,
}

pub(super) const HOSTNAME: ValueType<Name> = ValueType {
    parse: |text| text.parse().ok().map(|HostName(name)| name),
    expected: "a DNS name that is not a placeholder such as localhost",
};
pub(super) const DNS_NAME: ValueType<Name> = ValueType {
    parse: Name::parse_dns_name,
    expected: "a DNS name",
};
pub(super) const MAC_ADDRESS: ValueType<Mac> = ValueType {
    parse: Mac::parse,
    expected: "a MAC address such as 52:54:00:12:34:56",
};
pub(super) const IP_ADDRESS: ValueType<IpAddr> = ValueType {
    parse: address::parse_address,
    expected: "an IP address",
};

impl<T> ValueType<T> {
    /// A blank value is absent.
    pub(super) fn parse_field(
        &self,
        field: &str,
        text: &str,
        get_line: impl FnOnce() -> u64,
    ) -> Result<Option<T>, String> {
        let make_error = || {
            format!(
                "line {}: invalid field {field}: expected {}",
                get_line(),
                self.expected
            )
        };
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        text.map(|text| (self.parse)(text).ok_or_else(make_error))
            .transpose()
    }
}
