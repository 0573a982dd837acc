//! A report of events that a consumer will not get.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Origin;
use crate::base::ids::SupplierId;

/// Consecutive events of one supplier that are lost, or a supplier that vanished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loss {
    pub(crate) subject: Arc<str>,
    pub(crate) source: SupplierId,
    /// Empty if the supplier vanished.
    pub(crate) range: Range<u64>,
    pub(crate) origin: Option<Arc<Origin>>,
}

impl Loss {
    /// The subject that they were sent on.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Their supplier.
    pub fn source(&self) -> SupplierId {
        self.source
    }

    /// Their sequence numbers. It is empty if the supplier vanished.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// How many they are. It is zero if the supplier vanished.
    pub fn count(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// If a [relay](crate::relay) passed the report on, the origin of the first of them. Their supplier is
    /// then in another network.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    /// If the supplier vanished without closing, the last sequence that is accounted for. Nobody
    /// knows whether it sent more.
    pub fn unknown_after(&self) -> Option<u64> {
        self.range.is_empty().then(|| self.range.start.saturating_sub(1))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, source, range, origin } = self;
        match self.unknown_after() {
            Some(last) => write!(f, "supplier {source} of {subject} vanished; unknown after {last}"),
            None => {
                let (count, first, last) = (self.count(), range.start, range.end - 1);
                write!(f, "lost {count} events ({first} to {last}) from supplier {source} of {subject}")
            }
        }?;
        origin.as_ref().map_or(Ok(()), |_| f.write_str(", as a relay reports"))
    }
}
