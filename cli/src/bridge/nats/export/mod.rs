//! From the domain to NATS, in rounds: take what is queued, pack it, and publish all of it.
//!
//! - `series` numbers each subject's events, so that an importer can see a gap.
//! - `round` packs the numbered events into messages.
//! - `publish` sends a round's messages to core NATS or to JetStream.
//! - `run_flag` shows the next run whether this one has stopped cleanly.

mod publish;
mod round;
mod run_flag;
mod series;

use std::time::{Duration, Instant, SystemTime};

use fanfare::{Loss, Origin, Pattern, RawConsumer, RawEvent, RecvError, has_wildcard, relay};
use tokio::sync::mpsc;

use self::publish::{Abandoned, Publisher};
use self::round::{Outgoing, Round};
use self::run_flag::RunFlag;
use self::series::Numbering;
use super::context::{Context, too_many_hops};
use super::heartbeat::Heartbeats;
use super::subjects::Subjects;
use crate::exit::Failure;

/// The most that the bridge queues while NATS is away. Beyond it suppliers wait, for their stall timeout.
const MAX_QUEUED_EVENTS: usize = 1 << 20;
const MAX_QUEUED_BYTES: usize = 256 << 20;

/// How often to look for subjects that are due a marker.
const MARKER_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Export<'a> {
    bridge: &'a Context<'a>,
    /// Receives the exported subjects. Its queue is where events wait for NATS.
    consumer: RawConsumer,
    /// The consumer's loss reports. The channel needs no bound, because it is emptied after every receive.
    losses: mpsc::UnboundedReceiver<Loss>,
    numbering: Numbering,
    publisher: Publisher<'a>,
    heartbeats: Heartbeats,
    run_flag: Option<RunFlag<'a>>,
    /// Whether the run before this one may have lost its queue.
    follows_crash: bool,
}

impl<'a> Export<'a> {
    /// Opens the consumer. Returns `None` if there is nothing to export.
    pub async fn open(bridge: &'a Context<'a>) -> Result<Option<Self>, Failure> {
        let Some((first, others)) = bridge.args.export.split_first() else { return Ok(None) };
        let publisher = Publisher::open(bridge).await?;
        let (loss_sender, losses) = mpsc::unbounded_channel();
        let mut builder = bridge.node.consumer(first.as_str());
        for pattern in others {
            builder = builder.pattern(pattern.as_str());
        }
        let consumer = builder
            .no_local()
            .partial_copies()
            .capacity(MAX_QUEUED_EVENTS)
            .capacity_bytes(MAX_QUEUED_BYTES)
            .on_loss(move |loss| {
                let _ = loss_sender.send(loss.clone());
            })
            .open()?;
        let numbering = Numbering::new(bridge.site_id, bridge.run_id);
        let run_flag = bridge.stream.as_ref().map(|stream| RunFlag::new(bridge, stream));
        let follows_crash = match &run_flag {
            Some(flag) => flag.raise().await.unwrap_or_else(|error| {
                bridge
                    .reporter
                    .warn(format_args!("cannot tell whether the last exporter stopped cleanly: {error}"));
                false
            }),
            None => false,
        };
        let heartbeats = Heartbeats::start(bridge);
        Ok(Some(Self { bridge, consumer, losses, numbering, publisher, heartbeats, run_flag, follows_crash }))
    }

    /// Runs until the bridge stops, and then exports what is queued.
    pub async fn run(mut self) -> Result<(), Failure> {
        let bridge = self.bridge;
        // A consumer that has left gets no new events, and closes once its queue is empty.
        let mut has_left = false;
        let mut next_marker_check = Instant::now();
        let is_all_sent = loop {
            if !has_left && bridge.is_stopping() {
                self.consumer.leave();
                has_left = true;
            }
            let mut round = Round::new(bridge, self.publisher.max_payload_bytes());
            if std::mem::take(&mut self.follows_crash) {
                self.pack_crash(&mut round);
            }
            let mut next = tokio::select! {
                biased;
                next = self.consumer.recv_async() => next,
                Some(loss) = self.losses.recv() => {
                    self.pack_loss(&loss, &mut round);
                    Err(RecvError::Empty)
                }
                () = tokio::time::sleep(MARKER_CHECK_INTERVAL) => Err(RecvError::Empty),
                () = bridge.stopping(), if !has_left => Err(RecvError::Empty),
            };
            loop {
                // A loss that the receive reported lies before the event that it returned.
                while let Ok(loss) = self.losses.try_recv() {
                    self.pack_loss(&loss, &mut round);
                }
                let Ok(received) = &next else { break };
                self.pack_event(received.event(), &mut round);
                if round.is_full() {
                    break;
                }
                next = self.consumer.try_recv();
            }
            // Core NATS can lose a subject's last events, and then only a marker shows the gap.
            let are_markers_due = Instant::now() >= next_marker_check || self.numbering.has_ended_series();
            if bridge.stream.is_none() && are_markers_due {
                next_marker_check = Instant::now() + MARKER_CHECK_INTERVAL;
                self.pack_due_markers(&mut round);
            }
            let published = self.publisher.publish(round).await;
            if matches!(published, Err(Abandoned)) || matches!(next, Err(RecvError::Closed)) {
                break published.is_ok();
            }
        };
        if is_all_sent {
            self.heartbeats.end(bridge).await;
            if let Some(flag) = self.run_flag {
                flag.lower().await;
            }
        }
        let stats = self.consumer.stats();
        bridge.reporter.count(|counters| {
            counters.unsent += stats.queued;
            counters.invalid += stats.invalid;
        });
        Ok(())
    }

    fn pack_event(&mut self, event: &RawEvent, round: &mut Round<'_>) {
        let Context { site_id, nats_id, reporter, .. } = self.bridge;
        let meta = event.meta();
        // Another bridge of this site has imported the event, so it must not go back.
        if meta.origin().is_some_and(|origin| origin.has_crossed(*nats_id)) {
            reporter.count(|counters| counters.echoes += 1);
            return;
        }
        let is_exported = |subject: &&str| self.bridge.args.export.iter().any(|own| own.matches(subject));
        let mut origin = relay::leave(event, *site_id);
        let mut all_subjects = String::new();
        let count = meta.subjects().count();
        if count > 1 {
            let exported: Vec<&str> = meta.subjects().filter(is_exported).collect();
            if exported.len() < count {
                origin = origin.map(Origin::for_some_subjects);
            }
            if exported.len() > 1 {
                all_subjects = exported.join(" ");
            }
        }
        // A NATS message has one subject, and a subscriber of any of the event's subjects must get it.
        for subject in meta.subjects().filter(is_exported) {
            let place = self.numbering.assign(subject, 1, Instant::now());
            match origin {
                Some(origin) => {
                    round.add_event(&Outgoing { event, subject, all_subjects: &all_subjects, origin }, place);
                }
                None => round.refuse_event(subject, place, too_many_hops()),
            }
        }
    }

    /// Passes on a loss in the domain. The lost events take numbers too, so that an importer sees the gap
    /// even if it misses the marker.
    fn pack_loss(&mut self, loss: &Loss, round: &mut Round<'_>) {
        let Context { site_id, nats_id, reporter, .. } = self.bridge;
        if loss.origin().is_some_and(|origin| origin.has_crossed(*nats_id)) {
            return;
        }
        // The node has printed a warning already.
        if !loss.is_unreadable() {
            reporter.count_lost(loss.count());
        }
        if loss.unknown_after().is_some() {
            reporter.note_possible_loss(loss);
        }
        let subject = loss.subject();
        let series = self.series_for_losses(subject);
        if series.is_none() {
            reporter.warn(format_args!(
                "other sites are not told of a loss on {subject}; have the stream store {} too",
                self.bridge.subjects.losses()
            ));
        }
        match (series, relay::leave_loss(loss, *site_id)) {
            (Some(series), Some(first_lost)) => {
                let place = self.numbering.assign(&series, loss.count(), Instant::now());
                round.add_marker(&series, place, Some(&first_lost));
            }
            (None, _) if has_wildcard(subject) => {}
            _ => {
                let place = self.numbering.assign(subject, loss.count(), Instant::now());
                round.add_marker(subject, place.after(), None);
            }
        }
    }

    /// The series in which the losses of `subject`, which may be a pattern, are reported. It is `None` if the stream would not
    /// store such a report.
    fn series_for_losses(&self, subject: &str) -> Option<String> {
        if has_wildcard(subject) {
            self.publisher.carries_losses().then(|| subject.to_owned())
        } else if self.bridge.args.json {
            self.publisher.carries_losses().then(|| Subjects::series_of_losses(subject))
        } else {
            Some(subject.to_owned())
        }
    }

    /// Tells the importers that events of every exported subject may be missing before this run's.
    fn pack_crash(&mut self, round: &mut Round<'_>) {
        let bridge = self.bridge;
        bridge
            .reporter
            .warn("the last exporter did not stop cleanly, so the other sites may lack what it had queued");
        let unknown = Origin::new(bridge.run_id.into(), 1, SystemTime::now());
        let unknown = unknown.leaving(bridge.site_id).unwrap_or(unknown);
        for pattern in bridge.args.export.iter().map(Pattern::as_str) {
            if let Some(series) = self.series_for_losses(pattern) {
                round.add_marker(&series, self.numbering.assign(&series, 0, Instant::now()), Some(&unknown));
            }
        }
    }

    fn pack_due_markers(&mut self, round: &mut Round<'_>) {
        let disconnections = self.bridge.reporter.counters().disconnections;
        for marker in self.numbering.due_markers(Instant::now(), disconnections) {
            round.add_marker(&marker.subject, marker.place, None);
        }
    }
}
