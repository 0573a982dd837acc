//! Numbers each subject's events, and says when to repeat the latest number in a marker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::bridge::nats::headers::Place;

/// The most subjects that are numbered at a time. One more makes every subject start a new series.
const MAX_SUBJECTS: usize = 65_536;

/// The first marker follows a subject's last event by this long. The delay then doubles without end.
const FIRST_MARKER_DELAY: Duration = Duration::from_secs(1);

/// The series of all subjects that this run has exported.
#[derive(Debug)]
pub struct Numbering {
    /// Where the newest series began. The next series differs from it only in its number.
    newest_start: Place,
    series: HashMap<String, Series>,
    /// The series that [`MAX_SUBJECTS`] has ended. Each is due a last marker.
    ended: HashMap<String, Series>,
    /// How often the connection had broken when markers were last looked for.
    disconnections: u64,
}

/// The numbering of one subject's events.
#[derive(Debug)]
struct Series {
    /// The place of the next event.
    next: Place,
    began_at: Instant,
    /// When the series last had an event or a marker.
    active_at: Instant,
    /// How long after `active_at` a marker is due.
    marker_delay: Duration,
}

/// A marker that is due.
pub struct Marker {
    pub subject: String,
    pub place: Place,
}

impl Series {
    fn next_place(&self, events: u64, now: Instant) -> Place {
        Place { events, age: now - self.began_at, ..self.next }
    }
}

impl Numbering {
    pub fn new(site_id: u64, run_id: u64) -> Self {
        Self {
            newest_start: Place { site_id, run_id, first: 1, ..Place::default() },
            series: HashMap::new(),
            ended: HashMap::new(),
            disconnections: 0,
        }
    }

    /// Gives numbers to the next `events` events of `subject`, and returns their place.
    pub fn assign(&mut self, subject: &str, events: u64, now: Instant) -> Place {
        let series = match self.series.get_mut(subject) {
            Some(series) => series,
            None => self.begin_series(subject, now),
        };
        let place = series.next_place(events, now);
        series.next.first = place.first.saturating_add(events);
        series.active_at = now;
        series.marker_delay = FIRST_MARKER_DELAY;
        place
    }

    fn begin_series(&mut self, subject: &str, now: Instant) -> &mut Series {
        if self.series.len() == MAX_SUBJECTS {
            self.ended = std::mem::take(&mut self.series);
        }
        self.newest_start.series += 1;
        let series = Series {
            next: self.newest_start,
            began_at: now,
            active_at: now,
            marker_delay: FIRST_MARKER_DELAY,
        };
        self.series.entry(subject.to_owned()).or_insert(series)
    }

    /// Whether markers are due that cannot wait, because their series have ended.
    pub fn has_ended_series(&self) -> bool {
        !self.ended.is_empty()
    }

    /// The markers that are due, which then count as sent.
    ///
    /// After a break of the connection every series is due one, and its delay starts afresh, because
    /// importers may have been cut off too.
    pub fn due_markers(&mut self, now: Instant, disconnections: u64) -> Vec<Marker> {
        let has_disconnected = disconnections != self.disconnections;
        self.disconnections = disconnections;
        let last_marker =
            |(subject, series): (String, Series)| Marker { subject, place: series.next_place(0, now) };
        let mut markers: Vec<Marker> = std::mem::take(&mut self.ended).into_iter().map(last_marker).collect();
        for (subject, series) in &mut self.series {
            if has_disconnected {
                series.marker_delay = FIRST_MARKER_DELAY;
            } else if now - series.active_at >= series.marker_delay {
                series.marker_delay *= 2;
            } else {
                continue;
            }
            series.active_at = now;
            markers.push(Marker { subject: subject.clone(), place: series.next_place(0, now) });
        }
        markers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subject_counts_for_itself_and_a_forgotten_one_gets_a_new_series() {
        let (mut numbering, now) = (Numbering::new(7, 8), Instant::now());
        let mut take = |subject: &str, events| {
            let place = numbering.assign(subject, events, now);
            (place.series, place.first)
        };
        assert_eq!(
            [take("a", 1), take("b", 1), take("a", 5), take("a", 0)],
            [(1, 1), (2, 1), (1, 2), (1, 7)]
        );
        for n in 0..MAX_SUBJECTS {
            take(&n.to_string(), 1);
        }
        assert_eq!(take("a", 1), (MAX_SUBJECTS as u64 + 3, 1));
        assert!(numbering.series.len() <= MAX_SUBJECTS);

        let markers = numbering.due_markers(now, 0);
        let last = markers.iter().find(|marker| marker.subject == "a").map(|marker| marker.place);
        assert_eq!(last.map(|place| (place.series, place.first)), Some((1, 7)));
        assert!(!numbering.has_ended_series());
    }

    #[test]
    fn markers_thin_out_on_an_idle_subject_and_start_again_after_a_disconnection() {
        let (mut numbering, start) = (Numbering::new(7, 8), Instant::now());
        numbering.assign("a", 3, start);
        let has_marker = |second: &u64| {
            let disconnections = if *second >= 20 { 1 } else { 0 };
            let markers = numbering.due_markers(start + Duration::from_secs(*second), disconnections);
            markers.iter().any(|Marker { place, .. }| (place.first, place.events) == (4, 0))
        };
        assert_eq!((0..25).filter(has_marker).collect::<Vec<_>>(), [1, 3, 7, 15, 20, 21, 23]);
    }
}
