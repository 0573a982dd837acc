//! The subcommands that look after durable subscriptions.

use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;

use fanfare::{Fields, Filter, Value};

use super::manage::Status;
use super::{Db, read, selection};
use crate::envelope;
use crate::exit::Failure;
use crate::notices::say;
use crate::table::print_rows;

#[derive(Debug, clap::Args)]
pub struct Named {
    /// The durable name
    pub name: String,
    #[command(flatten)]
    pub db: Db,
}

#[derive(Debug, clap::Args)]
pub struct DeadLetters {
    #[command(flatten)]
    of: Named,
    /// Only those with these record ids: 7, 7-20 or 7-
    #[arg(long, value_name = "IDS", value_parser = selection::ids)]
    ids: Option<RangeInclusive<u64>>,
    /// Give them to the subscription again
    #[arg(long)]
    resend: bool,
    /// Forget them; their records stay
    #[arg(long, conflicts_with = "resend")]
    discard: bool,
}

pub fn list(args: &Status) -> Result<(), Failure> {
    let row = |subscription: fanfare_log::Subscription| {
        Fields::from([
            ("name", Value::from(subscription.name)),
            ("pattern", subscription.pattern.to_string().into()),
            ("position", subscription.position.into()),
            ("unacknowledged", subscription.unacknowledged.into()),
            ("dead_letters", subscription.dead_letters.into()),
            ("lost", subscription.lost.into()),
            ("attempts", subscription.attempts.into()),
            (
                "filter",
                (subscription.filter != Filter::all()).then(|| subscription.filter.to_string()).into(),
            ),
        ])
    };
    print_rows(
        "subscriptions",
        &args.db.open()?.subscriptions()?.into_iter().map(row).collect::<Vec<_>>(),
        args.json,
    )
}

pub fn dead_letters(args: &DeadLetters) -> Result<(), Failure> {
    let (log, name, ids) = (args.of.db.open()?, &args.of.name, args.ids.clone().unwrap_or(0..=u64::MAX));
    if args.resend {
        return Ok(log
            .resend_dead_letters(name, ids)
            .map(|count| say(format_args!("sent {count} dead letters again")))?);
    } else if args.discard {
        return Ok(log
            .discard_dead_letters(name, ids)
            .map(|count| say(format_args!("discarded {count} dead letters")))?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for letter in log
        .dead_letters(name)?
        .filter(|letter| letter.as_ref().map_or(true, |letter| ids.contains(&letter.id)))
    {
        let letter = letter?;
        let mut extra =
            Fields::from([("attempts", Value::from(letter.attempts)), ("reason", letter.reason.into())]);
        match log.get(letter.id).ok().flatten() {
            Some(record) => read::print(&mut out, &record, Some(extra))?,
            None => {
                extra.insert("record_id", letter.id);
                envelope::print_fields(&mut out, &extra).map_err(Failure::output)?;
            }
        }
    }
    out.flush().map_err(Failure::output)
}
