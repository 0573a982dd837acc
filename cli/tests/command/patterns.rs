//! History, groups, requests and the listing of a domain.

use fanfare_test_process::Signal;
use serde_json::json;

use crate::Domain;

#[test]
fn a_late_sub_gets_the_history_or_the_last_values_of_a_lingering_pub() {
    let input = r#"{"fields":{"k":1,"n":1}} {"fields":{"k":2,"n":2}} {"fields":{"k":1,"n":3}} {"fields":{"k":2,"n":4},"removal":true} {"fields":{"k":3,"n":5}}"#;
    for (flag, kept) in [("--history 2", [4, 5]), ("--last-values k", [3, 5])] {
        let domain = Domain::new();
        let early = domain.start("sub x --count 5").listening();
        let publisher = domain.start(&format!("pub x --envelope --linger 100s {flag}")).feed(input);
        early.wait().exits(0);
        let late = domain.run("sub x --history --count 2", "").exits(0).values();
        assert_eq!(
            late.iter()
                .map(|event| [&event["fields"]["n"], &event["history"]])
                .map(|pair| json!(pair))
                .collect::<Vec<_>>(),
            kept.map(|n| json!([n, true]))
        );
        publisher.signal(Signal::INT).finish().exits(0);
    }
}

#[test]
fn the_subs_of_a_group_split_the_events_by_key() {
    let domain = Domain::new();
    let subs = [(); 2].map(|()| domain.start("sub x --fields --group workers").listening());
    let input: String = (0..400).map(|n| format!("{{\"k\":{},\"n\":{n}}}\n", n % 100)).collect();
    domain.run("pub x --key k --wait-for 2", &input).exits(0);
    let shares = subs.map(|sub| sub.signal(Signal::INT).wait().exits(0).values());
    assert_eq!(shares[0].len() + shares[1].len(), 400);
    assert!(
        shares.iter().all(|share| share.len() > 40)
            && shares[0].iter().all(|one| shares[1].iter().all(|other| one["k"] != other["k"]))
    );
}

#[test]
fn a_request_prints_the_first_reply_or_all_and_fails_at_once_with_no_responder() {
    let domain = Domain::new();
    domain.run(r#"request x {"q":1} --timeout 100s"#, "").exits(3).says("no consumer answers");
    domain.run("request x [1]", "").exits(2);
    let _subs = [(); 2].map(|()| domain.start(r#"sub x --reply {"a":2}"#).listening());
    assert_eq!(domain.run(r#"request x {"q":1}"#, "").exits(0).out, [r#"{"a":2}"#]);
    assert_eq!(domain.run(r#"request x {"q":1} --all"#, "").exits(0).out, [r#"{"a":2}"#; 2]);
}

#[test]
fn list_shows_nodes_subjects_suppliers_and_consumers_and_schema_prints_an_interface() {
    let domain = Domain::new();
    let mut sub = domain.start("sub x --filter a<>'\u{1b}' --group g").listening();
    let _publisher = domain.start("pub x --wait-for 1").feed("{\"a\":\"\"}\n");
    let _pong = domain.start("perf pong").listening();
    sub.line();
    let listed = domain.run("list x --json", "").exits(0).values().remove(0);
    assert_eq!(listed["nodes"].as_array().unwrap().len(), 3);
    assert_eq!(listed["subjects"], json!([{"subject": "x", "suppliers": 1, "types": []}]));
    assert_eq!([&listed["consumers"][0]["filter"], &listed["consumers"][0]["group"]], ["a<>'\u{1b}'", "g"]);
    assert!(domain.run("list", "").exits(0).out.iter().any(|line| line.ends_with("a<>'\\u{1b}'")));
    assert!(domain.run("schema #", "").exits(0).out.contains(&"#[fanfare::interface]".to_owned()));
    domain.run("schema x", "").exits(1).says("only structured events");
    domain.run("schema y", "").exits(1).says("no supplier");
}

#[test]
fn a_request_is_sent_with_the_lifetime_and_the_removal_of_its_envelope() {
    let domain = Domain::new();
    let sub = domain.start("sub x --reply {} --count 1").listening();
    domain.run(r#"request x {"ttl":"1ns"} --envelope"#, "").exits(3).says("without replying");
    domain.run(r#"request x {"removal":true} --envelope"#, "").exits(0);
    assert_eq!(sub.wait().exits(0).values()[0]["removal"], true);
}

#[test]
fn an_interrupted_request_does_not_claim_a_timeout() {
    let domain = Domain::new();
    let node = domain.node();
    let mut unanswering: fanfare::StructuredConsumer = node.consumer("y").replies().open().unwrap();
    let request = domain.start("request y {} --timeout 100s");
    let _held = unanswering.recv_timeout(std::time::Duration::from_secs(30)).unwrap();
    request.signal(Signal::INT).wait().exits(3).says("interrupted");
}

#[test]
fn pub_warns_of_a_key_that_its_first_event_lacks() {
    let domain = Domain::new();
    domain.run("pub x --last-values smybol", r#"{"symbol":1}"#).exits(0).says("are not kept");
    domain.run("pub x --key smybol", r#"{"symbol":1}"#).exits(0).says("in turn");
}

#[test]
fn a_bad_key_or_history_is_refused_with_its_flag_and_the_way_out() {
    let domain = Domain::new();
    domain.run("pub x --key a..b", "").exits(2).says("--key");
    domain.run("pub x --last-values a..b", "").exits(2).says("--last-values");
    domain.run("pub x --history 0", "").exits(2).says("to keep nothing");
}
