//! Prints an event as one line of JSON that is safe to show in a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fanfare::{Fields, Meta, Origin, StructuredEvent, Value};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// The end of the year 9999, after 1970. A peer's clock can say anything, but RFC 3339 cannot.
const LAST_TIME: Duration = Duration::new(253_402_300_799, 999_999_999);

/// Writes the envelope of an event, with `extra` keys, any flags and any origin at its end.
pub fn print_event(
    out: &mut impl Write,
    meta: &Meta,
    event: &StructuredEvent,
    mut extra: Fields,
) -> io::Result<()> {
    let flags = [
        ("history", meta.is_history()),
        ("removal", meta.is_removal()),
        ("redelivered", meta.is_redelivered()),
    ];
    extra.extend(flags.into_iter().filter(|(_, is_set)| *is_set));
    extra.extend(meta.origin().map(|origin| ("origin", describe(origin))));
    print(out, meta.subject(), meta.source(), meta.sequence(), meta.sent(), event, &extra)
}

fn describe(origin: &Origin) -> Fields {
    let crossed = origin.crossed().map(|network| format!("{network:016x}").into()).collect();
    Fields::from([
        ("source", Value::from(origin.source().to_string())),
        ("seq", origin.sequence().into()),
        ("time", timestamp(origin.sent()).to_string().into()),
        ("crossed", Value::List(crossed)),
    ])
}

fn timestamp(time: SystemTime) -> impl Display {
    humantime::format_rfc3339_nanos(
        UNIX_EPOCH + time.duration_since(UNIX_EPOCH).unwrap_or_default().min(LAST_TIME),
    )
}

/// Writes the envelope of `event`, with `extra` keys at its end, and a newline, in many small writes.
fn print(
    out: &mut impl Write,
    subject: &str,
    source: impl Display,
    seq: u64,
    time: SystemTime,
    event: &StructuredEvent,
    extra: &Fields,
) -> io::Result<()> {
    let mut json = serde_json::Serializer::with_formatter(&mut *out, EscapeControls);
    let mut line = json.serialize_map(None)?;
    line.serialize_entry("subject", subject)?;
    line.serialize_entry("source", &format_args!("{source}"))?;
    line.serialize_entry("seq", &seq)?;
    line.serialize_entry("time", &format_args!("{}", timestamp(time)))?;
    line.serialize_entry("family", event.family())?;
    line.serialize_entry("type", event.event_type())?;
    line.serialize_entry("name", event.name())?;
    line.serialize_entry("priority", &event.priority())?;
    line.serialize_entry("header", &Json(event.header()))?;
    line.serialize_entry("fields", &Json(event.fields()))?;
    line.serialize_entry("body", &event.body().map(Json))?;
    extra.iter().try_for_each(|(name, value)| line.serialize_entry(name, value))?;
    line.end()?;
    out.write_all(b"\n")
}

/// Writes `fields` as an object and a newline, in many small writes.
pub fn print_fields(out: &mut impl Write, fields: &Fields) -> io::Result<()> {
    Json(fields).serialize(&mut serde_json::Serializer::with_formatter(&mut *out, EscapeControls))?;
    out.write_all(b"\n")
}

/// Spells out the floats that JSON lacks, which serde_json would print as null.
struct Json<'a, T>(&'a T);

impl Serialize for Json<'_, Value> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Float(number) if number.is_nan() => out.serialize_str("NaN"),
            Value::Float(f64::INFINITY) => out.serialize_str("Infinity"),
            Value::Float(f64::NEG_INFINITY) => out.serialize_str("-Infinity"),
            Value::List(items) => out.collect_seq(items.iter().map(Json)),
            Value::Map(fields) => Json(fields).serialize(out),
            other => other.serialize(out),
        }
    }
}

impl Serialize for Json<'_, Fields> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| (name, Json(value))))
    }
}

/// Also escapes what JSON allows raw but a terminal obeys: DEL, the C1 controls and changes of direction.
struct EscapeControls;

impl serde_json::ser::Formatter for EscapeControls {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut written = 0;
        for (at, control) in
            text.char_indices().filter(|(_, character)| fanfare::__support::needs_escape(*character))
        {
            out.write_all(&text.as_bytes()[written..at])?;
            // JSON spells a character beyond U+FFFF as two UTF-16 units.
            for unit in control.encode_utf16(&mut [0; 2]) {
                write!(out, "\\u{unit:04x}")?;
            }
            written = at + control.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(time: SystemTime, event: &StructuredEvent) -> String {
        let mut line = Vec::new();
        print(&mut line, "market.nyse", 42, 7, time, event, &Fields::new()).unwrap();
        String::from_utf8(line).unwrap()
    }

    fn fields(name: &str, value: impl Into<Value>) -> String {
        let mut line = Vec::new();
        print_fields(&mut line, &Fields::from([(name, value)])).unwrap();
        String::from_utf8(line).unwrap()
    }

    #[test]
    fn an_envelope_has_the_documented_keys_in_order_and_reads_back() {
        let event = StructuredEvent::new("Quotes", "quote").with_field("symbol", "ACME");
        let line = envelope(UNIX_EPOCH + Duration::new(1_767_323_045, 6), &event);
        let expected = concat!(
            r#"{"subject":"market.nyse","source":"42","seq":7,"time":"2026-01-02T03:04:05.000000006Z","#,
            r#""family":"Quotes","type":"quote","name":"","priority":0,"header":{},"#,
            r#""fields":{"symbol":"ACME"},"body":null}"#,
            "\n"
        );
        assert_eq!(line, expected);
        assert_eq!(crate::envelope::parse(serde_json::from_str(&line).unwrap()).unwrap().event, event);
    }

    #[test]
    fn a_time_outside_the_calendar_prints_as_its_nearest_end() {
        let (event, far) = (StructuredEvent::default(), Duration::from_secs(1 << 38));
        assert!(envelope(UNIX_EPOCH - Duration::from_secs(1), &event).contains("1970-01-01T00:00:00.0"));
        assert!(envelope(UNIX_EPOCH + far, &event).contains("9999-12-31T23:59:59.9"));
    }

    #[test]
    fn control_characters_are_escaped_and_other_text_is_not() {
        assert_eq!(
            fields("\u{9b}", "\x1b[é\x7f\n\u{85}✓\u{202e}"),
            "{\"\\u009b\":\"\\u001b[é\\u007f\\n\\u0085✓\\u202e\"}\n"
        );
    }

    #[test]
    fn floats_that_json_lacks_print_as_strings_and_bytes_as_numbers() {
        let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0];
        assert_eq!(fields("a", floats), "{\"a\":[\"NaN\",\"Infinity\",\"-Infinity\",1.0]}\n");
        assert_eq!(fields("a", b"\0\xff"), "{\"a\":[0,255]}\n");
    }

    #[test]
    fn a_failed_write_keeps_its_kind() {
        let error = print_fields(&mut &mut [0; 1][..], &Fields::new()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::WriteZero);
    }
}
