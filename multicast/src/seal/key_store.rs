//! A node's keys, and the sealing of what it sends.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use ring::aead::{Aad, LessSafeKey, Nonce};

use super::key::{Key, KeyId, Secret, random};
use super::{HEADER, OVERHEAD};
use crate::wire::{DATA_HEADER, Put, Sealed};
use crate::{Datagram, DatagramSocket, Destination, Domain, Network};

/// One list of keys: the domain's, or a subject pattern's. Each node numbers its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyScope(pub u8);

impl KeyScope {
    /// The keys of everything that has no others.
    pub const DOMAIN: Self = Self(0);
    /// How many there can be.
    pub const COUNT: usize = u64::BITS as usize;
}

/// The rings that hold the key that a frame was sealed with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyScopes(u64);

impl KeyScopes {
    /// What a node without keys takes every frame to have.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether `scope` is one of them.
    #[inline]
    pub fn contains(self, scope: KeyScope) -> bool {
        self.0 >> scope.0 & 1 != 0
    }
}

#[derive(Debug)]
pub(super) struct Keys {
    /// Not empty. The first seals.
    secrets: Vec<Secret>,
    cipher: LessSafeKey,
}

/// Any thread may seal with it.
#[derive(Debug)]
pub struct KeyStore {
    pub(super) domain: Domain,
    /// Random, so that each run of each node has ciphers of its own.
    pub(super) run: u64,
    /// It starts at random too, so that even two runs with one name would not share a nonce.
    pub(super) counter: AtomicU64,
    scopes: RwLock<Vec<Keys>>,
}

pub(super) fn nonce(counter: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&counter.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// The key with this id, and the rings that have it.
pub(super) fn find(scopes: &[Keys], id: KeyId) -> Option<(&Secret, KeyScopes)> {
    let found = scopes.iter().enumerate().filter_map(|(at, keys)| {
        Some((keys.secrets.iter().find(|secret| secret.id == id)?, KeyScopes(1 << at)))
    });
    found.reduce(|(secret, all), (_, one)| (secret, KeyScopes(all.0 | one.0)))
}

impl KeyStore {
    /// A vault with these rings, the domain's first. There are at most [`KeyScope::COUNT`], and none is empty.
    pub fn new(domain: Domain, scopes: &[Vec<Key>]) -> Self {
        let [run, counter] = [random(), random()].map(u64::from_le_bytes);
        let mut key_store = Self { domain, run, counter: (counter >> 3).into(), scopes: RwLock::default() };
        key_store.scopes = RwLock::new(scopes.iter().map(|keys| key_store.prepare(keys)).collect());
        key_store
    }

    fn prepare(&self, keys: &[Key]) -> Keys {
        let secrets: Vec<_> = keys.iter().map(Secret::new).collect();
        Keys { cipher: secrets[0].cipher(self.domain, self.run), secrets }
    }

    /// Replaces the keys of `scope`. There must be at least one.
    pub fn replace(&self, scope: KeyScope, keys: &[Key]) {
        let keys = self.prepare(keys);
        self.scopes.write().unwrap_or_else(PoisonError::into_inner)[usize::from(scope.0)] = keys;
    }

    pub(super) fn scopes(&self) -> RwLockReadGuard<'_, Vec<Keys>> {
        self.scopes.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The key that `scope` seals with.
    pub fn first(&self, scope: KeyScope) -> KeyId {
        self.scopes()[usize::from(scope.0)].secrets[0].id
    }

    /// Whether `scope` has this key.
    pub fn holds(&self, scope: KeyScope, id: KeyId) -> bool {
        find(&self.scopes(), id).is_some_and(|(_, scopes)| scopes.contains(scope))
    }

    /// Appends each of `frames`, which come in two parts, to `out`. The first key of `scope` encrypts them.
    fn seal<'a>(
        &self,
        scope: KeyScope,
        frames: impl ExactSizeIterator<Item = [&'a [u8]; 2]>,
        out: &mut Vec<u8>,
    ) {
        let (scopes, first) = (self.scopes(), self.counter.fetch_add(frames.len() as u64, Relaxed));
        let keys = &scopes[usize::from(scope.0)];
        for ([head, body], counter) in frames.zip(first..) {
            let (start, sealed) = (out.len(), Sealed { run: self.run, counter, key: keys.secrets[0].id });
            let header = sealed.encode(self.domain, head.len() + body.len() + OVERHEAD - HEADER);
            let frame = &mut out.put(&header).put(head).put(body)[start + HEADER..];
            let tag = keys.cipher.seal_in_place_separate_tag(nonce(counter), Aad::from(header), frame);
            out.put(tag.expect("a datagram is within the cipher's limit").as_ref());
        }
    }
}

/// A network that seals whatever is sent through it.
#[derive(Debug)]
pub struct Sealing<'a, N: ?Sized>(pub &'a KeyStore, pub &'a N);

fn with_scratch<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    thread_local! {
        static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    scratch.clear();
    let result = work(&mut scratch);
    let _ = SCRATCH.try_with(|kept| kept.set(scratch));
    result
}

impl<N: DatagramSocket + ?Sized> Network for Sealing<'_, N> {
    fn send(&self, to: Destination, frame: &[u8]) {
        with_scratch(|sealed| {
            self.0.seal(to.scope, [[frame, &[]]].into_iter(), sealed);
            self.1.send(to.address, sealed);
        });
    }

    fn send_burst(&self, to: Destination, burst: &[Datagram<'_>]) -> usize {
        with_scratch(|sealed| {
            self.0.seal(to.scope, burst.iter().map(|datagram| [&datagram.head[..], datagram.body]), sealed);
            let (mut datagrams, mut rest) = ([Datagram::EMPTY; Datagram::BURST], &sealed[..]);
            for (datagram, plain) in datagrams.iter_mut().zip(burst) {
                let whole;
                (whole, rest) = rest.split_at(DATA_HEADER + plain.body.len() + OVERHEAD);
                datagram.head.copy_from_slice(&whole[..DATA_HEADER]);
                datagram.body = &whole[DATA_HEADER..];
            }
            self.1.send_burst(to.address, &datagrams[..burst.len()])
        })
    }
}
