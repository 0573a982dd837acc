//! Says what the probes of each path mean, and how to mend it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use fanfare_multicast::socket::Interface;
use fanfare_multicast::wire::VERSION;

use super::sounder::{Barrier, Path, Soundings, Trip};
use super::{Check, Finding};
use crate::config::{Settings, bell_ports};

/// The command that lets UDP from `source` through a host's firewall.
pub(super) fn allow(source: IpAddr) -> String {
    rule(source, "INPUT -p udp -s")
}

fn rule(source: IpAddr, what: &str) -> String {
    format!("`{} -I {what} {source} -j ACCEPT`", if source.is_ipv4() { "iptables" } else { "ip6tables" })
}

/// The address that the host would send from to reach `seed`.
fn route_to(seed: SocketAddr) -> io::Result<IpAddr> {
    let any: IpAddr =
        if seed.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // Connecting a UDP socket sends nothing.
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(seed).and_then(|()| socket.local_addr()).map(|own| own.ip())
}

/// What is wrong with the route to a silent seed, if anything.
fn misrouted(own: &Interface, seed: SocketAddr) -> Option<Finding> {
    let host = seed.ip();
    match route_to(seed).map(|from| Interface::find(&from.to_string(), from.is_ipv6())) {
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

/// Whether anybody was found, and without multicast whether the seeds were.
pub(super) fn census(settings: &Settings, interface: &Interface, found: &Soundings) -> Finding {
    let (own, count) = (found.own.ip(), found.paths.len());
    let seeds: Vec<_> = settings.seeds.reached_from(found.own).collect();
    let answers =
        |seed: &&SocketAddr| seed.ip() == own || found.paths.keys().any(|peer| peer.ip() == seed.ip());
    let (_, silent): (Vec<&SocketAddr>, Vec<_>) = seeds.iter().partition(answers);
    let is_lost = silent.len() == seeds.len();
    if let Some(finding) = silent.iter().filter(|_| is_lost).find_map(|seed| misrouted(interface, **seed)) {
        finding
    } else if let Some(seed) = silent.first() {
        let hosts = silent.iter().map(|seed| seed.ip().to_string()).collect::<Vec<_>>().join(", ");
        let [a, b, c, d] = bell_ports(settings.domain, seed.port());
        let verdict = if is_lost { Check::broken } else { Check::warning };
        verdict(
            Check::Discovery,
            format!("no node of this domain answers at {hosts}, on UDP ports {a}, {b}, {c} and {d}"),
            format!("run one there with `--peer {}`, and on that host let UDP in: {}", seed.ip(), allow(own)),
        )
    } else if count == 0 {
        let otherwise =
            "; if one runs already, compare its domain and port, or do without multicast: `--peer ADDRESS`";
        Check::Discovery.warning(
            "no other node of this domain was found, so no path was tested",
            format!("start one, such as `fanfare sub '#'`{}", if seeds.is_empty() { otherwise } else { "" }),
        )
    } else {
        Check::Discovery
            .ok(format!("{count} other {} found", if count == 1 { "node was" } else { "nodes were" }))
    }
}

pub(super) fn judge(settings: &Settings, found: &Soundings, peer: SocketAddr, path: &Path) -> Vec<Finding> {
    let hosts = (found.own.ip(), peer.ip());
    // A node that answers may also send a subject with another key through the discovery group.
    let barrier =
        path.barrier.filter(|barrier| path.passed.is_empty() || matches!(barrier, Barrier::NotAccepted));
    let mut findings = Vec::new();
    if let Some(barrier) = barrier {
        findings.push(explain(barrier, peer.ip()));
    } else if path.passed.is_empty() {
        findings.push(Check::Unicast.broken(
            "it answers no probe: it is stopped, it does not accept this host, or a firewall is in the way",
            format!(
                "check its process and its `accept`; then on its host {}, and here {}",
                allow(hosts.0),
                allow(hosts.1)
            ),
        ));
    } else {
        findings.push(Check::Version.ok(format!("it speaks wire version {VERSION}")));
        findings.push(Check::Key.ok(if settings.keyring.is_keyed() {
            "it has the same key"
        } else {
            "neither has a key"
        }));
        findings.push(unicast(hosts, path));
        findings.extend(settings.uses_multicast().then(|| multicast(hosts, path)));
        findings.extend(path.passed.contains(&Trip::Unicast).then(|| large(settings, found, hosts, path)));
    }
    findings.into_iter().map(|finding| Finding { peer: Some(peer), ..finding }).collect()
}

fn explain(barrier: Barrier, there: IpAddr) -> Finding {
    let share = "give both the same file: `--key-file FILE`";
    match barrier {
        Barrier::Version(version) => Check::Version.broken(
            format!("it speaks wire version {version}, and this build speaks {VERSION}"),
            "upgrade the older of the two; `fanfare --version` shows this one",
        ),
        Barrier::HasKey => Check::Key.broken("missing key: it has a key, and this node has none", share),
        Barrier::HasNoKey => Check::Key.broken("missing key: this node has a key, and it has none", share),
        Barrier::HasOtherKey(key) => Check::Key
            .broken(format!("wrong key: it sends with the key of id {key}, which this node lacks"), share),
        Barrier::NotAccepted => Check::Unicast.broken(
            "its datagrams are ignored, because `accept` does not list its address",
            format!("add \"{there}\" to `accept` in the config file"),
        ),
    }
}

/// The directions that failed, as their two ends.
fn blocked((here, there): (IpAddr, IpAddr), out: bool, back: bool) -> Vec<(IpAddr, IpAddr)> {
    [(!out).then_some((here, there)), (!back).then_some((there, here))].into_iter().flatten().collect()
}

fn describe(kind: &str, ways: &[(IpAddr, IpAddr)]) -> (String, String) {
    let details = ways.iter().map(|(from, to)| format!("{kind} from {from} does not reach {to}"));
    let remedies = ways.iter().map(|(from, to)| {
        format!("on {to} {} or on {from} {}", allow(*from), rule(*from, "OUTPUT -p udp -s"))
    });
    (details.collect::<Vec<_>>().join(", and "), remedies.collect::<Vec<_>>().join(", and "))
}

fn unicast(hosts: (IpAddr, IpAddr), path: &Path) -> Finding {
    let passes = |trip| path.passed.contains(&Trip::Unicast) || path.passed.contains(&trip);
    match &blocked(hosts, passes(Trip::MulticastIn), passes(Trip::MulticastOut))[..] {
        [] => Check::Unicast.ok("unicast passes both ways"),
        ways => {
            let (detail, remedy) = describe("unicast", ways);
            let remedy = format!("open the firewall: {remedy}; and check `ip route get {}`", hosts.1);
            Check::Unicast.broken(format!("{detail}, so nothing is acknowledged or repaired"), remedy)
        }
    }
}

fn multicast(hosts: (IpAddr, IpAddr), path: &Path) -> Finding {
    let out = [Trip::MulticastOut, Trip::Multicast].iter().any(|trip| path.passed.contains(trip));
    match &blocked(hosts, out, path.multicast_heard)[..] {
        [] => Check::Multicast.ok("multicast passes both ways"),
        ways => {
            let (detail, remedy) = describe("multicast", ways);
            Check::Multicast.broken(
                format!("{detail}: a firewall drops it, or a switch snoops without a querier"),
                format!("open the firewall: {remedy}; or turn on the switch's querier; or give every node `--peer {}`", hosts.1),
            )
        }
    }
}

fn large(settings: &Settings, found: &Soundings, hosts: (IpAddr, IpAddr), path: &Path) -> Finding {
    let packet = |frame: u16| usize::from(frame) + settings.envelope(hosts.0);
    let ways =
        [(hosts, path.largest_out, found.datagram), ((hosts.1, hosts.0), path.largest_in, path.datagram)];
    let short: Vec<_> = ways.into_iter().filter(|(_, passed, sent)| passed < sent).collect();
    let Some(mtu) = short.iter().map(|(_, passed, _)| packet(*passed).max(576)).min() else {
        let (out, back) = (packet(found.datagram), packet(path.datagram));
        return Check::Mtu.ok(format!("the largest packets pass: {out} bytes out and {back} back"));
    };
    let details = short.iter().map(|((from, to), passed, sent)| {
        format!(
            "{from} sends packets of {} bytes, and none over {} reaches {to}",
            packet(*sent),
            packet(*passed).max(576)
        )
    });
    let senders = short.iter().map(|((from, _), ..)| from.to_string()).collect::<Vec<_>>().join(" and ");
    Check::Mtu.broken(
        format!("the path has a smaller MTU: {}", details.collect::<Vec<_>>().join("; ")),
        format!("put `mtu = {mtu}` in the config file on {senders}, or raise the path's: `ip link set DEVICE mtu SIZE`"),
    )
}
