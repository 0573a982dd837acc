//! Events that wait to be appended under the stream's lock, so that nothing changes in between.
//!
//! An atomic sequence needs that. So do history, groups and requests, which must agree with the engine
//! about who gets which event.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::record::Header;
use fanfare_multicast::{WallTime, stable_hash};

use super::slow_path::{Label, encoded, facts, frame};
use super::table::Fate;
use super::{SendError, Supplier};
use crate::engine::{Outgoing, State};
use crate::event::extensions::{CONTINUES, EventFlags, MORE};
use crate::{Origin, limits};

/// The memory that a stage keeps for the next sequence, unless the last one was of that order.
const KEPT_BYTES: usize = 64 * 1024;

#[derive(Debug)]
struct Staged {
    priority: i16,
    flags: EventFlags,
    /// The digest of its origin.
    origin: Option<u64>,
    fate: Fate,
    /// Where its key is, with and without the event's type in front.
    key: Option<(Range<usize>, Range<usize>)>,
}

impl Staged {
    /// What picks its member in a group. Relays in parallel must pick the same one for an event with no key.
    fn hash(&self, keys: &[u8]) -> Option<u64> {
        self.key.clone().map(|(_, value)| stable_hash(&keys[value])).or(self.origin)
    }
}

/// Records, as yet without flags or owners.
#[derive(Debug, Default)]
pub(super) struct Stage {
    records: Vec<u8>,
    events: Vec<Staged>,
    keys: Vec<u8>,
}

impl Stage {
    pub fn clear(&mut self) {
        if !self.events.is_empty() {
            let kept = (self.records.len() * 4).max(KEPT_BYTES);
            for bytes in [&mut self.records, &mut self.keys] {
                bytes.clear();
                bytes.shrink_to(kept);
            }
            self.events.clear();
            self.events.shrink_to(kept / size_of::<Staged>());
        }
    }

    /// Each event with its record, and the header that gives its place among those that are sent.
    fn placed(&self) -> impl Iterator<Item = (&Staged, Header, &[u8])> {
        let (count, mut place) = (self.count(Fate::Sent), 0);
        split(&self.records).zip(&self.events).map(move |((header, record), event)| {
            place += u64::from(event.fate == Fate::Sent);
            let flags = if place > 1 { CONTINUES } else { 0 } | if place < count { MORE } else { 0 };
            (event, Header { flags, ..header }, record)
        })
    }

    /// The records that are to be sent.
    pub fn outgoing(&self) -> impl Iterator<Item = (Header, &[u8])> {
        self.placed()
            .filter(|(event, ..)| event.fate == Fate::Sent)
            .map(|(_, header, record)| (header, record))
    }

    fn count(&self, wanted: Fate) -> u64 {
        self.events.iter().filter(|event| event.fate == wanted).count() as u64
    }
}

/// Each record's header, and all of its bytes.
fn split(mut records: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let header = Header::read(records)?;
        Some((header, records.split_off(..header.record_len())?))
    })
}

fn payload(header: Header, record: &[u8]) -> &[u8] {
    &record[header.payload_offset()..][..header.len as usize]
}

impl Supplier {
    /// Adds the event that was just encoded. Unless it is `alone`, it counts towards the limit of a sequence.
    pub(super) fn stage(&mut self, label: &Label<'_>, header: Header, alone: bool) -> Result<(), SendError> {
        let Self { stage, appender, scratch, .. } = self;
        let start = stage.records.len();
        let size = start + header.record_len();
        if size > limits::SEQUENCE_BYTES && !alone {
            return Err(SendError::TooLarge { size, limit: limits::SEQUENCE_BYTES });
        }
        stage.records.resize(start + header.payload_offset(), 0);
        stage.records.extend_from_slice(encoded(header, appender.room(), &scratch.spill));
        stage.records.resize(size, 0);
        frame(&mut stage.records[start..], header, label);
        let (priority, flags, origin) = (label.priority, label.marks.flags, label.origin.map(Origin::digest));
        stage.events.push(Staged { priority, flags, origin, fate: Fate::Sent, key: None });
        Ok(())
    }

    /// Decides by the filters of this moment which staged events are sent, and says whether any is.
    pub(super) fn judge_staged(&mut self) -> bool {
        self.learn_what_is_wanted();
        let (now, mut sequence) = (self.filter_time(), self.appender.sequence().0);
        let Stage { records, events, keys } = &mut self.stage;
        keys.clear();
        for ((header, record), event) in split(records).zip(events) {
            let payload = payload(header, record);
            event.fate = self.table.judge(
                header.tag,
                payload,
                &facts(&self.send_stream, sequence, event.priority, now),
            );
            sequence += u64::from(event.fate == Fate::Sent);
            let start = keys.len();
            let value =
                self.table.key_reader(header.tag).and_then(|reader| reader.write_parts(payload, keys));
            event.key = value.map(|value| (start..keys.len(), value..keys.len()));
        }
        sequence > self.appender.sequence().0
    }

    /// Sends or withholds what is staged. Returns false, having done neither, if it needs room that it lacks.
    pub(super) fn try_commit(&mut self, has_room: bool) -> Result<bool, SendError> {
        let send_stream = std::sync::Arc::clone(&self.send_stream);
        let mut state = loop {
            if self.judge_staged() && !has_room {
                return Ok(false);
            }
            if self.table.is_locking()
                || self.stage.outgoing().any(|(header, _)| header.flags != 0 || header.extension_words > 0)
            {
                self.announce_marks()?;
            }
            let state = send_stream.lock();
            if !self.signals.changed.load(Relaxed) {
                break state;
            }
        };
        if !state.is_open() {
            return Err(SendError::Closed);
        }
        self.expect_replies(&state)?;
        let is_due = self.append_staged(&mut state);
        self.signals.filtered.add(self.stage.count(Fate::Filtered));
        self.signals.withheld.add(self.stage.count(Fate::Withheld));
        drop(state);
        self.stage.clear();
        if is_due { self.report().map(|()| true) } else { Ok(true) }
    }

    /// If a request is staged, notes who will answer it.
    fn expect_replies(&self, state: &State) -> Result<(), SendError> {
        let Some((event, header, record)) =
            self.stage.placed().next().filter(|(event, ..)| event.flags.request)
        else {
            return Ok(());
        };
        let (sequence, key) = (self.appender.sequence(), event.hash(&self.stage.keys));
        let facts = facts(&self.send_stream, sequence.0, event.priority, WallTime::default());
        let awaited =
            state.responders_of(self.table.layout(header.tag), payload(header, record), &facts, key);
        if awaited.is_empty() || event.fate != Fate::Sent {
            return Err(SendError::NoResponder);
        }
        self.node.shared().calls.begin((self.send_stream.stream, sequence), awaited);
        Ok(())
    }

    /// Returns whether the sender must be told.
    fn append_staged(&mut self, state: &mut State) -> bool {
        let time = if state.history.is_some() || state.persistence.is_some() {
            std::time::SystemTime::now().into()
        } else {
            WallTime::default()
        };
        let Stage { keys, .. } = &self.stage;
        let events = self.stage.placed().filter(|(event, ..)| event.fate != Fate::Filtered);
        let events = events.map(|(event, header, record)| Outgoing {
            record,
            header,
            flags: event.flags,
            key: event.key.clone().map(|(whole, _)| &keys[whole]),
            hash: event.hash(keys),
            is_sent: event.fate == Fate::Sent,
        });
        state.append(&mut self.appender, events, time)
    }
}
