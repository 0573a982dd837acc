//! Splits an event that is over NATS's maximum payload, and joins it again.

use bytes::Bytes;
use fanfare::limits::{EVENT_BYTES, EVENT_FIXED_BYTES, SCHEMA_BYTES};

/// The largest event, with its schema and room for the rest of its record.
const MAX_WHOLE_BYTES: u64 = (EVENT_BYTES + EVENT_FIXED_BYTES + 2 * SCHEMA_BYTES) as u64;

/// The most bytes, and the most events, that are half joined. Beyond either the oldest event is given up.
const MAX_PARTIAL_BYTES: usize = 128 << 20;
const MAX_PARTIAL_EVENTS: usize = 1024;

/// An event is given up when more messages than this have followed its latest part. Its exporter has died.
const MAX_MESSAGES_BETWEEN_PARTS: u64 = 65_536;

/// Where a message's payload lies in the whole, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    pub total: u64,
}

/// The payload of one message.
#[derive(Debug, PartialEq, Eq)]
pub struct Payload {
    /// `None` if the bytes are the whole.
    pub part: Option<Part>,
    pub bytes: Bytes,
}

/// Cuts `whole` into payloads of at most `max_bytes`. There is always at least one.
pub fn split(whole: Bytes, max_bytes: usize) -> impl Iterator<Item = Payload> {
    let total = whole.len();
    (0..total.max(1)).step_by(max_bytes).map(move |offset| {
        let part =
            if total > max_bytes { Some(Part { offset: offset as u64, total: total as u64 }) } else { None };
        let end = total.min(offset + max_bytes);
        Payload { part, bytes: whole.slice(offset..end) }
    })
}

/// Joins the parts of events, which may come mixed with one another. `K` tells the events apart.
#[derive(Debug)]
pub struct Reassembler<K> {
    /// The event whose latest part is oldest comes first.
    partial: Vec<PartialEvent<K>>,
    /// How many messages have come, parts or not. It is the clock by which events grow stale.
    messages: u64,
}

/// An event of which only the first parts have come.
#[derive(Debug)]
struct PartialEvent<K> {
    key: K,
    bytes: Vec<u8>,
    /// The size of the whole, as the first part gave it.
    total: u64,
    /// What [`Reassembler::messages`] was at the event's latest part.
    last_message: u64,
}

/// What became of an event when a part was added.
#[derive(Debug, PartialEq, Eq)]
pub enum Reassembly {
    Whole(Vec<u8>),
    Incomplete,
    /// An earlier part is missing, or the parts contradict each other. The event has been dropped.
    Broken,
}

impl<K: PartialEq> Reassembler<K> {
    pub fn new() -> Self {
        Self { partial: Vec::new(), messages: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// Adds a part of the event `key`. Memory is taken only as bytes come, whatever size a part claims.
    pub fn add(&mut self, key: K, Part { offset, total }: Part, payload: &[u8]) -> Reassembly {
        let mut event = match self.partial.iter().position(|event| event.key == key) {
            Some(index) => self.partial.remove(index),
            None => PartialEvent { key, bytes: Vec::new(), total, last_message: self.messages },
        };
        let received = event.bytes.len() as u64;
        let end = offset.saturating_add(payload.len() as u64);
        if offset > received || end > total || total != event.total || total > MAX_WHOLE_BYTES {
            return Reassembly::Broken;
        }
        // An earlier offset is a part that was sent again.
        if offset == received {
            event.bytes.extend_from_slice(payload);
        }
        if event.bytes.len() as u64 == total {
            return Reassembly::Whole(event.bytes);
        }
        event.last_message = self.messages;
        self.partial.push(event);
        Reassembly::Incomplete
    }

    /// Drops the events whose keys `is_lost` picks.
    pub fn forget(&mut self, is_lost: impl Fn(&K) -> bool) {
        self.partial.retain(|event| !is_lost(&event.key));
    }

    /// Counts one message, and returns the keys of the events that are given up because of a limit.
    pub fn finish_message(&mut self) -> Vec<K> {
        self.messages += 1;
        let mut given_up = Vec::new();
        while self.is_over_a_limit() {
            given_up.push(self.partial.remove(0).key);
        }
        given_up
    }

    fn is_over_a_limit(&self) -> bool {
        let Some(oldest) = self.partial.first() else { return false };
        let bytes: usize = self.partial.iter().map(|event| event.bytes.capacity()).sum();
        self.messages - oldest.last_message > MAX_MESSAGES_BETWEEN_PARTS
            || self.partial.len() > MAX_PARTIAL_EVENTS
            || bytes > MAX_PARTIAL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(len: usize, max_bytes: usize) -> (Vec<u8>, Vec<(Part, Bytes)>) {
        let whole: Vec<u8> = (0..251).cycle().take(len).collect();
        (
            whole.clone(),
            split(whole.into(), max_bytes).map(|Payload { part, bytes }| (part.unwrap(), bytes)).collect(),
        )
    }

    #[test]
    fn what_fits_is_one_message_and_no_part() {
        for len in [0, 1, 100] {
            let whole = Bytes::from(vec![7; len]);
            assert_eq!(split(whole.clone(), 100).collect::<Vec<_>>(), [Payload { part: None, bytes: whole }]);
        }
    }

    #[test]
    fn parts_keep_to_the_limit_and_join_although_they_repeat_and_mix_with_others() {
        for len in [101, 199, 200, 201, 1000] {
            let (whole, mut parts) = parts(len, 100);
            let mut reassembler = Reassembler::new();
            assert!(parts.iter().all(|(_, bytes)| (1..=100).contains(&bytes.len())));
            let last = parts.pop().unwrap();
            for (part, bytes) in &parts {
                assert!(
                    ["a", "b", "a"]
                        .iter()
                        .all(|key| reassembler.add(*key, *part, bytes) == Reassembly::Incomplete)
                );
            }
            for key in ["b", "a"] {
                assert_eq!(reassembler.add(key, last.0, &last.1), Reassembly::Whole(whole.clone()));
            }
            assert!(reassembler.is_empty());
        }
    }

    #[test]
    fn a_missing_part_or_a_false_claim_breaks_the_event_and_keeps_nothing() {
        let claims = [(200, 300), (100, 301), (u64::MAX, 300), (100, 150)];
        for (offset, total) in claims {
            let mut reassembler = Reassembler::new();
            assert_eq!(
                reassembler.add((), Part { offset: 0, total: 300 }, &[0; 100]),
                Reassembly::Incomplete
            );
            assert_eq!(reassembler.add((), Part { offset, total }, &[0; 100]), Reassembly::Broken);
            assert!(reassembler.is_empty());
        }
        assert_eq!(
            Reassembler::new().add((), Part { offset: 0, total: MAX_WHOLE_BYTES + 1 }, &[0]),
            Reassembly::Broken
        );
    }

    #[test]
    fn at_each_limit_the_oldest_event_is_given_up_by_name() {
        let first = Part { offset: 0, total: MAX_WHOLE_BYTES };
        for (len, room) in [(1, MAX_PARTIAL_EVENTS), (EVENT_BYTES, MAX_PARTIAL_BYTES / EVENT_BYTES)] {
            let (mut reassembler, payload) = (Reassembler::new(), vec![0; len]);
            let mut add = |key| {
                reassembler.add(key, first, &payload);
                reassembler.finish_message()
            };
            assert_eq!((0..room + 2).flat_map(&mut add).collect::<Vec<_>>(), [0, 1]);
        }
        let mut reassembler = Reassembler::new();
        reassembler.add("dead", first, &[0]);
        assert!((0..MAX_MESSAGES_BETWEEN_PARTS).all(|_| reassembler.finish_message().is_empty()));
        assert_eq!(reassembler.finish_message(), ["dead"]);
    }
}
