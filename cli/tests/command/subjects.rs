//! `pub` on a pattern, and how the other subcommands show such a supplier and its events.

use fanfare_test_process::Signal;
use serde_json::{Value, json};

use crate::Domain;

/// The value of `key` in each envelope.
fn column(envelopes: &[Value], key: &str) -> Value {
    envelopes.iter().map(|envelope| envelope[key].clone()).collect()
}

#[test]
fn each_event_goes_to_the_subject_that_its_fields_make() {
    let domain = Domain::new();
    let all = domain.start("sub can.# --count 3").listening();
    let some = domain.start("sub can.*.608 --count 2").listening();
    let input = r#"{"bus":0,"id":608} {"bus":"aux","id":7} {"bus":1,"id":608}"#;
    domain.run("pub can.*.* --subject-field bus,id", input).exits(0);

    let all = all.wait().exits(0).values();
    assert_eq!(column(&all, "subject"), json!(["can.0.608", "can.aux.7", "can.1.608"]));
    assert_eq!(column(&all, "seq"), json!([1, 2, 3]));
    assert!(all.iter().all(|envelope| envelope.get("subjects").is_none()));
    assert_eq!(column(&some.wait().exits(0).values(), "subject"), json!(["can.0.608", "can.1.608"]));
}

#[test]
fn an_event_without_a_subject_stops_pub_at_its_line_after_all_earlier_events_were_delivered() {
    let by_field = ("--subject-field id", r#"{"id":1}"#);
    let by_envelope = ("--envelope", r#"{"subject":"x.1"}"#);
    for ((flags, good), bad, cause) in [
        (by_field, r#"{"di":2}"#, r#"has no field "id""#),
        (by_field, r#"{"id":"BRK.B"}"#, r#"the field "id" is "BRK.B""#),
        (by_envelope, "{}", r#"has no "subject""#),
        (by_envelope, r#"{"subject":"y.2"}"#, r#""y.2" is outside the pattern x.*"#),
    ] {
        let domain = Domain::new();
        let sub = domain.start("sub # --count 1").listening();
        let publisher = domain.run(&format!("pub x.* --stats {flags}"), &format!("{good}\n{bad}\n{good}\n"));
        assert_eq!(publisher.exits(2).says("line 2").says(cause).counter("sequenced"), 1);
        assert_eq!(column(&sub.wait().exits(0).values(), "subject"), json!(["x.1"]));
    }
}

#[test]
fn flags_that_do_not_fit_the_pattern_are_refused_before_any_input_is_read() {
    for (line, remedy) in [
        ("pub a.*", "--subject-field"),
        ("pub a.*.* --subject-field x", "it names 1 and a.*.* has 2"),
        ("pub a.# --subject-field x,y", "it names 2 and a.# has 1"),
        ("pub a --subject-field x", "it names 1 and a has 0"),
        ("pub a.* --subject-field x..y", "--subject-field"),
        ("pub a.b* --envelope", "whole level"),
        ("pub a --last-values", "needs a field"),
        ("request a.* {}", "one subject"),
    ] {
        Domain::new().start(line).wait().exits(2).says(remedy);
    }
}

#[test]
fn an_event_with_several_subjects_survives_a_pipe_from_sub_to_pub() {
    let mut input = r#"{"subject":"m.one"} {"subjects":["m.two","m.halts"]}"#.to_owned();
    for _ in 0..2 {
        let domain = Domain::new();
        let all = domain.start("sub m.* --count 2").listening();
        let halts = domain.start("sub m.halts --count 1").listening();
        domain.run("pub m.# --envelope", &input).exits(0);

        let all = all.wait().exits(0);
        assert_eq!(column(&all.values(), "subject"), json!(["m.one", "m.two"]));
        assert_eq!(column(&all.values(), "subjects"), json!([null, ["m.two", "m.halts"]]));
        let halts = halts.wait().exits(0);
        assert_eq!(column(&halts.values(), "subject"), json!(["m.halts"]));
        input = format!("{}\n{}\n", all.out[0], halts.out[0]);
    }
}

#[test]
fn on_one_subject_the_subjects_of_an_envelope_are_ignored() {
    let domain = Domain::new();
    let sub = domain.start("sub # --count 2").listening();
    domain.run("pub x --envelope", r#"{"subject":"a","subjects":["a","b"]} {"subject":7}"#).exits(0);
    assert_eq!(column(&sub.wait().exits(0).values(), "subject"), json!(["x", "x"]));
}

#[test]
fn subject_fields_win_over_the_subject_of_an_envelope() {
    let domain = Domain::new();
    let sub = domain.start("sub # --count 1").listening();
    domain.run("pub x.* --envelope --subject-field id", r#"{"subject":"old","fields":{"id":5}}"#).exits(0);
    assert_eq!(column(&sub.wait().exits(0).values(), "subject"), json!(["x.5"]));
}

#[test]
fn last_values_on_a_pattern_keeps_an_event_for_each_subject_and_for_each_key_if_there_is_one() {
    let input = r#"{"s":"a","k":1,"n":1} {"s":"b","k":1,"n":2} {"s":"a","k":2,"n":3} {"s":"b","k":1,"n":4}"#;
    for (flag, kept) in [("--last-values", vec![3, 4]), ("--last-values k", vec![1, 3, 4])] {
        let domain = Domain::new();
        let early = domain.start("sub x.* --count 4").listening();
        let publisher = domain.start(&format!("pub x.* --subject-field s {flag}")).feed(input);
        early.wait().exits(0);
        let late = domain.run(&format!("sub x.* --history --fields --count {}", kept.len()), "").exits(0);
        assert_eq!(column(&late.values(), "n"), json!(kept));
        publisher.signal(Signal::INT).finish().exits(0);
    }
}

#[test]
fn pub_warns_when_last_values_has_taken_the_name_of_a_file_as_its_field() {
    Domain::new().run("pub x.* --envelope --last-values Cargo.toml", "").exits(0).says("before the flag");
}

#[test]
fn list_finds_a_supplier_on_a_pattern_by_any_of_its_subjects() {
    let domain = Domain::new();
    let node = domain.node();
    let _supplier: fanfare::StructuredSupplier = node.supplier("can.*.*").open().unwrap();
    let listed = |pattern| domain.run(&format!("list {pattern} --json"), "").exits(0).values().remove(0);
    for pattern in ["#", "can.0.608", "#.608"] {
        assert_eq!(listed(pattern)["subjects"], json!([{"subject": "can.*.*", "suppliers": 1, "types": []}]));
    }
    assert_eq!(listed("can.0")["suppliers"], json!([]));
}
