//! All of a node's protocol logic. It is given the time and datagrams, and touches no socket or clock.
//!
//! - `door` takes datagrams in, `admission` applies keys and limits, and `health` watches the path.
//! - `discovery` finds the `peers` and keeps a reliable link to each, for `message`s.
//!   Without multicast, `seeds` introduces them.
//! - `supply` and `outlet` open and close this node's streams, and `audience` offers them to consumers.
//! - `spec` describes this node's consumers, `intake` takes up what they are offered, and `inlet`
//!   receives it, through `taps` and their `gate`s. `refilter` carries filters to suppliers.
//! - `history` is what a supplier keeps, and `transfer` takes it to a late joiner.
//! - `persistence` keeps a supplier's events until recorders have synced them.
//! - `groups` and `sharing` split a stream among the members of a group. `append` writes for both.
//! - `calls` awaits replies, and `catalog` lists the domain for directories.
//! - `survey` gathers the counters of all nodes for them.
//! - `relaying` tells a relay of the consumers that it serves.

mod admission;
mod append;
mod audience;
mod calls;
mod catalog;
mod demand;
mod discovery;
mod door;
mod egress;
mod gate;
mod groups;
mod health;
mod history;
mod inlet;
mod intake;
mod message;
mod outlet;
mod peers;
mod persistence;
mod refilter;
mod relaying;
mod seeds;
mod sharing;
mod supply;
mod survey;
mod taps;
mod timers;
mod transfer;
mod wanted;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::Waker;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::{self, Chunk};
use fanfare_multicast::seal::{Decryptor, KeyStore};
use fanfare_multicast::{Network, NodeId, Now, StreamId};

pub(crate) use self::append::Outgoing;
pub(crate) use self::calls::{CallId, Calls};
pub(crate) use self::catalog::Side;
use self::demand::Subscriber;
pub(crate) use self::demand::Subscription;
use self::discovery::Discovery;
pub(crate) use self::discovery::PATIENCE;
use self::door::Door;
pub(crate) use self::egress::Egress;
pub(crate) use self::history::Keep;
use self::inlet::Inlets;
use self::message::Message;
pub(crate) use self::outlet::{SendStream, Signals, State, Wanted};
use self::peers::Peers;
pub(crate) use self::supply::Supply;
#[cfg(feature = "metrics")]
pub(crate) use self::survey::{Place, Reports};
use self::timers::Task;
pub(crate) use self::timers::TimerQueue;
use crate::base::ids::ConsumerIndex;
use crate::config::Settings;
use crate::queue::Effects;
use crate::{ConsumerId, NodeStats, Notice};

/// What the engine is told of the host.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Host {
    /// Where this node's unicast socket listens.
    pub address: SocketAddr,
    /// The largest datagram that it may send.
    pub datagram: usize,
    /// The receive buffer that the kernel granted.
    pub socket_buffer: usize,
    /// The source of every random choice.
    pub seed: u64,
}

/// The world, for one call.
#[derive(Debug)]
pub(crate) struct Context<'a, N> {
    pub now: Now,
    pub network: &'a N,
}

/// A change to the groups that the node must be a member of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Membership {
    Join(Ipv4Addr),
    Leave(Ipv4Addr),
    /// Without multicast: a node on this host has gone, and its bell may be free.
    TakeBell,
}

/// What the engine leaves for its caller to do.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub effects: Effects,
    pub notices: Vec<Notice>,
    /// To be made before the next [`Engine::poll`].
    pub memberships: Vec<Membership>,
    /// Multicast is not arriving, so the sockets should be set up again.
    pub renew: bool,
    /// The housekeeping that comes about once a second has run.
    pub ticked: bool,
}

#[derive(Debug)]
pub(crate) struct Engine {
    pub id: NodeId,
    settings: Arc<Settings>,
    host: Host,
    random: fastrand::Rng,
    timers: Arc<TimerQueue>,
    door: Door,
    waiting: admission::Waiting,
    discovery: Discovery,
    seeding: seeds::Seeding,
    echoes: health::Echoes,
    peers: Peers,
    outlets: BTreeMap<StreamId, Arc<SendStream>>,
    inlets: Inlets,
    subscribers: BTreeMap<ConsumerIndex, Subscriber>,
    next_seat: ConsumerIndex,
    /// The streams that have groups, and this node's members that are leaving theirs.
    shared: std::collections::BTreeSet<StreamId>,
    leavers: Vec<ConsumerIndex>,
    transfers: transfer::Transfers,
    catalog: catalog::Catalog,
    surveys: survey::Surveys,
    relaying: Option<Box<relaying::Relaying>>,
    pub calls: Arc<Calls>,
    /// Threads that wait for an opening or for shutdown to make progress.
    watchers: Vec<Waker>,
    shutting_down: bool,
    /// Scratch space for what one arrival completes.
    chunks: Vec<Chunk>,
    pub pool: Pool,
    pub output: Output,
    stats: NodeStats,
    counters: receiver::Counters,
}

impl Engine {
    pub fn new(settings: Arc<Settings>, host: Host, timers: Arc<TimerQueue>, now: Now) -> Self {
        let mut random = fastrand::Rng::with_seed(host.seed);
        let id = NodeId(random.u64(1..));
        let mut engine = Self {
            id,
            door: Door::default(),
            waiting: Vec::new(),
            discovery: Discovery::new(now.time, &timers),
            seeding: Default::default(),
            echoes: Default::default(),
            peers: Peers::new(random.u64(1..1 << 62)),
            outlets: BTreeMap::new(),
            inlets: Inlets::default(),
            subscribers: BTreeMap::new(),
            next_seat: ConsumerIndex(1),
            shared: Default::default(),
            leavers: Vec::new(),
            transfers: Default::default(),
            catalog: Default::default(),
            surveys: Default::default(),
            relaying: None,
            calls: Arc::default(),
            watchers: Vec::new(),
            shutting_down: false,
            chunks: Vec::new(),
            pool: Pool::default(),
            output: Output::default(),
            stats: NodeStats::default(),
            counters: receiver::Counters::default(),
            settings,
            host,
            random,
            timers,
        };
        // A node is its own peer, so that its consumers and suppliers meet as any others do.
        engine.meet(id, host.address, now.time);
        engine
    }

    /// Makes the node read only what is sealed with the keys of `key_store`.
    pub fn lock_with(&mut self, key_store: Arc<KeyStore>) {
        // Beside the peers, there is room for as many that have not answered yet.
        self.door = Door::new(Some(Decryptor::new(key_store, self.host.address, 2 * crate::limits::NODES)));
    }

    fn handle_message(&mut self, from: NodeId, message: Message, cx: &Context<'_, impl Network>) {
        match message {
            Message::Interest(interest) => self.handle_interest(from, interest, cx),
            Message::Refilter(index, filter, widens) => self.handle_refilter(from, index, &filter, widens),
            Message::Switch(stream, index, at) => self.handle_switch(from, stream, index, at),
            Message::Synced => self.handle_synced(from, cx),
            Message::Withdraw(index) => self.handle_withdraw(from, index, cx),
            Message::Finished(stream, incomplete) => {
                self.handle_finished(from, stream, Some(&incomplete), cx)
            }
            Message::Attached(stream, indices) => self.handle_attached(from, stream, &indices, cx),
            Message::Refuse(stream) => self.handle_finished(from, stream, None, cx),
            Message::Stalled(stream, index) => self.handle_complaint(from, stream, index, None),
            Message::Mismatch(stream, index, detail) => {
                self.handle_complaint(from, stream, index, Some(detail))
            }
            Message::Denied(stream, denial) => self.handle_denied(from, stream, denial, cx),
            Message::Invite(stream) => self.handle_invite(from, stream, cx),
            Message::WantHistory(stream, index, start) => {
                self.handle_want_history(from, (stream, index, start), cx)
            }
            Message::History(stream, index, id, count) => {
                self.handle_history(from, (stream, index), id, count, cx)
            }
            Message::HistoryDone(id) => self.handle_history_done(from, id, cx),
            Message::Release(stream, index, epoch, heir) => {
                self.update_share(from, stream, index, cx.now, |share| share.release = Some((epoch, heir)))
            }
            Message::Dismissed(stream, index, until) => {
                self.update_share(from, stream, index, cx.now, |share| share.until = Some(until))
            }
            Message::Handled(stream, index, handled) => {
                self.handle_handled(ConsumerId { node: from, index }, stream, handled, cx)
            }
            Message::Leave(index) => self.handle_leave(from, index, cx),
            Message::Unhandled(report) => self.handle_unhandled(report),
            Message::Reply(call, index, answer) => self.calls.answer(
                call,
                ConsumerId { node: from, index },
                answer,
                &mut self.output.effects.wakers,
            ),
            Message::Receipt(stream, index, log, word) => {
                self.handle_receipt(ConsumerId { node: from, index }, stream, log, word, cx)
            }
            Message::Watch(watch) => self.handle_watch(from, watch),
            Message::Listing(watch, done) => self.handle_listing(from, watch, done),
            Message::Listed(listed) => self.handle_listed(from, listed),
            Message::Unlisted(stream) => self.handle_unlisted(from, stream),
            Message::Survey(place) => self.handle_survey(from, place, cx.now.time),
            Message::Report(page) => self.handle_report(from, *page),
            Message::Ask(sum) => self.handle_ask(from, sum, cx.now.time),
            Message::Roster(settled, nodes) => self.handle_roster(from, settled, &nodes, cx),
            Message::Known(index) => self.handle_known(from, index),
            Message::Offer(offer) => self.handle_offer(from, offer, cx.now),
            Message::Describe(stream, layout) => self.handle_describe(from, stream, &[layout]),
            Message::End(stream, end) => self.handle_end(from, stream, end, cx.now),
            Message::Abandon(stream) => self.handle_abandon(from, stream, cx.now),
        }
    }

    /// Delivers what arrived and sends what is owed. With `timers` it also runs what the agenda has due.
    pub fn poll(&mut self, cx: &Context<'_, impl Network>, timers: bool) {
        self.deliver(cx.now);
        while timers && let Some((at, task)) = self.timers.pop_due(cx.now.time) {
            match task {
                Task::Discovery => self.run_discovery(at, cx),
                Task::Consumer(index) => self.run_alarm(index, at, cx.now.time),
                Task::Lease(index) => self.run_lease(index, at, cx.now),
                Task::Transfer(id) => self.run_transfer(id, at, cx),
                Task::Calls => {
                    self.calls.run_alarms(at, cx.now.time, &self.timers, &mut self.output.effects.wakers)
                }
                Task::Survey => self.run_survey(at, cx.now.time),
                Task::Peer(node) => self.peers.fire(node, at),
                Task::Inlet(stream) => self.inlets.fire(stream, at),
                Task::SendStream(stream) => self.run_outlet(stream, at, cx),
            }
        }
        self.poll_inlets(cx);
        if !self.leavers.is_empty() {
            self.see_off_leavers();
        }
        self.set_alarms();
        self.poll_peers(cx);
    }

    /// Wakes `waker` when a peer answers or goes, a stream has closed, or the node settles.
    pub fn watch(&mut self, waker: &Waker) {
        crate::base::sync::enlist(&mut self.watchers, waker);
    }

    /// Sends a consumer's reply to the node of its caller.
    pub fn reply(&mut self, node: NodeId, call: CallId, index: ConsumerIndex, answer: calls::Answer) {
        self.peers.send(node, &Message::Reply(call, index, answer));
    }

    /// The node has closed, so whoever waits for a reply or a change must look again.
    pub fn wake_everyone(&mut self, wakers: &mut Vec<Waker>) {
        self.calls.forget(|_| true, wakers);
        self.catalog.wake(wakers);
        self.surveys.close();
    }

    fn wake_watchers(&mut self) {
        self.output.effects.wakers.append(&mut self.watchers);
    }

    /// Counts something that a limit kept out. The first few are notices, and ever fewer after them.
    fn refuse(&mut self, limit: &'static str, value: usize) {
        self.stats.refused += 1;
        if self.stats.refused.is_power_of_two() {
            self.output.notices.push(Notice::LimitReached { limit, value });
        }
    }

    /// Refuses new suppliers and consumers, closes the former, and withdraws the latter once that is done.
    pub fn begin_shutdown(&mut self, cx: &Context<'_, impl Network>) {
        self.shutting_down = true;
        for stream in self.outlets.keys().copied().collect::<Vec<_>>() {
            self.close_outlet(stream, cx);
        }
    }

    /// The memory held by what cannot be handed on yet.
    #[cfg(test)]
    pub fn reordered_bytes(&self) -> usize {
        self.inlets.buffered
    }

    /// Whether no history is under way, no group is changing, and no gate holds anything back.
    #[cfg(test)]
    pub fn is_at_rest(&self) -> bool {
        let is_steady =
            |outlet: &Arc<SendStream>| outlet.lock().groups.iter().all(|group| !group.is_waiting());
        self.transfers.is_empty()
            && self.leavers.is_empty()
            && self.outlets.values().all(is_steady)
            && self.inlets.streams.values().all(|inlet| !inlet.taps.is_holding())
            && self.subscribers.values().all(|subscriber| subscriber.queue.holdback_bytes() == 0)
    }

    /// Takes note of the counters that only the sending socket has.
    #[inline]
    pub fn note_sends(&mut self, errors: u64, offload: bool) {
        (self.stats.send_errors, self.stats.offload) = (errors, offload);
    }

    pub fn stats(&self) -> NodeStats {
        let receiver::Counters { repaired, duplicates, overruns, naks } = self.counters;
        let (streams_out, streams_in) = (self.outlets.len() as u64, self.inlets.len() as u64);
        NodeStats {
            peers: self.peers.others() as u64,
            streams_out,
            streams_in,
            repaired,
            duplicates,
            overruns,
            naks,
            ..self.stats
        }
    }
}
