//! Notices a stream whose heartbeats arrive while its packets and their repairs never do.
//!
//! Heartbeats are small and packets are large. So the likely cause is a path that drops large datagrams,
//! unless those of other streams arrive from the same node. Then that node is only slow to repair.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::receiver::Receiver;
use fanfare_multicast::{Sequence, Time, record};

use crate::base::limits;

/// This many heartbeats over this long, with packets missing and no progress among them, are no accident. The
/// sender has had the time to try smaller datagrams by then.
const STARVATION_HEARTBEATS: u32 = 8;
const STARVATION_TIMEOUT: Duration = Duration::from_millis(1500);

/// The sending nodes that have a stream which is stuck, and whose full datagrams have not arrived since.
#[derive(Debug, Default)]
pub(super) struct Suspects(BTreeMap<SocketAddr, Suspicion>);

#[derive(Debug)]
struct Suspicion {
    since: Time,
    /// The size of a datagram that would end the suspicion.
    full_datagram: usize,
    is_reported: bool,
}

impl Suspects {
    /// Notes that datagrams of `size` bytes have come `from` an address.
    #[inline]
    pub fn note_arrival(&mut self, from: SocketAddr, size: usize) {
        if !self.0.is_empty() && self.0.get(&from).is_some_and(|suspicion| size >= suspicion.full_datagram) {
            self.0.remove(&from);
        }
    }

    /// Suspects `source`, and returns since when it has been suspected.
    fn suspect(&mut self, source: Source, now: Time) -> Time {
        if self.0.len() >= limits::NODES && !self.0.contains_key(&source.address) {
            self.0.pop_first();
        }
        // A datagram ends with a whole word of a record, so the last few bytes may stay unused.
        let full_datagram = source.datagram.saturating_sub(record::ALIGN - 1);
        self.0
            .entry(source.address)
            .or_insert(Suspicion { since: now, full_datagram, is_reported: false })
            .since
    }

    /// Returns whether the application has yet to be told of the suspicion of `address`.
    fn report(&mut self, address: SocketAddr) -> bool {
        self.0.get_mut(&address).is_some_and(|suspicion| !std::mem::replace(&mut suspicion.is_reported, true))
    }
}

/// Where a stream comes from.
#[derive(Debug, Clone, Copy)]
pub(super) struct Source {
    pub address: SocketAddr,
    /// The size of its largest datagrams, as they arrive.
    pub datagram: usize,
}

/// How far a stream has got. Any packet that arrives changes one of the two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Position {
    reached: Sequence,
    buffered: usize,
}

#[derive(Debug, Default)]
pub(super) enum Starvation {
    /// Nothing was missing at the last heartbeat.
    #[default]
    Flowing,
    /// Packets are missing, and none has arrived since `since`.
    Stuck(Stuck),
    /// The application has been told. It is told once for all streams of a node.
    Reported,
}

#[derive(Debug)]
pub(super) struct Stuck {
    position: Position,
    since: Time,
    heartbeats: u32,
}

impl Starvation {
    /// Looks at `receiver` after a heartbeat. Returns whether to tell the application now.
    pub fn check(&mut self, receiver: &Receiver, source: Source, suspects: &mut Suspects, now: Time) -> bool {
        let position = Position { reached: receiver.sequence(), buffered: receiver.buffered() };
        match self {
            Self::Reported => {}
            _ if !receiver.is_missing() => *self = Self::Flowing,
            Self::Stuck(stuck) if stuck.position == position => {
                stuck.heartbeats = stuck.heartbeats.saturating_add(1);
                let since = stuck.since.max(suspects.suspect(source, now));
                if stuck.heartbeats >= STARVATION_HEARTBEATS && now.since(since) >= STARVATION_TIMEOUT {
                    *self = Self::Reported;
                    return suspects.report(source.address);
                }
            }
            Self::Flowing | Self::Stuck(_) => {
                *self = Self::Stuck(Stuck { position, since: now, heartbeats: 1 })
            }
        }
        false
    }
}
