//! How the events of one supplier reach one consumer.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use fanfare_multicast::buffer::{Bytes, Pool};
use fanfare_multicast::{NodeId, StreamId, record};

use super::{ReplyPath, Rules};
use crate::base::ids::ConsumerIndex;
use crate::base::text::printable;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::filter::{FieldPath, KeyReader};

/// What a consumer can do with the events of one layout.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Compatibility {
    /// Read them. A typed consumer does so as its method at this position.
    Read(u16),
    /// Its interface has no such method.
    Unknown,
    /// It cannot read them, for this reason.
    Mismatch(Arc<str>),
}

/// A layout, as one consumer sees it.
#[derive(Debug, Clone)]
pub struct BoundLayout {
    pub(crate) layout: Layout,
    pub(crate) fit: Compatibility,
    /// The priority of its events, unless they are structured and carry their own.
    priority: Option<i16>,
    /// Whether its events may need [`prepare`](Self::prepare).
    pub(crate) copies: bool,
    /// The consumer's own version of the method, if events must be rewritten as that.
    adapted: Option<Arc<BoundLayout>>,
    key: OnceLock<Arc<KeyReader>>,
    /// How a consumer that ranks events does so with these.
    pub(crate) rules: Option<Arc<Rules>>,
}

impl BoundLayout {
    /// `expected` holds the methods of a typed consumer, and is `None` for any other.
    pub(crate) fn new(layout: Layout, expected: Option<&[Method]>, rules: Option<Rules>) -> Self {
        let fit = match (&layout, expected) {
            (Layout::Unreadable(reason), _) => Compatibility::Mismatch(printable(reason).into()),
            (Layout::Extended, _) => Compatibility::Unknown,
            (_, None) => Compatibility::Read(0),
            (Layout::Structured, Some(_)) => Compatibility::Unknown,
            (Layout::Typed(theirs), Some(ours)) => {
                let same_name = |our: &Method| our.family() == theirs.family() && our.name() == theirs.name();
                ours.iter().position(same_name).map_or(Compatibility::Unknown, |at| {
                    match ours[at].conflict(theirs) {
                        Some(mismatch) => Compatibility::Mismatch(printable(&mismatch.to_string()).into()),
                        None => Compatibility::Read(at as u16),
                    }
                })
            }
        };
        let (priority, wide) = match &layout {
            Layout::Typed(method) => {
                (Some(method.priority()), expected.is_some() && method.alignment() > record::ALIGN)
            }
            _ => (None, false),
        };
        let adapted = match (&layout, &fit, expected) {
            (Layout::Typed(theirs), Compatibility::Read(at), Some(ours)) => {
                Some(&ours[usize::from(*at)]).filter(|ours| ours.difference(theirs).is_some())
            }
            _ => None,
        };
        let adapted =
            adapted.map(|ours| Arc::new(Self::new(Layout::Typed(Arc::new(ours.clone())), None, None)));
        Self {
            layout,
            fit,
            priority,
            copies: wide || adapted.is_some(),
            adapted,
            key: OnceLock::new(),
            rules: rules.map(Arc::new),
        }
    }

    /// The slot that a typed consumer reads an event by, and a copy of the event if it must be aligned or
    /// rewritten for that. `None` if it is invalid.
    #[cold]
    pub(crate) fn prepare(
        &self,
        payload: &[u8],
        pool: &mut Pool,
        scratch: &mut Vec<u8>,
    ) -> Option<(&Self, Option<Bytes>)> {
        match (&self.layout, self.adapted.as_deref()) {
            (Layout::Typed(theirs), Some(slot @ Self { layout: Layout::Typed(ours), .. })) => {
                ours.adapt(theirs, payload, scratch).ok().map(|()| (slot, Some(pool.copy(scratch))))
            }
            _ => Some((
                self,
                (self.copies && !payload.as_ptr().addr().is_multiple_of(16)).then(|| pool.copy(payload)),
            )),
        }
    }

    /// `field` is the consumer's key, and so is the same in every call.
    pub(crate) fn key_reader(&self, field: Option<&FieldPath>) -> &KeyReader {
        self.key.get_or_init(|| KeyReader::new(&self.layout, field).into())
    }

    #[inline]
    pub(crate) fn priority(&self, bytes: &[u8]) -> i16 {
        self.priority.unwrap_or_else(|| crate::data::structured::priority(bytes))
    }
}

/// One supplier, as one consumer sees it. It is replaced when the supplier describes more layouts.
#[derive(Debug, Clone, Default)]
pub(crate) struct StreamBinding {
    pub stream: StreamId,
    pub subject: Arc<str>,
    /// By tag.
    pub slots: Vec<BoundLayout>,
    /// Events that were lost since the last one that was delivered. Only the consumer touches it.
    pub missed: Arc<AtomicU64>,
    /// Whether the supplier has neither closed nor vanished.
    pub alive: Arc<AtomicBool>,
    /// The supplier's node and the consumer's seat, for replies.
    pub node: NodeId,
    pub index: ConsumerIndex,
    pub reply_path: Option<Arc<dyn ReplyPath>>,
    /// The id of the consumer's log, if it is a recorder and the supplier is persistent.
    pub recorder: Option<u64>,
}

impl StreamBinding {
    /// Whether all events with this tag have one priority, unless they are marked.
    #[inline]
    pub fn has_fixed_priority(&self, tag: u16) -> bool {
        self.slots.get(usize::from(tag)).is_some_and(|slot| slot.priority.is_some())
    }
}
