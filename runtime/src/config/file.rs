//! Reads the TOML config file.

use std::path::Path;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::Error;

pub(crate) fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let refuse =
        |cause: &dyn std::fmt::Display| Error::invalid(format!("config file {}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| refuse(&error))?;
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"it is not UTF-8; save it in that encoding"))?;
    toml::from_str(&text).map_err(|error| refuse(&without_keys(error.to_string().trim_end())))
}

/// An error quotes its line, in which someone may have put a key.
fn without_keys(message: &str) -> String {
    let is_digit = |char: char| char.is_ascii_hexdigit();
    let hide = |run: &str| match run.split_at(run.trim_end_matches(|char| !is_digit(char)).len()) {
        (digits, rest) if digits.len() >= 32 => "*".repeat(digits.len()) + rest,
        _ => run.to_owned(),
    };
    message.split_inclusive(|char| !is_digit(char)).map(hide).collect()
}

/// A number of bytes, or a text such as `"64KiB"`.
pub(super) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a size such as \"4MiB\"")]
    enum Size {
        Bytes(u64),
        Text(String),
    }
    let bytes = match Size::deserialize(input)? {
        Size::Bytes(bytes) => bytes,
        Size::Text(text) => {
            let refuse = |_| D::Error::custom(format!("{text:?} is not a size such as \"4MiB\""));
            text.parse::<bytesize::ByteSize>().map_err(refuse)?.as_u64()
        }
    };
    usize::try_from(bytes).map(Some).map_err(D::Error::custom)
}

/// A text such as `"250ms"`, or `"never"`.
pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(input)?;
    let refuse =
        |_| D::Error::custom(format!("{text:?} is not a duration such as \"250ms\", \"2s\" or \"never\""));
    if text == "never" {
        Ok(Some(Duration::MAX))
    } else {
        humantime::parse_duration(&text).map(Some).map_err(refuse)
    }
}
