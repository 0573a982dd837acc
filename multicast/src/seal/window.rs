//! Remembers which of a sender's latest counters have been seen.

/// A sender has one counter for all its destinations, and a receiver reads its sockets in turn, so
/// datagrams arrive far out of the counter's order. One that is later still is lost, and repaired.
const WORDS: u64 = 1024;

#[derive(Debug)]
pub(super) struct Window {
    /// Nothing before this is accepted.
    floor: u64,
    /// The word of the highest counter so far.
    top: u64,
    seen: Box<[u64]>,
}

impl Window {
    pub fn new(floor: u64) -> Self {
        Self { floor, top: floor / 64, seen: vec![0; WORDS as usize].into() }
    }

    /// Says whether `counter` is new, and notes it.
    #[inline]
    pub fn admit(&mut self, counter: u64) -> bool {
        let (word, bit) = (counter / 64, 1 << (counter % 64));
        if counter < self.floor || word + WORDS <= self.top {
            return false;
        }
        for passed in (self.top + 1..=word).take(WORDS as usize) {
            self.seen[(passed % WORDS) as usize] = 0;
        }
        self.top = self.top.max(word);
        let seen = &mut self.seen[(word % WORDS) as usize];
        std::mem::replace(seen, *seen | bit) & bit == 0
    }
}
