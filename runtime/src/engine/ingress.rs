//! Turns the datagrams that arrive into frames.
//!
//! [`Ingress`] drops datagrams from addresses that the settings do not accept, decrypts the others if the
//! node has keys, and parses them. It counts whatever it drops, and tells the application when a host has the
//! wrong key or another version of the wire. It knows nothing of streams.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::receiver::Packet;
use fanfare_multicast::record::ALIGN;
use fanfare_multicast::seal::{Decryptor, KeyScopes, Refusal};
use fanfare_multicast::socket::Arrival;
use fanfare_multicast::wire::{
    DATA_HEADER, Farewell, Frame, Frames, Rejected, SEALED_HEADER, VERSION, pieces,
};
use fanfare_multicast::{NodeId, Time};

use super::context::{Context, Local};
use super::peers::PeerTable;
use crate::base::limits;
use crate::observe::notice::Notice;

/// An address with the wrong key or version is named in at most one notice in this long.
const MISMATCH_NOTICE_INTERVAL: Duration = Duration::from_secs(60);
/// The most addresses that are named in that time.
const MAX_MISMATCH_NOTICES: usize = 32;
/// Without multicast, a node with the wrong key or version hears no other hello from this one. So it gets one
/// this often.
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
    /// A farewell from a node whose run has not answered a challenge. It is authentic, and may be a replay.
    UnprovenFarewell(NodeId, Farewell<'a>),
    /// A hello from such a node.
    UnprovenHello,
}

/// The plain bytes of one read from a socket, which hold any number of datagrams.
#[derive(Debug)]
pub(super) struct FrameBuffer {
    bytes: Bytes,
    from: SocketAddr,
}

impl FrameBuffer {
    /// The frames of one of the buffer's datagrams.
    #[inline]
    pub fn frames(&self, datagram: &DatagramSpan, local: &Local) -> Frames<'_> {
        Frames::new(&self.bytes[datagram.range.clone()], local.settings.domain)
    }

    /// The share of the buffer's memory that `len` of its bytes have. A queue is charged that for keeping
    /// them alive.
    #[inline]
    fn footprint_of(&self, len: usize) -> usize {
        self.bytes.capacity() * len / self.bytes.len()
    }
}

/// Where one plain datagram lies in a [`FrameBuffer`].
#[derive(Debug)]
pub(super) struct DatagramSpan {
    range: Range<usize>,
    /// `None` if the datagram is authentic and may be a replay.
    scopes: Option<KeyScopes>,
}

/// A host that was named in a notice for having the wrong key or version.
#[derive(Debug)]
struct ReportedMismatch {
    address: SocketAddr,
    at: Time,
}

#[derive(Debug)]
pub(super) struct Ingress {
    /// `None` if the node has no keys. With keys, it reads only what one of them has encrypted.
    decryptor: Option<Decryptor>,
    /// The datagrams of the latest [`FrameBuffer`] that have not been parsed yet.
    unread: VecDeque<DatagramSpan>,
    /// Oldest first.
    reported_mismatches: VecDeque<ReportedMismatch>,
    next_mismatch_hello: Time,
    pieces: pieces::Joiner,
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
            pieces: pieces::Joiner::default(),
        }
    }

    /// Whether any datagram of `arrival` is a piece of a larger one, from an address that is read.
    #[inline]
    pub fn has_pieces(arrival: &Arrival, local: &Local) -> bool {
        let settings = &local.settings;
        arrival.bytes.chunks(arrival.stride).any(|datagram| pieces::is_piece(datagram, settings.domain))
            && (settings.accepts(arrival.from.ip()) || arrival.from == local.host.address)
    }

    /// The whole datagrams that `arrival` has or completes, each as an arrival of its own.
    #[cold]
    pub fn join_pieces(&mut self, arrival: &Arrival, cx: &mut Context<'_>) -> Vec<Arrival> {
        let from = arrival.from;
        let mut whole = Vec::new();
        for datagram in arrival.bytes.chunks(arrival.stride) {
            let bytes = if pieces::is_piece(datagram, cx.local.settings.domain) {
                let joined = self.pieces.add(from, datagram).inspect_err(|_| cx.out.stats.malformed += 1);
                let Ok(Some(joined)) = joined else { continue };
                cx.resources.pool.copy(&joined)
            } else {
                cx.resources.pool.copy(datagram)
            };
            whole.push(Arrival { from, stride: bytes.len(), bytes });
        }
        whole
    }

    /// Checks and decrypts the datagrams of one read. [`next_datagram`](Self::next_datagram) then gives them
    /// one by one.
    ///
    /// Returns `None` if their sender is blocked.
    #[inline]
    pub fn open(&mut self, arrival: Arrival, peers: &PeerTable, cx: &mut Context<'_>) -> Option<FrameBuffer> {
        debug_assert!(self.unread.is_empty(), "the datagrams of the previous read were not all taken");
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
            self.unread.push_back(DatagramSpan { range: start..end, scopes: Some(KeyScopes::ALL) });
        }
        Some(FrameBuffer { bytes, from })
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
            match decryptor.open(datagram, from, cx.now.time, &*cx.local.egress) {
                Ok((frame, scopes)) => {
                    let start = number * stride;
                    self.unread.push_back(DatagramSpan {
                        range: start + frame.start..start + frame.end,
                        scopes: Some(scopes),
                    });
                }
                Err(refusal) => {
                    // A node that has shut down cannot answer a challenge, so its farewells are read all the same.
                    if refusal == Refusal::Unproven {
                        let start = number * stride;
                        self.unread.push_back(DatagramSpan {
                            range: start + SEALED_HEADER..start + datagram.len(),
                            scopes: None,
                        });
                    }
                    self.count_refusal(from, refusal, peers, cx);
                }
            }
        }
        let bytes = cx.resources.pool.lend(buffer, encrypted.len());
        FrameBuffer { bytes, from }
    }

    #[inline]
    pub fn next_datagram(&mut self) -> Option<DatagramSpan> {
        self.unread.pop_front()
    }

    /// Takes one of the [frames](FrameBuffer::frames) of `datagram`. It counts one that could not be parsed.
    #[inline]
    pub fn take_frame<'a>(
        &mut self,
        frame: Result<Frame<'a>, Rejected>,
        datagram: &DatagramSpan,
        buffer: &FrameBuffer,
        cx: &mut Context<'_>,
    ) -> Option<Incoming<'a>> {
        let Some(scopes) = datagram.scopes else {
            return match frame {
                Ok(Frame::Farewell(node, farewell)) => Some(Incoming::UnprovenFarewell(node, farewell)),
                Ok(Frame::Hello(_)) => Some(Incoming::UnprovenHello),
                _ => None,
            };
        };
        match frame {
            Ok(Frame::Data(data, records_offset)) => {
                let start = datagram.range.start + records_offset;
                let records = start..start + data.layout.size();
                let footprint = buffer.footprint_of(DATA_HEADER + records.len());
                // Events are read in place, so they must be aligned. Only a stride that no Fanfare node would
                // choose leaves them unaligned.
                let bytes = if start.is_multiple_of(ALIGN) {
                    buffer.bytes.slice(records)
                } else {
                    cx.resources.pool.copy(&buffer.bytes[records])
                };
                Some(Incoming::Data(IncomingPacket { packet: Packet { data, bytes, footprint }, scopes }))
            }
            Ok(frame) => Some(Incoming::Control { frame, scopes }),
            Err(rejected) => {
                self.count_rejection(buffer.from, rejected, cx);
                None
            }
        }
    }

    /// Deals with an encrypted frame that has reached a node with no keys.
    pub fn handle_sealed_frame(&mut self, from: SocketAddr, cx: &mut Context<'_>) {
        self.report_key_mismatch(from, "it has a key, and this node has none".into(), cx);
    }

    /// Forgets the senders that have long been silent, and the datagrams that lack a piece.
    pub fn tick(&mut self, now: Time) {
        self.pieces.clear();
        if let Some(decryptor) = &mut self.decryptor {
            decryptor.trim(now);
        }
    }

    #[cold]
    fn count_refusal(&mut self, from: SocketAddr, refusal: Refusal, peers: &PeerTable, cx: &mut Context<'_>) {
        match refusal {
            Refusal::Rejected(rejected) => self.count_rejection(from, rejected, cx),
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

    #[cold]
    fn count_rejection(&mut self, address: SocketAddr, rejected: Rejected, cx: &mut Context<'_>) {
        match rejected {
            Rejected::Foreign => cx.out.stats.foreign += 1,
            Rejected::Unknown => cx.out.stats.unknown += 1,
            Rejected::Malformed => cx.out.stats.malformed += 1,
            Rejected::OtherVersion(version) => {
                cx.out.stats.unknown += 1;
                self.report_mismatch(
                    address,
                    Notice::OtherVersion { address, version, own_version: VERSION },
                    cx,
                );
            }
        }
    }

    fn report_key_mismatch(&mut self, address: SocketAddr, detail: String, cx: &mut Context<'_>) {
        cx.out.stats.unauthentic += 1;
        self.report_mismatch(address, Notice::KeyMismatch { address, subject: None, detail }, cx);
    }

    /// Tells the application that the node at `address` cannot be understood, unless it was told so lately.
    fn report_mismatch(&mut self, address: SocketAddr, notice: Notice, cx: &mut Context<'_>) {
        let now = cx.now.time;
        let reported = &mut self.reported_mismatches;
        while reported.front().is_some_and(|oldest| now.since(oldest.at) >= MISMATCH_NOTICE_INTERVAL) {
            reported.pop_front();
        }
        let is_new =
            reported.len() < MAX_MISMATCH_NOTICES && reported.iter().all(|known| known.address != address);
        if is_new {
            reported.push_back(ReportedMismatch { address, at: now });
            cx.out.post(notice);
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
