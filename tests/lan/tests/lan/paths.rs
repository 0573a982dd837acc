//! Paths that carry only some datagrams, and interfaces that change.

use fanfare_test_process::Process;

use crate::network::{Lan, on_lan};

/// A `pub` on host 1 whose first event has reached a `sub` on host 2.
fn connected(lan: &Lan) -> [Process; 2] {
    let start = |host, line| {
        let config = lan.file("patient.toml", "stall_timeout = 'never'");
        Process::start(lan.fanfare(host, line).env("FANFARE_CONFIG", config))
    };
    let mut sub = start(2, "sub x --fields --stats --interface eth0").listening();
    let publisher = start(1, "pub x --wait-for 1 --interface eth0").feed("{}\n");
    assert_eq!(sub.line(), "{}");
    [publisher, sub]
}

#[test]
#[ignore = "needs a private LAN"]
fn a_path_that_drops_large_datagrams_is_named_with_its_mtu_and_carries_the_events_all_the_same() {
    on_lan("2 --wire", |lan| {
        let ([publisher, mut sub], large) = (connected(lan), format!("{{\"a\":\"{}\"}}", "x".repeat(1200)));
        lan.drop_input(2, "ip length gt 1000");
        let publisher = publisher.feed(&large).saying("only packets of up to 576 bytes");
        assert_eq!(sub.line(), large);
        publisher.finish().exits(0);
        assert!(sub.signal(fanfare_test_process::Signal::INT).wait().exits(0).counter("naks") < 100);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn multicast_that_stops_while_unicast_works_is_named_and_the_stream_recovers() {
    on_lan("2", |lan| {
        let [publisher, sub] = connected(lan);
        lan.drop_input(2, "ip saddr 10.77.0.1 ip daddr 224.0.0.0/4");
        let publisher = publisher.feed("{\"n\":1}\n");
        let mut sub = sub.saying("its multicast does not arrive");
        lan.mend(2);
        assert_eq!(sub.line(), "{\"n\":1}");
        publisher.finish().exits(0);
    });
}

/// Breaks the interface of host 2 and mends it, and then a new supplier must reach the old consumer.
fn rejoins(break_it: &str, mend_it: &str) {
    on_lan("2", |lan| {
        let [publisher, sub] = connected(lan);
        publisher.finish().exits(0);
        lan.shell(break_it);
        let sub = sub.saying("is down or gone");
        lan.shell(mend_it);
        let publisher = Process::start(&mut lan.fanfare(1, "pub x --wait-for 1")).feed("{\"n\":1}\n");
        publisher.finish().exits(0);
        let sub = sub.signal(fanfare_test_process::Signal::INT).wait().exits(0);
        assert_eq!(sub.out, ["{}", "{\"n\":1}"]);
        assert!(sub.err.len() < 8, "{:#?}", sub.err);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_node_rejoins_when_its_interface_comes_back_up() {
    rejoins("ip -n h2 link set eth0 down", "ip -n h2 link set eth0 up");
}

#[test]
#[ignore = "needs a private LAN"]
fn a_node_rejoins_when_its_interface_is_made_anew() {
    let make = "ip link add p2 type veth peer name eth0 netns h2; ip link set p2 master switch up";
    rejoins(
        "ip link delete p2",
        &format!("{make}; ip -n h2 addr add 10.77.0.2/24 dev eth0; ip -n h2 link set eth0 up"),
    );
}

#[test]
#[ignore = "needs a private LAN"]
fn a_node_rejoins_when_its_interface_has_a_new_address() {
    rejoins("ip -n h2 addr flush dev eth0", "ip -n h2 addr add 10.77.0.99/24 dev eth0");
}
