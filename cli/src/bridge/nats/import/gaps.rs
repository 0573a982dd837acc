//! Follows the numbers of other bridges' events, and finds those that are missing or come twice.

use std::collections::HashMap;

use crate::bridge::nats::label::Place;

/// The most series that are followed. At the limit, those that were idle for half as many are forgotten.
const SERIES: usize = 262_144;

#[derive(Debug, Default)]
pub struct Gaps {
    /// The next number of each series, by run and series.
    recent: HashMap<(u64, u64), u64>,
    older: HashMap<(u64, u64), u64>,
    has_forgotten: bool,
}

impl Gaps {
    /// Moves to the start of a message, and returns how many events are missing before it, or `None` if
    /// it is a repeat. Of a series that is new here, at most `owed` earlier events count.
    pub fn reach(&mut self, place: &Place, owed: u64) -> Option<u64> {
        let key = (place.run, place.series);
        let known = self.recent.get(&key).copied().or_else(|| self.older.remove(&key));
        // A series that seems new may only have been forgotten.
        let owed = if self.has_forgotten { 0 } else { owed };
        let next = known.unwrap_or(place.first.saturating_sub(owed).max(1));
        if self.recent.len() >= SERIES / 2 && !self.recent.contains_key(&key) {
            self.has_forgotten |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(key, next.max(place.first));
        place.first.checked_sub(next)
    }

    /// Moves past the events of the message that was just reached.
    pub fn pass(&mut self, place: &Place) {
        self.recent.insert((place.run, place.series), place.first + place.events);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(gaps: &mut Gaps, series: u64, first: u64, events: u64, owed: u64) -> Option<u64> {
        let place = Place { series, first, events, ..Place::default() };
        gaps.reach(&place, owed).inspect(|_| gaps.pass(&place))
    }

    #[test]
    fn a_gap_is_counted_once_whether_events_or_a_mark_follow_it_and_a_repeat_is_known() {
        let mut gaps = Gaps::default();
        let messages = [(1, 3), (4, 1), (4, 1), (9, 2), (15, 0), (15, 0), (15, 1), (1, 3)];
        let found = messages.map(|(first, events)| see(&mut gaps, 1, first, events, 0));
        assert_eq!(found, [Some(0), Some(0), None, Some(4), Some(4), Some(0), Some(0), None]);
    }

    #[test]
    fn what_came_before_a_series_was_first_heard_is_lost_only_as_far_as_it_was_owed() {
        let found = [0, 3, u64::MAX].map(|owed| see(&mut Gaps::default(), 1, 10, 1, owed));
        assert_eq!(found, [Some(0), Some(3), Some(9)]);
    }

    #[test]
    fn a_busy_series_outlasts_any_number_of_others_and_a_forgotten_one_has_lost_nothing() {
        let mut gaps = Gaps::default();
        for n in 1..=SERIES as u64 + 2 {
            see(&mut gaps, n, 1, 1, u64::MAX);
            assert_eq!(see(&mut gaps, 0, 2 * n, 1, u64::MAX), Some(1));
        }
        assert!(gaps.recent.len() + gaps.older.len() <= SERIES);
        assert_eq!(see(&mut gaps, 1, 2, 1, u64::MAX), Some(0));
    }
}
