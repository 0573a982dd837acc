//! The flags that change a log's settings. A setting whose flag is left out stays as it is.

use std::path::Path;
use std::time::{Duration, SystemTime};

use fanfare_log::{Durability, Log, Schedule, WhenFull};

use super::times;
use crate::args::duration;
use crate::exit::Failure;

/// The value of a flag that also takes the word `none`, which clears the setting.
#[derive(Debug, Clone)]
struct OrNone<T>(Option<T>);

/// Extends a parser to accept the word `none`.
fn or_none<T, E: ToString>(
    parse: fn(&str) -> Result<T, E>,
) -> impl Fn(&str) -> Result<OrNone<T>, String> + Clone {
    move |text| {
        if text == "none" {
            return Ok(OrNone(None));
        }
        let value = parse(text).map_err(|error| error.to_string())?;
        Ok(OrNone(Some(value)))
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.as_u64())
        .map_err(|_| "give a size such as 500MiB or 2GB")
}

fn percentages(text: &str) -> Result<Vec<u8>, &'static str> {
    text.split(',')
        .map(|percent| percent.trim_end_matches('%').parse().map_err(|_| "give percentages, such as 80,95"))
        .collect()
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Settings, which the log keeps")]
pub struct Settings {
    /// The most that the log takes, such as 500MiB [at first: none]
    #[arg(long, value_name = "S", value_parser = or_none(size))]
    max_size: Option<OrNone<u64>>,
    /// At that size, refuse new records or remove the oldest [at first: halt]
    #[arg(long, value_name = "halt|wrap")]
    when_full: Option<WhenFull>,
    /// Publish an alarm at these percentages of that size [at first: none]
    #[arg(long, value_name = "PERCENT,…", value_parser = or_none(percentages))]
    alarms: Option<OrNone<Vec<u8>>>,
    /// Remove each record this long after it was logged [at first: none]
    #[arg(long, value_name = "D", value_parser = or_none(duration))]
    lifetime: Option<OrNone<Duration>>,
    /// Be off duty before this time, or for this long [at first: none]
    #[arg(long, value_name = "T", value_parser = or_none(times::future))]
    start: Option<OrNone<SystemTime>>,
    /// Be off duty from this time, or after this long [at first: none]
    #[arg(long, value_name = "T", value_parser = or_none(times::future))]
    stop: Option<OrNone<SystemTime>>,
    /// Be on duty only in these hours, such as 'Mon-Fri 09:00-17:30 Europe/Paris' [at first: none]
    #[arg(long, value_name = "HOURS", value_parser = or_none(str::parse::<Schedule>))]
    schedule: Option<OrNone<Schedule>>,
    /// When to sync to disk: at an interval, on-request, or sync for every write [at first: 1s]
    #[arg(long, value_name = "LEVEL")]
    durability: Option<Durability>,
    /// The same as --durability sync
    #[arg(long, conflicts_with = "durability")]
    sync: bool,
    /// Drop an event that has the id of one within this long before it [at first: 10m]
    #[arg(long, value_name = "D", value_parser = duration)]
    id_window: Option<Duration>,
}

/// Changes an optional setting if its flag is given.
fn set_if_given<T: Clone>(setting: &mut Option<T>, flag: &Option<OrNone<T>>) {
    if let Some(OrNone(value)) = flag {
        setting.clone_from(value);
    }
}

impl Settings {
    /// Changes the settings of `log` whose flags are given.
    pub fn apply(&self, log: &Log) -> Result<(), Failure> {
        log.configure(|settings| {
            set_if_given(&mut settings.max_size, &self.max_size);
            set_if_given(&mut settings.lifetime, &self.lifetime);
            set_if_given(&mut settings.start, &self.start);
            set_if_given(&mut settings.stop, &self.stop);
            set_if_given(&mut settings.schedule, &self.schedule);
            if let Some(OrNone(alarms)) = &self.alarms {
                settings.alarms = alarms.clone().unwrap_or_default();
            }
            if let Some(when_full) = self.when_full {
                settings.when_full = when_full;
            }
            if self.sync {
                settings.durability = Durability::Sync;
            } else if let Some(durability) = self.durability {
                settings.durability = durability;
            }
            if let Some(id_window) = self.id_window {
                settings.id_window = id_window;
            }
        })?;
        Ok(())
    }

    /// Opens or creates a log with `open`, and applies these settings. If the settings are refused, a log
    /// that has just been created is deleted again.
    pub fn open(
        &self,
        path: &Path,
        open: impl FnOnce(&Path) -> Result<Log, fanfare_log::Error>,
    ) -> Result<Log, Failure> {
        let is_new = !path.exists();
        let log = open(path)?;
        if let Err(refusal) = self.apply(&log) {
            if is_new {
                log.destroy()?;
            }
            return Err(refusal);
        }
        Ok(log)
    }
}
