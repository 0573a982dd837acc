//! Relays between domains and between interfaces.

use std::time::Duration;

use fanfare_test_process::{Process, Signal};
use serde_json::json;

use crate::network::on_lan;

const DOMAINS: [&str; 3] = ["a", "b", "c"];
const EVENTS: u64 = 2000;
/// Only a failing test waits this long for an event.
const QUIET: Duration = Duration::from_secs(20);

/// A relay's file, with routes both ways between two networks that are each a name, a domain and an
/// interface.
fn joining(networks: [[&str; 3]; 2]) -> String {
    let half = |at: usize| {
        let ([name, domain, interface], [other, ..]) = (networks[at], networks[1 - at]);
        format!(
            "[[network]]\nname = {name:?}\ndomain = {domain:?}\ninterface = {interface:?}\n\
             [[route]]\nfrom = {name:?}\nto = {other:?}\nsubjects = ['#']\n"
        )
    };
    half(0) + &half(1)
}

#[test]
#[ignore = "needs a private LAN"]
fn three_domains_in_a_ring_of_relays_deliver_each_event_once_although_datagrams_are_lost() {
    on_lan("6 --loss 3", |lan| {
        let relays = [0, 1, 2].map(|at| {
            let text = joining([at, (at + 1) % 3].map(|at| [DOMAINS[at], DOMAINS[at], "eth0"]));
            let config = lan.file(&format!("relay-{at}.toml"), &text);
            Process::start(lan.fanfare(at + 4, "relay --stats --config").arg(config)).listening()
        });
        let on = |at: usize, line: &str| lan.fanfare(at + 1, &format!("{line} --domain {}", DOMAINS[at]));
        let mut subs =
            [0, 1, 2].map(|at| Process::start(&mut on(at, "sub x --select from,n --stats")).listening());
        let publishers = [0, 1, 2].map(|at| {
            let event = |n| format!("{}\n", json!({"from": at, "n": n, "text": "x".repeat(300)}));
            let events = lan.file(&format!("events-{at}.jsonl"), &(0..EVENTS).map(event).collect::<String>());
            // On a crowded machine a relay can be too slow to answer while a new node settles.
            Process::start(on(at, "pub x --wait-for 3 --stats").arg(events))
        });
        for publisher in publishers {
            assert_eq!(publisher.wait().exits(0).counter("sequenced"), EVENTS);
        }
        // A missing event does not fail here, but in the assertions below, whose messages include the
        // counters.
        for sub in &mut subs {
            _ = (0..3 * EVENTS).all(|_| sub.line_within(QUIET).is_some());
        }
        // Whatever the relays still hold is sent before they end, so a repeat would be printed.
        let relays = relays.map(|relay| relay.signal(Signal::TERM).wait().exits(0).err);
        for sub in subs {
            let sub = sub.signal(Signal::TERM).wait().exits(0);
            let values = sub.values();
            for from in 0..3 {
                let numbers =
                    values.iter().filter(|event| event["from"] == from).map(|event| event["n"].as_u64());
                assert!(numbers.eq((0..EVENTS).map(Some)), "from {from}: {:?} {relays:?}", sub.err);
            }
            assert!(sub.counter("repaired") > 0 && sub.counter("repeats") > 0);
            assert_eq!(["delivered", "lost"].map(|name| sub.counter(name)), [3 * EVENTS, 0]);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_relay_joins_two_interfaces_of_one_domain() {
    on_lan("3", |lan| {
        lan.ip("-n h2 link add side type veth peer name side netns h3");
        for host in [2, 3] {
            lan.ip(&format!("-n h{host} address add 10.78.0.{host}/24 dev side"));
            lan.ip(&format!("-n h{host} link set side up"));
        }
        let config = lan.file("relay.toml", &joining([["front", "d", "eth0"], ["back", "d", "side"]]));
        let relay = Process::start(lan.fanfare(2, "relay --stats --config").arg(config)).listening();
        let sub = Process::start(&mut lan.fanfare(3, "sub x --fields --count 1 --domain d --interface side"))
            .listening();
        Process::start(&mut lan.fanfare(1, "pub x --domain d")).feed(r#"{"n":1}"#).finish().exits(0);
        assert_eq!(sub.wait().exits(0).out, [r#"{"n":1}"#]);
        assert_eq!(relay.signal(Signal::TERM).wait().exits(0).counter("forwarded"), 1);
    });
}
