//! One stream that this node sends.
//!
//! Two threads work on a [`SendStream`]. Its supplier's thread appends events and sends them. Whoever runs
//! the engine adds and removes subscribers, repairs packets, and sees the close through. They meet at the
//! stream's lock, which guards a [`SendState`]. A plain send takes no lock at all: it appends through the
//! supplier's own `Appender`, and reads only the [`Signals`].
//!
//! - `state` is what the lock guards, and all that a supplier may do with it.
//! - `update`, `offer` and `patterns` are what the engine does with it.
//!
//! The state is made of these parts, each of which has one job:
//!
//! - `subscribers`: the consumers that were offered the stream.
//! - `subjects`: the subjects of its events, and which of them a subscriber takes.
//! - `lifecycle`: whether it is open, and how its close is going.
//! - `route`: the multicast group that it travels on.
//! - `tally`: how far it was at some times in its past.
//! - `layouts`: its table of layouts.
//! - `source_filters` and `signals`: what the subscribers want, and how the supplier learns of that.
//! - `groups` and `group`: which member of a consumer group gets each event.
//! - `early_events`: which member gets the events that were sent before all members were known.
//! - `given` and `leftovers`: the events that members have not handled, and their way to other members.
//! - `history`: the events that it keeps for late joiners.
//! - `persistence`: the events that it keeps until recorders have synced them.

mod early_events;
mod given;
mod group;
mod groups;
mod history;
mod layouts;
mod leftovers;
mod lifecycle;
mod offer;
mod patterns;
mod persistence;
mod route;
mod signals;
mod source_filters;
mod state;
mod subjects;
mod subscribers;
mod tally;
mod update;

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fanfare_multicast::seal::KeyScope;
use fanfare_multicast::sender::{self, Appender, Batch, Sender};
use fanfare_multicast::{Sequence, StreamId, Time};

pub(crate) use self::history::Keep;
pub(super) use self::history::{HistoryScope, Snapshot};
use self::layouts::LayoutTable;
pub(super) use self::leftovers::Redelivery;
pub(super) use self::offer::{Audience, candidates};
use self::route::Route;
pub(super) use self::signals::Activity;
pub(crate) use self::signals::Signals;
pub(crate) use self::source_filters::{Interest, Wanted};
pub(crate) use self::state::{Outgoing, SendState};
pub(crate) use self::subjects::SentSubjects;
pub(super) use self::tally::{Progress, Tally};
pub(super) use self::update::{NodeExit, StreamUpdate};
use super::TableTooLarge;
use super::ended::EndedStream;
use crate::base::error::Error;
use crate::base::ids;
use crate::base::ids::{ConsumerId, SupplierId};
use crate::base::names::{Id, NameEntry};
use crate::base::sync::lock;
use crate::config::Pacing;
use crate::data::Layout;
use crate::engine::context::{Context, Local};
use crate::engine::coverage::Coverage;
use crate::engine::message::{self, MAX_HOLDERS, SupplierRow};
use crate::engine::peers::{PeerTable, PeerView};
use crate::engine::timers::{TimerKey, TimerQueue};
use crate::event::EventType;
use crate::filter::FieldPath;
use crate::observe::notice::{Names, Notice};
use crate::queue::FeedRun;

/// The least stall timeout of a persistent stream. It is also at least twice what a silent peer takes to time out,
/// because a recorder that was only left behind would have a gap in its log.
const PERSISTENT_STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// What a new supplier asks for.
#[derive(Debug)]
pub(crate) struct StreamSpec {
    pub name: Option<Arc<str>>,
    /// The id under which the peers were told of the supplier, if it is redundant.
    pub announced_copy: Option<StreamId>,
    pub subject: Arc<str>,
    /// The layouts that its records may have at first. A record names its layout by its position here.
    pub layouts: Vec<Layout>,
    pub pacing: Pacing,
    /// Explicit batching, if the supplier does not leave that to the stream.
    pub batch: Option<Batch>,
    /// How much of the repair buffer is allocated at once, and kept.
    pub reserved_bytes: usize,
    /// Which events are kept for late joiners.
    pub keep: Option<Keep>,
    /// The field that is an event's key, unless each method's own key counts.
    pub key_field: Option<FieldPath>,
    /// The types of structured event that a directory lists it as offering.
    pub types: Vec<EventType>,
    /// How many recorders must sync its events, if it is persistent.
    pub recorders: Option<usize>,
}

/// A stream's fixed facts, and the lock on the rest.
#[derive(Debug)]
pub(crate) struct SendStream {
    id: StreamId,
    name: NameEntry,
    /// `None` unless the supplier is redundant. Only the engine takes this lock.
    feed: Option<Mutex<FeedRun>>,
    /// The position of a redundant supplier's latest event, or 0.
    last_position: AtomicU64,
    subject: Arc<str>,
    pacing: Pacing,
    /// The keys that protect its frames, and that a status for it must come under.
    key_scope: KeyScope,
    max_consumers: Option<usize>,
    /// As in an [`Offer`](message::Offer).
    last_values_key: Option<String>,
    opened: Time,
    timers: Arc<TimerQueue>,
    state: Mutex<SendState>,
}

impl SendStream {
    /// Makes a stream with no subscribers. Until the node `is_settled`, it keeps every event from its first
    /// on.
    pub(super) fn new(
        spec: StreamSpec,
        feed: Option<FeedRun>,
        is_settled: bool,
        activity: Activity,
        cx: &mut Context<'_>,
    ) -> Result<(Self, Appender), Error> {
        let StreamSpec {
            announced_copy,
            name,
            subject,
            layouts,
            pacing,
            batch,
            reserved_bytes,
            keep,
            key_field,
            types,
            recorders,
        } = spec;
        let layouts = LayoutTable::new(&layouts, types)?;
        let settings = &cx.local.settings;
        let id = announced_copy.unwrap_or_else(|| StreamId(cx.resources.random.u64(1..)));
        let route = Route::new(&subject, cx.local, cx.now.time);
        let key_scope = settings.keyring.scope_of(&subject);
        let destination = settings.address_of(route.multicast_group(), cx.local.host.address);
        let mut config = sender::Config {
            reserved_bytes,
            batch,
            ..sender_config(id, destination, key_scope, pacing, cx.local)
        };
        if recorders.is_some() {
            config.stall = config.stall.max(PERSISTENT_STALL_TIMEOUT).max(2 * cx.local.settings.peer_timeout);
        }
        let (sender, appender) = Sender::new(config, is_settled);
        let state = SendState::new(&subject, sender, route, layouts, keep, recorders, activity);
        let stream = Self {
            id,
            feed: feed.map(Mutex::new),
            last_position: AtomicU64::new(0),
            name: cx.local.names.enter(Id::Supplier(SupplierId(id)), name, ids::NodeId(cx.local.id)),
            max_consumers: settings.admission_of(&subject).max_consumers,
            subject,
            pacing,
            key_scope,
            opened: cx.now.time,
            last_values_key: (keep == Some(Keep::LastOfEachKey))
                .then(|| key_field.as_ref().map_or("", FieldPath::as_str).into()),
            timers: Arc::clone(&cx.local.timers),
            state: Mutex::new(state),
        };
        Ok((stream, appender))
    }

    #[inline]
    pub fn id(&self) -> StreamId {
        self.id
    }

    #[inline]
    pub fn subject(&self) -> &Arc<str> {
        &self.subject
    }

    pub fn name(&self) -> Option<&Arc<str>> {
        self.name.name()
    }

    pub fn pacing(&self) -> Pacing {
        self.pacing
    }

    /// Notes that a redundant supplier has sent the event at `position`.
    pub fn set_last_position(&self, position: u64) {
        self.last_position.store(position, Relaxed);
    }

    pub fn last_position(&self) -> Option<u64> {
        Some(self.last_position.load(Relaxed)).filter(|position| *position > 0)
    }

    /// The message which says that the stream ends before the sequence `end`.
    fn end_message(&self, end: Sequence) -> message::End {
        message::End { stream: self.id, end, last_position: self.last_position() }
    }

    pub(super) fn key_scope(&self) -> KeyScope {
        self.key_scope
    }

    /// A thread that holds this lock must not enter the engine, because the engine takes it too.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, SendState> {
        lock(&self.state)
    }

    /// Makes sure that the engine looks at the stream in time. Returns whether that took a new entry in the
    /// timer queue, in which case the node may have to wake earlier than it had planned.
    #[inline]
    pub fn schedule(&self, state: &mut SendState) -> bool {
        let deadline = state.deadline();
        state.timer.set(deadline, TimerKey::SendStream(self.id), &self.timers)
    }
}

/// What the engine reads, and the few changes from which nothing else follows. All others are a
/// [`StreamUpdate`].
impl SendStream {
    /// How a directory lists the stream, unless it has begun to close.
    pub(in crate::engine) fn listing(&self) -> Option<message::Listed> {
        let state = self.lock();
        if !state.is_open() {
            return None;
        }
        Some(message::Listed {
            stream: self.id,
            subject: Arc::clone(&self.subject),
            layouts: state.layouts.encoded().to_vec(),
            types: state.layouts.types().to_vec(),
            name: self.name().cloned(),
        })
    }

    /// The stream's counters for a survey, and the number of nodes that had to be looked at for them.
    pub(in crate::engine) fn survey_row(&self) -> (SupplierRow, usize) {
        let state = self.lock();
        let holders = state.sender.holders().take(MAX_HOLDERS).collect();
        (SupplierRow { stream: self.id, stats: state.stats(), holders }, state.subscribers.node_count())
    }

    fn feed(&self) -> Option<FeedRun> {
        self.feed.as_ref().map(|feed| lock(feed).clone())
    }

    pub(super) fn move_to_run(&self, run: StreamId) {
        if let Some(feed) = &self.feed {
            lock(feed).id = run;
        }
    }

    /// Notes how far the stream is. Returns whether it has got further since the last call.
    pub(super) fn mark_tally(&self, now: Time) -> bool {
        self.lock().mark_tally(now)
    }

    /// What is remembered of the stream, which has just ended.
    pub(super) fn to_ended(&self, now: Time) -> EndedStream {
        let mut state = self.lock();
        state.mark_tally(now);
        EndedStream {
            id: self.id,
            subject: Arc::clone(&self.subject),
            run: self.feed().map(|feed| feed.id),
            last_position: self.last_position(),
            tally: state.tally.clone(),
            groups: state.groups.numbers(),
            ended_at: now,
        }
    }

    pub(super) fn slow_consumer_notice(&self, consumer: ConsumerId) -> Notice {
        Notice::SlowConsumer {
            consumer,
            supplier: SupplierId(self.id),
            subject: self.subject.to_string(),
            names: Names::default(),
        }
    }

    /// Counts a consumer that its own node has stopped waiting for.
    pub(super) fn count_stalled_consumer(&self) {
        self.lock().subscribers.count_left_behind();
    }

    /// Adds to the table of layouts, and tells the subscribers. Returns whether the stream has a new type of
    /// event.
    pub(super) fn add_layout(
        &self,
        layout: &Layout,
        peers: &mut PeerView<'_>,
    ) -> Result<bool, TableTooLarge> {
        let state = &mut *self.lock();
        let type_count = state.layouts.types().len();
        let encoded = state.layouts.add(layout)?;
        // Packets now name the table's length, so that one which overtakes the message below is asked for
        // again.
        state.sender.set_revision(state.layouts.encoded().len() as u16);
        let describe = message::Describe { stream: self.id, layout: encoded };
        for node in state.subscribers.nodes() {
            peers.send(node, &describe);
        }
        Ok(state.layouts.types().len() > type_count)
    }

    /// Tells the supplier what its subscribers want at present.
    pub(super) fn review_filters(&self, table: &PeerTable) {
        self.lock().review_filters(table);
    }

    /// If `consumer` is a subscriber, applies its present filter and returns the first sequence that it holds
    /// for.
    pub(super) fn apply_new_filter(&self, consumer: ConsumerId, table: &PeerTable) -> Option<Sequence> {
        let mut state = self.lock();
        if !state.subscribers.contains(consumer) {
            return None;
        }
        state.review_filters(table);
        Some(state.sender.next_sequence())
    }

    /// The consumers that `max_consumers` has kept out and that still exist, in the order in which they came.
    pub(super) fn consumers_waiting_for_room(&self, table: &PeerTable) -> Vec<ConsumerId> {
        if self.max_consumers.is_none() {
            return Vec::new();
        }
        self.lock().subscribers.review_turned_away(table).to_vec()
    }

    /// Whether the stream must be offered to all consumers again, because more have waited for room than it could
    /// remember, and none of the remembered ones is left. It says so only once.
    pub(super) fn take_turn_of_unlisted(&self) -> bool {
        self.max_consumers.is_some() && self.lock().subscribers.take_turn_of_unlisted()
    }

    /// The part of the history that `consumer` may have, if any. It may ask once on joining, and once for each pattern
    /// that it adds. Only last values can be asked for again.
    pub(super) fn claim_history(&self, consumer: ConsumerId, is_again: bool) -> Option<HistoryScope> {
        let subscribers = &mut self.lock().subscribers;
        if is_again && self.last_values_key.is_some() {
            return Some(HistoryScope::of(subscribers.get(consumer)?.coverage.clone()));
        }
        subscribers.claim_history(consumer)
    }

    /// The records of a transfer for `consumer`, whose live events begin at `live_start`.
    ///
    /// A persistent supplier's recorder gets the events that are not synced yet, on whatever subject, because it
    /// must account for each. Any other consumer gets those within `scope` that are kept for late joiners.
    pub(super) fn history_for(
        &self,
        consumer: ConsumerId,
        live_start: Sequence,
        scope: &HistoryScope,
        table: &PeerTable,
    ) -> Snapshot {
        let is_recorder = table.consumer(consumer).is_some_and(|remote| remote.spec().recorder.is_some());
        let state = self.lock();
        if is_recorder && let Some(persistence) = &state.persistence {
            let records =
                persistence.unsynced().records_before(live_start, &HistoryScope::of(Coverage::Whole));
            return Snapshot { records, ..Snapshot::default() };
        }
        let Some(history) = &state.history else { return Snapshot::default() };
        Snapshot {
            records: history.records_before(live_start, scope),
            evicted: history.lacking(),
            replaced_before: history.replaced_before(live_start),
        }
    }
}

/// The settings of a sender for a stream or a history transfer. Without a `destination`, each receiver gets a
/// copy.
pub(super) fn sender_config(
    id: StreamId,
    destination: Option<SocketAddr>,
    key_scope: KeyScope,
    pacing: Pacing,
    local: &Local,
) -> sender::Config {
    sender::Config {
        scope: key_scope,
        overhead: local.settings.overhead(),
        stream: id,
        group: destination,
        datagram: local.datagram,
        repair_bytes: pacing.repair_buffer,
        reserved_bytes: 0,
        stall: pacing.stall_timeout,
        rate: pacing.rate.map(|rate| rate as u64),
        batch: None,
    }
}
