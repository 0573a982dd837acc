//! What a node knows of each other node, and the link to it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::link::Link;
use fanfare_multicast::{NodeId, StreamId, Time};

use super::message::{Listed, Message};
use super::timers::Timer;
use crate::base::ids::ConsumerIndex;
use crate::queue::ConsumerSpec;
use crate::{Filter, limits};

/// A silent peer is asked by unicast, so that a few lost hellos do not expire it.
pub(super) const PING_AFTER: Duration = Duration::from_secs(2);

/// One of a peer's consumers.
#[derive(Debug)]
pub(super) struct Remote {
    pub spec: ConsumerSpec,
    /// Its filter, and the size of that as it travelled.
    pub filter: (Filter, usize),
    /// Streams that began after this were begun with it there, even if that was not yet known.
    pub since: Option<Time>,
    /// When it began to open, in microseconds on this node's clock, which may have started later.
    pub born: i128,
    /// Whether it is a member that wants no more events.
    pub leaving: bool,
}

impl Remote {
    pub fn size(&self) -> usize {
        1280 + self.spec.types.iter().map(|wanted| wanted.size()).sum::<usize>()
            + 128 * self.filter.1
            + self.topics_size()
            + self.spec.patterns.iter().map(|pattern| 32 + pattern.as_str().len()).sum::<usize>()
    }
}

#[derive(Debug)]
pub(super) struct Peer {
    pub link: Link,
    pub timer: Timer,
    pub heard: Time,
    /// When its last hello came, and whether their absence has been reported.
    pub greeted: Time,
    pub cut_off: bool,
    /// Whether it has described all the consumers that it had when the two met.
    pub synced: bool,
    /// Whether it has been asked for the nodes that it knows, and has not answered.
    pub owes_roster: bool,
    pub consumers: BTreeMap<ConsumerIndex, Remote>,
    /// This node's consumers that it has not said that it knows.
    pub unconfirmed: BTreeSet<ConsumerIndex>,
    /// Whether it wants to know all of this node's streams.
    pub watches: bool,
    /// Its own streams, the watch that they answer, and whether that answer is complete.
    pub streams: BTreeMap<StreamId, Listed>,
    pub listing: (u64, bool),
}

impl Peer {
    pub fn new(link: Link, now: Time) -> Self {
        Self {
            link,
            timer: Timer::default(),
            heard: now,
            greeted: now,
            cut_off: false,
            synced: false,
            owes_roster: false,
            consumers: BTreeMap::new(),
            unconfirmed: BTreeSet::new(),
            watches: false,
            streams: BTreeMap::new(),
            listing: (0, false),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.link.address()
    }

    pub fn is_heard(&self, now: Time) -> bool {
        now.since(self.heard) < PING_AFTER * 2
    }

    pub fn is_overrun(&self) -> bool {
        self.link.backlog() > limits::LINK_BYTES
    }
}

/// The known nodes, this one included.
#[derive(Debug)]
pub(super) struct Peers {
    pub known: BTreeMap<NodeId, Peer>,
    /// Those whose links may have something to send.
    pub dirty: Vec<NodeId>,
    pub next_session: u64,
    /// The memory that their consumers take.
    pub described_bytes: usize,
}

impl Peers {
    pub fn new(first_session: u64) -> Self {
        Self { known: BTreeMap::new(), dirty: Vec::new(), next_session: first_session, described_bytes: 0 }
    }

    pub fn others(&self) -> usize {
        self.known.len().saturating_sub(1)
    }

    /// Whether a peer at `address` has been heard lately.
    pub fn is_heard(&self, address: SocketAddr, now: Time) -> bool {
        self.known.values().any(|peer| peer.address() == address && peer.is_heard(now))
    }

    pub fn mark(&mut self, node: NodeId) {
        if self.dirty.last() != Some(&node) {
            self.dirty.push(node);
        }
    }

    pub fn send(&mut self, node: NodeId, message: &Message) {
        if let Some(peer) = self.known.get_mut(&node) {
            peer.link.send(&message.encode());
            self.mark(node);
        }
    }

    pub fn send_to_all(&mut self, message: &Message) {
        let bytes = message.encode();
        self.known.values_mut().for_each(|peer| peer.link.send(&bytes));
        self.dirty.extend(self.known.keys());
    }

    pub fn fire(&mut self, node: NodeId, at: Time) {
        if self.known.get_mut(&node).is_some_and(|peer| peer.timer.fire(at)) {
            self.mark(node);
        }
    }
}
