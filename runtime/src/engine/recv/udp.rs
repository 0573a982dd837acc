//! The source of a received stream: UDP packets go in, and chunks of events come out in order.
//!
//! A source's whole output is chunks, and its whole input from the consumers is credit. So the rest of `recv`
//! need not know how events travel.

use fanfare_multicast::receiver::{self, Chunk, Packet, Receiver, Room};
use fanfare_multicast::seal::KeyScopes;
use fanfare_multicast::wire::Heartbeat;
use fanfare_multicast::{Sequence, Time};

use crate::base::limits;
use crate::engine::context::Context;

/// What all UDP sources of a node have in common. Only a [`UdpSource`] changes it.
#[derive(Debug, Default)]
pub(super) struct UdpTotals {
    /// The memory of the packets that wait behind a missing one, or for the rest of their event.
    buffered: usize,
    counters: receiver::Counters,
    /// Numbers the node's statuses, so that a sender can tell a late one from the latest.
    status_serial: u64,
}

impl UdpTotals {
    pub fn counters(&self) -> receiver::Counters {
        self.counters
    }

    #[cfg(test)]
    pub fn buffered(&self) -> usize {
        self.buffered
    }

    /// Counts a packet that was dropped although it was wanted. It is asked for again.
    pub fn count_overrun(&mut self) {
        self.counters.overruns += 1;
    }
}

#[derive(Debug)]
pub(super) struct UdpSource {
    receiver: Receiver,
    /// How much of [`UdpTotals::buffered`] is this source's.
    buffered: usize,
}

impl UdpSource {
    pub fn new(config: receiver::Config) -> Self {
        Self { receiver: Receiver::new(config), buffered: 0 }
    }

    /// The reliable stream, to ask how far it has got.
    #[inline]
    pub fn receiver(&self) -> &Receiver {
        &self.receiver
    }

    /// The sequence after the last event that has come out, or has been given up on.
    #[inline]
    pub fn reached(&self) -> Sequence {
        self.receiver.sequence()
    }

    /// Whether a frame that came under `scopes` was protected by the stream's own keys.
    #[inline]
    pub fn is_authentic(&self, scopes: KeyScopes) -> bool {
        scopes.contains(self.receiver.config().scope)
    }

    /// Takes in a packet, and adds to `chunks` what that completes. Returns false if there was no room for
    /// it.
    #[inline]
    pub fn handle_packet(
        &mut self,
        packet: Packet,
        totals: &mut UdpTotals,
        chunks: &mut Vec<Chunk>,
        cx: &mut Context<'_>,
    ) -> bool {
        if totals.buffered > limits::REORDER_BYTES && !self.would_free_memory(&packet) {
            totals.count_overrun();
            return false;
        }
        self.receiver.handle_data(packet, cx.now.time, &mut cx.resources.pool, chunks, &mut totals.counters);
        self.update_totals(totals);
        true
    }

    /// Whether `packet` is worth taking although the node buffers too much already. It must be the next in
    /// order, and either move on what this source buffers or leave nothing behind itself.
    fn would_free_memory(&self, packet: &Packet) -> bool {
        let ends_with_whole_event = packet.data.layout.trail == 0;
        self.receiver.is_next(packet.data.packet) && (self.buffered > 0 || ends_with_whole_event)
    }

    /// Takes in a heartbeat. If it says that missing packets are gone for good, what waited behind them joins
    /// `chunks`.
    pub fn handle_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        totals: &mut UdpTotals,
        chunks: &mut Vec<Chunk>,
        cx: &mut Context<'_>,
    ) {
        self.receiver.handle_heartbeat(heartbeat, &mut cx.resources.pool, chunks);
        self.update_totals(totals);
    }

    #[inline]
    fn update_totals(&mut self, totals: &mut UdpTotals) {
        debug_assert!(self.buffered <= totals.buffered, "a source's packets were not counted");
        totals.buffered -= self.buffered;
        self.buffered = self.receiver.buffered();
        totals.buffered += self.buffered;
    }

    /// Makes the next [`poll`](Self::poll) send a status, even if the sender has not asked for one.
    pub fn request_status(&mut self) {
        self.receiver.report();
    }

    /// Sends a status if one is owed, which asks for missing packets and grants `room`. Returns when to call
    /// again.
    #[inline]
    pub fn poll(&mut self, room: Room, totals: &mut UdpTotals, cx: &Context<'_>) -> Time {
        self.receiver.poll(cx.now.time, room, &mut totals.status_serial, cx.egress(), &mut totals.counters)
    }

    /// Takes the source out of `totals`, because it gets no more packets.
    pub fn close(&mut self, totals: &mut UdpTotals) {
        totals.buffered -= std::mem::take(&mut self.buffered);
    }

    /// Stops waiting for missing packets, and adds to `chunks` what waited behind them.
    pub fn give_up(&mut self, chunks: &mut Vec<Chunk>, cx: &mut Context<'_>) {
        debug_assert_eq!(self.buffered, 0, "a source gives up before it is closed");
        self.receiver.give_up(&mut cx.resources.pool, chunks);
    }
}
