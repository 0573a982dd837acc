//! What becomes of each batch: it is stored and confirmed, or refused and accounted for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanfare::raw::{Matcher, Receipt};
use fanfare::{Filter, SupplierId};

use super::Arrival;
use super::pass::Pass;
use crate::durable::Waiters;
use crate::lock_file::LockFile;
use crate::record::Missing;
use crate::store::Commit;
use crate::{Error, Log, State};

/// The most runs of refused events that wait to be noted in the log. Further ones share one note.
const MISSED: usize = 65_536;
/// After a failed write, suppliers are asked for their events again no sooner than this.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A persistent supplier whose events were refused. Its later ones are passed over, to keep their order.
#[derive(Debug)]
struct Declined {
    receipt: Receipt,
    is_resending: bool,
}

#[derive(Debug)]
pub(super) struct Intake {
    log: Log,
    /// For persistent suppliers, to whose events the consumer applies none.
    filter: Option<Matcher>,
    run: u64,
    lock_file: LockFile,
    waiters: Arc<Waiters>,
    declined: HashMap<SupplierId, Declined>,
    /// Those whose kept events are arriving.
    catching_up: HashSet<SupplierId>,
    /// Refused events that are not noted yet, and where each supplier's latest are among them.
    missed: Vec<Missing>,
    latest: HashMap<SupplierId, usize>,
    /// How many events were lost, and how many skipped, that the log has not counted.
    uncounted: [u64; 2],
    /// Whether the log may have counted loss that it has no note of.
    owes_note: bool,
    retry_at: Instant,
}

impl Intake {
    pub fn new(log: Log, filter: Filter, lock_file: LockFile, waiters: Arc<Waiters>) -> Self {
        Self {
            log,
            filter: (filter != Filter::all()).then(|| Matcher::new(filter)),
            run: crate::random_id(),
            lock_file,
            waiters,
            declined: HashMap::new(),
            catching_up: HashSet::new(),
            missed: Vec::new(),
            latest: HashMap::new(),
            uncounted: [0; 2],
            owes_note: true,
            retry_at: Instant::now(),
        }
    }

    pub fn take(&mut self, arrivals: &mut Vec<Arrival>) {
        arrivals.retain(|arrival| self.admits(arrival));
        if !arrivals.is_empty() || !self.missed.is_empty() || !self.declined.is_empty() || self.owes_note {
            let (taken, refusal) = match self.store(arrivals, false) {
                Ok((taken, State::Ready)) => (taken, None),
                Ok((taken, state)) => (taken, Some((state, format!("the log is {state}")))),
                Err(error) => {
                    self.retry_at = Instant::now() + RETRY_AFTER;
                    (0, Some((State::Failed, error.to_string())))
                }
            };
            match refusal {
                Some((state, reason)) => {
                    arrivals[taken..].iter().for_each(|arrival| self.refuse(arrival, state, &reason))
                }
                None if Instant::now() >= self.retry_at => self.ask_again(),
                None => {}
            }
            self.declined.retain(|_, declined| declined.receipt.is_open());
            arrivals.clear();
        }
        self.lock_file.report(self.log.store().failure.as_ref());
    }

    /// Notes what was refused even if the log takes no records, and syncs.
    pub fn finish(mut self) -> Result<(), Error> {
        let failure = self.log.store().failure.clone();
        self.store(&[], true).and(failure.map_or(Ok(()), Err))
    }

    #[inline]
    fn admits(&mut self, arrival: &Arrival) -> bool {
        match arrival {
            Arrival::Event(event) if event.meta().is_history() => {
                self.catching_up.insert(event.meta().source());
                self.declined.get(&event.meta().source()).is_none_or(|declined| declined.is_resending)
            }
            Arrival::Event(event) => {
                self.declined.is_empty() || !self.declined.contains_key(&event.meta().source())
            }
            Arrival::Loss(loss) if loss.count() == 0 => {
                self.catching_up.remove(&loss.source());
                true
            }
            Arrival::Loss(loss) => !self.declined.contains_key(&loss.source()),
            Arrival::CaughtUp(source) => {
                self.catching_up.remove(source);
                if self.declined.get(source).is_some_and(|declined| declined.is_resending) {
                    self.declined.remove(source);
                }
                false
            }
        }
    }

    /// Returns how many of `arrivals` were dealt with, and the log's state after them.
    fn store(&mut self, arrivals: &[Arrival], is_last: bool) -> Result<(usize, State), Error> {
        let is_awaited =
            |arrival: &Arrival| matches!(arrival, Arrival::Event(event) if event.meta().receipt().is_some());
        let commit = if is_last || arrivals.iter().any(is_awaited) { Commit::Synced } else { Commit::Usual };
        let (has_noted, taken, receipts, state, (next_id, unnoted)) =
            self.log.store().write(commit, |writing| {
                writing.head.count_lost(self.uncounted[0]);
                writing.head.skipped += self.uncounted[1];
                let (is_ready, mut pass) =
                    (writing.state() == State::Ready, Pass::new(writing, self.filter.as_mut(), self.run));
                if is_ready || is_last {
                    self.missed.iter().try_for_each(|missing| pass.note(missing))?;
                }
                let mut taken = 0;
                if is_ready {
                    pass.sum_up()?;
                    taken = pass.store(arrivals)?;
                    pass.sum_up()?;
                }
                Ok((
                    is_ready || is_last,
                    taken,
                    pass.end()?,
                    writing.state(),
                    (writing.head.next_id, writing.head.unnoted),
                ))
            })?;
        (self.uncounted, self.owes_note) = ([0; 2], unnoted > 0);
        if has_noted {
            (self.missed, self.latest) = Default::default();
        }
        receipts.into_iter().for_each(|(receipt, first)| receipt.confirm(first));
        self.waiters.wake(next_id);
        Ok((taken, state))
    }

    fn refuse(&mut self, arrival: &Arrival, state: State, reason: &str) {
        let cause = (state != State::OffDuty).then_some(reason);
        let event = match arrival {
            Arrival::Event(event) => event,
            Arrival::Loss(loss) if loss.count() == 0 || !self.declined.contains_key(&loss.source()) => {
                let missing = Missing::from(loss);
                return self.miss(Missing { cause: cause.and(missing.cause), ..missing });
            }
            _ => return,
        };
        let (meta, source) = (event.meta(), event.meta().source());
        if let Some(receipt) = meta.receipt() {
            let was =
                self.declined.insert(source, Declined { receipt: receipt.clone(), is_resending: false });
            if was.is_none_or(|was| was.is_resending) {
                receipt.decline(reason);
            }
            return;
        }
        let latest = self.latest.get(&source).map(|at| &mut self.missed[*at]);
        if let Some(run) = latest.filter(|run| run.cause.as_deref() == cause && run.count > 0) {
            (run.range.end, run.count) = (meta.sequence().saturating_add(1), run.count + 1);
            self.uncounted[usize::from(cause.is_none())] += 1;
        } else {
            let (subject, range) =
                (meta.subject().into(), meta.sequence()..meta.sequence().saturating_add(1));
            self.miss(Missing {
                subject,
                source,
                range,
                count: 1,
                cause: cause.map(Into::into),
                is_relayed: false,
            });
        }
    }

    fn miss(&mut self, missing: Missing) {
        let uncounted = &mut self.uncounted[usize::from(missing.cause.is_none())];
        *uncounted = uncounted.saturating_add(missing.count).min(u64::from(u32::MAX));
        if self.missed.len() < MISSED {
            self.latest.insert(missing.source, self.missed.len());
            self.missed.push(missing);
        }
    }

    /// The log takes records again.
    fn ask_again(&mut self) {
        for (source, declined) in &mut self.declined {
            if !declined.is_resending && !self.catching_up.contains(source) {
                declined.is_resending = true;
                declined.receipt.resend();
            }
        }
    }
}
