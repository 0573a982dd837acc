//! The events that a persistent supplier keeps until enough recorders have synced them, and what each has
//! answered.
//!
//! A recorder acknowledges every event of a stream, also those on subjects that its patterns do not match. So
//! a log counts for an event only if it takes the event's subject.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::Sequence;

use super::history::{History, Keep, KeptEvent};
use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::engine::coverage::Coverage;
use crate::observe::outcome::SyncError;

/// What is known of one log. It holds across restarts of the log's recorder, since synced events stay synced.
#[derive(Debug)]
struct LogProgress {
    /// The log has synced these events, and lacks the one before them.
    synced: Range<Sequence>,
    /// Why the log stores nothing for now.
    declined: Option<Arc<str>>,
    /// The log's recorder, while it is a subscriber.
    recorder: Option<ConsumerId>,
    /// The subjects that the log stores.
    coverage: Coverage,
    /// Whether the log stores the subject of the first event that is not synced.
    takes_next: bool,
    /// What the log stored before its patterns changed, while events from then are not synced.
    earlier: Option<EarlierCoverage>,
}

/// Of the events before `end`, a log has stored only those within `coverage`.
#[derive(Debug)]
struct EarlierCoverage {
    coverage: Coverage,
    end: Sequence,
}

impl LogProgress {
    /// Makes `coverage` what the log stores from the sequence `from` on.
    fn set_coverage(&mut self, coverage: Coverage, from: Sequence) {
        if coverage == self.coverage {
            return;
        }
        let replaced = std::mem::replace(&mut self.coverage, coverage);
        // Only one earlier coverage is remembered. After a second change, the log counts for no earlier
        // event.
        let coverage = if self.earlier.is_none() { replaced } else { Coverage::Part(Arc::default()) };
        self.earlier = Some(EarlierCoverage { coverage, end: from });
    }

    /// What the log stores at the first event that is not synced.
    fn coverage_of_next(&self) -> &Coverage {
        self.earlier.as_ref().map_or(&self.coverage, |earlier| &earlier.coverage)
    }
}

#[derive(Debug)]
pub(super) struct Persistence {
    /// How many logs must sync each event.
    needed: usize,
    /// The events from `first_unsynced` on, for recorders that lack them.
    unsynced: History,
    /// Every earlier event is synced by enough logs, or has been given up on.
    first_unsynced: Sequence,
    /// By the id of the log.
    logs: BTreeMap<u64, LogProgress>,
    /// The sequence of an event that was given up on, until the supplier has been told.
    left_out: Option<u64>,
}

impl Persistence {
    /// `subject` is the stream's subject or pattern.
    pub fn new(subject: &str, needed: usize) -> Self {
        debug_assert!(needed > 0, "a persistent supplier needs a recorder");
        Self {
            needed,
            unsynced: History::new(subject, Keep::Last(usize::MAX)),
            first_unsynced: Sequence::FIRST,
            logs: BTreeMap::new(),
            left_out: None,
        }
    }

    pub fn unsynced(&self) -> &History {
        &self.unsynced
    }

    pub fn keep(&mut self, event: &KeptEvent<'_>) {
        self.unsynced.add(event);
    }

    /// Whether sends must wait until recorders have synced more.
    pub fn is_full(&self) -> bool {
        self.unsynced.size() >= limits::UNSYNCED_BYTES
    }

    /// The logs whose recorders are subscribers, and that store the first event that is not synced.
    fn attached(&self) -> impl Iterator<Item = &LogProgress> {
        self.logs.values().filter(|log| log.recorder.is_some() && log.takes_next)
    }

    /// Drops the events before `first_unsynced`, and works out which logs store the next one.
    fn look_at_next(&mut self) {
        self.unsynced.remove_before(self.first_unsynced);
        let subjects = self.unsynced.oldest_subjects();
        for log in self.logs.values_mut() {
            log.earlier.take_if(|earlier| earlier.end <= self.first_unsynced);
            log.takes_next = subjects.is_none_or(|subjects| log.coverage_of_next().takes(subjects));
        }
    }

    /// Notes that the patterns of `recorder` have changed, from the sequence `from` on.
    pub fn set_coverage(&mut self, recorder: ConsumerId, coverage: &Coverage, from: Sequence) {
        for log in self.logs.values_mut().filter(|log| log.recorder == Some(recorder)) {
            log.set_coverage(coverage.clone(), from);
        }
    }

    /// Makes `recorder` the one that speaks for the log with the id `log`. Returns the one that did before.
    pub fn add_recorder(&mut self, log: u64, recorder: ConsumerId, coverage: Coverage) -> Option<ConsumerId> {
        if self.logs.len() >= limits::REMEMBERED {
            self.logs.retain(|_, log| log.recorder.is_some());
        }
        let nothing_yet = LogProgress {
            synced: Sequence::FIRST..Sequence::FIRST,
            declined: None,
            recorder: None,
            coverage: Coverage::Whole,
            takes_next: true,
            earlier: None,
        };
        let log = self.logs.entry(log).or_insert(nothing_yet);
        log.declined = None;
        log.set_coverage(coverage, log.synced.end);
        log.recorder.replace(recorder)
    }

    /// Notes what a log has synced, unless that goes backwards or beyond the stream, which has reached
    /// `next`.
    pub fn note_synced(&mut self, log: u64, synced: Range<Sequence>, next: Sequence) {
        if let Some(log) = self.logs.get_mut(&log)
            && (log.synced.end..=next).contains(&synced.end)
        {
            log.synced = synced.start.min(synced.end)..synced.end;
            log.declined = None;
        }
    }

    /// Notes that a log stores nothing for now. Returns false, and notes nothing, unless `recorder` speaks
    /// for it.
    pub fn note_declined(&mut self, log: u64, recorder: ConsumerId, reason: Arc<str>) -> bool {
        let Some(log) = self.logs.get_mut(&log).filter(|log| log.recorder == Some(recorder)) else {
            return false;
        };
        log.declined = Some(reason);
        true
    }

    /// Forgets the recorders that are not subscribers any more, and drops the events that need not be kept.
    pub fn review(&mut self, is_subscriber: impl Fn(ConsumerId) -> bool) {
        for log in self.logs.values_mut() {
            log.recorder.take_if(|recorder| !is_subscriber(*recorder));
        }
        self.look_at_next();
        while self.pass_synced_events() || self.pass_missed_events() {
            self.look_at_next();
        }
    }

    /// Moves `first_unsynced` past the events that enough logs have synced. Returns whether it moved.
    fn pass_synced_events(&mut self) -> bool {
        let without_gap =
            self.logs.values().filter(|log| log.takes_next && log.synced.start <= self.first_unsynced);
        // A log that stores only some subjects can vouch only for the event that was looked at.
        let vouches_until = |log: &LogProgress| {
            if log.earlier.is_none() && log.coverage.is_whole() {
                log.synced.end
            } else {
                log.synced.end.min(self.first_unsynced + 1)
            }
        };
        let mut ends: Vec<Sequence> = without_gap.map(vouches_until).collect();
        ends.sort_unstable();
        match ends.iter().rev().nth(self.needed - 1) {
            Some(&end) if end > self.first_unsynced => {
                self.first_unsynced = end;
                true
            }
            _ => false,
        }
    }

    /// Moves `first_unsynced` past events that too few logs have, although every recorder has gone beyond
    /// them. No wait would mend that, so the supplier is told instead. Returns whether it moved.
    fn pass_missed_events(&mut self) -> bool {
        if self.attached().count() < self.needed {
            return false;
        }
        let Some(passed_by_all) = self.attached().map(|log| log.synced.end).min() else { return false };
        let starts_after_gap =
            self.attached().map(|log| log.synced.start).filter(|start| *start > self.first_unsynced);
        let Some(gap_end) = starts_after_gap.min() else { return false };
        if passed_by_all <= self.first_unsynced {
            return false;
        }
        self.first_unsynced = passed_by_all.min(gap_end);
        self.left_out = Some(gap_end.0 - 1);
        true
    }

    /// How a wait for the events before `end` to be synced has ended, if it has.
    pub fn sync_result(&mut self, end: Sequence, is_overdue: bool) -> Option<Result<(), SyncError>> {
        let unsynced = end.since(self.first_unsynced);
        if unsynced == 0 {
            return Some(match self.left_out.take() {
                None => Ok(()),
                Some(sequence) => Err(SyncError::LeftOut { sequence }),
            });
        }
        self.look_at_next();
        let willing = self.attached().filter(|log| log.declined.is_none()).count();
        let has_too_few = willing < self.needed;
        if has_too_few && let Some(reason) = self.attached().find_map(|log| log.declined.as_deref()) {
            return Some(Err(SyncError::Declined { unsynced, reason: reason.into() }));
        }
        if !is_overdue {
            return None;
        }
        Some(Err(if has_too_few {
            SyncError::TooFewRecorders { unsynced, wanted: self.needed, found: willing }
        } else {
            SyncError::TimedOut { unsynced }
        }))
    }
}

#[cfg(test)]
mod tests {
    use fanfare_multicast::NodeId;

    use super::*;
    use crate::base::ids::ConsumerIndex;

    /// The result of a wait for 10 events, after one log has synced each of these ranges.
    fn result(needed: usize, synced: &[(u64, u64)]) -> Option<Result<(), SyncError>> {
        let next = Sequence(11);
        let mut persistence = Persistence::new("a", needed);
        for (log, &(first, end)) in (1..).zip(synced) {
            persistence.add_recorder(
                log,
                ConsumerId { node: NodeId(1), index: ConsumerIndex(log) },
                Coverage::Whole,
            );
            persistence.note_synced(log, Sequence(first)..Sequence(end), next);
        }
        persistence.review(|_| true);
        persistence.sync_result(next, false)
    }

    #[test]
    fn events_are_synced_only_when_enough_recorders_have_each_of_them() {
        assert_eq!(result(1, &[(1, 11)]), Some(Ok(())));
        assert_eq!(result(1, &[(1, 10)]), None);
        assert_eq!(result(2, &[(1, 11), (1, 5)]), None);
        assert_eq!(result(1, &[(1, 6), (4, 11)]), Some(Ok(())));
        assert_eq!(result(1, &[(1, 1), (4, 11)]), None);
        assert_eq!(result(2, &[(4, 11)]), None);
        assert_eq!(result(1, &[(4, 11)]), Some(Err(SyncError::LeftOut { sequence: 3 })));
        assert_eq!(result(2, &[(1, 11), (11, 11)]), Some(Err(SyncError::LeftOut { sequence: 10 })));
    }
}
