//! Says which generations of event ids may have a key, so that a new id costs no search of the file.
//!
//! Each generation has a Bloom filter of two bytes for each id. The filters of 64 generations share a *slab*: word `i` of
//! the slab has bit `i` of each. So one look at a few words asks all 64.

use std::fmt;

/// The most ids in a generation, which its filter is sized for.
pub(super) const IDS_PER_GENERATION: u64 = 32_768;
const BITS_PER_FILTER: usize = 16 * IDS_PER_GENERATION as usize;
/// How many bits a key sets. With this many, a full filter errs for one key in 1,700.
const BITS_PER_KEY: u64 = 8;
const GENERATIONS_PER_SLAB: u64 = u64::BITS as u64;

struct Slab {
    first_generation: u64,
    words: Vec<u64>,
}

#[derive(Default)]
pub(super) struct IdFilter {
    slabs: Vec<Slab>,
}

/// The bits that `key` sets. A key is a digest, so its halves serve as hashes.
fn positions(key: &[u8; 16]) -> impl Iterator<Item = usize> {
    let key = u128::from_le_bytes(*key);
    let (start, step) = (key as u64, (key >> u64::BITS) as u64 | 1);
    (0..BITS_PER_KEY)
        .map(move |index| start.wrapping_add(index.wrapping_mul(step)) as usize % BITS_PER_FILTER)
}

fn first_of_slab(generation: u64) -> u64 {
    generation - generation % GENERATIONS_PER_SLAB
}

impl IdFilter {
    pub fn insert(&mut self, generation: u64, key: &[u8; 16]) {
        let first_generation = first_of_slab(generation);
        let index = self.slabs.iter().rposition(|slab| slab.first_generation == first_generation);
        let index = index.unwrap_or_else(|| {
            self.slabs.push(Slab { first_generation, words: vec![0; BITS_PER_FILTER] });
            self.slabs.len() - 1
        });
        for position in positions(key) {
            self.slabs[index].words[position] |= 1 << (generation - first_generation);
        }
    }

    /// Every generation that has `key`, and now and then one that has not.
    pub fn candidates(&self, key: &[u8; 16]) -> Vec<u64> {
        let mut found = Vec::new();
        for slab in &self.slabs {
            let mut bits = positions(key).fold(u64::MAX, |bits, position| bits & slab.words[position]);
            while bits != 0 {
                found.push(slab.first_generation + u64::from(bits.trailing_zeros()));
                bits &= bits - 1;
            }
        }
        found
    }

    /// Frees the slabs that have none of these `generations`.
    pub fn retain(&mut self, generations: &[u64]) {
        self.slabs
            .retain(|slab| generations.iter().any(|kept| first_of_slab(*kept) == slab.first_generation));
    }
}

impl fmt::Debug for IdFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdFilter").field("slabs", &self.slabs.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_in_its_generation_until_that_is_forgotten_and_a_new_key_seldom_anywhere() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key = || random.u128(..).to_le_bytes();
        let mut filter = IdFilter::default();
        let stored: Vec<_> = (0..2 * IDS_PER_GENERATION).map(|index| (63 + index % 2, key())).collect();
        for (generation, key) in &stored {
            filter.insert(*generation, key);
        }
        assert!(stored.iter().all(|(generation, key)| filter.candidates(key).contains(generation)));
        assert!((0..10_000).map(|_| filter.candidates(&key()).len()).sum::<usize>() < 30);

        filter.retain(&[64]);
        assert!(
            stored
                .iter()
                .all(|(generation, key)| filter.candidates(key).contains(generation) == (*generation == 64))
        );
    }
}
