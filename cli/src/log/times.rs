//! Times as flags spell them: RFC 3339, a plain date, or a distance from now.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::civil::Date;

const ADVICE: &str =
    "give a time such as 2026-01-02T03:04:05Z, a date such as 2026-01-02, or a duration such as 10m";

/// A duration is that long ago.
pub fn past(text: &str) -> Result<SystemTime, &'static str> {
    parse(text, |distance| SystemTime::now().checked_sub(distance).or(Some(UNIX_EPOCH)))
}

/// A duration is that long from now.
pub fn future(text: &str) -> Result<SystemTime, &'static str> {
    parse(text, |distance| SystemTime::now().checked_add(distance))
}

fn parse(
    text: &str,
    relative: impl FnOnce(Duration) -> Option<SystemTime>,
) -> Result<SystemTime, &'static str> {
    // A time of day with no offset is refused, because either guess at its zone could be wrong.
    let midnight = || {
        text.parse::<Date>()
            .ok()
            .filter(|_| text.len() == 10)
            .and_then(|_| format!("{text}T00:00:00Z").parse().ok())
    };
    match text.parse::<Timestamp>().ok().or_else(midnight) {
        Some(time) => SystemTime::try_from(time).ok(),
        None => humantime::parse_duration(text).ok().and_then(relative),
    }
    .ok_or(ADVICE)
}

/// As an envelope gives a time.
pub fn show(time: SystemTime) -> String {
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
