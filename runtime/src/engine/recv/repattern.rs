//! Leads a change of a consumer's patterns through its streams. `patterns` explains the exchange.

use fanfare_multicast::{NodeId, StreamId};

use super::Receiving;
use super::patterns::PatternChange;
use crate::base::error::Error;
use crate::base::ids::ConsumerIndex;
use crate::engine::context::Context;
use crate::engine::message;
use crate::engine::peers::PeerView;

impl Receiving {
    /// Begins to change a consumer's patterns, by telling every peer. Returns false if nothing changes.
    pub fn begin_pattern_change(
        &mut self,
        index: ConsumerIndex,
        change: PatternChange,
        peers: &mut PeerView<'_>,
    ) -> Result<bool, Error> {
        if !self.consumers.begin_pattern_change(index, &change, peers)? {
            return Ok(false);
        }
        let queue = self.consumers.queue(index).ok_or(Error::Closed)?;
        let patterns = self.consumers.patterns(index);
        for stream in self.streams.iter_mut().filter(|stream| change.overlaps(stream.subject())) {
            stream.begin_pattern_change(queue, &change, patterns);
            if stream.fanout().has_ending() && !self.ending.contains(&stream.id()) {
                self.ending.push(stream.id());
            }
        }
        Ok(true)
    }

    /// Ends the change. The new patterns hold from here on even for a supplier whose node has not answered.
    pub fn end_pattern_change(
        &mut self,
        index: ConsumerIndex,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), Error> {
        self.consumers.end_pattern_change(index, peers.table(), cx)?;
        self.settle_patterns(index, |_| true, peers, cx);
        Ok(())
    }

    pub fn handle_patterns_hold(
        &mut self,
        from: NodeId,
        hold: message::PatternsHold,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Some(stream) = self.streams.offered_by(from, hold.stream) else { return };
        stream.switch_patterns(hold.consumer, self.consumers.patterns(hold.consumer), hold.from);
        if let Some(member) = stream.fanout_mut().member(hold.consumer) {
            member.note_patterns_hold(hold.from);
        }
        if hold.is_last {
            stream.fanout_mut().change_target(hold.consumer, |target| target.set_end(hold.from));
            if !self.ending.contains(&hold.stream) {
                self.ending.push(hold.stream);
            }
        }
        self.review_stream(hold.stream, peers, cx);
        self.detach_finished(peers, cx);
    }

    /// Switches to a consumer's patterns at once, on the streams for which no sequence will be named because
    /// their node `is_done`. A node that was met during the change names none.
    pub(super) fn settle_patterns(
        &mut self,
        index: ConsumerIndex,
        is_done: impl Fn(NodeId) -> bool,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let patterns = self.consumers.patterns(index);
        let mut switched: Vec<StreamId> = Vec::new();
        for stream in self.streams.iter_mut().filter(|stream| is_done(stream.node())) {
            if stream.fanout().is_changing_patterns(index) {
                stream.switch_patterns(index, patterns, stream.reached());
                switched.push(stream.id());
            }
        }
        for id in switched {
            self.review_stream(id, peers, cx);
        }
    }

    /// Detaches the consumers that have finished with a stream that their patterns have stopped matching, and
    /// drops the streams that nobody else wants.
    #[cold]
    pub(super) fn detach_finished(&mut self, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        for id in std::mem::take(&mut self.ending) {
            while let Some(index) = self.streams.get(id).and_then(|stream| stream.fanout().first_finished()) {
                // The consumer has given up the rest of the history, so none of it counts as lost.
                if let Some(stream) = self.streams.get_mut(id) {
                    let effects = &mut cx.out.effects;
                    stream.fanout_mut().change_target(index, |target| {
                        target.stop_waiting(id, 0, effects);
                        target.queue.prepare_to_leave(id);
                    });
                }
                self.end_downloads(|target| target.stream == id && target.consumer == index, peers, cx);
                self.streams.detach_from(id, index, peers, cx);
                self.review_stream(id, peers, cx);
            }
            if self.streams.get(id).is_some_and(|stream| stream.fanout().has_ending()) {
                self.ending.push(id);
            }
        }
        self.drop_unattended_streams(peers, cx);
    }
}
