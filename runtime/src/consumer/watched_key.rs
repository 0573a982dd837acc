//! The value of one watched key. It is the value that a consumer which joined now would end on.
//!
//! Several suppliers may each keep a value of the key. A late joiner gets them all, and the one that was sent last
//! counts. When that one goes, the one before it counts again. So a watch remembers them all.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fanfare_multicast::StreamId;

use crate::event::kind::ConsumerType;
use crate::event::{Meta, Received};

/// The most values that are remembered for one key. The oldest gives way.
const MAX_VALUES: usize = 64;

/// One supplier's latest event of the key, on one subject and of one type.
struct Value<C: ConsumerType> {
    event: Received<C>,
    event_type: Box<[u8]>,
    /// Whether its supplier is sending all its values again, and this one has not come yet.
    is_in_doubt: bool,
}

/// Which values go, beside those that have expired.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Gone {
    /// Those whose supplier has kept them for late joiners, and has ended.
    pub ended: bool,
    /// Those that their supplier has not sent again with the others.
    pub in_doubt: bool,
}

pub(super) struct WatchedKey<C: ConsumerType> {
    /// Where the key stands among the watch's values. A key that was given twice has two places.
    pub indices: Vec<usize>,
    /// Oldest first.
    values: Vec<Value<C>>,
}

/// Whether the event's supplier gives it to late joiners.
fn is_kept(meta: &Meta) -> bool {
    !meta.binding.keeping.is_nothing()
}

impl<C: ConsumerType> WatchedKey<C> {
    pub fn new() -> Self {
        Self { indices: Vec::new(), values: Vec::new() }
    }

    pub fn current(&self) -> Option<&Received<C>> {
        self.values.last().map(|value| &value.event)
    }

    /// Takes in an event or a removal. Returns false if a newer value hides it.
    pub fn apply(&mut self, event: Received<C>, event_type: &[u8]) -> bool {
        let meta = event.meta();
        let is_replaced = |value: &Value<C>| {
            let old = value.event.meta();
            if !is_kept(old) {
                return !meta.is_history() || old.sent() <= meta.sent();
            }
            old.source() == meta.source()
                && *value.event_type == *event_type
                && meta.subjects().any(|subject| subject == old.subject())
        };
        let replaces_current = self.values.last().is_none_or(is_replaced);
        self.values.retain(|value| !is_replaced(value));
        if meta.is_removal() {
            return replaces_current;
        }

        // Only what late joiners can get must be ordered as they would order it, by the suppliers' clocks.
        let is_newer = |value: &&Value<C>| {
            let old = value.event.meta();
            let is_comparable =
                old.source() != meta.source() && is_kept(meta) && (is_kept(old) || meta.is_history());
            (is_comparable && (old.sent(), old.source().0) > (meta.sent(), meta.source().0))
                || (meta.is_refresh() && old.sent() > meta.sent())
        };
        let newer = self.values.iter().rev().take_while(is_newer).count();
        self.values.insert(
            self.values.len() - newer,
            Value { event, event_type: event_type.into(), is_in_doubt: false },
        );
        if self.values.len() > MAX_VALUES {
            self.values.remove(0);
        }
        newer == 0 || replaces_current
    }

    /// When the current value expires.
    pub fn expires(&self) -> Option<Instant> {
        self.current()?.meta().expires()
    }

    /// Notes that `streams` are about to send all their values again.
    pub fn doubt(&mut self, streams: &BTreeSet<StreamId>) {
        for value in &mut self.values {
            value.is_in_doubt = streams.contains(&value.event.meta().source().0);
        }
    }

    /// Drops the values that have expired by `now`, and those that are `gone`. Returns whether the current value was
    /// among them.
    pub fn drop_gone(&mut self, now: Instant, gone: Gone) -> bool {
        let is_gone = |value: &Value<C>| {
            let meta = value.event.meta();
            meta.expires().is_some_and(|expires| expires <= now)
                || (gone.ended && has_ended(meta))
                || (gone.in_doubt && value.is_in_doubt)
        };
        let has_changed = self.values.last().is_some_and(is_gone);
        self.values.retain(|value| !is_gone(value));
        has_changed
    }
}

/// Whether the event's supplier has kept it for late joiners, and is gone.
pub(super) fn has_ended(meta: &Meta) -> bool {
    is_kept(meta) && !meta.binding.alive.load(Relaxed)
}
