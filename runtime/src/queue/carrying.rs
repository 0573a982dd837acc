//! What a relay does to the queue of its own consumer.

use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::StreamId;

use super::ledger::Change;
use super::{ConsumerQueue, Effects, State};
use crate::queue::sorter::Load;

impl ConsumerQueue {
    /// An event that was taken waits in the relay, and goes on counting against its supplier's credit.
    pub fn keep_credit(&self, stream: StreamId, load: Load) -> Effects {
        let mut effects = Effects::default();
        self.update(&mut effects, |state| state.queue.ledger.changes.push((stream, Change::Started(load))));
        effects
    }

    /// Such events have left.
    pub fn free_credit(&self, events: Vec<(StreamId, Load)>) -> Effects {
        let mut effects = Effects::default();
        self.update(&mut effects, |State { queue, .. }| {
            events.into_iter().for_each(|(stream, load)| queue.ledger.left(stream, load))
        });
        effects
    }

    /// Keeps the consumer from counting as stalled.
    pub fn show_progress(&self) {
        // Its reader counts in ones.
        self.progress.0.fetch_add(1 << 32, Relaxed);
    }

    /// Reports "unknown after" for the suppliers that go on without the relay. Another relay's supplier stays
    /// open after its origins have closed, and so says nothing.
    pub fn cut_off(&self, effects: &mut Effects) {
        self.update(effects, |State { queue, feeds, .. }| {
            for feed in feeds.values_mut() {
                feed.report_loss(queue);
                if feed.has_carried && !feed.is_relay {
                    queue.push_loss(&feed.binding, feed.arrived()..feed.arrived());
                }
            }
        });
    }
}
