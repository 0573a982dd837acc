//! The events that a supplier keeps for consumers that join later.
//!
//! A *slot* is what has one last value: a type of event and a key, and on a pattern also a subject. An event
//! with several subjects fills a slot for each. When a later event or a removal takes over some of those
//! slots, the kept record loses their subjects. So a late joiner never gets it on a subject for which it is
//! stale.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fanfare_multicast::{Sequence, WallTime, stable_hash};

use super::subjects::{SentSubjects, subject_extensions, with_subjects};
use crate::base::limits;
use crate::base::subject_list::SubjectList;
use crate::engine::coverage::Coverage;
use crate::engine::message::history::{NO_SEQUENCE, wrap};

/// About the memory that an entry takes beside its record and its slots.
const ENTRY_OVERHEAD: usize = 128;
/// About the memory that a slot takes beside its name.
const SLOT_OVERHEAD: usize = 64;
/// The scratch buffer shrinks to this after a large event.
const MAX_SCRATCH_BYTES: usize = 4096;
/// The most slots that are remembered after they were pushed out.
const MAX_EVICTED_SLOTS: usize = 1 << 16;

/// Which events are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    /// This many of the latest events.
    Last(usize),
    /// The latest event of each slot.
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

/// What one consumer is sent of a history.
#[derive(Debug, Default)]
pub(in crate::engine::send) struct Snapshot {
    pub records: Vec<Arc<[u8]>>,
    /// See [`History::lacking`].
    pub evicted: u64,
    /// See [`History::replaced_before`].
    pub replaced_before: Option<Sequence>,
}

/// The part of a history that one transfer holds.
#[derive(Debug, Clone)]
pub(in crate::engine::send) struct HistoryScope {
    pub wanted: Coverage,
    /// What the consumer took before it added a pattern. It has had those events.
    pub received: Option<Coverage>,
}

impl HistoryScope {
    /// The scope for a new subscriber.
    pub fn of(wanted: Coverage) -> Self {
        Self { wanted, received: None }
    }

    fn is_everything(&self) -> bool {
        self.wanted.is_whole() && self.received.is_none()
    }

    fn includes(&self, subjects: &SubjectList) -> bool {
        self.wanted.takes(subjects)
            && !self.received.as_ref().is_some_and(|received| received.takes(subjects))
    }
}

/// Numbers the entries in the order in which they were added. Sequences cannot, because unsent events have
/// none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct EntryNumber(u64);

#[derive(Debug)]
struct Entry {
    history_from: Sequence,
    sequence: Sequence,
    time: WallTime,
    /// The names of the slots that it is the last value of, in the order of its subjects.
    slots: Vec<Arc<[u8]>>,
    /// The size of the event's own record, which is the end of `record`.
    event_len: usize,
    /// The event as a record of a history transfer, so that a transfer shares it and need not copy the
    /// history.
    record: Arc<[u8]>,
}

impl Entry {
    fn size(&self) -> usize {
        let slots_size: usize = self.slots.iter().map(|slot| SLOT_OVERHEAD + slot.len()).sum();
        ENTRY_OVERHEAD + self.record.len() + slots_size
    }

    fn event_record(&self) -> &[u8] {
        &self.record[self.record.len() - self.event_len..]
    }
}

#[derive(Debug)]
pub(super) struct History {
    keep: Keep,
    entries: BTreeMap<EntryNumber, Entry>,
    subject_reader: SentSubjects,
    /// The entry of each slot. It is empty unless last values are kept.
    by_slot: HashMap<Arc<[u8]>, EntryNumber>,
    last_number: EntryNumber,
    /// The memory of all entries.
    size: usize,
    scratch: Vec<u8>,
    /// The entries that lose a slot to the event that is being added. It is a field to save an allocation.
    superseded: Vec<EntryNumber>,
    /// The emptied list of the entry that was superseded last, which the next entry uses for the same reason.
    spare_slots: Vec<Arc<[u8]>>,
    /// How many entries the limit on memory has pushed out.
    evicted: u64,
    /// The hashes of the slots that were pushed out and have had no event since.
    evicted_slots: HashSet<u64>,
    /// How many further slots were pushed out while that set was full.
    untracked_slots: u64,
}

impl History {
    /// `subject` is the stream's subject or pattern.
    pub fn new(subject: &str, keep: Keep) -> Self {
        Self {
            keep,
            entries: BTreeMap::new(),
            subject_reader: SentSubjects::new(subject),
            by_slot: HashMap::new(),
            last_number: EntryNumber::default(),
            size: 0,
            scratch: Vec::new(),
            superseded: Vec::new(),
            spare_slots: Vec::new(),
            evicted: 0,
            evicted_slots: HashSet::new(),
            untracked_slots: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn keeps_last_values(&self) -> bool {
        self.keep == Keep::LastOfEachKey
    }

    pub fn evicted(&self) -> u64 {
        self.evicted
    }

    /// How many more events the history would have at present, but for the limit on memory.
    pub fn lacking(&self) -> u64 {
        match self.keep {
            Keep::Last(count) => self.evicted.min(count.saturating_sub(self.entries.len()) as u64),
            Keep::LastOfEachKey => self.evicted_slots.len() as u64 + self.untracked_slots,
        }
    }

    /// If a consumer whose live events begin at `live_start` gets some last values only among those, the sequence
    /// after the last of them.
    pub fn replaced_before(&self, live_start: Sequence) -> Option<Sequence> {
        let live = self.entries.values().rev().take_while(|entry| entry.history_from > live_start);
        let last = live.map(|entry| entry.sequence).find(|sequence| *sequence != NO_SEQUENCE)?;
        (self.keep == Keep::LastOfEachKey).then_some(last + 1)
    }

    pub fn add(&mut self, event: &KeptEvent<'_>) {
        match (self.keep, event.key) {
            (Keep::Last(_), _) => self.insert(event, Vec::new()),
            (Keep::LastOfEachKey, None) => {}
            (Keep::LastOfEachKey, Some(key)) => {
                let slots = self.vacate_slots(event.record, key);
                if !event.is_removal {
                    self.insert(event, slots);
                }
            }
        }
    }

    /// Takes the slots of the event in `record` from the entries that have them, and returns their names.
    fn vacate_slots(&mut self, record: &[u8], key: &[u8]) -> Vec<Arc<[u8]>> {
        let mut slots = std::mem::take(&mut self.spare_slots);
        if self.subject_reader.is_on_pattern() {
            slots.reserve_exact(subject_extensions(record).count());
            for subject in subject_extensions(record) {
                slots.push(self.vacate_slot(subject.bytes, key));
            }
        } else {
            slots.reserve_exact(1);
            slots.push(self.vacate_slot(&[], key));
        }
        self.superseded.sort_unstable();
        self.superseded.dedup();
        while let Some(number) = self.superseded.pop() {
            self.drop_vacated_slots(number);
        }
        slots
    }

    /// `subject` is a subject extension. It tells its own length, so no two slots have one name.
    fn vacate_slot(&mut self, subject: &[u8], key: &[u8]) -> Arc<[u8]> {
        self.scratch.extend_from_slice(subject);
        self.scratch.extend_from_slice(key);
        let name = match self.by_slot.remove_entry(&self.scratch[..]) {
            Some((name, number)) => {
                self.superseded.push(number);
                name
            }
            None => {
                if !self.evicted_slots.is_empty() {
                    self.evicted_slots.remove(&stable_hash(&self.scratch));
                }
                self.scratch[..].into()
            }
        };
        self.scratch.clear();
        name
    }

    /// Takes from an entry the subjects whose slots it has lost, and removes the entry if that leaves none.
    fn drop_vacated_slots(&mut self, number: EntryNumber) {
        let Some(mut entry) = self.entries.remove(&number) else { return };
        self.size -= entry.size();
        let is_held = |slot: &Arc<[u8]>| self.by_slot.contains_key(slot);
        if entry.slots.len() == 1 || !entry.slots.iter().any(is_held) {
            if entry.slots.capacity() == 1 {
                entry.slots.clear();
                self.spare_slots = entry.slots;
            }
            return;
        }
        let event = with_subjects(entry.event_record(), |position| is_held(&entry.slots[position]));
        entry.slots.retain(is_held);
        entry.slots.shrink_to_fit();
        entry.event_len = event.len();
        entry.record = self.wrapped(&event, entry.sequence, entry.time);
        self.size += entry.size();
        self.entries.insert(number, entry);
    }

    fn insert(&mut self, event: &KeptEvent<'_>, slots: Vec<Arc<[u8]>>) {
        let sequence = event.sequence.unwrap_or(NO_SEQUENCE);
        let entry = Entry {
            history_from: event.history_from,
            sequence,
            time: event.time,
            slots,
            event_len: event.record.len(),
            record: self.wrapped(event.record, sequence, event.time),
        };
        self.last_number.0 += 1;
        self.size += entry.size();
        for slot in &entry.slots {
            self.by_slot.insert(Arc::clone(slot), self.last_number);
        }
        self.entries.insert(self.last_number, entry);
        self.trim();
    }

    /// The record of a transfer for the event whose own record is `event`.
    fn wrapped(&mut self, event: &[u8], sequence: Sequence, time: WallTime) -> Arc<[u8]> {
        wrap(event, sequence, time, &mut self.scratch);
        let record = self.scratch[..].into();
        self.scratch.clear();
        self.scratch.shrink_to(MAX_SCRATCH_BYTES);
        record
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
                for slot in &self.entries[&oldest].slots {
                    if self.evicted_slots.len() < MAX_EVICTED_SLOTS {
                        self.evicted_slots.insert(stable_hash(slot));
                    } else {
                        self.untracked_slots += 1;
                    }
                }
            }
            self.remove(oldest);
        }
        debug_assert!(self.by_slot.is_empty() || !self.entries.is_empty(), "a slot has outlived its entry");
    }

    fn remove(&mut self, number: EntryNumber) {
        let Some(entry) = self.entries.remove(&number) else { return };
        self.size -= entry.size();
        for slot in &entry.slots {
            self.by_slot.remove(slot);
        }
    }

    /// Removes the events before `sequence`.
    pub fn remove_before(&mut self, sequence: Sequence) {
        while let Some((&oldest, entry)) = self.entries.first_key_value()
            && entry.sequence < sequence
        {
            self.remove(oldest);
        }
    }

    /// The subjects of the oldest event.
    pub fn oldest_subjects(&mut self) -> Option<&SubjectList> {
        let (_, oldest) = self.entries.first_key_value()?;
        Some(self.subject_reader.read(oldest.event_record()))
    }

    /// The records within `scope` that a consumer lacks if its live events begin at `live_start`, oldest
    /// first.
    pub fn records_before(&self, live_start: Sequence, scope: &HistoryScope) -> Vec<Arc<[u8]>> {
        let mut subject_reader = self.subject_reader.clone();
        self.entries
            .values()
            .take_while(|entry| entry.history_from <= live_start)
            .filter(|entry| {
                scope.is_everything() || scope.includes(subject_reader.read(entry.event_record()))
            })
            .map(|entry| Arc::clone(&entry.record))
            .collect()
    }
}
