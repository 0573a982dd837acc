//! Parses one object with serde_json, and keeps its numbers and keys exact.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;

use fanfare::{Fields, Value, limits};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Up to this many keys, searching them for a repeat is faster than hashing them.
const MAX_SCANNED_KEYS: usize = 32;

/// The most values in one object, with all that lie within others. In memory a value takes many times what its text does.
const MAX_VALUES: usize = 1 << 22;
/// A decimal of up to this many significant digits always comes back from a 64-bit float as it was written.
const EXACT_DIGITS: usize = f64::DIGITS as usize;

/// An object, and the length of its text in bytes.
pub(super) struct Parsed {
    pub fields: Fields,
    pub len: usize,
}

/// What is wrong with an object, and at which byte of its text.
pub(super) struct ParseError {
    pub offset: usize,
    pub cause: String,
}

/// Parses the object at the start of `text`. It may nest `outer_levels` deeper than an event's fields.
pub(super) fn parse(text: &[u8], outer_levels: usize) -> Result<Parsed, ParseError> {
    let mut numbers = NumberScanner { text, parsed: 0, scanned: 0 };
    let mut values_left = MAX_VALUES;
    let builder = ValueBuilder {
        numbers: &mut numbers,
        values_left: &mut values_left,
        levels_left: limits::NESTING + outer_levels,
    };
    let mut parser = serde_json::Deserializer::from_slice(text);
    match builder.deserialize(&mut parser) {
        Ok(Value::Map(fields)) => Ok(Parsed { fields, len: parser.into_iter::<IgnoredAny>().byte_offset() }),
        Ok(_) => Err(ParseError { offset: 0, cause: "expected a JSON object".to_owned() }),
        Err(error) => Err(explain(text, &error)),
    }
}

/// Reads to the end of one value, or to its first syntax error, and no further.
pub(super) fn skip(reader: &mut dyn Read) {
    // `parse` meets the same error, and can say more about it.
    let _ = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(reader));
}

/// Names the first character of `text` for a message, with the mistake that it usually comes from.
pub(super) fn describe_start(text: &[u8]) -> String {
    let character = text.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    match (character, text.first()) {
        (Some('/' | '#'), _) => "a comment, which JSON does not allow".to_owned(),
        (Some('`'), _) => "a backtick, as of a Markdown code fence".to_owned(),
        (Some('\0'), _) => {
            "a NUL, as of UTF-32 or of UTF-16 with no byte order mark (save it as plain UTF-8)".to_owned()
        }
        (Some('\x1f'), _) => "U+001F, as of a file that is compressed with gzip (unpack it)".to_owned(),
        (Some(character), _) if character.is_ascii_graphic() => format!("`{character}`"),
        (Some(character), _) => format!("{character:?} (U+{:04X})", u32::from(character)),
        (None, Some(byte)) => format!("the byte {byte:#04x}"),
        (None, None) => "the end of the input".to_owned(),
    }
}

/// Turns an error of serde_json into an offset in `text`, and a cause that says how to mend the input.
fn explain(text: &[u8], error: &serde_json::Error) -> ParseError {
    if error.is_eof() {
        let cause = "the input ends inside an object; it may have been cut short".to_owned();
        return ParseError { offset: text.trim_ascii_end().len(), cause };
    }
    // serde_json counts columns in bytes and lines by LF alone, which is not how `Position` counts.
    let earlier_lines = text.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
    let line_start: usize = earlier_lines.map(<[u8]>::len).sum();
    let offset = (line_start + error.column()).min(text.len()).saturating_sub(1);

    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let cause = match message {
        "number out of range" => "this number is beyond a 64-bit float; put it in quotes".to_owned(),
        "expected value" | "invalid number" if matches!(text.get(offset), Some(b'N' | b'I')) => {
            "expected a value; JSON has no NaN, Infinity or None, so write null or a string".to_owned()
        }
        "expected ident" => "expected `true`, `false` or `null`; text goes in double quotes".to_owned(),
        "trailing comma" => "a comma comes before this closing bracket; remove it".to_owned(),
        "key must be a string" => {
            format!("expected a key in double quotes, found {}", describe_start(&text[offset..]))
        }
        _ if message.starts_with("expected") => {
            format!("{message}, found {}", describe_start(&text[offset..]))
        }
        _ => message.to_owned(),
    };
    ParseError { offset, cause }
}

/// Finds how a number was spelled, which serde_json does not tell. Only floats need that, so the scan is
/// lazy, and it never goes back.
struct NumberScanner<'a> {
    /// The text after the last number that was scanned.
    text: &'a [u8],
    /// How many numbers the parser has met.
    parsed: usize,
    /// How many numbers the scan has passed.
    scanned: usize,
}

impl<'a> NumberScanner<'a> {
    /// The spelling of the number that the parser met last.
    fn spelling(&mut self) -> &'a str {
        let mut spelling: &[u8] = &[];
        while self.scanned < self.parsed {
            let rest = skip_to_number(self.text);
            let len = rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
            spelling = &rest[..len];
            self.text = &rest[len..];
            self.scanned += 1;
        }
        str::from_utf8(spelling).unwrap_or_default()
    }
}

/// The digits of the number `text` without its sign, its point, its exponent and the zeros at either end.
fn significant_digits(text: &str) -> String {
    let digits: String =
        text.chars().take_while(|char| !matches!(char, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

/// Whether `value` has every digit of its `spelling`. Programs print a float in its shortest form, or rounded to some digits.
fn keeps_digits(value: f64, spelling: &str) -> bool {
    if spelling.len() <= EXACT_DIGITS {
        return true;
    }
    let digits = significant_digits(spelling);
    let Ok(precision) = u16::try_from(digits.len().saturating_sub(1)) else { return false };
    significant_digits(&format!("{value:e}")) == digits
        || significant_digits(&format!("{value:.*e}", usize::from(precision))) == digits
}

/// `text` from its first number on. Digits inside a string are no number.
fn skip_to_number(text: &[u8]) -> &[u8] {
    let mut in_string = false;
    let mut is_escaped = false;
    for (offset, byte) in text.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'-' | b'0'..=b'9' if !in_string => return &text[offset..],
            _ => {}
        }
    }
    &[]
}

/// Builds a value, and refuses whatever would not come out as it went in.
struct ValueBuilder<'n, 'a> {
    numbers: &'n mut NumberScanner<'a>,
    values_left: &'n mut usize,
    /// How many more lists and maps may open inside one another.
    levels_left: usize,
}

impl<'a> ValueBuilder<'_, 'a> {
    /// The builder for what lies inside a list or a map.
    fn inner(&mut self) -> ValueBuilder<'_, 'a> {
        ValueBuilder {
            numbers: self.numbers,
            values_left: self.values_left,
            levels_left: self.levels_left - 1,
        }
    }

    fn check_nesting<E: Error>(&self) -> Result<(), E> {
        if self.levels_left == 0 {
            let limit = limits::NESTING;
            return Err(E::custom(format_args!(
                "this nests deeper than the limit of {limit} levels; flatten it"
            )));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ValueBuilder<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        let Some(values_left) = self.values_left.checked_sub(1) else {
            return Err(Error::custom(format_args!(
                "this object is over the limit of {MAX_VALUES} values; split it into several"
            )));
        };
        *self.values_left = values_left;
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueBuilder<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        self.numbers.parsed += 1;
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        self.numbers.parsed += 1;
        Ok(value.into())
    }

    /// serde_json also comes here with an integer beyond 64 bits, rounded, and with 0 for `1e-400`.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        self.numbers.parsed += 1;
        let spelling = self.numbers.spelling();
        if value == 0.0 && !significant_digits(spelling).is_empty() {
            return Err(E::custom("this number is too close to 0 for a 64-bit float; put it in quotes"));
        }
        if value.abs() >= i64::MAX as f64 && !spelling.contains(['.', 'e', 'E']) {
            return spelling.parse().map(Value::Int).map_err(|_| {
                E::custom(format_args!("{spelling:.80} is beyond a signed 128-bit integer; put it in quotes"))
            });
        }
        if !keeps_digits(value, spelling) {
            return Err(E::custom(format_args!(
                "{spelling:.80} has more digits than a 64-bit float keeps, and would arrive as {value:?}; put it in quotes"
            )));
        }
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut parser: A) -> Result<Value, A::Error> {
        self.check_nesting()?;
        let mut items = Vec::new();
        while let Some(item) = parser.next_element_seed(self.inner())? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut parser: A) -> Result<Value, A::Error> {
        self.check_nesting()?;
        // `Fields::insert` searches all keys, which would take quadratic time for a wide object. So the keys
        // after the first few are checked for repeats by hash, and added in one step at the end.
        let mut fields = Fields::new();
        let mut later_fields = Vec::new();
        let mut later_keys = HashSet::new();
        while let Some(key) = parser.next_key::<String>()? {
            let is_later = fields.len() == MAX_SCANNED_KEYS;
            if fields.get(&key).is_some() || (is_later && !later_keys.insert(key.clone())) {
                return Err(Error::custom(format_args!(
                    "the key {key:?} appears twice; rename or remove one"
                )));
            }
            let value = parser.next_value_seed(self.inner())?;
            if is_later {
                later_fields.push((key, value));
            } else {
                fields.insert(key, value);
            }
        }
        if !later_fields.is_empty() {
            fields.extend(later_fields);
        }
        Ok(Value::Map(fields))
    }
}
