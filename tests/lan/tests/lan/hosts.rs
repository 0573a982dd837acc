//! Hosts with several interfaces, and with none but loopback.

use fanfare_test_process::{Process, Signal};

use crate::network::on_lan;

#[test]
#[ignore = "needs a private LAN"]
fn only_the_named_interface_is_used_and_an_unknown_one_is_refused_with_the_choices() {
    on_lan("2", |lan| {
        lan.ip("-n h1 link add side type veth peer name side netns h2");
        for host in [1, 2] {
            lan.ip(&format!("-n h{host} address add 10.78.0.{host}/24 dev side"));
            lan.ip(&format!("-n h{host} link set side up"));
        }
        let start =
            |host, line: &str, name| Process::start(lan.fanfare(host, line).args(["--interface", name]));
        let names = ["eth0", "side"];
        let subs = names.map(|name| start(2, "sub x --fields --stats", name).listening());
        let event = |name| format!(r#"{{"via":"{name}"}}"#);
        for name in names {
            start(1, "pub x --wait-for 1", name).feed(&event(name)).finish().exits(0);
        }
        for (sub, name) in subs.into_iter().zip(names) {
            let sub = sub.signal(Signal::INT).wait().exits(0);
            assert_eq!(sub.out, [event(name)]);
        }
        start(1, "sub x", "eth7").wait().exits(2).says("eth7").says("eth0").says("side");
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn the_defaults_work_without_privileges_on_a_host_that_has_only_loopback() {
    on_lan("1", |lan| {
        lan.ip("-n h1 link delete eth0");
        let sub = Process::start(&mut lan.unprivileged(1, "sub x --fields --count 1")).listening();
        Process::start(&mut lan.unprivileged(1, "pub x")).feed(r#"{"n":1}"#).finish().exits(0);
        assert_eq!(sub.wait().exits(0).out, [r#"{"n":1}"#]);
    });
}
