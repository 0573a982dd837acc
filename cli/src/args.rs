//! The flags and kinds of value that several modules read.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use fanfare::{Fields, Filter, NodeBuilder};

use crate::exit::Failure;
use crate::input::Objects;

/// Keeps every deadline well inside what an `Instant` can hold.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// One event in about 12 days. It keeps the time between two events well inside a `Duration`.
const SLOWEST_RATE: f64 = 1e-6;

/// The flags that every subcommand takes.
#[derive(Debug, Args)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// The interface, by name, address or subnet; overrides FANFARE_INTERFACE [default: loopback]
    #[arg(long, global = true)]
    pub interface: Option<String>,
    /// The domain, which separates deployments; overrides FANFARE_DOMAIN [default: default]
    #[arg(long, global = true)]
    pub domain: Option<String>,
    /// Use no multicast, and find the other nodes through this host; repeatable; overrides FANFARE_PEERS
    #[arg(long = "peer", global = true, value_name = "ADDRESS")]
    pub peers: Vec<String>,
    /// A file of keys, as `keygen` prints them; overrides FANFARE_KEY_FILE [default: no encryption]
    #[arg(long, global = true, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// A TOML file of settings; overrides FANFARE_CONFIG
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Network {
    /// Flags win over the environment, which wins over the config file.
    pub fn apply(&self, builder: NodeBuilder) -> NodeBuilder {
        let builder = self.interface.iter().fold(builder.env(), NodeBuilder::interface);
        let builder = self.domain.iter().fold(builder, NodeBuilder::domain);
        let builder = self.peers.iter().fold(builder, NodeBuilder::peer);
        let builder = self.key_file.iter().fold(builder, NodeBuilder::key_file);
        self.config.iter().fold(builder, NodeBuilder::config)
    }
}

#[derive(Debug, Args)]
pub struct Pub {
    /// The subject to publish on, such as market.nyse
    pub subject: String,
    #[command(flatten)]
    pub input: crate::events::Input,
    /// Wait for this many consumers before the first event
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub wait_for: Option<usize>,
    /// Send at most this many events a second [default: as fast as the consumers take them]
    #[arg(long, value_name = "EVENTS_PER_S", value_parser = rate, allow_negative_numbers = true)]
    pub rate: Option<f64>,
    /// Keep the last N events for consumers that ask for history
    #[arg(long, value_name = "N", value_parser = kept, allow_negative_numbers = true)]
    pub history: Option<NonZeroU64>,
    /// Keep the last event for each value of this field as history; it is also the key
    #[arg(long, value_name = "FIELD", value_parser = field, conflicts_with_all = ["history", "key"])]
    pub last_values: Option<String>,
    /// Give the events with one value of this field to the same member of a group
    #[arg(long, value_name = "FIELD", value_parser = field)]
    pub key: Option<String>,
    /// Stay for this long after the input has ended, to serve history
    #[arg(long, value_name = "D", value_parser = duration)]
    pub linger: Option<Duration>,
    /// Succeed only once a recorder has synced every event
    #[arg(long)]
    pub persistent: bool,
    /// How many recorders must have done so
    #[arg(long, value_name = "N", default_value = "1", value_parser = count, requires = "persistent", allow_negative_numbers = true)]
    pub recorders: NonZeroU64,
    /// How long to wait for them
    #[arg(long, value_name = "D", default_value = "10s", value_parser = duration, requires = "persistent")]
    pub sync_timeout: Duration,
    /// End standard error with one JSON line of counters
    #[arg(long)]
    pub stats: bool,
}

#[derive(Debug, Args)]
pub struct Sub {
    /// The subjects to watch: * is one level and # is any number, as in 'market.*' or '#'
    pub pattern: String,
    /// Print only the fields of each event
    #[arg(long)]
    pub fields: bool,
    /// Stop after this many events
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub count: Option<NonZeroU64>,
    /// Stop after this long in all, such as 250ms or 2s
    #[arg(long, value_name = "D", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// End standard error with one JSON line of counters
    #[arg(long)]
    pub stats: bool,
    /// Print only the values at these paths, such as place,geometry.coordinates[2]
    #[arg(long, value_name = "PATH,…", value_delimiter = ',')]
    pub select: Vec<String>,
    /// Answer each request with these fields
    #[arg(long, value_name = "JSON", value_parser = object)]
    pub reply: Option<fanfare::Fields>,
    #[command(flatten)]
    pub delivery: Delivery,
}

/// Which events `sub` keeps, and in what order.
#[derive(Debug, Args)]
#[command(next_help_heading = "Delivery")]
pub struct Delivery {
    #[command(flatten)]
    pub filters: Filters,
    /// The most events to queue [default: 65536]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub capacity: Option<NonZeroU64>,
    /// What a full queue drops: never, oldest, newest, lowest-priority or earliest-deadline
    #[arg(long, value_name = "POLICY", default_value_t)]
    pub discard: fanfare::Discard,
    /// The order of queued events: fifo, priority or deadline
    #[arg(long, default_value_t)]
    pub order: fanfare::Order,
    /// Keep only the newest queued event for each value of this field
    #[arg(long, value_name = "FIELD")]
    pub conflate: Option<String>,
    /// Never hold a supplier back
    #[arg(long)]
    pub passive: bool,
    /// Start with what the suppliers have kept
    #[arg(long)]
    pub history: bool,
    /// Share the events with the other consumers that name this group
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Read from a log, which keeps the position under this name; consumers of one name share its events
    #[arg(long, value_name = "NAME", conflicts_with_all = ["capacity", "discard", "order", "conflate", "passive", "history", "group", "reply"])]
    pub durable: Option<String>,
    /// Which log, by its file's name without the extension [default: the one that records the pattern]
    #[arg(long, value_name = "NAME", requires = "durable")]
    pub log: Option<String>,
}

#[derive(Debug, Args)]
pub struct Filters {
    /// Keep events that match this SQL selector, such as "price > 100"
    #[arg(long, value_name = "F", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Keep events that match this Extended TCL constraint, such as '$price > 100'
    #[arg(long, value_name = "F", allow_hyphen_values = true)]
    etcl: Option<String>,
}

impl Filters {
    /// What both flags match.
    pub fn parse(&self) -> Result<Filter, Failure> {
        let sql = Filter::sql(self.filter.as_deref().unwrap_or_default());
        let etcl = Filter::etcl(self.etcl.as_deref().unwrap_or_default());
        let refuse = |flag| move |error| Failure::invalid(format_args!("{flag}: {error}"));
        Ok(sql.map_err(refuse("--filter"))?.and(etcl.map_err(refuse("--etcl"))?))
    }
}

pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| (SLOWEST_RATE..=f64::MAX).contains(rate));
    rate.ok_or_else(|| {
        format!("give a number of events a second, at least {SLOWEST_RATE}, such as 100 or 0.5")
    })
}

fn count(text: &str) -> Result<NonZeroU64, &'static str> {
    text.parse().map_err(|_| "give a whole number of at least 1, or leave the flag out for no limit")
}

fn kept(text: &str) -> Result<NonZeroU64, &'static str> {
    text.parse().map_err(|_| "give a whole number of at least 1, or leave the flag out to keep nothing")
}

fn field(text: &str) -> Result<String, String> {
    fanfare::Fields::default().select(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

/// Reads one JSON object from a flag.
pub fn object(text: &str) -> Result<Fields, String> {
    let objects: Vec<_> =
        Objects::new(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let [object] = objects.try_into().map_err(|_| r#"give one JSON object, such as '{"symbol":"ACME"}'"#)?;
    Ok(object.fields)
}

/// Reads a duration as every flag and the envelope's `ttl` spell it.
pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration.is_zero() || duration > LONGEST => {
            Err("give a duration above zero and under 100 years, such as 250ms or 2s".to_owned())
        }
        Ok(duration) => Ok(duration),
        Err(_) => Err("give a duration with its unit, such as 250ms, 2s or 1h30m".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::commands::{Cli, Command};

    fn parse(line: &str) -> Result<Cli, clap::Error> {
        Cli::try_parse_from(line.split(' '))
    }

    #[test]
    fn network_flags_go_before_or_after_the_subcommand() {
        let cli = parse("fanfare --domain prod sub # --interface lo --timeout 250ms --count 3").unwrap();
        assert_eq!(cli.network.domain.as_deref(), Some("prod"));
        assert_eq!(cli.network.interface.as_deref(), Some("lo"));
        let Command::Sub(sub) = cli.command else { panic!("the subcommand is sub") };
        assert_eq!((sub.timeout, sub.count), (Some(Duration::from_millis(250)), NonZeroU64::new(3)));
    }

    #[test]
    fn a_dash_or_no_file_means_standard_input() {
        for (line, file) in
            [("fanfare pub x", None), ("fanfare pub x -", None), ("fanfare pub x a", Some("a"))]
        {
            let Command::Pub(args) = parse(line).unwrap().command else { panic!("the subcommand is pub") };
            assert_eq!(args.input.file(), file.map(std::path::Path::new));
        }
    }

    #[test]
    fn bad_values_are_bad_usage_and_the_message_says_what_to_give() {
        let rates = ["0", "-1", "NaN", "inf", "1e-300", "fast"].map(|rate| format!("pub x --rate {rate}"));
        let timeouts = ["5", "0s", "soon", "9999999y"].map(|timeout| format!("sub x --timeout {timeout}"));
        let counts = ["0", "-1", "1.5"].map(|count| format!("sub x --count {count}"));
        for line in rates.iter().chain(&timeouts).chain(&counts) {
            let error = parse(&format!("fanfare {line}")).unwrap_err();
            assert_eq!(error.exit_code(), 2, "{line}");
            assert!(error.to_string().contains(": give a"), "{line}: {error}");
        }
    }
}
