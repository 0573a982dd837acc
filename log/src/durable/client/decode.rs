//! Turns the batch that a recorder has sent into events and gaps.

use std::time::{Instant, SystemTime};

use fanfare::__support::printable;
use fanfare::raw::Layout;
use fanfare::{Pattern, RawEvent};

use crate::block::{BlockReader, Entry};
use crate::durable::protocol::{Batch, Item};
use crate::record::Gap;
use crate::subjects::first_wanted;
use crate::time::from_unix_nanos;

/// What one item of a batch turned out to be.
#[derive(Debug)]
pub(super) enum Content {
    Event(RawEvent),
    Gap(Gap),
    /// A record that this version cannot read, for this reason.
    Unreadable(String),
}

/// One attempt at one record or gap, which has been fetched from the recorder.
#[derive(Debug)]
pub(super) struct Fetched {
    pub id: u64,
    pub attempt: u32,
    /// When the record was logged.
    pub time: SystemTime,
    /// When the event's lifetime ends, if it has one.
    pub expires: Option<Instant>,
    pub content: Content,
}

impl Fetched {
    /// The bytes of the event's payload, and of its subjects if it has several.
    pub fn payload_bytes(&self) -> usize {
        match &self.content {
            Content::Event(event) => event.payload().len() + event.parts().subjects.len(),
            Content::Gap(_) | Content::Unreadable(_) => 0,
        }
    }
}

/// Decodes the items of `batch`, which must have all the parts of its block, unlocked. `pattern` is the
/// subscription's.
pub(super) fn decode_batch(batch: &Batch, pattern: &Pattern) -> Vec<Fetched> {
    let layouts: Vec<_> = batch
        .schemas
        .iter()
        .map(|bytes| Layout::from_bytes(bytes).map_err(|error| error.to_string()))
        .collect();
    let mut entries = BlockReader::new(&batch.block).flatten();
    let mut fetched = Vec::with_capacity(batch.items.len());
    for item in &batch.items {
        let content = match &item.gap {
            Some((count, text)) => Content::Gap(Gap::new(*count, printable(text))),
            None => match decode_event(item, entries.next(), &layouts, pattern) {
                Ok(event) => Content::Event(event),
                Err(reason) => Content::Unreadable(reason),
            },
        };
        fetched.push(Fetched {
            id: item.id,
            attempt: item.attempt,
            time: from_unix_nanos(item.time),
            expires: item.lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime)),
            content,
        });
    }
    fetched
}

/// The event of `item`, whose record in the block is `entry`, or the reason why it cannot be read.
fn decode_event(
    item: &Item,
    entry: Option<Entry<'_>>,
    layouts: &[Result<Layout, String>],
    pattern: &Pattern,
) -> Result<RawEvent, String> {
    let entry = entry.ok_or("it is missing from its batch")?;
    let layout = layouts.get(entry.schema_id as usize).ok_or("its schema is missing")?;
    let mut parts = entry.parts(layout.as_ref()?, from_unix_nanos(item.time));
    if !parts.subjects.is_empty() {
        let own = first_wanted(&parts, |subject| pattern.matches(subject));
        parts.subject = own.ok_or("none of its subjects matches the pattern")?;
    }
    parts.is_redelivered = item.attempt > 1;
    parts.to_event().map_err(|error| error.to_string())
}
