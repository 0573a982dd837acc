//! What a relay's events need on their way into a queue: repeats are dropped, and its reports become losses.

use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, Time, record, stable_hash};

use super::feed::Feed;
use super::item::{Item, Run};
use super::queue::Queue;
use super::repeats::Series;
use crate::queue::sorter::Load;
use crate::{Loss, Origin};

impl Queue {
    /// A relay keeps paths of different lengths apart, so that each carries all events, and in order.
    fn series(&self, subject: &str, origin: &Origin) -> Series {
        let hops = self.bound_for.map_or(0, |_| origin.crossed().len() as u64);
        (origin.source(), stable_hash(subject.as_bytes()) ^ hops)
    }

    /// Whether the consumer is a relay's, and the network that it leads to has had the event.
    fn would_return(&self, origin: &Origin) -> bool {
        self.bound_for.is_some_and(|network| origin.has_crossed(network))
    }
}

impl Feed {
    /// Like [`enqueue`](Self::enqueue), less the events that have come before. One that is lost may come again.
    #[inline(never)]
    pub(super) fn enqueue_once(
        &mut self,
        mut item: Item,
        first: Sequence,
        (start, now): (Time, Time),
        queue: &mut Queue,
    ) -> bool {
        self.is_relay = true;
        let binding = Arc::clone(&self.binding);
        let place = |run: &Run, queue: &Queue| {
            run.origin().map(|origin| (queue.series(&binding.subject, origin), origin.sequence()))
        };
        let is_repeat = |run: &Run, queue: &Queue| {
            run.origin().is_some_and(|origin| queue.would_return(origin))
                || place(run, queue).is_some_and(|(series, sequence)| queue.repeats.has(series, sequence))
        };
        let (count, mut alone, mut together) = (item.load().events, None, Vec::new());
        let fresh = match &mut item {
            Item::Run(run) if is_repeat(run, queue) => {
                self.pass(run.load(), queue);
                0
            }
            Item::Sequence(runs) => {
                runs.retain(|run| !is_repeat(run, queue));
                together.extend(runs.iter().filter_map(|run| place(run, queue)));
                item.load().events
            }
            item => {
                alone = item.runs().first().and_then(|run| place(run, queue));
                count
            }
        };
        if fresh > 0 && !self.enqueue(item, first, start, now, queue) {
            return false;
        }
        alone.into_iter().chain(together).for_each(|(series, sequence)| queue.repeats.add(series, sequence));
        queue.pass_over([count - fresh, 0]);
        queue.ledger.stats.repeats += count - fresh;
        true
    }

    /// Takes the record in `chunk`, which says that events were lost on their way to the supplier.
    #[cold]
    pub(super) fn take_report(&mut self, chunk: &Chunk, queue: &mut Queue) {
        self.abandon_sequence(queue);
        self.report_loss(queue);
        (self.next, self.is_relay) = (chunk.end(), true);
        self.pass(Load { events: chunk.count, bytes: chunk.bytes.len() as u64 }, queue);
        let report = record::split(&chunk.bytes).and_then(|(record, _)| {
            Origin::find(record.extensions).zip(record.payload.first_chunk().copied().map(u64::from_le_bytes))
        });
        let Some((mut origin, count)) = report else {
            queue.ledger.sequence(chunk.count);
            return queue.ledger.stats.invalid += chunk.count;
        };
        queue.pass_over([chunk.count, 0]);
        if queue.would_return(&origin) {
            return;
        }
        let (series, first) = (queue.series(&self.binding.subject, &origin), origin.sequence());
        for range in queue.repeats.lose(series, first..first.saturating_add(count)) {
            origin.sequence = range.start;
            let (subject, source) = (Arc::clone(&self.binding.subject), origin.source());
            let loss = Loss { subject, source, range, origin: Some(Arc::new(origin)) };
            queue.ledger.sequence(loss.count());
            let stats = &mut queue.ledger.stats;
            stats.lost = stats.lost.wrapping_add(loss.count());
            stats.vanished += u64::from(loss.count() == 0);
            queue.report(&self.binding, loss);
        }
    }
}
