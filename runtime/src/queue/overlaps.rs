//! Finds the keys that share a subject, which only events with several subjects can have.
//!
//! An event replaces only one that has the very same subjects, so that no subject loses its newest value. Two
//! events whose subjects merely overlap have different keys, and must nevertheless stay in order.

use std::collections::HashMap;
use std::sync::Arc;

use fanfare_multicast::wire::{Put, Reader};

/// The memory that an entry is charged beside the bytes of its two keys.
const ENTRY_OVERHEAD: usize = 96;

/// Keys are as [`Run::write_key`](super::Run::write_key) writes them. A key of several subjects has a *part* for
/// each, which is the key that the event would have on that subject alone.
#[derive(Debug, Default)]
pub(crate) struct Overlaps {
    /// For each part, the key of several subjects that has claimed it.
    owners: HashMap<Box<[u8]>, Arc<[u8]>>,
    bytes: usize,
}

impl Overlaps {
    /// About how much memory the claims take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Notes that the newest event on each of its subjects has `key`. Returns the other keys that an earlier
    /// event on one of them may have. Those keys' claims end.
    #[inline]
    pub fn claim(&mut self, key: &[u8]) -> Vec<Arc<[u8]>> {
        if self.owners.is_empty() && !has_several_subjects(key) {
            return Vec::new();
        }
        self.claim_parts(key)
    }

    fn claim_parts(&mut self, key: &[u8]) -> Vec<Arc<[u8]>> {
        if !has_several_subjects(key) {
            let rival = self.owners.get(key).cloned();
            return rival.inspect(|rival| self.release(rival)).into_iter().collect();
        }
        let shared: Arc<[u8]> = key.into();
        let mut rivals = Vec::new();
        for part in parts(key) {
            match self.owners.get(&part[..]).cloned() {
                Some(owner) if owner == shared => continue,
                Some(owner) => {
                    self.release(&owner);
                    rivals.push(owner);
                }
                None => rivals.push(part[..].into()),
            }
            self.bytes += cost(&part, key);
            self.owners.insert(part.into(), Arc::clone(&shared));
        }
        rivals
    }

    /// Ends the claims of `key`, which no event has any more.
    pub fn release(&mut self, key: &[u8]) {
        if self.owners.is_empty() {
            return;
        }
        for part in parts(key) {
            if self.owners.get(&part[..]).is_some_and(|owner| **owner == *key) {
                self.owners.remove(&part[..]);
                self.bytes -= cost(&part, key);
            }
        }
    }
}

fn cost(part: &[u8], key: &[u8]) -> usize {
    ENTRY_OVERHEAD + part.len() + key.len()
}

/// The subjects with which `key` begins, joined by spaces, and the rest of it.
#[inline]
fn split(key: &[u8]) -> (&[u8], &[u8]) {
    let subjects = Reader::new(key).blob().unwrap_or_default();
    (subjects, key.get(size_of::<u32>() + subjects.len()..).unwrap_or_default())
}

#[inline]
fn has_several_subjects(key: &[u8]) -> bool {
    split(key).0.contains(&b' ')
}

fn parts(key: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let (subjects, rest) = split(key);
    subjects.split(|byte| *byte == b' ').map(move |subject| {
        let mut part = Vec::new();
        part.blob(subject).put(rest);
        part
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(overlaps: &mut Overlaps, subjects: &str, value: u8) -> Vec<String> {
        let rivals = overlaps.claim(Vec::new().blob(subjects.as_bytes()).u8(value));
        rivals.iter().map(|rival| String::from_utf8_lossy(split(rival).0).into_owned()).collect()
    }

    #[test]
    fn only_a_key_with_a_common_subject_and_the_same_value_is_a_rival() {
        let overlaps = &mut Overlaps::default();
        assert_eq!(claim(overlaps, "a b", 1), ["a", "b"]);
        for (subjects, value) in [("a b", 1), ("c", 1), ("a", 2)] {
            assert!(claim(overlaps, subjects, value).is_empty(), "{subjects}");
        }
        assert_eq!(claim(overlaps, "b c", 1), ["a b", "c"]);
        assert_eq!(claim(overlaps, "c", 1), ["b c"]);
        assert_eq!(overlaps.bytes(), 0);
    }
}
