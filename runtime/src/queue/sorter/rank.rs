//! What the sorter knows about an entry, and why it drops one.

use std::ops::{Add, AddAssign, SubAssign};

use fanfare_multicast::Time;

/// An amount of events. Sums and differences saturate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    /// How many there are.
    pub events: u64,
    /// The memory that they hold.
    pub bytes: u64,
}

impl Load {
    /// How many events like these make up `excess`.
    pub fn events_to_shed(self, excess: Self) -> u64 {
        let by_bytes = excess.bytes.saturating_mul(self.events).div_ceil(self.bytes.max(1));
        excess.events.max(by_bytes)
    }

    /// What is left of each part after taking `less` away, and at least zero.
    #[inline]
    pub(crate) fn saturating_sub(mut self, less: Self) -> Self {
        self -= less;
        self
    }

    #[inline]
    pub(crate) fn is_within(self, limit: Self) -> bool {
        self.events <= limit.events && self.bytes <= limit.bytes
    }
}

impl Add for Load {
    type Output = Self;

    #[inline]
    fn add(self, more: Self) -> Self {
        Self { events: self.events.saturating_add(more.events), bytes: self.bytes.saturating_add(more.bytes) }
    }
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        *self = *self + more;
    }
}

impl SubAssign for Load {
    #[inline]
    fn sub_assign(&mut self, less: Self) {
        self.events = self.events.saturating_sub(less.events);
        self.bytes = self.bytes.saturating_sub(less.bytes);
    }
}

/// What decides an entry's place in the queue and its share of the capacity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rank {
    /// Higher is more important.
    pub priority: i16,
    /// When it expires, or [`Time::NEVER`].
    pub deadline: Time,
    /// An entry may stand for several events, as an atomic sequence does.
    pub load: Load,
}

/// Why an entry left the queue without being popped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dropped {
    /// A newer entry with the same key took its place.
    Conflated,
    /// The queue was full, and the policy chose it.
    Discarded,
    /// Its deadline came.
    Expired,
}
