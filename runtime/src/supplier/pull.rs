//! A supplier on a thread of its own, which asks the application for events while consumers have room.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::Duration;

use fanfare_multicast::Time;

use super::wrapper::Wrapper;
use super::{SendError, Supplier, end_burst};
use crate::engine::SendStream;
use crate::node::WaitMode;
use crate::{Error, SupplierStats};

/// What a pull supplier's callback did when it was asked for an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pulled {
    /// It sent, and is asked again as soon as there is room.
    Sent,
    /// It had nothing, and is asked again after the polling interval.
    Nothing,
    /// It will never have more, and the thread ends.
    End,
}

/// Why a pull supplier ended early. The supplier has been dropped, which closes it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PullError {
    /// The callback returned this error, or the node has shut down.
    #[error(transparent)]
    Send(#[from] SendError),
    /// The callback or the iterator panicked, with this message.
    #[error("the source of events panicked: {0}")]
    Panicked(String),
}

impl PullError {
    fn panicked(payload: &(dyn Any + Send)) -> Self {
        let text =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::Panicked(text.unwrap_or("no message").into())
    }
}

/// The handle on a pull supplier's thread.
///
/// Dropping it stops the thread after the call that it is in, which closes the supplier. It does not
/// wait for that.
#[derive(Debug)]
#[must_use = "the supplier stops when this is dropped"]
pub struct Pulling<S> {
    thread: JoinHandle<Result<S, SendError>>,
    switch: Switch,
}

#[derive(Debug)]
struct Switch {
    send_stream: Arc<SendStream>,
    off: Arc<AtomicBool>,
}

impl Switch {
    fn turn_off(&self) {
        if !self.off.swap(true, SeqCst) {
            let waker = self.send_stream.lock().waker.take();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.turn_off();
    }
}

impl<S> Pulling<S> {
    /// Asks for no more events, waits for the call in progress, and returns the supplier, still open.
    pub fn stop(self) -> Result<S, PullError> {
        self.switch.turn_off();
        self.join()
    }

    /// Waits until the source has ended, and returns the supplier, still open.
    pub fn join(self) -> Result<S, PullError> {
        Ok(self.thread.join().map_err(|payload| PullError::panicked(&*payload))??)
    }

    /// Whether the thread has ended.
    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// The supplier's counters.
    pub fn stats(&self) -> SupplierStats {
        self.switch.send_stream.lock().stats()
    }
}

/// Moves the supplier to a thread that calls `source` while there is a consumer and room for an event.
///
/// `source` sends one event or sequence, or says that it has none and is asked again after `interval`.
pub fn pull<S>(
    mut supplier: S,
    interval: Duration,
    mut source: impl FnMut(&mut S) -> Result<Pulled, SendError> + Send + 'static,
) -> Result<Pulling<S>, Error>
where
    S: Wrapper<Port = Supplier> + Send + 'static,
{
    let (node, off) = (supplier.port().node.clone(), Arc::<AtomicBool>::default());
    let switch = Switch { send_stream: Arc::clone(&supplier.port().send_stream), off: Arc::clone(&off) };
    let work = move || {
        while supplier.port().wait_for_demand(&off)? {
            match source(&mut supplier)? {
                Pulled::Sent => {}
                Pulled::Nothing => supplier.port().rest(interval, &off),
                Pulled::End => break,
            }
        }
        end_burst();
        Ok(supplier)
    };
    Ok(Pulling { thread: node.shared().spawn("fanfare-pull", work)?, switch })
}

/// Like [`pull`], but takes one of `items` whenever there is room, has `send` send it, and ends with them.
pub fn pull_from<S, I>(
    supplier: S,
    items: I,
    mut send: impl FnMut(&mut S, I::Item) -> Result<(), SendError> + Send + 'static,
) -> Result<Pulling<S>, Error>
where
    S: Wrapper<Port = Supplier> + Send + 'static,
    I: IntoIterator<IntoIter: Send + 'static>,
{
    let mut items = items.into_iter();
    pull(supplier, Duration::ZERO, move |supplier| {
        items.next().map_or(Ok(Pulled::End), |item| send(supplier, item).map(|()| Pulled::Sent))
    })
}

impl Supplier {
    /// Waits until there is a consumer and room for an event. Returns false once `off` is set.
    fn wait_for_demand(&self, off: &AtomicBool) -> Result<bool, SendError> {
        if self.has_room() && self.send_stream.lock().consumers() > 0 {
            return Ok(!off.load(SeqCst));
        }
        let check = |waker: &Waker| {
            let mut state = self.send_stream.lock();
            let room = if state.is_open() && state.consumers() == 0 {
                state.waker = Some(waker.clone());
                None
            } else {
                drop(state);
                self.check_room(waker, Time::NEVER)
            };
            // The waker is in place by now, so a stop that this misses wakes it.
            if off.load(SeqCst) { Some(Ok(false)) } else { room.map(|room| room.map(|()| true)) }
        };
        let demand = self.node.shared().block_on(Time::NEVER, WaitMode::Background, check);
        demand.expect("a wait with no deadline ends only with a result")
    }

    /// Waits for `interval`, unless `off` is set or the node shuts down.
    fn rest(&self, interval: Duration, off: &AtomicBool) {
        end_burst();
        let is_over = |waker: &Waker| {
            let mut state = self.send_stream.lock();
            state.waker = Some(waker.clone());
            (off.load(SeqCst) || !state.is_open()).then_some(())
        };
        let shared = self.node.shared();
        shared.block_on(shared.deadline(interval), WaitMode::Background, is_over);
    }
}
