//! Remembers where vanished suppliers left off, so that the gap can be reported if they return.

use std::collections::VecDeque;

use fanfare_multicast::{Sequence, StreamId};

use crate::base::limits;

#[derive(Debug)]
struct Vanished {
    stream: StreamId,
    next: Sequence,
}

/// The streams that vanished most recently, the oldest first.
#[derive(Debug, Default)]
pub(in crate::queue) struct VanishedStreams(VecDeque<Vanished>);

impl VanishedStreams {
    pub fn remember(&mut self, stream: StreamId, next: Sequence) {
        if self.0.len() == limits::STREAMS {
            self.0.pop_front();
        }
        self.0.push_back(Vanished { stream, next });
    }

    /// Forgets `stream`, and returns the sequence that was expected next when it vanished.
    pub fn take(&mut self, stream: StreamId) -> Option<Sequence> {
        let index = self.0.iter().position(|vanished| vanished.stream == stream)?;
        self.0.remove(index).map(|vanished| vanished.next)
    }
}
