//! Spaces events out for `--rate`.

use std::time::{Duration, Instant};

/// Lateness up to this limit is made up for, so that oversleeping does not lower the rate. Greater lateness
/// restarts the schedule, so that a pause in the input is not followed by a burst.
const MAX_CATCH_UP: Duration = Duration::from_millis(50);

/// A schedule of evenly spaced due times.
pub struct Pace {
    per_second: f64,
    start: Instant,
    /// The events that have been scheduled since `start`.
    events: u64,
}

impl Pace {
    pub fn new(per_second: f64, now: Instant) -> Self {
        Self { per_second, start: now, events: 0 }
    }

    /// Schedules one more event, and returns when it is due.
    pub fn next(&mut self, now: Instant) -> Instant {
        let mut due = self.start + Duration::from_secs_f64(self.events as f64 / self.per_second);
        if now > due + MAX_CATCH_UP {
            self.start = now;
            self.events = 0;
            due = now;
        }
        self.events += 1;
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slight_lateness_keeps_the_schedule_and_a_pause_restarts_it() {
        let start = Instant::now();
        let mut pace = Pace::new(4.0, start);
        let due = [0, 1, 510, 5000, 5000].map(|now| pace.next(start + Duration::from_millis(now)));
        assert_eq!(due.map(|due| (due - start).as_millis()), [0, 250, 500, 5000, 5250]);
    }
}
