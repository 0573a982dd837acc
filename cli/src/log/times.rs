//! Times as flags spell them: RFC 3339, a plain date, or a distance from now.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::Date;

const ADVICE: &str =
    "give a time such as 2026-01-02T03:04:05Z, a date such as 2026-01-02, or a duration such as 10m";

/// Reads a time for which a duration such as `10m` means that long ago.
pub fn past(text: &str) -> Result<SystemTime, &'static str> {
    let ago = |distance| Some(SystemTime::now().checked_sub(distance).unwrap_or(UNIX_EPOCH));
    parse(text, ago).ok_or(ADVICE)
}

/// Reads a time for which a duration such as `10m` means that long from now.
pub fn future(text: &str) -> Result<SystemTime, &'static str> {
    let from_now = |distance| SystemTime::now().checked_add(distance);
    parse(text, from_now).ok_or(ADVICE)
}

/// Reads any of the three forms. `relative` turns a duration into a time.
fn parse(text: &str, relative: impl FnOnce(Duration) -> Option<SystemTime>) -> Option<SystemTime> {
    absolute(text).or_else(|| relative(humantime::parse_duration(text).ok()?))
}

/// Reads RFC 3339, or a plain date.
pub fn absolute(text: &str) -> Option<SystemTime> {
    text.parse::<Timestamp>().ok().or_else(|| midnight_utc(text))?.try_into().ok()
}

/// Reads a plain date as the start of that day in UTC.
fn midnight_utc(text: &str) -> Option<Timestamp> {
    // `Date` would also accept a time of day with no offset. The length rules that out, because either guess
    // at its zone could be wrong.
    if text.len() != "2026-01-02".len() || text.parse::<Date>().is_err() {
        return None;
    }
    format!("{text}T00:00:00Z").parse().ok()
}

/// Formats a time as an envelope does.
pub fn format(time: SystemTime) -> String {
    humantime::format_rfc3339_nanos(time).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_time_is_read_and_one_without_a_zone_is_refused() {
        let at = |seconds| Ok(UNIX_EPOCH + Duration::from_secs(seconds));
        assert_eq!(
            [past("1970-01-02"), past("1970-01-02T01:00:05+01:00"), past("1970-01-01 00:00:07Z")],
            [at(86_400), at(86_405), at(7)]
        );
        assert!(past("10m").unwrap() < past("9m").unwrap() && future("9m").unwrap() > SystemTime::now());
        for text in ["", "10", "2026-01-02T03:04:05", "2026-13-01", "01/02/2026", "yesterday"] {
            assert_eq!(past(text), Err(ADVICE), "{text}");
        }
    }
}
