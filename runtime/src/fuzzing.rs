//! What the fuzz targets run. Each takes any bytes, and must neither panic nor break the accounts.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::seal::Key;
use fanfare_multicast::socket::Arrival;
use fanfare_multicast::wire::{Frame, Put, Reader, Segment};
use fanfare_multicast::{Datagram, DatagramSocket, Domain, NodeId, Now, StreamId, record};

use crate::config::{Choices, KeySource};
use crate::data::Layout;
use crate::engine::{Egress, Engine, Host, StreamSpec};
use crate::filter::{FieldPath, FilterContext, KeyReader};
use crate::queue::{BatchCounts, ConsumerQueue, Item};
use crate::{Archived, ConsumerOptions, Discard, Filter, Order, RawEvent, StructuredEvent};

#[crate::data]
struct Part {
    name: String,
    sizes: std::collections::BTreeMap<u8, Option<f32>>,
}

#[crate::interface]
trait Sample {
    fn sample(&mut self, #[key] a: &str, b: i32, c: &Archived<Part>);
}

fn sample_layout() -> Layout {
    use crate::__support::{Interface, Wrapper};
    Layout::Typed(<SampleSupplier as Wrapper>::Interface::methods().expect("it is small").remove(0).into())
}

/// Remembers only the session that the engine's link to the peer has.
#[derive(Default)]
struct Void(AtomicU64);

impl DatagramSocket for Void {
    fn send(&self, _: SocketAddr, frame: &[u8]) {
        if let Ok(Frame::Link(Segment { to: PEER, session, .. })) = Frame::parse(frame, domain()) {
            self.0.store(session, Relaxed);
        }
    }

    fn send_burst(&self, _: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        burst.len()
    }
}

const PEER: NodeId = NodeId(1);

// The actions of a step. Messages and frames each have several values, so that they are drawn more often.
const SEND_DATAGRAM: u8 = 0;
const CONSUME: u8 = 1;
const LET_TIME_PASS: u8 = 2;
const SEND_MESSAGE: u8 = 3;
const SEND_FRAME: u8 = 6;

fn domain() -> Domain {
    Domain::named("default")
}

/// A node with consumers and a supplier, and a peer that has offered it stream 1.
struct Victim {
    engine: Engine,
    network: Arc<Void>,
    now: Now,
    inboxes: Vec<Arc<ConsumerQueue>>,
    supplied: StreamId,
    link_offset: u64,
}

impl Victim {
    fn new(key: Option<Key>) -> Self {
        let keys = key.map(|key| KeySource::Given(vec![key]));
        let settings =
            Arc::new(Choices { keys, ..Choices::default() }.into_settings().expect("the defaults are valid"));
        let host =
            Host { address: ([10, 0, 0, 2], 1).into(), datagram: 1472, socket_buffer: 1 << 20, seed: 1 };
        let (now, network) = (Now::default(), Arc::new(Void::default()));
        let egress = Arc::new(Egress::new(network.clone(), settings.key_store()));
        let mut engine = Engine::new(Arc::clone(&settings), host, egress, Arc::default(), now);
        let small = ConsumerOptions::default().capacity(4);
        let options = [
            small.clone(),
            small.clone().discard(Discard::Oldest).filter("b > 0"),
            small.order(Order::Deadline).conflate_by("a"),
        ];
        let open = |options: ConsumerOptions| {
            engine.add_consumer(options.subscribe(&["a".into()], None, true).ok()?, now).ok()
        };
        let inboxes = options.into_iter().filter_map(open).map(|opening| opening.queue).collect();
        let supply = StreamSpec {
            subject: "b".into(),
            layouts: vec![Layout::Structured],
            pacing: settings.pacing,
            batch: None,
            reserved_bytes: 0,
            keep: Some(crate::engine::Keep::Last(2)),
            types: Vec::new(),
            recorders: Some(1),
        };
        let (send_stream, mut appender) = engine.open_stream(supply, now).expect("it is open");
        appender.room()[..record::HEADER].fill(0);
        _ = appender.commit(record::HEADER);
        let mut victim = Self { engine, network, now, inboxes, supplied: send_stream.id(), link_offset: 0 };
        victim.segment(&[]);
        // Synced, an interest in `b`, and an offer of `a` to the three consumers.
        victim.message(&[2]);
        victim.message(
            vec![1]
                .u64(1)
                .u8(2)
                .u64(0)
                .u64(99)
                .u64(9999)
                .u32(1)
                .blob(b"b")
                .blob(&[0])
                .blob(b"g")
                .u32(0)
                .u64(7)
                .u8(0),
        );
        let mut offer = vec![5];
        offer.u64(1).blob(b"a").blob(&[239, 0, 0, 1]).u16(1472).u64(1000).u64(0).u32(3);
        (1..=3).fold(&mut offer, |offer, index| offer.u64(index).u64(1)).u32(3);
        [Layout::Structured, sample_layout(), Layout::Extended]
            .iter()
            .for_each(|layout| _ = offer.blob(&layout.encode()));
        victim.message(offer.u64(0).u8(0));
        victim
    }

    fn datagram(&mut self, bytes: &[u8]) {
        let from = ([10, 0, 0, 1], 1).into();
        let arrival = Arrival { from, bytes: Bytes::copy_of(bytes), stride: bytes.len().max(1) };
        self.engine.receive([arrival].into_iter(), self.now);
        self.engine.maintain(self.now);
    }

    fn segment(&mut self, bytes: &[u8]) {
        let (to, peer_session, offset) = (self.engine.id(), self.network.0.load(Relaxed), self.link_offset);
        self.link_offset += bytes.len() as u64;
        let segment =
            Segment { from: PEER, to, session: 1, peer_session, offset, acked: 0, bytes, solicit: true };
        self.datagram(&segment.encode(domain()));
    }

    fn message(&mut self, message: &[u8]) {
        Vec::new().blob(message).chunks(Segment::MAX_BYTES).for_each(|bytes| self.segment(bytes));
    }

    /// A frame with a sound header, of the type and flags that `bytes` start with.
    fn frame(&mut self, bytes: &[u8]) {
        let [kind, flags, body @ ..] = bytes else { return };
        self.datagram(
            vec![0xfa, 0xfe, 1, *kind, *flags, 0].u16(16 + body.len() as u16).u64(domain().0).put(body),
        );
    }

    fn consume(&mut self) {
        for queue in &self.inboxes {
            let (mut batch, effects) = (VecDeque::new(), &mut self.engine.outputs().effects);
            queue.take(&mut batch, None, effects);
            let seen = batch.iter().flat_map(Item::runs).map(|run| run.chunk.count).sum();
            queue.finish_batch(BatchCounts { seen, ..BatchCounts::default() }, || self.now.time, effects);
            let stats = queue.stats(BatchCounts::default());
            let terms = [
                stats.delivered,
                stats.filtered,
                stats.conflated,
                stats.other_member,
                stats.discarded,
                stats.expired,
                stats.lost,
                stats.queued,
            ];
            assert_eq!(terms.into_iter().fold(0, u64::wrapping_add), stats.sequenced, "{stats:?}");
        }
    }

    /// Runs steps, each of which is an action, a length and that many bytes.
    fn run(input: &[u8], with_messages: bool) {
        let (mut victim, mut input) = (Self::new(None), Reader::new(input));
        while let Ok([action, len]) = input.array()
            && let Ok(bytes) = input.take(len.into())
        {
            victim.step(action, bytes, with_messages);
        }
        victim.consume();
    }

    /// Does what the lowest three bits of `action` say. The other bits say how much time passes.
    fn step(&mut self, action: u8, bytes: &[u8], with_messages: bool) {
        // No fuzzer would guess the id of the node's own stream, so the number 2 stands for it.
        let mut bytes = bytes.to_vec();
        if let Some(at) = bytes.windows(8).take(3).position(|word| word == 2_u64.to_le_bytes()) {
            bytes[at..at + 8].copy_from_slice(&self.supplied.0.to_le_bytes());
        }
        match action % 8 {
            SEND_DATAGRAM => self.datagram(&bytes),
            CONSUME => self.consume(),
            LET_TIME_PASS => {
                self.now.time = self.now.time + Duration::from_micros(1 << (action >> 3).min(24))
            }
            SEND_MESSAGE..SEND_FRAME if with_messages => self.message(&bytes),
            _ => self.frame(&bytes),
        }
    }
}

/// Datagrams, at a node without a key and at one with.
pub fn frames(input: &[u8]) {
    Victim::run(input, false);
    if input.first() == Some(&7) {
        let mut victim = Victim::new(Some([1; 32].into()));
        victim.frame(input);
    }
}

/// Messages between nodes, mixed with datagrams.
pub fn discovery(input: &[u8]) {
    Victim::run(input, true);
}

fn read_event(layout: &Layout, payload: &[u8], filter: &Filter) {
    let verdict = filter.compile(layout).eval(payload, &FilterContext::default());
    KeyReader::new(layout, None).write(payload, &mut Vec::new());
    let event = layout.read(payload);
    assert!(event.is_none() || layout.accepts(payload), "{verdict:?}");
}

/// A layout after its length, and then an event of it. Also a stored event.
pub fn schema(input: &[u8]) {
    _ = RawEvent::from_bytes(input).map(|event| event.to_structured());
    let Some((layout, payload)) =
        input.split_first().and_then(|(len, rest)| rest.split_at_checked((*len).into()))
    else {
        return;
    };
    let layout = if layout.is_empty() { sample_layout() } else { Layout::decode(layout) };
    if let (Layout::Typed(theirs), Layout::Typed(ours)) = (&layout, sample_layout()) {
        assert_eq!(ours.difference(theirs).is_none(), ours.fingerprint() == theirs.fingerprint());
    }
    let parts = ["exist $.0.0[1]", "1 in $.0", "exist $.0(a)", "$.2.1._length > $.1", "$a == 'a'"];
    read_event(
        &layout,
        payload,
        &parts.into_iter().flat_map(Filter::etcl).fold(Filter::all().not(), Filter::or),
    );
}

/// Text in both languages, and a filter as it travels.
pub fn filter(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let layout = sample_layout();
    let Layout::Typed(method) = &layout else { return };
    let event = StructuredEvent::new("F", "t")
        .with_field("a", "é%")
        .with_field("b", i64::MAX)
        .with_field("c", [0.5, f64::NAN]);
    for filter in [Filter::sql(&text), Filter::etcl(&text), Filter::from_bytes(input)].into_iter().flatten() {
        assert_eq!(Filter::from_bytes(&filter.to_bytes()).as_ref(), Ok(&filter));
        _ = (
            filter.matches(&event),
            filter.at_source(),
            filter.check(std::slice::from_ref(method)).map_err(|error| error.to_string()),
        );
        read_event(&layout, &[0; 32], &filter);
    }
    _ = FieldPath::parse(&text).map(|path| path.check(std::slice::from_ref(method)));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::engine::message_samples;

    #[test]
    fn the_victim_receives_the_offered_stream_and_supplies_its_own() {
        let mut victim = Victim::new(None);
        victim.frame(vec![2, 0].u64(1).u64(5).u64(5).u64(8));
        victim.consume();
        assert!(victim.inboxes.iter().map(|queue| queue.stats(BatchCounts::default()).lost).eq([7; 3]));
        assert_eq!((victim.engine.stats().malformed, victim.engine.stats().streams_out), (0, 1));
    }

    /// Each sample goes to a new node as it is, and then with one to three bytes changed, in the midst of the others.
    #[test]
    fn a_node_survives_every_type_of_link_message_whole_and_damaged() {
        let samples = message_samples::encoded();
        let mut damaged_but_valid = BTreeSet::new();
        for (seed, sample) in (0..).zip(&samples) {
            let mut victim = Victim::new(None);
            victim.step(SEND_MESSAGE, sample, true);
            let stats = victim.engine.stats();
            assert_eq!(stats.unknown, 0, "the node does not know the type {}", sample[0]);

            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..100 {
                let other = &samples[rng.usize(..samples.len())];
                let mut damaged = if rng.bool() { sample.clone() } else { other.clone() };
                // The byte at the end is skipped by a reader, and gives a message with no fields something to change.
                damaged.push(0);
                for _ in 0..rng.usize(1..=3) {
                    let position = rng.usize(1..damaged.len());
                    damaged[position] = rng.choice([0, 1, 2, 3, u8::MAX]).unwrap();
                }
                damaged_but_valid.extend(message_samples::type_if_valid(&damaged));
                victim.step(SEND_MESSAGE, &damaged, true);
                victim.step(rng.choice([CONSUME, LET_TIME_PASS]).unwrap() | rng.u8(..20) << 3, &[], true);
            }
            victim.consume();
        }
        // Only a message that can be read gets as far as its handler.
        assert_eq!(Vec::from_iter(damaged_but_valid), message_samples::all_types());
    }

    /// Sparse bytes get further than uniform ones.
    #[test]
    fn every_target_survives_seeded_input() {
        let types = message_samples::all_types();
        for seed in 0..400 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut input = Vec::new();
            for _ in 0..6 {
                let len = rng.u8(..120);
                input.extend([rng.u8(..), len, rng.choice(&types).copied().unwrap()]);
                input.extend((1..len).map(|_| [0, 0, 0, 0, 0, 0, 1, rng.u8(..)][rng.usize(..8)]));
            }
            [frames, discovery, schema, filter].iter().for_each(|target| target(&input));
        }
    }
}
