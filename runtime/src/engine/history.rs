//! What a supplier keeps for consumers that join later.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::record::{self, Header};
use fanfare_multicast::wire::{Put, Reader};
use fanfare_multicast::{Sequence, WallTime};

use crate::limits;

/// What an entry costs beside its bytes.
const BOOKKEEPING: usize = 128;
/// An entry is a record whose payload is the event's sequence and time, and then the event's own record.
const PREFIX: usize = 16;

/// Which events are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    Last(usize),
    LastOfEachKey,
}

#[derive(Debug)]
struct Entry {
    /// A consumer whose live events start here or later does not get this one live.
    before: Sequence,
    sequence: Sequence,
    key: Option<Arc<[u8]>>,
    record: Arc<[u8]>,
}

impl Entry {
    fn cost(&self) -> usize {
        BOOKKEEPING + self.record.len() + self.key.as_ref().map_or(0, |key| key.len())
    }
}

/// An event, as the supplier hands it over.
#[derive(Debug)]
pub(super) struct Kept<'a> {
    pub record: &'a [u8],
    pub key: Option<&'a [u8]>,
    pub is_removal: bool,
    /// `None` if it is withheld.
    pub sequence: Option<Sequence>,
    pub before: Sequence,
    pub time: WallTime,
}

#[derive(Debug)]
pub(crate) struct History {
    keep: Keep,
    /// By ticket, which is the order in which they were sent.
    entries: BTreeMap<u64, Entry>,
    tickets: HashMap<Arc<[u8]>, u64>,
    next_ticket: u64,
    bytes: usize,
    scratch: Vec<u8>,
    /// How many the limit in bytes has pushed out.
    pub evicted: u64,
}

impl History {
    pub fn new(keep: Keep) -> Self {
        Self {
            keep,
            entries: BTreeMap::new(),
            tickets: HashMap::new(),
            next_ticket: 0,
            bytes: 0,
            scratch: Vec::new(),
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn forget_before(&mut self, sequence: Sequence) {
        while let Some((&oldest, _)) =
            self.entries.first_key_value().filter(|(_, entry)| entry.sequence < sequence)
        {
            self.remove(oldest);
        }
    }

    pub(super) fn add(&mut self, event: &Kept<'_>) {
        let key = match (self.keep, event.key) {
            (Keep::Last(_), _) => None,
            (Keep::LastOfEachKey, None) => return,
            (Keep::LastOfEachKey, Some(key)) => {
                let old = self.tickets.get(key).copied().and_then(|ticket| self.remove(ticket));
                if event.is_removal {
                    return;
                }
                Some(old.unwrap_or_else(|| key.into()))
            }
        };
        let header = Header { len: (PREFIX + event.record.len()) as u32, ..Header::default() };
        self.scratch
            .put(&header.to_bytes())
            .u64(event.sequence.map_or(0, |sequence| sequence.0))
            .u64(event.time.0)
            .put(event.record);
        let entry = Entry {
            before: event.before,
            sequence: event.sequence.unwrap_or(Sequence(0)),
            key,
            record: self.scratch[..].into(),
        };
        self.scratch.clear();
        self.scratch.shrink_to(4096);
        self.next_ticket += 1;
        self.bytes += entry.cost();
        self.tickets.extend(entry.key.clone().map(|key| (key, self.next_ticket)));
        self.entries.insert(self.next_ticket, entry);
        while let Some(&oldest) = self.entries.keys().next() {
            let too_many = matches!(self.keep, Keep::Last(most) if self.entries.len() > most);
            if !too_many && self.bytes <= limits::HISTORY_BYTES {
                break;
            }
            self.evicted += u64::from(!too_many);
            self.remove(oldest);
        }
    }

    /// Returns the entry's key.
    fn remove(&mut self, ticket: u64) -> Option<Arc<[u8]>> {
        let entry = self.entries.remove(&ticket)?;
        self.bytes -= entry.cost();
        entry.key.inspect(|key| _ = self.tickets.remove(key))
    }

    /// The entries that a consumer lacks if its live events begin at `start`, oldest first.
    pub(super) fn before(&self, start: Sequence) -> Vec<Arc<[u8]>> {
        self.entries
            .values()
            .take_while(|entry| entry.before <= start)
            .map(|entry| Arc::clone(&entry.record))
            .collect()
    }
}

/// The events in a chunk of entries, each as a chunk of its own.
pub(super) fn unpack(mut entries: Chunk) -> impl Iterator<Item = Chunk> {
    (0..entries.count).map_while(move |_| {
        let (record, rest) = record::split(&entries.bytes)?;
        let (mut prefix, len) = (Reader::new(record.payload), entries.bytes.len() - rest.len());
        let (sequence, sent) = (Sequence(prefix.count().ok()?), WallTime(prefix.u64().ok()?));
        let bytes = entries.bytes.slice(record.header.payload_offset() + PREFIX..len);
        entries.bytes.advance(len);
        Some(Chunk {
            bytes,
            sequence,
            sent,
            count: 1,
            footprint: entries.footprint / entries.count as usize,
            ..entries
        })
    })
}
