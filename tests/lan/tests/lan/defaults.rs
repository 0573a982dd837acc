//! Hosts and networks as they really are, on which Fanfare must work with no setting.

use std::collections::BTreeSet;
use std::ops::Range;

use fanfare_test_process::{Process, Signal};
use serde_json::json;

use crate::network::{Lan, on_lan};

fn events(numbers: Range<u64>, bytes: usize) -> String {
    numbers.map(|n| format!("{}\n", json!({"n": n, "key": n % 7, "text": "x".repeat(bytes)}))).collect()
}

fn start(lan: &Lan, host: usize, line: &str) -> Process {
    Process::start(&mut lan.fanfare(host, line))
}

fn start_with(lan: &Lan, host: usize, line: &str, settings: &str) -> Process {
    let config = lan.file(&format!("host{host}.toml"), settings);
    Process::start(lan.fanfare(host, line).env("FANFARE_CONFIG", config))
}

#[track_caller]
fn expect(sub: &mut Process, numbers: Range<u64>) {
    for n in numbers {
        assert_eq!(sub.line(), json!({"n": n}).to_string());
    }
}

#[test]
#[ignore = "needs a private LAN"]
fn a_consumer_that_is_stopped_for_the_whole_life_of_a_supplier_is_told_and_so_is_the_supplier() {
    on_lan("2", |lan| {
        let key = format!(" --key-file {}", lan.key("stopped.key"));
        for flags in ["", &key, " --peer 10.77.0.2"] {
            let sub = start(lan, 2, &format!("sub x{flags}")).listening().signal(Signal::STOP);
            start(lan, 1, &format!("pub x{flags}"))
                .feed(&events(0..100, 0))
                .finish()
                .exits(0)
                .says("nobody received");
            sub.signal(Signal::CONT).saying("lost 100 events").signal(Signal::INT).wait().exits(3);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn firewalls_that_admit_only_established_flows_and_the_shared_port_let_new_suppliers_through() {
    on_lan("2", |lan| {
        for host in [1, 2] {
            lan.shell(&format!(
                "ip netns exec h{host} nft 'add table inet wall; add chain inet wall in {{ type filter hook input priority 0; policy drop; }}; \
                 add rule inet wall in ct state established,related accept; add rule inet wall in iif lo accept; \
                 add rule inet wall in ip protocol igmp accept; add rule inet wall in udp dport 27700 accept'"
            ));
        }
        let mut sub = start(lan, 2, "sub x --select n").listening();
        for n in 0..6 {
            start(lan, 1, "pub x").feed(&events(n..n + 1, 0)).finish().exits(0);
            expect(&mut sub, n..n + 1);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn nodes_keep_to_the_ports_that_a_firewall_names() {
    on_lan("2", |lan| {
        for host in [1, 2] {
            lan.drop_input(host, "udp dport != 27700-27702");
        }
        let ports = "own_ports = '27701-27702'";
        let mut sub = start_with(lan, 2, "sub x --select n", ports).listening();
        start_with(lan, 1, "pub x --wait-for 1", ports).feed(&events(0..3, 0)).finish().exits(0);
        expect(&mut sub, 0..3);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_supplier_that_fills_its_own_link_for_longer_than_the_peer_timeout_stays_alive() {
    on_lan("4 --wire", |lan| {
        lan.shell("ip netns exec h1 tc qdisc add dev eth0 root tbf rate 100mbit burst 70kb limit 16mb");
        let small = "socket_buffer = 212992";
        let sinks = [2, 3, 4].map(|host| start(lan, host, "perf sink").listening());
        let source = start_with(
            lan,
            1,
            "perf source --size 1024 --subjects 3 --separate --wait-for 3 --duration 7s",
            small,
        );
        for ended in [source].into_iter().chain(sinks).map(Process::wait) {
            let ended = ended.exits(0);
            assert!(!ended.err.iter().any(|line| line.contains("vanished")), "{:#?}", ended.err);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_self_assigned_address_comes_last() {
    on_lan("2", |lan| {
        lan.ip("-n h2 address add 169.254.7.7/16 dev eth0 scope link");
        let mut sub = start(lan, 2, "sub x --select n --interface eth0").listening();
        start(lan, 1, "pub x --wait-for 1").feed(&events(0..3, 0)).finish().exits(0);
        expect(&mut sub, 0..3);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_stream_goes_on_when_the_mtu_is_lowered_under_it() {
    on_lan("2 --wire", |lan| {
        let mut sub = start(lan, 2, "sub x --select n").listening();
        let publisher = start(lan, 1, "pub x --wait-for 1").feed(&events(0..50, 3000));
        expect(&mut sub, 0..50);
        lan.ip("-n h1 link set eth0 mtu 1280");
        publisher.feed(&events(50..500, 3000)).finish().exits(0);
        expect(&mut sub, 50..500);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_host_with_jumbo_frames_reaches_one_without() {
    on_lan("3 --wire --mtu 9000", |lan| {
        lan.ip("-n h3 link set eth0 mtu 1500");
        lan.ip("link set p3 mtu 1500");
        let subs = [2, 3].map(|host| start(lan, host, "sub x --select n").listening());
        start(lan, 1, "pub x --wait-for 2").feed(&events(0..300, 20_000)).finish().exits(0);
        for mut sub in subs {
            expect(&mut sub, 0..300);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_missing_address_is_a_failure_to_retry_or_is_waited_for_and_a_missing_carrier_is_a_warning() {
    on_lan("2", |lan| {
        lan.ip("-n h2 address flush dev eth0");
        start(lan, 2, "sub x --interface eth0").wait().exits(1).says("eth0");
        let sub = start_with(lan, 2, "sub x --interface eth0", "interface_timeout = '60s'");
        lan.ip("-n h2 address add 10.77.0.2/24 dev eth0");
        sub.listening().signal(Signal::INT).wait().exits(0);

        lan.ip("link set p1 down");
        lan.shell(
            "until ip -n h1 link show eth0 | grep -q 'state \\(LOWERLAYER\\)\\?DOWN'; do sleep 0.01; done",
        );
        start(lan, 1, "sub x --interface eth0").saying("is down or gone");
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn one_seed_is_enough_and_a_seed_that_moves_is_followed() {
    on_lan("3", |lan| {
        let hosts = lan.file("hosts", "10.77.0.2 hub\n");
        // The LAN has a mount namespace of its own. Without this, the resolver would wait for a name server.
        let files_only = lan.file("nsswitch.conf", "hosts: files\n");
        lan.shell(&format!(
            "mount --bind {} /etc/hosts; mount --bind {} /etc/nsswitch.conf",
            hosts.display(),
            files_only.display()
        ));
        let mut sub =
            start(lan, 1, "sub x --select n --peer hub --peer nowhere").saying("cannot be looked up");
        std::fs::write(&hosts, "10.77.0.3 hub\n").unwrap();
        start(lan, 3, "pub x --wait-for 1 --peer hub").feed(&events(0..3, 0)).finish().exits(0);
        expect(&mut sub, 0..3);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn the_shares_of_members_that_are_killed_or_have_had_enough_go_to_the_one_that_stays() {
    on_lan("4", |lan| {
        let member = |host, flags: &str| start(lan, host, &format!("sub x --group g{flags}")).listening();
        let (stayer, victim, leaver) = (member(2, ""), member(3, ""), member(4, " --count 5"));
        let publisher = start(lan, 1, "pub x --key key --wait-for 3").feed(&events(0..1, 0));
        let mut members = [stayer, victim, leaver];
        while members
            .iter_mut()
            .all(|member| member.line_within(std::time::Duration::from_millis(10)).is_none())
        {}
        let [stayer, victim, leaver] = members;
        let victim = victim.signal(Signal::STOP);
        let publisher = publisher
            .feed(&(1..1000).map(|n| format!("{{\"n\":{n},\"key\":{}}}\n", n % 100)).collect::<String>());
        let leaver = leaver.wait().exits(0);
        let victim = victim.signal(Signal::KILL).wait();
        publisher.finish().exits(0);

        let stayer = stayer.signal(Signal::INT).wait().exits(0).values();
        assert!(stayer.iter().any(|event| event["redelivered"] == true));
        let number = |event: &serde_json::Value| event["fields"]["n"].as_u64().unwrap();
        let handled: BTreeSet<_> =
            stayer.iter().chain(&victim.values()).chain(&leaver.values()).map(number).collect();
        assert_eq!(handled, (0..1000).collect());
        for key in 0..100 {
            let of_key: Vec<_> = stayer.iter().map(number).filter(|n| n % 100 == key).collect();
            assert!(of_key.is_sorted(), "{of_key:?}");
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_killed_consumer_is_noticed_by_the_refusal_of_its_host() {
    on_lan("3", |lan| {
        let [victim, mut survivor] = [2, 3].map(|host| start(lan, host, "sub x --select n").listening());
        let publisher = start(lan, 1, "pub x --wait-for 2").feed(&events(0..1, 0));
        expect(&mut survivor, 0..1);
        victim.signal(Signal::KILL).wait();
        let publisher = publisher.feed(&events(1..10_000, 1000)).finish().exits(3).says("vanished");
        // Waiting for the peer timeout would have taken the stall timeout first.
        assert!(!publisher.err.iter().any(|line| line.contains("has stalled")), "{:#?}", publisher.err);
        expect(&mut survivor, 1..10_000);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn thirty_suppliers_that_start_together_beside_thirty_consumers_all_get_through() {
    const NODES: usize = 30;
    on_lan("2", |lan| {
        let subs: Vec<_> =
            (0..NODES).map(|_| start(lan, 2, &format!("sub x --select n --count {}", NODES * 100))).collect();
        let subs: Vec<_> = subs.into_iter().map(Process::listening).collect();
        let input = lan.file("crowd.jsonl", &events(0..100, 0));
        let line = format!("pub x {} --wait-for {NODES}", input.display());
        let publishers: Vec<_> = (0..NODES).map(|_| start(lan, 1, &line)).collect();
        for process in publishers.into_iter().chain(subs) {
            process.finish().exits(0);
        }
    });
}
