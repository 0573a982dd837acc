//! `fanfare bridge nats` between two sites. These tests also need `nats-server`.

use std::time::Instant;

use fanfare_test_process::{Ended, HANG_TIMEOUT, Process, Signal};
use serde_json::{Value, json};

use crate::bridge_sites::{EAST, PlainClient, WEST, on_sites};

pub const JETSTREAM: &str = "jetstream { store_dir: store }\n";

pub fn stop(process: Process) -> Ended {
    process.signal(Signal::TERM).wait()
}

/// Waits until a typed peer has got to event `total`.
fn reach(peer: &mut Process, total: u64) {
    while peer.line() != total.to_string() {}
}

pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG_TIMEOUT, "it never happens that {what}");
    }
}

/// One line of JSON for each number.
pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// Asserts that the next lines of `sub` are those of [`numbered`].
pub fn expect(sub: &mut Process, numbers: impl IntoIterator<Item = u64>) {
    for line in numbered(numbers).lines() {
        assert_eq!(sub.line(), line);
    }
}

#[test]
#[ignore = "needs a private LAN"]
fn typed_events_cross_two_lans_through_jetstream_whole_and_in_order_although_the_server_restarts() {
    on_sites(|sites| {
        let server = sites.server(JETSTREAM);
        let flags = "--stream EVENTS --export far.# --import far.#";
        let (east, west) = (sites.bridge(EAST, flags), sites.bridge(WEST, flags));
        let mut consumer = sites.peer(WEST, "consume").listening();
        let mut supplier = sites.peer(EAST, "supply").feed("10000 100\n");
        reach(&mut consumer, 10_000);
        // With all four running, each LAN has found only its own two.
        for (site, hosts) in [(EAST, ["10.77.0.1", "10.77.0.2"]), (WEST, ["10.77.0.3", "10.77.0.4"])] {
            let list =
                Process::start(&mut sites.lan.fanfare(site.application, "list --json")).finish().exits(0);
            let list: Value = serde_json::from_str(&list.out.concat()).unwrap();
            let nodes = list["nodes"].as_array().unwrap().iter();
            let mut found: Vec<_> = nodes.map(|node| &node["address"].as_str().unwrap()[..9]).collect();
            found.sort();
            assert_eq!(found, hosts);
        }

        // The server freezes with the rest of this burst under way, and dies with messages unanswered.
        supplier = supplier.feed("30000 100\n");
        reach(&mut consumer, 11_000);
        let server = server.signal(Signal::STOP);
        supplier = supplier.feed("10000 100\n");
        reach(&mut supplier, 50_000);
        wait_until("a batch is under way", || sites.unread_bytes(EAST) > 200);
        server.signal(Signal::KILL).wait();
        let [east, west] = [east, west].map(|bridge| bridge.saying("lost the connection"));
        let server = sites.server(JETSTREAM);
        reach(&mut consumer, 50_000);

        // Then it is restarted in good order, and in full flow.
        supplier = supplier.feed("30000 100\n");
        reach(&mut consumer, 51_000);
        stop(server);
        supplier = supplier.feed("1000 100\n");
        let _server = sites.server(JETSTREAM);
        supplier.finish().exits(0);

        let consumer = consumer.wait().exits(0);
        assert_eq!(["items", "bytes", "repeats"].map(|name| consumer.counter(name)), [81_000, 8_100_000, 0]);
        let [east, west] = [east, west].map(|bridge| stop(bridge).exits(0));
        assert!(east.counter("resent") > 0, "no message was under way at a restart");
        let counters = ["exported", "imported", "disconnections"];
        assert_eq!(counters.map(|name| east.counter(name)), [81_001, 0, 2]);
        assert_eq!(counters.map(|name| west.counter(name)), [0, 81_001, 2]);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn an_importer_that_is_stopped_or_killed_goes_on_where_its_consumers_were() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        let _east = sites.bridge(EAST, "--stream EVENTS --export x");
        let start = || sites.bridge(WEST, "--stream EVENTS --import x");
        let (west, mut sub) = (start(), sites.sub(WEST, "x --fields"));
        sites.publish(EAST, "x", &numbered(0..100));
        expect(&mut sub, 0..100);
        assert_eq!(stop(west).exits(0).counter("imported"), 100);

        sites.publish(EAST, "x", &numbered(100..200));
        let west = start();
        expect(&mut sub, 100..200);
        let acknowledged = || {
            let consumers = PlainClient::ask("$JS.API.CONSUMER.LIST.EVENTS", "");
            let is_done = |consumer: &Value| consumer["num_ack_pending"] == 0 && consumer["num_pending"] == 0;
            let is_importers =
                |consumer: &&Value| consumer["name"].as_str().unwrap().starts_with("fanfare-west");
            consumers["consumers"].as_array().unwrap().iter().filter(is_importers).all(is_done)
        };
        wait_until("everything is acknowledged", acknowledged);
        west.signal(Signal::KILL).wait();

        sites.publish(EAST, "x", &numbered(200..300));
        let west = start();
        expect(&mut sub, 200..300);
        assert_eq!(stop(west).exits(0).counter("imported"), 100);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn messages_that_leave_the_stream_unread_are_reported_as_loss() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        let start = || sites.bridge(WEST, "--stream EVENTS --import x");
        stop(start()).exits(0);
        let (_east, mut plain) =
            (sites.bridge(EAST, "--stream EVENTS --export x --json"), PlainClient::connect());
        plain.subscribe("fanfare.x");
        // A message is sent only when the one before it is stored.
        sites.publish(EAST, "x", &numbered(0..7));
        for _ in 0..7 {
            plain.next();
        }
        assert_eq!(PlainClient::ask("$JS.API.STREAM.PURGE.EVENTS", r#"{"seq":6}"#)["purged"], 5);

        let mut sub = sites.sub(WEST, "x --fields --stats");
        let west = start();
        expect(&mut sub, 5..7);
        let west = stop(west).exits(3).says("removed 5 messages before they were read");
        assert_eq!(["removed", "lost", "imported"].map(|name| west.counter(name)), [5, 5, 2]);
        assert_eq!(stop(sub).exits(3).counter("lost"), 5);

        // It is reported once, and a stream that is gone altogether is noticed too.
        let (west, mut sub) = (start(), sites.sub(WEST, "x --fields"));
        PlainClient::ask("$JS.API.STREAM.DELETE.EVENTS", "");
        let west = west.saying("was made anew");
        sites.publish(EAST, "x", &numbered([7]));
        expect(&mut sub, [7]);
        assert_eq!(stop(west).exits(3).counter("removed"), 0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn over_core_nats_consumers_are_told_exactly_how_many_events_an_outage_cost() {
    on_sites(|sites| {
        let server = sites.server("");
        let (east, west) = (sites.bridge(EAST, "--export x"), sites.bridge(WEST, "--import x"));
        let mut sub = sites.sub(WEST, "x --fields --stats");
        sites.publish(EAST, "x", &numbered(0..10));
        expect(&mut sub, 0..10);

        // The importer is still away when the exporter is back.
        let west = west.signal(Signal::STOP);
        stop(server);
        let _server = sites.server("");
        let (east, mut plain) = (east.saying("reconnected"), PlainClient::connect());
        plain.subscribe("fanfare.x");
        sites.publish(EAST, "x", &numbered([10]));
        while plain.next().1.is_empty() {}
        let west = west.signal(Signal::CONT).saying("reconnected");

        // No event has to follow for the gap to show.
        let mut sub = sub.saying("lost 1 events");
        sites.publish(EAST, "x", &numbered(11..20));
        expect(&mut sub, 11..20);
        assert_eq!(stop(sub).exits(3).counter("lost"), 1);
        let west = stop(west).exits(3).says("lost 1 events of x on their way through NATS");
        assert_eq!(["imported", "lost"].map(|name| west.counter(name)), [19, 1]);
        assert_eq!(stop(east).exits(3).says("events may be missing").counter("exported"), 20);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn the_events_of_a_pattern_cross_in_one_order_on_their_own_subjects_through_one_supplier() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        let subject = |n: u64| format!("m.{}", n * n % 301);
        let input: String =
            (0..2000).map(|n| json!({"subject": subject(n), "fields": {"n": n}}).to_string()).collect();
        for via in ["--prefix core", "--stream EVENTS", "--stream EVENTS --json"] {
            let east = sites.bridge(EAST, &format!("{via} --export m.*"));
            let west = sites.bridge(WEST, &format!("{} --import m.*", via.trim_end_matches(" --json")));
            let sub = sites.sub(WEST, "m.* --count 2000");
            sites.publish(EAST, "m.* --envelope", &input);
            let events = sub.wait().exits(0).values();
            for (n, event) in (0..).zip(&events) {
                assert_eq!(
                    [&event["subject"], &event["fields"]["n"]],
                    [&json!(subject(n)), &json!(n)],
                    "{via}"
                );
                assert_eq!(event["source"], events[0]["source"]);
            }
            assert_eq!(stop(east).exits(0).counter("exported"), 2000);
            assert_eq!(stop(west).exits(0).counter("imported"), 2000);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn an_event_is_a_message_on_each_exported_subject_and_one_event_again_on_the_far_side() {
    on_sites(|sites| {
        let _server = sites.server("");
        for format in ["", " --json"] {
            let east = sites.bridge(EAST, &format!("--export m.a.* --export m.b{format}"));
            let west = sites.bridge(WEST, "--import m.a.*");
            let mut plain = PlainClient::connect();
            plain.subscribe("fanfare.m.b");
            let sub = sites.sub(WEST, "m.# --count 2");
            let input = r#"{"subjects":["m.private","m.b","m.a.1","m.a.2"]} {"subject":"m.a.3"}"#;
            sites.publish(EAST, "m.# --envelope", input);
            let events = sub.wait().exits(0).values();
            assert_eq!(
                [&events[0]["subjects"], &events[1]["subject"]],
                [&json!(["m.a.1", "m.a.2"]), &json!("m.a.3")]
            );
            let message = String::from_utf8_lossy(&plain.next().1).into_owned();
            assert!(message.contains("m.a.2") && !message.contains("private"), "{message}");
            assert_eq!([stop(east).counter("exported"), stop(west).counter("imported")], [4, 2]);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_supplier_that_vanishes_is_reported_to_an_importer_of_one_of_its_subjects_in_both_formats() {
    on_sites(|sites| {
        let _server = sites.server("");
        // Each case has its own subjects, so that all wait for their supplier's timeout together.
        let cases =
            [("m", "*", ""), ("j", "*", " --json"), ("k", "a", " --json")].map(|(level, last, format)| {
                let east = sites.bridge(EAST, &format!("--export {level}.#{format}"));
                let west = sites.bridge(WEST, &format!("--import {level}.a"));
                let mut far = sites.sub(WEST, &format!("{level}.a --fields"));
                let command = format!("pub {level}.{last} --envelope --wait-for 1");
                let publisher = Process::start(&mut sites.lan.fanfare(EAST.application, &command))
                    .feed(&json!({"subject": format!("{level}.a"), "fields": {"n": 0}}).to_string());
                expect(&mut far, [0]);
                publisher.signal(Signal::KILL).wait();
                (east, west, far, format!("of {level}.{last} vanished at another site"))
            });
        for (_east, west, far, warning) in cases {
            stop(far.saying("unknown after 1")).exits(3);
            stop(west).exits(3).says(&warning);
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn an_export_as_json_repeats_the_number_of_its_last_loss_apart_from_the_events() {
    on_sites(|sites| {
        let _server = sites.server("");
        let (_east, mut plain) = (sites.bridge(EAST, "--export x --json"), PlainClient::connect());
        plain.subscribe("fanfare.>");
        let publisher =
            Process::start(&mut sites.lan.fanfare(EAST.application, "pub x --wait-for 1")).feed("{}\n");
        assert_eq!(plain.next().0, "fanfare.x");
        publisher.signal(Signal::KILL).wait();
        for _report_and_its_repeat in 0..2 {
            let (subject, payload) = plain.next();
            assert_eq!((&*subject, payload.len()), ("fanfare._fanfare.lost.x", 0));
        }
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_plain_nats_client_reads_envelopes_and_writes_fields_or_envelopes() {
    on_sites(|sites| {
        let _server = sites.server("");
        let east = sites.bridge(EAST, "--prefix acme.eu --json --export far.# --export a>b --import in.#");
        let mut plain = PlainClient::connect();
        plain.subscribe("acme.eu.>");
        let mut next = || {
            let (subject, json) = plain.next();
            (subject, serde_json::from_slice::<Value>(&json).unwrap())
        };
        sites.peer(EAST, "supply").feed("1 3\n").finish().exits(0);
        let (subject, item) = next();
        assert_eq!(
            (&*subject, &item["fields"]),
            ("acme.eu.far.items", &json!({"number": 1, "bytes": [0, 1, 2]}))
        );
        assert_eq!(
            [&item["family"], &item["type"], &item["priority"]],
            [&json!("Far"), &json!("item"), &json!(7)]
        );
        assert!(item["ttl"].is_string());
        assert_eq!(next().1["type"], "end");
        sites.publish(EAST, "a>b", "{}");
        assert_eq!(next().0, "acme.eu.a%3Eb");

        let sub = sites.sub(EAST, "in.# --count 3");
        for (subject, payload) in
            [("in.a", "\x1b[2J"), ("in.a", "{}{}"), ("in.\x1b[2J", "{}"), ("in.#", "{}")]
        {
            plain.publish(&format!("acme.eu.{subject}"), payload);
        }
        plain.publish("acme.eu.out", "{}");
        plain.publish("acme.eu.in.a", r#"{"type":"mine","big":18446744073709551615}"#);
        plain.publish_with("acme.eu.in.%3E", "Fanfare-Format: envelope", r#"{"type":"t","priority":3}"#);
        plain.publish("acme.eu.in", "{}");
        let mut events = sub.wait().exits(0).values();
        events.sort_by_key(|event| event["subject"].as_str().map(str::to_owned));
        let events: Vec<_> = events
            .iter()
            .map(|event| json!([event["subject"], event["type"], event["priority"], event["fields"]]))
            .collect();
        let fields = json!({"type": "mine", "big": u64::MAX});
        assert_eq!(
            events,
            [json!(["in", "", 0, {}]), json!(["in.>", "t", 3, {}]), json!(["in.a", "", 0, fields])]
        );
        let east = stop(east).exits(3).says("exactly one JSON object").says("has a wildcard");
        assert_eq!(["exported", "imported", "invalid"].map(|name| east.counter(name)), [3, 3, 4]);
        assert!(!east.err.concat().contains('\x1b'));
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn the_largest_event_crosses_in_parts_and_json_over_the_maximum_payload_is_refused() {
    on_sites(|sites| {
        let _server = sites.server(&format!("{JETSTREAM}max_payload: 256KB"));
        for via in ["--prefix core", "--stream EVENTS"] {
            let east = sites.bridge(EAST, &format!("{via} --export far.#"));
            let west = sites.bridge(WEST, &format!("{via} --import far.#"));
            let consumer = sites.peer(WEST, "consume").listening();
            sites.peer(EAST, "supply").feed("2 1\n1 16777216\n2 1\n").finish().exits(0);
            assert_eq!(consumer.wait().exits(0).counter("bytes"), 16_777_220);
            assert_eq!(
                [stop(east).exits(0).counter("exported"), stop(west).exits(0).counter("imported")],
                [6, 6]
            );
        }

        let (east, _west) = (sites.bridge(EAST, "--export x --json"), sites.bridge(WEST, "--import x"));
        let mut sub = sites.sub(WEST, "x --fields --stats");
        let large = json!({"text": "x".repeat(300_000)});
        sites.publish(EAST, "x", &format!("{}{large}{}", numbered([0]), numbered([1])));
        expect(&mut sub, 0..2);
        assert_eq!(stop(sub).exits(3).counter("lost"), 1);
        let east = stop(east).exits(3).says("NATS has room for 261120; raise max_payload");
        assert_eq!(["exported", "refused"].map(|name| east.counter(name)), [2, 1]);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn no_event_returns_to_nats_or_to_its_site_although_one_site_has_a_bridge_each_way() {
    on_sites(|sites| {
        let _server = sites.server("");
        let east = sites.bridge(EAST, "--export # --import #");
        let (inward, outward) = (sites.bridge(WEST, "--import #"), sites.bridge(WEST, "--export #"));
        let mut subs = [EAST, WEST].map(|site| sites.sub(site, "# --fields"));
        for (n, site) in [(0, EAST), (1, WEST), (2, EAST), (3, WEST)] {
            sites.publish(site, "x", &numbered([n]));
            for sub in &mut subs {
                expect(sub, [n]);
            }
        }
        let counters = [east, inward, outward].map(|bridge| {
            let bridge = stop(bridge).exits(0);
            ["exported", "imported"].map(|name| bridge.counter(name))
        });
        assert_eq!(counters, [[2, 2], [0, 2], [2, 0]]);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn time_in_the_stream_counts_against_a_lifetime_and_a_vanished_supplier_is_reported_across() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        let start = || sites.bridge(WEST, "--stream EVENTS --import x");
        stop(start()).exits(0);
        let east = sites.bridge(EAST, "--stream EVENTS --export x");
        let mut near = sites.sub(EAST, "x --fields");
        let events = r#"{"ttl":"3s","fields":{"n":0}} {"ttl":"1h","fields":{"n":1}}"#;
        let publisher =
            Process::start(&mut sites.lan.fanfare(EAST.application, "pub x --envelope --wait-for 2"));
        let mut plain = PlainClient::connect();
        plain.subscribe("fanfare.x");
        let publisher = publisher.feed(events);
        while near.line() != r#"{"n":1}"# {}
        plain.next();
        // A frozen node is given up after 5 s of silence, by when the first event has expired. A killed one would be
        // found out sooner, because its host refuses datagrams.
        let publisher = publisher.signal(Signal::STOP);
        stop(east.saying("unknown after 2")).exits(3);
        publisher.signal(Signal::KILL).wait();

        let mut far = sites.sub(WEST, "x --fields --stats");
        let west = start();
        expect(&mut far, [1]);
        assert_eq!(stop(far.saying("unknown after 2")).exits(3).counter("expired"), 1);
        assert_eq!(stop(west).exits(3).says("vanished at another site").counter("imported"), 2);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_full_stream_holds_events_back_in_order_and_a_stop_names_those_that_it_never_took() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        let limit = |action: &str, messages: u64| {
            let config =
                json!({"name": "S", "subjects": ["fanfare.>"], "max_msgs": messages, "discard": "new"});
            PlainClient::ask(&format!("$JS.API.STREAM.{action}.S"), &config.to_string());
        };
        limit("CREATE", 3);
        let east = sites.bridge(EAST, "--stream S --export x --json");
        let (_west, mut sub) = (sites.bridge(WEST, "--stream S --import x"), sites.sub(WEST, "x --fields"));
        sites.publish(EAST, "x", &numbered(0..10));
        let east = east.saying("stores nothing for now: maximum messages exceeded");
        limit("UPDATE", 6);
        expect(&mut sub, 0..6);
        let east = stop(east).exits(3).says("4 events may not have reached NATS");
        assert_eq!(["exported", "unsent"].map(|name| east.counter(name)), [6, 4]);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_missing_server_a_wrong_stream_and_a_site_name_in_use_are_each_named() {
    on_sites(|sites| {
        let run = |flags| Process::start(&mut sites.bridge_command(WEST, flags)).wait();
        run("--export x").exits(1).says("cannot connect to NATS at 10.78.3.1");
        let server = sites.server("");
        run("--export x --stream S").exits(1).says("JetStream is not running");
        stop(server);

        let _server = sites.server(JETSTREAM);
        let east = sites.bridge(EAST, "--stream S --import x");
        run("--export x --stream S --prefix other").exits(2).says(r#"stores ["fanfare.>"] and not other.x"#);
        run("--import x --stream S --site east")
            .exits(2)
            .says("another bridge is importing from the stream S");
        let _namesake = sites.bridge(WEST, "--export x --stream S --site east");
        sites.publish(WEST, "x", "{}");
        stop(east.saying("also calls its site east")).exits(3);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn headers_cross_the_bridge_in_both_formats_and_those_of_another_program_are_imported() {
    on_sites(|sites| {
        let _server = sites.server("");
        let _west = sites.bridge(WEST, "--import x");
        let mut sub = sites.sub(WEST, "x --filter $header.trace='7'");
        let mut expect_header = || {
            let envelope: Value = serde_json::from_str(sub.line()).unwrap();
            assert_eq!(envelope["header"], json!({"trace": "7"}));
        };
        for format in ["", " --json"] {
            let east = sites.bridge(EAST, &format!("--export x{format}"));
            sites.publish(EAST, "x --envelope", r#"{"header":{"trace":"6"}} {"header":{"trace":"7"}}"#);
            expect_header();
            stop(east).exits(0);
        }
        let mut plain = PlainClient::connect();
        plain.publish_with("fanfare.x", "trace: 7", r#"{"fields":{"n":1}}"#);
        expect_header();
    });
}
