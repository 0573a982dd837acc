//! Turns the datagrams that arrive into frames.
//!
//! [`Ingress`] drops datagrams from addresses that the settings do not accept, decrypts the others if the
//! node has keys, and parses them. It counts whatever it drops, and tells the application when a host has the
//! wrong key. It knows nothing of streams.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::receiver::Packet;
use fanfare_multicast::record::ALIGN;
use fanfare_multicast::seal::{Decryptor, KeyScopes, Refusal};
use fanfare_multicast::socket::Arrival;
use fanfare_multicast::wire::{Frame, Rejected};

use super::context::{Context, Local};
use super::peers::PeerTable;
use crate::base::limits;
use crate::observe::notice::Notice;

/// An address with the wrong key is named in at most one notice in this long.
const MISMATCH_NOTICE_INTERVAL: Duration = Duration::from_secs(60);
/// The most addresses that are named in that time.
const MAX_MISMATCH_NOTICES: usize = 32;
/// Without multicast, a node with the wrong key hears no other hello from this one. So it gets one this
/// often.
const MISMATCH_HELLO_INTERVAL: Duration = Duration::from_millis(50);

/// A packet of a stream, and the key scopes whose key protected it.
#[derive(Debug)]
pub(super) struct IncomingPacket {
    pub packet: Packet,
    pub scopes: KeyScopes,
}

/// A frame that has passed every check that does not depend on its stream.
#[derive(Debug)]
pub(super) enum Incoming<'a> {
    Data(IncomingPacket),
    /// Any frame but data. `scopes` are the key scopes whose key protected it.
    Control {
        frame: Frame<'a>,
        scopes: KeyScopes,
    },
}

/// The plain bytes of one read from a socket, which hold any number of frames.
#[derive(Debug)]
pub(super) struct FrameBuffer {
    bytes: Bytes,
    /// Each frame's share of the buffer's memory, which a queue is charged for keeping the frame alive.
    footprint: usize,
}

/// Where one frame lies in a [`FrameBuffer`].
#[derive(Debug)]
struct FrameSpan {
    range: Range<usize>,
    scopes: KeyScopes,
}

/// A host that was named in a notice for having the wrong key.
#[derive(Debug)]
struct ReportedMismatch {
    address: SocketAddr,
    at: Time,
}

#[derive(Debug)]
pub(super) struct Ingress {
    /// `None` if the node has no keys. With keys, it reads only what one of them has encrypted.
    decryptor: Option<Decryptor>,
    /// The frames of the latest [`FrameBuffer`] that have not been parsed yet.
    unread: VecDeque<FrameSpan>,
    /// Oldest first.
    reported_mismatches: VecDeque<ReportedMismatch>,
    next_mismatch_hello: Time,
}

impl Ingress {
    pub fn new(local: &Local) -> Self {
        // Beside the peers, there is room for as many senders that have not answered their challenge yet.
        let max_senders = 2 * limits::NODES;
        let key_store = local.egress.key_store().map(Arc::clone);
        Self {
            decryptor: key_store.map(|key_store| Decryptor::new(key_store, local.host.address, max_senders)),
            unread: VecDeque::new(),
            reported_mismatches: VecDeque::new(),
            next_mismatch_hello: Time::ZERO,
        }
    }

    /// Checks and decrypts the datagrams of one read. [`next_frame`](Self::next_frame) then parses them one
    /// by one.
    ///
    /// Returns `None` if their sender is blocked.
    #[inline]
    pub fn open(&mut self, arrival: Arrival, peers: &PeerTable, cx: &mut Context<'_>) -> Option<FrameBuffer> {
        debug_assert!(self.unread.is_empty(), "the frames of the previous read were not all taken");
        let Arrival { from, bytes, stride } = arrival;
        let datagrams = bytes.len().div_ceil(stride).max(1);
        cx.out.stats.datagrams += datagrams as u64;
        if !cx.local.settings.accepts(from.ip()) && from != cx.local.host.address {
            cx.out.stats.blocked += datagrams as u64;
            return None;
        }
        if self.decryptor.is_some() {
            return Some(self.decrypt(from, &bytes, stride, peers, cx));
        }
        for start in (0..bytes.len()).step_by(stride) {
            let end = bytes.len().min(start + stride);
            self.unread.push_back(FrameSpan { range: start..end, scopes: KeyScopes::ALL });
        }
        Some(FrameBuffer { footprint: bytes.capacity() / datagrams, bytes })
    }

    /// Decrypts datagrams that lie `stride` bytes apart. It works on a copy, because `encrypted` may be
    /// shared.
    fn decrypt(
        &mut self,
        from: SocketAddr,
        encrypted: &Bytes,
        stride: usize,
        peers: &PeerTable,
        cx: &mut Context<'_>,
    ) -> FrameBuffer {
        let mut buffer = cx.resources.pool.take(encrypted.len());
        let copy = &mut buffer.bytes_mut()[..encrypted.len()];
        copy.copy_from_slice(encrypted);
        for (number, datagram) in copy.chunks_mut(stride).enumerate() {
            let Some(decryptor) = &mut self.decryptor else { break };
            match decryptor.open(datagram, from, cx.now.time, cx.egress()) {
                Ok((frame, scopes)) => {
                    let start = number * stride;
                    self.unread
                        .push_back(FrameSpan { range: start + frame.start..start + frame.end, scopes });
                }
                Err(refusal) => self.count_refusal(from, refusal, peers, cx),
            }
        }
        let bytes = cx.resources.pool.lend(buffer, encrypted.len());
        FrameBuffer { footprint: bytes.capacity() / self.unread.len().max(1), bytes }
    }

    /// Parses the next frame of `buffer`. It counts and skips those that cannot be parsed.
    #[inline]
    pub fn next_frame<'a>(&mut self, buffer: &'a FrameBuffer, cx: &mut Context<'_>) -> Option<Incoming<'a>> {
        loop {
            let FrameSpan { range, scopes } = self.unread.pop_front()?;
            match Frame::parse(&buffer.bytes[range.clone()], cx.local.settings.domain) {
                Ok(Frame::Data(data, records_offset)) => {
                    let start = range.start + records_offset;
                    let records = start..start + data.layout.size();
                    // Events are read in place, so they must be aligned. Only a stride that no Fanfare node
                    // would choose leaves them unaligned.
                    let bytes = if start.is_multiple_of(ALIGN) {
                        buffer.bytes.slice(records)
                    } else {
                        cx.resources.pool.copy(&buffer.bytes[records])
                    };
                    let packet = Packet { data, bytes, footprint: buffer.footprint };
                    return Some(Incoming::Data(IncomingPacket { packet, scopes }));
                }
                Ok(frame) => return Some(Incoming::Control { frame, scopes }),
                Err(rejected) => count_rejection(rejected, cx),
            }
        }
    }

    /// Deals with an encrypted frame that has reached a node with no keys.
    pub fn handle_sealed_frame(&mut self, from: SocketAddr, cx: &mut Context<'_>) {
        self.report_key_mismatch(from, "it has a key, and this node has none".into(), cx);
    }

    /// Forgets the senders that have long been silent.
    pub fn tick(&mut self, now: Time) {
        if let Some(decryptor) = &mut self.decryptor {
            decryptor.trim(now);
        }
    }

    #[cold]
    fn count_refusal(&mut self, from: SocketAddr, refusal: Refusal, peers: &PeerTable, cx: &mut Context<'_>) {
        match refusal {
            Refusal::Rejected(rejected) => count_rejection(rejected, cx),
            Refusal::Forged => cx.out.stats.unauthentic += 1,
            Refusal::Replayed | Refusal::Unproven => cx.out.stats.replayed += 1,
            Refusal::Handshake if cx.local.settings.uses_multicast() => {}
            // The hello that drew the challenge was dropped, and without multicast the next is long in
            // coming.
            Refusal::Handshake => cx.local.send_hello(from),
            Refusal::Plain => {
                self.report_key_mismatch(from, "this node has a key, and it has none".into(), cx)
            }
            // A peer whose other frames are readable has the domain's key. So this frame belongs to a subject
            // with a key of its own, which shares a multicast group with a subject that this node receives.
            Refusal::UnknownKey(_) if peers.has_heard_from(from, cx.now.time) => cx.out.stats.unwanted += 1,
            Refusal::UnknownKey(key) => {
                let detail = format!("it has the key with the id {key}, which this node lacks");
                self.report_key_mismatch(from, detail, cx);
            }
        }
    }

    /// Tells the application that the node at `address` has other keys, unless it was told so lately.
    fn report_key_mismatch(&mut self, address: SocketAddr, detail: String, cx: &mut Context<'_>) {
        let now = cx.now.time;
        cx.out.stats.unauthentic += 1;
        let reported = &mut self.reported_mismatches;
        while reported.front().is_some_and(|oldest| now.since(oldest.at) >= MISMATCH_NOTICE_INTERVAL) {
            reported.pop_front();
        }
        let is_new =
            reported.len() < MAX_MISMATCH_NOTICES && reported.iter().all(|known| known.address != address);
        if is_new {
            reported.push_back(ReportedMismatch { address, at: now });
            cx.out.post(Notice::KeyMismatch { address, subject: None, detail });
        }
        // A hello lets the other node find the mismatch too, even if it ends before this node's next regular
        // one.
        let is_hello_due = !cx.local.settings.uses_multicast() && now >= self.next_mismatch_hello;
        if is_new || is_hello_due {
            self.next_mismatch_hello = now + MISMATCH_HELLO_INTERVAL;
            cx.local.send_hello(address);
        }
    }
}

#[cold]
fn count_rejection(rejected: Rejected, cx: &mut Context<'_>) {
    match rejected {
        Rejected::Foreign => cx.out.stats.foreign += 1,
        Rejected::Unknown => cx.out.stats.unknown += 1,
        Rejected::Malformed => cx.out.stats.malformed += 1,
    }
}
