//! Holds a node's keys, and encrypts frames with them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use ring::aead::{Aad, LessSafeKey};

use super::TAG;
use super::key::{Key, Secret, nonce, random};
use crate::ids::Domain;
use crate::network::KeyScope;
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

/// The keys of one scope.
#[derive(Debug)]
struct ScopeKeys {
    /// The first key encrypts, and all of them decrypt, which lets keys be rotated. There is at least one.
    secrets: Vec<Secret>,
    /// The cipher of the first key for this node's run.
    cipher: LessSafeKey,
}

impl ScopeKeys {
    fn new(keys: &[Key], domain: Domain, run: u64) -> Self {
        let secrets: Vec<_> = keys.iter().map(Secret::new).collect();
        let cipher = secrets[0].cipher(domain, run);
        Self { secrets, cipher }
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
        let table = KeyTable(scopes.iter().map(|keys| ScopeKeys::new(keys, domain, run)).collect());
        Self { domain, run, counter: AtomicU64::new(first_counter), table: RwLock::new(table) }
    }

    /// Replaces the keys of `scope`. There must be at least one.
    pub fn replace(&self, scope: KeyScope, keys: &[Key]) {
        let keys = ScopeKeys::new(keys, self.domain, self.run);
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

    pub(super) fn next_counter(&self) -> u64 {
        self.counter.load(Relaxed)
    }

    /// Locks the keys for reading.
    pub(super) fn table(&self) -> RwLockReadGuard<'_, KeyTable> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Seals each of `frames` with the first key of `scope`, and appends the datagrams to `out`, end to end.
    ///
    /// A frame comes as two slices, because the header and the records of a packet lie apart.
    pub(super) fn seal<'a>(
        &self,
        scope: KeyScope,
        frames: impl ExactSizeIterator<Item = [&'a [u8]; 2]>,
        out: &mut Vec<u8>,
    ) {
        let table = self.table();
        let keys = table.scope(scope);
        let first_counter = self.counter.fetch_add(frames.len() as u64, Relaxed);
        for ([head, body], counter) in frames.zip(first_counter..) {
            let sealed = Sealed { run: self.run, counter, key: keys.sealing_key() };
            let header = sealed.encode(self.domain, head.len() + body.len() + TAG);
            let frame_start = out.len() + SEALED_HEADER;
            out.put(&header).put(head).put(body);
            // The header stays in the clear, but the tag covers it.
            let tag = keys
                .cipher
                .seal_in_place_separate_tag(nonce(counter), Aad::from(header), &mut out[frame_start..])
                .expect("a datagram is within the cipher's limit");
            out.put(tag.as_ref());
        }
    }
}
