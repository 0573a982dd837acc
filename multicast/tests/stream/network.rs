//! An in-memory network that drops, duplicates, reorders, delays and refuses datagrams.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanfare_multicast::wire::{Frame, Frames, PACKET_OVERHEAD, Rejected, Source};
use fanfare_multicast::{DataFrame, Datagram, Destination, Domain, Network, NodeId, Time};

pub const DOMAIN: Domain = Domain(7);
pub const DATAGRAM: usize = 1472;
pub const DELAY: Duration = Duration::from_micros(50);
/// Addresses are only labels here. A receiver's port is its index.
pub const GROUP: SocketAddr = address(1000);
pub const SOURCE: SocketAddr = address(1001);

const SENDING_NODE: Source = Source { domain: DOMAIN, node: NodeId(1001) };

/// The first frame of `datagram`. On this network each frame has a datagram of its own.
pub fn parse(datagram: &[u8]) -> Result<Frame<'_>, Rejected> {
    Frames::new(datagram, DOMAIN).next().unwrap_or(Err(Rejected::Malformed))
}

pub const fn address(port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port)
}

/// The chance of each fault, for each copy of a datagram.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub loss: f64,
    pub duplication: f64,
    pub reordering: f64,
    /// That the host takes only a part of a burst.
    pub refusal: f64,
    /// That a damaged copy arrives too.
    pub mutation: f64,
}

/// A switch port that is slower than the sender, and drops what its buffer has no room for.
pub struct Port {
    /// In bytes a second.
    rate: u64,
    buffer: u64,
    idle_at: Time,
}

impl Port {
    pub fn new(rate: u64, buffer: u64) -> Self {
        Self { rate, buffer, idle_at: Time::ZERO }
    }

    /// How long a datagram takes to pass, unless it is dropped.
    fn pass(&mut self, bytes: usize, now: Time) -> Option<Duration> {
        let time_of = |bytes: u64| Duration::from_nanos(bytes * 1_000_000_000 / self.rate);
        let wait = self.idle_at.since(now) + time_of(bytes as u64);
        if wait > time_of(self.buffer) {
            return None;
        }
        self.idle_at = now + wait;
        Some(wait)
    }
}

/// Picks the frames to drop, given their destination.
type Filter = Box<dyn FnMut(SocketAddr, &Frame<'_>) -> bool>;

/// One burst that left the sender.
pub struct Departure {
    pub at: Time,
    /// With padding.
    pub bytes: u64,
}

#[derive(Default)]
pub struct State {
    pub rng: fastrand::Rng,
    pub now: Time,
    pub faults: Faults,
    pub receivers: u16,
    pub filter: Option<Filter>,
    pub ports: BTreeMap<SocketAddr, Port>,
    pub departures: Vec<Departure>,
    /// Copies of data datagrams that were dropped.
    pub lost: u64,
    /// Copies of data datagrams that were held back.
    pub reordered: u64,
    /// Data datagrams that the host did not take.
    pub refused: u64,
    /// The size of each data datagram of each burst, without padding.
    pub bursts: Vec<Vec<usize>>,
    /// The datagrams on their way and their destinations, by the time of arrival and then in the order of
    /// sending.
    in_flight: BTreeMap<(Time, u64), (SocketAddr, Vec<u8>)>,
    serial: u64,
}

impl State {
    fn happens(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    fn route(&mut self, to: SocketAddr, bytes: &[u8]) {
        assert!(bytes.len() <= DATAGRAM, "a datagram of {} bytes", bytes.len());
        if to == GROUP {
            for index in 0..self.receivers {
                self.route(address(index), bytes);
            }
            return;
        }
        let frame = parse(bytes);
        assert!(frame.is_ok() || self.faults.mutation > 0.0, "sent {frame:?}");
        let Ok(frame) = frame else { return };
        let is_data = matches!(frame, Frame::Data(..));
        let Some(wait) = self.pass(to, &frame, bytes.len()) else {
            if is_data {
                self.lost += 1;
            }
            return;
        };
        if self.happens(self.faults.mutation) {
            let damaged = self.mutate(bytes);
            self.put_in_flight(to, damaged, DELAY);
        }
        let copies = if self.happens(self.faults.duplication) { 2 } else { 1 };
        for _ in 0..copies {
            let late = self.happens(self.faults.reordering);
            if is_data && late {
                self.reordered += 1;
            }
            let delay = if late { DELAY * self.rng.u32(2..8) } else { DELAY };
            self.put_in_flight(to, bytes.to_vec(), wait + delay);
        }
    }

    /// How long a frame of `len` bytes waits at the port of `to`, or `None` if the frame is dropped.
    fn pass(&mut self, to: SocketAddr, frame: &Frame<'_>, len: usize) -> Option<Duration> {
        if self.filter.as_mut().is_some_and(|drops| drops(to, frame)) || self.happens(self.faults.loss) {
            return None;
        }
        match self.ports.get_mut(&to) {
            Some(port) => port.pass(len, self.now),
            None => Some(Duration::ZERO),
        }
    }

    /// Damages the headers, mostly with extreme values.
    fn mutate(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..self.rng.u8(1..4) {
            let at = self.rng.usize(..bytes.len().min(120));
            let end = bytes.len().min(at + (1 << self.rng.u8(..4)));
            let values = [0, 1, 8, 0x3f, 0xff, self.rng.u8(..)];
            bytes[at..end].fill(values[self.rng.usize(..values.len())]);
        }
        if self.happens(0.05) {
            bytes.truncate(self.rng.usize(..bytes.len()));
        }
        bytes
    }

    fn put_in_flight(&mut self, to: SocketAddr, bytes: Vec<u8>, delay: Duration) {
        self.serial += 1;
        self.in_flight.insert((self.now + delay, self.serial), (to, bytes));
    }

    pub fn next_arrival(&self) -> Time {
        self.in_flight.first_key_value().map_or(Time::NEVER, |((at, _), _)| *at)
    }

    /// A datagram that is due, and whom it is for.
    pub fn arrive(&mut self) -> Option<(SocketAddr, Vec<u8>)> {
        self.in_flight.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
    }
}

pub struct Lan(RefCell<State>);

impl Lan {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(State { rng: fastrand::Rng::with_seed(seed), ..State::default() }))
    }

    pub fn state(&self) -> RefMut<'_, State> {
        self.0.borrow_mut()
    }

    /// From now on, drops the frames that `drops` picks, given their destination.
    pub fn drop_if(&self, drops: impl FnMut(SocketAddr, &Frame<'_>) -> bool + 'static) {
        self.state().filter = Some(Box::new(drops));
    }

    pub fn heal(&self) {
        self.state().filter = None;
    }
}

/// The network as a receiving node sends on it.
pub struct ReceiverSide<'a> {
    pub lan: &'a Lan,
    pub node: NodeId,
}

impl Network for ReceiverSide<'_> {
    fn send(&self, to: Destination, frame: &[u8]) {
        let source = Source { domain: DOMAIN, node: self.node };
        self.lan.state().route(to.address, &source.datagram(&[frame]));
    }

    fn send_burst(&self, _: Destination, _: &[DataFrame<'_>]) -> usize {
        unreachable!("a receiver sends no packets")
    }
}

/// The network as the sending node sends on it.
impl Network for Lan {
    fn send(&self, to: Destination, frame: &[u8]) {
        self.state().route(to.address, &SENDING_NODE.datagram(&[frame]));
    }

    fn send_burst(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        let state = &mut *self.state();
        let size = |frame: &DataFrame<'_>| PACKET_OVERHEAD + frame.records.len();
        let longest = burst.iter().map(size).max().expect("a burst is not empty");
        assert!(burst.len() <= Datagram::MAX_BURST && burst.len() * longest <= Datagram::MAX_BURST_BYTES);
        let refuses = state.happens(state.faults.refusal);
        let taken = if refuses { state.rng.usize(..burst.len()) } else { burst.len() };
        state.refused += (burst.len() - taken) as u64;
        let mut total = 0;
        for (index, frame) in burst[..taken].iter().enumerate() {
            let mut bytes = SENDING_NODE.datagram(&[&[&frame.head, frame.records].concat()]);
            if index + 1 < burst.len() {
                bytes.resize(longest, 0);
            }
            total += bytes.len() as u64;
            state.route(to.address, &bytes);
        }
        state.departures.push(Departure { at: state.now, bytes: total });
        state.bursts.push(burst[..taken].iter().map(size).collect());
        taken
    }
}
