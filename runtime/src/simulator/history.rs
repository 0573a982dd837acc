//! Checks what a consumer that asks for history gets: that, a mark, and then the live events, with no
//! gap or repeat, so that it ends with its supplier's state.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Fate;
use super::journal::{Classes, Journal, Kept};
use super::node::Life;
use super::review::Pair;
use super::{Moment, NEVER};
use crate::Order;
use crate::engine::Keep;

/// One history. Events go by their place in [`Journal::kept`].
#[derive(Debug, Default)]
struct Transfer {
    events: Vec<usize>,
    /// When its mark was read, and whether that called it whole.
    end: Option<(Moment, bool)>,
}

/// What one consumer has had of one supplier's history. It gets one more each time that the supplier returns.
#[derive(Debug, Default)]
pub struct Recap {
    transfers: Vec<Transfer>,
    /// The newest event of any history.
    newest: Option<usize>,
    /// What the consumer holds for each key.
    state: BTreeMap<u8, usize>,
}

impl Recap {
    fn current(&mut self, returns: usize) -> &mut Transfer {
        if self.transfers.last().is_none_or(|last| last.end.is_some()) {
            assert!(self.transfers.len() <= returns, "history comes after its mark");
            self.transfers.push(Transfer::default());
        }
        self.transfers.last_mut().expect("there is one")
    }

    pub fn note_event(&mut self, journal: &Journal, sequence: u64, payload: &[u8], returns: usize) {
        let events = &mut self.current(returns).events;
        let from = events.last().map_or(0, |last| last + 1);
        let found = journal.kept[from..].iter().position(|kept| kept.payload == payload);
        let at = from + found.expect("history has an event twice, out of order, or that was never kept");
        assert_eq!(
            journal.kept[at].sequence.unwrap_or(0),
            sequence,
            "an event of history has another's sequence"
        );
        events.push(at);
        self.newest = self.newest.max(Some(at));
        self.apply(journal, at);
    }

    pub fn note_mark(&mut self, whole: bool, returns: usize, now: Moment) {
        self.current(returns).end = Some((now, whole));
    }

    /// `in_order` says whether the consumer keeps the order of sending.
    pub fn note_live(&mut self, journal: &Journal, sequence: u64, in_order: bool) {
        let mut transfers = self.transfers.iter().take(if in_order { usize::MAX } else { 1 });
        let is_marked = !self.transfers.is_empty() && transfers.all(|transfer| transfer.end.is_some());
        assert!(is_marked, "event {sequence} comes before the end of history");
        if let Some(at) = journal.get(sequence).kept {
            assert!(
                !in_order || Some(at) > self.newest,
                "event {sequence} is no newer than the history before it"
            );
            self.apply(journal, at);
        }
    }

    fn apply(&mut self, journal: &Journal, at: usize) {
        let event = journal.kept[at].event;
        if event.removal {
            self.state.remove(&event.key)
        } else {
            self.state.insert(event.key, at)
        };
    }

    pub fn events(&self) -> u64 {
        self.transfers.iter().map(|transfer| transfer.events.len() as u64).sum()
    }

    /// How many histories were cut short.
    pub fn cut(&self) -> u64 {
        self.transfers.iter().filter(|transfer| matches!(transfer.end, Some((_, false)))).count() as u64
    }
}

/// The places of the events that a supplier keeps once it has been given `given`.
fn retained(keep: Keep, given: &[Kept]) -> BTreeSet<usize> {
    match keep {
        Keep::Last(most) => (given.len().saturating_sub(most)..given.len()).collect(),
        Keep::LastOfEachKey => {
            let last: BTreeMap<_, _> =
                given.iter().enumerate().map(|(at, kept)| (kept.event.key, at)).collect();
            last.into_values().filter(|at| !given[*at].event.removal).collect()
        }
    }
}

impl Pair<'_> {
    pub fn check_history(&self) {
        let Self { consumer, supplier, track, name, .. } = self;
        let (Recap { transfers, state, .. }, kept) = (&track.recap, &supplier.journal.kept[..]);
        if !consumer.plan.history || consumer.left != NEVER {
            return;
        }
        if supplier.send_stream.lock().is_open() && self.there.life == Life::Running {
            let mark = transfers.last().and_then(|last| last.end);
            assert!(matches!(mark, Some((_, true))), "{name} has not caught up");
        }
        let (Some(keep), Some(Transfer { events, end: Some((marked, true)) })) =
            (supplier.keep, transfers.first())
        else {
            return;
        };
        let filters = || consumer.filters.iter().map(|setting| setting.classes);
        let passes = |at: &usize| filters().all(|classes| classes.contains(kept[*at].event.class));
        let given_by = |time: Moment| &kept[..kept.partition_point(|kept| kept.at <= time)];
        let fate = |at: usize| kept[at].sequence.and_then(|sequence| track.fate(sequence));

        let before = given_by(consumer.filters[0].began.saturating_sub(super::micros(1)));
        let still_kept = retained(keep, before);
        for &at in events {
            assert!(at >= before.len() || still_kept.contains(&at), "{name}: history has the outdated {at}");
            assert!(
                filters().any(|classes| classes.contains(kept[at].event.class)),
                "{name}: {at} fails the filter"
            );
            assert!(fate(at).is_none_or(|fate| fate == Fate::Lost), "{name}: {at} is both history and live");
        }
        if !track.unknown_after.is_empty() || consumer.plan.conflate {
            return;
        }
        // What was still kept at the mark came one way or the other, and so did all that followed it.
        let mut owed = retained(keep, given_by(*marked));
        if let (Keep::Last(_), Some(first)) = (keep, events.first()) {
            owed.extend(*first..kept.len());
        }
        for at in owed.into_iter().chain(given_by(*marked).len()..kept.len()).filter(passes) {
            let came = events.binary_search(&at).is_ok() || fate(at).is_some();
            assert!(came, "{name}: {at} falls between history and the live events");
        }
        let has_all = (0..kept.len()).filter_map(fate).all(|fate| fate == Fate::Delivered);
        let sees_all = consumer.plan.order == Order::Fifo && filters().all(|classes| classes == Classes::ALL);
        if keep == Keep::LastOfEachKey && has_all && sees_all {
            let held: BTreeSet<_> = state.values().copied().collect();
            assert_eq!(held, retained(keep, kept), "{name} ends with another state than its supplier");
        }
    }
}
