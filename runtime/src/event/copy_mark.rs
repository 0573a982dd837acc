//! What relays have done to the subjects of one copy of an event.
//!
//! All copies of an event have one origin. A copy that a relay has renamed is nevertheless another event to a
//! consumer, and copies that have different parts of the event's subjects are the same one. The subjects of
//! an earlier copy are not remembered, so each copy carries a mark that tells these cases apart.

use fanfare_multicast::stable_hash;

/// The bit of an encoded mark that stands for `is_partial`. The bits below it hold the renaming.
const PARTIAL_BIT: u64 = 1 << u32::BITS;

/// A digest of all renamings on an event's way. It is the sum of the hashes of the levels that were added,
/// less those of the levels that were removed. So two ways that end in the same subject have the same digest,
/// whatever their steps were.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Renaming(u32);

impl Renaming {
    pub const MIN: Self = Self(u32::MIN);
    pub const MAX: Self = Self(u32::MAX);

    /// The renaming that replaces the levels `old` by `new`. Either may be empty.
    pub fn of(old: &str, new: &str) -> Self {
        let sum = |text: &str| {
            let levels = text.split('.').filter(|level| !level.is_empty());
            levels.map(|level| stable_hash(level.as_bytes()) as u32).fold(0, u32::wrapping_add)
        };
        Self(sum(new).wrapping_sub(sum(old)))
    }

    /// This renaming, followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self(self.0.wrapping_add(next.0))
    }
}

/// The default is the mark of a copy that has all of the event's subjects, under their first names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct CopyMark {
    pub renaming: Renaming,
    /// Whether the copy lacks some of the event's subjects.
    pub is_partial: bool,
}

impl CopyMark {
    pub fn to_bits(self) -> u64 {
        let partial = if self.is_partial { PARTIAL_BIT } else { 0 };
        u64::from(self.renaming.0) | partial
    }

    /// Bits that this version does not know are ignored.
    pub fn from_bits(bits: u64) -> Self {
        Self { renaming: Renaming(bits as u32), is_partial: bits & PARTIAL_BIT != 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renamings_that_end_in_the_same_subject_are_equal() {
        assert_eq!(Renaming::of("a", "b").then(Renaming::of("b.x", "c")), Renaming::of("a.x", "c"));
        assert_eq!(Renaming::of("", "p").then(Renaming::of("p", "")), Renaming::default());
        assert_ne!(Renaming::of("a", "a.copy"), Renaming::default());
    }
}
