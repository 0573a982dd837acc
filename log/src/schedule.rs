//! The hours of each week in which a log is on duty.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Error;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY: u32 = 24 * 60;
const WEEK: u32 = 7 * DAY;

/// Weekly hours in a time zone, such as `Mon-Fri 09:00-17:30, Sat 10:00-12:00 Europe/Paris`.
///
/// Hours that end before they start run overnight. The zone is UTC unless one is named.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    text: String,
    zone: TimeZone,
    /// The minute of the week at which each starts, from Monday, and how many it lasts.
    spans: Vec<(u32, u32)>,
}

impl Schedule {
    /// Whether `time` is within its hours.
    pub fn includes(&self, time: SystemTime) -> bool {
        let Ok(local) = Timestamp::try_from(time).map(|time| self.zone.to_datetime(time)) else {
            return false;
        };
        let minute = local.weekday().to_monday_zero_offset() as u32 * DAY
            + local.hour() as u32 * 60
            + local.minute() as u32;
        self.spans.iter().any(|(start, length)| (minute + WEEK - start) % WEEK < *length)
    }
}

fn day(text: &str) -> Option<u32> {
    DAYS.iter().position(|day| day.eq_ignore_ascii_case(text)).map(|day| day as u32)
}

fn minute(text: &str) -> Option<u32> {
    let (hours, minutes) = text.split_once(':')?;
    let (hours, minutes) = (u32::from(hours.parse::<u8>().ok()?), u32::from(minutes.parse::<u8>().ok()?));
    Some(hours * 60 + minutes).filter(|minute| minutes < 60 && *minute <= DAY)
}

fn spans(text: &str) -> Option<impl Iterator<Item = (u32, u32)>> {
    let (days, hours) = text.trim().split_once(' ')?;
    let (first, last) = days.split_once('-').unwrap_or((days, days));
    let (from, to) = hours.trim().split_once('-')?;
    let (first, last, from, to) = (day(first)?, day(last)?, minute(from)?, minute(to)?);
    let length = if to > from { to - from } else { to + DAY - from };
    (from != to && from < DAY)
        .then(|| (0..=(last + 7 - first) % 7).map(move |day| ((first + day) % 7 * DAY + from, length)))
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let (hours, zone) = match text
            .rsplit_once(' ')
            .filter(|(_, last)| last.starts_with(char::is_alphabetic))
        {
            Some((hours, name)) => {
                let unknown = |_| {
                    Error::invalid(format_args!("{name:?} is not a time zone, such as Europe/Paris or UTC"))
                };
                (hours, TimeZone::get(name).map_err(unknown)?)
            }
            None => (&*text, TimeZone::UTC),
        };
        let refuse = |part: &str| {
            Error::invalid(format_args!(
                "{:?} is not days and hours, such as Mon-Fri 09:00-17:30",
                part.trim()
            ))
        };
        let parts = hours.split(',').map(|part| spans(part).ok_or_else(|| refuse(part)));
        let spans = parts.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        Ok(Self { text, zone, spans })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_follow_the_zone_through_summer_time_midnight_and_the_end_of_the_week() {
        for (text, time, included) in [
            ("Mon-Fri 09:00-17:00 Europe/Paris", "2026-01-05T08:00:00Z", true),
            ("Mon-Fri 09:00-17:00 Europe/Paris", "2026-01-05T07:59:59Z", false),
            ("Mon-Fri 09:00-17:00 Europe/Paris", "2026-07-06T07:00:00Z", true),
            ("Mon-Fri 09:00-17:00 Europe/Paris", "2026-07-06T15:00:00Z", false),
            ("Mon-Fri 09:00-17:00", "2026-01-10T12:00:00Z", false),
            ("Mon-Fri 09:00-17:00, sat 00:00-24:00", "2026-01-10T23:59:00Z", true),
            ("Sun 22:00-06:00", "2026-01-05T05:59:00Z", true),
            ("Sun 22:00-06:00", "2026-01-04T05:59:00Z", false),
            ("Sat-Mon 01:00-02:00", "2026-01-05T01:00:00Z", true),
        ] {
            let at = time.parse::<Timestamp>().unwrap().try_into().unwrap();
            assert_eq!(text.parse::<Schedule>().unwrap().includes(at), included, "{text} at {time}");
        }
    }

    #[test]
    fn a_bad_schedule_is_refused_with_the_part_that_is_wrong() {
        for text in [
            "",
            "Mon",
            "Moon 09:00-10:00",
            "Mon 9-10",
            "Mon 09:60-11:00",
            "Mon 09:00-25:00",
            "Mon 09:00-09:00",
        ] {
            assert!(
                text.parse::<Schedule>().unwrap_err().to_string().contains("not days and hours"),
                "{text}"
            );
        }
        assert!(
            "Mon 09:00-10:00 Mars/Tharsis"
                .parse::<Schedule>()
                .unwrap_err()
                .to_string()
                .contains("Mars/Tharsis")
        );
    }
}
