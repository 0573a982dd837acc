//! The state that one exchange works on, and the first half of the exchange: applying the consumer's report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fanfare::__support::printable;

use super::members::OtherMembers;
use crate::durable::protocol::{Failure, Report, Verdict};
use crate::store::subscriptions::{NO_HOLDER, StoredSubscription};
use crate::store::{StoreError, WriteTxn, dead_letters};

/// The delay before a failed record's second attempt. It doubles for each further attempt.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// When each failed record of a subscription may be handed over again, by record id.
pub(super) type RetryTimes = BTreeMap<u64, Instant>;

/// The working copy of what one exchange reads and changes. It is thrown away if the transaction fails.
#[derive(Debug)]
pub(super) struct Exchange {
    pub subscription: StoredSubscription,
    /// The member id of the consumer that makes the exchange.
    pub member: u64,
    /// The ids of the pending entries that this consumer holds.
    pub held: BTreeSet<u64>,
    pub others: OtherMembers,
    pub retry_times: RetryTimes,
}

/// Whether a reported failure was news to the recorder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FailureOutcome {
    Applied,
    /// The record has been acknowledged, given up on or handed over again since that attempt.
    Stale,
}

impl Exchange {
    /// Applies the acknowledgements and failures of `report`, and takes back what the consumer no longer
    /// holds.
    pub fn apply_report(&mut self, txn: &WriteTxn<'_>, report: &Report) -> Result<(), StoreError> {
        for &id in &report.acks {
            if self.subscription.pending.remove(&id).is_none() {
                // The record may have become a dead letter while its consumer was taken for dead.
                dead_letters::remove(txn.db(), &self.subscription.name, id..=id)?;
            }
        }

        let mut previously_held = std::mem::take(&mut self.held);
        for failure in &report.failures {
            if self.apply_failure(txn, failure)? == FailureOutcome::Applied {
                previously_held.remove(&failure.id);
            }
        }

        // A consumer that was taken for dead may claim records that are acknowledged, or another member's by
        // now.
        let may_hold = |id: &u64| self.subscription.pending.contains_key(id) && !self.others.holds(*id);
        self.held = report.holding.iter().copied().filter(may_hold).collect();

        // The application never saw the records that are given back, so those attempts do not count.
        for id in previously_held.difference(&self.held) {
            if let Some(pending) = self.subscription.pending.get_mut(id) {
                pending.attempts = pending.attempts.saturating_sub(1);
            }
        }

        for (id, pending) in &mut self.subscription.pending {
            if self.held.contains(id) && !report.is_leaving {
                pending.holder = self.member;
            } else if pending.holder == self.member {
                pending.holder = NO_HOLDER;
            }
        }

        let now = Instant::now();
        self.retry_times.retain(|id, time| *time > now && self.subscription.pending.contains_key(id));
        Ok(())
    }

    fn apply_failure(&mut self, txn: &WriteTxn<'_>, failure: &Failure) -> Result<FailureOutcome, StoreError> {
        let max_attempts = self.subscription.max_attempts;
        let Some(pending) = self.subscription.pending.get_mut(&failure.id) else {
            return Ok(FailureOutcome::Stale);
        };
        if pending.attempts != failure.attempt || self.others.holds(failure.id) {
            return Ok(FailureOutcome::Stale);
        }

        match failure.verdict {
            Verdict::Release => {
                // The attempt is taken back. The first one stands, so that the next is marked as redelivered,
                // unless that would leave the record no attempt.
                let attempts = pending.attempts.saturating_sub(1).max(1);
                pending.attempts = attempts.min(max_attempts.saturating_sub(1));
            }
            Verdict::Retry if failure.attempt < max_attempts => {
                self.retry_times.insert(failure.id, Instant::now() + retry_delay(failure.attempt));
            }
            Verdict::Retry | Verdict::Reject => {
                txn.dead_letter(&mut self.subscription, failure.id, printable(&failure.reason))?;
            }
        }
        Ok(FailureOutcome::Applied)
    }
}

/// How long a record waits after its attempt number `failed_attempt`.
fn retry_delay(failed_attempt: u32) -> Duration {
    let factor = 2_u32.saturating_pow(failed_attempt.saturating_sub(1));
    FIRST_RETRY_DELAY.saturating_mul(factor).min(MAX_RETRY_DELAY)
}
