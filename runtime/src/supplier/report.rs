//! Passes a loss on to a stream's consumers, as a record among its events.

use fanfare_multicast::record::Header;

use super::slow_path::{Label, frame};
use super::{SendError, Supplier, View};
use crate::Origin;
use crate::event::Extensions;
use crate::event::extensions::REPORT;

impl View<'_> {
    pub(super) fn report_loss(self, first: &Origin, count: u64) -> Result<(), SendError> {
        if self.supplier.lacks_room_for_report()? {
            self.supplier.wait_for_room(self.wait)?;
        }
        self.supplier.append_report(first, count)
    }

    pub(super) async fn report_loss_async(self, first: &Origin, count: u64) -> Result<(), SendError> {
        if self.supplier.lacks_room_for_report()? {
            self.supplier.await_room(self.wait).await?;
        }
        self.supplier.append_report(first, count)
    }
}

impl Supplier {
    fn lacks_room_for_report(&mut self) -> Result<bool, SendError> {
        if self.send_stream.lock().persistence.is_some() {
            return Err(SendError::Contradictory(
                "a persistent supplier cannot report loss, because no recorder would confirm the report",
            ));
        }
        self.is_asking = false;
        Ok(!self.has_room())
    }

    /// No filter, history or group bears on it, so it needs no lock. It does not wait for room.
    pub(crate) fn append_report(&mut self, first: &Origin, count: u64) -> Result<(), SendError> {
        self.announce_marks()?;
        let label = Label { tag: 0, marks: Extensions::default(), priority: 0, origin: Some(first) };
        let payload = count.to_le_bytes();
        let header = Header { len: payload.len() as u32, flags: REPORT, ..label.header() };
        let size = header.record_len();
        self.send_stream.lock().sender.reserve(&mut self.appender, size);
        let record = &mut self.appender.room()[..size];
        record[header.payload_offset()..].copy_from_slice(&payload);
        frame(record, header, &label);
        if self.appender.commit(size) { self.report() } else { Ok(()) }
    }
}
