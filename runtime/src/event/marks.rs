//! What a record says of its event beside the payload: extensions and flags.

use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::record::ALIGN;

/// The record flag that says that another event of the same atomic sequence follows.
pub(crate) const MORE: u8 = 1;
/// The record flag that says that the event is not the first of its atomic sequence.
pub(crate) const CONTINUES: u8 = 2;

const PRIORITY: u8 = 1;
const LIFETIME: u8 = 2;
const DELAY: u8 = 3;
const WRITTEN: u8 = 4;

/// The extensions of one record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    /// Replaces the priority of the method, or the structured event's own.
    pub priority: Option<i16>,
    /// How long after `written` the event expires.
    pub lifetime: Option<Duration>,
    /// How long after `written` the event may be delivered.
    pub delay: Option<Duration>,
    /// The supplier's monotonic clock at the send call. It comes with a lifetime or a delay.
    pub written: Option<Time>,
}

impl Marks {
    /// Reads what a peer sent. Unknown extensions are skipped, and one that is cut short ends the reading.
    #[inline]
    pub fn read(extensions: &[u8]) -> Self {
        if extensions.is_empty() { Self::default() } else { Self::read_words(extensions) }
    }

    fn read_words(mut rest: &[u8]) -> Self {
        let mut marks = Self::default();
        while let Some((&[kind, words, low, high, ..], after)) = rest.split_first_chunk::<ALIGN>()
            && let Some((body, after)) = after.split_at_checked(usize::from(words) * ALIGN)
        {
            match (kind, body.first_chunk().copied().map(u64::from_le_bytes)) {
                (PRIORITY, _) => marks.priority = Some(i16::from_le_bytes([low, high])),
                (LIFETIME, Some(nanos)) => marks.lifetime = Some(Duration::from_nanos(nanos)),
                (DELAY, Some(nanos)) => marks.delay = Some(Duration::from_nanos(nanos)),
                (WRITTEN, Some(nanos)) => marks.written = Some(Time::from_nanos(nanos)),
                _ => {}
            }
            rest = after;
        }
        marks
    }

    /// How many 8-byte words [`write`](Self::write) fills.
    pub fn words(&self) -> u8 {
        let times = [self.lifetime.is_some(), self.delay.is_some(), self.written.is_some()];
        u8::from(self.priority.is_some()) + 2 * times.into_iter().map(u8::from).sum::<u8>()
    }

    /// Writes the extensions at the start of `out`, which must have room for them.
    pub fn write(&self, out: &mut [u8]) {
        let mut at = 0;
        let mut put = |word: [u8; ALIGN]| {
            out[at..at + ALIGN].copy_from_slice(&word);
            at += ALIGN;
        };
        if let Some([low, high]) = self.priority.map(i16::to_le_bytes) {
            put([PRIORITY, 0, low, high, 0, 0, 0, 0]);
        }
        let nanos = |duration: Duration| u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let times = [
            (LIFETIME, self.lifetime.map(nanos)),
            (DELAY, self.delay.map(nanos)),
            (WRITTEN, self.written.map(Time::as_nanos)),
        ];
        for (kind, value) in times {
            if let Some(value) = value {
                put([kind, 1, 0, 0, 0, 0, 0, 0]);
                put(value.to_le_bytes());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(marks: Marks) -> Vec<u8> {
        let mut bytes = vec![0xff; usize::from(marks.words()) * ALIGN];
        marks.write(&mut bytes);
        bytes
    }

    #[test]
    fn every_combination_of_marks_is_read_as_it_was_written() {
        for bits in 0..16 {
            let marks = Marks {
                priority: (bits & 1 != 0).then_some(-300),
                lifetime: (bits & 2 != 0).then_some(Duration::from_nanos(u64::MAX)),
                delay: (bits & 4 != 0).then_some(Duration::from_millis(5)),
                written: (bits & 8 != 0).then_some(Time::from_nanos(77)),
            };
            assert_eq!(Marks::read(&written(marks)), marks);
        }
    }

    #[test]
    fn unknown_extensions_are_skipped_and_short_ones_are_ignored() {
        let marks = Marks { priority: Some(7), ..Marks::default() };
        let unknown = [[99, 1, 0, 0, 0, 0, 0, 0], [DELAY, 1, 0, 0, 0, 0, 0, 0]].concat();
        let (empty, cut) = ([LIFETIME, 0, 0, 0, 0, 0, 0, 0], [DELAY, 255, 0, 0, 0, 0, 0, 0, 1]);
        assert_eq!(Marks::read(&[&unknown[..], &empty, &written(marks), &cut].concat()), marks);
    }
}
