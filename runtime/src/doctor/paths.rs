//! Says what the probes of each path mean, and how to mend it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use fanfare_multicast::socket::Interface;
use fanfare_multicast::wire::VERSION;

use super::results::{Path, ProbeKind, ProbeResults, Unreadable};
use super::{Check, Finding};
use crate::config::{Settings, seed_listener_ports};

/// The least that the setting `mtu` takes.
const MIN_MTU: usize = 576;

/// One direction of a path.
#[derive(Debug, Clone, Copy)]
struct Direction {
    from: IpAddr,
    to: IpAddr,
}

impl Direction {
    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// The command that lets UDP from `source` through a host's firewall.
pub(super) fn allow_command(source: IpAddr) -> String {
    firewall_command(source, "INPUT -p udp -s")
}

fn firewall_command(source: IpAddr, rule: &str) -> String {
    let program = if source.is_ipv4() { "iptables" } else { "ip6tables" };
    format!("`{program} -I {rule} {source} -j ACCEPT`")
}

/// The address that the host would send from to reach `seed`.
fn source_address_for(seed: SocketAddr) -> io::Result<IpAddr> {
    let any: IpAddr =
        if seed.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // Connecting a UDP socket sends nothing.
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(seed)?;
    Ok(socket.local_addr()?.ip())
}

/// What is wrong with the route to a silent seed, if anything.
fn check_route(own: &Interface, seed: SocketAddr) -> Option<Finding> {
    let host = seed.ip();
    match source_address_for(seed).map(|from| Interface::find(&from.to_string(), from.is_ipv6())) {
        Ok(Ok(other)) if other.name() != own.name() => Some(Check::Interface.broken(
            format!("wrong interface: the peer {host} is reached through {other}, and not through {own}"),
            format!("`--interface {}`", other.address()),
        )),
        Ok(_) => None,
        Err(error) => Some(Check::Discovery.broken(
            format!("there is no route to the peer {host}: {error}"),
            format!("correct its address, or `ip route add {host} dev {}`", own.name()),
        )),
    }
}

/// Checks that other nodes were found, and without multicast that a node was found at each seed.
pub(super) fn check_discovery(settings: &Settings, interface: &Interface, results: &ProbeResults) -> Finding {
    let own = results.own.ip();
    let seeds: Vec<_> = settings.seeds.reached_from(results.own).collect();
    let answers =
        |seed: &SocketAddr| seed.ip() == own || results.paths.keys().any(|peer| peer.ip() == seed.ip());
    let silent: Vec<_> = seeds.iter().copied().filter(|seed| !answers(seed)).collect();
    if let Some(seed) = silent.first() {
        let all_are_silent = silent.len() == seeds.len();
        if all_are_silent && let Some(finding) = silent.iter().find_map(|seed| check_route(interface, *seed))
        {
            return finding;
        }
        let hosts = silent.iter().map(|seed| seed.ip().to_string()).collect::<Vec<_>>().join(", ");
        let [a, b, c, d] = seed_listener_ports(settings.domain, seed.port());
        let detail = format!("no node of this domain answers at {hosts}, on UDP ports {a}, {b}, {c} and {d}");
        let remedy = format!(
            "run one there with `--peer {}`, and on that host let UDP in: {}",
            seed.ip(),
            allow_command(own)
        );
        return if all_are_silent {
            Check::Discovery.broken(detail, remedy)
        } else {
            Check::Discovery.warning(detail, remedy)
        };
    }
    match results.paths.len() {
        0 => {
            let otherwise = "; if one runs already, compare its domain and port, or do without multicast: `--peer ADDRESS`";
            Check::Discovery.warning(
                "no other node of this domain was found, so no path was tested",
                format!(
                    "start one, such as `fanfare sub '#'`{}",
                    if seeds.is_empty() { otherwise } else { "" }
                ),
            )
        }
        1 => Check::Discovery.ok("1 other node was found"),
        count => Check::Discovery.ok(format!("{count} other nodes were found")),
    }
}

/// The findings about the `path` to the node at `peer`.
pub(super) fn check_peer(
    settings: &Settings,
    results: &ProbeResults,
    peer: SocketAddr,
    path: &Path,
) -> Vec<Finding> {
    let out = Direction { from: results.own.ip(), to: peer.ip() };
    let has_answered = !path.passed.is_empty();
    let mut findings = Vec::new();
    match path.unreadable {
        Some(cause @ Unreadable::NotAccepted) => findings.push(explain_unreadable(cause, peer.ip())),
        // A node that answers may also send a subject with another key through the discovery group, so the
        // other causes count only for a node that has not answered.
        Some(cause) if !has_answered => findings.push(explain_unreadable(cause, peer.ip())),
        None if !has_answered => findings.push(Check::Unicast.broken(
            "it answers no probe: it is stopped, it does not accept this host, or a firewall is in the way",
            format!(
                "check its process and its `accept`; then on its host {}, and here {}",
                allow_command(out.from),
                allow_command(out.to)
            ),
        )),
        _ => {
            findings.push(Check::Version.ok(format!("it speaks wire version {VERSION}")));
            let keys = if settings.keyring.is_keyed() { "it has the same key" } else { "neither has a key" };
            findings.push(Check::Key.ok(keys));
            findings.push(check_unicast(out, path));
            if settings.uses_multicast() {
                findings.push(check_multicast(out, path));
            }
            if path.passed.contains(&ProbeKind::Unicast) {
                findings.push(check_mtu(settings, results, out, path));
            }
        }
    }
    for finding in &mut findings {
        finding.peer = Some(peer);
    }
    findings
}

fn explain_unreadable(cause: Unreadable, peer: IpAddr) -> Finding {
    let remedy = "give both the same file: `--key-file FILE`";
    match cause {
        Unreadable::Version(version) => Check::Version.broken(
            format!("it speaks wire version {version}, and this build speaks {VERSION}"),
            "upgrade the older of the two; `fanfare --version` shows this one",
        ),
        Unreadable::HasKey => Check::Key.broken("missing key: it has a key, and this node has none", remedy),
        Unreadable::HasNoKey => {
            Check::Key.broken("missing key: this node has a key, and it has none", remedy)
        }
        Unreadable::HasOtherKey(key) => Check::Key
            .broken(format!("wrong key: it sends with the key of id {key}, which this node lacks"), remedy),
        Unreadable::NotAccepted => Check::Unicast.broken(
            "its datagrams are ignored, because `accept` does not list its address",
            format!("add \"{peer}\" to `accept` in the config file"),
        ),
    }
}

/// The directions in which one kind of datagram does not pass.
#[derive(Debug, Default)]
struct Blocked(Vec<Direction>);

impl Blocked {
    /// Says that `datagrams`, such as "unicast", do not pass.
    fn detail(&self, datagrams: &str) -> String {
        let describe =
            |Direction { from, to }: &Direction| format!("{datagrams} from {from} does not reach {to}");
        self.0.iter().map(describe).collect::<Vec<_>>().join(", and ")
    }

    /// The commands that open the firewall at either end.
    fn firewall_commands(&self) -> String {
        let describe = |&Direction { from, to }: &Direction| {
            let allow_output = firewall_command(from, "OUTPUT -p udp -s");
            format!("on {to} {} or on {from} {allow_output}", allow_command(from))
        };
        self.0.iter().map(describe).collect::<Vec<_>>().join(", and ")
    }
}

fn check_unicast(out: Direction, path: &Path) -> Finding {
    let mut blocked = Blocked::default();
    if !path.passed.contains(&ProbeKind::Unicast) {
        // A probe that takes multicast one way tests unicast the other way alone.
        if !path.passed.contains(&ProbeKind::MulticastIn) {
            blocked.0.push(out);
        }
        if !path.passed.contains(&ProbeKind::MulticastOut) {
            blocked.0.push(out.reversed());
        }
    }
    if blocked.0.is_empty() {
        return Check::Unicast.ok("unicast passes both ways");
    }
    Check::Unicast.broken(
        format!("{}, so nothing is acknowledged or repaired", blocked.detail("unicast")),
        format!("open the firewall: {}; and check `ip route get {}`", blocked.firewall_commands(), out.to),
    )
}

fn check_multicast(out: Direction, path: &Path) -> Finding {
    let mut blocked = Blocked::default();
    if !path.passed.contains(&ProbeKind::MulticastOut) && !path.passed.contains(&ProbeKind::Multicast) {
        blocked.0.push(out);
    }
    if !path.multicast_heard {
        blocked.0.push(out.reversed());
    }
    if blocked.0.is_empty() {
        return Check::Multicast.ok("multicast passes both ways");
    }
    let detail = blocked.detail("multicast");
    let commands = blocked.firewall_commands();
    let peer = out.to;
    Check::Multicast.broken(
        format!("{detail}: a firewall drops it, or a switch snoops without a querier"),
        format!("open the firewall: {commands}; or turn on the switch's querier; or give every node `--peer {peer}`"),
    )
}

/// The frames that are sent in one direction, and those that arrive.
struct FrameSizes {
    direction: Direction,
    largest_sent: u16,
    largest_passed: u16,
}

/// Checks that the largest packets of each node reach the other.
fn check_mtu(settings: &Settings, results: &ProbeResults, out: Direction, path: &Path) -> Finding {
    let packet_size = |frame: u16| usize::from(frame) + settings.envelope(out.from);
    let path_mtu = |sizes: &FrameSizes| packet_size(sizes.largest_passed).max(MIN_MTU);
    let mut too_small = vec![
        FrameSizes { direction: out, largest_sent: results.max_frame, largest_passed: path.largest_out },
        FrameSizes {
            direction: out.reversed(),
            largest_sent: path.max_frame,
            largest_passed: path.largest_in,
        },
    ];
    too_small.retain(|sizes| sizes.largest_passed < sizes.largest_sent);
    let Some(mtu) = too_small.iter().map(path_mtu).min() else {
        let bytes_out = packet_size(results.max_frame);
        let bytes_back = packet_size(path.max_frame);
        return Check::Mtu
            .ok(format!("the largest packets pass: {bytes_out} bytes out and {bytes_back} back"));
    };

    let mut details = Vec::new();
    let mut senders = Vec::new();
    for sizes in &too_small {
        let Direction { from, to } = sizes.direction;
        let sent = packet_size(sizes.largest_sent);
        let passed = path_mtu(sizes);
        details.push(format!("{from} sends packets of {sent} bytes, and none over {passed} reaches {to}"));
        senders.push(from.to_string());
    }
    let senders = senders.join(" and ");
    // Nodes find the size by themselves, which holds their first events up for a moment.
    Check::Mtu.warning( format!("the path has a smaller MTU: {}", details.join("; ")),
        format!("put `mtu = {mtu}` in the config file on {senders}, or raise the path's: `ip link set DEVICE mtu SIZE`"),
    )
}
