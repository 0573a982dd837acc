//! A consumer that runs its handler on a thread of its own.

use std::any::Any;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Consumer;
use crate::event::kind::Kind;
use crate::node::Shared;
use crate::queue::{BatchCounts, ConsumerQueue};
use crate::{ConsumerId, ConsumerStats, Error, Node};

/// The handle on a consumer's thread, from [`Consumer::spawn`].
///
/// Dropping it stops the consumer after the event that it is handling, and does not wait for that.
#[derive(Debug)]
#[must_use = "the consumer stops when this is dropped"]
pub struct Running<H> {
    thread: JoinHandle<H>,
    switch: Switch,
}

#[derive(Debug)]
struct Switch {
    queue: Arc<ConsumerQueue>,
    off: Arc<AtomicBool>,
    node: Weak<Shared>,
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.off.store(true, Relaxed);
        if let Some(node) = self.node.upgrade() {
            node.run(|engine, cx| engine.remove_consumer(self.queue.id.index, cx.now));
        }
    }
}

/// A handler panicked, which ended its consumer and nothing else.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the handler panicked: {0}")]
pub struct Panicked(String);

impl Panicked {
    fn new(payload: Box<dyn Any + Send>) -> Self {
        let text =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self(text.unwrap_or("no message").into())
    }
}

impl<H: Send + 'static> Running<H> {
    /// Runs `work` on a new thread. Its argument says whether the handle has not been dropped.
    pub(super) fn start(
        node: Node,
        queue: Arc<ConsumerQueue>,
        work: impl FnOnce(&dyn Fn() -> bool) -> H + Send + 'static,
    ) -> Result<Self, Error> {
        let off = Arc::<AtomicBool>::default();
        let switch = Switch { queue, off: Arc::clone(&off), node: node.downgrade() };
        Ok(Self {
            thread: node.shared().spawn("fanfare-handler", move || work(&|| !off.load(Relaxed)))?,
            switch,
        })
    }

    /// Calls `step` whenever the consumer has a batch. Its last argument says whether to go on with it.
    pub(super) fn each_batch<K: Kind>(
        mut consumer: Consumer<K>,
        mut handler: H,
        mut step: impl FnMut(&mut Consumer<K>, &mut H, &dyn Fn() -> bool) + Send + 'static,
    ) -> Result<Self, Error> {
        let queue = Arc::clone(&consumer.reader.queue);
        Self::start(consumer.reader.node.clone(), Arc::clone(&queue), move |is_on| {
            while consumer.reader.wait(Duration::MAX, &mut None).is_ok() && is_on() {
                step(&mut consumer, &mut handler, &|| is_on() && !queue.is_suspended());
            }
            handler
        })
    }

    fn parts(&self) -> Option<(Arc<Shared>, &ConsumerQueue)> {
        Some((self.switch.node.upgrade()?, &self.switch.queue))
    }

    super::remote::controls!();

    /// Takes no more events, waits until those that are queued are handled, and returns the handler.
    pub fn stop(mut self) -> Result<H, Panicked> {
        self.resume();
        self.leave();
        self.join()
    }

    /// Waits until the node has shut down and the queue is empty, and returns the handler.
    pub fn join(self) -> Result<H, Panicked> {
        self.thread.join().map_err(Panicked::new)
    }

    /// Whether the thread has ended, by a panic or with the node.
    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// The consumer's counters. Events count as queued until their batch has been handled.
    pub fn stats(&self) -> ConsumerStats {
        self.switch.queue.stats(BatchCounts::default())
    }

    /// The consumer's identity.
    pub fn id(&self) -> ConsumerId {
        self.switch.queue.id
    }
}
