//! Networks without multicast, and IPv6.

use fanfare_test_process::Process;

use crate::command::events;
use crate::network::{Lan, on_lan};

/// Each host publishes the input on its own subject, and must get that of both others whole.
fn exchange(lan: &Lan, flags: impl Fn(usize) -> String) {
    let (path, input) = events(lan);
    let start = |host, line: String| lan.fanfare(host, &format!("{line} {}", flags(host)));
    let others = |host| (1..=3).filter(move |other| *other != host);
    let subscribe = |(host, other)| {
        Process::start(&mut start(
            host,
            format!("sub from.h{other} --fields --stats --count {}", input.len()),
        ))
    };
    let subs: Vec<_> = [3, 2, 1]
        .into_iter()
        .flat_map(|host| others(host).map(move |other| (host, other)))
        .map(subscribe)
        .collect();
    let subs: Vec<_> = subs.into_iter().map(Process::listening).collect();
    let publish =
        |host| Process::start(start(host, format!("pub from.h{host} --wait-for 2 --stats")).arg(&path));
    for publisher in [1, 2, 3].map(publish) {
        assert!(publisher.wait().exits(0).counter("repairs") > 0);
    }
    for sub in subs {
        let sub = sub.wait().exits(0);
        assert!(sub.values() == input, "the output differs from the input");
        assert_eq!(sub.counter("lost"), 0);
    }
}

fn add_ipv6(lan: &Lan, prefix: &str) {
    (1..=3).for_each(|host| lan.ip(&format!("-n h{host} address add {prefix}::{host}/64 dev eth0 nodad")));
}

#[test]
#[ignore = "needs a private LAN"]
fn three_hosts_with_one_peer_exchange_everything_under_loss_and_without_multicast() {
    on_lan("3 --loss 2", |lan| {
        (1..=3).for_each(|host| lan.drop_input(host, "ip daddr 224.0.0.0/4"));
        exchange(lan, |_| "--peer 10.77.0.1".into());
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn so_do_three_hosts_over_ipv6_unicast_with_a_key() {
    on_lan("3 --loss 2", |lan| {
        add_ipv6(lan, "fd77");
        (1..=3).for_each(|host| lan.drop_input(host, "ip6 daddr ff00::/8 meta l4proto udp"));
        let key = lan.key("six.key");
        exchange(lan, |_| format!("--interface eth0 --peer fd77::1 --key-file {key}"));
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn so_do_three_hosts_over_ipv6_multicast() {
    on_lan("3 --loss 2", |lan| {
        add_ipv6(lan, "fd77");
        (1..=3).for_each(|host| lan.drop_input(host, "meta nfproto ipv4"));
        exchange(lan, |_| "--interface fd77::/64".into());
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn link_local_addresses_work_with_multicast_and_without_and_the_doctor_agrees() {
    on_lan("3", |lan| {
        add_ipv6(lan, "fe80");
        for mode in ["--domain multicast", "--peer fe80::3"] {
            let start = |host, line| {
                Process::start(&mut lan.fanfare(host, &format!("{line} --interface fe80::{host} {mode}")))
            };
            let [_seed, sub] = [(3, "sub y"), (2, "sub x --fields --count 1")]
                .map(|(host, line)| start(host, line).listening());
            start(1, "doctor").finish().exits(0);
            start(1, "pub x").feed("{}").finish().exits(0);
            assert_eq!(sub.wait().exits(0).out, ["{}"]);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_seed_that_starts_last_loses_no_event_and_its_absence_is_named() {
    on_lan("3", |lan| {
        let start = |host, line| Process::start(&mut lan.fanfare(host, &format!("{line} --peer 10.77.0.1")));
        let subs = [2, 3].map(|host| start(host, "sub x --fields --count 1")).map(Process::listening);
        start(1, "pub x").feed("{}").finish().exits(0);
        for sub in subs {
            assert_eq!(sub.wait().exits(0).says("no node of this domain answers at 10.77.0.1").out, ["{}"]);
        }
        start(2, "sub x --interface lo").wait().exits(2).says("name the interface that leads to it");
    });
}
