//! The subcommands that look after a log.

use std::io::{self, Write};
use std::path::PathBuf;

use fanfare::{Fields, Value};
use fanfare_log::Log;

use super::selection::Selection;
use super::settings::Settings;
use super::{Db, times};
use crate::args::Network;
use crate::envelope;
use crate::exit::Failure;
use crate::notices::say;
use crate::progress::Progress;
use crate::session::Session;
use crate::signals::Stop;
use crate::table::{cell, print_rows};

#[derive(Debug, clap::Args)]
pub struct Status {
    #[command(flatten)]
    pub db: Db,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub struct Configure {
    #[command(flatten)]
    pub db: Db,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Debug, clap::Args)]
pub struct Delete {
    #[command(flatten)]
    db: Db,
    /// Delete every record; without it, some flag must choose which
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// The folder to look in
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn describe(status: &fanfare_log::Status) -> Fields {
    let entries: [(&str, Value); 15] = [
        ("state", status.state.to_string().into()),
        ("full", status.is_full.into()),
        ("off_duty", status.is_off_duty.into()),
        ("locked", status.is_locked.into()),
        ("failure", status.failure.clone().into()),
        ("recorder", status.has_recorder.into()),
        ("size", status.size.into()),
        ("records", status.records.into()),
        ("next_id", status.ids.end.into()),
        ("oldest", status.oldest.map(times::show).into()),
        ("newest", status.newest.map(times::show).into()),
        ("lost", status.lost.into()),
        ("skipped", status.skipped.into()),
        ("repeats", status.repeats.into()),
        ("settings", status.settings.entries().into_iter().collect::<Fields>().into()),
    ];
    entries.into()
}

pub fn status(args: &Status) -> Result<(), Failure> {
    let (status, mut out) = (describe(&args.db.open()?.status()?), io::stdout().lock());
    if args.json {
        return envelope::print_fields(&mut out, &status).map_err(Failure::output);
    }
    let settings = status.get("settings").and_then(Value::as_map).into_iter().flatten();
    let mut lines = status.iter().filter(|(name, _)| *name != "settings").chain(settings);
    lines.try_for_each(|(name, value)| writeln!(out, "{name:<11}{}", cell(value))).map_err(Failure::output)
}

pub fn list(args: &List) -> Result<(), Failure> {
    let row = |path: PathBuf| {
        let status = Log::open(&path).and_then(|log| log.status());
        let state = status.as_ref().map_or_else(ToString::to_string, |status| status.state.to_string());
        let status = status.ok();
        Fields::from([
            ("file", Value::from(path.display().to_string())),
            ("records", status.as_ref().map(|status| status.records).into()),
            ("size", status.as_ref().map(|status| status.size).into()),
            ("recorder", status.map(|status| status.has_recorder).into()),
            ("state", state.into()),
        ])
    };
    print_rows("logs", &Log::list(&args.folder)?.into_iter().map(row).collect::<Vec<_>>(), args.json)
}

pub fn delete(args: &Delete) -> Result<(), Failure> {
    if args.selection.is_everything()? != args.all {
        return Err(Failure::invalid("give either --all, or flags that choose the records to delete"));
    }
    let (query, stop, mut progress) =
        (args.selection.of(&args.db.open()?)?, Stop::on_signals()?, Progress::new("deleting", false));
    let deleted = query.delete_with(|share| {
        progress.show(share);
        !stop.requested()
    })?;
    drop(progress);
    say(format_args!("deleted {deleted} records"));
    if stop.requested() { Err(Failure::failed("stopped before the end")) } else { Ok(()) }
}

/// Has the log's events published by its recorder, or else by a node of this command.
fn publishing(
    log: Log,
    network: &Network,
    work: impl FnOnce(Log) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let session = (!log.status()?.has_recorder).then(|| Session::open_quiet(network)).transpose()?;
    session.iter().try_for_each(|session| log.publish_events(&session.node))?;
    work(log)
}

pub fn change(
    db: &Db,
    network: &Network,
    change: impl FnOnce(&Log) -> Result<(), Failure>,
) -> Result<(), Failure> {
    publishing(db.open()?, network, |log| change(&log))
}

pub fn create(args: &Configure, network: &Network) -> Result<(), Failure> {
    publishing(args.settings.open(&args.db.db, |path| Log::create(path))?, network, |_| Ok(()))
}

pub fn destroy(db: &Db, network: &Network) -> Result<(), Failure> {
    publishing(db.open()?, network, |log| Ok(log.destroy()?))
}
