//! Holds a node's keys, and encrypts datagrams with them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use ring::aead::{Aad, LessSafeKey};

use super::TAG;
use super::key::{Key, Secret, nonce, random};
use crate::ids::Domain;
use crate::network::{Datagram, KeyScope};
use crate::wire::{KeyId, Put, SEALED_HEADER, Sealed};

/// The set of scopes that hold the key that a frame was sealed with. One key may be in several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyScopes(u64);

impl KeyScopes {
    /// Every scope. A node without keys gives this to each frame, so that no check of a scope fails.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether `scope` is in the set.
    #[inline]
    pub fn contains(self, scope: KeyScope) -> bool {
        (self.0 >> scope.0) & 1 != 0
    }
}

#[derive(Debug)]
struct EpochCipher {
    epoch: u64,
    cipher: LessSafeKey,
}

/// The keys of one scope.
#[derive(Debug)]
struct ScopeKeys {
    /// The first key encrypts, and all of them decrypt, which lets keys be rotated. There is at least one.
    secrets: Vec<Secret>,
    /// The cipher of the first key for this node's run, once a datagram has needed one.
    cipher: Option<EpochCipher>,
}

impl ScopeKeys {
    fn new(keys: &[Key]) -> Self {
        Self { secrets: keys.iter().map(Secret::new).collect(), cipher: None }
    }

    fn sealing_key(&self) -> KeyId {
        self.secrets[0].id()
    }
}

/// The keys of all scopes, indexed by [`KeyScope`].
#[derive(Debug)]
pub(super) struct KeyTable(Vec<ScopeKeys>);

/// A key that was looked up by its id.
pub(super) struct FoundKey<'a> {
    pub secret: &'a Secret,
    /// Every scope that holds the key.
    pub scopes: KeyScopes,
}

impl KeyTable {
    fn scope(&self, scope: KeyScope) -> &ScopeKeys {
        &self.0[usize::from(scope.0)]
    }

    /// The key with which `scope` encrypts.
    pub fn sealing_secret(&self, scope: KeyScope) -> &Secret {
        &self.scope(scope).secrets[0]
    }

    pub fn find(&self, id: KeyId) -> Option<FoundKey<'_>> {
        let mut found = None;
        for (index, keys) in self.0.iter().enumerate() {
            if let Some(secret) = keys.secrets.iter().find(|secret| secret.id() == id) {
                let key = found.get_or_insert(FoundKey { secret, scopes: KeyScopes(0) });
                key.scopes.0 |= 1 << index;
            }
        }
        found
    }
}

/// A node's keys. Any thread may seal with them, and they can be replaced while the node runs.
#[derive(Debug)]
pub struct KeyStore {
    domain: Domain,
    /// Random, so that each run of each node has ciphers of its own.
    run: u64,
    /// The counter of the next datagram, which is also its nonce. It starts at random too, so that even two
    /// runs that drew the same number would not share a nonce.
    ///
    /// `Relaxed` is enough, because all that matters is that no two datagrams get the same value.
    counter: AtomicU64,
    table: RwLock<KeyTable>,
}

impl KeyStore {
    /// A store with one list of keys for each scope, the domain's first.
    ///
    /// There must be at most [`KeyScope::MAX_COUNT`] lists, and none may be empty.
    pub fn new(domain: Domain, scopes: &[Vec<Key>]) -> Self {
        let run = u64::from_le_bytes(random());
        // A receiver refuses counters from 2^62 on, so the first is below 2^61.
        let first_counter = u64::from_le_bytes(random()) >> 3;
        let table = KeyTable(scopes.iter().map(|keys| ScopeKeys::new(keys)).collect());
        Self { domain, run, counter: AtomicU64::new(first_counter), table: RwLock::new(table) }
    }

    /// Replaces the keys of `scope`. There must be at least one.
    pub fn replace(&self, scope: KeyScope, keys: &[Key]) {
        let keys = ScopeKeys::new(keys);
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        table.0[usize::from(scope.0)] = keys;
    }

    /// The first key of `scope`, which is the one that seals.
    pub fn first(&self, scope: KeyScope) -> KeyId {
        self.table().scope(scope).sealing_key()
    }

    /// Whether `scope` has the key `id`.
    pub fn holds(&self, scope: KeyScope, id: KeyId) -> bool {
        self.table().find(id).is_some_and(|key| key.scopes.contains(scope))
    }

    #[inline]
    pub(super) fn domain(&self) -> Domain {
        self.domain
    }

    pub(super) fn run(&self) -> u64 {
        self.run
    }

    /// A counter that this run has not used, and will not use again.
    pub(super) fn take_counter(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed)
    }

    pub(super) fn next_counter(&self) -> u64 {
        self.counter.load(Relaxed)
    }

    /// Goes on as if `count` datagrams had been sealed.
    #[cfg(test)]
    pub(super) fn skip(&self, count: u64) {
        self.counter.fetch_add(count, Relaxed);
    }

    /// Locks the keys for reading.
    pub(super) fn table(&self) -> RwLockReadGuard<'_, KeyTable> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Seals each of `datagrams` with the first key of `scope`, and appends the results to `out`, end to end.
    pub(crate) fn seal(&self, scope: KeyScope, datagrams: &[Datagram<'_>], out: &mut Vec<u8>) {
        let table = self.table();
        let keys = table.scope(scope);
        let key = keys.sealing_key();
        let first_counter = self.counter.fetch_add(datagrams.len() as u64, Relaxed);
        // The cipher of a new epoch is derived by whoever first needs it, and kept once the table is
        // unlocked.
        let mut derived: Option<EpochCipher> = None;
        for (datagram, counter) in datagrams.iter().zip(first_counter..) {
            let sealed = Sealed { run: self.run, counter, key };
            let epoch = sealed.epoch();
            let cipher = match (&keys.cipher, &derived) {
                (Some(known), _) | (_, Some(known)) if known.epoch == epoch => &known.cipher,
                _ => {
                    let cipher = keys.secrets[0].cipher(self.domain, self.run, epoch);
                    &derived.insert(EpochCipher { epoch, cipher }).cipher
                }
            };
            let header = sealed.encode(self.domain, datagram.size() + TAG);
            let plain_start = out.len() + SEALED_HEADER;
            out.put(&header).put(datagram.head).put(datagram.body);
            // The header stays in the clear, but the tag covers it.
            let tag = cipher
                .seal_in_place_separate_tag(nonce(counter), Aad::from(header), &mut out[plain_start..])
                .expect("a datagram is within the cipher's limit");
            out.put(tag.as_ref());
        }
        drop(table);
        if let Some(derived) = derived {
            self.keep_cipher(scope, key, derived);
        }
    }

    /// Keeps a cipher of `key` for later datagrams, unless the key was replaced or its epoch is over.
    #[cold]
    fn keep_cipher(&self, scope: KeyScope, key: KeyId, derived: EpochCipher) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        let keys = &mut table.0[usize::from(scope.0)];
        if keys.sealing_key() == key && keys.cipher.as_ref().is_none_or(|known| known.epoch < derived.epoch) {
            keys.cipher = Some(derived);
        }
    }
}
