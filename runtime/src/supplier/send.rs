//! The path of an event into its stream.

use std::cell::Cell;
use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, Weak};
use std::task::{Poll, Waker};

use fanfare_multicast::record::{self, Header};
use fanfare_multicast::sender::{Appender, Sender};
use fanfare_multicast::{Now, Sequence, Time};

use super::SendError;
use super::port::Wait;
use super::stage::Stage;
use super::table::Table;
use crate::data::Layout;
use crate::data::codec::{Encode, EncodeError, Encoder, Scratch};
use crate::engine::Egress;
use crate::engine::{SendStream, Signals, State};
use crate::node::{Shared, WaitMode};
use crate::{Node, limits};

/// The stream under a typed or structured supplier. Dropping it hands its closing to the node.
#[derive(Debug)]
pub struct Supplier {
    pub(super) appender: Appender,
    pub(super) scratch: Scratch,
    pub(super) signals: Arc<Signals>,
    pub(super) table: Table,
    pub(super) stage: Stage,
    /// Whether the latest send is a request.
    pub(super) is_asking: bool,
    pub(super) send_stream: Arc<SendStream>,
    pub(super) node: Node,
}

thread_local! {
    /// The stream on which this thread was last in a burst.
    static BURST: Cell<Option<(Weak<Shared>, Weak<SendStream>)>> = const { Cell::new(None) };
    /// Whether this thread has sent since it last waited for an event.
    static HAS_SENT: Cell<bool> = const { Cell::new(false) };
}

/// This thread is about to wait, so its burst is over and the tail need not wait for a timer.
///
/// Returns whether it has sent anything since the last call.
#[inline]
pub(crate) fn end_burst() -> bool {
    if let Ok(Some((shared, send_stream))) = BURST.try_with(Cell::take)
        && let Some((shared, send_stream)) = shared.upgrade().zip(send_stream.upgrade())
    {
        with_sender(&shared, &send_stream, |sender, now, network| {
            if sender.is_bursting() {
                sender.flush(now, network);
            }
        });
    }
    HAS_SENT.replace(false)
}

/// Works on an open stream from its supplier's thread, without the engine's lock.
pub(super) fn with_sender(
    shared: &Shared,
    send_stream: &SendStream,
    work: impl FnOnce(&mut Sender, Now, &Egress),
) -> bool {
    let mut state = send_stream.lock();
    if !state.is_open() {
        return false;
    }
    let now = shared.now();
    work(&mut state.sender, now, &shared.network);
    if send_stream.schedule(&mut state) {
        drop(state);
        shared.timers_changed(shared.time());
    }
    true
}

impl Supplier {
    pub(super) fn new(node: Node, send_stream: Arc<SendStream>, appender: Appender, table: Table) -> Self {
        let signals = Arc::clone(&send_stream.lock().signals);
        signals.slow_path.fetch_or(!table.is_plain(), Relaxed);
        Self {
            appender,
            scratch: Scratch::default(),
            signals,
            table,
            stage: Stage::default(),
            is_asking: false,
            send_stream,
            node,
        }
    }

    #[inline]
    pub(super) fn send_within(&mut self, wait: Wait, tag: u16, event: &impl Encode) -> Result<(), SendError> {
        if self.signals.slow_path.load(Relaxed) || !self.appender.is_open() {
            return self.send_with(wait, None, tag, event);
        }
        self.append(tag, event)
    }

    /// It awaits only before it writes anything, so a cancelled send has sent nothing.
    pub(super) async fn send_async_within(
        &mut self,
        wait: Wait,
        tag: u16,
        event: &impl Encode,
    ) -> Result<(), SendError> {
        if self.signals.slow_path.load(Relaxed) || !self.appender.is_open() {
            return self.send_async_with(wait, None, tag, event).await;
        }
        self.append(tag, event)
    }

    pub(super) async fn await_room(&mut self, wait: Wait) -> Result<(), SendError> {
        let Wait::For(timeout) = wait else { return self.wait_for_room(wait) };
        let deadline = self.node.shared().deadline(timeout);
        poll_fn(|context| self.poll_room(deadline, context.waker())).await
    }

    #[inline]
    fn append(&mut self, tag: u16, event: &impl Encode) -> Result<(), SendError> {
        let room = self.appender.room();
        let mut encoder = Encoder::new(room.get_mut(record::HEADER..).unwrap_or_default(), &mut self.scratch);
        let fixed = event.encode(&mut encoder);
        let len = encoder.written();
        if len > limits::EVENT_BYTES || fixed.is_err() {
            check_size(len, fixed)?;
        }
        let header = Header { len: len as u32, tag, ..Header::default() };
        let size = header.record_len();
        if size > room.len() {
            self.move_spill(header);
        }
        let room = self.appender.room();
        room[..record::HEADER].copy_from_slice(&header.to_bytes());
        if !len.is_multiple_of(record::ALIGN) {
            room[record::HEADER + len..size].fill(0);
        }
        if self.appender.commit(size) { self.report() } else { Ok(()) }
    }

    /// The event outgrew its block. Copies it to a new one.
    #[cold]
    pub(super) fn move_spill(&mut self, header: Header) {
        let len = header.len as usize;
        self.send_stream.lock().sender.reserve(&mut self.appender, header.record_len());
        let spill = &mut self.scratch.spill;
        self.appender.room()[header.payload_offset()..][..len].copy_from_slice(&spill[..len]);
        spill.clear();
        spill.shrink_to((len * 4).max(64 * 1024));
    }

    /// Lets the sender act on what was appended.
    #[inline(never)]
    pub(super) fn report(&mut self) -> Result<(), SendError> {
        let shared = self.node.shared();
        let send = |sender: &mut Sender, now: Now, network: &Egress| {
            let was_bursting = sender.is_bursting();
            sender.appended(now, network);
            sender.took(now.time, shared.time());
            if sender.is_bursting() && !was_bursting {
                shared.supplier_is_bursting();
                let _ = BURST.try_with(|burst| {
                    burst.set(Some((self.node.downgrade(), Arc::downgrade(&self.send_stream))))
                });
            }
        };
        HAS_SENT.set(true);
        // Another thread may have shut the node down since there was room.
        let last = Sequence(self.appender.sequence().0 - 1);
        if with_sender(shared, &self.send_stream, send) || self.send_stream.lock().includes(last) {
            Ok(())
        } else {
            Err(SendError::Closed)
        }
    }

    /// A request also waits until the node has settled, and so knows who will answer.
    pub(super) fn has_room(&self) -> bool {
        self.appender.is_open()
            && !self.signals.awaits_recorders.load(Relaxed)
            && (!self.is_asking || self.signals.settled.load(Relaxed))
    }

    /// Says whether there is room. If not, `waker` is woken when there is, or at `wake_at`.
    pub(super) fn check_room(&self, waker: &Waker, wake_at: Time) -> Option<Result<(), SendError>> {
        let shared = self.node.shared();
        if !self.appender.is_open() {
            with_sender(shared, &self.send_stream, Sender::blocked);
        }
        let state = self.send_stream.lock();
        if !state.is_open() {
            return Some(Err(SendError::Closed));
        }
        if self.has_room() {
            return Some(Ok(()));
        }
        self.wake_on_change(state, waker, wake_at);
        None
    }

    /// Has `waker` woken when the stream changes, or at `wake_at`.
    pub(super) fn wake_on_change(&self, mut state: MutexGuard<'_, State>, waker: &Waker, wake_at: Time) {
        let shared = self.node.shared();
        let replaced = state.waker.replace(waker.clone());
        state.wake_at = wake_at;
        let rescheduled = self.send_stream.schedule(&mut state);
        drop((state, replaced));
        if rescheduled {
            shared.timers_changed(shared.time());
        }
    }

    #[cold]
    pub(super) fn wait_for_room(&mut self, wait: Wait) -> Result<(), SendError> {
        let shared = self.node.shared();
        let (deadline, failure) = match wait {
            Wait::Never => (Time::ZERO, SendError::Full),
            Wait::For(timeout) => (shared.deadline(timeout), SendError::TimedOut),
        };
        let check = |waker: &Waker| {
            let Some(queue) = crate::queue::handling() else { return self.check_room(waker, Time::NEVER) };
            // The consumer whose handler this is cannot make room until the handler returns. What is
            // on its way to it may yet fill its queue, so look again soon.
            let room = self.check_room(waker, shared.time() + std::time::Duration::from_millis(1));
            room.or_else(|| queue.holds_back(self.send_stream.stream).then_some(Err(SendError::Full)))
        };
        shared.supplier_is_bursting();
        shared.block_on(deadline, WaitMode::Urgent, check).unwrap_or(Err(failure))
    }

    fn poll_room(&mut self, deadline: Time, waker: &Waker) -> Poll<Result<(), SendError>> {
        let shared = self.node.shared();
        match self.check_room(waker, deadline) {
            Some(result) => Poll::Ready(result),
            None if shared.time() >= deadline => Poll::Ready(Err(SendError::TimedOut)),
            None => {
                shared.task_is_waiting();
                Poll::Pending
            }
        }
    }

    /// The tag of `layout` on the stream, which is told of it if it is new.
    pub(super) fn tag_of(&mut self, layout: &Layout) -> Result<u16, SendError> {
        if let Some(known) = self.table.layouts().position(|known| known == layout) {
            return Ok(known as u16);
        }
        let described = self.node.shared().run(|engine, _| engine.describe(&self.send_stream, layout));
        described.map_err(|size| SendError::TooLarge { size, limit: limits::INTERFACE_BYTES })?;
        Ok(self.table.add(layout.clone()))
    }

    pub(crate) fn next_sequence(&self) -> Sequence {
        self.appender.sequence()
    }

    pub(crate) fn begin_close(&self) {
        self.node.shared().run(|engine, cx| engine.close_outlet(self.send_stream.stream, cx));
    }
}

#[cold]
pub(super) fn check_size(len: usize, fixed: Result<usize, EncodeError>) -> Result<(), SendError> {
    if fixed == Err(EncodeError::TooDeep) {
        return Err(SendError::TooDeep);
    }
    let size = len - fixed.unwrap_or(0).min(limits::EVENT_FIXED_BYTES).min(len);
    if size <= limits::EVENT_BYTES && fixed.is_ok() {
        Ok(())
    } else {
        Err(SendError::TooLarge { size, limit: limits::EVENT_BYTES })
    }
}

impl Drop for Supplier {
    fn drop(&mut self) {
        self.begin_close();
    }
}
