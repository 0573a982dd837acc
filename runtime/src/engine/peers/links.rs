//! The link to each peer.
//!
//! Sending a message only adds it to its link's buffer. The links that have something to send are polled at
//! the end of each call on the engine, so that the messages of one call share datagrams.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fanfare_multicast::link::{Arrival, Ends, Link, Oversized};
use fanfare_multicast::wire::Segment;
use fanfare_multicast::{NodeId, Time};

use crate::base::limits;
use crate::engine::context::{Context, Local};
use crate::engine::message::LinkMessage;
use crate::engine::timers::{Timer, TimerKey};

#[derive(Debug)]
struct TimedLink {
    link: Link,
    /// Fires when the link must send something again.
    timer: Timer,
}

#[derive(Debug)]
pub(super) struct Links {
    links: BTreeMap<NodeId, TimedLink>,
    /// The peers whose links may have something to send. A peer can stand here more than once, or be gone.
    to_poll: Vec<NodeId>,
    /// Each link has a higher session number than the last, by which the other end tells that it has started
    /// anew.
    last_session: u64,
}

impl Links {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        Self { links: BTreeMap::new(), to_poll: Vec::new(), last_session: random.u64(1..1 << 62) }
    }

    /// Makes a link to `node`, to be [inserted](Self::insert).
    pub fn new_link(&mut self, node: NodeId, address: SocketAddr, local: &Local) -> Link {
        self.last_session += 1;
        let domain = local.settings.domain;
        Link::new(Ends { domain, local: local.id, session: self.last_session, remote: node, address })
    }

    pub fn insert(&mut self, node: NodeId, link: Link) {
        self.links.insert(node, TimedLink { link, timer: Timer::default() });
        self.mark_for_polling(node);
    }

    pub fn remove(&mut self, node: NodeId) -> Option<Link> {
        self.links.remove(&node).map(|timed| timed.link)
    }

    /// Sends `message` to `node`. A message to a peer that is gone is dropped.
    pub fn send(&mut self, node: NodeId, message: &impl LinkMessage) {
        if let Some(timed) = self.links.get_mut(&node) {
            timed.link.send(&message.encode());
            self.mark_for_polling(node);
        }
    }

    pub fn send_to_all(&mut self, message: &impl LinkMessage) {
        let bytes = message.encode();
        for (node, timed) in &mut self.links {
            timed.link.send(&bytes);
            self.to_poll.push(*node);
        }
    }

    /// Asks `node` to answer, although there is nothing to tell it.
    pub fn ping(&mut self, node: NodeId) {
        if let Some(timed) = self.links.get_mut(&node) {
            timed.link.ping();
            self.to_poll.push(node);
        }
    }

    /// Gives `segment` to the link to `node`, which must be a peer.
    pub fn handle_segment(&mut self, node: NodeId, segment: &Segment<'_>) -> Arrival {
        self.mark_for_polling(node);
        self.links.get_mut(&node).expect("every peer has a link").link.handle(segment)
    }

    /// Takes the next whole message that has come from `node`.
    pub fn receive(&mut self, node: NodeId) -> Result<Option<Vec<u8>>, Oversized> {
        match self.links.get_mut(&node) {
            Some(timed) => timed.link.receive(limits::MESSAGE_BYTES),
            None => Ok(None),
        }
    }

    /// Whether `node` has acknowledged all that it was told.
    pub fn is_quiet(&self, node: NodeId) -> bool {
        self.unacknowledged_bytes(node) == 0
    }

    /// Whether `node` has left more unacknowledged than a link may hold.
    pub fn is_overrun(&self, node: NodeId) -> bool {
        self.unacknowledged_bytes(node) > limits::LINK_BYTES
    }

    fn unacknowledged_bytes(&self, node: NodeId) -> usize {
        self.links.get(&node).map_or(0, |timed| timed.link.backlog())
    }

    pub fn handle_timer(&mut self, node: NodeId, deadline: Time) {
        if self.links.get_mut(&node).is_some_and(|timed| timed.timer.fire(deadline)) {
            self.mark_for_polling(node);
        }
    }

    fn mark_for_polling(&mut self, node: NodeId) {
        if self.to_poll.last() != Some(&node) {
            self.to_poll.push(node);
        }
    }

    #[inline]
    pub fn next_to_poll(&mut self) -> Option<NodeId> {
        self.to_poll.pop()
    }

    /// Lets the link to `node` send what it owes.
    pub fn poll(&mut self, node: NodeId, cx: &Context<'_>) {
        if let Some(timed) = self.links.get_mut(&node) {
            let deadline = timed.link.poll(cx.now.time, cx.egress());
            cx.set_timer(&mut timed.timer, deadline, TimerKey::Link(node));
        }
    }
}
