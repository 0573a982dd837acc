//! Decides when the next heartbeat is due.
//!
//! A receiver notices a lost packet when a later one arrives. Nothing follows the last packet of a burst, the
//! *tail*, so heartbeats do: the first soon, and then ever more rarely until everything is acknowledged.
//!
//! A node may have thousands of streams with a tail at once. So the more streams share a path, the more
//! rarely each sends heartbeats. They then fall due at the same instants, and leave in a *sweep* that shares
//! datagrams.

use std::time::Duration;

use crate::time::Time;

/// The first heartbeat follows the last packet this closely, so that a lost tail is soon noticed.
const MIN_INTERVAL: Duration = Duration::from_micros(250);
/// Heartbeats back off to this interval.
const MAX_INTERVAL: Duration = Duration::from_millis(100);
/// They back off only to this interval while the sender presses a receiver for an answer after loss. With
/// fewer tries, heavy loss would look like a stall.
const MAX_PRESSING_INTERVAL: Duration = Duration::from_millis(4);
/// While packets keep coming and none is lost, each packet does the first heartbeat's job for the one before.
/// The timer would only disturb the sender, so the first heartbeat's delay stretches up to this.
const MAX_TAIL_DELAY: Duration = Duration::from_millis(4);
/// How long a request for repair counts as recent loss.
const RECENT_LOSS_TIMEOUT: Duration = Duration::from_secs(1);
/// Heartbeats ask for a status once they have backed off to this interval. If the earlier ones did too, a
/// trickle of events would draw a status from every receiver for each event.
const MIN_SOLICITING_INTERVAL: Duration = Duration::from_millis(2);

/// A stream leaves this much time between heartbeats for each stream that is busy on its path. So a path
/// carries at most about 100,000 heartbeats a second.
const SPACING_PER_STREAM: Duration = Duration::from_micros(10);
/// With this much spacing the first heartbeat asks for a status, since one answer ends the heartbeats of all
/// the streams.
const MIN_SOLICITING_SPACING: Duration = Duration::from_micros(500);
/// Rounding puts a heartbeat off by at most this. The answer to the first heartbeats of a sweep then makes the
/// later ones unnecessary.
const MAX_ROUNDING: Duration = Duration::from_micros(600);

/// The least time before a stream's next heartbeat, for the sake of the other streams on its paths.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spacing(Duration);

impl Spacing {
    pub const NONE: Self = Self(Duration::ZERO);

    /// The spacing among so many busy `streams`, this one included, on paths that are to stay `quiet` for so
    /// long. It is at most `limit`.
    #[inline]
    pub fn among(streams: u64, quiet: Duration, limit: impl FnOnce() -> Duration) -> Self {
        if streams <= 1 && quiet < MIN_INTERVAL {
            return Self::NONE;
        }
        let streams = u32::try_from(streams).unwrap_or(u32::MAX);
        Self((quiet + SPACING_PER_STREAM * streams).min(MAX_INTERVAL).min(limit()))
    }

    pub fn is_worth_soliciting(self) -> bool {
        self.0 >= MIN_SOLICITING_SPACING
    }

    /// When a heartbeat is due that a stream on its own would send after `delay`.
    #[inline]
    fn due_after(self, delay: Duration, now: Time) -> Time {
        if self.0.is_zero() {
            return now + delay;
        }
        // The time is rounded up to a power of two that is at most half of the delay.
        let delay = delay.max(self.0);
        let step = 1 << ((delay / 2).min(MAX_ROUNDING).as_nanos() as u64).ilog2();
        Time::from_nanos((now + delay).as_nanos().next_multiple_of(step))
    }
}

/// How far heartbeats may back off.
#[derive(Debug, Clone, Copy)]
pub(super) enum Backoff {
    Full,
    /// Only a little, because there was loss and a receiver owes progress.
    Pressing,
}

#[derive(Debug)]
pub(super) struct HeartbeatTimer {
    /// When the next heartbeat is due, or [`Time::NEVER`] if the timer is stopped.
    due_at: Time,
    /// The pause before the next heartbeat, which doubles with each.
    interval: Duration,
    /// How long after new packets the first heartbeat comes.
    tail_delay: Duration,
    /// Until this time, loss counts as recent.
    lossy_until: Time,
}

impl HeartbeatTimer {
    /// A timer that is stopped.
    pub fn new() -> Self {
        Self {
            due_at: Time::NEVER,
            interval: MIN_INTERVAL,
            tail_delay: MIN_INTERVAL,
            lossy_until: Time::ZERO,
        }
    }

    pub fn due_at(&self) -> Time {
        self.due_at
    }

    pub fn is_running(&self) -> bool {
        self.due_at != Time::NEVER
    }

    /// Whether heartbeats have backed off so far that each should ask for a status.
    pub fn has_backed_off(&self) -> bool {
        self.interval >= MIN_SOLICITING_INTERVAL
    }

    pub fn is_loss_recent(&self, now: Time) -> bool {
        now < self.lossy_until
    }

    /// Notes that a receiver has asked for a repair.
    pub fn note_loss(&mut self, now: Time) {
        self.tail_delay = MIN_INTERVAL;
        self.lossy_until = now + RECENT_LOSS_TIMEOUT;
    }

    /// Starts over with the shortest interval.
    pub fn restart(&mut self, spacing: Spacing, now: Time) {
        self.interval = MIN_INTERVAL;
        self.due_at = spacing.due_after(MIN_INTERVAL, now);
    }

    /// Undoes the spacing of the next heartbeat, because a thread waits for the answer.
    pub fn hurry(&mut self, now: Time) {
        if self.is_running() {
            self.due_at = self.due_at.min(now + self.interval.max(self.tail_delay));
        }
    }

    /// Starts over after new packets. If `may_stretch`, a steady flow without loss delays the first
    /// heartbeat.
    pub fn restart_after_packets(&mut self, may_stretch: bool, spacing: Spacing, now: Time) {
        let came_before_first_heartbeat = self.is_running() && self.interval == MIN_INTERVAL;
        self.tail_delay = if may_stretch && came_before_first_heartbeat && !self.is_loss_recent(now) {
            (self.tail_delay + self.tail_delay / 8).min(MAX_TAIL_DELAY)
        } else {
            MIN_INTERVAL
        };
        self.interval = MIN_INTERVAL;
        self.due_at = spacing.due_after(self.tail_delay, now);
    }

    /// Sets the timer after a heartbeat, to twice the last interval but at least to `min_interval`.
    pub fn back_off(&mut self, backoff: Backoff, min_interval: Duration, spacing: Spacing, now: Time) {
        let max_interval = match backoff {
            Backoff::Full => MAX_INTERVAL,
            Backoff::Pressing => MAX_PRESSING_INTERVAL,
        };
        self.interval = (self.interval * 2).min(max_interval).max(min_interval);
        self.due_at = spacing.due_after(self.interval, now);
    }

    pub fn postpone(&mut self, until: Time) {
        self.due_at = until;
    }

    pub fn stop(&mut self) {
        self.due_at = Time::NEVER;
    }
}
