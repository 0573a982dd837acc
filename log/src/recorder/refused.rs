//! The events that a log has refused, and that their suppliers will not send again.
//!
//! The next transaction counts them, whatever the log's state. It also moves their suppliers' positions past them, so
//! that a later recorder does not count them again. Their notes are records, so those have to wait until the log takes
//! records again or the recorder stops.

use std::collections::HashMap;
use std::ops::Range;

use fanfare::{Meta, SupplierId};

use super::missing::{Cause, MissingEvents};
use crate::store::Counters;

/// The most runs that wait for their notes. Further ones are only counted, and share one summary note.
const MAX_RUNS: usize = 65_536;
/// The most that one transaction adds to a counter for new runs, since a peer can claim any loss.
const MAX_UNCOUNTED: u64 = u32::MAX as u64;

/// The events of one supplier that the log has refused since its last commit.
#[derive(Debug)]
pub(super) struct Passed {
    /// The subject or the pattern that the supplier was opened on.
    pub subject: String,
    pub sequences: Range<u64>,
}

#[derive(Debug, Default)]
pub(super) struct RefusedEvents {
    /// The runs of refused events that have no note yet, in order of arrival.
    runs: Vec<MissingEvents>,
    /// The index in `runs` of each supplier's latest run, which its next refused event may extend.
    latest_run: HashMap<SupplierId, usize>,
    /// How many refused events the log's counters do not include yet.
    uncounted_lost: u64,
    uncounted_skipped: u64,
    /// Where those events lie, for at most [`MAX_RUNS`] suppliers.
    passed: HashMap<SupplierId, Passed>,
}

impl RefusedEvents {
    pub fn runs(&self) -> &[MissingEvents] {
        &self.runs
    }

    pub fn passed(&self) -> &HashMap<SupplierId, Passed> {
        &self.passed
    }

    /// Adds one event, to its supplier's latest run if that has the same cause.
    pub fn add_event(&mut self, meta: &Meta, cause: &Cause) {
        if let Some(&index) = self.latest_run.get(&meta.source()) {
            let run = &mut self.runs[index];
            // A run for a supplier that vanished, or for events that were never sent, has no sequences to extend.
            if run.cause == *cause && !run.sequences.is_empty() {
                run.sequences.end = meta.sequence().saturating_add(1);
                run.count += 1;
                *self.uncounted(cause) += 1;
                self.pass(
                    meta.source(),
                    meta.supplier_subject(),
                    meta.sequence()..meta.sequence().saturating_add(1),
                );
                return;
            }
        }
        self.add_run(MissingEvents::single(meta, cause.clone()));
    }

    pub fn add_run(&mut self, run: MissingEvents) {
        // Events of a supplier that has given up may still be queued, and one note stands for those too.
        let is_given_up = |run: &MissingEvents| matches!(run.cause, Cause::GivenUp(_));
        if is_given_up(&run)
            && self.latest_run.get(&run.source).is_some_and(|index| is_given_up(&self.runs[*index]))
        {
            return;
        }
        if !run.sequences.is_empty() && !run.is_relayed {
            self.pass(run.source, &run.subject, run.sequences.clone());
        }
        let uncounted = self.uncounted(&run.cause);
        *uncounted = uncounted.saturating_add(run.count).min(MAX_UNCOUNTED);
        if self.runs.len() < MAX_RUNS {
            self.latest_run.insert(run.source, self.runs.len());
            self.runs.push(run);
        }
    }

    fn pass(&mut self, source: SupplierId, subject: &str, sequences: Range<u64>) {
        if let Some(passed) = self.passed.get_mut(&source) {
            passed.sequences.end = passed.sequences.end.max(sequences.end);
        } else if self.passed.len() < MAX_RUNS {
            self.passed.insert(source, Passed { subject: subject.to_owned(), sequences });
        }
    }

    /// Adds the uncounted events to a transaction's `counters`. The transaction may yet fail, so the events
    /// stay uncounted until [`mark_counted`](Self::mark_counted).
    pub fn count_in(&self, counters: &mut Counters) {
        counters.add_lost(self.uncounted_lost);
        counters.skipped += self.uncounted_skipped;
    }

    /// The transaction that counted the events has been committed. It has also counted the `earlier` runs, which came before
    /// those events and have no note yet.
    pub fn mark_counted(&mut self, mut earlier: Vec<MissingEvents>) {
        self.uncounted_lost = 0;
        self.uncounted_skipped = 0;
        self.passed = HashMap::new();
        earlier.truncate(MAX_RUNS - self.runs.len());
        if !earlier.is_empty() {
            self.latest_run.values_mut().for_each(|index| *index += earlier.len());
            self.runs.splice(..0, earlier);
        }
    }

    /// The transaction that noted the runs has been committed.
    pub fn mark_noted(&mut self) {
        self.runs = Vec::new();
        self.latest_run = HashMap::new();
    }

    fn uncounted(&mut self, cause: &Cause) -> &mut u64 {
        match cause {
            Cause::OffDuty => &mut self.uncounted_skipped,
            Cause::Lost(_) | Cause::GivenUp(_) => &mut self.uncounted_lost,
        }
    }
}
