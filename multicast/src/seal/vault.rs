//! A node's keys, and the sealing of what it sends.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use ring::aead::{Aad, LessSafeKey, Nonce};

use super::key::{Key, KeyId, Secret, random};
use super::{HEADER, OVERHEAD};
use crate::wire::{DATA_HEADER, DOMAIN_BYTES, Put, Sealed};
use crate::{Datagram, Domain, Network};

/// One list of keys: the domain's, or a subject pattern's. Each node numbers its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ring(pub u8);

impl Ring {
    /// The keys of everything that has no others.
    pub const DOMAIN: Self = Self(0);
    /// How many there can be.
    pub const COUNT: usize = u64::BITS as usize;

    /// What a stream puts in its frames in the place of `domain`, to have them sealed with this ring.
    /// Sealing puts the domain back.
    pub fn mark(self, domain: Domain) -> Domain {
        Domain(domain.0 ^ u64::from(self.0))
    }
}

/// The rings that hold the key that a frame was sealed with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rings(u64);

impl Rings {
    /// What a node without keys takes every frame to have.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether `ring` is one of them.
    #[inline]
    pub fn contains(self, ring: Ring) -> bool {
        self.0 >> ring.0 & 1 != 0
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
pub struct Vault {
    pub(super) domain: Domain,
    /// Random, so that each run of each node has ciphers of its own.
    pub(super) run: u64,
    /// It starts at random too, so that even two runs with one name would not share a nonce.
    pub(super) counter: AtomicU64,
    rings: RwLock<Vec<Keys>>,
}

pub(super) fn nonce(counter: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&counter.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// The key with this id, and the rings that have it.
pub(super) fn find(rings: &[Keys], id: KeyId) -> Option<(&Secret, Rings)> {
    let found = rings
        .iter()
        .enumerate()
        .filter_map(|(at, keys)| Some((keys.secrets.iter().find(|secret| secret.id == id)?, Rings(1 << at))));
    found.reduce(|(secret, all), (_, one)| (secret, Rings(all.0 | one.0)))
}

impl Vault {
    /// A vault with these rings, the domain's first. There are at most [`Ring::COUNT`], and none is empty.
    pub fn new(domain: Domain, rings: &[Vec<Key>]) -> Self {
        let [run, counter] = [random(), random()].map(u64::from_le_bytes);
        let mut vault = Self { domain, run, counter: (counter >> 3).into(), rings: RwLock::default() };
        vault.rings = RwLock::new(rings.iter().map(|keys| vault.prepare(keys)).collect());
        vault
    }

    fn prepare(&self, keys: &[Key]) -> Keys {
        let secrets: Vec<_> = keys.iter().map(Secret::new).collect();
        Keys { cipher: secrets[0].cipher(self.domain, self.run), secrets }
    }

    /// Replaces the keys of `ring`. There must be at least one.
    pub fn replace(&self, ring: Ring, keys: &[Key]) {
        let keys = self.prepare(keys);
        self.rings.write().unwrap_or_else(PoisonError::into_inner)[usize::from(ring.0)] = keys;
    }

    pub(super) fn rings(&self) -> RwLockReadGuard<'_, Vec<Keys>> {
        self.rings.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The key that `ring` seals with.
    pub fn first(&self, ring: Ring) -> KeyId {
        self.rings()[usize::from(ring.0)].secrets[0].id
    }

    /// Whether `ring` has this key.
    pub fn holds(&self, ring: Ring, id: KeyId) -> bool {
        find(&self.rings(), id).is_some_and(|(_, rings)| rings.contains(ring))
    }

    /// Appends each of `frames`, which come in two parts, to `out`. They are all for one ring.
    fn seal<'a>(&self, frames: impl ExactSizeIterator<Item = [&'a [u8]; 2]>, out: &mut Vec<u8>) {
        let (rings, first) = (self.rings(), self.counter.fetch_add(frames.len() as u64, Relaxed));
        let domain = self.domain.0.to_le_bytes();
        for ([head, body], counter) in frames.zip(first..) {
            let keys = &rings[usize::from(head[DOMAIN_BYTES.start] ^ domain[0])];
            let (start, sealed) = (out.len(), Sealed { run: self.run, counter, key: keys.secrets[0].id });
            let header = sealed.encode(self.domain, head.len() + body.len() + OVERHEAD - HEADER);
            let frame = &mut out.put(&header).put(head).put(body)[start + HEADER..];
            frame[DOMAIN_BYTES].copy_from_slice(&domain);
            let tag = keys.cipher.seal_in_place_separate_tag(nonce(counter), Aad::from(header), frame);
            out.put(tag.expect("a datagram is within the cipher's limit").as_ref());
        }
    }
}

/// A network that seals whatever is sent through it.
#[derive(Debug)]
pub struct Sealing<'a, N>(pub &'a Vault, pub &'a N);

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

impl<N: Network> Network for Sealing<'_, N> {
    fn send(&self, to: SocketAddr, frame: &[u8]) {
        with_scratch(|sealed| {
            self.0.seal([[frame, &[]]].into_iter(), sealed);
            self.1.send(to, sealed);
        });
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        with_scratch(|sealed| {
            self.0.seal(burst.iter().map(|datagram| [&datagram.head[..], datagram.body]), sealed);
            let (mut datagrams, mut rest) = ([Datagram::EMPTY; Datagram::BURST], &sealed[..]);
            for (datagram, plain) in datagrams.iter_mut().zip(burst) {
                let whole;
                (whole, rest) = rest.split_at(DATA_HEADER + plain.body.len() + OVERHEAD);
                datagram.head.copy_from_slice(&whole[..DATA_HEADER]);
                datagram.body = &whole[DATA_HEADER..];
            }
            self.1.send_burst(to, &datagrams[..burst.len()])
        })
    }
}
