//! Selects the proxy from the environment by the rules of Go's `httpproxy` package, which kubectl
//! uses. kube's and hyper's matchers differ from it on ports, leading dots, empty entries and
//! loopback.

use std::net::IpAddr;

use http::{Uri, uri::Authority};
use ipnet::IpNet;

/// The proxy URL for `server`, if any. `read_variable` returns an environment variable.
pub(super) fn select_proxy(
    server: &Uri,
    read_variable: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let read_either_case = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(&read_variable)
            .find(|value| !value.is_empty())
    };
    let (variable, default_port) = if server.scheme_str() == Some("http") {
        ("HTTP_PROXY", 80)
    } else {
        ("HTTPS_PROXY", 443)
    };
    let proxy = read_either_case(variable)?;
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let (address, port) = (
        host.parse::<IpAddr>().ok(),
        server.port_u16().unwrap_or(default_port),
    );
    let no_proxy = read_either_case("NO_PROXY")
        .unwrap_or_default()
        .to_lowercase();
    let is_direct = host == "localhost"
        || address.is_some_and(|address| address.to_canonical().is_loopback())
        || no_proxy
            .split(',')
            .any(|entry| matches_no_proxy_entry(entry.trim(), &host, address, port));
    (!is_direct).then(|| {
        if proxy.contains("://") {
            proxy
        } else {
            format!("http://{proxy}")
        }
    })
}

fn matches_no_proxy_entry(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if let Ok(network) = entry
        .parse::<IpNet>()
        .or_else(|_| entry.parse::<IpAddr>().map(IpNet::from))
    {
        return address.is_some_and(|address| network.contains(&address));
    }
    let Ok(authority) = entry.parse::<Authority>() else {
        return false;
    };
    let pattern = authority.host().trim_matches(['[', ']']);
    let matches_host = match (
        address,
        pattern.strip_prefix("*.").or(pattern.strip_prefix('.')),
    ) {
        (Some(address), _) => pattern.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => host == pattern || host.ends_with(&format!(".{pattern}")),
    };
    entry == "*" || matches_host && authority.port_u16().is_none_or(|expected| expected == port)
}

#[cfg(test)]
mod tests {
    use super::select_proxy;

    fn select_with(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let read = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| (*value).to_owned())
        };
        select_proxy(&server.parse().unwrap(), read)
    }

    #[test]
    fn no_proxy_entries_mean_what_they_mean_in_go() {
        for (server, no_proxy, expected_direct) in [
            ("api.ocp.lab.example:6443", "", false),
            ("api.ocp.lab.example:6443", "*", true),
            ("api.ocp.lab.example:6443", "lab.example", true),
            ("api.ocp.lab.example:6443", "b.example", false),
            ("api.ocp.lab.example:6443", " other , .LAB.example,", true),
            ("api.ocp.lab.example:6443", "*.lab.example", true),
            ("api.ocp.lab.example:6443", "lab.example:6443", true),
            ("api.ocp.lab.example:6443", "lab.example:443", false),
            ("lab.example", "lab.example:443", true),
            ("lab.example", ".lab.example", false),
            ("192.0.2.5:6443", "192.0.2.0/24", true),
            ("192.0.2.5:6443", "192.0.2.5:6443", true),
            ("192.0.2.5:6443", "2.5,198.51.100.0/24", false),
            ("192.0.2.5:6443", "*", true),
            ("[2001:db8::5]:6443", "2001:db8::/64", true),
            ("[2001:db8::5]:6443", "2001:db8:0::5", true),
            ("[2001:db8::5]:6443", "[2001:db8::5]:6443", true),
            ("[::1]:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("localhost:6443", "", true),
        ] {
            let proxy = select_with(
                &format!("https://{server}"),
                &[("HTTPS_PROXY", "p:1"), ("no_proxy", no_proxy)],
            );
            assert_eq!(
                proxy.is_none(),
                expected_direct,
                "{server} with NO_PROXY={no_proxy}"
            );
        }
    }

    #[test]
    fn the_servers_scheme_selects_the_variable_and_upper_case_wins() {
        let variables = [
            ("HTTPS_PROXY", "upper:1"),
            ("https_proxy", "lower:1"),
            ("http_proxy", "socks5://plain:1"),
        ];
        assert_eq!(
            select_with("https://a.example", &variables).unwrap(),
            "http://upper:1"
        );
        assert_eq!(
            select_with("http://a.example", &variables).unwrap(),
            "socks5://plain:1"
        );
        assert_eq!(select_with("https://a.example", &variables[2..]), None);
    }
}
