//! What a record says of its event beside the payload: extensions and flags.

use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::record::ALIGN;

/// The record flag that says that another event of the same atomic sequence follows.
pub(crate) const MORE: u8 = 1;
/// The record flag that says that the event is not the first of its atomic sequence.
pub(crate) const CONTINUES: u8 = 2;
/// The record flag that says that the record is no event, but a report of loss before its supplier.
pub(crate) const REPORT: u8 = 4;

const PRIORITY: u8 = 1;
const LIFETIME: u8 = 2;
const DELAY: u8 = 3;
const WRITTEN: u8 = 4;
const TRAITS: u8 = 5;
const OWNER: u8 = 6;
const ID: u8 = 7;
pub(super) const ORIGIN: u8 = 8;

/// What an event is, beside its content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct EventFlags {
    /// Its supplier waits for replies.
    pub request: bool,
    /// It says that its key is gone.
    pub removal: bool,
}

/// The member of one group that an event is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner {
    pub group: u32,
    pub epoch: u16,
    /// Zero if the group has no member to give it to.
    pub member: u64,
}

impl Owner {
    pub const BYTES: usize = 2 * ALIGN;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let head = u64::from(OWNER) | 1 << 8 | u64::from(self.epoch) << 16 | u64::from(self.group) << 32;
        (u128::from(head) | u128::from(self.member) << 64).to_le_bytes()
    }

    /// The owner that `extensions` name for `group`.
    pub fn find(extensions: &[u8], group: u32) -> Option<Self> {
        let owner = |(head, body): (u64, &[u8])| {
            Some(Self { group: (head >> 32) as u32, epoch: (head >> 16) as u16, member: first_word(body)? })
        };
        words(extensions)
            .filter(|(head, _)| *head as u8 == OWNER)
            .filter_map(owner)
            .find(|owner| owner.group == group)
    }
}

fn first_word(body: &[u8]) -> Option<u64> {
    body.first_chunk().copied().map(u64::from_le_bytes)
}

/// The first word of each extension, and the rest of it.
pub(super) fn words(mut rest: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let head: [u8; ALIGN] = *rest.split_off(..ALIGN)?.first_chunk()?;
        let body = rest.split_off(..usize::from(head[1]) * ALIGN)?;
        Some((u64::from_le_bytes(head), body))
    })
}

/// The extensions of one record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extensions {
    /// Replaces the priority of the method, or the structured event's own.
    pub priority: Option<i16>,
    /// How long after `written` the event expires.
    pub lifetime: Option<Duration>,
    /// How long after `written` the event may be delivered.
    pub delay: Option<Duration>,
    /// The supplier's monotonic clock at the send call. It comes with a lifetime or a delay.
    pub written: Option<Time>,
    pub flags: EventFlags,
    /// The digest of the id by which a recorder knows a resend.
    pub id: Option<[u8; 16]>,
}

impl Extensions {
    /// Reads what a peer sent. Unknown extensions are skipped, and one that is cut short ends the reading.
    #[inline]
    pub fn read(extensions: &[u8]) -> Self {
        if extensions.is_empty() { Self::default() } else { Self::read_words(extensions) }
    }

    fn read_words(extensions: &[u8]) -> Self {
        let mut marks = Self::default();
        for (head, body) in words(extensions) {
            match (head as u8, first_word(body)) {
                (ID, _) => marks.id = body.first_chunk().copied(),
                (PRIORITY, _) => marks.priority = Some((head >> 16) as i16),
                (TRAITS, _) => {
                    marks.flags = EventFlags { request: head >> 16 & 1 != 0, removal: head >> 16 & 2 != 0 }
                }
                (LIFETIME, Some(nanos)) => marks.lifetime = Some(Duration::from_nanos(nanos)),
                (DELAY, Some(nanos)) => marks.delay = Some(Duration::from_nanos(nanos)),
                (WRITTEN, Some(nanos)) => marks.written = Some(Time::from_nanos(nanos)),
                _ => {}
            }
        }
        marks
    }

    /// How many 8-byte words [`write`](Self::write) fills.
    pub fn words(&self) -> u8 {
        let times = [self.lifetime.is_some(), self.delay.is_some(), self.written.is_some()];
        u8::from(self.priority.is_some())
            + u8::from(self.flags != EventFlags::default())
            + 3 * u8::from(self.id.is_some())
            + 2 * times.into_iter().map(u8::from).sum::<u8>()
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
        if self.flags != EventFlags::default() {
            put([TRAITS, 0, u8::from(self.flags.request) | u8::from(self.flags.removal) << 1, 0, 0, 0, 0, 0]);
        }
        if let Some(id) = self.id.map(u128::from_le_bytes) {
            put([ID, 2, 0, 0, 0, 0, 0, 0]);
            [id as u64, (id >> 64) as u64].map(u64::to_le_bytes).into_iter().for_each(&mut put);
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

    fn written(marks: Extensions) -> Vec<u8> {
        let mut bytes = vec![0xff; usize::from(marks.words()) * ALIGN];
        marks.write(&mut bytes);
        bytes
    }

    #[test]
    fn every_combination_of_marks_is_read_as_it_was_written() {
        for bits in 0..128 {
            let marks = Extensions {
                priority: (bits & 1 != 0).then_some(-300),
                lifetime: (bits & 2 != 0).then_some(Duration::from_nanos(u64::MAX)),
                delay: (bits & 4 != 0).then_some(Duration::from_millis(5)),
                written: (bits & 8 != 0).then_some(Time::from_nanos(77)),
                flags: EventFlags { request: bits & 16 != 0, removal: bits & 32 != 0 },
                id: (bits & 64 != 0).then_some(*b"0123456789abcdef"),
            };
            assert_eq!(Extensions::read(&written(marks)), marks);
        }
    }

    #[test]
    fn unknown_extensions_are_skipped_and_short_ones_are_ignored() {
        let marks = Extensions { priority: Some(7), ..Extensions::default() };
        let unknown = [[99, 1, 0, 0, 0, 0, 0, 0], [DELAY, 1, 0, 0, 0, 0, 0, 0]].concat();
        let (empty, cut) = ([LIFETIME, 0, 0, 0, 0, 0, 0, 0], [DELAY, 255, 0, 0, 0, 0, 0, 0, 1]);
        assert_eq!(Extensions::read(&[&unknown[..], &empty, &written(marks), &cut].concat()), marks);
    }
}
