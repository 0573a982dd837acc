//! From the domain to NATS, in rounds: take what is queued, pack it, and publish all of it.
//!
//! - `round` packs events into messages, `series` numbers them, and `publish` sends them.

mod publish;
mod round;
mod series;

use std::time::{Duration, Instant};

use fanfare::{Loss, RawConsumer, RawEvent, Received, RecvError, relay};
use tokio::sync::mpsc;

use self::publish::Publisher;
use self::round::Round;
use self::series::Numbering;
use super::{Bridge, too_far};
use crate::exit::Failure;

/// What the bridge queues while NATS is away. Beyond it suppliers wait, for their stall timeout.
const QUEUE_EVENTS: usize = 1 << 20;
const QUEUE_BYTES: usize = 256 << 20;

/// How often to look for subjects that are due a mark.
const MARK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Export<'a> {
    bridge: &'a Bridge<'a>,
    consumer: RawConsumer,
    /// The consumer's reports. It is emptied after every call that can add to it.
    losses: mpsc::UnboundedReceiver<Loss>,
    numbering: Numbering,
    publisher: Publisher<'a>,
}

impl<'a> Export<'a> {
    /// `None` if there is nothing to export.
    pub async fn open(bridge: &'a Bridge<'a>) -> Result<Option<Self>, Failure> {
        let Some((first, others)) = bridge.args.export.split_first() else { return Ok(None) };
        let publisher = Publisher::open(bridge).await?;
        let (report, losses) = mpsc::unbounded_channel();
        let consumer = others
            .iter()
            .fold(bridge.node.consumer(first.as_str()), |builder, pattern| builder.pattern(pattern.as_str()))
            .no_local()
            .capacity(QUEUE_EVENTS)
            .capacity_bytes(QUEUE_BYTES)
            .on_loss(move |loss| _ = report.send(loss.clone()))
            .open()?;
        let numbering = Numbering::new(bridge.site, bridge.run);
        Ok(Some(Self { bridge, consumer, losses, numbering, publisher }))
    }

    /// Runs until a stop, and then exports what is queued.
    pub async fn run(mut self) -> Result<(), Failure> {
        let bridge = self.bridge;
        let (mut has_left, mut marks_due) = (false, Instant::now());
        loop {
            if !has_left && bridge.is_stopping() {
                self.consumer.leave();
                has_left = true;
            }
            let mut round = Round::new(bridge, self.publisher.most());
            let mut next = tokio::select! {
                biased;
                next = self.consumer.recv_async() => next,
                Some(loss) = self.losses.recv() => {
                    self.pass_on(&loss, &mut round);
                    Err(RecvError::Empty)
                }
                () = tokio::time::sleep(MARK_INTERVAL) => Err(RecvError::Empty),
                () = bridge.stopping(), if !has_left => Err(RecvError::Empty),
            };
            while self.take(&next, &mut round) && !round.is_full() {
                next = self.consumer.try_recv();
            }
            // Core NATS can lose a subject's last events, and then only a mark shows it.
            if bridge.stream.is_none() && Instant::now() >= marks_due {
                marks_due = Instant::now() + MARK_INTERVAL;
                let disconnections = bridge.tally.counters().disconnections;
                for (subject, place) in self.numbering.marks(Instant::now(), disconnections) {
                    round.mark(subject, place, None);
                }
            }
            if !self.publisher.publish(round).await || matches!(next, Err(RecvError::Closed)) {
                break;
            }
        }
        let stats = self.consumer.stats();
        bridge.tally.count(|counters| {
            counters.unsent += stats.queued;
            counters.invalid += stats.invalid;
        });
        Ok(())
    }

    /// Packs the losses before `next`, and then its event. Returns whether there was one.
    fn take(&mut self, next: &Result<Received<RawConsumer>, RecvError>, round: &mut Round<'_>) -> bool {
        while let Ok(loss) = self.losses.try_recv() {
            self.pass_on(&loss, round);
        }
        next.as_ref().map(|received| self.pack(received.event(), round)).is_ok()
    }

    fn pack(&mut self, event: &RawEvent, round: &mut Round<'_>) {
        let (Bridge { site, nats, tally, .. }, meta) = (self.bridge, event.meta());
        // Another bridge of this site has imported it.
        if meta.origin().is_some_and(|origin| origin.has_crossed(*nats)) {
            return tally.count(|counters| counters.echoes += 1);
        }
        let place = self.numbering.take(meta.subject(), 1, Instant::now());
        match relay::leave(event, *site) {
            Some(origin) => round.add(event, &origin, place),
            None => round.refuse(meta.subject(), place, too_far()),
        }
    }

    /// Lost events take numbers too, so the far side sees the gap even if it misses the report.
    fn pass_on(&mut self, loss: &Loss, round: &mut Round<'_>) {
        let Bridge { site, nats, tally, .. } = self.bridge;
        if loss.origin().is_some_and(|origin| origin.has_crossed(*nats)) {
            return;
        }
        // The node has warned of it.
        tally.lose(loss.count());
        if loss.unknown_after().is_some() {
            tally.doubt(loss);
        }
        let place = self.numbering.take(loss.subject(), loss.count(), Instant::now());
        match relay::leave_loss(loss, *site) {
            Some(first) => round.mark(loss.subject(), place, Some(&first)),
            None => round.mark(loss.subject(), place.after(), None),
        }
    }
}
