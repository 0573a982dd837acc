//! Reliable, ordered messages between two nodes, for everything that is not an event.
//!
//! The traffic is light, so this is plain go-back-N. Each end numbers its *session*, and takes data
//! only from a peer that echoes that number. When one end forgets the other and meets it again, the
//! other sees a higher session and starts afresh too.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use crate::wire::Segment;
use crate::{Domain, Network, NodeId, Time};

/// The most bytes on their way. Many peers may each send this much to one socket at once.
const WINDOW: usize = 32 * Segment::BYTES;
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_millis(200);

/// Who talks to whom.
#[derive(Debug, Clone, Copy)]
pub struct Ends {
    /// Their domain.
    pub domain: Domain,
    /// This node.
    pub local: NodeId,
    /// This node's session. It is not zero, and is higher than any earlier one with this peer.
    pub session: u64,
    /// The other node.
    pub remote: NodeId,
    /// Where the other node listens.
    pub address: SocketAddr,
}

/// What a segment meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// It belongs to this session.
    Current,
    /// It belongs to no session that both ends agree on yet, or any more.
    Stale,
    /// The peer has forgotten this node. The link is empty again, and so must be what was built on it.
    Restarted,
}

/// A peer announced a message of this many bytes, which is over the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Oversized(pub usize);

/// One node's end of a link.
#[derive(Debug)]
pub struct Link {
    ends: Ends,
    peer_session: u64,
    /// Whether the peer has echoed this end's session. A forged address draws nothing but pings until then.
    confirmed: bool,
    /// Everything that is not acknowledged, which starts at offset `acked`.
    outgoing: VecDeque<u8>,
    acked: u64,
    in_flight: usize,
    /// What has arrived and is not yet taken, which ends at offset `received`.
    incoming: VecDeque<u8>,
    received: u64,
    owes_ack: bool,
    pinging: bool,
    retry_at: Time,
    retry_after: Duration,
}

impl Link {
    /// A link that introduces itself on the first [`poll`](Self::poll).
    pub fn new(ends: Ends) -> Self {
        Self {
            ends,
            peer_session: 0,
            confirmed: false,
            outgoing: VecDeque::new(),
            acked: 0,
            in_flight: 0,
            incoming: VecDeque::new(),
            received: 0,
            owes_ack: false,
            pinging: true,
            retry_at: Time::ZERO,
            retry_after: FIRST_RETRY,
        }
    }

    /// Where the peer listens.
    pub fn address(&self) -> SocketAddr {
        self.ends.address
    }

    /// Queues a message.
    pub fn send(&mut self, message: &[u8]) {
        self.outgoing.extend((message.len() as u32).to_le_bytes());
        self.outgoing.extend(message);
    }

    /// Asks the peer for a sign of life, until it gives one.
    pub fn ping(&mut self) {
        if !self.pinging {
            (self.pinging, self.retry_at) = (true, Time::ZERO);
        }
    }

    /// How many bytes the peer has not acknowledged.
    pub fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    /// Takes in a segment from the peer.
    pub fn handle(&mut self, segment: &Segment<'_>) -> Arrival {
        if segment.session < self.peer_session || segment.session == 0 {
            return Arrival::Stale;
        }
        if segment.session > self.peer_session && self.peer_session != 0 {
            *self = Self { peer_session: segment.session, ..Self::new(self.ends) };
            return Arrival::Restarted;
        }
        self.peer_session = segment.session;
        self.owes_ack |= segment.solicit;
        if segment.peer_session != self.ends.session {
            return Arrival::Stale;
        }
        let newly_acked = segment.acked.saturating_sub(self.acked).min(self.outgoing.len() as u64) as usize;
        if newly_acked > 0 || (self.pinging && self.in_flight == 0) {
            self.outgoing.drain(..newly_acked);
            self.acked += newly_acked as u64;
            self.in_flight = self.in_flight.saturating_sub(newly_acked);
            (self.retry_at, self.retry_after) = (Time::NEVER, FIRST_RETRY);
            if self.outgoing.is_empty() {
                self.outgoing.shrink_to(Segment::BYTES);
            }
        }
        (self.pinging, self.confirmed) = (false, true);
        let overlap = self.received.checked_sub(segment.offset).and_then(|len| usize::try_from(len).ok());
        if let Some(fresh) = overlap.and_then(|overlap| segment.bytes.get(overlap..)) {
            self.incoming.extend(fresh);
            self.received += fresh.len() as u64;
        }
        Arrival::Current
    }

    /// The next whole message, of at most `limit` bytes.
    pub fn receive(&mut self, limit: usize) -> Result<Option<Vec<u8>>, Oversized> {
        let Some(body) = self.incoming.len().checked_sub(4) else {
            self.incoming.shrink_to(Segment::BYTES);
            return Ok(None);
        };
        let len = u32::from_le_bytes(std::array::from_fn(|at| self.incoming[at])) as usize;
        if len > limit {
            return Err(Oversized(len));
        }
        Ok((body >= len).then(|| self.incoming.drain(..4 + len).skip(4).collect()))
    }

    /// Sends what is due, and returns when to call again.
    pub fn poll(&mut self, now: Time, network: &impl Network) -> Time {
        let retry = now >= self.retry_at;
        if retry {
            self.in_flight = 0;
            self.retry_at = Time::NEVER;
        }
        let sendable = if self.confirmed { self.outgoing.len().min(WINDOW) } else { 0 };
        let mut bare = self.owes_ack || (retry && self.pinging);
        while self.in_flight < sendable || bare {
            let mut bytes = [0; Segment::BYTES];
            let len = (sendable - self.in_flight).min(Segment::BYTES);
            bytes
                .iter_mut()
                .zip(self.outgoing.range(self.in_flight..sendable))
                .for_each(|(to, from)| *to = *from);
            let segment = Segment {
                from: self.ends.local,
                to: self.ends.remote,
                session: self.ends.session,
                peer_session: self.peer_session,
                offset: self.acked + self.in_flight as u64,
                acked: self.received,
                bytes: &bytes[..len],
                solicit: len > 0 || (retry && self.pinging),
            };
            network.send(self.ends.address.into(), &segment.encode(self.ends.domain));
            self.in_flight += len;
            (bare, self.owes_ack) = (false, false);
        }
        if self.retry_at == Time::NEVER && (self.pinging || self.in_flight > 0) {
            self.retry_at = now + self.retry_after;
            if retry {
                self.retry_after = (self.retry_after * 3 / 2).min(LAST_RETRY);
            }
        }
        self.retry_at
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Meter(Cell<usize>);

    impl Network for Meter {
        fn send(&self, _: crate::Destination, frame: &[u8]) {
            self.0.set(self.0.get() + frame.len());
        }

        fn send_burst(&self, _: crate::Destination, _: &[crate::Datagram<'_>]) -> usize {
            unreachable!("a link sends no bursts")
        }
    }

    #[test]
    fn a_peer_that_never_echoes_the_session_draws_only_pings() {
        let (local, remote, address) = (NodeId(1), NodeId(2), ([10, 0, 0, 2], 1).into());
        let (mut link, sent) =
            (Link::new(Ends { domain: Domain(0), local, session: 7, remote, address }), Meter(0.into()));
        link.send(&[0; 100_000]);
        link.handle(&Segment {
            from: remote,
            to: local,
            session: 1,
            peer_session: 0,
            offset: 0,
            acked: 0,
            bytes: &[],
            solicit: true,
        });
        let mut now = Time::ZERO;
        while now < Time::ZERO + Duration::from_secs(5) {
            now = link.poll(now, &sent);
        }
        assert!((64..2500).contains(&sent.0.get()), "{}", sent.0.get());
    }
}
