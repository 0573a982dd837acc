//! What is behind a node's main lock: the engine, and the sockets that feed it.

use fanfare_multicast::socket::Arrival;

use super::io::{OutboundSocket, Poller, ReadMode, SendErrorReporter, Sockets};
use crate::engine::{Context, Egress, Engine, Membership};
use crate::observe::notice::Notice;

/// The engine and the sockets that are read. The engine does no I/O, so the core feeds it datagrams and
/// carries out what it asks of the sockets.
#[derive(Debug)]
pub(super) struct Core {
    engine: Engine,
    sockets: Sockets,
    send_errors: SendErrorReporter,
}

impl Core {
    pub fn new(engine: Engine, sockets: Sockets) -> Self {
        Self { engine, sockets, send_errors: SendErrorReporter::default() }
    }

    #[inline]
    pub fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Reads the readable sockets into the engine's buffers. The datagrams wait in `poller`.
    #[inline]
    pub fn read_sockets(&mut self, poller: &mut Poller, mode: ReadMode) {
        poller.read(&self.sockets, mode, &mut self.engine.pool);
    }

    /// Gives the engine the datagrams that wait in `poller`, which puts their events in consumers' queues.
    #[inline]
    pub fn handle_arrivals(&mut self, poller: &mut Poller, cx: &Context<'_, Egress>) {
        for Arrival { from, bytes, stride } in poller.drain_arrivals() {
            self.engine.handle(from, &bytes, stride, cx);
        }
    }

    /// Lets the engine act on the timers that are due.
    #[inline]
    pub fn run_timers(&mut self, cx: &Context<'_, Egress>) {
        self.change_memberships();
        self.engine.poll(cx, true);
    }

    /// Looks after the sockets as the engine's timers have asked: tries again for a seed listener's port, and
    /// renews the sockets if multicast is not arriving or the interface is lost.
    pub fn maintain_sockets(
        &mut self,
        poller: &mut Poller,
        wanted_interface: &str,
        outbound: &OutboundSocket,
        cx: &Context<'_, Egress>,
    ) {
        let has_ticked = std::mem::take(&mut self.engine.output.ticked);
        if has_ticked {
            self.sockets.try_open_seed_listener();
        }
        let engine_wants_renewal = std::mem::take(&mut self.engine.output.renew);
        if engine_wants_renewal || (has_ticked && self.sockets.interface_is_lost()) {
            poller.forget_busy_socket();
            let renewal = self.sockets.renew(wanted_interface, outbound);
            self.engine.output.notices.extend(renewal.notice);
            if let Some(address) = renewal.new_address {
                self.engine.move_to(address, cx);
            }
        }
    }

    /// Lets the engine send what it has pending, such as link messages and statuses. It runs no timers.
    #[inline]
    pub fn send_pending(&mut self, outbound: &OutboundSocket, cx: &Context<'_, Egress>) {
        // A multicast group is joined before any frame tells a supplier that this node is listening.
        self.change_memberships();
        self.engine.poll(cx, false);
        self.change_memberships();

        let sends = outbound.counters();
        self.engine.note_sends(sends.errors, sends.segmenting);
        if let Some(notice) = self.send_errors.check(sends, cx.now.time) {
            self.engine.output.notices.push(notice);
        }
    }

    /// Joins and leaves the multicast groups that the engine has asked for.
    #[inline]
    fn change_memberships(&mut self) {
        let output = &mut self.engine.output;
        for change in output.memberships.drain(..) {
            match change {
                Membership::TakeBell => self.sockets.try_open_seed_listener(),
                Membership::Leave(group) => self.sockets.leave(group),
                Membership::Join(group) => {
                    if let Err(error) = self.sockets.join(group) {
                        let detail = format!("cannot join the group {group}: {error}");
                        output.notices.push(Notice::NetworkError { detail });
                    }
                }
            }
        }
    }

    pub fn disable_seed_listener(&mut self) {
        self.sockets.disable_seed_listener();
    }
}
