//! `fanfare doctor` on host 1, with each fault staged between it and a `sub` on host 2.

use std::net::UdpSocket;

use fanfare_test_process::{Ended, Process};

use crate::network::{Lan, on_lan};

fn listener(lan: &Lan, flags: &str) -> Process {
    Process::start(&mut lan.fanfare(2, format!("sub x {flags}").trim())).listening()
}

fn doctor(lan: &Lan, flags: &str) -> Ended {
    Process::start(&mut lan.fanfare(1, format!("doctor --json {flags}").trim())).finish()
}

/// Asserts that exactly one check is broken, and that its cause and remedy have these words.
#[track_caller]
fn assert_names(ended: Ended, check: &str, cause: &str, remedy: &str) {
    let findings = ended.exits(1).values();
    let broken: Vec<_> = findings.iter().filter(|finding| finding["verdict"] == "broken").collect();
    let has = |key: &str, words| broken[0][key].as_str().is_some_and(|text| text.contains(words));
    assert!(
        broken.len() == 1 && has("check", check) && has("detail", cause) && has("remedy", remedy),
        "{findings:#?}"
    );
}

/// Asserts that a peer was found and passed `checks`, and that nothing is amiss but the host's own tuning.
#[track_caller]
fn assert_healthy(ended: Ended, checks: &[&str]) {
    let findings = ended.exits(0).values();
    assert!(
        findings.iter().all(|found| found["verdict"] == "ok" || found["check"] == "buffers"),
        "{findings:#?}"
    );
    let of_peer = findings.iter().filter(|finding| !finding["peer"].is_null());
    assert_eq!(of_peer.map(|finding| finding["check"].as_str().unwrap()).collect::<Vec<_>>(), checks);
}

const ALL: [&str; 5] = ["version", "key", "unicast", "multicast", "mtu"];

#[test]
#[ignore = "needs a private LAN"]
fn a_healthy_lan_has_nothing_wrong_even_with_some_loss() {
    on_lan("2 --loss 2", |lan| {
        let keyed = format!("--domain keyed --key-file {}", lan.key("healthy.key"));
        let seeded = "--domain seeded --peer 10.77.0.2";
        let _listeners = ["", &keyed, seeded].map(|flags| listener(lan, flags));
        assert_healthy(doctor(lan, ""), &ALL);
        assert_healthy(doctor(lan, &keyed), &ALL);
        assert_healthy(doctor(lan, seeded), &["version", "key", "unicast", "mtu"]);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn nodes_that_come_and_go_meanwhile_are_no_fault() {
    on_lan("2", |lan| {
        for mode in ["--domain multicast", "--peer 10.77.0.2"] {
            let _listener = listener(lan, mode);
            let mut doctor = Process::start(&mut lan.fanfare(1, &format!("doctor {mode}")));
            while doctor.line_within(std::time::Duration::ZERO).is_none() {
                Process::start(&mut lan.fanfare(2, &format!("pub x {mode}"))).feed("{}").finish().exits(0);
            }
            doctor.finish().exits(0);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn multicast_or_unicast_that_is_blocked_one_way_is_named_with_its_direction() {
    on_lan("2", |lan| {
        let _listener = listener(lan, "");
        for (kind, to_whom) in [("multicast", "ip daddr 224.0.0.0/4"), ("unicast", "ip daddr != 224.0.0.0/4")]
        {
            for (from, to) in [(1, 2), (2, 1)] {
                lan.drop_input(to, &format!("ip saddr 10.77.0.{from} {to_whom}"));
                let cause = format!("{kind} from 10.77.0.{from} does not reach 10.77.0.{to}");
                assert_names(doctor(lan, ""), kind, &cause, &format!("-s 10.77.0.{from} -j ACCEPT"));
                lan.mend(to);
            }
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_smaller_mtu_on_the_path_is_measured_and_the_remedy_works() {
    on_lan("2 --wire", |lan| {
        lan.ip("link set p2 mtu 1300");
        let unaware = listener(lan, "");
        let findings = doctor(lan, "").exits(0).values();
        let names_it = |found: &serde_json::Value| {
            found["verdict"] == "warning" && found["remedy"].to_string().contains("`mtu = 1300`")
        };
        assert!(findings.iter().any(names_it), "{findings:#?}");
        drop(unaware);
        let mended = format!("--config {}", lan.file("mtu.toml", "mtu = 1300").display());
        let _listener = listener(lan, &mended);
        assert_healthy(doctor(lan, &mended), &ALL);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_wrong_or_missing_key_is_named() {
    on_lan("2", |lan| {
        let [ours, theirs] = ["ours.key", "theirs.key"].map(|name| format!("--key-file {}", lan.key(name)));
        let seeded = "--domain seeded --peer 10.77.0.2";
        let _listeners =
            [&theirs, "--domain plain", &format!("{theirs} {seeded}")].map(|flags| listener(lan, flags));
        assert_names(doctor(lan, &ours), "key", "wrong key", "--key-file");
        assert_names(doctor(lan, &format!("{ours} {seeded}")), "key", "wrong key", "--key-file");
        assert_names(doctor(lan, ""), "key", "it has a key, and this node has none", "--key-file");
        assert_names(doctor(lan, &format!("{ours} --domain plain")), "key", "and it has none", "--key-file");
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_wrong_interface_is_named_with_the_right_one() {
    on_lan("2", |lan| {
        lan.ip("-n h1 link add side type veth peer name side netns h2");
        lan.ip("-n h1 address add 10.78.0.1/24 dev side");
        [1, 2].iter().for_each(|host| lan.ip(&format!("-n h{host} link set side up")));
        let _listener = listener(lan, "");
        for wrong in ["side", "lo"] {
            let ended = doctor(lan, &format!("--interface {wrong}"));
            assert_names(ended, "interface", "is heard on eth0", "--interface 10.77.0.1");
        }
        let unnamed =
            Process::start(lan.fanfare(1, "doctor --json").env_remove("FANFARE_INTERFACE")).finish();
        assert_names(unnamed, "interface", "none was named", "--interface eth0");
        assert_names(doctor(lan, "--interface eth7"), "interface", "eth7", "--interface");
        assert_names(
            doctor(lan, "--interface side --peer 10.77.0.2"),
            "interface",
            "through eth0",
            "10.77.0.1",
        );
        assert_names(doctor(lan, "--peer 10.5.0.1"), "discovery", "no route", "ip route add");
        lan.ip("-n h1 link set side down");
        assert_names(doctor(lan, "--interface side"), "interface", "is down", "ip link set side up");
        let _forgetful = Process::start(&mut lan.fanfare(1, "sub x --interface lo")).listening();
        assert_names(doctor(lan, ""), "interface", "uses loopback", "FANFARE_INTERFACE=10.77.0.1");
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn reverse_path_filtering_and_a_silent_seed_are_named() {
    on_lan("2", |lan| {
        lan.ip("-n h2 address add 10.99.0.2/24 dev eth0");
        lan.shell("ip netns exec h1 sysctl -qw net.ipv4.conf.eth0.rp_filter=1");
        let _listener = listener(lan, "--interface 10.99.0.2");
        assert_names(doctor(lan, ""), "reverse-path", "dropped", "eth0/rp_filter=0");
        assert_names(
            doctor(lan, "--peer 10.77.0.2"),
            "discovery",
            "answers at 10.77.0.2",
            "--peer 10.77.0.2",
        );
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_node_of_another_wire_version_is_named() {
    on_lan("1", |lan| {
        lan.ip("address add 10.77.0.254/24 dev switch");
        let socket = UdpSocket::bind("10.77.0.254:0").unwrap();
        // A hello of wire version 1: its header, the domain, and a node's id.
        let domain = fanfare_multicast::Domain::named("default");
        let hello = [[0xfa, 0xfe, 1, 4, 0, 0, 24, 0], domain.0.to_le_bytes(), [1; 8]].concat();
        let config = lan.file("group.toml", "discovery_group = '239.77.254.1'");
        let mut doctor = Process::start(lan.fanfare(1, "doctor --json --config").arg(&config));
        while doctor.line_within(std::time::Duration::from_millis(50)).is_none() {
            socket.send_to(&hello, "239.77.254.1:27700").unwrap();
        }
        assert_names(doctor.finish(), "version", "wire version 1", "upgrade");

        let mut consumer = lan.fanfare(1, "sub a --config");
        let consumer = Process::start(consumer.arg(config)).listening();
        socket.send_to(&hello, "239.77.254.1:27700").unwrap();
        consumer.saying("speaks wire version 1 and is ignored, because this node speaks wire version 2");
    });
}
