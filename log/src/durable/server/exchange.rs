//! The state that one exchange works on, and the first half of the exchange: applying the consumer's report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fanfare::__support::{SubjectKey, printable};

use super::members::OtherMembers;
use crate::durable::keys;
use crate::durable::protocol::{Failure, Letter, Report, UNLIMITED_ATTEMPTS, Verdict};
use crate::store::subscriptions::{NO_HOLDER, StoredSubscription};
use crate::store::{StoreError, WriteTxn, dead_letters};
use crate::time::unix_nanos;

/// The delay before a failed record's second attempt. It doubles for each further attempt.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// With the longest reasons, this many dead letters fit a reply beside a full batch.
const MAX_LETTERS_PER_BATCH: u32 = 16;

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
    /// The keys that the subscription's records travel under.
    pub keys: Vec<SubjectKey>,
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
        for &id in &report.told {
            dead_letters::mark_told(txn.db(), &self.subscription.name, id)?;
        }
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

    /// The dead letters to tell this consumer of: its own, and those whose consumer is not alive any more.
    pub fn untold_letters(
        &self,
        txn: &WriteTxn<'_>,
        is_alive: impl Fn(u64) -> bool,
    ) -> Result<Vec<Letter>, StoreError> {
        let mut letters = Vec::new();
        for (letter, member) in
            dead_letters::untold(txn.db(), &self.subscription.name, MAX_LETTERS_PER_BATCH)?
        {
            if member == self.member || !is_alive(member) {
                letters.push(Letter {
                    id: letter.id,
                    time: unix_nanos(letter.time),
                    attempts: letter.attempts,
                    reason: keys::lock(&self.keys, letter.reason.into_bytes()),
                });
            }
        }
        Ok(letters)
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
            Verdict::Retry if failure.attempt < max_attempts || max_attempts == UNLIMITED_ATTEMPTS => {
                self.retry_times.insert(failure.id, Instant::now() + retry_delay(failure.attempt));
            }
            Verdict::Retry | Verdict::Reject => {
                let reason = keys::unlock_text(&self.keys, self.keys.len() as u32, failure.reason.clone());
                txn.dead_letter(&mut self.subscription, failure.id, printable(&reason), self.member)?;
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
