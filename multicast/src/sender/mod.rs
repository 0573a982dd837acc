//! The sending end of a reliable stream.
//!
//! An [`Appender`] writes records into the log without a lock. The [`Sender`] cuts them into packets, sends
//! as many as its *receivers* have room for, repairs what they miss, and tells the appender when to stop. A
//! receiver is a node, however many consumers it has.
//!
//! This file has the sender's entry points. Four files hold the steps that those are made of:
//!
//! | File | Step |
//! |---|---|
//! | `flow` | Adds and removes receivers, and works out how far they let the stream run. |
//! | `transmit` | Cuts and sends new packets. |
//! | `repair` | Answers requests for repair. |
//! | `routing` | Encodes frames, and sends them to the multicast group or to each receiver. |
//!
//! The other files are the parts that the sender owns. None of them knows the sender.
//!
//! | File | Part |
//! |---|---|
//! | `config` | The stream's settings. |
//! | `block`, `log` | The memory that records are written to, and the packets that are cut from it. |
//! | `appender`, `limits`, `barrier` | The supplying thread's half, and the atomics and the barrier that the two halves share. |
//! | `batching` | When the appender must report its records. |
//! | `remote_receiver` | One receiver, with its `repair_budget` and its `copy_state`. |
//! | `pacer`, `repair_queue` | The rate limit, and the repairs that wait for it. |
//! | `heartbeat_timer`, `solicitations` | When to send a heartbeat, and how long statuses take to come. |
//!
//! Two things are shared among streams.
//!
//! | File | Shared by |
//! |---|---|
//! | `path`, `congestion` | All streams to one receiver: the window, and the line of streams that wait for it. |
//! | `burst` | All streams of one thread: whether a record leaves at once, or with those that follow. |

mod appender;
mod barrier;
mod batching;
mod block;
mod burst;
mod config;
mod congestion;
mod copy_state;
mod flow;
mod heartbeat_timer;
mod limits;
mod log;
mod pacer;
mod path;
mod remote_receiver;
mod repair;
mod repair_budget;
mod repair_queue;
mod routing;
mod solicitations;
mod transmit;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use std::time::Duration;

pub use appender::Appender;
pub use batching::{Batch, BurstId};
pub use burst::{Appended, Burst, Senders};
pub use config::Config;
pub use flow::Joiner;
pub use path::{Path, WaitingCount};

use self::batching::Batching;
use self::heartbeat_timer::{Backoff, HeartbeatTimer, Spacing};
use self::limits::AppendLimits;
use self::log::Log;
use self::pacer::Pacer;
use self::remote_receiver::RemoteReceiver;
use self::solicitations::Solicitations;
use self::transmit::SOLICITS_PER_STALL_TIMEOUT;
pub use crate::ids::Start;
use crate::ids::{NodeId, PacketNumber, Position, Sequence};
use crate::network::Network;
use crate::time::{Now, Time};
use crate::wire::{Naks, Status};

/// After recent loss, heartbeats stay frequent for a receiver that owes progress, until it has owed it this
/// long.
const PRESSING_TIMEOUT: Duration = Duration::from_secs(1);
/// A stream that has been idle for this long gives back its spare memory.
const TRIM_DELAY: Duration = Duration::from_secs(1);

/// What a sender has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Packets sent for the first time.
    pub packets: u64,
    /// The bytes of all packets with their headers, repairs included.
    pub bytes: u64,
    /// Packets sent again.
    pub repairs: u64,
    /// Statuses that asked for repairs.
    pub naks: u64,
    /// Heartbeats sent.
    pub heartbeats: u64,
}

/// What a stream has made of its turn on a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resumed {
    /// It has sent, or has no need of the path for now.
    Served,
    /// It has sent nothing, and waits for room on another of its paths.
    InAnotherLine,
}

/// The records that were appended since the last flush.
#[derive(Debug, Clone, Copy)]
struct Unflushed {
    records: u64,
    bytes: u64,
}

/// A stream's turn on one path, in which it may send ahead of the streams that wait.
#[derive(Debug, Clone, Copy)]
struct OwnTurn {
    /// The receiver that the path leads to.
    node: NodeId,
    /// The first packet that is not part of the turn.
    end: PacketNumber,
}

/// A sign of trouble with a receiver, which only its node as a whole can explain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alarm {
    /// It owes an answer, and reports on no stream. Its process may have died.
    Silent,
    /// It keeps asking for a packet, and no repair reaches it. The packet may be too large for the path.
    Stuck,
}

/// The state of one stream at its source.
#[derive(Debug)]
pub struct Sender {
    config: Config,
    limits: Arc<AppendLimits>,
    log: Log,
    batching: Batching,
    /// The values are boxed because a `BTreeMap` allocates room for eleven at once, which most streams never
    /// use.
    receivers: BTreeMap<NodeId, Box<RemoteReceiver>>,
    /// Until the node has settled, receivers may turn up that are owed the stream from its start.
    is_settled: bool,
    /// Whether [`finish`](Self::finish) has begun, so that no more records are accepted.
    is_finishing: bool,
    /// The sequence after the last record. `finish` fixes it only after it has stopped the appender.
    end: Option<Sequence>,
    /// The revision that new packets carry.
    revision: u16,
    /// The bytes before this position leave even if they do not fill a burst.
    flush_to: Position,
    /// The first packet that has not been sent.
    sent: PacketNumber,
    /// The first record that is not complete in the packets before `sent`.
    sent_sequence: Sequence,
    /// Present during [`resume`](Self::resume).
    turn: Option<OwnTurn>,
    /// Whether the appender has found the stream full, and it has had no room since.
    is_appender_blocked: bool,
    solicitations: Solicitations,
    /// Present if the stream has a rate.
    pacer: Option<Pacer>,
    /// No new packet is sent before this time, because the host's buffer was full or the first receivers are
    /// joining. It is [`Time::ZERO`] if there is no pause.
    paused_until: Time,
    heartbeat_timer: HeartbeatTimer,
    /// When to give back spare memory. It is set only while the heartbeat timer is stopped.
    trim_at: Time,
    /// The receivers that were left behind, until the caller takes them.
    left_behind: Vec<NodeId>,
    /// The alarms that the caller has not taken yet.
    alarms: Vec<(NodeId, Alarm)>,
    /// When a receiver that was not left behind last acknowledged a packet.
    last_progress: Time,
    counters: Counters,
}

impl Sender {
    /// Both halves of a new stream. `is_settled` says whether the node has found its peers already.
    pub fn new(config: Config, is_settled: bool) -> (Self, Appender) {
        let limits = Arc::new(AppendLimits::default());
        let (log, writer) = Log::new(config.reserved_bytes);
        let sender = Self {
            limits: Arc::clone(&limits),
            log,
            batching: Batching::new(config.batch),
            receivers: BTreeMap::new(),
            is_settled,
            is_finishing: false,
            end: None,
            revision: 0,
            flush_to: Position::FIRST,
            sent: PacketNumber::FIRST,
            sent_sequence: Sequence::FIRST,
            turn: None,
            is_appender_blocked: false,
            solicitations: Solicitations::new(),
            pacer: config.rate.map(|rate| Pacer::new(rate, config.datagram)),
            paused_until: Time::ZERO,
            heartbeat_timer: HeartbeatTimer::new(),
            trim_at: Time::NEVER,
            left_behind: Vec::new(),
            alarms: Vec::new(),
            last_progress: Time::ZERO,
            counters: Counters::default(),
            config,
        };
        let appender = Appender::new(writer, limits);
        sender.update_append_limits();
        (sender, appender)
    }

    /// Gives `appender` room for a record of `len` bytes.
    pub fn reserve(&mut self, appender: &mut Appender, len: usize) {
        if appender.room().len() < len {
            self.log.add_block(appender.writer_mut(), len);
        }
    }

    /// Sends what is due, after [`Appender::commit`] has asked for this call. A thread that has a [`Burst`]
    /// calls that instead.
    pub fn appended(&mut self, now: Now, network: &impl Network) {
        if self.batching.on_append(now.time, self.next_sequence()) {
            self.mark_flushed();
        }
        self.transmit(now, network);
    }

    /// Sends everything that was appended, as far as the receivers have room.
    pub fn flush(&mut self, now: Now, network: &impl Network) {
        self.batching.stop();
        self.mark_flushed();
        self.transmit(now, network);
        self.ensure_heartbeats(now.time);
    }

    /// Sends what it can and asks the receivers for room, after the appender has found the stream full.
    pub fn blocked(&mut self, now: Now, network: &impl Network) {
        // In these cases the stream may be full before a burst or a batch is, so waiting for one is in vain.
        if self.pacer.is_some() || self.is_out_of_credit() || self.crowd() > 1 {
            self.mark_flushed();
        }
        self.is_appender_blocked = true;
        self.transmit(now, network);
        self.ensure_heartbeats(now.time);
        self.heartbeat_timer.hurry(now.time);
    }

    /// Gives the stream its turn on the path to `node`, after [`Path::next_turn`] has named it. If other
    /// streams are waiting, the turn lasts for one burst.
    pub fn resume(&mut self, node: NodeId, now: Now, network: &impl Network) -> Resumed {
        let Some(receiver) = self.receivers.get_mut(&node) else { return Resumed::Served };
        receiver.note_turn();
        // What was appended during the wait goes too, since fuller packets cost less.
        if !self.has_explicit_batches() {
            self.flush_to = self.log.end();
        }
        let sent_before = self.sent;
        self.turn = Some(OwnTurn { node, end: self.sent + self.config.burst_packets() as u64 });
        self.transmit(now, network);
        self.turn = None;
        self.ensure_heartbeats(now.time);
        let is_in_line = self.receivers.values().any(|receiver| receiver.is_in_line());
        if self.sent == sent_before && is_in_line { Resumed::InAnotherLine } else { Resumed::Served }
    }

    /// Sends to another multicast group from now on. Returns the first packet that goes there.
    pub fn move_to(&mut self, multicast_group: SocketAddr) -> PacketNumber {
        self.config.group = Some(multicast_group);
        self.sent
    }

    /// Like [`finish`](Self::finish), while another thread may be in the middle of an append. That thread's record is
    /// either part of the stream, or its commit asks for a call, in which the thread learns that it is not.
    pub fn interrupt(&mut self, now: Now, network: &impl Network) {
        self.limits.interrupt();
        self.finish(now, network);
    }

    /// Accepts no more records, and asks the receivers to acknowledge the others. The appender must be at rest.
    pub fn finish(&mut self, now: Now, network: &impl Network) {
        self.is_finishing = true;
        self.update_append_limits();
        self.restart_heartbeats(now.time);
        self.flush(now, network);
        self.end = Some(self.log.close());
        self.flush(now, network);
    }

    /// Takes in a receiver's status, and sends what the status asks for or makes room for.
    pub fn handle_status(&mut self, status: &Status, naks: Naks<'_>, now: Now, network: &impl Network) {
        let Some(receiver) = self.receivers.get_mut(&status.node) else { return };
        let is_first_status = !receiver.has_reported();
        let acked_before = receiver.acked();
        receiver.handle_status(status, self.sent, &self.log, now.time);
        if receiver.acked() > acked_before && !receiver.is_behind() {
            self.last_progress = now.time;
        }
        let is_stuck = status.acked == receiver.acked() && receiver.is_stuck(now.time);

        if is_first_status {
            if self.receivers.values().all(|receiver| receiver.has_reported()) {
                self.paused_until = Time::ZERO;
            }
            // The receiver has just joined the multicast group, and may have missed both packets and
            // heartbeats.
            self.restart_heartbeats(now.time);
        }
        let reports_loss = !naks.is_empty();
        if self.solicitations.is_timing() {
            let heard_by_all = self.waited_receivers().map(RemoteReceiver::heard).fold(self.sent, Ord::min);
            self.solicitations.note_heard(heard_by_all, reports_loss, now.time);
        }
        if reports_loss {
            self.heartbeat_timer.note_loss(now.time);
            self.counters.naks += 1;
            self.repair(status, naks.ranges(status.acked), now.time, network);
        } else if is_stuck {
            // A receiver repeats its requests ever less often, which under heavy loss would look like a
            // stall. So any status of a stuck receiver counts as a request for the first packet that it
            // lacks.
            self.repair(status, std::iter::once(status.acked..status.acked + 1), now.time, network);
        }
        self.transmit(now, network);
        self.ensure_heartbeats(now.time);
    }

    /// Does what is due. Call it at the [`deadline`](Self::deadline).
    pub fn poll(&mut self, now: Now, network: &impl Network) {
        if now.time >= self.batching.deadline() {
            self.mark_flushed();
            // A record that is committed just as the batch ends goes unreported, because the appender uses no
            // fence. This timer makes a later poll find the record.
            self.heartbeat_timer.restart(Spacing::NONE, now.time);
        } else if self.has_unreported() && self.batching.on_append(now.time, self.next_sequence()) {
            self.mark_flushed();
        }
        if now.time >= self.heartbeat_timer.due_at() {
            self.leave_stalled_behind(now.time);
        }
        self.transmit(now, network);
        // New packets restart the timer, so a heartbeat that was due above may not be due any more.
        if now.time >= self.heartbeat_timer.due_at() {
            self.on_heartbeat_timer(now.time, network);
        }
        if now.time >= self.trim_at {
            self.trim_at = Time::NEVER;
            self.log.trim();
        }
    }

    /// When [`poll`](Self::poll) is due.
    pub fn deadline(&self) -> Time {
        let pause_ends_at = if self.paused_until == Time::ZERO { Time::NEVER } else { self.paused_until };
        let pacer_resumes_at = self.pacer.as_ref().map_or(Time::NEVER, Pacer::resume_at);
        let timers = self.batching.deadline().min(self.heartbeat_timer.due_at()).min(self.trim_at);
        timers.min(pause_ends_at).min(pacer_resumes_at)
    }

    /// The whole records that the sender still holds, each with its sequence.
    pub fn held_records(&self) -> impl Iterator<Item = (Sequence, &[u8])> {
        self.log.records()
    }

    /// The sequence that the next record will have.
    pub fn next_sequence(&self) -> Sequence {
        self.end.unwrap_or_else(|| self.limits.next_sequence())
    }

    /// Whether the appender may add a record.
    pub fn is_open(&self) -> bool {
        !self.limits.full.is_reached(self.next_sequence(), self.log.end())
    }

    /// Marks the packets that are cut from now on as only for receivers that know this revision of the
    /// stream's description.
    pub fn set_revision(&mut self, revision: u16) {
        self.revision = revision;
    }

    /// Takes one of the alarms that have been raised. An alarm is raised again for as long as its cause lasts.
    #[inline]
    pub fn take_alarm(&mut self) -> Option<(NodeId, Alarm)> {
        self.alarms.pop()
    }

    /// When a receiver that was not left behind last acknowledged a packet, or was seen to work through a long queue in
    /// which this stream may be waiting.
    pub fn last_progress(&self) -> Time {
        let waited = self.receivers.values().filter(|receiver| !receiver.is_behind());
        waited.map(|receiver| receiver.last_late_progress()).fold(self.last_progress, Ord::max)
    }

    /// Notes that `node` has answered for this stream after a long wait, so other streams' answers may yet come.
    pub fn note_late_progress(&self, node: NodeId, now: Time) {
        if let Some(receiver) = self.receivers.get(&node) {
            receiver.note_late_progress(now);
        }
    }

    /// Cuts later packets for datagrams of this size, which is a multiple of 8.
    pub fn set_datagram(&mut self, datagram: usize) {
        self.config.datagram = datagram;
        self.update_append_limits();
    }

    /// Takes one of the receivers that were left behind and have not been taken yet.
    pub fn take_left_behind(&mut self) -> Option<NodeId> {
        self.left_behind.pop()
    }

    /// What the sender has done so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Makes everything that was appended due to leave with the next transmit.
    fn mark_flushed(&mut self) {
        self.batching.on_flush(self.next_sequence());
        self.flush_to = self.log.end();
    }

    /// Whether there are records that nothing would flush, since the appender has not reported them.
    fn has_unreported(&self) -> bool {
        self.batching.is_idle() && self.log.end() > self.flush_to
    }

    #[inline]
    fn heartbeat_spacing(&self, now: Time) -> Spacing {
        if self.is_appender_blocked {
            return Spacing::NONE;
        }
        // A close waits for the answer to a heartbeat, so it does not keep quiet.
        let quiet_until = self.receivers.values().map(|receiver| receiver.crowd().quiet_until).max();
        let quiet = match quiet_until {
            Some(until) if !self.is_finishing => until.since(now),
            _ => Duration::ZERO,
        };
        Spacing::among(self.crowd(), quiet, || self.config.stall / SOLICITS_PER_STALL_TIMEOUT)
    }

    fn restart_heartbeats(&mut self, now: Time) {
        self.heartbeat_timer.restart(self.heartbeat_spacing(now), now);
        self.trim_at = Time::NEVER;
    }

    fn restart_heartbeats_after_packets(&mut self, now: Time) {
        let may_stretch = !self.is_finishing;
        self.heartbeat_timer.restart_after_packets(may_stretch, self.heartbeat_spacing(now), now);
        self.trim_at = Time::NEVER;
    }

    /// Starts the heartbeats if they are stopped although the sender expects a status.
    fn ensure_heartbeats(&mut self, now: Time) {
        if !self.heartbeat_timer.is_running() && (self.needs_status() || self.is_unacknowledged()) {
            self.restart_heartbeats(now);
        }
    }

    /// Sends a heartbeat and sets the timer for the next, or stops the timer if nothing is outstanding.
    fn on_heartbeat_timer(&mut self, now: Time, network: &impl Network) {
        let needs_status = self.needs_status();
        if !needs_status && !self.is_unacknowledged() {
            self.stop_stall_clocks();
            self.heartbeat_timer.stop();
            self.trim_at = if self.log.can_trim() { now + TRIM_DELAY } else { Time::NEVER };
            return;
        }
        // The last packet has asked for a status, and the answer may still be on its way.
        if let Some(answer_due_at) = self.solicitations.answer_due_at(self.sent)
            && now < answer_due_at
        {
            self.heartbeat_timer.postpone(answer_due_at);
            return;
        }

        let spacing = self.heartbeat_spacing(now);
        let solicit = needs_status
            || self.is_finishing
            || self.heartbeat_timer.has_backed_off()
            || spacing.is_worth_soliciting();
        if solicit {
            self.start_stall_clocks(now);
        }
        self.send_heartbeat(solicit, now, network);

        let owes_progress = |receiver: &RemoteReceiver| {
            receiver.acked() < self.sent && now < receiver.owing_since() + PRESSING_TIMEOUT
        };
        let is_pressing =
            self.heartbeat_timer.is_loss_recent(now) && self.waited_receivers().any(owes_progress);
        let backoff = if is_pressing { Backoff::Pressing } else { Backoff::Full };
        let min_interval = if solicit { self.solicitations.answer_timeout() } else { Duration::ZERO };
        self.heartbeat_timer.back_off(backoff, min_interval, spacing, now);
    }
}

/// What a [`Burst`] does with its members.
impl Sender {
    fn has_explicit_batches(&self) -> bool {
        self.config.batch.is_some()
    }

    fn is_gathering_in(&self, burst: BurstId) -> bool {
        self.batching.is_gathering_in(burst)
    }

    fn unflushed(&self) -> Unflushed {
        let records = self.next_sequence().since(self.batching.unflushed());
        Unflushed { records, bytes: self.log.end().since(self.flush_to.max(self.log.uncut())) }
    }

    /// Lets the appender go on without reporting, until `quota` bytes are waiting.
    fn gather(&mut self, burst: BurstId, quota: u64) {
        self.batching.gather(burst, quota);
        // A stream may go from one thread's burst to another's without a transmit in between.
        self.release_packets();
        self.update_append_limits();
    }

    /// Sends the records that fill whole bursts, and has the appender report when it has filled another.
    fn send_full_bursts(&mut self, burst: BurstId, now: Now, network: &impl Network) {
        self.batching.gather(burst, u64::MAX);
        self.batching.on_flush(self.next_sequence());
        self.transmit(now, network);
    }

    /// Sends all records, and goes on gathering.
    fn send_gathered(&mut self, burst: BurstId, quota: u64, now: Now, network: &impl Network) {
        self.batching.gather(burst, quota);
        self.mark_flushed();
        self.transmit(now, network);
        self.ensure_heartbeats(now.time);
    }

    fn send_unreported(&mut self, now: Now, network: &impl Network) {
        if self.has_unreported() {
            self.flush(now, network);
        }
    }
}
