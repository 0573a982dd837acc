//! Notices a stream whose heartbeats arrive while its packets and their repairs never do.
//!
//! Heartbeats are small and packets are large. So the likely cause is a path that drops large datagrams.

use std::time::Duration;

use fanfare_multicast::receiver::Receiver;
use fanfare_multicast::{Sequence, Time};

/// This many heartbeats over this long, with packets missing and no progress among them, are no accident.
const STARVATION_HEARTBEATS: u32 = 8;
const STARVATION_TIMEOUT: Duration = Duration::from_millis(750);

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
    /// The application has been told. It is told once for each stream.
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
    pub fn check(&mut self, receiver: &Receiver, now: Time) -> bool {
        let position = Position { reached: receiver.sequence(), buffered: receiver.buffered() };
        match self {
            Self::Reported => {}
            _ if !receiver.is_missing() => *self = Self::Flowing,
            Self::Stuck(stuck) if stuck.position == position => {
                stuck.heartbeats = stuck.heartbeats.saturating_add(1);
                if stuck.heartbeats >= STARVATION_HEARTBEATS && now.since(stuck.since) >= STARVATION_TIMEOUT {
                    *self = Self::Reported;
                    return true;
                }
            }
            Self::Flowing | Self::Stuck(_) => {
                *self = Self::Stuck(Stuck { position, since: now, heartbeats: 1 })
            }
        }
        false
    }
}
