//! What the reader accepts and refuses. Every input is read whole, and again a byte at a time.

use std::io::{self, Read};

use fanfare::limits::NESTING;

use super::Objects;
use crate::envelope::print_fields;

/// Gives one byte a read.
struct OneByteReads<'a>(&'a [u8]);

impl Read for OneByteReads<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut out[..1])
    }
}

/// A pipe whose writer has gone quiet.
struct Stalled;

impl Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("the reader waited for input that it did not need");
    }
}

/// The objects as `sub --fields` prints them, and then the error, if any.
fn transcript(objects: Objects<impl Read>) -> String {
    let mut out = Vec::new();
    for object in objects {
        match object {
            Ok(object) => print_fields(&mut out, &object.fields).unwrap(),
            Err(error) => out.extend(error.to_string().bytes()),
        }
    }
    String::from_utf8(out).unwrap()
}

/// The transcript of `input`, which must not depend on how the input is cut into reads.
fn read(input: impl AsRef<[u8]>) -> String {
    let whole = transcript(Objects::new(input.as_ref()));
    assert_eq!(transcript(Objects::new(OneByteReads(input.as_ref()))), whole);
    whole
}

#[track_caller]
fn assert_starts(input: impl AsRef<[u8]>, expected: &str) {
    let output = read(input);
    assert!(output.starts_with(expected), "{output}");
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn files_are_read_however_they_were_saved() {
    let plain = "{\"a\":\"é😀\"}\n{\"b\":[2]}\n";
    let texts = [
        plain.to_owned(),
        plain.trim_end().to_owned(),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', "\n \t\n\n"),
        plain.replace('\n', ""),
        plain.replace('{', "\u{feff}{"),
        "{\r\n  \"a\": \"é😀\"\r\n}\r\n{\n  \"b\": [\n    2\n  ]\n}".to_owned(),
        "\u{feff}[\n  {\"a\": \"é😀\"},\n  {\"b\": [2]}\n]\n".to_owned(),
    ];
    for text in texts {
        assert_eq!(read(&text), plain, "{text:?}");
        assert_eq!(read(utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)), plain, "{text:?}");
        assert_eq!(read(utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)), plain, "{text:?}");
    }
}

#[test]
fn an_empty_input_has_no_objects() {
    for text in ["", "\u{feff}", "\r\n\n", "[ ]\n"] {
        assert_eq!(read(text), "");
    }
    assert_eq!(read(b"\xff\xfe"), "");
}

#[test]
fn an_object_or_an_error_comes_without_waiting_for_more_input() {
    for (text, is_ok) in [("{}", true), ("[{\"a\":1}", true), ("{\"a\":1\n{", false), ("x", false)] {
        assert_eq!(Objects::new(text.as_bytes().chain(Stalled)).next().unwrap().is_ok(), is_ok);
        assert_eq!(Objects::new(OneByteReads(text.as_bytes()).chain(Stalled)).next().unwrap().is_ok(), is_ok);
    }
}

#[test]
fn numbers_strings_and_key_order_survive() {
    let line = concat!(
        r#"{"z":1.0,"y":2,"x":-0.0,"1 \"2\\":"-3 \\\" 4","w":[true,false,18446744073709551616,0.0,1e+30],"#,
        r#""min":-170141183460469231731687303715884105728,"max":170141183460469231731687303715884105727,"#,
        r#""below":-9223372036854775809,"tiny":5e-324,"nul":"\u0000"}"#,
        "\n"
    );
    assert_eq!(read(line), line);
}

#[test]
fn random_floats_keep_every_bit() {
    let mut rng = fastrand::Rng::with_seed(1);
    let floats = (0..2000).map(|_| f64::from_bits(rng.u64(..))).filter(|float| float.is_finite());
    let line = format!("{{\"a\":{}}}\n", serde_json::to_string(&floats.collect::<Vec<_>>()).unwrap());
    assert_eq!(read(&line), line);
}

#[test]
fn what_would_be_altered_is_refused() {
    assert_starts(r#"{"a":170141183460469231731687303715884105728}"#, "line 1, column 44: 17014");
    assert_starts(r#"{"a":1e400}"#, "line 1, column 10: this number is beyond");
    assert_starts(r#"{"a":1e-400}"#, "line 1, column 11: this number is too close to 0");
    assert_starts(r#"{"b":{"a":1,"\u0061":2}}"#, r#"line 1, column 20: the key "a" appears twice"#);
}

#[test]
fn a_wide_object_keeps_its_order_and_refuses_a_repeat_of_any_key() {
    let entries: String = (0..100).rev().map(|n| format!("\"{n}\":{n},")).collect();
    assert_eq!(read(format!("{{{entries}\"a\":0}}")), format!("{{{entries}\"a\":0}}\n"));
    for key in [99, 0] {
        assert!(read(format!("{{{entries}\"{key}\":0}}")).contains("appears twice"));
    }
}

#[test]
fn an_error_follows_the_earlier_objects_and_counts_characters() {
    for end in ["\n", "\r\n", "\r"] {
        let text = ["{}", "", "{\"é😀\": x}", "{}"].join(end);
        assert_eq!(read(text), "{}\nline 3, column 8: expected value, found `x`");
    }
}

#[test]
fn an_unclosed_object_is_named_by_its_start() {
    let expected = "{}\nline 3, column 1: expected `,` or `}`, found `{` (in the object that starts at line 2, column 1)";
    assert_eq!(read("{}\n{\"a\":1\n{}\n"), expected);
    assert_starts("{\"a\":1\n", "line 1, column 7: the input ends inside an object");
}

#[test]
fn anything_but_objects_or_one_array_of_them_is_refused() {
    assert_starts("a,b\n", "line 1, column 1: expected a JSON object, found `a`");
    assert_starts("[1]", "line 1, column 2: expected a JSON object, found `1`");
    assert_starts("{}\n[{}]", "{}\nline 2, column 1: expected a JSON object, found `[`");
    assert_starts("{},\n{}", "{}\nline 1, column 3: a comma follows an object");
    assert_starts("[{} {}]", "{}\nline 1, column 5: expected `,` or `]`");
    assert_starts("[{},]", "{}\nline 1, column 5: the array ends with a comma");
    assert_starts("[{}", "{}\nline 1, column 4: the input ends inside the array");
    assert_starts("[{}]\n{}", "{}\nline 2, column 1: found `{` after the array");
}

#[test]
fn what_json_lacks_is_refused_by_name() {
    for value in ["NaN", "Infinity", "-Infinity"] {
        assert!(read(format!("{{\"a\":{value}}}")).contains("JSON has no NaN, Infinity"), "{value}");
    }
    assert_starts("// note\n{}", "line 1, column 1: expected a JSON object, found a comment");
    assert_starts("```json\n{}", "line 1, column 1: expected a JSON object, found a backtick");
    assert_starts("{\"a\":1,}", "line 1, column 8: a comma comes before this closing bracket");
}

#[test]
fn other_encodings_are_refused_by_name() {
    assert_starts(b"{\"a\":\"caf\xe9 au lait\"}", "line 1, column 10: the byte 0xe9 is not UTF-8");
    let nul = "found a NUL, as of UTF-32 or of UTF-16 with no byte order mark";
    for (input, column) in [
        (b"\xff\xfe\0\0{\0\0\0".to_vec(), 1),
        (b"\0\0\xfe\xff\0\0\0{".to_vec(), 1),
        (utf16("{}", u16::to_le_bytes), 2),
        (utf16("[{\"é\":1}]", u16::to_le_bytes), 2),
        (utf16("{}", u16::to_be_bytes), 1),
    ] {
        let output = read(input);
        assert!(
            output.starts_with(&format!("line 1, column {column}: ")) && output.contains(nul),
            "{output}"
        );
    }
    assert_starts(b"\x1f\x8b\x08", "line 1, column 1: expected a JSON object, found U+001F, as of a file");
}

#[test]
fn broken_text_is_refused_at_its_place_and_never_replaced() {
    assert_starts(b"\xff\xfe{\0}\0\0\xd8{\0", "{}\nline 1, column 3: the input is UTF-16, but has half");
    assert_starts(b"\xfe\xff\0{\0\"\xdc\0\0\"", "line 1, column 3: the input is UTF-16, but has half");
    assert_starts(b"\xff\xfe{\0}\0\n", "{}\nline 1, column 3: the input is UTF-16, but has half");
    assert_starts(b"{}\n{\"\xf0\x9f\x98\":1}", "{}\nline 2, column 3: the byte 0xf0 is not UTF-8");
    assert_starts(b"{\"\xf0\x9f\x98", "line 1, column 3: the input ends inside a character");
    // These start like a byte order mark, so the decoder holds them back at first.
    assert_starts(b"\xef\xbb{}", "line 1, column 1: the byte 0xef is not UTF-8");
    assert_starts(b"\xff{}", "line 1, column 1: the byte 0xff is not UTF-8");
}

#[test]
fn a_replacement_character_that_was_written_on_purpose_is_kept() {
    let line = "{\"a\":\"\u{fffd}\"}\n";
    assert_eq!(read(line), line);
    assert_eq!(read(utf16(&format!("\u{feff}{line}"), u16::to_le_bytes)), line);
}

#[test]
fn nesting_stops_where_an_event_does() {
    let nested = |levels: usize| format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1));
    assert_starts(nested(NESTING), "{\"a\":[[");
    for levels in [NESTING + 1, 20_000] {
        assert!(read(nested(levels)).contains("deeper than the limit of 64"));
    }
    assert!(Objects::new(nested(NESTING + 1).as_bytes()).envelopes(true).next().unwrap().is_ok());
}

#[test]
fn an_endless_object_is_refused_at_the_limit() {
    let endless = br#"{"a":1234}{"a":""#.chain(io::repeat(b'x'));
    let output = transcript(Objects::new(endless).max_object_bytes(10));
    assert!(
        output.starts_with("{\"a\":1234}\nline 1, column 11: this object's text is over the limit of 10")
    );
}
