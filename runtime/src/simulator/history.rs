//! Checks what a consumer that asks for history gets: the history, a mark that ends it, and then the live
//! events. There must be no gap or repeat, so that the consumer ends with its supplier's state.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Outcome;
use super::journal::{Classes, Journal, Kept};
use super::node::NodeState;
use super::review::Pair;
use super::subjects::Subjects;

use super::{NEVER, SimTime, micros};
use crate::Order;
use crate::engine::Keep;

#[derive(Debug, Clone, Copy)]
struct EndMark {
    read_at: SimTime,
    /// False if the history was cut short.
    is_whole: bool,
}

/// One delivery of a supplier's history. Events are named by their index in [`Journal::kept`].
#[derive(Debug, Default)]
struct Transfer {
    events: Vec<usize>,
    /// The mark that ended the history, once the consumer has read it.
    end: Option<EndMark>,
}

/// What one consumer has had of one supplier's history. A supplier that vanishes and returns sends its
/// history again, so there can be several transfers.
#[derive(Debug, Default)]
pub struct HistoryAudit {
    transfers: Vec<Transfer>,
    /// The newest event of any history.
    newest: Option<usize>,
    /// What the consumer holds for each subject and key.
    state: BTreeMap<(Subjects, u8), usize>,
}

impl HistoryAudit {
    /// The transfer that is under way, which begins if there is none. `returns` is how often the supplier has
    /// vanished or the consumer has changed its patterns, and so how many transfers may follow the first.
    fn current(&mut self, returns: usize) -> &mut Transfer {
        if self.transfers.last().is_none_or(|last| last.end.is_some()) {
            assert!(self.transfers.len() <= returns, "history comes after its mark");
            self.transfers.push(Transfer::default());
        }
        self.transfers.last_mut().expect("there is one")
    }

    /// Checks that an event of history is one that the supplier kept, and later than the one before it.
    pub fn note_event(
        &mut self,
        journal: &Journal,
        sequence: u64,
        payload: &[u8],
        subjects: Subjects,
        returns: usize,
    ) {
        let events = &mut self.current(returns).events;
        let from = events.last().map_or(0, |last| last + 1);
        let found = journal.kept[from..].iter().position(|kept| kept.payload == payload);
        let at = from + found.expect("history has an event twice, out of order, or that was never kept");
        assert_eq!(
            journal.kept[at].sequence.unwrap_or(0),
            sequence,
            "an event of history has another's sequence"
        );
        assert_eq!(subjects.and(journal.kept[at].event.subjects), subjects, "history has gained a subject");
        events.push(at);
        self.newest = self.newest.max(Some(at));
        self.apply(journal, at, subjects);
    }

    pub fn note_history_end(&mut self, whole: bool, returns: usize, now: SimTime) {
        self.current(returns).end = Some(EndMark { read_at: now, is_whole: whole });
    }

    /// Checks that a live event comes after the history. `in_order` says whether the consumer keeps the order
    /// of sending.
    pub fn note_live(&mut self, journal: &Journal, sequence: u64, in_order: bool) {
        let mut transfers = self.transfers.iter().take(if in_order { usize::MAX } else { 1 });
        let is_marked = !self.transfers.is_empty() && transfers.all(|transfer| transfer.end.is_some());
        assert!(is_marked, "event {sequence} comes before the end of history");
        if let Some(at) = journal.get(sequence).kept {
            assert!(
                !in_order || Some(at) > self.newest,
                "event {sequence} is no newer than the history before it"
            );
            self.apply(journal, at, journal.kept[at].event.subjects);
        }
    }

    /// Updates the consumer's state of `subjects` with the kept event at the index `at`.
    fn apply(&mut self, journal: &Journal, at: usize, subjects: Subjects) {
        let event = journal.kept[at].event;
        for subject in subjects.each() {
            if event.removal {
                self.state.remove(&(subject, event.key));
            } else {
                self.state.insert((subject, event.key), at);
            }
        }
    }

    /// The indices in [`Journal::kept`] of the values that the consumer holds.
    pub fn held(&self) -> Vec<usize> {
        self.state.values().copied().collect()
    }

    /// How many events of history the consumer has had.
    pub fn events(&self) -> u64 {
        self.transfers.iter().map(|transfer| transfer.events.len() as u64).sum()
    }

    /// How many histories were cut short.
    pub fn cut(&self) -> u64 {
        self.transfers
            .iter()
            .filter(|transfer| matches!(transfer.end, Some(EndMark { is_whole: false, .. })))
            .count() as u64
    }
}

/// The indices of the events that a supplier still keeps on `subjects` once it has been given `given`.
fn retained(keep: Keep, given: &[Kept], subjects: Subjects) -> BTreeSet<usize> {
    match keep {
        Keep::Last(most) => (given.len().saturating_sub(most)..given.len())
            .filter(|at| given[*at].event.subjects.meets(subjects))
            .collect(),
        Keep::LastOfEachKey => {
            let mut last = BTreeMap::new();
            for (at, Kept { event, .. }) in given.iter().enumerate() {
                last.extend(event.subjects.and(subjects).each().map(|subject| ((subject, event.key), at)));
            }
            last.into_values().filter(|at| !given[*at].event.removal).collect()
        }
    }
}

impl Pair<'_> {
    /// Checks that the history has nothing outdated, and that history and live events together leave no gap.
    pub fn check_history(&self) {
        let Self { consumer, supplier, observed, name, .. } = self;
        let HistoryAudit { transfers, state, .. } = &observed.history;
        let kept = &supplier.journal.kept[..];
        if !consumer.plan.history
            || consumer.left != NEVER
            || !consumer.latest().overlaps(supplier.send_stream.subject())
        {
            return;
        }
        if supplier.send_stream.lock().is_open() && self.there.state == NodeState::Running {
            let mark = transfers.last().and_then(|last| last.end);
            assert!(matches!(mark, Some(EndMark { is_whole: true, .. })), "{name} has not caught up");
        }
        let Some(keep) = supplier.keep else { return };
        if consumer.audit.pattern_changes > 0 {
            self.check_added_history(keep);
            return;
        }
        let subjects = consumer.latest().subjects;
        let Some(Transfer { events, end: Some(EndMark { read_at: marked, is_whole: true }) }) =
            transfers.first()
        else {
            return;
        };
        let filters = || consumer.filters.iter().map(|setting| setting.classes);
        let passes = |at: &usize| {
            kept[*at].event.subjects.meets(subjects)
                && filters().all(|classes| classes.passes(&kept[*at].event))
        };
        let given_by = |time: SimTime| &kept[..kept.partition_point(|kept| kept.at <= time)];
        let outcome = |at: usize| kept[at].sequence.and_then(|sequence| observed.outcome(sequence));

        let before = given_by(consumer.filters[0].began.saturating_sub(micros(1)));
        let still_kept = retained(keep, before, subjects);
        for &at in events {
            assert!(at >= before.len() || still_kept.contains(&at), "{name}: history has the outdated {at}");
            assert!(
                filters().any(|classes| classes.passes(&kept[at].event)),
                "{name}: {at} fails the filter"
            );
            assert!(
                outcome(at).is_none_or(|outcome| outcome == Outcome::Lost),
                "{name}: {at} is both history and live"
            );
        }
        if !observed.unknown_after.is_empty() || consumer.plan.conflate {
            return;
        }
        // What was still kept at the mark came one way or the other, and so did all that followed it.
        let mut owed = retained(keep, given_by(*marked), subjects);
        if let (Keep::Last(_), Some(first)) = (keep, events.first()) {
            owed.extend(*first..kept.len());
        }
        for at in owed.into_iter().chain(given_by(*marked).len()..kept.len()).filter(passes) {
            let came = events.binary_search(&at).is_ok() || outcome(at).is_some();
            assert!(came, "{name}: {at} falls between history and the live events");
        }
        let has_all = (0..kept.len()).filter_map(outcome).all(|outcome| outcome == Outcome::Delivered);
        let sees_all = consumer.plan.order == Order::Fifo && filters().all(|classes| classes == Classes::ALL);
        if keep == Keep::LastOfEachKey && has_all && sees_all {
            let held: BTreeSet<_> =
                state.iter().filter(|((subject, _), _)| subject.meets(subjects)).map(|(_, at)| *at).collect();
            assert_eq!(
                held,
                retained(keep, kept, subjects),
                "{name} ends with another state than its supplier"
            );
        }
    }

    /// Checks that a consumer whose patterns have changed has had all that is kept on its latest subjects.
    fn check_added_history(&self, keep: Keep) {
        let Self { consumer, supplier, observed, name, .. } = self;
        let kept = &supplier.journal.kept[..];
        let is_open = supplier.send_stream.lock().is_open() && self.there.state == NodeState::Running;
        if !is_open || consumer.plan.conflate || self.healthy_from() != SimTime::ZERO {
            return;
        }
        let transfers = &observed.history.transfers;
        for at in retained(keep, kept, consumer.latest().subjects) {
            let Kept { event, sequence, .. } = &kept[at];
            let passes = consumer.filters.iter().all(|setting| setting.classes.passes(event));
            let came = transfers.iter().any(|transfer| transfer.events.binary_search(&at).is_ok())
                || sequence.is_some_and(|sequence| observed.outcome(sequence).is_some());
            assert!(came || !passes, "{name}: {at} is kept on one of its subjects, and never came");
        }
    }
}
