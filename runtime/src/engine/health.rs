//! Notices a network that carries some datagrams and not others, and names the likely cause.

use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::wire::{Echo, Probe};
use fanfare_multicast::{Network, Sequence, Time};

use super::discovery::Departure;
use super::{Context, Engine};
use crate::{Notice, SupplierId};

/// A peer that answers by unicast, and none of whose hellos came in this long, is cut off by multicast.
const UNGREETED_FOR: Duration = Duration::from_secs(6);
/// A node's own hello comes back at once, unless the interface has changed under its sockets.
const UNECHOED_FOR: Duration = Duration::from_millis(500);
/// So many heartbeats over this long, with packets missing and no repair among them, are no accident.
const STARVED_FOR: Duration = Duration::from_millis(750);
const STARVED_HEARTBEATS: u32 = 8;
/// An echo may be far larger than its probe, so a node sends only so many in a second.
const ECHOES_A_SECOND: u32 = 256;

/// When the current second of echoes began, and how many it has seen.
#[derive(Debug, Default)]
pub(super) struct Echoes(Time, u32);

/// What one stream's heartbeats have shown since a repair last got through.
#[derive(Debug, Default)]
pub(super) struct Starvation {
    /// Where the stream is stuck and since when, and the heartbeats since.
    stuck: Option<(Sequence, usize, Time, u32)>,
    reported: bool,
}

impl Starvation {
    /// A heartbeat came while packets are missing. Says whether to report that now.
    fn note(&mut self, sequence: Sequence, packets: usize, now: Time) -> bool {
        self.stuck.take_if(|stuck| (stuck.0, stuck.1) != (sequence, packets));
        let (.., since, heartbeats) = self.stuck.get_or_insert((sequence, packets, now, 0));
        *heartbeats = heartbeats.saturating_add(1);
        *heartbeats >= STARVED_HEARTBEATS
            && now.since(*since) >= STARVED_FOR
            && !std::mem::replace(&mut self.reported, true)
    }
}

impl Engine {
    pub(super) fn handle_probe(&mut self, probe: Probe, from: SocketAddr, cx: &Context<'_, impl Network>) {
        if cx.now.time.since(self.echoes.0) >= Duration::from_secs(1) {
            self.echoes = Echoes(cx.now.time, 0);
        }
        let to = if probe.to_group { self.discovery_address() } else { Some(from) };
        if let Some(to) = to.filter(|_| self.echoes.1 < ECHOES_A_SECOND) {
            self.echoes.1 += 1;
            let echo = Echo { token: probe.token, node: self.id, datagram: self.host.datagram as u16 };
            cx.network
                .send(to.into(), &echo.encode(self.settings.domain, probe.echo_size.min(echo.datagram)));
        }
    }

    /// Looks at a stream whose heartbeat has just come.
    pub(super) fn check_stream(&mut self, stream: fanfare_multicast::StreamId, now: Time) {
        let Some(inlet) = self.inlets.streams.get_mut(&stream) else { return };
        if !inlet.receiver.is_missing() {
            inlet.starvation.stuck = None;
        } else if inlet.starvation.note(inlet.receiver.sequence(), inlet.receiver.buffered(), now)
            && let Some(peer) = self.peers.known.get(&inlet.node)
        {
            let (supplier, subject) = (SupplierId(stream), inlet.subject.to_string());
            self.output.notices.push(Notice::LargeDatagramsBlocked {
                supplier,
                subject,
                address: peer.address(),
            });
        }
    }

    /// Looks at whose hellos arrive. The node's own last one was sent at `greeted`.
    pub(super) fn check_multicast(&mut self, greeted: Time, now: Time) {
        for (node, peer) in &mut self.peers.known {
            if *node == self.id {
                self.output.renew |= peer.greeted < greeted && now.since(greeted) > UNECHOED_FOR;
            } else if self.settings.uses_multicast()
                && now.since(peer.greeted) > UNGREETED_FOR
                && peer.heard > peer.greeted + UNGREETED_FOR / 2
            {
                // Joining again reminds a switch that has forgotten.
                (peer.greeted, self.output.renew) = (now, true);
                if !std::mem::replace(&mut peer.cut_off, true) {
                    self.output.notices.push(Notice::MulticastBlocked {
                        node: crate::NodeId(*node),
                        address: peer.address(),
                    });
                }
            }
        }
    }

    /// The node's unicast socket has a new address. Peers find it there once they have expired the old one.
    pub fn move_to(&mut self, address: SocketAddr, cx: &Context<'_, impl Network>) {
        self.host.address = address;
        self.forget(self.id, Departure::Vanished, cx);
        self.meet(self.id, address, cx.now.time);
    }
}
