//! Numbers each subject's events, and says when to repeat the latest number in a mark.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::bridge::nats::label::Place;

/// With more subjects than this, every series starts afresh.
const SUBJECTS: usize = 65_536;

/// The first mark follows a subject's last event by this long. The pause then doubles without end.
const FIRST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Numbering {
    /// The site and the run, with the latest series.
    latest: Place,
    series: HashMap<String, Series>,
    disconnections: u64,
}

#[derive(Debug)]
struct Series {
    /// Of its next event.
    place: Place,
    began: Instant,
    /// When it last had an event or a mark, and how long after that a mark is due.
    active: Instant,
    pause: Duration,
}

impl Series {
    fn place(&self, events: u64, now: Instant) -> Place {
        Place { events, age: now - self.began, ..self.place }
    }
}

impl Numbering {
    pub fn new(site: u64, run: u64) -> Self {
        Self {
            latest: Place { site, run, first: 1, ..Place::default() },
            series: HashMap::new(),
            disconnections: 0,
        }
    }

    /// The place of the subject's next so many events.
    pub fn take(&mut self, subject: &str, events: u64, now: Instant) -> Place {
        let series = match self.series.get_mut(subject) {
            Some(series) => series,
            None => {
                if self.series.len() == SUBJECTS {
                    self.series.clear();
                }
                self.latest.series += 1;
                let series = Series { place: self.latest, began: now, active: now, pause: FIRST_PAUSE };
                self.series.entry(subject.to_owned()).or_insert(series)
            }
        };
        let place = series.place(events, now);
        series.place.first = place.first.saturating_add(events);
        (series.active, series.pause) = (now, FIRST_PAUSE);
        place
    }

    /// The marks that are due. They are frequent again after each disconnection, which others may have shared.
    pub fn marks(&mut self, now: Instant, disconnections: u64) -> impl Iterator<Item = (&str, Place)> {
        let has_broken = std::mem::replace(&mut self.disconnections, disconnections) != disconnections;
        self.series.iter_mut().filter_map(move |(subject, series)| {
            (has_broken || now - series.active >= series.pause).then(|| {
                series.pause = if has_broken { FIRST_PAUSE } else { series.pause * 2 };
                series.active = now;
                (subject.as_str(), series.place(0, now))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_subject_counts_for_itself_and_a_forgotten_one_gets_a_new_series() {
        let (mut numbering, now) = (Numbering::new(7, 8), Instant::now());
        let mut take = |subject: &str, events| {
            let place = numbering.take(subject, events, now);
            (place.series, place.first)
        };
        assert_eq!(
            [take("a", 1), take("b", 1), take("a", 5), take("a", 0)],
            [(1, 1), (2, 1), (1, 2), (1, 7)]
        );
        (0..SUBJECTS).for_each(|n| _ = take(&n.to_string(), 1));
        assert_eq!(take("a", 1), (SUBJECTS as u64 + 3, 1));
        assert!(numbering.series.len() <= SUBJECTS);
    }

    #[test]
    fn marks_thin_out_on_an_idle_subject_and_start_again_after_a_disconnection() {
        let (mut numbering, start) = (Numbering::new(7, 8), Instant::now());
        numbering.take("a", 3, start);
        let is_marked = |second: &u64| {
            let mut marks = numbering.marks(start + Duration::from_secs(*second), u64::from(*second >= 20));
            marks.any(|(_, place)| (place.first, place.events) == (4, 0))
        };
        assert_eq!((0..25).filter(is_marked).collect::<Vec<_>>(), [1, 3, 7, 15, 20, 21, 23]);
    }
}
