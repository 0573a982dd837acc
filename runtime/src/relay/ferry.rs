//! The thread of one route, which moves events and losses from its consumer to its lanes.

use std::pin::Pin;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_core::Stream;

use super::RelayStats;
use super::bell::Bell;
use super::lanes::Lanes;
use super::route::Plan;
use crate::base::sync::lock;
use crate::queue::{BatchCounts, ConsumerQueue};
use crate::{ConsumerStats, Loss, RawConsumer};

/// The queue and each lane that waits take turns of this many events, so that credit returns steadily.
const EVENTS_PER_ROUND: usize = 1024;
/// While lanes wait, the suppliers on the near side are shown this often that the relay has not stalled.
const SIGN_OF_LIFE: Duration = Duration::from_millis(20);

/// The consumer of a route, for as long as the far side wants something.
#[derive(Debug)]
pub(super) struct Carrier {
    pub consumer: RawConsumer,
    pub losses: Receiver<Loss>,
}

/// The counters of one route.
#[derive(Debug, Default)]
pub(super) struct Counters {
    /// Of earlier carriers, and of the present one's lanes.
    so_far: RelayStats,
    /// The present one's queue, which also counts while the thread sleeps.
    queue: Option<Arc<ConsumerQueue>>,
}

impl Counters {
    pub fn total(&self) -> RelayStats {
        let ConsumerStats { repeats, expired, invalid, lost, vanished, discarded, .. } =
            self.queue.as_ref().map(|queue| queue.stats(BatchCounts::default())).unwrap_or_default();
        let lost = lost.saturating_add(discarded);
        self.so_far.plus(RelayStats { repeats, expired, invalid, lost, vanished, ..RelayStats::default() })
    }
}

/// Serves one carrier after the other, which keeps their events in order.
pub(super) fn run(plan: &Plan, carriers: Receiver<Carrier>, counters: &Mutex<Counters>) {
    let mut before = RelayStats::default();
    for carrier in carriers {
        lock(counters).queue = Some(Arc::clone(carrier.consumer.queue()));
        serve(plan, carrier, |lanes| lock(counters).so_far = before.plus(lanes));
        before = lock(counters).total();
        *lock(counters) = Counters { so_far: before, queue: None };
    }
}

fn serve(plan: &Plan, mut carrier: Carrier, publish: impl Fn(RelayStats)) {
    let bell = Arc::new(Bell::default());
    let (waker, queue) = (Waker::from(Arc::clone(&bell)), Arc::clone(carrier.consumer.queue()));
    let (mut lanes, pacing) = (Lanes::new(plan, &queue, &waker), plan.to.node.shared().settings.pacing);
    let mut ended = None;
    loop {
        let has_moved = lanes.resume(EVENTS_PER_ROUND);
        // The far side's stall timeout decides who is left behind, unless it has none.
        if has_moved || (lanes.are_waiting() && pacing.stall_timeout != Duration::MAX) {
            queue.show_progress();
        }
        // What is left in a closed queue is bounded, and must be accounted for.
        let is_closed = lanes.are_full() && !queue.listen(&waker);
        let taken = carrier.unload(&mut lanes, is_closed, &waker);
        lanes.close_idle();
        publish(lanes.stats());
        match taken {
            Taken::More => continue,
            Taken::ForNow => {}
            Taken::All => {
                if !lanes.are_waiting()
                    || ended.get_or_insert_with(Instant::now).elapsed() >= pacing.close_timeout
                {
                    break;
                }
            }
        }
        if !has_moved {
            crate::supplier::end_burst();
            bell.wait(if lanes.are_waiting() { SIGN_OF_LIFE } else { lanes.time_to_sweep() });
        }
    }
    publish(lanes.close());
}

enum Taken {
    More,
    ForNow,
    All,
}

impl Carrier {
    fn unload(&mut self, lanes: &mut Lanes<'_>, is_closed: bool, waker: &Waker) -> Taken {
        for _ in 0..EVENTS_PER_ROUND {
            if lanes.are_full() && !is_closed {
                return Taken::ForNow;
            }
            let next = Pin::new(&mut self.consumer).poll_next(&mut Context::from_waker(waker));
            self.losses.try_iter().for_each(|loss| lanes.pass_on(&loss));
            match next {
                Poll::Ready(Some(received)) => lanes.forward(received.event()),
                Poll::Ready(None) => return Taken::All,
                Poll::Pending => return Taken::ForNow,
            }
        }
        Taken::More
    }
}
