//! Results that other implementations' test suites state, from the folder that `FANFARE_TEST_CASES` names.

use std::path::Path;

use fanfare::{Fields, Filter, FilterError, StructuredEvent, Value};

/// Checks each line of `file`: a JSON object with an event, the text `expr`, and the result to `expect`.
fn run(file: &str, parse: fn(&str) -> Result<Filter, FilterError>) {
    let folder = std::env::var_os("FANFARE_TEST_CASES").expect("FANFARE_TEST_CASES names a folder");
    let text = std::fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    assert!(!text.is_empty());
    let is_wrong = |line: &&str| {
        let case: Fields = serde_json::from_str(line).unwrap();
        let text = |key| case.get(key).and_then(Value::as_str).unwrap_or_default();
        let map = |key| case.get(key).and_then(Value::as_map).cloned().unwrap_or_default();
        let mut event = StructuredEvent::new(text("family"), text("type"))
            .with_name(text("name"))
            .with_fields(map("fields"));
        *event.header_mut() = map("header");
        let result = match parse(text("expr")) {
            Ok(filter) => Value::Bool(filter.matches(&event)),
            Err(_) => "invalid".into(),
        };
        result != case["expect"]
    };
    let wrong_cases: Vec<_> = text.lines().filter(is_wrong).collect();
    assert!(wrong_cases.is_empty(), "{wrong_cases:#?}");
}

#[test]
#[ignore = "needs the cases"]
fn every_selector_case_has_its_stated_result() {
    run("selector.jsonl", Filter::sql);
}

#[test]
#[ignore = "needs the cases"]
fn every_etcl_case_has_its_stated_result() {
    run("etcl.jsonl", Filter::etcl);
}
