//! The path of an event that has options, or that a filter may keep from being sent.

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use fanfare_multicast::WallTime;
use fanfare_multicast::record::{self, Header};

use super::port::Wait;
use super::send::check_size;
use super::table::Fate;
use super::{SendError, Supplier};
use crate::data::Layout;
use crate::data::codec::{Encode, Encoder};
use crate::engine::SendStream;
use crate::event::Extensions;
use crate::filter::FilterContext;
use crate::{EventOptions, Origin};

/// An event's options, resolved at its send call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Label<'a> {
    pub tag: u16,
    pub marks: Extensions,
    /// Its priority, whether or not that takes a mark.
    pub priority: i16,
    pub origin: Option<&'a Origin>,
}

impl Label<'_> {
    /// The header of its record, but for the length.
    #[inline]
    pub fn header(&self) -> Header {
        let extension_words = self.marks.words() + self.origin.map_or(0, Origin::words);
        Header { tag: self.tag, extension_words, ..Header::default() }
    }
}

impl Supplier {
    #[inline(never)]
    pub(super) fn send_with(
        &mut self,
        wait: Wait,
        options: Option<&EventOptions>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        let label = self.label(options, tag, event)?;
        self.is_asking = label.marks.flags.request;
        if !self.try_send(&label, event, self.has_room())? {
            self.wait_for_room(wait)?;
            self.try_send(&label, event, true)?;
        }
        Ok(())
    }

    pub(super) async fn send_async_with(
        &mut self,
        wait: Wait,
        options: Option<&EventOptions>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        let label = self.label(options, tag, event)?;
        self.is_asking = label.marks.flags.request;
        if !self.try_send(&label, event, self.has_room())? {
            self.await_room(wait).await?;
            self.try_send(&label, event, true)?;
        }
        Ok(())
    }

    pub(super) fn label<'a>(
        &self,
        given: Option<&'a EventOptions>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<Label<'a>, SendError> {
        let (mut options, of_layout) = self.table.options(tag);
        let own = event.own_priority();
        // A structured event cannot say that it has no priority, except by the default.
        options.priority = own.filter(|own| *own != 0).or(options.priority);
        let options = given.map_or(options, |given| given.or(options));
        let implied = own.unwrap_or(of_layout);
        let marks = options.marks(implied, || self.node.shared().now()).map_err(SendError::Contradictory)?;
        let origin = given.and_then(|given| given.origin.as_ref());
        Ok(Label { tag, marks, priority: marks.priority.unwrap_or(implied), origin })
    }

    /// Sends or withholds an event. Returns false, having done neither, if it needs room that it lacks.
    fn try_send(
        &mut self,
        label: &Label<'_>,
        event: &impl Encode,
        has_room: bool,
    ) -> Result<bool, SendError> {
        self.learn_what_is_wanted();
        if !has_room && (self.table.sends_all() || self.is_asking) {
            return Ok(false);
        }
        let header = self.encode(label, event)?;
        if self.table.is_locking() || self.is_asking {
            self.stage.clear();
            return self.stage(label, header, true).and_then(|()| self.try_commit(has_room));
        }
        self.place(label, header, has_room)
    }

    /// The part of [`try_send`](Self::try_send) that is the same for every type of event.
    fn place(&mut self, label: &Label<'_>, header: Header, has_room: bool) -> Result<bool, SendError> {
        if !self.table.sends_all() {
            let facts =
                facts(&self.send_stream, self.appender.sequence().0, label.priority, self.filter_time());
            let payload = encoded(header, self.appender.room(), &self.scratch.spill);
            match self.table.judge(label.tag, payload, &facts) {
                Fate::Sent if has_room => {}
                Fate::Sent => return Ok(false),
                Fate::Filtered => return self.skip(1, 0).map(|()| true),
                Fate::Withheld => return self.skip(0, 1).map(|()| true),
            }
        }
        if header.extension_words > 0 {
            self.announce_marks()?;
        }
        let size = header.record_len();
        if size > self.appender.room().len() {
            self.move_spill(header);
        }
        frame(&mut self.appender.room()[..size], header, label);
        if self.appender.commit(size) { self.report().map(|()| true) } else { Ok(true) }
    }

    /// Writes the payload where [`encoded`] finds it, and returns the header of its record.
    pub(super) fn encode(&mut self, label: &Label<'_>, event: &impl Encode) -> Result<Header, SendError> {
        let header = label.header();
        let room = self.appender.room().get_mut(header.payload_offset()..).unwrap_or_default();
        let mut encoder = Encoder::new(room, &mut self.scratch);
        let fixed = event.encode(&mut encoder);
        let len = encoder.written();
        if len > crate::limits::EVENT_BYTES || fixed.is_err() {
            check_size(len, fixed)?;
        }
        Ok(Header { len: len as u32, ..header })
    }

    /// The time that filters see. Only the supplier's own may look at it.
    pub(super) fn filter_time(&self) -> WallTime {
        if self.table.has_own_filter() { SystemTime::now().into() } else { WallTime::default() }
    }

    #[inline]
    pub(super) fn learn_what_is_wanted(&mut self) {
        if self.signals.changed.load(Relaxed) {
            self.take_wanted();
        }
    }

    #[cold]
    fn take_wanted(&mut self) {
        let mut state = self.send_stream.lock();
        if let Some(wanted) = state.wanted.take() {
            self.table.want(wanted);
        }
        self.table.set_locking(state.needs_lock());
        self.signals.changed.store(false, Relaxed);
        self.signals.slow_path.store(!self.table.is_plain(), Relaxed);
    }

    /// Counts events that are not sent.
    fn skip(&self, filtered: u64, withheld: u64) -> Result<(), SendError> {
        // A stream that has ended has no room, and its consumers leave before the node has closed.
        if self.node.shared().is_closed() || !(self.appender.is_open() || self.send_stream.lock().is_open()) {
            return Err(SendError::Closed);
        }
        self.signals.filtered.add(filtered);
        self.signals.withheld.add(withheld);
        Ok(())
    }

    /// Tells the consumers, once, that records may have extensions and flags.
    pub(super) fn announce_marks(&mut self) -> Result<(), SendError> {
        if self.table.is_marked() { Ok(()) } else { self.tag_of(&Layout::Extended).map(drop) }
    }
}

pub(super) fn facts(
    send_stream: &SendStream,
    sequence: u64,
    priority: i16,
    now: WallTime,
) -> FilterContext<'_> {
    FilterContext {
        subject: &send_stream.subject,
        source: send_stream.stream,
        sequence,
        priority,
        sent: now,
        now,
        record: None,
    }
}

/// The payload that was just encoded: in the stream's room if it fitted there.
pub(super) fn encoded<'a>(header: Header, room: &'a [u8], spill: &'a [u8]) -> &'a [u8] {
    let (offset, len) = (header.payload_offset(), header.len as usize);
    room.get(offset..offset + len).unwrap_or_else(|| &spill[..len])
}

/// Writes all of a record but its payload.
pub(super) fn frame(record: &mut [u8], header: Header, label: &Label<'_>) {
    record[..record::HEADER].copy_from_slice(&header.to_bytes());
    label.marks.write(&mut record[record::HEADER..]);
    if let Some(origin) = label.origin {
        origin.write(&mut record[header.payload_offset() - usize::from(origin.words()) * record::ALIGN..]);
    }
    record[header.payload_offset() + header.len as usize..].fill(0);
}
