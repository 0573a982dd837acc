//! What a source and a sink agree on: the subjects, and what the `number` of an event says.
//!
//! A source on one subject numbers its events from 0. A source with `--subjects` also puts the index of the
//! event's subject into the number, so that the event keeps its size, and the sink can check it without a
//! lookup:
//!
//! | Bits | Meaning |
//! |---|---|
//! | 63 | The source has `--subjects`. |
//! | 62 | The source has `--separate`. |
//! | 42 to 61 | The index of the subject. |
//! | 0 to 41 | How many events the supplier has sent before, wrapping around. |

/// The subject of a source without `--subjects`.
pub const SINGLE_SUBJECT: &str = "fanfare.perf.data";
/// Matches [`SINGLE_SUBJECT`] and every [`subject`].
pub const ALL_SUBJECTS: &str = "fanfare.perf.data.#";
/// Matches every [`subject`].
pub const SPREAD_SUBJECTS: &str = "fanfare.perf.data.*";
const SUBJECT_PREFIX: &str = "fanfare.perf.data.";

const SPREAD_FLAG: u64 = 1 << 63;
const SEPARATE_FLAG: u64 = 1 << 62;
const COUNT_BITS: u32 = 42;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

/// The most subjects that a number can tell apart.
pub const MAX_SUBJECTS: usize = 1 << 20;

/// The subject with this index, among those of a source with `--subjects`.
pub fn subject(index: usize) -> String {
    format!("{SUBJECT_PREFIX}{index}")
}

/// The index from which [`subject`] made this subject.
#[inline]
pub fn subject_index(subject: &str) -> Option<usize> {
    subject.strip_prefix(SUBJECT_PREFIX)?.parse().ok()
}

/// The number of an event from a source with `--subjects`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SpreadNumber {
    /// Whether each subject has a supplier of its own, and so a count of its own.
    pub is_separate: bool,
    pub subject_index: usize,
    pub count: u64,
}

impl SpreadNumber {
    #[inline]
    pub fn encode(self) -> u64 {
        debug_assert!(self.subject_index < MAX_SUBJECTS);
        let flags = if self.is_separate { SPREAD_FLAG | SEPARATE_FLAG } else { SPREAD_FLAG };
        flags | ((self.subject_index as u64) << COUNT_BITS) | (self.count & COUNT_MASK)
    }

    /// Returns `None` for a number from a source without `--subjects`.
    #[inline]
    pub fn decode(number: u64) -> Option<Self> {
        if number & SPREAD_FLAG == 0 {
            return None;
        }
        Some(Self {
            is_separate: number & SEPARATE_FLAG != 0,
            subject_index: (number >> COUNT_BITS) as usize % MAX_SUBJECTS,
            count: number & COUNT_MASK,
        })
    }
}

/// How far `count` lies after `expected`, or `None` if it lies before. Counts may have wrapped around.
#[inline]
pub fn distance_ahead(expected: u64, count: u64) -> Option<u64> {
    let distance = count.wrapping_sub(expected) & COUNT_MASK;
    (distance <= COUNT_MASK / 2).then_some(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_each_of_its_parts_at_their_extremes() {
        for is_separate in [false, true] {
            for (subject_index, count) in [(0, COUNT_MASK), (MAX_SUBJECTS - 1, 0)] {
                let number = SpreadNumber { is_separate, subject_index, count };
                assert_eq!(SpreadNumber::decode(number.encode()), Some(number));
            }
        }
        assert_eq!(SpreadNumber::decode(COUNT_MASK + 1), None);
    }

    #[test]
    fn a_count_that_wraps_around_is_still_in_order() {
        assert_eq!(distance_ahead(COUNT_MASK + 1, 0), Some(0));
        assert_eq!(distance_ahead(COUNT_MASK, 1), Some(2));
        assert_eq!(distance_ahead(0, COUNT_MASK), None);
    }
}
