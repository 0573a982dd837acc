//! The slips that a person makes in a filter or a pattern are named, and what is natural to write works.

use fanfare::{Fields, Filter, Pattern, StructuredEvent};

fn event(json: &str) -> StructuredEvent {
    StructuredEvent::default().with_fields(serde_json::from_str::<Fields>(json).unwrap())
}

#[test]
fn what_is_senseless_for_every_event_is_refused_with_the_way_out() {
    for (text, way_out) in [
        ("$time > 'yesterday'", "write a time as"),
        ("NOT $record_time > '2020-01-01T00:00:00'", "write a time as"),
        ("$time > 1767323045", "milliseconds"),
        ("$time > 2026-01-02", "a date goes in single quotes"),
        ("$priority = 'high'", "never true"),
        ("$subject > 3", "never true"),
        ("$seq IN ('1')", "never true"),
        ("$seq LIKE '1%'", "never true"),
        (
            "valve-state = 'shut'",
            r#"a hyphen subtracts, so a field called valve-state goes in double quotes"#,
        ),
        ("n BETWEEN 8 AND 1", "the lower bound comes first"),
        ("$subject = 'market.*'", "no subject has a wildcard"),
        ("JMSMessageID = 'a'", "events have no JMSMessageID"),
        ("JMSDeliveryMode = 'PERSISTENT'", "events have no JMSDeliveryMode"),
    ] {
        let refusal = Filter::sql(text).unwrap_err().to_string();
        assert!(refusal.contains(way_out), "{text}: {refusal}");
    }
}

#[test]
fn what_an_event_shows_to_be_a_slip_is_named() {
    let event = event(r#"{"n": "5", "Price": 1, "site": "north", "a-b": 2}"#);
    for (text, cause) in [
        ("n > 3", "in an event this is a string, and it is used with a number"),
        ("price > 0", "case matters"),
        (r#"site = "north""#, "a string takes single quotes"),
        ("a-b > 1", "a hyphen subtracts"),
    ] {
        let doubt = Filter::sql(text).unwrap().doubt(&event).unwrap().to_string();
        assert!(doubt.contains(cause), "{text}: {doubt}");
    }
    for text in ["n = '4'", "absent = 1", r#""a-b" = 3"#] {
        assert_eq!(Filter::sql(text).unwrap().doubt(&event), None, "{text}");
    }
}

#[test]
fn times_as_text_wide_integers_and_escaped_keywords_mean_what_they_say() {
    let event = StructuredEvent::default()
        .with_field("n", fanfare::Value::Int(27_182_818_284_590_452_353))
        .with_field("in", 1)
        .with_field("JMSMessageID", "a");
    for (filter, matches) in [
        (Filter::sql("$time > '2020-01-01T00:00:00Z'"), true),
        (Filter::sql("$time BETWEEN '2020-01-01' AND '2020-12-31'"), false),
        (Filter::etcl("$curtime.time > '2020-01-01'"), true),
        (Filter::sql("n = 27182818284590452353"), true),
        (Filter::sql("n = 27182818284590452354"), false),
        (Filter::etcl(r"$.\in == 1"), true),
        (Filter::sql(r#""JMSMessageID" = 'a'"#), true),
    ] {
        let filter = filter.unwrap();
        assert_eq!(filter.matches(&event), matches, "{filter}");
    }
}

#[test]
fn the_wildcards_of_other_systems_are_refused_in_a_pattern() {
    for text in ["yard.>", "yard/+/gate", "yard/#", "yard*"] {
        let refusal = Pattern::parse(text).unwrap_err().to_string();
        assert!(refusal.contains("joined by dots"), "{refusal}");
    }
}
