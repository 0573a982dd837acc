//! The persistent suppliers whose events a log has refused.
//!
//! Such a supplier keeps its events, and is asked to send them again when the log takes records. They then
//! come as history. Until that history has all come, the supplier's live events are dropped, so that none
//! overtakes an earlier one. The supplier keeps those too.

use std::collections::{HashMap, HashSet};

use fanfare::SupplierId;
use fanfare::raw::Receipt;

use super::arrival::Arrival;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The supplier has been told why its events are refused.
    Declined,
    /// The supplier has been asked to send its events again.
    Resending,
}

#[derive(Debug)]
struct DeclinedSupplier {
    /// The receipt of the last refused event, which is the way to reach the supplier.
    receipt: Receipt,
    phase: Phase,
}

#[derive(Debug, Default)]
pub(super) struct DeclinedSuppliers {
    declined: HashMap<SupplierId, DeclinedSupplier>,
    /// The suppliers, declined or not, whose history is arriving. One of these would ignore a request to
    /// resend.
    catching_up: HashSet<SupplierId>,
}

impl DeclinedSuppliers {
    pub fn is_empty(&self) -> bool {
        self.declined.is_empty()
    }

    #[inline]
    pub fn contains(&self, source: SupplierId) -> bool {
        // The first test saves hashing for each event in the usual case.
        !self.declined.is_empty() && self.declined.contains_key(&source)
    }

    /// Follows the suppliers' histories through `arrival`, and returns whether the arrival should be stored.
    #[inline]
    pub fn admit(&mut self, arrival: &Arrival) -> bool {
        match arrival {
            Arrival::Event(event) if event.meta().is_history() => {
                let source = event.meta().source();
                self.catching_up.insert(source);
                self.phase(source) != Some(Phase::Declined)
            }
            Arrival::Event(event) => !self.contains(event.meta().source()),
            // A count of 0 says that the supplier has vanished, so the rest of its history will never come.
            Arrival::Loss(loss) if loss.count() == 0 => {
                self.catching_up.remove(&loss.source());
                true
            }
            Arrival::Loss(loss) => {
                if loss.is_history() {
                    self.catching_up.remove(&loss.source());
                }
                !self.contains(loss.source())
            }
            Arrival::CaughtUp(source) => {
                self.catching_up.remove(source);
                if self.phase(*source) == Some(Phase::Resending) {
                    self.declined.remove(source);
                }
                true
            }
        }
    }

    /// Refuses the event of `receipt`, and tells its supplier the `reason` unless the supplier knows already.
    pub fn decline(&mut self, source: SupplierId, receipt: Receipt, reason: &str) {
        if self.phase(source) != Some(Phase::Declined) {
            receipt.decline(reason);
        }
        self.declined.insert(source, DeclinedSupplier { receipt, phase: Phase::Declined });
    }

    /// Asks the declined suppliers for their events, because the log takes records again.
    pub fn request_resend(&mut self) {
        for (source, supplier) in &mut self.declined {
            if supplier.phase == Phase::Declined && !self.catching_up.contains(source) {
                supplier.phase = Phase::Resending;
                supplier.receipt.resend();
            }
        }
    }

    /// Forgets the suppliers that have closed or vanished.
    pub fn remove_closed(&mut self) {
        self.declined.retain(|_, supplier| supplier.receipt.is_open());
    }

    fn phase(&self, source: SupplierId) -> Option<Phase> {
        self.declined.get(&source).map(|supplier| supplier.phase)
    }
}
