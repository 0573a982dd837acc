//! Decrypts sealed datagrams, and lets through only those that are authentic and new.
//!
//! A recorded datagram is authentic too. So the decryptor sends each unknown sender a random challenge, and
//! trusts the sender's run only from the counter of the datagram that answers the challenge.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ring::aead::{Aad, LessSafeKey};

use super::key::{nonce, random};
use super::key_store::{KeyScopes, KeyStore};
use super::replay_window::ReplayWindow;
use crate::network::{KeyScope, Network};
use crate::time::Time;
use crate::wire::{Challenge, Frame, Frames, KeyId, Rejected, SEALED_HEADER, Sealed};

/// The pause between repeats of a challenge grows from the first of these to the second.
const MIN_CHALLENGE_INTERVAL: Duration = Duration::from_millis(2);
const MAX_CHALLENGE_INTERVAL: Duration = Duration::from_millis(250);
/// A run that has sent nothing new for this long is forgotten, and must answer a challenge again.
const RUN_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The most ciphers that are cached for one run.
const MAX_CIPHERS: usize = 16;

/// Why a datagram yields no frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// It is not a datagram of this domain that can be understood.
    Rejected(Rejected),
    /// It is a datagram of this domain, and is not sealed.
    Plain,
    /// It is sealed with a key that this node lacks.
    UnknownKey(KeyId),
    /// It was changed, or made without the key.
    Forged,
    /// It was seen before, or is older than its sender's answer to the challenge.
    Replayed,
    /// Its sender has not answered a challenge yet.
    Unproven,
    /// It was a challenge or an answer, and has been dealt with.
    Handshake,
}

/// Decrypts what a node receives, with the keys of a [`KeyStore`].
#[derive(Debug)]
pub struct Decryptor {
    key_store: Arc<KeyStore>,
    /// The senders of authentic datagrams, by the number of their run.
    runs: BTreeMap<u64, Run>,
    max_runs: usize,
}

/// A frame that has proved authentic, but may still be a replay.
struct Decrypted<'frame, 'run> {
    frame: &'frame [u8],
    scopes: KeyScopes,
    run: &'run mut Run,
}

impl Decryptor {
    /// A decryptor that remembers up to `max_runs` senders, and trusts its own node at `address`.
    pub fn new(key_store: Arc<KeyStore>, address: SocketAddr, max_runs: usize) -> Self {
        let mut own_run = Run::new(Time::ZERO);
        own_run.trust = Some(Trust { address, window: ReplayWindow::new(key_store.next_counter()) });
        Self { runs: [(key_store.run(), own_run)].into(), key_store, max_runs }
    }

    /// The keys that it decrypts with.
    pub fn key_store(&self) -> &KeyStore {
        &self.key_store
    }

    /// Forgets the senders that have been silent for long.
    pub fn trim(&mut self, now: Time) {
        self.runs.retain(|_, run| now.since(run.heard_at) < RUN_IDLE_TIMEOUT);
    }

    /// Decrypts `datagram` in place. Returns where in it the plain datagram is, and the scopes that hold its
    /// key.
    ///
    /// Challenges and answers are sent through `network`, which must seal them and send each alone.
    pub fn open(
        &mut self,
        datagram: &mut [u8],
        from: SocketAddr,
        now: Time,
        network: &impl Network,
    ) -> Result<(Range<usize>, KeyScopes), Refusal> {
        let domain = self.key_store.domain();
        let first = Frames::new(datagram, domain).next().transpose().map_err(Refusal::Rejected)?;
        let Some(Frame::Sealed(sealed, end)) = first else {
            return Err(Refusal::Plain);
        };
        let (header, body) = datagram[..end].split_at_mut(SEALED_HEADER);
        let Decrypted { frame, scopes, run } = self.decrypt(sealed, header, body, now)?;

        // Trust is given to a whole run, so only the domain's keys may take part in the handshake.
        if scopes.contains(KeyScope::DOMAIN)
            && let Some(Challenge { nonce, is_answer }) = Challenge::parse(frame, domain)
        {
            if is_answer {
                run.handle_answer(nonce, from, sealed.counter, now);
            } else {
                network.send(from.into(), &Challenge { nonce, is_answer: true }.encode());
            }
            if run.window_for(from).is_none() {
                run.challenge_if_due(from, now, network);
            }
            return Err(Refusal::Handshake);
        }

        let Some(window) = run.window_for(from) else {
            run.challenge_if_due(from, now, network);
            return Err(Refusal::Unproven);
        };
        if !window.admit(sealed.counter) {
            return Err(Refusal::Replayed);
        }
        run.heard_at = now;
        Ok((SEALED_HEADER..SEALED_HEADER + frame.len(), scopes))
    }

    /// Decrypts `body` in place, and finds or adds its sender's run.
    ///
    /// Nothing is stored until the datagram has proved authentic, so a forger cannot use up memory.
    fn decrypt<'frame>(
        &mut self,
        sealed: Sealed,
        header: &[u8],
        body: &'frame mut [u8],
        now: Time,
    ) -> Result<Decrypted<'frame, '_>, Refusal> {
        let table = self.key_store.table();
        let key = table.find(sealed.key).ok_or(Refusal::UnknownKey(sealed.key))?;
        let mut derived = None;
        let cipher = match self.runs.get(&sealed.run).and_then(|run| run.cached_cipher(sealed)) {
            Some(cached) => cached,
            None => derived.insert(key.secret.cipher(self.key_store.domain(), sealed.run, sealed.epoch())),
        };
        let frame = cipher
            .open_in_place(nonce(sealed.counter), Aad::from(header), body)
            .map_err(|_| Refusal::Forged)?;

        if self.runs.len() >= self.max_runs && !self.runs.contains_key(&sealed.run) {
            evict_one(&mut self.runs);
        }
        let run = self.runs.entry(sealed.run).or_insert_with(|| Run::new(now));
        if let Some(cipher) = derived {
            run.cache_cipher(sealed, cipher);
        }
        Ok(Decrypted { frame, scopes: key.scopes, run })
    }
}

/// Forgets the run that has been silent for longest. Runs that never answered go first, so that recordings of
/// old runs cannot push out live ones.
fn evict_one(runs: &mut BTreeMap<u64, Run>) {
    let victim = runs.iter().min_by_key(|(_, run)| (run.trust.is_some(), run.heard_at));
    if let Some((&number, _)) = victim {
        runs.remove(&number);
    }
}

/// What is known of one run of one sending node.
#[derive(Debug)]
struct Run {
    /// The ciphers that were derived for this run, newest first. Deriving one costs more than a decryption.
    ciphers: Vec<CachedCipher>,
    /// Set once the run has answered a challenge.
    trust: Option<Trust>,
    /// The challenge that the run has yet to answer. A trusted run has one if it was heard at another
    /// address.
    challenge: Option<PendingChallenge>,
    /// When the run was first seen, or last sent an answer or a datagram that was accepted.
    heard_at: Time,
}

#[derive(Debug)]
struct CachedCipher {
    key: KeyId,
    epoch: u64,
    cipher: LessSafeKey,
}

/// The state of a run that has proved to be live.
#[derive(Debug)]
struct Trust {
    /// Where its answer came from. Datagrams from other addresses are refused before they reach `window`, so
    /// a copy that an attacker sends first does not use up the original's counter.
    address: SocketAddr,
    window: ReplayWindow,
}

#[derive(Debug)]
struct PendingChallenge {
    nonce: [u8; 16],
    /// The earliest time to send the challenge again.
    repeat_at: Time,
    /// The pause that follows the next repeat.
    interval: Duration,
}

impl Run {
    fn new(now: Time) -> Self {
        Self { ciphers: Vec::new(), trust: None, challenge: None, heard_at: now }
    }

    #[inline]
    fn cached_cipher(&self, sealed: Sealed) -> Option<&LessSafeKey> {
        let is_right = |cached: &&CachedCipher| cached.key == sealed.key && cached.epoch == sealed.epoch();
        self.ciphers.iter().find(is_right).map(|cached| &cached.cipher)
    }

    fn cache_cipher(&mut self, sealed: Sealed, cipher: LessSafeKey) {
        self.ciphers.truncate(MAX_CIPHERS - 1);
        self.ciphers.insert(0, CachedCipher { key: sealed.key, epoch: sealed.epoch(), cipher });
    }

    /// The run's replay window, if the run is trusted at the address `from`.
    #[inline]
    fn window_for(&mut self, from: SocketAddr) -> Option<&mut ReplayWindow> {
        match &mut self.trust {
            Some(trust) if trust.address == from => Some(&mut trust.window),
            _ => None,
        }
    }

    /// Trusts the run at `from` if `nonce` is that of the pending challenge. `counter` is the answer's own.
    fn handle_answer(&mut self, nonce: [u8; 16], from: SocketAddr, counter: u64, now: Time) {
        if self.challenge.take_if(|pending| pending.nonce == nonce).is_none() {
            return;
        }
        match &mut self.trust {
            // A run that has moved keeps its window, so that its earlier datagrams cannot be replayed.
            Some(trust) => trust.address = from,
            None => self.trust = Some(Trust { address: from, window: ReplayWindow::new(counter) }),
        }
        self.heard_at = now;
    }

    /// Sends the run its challenge, unless that was sent too recently.
    fn challenge_if_due(&mut self, to: SocketAddr, now: Time, network: &impl Network) {
        let pending = self.challenge.get_or_insert_with(|| PendingChallenge {
            nonce: random(),
            repeat_at: now,
            interval: MIN_CHALLENGE_INTERVAL,
        });
        if now < pending.repeat_at {
            return;
        }
        pending.repeat_at = now + pending.interval;
        pending.interval = (pending.interval * 5 / 4).min(MAX_CHALLENGE_INTERVAL);
        network.send(to.into(), &Challenge { nonce: pending.nonce, is_answer: false }.encode());
    }
}
