//! Reads this node's counters for the peers that survey it.
//!
//! Reading takes every supplier's and consumer's lock. So an answer comes in pages, with a pause after each,
//! and no number of questions can keep the node from its events. The node remembers nothing from one page to
//! the next.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use fanfare_multicast::{NodeId, Time};

use crate::base::ids::ConsumerIndex;
use crate::engine::context::Context;
use crate::engine::message::{self, Page, PageStart};
use crate::engine::peers::PeerView;
use crate::engine::recv::Receiving;
use crate::engine::send::Sending;
use crate::engine::timers::{Timer, TimerKey, TimerQueue};
use crate::observe::stats::NodeStats;

/// A page ends once it has taken this much work. One unit is a look at one stream of a consumer, or at one
/// node of a supplier.
const MAX_PAGE_WORK: usize = 1024;
/// The work of a supplier or a consumer itself. So a page has at most 128 of them, in about 25 KiB.
const ROW_WORK: usize = 8;
/// The pause after a page of at most [`MAX_PAGE_WORK`]. It holds for all who ask together.
const PAGE_INTERVAL: Duration = Duration::from_millis(2);

/// The name of this process's program, without its folder.
static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned()
});

/// Where this node's counters are read from.
#[derive(Debug)]
pub(in crate::engine) struct CounterSources<'a> {
    pub node: NodeStats,
    pub sending: &'a Sending,
    pub receiving: &'a Receiving,
}

impl CounterSources<'_> {
    /// Returns the page that begins at `start`, and the work that it took.
    pub(super) fn read_page(&self, start: PageStart) -> (Page, usize) {
        let mut page = Page { stats: self.node, ..Page::default() };
        let mut work = 0;
        if let PageStart::Supplier(first) = start {
            for (&id, stream) in self.sending.streams().range(first..) {
                if work >= MAX_PAGE_WORK {
                    page.next = Some(PageStart::Supplier(id));
                    return (page, work);
                }
                let (row, node_count) = stream.survey_row();
                work += ROW_WORK + node_count;
                page.suppliers.push(row);
            }
        }
        let first_consumer = match start {
            PageStart::Supplier(_) => ConsumerIndex(0),
            PageStart::Consumer(first) => first,
        };
        for queue in self.receiving.consumers().queues_from(first_consumer) {
            if work >= MAX_PAGE_WORK {
                page.next = Some(PageStart::Consumer(queue.id.index));
                return (page, work);
            }
            let row = self.receiving.survey_row(queue);
            work += ROW_WORK + row.stats.suppliers as usize;
            page.consumers.push(row);
        }
        (page, work)
    }
}

#[derive(Debug, Clone, Copy)]
struct Question {
    asker: NodeId,
    start: PageStart,
}

#[derive(Debug, Default)]
pub(in crate::engine) struct Answers {
    /// At most one of each peer, in the order in which they came.
    questions: VecDeque<Question>,
    /// When the pause after the last page ends.
    next_page: Time,
    timer: Timer,
}

impl Answers {
    pub fn handle_survey(&mut self, from: NodeId, survey: message::Survey, cx: &Context<'_>) {
        self.add(Question { asker: from, start: survey.start }, cx.now.time, &cx.local.timers);
    }

    /// Answers the question that has waited longest.
    pub fn handle_timer(
        &mut self,
        deadline: Time,
        sources: &CounterSources<'_>,
        peers: &mut PeerView<'_>,
        cx: &Context<'_>,
    ) {
        let Some(Question { asker, start }) = self.take_question(deadline) else { return };
        let (mut page, work) = sources.read_page(start);
        page.program = PROGRAM.clone();
        page.pid = std::process::id();
        page.uptime = cx.now.time.since(Time::ZERO);
        peers.send(asker, &message::Report { page: Box::new(page) });
        self.pause(work, cx.now.time, &cx.local.timers);
    }

    pub(super) fn forget(&mut self, node: NodeId) {
        self.questions.retain(|question| question.asker != node);
    }

    fn add(&mut self, question: Question, now: Time, timers: &TimerQueue) {
        if self.questions.iter().all(|waiting| waiting.asker != question.asker) {
            self.questions.push_back(question);
            self.timer.set(self.next_page.max(now), TimerKey::Survey, timers);
        }
    }

    /// The question to answer, now that the timer's entry for `deadline` is due.
    fn take_question(&mut self, deadline: Time) -> Option<Question> {
        if !self.timer.fire(deadline) {
            return None;
        }
        self.questions.pop_front()
    }

    /// Pauses after a page. One row can be far more `work` than a page should be, and the pause is then
    /// longer.
    fn pause(&mut self, work: usize, now: Time, timers: &TimerQueue) {
        self.next_page = now + PAGE_INTERVAL * (work / MAX_PAGE_WORK).max(1) as u32;
        if !self.questions.is_empty() {
            self.timer.set(self.next_page, TimerKey::Survey, timers);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_questions_draws_one_page_for_each_peer_with_a_pause_after_each_and_then_nothing() {
        let question = |asker| Question { asker: NodeId(asker), start: PageStart::FIRST };
        let mut answers = Answers::default();
        let timers = TimerQueue::default();
        for asker in [1, 2, 3].repeat(100) {
            answers.add(question(asker), Time::ZERO, &timers);
        }
        let mut answered = Vec::new();
        for work in [0, 5 * MAX_PAGE_WORK, 0] {
            let now = timers.pop_due(timers.earliest()).unwrap().deadline;
            answered.push((answers.take_question(now).unwrap().asker.0, now.since(Time::ZERO)));
            answers.pause(work, now, &timers);
        }
        assert_eq!(answered, [(1, Duration::ZERO), (2, PAGE_INTERVAL), (3, 6 * PAGE_INTERVAL)]);
        assert_eq!(timers.earliest(), Time::NEVER);
        answers.add(question(3), Time::ZERO + 6 * PAGE_INTERVAL, &timers);
        assert_eq!(timers.earliest(), Time::ZERO + 7 * PAGE_INTERVAL);
    }
}
