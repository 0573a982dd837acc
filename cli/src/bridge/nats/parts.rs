//! Splits an event that is over NATS's maximum payload, and joins it again.

use bytes::Bytes;
use fanfare::limits::{EVENT_BYTES, EVENT_FIXED_BYTES, SCHEMA_BYTES};

/// The largest event, with its schema and room for the rest of its record.
const WHOLE_BYTES: u64 = (EVENT_BYTES + EVENT_FIXED_BYTES + 2 * SCHEMA_BYTES) as u64;

/// The most bytes, and the most events, that are half joined. Beyond either the oldest is given up.
const JOINING_BYTES: usize = 128 << 20;
const JOINING_EVENTS: usize = 1024;

/// An event is given up when so many other messages have followed its last part. Its bridge has died.
const PATIENCE_MESSAGES: u64 = 65_536;

/// Where a message's payload lies in the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    pub total: u64,
}

/// Payloads of at most `most` bytes. One that fits is not a part.
pub fn split(whole: Bytes, most: usize) -> impl Iterator<Item = (Option<Part>, Bytes)> {
    let total = whole.len();
    (0..total.max(1)).step_by(most).map(move |offset| {
        let part = (total > most).then_some(Part { offset: offset as u64, total: total as u64 });
        (part, whole.slice(offset..total.min(offset + most)))
    })
}

/// The events of which some parts have come, with the one that has waited longest first.
#[derive(Debug)]
pub struct Joiner<K> {
    unfinished: Vec<Unfinished<K>>,
    messages: u64,
}

#[derive(Debug)]
struct Unfinished<K> {
    key: K,
    bytes: Vec<u8>,
    total: u64,
    /// The count of messages at its last part.
    heard: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Joined {
    Whole(Vec<u8>),
    NotYet,
    /// An earlier part is missing, or the parts contradict each other.
    Broken,
}

impl<K: PartialEq> Joiner<K> {
    pub fn new() -> Self {
        Self { unfinished: Vec::new(), messages: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// Adds a part of the event `key`. Memory is taken as parts come, whatever they claim.
    pub fn add(&mut self, key: K, Part { offset, total }: Part, payload: &[u8]) -> Joined {
        let mut event = match self.unfinished.iter().position(|event| event.key == key) {
            Some(at) => self.unfinished.remove(at),
            None => Unfinished { key, bytes: Vec::new(), total, heard: 0 },
        };
        let (held, end) = (event.bytes.len() as u64, offset.saturating_add(payload.len() as u64));
        if offset > held || end > total || total != event.total || total > WHOLE_BYTES {
            return Joined::Broken;
        }
        // An earlier offset is a part that was sent again.
        if offset == held {
            event.bytes.extend_from_slice(payload);
        }
        if event.bytes.len() as u64 == total {
            return Joined::Whole(event.bytes);
        }
        self.unfinished.push(Unfinished { heard: self.messages, ..event });
        Joined::NotYet
    }

    /// Gives up the events that `is_over` names.
    pub fn forget(&mut self, is_over: impl Fn(&K) -> bool) {
        self.unfinished.retain(|event| !is_over(&event.key));
    }

    /// Call it after every message. Returns the events that are given up because of a limit.
    pub fn trim(&mut self) -> Vec<K> {
        self.messages += 1;
        let mut given_up = Vec::new();
        while let Some(oldest) = self.unfinished.first()
            && (self.messages - oldest.heard > PATIENCE_MESSAGES
                || self.unfinished.len() > JOINING_EVENTS
                || self.unfinished.iter().map(|event| event.bytes.capacity()).sum::<usize>() > JOINING_BYTES)
        {
            given_up.push(self.unfinished.remove(0).key);
        }
        given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(len: usize, most: usize) -> (Vec<u8>, Vec<(Part, Bytes)>) {
        let whole: Vec<u8> = (0..251).cycle().take(len).collect();
        (whole.clone(), split(whole.into(), most).map(|(part, bytes)| (part.unwrap(), bytes)).collect())
    }

    #[test]
    fn what_fits_is_one_message_and_no_part() {
        for len in [0, 1, 100] {
            let whole = Bytes::from(vec![7; len]);
            assert_eq!(split(whole.clone(), 100).collect::<Vec<_>>(), [(None, whole)]);
        }
    }

    #[test]
    fn parts_keep_to_the_limit_and_join_although_they_repeat_and_mix_with_others() {
        for len in [101, 199, 200, 201, 1000] {
            let ((whole, mut parts), mut joiner) = (parts(len, 100), Joiner::new());
            assert!(parts.iter().all(|(_, bytes)| (1..=100).contains(&bytes.len())));
            let last = parts.pop().unwrap();
            for (part, bytes) in &parts {
                assert!(["a", "b", "a"].iter().all(|key| joiner.add(*key, *part, bytes) == Joined::NotYet));
            }
            for key in ["b", "a"] {
                assert_eq!(joiner.add(key, last.0, &last.1), Joined::Whole(whole.clone()));
            }
            assert!(joiner.is_empty());
        }
    }

    #[test]
    fn a_missing_part_or_a_false_claim_breaks_the_event_and_keeps_nothing() {
        let claims = [(200, 300), (100, 301), (u64::MAX, 300), (100, 150)];
        for (offset, total) in claims {
            let mut joiner = Joiner::new();
            assert_eq!(joiner.add((), Part { offset: 0, total: 300 }, &[0; 100]), Joined::NotYet);
            assert_eq!(joiner.add((), Part { offset, total }, &[0; 100]), Joined::Broken);
            assert!(joiner.is_empty());
        }
        assert_eq!(Joiner::new().add((), Part { offset: 0, total: WHOLE_BYTES + 1 }, &[0]), Joined::Broken);
    }

    #[test]
    fn at_each_limit_the_oldest_event_is_given_up_by_name() {
        let first = Part { offset: 0, total: WHOLE_BYTES };
        for (len, room) in [(1, JOINING_EVENTS), (EVENT_BYTES, JOINING_BYTES / EVENT_BYTES)] {
            let (mut joiner, payload) = (Joiner::new(), vec![0; len]);
            let mut add = |key| {
                joiner.add(key, first, &payload);
                joiner.trim()
            };
            assert_eq!((0..room + 2).flat_map(&mut add).collect::<Vec<_>>(), [0, 1]);
        }
        let mut joiner = Joiner::new();
        joiner.add("dead", first, &[0]);
        assert!((0..PATIENCE_MESSAGES).all(|_| joiner.trim().is_empty()));
        assert_eq!(joiner.trim(), ["dead"]);
    }
}
