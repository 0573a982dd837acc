//! One run of one process: a real engine, with simulated sockets and clocks around it.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::seal::Key;
use fanfare_multicast::socket::Arrival;
use fanfare_multicast::{Now, Time, WallTime};

use super::calls::Desk;
use super::directory::Directory;
use super::network::Outbox;
use super::{Moment, NEVER, millis, seconds};
use crate::Notice;
use crate::config::{Choices, KeySource, seed_listener_ports};
use crate::engine::Egress;
use crate::engine::{Engine, Host, SocketChange, TimerQueue};
use crate::queue::{ConsumerLoss, Effects};

/// A wall clock that is right starts here.
const EPOCH: Duration = seconds(1_800_000_000);
/// How long a shutdown waits for each of its last two steps.
const FAREWELL: Duration = millis(400);
/// The most bytes that one read coalesces.
const READ_BYTES: usize = 65_535;

#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub mtu: usize,
    pub socket_buffer: usize,
    pub offload: bool,
    /// How many groups the subjects share.
    pub groups: u16,
}

impl Default for Machine {
    fn default() -> Self {
        Self { mtu: 1500, socket_buffer: 4 << 20, offload: true, groups: 64 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running,
    /// The steps of a shutdown, of which the last two have a deadline.
    Closing,
    Lingering(Moment),
    Withdrawing(Moment),
    Gone,
}

#[derive(Default)]
struct Socket {
    queue: VecDeque<(SocketAddr, Rc<[u8]>)>,
    charged: usize,
}

pub struct Node {
    pub engine: Engine,
    pub machine: Machine,
    pub host: Host,
    pub egress: Arc<Egress>,
    pub outbox: Arc<Outbox>,
    pub life: Life,
    pub notices: Vec<Notice>,
    /// The true time, which the world sets before anything runs here.
    pub now: Moment,
    /// The wall clock's reading when the true time was zero.
    pub wall_epoch: Duration,
    pub paused_until: Moment,
    /// From when no fault has been worse than discovery is built to ride out.
    pub sound_from: Moment,
    /// How many datagrams it has sent.
    pub sent: u64,
    pub started: Moment,
    pub timers: Arc<TimerQueue>,
    pub desk: Desk,
    pub directories: Vec<Directory>,
    groups: BTreeSet<Ipv4Addr>,
    bell: SocketAddr,
    /// The unicast socket, and that of the groups or the bell.
    sockets: [Socket; 2],
}

impl Node {
    pub fn start(
        machine: Machine,
        address: SocketAddr,
        key: Option<&Key>,
        peer: Option<IpAddr>,
        seed: u64,
        now: Moment,
    ) -> Self {
        let keys = key.map(|key| KeySource::Given(vec![key.clone()]));
        let peers = peer.map(|peer| vec![peer.to_string()]);
        let choices = Choices { group_count: Some(machine.groups), keys, peers, ..Choices::default() };
        let settings = Arc::new(choices.into_settings().expect("the settings are valid"));
        let (datagram, timers) = (settings.datagram(address.ip(), machine.mtu), Arc::<TimerQueue>::default());
        let host = Host { address, datagram, socket_buffer: machine.socket_buffer, seed };
        let outbox = Arc::new(Outbox { offload: machine.offload, ..Outbox::default() });
        let egress = Arc::new(Egress::new(outbox.clone(), settings.key_store()));
        let mut node = Self {
            engine: Engine::new(
                Arc::clone(&settings),
                host,
                Arc::clone(&egress),
                Arc::clone(&timers),
                Now::default(),
            ),
            groups: [settings.discovery_group].into(),
            bell: SocketAddr::new(address.ip(), seed_listener_ports(settings.domain, settings.port)[0]),
            egress,
            outbox,
            life: Life::Running,
            notices: Vec::new(),
            wall_epoch: EPOCH,
            paused_until: Moment::ZERO,
            sound_from: Moment::ZERO,
            sent: 0,
            desk: Desk::default(),
            directories: Vec::new(),
            started: now,
            sockets: Default::default(),
            machine,
            host,
            now,
            timers,
        };
        node.run(|_, _| ());
        node
    }

    pub fn clocks(&self) -> Now {
        let wall = WallTime((self.wall_epoch + self.now).as_nanos() as u64);
        Now { time: Time::ZERO + (self.now - self.started), wall }
    }

    /// A time on the node's monotonic clock, as a true one.
    pub fn moment(&self, time: Time) -> Moment {
        if time == Time::NEVER { NEVER } else { self.started + time.since(Time::ZERO) }
    }

    /// Whether its application can make calls.
    pub fn is_awake(&self, now: Moment) -> bool {
        self.life == Life::Running && now >= self.paused_until
    }

    pub fn listens_to(&self, to: SocketAddr) -> bool {
        self.life != Life::Gone
            && (to == self.host.address
                || to == self.bell
                || matches!(to, SocketAddr::V4(to) if self.groups.contains(to.ip())))
    }

    /// Queues a datagram as Linux would, and says whether there was room.
    pub fn receive(&mut self, from: SocketAddr, to: SocketAddr, bytes: Rc<[u8]>) -> bool {
        let socket = &mut self.sockets[usize::from(to != self.host.address)];
        let has_room = socket.charged < 2 * self.host.socket_buffer;
        if has_room {
            socket.charged += (bytes.len() + 384).next_power_of_two() + 256;
            socket.queue.push_back((from, bytes));
        }
        has_room
    }

    /// Reads both sockets, starting with `first`, and runs the timers.
    pub fn turn(&mut self, first: usize) {
        let mut arrivals = Vec::new();
        for socket in [first, 1 - first] {
            let Socket { queue, charged } = &mut self.sockets[socket];
            *charged = 0;
            while let Some((from, head)) = queue.front().cloned() {
                let stride = head.len().max(1);
                let most = if self.machine.offload { READ_BYTES / stride } else { 1 };
                let alike =
                    queue.iter().take(most).take_while(|next| next.0 == from && next.1.len() == head.len());
                let (count, pool) = (alike.count(), self.engine.pool());
                let mut buffer = pool.take(count * head.len());
                for (room, (_, bytes)) in buffer.bytes_mut().chunks_mut(stride).zip(queue.drain(..count)) {
                    room[..bytes.len()].copy_from_slice(&bytes);
                }
                let bytes = pool.lend(buffer, count * head.len());
                arrivals.push(Arrival { from, bytes, stride });
            }
        }
        self.engine.receive(arrivals.into_iter(), self.clocks());
        self.conclude(true);
    }

    /// Runs `change` on the engine, and then does all that follows from it.
    pub fn run<T>(&mut self, change: impl FnOnce(&mut Engine, Now) -> T) -> T {
        let now = self.clocks();
        let result = change(&mut self.engine, now);
        self.conclude(false);
        result
    }

    /// Does what a consumer's call on its inbox has left to do.
    pub fn apply(&mut self, mut effects: Effects) {
        let own = &mut self.engine.outputs().effects;
        let enters = !effects.freed.is_empty() || !effects.timers.is_empty();
        own.freed.append(&mut effects.freed);
        own.timers.append(&mut effects.timers);
        own.losses.append(&mut effects.losses);
        own.wakers.append(&mut effects.wakers);
        if enters { self.conclude(false) } else { self.collect() }
    }

    fn conclude(&mut self, timers: bool) {
        if self.life != Life::Gone {
            let now = self.clocks();
            if timers { self.engine.maintain(now) } else { self.engine.flush(now) }
        }
        self.collect();
    }

    fn collect(&mut self) {
        let output = self.engine.outputs();
        for change in output.socket_changes.drain(..) {
            let changed = match change {
                SocketChange::Join(group) => self.groups.insert(group),
                SocketChange::Leave(group) => self.groups.remove(&group),
                SocketChange::OpenSeedListener => true,
            };
            assert!(changed, "{change:?} changes nothing");
        }
        let losses = output
            .effects
            .losses
            .drain(..)
            .map(|ConsumerLoss { consumer, loss }| Notice::Loss { consumer, loss });
        for notice in losses.chain(output.notices.drain(..)) {
            trace!(self.now, "{}: {notice}", self.host.address);
            self.notices.push(notice);
        }
        output.effects.wakers.drain(..).for_each(Waker::wake);
    }

    /// Takes a shutdown as far as it can go now, in the steps of `Node::shutdown`.
    pub fn advance_shutdown(&mut self) {
        if self.life == Life::Closing && self.engine.closes_are_decided() {
            self.life = Life::Lingering(self.now + FAREWELL);
        }
        if matches!(self.life, Life::Lingering(until) if self.now >= until || self.engine.has_no_send_streams())
        {
            self.run(|engine, now| engine.remove_consumers(now));
            self.life = Life::Withdrawing(self.now + FAREWELL);
        }
        if matches!(self.life, Life::Withdrawing(until) if self.now >= until || self.engine.links_are_quiet())
        {
            self.run(|engine, now| engine.say_goodbye(now));
            self.life = Life::Gone;
        }
    }

    pub fn deadline(&self) -> Moment {
        let timers = self.moment(self.timers.earliest());
        match self.life {
            Life::Running | Life::Closing => timers,
            Life::Lingering(until) | Life::Withdrawing(until) => timers.min(until),
            Life::Gone => NEVER,
        }
    }

    /// How many groups it has joined for streams.
    pub fn stream_groups(&self) -> usize {
        self.groups.len() - 1
    }

    /// The bytes of the engine and its timers.
    pub fn weigh(self) -> usize {
        super::heap::weigh((self.engine, self.timers))
    }
}
