//! Opens sealed datagrams, and lets through only those that are authentic and new.
//!
//! A recording is authentic too. So a sender's run is trusted only from the counter with which it
//! answered a fresh challenge.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ring::aead::{Aad, LessSafeKey};

use super::HEADER;
use super::key::{KeyId, random};
use super::key_store::{KeyScope, KeyScopes, KeyStore, find, nonce};
use super::window::Window;
use crate::wire::{Challenge, Frame, Rejected, Sealed};
use crate::{Network, Time};

/// A challenge is repeated no more often than this, and ever less often.
const CHALLENGE_EVERY: Duration = Duration::from_millis(2);
const CHALLENGE_AT_LEAST_EVERY: Duration = Duration::from_millis(250);
/// A run that has sent nothing new for this long is forgotten, and must answer again.
const FORGET_AFTER: Duration = Duration::from_secs(30);
/// The most ciphers that are kept for one run.
const CIPHERS: usize = 16;

/// Why a datagram yields no frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// It is not a frame of this domain that can be understood.
    Rejected(Rejected),
    /// It is a frame of this domain, and is not sealed.
    Plain,
    /// It is sealed with a key that this node lacks.
    UnknownKey(KeyId),
    /// It was changed, or made without the key.
    Forged,
    /// It was seen before, or is older than the sender's answer.
    Replayed,
    /// Its sender has not answered yet.
    Unproven,
    /// It was a challenge or an answer, and has been dealt with.
    Handshake,
}

#[derive(Debug)]
struct Run {
    ciphers: Vec<(KeyId, LessSafeKey)>,
    /// Where its answer came from, and what it has sent since.
    trusted: Option<(SocketAddr, Window)>,
    /// The challenge that it owes an answer to, when to repeat that, and the pause after that.
    challenge: Option<([u8; 16], Time, Duration)>,
    heard: Time,
}

/// The receiving side of a [`KeyStore`].
#[derive(Debug)]
pub struct Decryptor {
    key_store: Arc<KeyStore>,
    runs: BTreeMap<u64, Run>,
    most_runs: usize,
}

impl Decryptor {
    /// An opener that remembers up to `most_runs` senders, and trusts its own node at `address`.
    pub fn new(key_store: Arc<KeyStore>, address: SocketAddr, most_runs: usize) -> Self {
        let trusted = Some((address, Window::new(key_store.counter.load(Relaxed))));
        let own = Run { ciphers: Vec::new(), trusted, challenge: None, heard: Time::ZERO };
        Self { runs: [(key_store.run, own)].into(), key_store, most_runs }
    }

    /// Its keys.
    pub fn key_store(&self) -> &KeyStore {
        &self.key_store
    }

    /// Forgets the senders that have been silent for long.
    pub fn trim(&mut self, now: Time) {
        self.runs.retain(|_, run| now.since(run.heard) < FORGET_AFTER);
    }

    /// Decrypts `datagram` in place, and returns where its frame is. `network` must seal.
    pub fn open(
        &mut self,
        datagram: &mut [u8],
        from: SocketAddr,
        now: Time,
        network: &impl Network,
    ) -> Result<(Range<usize>, KeyScopes), Refusal> {
        let domain = self.key_store.domain;
        let (sealed, end) = match Frame::parse(datagram, domain).map_err(Refusal::Rejected)? {
            Frame::Sealed(sealed, end) => (sealed, end),
            _ => return Err(Refusal::Plain),
        };
        let (header, body) = datagram[..end].split_at_mut(HEADER);
        let (frame, scopes, run) = self.decrypt(sealed, header, body, now)?;
        let handshake = Challenge::parse(frame, domain).filter(|_| scopes.contains(KeyScope::DOMAIN));
        if let Some(Challenge { nonce, is_answer }) = handshake {
            if !is_answer {
                network.send(from.into(), &Challenge { nonce, is_answer: true }.encode(domain));
            } else if run.challenge.take_if(|(asked, ..)| *asked == nonce).is_some() {
                let window =
                    run.trusted.take().map_or_else(|| Window::new(sealed.counter), |(_, window)| window);
                (run.trusted, run.heard) = (Some((from, window)), now);
            }
        }
        match run.trusted.as_mut().filter(|(address, _)| *address == from) {
            Some(_) if handshake.is_some() => Err(Refusal::Handshake),
            Some((_, window)) => {
                window.admit(sealed.counter).then(|| run.heard = now).ok_or(Refusal::Replayed)?;
                Ok((HEADER..HEADER + frame.len(), scopes))
            }
            None => {
                let (nonce, due, pause) =
                    run.challenge.get_or_insert_with(|| (random(), now, CHALLENGE_EVERY));
                if now >= *due {
                    (*due, *pause) = (now + *pause, (*pause * 5 / 4).min(CHALLENGE_AT_LEAST_EVERY));
                    network.send(from.into(), &Challenge { nonce: *nonce, is_answer: false }.encode(domain));
                }
                Err(if handshake.is_some() { Refusal::Handshake } else { Refusal::Unproven })
            }
        }
    }

    /// Nothing is remembered of a datagram until it has proved authentic.
    fn decrypt<'a>(
        &mut self,
        sealed: Sealed,
        header: &[u8],
        body: &'a mut [u8],
        now: Time,
    ) -> Result<(&'a [u8], KeyScopes, &mut Run), Refusal> {
        let keys = self.key_store.scopes();
        let (secret, scopes) = find(&keys, sealed.key).ok_or(Refusal::UnknownKey(sealed.key))?;
        let known =
            self.runs.get(&sealed.run).and_then(|run| run.ciphers.iter().find(|(id, _)| *id == sealed.key));
        let mut fresh = None;
        let cipher = known.map_or_else(
            || &*fresh.insert(secret.cipher(self.key_store.domain, sealed.run)),
            |(_, cipher)| cipher,
        );
        let frame = cipher
            .open_in_place(nonce(sealed.counter), Aad::from(header), body)
            .map_err(|_| Refusal::Forged)?;
        if self.runs.len() >= self.most_runs && !self.runs.contains_key(&sealed.run) {
            // Recordings of old runs must not push out those that have answered.
            let spare = self
                .runs
                .iter()
                .min_by_key(|(_, run)| (run.trusted.is_some(), run.heard))
                .map(|(name, _)| *name);
            spare.and_then(|name| self.runs.remove(&name));
        }
        let new = || Run { ciphers: Vec::new(), trusted: None, challenge: None, heard: now };
        let run = self.runs.entry(sealed.run).or_insert_with(new);
        if let Some(cipher) = fresh {
            run.ciphers.truncate(CIPHERS - 1);
            run.ciphers.insert(0, (sealed.key, cipher));
        }
        Ok((frame, scopes, run))
    }
}
