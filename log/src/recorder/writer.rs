//! What becomes of each batch: its events are stored and confirmed, or refused and accounted for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanfare::SupplierId;

use super::appender::{Appender, Confirmation};
use super::arrival::Arrival;
use super::declined::DeclinedSuppliers;
use super::missing::{Cause, MissingEvents};
use super::refused::RefusedEvents;
use super::scope::Scope;
use crate::durable::server::Waiters;
use crate::error::Error;
use crate::lock_file::LockFile;
use crate::open_log::OpenLog;
use crate::status::State;
use crate::store::{Commit, EventIds};

/// After a failed write, persistent suppliers are asked for their events again no sooner than this.
const RESEND_DELAY: Duration = Duration::from_secs(1);

/// Why a transaction is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Batch,
    /// The recorder is stopping. The transaction is synced, and notes refused events whatever the log's
    /// state.
    Stop,
}

/// What a committed transaction did.
struct Committed {
    /// How many of the arrivals, from the first on, were dealt with. The log refuses the rest.
    accepted_count: usize,
    /// The log's state after those arrivals.
    state: State,
    has_noted_refused: bool,
    /// Loss that the transaction has found and counted, and could not note.
    unnoted_runs: Vec<MissingEvents>,
    has_unnoted_loss: bool,
    confirmations: Vec<Confirmation>,
    next_id: u64,
}

/// Writes a recorder's batches to its log, and keeps what must be remembered from one batch to the next.
#[derive(Debug)]
pub(super) struct Writer {
    log: Arc<OpenLog>,
    scope: Scope,
    event_ids: EventIds,
    lock_file: LockFile,
    /// The durable consumers that wait for new records.
    waiters: Arc<Waiters>,
    declined: DeclinedSuppliers,
    refused: RefusedEvents,
    /// Whether the log may have counted loss that it has no note of. An earlier run may have left such loss.
    may_have_unnoted_loss: bool,
    /// Whether the log has a note of the time before this run in which no recorder listened.
    has_noted_outage: bool,
    /// The log's state after the last commit.
    state: State,
    earliest_resend: Instant,
}

impl Writer {
    pub fn new(
        log: Arc<OpenLog>,
        scope: Scope,
        event_ids: EventIds,
        lock_file: LockFile,
        waiters: Arc<Waiters>,
    ) -> Self {
        Self {
            log,
            scope,
            event_ids,
            lock_file,
            waiters,
            declined: DeclinedSuppliers::default(),
            refused: RefusedEvents::default(),
            may_have_unnoted_loss: true,
            has_noted_outage: false,
            state: State::Ready,
            earliest_resend: Instant::now(),
        }
    }

    /// Stores or refuses all of `batch`, and leaves it empty. With an empty batch, this finds out whether the
    /// log can take what it refused earlier.
    pub fn write(&mut self, batch: &mut Vec<Arrival>) {
        batch.retain(|arrival| self.declined.admit(arrival));
        let has_backlog = !self.refused.runs().is_empty()
            || !self.declined.is_empty()
            || self.may_have_unnoted_loss
            || !self.has_noted_outage;
        if !batch.is_empty() || has_backlog {
            self.store_or_refuse(batch);
            self.account_for_closed_suppliers();
            batch.clear();
        }
        self.lock_file.report(self.log.store_for_own_thread().failure());
    }

    /// Whether the log has refused events of the persistent `supplier`, and has not had them again.
    pub fn awaits_resend(&self, supplier: SupplierId) -> bool {
        self.declined.contains(supplier)
    }

    /// The subjects and patterns on which events may be missing, though the log has not been able to note that.
    pub fn subjects_with_unnoted_loss(&self) -> Vec<String> {
        let lost = self.refused.runs().iter().filter(|run| run.cause != Cause::OffDuty);
        let mut subjects: BTreeSet<_> = lost.map(|run| run.subject.as_str()).collect();
        // A log that was full or locked when this run began cannot say what earlier runs have missed.
        if !self.has_noted_outage && self.state != State::OffDuty {
            subjects.insert("#");
        }
        subjects.into_iter().map(str::to_owned).collect()
    }

    /// Notes what was refused, even if the log takes no records, and syncs. This fails if the log's last
    /// write did.
    pub fn finish(mut self) -> Result<(), Error> {
        let earlier_failure = self.log.store_for_own_thread().failure().cloned();
        self.account_for_closed_suppliers();
        self.commit(&[], Occasion::Stop)?;
        match earlier_failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    fn account_for_closed_suppliers(&mut self) {
        for missing in self.declined.remove_closed() {
            self.refused.add_run(missing);
        }
    }

    fn store_or_refuse(&mut self, batch: &[Arrival]) {
        match self.commit(batch, Occasion::Batch) {
            Ok(Committed { state: State::Ready, .. }) => {
                if Instant::now() >= self.earliest_resend {
                    self.declined.request_resend();
                }
            }
            Ok(Committed { state, accepted_count, .. }) => {
                self.refuse(&batch[accepted_count..], state, &format!("the log is {state}"));
            }
            Err(error) => {
                self.earliest_resend = Instant::now() + RESEND_DELAY;
                self.refuse(batch, State::Failed, &error.to_string());
            }
        }
    }

    /// Runs one transaction. Only once that is committed does it change the writer's memory, or tell anybody.
    fn commit(&mut self, batch: &[Arrival], occasion: Occasion) -> Result<Committed, Error> {
        let mut committed = self.run_transaction(batch, occasion)?;
        self.may_have_unnoted_loss = committed.has_unnoted_loss;
        self.state = committed.state;
        self.refused.mark_counted(std::mem::take(&mut committed.unnoted_runs));
        if committed.has_noted_refused {
            self.refused.mark_noted();
            self.has_noted_outage = true;
        }
        for confirmation in &committed.confirmations {
            confirmation.send();
        }
        self.waiters.wake(committed.next_id);
        Ok(committed)
    }

    fn run_transaction(&mut self, batch: &[Arrival], occasion: Occasion) -> Result<Committed, Error> {
        let must_sync = occasion == Occasion::Stop || batch.iter().any(Arrival::awaits_sync);
        let commit = if must_sync { Commit::Synced } else { Commit::PerDurability };
        self.log.store_for_own_thread().write(commit, |txn| {
            self.refused.count_in(txn.counters_mut());
            let is_ready = txn.state() == State::Ready;
            let notes_refused = is_ready || occasion == Occasion::Stop;

            let mut appender = Appender::new(txn, &mut self.scope, &mut self.event_ids);
            if notes_refused && !self.has_noted_outage {
                appender.note_outage()?;
            }
            if notes_refused {
                for run in self.refused.runs() {
                    appender.note(run)?;
                }
            }
            let mut unnoted_runs = Vec::new();
            for (source, passed) in self.refused.passed() {
                unnoted_runs.extend(appender.pass(*source, passed)?);
            }
            let mut accepted_count = 0;
            if is_ready {
                // Earlier loss is summed up ahead of the batch, and loss within the batch after it.
                appender.sum_up_unnoted_loss()?;
                accepted_count = appender.append_batch(batch)?;
                appender.sum_up_unnoted_loss()?;
            }
            let confirmations = appender.finish()?;
            // A transaction that finds nothing to do must not write, or a log that is full would write without end.
            let has_news = !batch.is_empty() || occasion == Occasion::Stop || !self.has_noted_outage;
            if has_news && (notes_refused || self.has_noted_outage) {
                txn.note_listening(self.scope.patterns_text());
            }

            Ok(Committed {
                accepted_count,
                state: txn.state(),
                has_noted_refused: notes_refused,
                unnoted_runs,
                has_unnoted_loss: txn.head().counters.unnoted > 0,
                confirmations,
                next_id: txn.head().next_id,
            })
        })
    }

    /// Accounts for `arrivals`, which a log in `state` did not take. Persistent suppliers are told the
    /// `reason`.
    fn refuse(&mut self, arrivals: &[Arrival], state: State, reason: &str) {
        let cause = if state == State::OffDuty { Cause::OffDuty } else { Cause::lost(reason) };
        for arrival in arrivals {
            match arrival {
                Arrival::Event(event) => match event.meta().receipt() {
                    Some(receipt) => self.declined.decline(event.meta(), receipt, reason, &cause),
                    None => self.refused.add_event(event.meta(), &cause),
                },
                // A declined supplier sends its events again, so they are not lost, unless it has vanished.
                Arrival::Loss(loss) if loss.count() > 0 && self.declined.contains(loss.source()) => {}
                Arrival::Loss(loss) => {
                    let mut missing = MissingEvents::from(loss);
                    if cause == Cause::OffDuty {
                        missing.cause = Cause::OffDuty;
                    }
                    self.refused.add_run(missing);
                }
                Arrival::CaughtUp(_) => {}
            }
        }
    }
}
