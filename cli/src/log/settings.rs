//! The flags that change a log's settings. Those that are left out stay as they are.

use std::time::{Duration, SystemTime};

use fanfare_log::{Durability, Log, Schedule, WhenFull};

use super::times;
use crate::args::duration;
use crate::exit::Failure;

/// A value, or the word `none`.
#[derive(Debug, Clone)]
struct OrNone<T>(Option<T>);

fn or_none<T, E: ToString>(
    parse: fn(&str) -> Result<T, E>,
) -> impl Fn(&str) -> Result<OrNone<T>, String> + Clone {
    move |text| {
        (text != "none").then(|| parse(text)).transpose().map(OrNone).map_err(|error| error.to_string())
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

impl Settings {
    pub fn apply(&self, log: &Log) -> Result<(), Failure> {
        fn set<T: Clone>(setting: &mut Option<T>, flag: &Option<OrNone<T>>) {
            flag.iter().for_each(|OrNone(value)| setting.clone_from(value));
        }
        Ok(log.configure(|settings| {
            set(&mut settings.max_size, &self.max_size);
            set(&mut settings.lifetime, &self.lifetime);
            set(&mut settings.start, &self.start);
            set(&mut settings.stop, &self.stop);
            set(&mut settings.schedule, &self.schedule);
            self.alarms
                .iter()
                .for_each(|OrNone(alarms)| settings.alarms = alarms.clone().unwrap_or_default());
            settings.when_full = self.when_full.unwrap_or(settings.when_full);
            settings.durability =
                self.sync.then_some(Durability::Sync).or(self.durability).unwrap_or(settings.durability);
            settings.id_window = self.id_window.unwrap_or(settings.id_window);
        })?)
    }

    /// Opens or creates a log with these settings. A log that was created is not left behind if they are refused.
    pub fn open(
        &self,
        path: &std::path::Path,
        open: impl FnOnce(&std::path::Path) -> Result<Log, fanfare_log::Error>,
    ) -> Result<Log, Failure> {
        let (is_new, log) = (!path.exists(), open(path)?);
        match self.apply(&log) {
            Err(refusal) if is_new => log.destroy().map_err(Failure::from).and(Err(refusal)),
            applied => applied.map(|()| log),
        }
    }
}
