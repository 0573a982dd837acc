//! Finds the queued entry that has a conflation key.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use super::arrivals::Slot;

/// A vacant slot keeps a buffer of up to this many bytes for its next key. A larger one is freed,
/// because no capacity accounts for it and a peer chooses its size.
const KEPT_BUFFER: usize = 256;

/// A key and its hash, so that a push hashes once.
#[derive(Debug, Clone, Copy)]
pub(super) struct Key<'a> {
    bytes: &'a [u8],
    hash: u64,
}

#[derive(Debug, Default)]
struct Stored {
    bytes: Vec<u8>,
    hash: u64,
    in_use: bool,
}

#[derive(Debug, Default)]
pub(super) struct Keys {
    /// Keyed at random, so that a peer cannot choose keys that collide.
    hasher: RandomState,
    table: HashTable<Slot>,
    by_slot: Vec<Stored>,
}

impl Keys {
    pub fn hash<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: self.hasher.hash_one(bytes) }
    }

    pub fn find(&self, key: Key<'_>) -> Option<Slot> {
        self.table.find(key.hash, |slot| self.by_slot[slot.index()].bytes == key.bytes).copied()
    }

    pub fn of(&self, slot: Slot) -> Option<&[u8]> {
        self.by_slot.get(slot.index()).filter(|stored| stored.in_use).map(|stored| &*stored.bytes)
    }

    /// Gives a slot a key, which no other may have.
    pub fn insert(&mut self, slot: Slot, key: Key<'_>) {
        let stored = slot.element(&mut self.by_slot);
        stored.bytes.clear();
        stored.bytes.extend_from_slice(key.bytes);
        stored.hash = key.hash;
        stored.in_use = true;
        self.table.insert_unique(key.hash, slot, |slot| self.by_slot[slot.index()].hash);
    }

    /// Forgets a slot's key, if it has one.
    #[inline]
    pub fn remove(&mut self, slot: Slot) {
        let Some(stored) = self.by_slot.get_mut(slot.index()).filter(|stored| stored.in_use) else { return };
        stored.in_use = false;
        if stored.bytes.capacity() > KEPT_BUFFER {
            stored.bytes = Vec::new();
        }
        if let Ok(entry) = self.table.find_entry(stored.hash, |&other| other == slot) {
            entry.remove();
        }
    }
}
