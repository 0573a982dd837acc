//! `fanfare bridge nats` with a cluster of three servers, with limits that a server imposes, and with an exporter that dies.

use fanfare_test_process::{Process, Signal};
use serde_json::{Value, json};

use crate::bridge::{JETSTREAM, expect, numbered, stop, wait_until};
use crate::bridge_sites::{EAST, PlainClient, Site, Sites, WEST, on_sites};

const PORTS: [u16; 3] = [4222, 4223, 4224];

/// Starts the server of the cluster that takes clients on `port`, which is also its name.
fn member(sites: &Sites<'_>, port: u16) -> Process {
    let routes = PORTS.map(|port| format!("nats://127.0.0.1:{}", port + 2000)).join(", ");
    sites.server(&format!(
        "port: {port}\nserver_name: \"{port}\"\njetstream {{ store_dir: store-{port} }}\n\
         cluster {{ name: c, listen: 127.0.0.1:{}, routes: [{routes}], no_advertise: true }}",
        port + 2000
    ))
}

fn bridge(sites: &Sites<'_>, site: Site, flags: &str) -> Process {
    let others = PORTS.map(|port| format!("10.78.{}.1:{port}", site.gateway))[1..].join(" ");
    sites.bridge(site, &format!("{others} --stream S {flags}"))
}

/// Repeats a request to the server on `port` until it has an answer that `is_wanted`.
fn ask_until(port: u16, subject: &str, request: &Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let answer = std::cell::RefCell::new(Value::Null);
    wait_until(subject, || {
        answer.replace(PlainClient::try_ask(port, subject, &request.to_string()));
        is_wanted(&answer.borrow())
    });
    answer.into_inner()
}

#[test]
#[ignore = "needs a private LAN"]
fn every_event_crosses_once_and_in_order_although_the_streams_leader_is_killed_twice() {
    on_sites(|sites| {
        let mut servers = PORTS.map(|port| Some(member(sites, port)));
        let config = json!({"name": "S", "subjects": ["fanfare.>"], "num_replicas": 3});
        ask_until(PORTS[0], "$JS.API.STREAM.CREATE.S", &config, |answer| answer["config"].is_object());
        let (east, west) = (bridge(sites, EAST, "--export x"), bridge(sites, WEST, "--import x"));
        let mut sub = sites.sub(WEST, "x --fields");

        for first in [0, 4000] {
            let is_healthy = |info: &Value| {
                let replicas = info["cluster"]["replicas"].as_array();
                info["cluster"]["leader"].is_string()
                    && replicas.is_some_and(|all| all.iter().all(|one| one["current"] == true))
            };
            let info = ask_until(PORTS[0], "$JS.API.STREAM.INFO.S", &json!({}), is_healthy);
            let leader =
                PORTS.iter().position(|port| info["cluster"]["leader"] == port.to_string().as_str()).unwrap();

            let mut publisher = sites.lan.fanfare(EAST.application, "pub x --wait-for 1 --rate 4000");
            let publisher = Process::start(&mut publisher).feed(&numbered(first..first + 4000));
            expect(&mut sub, first..first + 500);
            servers[leader].take().unwrap().signal(Signal::KILL).wait();
            publisher.finish().exits(0);
            expect(&mut sub, first + 500..first + 4000);
            servers[leader] = Some(member(sites, PORTS[leader]));
        }
        assert_eq!(stop(east).exits(0).counter("exported"), 8000);
        assert_eq!(stop(west).exits(0).counter("imported"), 8000);
        assert_eq!(stop(sub).exits(0).out.len(), 8000);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_backlog_waits_for_a_consumer_and_no_header_or_limit_of_the_server_stops_it() {
    on_sites(|sites| {
        let _server = sites.server("jetstream { store_dir: store, limits { max_request_batch: 2 } }");
        let start = || sites.bridge(WEST, "--stream S --import x");
        stop(start()).exits(0);
        let mut plain = PlainClient::connect();
        plain.subscribe("stored");
        for n in 0..10 {
            let header = if n == 3 { "Bad Name: 1" } else { "Good: 1" };
            plain.publish_with("fanfare.x stored", header, numbered([n]).trim());
            plain.next();
        }

        let west = start().saying("waiting for a consumer");
        expect(&mut sites.sub(WEST, "x --fields"), 0..10);
        assert_eq!(stop(west).counter("imported"), 10);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn an_importer_goes_back_when_its_server_has_lost_messages_that_were_not_synced() {
    on_sites(|sites| {
        let server = sites.server(JETSTREAM);
        let (_east, west) =
            (sites.bridge(EAST, "--stream S --export x"), sites.bridge(WEST, "--stream S --import x"));
        let mut sub = sites.sub(WEST, "x --fields");
        let mut cross = |n| {
            sites.publish(EAST, "x", &numbered([n]));
            expect(&mut sub, [n]);
        };
        let in_folder = |line: &str| sites.lan.shell(&format!("cd {}; {line}", sites.folder.display()));

        cross(0);
        stop(server);
        in_folder("cp -a store synced");
        let server = sites.server(JETSTREAM);
        (1..4).for_each(&mut cross);
        stop(server);
        in_folder("rm -r store; mv synced store");
        let _server = sites.server(JETSTREAM);

        (4..6).for_each(&mut cross);
        assert_eq!(stop(west).exits(3).says("has lost its newest messages").counter("imported"), 6);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn the_far_site_is_told_of_an_exporter_that_was_killed() {
    on_sites(|sites| {
        let _server = sites.server(JETSTREAM);
        for via in ["--prefix core", "--stream S"] {
            let west = sites.bridge(WEST, &format!("{via} --import x"));
            let export = || sites.bridge(EAST, &format!("{via} --export x"));
            let (east, mut sub) = (export(), sites.sub(WEST, "x --fields"));
            sites.publish(EAST, "x", &numbered([0]));
            expect(&mut sub, [0]);

            east.signal(Signal::KILL).wait();
            let _successor = export();
            stop(sub.saying("unknown after")).exits(3);
            stop(west).exits(3).says("vanished");
        }
    });
}
