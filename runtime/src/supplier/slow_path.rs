//! The sends that need more than the fast path does.
//!
//! - An event with options, or one that a filter may keep from being sent, is still appended without a lock.
//! - An atomic sequence, a request, and any event of a stream with history, persistence or groups goes
//!   through the [`Stage`](super::stage::Stage), and is appended under the stream's lock.
//! - A send that finds no room waits here.
//! - A loss report is a record among the events.

use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use fanfare_multicast::WallTime;
use fanfare_multicast::record::{ALIGN, Header};

use super::layouts::SendDecision;
use super::port::{Given, Viewable};
use super::positions::Positions;
use super::record::{ResolvedOptions, encoded_payload};
use super::send::Wait;
use super::subjects::Named;
use super::{SendError, Supplier};
use crate::base::ids::SupplierId;
use crate::base::limits;
use crate::data::Layout;
use crate::data::codec::Encode;
use crate::data::headers::Headers;
use crate::engine::{CallId, SendState};
use crate::event::extensions::REPORT;
use crate::event::{Extensions, Origin};
use crate::filter::FilterContext;
use crate::observe::notice::{Names, Notice};

/// Whether an attempt may append. A send tries before it waits, because an event that is not sent needs no
/// room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Room {
    Available,
    Lacking,
}

/// How an attempt to send ended, other than with an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Attempt {
    /// The events were appended, or counted as filtered or withheld.
    Done,
    /// Nothing was appended or counted.
    NeedsRoom,
}

impl Supplier {
    /// Sends an event, with what its send call has `given` it. `tag` names its layout.
    #[inline(never)]
    pub(super) fn send_slow(
        &mut self,
        wait: Wait,
        given: Given<'_>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        self.forget_staged_positions();
        let options = self.resolve_options(given, tag, event)?;
        self.is_request = options.extensions.flags.request;
        if self.try_send(&options, event, self.room())? == Attempt::NeedsRoom {
            self.wait_for_room(wait)?;
            self.try_send(&options, event, Room::Available)?;
        }
        self.stage_position(&options);
        self.commit_positions();
        Ok(())
    }

    /// Like [`send_slow`](Self::send_slow), but awaits room.
    pub(super) async fn send_slow_async(
        &mut self,
        wait: Wait,
        given: Given<'_>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        self.forget_staged_positions();
        let options = self.resolve_options(given, tag, event)?;
        self.is_request = options.extensions.flags.request;
        if self.try_send(&options, event, self.room())? == Attempt::NeedsRoom {
            self.await_room(wait).await?;
            self.try_send(&options, event, Room::Available)?;
        }
        self.stage_position(&options);
        self.commit_positions();
        Ok(())
    }

    /// Starts an atomic sequence, and drops whatever an earlier one left uncommitted.
    pub(super) fn begin_atomic_sequence(&mut self) {
        self.stage.clear();
        self.is_request = false;
        self.forget_staged_positions();
    }

    /// Adds an event to the atomic sequence that is being staged.
    pub(super) fn add_to_atomic_sequence(
        &mut self,
        given: Given<'_>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        let options = self.resolve_options(given, tag, event)?;
        let header = self.encode(options.header(), event)?;
        let size = self.stage.bytes() + header.record_len();
        if size > limits::SEQUENCE_BYTES {
            return Err(SendError::TooLarge { size, limit: limits::SEQUENCE_BYTES });
        }
        self.stage_encoded(&options, header);
        self.stage_position(&options);
        Ok(())
    }

    /// Sends the staged atomic sequence. After an error, all of it is still staged.
    pub(super) fn commit(&mut self, wait: Wait) -> Result<(), SendError> {
        self.stream.check_process()?;
        if self.try_commit(self.room())? == Attempt::NeedsRoom {
            self.wait_for_room(wait)?;
            self.try_commit(Room::Available)?;
        }
        self.commit_positions();
        Ok(())
    }

    /// Like [`commit`](Self::commit), but awaits room.
    pub(super) async fn commit_async(&mut self, wait: Wait) -> Result<(), SendError> {
        self.stream.check_process()?;
        self.task.take_turn().await;
        if self.try_commit(self.room())? == Attempt::NeedsRoom {
            self.await_room(wait).await?;
            self.try_commit(Room::Available)?;
        }
        self.commit_positions();
        Ok(())
    }

    /// Tells the consumers that `count` events from `first` on were lost before they reached this supplier.
    pub(super) fn report_loss(
        &mut self,
        wait: Wait,
        named: Named<'_>,
        first: &Origin,
        count: u64,
    ) -> Result<(), SendError> {
        if self.room_for_loss_report(named)? == Room::Lacking {
            self.wait_for_room(wait)?;
        }
        self.append_selected_loss_report(first, count)
    }

    /// Like [`report_loss`](Self::report_loss), but awaits room.
    pub(super) async fn report_loss_async(
        &mut self,
        wait: Wait,
        named: Named<'_>,
        first: &Origin,
        count: u64,
    ) -> Result<(), SendError> {
        if self.room_for_loss_report(named)? == Room::Lacking {
            self.await_room(wait).await?;
        }
        self.append_selected_loss_report(first, count)
    }

    fn room_for_loss_report(&mut self, named: Named<'_>) -> Result<Room, SendError> {
        self.select_subjects(if matches!(named, Named::Nothing) { Named::Any } else { named })?;
        if self.stream.is_persistent() {
            return Err(SendError::Contradictory(
                "a persistent supplier cannot report loss, because no recorder would confirm the report",
            ));
        }
        self.is_request = false;
        Ok(self.room())
    }

    /// Awaits room, and reports a loss that bears on all of the supplier's subjects.
    pub(crate) async fn report_stream_loss(&mut self, first: &Origin, count: u64) -> Result<(), SendError> {
        let wait = self.view().wait;
        self.report_loss_async(wait, Named::Any, first, count).await
    }

    /// Appends a loss report that bears on all of the supplier's subjects, without waiting for room.
    pub(crate) fn append_loss_report(&mut self, first: &Origin, count: u64) -> Result<(), SendError> {
        self.select_subjects(Named::Any)?;
        self.append_selected_loss_report(first, count)
    }

    /// Appends a loss report on the selected subjects. No filter, history or group bears on a report, so it
    /// is not staged.
    fn append_selected_loss_report(&mut self, first: &Origin, count: u64) -> Result<(), SendError> {
        self.headers.select(Headers::default(), 0)?;
        self.announce_extensions()?;
        let options = ResolvedOptions {
            tag: 0,
            subject_words: self.subject_words(),
            header_words: 0,
            extensions: Extensions::default(),
            priority: 0,
            origin: Some(first),
        };
        let payload = count.to_le_bytes();
        let header = Header { len: payload.len() as u32, flags: REPORT, ..options.header() };
        let size = header.record_len();
        self.stream.reserve(&mut self.appender, size);
        self.appender.room()[header.payload_offset()..size].copy_from_slice(&payload);
        self.finish_record(&options, header)
    }

    fn forget_staged_positions(&mut self) {
        self.positions.iter_mut().for_each(Positions::begin);
    }

    fn stage_position(&mut self, options: &ResolvedOptions<'_>) {
        if let (Some(positions), Some(position)) = (&mut self.positions, options.extensions.position) {
            positions.stage(position);
        }
    }

    fn commit_positions(&mut self) {
        if let Some(positions) = &mut self.positions {
            self.stream.send_stream().set_last_position(positions.commit());
        }
    }

    fn room(&self) -> Room {
        if self.has_room() { Room::Available } else { Room::Lacking }
    }

    #[inline]
    fn select_subjects(&mut self, named: Named<'_>) -> Result<(), SendError> {
        // Every send on the slow path begins here, and in the child of a fork every send is on the slow path.
        self.stream.check_process()?;
        Ok(self.subjects.select(named, &self.stream.shared().settings)?)
    }

    /// How many words of a record the selected subjects take.
    #[inline]
    fn subject_words(&self) -> u16 {
        (self.subjects.extensions().len() / ALIGN) as u16
    }

    /// Selects the subjects and the headers that a send call has `given`, and merges its options with the
    /// event's own, its layout's and its subject's.
    fn resolve_options<'a>(
        &mut self,
        given: Given<'a>,
        tag: u16,
        event: &impl Encode,
    ) -> Result<ResolvedOptions<'a>, SendError> {
        self.select_subjects(given.named)?;
        self.headers.select(given.inherited_headers, given.headers)?;
        let given = given.options;
        let mut options = match self.subjects.selected_exception() {
            Some(subject) => {
                self.layouts.options_with(tag, self.stream.shared().settings.options_of(subject))
            }
            None => self.layouts.options(tag),
        };
        // Only a structured event has a priority of its own. It cannot say that it has none, except by 0.
        let own_priority = event.own_priority();
        if own_priority.is_some_and(|priority| priority != 0) {
            options.priority = own_priority;
        }
        if let Some(given) = given {
            options = given.or(options);
        }
        let implied_priority = own_priority.unwrap_or(self.layouts.implied_priority(tag));
        let now = || self.began.unwrap_or_else(|| self.stream.shared().now());
        let mut extensions = options.extensions(implied_priority, now).map_err(SendError::Contradictory)?;
        if let Some(positions) = &self.positions {
            extensions.position = Some(positions.next_for(&options)?);
        } else if options.position.is_some() {
            return Err(SendError::Contradictory("only the events of a redundant supplier have positions"));
        }
        Ok(ResolvedOptions {
            tag,
            subject_words: self.subject_words(),
            header_words: (self.headers.selected().as_bytes().len() / ALIGN) as u16,
            extensions,
            priority: extensions.priority.unwrap_or(implied_priority),
            origin: given.and_then(|given| given.origin.as_ref()),
        })
    }

    fn try_send(
        &mut self,
        options: &ResolvedOptions<'_>,
        event: &impl Encode,
        room: Room,
    ) -> Result<Attempt, SendError> {
        self.refresh_wanted();
        // An event that needs room whatever the filters say is not encoded in vain.
        if room == Room::Lacking && (self.layouts.sends_all() || self.is_request) {
            return Ok(Attempt::NeedsRoom);
        }
        let header = self.encode(options.header(), event)?;
        if self.layouts.appends_under_lock() || self.is_request {
            self.stage.clear();
            self.stage_encoded(options, header);
            return self.try_commit(room);
        }
        self.try_append_encoded(options, header, room)
    }

    /// Appends the event that was just encoded, without the stream's lock, unless a filter keeps it back.
    /// This part of [`try_send`](Self::try_send) is not generic, so it is compiled only once.
    fn try_append_encoded(
        &mut self,
        options: &ResolvedOptions<'_>,
        header: Header,
        room: Room,
    ) -> Result<Attempt, SendError> {
        if !self.layouts.sends_all() {
            let context =
                self.stream.filter_context(self.next_sequence(), options.priority, self.filter_time());
            let context = FilterContext {
                is_removal: options.extensions.flags.removal,
                headers: self.headers.selected(),
                ..context
            };
            let payload = encoded_payload(header, self.appender.room(), &self.scratch.spill);
            match self.layouts.decide(options.tag, payload, self.subjects.selected(), &context) {
                SendDecision::Send if room == Room::Lacking => return Ok(Attempt::NeedsRoom),
                SendDecision::Send => {}
                SendDecision::Filter => {
                    self.ensure_open()?;
                    self.signals.filtered.add(1);
                    return Ok(Attempt::Done);
                }
                SendDecision::Withhold => {
                    self.withhold()?;
                    return Ok(Attempt::Done);
                }
            }
        }
        if options.are_in_record(header) {
            self.announce_extensions()?;
        }
        if header.record_len() > self.appender.room().len() {
            self.move_spill(header);
        }
        self.finish_record(options, header)?;
        Ok(Attempt::Done)
    }

    /// Completes the record whose payload is in the log, and appends it.
    #[inline]
    fn finish_record(&mut self, options: &ResolvedOptions<'_>, header: Header) -> Result<(), SendError> {
        let size = header.record_len();
        options.write_around_payload(
            &mut self.appender.room()[..size],
            header,
            self.subjects.extensions(),
            self.headers.selected(),
        );
        self.commit_record(header)
    }

    /// Counts an event that no consumer wants.
    pub(super) fn withhold(&self) -> Result<(), SendError> {
        self.ensure_open()?;
        self.signals.count_withheld(1);
        Ok(())
    }

    /// Fails the send of an event that is kept back, if the node is shutting down. The consumers leave then,
    /// so every event would be withheld and the application would never see an error.
    fn ensure_open(&self) -> Result<(), SendError> {
        if self.stream.shared().is_closed() {
            return Err(SendError::Closed);
        }
        // A stream that has ended has no room, so the lock is needed only when there is none.
        if self.appender.is_open() || self.stream.is_open() { Ok(()) } else { Err(SendError::Closed) }
    }

    /// Copies the event that was just encoded to the stage.
    fn stage_encoded(&mut self, options: &ResolvedOptions<'_>, header: Header) {
        let payload = encoded_payload(header, self.appender.room(), &self.scratch.spill);
        self.stage.push(options, header, self.subjects.extensions(), self.headers.selected(), payload);
    }

    /// Decides by the filters of this moment which staged events are sent, and says whether any is.
    pub(super) fn decide_staged(&mut self) -> bool {
        self.refresh_wanted();
        let now = self.filter_time();
        let context = |sequence, priority| self.stream.filter_context(sequence, priority, now);
        self.stage.decide(&mut self.layouts, self.appender.sequence(), context)
    }

    /// Appends the staged events under the stream's lock, and counts those that are kept back.
    fn try_commit(&mut self, room: Room) -> Result<Attempt, SendError> {
        // Filters run outside the lock, and run again if the consumers have changed before it is taken.
        let mut state = loop {
            let sends_any = self.decide_staged();
            if sends_any && room == Room::Lacking {
                return Ok(Attempt::NeedsRoom);
            }
            if self.layouts.appends_under_lock() || self.stage.needs_extensions() {
                self.announce_extensions()?;
            }
            let state = self.stream.lock();
            if !self.signals.wanted_changed.load(Relaxed) {
                break state;
            }
        };
        if !state.is_open() {
            return Err(SendError::Closed);
        }
        if self.stage.has_oversized_key() && state.keeps_last_values() {
            self.stage.clear();
            return Err(SendError::KeyTooLarge);
        }
        self.begin_call(&state)?;
        // Only a stream that keeps events keeps their times, so other streams spare the clock read.
        let time = if state.needs_lock() { SystemTime::now().into() } else { WallTime::default() };
        let had_evicted = state.has_evicted();
        let must_notify = state.append(&mut self.appender, self.stage.outgoing(), time);
        self.signals.filtered.add(self.stage.count(SendDecision::Filter));
        self.signals.count_withheld(self.stage.count(SendDecision::Withhold));
        let begins_to_evict = !had_evicted && state.has_evicted();
        drop(state);
        self.stage.clear();
        if begins_to_evict {
            let notice = Notice::HistoryFull {
                supplier: SupplierId(self.stream.id()),
                subject: self.subjects.opened_on().to_owned(),
                names: Names::default(),
            };
            self.stream.shared().run(|engine, _| engine.outputs().notices.push(notice));
        }
        if must_notify {
            self.notify_sender()?;
        }
        Ok(Attempt::Done)
    }

    /// If a request is staged, notes which consumers will answer it, before any reply can come.
    fn begin_call(&self, state: &SendState) -> Result<(), SendError> {
        let Some(request) = self.stage.request() else { return Ok(()) };
        let sequence = self.next_sequence();
        let context = self.stream.filter_context(sequence, request.priority, WallTime::default());
        let context = FilterContext { headers: self.headers.selected(), ..context };
        let layout = self.layouts.layout(request.tag);
        let subjects = self.subjects.selected();
        let responders =
            state.responders_of(layout, request.payload, subjects, &context, request.member_hash);
        if responders.is_empty() || request.decision != SendDecision::Send {
            return Err(SendError::NoResponder);
        }
        let call = CallId { stream: self.stream.id(), sequence };
        let shared = self.stream.shared();
        shared.calls().begin(call, shared.settings.keyring.scope_of(self.subjects.opened_on()), responders);
        Ok(())
    }

    /// The time that filters see. Only the supplier's own filter may look at the time, so without one the
    /// clock is not read.
    fn filter_time(&self) -> WallTime {
        if self.layouts.has_own_filter() { SystemTime::now().into() } else { WallTime::default() }
    }

    /// Catches up with what the consumers want, if the engine has signalled a change.
    #[inline]
    fn refresh_wanted(&mut self) {
        if self.signals.wanted_changed.load(Relaxed) {
            self.take_wanted();
        }
    }

    #[cold]
    fn take_wanted(&mut self) {
        let mut state = self.stream.lock();
        let wanted = state.take_wanted();
        self.layouts.set_appends_under_lock(state.needs_lock());
        self.signals.wanted_changed.store(false, Relaxed);
        drop(state);

        // Merging the patterns of many consumers takes a while, and the engine must not wait for that.
        if let Some(wanted) = wanted {
            self.layouts.set_wanted(wanted);
        }
        if self.subjects.is_pattern() {
            // Sends that name no subject stay on the slow path, which refuses them.
            self.fast_path_coverage = self.layouts.fast_path_coverage().cloned();
        } else if self.layouts.allows_fast_path() {
            // The signals change only under the stream's lock, so this store cannot undo a newer change.
            let _state = self.stream.lock();
            self.signals.slow_path.store(self.signals.wanted_changed.load(Relaxed), Relaxed);
        }
    }

    /// Tells the consumers, once, that records may have extensions and flags. Until then they queue whole
    /// chunks without looking at the records.
    fn announce_extensions(&mut self) -> Result<(), SendError> {
        if !self.layouts.is_extended() {
            self.tag_of(&Layout::Extended)?;
        }
        Ok(())
    }
}
