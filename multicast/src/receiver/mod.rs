//! The receiving end of a reliable stream: one for each node, however many consumers it has.
//!
//! It puts packets in order, asks for those that are missing, and hands on [`Chunk`]s. What is lost
//! for good shows as a gap between their sequences, or before [`Receiver::sequence`].
//!
//! - `packet` is what the receiver takes in, and `chunk` is what it hands on.
//! - `holes` knows which packets are missing, and when to ask for each.
//! - `assembler` turns packets into chunks, and joins the records that span packets.

mod assembler;
mod chunk;
mod holes;
mod packet;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;

pub use chunk::Chunk;
pub use packet::Packet;

use self::assembler::Assembler;
use self::holes::Holes;
use crate::buffer::Pool;
use crate::ids::{NodeId, PacketNumber, Sequence, Start, StreamId};
use crate::network::{Destination, KeyScope, Network};
use crate::time::Time;
use crate::wire::{Credit, Heartbeat, Status};

/// The most packets that are asked for and not yet here.
const MAX_REPAIRS_IN_FLIGHT: u64 = 256;

/// The settings of a received stream, which never change.
#[derive(Debug, Clone)]
pub struct Config {
    /// The keys that protect the stream's frames.
    pub scope: KeyScope,
    /// The stream's id.
    pub stream: StreamId,
    /// This node.
    pub node: NodeId,
    /// Where the sender listens.
    pub source: SocketAddr,
    /// Where this node's part of the stream begins.
    pub start: Start,
    /// The most packets that are kept, because they came out of order or because a consumer has no room.
    pub span: u64,
    /// The largest record that is joined from several packets. A larger one is dropped, and shows as a gap.
    pub max_record: usize,
}

/// How much more the node can take of a stream.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    /// The first packet that was handed on but still waits for room in a consumer's queue, if there is one.
    pub backed_up: Option<PacketNumber>,
    /// The share of the socket buffer that all streams of the sender's node have together, in full packets.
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

/// A packet that arrived before an earlier one, and waits for its turn.
#[derive(Debug)]
struct EarlyPacket {
    packet: Packet,
    arrived: Time,
}

/// The state of one stream at one receiving node.
///
/// Three packet numbers divide the stream:
///
/// ```text
///  handed on or lost | in `early` or in `holes` | known to exist, but not yet asked for | unknown
///                   next                     tracked                                   heard
/// ```
#[derive(Debug)]
pub struct Receiver {
    config: Config,
    /// The first packet that has not been handed on. Statuses acknowledge the packets before it.
    next: PacketNumber,
    /// Each packet from `next` up to this one is either in `early` or in `holes`. It stops short of `heard`
    /// while the node has no room for more.
    tracked: PacketNumber,
    /// The packet after the last one that is known to have been sent.
    heard: PacketNumber,
    /// Every record before this one starts in a packet before `heard`. Only heartbeats and packets that were
    /// dropped for lack of room move it, since the assembler learns of the records in all other packets.
    heard_sequence: Sequence,
    /// [`Room::backed_up`] as of the last poll.
    backed_up: Option<PacketNumber>,
    /// One slot for each packet from `next` to the last that has arrived. The slots of missing packets are
    /// empty.
    early: VecDeque<Option<EarlyPacket>>,
    /// The sum of the footprints in `early`.
    early_bytes: usize,
    holes: Holes,
    /// The ranges that the next status asks for. It is a field only so that its memory is reused.
    ranges: Vec<Range<PacketNumber>>,
    assembler: Assembler,

    /// Whether the sender has dropped packets that this node lacked, and the node has not caught up since.
    is_overtaken: bool,
    /// `heard` as of the last status.
    reported: PacketNumber,
    /// Whether the next poll sends a status even if it has nothing to ask for.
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

            is_overtaken: false,
            reported: packet,
            status_due: true,
            config,
        }
    }

    /// The stream's settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every record before this one has been handed on or is lost.
    pub fn sequence(&self) -> Sequence {
        self.assembler.sequence()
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

    /// Whether the node has heard of every packet before `packet`.
    pub fn has_heard_before(&self, packet: PacketNumber) -> bool {
        self.heard >= packet
    }

    /// Whether the node has heard of packets since its last status.
    pub fn has_news(&self) -> bool {
        self.heard > self.reported
    }

    /// Whether any packets are missing.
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

    /// The first packet that the node has no room for.
    fn limit(&self) -> PacketNumber {
        self.backed_up.unwrap_or(self.next) + self.config.span
    }

    /// Takes in a packet, and adds to `out` whatever it completes.
    #[inline]
    pub fn handle_data(
        &mut self,
        mut packet: Packet,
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
            self.note_missing(number, now);
            self.tracked = number + 1;
        } else if self.holes.fill(number, !packet.data.age.is_zero(), now) {
            counters.repaired += 1;
        } else {
            counters.duplicates += 1;
            return;
        }
        if number == self.next && self.early.is_empty() {
            // The usual case: the packet is in order, and nothing waits behind it.
            self.next += 1;
            self.assembler.push(packet, now, pool, out);
        } else {
            let slot = number.since(self.next) as usize;
            if slot >= self.early.len() {
                self.early.resize_with(slot + 1, || None);
            }
            if packet.bytes.is_sliver() {
                packet.bytes = pool.copy(&packet.bytes);
                packet.footprint = packet.bytes.capacity();
            }
            self.early_bytes += packet.footprint;
            self.early[slot] = Some(EarlyPacket { packet, arrived: now });
            self.advance(self.next, pool, out);
        }
        if self.next >= self.heard {
            self.is_overtaken = false;
        }
    }

    /// Takes in a heartbeat, and adds to `out` whatever was waiting for packets that are gone.
    pub fn handle_heartbeat(&mut self, heartbeat: &Heartbeat, pool: &mut Pool, out: &mut Vec<Chunk>) {
        self.status_due |= heartbeat.solicit;
        self.heard = self.heard.max(heartbeat.next);
        self.heard_sequence = self.heard_sequence.max(heartbeat.sequence);
        if heartbeat.oldest > self.next {
            // A node that is overtaken twice is slower than the stream. It skips to the newest packet,
            // rather than chase the end of the repair buffer and lose a little all the time.
            let is_too_slow = self.is_overtaken && self.heard.since(heartbeat.oldest) > self.config.span;
            let floor = if is_too_slow { self.heard } else { heartbeat.oldest };
            self.advance(floor, pool, out);
            self.is_overtaken = self.next < self.heard;
            self.status_due = true;
        }
        if self.next >= heartbeat.next {
            // The node has passed every packet that was sent, so a record that it still lacks is lost.
            self.assembler.skip_to(heartbeat.sequence);
        }
    }

    /// Gives up on everything that is missing, because no repair will come.
    pub fn give_up(&mut self, pool: &mut Pool, out: &mut Vec<Chunk>) {
        self.advance(self.heard, pool, out);
        self.assembler.abandon_partial();
        self.assembler.skip_keeping_partial(self.heard_sequence);
    }

    /// Notes that the packets from `tracked` to `end` are missing.
    #[inline]
    fn note_missing(&mut self, end: PacketNumber, now: Time) {
        if self.tracked < end {
            self.holes.add(self.tracked..end, now);
            self.tracked = end;
        }
    }

    /// Hands on the early packets whose turn has come. Missing packets before `floor` are given up.
    fn advance(&mut self, floor: PacketNumber, pool: &mut Pool, out: &mut Vec<Chunk>) {
        while self.early.front().is_some_and(|slot| slot.is_some() || self.next < floor) {
            self.next += 1;
            match self.early.pop_front().flatten() {
                Some(EarlyPacket { packet, arrived }) => {
                    self.early_bytes -= packet.footprint;
                    self.assembler.push(packet, arrived, pool, out);
                }
                None => self.assembler.abandon_partial(),
            }
        }
        if self.next < floor {
            self.next = floor;
            self.assembler.abandon_partial();
        }
        if self.next >= self.heard {
            // Once all packets are acknowledged, no heartbeat follows that could tell which records were
            // lost.
            self.assembler.skip_keeping_partial(self.heard_sequence);
        }
        self.tracked = self.tracked.max(self.next);
        self.holes.forget(self.next);
        debug_assert!(!self.early.is_empty() || self.early_bytes == 0);
    }

    /// Sends a status if one is due or packets must be asked for. Returns when to call again.
    ///
    /// Each status takes the next value of `serial`. The caller keeps that counter, so that it goes on rising
    /// if the node leaves the stream and joins it again.
    pub fn poll(
        &mut self,
        now: Time,
        room: Room,
        serial: &mut u64,
        network: &impl Network,
        counters: &mut Counters,
    ) -> Time {
        self.backed_up = room.backed_up;
        self.note_missing(self.heard.min(self.limit()), now);
        self.ranges.clear();
        let budget = u64::from(room.window).clamp(1, MAX_REPAIRS_IN_FLIGHT);
        let deadline = self.holes.request(now, budget, &mut self.ranges);
        let asks_for_repair = !self.ranges.is_empty();
        if asks_for_repair {
            counters.naks += 1;
        }
        if self.status_due || asks_for_repair {
            self.status_due = false;
            self.reported = self.heard;
            *serial += 1;
            let status = Status {
                stream: self.config.stream,
                node: self.config.node,
                serial: *serial,
                acked: self.next,
                heard: self.heard,
                limit: self.limit(),
                window: room.window,
                missed: self.holes.missed(),
                round_trip: self.holes.repair_time(),
                credit: room.credit,
            };
            let to = Destination { address: self.config.source, scope: self.config.scope };
            network.send(to, &status.encode(&self.ranges));
        }
        deadline
    }
}
