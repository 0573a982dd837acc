//! What a log keeps, and when. The file holds these as text.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::{Error, Schedule};

/// A smaller log would be little more than its bookkeeping.
const SMALLEST: u64 = 16 * 1024;

/// What a log does at its maximum size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// It refuses new records until there is room.
    #[default]
    Halt,
    /// It removes the oldest records.
    Wrap,
}

/// When records reach the disk itself. At every level, a record that can be read survives a crash of the
/// process, and a persistent supplier's events are synced before they are confirmed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// About this often, and on [`Log::flush`](crate::Log::flush).
    Interval(Duration),
    /// On [`Log::flush`](crate::Log::flush).
    OnRequest,
    /// Before each write returns, and before a durable consumer's acknowledgement is confirmed.
    Sync,
}

/// A log's settings, which [`Log::configure`](crate::Log::configure) changes and the file keeps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The most bytes that the log takes, and at least 16 KiB. By default there is no limit.
    pub max_size: Option<u64>,
    /// What happens at that size. The default is [`WhenFull::Halt`].
    pub when_full: WhenFull,
    /// Percentages of that size, from 1 to 100, at which the log publishes an alarm. By default there are none.
    pub alarms: Vec<u8>,
    /// How long after it was logged a record is removed. By default it is kept.
    pub lifetime: Option<Duration>,
    /// The log is off duty before this. By default it is on duty at once.
    pub start: Option<SystemTime>,
    /// The log is off duty from this on. By default it never is.
    pub stop: Option<SystemTime>,
    /// The log is off duty outside these hours. By default it is on duty all week.
    pub schedule: Option<Schedule>,
    /// When records are synced. The default is every second.
    pub durability: Durability,
    /// For how long an event with the id and the subject of an earlier one is dropped. The default is 10 minutes.
    pub id_window: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_size: None,
            when_full: WhenFull::Halt,
            alarms: Vec::new(),
            lifetime: None,
            start: None,
            stop: None,
            schedule: None,
            durability: Durability::Interval(Duration::from_secs(1)),
            id_window: Duration::from_secs(600),
        }
    }
}

const NONE: &str = "none";

fn or_none(value: Option<impl Display>) -> String {
    value.map_or_else(|| NONE.to_owned(), |value| value.to_string())
}

fn optional<T, E>(text: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<Option<T>> {
    if text == NONE { Some(None) } else { parse(text).ok().map(Some) }
}

impl Settings {
    /// The name and the value of each, as text.
    pub fn entries(&self) -> Vec<(&'static str, String)> {
        let time = |time: Option<SystemTime>| or_none(time.and_then(|time| Timestamp::try_from(time).ok()));
        let alarms = self.alarms.iter().map(u8::to_string).reduce(|all, next| format!("{all},{next}"));
        vec![
            ("max_size", or_none(self.max_size)),
            ("when_full", self.when_full.to_string()),
            ("alarms", or_none(alarms)),
            ("lifetime", or_none(self.lifetime.map(humantime::format_duration))),
            ("start", time(self.start)),
            ("stop", time(self.stop)),
            ("schedule", or_none(self.schedule.as_ref())),
            ("durability", self.durability.to_string()),
            ("id_window", humantime::format_duration(self.id_window).to_string()),
        ]
    }

    pub(crate) fn to_text(&self) -> String {
        self.entries().iter().map(|(name, value)| format!("{name}={value}\n")).collect()
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let mut settings = Self::default();
        let time = |text: &str| {
            text.parse::<Timestamp>().ok().and_then(|time| SystemTime::try_from(time).ok()).ok_or(())
        };
        let list = |text: &str| text.split(',').map(str::parse).collect::<Result<Vec<u8>, _>>();
        for line in text.lines() {
            match line.split_once('=')? {
                ("max_size", value) => settings.max_size = optional(value, str::parse)?,
                ("when_full", value) => settings.when_full = value.parse().ok()?,
                ("alarms", value) => settings.alarms = optional(value, list)?.unwrap_or_default(),
                ("lifetime", value) => settings.lifetime = optional(value, humantime::parse_duration)?,
                ("start", value) => settings.start = optional(value, time)?,
                ("stop", value) => settings.stop = optional(value, time)?,
                ("schedule", value) => settings.schedule = optional(value, str::parse)?,
                ("durability", value) => settings.durability = value.parse().ok()?,
                ("id_window", value) => settings.id_window = humantime::parse_duration(value).ok()?,
                _ => return None,
            }
        }
        settings.max_size.is_none_or(|size| size >= SMALLEST).then_some(settings)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let refuse = |cause: fmt::Arguments<'_>| Err(Error::invalid(cause));
        if let Some(size) = self.max_size.filter(|size| *size < SMALLEST) {
            refuse(format_args!("max_size is {size} bytes, and must be at least {SMALLEST}"))
        } else if let Some(alarm) = self.alarms.iter().find(|alarm| !(1..=100).contains(*alarm)) {
            refuse(format_args!("an alarm is at {alarm}%, and must be from 1 to 100"))
        } else if !self.alarms.is_empty() && self.max_size.is_none() {
            refuse(format_args!("alarms are percentages of max_size, which is not set"))
        } else if self.lifetime == Some(Duration::ZERO) {
            refuse(format_args!("the lifetime is zero, so no record would be kept"))
        } else if self.start.zip(self.stop).is_some_and(|(start, stop)| start >= stop) {
            refuse(format_args!("start is not before stop, so the log would never be on duty"))
        } else if Self::from_text(&self.to_text()).as_ref() != Some(self) {
            refuse(format_args!("a time or a duration is too far away to be stored"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_on_duty(&self, now: SystemTime) -> bool {
        self.start.is_none_or(|start| now >= start)
            && self.stop.is_none_or(|stop| now < stop)
            && self.schedule.as_ref().is_none_or(|schedule| schedule.includes(now))
    }
}

impl Display for WhenFull {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Halt { "halt" } else { "wrap" })
    }
}

impl FromStr for WhenFull {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = [Self::Halt, Self::Wrap].into_iter().find(|known| known.to_string() == text);
        found.ok_or_else(|| Error::invalid("give halt or wrap"))
    }
}

impl Display for Durability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interval(interval) => humantime::format_duration(*interval).fmt(f),
            Self::OnRequest => f.write_str("on-request"),
            Self::Sync => f.write_str("sync"),
        }
    }
}

impl FromStr for Durability {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "on-request" => Ok(Self::OnRequest),
            "sync" => Ok(Self::Sync),
            _ => humantime::parse_duration(text)
                .map(Self::Interval)
                .map_err(|_| Error::invalid("give an interval such as 1s, or on-request, or sync")),
        }
    }
}
