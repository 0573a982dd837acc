//! The events that a persistent supplier keeps until enough recorders have synced them, and what each has
//! answered.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fanfare_multicast::Sequence;

use super::history::{History, Keep, KeptEvent};
use crate::base::ids::ConsumerId;
use crate::base::limits;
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
    pub fn new(needed: usize) -> Self {
        debug_assert!(needed > 0, "a persistent supplier needs a recorder");
        Self {
            needed,
            unsynced: History::new(Keep::Last(usize::MAX)),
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

    /// The logs whose recorders are subscribers.
    fn attached(&self) -> impl Iterator<Item = &LogProgress> {
        self.logs.values().filter(|log| log.recorder.is_some())
    }

    /// Makes `recorder` the one that speaks for the log with the id `log`. Returns the one that did before.
    pub fn add_recorder(&mut self, log: u64, recorder: ConsumerId) -> Option<ConsumerId> {
        if self.logs.len() >= limits::REMEMBERED {
            self.logs.retain(|_, log| log.recorder.is_some());
        }
        let nothing_yet =
            LogProgress { synced: Sequence::FIRST..Sequence::FIRST, declined: None, recorder: None };
        let log = self.logs.entry(log).or_insert(nothing_yet);
        log.declined = None;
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
        while self.pass_synced_events() || self.pass_missed_events() {}
        self.unsynced.remove_before(self.first_unsynced);
    }

    /// Moves `first_unsynced` past the events that enough logs have synced. Returns whether it moved.
    fn pass_synced_events(&mut self) -> bool {
        let without_gap = self.logs.values().filter(|log| log.synced.start <= self.first_unsynced);
        let mut ends: Vec<Sequence> = without_gap.map(|log| log.synced.end).collect();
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
        let mut persistence = Persistence::new(needed);
        for (log, &(first, end)) in (1..).zip(synced) {
            persistence.add_recorder(log, ConsumerId { node: NodeId(1), index: ConsumerIndex(log) });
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
