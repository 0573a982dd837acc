//! The taps whose events wait at a gate: for history, for their group, or for the offer that names them.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Now, Sequence, Time};

use super::{Tap, Taps};
use crate::base::ids::ConsumerIndex;
use crate::data::Layout;
use crate::engine::gate::{Gate, Share};
use crate::filter::Verdict;
use crate::queue::{ConsumerQueue, Effects, Handled};

/// A member says how far it has got no more often than the first, and while it is busy as often as the second.
const REPORT_AT_MOST_EVERY: Duration = Duration::from_millis(1);
const REPORT_EVERY: Duration = Duration::from_millis(20);

impl Taps {
    pub(super) fn gated(&self) -> impl Iterator<Item = &Gate> {
        self.taps[..if self.gates == 0 { 0 } else { self.taps.len() }]
            .iter()
            .filter_map(|tap| tap.gate.as_deref())
    }

    #[inline]
    pub fn has_gates(&self) -> bool {
        self.gates > 0
    }

    /// Whether some consumer still waits for history, or for events to be released.
    pub fn is_holding(&self) -> bool {
        self.gated().any(Gate::is_holding)
    }

    /// Those whose room counts. One that waits for history holds nobody back meanwhile.
    pub fn granting(&self) -> impl Iterator<Item = &Arc<ConsumerQueue>> {
        self.taps.iter().filter(|tap| !tap.awaits_history()).map(|tap| &tap.queue)
    }

    /// Keeps the events from `since` on for a consumer, if the supplier counts on it from the moment of its
    /// offer. Events can overtake that offer.
    pub fn expect(&mut self, queue: &Arc<ConsumerQueue>, since: Sequence) {
        if queue.spec.is_counted_on() && queue.spec.matches(&self.subject) {
            self.early.push(Gate::new(queue, since));
            self.gates += 1;
        }
    }

    /// From where events have been kept for a consumer that is expected.
    pub fn kept_since(&self, index: ConsumerIndex) -> Option<Sequence> {
        self.early.iter().find(|gate| gate.index() == index).map(|gate| gate.passed)
    }

    pub fn stop_expecting(&mut self, index: ConsumerIndex) -> Option<Gate> {
        let at = self.early.iter().position(|gate| gate.index() == index)?;
        self.gates -= 1;
        Some(self.early.swap_remove(at))
    }

    /// The stream has ended, so nothing more will open them.
    pub fn open_gates(&mut self, effects: &mut Effects) {
        for tap in &mut self.taps {
            if tap.awaits_history() {
                // The size of a history that never began is not known.
                tap.queue.end_history(self.stream, 1, effects);
            }
            tap.gate.iter_mut().for_each(|gate| gate.is_open = true);
        }
    }

    /// Holds a recorder's events from `start` on until it has had history. Says whether it was not waiting already.
    pub fn await_history(&mut self, index: ConsumerIndex, start: Sequence) -> bool {
        let Some(tap) = self.taps.iter_mut().find(|tap| tap.queue.id.index == index && tap.gate.is_none())
        else {
            return false;
        };
        tap.gate.insert(Box::new(Gate::new(&tap.queue, start))).is_open = false;
        tap.queue.count(|stats| stats.catching_up += 1);
        self.gates += 1;
        true
    }

    pub fn awaits_history(&self, index: ConsumerIndex) -> bool {
        self.taps.iter().any(|tap| tap.queue.id.index == index && tap.awaits_history())
    }

    /// Gives a consumer those of `events` that pass its filter.
    pub fn add_history(
        &mut self,
        index: ConsumerIndex,
        events: impl Iterator<Item = Chunk>,
        layouts: &[Layout],
        now: Now,
        effects: &mut Effects,
    ) {
        let events: Vec<_> = events.collect();
        self.sift(&events, layouts, now);
        for tap in self.taps.iter().filter(|tap| tap.queue.id.index == index) {
            let verdicts = tap.filters.last().and_then(|(.., sieve)| Some(&self.sieves[(*sieve)?].verdicts));
            let wanted = events
                .iter()
                .enumerate()
                .filter(|(at, _)| verdicts.is_none_or(|verdicts| verdicts[*at] == Verdict::Match));
            tap.queue.add_history(self.stream, wanted.map(|(_, event)| event.clone()), now, effects);
        }
    }

    /// Lets a consumer's live events follow its history, with the next push.
    pub fn end_history(&mut self, index: ConsumerIndex, missing: u64, effects: &mut Effects) {
        for tap in self.taps.iter_mut().filter(|tap| tap.queue.id.index == index && tap.awaits_history()) {
            tap.queue.end_history(self.stream, missing, effects);
            tap.gate.iter_mut().for_each(|gate| gate.is_open = true);
        }
    }

    pub fn share(&mut self, index: ConsumerIndex) -> Option<&mut Share> {
        self.taps.iter_mut().find(|tap| tap.queue.id.index == index)?.gate.as_mut()?.share.as_mut()
    }

    /// Whether a member that is leaving has had all of its events of this stream.
    pub fn has_all_for(&self, index: ConsumerIndex) -> bool {
        self.taps.iter().filter(|tap| tap.queue.id.index == index).all(|tap| {
            let until = tap.gate.as_ref().and_then(|gate| gate.share.as_ref()?.until);
            until.is_some_and(|until| tap.queue.has_all_before(self.stream, until))
        })
    }

    /// Calls `report` for the members that have handled more, and returns when to call again.
    #[inline]
    pub fn report_handled(&mut self, now: Time, mut report: impl FnMut(ConsumerIndex, Sequence)) -> Time {
        let mut again = Time::NEVER;
        for Tap { queue, gate, .. } in self.taps.iter_mut().filter(|_| self.gates > 0) {
            let Some(share) = gate.as_mut().and_then(|gate| gate.share.as_mut()) else { continue };
            let Some(Handled { until: handled, is_busy }) = queue.handled(self.stream) else { continue };
            if handled > share.reported && now < share.quiet_until {
                again = again.min(share.quiet_until);
            } else if handled > share.reported {
                (share.reported, share.quiet_until) = (handled, now + REPORT_AT_MOST_EVERY);
                report(queue.id.index, handled);
            }
            again = again.min(if is_busy { now + REPORT_EVERY } else { Time::NEVER });
        }
        again
    }
}
