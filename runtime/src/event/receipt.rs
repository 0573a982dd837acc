//! What a recorder tells a persistent supplier.

use std::sync::Arc;

use super::{Meta, StreamBinding};

/// A recorder's word on a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RecorderAck {
    /// It has synced the events from the first sequence up to the second, and not the one before them.
    Synced(u64, u64),
    /// It stores nothing for now, for this reason.
    Declined(Arc<str>),
}

/// A [recorder's](crate::ConsumerOptions::recorder) way to answer a persistent supplier about one event.
#[derive(Debug, Clone)]
pub struct Receipt {
    binding: Arc<StreamBinding>,
    sequence: u64,
}

impl Meta {
    /// The way to answer, if the supplier is persistent and this consumer is a recorder.
    #[inline]
    pub fn receipt(&self) -> Option<Receipt> {
        self.binding.recorder.map(|_| Receipt { binding: Arc::clone(&self.binding), sequence: self.sequence })
    }
}

impl Receipt {
    /// Says that the supplier's events from the sequence `first` to this one are all synced to disk. If
    /// this one was left out, `first` is the next. The supplier learns of earlier ones that are missing.
    pub fn confirm(&self, first: u64) {
        self.say(RecorderAck::Synced(first, self.sequence.saturating_add(1)));
    }

    /// Says why the recorder stores nothing for now. The supplier keeps its events.
    pub fn decline(&self, reason: &str) {
        self.say(RecorderAck::Declined(crate::base::text::printable(reason).into()));
    }

    /// After a [`decline`](Self::decline), has the supplier send again what it has kept. That comes as history,
    /// after what is queued and before any later event. Nothing happens while earlier history is on its way.
    pub fn resend(&self) {
        self.binding.reply_path.iter().for_each(|path| path.ask_for_resend(&self.binding));
    }

    /// Whether the supplier has neither closed nor vanished.
    pub fn is_open(&self) -> bool {
        self.binding.alive.load(std::sync::atomic::Ordering::Relaxed)
    }

    fn say(&self, word: RecorderAck) {
        self.binding.reply_path.iter().for_each(|path| path.give_receipt(&self.binding, word.clone()));
    }
}
