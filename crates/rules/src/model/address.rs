//! IP and MAC addresses, parsed once and compared canonically.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;

/// Parses an address as inventories write it, with or without a prefix length. Zoned addresses do
/// not parse.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let address = text
        .parse()
        .or_else(|_| text.parse::<IpNet>().map(|net| net.addr()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}

/// Whether an address can identify one machine to others.
pub fn is_usable(address: IpAddr) -> bool {
    let is_local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    };
    !(is_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

/// Whether two IPv6 addresses share a /64.
pub fn is_same_link(a: IpAddr, b: IpAddr) -> bool {
    matches!((a, b), (IpAddr::V6(a), IpAddr::V6(b)) if a.segments()[..4] == b.segments()[..4])
}

/// Consecutive addresses of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressRange {
    Cidr(IpNet),
    /// `START-END`, both inclusive, as libvirt and dnsmasq describe a DHCP pool.
    Interval(IpAddr, IpAddr),
}

impl AddressRange {
    /// Parses one address, a CIDR network or `START-END`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some((start, end)) = text.split_once('-') {
            let parse_bound = |bound: &str| {
                bound
                    .trim()
                    .parse()
                    .ok()
                    .map(|address: IpAddr| address.to_canonical())
            };
            let (start, end) = (parse_bound(start)?, parse_bound(end)?);
            return (start.is_ipv4() == end.is_ipv4() && start <= end)
                .then_some(Self::Interval(start, end));
        }
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .ok()?;
        // Addresses are compared canonically, so an IPv4-mapped network has to become its IPv4 one.
        let network = match network.addr().to_canonical() {
            v4 @ IpAddr::V4(_) if network.addr().is_ipv6() => {
                IpNet::new(v4, network.prefix_len().checked_sub(96)?).ok()?
            }
            _ => network,
        };
        Some(Self::Cidr(network.trunc()))
    }

    fn get_bounds(self) -> (IpAddr, IpAddr) {
        match self {
            Self::Cidr(network) => (network.network(), network.broadcast()),
            Self::Interval(start, end) => (start, end),
        }
    }

    pub fn contains(self, address: &IpAddr) -> bool {
        let (start, end) = self.get_bounds();
        (start..=end).contains(address)
    }

    pub fn get_family(self) -> Family {
        Family::from_address(self.get_bounds().0)
    }

    /// Whether it has more addresses than an IPv4 /16 or an IPv6 /48, the largest networks usual
    /// for one site.
    pub fn is_wider_than_site(self) -> bool {
        match self.get_bounds() {
            (IpAddr::V4(start), IpAddr::V4(end)) => end.to_bits() - start.to_bits() >= 1 << 16,
            (IpAddr::V6(start), IpAddr::V6(end)) => end.to_bits() - start.to_bits() >= 1 << 80,
            _ => true,
        }
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cidr(network) => network.fmt(f),
            Self::Interval(start, end) => write!(f, "{start}-{end}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn from_address(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }

    /// The type of the DNS record that holds such an address.
    pub fn get_record_type(self) -> &'static str {
        match self {
            Self::V4 => "A",
            Self::V6 => "AAAA",
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mac([u8; 6]);

impl Mac {
    /// Six pairs of hex digits, separated by colons or dashes. All zeroes is no address.
    pub fn parse(text: &str) -> Option<Self> {
        let parse_pair = |pair: &str| {
            let is_pair = pair.len() == 2 && pair.bytes().all(|byte| byte.is_ascii_hexdigit());
            if is_pair {
                u8::from_str_radix(pair, 16).ok()
            } else {
                None
            }
        };
        let bytes: Vec<u8> = text
            .trim()
            .split([':', '-'])
            .map(parse_pair)
            .collect::<Option<_>>()?;
        bytes
            .try_into()
            .ok()
            .filter(|bytes| *bytes != [0; 6])
            .map(Self)
    }

    /// The modified EUI-64 address in the /64 of `neighbor`. `None` for IPv4.
    pub fn to_eui64(self, neighbor: IpAddr) -> Option<IpAddr> {
        let IpAddr::V6(v6) = neighbor else {
            return None;
        };
        let (mut octets, mac) = (v6.octets(), self.0);
        octets[8..].copy_from_slice(&[
            mac[0] ^ 2,
            mac[1],
            mac[2],
            0xff,
            0xfe,
            mac[3],
            mac[4],
            mac[5],
        ]);
        Some(octets.into())
    }

    /// The MAC that a modified EUI-64 address was made from (RFC 4291, appendix A).
    pub fn from_eui64(address: IpAddr) -> Option<Self> {
        let IpAddr::V6(v6) = address else { return None };
        let id = &v6.octets()[8..];
        (id[3..5] == [0xff, 0xfe]).then(|| Self([id[0] ^ 2, id[1], id[2], id[5], id[6], id[7]]))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}
