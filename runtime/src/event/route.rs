//! How the events of one supplier reach one consumer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fanfare_multicast::{StreamId, record};

use super::Layout;
use crate::inbox::Rules;
use crate::notice::printable;
use crate::schema::Method;

/// What a consumer can do with the events of one layout.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fit {
    /// Read them. A typed consumer does so as its method at this position.
    Read(u16),
    /// Its interface has no such method.
    Unknown,
    /// It cannot read them, for this reason.
    Mismatch(Arc<str>),
}

/// A layout, as one consumer sees it.
#[derive(Debug, Clone)]
pub struct Slot {
    pub(crate) layout: Layout,
    pub(crate) fit: Fit,
    /// The priority of its events, unless they are structured and carry their own.
    priority: Option<i16>,
    /// Whether its events need more alignment than a record gives.
    pub(crate) wide: bool,
    /// How a consumer that ranks events does so with these.
    pub(crate) rules: Option<Arc<Rules>>,
}

impl Slot {
    /// `expected` holds the methods of a typed consumer, and is `None` for any other.
    pub(crate) fn new(layout: Layout, expected: Option<&[Method]>, rules: Option<Rules>) -> Self {
        let fit = match (&layout, expected) {
            (Layout::Unreadable(reason), _) => Fit::Mismatch(printable(reason).into()),
            (Layout::Marked, _) => Fit::Unknown,
            (_, None) => Fit::Read(0),
            (Layout::Structured, Some(_)) => Fit::Unknown,
            (Layout::Typed(theirs), Some(ours)) => {
                let same_name = |our: &Method| our.family() == theirs.family() && our.name() == theirs.name();
                ours.iter().position(same_name).map_or(Fit::Unknown, |at| match ours[at].difference(theirs) {
                    Some(mismatch) => Fit::Mismatch(printable(&mismatch.to_string()).into()),
                    None => Fit::Read(at as u16),
                })
            }
        };
        let (priority, wide) = match &layout {
            Layout::Typed(method) => {
                (Some(method.priority()), expected.is_some() && method.alignment() > record::ALIGN)
            }
            _ => (None, false),
        };
        Self { layout, fit, priority, wide, rules: rules.map(Arc::new) }
    }

    #[inline]
    pub(crate) fn priority(&self, bytes: &[u8]) -> i16 {
        self.priority.unwrap_or_else(|| crate::structured::priority(bytes))
    }
}

/// One supplier, as one consumer sees it. It is replaced when the supplier describes more layouts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Route {
    pub stream: StreamId,
    pub subject: Arc<str>,
    /// By tag.
    pub slots: Vec<Slot>,
    /// Events that were lost since the last one that was delivered. Only the consumer touches it.
    pub missed: Arc<AtomicU64>,
}

impl Route {
    /// Whether all events with this tag have one priority, unless they are marked.
    #[inline]
    pub fn has_fixed_priority(&self, tag: u16) -> bool {
        self.slots.get(usize::from(tag)).is_some_and(|slot| slot.priority.is_some())
    }
}
