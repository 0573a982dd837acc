//! Where datagrams come in: it checks their source, opens them if the node has keys, and parses them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::receiver::Packet;
use fanfare_multicast::seal::{Decryptor, KeyId, KeyScope, KeyScopes, Refusal};
use fanfare_multicast::wire::{Encoded, Frame, Rejected};
use fanfare_multicast::{Network, Time};

use super::{Context, Engine};
use crate::Notice;

/// An address with the wrong key is named once in this long, and only so many are.
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);
const COMPLAINTS: usize = 32;
/// Without multicast a stranger hears no other hello from this node, so it is also greeted this often.
const GREET_STRANGER_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Door {
    pub decryptor: Option<Decryptor>,
    /// Scratch space for the frames of one arrival.
    opened: Vec<(Range<usize>, KeyScopes)>,
    complaints: VecDeque<(SocketAddr, Time)>,
    greet_stranger_at: Time,
}

impl Door {
    pub fn new(decryptor: Option<Decryptor>) -> Self {
        Self { decryptor, ..Self::default() }
    }

    /// The key that the streams of `scope` are sealed with, unless it is the domain's.
    pub fn subject_key(&self, scope: KeyScope) -> Option<KeyId> {
        self.decryptor
            .as_ref()
            .filter(|_| scope != KeyScope::DOMAIN)
            .map(|decryptor| decryptor.key_store().first(scope))
    }

    /// Why a stream that is sealed with `key` is not what this node expects for `scope`.
    pub fn key_conflict(&self, scope: KeyScope, key: Option<KeyId>) -> Option<&'static str> {
        match (self.decryptor.as_ref().filter(|_| scope != KeyScope::DOMAIN), key) {
            (None, None) => None,
            (None, Some(_)) => Some("the supplier has a key for the subject, and the consumer has none"),
            (Some(_), None) => Some("the consumer has a key for the subject, and the supplier has none"),
            (Some(decryptor), Some(key)) => (!decryptor.key_store().holds(scope, key))
                .then_some("the supplier and the consumer have different keys for the subject"),
        }
    }
}

impl Engine {
    /// Takes in datagrams from `from` that lie end to end, `stride` bytes apart.
    pub fn handle(&mut self, from: SocketAddr, bytes: &Bytes, stride: usize, cx: &Context<'_, impl Network>) {
        let count = bytes.len().div_ceil(stride).max(1);
        self.stats.datagrams += count as u64;
        if !self.settings.accepts(from.ip()) && from != self.host.address {
            return self.stats.blocked += count as u64;
        }
        if self.door.decryptor.is_some() {
            return self.handle_sealed(from, bytes, stride, cx);
        }
        let footprint = bytes.capacity() / count;
        for start in (0..bytes.len()).step_by(stride) {
            self.handle_frame(
                from,
                (bytes, start..bytes.len().min(start + stride), footprint),
                KeyScopes::ALL,
                cx,
            );
        }
    }

    fn handle_sealed(
        &mut self,
        from: SocketAddr,
        bytes: &Bytes,
        stride: usize,
        cx: &Context<'_, impl Network>,
    ) {
        let (mut buffer, mut opened) = (self.pool.take(bytes.len()), std::mem::take(&mut self.door.opened));
        let copy = &mut buffer.bytes_mut()[..bytes.len()];
        copy.copy_from_slice(bytes);
        for (datagram, start) in copy.chunks_mut(stride).zip((0..).step_by(stride)) {
            let Some(decryptor) = &mut self.door.decryptor else { break };
            match decryptor.open(datagram, from, cx.now.time, cx.network) {
                Ok((frame, scopes)) => opened.push((start + frame.start..start + frame.end, scopes)),
                Err(refusal) => self.note_refusal(from, refusal, cx),
            }
        }
        let bytes = self.pool.lend(buffer, bytes.len());
        let footprint = bytes.capacity() / opened.len().max(1);
        opened
            .drain(..)
            .for_each(|(frame, scopes)| self.handle_frame(from, (&bytes, frame, footprint), scopes, cx));
        self.door.opened = opened;
    }

    /// `place` is a buffer, the frame's part of it, and its share of the memory.
    #[inline]
    fn handle_frame(
        &mut self,
        from: SocketAddr,
        place: (&Bytes, Range<usize>, usize),
        scopes: KeyScopes,
        cx: &Context<'_, impl Network>,
    ) {
        let (bytes, range, footprint) = place;
        match Frame::parse(&bytes[range.clone()], self.settings.domain) {
            Ok(Frame::Data(data, offset)) => {
                let start = range.start + offset;
                let records = start..start + data.layout.size();
                // Only a foreign stride can leave records unaligned.
                let bytes = if start.is_multiple_of(8) {
                    bytes.slice(records)
                } else {
                    self.pool.copy(&bytes[records])
                };
                self.handle_data(Packet { data, bytes, footprint }, scopes, cx.now);
            }
            Ok(frame) => {
                self.deliver(cx.now);
                self.handle_control(from, frame, scopes, cx);
            }
            Err(rejected) => self.note_refusal(from, Refusal::Rejected(rejected), cx),
        }
    }

    fn handle_control(
        &mut self,
        from: SocketAddr,
        frame: Frame<'_>,
        scopes: KeyScopes,
        cx: &Context<'_, impl Network>,
    ) {
        match frame {
            Frame::Data(..) | Frame::Challenge(_) => self.stats.unknown += 1,
            Frame::Heartbeat(heartbeat) => self.handle_heartbeat(&heartbeat, scopes, cx.now),
            Frame::Status(status, _)
                if self.outlets.get(&status.stream).is_some_and(|outlet| !scopes.contains(outlet.scope)) =>
            {
                self.stats.unauthentic += 1;
            }
            Frame::Status(status, naks) if !self.outlets.contains_key(&status.stream) => {
                self.handle_transfer_status(&status, naks, scopes, cx)
            }
            Frame::Status(status, naks) => {
                self.with_outlet(status.stream, cx, |_, state| {
                    state.sender.handle_status(&status, naks, cx.now, cx.network)
                });
            }
            _ if !scopes.contains(KeyScope::DOMAIN) => self.stats.unauthentic += 1,
            Frame::Hello(node) => self.handle_hello(node, from, cx.now.time),
            Frame::Bye(node) => self.handle_bye(node, from, cx),
            Frame::Link(segment) => self.handle_segment(&segment, from, cx),
            Frame::Probe(probe) => self.handle_probe(probe, from, cx),
            Frame::Echo(_) => {}
            Frame::Sealed(..) => self.complain(from, "it has a key, and this node has none".into(), cx),
        }
    }

    #[cold]
    fn note_refusal(&mut self, from: SocketAddr, refusal: Refusal, cx: &Context<'_, impl Network>) {
        match refusal {
            Refusal::Rejected(Rejected::Foreign) => self.stats.foreign += 1,
            Refusal::Rejected(Rejected::Unknown) => self.stats.unknown += 1,
            Refusal::Rejected(Rejected::Malformed) => self.stats.malformed += 1,
            Refusal::Forged => self.stats.unauthentic += 1,
            Refusal::Replayed | Refusal::Unproven => self.stats.replayed += 1,
            Refusal::Handshake if self.settings.uses_multicast() => {}
            // The hello that drew the challenge was dropped, and a caller's next one is long in coming.
            Refusal::Handshake => {
                cx.network.send(from.into(), &Encoded::hello(self.settings.domain, self.id))
            }
            Refusal::Plain => self.complain(from, "this node has a key, and it has none".into(), cx),
            // A peer that is being heard is sending a subject with its own key to a shared group.
            Refusal::UnknownKey(_) if self.peers.is_heard(from, cx.now.time) => self.stats.unwanted += 1,
            Refusal::UnknownKey(key) => {
                self.complain(from, format!("it has the key with the id {key}, which this node lacks"), cx)
            }
        }
    }

    fn complain(&mut self, address: SocketAddr, detail: String, cx: &Context<'_, impl Network>) {
        self.stats.unauthentic += 1;
        let complaints = &mut self.door.complaints;
        while complaints.front().is_some_and(|(_, at)| cx.now.time.since(*at) >= COMPLAIN_EVERY) {
            complaints.pop_front();
        }
        let is_news = complaints.len() < COMPLAINTS && complaints.iter().all(|(known, _)| *known != address);
        if is_news {
            complaints.push_back((address, cx.now.time));
            self.output.notices.push(Notice::KeyMismatch { address, subject: None, detail });
        }
        if is_news || (!self.settings.uses_multicast() && cx.now.time >= self.door.greet_stranger_at) {
            self.door.greet_stranger_at = cx.now.time + GREET_STRANGER_EVERY;
            // The other node then finds the same, even if it ends before the next hello.
            cx.network.send(address.into(), &Encoded::hello(self.settings.domain, self.id));
        }
    }
}
