//! Appends events under the stream's lock, so that its history and its groups agree with the stream.

use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::WallTime;
use fanfare_multicast::record::{self, Header};
use fanfare_multicast::sender::Appender;

use super::history::Kept;
use super::outlet::State;
use crate::event::extensions::{EventFlags, Owner};

/// An event that has passed its supplier's own filter.
#[derive(Debug)]
pub(crate) struct Outgoing<'a> {
    /// Its record, with no flags or owners, and its header with the flags.
    pub record: &'a [u8],
    pub header: Header,
    pub flags: EventFlags,
    /// Its type and its key.
    pub key: Option<&'a [u8]>,
    /// What picks its member in a group.
    pub hash: Option<u64>,
    /// Otherwise no consumer wants it, and it is only kept.
    pub is_sent: bool,
}

impl State {
    /// Appends one event or atomic sequence, sent at `time`. Returns whether the sender must be told.
    pub fn append<'a>(
        &mut self,
        appender: &mut Appender,
        events: impl Iterator<Item = Outgoing<'a>>,
        time: WallTime,
    ) -> bool {
        let (first, mut is_due) = (appender.sequence(), false);
        let owners = self.groups.iter().filter(|group| group.has_roster()).count() * Owner::BYTES;
        for Outgoing { record, mut header, flags, key, hash, is_sent } in events {
            let sequence = appender.sequence();
            let kept = Kept {
                record,
                key,
                is_removal: flags.removal,
                sequence: is_sent.then_some(sequence),
                // A consumer that starts within an atomic sequence gets none of it live.
                before: first + u64::from(is_sent || sequence > first),
                time,
            };
            self.history.iter_mut().filter(|_| !flags.request).for_each(|history| history.add(&kept));
            if let Some(persistence) = self.persistence.as_mut().filter(|_| is_sent) {
                persistence.kept.add(&kept);
                self.signals.awaits_recorders.store(persistence.is_full(), Relaxed);
            }
            if !is_sent {
                continue;
            }
            header.extension_words += (owners / record::ALIGN) as u8;
            self.sender.reserve(appender, header.record_len());
            let (head, rest) = appender.room().split_at_mut(record::HEADER + owners);
            head[..record::HEADER].copy_from_slice(&header.to_bytes());
            let groups = self.groups.iter_mut().filter(|group| group.has_roster());
            for (group, out) in groups.zip(head[record::HEADER..].chunks_mut(Owner::BYTES)) {
                out.copy_from_slice(&group.assign(hash, sequence).to_bytes());
            }
            rest[..record.len() - record::HEADER].copy_from_slice(&record[record::HEADER..]);
            is_due |= appender.commit(header.record_len());
        }
        is_due
    }
}
