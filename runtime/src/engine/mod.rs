//! All of a node's protocol logic. It is given the time and datagrams, and touches no socket or clock.
//!
//! - `door` takes datagrams in, `admission` applies keys and limits, and `health` watches the path.
//! - `discovery` finds the `peers` and keeps a reliable link to each, for `message`s.
//!   Without multicast, `seeds` introduces them.
//! - `supply` and `outlet` open and close this node's streams, and `audience` offers them to consumers.
//! - `demand` describes this node's consumers, `intake` takes up what they are offered, and `inlet`
//!   receives it, through `taps` and their `gate`s. `refilter` carries filters to suppliers.
//! - `history` is what a supplier keeps, and `transfer` takes it to a late joiner.
//! - `persistence` keeps a supplier's events until recorders have synced them.
//! - `groups` and `sharing` split a stream among the members of a group. `append` writes for both.
//! - `calls` awaits replies, and `catalog` lists the domain for directories.
//! - `survey` gathers the counters of all nodes for them.
//! - `relaying` tells a relay of the consumers that it serves.

mod admission;
mod agenda;
mod append;
mod audience;
mod calls;
mod catalog;
mod demand;
mod discovery;
mod door;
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
mod transfer;
mod wanted;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::Waker;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::{self, Chunk};
use fanfare_multicast::seal::{Opener, Vault};
use fanfare_multicast::{Network, NodeId, Now, StreamId};

pub(crate) use self::agenda::Agenda;
use self::agenda::Task;
pub(crate) use self::append::Outgoing;
pub(crate) use self::calls::{CallId, Calls};
pub(crate) use self::catalog::Side;
use self::demand::Subscriber;
pub(crate) use self::demand::Subscription;
use self::discovery::Discovery;
pub(crate) use self::discovery::PATIENCE;
use self::door::Door;
pub(crate) use self::history::Keep;
use self::inlet::Inlets;
use self::message::Message;
pub(crate) use self::outlet::{Outlet, Signals, State, Wanted};
use self::peers::Peers;
pub(crate) use self::supply::Supply;
#[cfg(feature = "metrics")]
pub(crate) use self::survey::{Place, Reports};
use crate::config::Settings;
use crate::ids::Seat;
use crate::inbox::Effects;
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
    agenda: Arc<Agenda>,
    door: Door,
    waiting: admission::Waiting,
    discovery: Discovery,
    seeding: seeds::Seeding,
    echoes: health::Echoes,
    peers: Peers,
    outlets: BTreeMap<StreamId, Arc<Outlet>>,
    inlets: Inlets,
    subscribers: BTreeMap<Seat, Subscriber>,
    next_seat: Seat,
    /// The streams that have groups, and this node's members that are leaving theirs.
    shared: std::collections::BTreeSet<StreamId>,
    leavers: Vec<Seat>,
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
    pub fn new(settings: Arc<Settings>, host: Host, agenda: Arc<Agenda>, now: Now) -> Self {
        let mut random = fastrand::Rng::with_seed(host.seed);
        let id = NodeId(random.u64(1..));
        let mut engine = Self {
            id,
            door: Door::default(),
            waiting: Vec::new(),
            discovery: Discovery::new(now.time, &agenda),
            seeding: Default::default(),
            echoes: Default::default(),
            peers: Peers::new(random.u64(1..1 << 62)),
            outlets: BTreeMap::new(),
            inlets: Inlets::default(),
            subscribers: BTreeMap::new(),
            next_seat: Seat(1),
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
            agenda,
        };
        // A node is its own peer, so that its consumers and suppliers meet as any others do.
        engine.meet(id, host.address, now.time);
        engine
    }

    /// Makes the node read only what is sealed with the keys of `vault`.
    pub fn lock_with(&mut self, vault: Arc<Vault>) {
        // Beside the peers, there is room for as many that have not answered yet.
        self.door = Door::new(Some(Opener::new(vault, self.host.address, 2 * crate::limits::NODES)));
    }

    fn handle_message(&mut self, from: NodeId, message: Message, cx: &Context<'_, impl Network>) {
        match message {
            Message::Interest(interest) => self.handle_interest(from, interest, cx),
            Message::Refilter(seat, filter, widens) => self.handle_refilter(from, seat, &filter, widens),
            Message::Switch(stream, seat, at) => self.handle_switch(from, stream, seat, at),
            Message::Synced => self.handle_synced(from, cx),
            Message::Withdraw(seat) => self.handle_withdraw(from, seat, cx),
            Message::Finished(stream, incomplete) => {
                self.handle_finished(from, stream, Some(&incomplete), cx)
            }
            Message::Attached(stream, seats) => self.handle_attached(from, stream, &seats, cx),
            Message::Refuse(stream) => self.handle_finished(from, stream, None, cx),
            Message::Stalled(stream, seat) => self.handle_complaint(from, stream, seat, None),
            Message::Mismatch(stream, seat, detail) => {
                self.handle_complaint(from, stream, seat, Some(detail))
            }
            Message::Denied(stream, denial) => self.handle_denied(from, stream, denial, cx),
            Message::Invite(stream) => self.handle_invite(from, stream, cx),
            Message::WantHistory(stream, seat, start) => {
                self.handle_want_history(from, (stream, seat, start), cx)
            }
            Message::History(stream, seat, id, count) => {
                self.handle_history(from, (stream, seat), id, count, cx)
            }
            Message::HistoryDone(id) => self.handle_history_done(from, id, cx),
            Message::Release(stream, seat, epoch, heir) => {
                self.update_share(from, stream, seat, cx.now, |share| share.release = Some((epoch, heir)))
            }
            Message::Dismissed(stream, seat, until) => {
                self.update_share(from, stream, seat, cx.now, |share| share.until = Some(until))
            }
            Message::Handled(stream, seat, handled) => {
                self.handle_handled(ConsumerId { node: from, seat }, stream, handled, cx)
            }
            Message::Leave(seat) => self.handle_leave(from, seat, cx),
            Message::Unhandled(report) => self.handle_unhandled(report),
            Message::Reply(call, seat, answer) => self.calls.answer(
                call,
                ConsumerId { node: from, seat },
                answer,
                &mut self.output.effects.wakers,
            ),
            Message::Receipt(stream, seat, log, word) => {
                self.handle_receipt(ConsumerId { node: from, seat }, stream, log, word, cx)
            }
            Message::Watch(watch) => self.handle_watch(from, watch),
            Message::Listing(watch, done) => self.handle_listing(from, watch, done),
            Message::Listed(listed) => self.handle_listed(from, listed),
            Message::Unlisted(stream) => self.handle_unlisted(from, stream),
            Message::Survey(place) => self.handle_survey(from, place, cx.now.time),
            Message::Report(page) => self.handle_report(from, *page),
            Message::Ask(sum) => self.handle_ask(from, sum, cx.now.time),
            Message::Roster(settled, nodes) => self.handle_roster(from, settled, &nodes, cx),
            Message::Known(seat) => self.handle_known(from, seat),
            Message::Offer(offer) => self.handle_offer(from, offer, cx.now),
            Message::Describe(stream, layout) => self.handle_describe(from, stream, &[layout]),
            Message::End(stream, end) => self.handle_end(from, stream, end, cx.now),
            Message::Abandon(stream) => self.handle_abandon(from, stream, cx.now),
        }
    }

    /// Delivers what arrived and sends what is owed. With `timers` it also runs what the agenda has due.
    pub fn poll(&mut self, cx: &Context<'_, impl Network>, timers: bool) {
        self.deliver(cx.now);
        while timers && let Some((at, task)) = self.agenda.pop_due(cx.now.time) {
            match task {
                Task::Discovery => self.run_discovery(at, cx),
                Task::Consumer(seat) => self.run_alarm(seat, at, cx.now.time),
                Task::Lease(seat) => self.run_lease(seat, at, cx.now),
                Task::Transfer(id) => self.run_transfer(id, at, cx),
                Task::Calls => {
                    self.calls.run_alarms(at, cx.now.time, &self.agenda, &mut self.output.effects.wakers)
                }
                Task::Survey => self.run_survey(at, cx.now.time),
                Task::Peer(node) => self.peers.fire(node, at),
                Task::Inlet(stream) => self.inlets.fire(stream, at),
                Task::Outlet(stream) => self.run_outlet(stream, at, cx),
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
        crate::sync::enlist(&mut self.watchers, waker);
    }

    /// Sends a consumer's reply to the node of its caller.
    pub fn reply(&mut self, node: NodeId, call: CallId, seat: Seat, answer: calls::Answer) {
        self.peers.send(node, &Message::Reply(call, seat, answer));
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
        let is_steady = |outlet: &Arc<Outlet>| outlet.lock().groups.iter().all(|group| !group.is_waiting());
        self.transfers.is_empty()
            && self.leavers.is_empty()
            && self.outlets.values().all(is_steady)
            && self.inlets.streams.values().all(|inlet| !inlet.taps.is_holding())
            && self.subscribers.values().all(|subscriber| subscriber.inbox.parked() == 0)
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
