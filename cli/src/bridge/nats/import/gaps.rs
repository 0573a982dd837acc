//! Follows the numbers of other bridges' events, and finds those that are missing or come twice.

use std::collections::HashMap;

use crate::bridge::nats::headers::{Place, SeriesId};

/// The most series that are followed. Those that have been idle longest are forgotten, half at a time.
const MAX_SERIES: usize = 262_144;

/// The number of the next event that is expected in each series.
///
/// The series are kept in two generations, which bounds the memory without a timestamp for each. A series
/// that is heard moves to `recent`. When `recent` is full it replaces `older`.
#[derive(Debug, Default)]
pub struct GapDetector {
    recent: HashMap<SeriesId, u64>,
    older: HashMap<SeriesId, u64>,
    /// Whether any series was ever dropped with `older`.
    has_forgotten: bool,
}

impl GapDetector {
    /// Whether events before `place` may be missing uncounted, because its series may have been forgotten.
    pub fn cannot_vouch_for(&self, place: &Place) -> bool {
        let series = place.series_id();
        self.has_forgotten
            && place.first > 1
            && !self.recent.contains_key(&series)
            && !self.older.contains_key(&series)
    }

    /// Moves to the start of a message. Returns how many events are missing before the message, or `None` if
    /// it is a repeat.
    ///
    /// A series that is heard for the first time may have begun before this importer was there to hear it. So
    /// at most `max_missed` of its earlier events count as missing.
    pub fn begin_message(&mut self, place: &Place, max_missed: u64) -> Option<u64> {
        let series = place.series_id();
        let known = self.recent.get(&series).copied().or_else(|| self.older.remove(&series));
        // A series that seems new may only have been forgotten.
        let max_missed = if self.has_forgotten { 0 } else { max_missed };
        let expected = known.unwrap_or(place.first.saturating_sub(max_missed).max(1));
        if self.recent.len() >= MAX_SERIES / 2 && !self.recent.contains_key(&series) {
            if !self.older.is_empty() {
                self.has_forgotten = true;
            }
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(series, expected.max(place.first));
        place.first.checked_sub(expected)
    }

    /// Moves past the events of the message that was just begun. All parts of a split event have the same
    /// place, so this is called only for the last of them.
    pub fn end_message(&mut self, place: &Place) {
        self.recent.insert(place.series_id(), place.first + place.events);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(gaps: &mut GapDetector, series: u64, first: u64, events: u64, max_missed: u64) -> Option<u64> {
        let place = Place { series, first, events, ..Place::default() };
        let missing = gaps.begin_message(&place, max_missed)?;
        gaps.end_message(&place);
        Some(missing)
    }

    #[test]
    fn a_gap_is_counted_once_whether_events_or_a_marker_follow_it_and_a_repeat_is_known() {
        let mut gaps = GapDetector::default();
        let messages = [(1, 3), (4, 1), (4, 1), (9, 2), (15, 0), (15, 0), (15, 1), (1, 3)];
        let found = messages.map(|(first, events)| see(&mut gaps, 1, first, events, 0));
        assert_eq!(found, [Some(0), Some(0), None, Some(4), Some(4), Some(0), Some(0), None]);
    }

    #[test]
    fn what_came_before_a_series_was_first_heard_is_lost_only_as_far_as_it_can_have_been_missed() {
        let found = [0, 3, u64::MAX].map(|max_missed| see(&mut GapDetector::default(), 1, 10, 1, max_missed));
        assert_eq!(found, [Some(0), Some(3), Some(9)]);
    }

    #[test]
    fn a_busy_series_outlasts_any_number_of_others_and_a_forgotten_one_is_in_doubt() {
        let mut gaps = GapDetector::default();
        for n in 1..=MAX_SERIES as u64 + 2 {
            see(&mut gaps, n, 1, 1, u64::MAX);
            assert_eq!(see(&mut gaps, 0, 2 * n, 1, u64::MAX), Some(1));
        }
        assert!(gaps.recent.len() + gaps.older.len() <= MAX_SERIES);
        let doubts = [(1, 2), (1, 1), (0, 9)]
            .map(|(series, first)| gaps.cannot_vouch_for(&Place { series, first, ..Place::default() }));
        assert_eq!(doubts, [true, false, false]);
        assert_eq!(see(&mut gaps, 1, 2, 1, u64::MAX), Some(0));
    }
}
