//! One stream that this node receives: its source, its table of layouts, and the consumers that it goes to.

use std::net::SocketAddr;
use std::sync::Arc;

use fanfare_multicast::receiver::{self, Chunk, Receiver, Room};
use fanfare_multicast::seal::KeyScopes;
use fanfare_multicast::sender::Start;
use fanfare_multicast::wire::{Credit, Heartbeat};
use fanfare_multicast::{NodeId, Sequence, StreamId, Time, record};

use super::consumers::Joiner;
use super::fanout::Fanout;
use super::filters::Criteria;
use super::member::Report;
use super::patterns::PatternChange;
use super::starvation::{Source, Starvation, Suspects};
use super::subjects::StreamSubjects;
use super::udp::{UdpSource, UdpTotals};
use crate::base::ids;
use crate::base::ids::{ConsumerIndex, SupplierId};
use crate::base::limits;
use crate::base::names::{Id, NameEntry};
use crate::base::subject::Pattern;
use crate::data::Layout;
use crate::engine::context::{Context, Local};
use crate::engine::coverage::Coverage;
use crate::engine::ingress::IncomingPacket;
use crate::engine::message;
use crate::engine::peers::PeerView;
use crate::engine::timers::{Timer, TimerKey};
use crate::event::{BadSubjects, Keeping};
use crate::filter::{FieldPath, Filter};
use crate::observe::notice::{Names, Notice};
use crate::queue::{Attachment, ConsumerQueue, Ending, FeedRun, Grant};

/// Room for a record's header, and for the most extensions that it can have.
const MAX_RECORD_OVERHEAD: usize = record::HEADER + record::MAX_EXTENSION_WORDS as usize * record::ALIGN;
/// A node may always have this many packets in flight, however many nodes share the socket's buffer.
const MIN_WINDOW: usize = 2;

/// Among how many a stream must share, itself or its node included.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sharers {
    /// The busy streams, which divide each queue.
    pub streams: usize,
    /// The busy nodes, which divide the socket's buffer.
    pub nodes: usize,
}

/// What a stream needs after a delivery.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AfterDelivery {
    Nothing,
    /// It may owe its sender a status, or a member's progress.
    Poll,
    /// Its consumers have had all of it.
    End,
}

#[derive(Debug)]
pub(super) struct RecvStream {
    id: StreamId,
    /// The node of its supplier.
    node: NodeId,
    name: NameEntry,
    /// `None` unless the supplier is redundant.
    feed: Option<FeedRun>,
    subjects: StreamSubjects,
    /// Whether events are searched for a subject that has other settings here. The first ends the search.
    watches_settings: bool,
    source: UdpSource,
    starvation: Starvation,
    /// The size of a full datagram of the stream, as it arrives.
    datagram: usize,
    /// What the kernel charges to a socket's buffer for one.
    datagram_cost: usize,
    /// Each record names its layout by a position in this table.
    layouts: Vec<Layout>,
    fanout: Fanout,
    /// Whether its supplier keeps events until recorders have synced them.
    is_persistent: bool,
    /// The sequence after its last event, once its supplier has closed it.
    end: Option<Sequence>,
    /// The position of the last event, if the stream is a copy of a feed and its end is known.
    last_position: Option<u64>,
    timer: Timer,
}

/// Making one, and reading it.
impl RecvStream {
    /// Takes up an `offer` from the `node` at `address`, from the event `start` on. It has no consumers or
    /// layouts yet.
    pub fn new(
        node: NodeId,
        address: SocketAddr,
        offer: &message::Offer,
        start: Sequence,
        local: &Local,
    ) -> Self {
        let datagram = usize::from(offer.datagram);
        let source = UdpSource::new(receiver::Config {
            scope: local.settings.keyring.scope_of(&offer.subject),
            stream: offer.stream,
            node: local.id,
            source: address,
            start: Start { packet: offer.first_packet, sequence: start },
            span: (limits::STREAM_BYTES / datagram.next_power_of_two()) as u64,
            max_record: limits::EVENT_BYTES + limits::EVENT_FIXED_BYTES + MAX_RECORD_OVERHEAD,
        });
        let subjects = StreamSubjects::new(&offer.subject, &local.settings);
        let feed = offer.feed.clone().zip(offer.run).map(|(name, id)| FeedRun { name, id });
        let source_id = feed.as_ref().map_or(offer.stream, |feed| feed.id);
        Self {
            id: offer.stream,
            node,
            feed,
            name: local.names.enter(
                Id::Supplier(SupplierId(offer.stream)),
                offer.name.clone(),
                ids::NodeId(node),
            ),
            watches_settings: subjects.may_have_other_settings(),
            source,
            starvation: Starvation::default(),
            datagram: datagram + local.settings.overhead(),
            datagram_cost: socket_buffer_cost(datagram + local.settings.overhead()),
            layouts: Vec::new(),
            fanout: Fanout::new(offer.stream, source_id, &subjects),
            subjects,
            is_persistent: offer.is_persistent,
            end: None,
            last_position: None,
            timer: Timer::default(),
        }
    }

    pub fn id(&self) -> StreamId {
        self.id
    }

    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The supplier's subject or pattern.
    pub fn subject(&self) -> &Arc<str> {
        self.subjects.offered()
    }

    /// The reliable stream, to ask how far it has got.
    #[inline]
    pub fn receiver(&self) -> &Receiver {
        self.source.receiver()
    }

    pub fn layout_count(&self) -> usize {
        self.layouts.len()
    }

    /// The sequence after the last event that the node knows the supplier to have sent.
    pub fn heard_of(&self) -> Sequence {
        self.source.receiver().heard_of()
    }

    /// Every event before this sequence has been handed on, or is lost.
    pub fn reached(&self) -> Sequence {
        self.source.reached()
    }

    pub fn receiver_config(&self) -> &receiver::Config {
        self.source.receiver().config()
    }

    pub fn fanout(&self) -> &Fanout {
        &self.fanout
    }

    pub fn fanout_mut(&mut self) -> &mut Fanout {
        &mut self.fanout
    }
}

/// The path of events.
impl RecvStream {
    /// Takes in a packet, and adds to `chunks` what that completes. Returns false if the packet was dropped.
    #[inline]
    pub fn handle_packet(
        &mut self,
        incoming: IncomingPacket,
        totals: &mut UdpTotals,
        chunks: &mut Vec<Chunk>,
        cx: &mut Context<'_>,
    ) -> bool {
        if !self.source.is_authentic(incoming.scopes) {
            cx.out.stats.unauthentic += 1;
            return false;
        }
        // The packet has overtaken the message that describes one of its layouts.
        if incoming.packet.data.revision as usize > self.layouts.len() {
            totals.count_overrun();
            return false;
        }
        self.source.handle_packet(incoming.packet, totals, chunks, cx)
    }

    /// Takes in a heartbeat, and adds to `chunks` what that lets go on. Returns false if the heartbeat was
    /// dropped.
    pub fn handle_heartbeat(
        &mut self,
        heartbeat: &Heartbeat,
        scopes: KeyScopes,
        totals: &mut UdpTotals,
        chunks: &mut Vec<Chunk>,
        cx: &mut Context<'_>,
    ) -> bool {
        if !self.source.is_authentic(scopes) {
            cx.out.stats.unauthentic += 1;
            return false;
        }
        self.source.handle_heartbeat(heartbeat, totals, chunks, cx);
        true
    }

    /// Looks at the stream after a heartbeat, and posts a notice if its packets never arrive.
    pub fn check_for_starvation(&mut self, suspects: &mut Suspects, cx: &mut Context<'_>) {
        let source = Source { address: self.receiver_config().source, datagram: self.datagram };
        if cx.local.condition.has_dropped_lately(cx.now.time) {
            self.starvation = Starvation::default();
        } else if self.starvation.check(self.source.receiver(), source, suspects, cx.now.time) {
            let (supplier, subject) = (SupplierId(self.id), self.subjects.offered().to_string());
            cx.out.post(Notice::LargeDatagramsBlocked {
                supplier,
                subject,
                address: source.address,
                names: Names::default(),
            });
        }
    }

    /// Hands `chunks` to the consumers, and leaves it empty.
    #[inline]
    pub fn deliver(&mut self, chunks: &mut Vec<Chunk>, cx: &mut Context<'_>) -> AfterDelivery {
        if self.watches_settings {
            self.report_refusal(chunks, cx);
        }
        let reached = self.source.reached();
        let is_backed_up = self.fanout.push(chunks, reached, &self.layouts, cx.now, &mut cx.out.effects);
        if self.end.is_some_and(|end| reached >= end) && !self.fanout.is_holding_back() {
            AfterDelivery::End
        } else if is_backed_up || self.source.receiver().wants_poll() || self.fanout.has_holdbacks() {
            AfterDelivery::Poll
        } else {
            AfterDelivery::Nothing
        }
    }

    /// Gives a consumer `events` of the stream's history, each in a chunk of its own.
    pub fn add_history(&mut self, consumer: ConsumerIndex, events: &[Chunk], cx: &mut Context<'_>) {
        if self.watches_settings {
            self.report_refusal(events, cx);
        }
        self.fanout.add_history(consumer, events, &self.layouts, cx.now, &mut cx.out.effects);
    }

    /// Posts a notice if `chunks` have an event that consumers count as invalid for its subject's settings.
    fn report_refusal(&mut self, chunks: &[Chunk], cx: &mut Context<'_>) {
        let Some(refusal) = self.subjects.first_refusal(chunks) else { return };
        self.watches_settings = false;
        let address = self.receiver_config().source;
        let subject = self.subject().to_string();
        let detail = |setting: &str| {
            format!(
                "the consumer has another {setting} for some subjects of the pattern, and counts their events as invalid"
            )
        };
        cx.out.post(if refusal == BadSubjects::OtherKey {
            Notice::KeyMismatch { address, subject: Some(subject), detail: detail("key") }
        } else {
            Notice::NotAdmitted { address, subject, detail: detail("max_suppliers") }
        });
    }

    pub fn request_status(&mut self) {
        self.source.request_status();
    }

    /// Returns whether the timer's entry for `deadline` is current, so that the stream should be polled.
    pub fn fire_timer(&mut self, deadline: Time) -> bool {
        self.timer.fire(deadline)
    }

    /// Tells the supplier's node what it is owed: a status with the consumers' credit, and members' progress.
    #[inline]
    pub fn poll(
        &mut self,
        sharers: Sharers,
        totals: &mut UdpTotals,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let room = self.room(sharers, peers, cx);
        let next_status = self.source.poll(room, totals, cx);
        let (node, stream) = (self.node, self.id);
        self.fanout.ask_for_added_history(|consumer, start| {
            peers.send(node, &message::WantHistory { stream, consumer, start, is_again: false });
        });
        let next_report = self
            .fanout
            .report_handled(cx.now.time, |consumer, report| report.send(node, stream, consumer, peers));
        cx.set_timer(&mut self.timer, next_status.min(next_report), TimerKey::RecvStream(stream));
    }

    /// How much more the node can take: the share of the socket's buffer that the supplier's node has, and
    /// the least credit of its consumers.
    #[inline]
    fn room(&mut self, sharers: Sharers, peers: &mut PeerView<'_>, cx: &mut Context<'_>) -> Room {
        let usable_buffer = cx.local.condition.usable_buffer(cx.local.host.socket_buffer);
        let window = (usable_buffer / self.datagram_cost / sharers.nodes).max(MIN_WINDOW) as u32;
        let mut room = Room { backed_up: None, window, credit: Credit::UNLIMITED };
        for queue in self.fanout.queues_that_grant() {
            match queue.grant(self.id, sharers.streams, cx.now.time, &mut cx.out.effects) {
                None => {}
                Some(Grant::Room { credit, backed_up }) => {
                    room.credit = room.credit.min(credit);
                    room.backed_up = [room.backed_up, backed_up].into_iter().flatten().min();
                }
                Some(Grant::Stalled) => {
                    // Without this consumer there is more credit, which the supplier should hear of at once.
                    self.source.request_status();
                    peers.send(self.node, &message::Stalled { stream: self.id, consumer: queue.id.index });
                    let (supplier, subject) = (SupplierId(self.id), self.subjects.offered().to_string());
                    cx.out.post(Notice::SlowConsumer {
                        consumer: queue.id,
                        supplier,
                        subject,
                        names: Names::default(),
                    });
                }
            }
        }
        room
    }
}

/// Consumers.
impl RecvStream {
    /// Keeps events from here on for a consumer that the supplier may be offering the stream to at this
    /// moment.
    pub fn expect_consumer(&mut self, queue: &Arc<ConsumerQueue>) {
        self.fanout.expect(queue, self.source.reached());
    }

    /// Has the stream's later events count as those of `run`, if its supplier is redundant and was in another.
    pub fn move_to_run(&mut self, run: StreamId, cx: &mut Context<'_>) {
        let Some(feed) = self.feed.as_mut().filter(|feed| feed.id != run) else { return };
        feed.id = run;
        self.fanout.set_source(run);
        for queue in self.fanout.queues() {
            queue.move_to_run(self.id, feed.clone(), &mut cx.out.effects);
        }
    }

    /// Adds a consumer that `offer` names, unless it is there already.
    pub fn attach(
        &mut self,
        joiner: Joiner,
        offer: &message::Offer,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) {
        let Joiner { queue, filter, coverage, change, start, missed } = joiner;
        let consumer = queue.id.index;
        if self.fanout.contains(consumer) {
            // The consumer's patterns may match the stream again before it has finished with its earlier
            // part.
            self.fanout.change_target(consumer, |target| target.go_on(start));
            return;
        }
        // Events that overtook the offer have gone to the other consumers here, unless they were kept for
        // this one. They were sent before its `open` returned, so it is not owed them.
        let start = start.max(self.fanout.expected_since(consumer).unwrap_or(self.source.reached()));
        let attachment = Attachment {
            feed: self.feed.clone(),
            name: self.name.name().cloned(),
            stream: self.id,
            node: self.node,
            subject: Arc::clone(self.subject()),
            subject_reader: self.subjects.reader().cloned(),
            start,
            missed,
            stall_timeout: offer.stall_timeout,
            is_persistent: offer.is_persistent,
            keeping: keeping_of(offer),
        };
        queue.attach(attachment, &mut cx.out.effects);

        // A recorder must account for every event of a persistent stream, so it applies its patterns and its
        // filter itself.
        let is_recorder = offer.is_persistent && queue.spec.recorder.is_some();
        let wants_history = queue.spec.history;
        let criteria = if is_recorder {
            Criteria { coverage: Coverage::Whole, filter: Filter::all(), is_member: false }
        } else {
            Criteria { coverage, filter, is_member: queue.spec.group.is_some() }
        };
        self.fanout.add(queue, criteria, start);
        if let Some(change) = &change {
            self.fanout.change_target(consumer, |target| target.begin_change(change));
        }
        if wants_history || (is_recorder && self.fanout.await_history(consumer, start)) {
            peers
                .send(self.node, &message::WantHistory { stream: self.id, consumer, start, is_again: false });
        }
    }

    /// Notes that the consumer with this `queue` has `patterns` after a `change` that bears on the stream.
    pub fn begin_pattern_change(
        &mut self,
        queue: &Arc<ConsumerQueue>,
        change: &PatternChange,
        patterns: &[Pattern],
    ) {
        let consumer = queue.id.index;
        if !self.fanout.contains(consumer) {
            if change.is_addition() {
                self.expect_consumer(queue);
            }
            return;
        }
        self.fanout.change_target(consumer, |target| target.begin_change(change));
        // The supplier stops repairing as soon as it knows, which must not look like loss to the consumer.
        if !queue.spec.is_counted_on() && !patterns.iter().any(|pattern| pattern.overlaps(self.subject())) {
            let reached = self.reached();
            self.fanout.change_target(consumer, |target| target.set_end(reached));
        }
        // The supplier counts on such a consumer as soon as it knows the pattern, and its events can overtake
        // its answer. So the pattern holds at once.
        if change.is_addition() && queue.spec.is_counted_on() {
            self.fanout.change_target(consumer, |target| target.set_may_go_on(true));
            if !queue.spec.history {
                self.switch_patterns(consumer, patterns, self.reached());
            }
        }
    }

    /// Judges a consumer's events by `patterns` from the event `from` on.
    pub fn switch_patterns(&mut self, consumer: ConsumerIndex, patterns: &[Pattern], from: Sequence) {
        let coverage = Coverage::of(patterns, self.subject());
        let reached = self.reached();
        let is_persistent = self.is_persistent;
        self.fanout.change_target(consumer, |target| {
            let is_recorder = is_persistent && target.queue.spec.recorder.is_some();
            target.switch_patterns(if is_recorder { Coverage::Whole } else { coverage }, from, reached);
        });
    }

    /// The supplier's node has confirmed `consumer`, so no offer for it is on its way any more.
    ///
    /// A node that was met during a change of filter, or after one, names no sequence to switch at. So if the
    /// consumer has a `changed_filter`, that holds from here on at the latest.
    pub fn note_confirmed(&mut self, consumer: ConsumerIndex, changed_filter: Option<&Filter>) {
        self.fanout.stop_expecting(consumer);
        self.fanout.stop_keeping(consumer);
        if let Some(filter) = changed_filter {
            self.fanout.switch_filter(consumer, self.source.reached(), filter);
        }
    }

    pub fn ask_for_resend(&mut self, recorder: ConsumerIndex, peers: &mut PeerView<'_>) {
        let start = self.source.reached();
        if self.fanout.await_history(recorder, start) {
            peers.send(
                self.node,
                &message::WantHistory { stream: self.id, consumer: recorder, start, is_again: false },
            );
        }
    }

    /// Asks for the history again, and has the consumer's live events wait for it. Returns false if they wait already.
    pub fn ask_for_history_again(&mut self, consumer: ConsumerIndex, peers: &mut PeerView<'_>) -> bool {
        let start = self.source.reached();
        let is_asking = self.fanout.await_history(consumer, start);
        if is_asking {
            peers.send(self.node, &message::WantHistory { stream: self.id, consumer, start, is_again: true });
        }
        is_asking
    }

    /// Takes a consumer out of the stream. Returns whether it was in it.
    pub fn detach(
        &mut self,
        consumer: ConsumerIndex,
        peers: &mut PeerView<'_>,
        cx: &mut Context<'_>,
    ) -> bool {
        self.fanout.stop_expecting(consumer);
        let Some(queue) = self.fanout.remove(consumer) else { return false };
        // The supplier hands whatever a member was given after this to another.
        if let Some(handled) = queue.handled(self.id) {
            for report in [Report::Handled(handled.until)]
                .into_iter()
                .chain(handled.redelivery.map(Report::Redelivered))
            {
                report.send(self.node, self.id, consumer, peers);
            }
        }
        queue.detach(self.id, Ending::Left, &mut cx.out.effects);
        true
    }

    /// Adds `encoded` layouts to the table, and tells both sides of each that a consumer cannot read.
    ///
    /// Consumers that have been attached since the last call get the whole table.
    pub fn add_layouts(&mut self, encoded: &[Vec<u8>], peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        self.layouts.extend(encoded.iter().map(|layout| Layout::decode(layout)));
        for queue in self.fanout.queues() {
            let findings = queue.bind_layouts(self.id, &self.layouts);
            for detail in findings.renamings {
                let (supplier, subject) = (SupplierId(self.id), self.subjects.offered().to_string());
                cx.out.post(Notice::DoubtfulSchema {
                    consumer: queue.id,
                    supplier,
                    subject,
                    detail,
                    names: Names::default(),
                });
            }
            for detail in findings.mismatches {
                let mismatch = message::Mismatch {
                    stream: self.id,
                    consumer: queue.id.index,
                    detail: detail.to_string(),
                };
                peers.send(self.node, &mismatch);
                cx.out.post(Notice::SchemaMismatch {
                    consumer: queue.id,
                    supplier: SupplierId(self.id),
                    subject: self.subjects.offered().to_string(),
                    detail: mismatch.detail,
                    names: Names::default(),
                });
            }
        }
    }
}

/// The end.
impl RecvStream {
    pub fn set_end(&mut self, end: Sequence, last_position: Option<u64>) {
        self.last_position = last_position;
        self.end = Some(end);
    }

    /// Whether the supplier has said where the stream ends.
    pub fn has_end(&self) -> bool {
        self.end.is_some()
    }

    /// Takes the stream out of `totals`, because it gets no more packets.
    pub fn close_source(&mut self, totals: &mut UdpTotals) {
        self.source.close(totals);
    }

    /// Hands on what is left, and detaches the consumers. `chunks` is empty, and only lent for its memory.
    ///
    /// If the stream's end is known, what is missing before it is lost. Otherwise the supplier has vanished,
    /// and nobody knows what it sent last.
    pub fn finish(mut self, chunks: &mut Vec<Chunk>, peers: &mut PeerView<'_>, cx: &mut Context<'_>) {
        self.source.give_up(chunks, cx);
        let reached = self.end.unwrap_or(self.source.reached());
        let effects = &mut cx.out.effects;
        self.fanout.end_holdbacks(effects);
        self.fanout.push(chunks, reached, &self.layouts, cx.now, effects);

        let ending = if self.end.is_some() { Ending::Closed } else { Ending::Vanished };
        let mut incomplete = Vec::new();
        let mut unreadable = Vec::new();
        for queue in self.fanout.queues() {
            if let Some(position) = self.last_position {
                queue.note_last_position(self.id, position);
            }
            let fared = queue.detach(self.id, ending, effects);
            if fared.has_lost {
                incomplete.push(queue.id.index);
            }
            if fared.unreadable > 0 {
                unreadable.push(message::UnreadEvents { consumer: queue.id.index, count: fared.unreadable });
            }
        }
        if let Some(end) = self.end {
            peers.send(self.node, &message::Finished { stream: self.id, incomplete, unreadable });
            let (supplier, subject) = (SupplierId(self.id), self.subjects.offered().to_string());
            cx.out.post(Notice::SupplierClosed {
                supplier,
                subject,
                last: end.since(Sequence::FIRST),
                names: Names::default(),
            });
        }
    }
}

fn keeping_of(offer: &message::Offer) -> Keeping {
    match offer.last_values_key.as_deref().map(|key| (key, FieldPath::parse(key))) {
        Some(("", _)) => Keeping::LastValues(None),
        Some((_, Ok(field))) => Keeping::LastValues(Some(field)),
        _ if offer.keeps_history => Keeping::Latest,
        _ => Keeping::Nothing,
    }
}

/// About what Linux charges to a socket's buffer for a datagram of this size. It allocates a power of two for
/// the data with its headers, and a descriptor beside that.
fn socket_buffer_cost(datagram: usize) -> usize {
    const HEADERS: usize = 384;
    const DESCRIPTOR: usize = 256;
    (datagram + HEADERS).next_power_of_two() + DESCRIPTOR
}
