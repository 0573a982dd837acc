//! Nodes that seal for each other, with no socket between them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::replay_window::ReplayWindow;
use super::*;
use crate::egress::Egress;
use crate::egress::tests::Capture;
use crate::ids::{Domain, NodeId};
use crate::network::{Destination, Network};
use crate::time::Time;
use crate::wire::{Encoded, Source};

const DOMAIN: Domain = Domain(0x700);
const SOURCE: Source = Source { domain: DOMAIN, node: NodeId(9) };

/// One node's keys and decryptor.
struct End {
    key_store: Arc<KeyStore>,
    decryptor: Decryptor,
    address: SocketAddr,
    egress: Egress,
    sent: Arc<Capture>,
    now: Time,
}

impl End {
    /// A node with these scopes, in which each byte stands for the key that repeats it.
    fn new(port: u16, scopes: &[&[u8]]) -> Self {
        let keys = |scope: &&[u8]| scope.iter().map(|byte| Key::from([*byte; 32])).collect();
        let key_store = Arc::new(KeyStore::new(DOMAIN, &scopes.iter().map(keys).collect::<Vec<_>>()));
        let address = ([10, 0, 0, 1], port).into();
        let sent = Arc::new(Capture::default());
        Self {
            egress: Egress::new(sent.clone(), SOURCE, 1472, Some(Arc::clone(&key_store))),
            decryptor: Decryptor::new(Arc::clone(&key_store), address, 4),
            key_store,
            address,
            sent,
            now: Time::ZERO,
        }
    }

    /// A hello, sealed with the first key of `scope`.
    fn hello(&self, scope: KeyScope) -> Vec<u8> {
        self.egress.send(Destination { address: self.address, scope }, &Encoded::hello());
        self.sent.take_last()
    }

    fn open(&mut self, from: SocketAddr, datagram: &[u8]) -> Result<KeyScopes, Refusal> {
        let mut datagram = datagram.to_vec();
        self.now = self.now + Duration::from_millis(1);
        let (frame, scopes) = self.decryptor.open(&mut datagram, from, self.now, &self.egress)?;
        assert_eq!(datagram[frame], SOURCE.datagram(&[&Encoded::hello()]));
        Ok(scopes)
    }

    /// Hears from `other`, and lets the two talk until both are quiet.
    fn meet(&mut self, other: &mut Self) {
        assert_eq!(self.open(other.address, &other.hello(KeyScope::DOMAIN)), Err(Refusal::Unproven));
        let mut ends = [self, other];
        while let sent @ [_, ..] = &ends[0].sent.take()[..] {
            let from = ends[0].address;
            for datagram in sent {
                assert_eq!(ends[1].open(from, datagram), Err(Refusal::Handshake));
            }
            ends.swap(0, 1);
        }
    }
}

fn pair() -> [End; 2] {
    let [mut a, mut b] = [1, 2].map(|port| End::new(port, &[&[1]]));
    b.meet(&mut a);
    [a, b]
}

#[test]
fn one_challenge_makes_both_ends_trust_each_other_and_each_datagram_opens_once() {
    let [mut a, mut b] = pair();
    let first = a.hello(KeyScope::DOMAIN);
    let second = a.hello(KeyScope::DOMAIN);
    let opened = [&second, &first, &first, &second].map(|datagram| b.open(a.address, datagram).err());
    assert_eq!(opened, [None, None, Some(Refusal::Replayed), Some(Refusal::Replayed)]);
    assert!(a.open(b.address, &b.hello(KeyScope::DOMAIN)).is_ok());
}

#[test]
fn a_run_changes_its_cipher_and_goes_on_being_read() {
    let [a, mut b] = pair();
    for _ in 0..3 {
        let last_of_epoch = (1 << 23) - 1;
        a.key_store.skip(last_of_epoch - (a.key_store.next_counter() & last_of_epoch));
        let before = a.hello(KeyScope::DOMAIN);
        let after = a.hello(KeyScope::DOMAIN);
        assert!(b.open(a.address, &after).is_ok() && b.open(a.address, &before).is_ok());
    }

    let secret = key::Secret::new(&Key::from([1; 32]));
    let tag_in = |epoch| {
        let cipher = secret.cipher(DOMAIN, 1, epoch);
        let tag = cipher.seal_in_place_separate_tag(key::nonce(0), ring::aead::Aad::empty(), &mut []);
        tag.unwrap().as_ref().to_vec()
    };
    assert_ne!(tag_in(0), tag_in(1));
}

#[test]
fn a_change_to_any_bit_is_refused() {
    let [a, mut b] = pair();
    let datagram = a.hello(KeyScope::DOMAIN);
    for bit in 0..8 * datagram.len() {
        let mut changed = datagram.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(b.open(a.address, &changed).is_err(), "bit {bit}");
    }
    assert!(b.open(a.address, &datagram).is_ok() && b.sent.take().is_empty());
}

#[test]
fn a_recording_is_refused_by_a_later_receiver_whether_or_not_its_sender_lives() {
    let [mut a, mut earlier, mut later] = [1, 2, 3].map(|port| End::new(port, &[&[1]]));
    _ = earlier.open(a.address, &a.hello(KeyScope::DOMAIN));
    _ = a.open(earlier.address, &earlier.sent.take()[0]);
    let mut recording = a.sent.take();
    recording.push(a.hello(KeyScope::DOMAIN));
    for datagram in recording.iter().cycle().take(20) {
        assert!(later.open(a.address, datagram).is_err());
    }
    later.now = later.now + Duration::from_secs(1);
    later.sent.take();
    later.meet(&mut a);
    assert_eq!(later.open(a.address, recording.last().unwrap()), Err(Refusal::Replayed));
    assert!(later.open(a.address, &a.hello(KeyScope::DOMAIN)).is_ok());
}

#[test]
fn a_copy_from_another_address_does_not_use_up_the_original() {
    let [a, mut b] = pair();
    let datagram = a.hello(KeyScope::DOMAIN);
    assert_eq!(b.open(([10, 0, 0, 66], 1).into(), &datagram), Err(Refusal::Unproven));
    assert!(b.open(a.address, &datagram).is_ok());
}

#[test]
fn runs_that_never_answer_do_not_push_out_those_that_did() {
    let [a, mut b] = pair();
    for port in 10..50 {
        assert!(b.open(a.address, &End::new(port, &[&[1]]).hello(KeyScope::DOMAIN)).is_err());
    }
    assert!(b.open(a.address, &a.hello(KeyScope::DOMAIN)).is_ok());
}

#[test]
fn a_frame_opens_under_the_scopes_that_hold_its_key() {
    let mut a = End::new(1, &[&[1], &[2], &[3]]);
    let mut b = End::new(2, &[&[9, 1], &[5], &[2]]);
    a.key_store.replace(KeyScope::DOMAIN, &[[1; 32].into(), [9; 32].into()]);
    b.meet(&mut a);
    let scopes = b.open(a.address, &a.hello(KeyScope(1))).unwrap();
    assert_eq!([0, 1, 2].map(|scope| scopes.contains(KeyScope(scope))), [false, false, true]);
    assert_eq!(
        b.open(a.address, &a.hello(KeyScope(2))),
        Err(Refusal::UnknownKey(a.key_store.first(KeyScope(2))))
    );
    assert_eq!(b.open(a.address, &SOURCE.datagram(&[&Encoded::hello()])), Err(Refusal::Plain));
}

#[test]
fn a_window_admits_a_counter_once_and_only_while_it_is_recent() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut window = ReplayWindow::new(1000);
    let mut seen = BTreeSet::new();
    let mut top = 1000;
    for _ in 0..200_000 {
        let reach = rng.choice([10, 10, 1000, 100_000]).unwrap();
        let jump = rng.u64(..reach);
        let ahead = if rng.u8(..50) == 0 { top + jump } else { top };
        let counter = ahead.saturating_sub(rng.u64(..reach));
        let recent = counter >= 1000 && counter / 64 + 1024 > top / 64;
        assert_eq!(window.admit(counter), recent && seen.insert(counter), "{counter} after {top}");
        top = top.max(counter);
    }
}

#[test]
fn a_key_reads_back_and_is_not_shown() {
    let key = Key::generate();
    assert_eq!(key.expose().to_uppercase().parse::<Key>().unwrap().expose(), key.expose());
    assert!(key.expose() != Key::generate().expose() && !format!("{key:?}").contains(&key.expose()[..8]));
    for text in ["", &key.expose()[1..], &key.expose().replacen(|_| true, "+", 1)] {
        assert!(text.parse::<Key>().is_err());
    }
}
