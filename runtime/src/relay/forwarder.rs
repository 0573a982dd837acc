//! The forwarder thread of one route, which moves events and losses from the route's input to its outputs.

use std::pin::Pin;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_core::Stream;
use parking::Parker;

use super::outputs::RouteOutputs;
use super::route::CheckedRoute;
use super::stats::RelayStats;
use crate::base::sync::lock;
use crate::consumer::RawConsumer;
use crate::event::{Loss, RawEvent};
use crate::queue::{BatchCounts, ConsumerQueue};

/// The most events that one round takes from the input, and from the backlog of each output. Short rounds
/// return credit to the near suppliers steadily.
const MAX_EVENTS_PER_ROUND: usize = 1024;

/// While an output is blocked, the forwarder wakes this often to show the near suppliers that it has not
/// stalled.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(20);

/// The consumer that receives a route's events in the near network.
///
/// A route has an input only while the far network wants some of its subjects, so over time it has several.
#[derive(Debug)]
pub(super) struct RouteInput {
    consumer: RawConsumer,
    /// What the consumer's loss handler has been told. The handler runs while the consumer is polled.
    losses: Receiver<Loss>,
}

/// The state in which a round leaves the input.
enum InputState {
    /// The round reached its limit, and more events may be queued.
    Ready,
    /// The queue is empty, or the outputs are full.
    Waiting,
    /// The consumer is closed, and its queue is empty.
    Ended,
}

impl RouteInput {
    pub fn new(mut consumer: RawConsumer, losses: Receiver<Loss>) -> Self {
        consumer.trust_wakers();
        Self { consumer, losses }
    }

    /// Moves one round's events to `outputs`, with the losses between them. `waker` is woken when more
    /// arrive.
    fn forward_round(&mut self, outputs: &mut RouteOutputs<'_>, waker: &Waker) -> InputState {
        // Full outputs normally pause the input, and then only `listen` tells the forwarder of the queue's
        // closing. A closed queue is emptied regardless: its contents are bounded, and each event must be
        // sent or counted.
        let must_drain = outputs.are_full() && !self.consumer.queue().listen(waker);
        let mut atomic = AtomicEvents::default();
        let mut taken = 0;
        loop {
            // The whole of an atomic sequence has arrived, so a round does not end inside one.
            if atomic.events.is_empty() {
                if taken >= MAX_EVENTS_PER_ROUND {
                    return InputState::Ready;
                }
                if outputs.are_full() && !must_drain {
                    return InputState::Waiting;
                }
            }
            taken += 1;
            let next = Pin::new(&mut self.consumer).poll_next(&mut Context::from_waker(waker));
            let place =
                if matches!(next, Poll::Ready(Some(_))) { self.consumer.atomic_place() } else { None };
            if place.is_none_or(|place| place.sequence != atomic.sequence) {
                atomic.forward(outputs);
            }
            // A loss that this poll has found lies before the event that the poll has returned.
            for loss in self.losses.try_iter() {
                outputs.forward_loss(&loss);
            }
            match (next, place) {
                (Poll::Ready(Some(received)), None) => outputs.forward_event(received.event()),
                (Poll::Ready(Some(received)), Some(place)) => {
                    atomic.sequence = place.sequence;
                    atomic.events.push(received.event().clone());
                    if !place.has_more {
                        atomic.forward(outputs);
                    }
                }
                (Poll::Ready(None), _) => return InputState::Ended,
                (Poll::Pending, _) => return InputState::Waiting,
            }
        }
    }
}

/// The events of one atomic sequence that have been taken from the input so far.
#[derive(Default)]
struct AtomicEvents {
    /// The input's number for the sequence.
    sequence: u64,
    events: Vec<RawEvent>,
}

impl AtomicEvents {
    fn forward(&mut self, outputs: &mut RouteOutputs<'_>) {
        if !self.events.is_empty() {
            outputs.forward_atomic_sequence(&self.events);
            self.events.clear();
        }
    }
}

/// The counters of one route, which the forwarder writes and the relay's handle reads.
#[derive(Debug, Default)]
pub(super) struct RouteCounters(Mutex<CounterSources>);

/// The parts whose sum is a route's counters.
#[derive(Debug, Default)]
struct CounterSources {
    /// The final counters of all earlier inputs and their outputs.
    finished: RelayStats,
    /// The counters of the present outputs, as of the forwarder's last round.
    outputs: RelayStats,
    /// The queue of the present input. It is read on demand, because it also counts while the forwarder
    /// sleeps.
    queue: Option<Arc<ConsumerQueue>>,
}

impl CounterSources {
    fn total(&self) -> RelayStats {
        let counted = self.finished.plus(self.outputs);
        let Some(queue) = &self.queue else { return counted };
        let input = queue.stats(BatchCounts::default());
        counted.plus(RelayStats {
            repeats: input.repeats,
            expired: input.expired,
            invalid: input.invalid,
            lost: input.lost.saturating_add(input.discarded),
            vanished: input.vanished,
            ..RelayStats::default()
        })
    }
}

impl RouteCounters {
    pub fn total(&self) -> RelayStats {
        lock(&self.0).total()
    }

    fn begin_input(&self, queue: Arc<ConsumerQueue>) {
        lock(&self.0).queue = Some(queue);
    }

    fn set_outputs(&self, stats: RelayStats) {
        lock(&self.0).outputs = stats;
    }

    /// Adds the counters of the present input and outputs to the finished ones, and lets go of the input's
    /// queue.
    fn end_input(&self) {
        let mut sources = lock(&self.0);
        *sources = CounterSources { finished: sources.total(), ..CounterSources::default() };
    }
}

/// The body of the forwarder thread, which ends when the sender of `inputs` is dropped.
///
/// Each input is served to its end before the next one, which keeps the route's events in order.
pub(super) fn run(route: &CheckedRoute, inputs: Receiver<RouteInput>, counters: &RouteCounters) {
    for input in inputs {
        counters.begin_input(Arc::clone(input.consumer.queue()));
        serve(route, input, counters);
        counters.end_input();
    }
}

/// Forwards the events of one input until it has ended, and then closes the outputs.
fn serve(route: &CheckedRoute, mut input: RouteInput, counters: &RouteCounters) {
    // One waker serves both nodes: the near one when events arrive, and the far one when a supplier has room.
    let parker = Parker::new();
    let waker = Waker::from(parker.unparker());
    let queue = Arc::clone(input.consumer.queue());
    let mut outputs = RouteOutputs::new(route, &queue, &waker);
    let far_pacing = route.far.node.shared().settings.pacing;
    let has_far_stall_timeout = far_pacing.stall_timeout != Duration::MAX;
    let mut input_ended_at = None;

    loop {
        let has_sent_backlog = outputs.send_backlogs(MAX_EVENTS_PER_ROUND);
        // When a far consumer blocks an output, the far network should leave that consumer behind, rather
        // than the near network the whole relay. So the relay claims progress, unless the far network would
        // wait for ever.
        if has_sent_backlog || (outputs.are_blocked() && has_far_stall_timeout) {
            queue.show_progress();
        }
        let input_state = input.forward_round(&mut outputs, &waker);
        outputs.close_idle();
        counters.set_outputs(outputs.stats());

        match input_state {
            InputState::Ready => continue,
            InputState::Waiting => {}
            InputState::Ended => {
                if !outputs.are_blocked() {
                    break;
                }
                let ended_at = *input_ended_at.get_or_insert_with(Instant::now);
                if ended_at.elapsed() >= far_pacing.close_timeout {
                    break;
                }
            }
        }
        if !has_sent_backlog {
            crate::node::end_bursts();
            let timeout =
                if outputs.are_blocked() { PROGRESS_INTERVAL } else { outputs.time_to_idle_check() };
            parker.park_timeout(timeout);
        }
    }
    counters.set_outputs(outputs.close());
}
