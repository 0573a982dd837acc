//! The headers of a bridge's messages: what a message holds, who sent it, and its place among the others.

use std::fmt;
use std::time::Duration;

use async_nats::HeaderMap;

use super::parts::Part;

const FORMAT: &str = "Fanfare-Format";
const PLACE: &str = "Fanfare-Place";
const PART: &str = "Fanfare-Part";
const ORIGIN: &str = "Fanfare-Origin";
const WAITED: &str = "Fanfare-Waited";

/// Headers count towards NATS's maximum payload. These, with a message id, take less than this.
pub const HEADER_BYTES: usize = 1024;

/// What the payload is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    /// A JSON object of fields, from a program that sets no header.
    #[default]
    Fields,
    Envelope,
    /// A [batch](super::batch) of whole events, or a part of one.
    Whole,
}

/// Where a message belongs. A bridge numbers each subject's events from 1, lost ones too, so a gap shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place {
    pub site: u64,
    pub run: u64,
    /// One subject of that run.
    pub series: u64,
    /// The number of the first event in the message, or of the next one to come if it has none.
    pub first: u64,
    pub events: u64,
    /// How long ago the series began, which tells a reader whether it was there at the time.
    pub age: Duration,
}

impl Place {
    /// The place of a mark that follows this message.
    pub fn after(self) -> Self {
        Self { first: self.first.saturating_add(self.events), events: 0, ..self }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Label {
    pub format: Format,
    pub place: Option<Place>,
    pub part: Option<Part>,
    /// The origin of an envelope. Whole events hold their own, so with that format it says that the
    /// message's events were lost before the bridge, and is the origin of the first.
    pub origin: Option<Vec<u8>>,
    /// How much of their lifetimes the events have used since they were packed.
    pub waited: Duration,
}

impl Label {
    pub fn to_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        match self.format {
            Format::Fields => {}
            Format::Envelope => headers.insert(FORMAT, "envelope"),
            Format::Whole => headers.insert(FORMAT, "whole/1"),
        }
        if let Some(Place { site, run, series, first, events, age }) = self.place {
            headers.insert(PLACE, write([site, run, series, first, events, age.as_millis() as u64]));
        }
        if let Some(Part { offset, total }) = self.part {
            headers.insert(PART, write([offset, total]));
        }
        if let Some(origin) = &self.origin {
            headers.insert(ORIGIN, origin.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        }
        if self.waited.as_millis() > 0 {
            headers.insert(WAITED, write([self.waited.as_millis() as u64]));
        }
        headers
    }

    pub fn from_headers(headers: Option<&HeaderMap>) -> Result<Self, BadHeader> {
        let format = header(headers, FORMAT, |text| match text {
            "envelope" => Some(Format::Envelope),
            "whole/1" => Some(Format::Whole),
            _ => None,
        });
        let place = header(headers, PLACE, |text| {
            let [site, run, series, first, events, age] = read(text)?;
            first.checked_add(events).filter(|_| first > 0)?;
            Some(Place { site, run, series, first, events, age: Duration::from_millis(age) })
        });
        let origin = header(headers, ORIGIN, |text| {
            (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
        });
        Ok(Self {
            format: format?.unwrap_or_default(),
            place: place?,
            part: header(headers, PART, |text| read(text).map(|[offset, total]| Part { offset, total }))?,
            origin: origin?,
            waited: Duration::from_millis(header(headers, WAITED, read)?.map_or(0, |[waited]| waited)),
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct BadHeader(&'static str);

impl fmt::Display for BadHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its header {} is damaged, or from a later version of Fanfare", self.0)
    }
}

fn header<T>(
    headers: Option<&HeaderMap>,
    name: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, BadHeader> {
    let value = headers.and_then(|headers| headers.get(name));
    value.map(|value| parse(value.as_str()).ok_or(BadHeader(name))).transpose()
}

fn write<const N: usize>(numbers: [u64; N]) -> String {
    numbers.map(|number| format!("{number:x}")).join(" ")
}

/// A later version may add numbers at the end.
fn read<const N: usize>(text: &str) -> Option<[u64; N]> {
    let numbers = text.split(' ').take(N).map(|word| u64::from_str_radix(word, 16).ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_back_and_a_message_without_one_holds_fields() {
        let age = Duration::from_millis(6);
        let label = Label {
            format: Format::Whole,
            place: Some(Place { site: u64::MAX, run: 2, series: 3, first: 4, events: 5, age }),
            part: Some(Part { offset: 0, total: 1 << 24 }),
            origin: Some(vec![0, 15, 255]),
            waited: Duration::from_secs(7),
        };
        assert_eq!(Label::from_headers(Some(&label.to_headers())), Ok(label));
        assert_eq!(Label::from_headers(None).unwrap().format, Format::Fields);
    }

    #[test]
    fn a_damaged_header_is_named() {
        for (name, value) in [
            (FORMAT, "whole/2"),
            (PLACE, "1 2 3"),
            (PLACE, "1 2 3 0 1 0"),
            (PLACE, "1 2 3 ffffffffffffffff 1 0"),
            (PART, "1 x"),
            (ORIGIN, "abc"),
            (ORIGIN, "aéa"),
            (WAITED, "-1"),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(name, value);
            assert_eq!(Label::from_headers(Some(&headers)), Err(BadHeader(name)), "{value}");
        }
    }
}
