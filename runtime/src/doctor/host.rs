//! Checks of this host alone.

use std::io;

use fanfare_multicast::socket::Interface;

use super::paths::allow;
use super::sounder::Soundings;
use super::{Check, Finding};
use crate::Error;
use crate::config::Settings;

pub(super) fn no_interface(error: &Error) -> Finding {
    Check::Interface.broken(error.to_string(), "pass `--interface NAME`; `ip -brief address` lists them")
}

pub(super) fn interface_is_down(own: &Interface) -> Finding {
    let remedy = format!("`ip link set {} up`, and check its cable", own.name());
    Check::Interface.broken(format!("{own} is down"), remedy)
}

pub(super) fn round_trip(settings: &Settings, own: &Interface, found: &Soundings) -> Finding {
    let group = fanfare_multicast::socket::group_address(found.own, settings.discovery_group, settings.port);
    if found.looped {
        Check::Multicast.ok(format!("a datagram to {group} came back"))
    } else if found.sends.errors > 0 {
        Check::Multicast.broken(
            format!("sending to {group} fails: {}", io::Error::from_raw_os_error(found.sends.last_error)),
            format!(
                "`ip link set {} multicast on`, and look for an output rule in `nft list ruleset`",
                own.name()
            ),
        )
    } else {
        Check::Multicast.broken(
            format!("a datagram to {group} did not come back, so this host's own firewall drops multicast"),
            format!("{}; or give every node `--peer {}`", allow(own.address()), own.address()),
        )
    }
}

pub(super) fn buffers(settings: &Settings, found: &Soundings) -> Finding {
    let (asked, granted) = (settings.socket_buffer, found.granted_buffer);
    if granted >= asked {
        return Check::Buffers.ok(format!("the kernel grants socket buffers of {asked} bytes"));
    }
    Check::Buffers.warning(
        format!("the kernel grants socket buffers of {granted} bytes, not {asked}, which limits throughput"),
        format!("`sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}`"),
    )
}

pub(super) fn offload(settings: &Settings, own: &Interface, found: &Soundings) -> Finding {
    let cost = "so each datagram takes a system call";
    match (settings.offload, found.sends.segmenting) {
        (_, true) => Check::Offload.ok("the kernel segments bursts"),
        (false, _) => Check::Offload.warning(
            format!("offload is turned off, {cost}"),
            "remove `offload = false` from the config file",
        ),
        (true, _) => Check::Offload.warning(
            format!("the kernel does not segment bursts, {cost}"),
            format!("use Linux 5.0 or later, and `ethtool -K {} tx on gso on gro on`", own.name()),
        ),
    }
}

pub(super) fn mtu(settings: &Settings, own: &Interface, found: &Soundings) -> Finding {
    let packet = usize::from(found.datagram) + settings.envelope(own.address());
    match own.mtu() {
        mtu if mtu >= packet => Check::Mtu
            .ok(format!("{} has an MTU of {mtu}, and packets take up to {packet} bytes", own.name())),
        mtu => Check::Mtu.broken(
            format!("{} has an MTU of {mtu}, and packets need {packet} bytes", own.name()),
            format!("`ip link set {} mtu 1500`", own.name()),
        ),
    }
}

/// Linux drops an IPv4 datagram if it has no route back to the source, or in strict mode another route.
pub(super) struct ReversePathFilter {
    name: String,
    mode: u64,
    drops: u64,
}

/// The host's count of such drops, on all interfaces.
fn reverse_path_drops() -> Option<u64> {
    let table = std::fs::read_to_string("/proc/net/netstat").ok()?;
    let mut rows = table.lines().filter(|line| line.starts_with("TcpExt:")).map(str::split_whitespace);
    rows.next()?.zip(rows.next()?).find(|(name, _)| *name == "IPReversePathFilter")?.1.parse().ok()
}

impl ReversePathFilter {
    /// `None` where there is no such filter, or the host does not tell.
    pub fn watch(own: &Interface) -> Option<Self> {
        let read = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{name}/rp_filter"))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        let mode = read("all").max(read(own.name())).filter(|_| own.address().is_ipv4())?;
        Some(Self { name: own.name().to_owned(), mode, drops: reverse_path_drops()? })
    }

    /// Drops may be of other traffic, so they are a fault only if nobody was heard.
    pub fn judge(self, is_alone: bool) -> Finding {
        let Self { name, mode, drops } = self;
        match (mode, reverse_path_drops().unwrap_or(drops).saturating_sub(drops)) {
            (0, _) => Check::ReversePath.ok("reverse-path filtering is off"),
            (_, 0) => Check::ReversePath.ok("reverse-path filtering is on, and dropped nothing"),
            (_, drops) => (if is_alone { Check::broken } else { Check::warning })(
                Check::ReversePath,
                format!(
                    "reverse-path filtering dropped {drops} packets from addresses that are not routed through {name}"
                ),
                format!(
                    "`ip route add SUBNET dev {name}` for the other nodes' subnet, or \
                     `sysctl -w net/ipv4/conf/all/rp_filter=0 net/ipv4/conf/{name}/rp_filter=0`"
                ),
            ),
        }
    }
}
