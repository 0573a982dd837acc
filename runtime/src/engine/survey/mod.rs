//! The counters of every node, gathered when a directory asks and never otherwise.
//!
//! An answer comes in `page`s, and each is asked for when the one before it has arrived. So a link carries
//! one page at a time, and the node that answers remembers nothing between them.
//!
//! - `answer` reads this node's counters for whoever asks, at a bounded pace.
//! - `inquiry` asks the peers, and joins what they say with what the directory knows.

mod answer;
mod inquiry;
mod page;
#[cfg(feature = "metrics")]
mod recording;

use fanfare_multicast::NodeId;

pub(crate) use self::page::{Page, Place};
#[cfg(feature = "metrics")]
pub(crate) use self::recording::Reports;

#[derive(Debug, Default)]
pub(super) struct Surveys {
    desk: answer::Desk,
    inquiries: inquiry::Inquiries,
    #[cfg(feature = "metrics")]
    recording: Option<recording::Recording>,
}

impl Surveys {
    /// The link to `node` has ended, and with it the questions in both directions.
    pub fn forget(&mut self, node: NodeId) {
        self.desk.forget(node);
        self.inquiries.forget(node);
    }

    /// The node's last directory has closed.
    pub fn drop_answers(&mut self) {
        self.inquiries.drop_answers();
    }

    /// The node has closed.
    pub fn close(&mut self) {
        #[cfg(feature = "metrics")]
        self.recording.iter_mut().for_each(recording::Recording::stop);
    }
}
