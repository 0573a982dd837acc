//! An in-memory network that drops, duplicates, reorders, delays and refuses datagrams.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanfare_multicast::wire::{DATA_HEADER, Frame};
use fanfare_multicast::{Datagram, Domain, Network, Time};

pub const DOMAIN: Domain = Domain(7);
pub const DATAGRAM: usize = 1472;
pub const DELAY: Duration = Duration::from_micros(50);
/// Addresses are only labels here. A member's port is its index.
pub const GROUP: SocketAddr = address(1000);
pub const SOURCE: SocketAddr = address(1001);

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
        (wait <= time_of(self.buffer)).then(|| {
            self.idle_at = now + wait;
            wait
        })
    }
}

type Filter = Box<dyn FnMut(SocketAddr, &Frame<'_>) -> bool>;

#[derive(Default)]
pub struct State {
    pub rng: fastrand::Rng,
    pub now: Time,
    pub faults: Faults,
    pub members: u16,
    pub filter: Option<Filter>,
    pub ports: BTreeMap<SocketAddr, Port>,
    /// When each burst left, and its bytes with padding.
    pub departures: Vec<(Time, u64)>,
    /// Copies of data datagrams that were dropped, and that were held back.
    pub lost: u64,
    pub reordered: u64,
    pub refused: u64,
    /// The size of each data datagram of each burst, without padding.
    pub bursts: Vec<Vec<usize>>,
    flying: BTreeMap<(Time, u64), (SocketAddr, Vec<u8>)>,
    serial: u64,
}

impl State {
    fn happens(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    fn route(&mut self, to: SocketAddr, bytes: &[u8]) {
        assert!(bytes.len() <= DATAGRAM, "a datagram of {} bytes", bytes.len());
        if to == GROUP {
            return (0..self.members).for_each(|member| self.route(address(member), bytes));
        }
        let frame = Frame::parse(bytes, DOMAIN);
        assert!(frame.is_ok() || self.faults.mutation > 0.0, "sent {frame:?}");
        let Ok(frame) = frame else { return };
        let is_data = u64::from(matches!(frame, Frame::Data(..)));
        if self.filter.as_mut().is_some_and(|drops| drops(to, &frame)) || self.happens(self.faults.loss) {
            self.lost += is_data;
            return;
        }
        let passage =
            self.ports.get_mut(&to).map_or(Some(Duration::ZERO), |port| port.pass(bytes.len(), self.now));
        let Some(wait) = passage else { return self.lost += is_data };
        if self.happens(self.faults.mutation) {
            let damaged = self.mutate(bytes);
            self.launch(to, damaged, DELAY);
        }
        for _ in 0..=u8::from(self.happens(self.faults.duplication)) {
            let late = self.happens(self.faults.reordering);
            self.reordered += is_data * u64::from(late);
            let delay = if late { DELAY * self.rng.u32(2..8) } else { DELAY };
            self.launch(to, bytes.to_vec(), wait + delay);
        }
    }

    /// Damages the headers, mostly with extreme values.
    fn mutate(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..self.rng.u8(1..4) {
            let at = self.rng.usize(..bytes.len().min(112));
            let end = bytes.len().min(at + (1 << self.rng.u8(..4)));
            let values = [0, 1, 8, 0x3f, 0xff, self.rng.u8(..)];
            bytes[at..end].fill(values[self.rng.usize(..values.len())]);
        }
        if self.happens(0.05) {
            bytes.truncate(self.rng.usize(..bytes.len()));
        }
        bytes
    }

    fn launch(&mut self, to: SocketAddr, bytes: Vec<u8>, delay: Duration) {
        self.serial += 1;
        self.flying.insert((self.now + delay, self.serial), (to, bytes));
    }

    pub fn next_arrival(&self) -> Time {
        self.flying.first_key_value().map_or(Time::NEVER, |((at, _), _)| *at)
    }

    /// A datagram that is due, and whom it is for.
    pub fn arrive(&mut self) -> Option<(SocketAddr, Vec<u8>)> {
        self.flying.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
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

impl Network for Lan {
    fn send(
        &self,
        fanfare_multicast::Destination { address: to, .. }: fanfare_multicast::Destination,
        frame: &[u8],
    ) {
        self.state().route(to, frame);
    }

    fn send_burst(
        &self,
        fanfare_multicast::Destination { address: to, .. }: fanfare_multicast::Destination,
        burst: &[Datagram<'_>],
    ) -> usize {
        let state = &mut *self.state();
        let size = |datagram: &Datagram<'_>| DATA_HEADER + datagram.body.len();
        let longest = burst.iter().map(size).max().expect("a burst is not empty");
        assert!(burst.len() <= Datagram::BURST && burst.len() * longest <= Datagram::BURST_BYTES);
        let refuses = state.happens(state.faults.refusal);
        let taken = if refuses { state.rng.usize(..burst.len()) } else { burst.len() };
        state.refused += (burst.len() - taken) as u64;
        let mut total = 0;
        for (index, datagram) in burst[..taken].iter().enumerate() {
            let mut bytes = [&datagram.head, datagram.body].concat();
            if index + 1 < burst.len() {
                bytes.resize(longest, 0);
            }
            total += bytes.len() as u64;
            state.route(to, &bytes);
        }
        state.departures.push((state.now, total));
        state.bursts.push(burst[..taken].iter().map(size).collect());
        taken
    }
}
