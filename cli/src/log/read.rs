//! `fanfare log query` and `fanfare log replay`: the two ways out.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use fanfare::{Fields, StructuredSupplier};
use fanfare_log::{ErrorKind, Record, Speed};

use super::selection::Selection;
use super::{Db, times};
use crate::args::Network;
use crate::envelope;
use crate::exit::Failure;
use crate::notices::warn;
use crate::progress::Progress;
use crate::session::Session;
use crate::signals::Stop;

#[derive(Debug, clap::Args)]
pub struct Query {
    #[command(flatten)]
    db: Db,
    /// Print only the fields of each event, and notes of loss as warnings
    #[arg(long)]
    fields: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
pub struct Replay {
    /// The subject to send them on
    subject: String,
    #[command(flatten)]
    db: Db,
    /// A multiple of the recorded pace, or full
    #[arg(long, default_value = "1", value_parser = speed, allow_negative_numbers = true)]
    speed: Speed,
    /// Wait for this many consumers before the first event
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    wait_for: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

fn speed(text: &str) -> Result<Speed, &'static str> {
    let times = text.trim_end_matches('x').parse().ok().filter(|times| *times > 0.0).map(Speed::Times);
    times
        .or((text == "full").then_some(Speed::Full))
        .ok_or("give a number above 0, such as 0.5 or 10, or full")
}

/// The keys that end the envelope of a record.
pub fn place(id: u64, time: SystemTime) -> Fields {
    [("record_id", id.into()), ("record_time", fanfare::Value::from(times::show(time)))].into()
}

/// Prints a record with `extra` keys, or only its fields.
pub fn print(out: &mut impl Write, record: &Record, extra: Option<Fields>) -> Result<(), Failure> {
    let unreadable = |error| Failure::failed(format_args!("record {}: {error}", record.id()));
    let event = record.event().to_structured().map_err(unreadable)?;
    match extra {
        Some(extra) => {
            let mut keys = place(record.id(), record.time());
            keys.extend(extra);
            envelope::print_event(out, record.event().meta(), &event, keys)
        }
        None => envelope::print_fields(out, event.fields()),
    }
    .map_err(Failure::output)
}

pub fn query(args: &Query) -> Result<(), Failure> {
    let mut records = args.selection.of(&args.db.open()?)?.records()?;
    let (mut out, mut progress, mut unread) =
        (BufWriter::with_capacity(1 << 16, io::stdout().lock()), Progress::new("searching", true), 0);
    let (stop, mut is_cut) = (Stop::on_signals()?, false);
    let mut go_on = |share| {
        progress.show(share);
        is_cut = stop.requested();
        !is_cut
    };
    while let Some(next) = records.next_with(&mut go_on) {
        match next.map(|record| (record.gap().filter(|_| args.fields), record)) {
            Ok((Some(gap), _)) => warn(gap),
            Ok((None, record)) => print(&mut out, &record, (!args.fields).then(Fields::new))?,
            Err(error) if error.kind() == ErrorKind::Damaged => {
                warn(error);
                unread += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    out.flush().map_err(Failure::output)?;
    if is_cut {
        Err(Failure::failed("stopped before the end"))
    } else if unread == 0 {
        Ok(())
    } else {
        Err(Failure::failed(format_args!("the log is damaged in {unread} places, and the rest was printed")))
    }
}

pub fn replay(args: &Replay, network: &Network) -> Result<ExitCode, Failure> {
    let records = args.selection.of(&args.db.open()?)?.records()?;
    let session = Session::open(network)?;
    let mut supplier: StructuredSupplier = session.node.supplier(&args.subject).open()?;
    session.node.settle();
    crate::publish::wait_for(&mut supplier, args.wait_for.unwrap_or(0), &session.stop)?;
    let mut progress = Progress::new("replaying", false);
    let sent = records.replay_with(
        &mut supplier,
        args.speed,
        |gap| warn(gap),
        |share| {
            progress.show(share);
            !session.stop.requested()
        },
    );
    drop(progress);
    let closed = supplier.close().map_err(Failure::incomplete);
    Ok(session.end(sent.map_err(Failure::from).and(closed).map(drop), None::<()>))
}
