//! Events that `pub` reads come out of `sub` unchanged.

use std::collections::BTreeMap;

use fanfare_test_process::Process;
use serde_json::json;

use crate::Domain;

#[test]
fn integers_floats_strings_and_key_order_survive_exactly() {
    let lines = [
        r#"{"z":1,"a":-9223372036854775808,"m":18446744073709551615}"#,
        r#"{"whole":1.0,"tenth":0.1,"zero":-0.0,"tiny":5e-324,"long":0.30000000000000004}"#,
        r#"{"text":"é 日本 🎺 \"\\\n\u0000","":""}"#,
        r#"{"list":[null,true,[],{"y":1,"x":{}}]}"#,
        "{}",
    ];
    let domain = Domain::new();
    let sub = domain.start("sub a.* --fields --count 5").listening();
    assert!(domain.run("pub a.b", &lines.join("\n")).exits(0).out.is_empty());
    assert_eq!(sub.wait().exits(0).out, lines);
}

#[test]
fn an_envelope_survives_but_for_the_keys_that_the_supplier_sets() {
    let mut envelope = json!({
        "subject": "old", "source": "old", "seq": 99, "time": "old", "family": "Quotes", "type": "quote",
        "name": "n", "priority": -7, "header": {"h": 1}, "fields": {"f": [2.5]}, "body": {"b": null},
    });
    let domain = Domain::new();
    let sub = domain.start("sub # --count 1").listening();
    domain.run("pub market.nyse --envelope", &envelope.to_string()).exits(0);
    let got = sub.wait().exits(0).values().remove(0);
    for key in ["source", "time"] {
        assert_ne!(got[key], envelope[key]);
        envelope[key] = got[key].clone();
    }
    (envelope["subject"], envelope["seq"]) = (json!("market.nyse"), json!(1));
    assert_eq!(got, envelope);
}

#[test]
fn a_key_from_keygen_lets_events_through_and_its_absence_is_a_warning() {
    let domain = Domain::new();
    let key = domain.file(&domain.run("keygen", "").exits(0).out[0]);
    let sub =
        Process::start(domain.command("sub x --fields --count 1").env("FANFARE_KEY_FILE", &key)).listening();
    domain.run("pub x", "{\"n\":1}").exits(0);
    let sub = sub.saying("wrong or missing key");
    Process::start(domain.command("pub x --wait-for 1 --key-file").arg(key))
        .feed("{\"n\":2}")
        .finish()
        .exits(0);
    assert_eq!(sub.wait().exits(0).out, ["{\"n\":2}"]);
}

#[test]
fn a_ttl_is_applied_and_one_of_zero_is_refused() {
    let ended = Domain::new().run("pub x --envelope --stats", &r#"{"ttl":"2s"}"#.repeat(3)).exits(0);
    assert_eq!(ended.counter("sequenced") + ended.counter("withheld"), 3);
    Domain::new().run("pub x --envelope", r#"{"ttl":"0s"}"#).exits(2).says("above zero");
}

#[test]
fn a_file_as_an_editor_saves_it_is_sent_at_a_rate() {
    let domain = Domain::new();
    let file = domain.file("\u{feff}[\r\n  {\r\n    \"a\": 1\r\n  },\r\n\r\n  {\"a\": 2}\r\n]");
    let sub = domain.start("sub x --fields --count 2").listening();
    Process::start(domain.command("pub x --rate 50").arg(file)).wait().exits(0);
    assert_eq!(sub.wait().exits(0).values(), [json!({"a": 1}), json!({"a": 2})]);
}

#[test]
fn a_lone_event_from_a_new_process_reaches_a_waiting_sub_every_time() {
    let domain = Domain::new();
    let mut sub = domain.start("sub # --count 8").listening();
    for round in 0..8 {
        domain.run("pub x", &format!("{{\"a\":{round}}}\n")).exits(0);
        assert!(sub.line().contains(&format!(r#""fields":{{"a":{round}}}"#)));
    }
    sub.wait().exits(0);
}

#[test]
fn wait_for_holds_events_back_until_enough_consumers_listen() {
    let domain = Domain::new();
    let publisher = domain.start("pub x --wait-for 2").feed(r#"{"a":1}"#);
    let subs = [(); 2].map(|()| domain.start("sub x --fields --count 1").listening());
    publisher.finish().exits(0);
    for sub in subs {
        assert_eq!(sub.wait().exits(0).out, [r#"{"a":1}"#]);
    }
}

#[test]
fn the_domain_flag_overrides_the_environment() {
    let (domain, other) = (Domain::new(), Domain::new());
    let sub = domain.start("sub x --fields --count 1").listening();
    other.run("pub x", r#"{"by":"environment"}"#).exits(0);
    other.run(&format!("pub x --domain {}", domain.0), r#"{"by":"flag"}"#).exits(0);
    assert_eq!(sub.wait().exits(0).values(), [json!({"by": "flag"})]);
}

#[test]
fn stats_end_standard_error_and_account_for_every_event() {
    let domain = Domain::new();
    let sub = domain.start("sub x --count 1000 --stats").listening();
    let publisher = domain.run("pub x --stats", &"{}\n".repeat(1000)).exits(0);
    assert_eq!(publisher.counter("sequenced"), 1000);
    let sub = sub.wait().exits(0);
    assert_eq!([sub.counter("sequenced"), sub.counter("delivered")], [1000; 2]);
    for name in ["filtered", "conflated", "other_member", "discarded", "expired", "invalid", "lost", "queued"]
    {
        assert_eq!(sub.counter(name), 0, "{name}");
    }
}

#[fanfare::data]
struct Book {
    bids: Vec<(f64, u32)>,
    note: Option<String>,
    halts: BTreeMap<String, Reason>,
}

#[fanfare::data]
enum Reason {
    News,
    Limit { percent: f32 },
}

#[fanfare::interface]
#[allow(dead_code, reason = "only its supplier is used")]
trait Quotes {
    fn book(&mut self, symbol: &str, book: &fanfare::Archived<Book>);
}

#[test]
fn sub_prints_the_nested_types_of_a_typed_supplier_as_json() {
    let domain = Domain::new();
    let sub = domain.start("sub market.# --count 1").listening();
    let node = domain.node();
    let mut quotes = node.supplier("market.nyse").open::<QuotesSupplier>().unwrap();
    let halts = [("a".to_owned(), Reason::News), ("b".to_owned(), Reason::Limit { percent: 7.5 })].into();
    quotes.book("ACME", &Book { bids: vec![(103.5, 200)], note: None, halts }).unwrap();
    quotes.close().unwrap();
    let got = sub.wait().exits(0).values().remove(0);
    assert_eq!([&got["family"], &got["type"]], ["Quotes", "book"]);
    let halts = json!({"a": "News", "b": {"Limit": {"percent": 7.5}}});
    let book = json!({"bids": [[103.5, 200]], "note": null, "halts": halts});
    assert_eq!(got["fields"], json!({"symbol": "ACME", "book": book}));
}
