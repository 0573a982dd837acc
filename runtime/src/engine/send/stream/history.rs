//! The events that a supplier keeps for consumers that join later.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fanfare_multicast::{Sequence, WallTime};

use crate::base::limits;
use crate::engine::message::history::{NO_SEQUENCE, wrap};

/// About the memory that an entry takes beside its record and its key.
const ENTRY_OVERHEAD: usize = 128;
/// The scratch buffer shrinks to this after a large event.
const MAX_SCRATCH_BYTES: usize = 4096;

/// Which events are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    /// This many of the latest events.
    Last(usize),
    /// The latest event of each key.
    LastOfEachKey,
}

/// An event that is to be kept.
#[derive(Debug)]
pub(super) struct KeptEvent<'a> {
    pub record: &'a [u8],
    pub key: Option<&'a [u8]>,
    /// Whether the event says that its key is gone.
    pub is_removal: bool,
    /// `None` if the event was not sent, because no consumer wanted it.
    pub sequence: Option<Sequence>,
    /// A consumer whose live events start at this sequence or later does not get the event live.
    pub history_from: Sequence,
    pub time: WallTime,
}

/// Numbers the entries in the order in which they were added. Sequences cannot, because unsent events have
/// none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct EntryNumber(u64);

#[derive(Debug)]
struct Entry {
    history_from: Sequence,
    sequence: Sequence,
    key: Option<Arc<[u8]>>,
    /// The event as a record of a history transfer, so that a transfer shares it and need not copy the
    /// history.
    record: Arc<[u8]>,
}

impl Entry {
    fn size(&self) -> usize {
        ENTRY_OVERHEAD + self.record.len() + self.key.as_ref().map_or(0, |key| key.len())
    }
}

#[derive(Debug)]
pub(super) struct History {
    keep: Keep,
    entries: BTreeMap<EntryNumber, Entry>,
    /// The entry of each key. It is empty unless the last event of each key is kept.
    by_key: HashMap<Arc<[u8]>, EntryNumber>,
    last_number: EntryNumber,
    /// The memory of all entries.
    size: usize,
    scratch: Vec<u8>,
    /// How many entries the limit on memory has pushed out.
    evicted: u64,
}

impl History {
    pub fn new(keep: Keep) -> Self {
        Self {
            keep,
            entries: BTreeMap::new(),
            by_key: HashMap::new(),
            last_number: EntryNumber::default(),
            size: 0,
            scratch: Vec::new(),
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    pub fn add(&mut self, event: &KeptEvent<'_>) {
        match (self.keep, event.key) {
            (Keep::Last(_), _) => self.insert(event, None),
            (Keep::LastOfEachKey, None) => {}
            (Keep::LastOfEachKey, Some(key)) => {
                let earlier = self.by_key.get(key).copied().and_then(|number| self.remove(number));
                if !event.is_removal {
                    // The earlier entry's copy of the key is used again, which saves an allocation.
                    let key = earlier.and_then(|entry| entry.key).unwrap_or_else(|| key.into());
                    self.insert(event, Some(key));
                }
            }
        }
    }

    fn insert(&mut self, event: &KeptEvent<'_>, key: Option<Arc<[u8]>>) {
        let sequence = event.sequence.unwrap_or(NO_SEQUENCE);
        wrap(event.record, sequence, event.time, &mut self.scratch);
        let entry =
            Entry { history_from: event.history_from, sequence, key, record: self.scratch[..].into() };
        self.scratch.clear();
        self.scratch.shrink_to(MAX_SCRATCH_BYTES);

        self.last_number.0 += 1;
        self.size += entry.size();
        if let Some(key) = &entry.key {
            self.by_key.insert(Arc::clone(key), self.last_number);
        }
        self.entries.insert(self.last_number, entry);
        self.trim();
    }

    /// Removes the oldest entries until the rest are within the limits.
    fn trim(&mut self) {
        while let Some(&oldest) = self.entries.keys().next() {
            let is_one_too_many = matches!(self.keep, Keep::Last(count) if self.entries.len() > count);
            if !is_one_too_many {
                if self.size <= limits::HISTORY_BYTES {
                    break;
                }
                self.evicted += 1;
            }
            self.remove(oldest);
        }
        debug_assert!(self.by_key.len() <= self.entries.len(), "a key has outlived its entry");
    }

    fn remove(&mut self, number: EntryNumber) -> Option<Entry> {
        let entry = self.entries.remove(&number)?;
        self.size -= entry.size();
        if let Some(key) = &entry.key {
            self.by_key.remove(key);
        }
        Some(entry)
    }

    /// Removes the events before `sequence`.
    pub fn remove_before(&mut self, sequence: Sequence) {
        while let Some((&oldest, entry)) = self.entries.first_key_value()
            && entry.sequence < sequence
        {
            self.remove(oldest);
        }
    }

    /// The records that a consumer lacks if its live events begin at `live_start`, oldest first.
    pub fn records_before(&self, live_start: Sequence) -> Vec<Arc<[u8]>> {
        let missed = self.entries.values().take_while(|entry| entry.history_from <= live_start);
        missed.map(|entry| Arc::clone(&entry.record)).collect()
    }
}
