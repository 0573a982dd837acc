//! The streams that have ended, for consumers that this node finds only afterwards, or never.

use std::collections::VecDeque;
use std::sync::Arc;

use fanfare_multicast::wire::Farewell;
use fanfare_multicast::{NodeId, Now, StreamId, Time};

use super::stream::{Progress, Tally};
use crate::base::ids::ConsumerIndex;
use crate::base::limits;
use crate::engine::message::{self, LinkMessage, SentLayouts};
use crate::engine::peers::PeerView;

#[derive(Debug)]
pub(super) struct EndedStream {
    pub id: StreamId,
    pub subject: Arc<str>,
    /// The id of the feed's run, if the supplier was redundant.
    pub run: Option<StreamId>,
    /// The position of such a supplier's last event.
    pub last_position: Option<u64>,
    pub tally: Tally,
    /// The numbers of the consumer groups that have had a member.
    pub groups: Vec<u64>,
    pub ended_at: Time,
}

impl EndedStream {
    fn to_message(&self, now: Time) -> message::Sent {
        let Self { id, subject, tally, groups, .. } = self;
        message::Sent {
            stream: *id,
            subject: Arc::clone(subject),
            marks: tally.to_marks(now),
            groups: groups.clone(),
            run: self.run,
            last_position: self.last_position,
        }
    }
}

#[derive(Debug, Default)]
pub(in crate::engine) struct EndedStreams {
    /// Those that have had any event, oldest first.
    latest: VecDeque<EndedStream>,
    /// Stands for all streams that `latest` has no room for. It is one stream on every subject, and counts their
    /// events as withheld.
    earlier: Option<EndedStream>,
    /// How many events those streams have had together.
    earlier_events: u64,
}

impl EndedStreams {
    pub(super) fn add(&mut self, stream: EndedStream) {
        if stream.tally.is_empty() {
            return;
        }
        self.latest.push_back(stream);
        if self.latest.len() > limits::REMEMBERED
            && let Some(oldest) = self.latest.pop_front()
        {
            self.fold(oldest);
        }
    }

    fn fold(&mut self, oldest: EndedStream) {
        let ended_at = oldest.ended_at;
        let last = oldest.tally.to_marks(ended_at).pop();
        self.earlier_events += last.map_or(0, |last| last.sequence.0 - 1 + last.withheld);
        let for_all = EndedStream {
            subject: "#".into(),
            run: None,
            last_position: None,
            tally: Tally::default(),
            groups: Vec::new(),
            ..oldest
        };
        let earlier = self.earlier.get_or_insert(for_all);
        earlier.ended_at = ended_at;
        earlier.tally.mark(Progress { withheld: self.earlier_events, ..Progress::NONE }, ended_at);
    }

    fn iter(&self) -> impl Iterator<Item = &EndedStream> {
        self.earlier.iter().chain(&self.latest)
    }

    /// Tells `node` of the streams that its consumers, or `only` one of them, may have missed.
    pub(super) fn tell(
        &self,
        node: NodeId,
        only: Option<ConsumerIndex>,
        peers: &mut PeerView<'_>,
        now: Time,
    ) {
        let Some(peer) = peers.table().get(node) else { return };
        let consumers =
            || only.map_or(peer.consumers().range(..), |index| peer.consumers().range(index..=index));
        for stream in self.iter() {
            // Only the consumer's node knows since when it is owed events, as its description may have been long on its way.
            if consumers().any(|(_, consumer)| consumer.spec().matches(&stream.subject)) {
                peers.send(node, &stream.to_message(now));
            }
        }
    }

    /// The frames that tell every node of the streams, when this one shuts down.
    pub fn farewells(&self, now: Now) -> Vec<Vec<u8>> {
        let farewell = |stream: &EndedStream| {
            let message = stream.to_message(now.time).encode(&mut SentLayouts::default());
            Farewell { sent: now.wall, message: &message }.encode()
        };
        self.iter().map(farewell).collect()
    }
}
