//! The receiving end of a reliable stream: one for each node, however many consumers it has.
//!
//! It puts packets in order, asks for those that are missing, and hands on [`Chunk`]s. What is lost
//! for good shows as a gap between their sequences, or before [`Receiver::sequence`].

mod assembler;
mod chunk;
mod holes;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;

pub use chunk::Chunk;

use self::assembler::Assembler;
use self::holes::Holes;
use crate::buffer::{Bytes, Pool};
use crate::seal::KeyScope;
use crate::sender::Start;
use crate::wire::{Credit, Data, Heartbeat, Status};
use crate::{Domain, Network, NodeId, PacketNumber, Sequence, StreamId, Time};

/// The most packets that are asked for and not yet here.
const REPAIRS_IN_FLIGHT: u64 = 256;

/// A data datagram that arrived.
#[derive(Debug)]
pub struct Packet {
    /// Its header.
    pub data: Data,
    /// What follows the header.
    pub bytes: Bytes,
    /// Its share of the buffer that it is in.
    pub footprint: usize,
}

/// The fixed facts of a received stream.
#[derive(Debug, Clone)]
pub struct Config {
    /// Its domain.
    pub domain: Domain,
    /// The keys that protect its frames.
    pub scope: KeyScope,
    /// Its identity.
    pub stream: StreamId,
    /// This node.
    pub node: NodeId,
    /// Where its sender listens.
    pub source: SocketAddr,
    /// Where this node's part of it begins.
    pub start: Start,
    /// The most packets that are kept, out of order or for a consumer that has no room.
    pub span: u64,
    /// The largest record that is put together.
    pub max_record: usize,
}

/// How much more the node can take of a stream.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    /// The first packet that a consumer has been handed and had no room for.
    pub backed_up: Option<PacketNumber>,
    /// The stream's share of the socket buffer, in packets.
    pub window: u32,
    /// The room in the consumers' queues.
    pub credit: Credit,
}

/// What a receiver has seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Packets that were missing and then arrived.
    pub repaired: u64,
    /// Packets that had arrived before.
    pub duplicates: u64,
    /// Packets that there was no room for. They are asked for again later.
    pub overruns: u64,
    /// Statuses that asked for repairs.
    pub naks: u64,
}

/// The state of one stream at one receiving node.
#[derive(Debug)]
pub struct Receiver {
    config: Config,
    /// The first packet that has not been handed on.
    next: PacketNumber,
    /// Each packet from `next` to this one is either in `early` or in `holes`.
    tracked: PacketNumber,
    heard: PacketNumber,
    /// Every record before this one starts before `heard`. Packets that are kept do not move it.
    heard_sequence: Sequence,
    backed_up: Option<PacketNumber>,
    /// Packets from `next` on that came before their turn, and when.
    early: VecDeque<Option<(Packet, Time)>>,
    early_bytes: usize,
    holes: Holes,
    ranges: Vec<Range<PacketNumber>>,
    assembler: Assembler,
    missed: u32,
    /// Whether the sender has dropped what this node lacked, and the node has not caught up since.
    overtaken: bool,
    status_due: bool,
}

impl Receiver {
    /// A receiver whose first status tells the sender that it has joined.
    pub fn new(config: Config) -> Self {
        let Start { packet, sequence } = config.start;
        Self {
            next: packet,
            tracked: packet,
            heard: packet,
            heard_sequence: sequence,
            backed_up: None,
            early: VecDeque::new(),
            early_bytes: 0,
            holes: Holes::default(),
            ranges: Vec::new(),
            assembler: Assembler::new(sequence, config.max_record),
            missed: 0,
            overtaken: false,
            status_due: true,
            config,
        }
    }

    /// Its fixed facts.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every record before this one has been handed on or is lost.
    pub fn sequence(&self) -> Sequence {
        self.assembler.sequence
    }

    /// Every record before this one is known to have been sent.
    pub fn heard_of(&self) -> Sequence {
        self.heard_sequence.max(self.sequence())
    }

    /// The memory held by what cannot be handed on yet.
    pub fn buffered(&self) -> usize {
        self.early_bytes + self.assembler.buffered()
    }

    /// Whether `packet` is the one that the receiver is waiting for.
    pub fn is_next(&self, packet: PacketNumber) -> bool {
        packet == self.next
    }

    /// Whether it is asking for any packets.
    pub fn is_missing(&self) -> bool {
        !self.holes.is_empty()
    }

    /// Whether [`poll`](Self::poll) may have something to send.
    pub fn wants_poll(&self) -> bool {
        self.status_due || !self.holes.is_empty() || self.tracked < self.heard
    }

    /// Makes the next [`poll`](Self::poll) send a status.
    pub fn report(&mut self) {
        self.status_due = true;
    }

    fn limit(&self) -> PacketNumber {
        self.backed_up.unwrap_or(self.next) + self.config.span
    }

    /// Takes in a packet, and adds to `out` whatever it completes.
    #[inline]
    pub fn handle_data(
        &mut self,
        packet: Packet,
        now: Time,
        pool: &mut Pool,
        out: &mut Vec<Chunk>,
        counters: &mut Counters,
    ) {
        let number = packet.data.packet;
        self.status_due |= packet.data.solicit;
        self.heard = self.heard.max(number + 1);
        if number >= self.limit() {
            let end = packet.data.sequence + u64::from(packet.data.layout.count);
            self.heard_sequence = self.heard_sequence.max(end);
            counters.overruns += 1;
            return;
        }
        if number >= self.tracked {
            self.track(number);
            self.tracked = number + 1;
        } else if self.holes.fill(number, now) {
            counters.repaired += 1;
        } else {
            counters.duplicates += 1;
            return;
        }
        if number == self.next && self.early.is_empty() {
            self.next += 1;
            self.assembler.push(packet, now, pool, out);
        } else {
            let slot = number.since(self.next) as usize;
            if slot >= self.early.len() {
                self.early.resize_with(slot + 1, || None);
            }
            self.early_bytes += packet.footprint;
            self.early[slot] = Some((packet, now));
            self.advance(self.next, pool, out);
        }
        self.overtaken &= self.next < self.heard;
    }

    /// Takes in a heartbeat, and adds to `out` whatever was waiting for packets that are gone.
    pub fn handle_heartbeat(&mut self, heartbeat: &Heartbeat, pool: &mut Pool, out: &mut Vec<Chunk>) {
        self.status_due |= heartbeat.solicit;
        self.heard = self.heard.max(heartbeat.next);
        self.heard_sequence = self.heard_sequence.max(heartbeat.sequence);
        if heartbeat.oldest > self.next {
            // A node that is overtaken twice is slower than the stream. It rejoins at the front,
            // rather than chase the end of the repair buffer and lose a little all the time.
            let hopeless = self.overtaken && self.heard.since(heartbeat.oldest) > self.config.span;
            self.advance(if hopeless { self.heard } else { heartbeat.oldest }, pool, out);
            self.overtaken = self.next < self.heard;
            self.status_due = true;
        }
        if self.next >= heartbeat.next {
            self.assembler.sequence = self.assembler.sequence.max(heartbeat.sequence);
        }
    }

    /// Gives up on everything that is missing, because no repair will come.
    pub fn give_up(&mut self, pool: &mut Pool, out: &mut Vec<Chunk>) {
        self.advance(self.heard, pool, out);
        self.assembler.abandon();
        self.assembler.pass(self.heard_sequence);
    }

    /// Notes that the packets from `tracked` to `end` are missing.
    #[inline]
    fn track(&mut self, end: PacketNumber) {
        if self.tracked < end {
            self.missed = self.missed.wrapping_add(end.since(self.tracked) as u32);
            self.holes.add(self.tracked..end);
            self.tracked = end;
        }
    }

    /// Hands on packets in order, without waiting for any before `floor`.
    fn advance(&mut self, floor: PacketNumber, pool: &mut Pool, out: &mut Vec<Chunk>) {
        while self.early.front().is_some_and(|slot| slot.is_some() || self.next < floor) {
            self.next += 1;
            match self.early.pop_front().flatten() {
                Some((packet, arrived)) => {
                    self.early_bytes -= packet.footprint;
                    self.assembler.push(packet, arrived, pool, out);
                }
                None => self.assembler.abandon(),
            }
        }
        if self.next < floor {
            self.next = floor;
            self.assembler.abandon();
        }
        if self.next >= self.heard {
            // Once this is acknowledged no heartbeat follows that could tell what was skipped.
            self.assembler.pass(self.heard_sequence);
        }
        self.tracked = self.tracked.max(self.next);
        self.holes.forget(self.next);
    }

    /// Sends a status if one is due, numbered from `serial`. Returns when to call again.
    pub fn poll(
        &mut self,
        now: Time,
        room: Room,
        serial: &mut u64,
        network: &impl Network,
        counters: &mut Counters,
    ) -> Time {
        self.backed_up = room.backed_up;
        self.track(self.heard.min(self.limit()));
        self.ranges.clear();
        let budget = u64::from(room.window).clamp(1, REPAIRS_IN_FLIGHT);
        let deadline = self.holes.request(now, budget, &mut self.ranges);
        if std::mem::take(&mut self.status_due) || !self.ranges.is_empty() {
            counters.naks += u64::from(!self.ranges.is_empty());
            *serial += 1;
            let status = Status {
                stream: self.config.stream,
                node: self.config.node,
                serial: *serial,
                acked: self.next,
                heard: self.heard,
                limit: self.limit(),
                window: room.window,
                missed: self.missed,
                round_trip: self.holes.round_trip(),
                credit: room.credit,
            };
            let to = crate::Destination { address: self.config.source, scope: self.config.scope };
            network.send(to, &status.encode(self.config.domain, &self.ranges));
        }
        deadline
    }
}
