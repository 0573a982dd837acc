//! Checks that the kernel has room for the link addresses of all peers.
//!
//! Linux keeps one table for all its network namespaces, so 33 containers that all talk to each other fill its
//! usual 1,024 entries. Datagrams to further hosts are then dropped.

use std::fs;
use std::net::IpAddr;

use super::finding::{Check, Finding};

/// The size of the table unless it was raised. A container cannot read the setting.
const DEFAULT_ENTRIES: u64 = 1024;

/// What the host's own namespace can read.
#[derive(Debug, Clone, Copy)]
struct Table {
    used: u64,
    size: u64,
}

/// Warns if the table may be too small for a domain that has so many `hosts`.
pub(super) fn check(own: IpAddr, hosts: u64) -> Option<Finding> {
    let (version, cache) = if own.is_ipv4() { ("ipv4", "arp_cache") } else { ("ipv6", "ndisc_cache") };
    let read = || {
        let size = fs::read_to_string(format!("/proc/sys/net/{version}/neigh/default/gc_thresh3")).ok()?;
        let counters = fs::read_to_string(format!("/proc/net/stat/{cache}")).ok()?;
        let used = counters.lines().nth(1)?.split_whitespace().next()?;
        Some(Table { used: u64::from_str_radix(used, 16).ok()?, size: size.trim().parse().ok()? })
    };
    let remedy = format!("on the host itself, `sysctl -w net.{version}.neigh.default.gc_thresh3=16384`");
    Some(Check::Neighbours.warning(shortage(read(), hosts)?, remedy))
}

fn shortage(table: Option<Table>, hosts: u64) -> Option<String> {
    match table {
        Some(Table { used, size }) => (used.max(hosts) >= size / 4 * 3)
            .then(|| format!("the kernel's table of neighbours has {used} of {size} entries in use, and the domain has {hosts} hosts")),
        None => {
            let needed = hosts * hosts.saturating_sub(1);
            (needed > DEFAULT_ENTRIES).then(|| format!(
                "if the domain's {hosts} hosts are containers on one machine, they need {needed} entries in its kernel's \
                 table of neighbours, which has {DEFAULT_ENTRIES} by default"
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_nearly_full_or_too_small_for_the_containers_is_named() {
        assert_eq!(shortage(None, 32), None);
        assert!(shortage(None, 33).is_some_and(|text| text.contains("1056 entries")));
        assert_eq!(shortage(Some(Table { used: 40, size: 1024 }), 33), None);
        assert!(shortage(Some(Table { used: 1000, size: 1024 }), 33).is_some());
    }
}
