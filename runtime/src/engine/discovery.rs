//! Finds the other nodes of the domain, keeps a link to each, and notices when one is gone.
//!
//! A node says only "hello" on the discovery group. Whoever hears of a new node opens a link to it
//! by unicast, so one hello never draws another. `seeds` takes the place of the group where there is none.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::link::{Arrival, Ends, Link};
use fanfare_multicast::wire::{Encoded, Segment};
use fanfare_multicast::{Network, NodeId, Time};

use super::message::Message;
use super::peers::{PING_AFTER, Peer, Remote};
use super::timers::{Task, Timer, TimerQueue};
use super::{Context, Engine, Membership};
use crate::{Notice, limits};

/// A new node says hello this often, for this long, and then takes the peers that answered as all.
const PROBE_EVERY: Duration = Duration::from_millis(10);
const PROBE_FOR: Duration = Duration::from_millis(100);
/// How long an opening waits for a peer that is known and does not answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
const HELLO_EVERY_MS: std::ops::Range<u64> = 750..1250;
const EXPIRE_AFTER: Duration = Duration::from_secs(5);
/// A timer that fires this late means that this node was not running, and has not heard its peers.
const OVERSLEPT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Discovery {
    started: Time,
    pub settled: bool,
    hello_at: Time,
    /// When the last hello was sent.
    greeted: Time,
    timer: Timer,
    /// Nodes that said goodbye, whose late datagrams must not bring them back.
    departed: VecDeque<NodeId>,
}

impl Discovery {
    pub fn new(now: Time, timers: &TimerQueue) -> Self {
        let mut timer = Timer::default();
        timer.set(now, Task::Discovery, timers);
        Self { started: now, settled: false, hello_at: now, greeted: now, timer, departed: VecDeque::new() }
    }
}

/// Why a peer is forgotten.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Closed,
    Vanished,
}

impl Engine {
    /// Adds a peer, unless it is known or cannot be added.
    pub(super) fn meet(&mut self, node: NodeId, address: SocketAddr, now: Time) {
        if self.peers.known.contains_key(&node) || self.discovery.departed.contains(&node) {
            return;
        }
        if self.peers.others() >= limits::NODES {
            return self.refuse("NODES", limits::NODES);
        }
        self.peers.next_session += 1;
        let ends = Ends {
            domain: self.settings.domain,
            local: self.id,
            session: self.peers.next_session,
            remote: node,
            address,
        };
        self.introduce(node, Link::new(ends), now);
    }

    fn introduce(&mut self, node: NodeId, link: Link, now: Time) {
        let address = link.address();
        self.peers.known.insert(node, Peer::new(link, now));
        self.describe_consumers_to(node, now);
        self.watch_new_peer(node);
        self.consult_new_peer(node, address);
    }

    pub(super) fn handle_hello(&mut self, node: NodeId, from: SocketAddr, now: Time) {
        match self.peers.known.get_mut(&node) {
            Some(peer) if peer.address() == from => {
                (peer.heard, peer.greeted) = (now, now);
                if std::mem::take(&mut peer.cut_off) {
                    self.output
                        .notices
                        .push(Notice::MulticastRestored { node: crate::NodeId(node), address: from });
                }
            }
            // A peer that has moved expires, and is then met at its new address.
            Some(_) => {}
            None => self.meet(node, from, now),
        }
    }

    pub(super) fn handle_bye(&mut self, node: NodeId, from: SocketAddr, cx: &Context<'_, impl Network>) {
        if node != self.id && self.peers.known.get(&node).is_some_and(|peer| peer.address() == from) {
            self.forget(node, Departure::Closed, cx);
            if self.discovery.departed.len() == limits::REMEMBERED {
                self.discovery.departed.pop_front();
            }
            self.discovery.departed.push_back(node);
            if !self.settings.uses_multicast() && from.ip() == self.host.address.ip() {
                self.output.memberships.push(Membership::TakeBell);
            }
        }
    }

    pub(super) fn handle_segment(
        &mut self,
        segment: &Segment<'_>,
        from: SocketAddr,
        cx: &Context<'_, impl Network>,
    ) {
        let (node, now) = (segment.from, cx.now.time);
        if segment.to != self.id {
            return;
        }
        self.meet(node, from, now);
        let Some(peer) = self.peers.known.get_mut(&node).filter(|peer| peer.address() == from) else {
            return;
        };
        peer.heard = now;
        if peer.link.handle(segment) == Arrival::Restarted
            && let Some(link) = self.forget(node, Departure::Vanished, cx)
        {
            self.introduce(node, link, now);
        }
        self.peers.mark(node);
        while let Some(peer) = self.peers.known.get_mut(&node) {
            match peer.link.receive(limits::MESSAGE_BYTES) {
                Ok(None) => break,
                Ok(Some(bytes)) => self.read_message(node, &bytes, cx),
                Err(_) => {
                    self.refuse("MESSAGE_BYTES", limits::MESSAGE_BYTES);
                    self.forget(node, Departure::Vanished, cx);
                }
            }
            // A few bytes can ask for a long answer, so this cannot wait for the end of the turn.
            if node != self.id && self.peers.known.get(&node).is_some_and(Peer::is_overrun) {
                self.refuse("LINK_BYTES", limits::LINK_BYTES);
                self.forget(node, Departure::Vanished, cx);
            }
        }
        self.wake_watchers();
    }

    fn read_message(&mut self, from: NodeId, bytes: &[u8], cx: &Context<'_, impl Network>) {
        match Message::decode(bytes) {
            Ok(Some(message)) => self.handle_message(from, message, cx),
            Ok(None) => self.stats.unknown += 1,
            Err(_) => self.stats.malformed += 1,
        }
    }

    /// Removes a peer and all that depends on it, and returns its link.
    pub(super) fn forget(
        &mut self,
        node: NodeId,
        departure: Departure,
        cx: &Context<'_, impl Network>,
    ) -> Option<Link> {
        self.unlist_all(node);
        let peer = self.peers.known.remove(&node)?;
        peer.consumers.values().for_each(|remote| self.note_demand(remote, false));
        self.transfers.forget(node);
        self.surveys.forget(node);
        self.calls.forget(|responder| responder.node == node, &mut self.output.effects.wakers);
        self.peers.described_bytes -= peer.consumers.values().map(Remote::size).sum::<usize>();
        self.drop_audience(node, departure, cx);
        self.end_inlets_of(node, cx.now);
        if peer.synced && node != self.id {
            let (node, address) = (crate::NodeId(node), peer.address());
            self.output.notices.push(match departure {
                Departure::Closed => Notice::PeerClosed { node, address },
                Departure::Vanished => Notice::PeerVanished { node, address },
            });
        }
        self.wake_watchers();
        self.try_to_settle(cx);
        Some(peer.link)
    }

    pub(super) fn poll_peers(&mut self, cx: &Context<'_, impl Network>) {
        while let Some(node) = self.peers.dirty.pop() {
            let Some(peer) = self.peers.known.get_mut(&node) else { continue };
            let expiry = if node == self.id { Time::NEVER } else { peer.heard + EXPIRE_AFTER };
            if peer.is_overrun() && node != self.id {
                self.refuse("LINK_BYTES", limits::LINK_BYTES);
                self.forget(node, Departure::Vanished, cx);
            } else if cx.now.time >= expiry {
                self.forget(node, Departure::Vanished, cx);
            } else {
                // A silent peer is being pinged, so its timer keeps firing until it expires.
                let retry = peer.link.poll(cx.now.time, cx.network);
                peer.timer.set(retry, Task::Peer(node), &self.timers);
            }
        }
    }

    pub(super) fn run_discovery(&mut self, at: Time, cx: &Context<'_, impl Network>) {
        let now = cx.now.time;
        if !self.discovery.timer.fire(at) {
            return;
        }
        if !self.discovery.settled && now.since(at) > PROBE_FOR / 2 {
            // Nobody was reading the answers, so this much of the probing does not count.
            self.discovery.started = self.discovery.started + now.since(at);
        }
        let probing = now < self.discovery.started + PROBE_FOR;
        let call_at = self.call_seeds(probing, cx);
        if now >= self.discovery.hello_at {
            self.greet(probing, cx.network);
            let pause =
                if probing { PROBE_EVERY } else { Duration::from_millis(self.random.u64(HELLO_EVERY_MS)) };
            self.discovery.hello_at = now + pause;
            if !probing {
                self.check_on_peers(now, now.since(at) > OVERSLEPT);
                self.check_multicast(self.discovery.greeted, now);
                if !self.settings.uses_multicast() {
                    self.review_seeds(now);
                }
                self.door.decryptor.iter_mut().for_each(|decryptor| decryptor.trim(now));
                self.output.ticked = true;
                self.review_shared_streams(cx);
                self.transfers.drop_requests(|(.., stream)| !self.outlets.contains_key(&stream));
                self.inlets.recount_active(now);
                self.pool.trim();
                if self.inlets.active == 0 {
                    self.chunks.shrink_to(0);
                }
            }
            self.discovery.greeted = now;
        }
        self.try_to_settle(cx);
        let looks = [self.time_for_callers(), PATIENCE].map(|after| self.discovery.started + after);
        let look = looks.into_iter().find(|at| *at > now && !self.discovery.settled).unwrap_or(Time::NEVER);
        self.discovery.timer.set(
            self.discovery.hello_at.min(call_at).min(look),
            Task::Discovery,
            &self.timers,
        );
    }

    /// Without multicast each peer gets a hello of its own. While the node probes, its links say enough.
    fn greet(&self, probing: bool, network: &impl Network) {
        let hello = Encoded::hello(self.settings.domain, self.id);
        match self.discovery_address() {
            Some(group) => network.send(group.into(), &hello),
            None if probing => network.send(self.host.address.into(), &hello),
            None => self.peers.known.values().for_each(|peer| network.send(peer.address().into(), &hello)),
        }
    }

    pub(super) fn discovery_address(&self) -> Option<SocketAddr> {
        self.settings.address_of(self.settings.discovery_group, self.host.address)
    }

    /// Where the other nodes listen.
    pub fn addresses_of_peers(&self) -> Vec<SocketAddr> {
        self.peers
            .known
            .iter()
            .filter(|(node, _)| **node != self.id)
            .map(|(_, peer)| peer.address())
            .collect()
    }

    fn check_on_peers(&mut self, now: Time, overslept: bool) {
        for (node, peer) in &mut self.peers.known {
            if overslept {
                (peer.heard, peer.greeted) = (now, now);
            } else if now.since(peer.heard) >= PING_AFTER && *node != self.id {
                peer.link.ping();
                self.peers.dirty.push(*node);
            }
        }
    }

    /// A node has settled when it has probed, and knows the consumers of everyone who answered.
    pub(super) fn try_to_settle(&mut self, cx: &Context<'_, impl Network>) {
        let Discovery { started, settled, hello_at, .. } = self.discovery;
        let probed =
            hello_at > started + PROBE_FOR + PROBE_EVERY && cx.now.time >= started + self.time_for_callers();
        let silent = || self.peers.known.iter().filter(|(_, peer)| !peer.synced || peer.owes_roster);
        if settled || !probed || (cx.now.time < started + PATIENCE && silent().next().is_some()) {
            return;
        }
        let notice = |(node, peer): (&NodeId, &Peer)| Notice::PeerUnresponsive {
            node: crate::NodeId(*node),
            address: peer.address(),
        };
        self.output.notices.extend(silent().map(notice));
        self.discovery.settled = true;
        self.check_seeds(Duration::ZERO, cx.now.time);
        self.settle_outlets(cx);
        self.review_all_wants();
        self.wake_watchers();
    }

    pub fn is_settled(&self) -> bool {
        self.discovery.settled
    }

    /// Whether every peer has acknowledged everything that it was told.
    pub fn links_are_quiet(&self) -> bool {
        self.peers.known.values().all(|peer| peer.link.backlog() == 0 || !peer.synced)
    }

    /// The last thing that a node does. A peer that misses it lets the node expire.
    pub fn say_goodbye(&mut self, cx: &Context<'_, impl Network>) {
        let bye = Encoded::bye(self.settings.domain, self.id);
        let (group, peers) = (self.discovery_address(), self.addresses_of_peers());
        let again = if group.is_some() { &[][..] } else { &peers };
        group
            .iter()
            .chain(&group)
            .chain(&peers)
            .chain(again)
            .for_each(|to| cx.network.send((*to).into(), &bye));
        self.wake_watchers();
    }
}
