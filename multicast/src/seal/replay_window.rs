//! Remembers which of a sender's latest counters have been seen, so that no datagram is accepted twice.

/// The size of the window, in words of 64 counters.
///
/// A sender has one counter for all its destinations, and a receiver reads its sockets in turn, so datagrams
/// arrive far out of the counter's order. A datagram that misses even this window is dropped, and repaired
/// like any other loss.
const WORDS: u64 = 1024;
const WORD_BITS: u64 = u64::BITS as u64;

/// A sliding bitmap of the counters that were seen.
#[derive(Debug)]
pub(super) struct ReplayWindow {
    /// No counter below this one is accepted.
    floor: u64,
    /// The number of the word that holds the highest counter so far.
    top_word: u64,
    /// A circular buffer of the last [`WORDS`] words, with one bit for each counter.
    seen: Box<[u64]>,
}

impl ReplayWindow {
    pub fn new(floor: u64) -> Self {
        Self { floor, top_word: floor / WORD_BITS, seen: vec![0; WORDS as usize].into() }
    }

    /// Notes `counter` as seen. Returns whether it is new, and recent enough to be sure of that.
    #[inline]
    pub fn admit(&mut self, counter: u64) -> bool {
        let word = counter / WORD_BITS;
        let bit = 1 << (counter % WORD_BITS);
        if counter < self.floor || word + WORDS <= self.top_word {
            return false;
        }
        // The words that enter the window take the places of those that leave it.
        for entering in (self.top_word + 1..=word).take(WORDS as usize) {
            self.seen[(entering % WORDS) as usize] = 0;
        }
        self.top_word = self.top_word.max(word);
        let seen = &mut self.seen[(word % WORDS) as usize];
        let is_new = *seen & bit == 0;
        *seen |= bit;
        is_new
    }
}
