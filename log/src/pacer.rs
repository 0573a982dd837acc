//! Works out when each event of a replay is due.
//!
//! The pace is that at which the events were sent. The times at which they were received will not do: a recorder that
//! starts late or is held up gets many events at once.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use fanfare::{Meta, SupplierId};

use crate::error::Error;
use crate::time::unix_nanos;

/// A supplier's clock is taken to be wrong if its first event arrived this long before it was sent.
const MAX_CLOCK_LEAD_NANOS: i64 = 1_000_000_000;
/// It is also if that event took this much longer to arrive than the event before it, or the other way round.
const MAX_CLOCK_LAG_NANOS: i64 = 60_000_000_000;
/// The most suppliers whose clocks are remembered. At the limit all are forgotten.
const MAX_CLOCKS: usize = 65_536;

/// The replay's first event, against which all others are timed.
struct FirstEvent {
    replayed: Instant,
    sent: i64,
}

pub(crate) struct Pacer {
    /// How many times as fast as recorded the replay runs. It is infinite at full speed.
    factor: f64,
    is_backwards: bool,
    first_event: Option<FirstEvent>,
    /// What is added to each supplier's times to make them comparable with the others'.
    corrections: HashMap<SupplierId, i64>,
    /// How long the event before took to arrive, by its corrected time.
    last_transit: Option<i64>,
}

fn nanos(time: SystemTime) -> i64 {
    unix_nanos(time) as i64
}

impl Pacer {
    pub fn new(factor: f64, is_backwards: bool) -> Result<Self, Error> {
        if factor.is_nan() || factor <= 0.0 {
            return Err(Error::invalid(format_args!("the speed is {factor}, and must be above 0")));
        }
        Ok(Self { factor, is_backwards, first_event: None, corrections: HashMap::new(), last_transit: None })
    }

    /// How long to wait before sending the event of `meta`, or `None` if it is due.
    pub fn remaining_delay(&mut self, meta: &Meta) -> Option<Duration> {
        if self.factor.is_infinite() {
            return None;
        }
        let (source, sent) =
            meta.origin().map_or((meta.source(), meta.sent()), |first| (first.source(), first.sent()));
        let sent = self.corrected(source, nanos(sent), nanos(meta.received()));
        let first = self.first_event.get_or_insert_with(|| FirstEvent { replayed: Instant::now(), sent });
        let offset =
            if self.is_backwards { first.sent.saturating_sub(sent) } else { sent.saturating_sub(first.sent) };
        let seconds = Duration::from_nanos(offset.try_into().ok()?).as_secs_f64() / self.factor;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX).checked_sub(first.replayed.elapsed())
    }

    /// The time `sent` of an event of `source`, corrected if that supplier's clock is far from the others.
    fn corrected(&mut self, source: SupplierId, sent: i64, received: i64) -> i64 {
        if self.corrections.len() == MAX_CLOCKS {
            self.corrections.clear();
        }
        let transit = received - sent;
        let usual = self.last_transit.unwrap_or(transit.max(0));
        let correction = *self.corrections.entry(source).or_insert_with(|| {
            let excess = transit.saturating_sub(usual);
            let is_wrong = transit < -MAX_CLOCK_LEAD_NANOS || excess.saturating_abs() > MAX_CLOCK_LAG_NANOS;
            if is_wrong { excess } else { 0 }
        });
        self.last_transit = Some(transit.saturating_sub(correction));
        sent.saturating_add(correction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The corrected times of events, each of which is a supplier and its two times, in seconds.
    fn timeline(events: &[(u64, i64, i64)]) -> Vec<i64> {
        const SECOND: i64 = 1_000_000_000;
        let mut pacer = Pacer::new(1.0, false).unwrap();
        let times = events.iter().map(|(source, sent, received)| {
            pacer.corrected((*source).into(), sent * SECOND, received * SECOND) / SECOND
        });
        times.collect()
    }

    #[test]
    fn events_that_a_recorder_got_at_once_keep_the_pace_at_which_they_were_sent() {
        assert_eq!(
            timeline(&[(1, 100, 100), (1, 101, 105), (2, 102, 105), (1, 106, 106)]),
            [100, 101, 102, 106]
        );
    }

    #[test]
    fn a_supplier_whose_clock_is_an_hour_off_stalls_nothing() {
        assert_eq!(
            timeline(&[(1, 100, 100), (2, 3701, 101), (2, 3703, 103), (1, 104, 104)]),
            [100, 101, 103, 104]
        );
        assert_eq!(timeline(&[(1, 100, 3700), (2, 3701, 3701), (1, 102, 3702)]), [100, 101, 102]);
    }
}
