//! Reads a range of addresses as users write one.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

/// A network such as `10.1.0.0/16`, or a single address.
///
/// This wraps [`IpNet`] for the sake of parsing. `IpNet`'s own parser refuses an address without a prefix,
/// and accepts ambiguous octets such as `010`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subnet(IpNet);

impl Subnet {
    /// Whether `address` lies in the subnet. An address of the other IP version never does.
    #[inline]
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }
}

impl FromStr for Subnet {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let Some((address, prefix_len)) = text.split_once('/') else {
            let address: IpAddr = text.parse().map_err(drop)?;
            return Ok(Self(address.into()));
        };
        let address = address.parse().map_err(drop)?;
        let prefix_len = prefix_len.parse().map_err(drop)?;
        IpNet::new(address, prefix_len).map(Self).map_err(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnet_holds_the_addresses_that_share_its_prefix() {
        let cases = [
            ("10.1.0.5", "10.1.0.5", "10.1.0.4"),
            ("10.1.2.3/16", "10.1.0.0", "10.2.0.0"),
            ("0.0.0.0/0", "255.255.255.255", "::1"),
            ("fd00::5", "fd00::5", "fd00::4"),
            ("fd00::5/64", "fd00::ffff", "fd00:0:0:1::"),
            ("::/0", "ffff::", "10.1.0.5"),
        ];
        for (text, inside, outside) in cases {
            let subnet: Subnet = text.parse().unwrap();
            assert!(subnet.contains(inside.parse().unwrap()), "{inside} is in {text}");
            assert!(!subnet.contains(outside.parse().unwrap()), "{outside} is not in {text}");
        }
    }

    #[test]
    fn text_that_is_no_address_or_has_a_bad_prefix_is_refused() {
        for text in ["", "eth0", "10.1/16", "010.1.0.0/16", "10.1.0.0/", "10.1.0.0/33", "::/129", "::/256"] {
            assert_eq!(text.parse::<Subnet>(), Err(()), "{text}");
        }
    }
}
