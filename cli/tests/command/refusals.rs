//! Bad usage, input and config exit with 2, and say why.

use fanfare_test_process::Process;

use crate::Domain;

#[test]
fn bad_input_is_located_after_all_earlier_events_were_delivered() {
    let domain = Domain::new();
    let sub = domain.start("sub x --fields --count 2").listening();
    let input = "{\"a\":1}\n{\"a\":2}\n{\"a\":oops}\n{\"a\":4}\n";
    let publisher = domain.run("pub x --stats", input).exits(2).says("standard input: line 3, column");
    assert_eq!(publisher.counter("sequenced"), 2);
    assert_eq!(sub.wait().exits(0).out, [r#"{"a":1}"#, r#"{"a":2}"#]);
}

#[test]
fn an_unknown_key_of_an_envelope_is_named() {
    Domain::new().run("pub x --envelope", "{}\n{\"feilds\":{}}").exits(2).says("line 2").says("feilds");
}

#[test]
fn an_event_over_the_limit_is_bad_input() {
    let input = format!("{{}}\n{{\"a\":\"{}\"}}", "x".repeat(17 << 20));
    Domain::new().run("pub x", &input).exits(2).says("line 2").says("the limit is");
}

#[test]
fn a_bad_subject_pattern_file_or_interface_is_named() {
    for (line, culprit) in [
        ("pub a.*", "a.*"),
        ("sub a.#.b", "a.#.b"),
        ("pub x absent.json", "absent.json"),
        ("sub x --config absent.toml", "absent.toml"),
        ("sub x --interface absent0", "absent0"),
    ] {
        Domain::new().run(line, "").exits(2).says(culprit);
    }
}

#[test]
fn an_unknown_key_of_the_config_file_is_named() {
    let domain = Domain::new();
    let config = domain.file("ofload = false\n");
    Process::start(domain.command("sub x").env("FANFARE_CONFIG", config)).wait().exits(2).says("ofload");
}
