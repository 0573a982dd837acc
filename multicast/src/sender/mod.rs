//! The sending end of a reliable stream.
//!
//! An [`Appender`] writes records into the log without a lock. The [`Sender`] cuts them into
//! packets, sends as many as its members have room for, repairs, and tells the appender when to stop.

mod answers;
mod appender;
mod batching;
mod block;
mod budget;
mod congestion;
mod copies;
mod flow;
mod log;
mod member;
mod pacer;
mod repair;
mod transmit;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Duration;

pub use appender::Appender;
pub use batching::Batch;
pub use flow::{Joiner, Start};

use self::answers::Answers;
use self::appender::Gate;
use self::batching::Batching;
use self::log::Log;
use self::member::Member;
use self::pacer::Pacer;
use crate::seal::KeyScope;
use crate::wire::{Naks, Status};
use crate::{Domain, Network, NodeId, Now, PacketNumber, Position, Sequence, StreamId, Time};

/// A heartbeat follows the last packet this closely, so that a lost tail is soon noticed.
const FIRST_HEARTBEAT: Duration = Duration::from_micros(250);
/// While packets keep coming and none is lost, each next one does the first heartbeat's job. Its
/// timer would only disturb the sender, so it stretches to this, until a repair is asked for.
const BUSY_HEARTBEAT: Duration = Duration::from_millis(4);
const LOSS_IS_RECENT_FOR: Duration = Duration::from_secs(1);
/// Heartbeats back off to this, and stop when nothing is outstanding.
const LAST_HEARTBEAT: Duration = Duration::from_millis(100);
/// They back off only to this while a member owes progress after recent loss, for the first part of
/// its silence. With fewer tries, heavy loss would look like a stall.
const LOSSY_HEARTBEAT: Duration = Duration::from_millis(4);
const PRESS_FOR: Duration = Duration::from_secs(1);
/// Earlier heartbeats ask for no status unless the sender is waiting, so that a trickle of events
/// does not draw a status from every member for each.
const SOLICIT_AFTER: Duration = Duration::from_millis(2);
/// A stream that has been idle for this long gives back its spare memory.
const TRIM_AFTER: Duration = Duration::from_secs(1);

/// The fixed facts of a stream.
#[derive(Debug, Clone)]
pub struct Config {
    /// Its domain.
    pub domain: Domain,
    /// The keys that protect its frames.
    pub scope: KeyScope,
    /// Its identity.
    pub stream: StreamId,
    /// The address at which a packet reaches every member. Without one, each member is sent a copy.
    pub group: Option<SocketAddr>,
    /// The largest datagram, a multiple of 8.
    pub datagram: usize,
    /// How many bytes the network adds to each, to seal it.
    pub overhead: usize,
    /// The most bytes kept for repair. One record may go beyond it.
    pub repair_bytes: usize,
    /// How many of them are allocated at once and kept.
    pub reserved_bytes: usize,
    /// How long a member may make no progress before it is left behind.
    pub stall: Duration,
    /// The most bytes of data datagrams in a second, if there is a limit.
    pub rate: Option<u64>,
    /// Explicit batching, if any.
    pub batch: Option<Batch>,
}

impl Config {
    /// The destination of one of the stream's frames that is sent to `address`.
    #[inline]
    fn destination(&self, address: SocketAddr) -> crate::Destination {
        crate::Destination { address, scope: self.scope }
    }
}

/// What a sender has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Packets sent for the first time.
    pub packets: u64,
    /// The bytes of all data datagrams, repairs included.
    pub bytes: u64,
    /// Packets sent again.
    pub repairs: u64,
    /// Statuses that asked for repairs.
    pub naks: u64,
    /// Heartbeats sent.
    pub heartbeats: u64,
}

/// The state of one stream at its source.
#[derive(Debug)]
pub struct Sender {
    config: Config,
    gate: Arc<Gate>,
    log: Log,
    batching: Batching,
    /// Boxed, because a map takes room for eleven at once.
    members: BTreeMap<NodeId, Box<Member>>,
    /// Until the node has settled, members may turn up that are owed the stream from its start.
    settled: bool,
    finishing: bool,
    /// The sequence after the last record, once it has finished.
    end: Option<Sequence>,
    revision: u32,
    /// Bytes before this leave even if they do not fill a burst.
    flush_to: Position,
    /// The first packet that has not been sent, and the first record that is not complete before it.
    sent: PacketNumber,
    sent_sequence: Sequence,
    answers: Answers,
    pacer: Option<Pacer>,
    /// Nothing is sent before this: the host's buffer was full, or the first members are joining.
    paused_until: Time,
    heartbeat_at: Time,
    heartbeat_after: Duration,
    /// How long after a packet the first heartbeat comes, and until when that must not stretch.
    tail: (Duration, Time),
    trim_at: Time,
    left_behind: Vec<NodeId>,
    counters: Counters,
}

impl Sender {
    /// Both halves of a new stream.
    pub fn new(config: Config, settled: bool) -> (Self, Appender) {
        let gate = Arc::new(Gate::default());
        let (log, writer) = Log::new(config.reserved_bytes);
        let sender = Self {
            gate: Arc::clone(&gate),
            log,
            batching: Batching::new(config.batch),
            members: BTreeMap::new(),
            settled,
            finishing: false,
            end: None,
            revision: 0,
            flush_to: Position::FIRST,
            sent: PacketNumber::FIRST,
            sent_sequence: Sequence::FIRST,
            answers: Answers::default(),
            pacer: config.rate.map(|rate| Pacer::new(rate, config.datagram)),
            paused_until: Time::ZERO,
            heartbeat_at: Time::NEVER,
            heartbeat_after: FIRST_HEARTBEAT,
            tail: (FIRST_HEARTBEAT, Time::ZERO),
            trim_at: Time::NEVER,
            left_behind: Vec::new(),
            counters: Counters::default(),
            config,
        };
        let appender = Appender::new(writer, gate);
        sender.update_gate();
        (sender, appender)
    }

    /// Gives `appender` room for a record of `len` bytes.
    pub fn reserve(&mut self, appender: &mut Appender, len: usize) {
        if appender.room().len() < len {
            self.log.extend(&mut appender.writer, len);
        }
    }

    /// Sends what is due after [`Appender::commit`] asked for this call.
    pub fn appended(&mut self, now: Now, network: &impl Network) {
        if self.batching.appended(now.time, self.next_sequence()) {
            self.mark_flushed();
        }
        self.transmit(now, network);
    }

    /// Tells batching how long [`appended`](Self::appended) took.
    pub fn took(&mut self, started: Time, ended: Time) {
        self.batching.sent(started, ended);
    }

    /// Sends everything that was appended, as far as the members have room.
    pub fn flush(&mut self, now: Now, network: &impl Network) {
        self.batching.end_burst();
        self.mark_flushed();
        self.transmit(now, network);
        self.keep_beating(now.time);
    }

    /// The appender found the stream full. Sends what it can, and asks the members for room.
    pub fn blocked(&mut self, now: Now, network: &impl Network) {
        // A paced stream may be full before a burst or a batch is.
        if self.pacer.is_some() || self.is_out_of_credit() {
            self.mark_flushed();
        }
        self.transmit(now, network);
        self.keep_beating(now.time);
    }

    /// Accepts no more records, and presses for acknowledgement of the others.
    pub fn finish(&mut self, now: Now, network: &impl Network) {
        self.finishing = true;
        self.update_gate();
        self.restart_heartbeats(now.time);
        self.flush(now, network);
        // Another thread may be appending. The gate has it report every commit by now, so it finds out
        // on which side of the end its record fell.
        fence(SeqCst);
        self.end = Some(self.log.seal());
        self.flush(now, network);
    }

    /// Takes in a member's status, and sends what it asks for or makes room for.
    pub fn handle_status(&mut self, status: &Status, naks: Naks<'_>, now: Now, network: &impl Network) {
        let Some(member) = self.members.get_mut(&status.node) else { return };
        let first = member.serial.is_none();
        if member.serial.is_none_or(|serial| status.serial > serial) {
            member.update(status, self.sent, now.time);
            member.credit =
                (status.credit.sequence, self.log.position_of(member.acked) + status.credit.bytes);
        }
        // A member asks ever less often, but under heavy loss each of its statuses is needed as a request.
        let is_stuck = status.acked == member.acked && member.is_stuck(now.time);
        if first {
            if self.members.values().all(|member| member.serial.is_some()) {
                self.paused_until = Time::ZERO;
            }
            // It has only now joined the group, and may have missed both packets and heartbeats.
            self.restart_heartbeats(now.time);
        }
        if self.answers.is_timing() {
            let heard = self.waited().map(|member| member.heard).fold(self.sent, Ord::min);
            self.answers.heard(heard, naks.is_empty(), now.time);
        }
        if !naks.is_empty() {
            self.tail = (FIRST_HEARTBEAT, now.time + LOSS_IS_RECENT_FOR);
            self.counters.naks += 1;
            self.repair(status, naks.ranges(status.acked), now.time, network);
        } else if is_stuck {
            self.repair(status, std::iter::once(status.acked..status.acked + 1), now.time, network);
        }
        self.transmit(now, network);
        self.keep_beating(now.time);
    }

    /// Does what is due.
    pub fn poll(&mut self, now: Now, network: &impl Network) {
        let next = self.next_sequence();
        if self.batching.look(now.time, next) {
            self.mark_flushed();
            self.restart_heartbeats(now.time);
        } else if self.batching.report_at().is_none()
            && self.log.end() > self.flush_to
            && self.batching.appended(now.time, next)
        {
            // A record that was committed just as a burst or batch ended goes unreported, because
            // the appender uses no fence. The heartbeat timer that was started then finds it here.
            self.mark_flushed();
        }
        if now.time >= self.heartbeat_at {
            self.find_stalled(now.time);
        }
        self.transmit(now, network);
        if now.time >= self.heartbeat_at {
            self.beat(now.time, network);
        }
        if now.time >= self.trim_at {
            self.trim_at = Time::NEVER;
            self.log.trim();
        }
    }

    /// When [`poll`](Self::poll) is due.
    pub fn deadline(&self) -> Time {
        let resume = if self.paused_until == Time::ZERO { Time::NEVER } else { self.paused_until };
        let resume = self.pacer.as_ref().map_or(resume, |pacer| pacer.resume_at.min(resume));
        self.batching.deadline().min(self.heartbeat_at).min(self.trim_at).min(resume)
    }

    /// The sequence that the next record will have.
    pub fn next_sequence(&self) -> Sequence {
        self.end.unwrap_or_else(|| Sequence(self.gate.next.load(Relaxed)))
    }

    /// Whether the appender may add a record.
    pub fn is_open(&self) -> bool {
        !self.gate.full.is_reached(self.next_sequence(), self.log.end())
    }

    /// Whether records are waiting for the appender's burst to end.
    pub fn is_bursting(&self) -> bool {
        self.batching.is_bursting()
    }

    /// Packets that are cut from now on are only for receivers that know this revision.
    pub fn set_revision(&mut self, revision: u32) {
        self.revision = revision;
    }

    /// A member that was left behind since the last call.
    pub fn take_left_behind(&mut self) -> Option<NodeId> {
        self.left_behind.pop()
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    fn mark_flushed(&mut self) {
        self.batching.flushed(self.next_sequence());
        self.flush_to = self.log.end();
    }

    fn restart_heartbeats(&mut self, now: Time) {
        self.heartbeat_after = FIRST_HEARTBEAT;
        self.heartbeat_at = now + FIRST_HEARTBEAT;
        self.trim_at = Time::NEVER;
    }

    /// Starts the heartbeats that follow new packets.
    fn follow_packets(&mut self, now: Time) {
        let busy = self.heartbeat_at != Time::NEVER && self.heartbeat_after == FIRST_HEARTBEAT;
        let (delay, lossy_until) = self.tail;
        let stretch = busy && now >= lossy_until && !self.finishing;
        self.tail.0 = if stretch { (delay + delay / 8).min(BUSY_HEARTBEAT) } else { FIRST_HEARTBEAT };
        self.restart_heartbeats(now);
        self.heartbeat_at = now + self.tail.0;
    }

    fn keep_beating(&mut self, now: Time) {
        if self.heartbeat_at == Time::NEVER && (self.is_waiting() || self.is_unacknowledged()) {
            self.restart_heartbeats(now);
        }
    }

    fn beat(&mut self, now: Time, network: &impl Network) {
        let waiting = self.is_waiting();
        if !waiting && !self.is_unacknowledged() {
            self.expect_nothing();
            self.heartbeat_at = Time::NEVER;
            self.trim_at = if self.log.has_slack() { now + TRIM_AFTER } else { Time::NEVER };
            return;
        }
        // Under load an answer takes longer than these timers, and each heartbeat would add to the load.
        if let Some(due) = self.answers.due(self.sent).filter(|due| now < *due) {
            self.heartbeat_at = due;
            return;
        }
        let solicit = waiting || self.finishing || self.heartbeat_after >= SOLICIT_AFTER;
        if solicit {
            self.expect_answers(now);
        }
        self.send_heartbeat(solicit, now, network);
        let least = if solicit { self.answers.patience() } else { Duration::ZERO };
        let is_owing = |member: &Member| member.acked < self.sent && now < member.owing_since + PRESS_FOR;
        let presses = now < self.tail.1 && self.waited().any(is_owing);
        let most = if presses { LOSSY_HEARTBEAT } else { LAST_HEARTBEAT };
        self.heartbeat_after = (self.heartbeat_after * 2).min(most).max(least);
        self.heartbeat_at = now + self.heartbeat_after;
    }
}
