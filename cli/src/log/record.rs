//! `fanfare log record`: runs a recorder until a signal.

use std::process::ExitCode;
use std::time::Instant;

use fanfare_log::{Log, State};

use super::Db;
use super::manage::describe;
use super::settings::Settings;
use crate::args::{Filters, Network};
use crate::exit::Failure;
use crate::notices::{say, warn};
use crate::session::Session;
use crate::signals::GLANCE;

#[derive(Debug, clap::Args)]
pub struct Record {
    /// The subjects to record, such as 'orders.#'
    #[arg(required = true, value_name = "PATTERN")]
    patterns: Vec<String>,
    #[command(flatten)]
    db: Db,
    #[command(flatten)]
    filters: Filters,
    /// End standard error with the log's status as one JSON line
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn record(args: &Record, network: &Network) -> Result<ExitCode, Failure> {
    let filter = args.filters.parse()?;
    args.patterns.iter().try_for_each(|pattern| fanfare::Pattern::parse(pattern).map(drop))?;
    let session = Session::open(network)?;
    // A second recorder must not change the settings of the first.
    if Log::open(&args.db.db).and_then(|log| log.status()).is_ok_and(|status| status.has_recorder) {
        return Err(Failure::failed(format_args!(
            "{}: the log has a running recorder",
            args.db.db.display()
        )));
    }
    let log = args.settings.open(&args.db.db, |path| Log::open_or_create(path))?;
    let (before, first) = (log.status()?, log.record(&session.node, &args.patterns[0]).filter(filter));
    let recorder =
        args.patterns[1..].iter().fold(first, |builder, pattern| builder.pattern(pattern)).start()?;
    say(format_args!("listening to {}, and recording in {}", args.patterns.join(" "), log.path().display()));
    let mut state = State::Ready;
    while !session.stop.requested() && !recorder.is_finished() {
        match log.status() {
            Ok(status) if std::mem::replace(&mut state, status.state) == state => {}
            Ok(_) if state == State::Ready => say("the log takes records again"),
            Ok(status) => {
                warn(status.failure.unwrap_or_else(|| format!("the log is {state}, and takes no records")))
            }
            Err(_) => {}
        }
        session.stop.sleep_until(Instant::now() + 2 * GLANCE);
    }
    let (stopped, status) = (recorder.stop(), log.status());
    let outcome = stopped.and(status.clone()).map_err(Failure::from).and_then(|status| {
        match status.lost.saturating_sub(before.lost) {
            0 => Ok(()),
            lost => Err(Failure::incomplete(format_args!(
                "{lost} events were not recorded; the log has counted them"
            ))),
        }
    });
    drop(log);
    Ok(session.end(outcome, status.ok().filter(|_| args.stats).map(|status| describe(&status))))
}
