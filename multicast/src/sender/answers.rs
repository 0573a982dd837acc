//! How long the members take to answer a packet that asks for a status.

use std::time::Duration;

use crate::{PacketNumber, Time};

/// However slow answers have been, a lost tail is looked for after this long.
const LONGEST_PATIENCE: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub(super) struct Answers {
    /// The packet after the last one that asked, and when that was sent.
    asked: (PacketNumber, Time),
    /// Likewise for the one whose answer is being timed.
    timed: Option<(PacketNumber, Time)>,
    usual: Duration,
}

impl Default for Answers {
    fn default() -> Self {
        Self { asked: (PacketNumber::FIRST, Time::ZERO), timed: None, usual: Duration::ZERO }
    }
}

impl Answers {
    /// How many of the packets before `next` followed the last one that asked.
    pub fn unasked(&self, next: PacketNumber) -> u64 {
        next.since(self.asked.0)
    }

    /// The packet before `next` asked for a status.
    pub fn ask(&mut self, next: PacketNumber, now: Time) {
        self.asked = (next, now);
        self.timed.get_or_insert(self.asked);
    }

    pub fn is_timing(&self) -> bool {
        self.timed.is_some()
    }

    /// Every member has heard of the packets before `heard`. Unless that was `without_loss`, it may
    /// have taken a heartbeat, and says nothing of the usual time.
    pub fn heard(&mut self, heard: PacketNumber, without_loss: bool, now: Time) {
        if let Some((_, asked)) = self.timed.take_if(|(next, _)| heard >= *next).filter(|_| without_loss) {
            let sample = now.since(asked).min(LONGEST_PATIENCE);
            self.usual =
                if sample < self.usual { (self.usual + sample) / 2 } else { (self.usual * 7 + sample) / 8 };
        }
    }

    /// How long to wait for an answer before asking again.
    pub fn patience(&self) -> Duration {
        (self.usual * 2).min(LONGEST_PATIENCE)
    }

    /// When the answer is overdue, if the packet before `sent` asked for one.
    pub fn due(&self, sent: PacketNumber) -> Option<Time> {
        (self.asked.0 == sent).then(|| self.asked.1 + self.patience())
    }
}
