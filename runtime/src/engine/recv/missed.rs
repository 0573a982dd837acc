//! What a consumer has missed because its node and a supplier's found each other late.
//!
//! A consumer is owed all that is sent after its `open` has returned. If a supplier's node had not confirmed it by
//! then, that node's marks tell what was sent in between. `send/stream/tally.rs` is the other end.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fanfare_multicast::{Sequence, StreamId};

use crate::base::ids::ConsumerIndex;
use crate::base::limits;
use crate::engine::message::Mark;
use crate::engine::message::owner::group_number;
use crate::queue::{ConsumerSpec, Missed};

/// Several suppliers' nodes may each remember as many ended streams as this node does for one.
const MAX_SETTLED_STREAMS: usize = 4 * limits::REMEMBERED;

/// What the consumer with this `spec` has missed of a stream, if it has been owed events `for_so_long`.
///
/// A member has missed nothing if its group is among the `groups` that the supplier knew.
pub(super) fn missed_by(
    spec: &ConsumerSpec,
    marks: &[Mark],
    groups: &[u64],
    for_so_long: Duration,
) -> Option<Missed> {
    if spec.group.as_ref().is_some_and(|name| groups.contains(&group_number(name).into())) {
        return None;
    }
    // A stream with no marks has had no event yet. Its first may still overtake the offer.
    let last = marks.last().unwrap_or(&Mark { age: Duration::ZERO, sequence: Sequence::FIRST, withheld: 0 });
    let before = marks.iter().rfind(|mark| mark.age >= for_so_long);
    Some(Missed {
        sent: before.map_or(Sequence::FIRST, |mark| mark.sequence.max(Sequence::FIRST))..last.sequence,
        withheld: last.withheld.saturating_sub(before.map_or(0, |mark| mark.withheld)),
    })
}

/// The latest streams for which this node's consumers have had their events or their reports.
#[derive(Debug, Default)]
pub(super) struct SettledStreams {
    /// For each, the newest consumer that has.
    last_consumers: BTreeMap<StreamId, ConsumerIndex>,
    /// Oldest first.
    order: VecDeque<StreamId>,
}

impl SettledStreams {
    pub fn add(&mut self, stream: StreamId, last_consumer: ConsumerIndex) {
        if let Some(known) = self.last_consumers.get_mut(&stream) {
            *known = last_consumer.max(*known);
            return;
        }
        self.last_consumers.insert(stream, last_consumer);
        self.order.push_back(stream);
        if self.order.len() > MAX_SETTLED_STREAMS
            && let Some(oldest) = self.order.pop_front()
        {
            self.last_consumers.remove(&oldest);
        }
    }

    pub fn includes(&self, stream: StreamId, consumer: ConsumerIndex) -> bool {
        self.last_consumers.get(&stream).is_some_and(|last| consumer <= *last)
    }
}
