//! Reads this node's counters for the peers that ask, one page at a time and with a rest after each.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use fanfare_multicast::{NodeId, StreamId, Time};

use super::page::{CROWDING, ConsumerRow, HOLDERS, Page, Place, SupplierRow};
use crate::base::ids::ConsumerIndex;
use crate::engine::Engine;
use crate::engine::message::Message;
use crate::engine::outlet::State;
use crate::engine::timers::{Task, Timer, TimerQueue};
use crate::queue::{BatchCounts, ConsumerQueue, StreamStatus};

/// A page ends once it has taken this much work. Looking at one stream of a consumer, or at one consumer of
/// a supplier, is one unit.
const PAGE_WORK: usize = 1024;
/// The work of a supplier or a consumer itself. So a page has at most 128, in about 25 KiB.
const ROW_WORK: usize = 8;
/// The rest after a page, which is longer after more work. It holds for all who ask together.
const REST: Duration = Duration::from_millis(2);

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned()
});

#[derive(Debug, Default)]
pub(super) struct Desk {
    /// At most one of each peer, in the order in which they came.
    questions: VecDeque<(NodeId, Place)>,
    rests_until: Time,
    timer: Timer,
}

impl Desk {
    fn add(&mut self, from: NodeId, place: Place, now: Time, timers: &TimerQueue) {
        if self.questions.iter().all(|(asker, _)| *asker != from) {
            self.questions.push_back((from, place));
            self.timer.set(self.rests_until.max(now), Task::Survey, timers);
        }
    }

    /// The question to answer, now that the agenda's entry for `at` is due.
    fn take(&mut self, at: Time) -> Option<(NodeId, Place)> {
        self.timer.fire(at).then(|| self.questions.pop_front())?
    }

    fn rest(&mut self, work: usize, now: Time, timers: &TimerQueue) {
        self.rests_until = now + REST * (work / PAGE_WORK).max(1) as u32;
        if !self.questions.is_empty() {
            self.timer.set(self.rests_until, Task::Survey, timers);
        }
    }

    pub fn forget(&mut self, node: NodeId) {
        self.questions.retain(|(asker, _)| *asker != node);
    }
}

pub(super) fn supplier_row(stream: StreamId, state: &State) -> SupplierRow {
    SupplierRow { stream, stats: state.stats(), holders: state.sender.holders().take(HOLDERS).collect() }
}

impl Engine {
    pub(in crate::engine) fn handle_survey(&mut self, from: NodeId, place: Place, now: Time) {
        self.surveys.desk.add(from, place, now, &self.timers);
    }

    pub(in crate::engine) fn run_survey(&mut self, at: Time, now: Time) {
        let Some((asker, place)) = self.surveys.desk.take(at) else { return };
        let (mut page, work) = self.read_page(place);
        (page.program, page.pid, page.uptime) = (PROGRAM.clone(), std::process::id(), now.since(Time::ZERO));
        self.peers.send(asker, &Message::Report(page.into()));
        self.surveys.desk.rest(work, now, &self.timers);
    }

    /// The counters from `place` on, and the work that they took.
    pub(super) fn read_page(&self, place: Place) -> (Page, usize) {
        let (mut page, mut work) = (Page { stats: self.stats(), ..Page::default() }, 0);
        if let Place::Supplier(first) = place {
            for (stream, outlet) in self.outlets.range(first..) {
                if work >= PAGE_WORK {
                    return (Page { next: Some(Place::Supplier(*stream)), ..page }, work);
                }
                let state = outlet.lock();
                work += ROW_WORK + state.audience.len();
                page.suppliers.push(supplier_row(*stream, &state));
            }
        }
        let first = if let Place::Consumer(first) = place { first } else { ConsumerIndex(0) };
        for (index, subscriber) in self.subscribers.range(first..) {
            if work >= PAGE_WORK {
                return (Page { next: Some(Place::Consumer(*index)), ..page }, work);
            }
            let row = self.consumer_row(&subscriber.queue);
            work += ROW_WORK + row.stats.suppliers as usize;
            page.consumers.push(row);
        }
        (page, work)
    }

    pub(super) fn consumer_row(&self, queue: &ConsumerQueue) -> ConsumerRow {
        let stats = queue.stats(BatchCounts::default());
        let mut row = ConsumerRow { index: queue.id.index, stats, lag: stats.queued, crowding: Vec::new() };
        queue.for_each_stream(|StreamStatus { stream, queued_to, is_crowded }| {
            let heard = self.inlets.streams.get(&stream).map_or(queued_to, |inlet| inlet.receiver.heard_of());
            row.lag = row.lag.saturating_add(heard.since(queued_to));
            if is_crowded && row.crowding.len() < CROWDING {
                row.crowding.push(stream);
            }
        });
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_questions_draws_one_page_for_each_peer_with_a_rest_after_each_and_then_nothing() {
        let (mut desk, timers, mut answered) = (Desk::default(), TimerQueue::default(), Vec::new());
        for asker in [1, 2, 3].repeat(100) {
            desk.add(NodeId(asker), Place::FIRST, Time::ZERO, &timers);
        }
        for work in [0, 5 * PAGE_WORK, 0] {
            let (at, _) = timers.pop_due(timers.earliest()).unwrap();
            answered.push((desk.take(at).unwrap().0.0, at.since(Time::ZERO)));
            desk.rest(work, at, &timers);
        }
        assert_eq!(answered, [(1, Duration::ZERO), (2, REST), (3, 6 * REST)]);
        assert_eq!(timers.earliest(), Time::NEVER);
        desk.add(NodeId(3), Place::FIRST, Time::ZERO + 6 * REST, &timers);
        assert_eq!(timers.earliest(), Time::ZERO + 7 * REST);
    }
}
