//! `fanfare relay` between two domains.

use std::process::Command;

use fanfare::Notice;
use fanfare_test_process::{HANG_TIMEOUT, Process, Signal, peer};
use serde_json::json;

use crate::{Domain, eventually};

/// `fanfare relay` with one route from `from` to `to`. `rest` has the further keys of the route's table.
fn relay(from: &Domain, to: &Domain, rest: &str) -> Command {
    let (near, far) = (&from.0, &to.0);
    let peers = Vec::from_iter(peer());
    let config = from.file(&format!(
        "[[network]]\ndomain = {near:?}\npeers = {peers:?}\n\
         [[network]]\ndomain = {far:?}\nname = \"far\"\npeers = {peers:?}\n\
         [[route]]\nfrom = {near:?}\nto = \"far\"\n{rest}"
    ));
    let mut command = from.command("relay --stats --config");
    command.arg(config);
    command
}

#[test]
fn it_forwards_filtered_and_renamed_events_with_their_origin_and_stops_cleanly() {
    let (a, b) = (Domain::new(), Domain::new());
    let route = "subjects = ['x.*']\nfilter = 'n > 1'\netcl = '$n < 4'\nrename = { from = 'x', to = 'y' }";
    let relay = Process::start(&mut relay(&a, &b, route)).listening();
    let (near, far) = (a.start("sub x.a --count 4").listening(), b.start("sub y.#").listening());
    a.run("pub x.a", r#"{"n":1} {"n":2} {"n":3} {"n":4}"#).exits(0);
    assert_eq!(relay.signal(Signal::TERM).wait().exits(0).counter("forwarded"), 2);
    let (near, far) = (near.wait().exits(0).values(), far.signal(Signal::TERM).wait().exits(0));
    assert_eq!(far.out.len(), 2);
    let crossed = [format!("{:016x}", fanfare::relay::network_id(&a.0))];
    for (near, far) in near[1..].iter().zip(far.values()) {
        assert_eq!((&far["subject"], &far["fields"]), (&json!("y.a"), &near["fields"]));
        let origin =
            json!({"source": near["source"], "seq": near["seq"], "time": near["time"], "crossed": crossed});
        assert_eq!(far["origin"], origin);
    }
    b.run("pub z --envelope", &far.out[0]).exits(0);
}

#[test]
fn a_supplier_that_is_killed_behind_a_relay_makes_sub_and_the_relay_exit_with_3() {
    let (a, b) = (Domain::new(), Domain::new());
    let relay = Process::start(&mut relay(&a, &b, "subjects = ['#']")).listening();
    let mut sub = b.start("sub x --fields").listening();
    let publisher = a.start("pub x").feed("{}\n");
    assert_eq!(sub.line(), "{}");
    publisher.signal(Signal::KILL).wait();
    sub.saying("unknown after 1, as a relay reports").signal(Signal::INT).wait().exits(3);
    assert_eq!(relay.signal(Signal::TERM).wait().exits(3).counter("vanished"), 1);
}

#[test]
fn one_of_two_parallel_relays_can_be_stopped_or_killed_without_a_report_of_loss() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (a, b) = (Domain::new(), Domain::new());
        let [doomed, _other] =
            [(); 2].map(|()| Process::start(&mut relay(&a, &b, "subjects = ['#']")).listening());
        let node = b.node();
        let mut consumer: fanfare::RawConsumer = node.consumer("x").open().unwrap();
        let publisher = a.start("pub x --wait-for 2").feed("{}\n");
        eventually(|| consumer.stats().repeats == 1);

        doomed.signal(signal).wait();
        let is_gone =
            |notice: &Notice| matches!(notice, Notice::PeerVanished { .. } | Notice::PeerClosed { .. });
        let mut notices = node.notices();
        eventually(|| notices.try_recv().is_ok_and(|notice| is_gone(&notice)));
        publisher.feed("{}\n").finish();
        for _ in 0..2 {
            consumer.recv_timeout(HANG_TIMEOUT).unwrap();
        }
        assert_eq!((consumer.stats().vanished, consumer.stats().lost), (0, 0));
    }
}

#[test]
fn a_wrong_file_or_flag_is_refused_with_its_place() {
    let (a, b) = (Domain::new(), Domain::new());
    let cases = [
        ("subjects = ['#']\nfliter = ''", ["line 12", "unknown field `fliter`"]),
        ("subjects = ['#']\nfilter = 'n >'", ["line 12", "n >"]),
        ("subjects = ['a..b']", ["line 11", "empty level"]),
        ("", ["line 8", "missing field `subjects`"]),
        ("subjects = []", ["route 1", "0 patterns"]),
        ("subjects = ['#']\n[[network]]\nname = 'c'\ndomian = 'c'", ["line 14", "unknown field `domian`"]),
        ("subjects = ['#']\n[[network]]\nname = 'c'\nport = 'c'", ["line 14", "invalid type"]),
        ("subjects = ['#']\n[[network]]\nname = 'far'", ["networks 2 and 3", "same name"]),
    ];
    for (rest, [place, cause]) in cases {
        Process::start(&mut relay(&a, &b, rest)).wait().exits(2).says(place).says(cause);
    }
    a.run("relay", "").exits(2).says("needs --config");
    a.run("relay --domain x", "").exits(2).says("--domain does not apply");
}
