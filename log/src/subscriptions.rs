//! Looks after a log's durable subscriptions and their dead letters.

use std::ops::RangeBounds;
use std::time::SystemTime;

use fanfare::{Filter, Pattern};

use crate::query::id_range;
use crate::store::Pending;
use crate::{Error, Log};

/// So many dead letters are read at once.
const PAGE: u32 = 1024;

/// The stored side of a durable name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subscription {
    /// The name that its consumers share.
    pub name: String,
    /// Its subjects.
    pub pattern: Pattern,
    /// Its filter.
    pub filter: Filter,
    /// How often a record is handed over before it is a dead letter.
    pub attempts: u32,
    /// The id of the first record that is not acknowledged.
    pub position: u64,
    /// How many records have been handed over, or sent again, and are not acknowledged.
    pub unacknowledged: u64,
    /// How many dead letters it has.
    pub dead_letters: u64,
    /// How many records were removed before it had read them, or while they were dead letters.
    pub lost: u64,
}

/// A record that a subscription has given up on. [`Log::get`] has the event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The record's id.
    pub id: u64,
    /// When it was given up on.
    pub time: SystemTime,
    /// How often it was handed over.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub reason: String,
}

impl Log {
    /// Its durable subscriptions, by name.
    pub fn subscriptions(&self) -> Result<Vec<Subscription>, Error> {
        self.store().read(|db| db.queue_names()?.iter().map(|name| db.subscription(name)).collect())
    }

    /// Deletes a subscription's position and dead letters. Its consumers end with an error.
    pub fn unsubscribe(&self, name: &str) -> Result<(), Error> {
        self.manage(|writing| writing.db.remove_queue(name))
    }

    /// A subscription's dead letters, oldest record first. They are read as they are needed.
    pub fn dead_letters(
        &self,
        name: &str,
    ) -> Result<impl Iterator<Item = Result<DeadLetter, Error>> + use<>, Error> {
        self.store().read(|db| db.queue(name))?;
        let (log, name, mut from) = (self.clone(), name.to_owned(), Some(0));
        let pages = std::iter::from_fn(move || {
            let ids = id_range(from.take()?..);
            Some(
                match log.store().read(|db| db.queue(&name).and_then(|_| db.dead_letters(&name, ids, PAGE))) {
                    Ok(page) => {
                        from = page.last().map(|last| last.id + 1);
                        page.into_iter().map(Ok).collect()
                    }
                    Err(error) => vec![Err(error)],
                },
            )
        });
        Ok(pages.flatten())
    }

    /// Gives the dead letters with these ids to their subscription again, with all their attempts. Returns how many.
    pub fn resend_dead_letters(&self, name: &str, ids: impl RangeBounds<u64>) -> Result<u64, Error> {
        self.manage(|writing| {
            let (mut queue, ids) =
                (writing.db.queue(name)?, writing.db.remove_dead_letters(name, id_range(ids))?);
            queue.pending.extend(ids.iter().map(|id| (*id, Pending { span: 0, attempts: 0, holder: 0 })));
            writing.db.save_queue(&queue).map(|()| ids.len() as u64)
        })
    }

    /// Forgets the dead letters with these ids, whose records stay. Returns how many.
    pub fn discard_dead_letters(&self, name: &str, ids: impl RangeBounds<u64>) -> Result<u64, Error> {
        self.manage(|writing| {
            writing.db.queue(name)?;
            Ok(writing.db.remove_dead_letters(name, id_range(ids))?.len() as u64)
        })
    }
}
