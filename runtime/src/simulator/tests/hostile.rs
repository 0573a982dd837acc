//! Datagrams that claim absurd sizes.
//!
//! Each malformed case differs from a valid one only by the flaw that it names, and the valid one is checked
//! too. Otherwise a case could be dropped for an unrelated reason, and pass although the check that it is for
//! is broken.

use std::cell::Cell;
use std::rc::Rc;

use fanfare_multicast::record::{Header, MAX_PAYLOAD};
use fanfare_multicast::wire::{Data, Frame, Frames, Heartbeat, Layout, Segment, Source};
use fanfare_multicast::{PacketNumber, Sequence, Time, WallTime};

use super::*;
use crate::NodeStats;
use crate::engine::raw_message::{field, item, message, tag, varint};
use crate::simulator::consumer::Command;
use crate::simulator::heap::peak_during;

/// The most that one datagram may make a node allocate, whatever it claims.
const MAX_ALLOCATED_BYTES: usize = 128 * 1024;

/// Feeds `datagram` to node 1 as if from node 0. Returns the counters of node 1 from before and from after.
#[track_caller]
fn feed(world: &mut World, datagram: &[u8]) -> (NodeStats, NodeStats) {
    let before = world.nodes[1].engine.stats();
    world.inject(1, world.nodes[0].host.address, datagram);
    let peak = peak_during(|| world.run_for(millis(1)));
    assert!(peak <= MAX_ALLOCATED_BYTES, "{peak} bytes were allocated");
    let after = world.nodes[1].engine.stats();
    assert!(after.datagrams > before.datagrams);
    (before, after)
}

/// Feeds a datagram with the named `flaw`, and checks that `counter` rises by one.
#[track_caller]
fn expect_dropped(world: &mut World, flaw: &str, datagram: &[u8], counter: fn(NodeStats) -> u64) {
    let (before, after) = feed(world, datagram);
    assert_eq!(counter(after), counter(before) + 1, "{flaw} is not counted: {after:?}");
}

/// Feeds a datagram, and checks that the node finds nothing wrong with it.
#[track_caller]
fn expect_accepted(world: &mut World, datagram: &[u8]) {
    let (before, after) = feed(world, datagram);
    let drops = |stats: NodeStats| [stats.malformed, stats.unknown, stats.refused];
    assert_eq!(drops(after), drops(before), "a valid datagram is dropped: {after:?}");
}

#[test]
fn extreme_offsets_lengths_and_counts_in_a_stream_are_dropped_with_no_allocation_to_match() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    world.crash(0);
    // The audit would refuse a report of events that no supplier sent.
    world.command(0, Command::Hang(seconds(1)));
    let domain = world.network.domain;
    let source = Source { domain, node: world.nodes[0].engine.id() };
    let stream = world.suppliers[0].send_stream.id();
    let data = |packet, sequence, revision, layout, claimed: u32| {
        let head = Data {
            stream,
            packet: PacketNumber(packet),
            sequence: Sequence(sequence),
            sent: WallTime(u64::MAX),
            cut: Time::NEVER,
            age: NEVER,
            revision,
            layout,
            solicit: true,
        }
        .encode();
        source.datagram(&[&[&head[..], &Header { len: claimed, ..Header::default() }.to_bytes()].concat()])
    };
    let start = Layout { trail: 8, ..Layout::default() };
    let heartbeat = |oldest, next| {
        let oldest = PacketNumber(oldest);
        let next = PacketNumber(next);
        source.datagram(&[
            &Heartbeat { stream, oldest, next, sequence: Sequence::FIRST, solicit: true }.encode()
        ])
    };
    let whole = |count| Layout { whole: 8, count, ..Layout::default() };
    let valid_start = data(0, 1, 0, start, 0);
    let overlong = Layout { lead: 60_000, ..start };
    for (flaw, valid, malformed) in [
        ("a huge packet number", &valid_start, data(u64::MAX, 1, 0, start, 0)),
        ("a huge sequence", &valid_start, data(0, u64::MAX, 0, start, 0)),
        ("more bytes than are there", &valid_start, data(0, 1, 0, overlong, 0)),
        ("more records than fit", &data(0, 1, 0, whole(1), 0), data(0, 1, 0, whole(u16::MAX), 0)),
        ("a huge next packet", &heartbeat(0, 0), heartbeat(0, u64::MAX)),
        ("an oldest packet after the next", &heartbeat(1 << 61, 1 << 61), heartbeat(1 << 61, 0)),
    ] {
        // The valid frame is only parsed, because feeding it would move the stream on.
        assert!(
            Frames::new(valid, domain).all(|frame| frame.is_ok()),
            "the frame without {flaw} is malformed too"
        );
        expect_dropped(&mut world, flaw, &malformed, |stats| stats.malformed);
    }
    expect_dropped(&mut world, "a huge revision", &data(0, 1, u16::MAX, start, 0), |stats| stats.overruns);
    // The start of an event of the largest size, and of one far beyond it.
    feed(&mut world, &data(0, 1, 0, start, 16 << 20));
    feed(&mut world, &data(1, 2, 0, start, MAX_PAYLOAD));
    feed(&mut world, &data(2, 3, 0, Layout { lead: 8, ..Layout::default() }, 0));
    expect_dropped(&mut world, "a distant packet", &data(1 << 61, 3, 0, start, 0), |stats| stats.overruns);
    feed(&mut world, &heartbeat(0, (1 << 62) - 1));
    let stats = world.consumers[0].stats();
    assert_eq!((stats.queued, stats.lost), (0, 2));
}

/// `value` after a length that is the `claimed` one, or else the true one.
fn with_length(claimed: Option<u64>, value: &[u8]) -> Vec<u8> {
    [&varint(claimed.unwrap_or(value.len() as u64)), value].concat()
}

/// The numbers in an `Interest` message that the test makes extreme. The message has one pattern.
#[derive(Clone, Copy)]
struct Interest {
    claimed_patterns_len: Option<u64>,
    claimed_pattern_len: Option<u64>,
    /// How deeply the filter nests.
    negations: usize,
}

impl Interest {
    const VALID: Self = Self { claimed_patterns_len: None, claimed_pattern_len: None, negations: 3 };

    fn encode(self, consumer: u64) -> Vec<u8> {
        const NOT: u8 = 4;
        const ALL: u8 = 0;
        let mut filter = vec![NOT; self.negations];
        filter.push(ALL);

        let patterns = with_length(self.claimed_pattern_len, b"a");
        let description = [
            varint(consumer),
            [tag(1, true), with_length(self.claimed_patterns_len, &patterns)].concat(),
            field(2, &filter),
            field(3, &varint(u64::MAX)), // The capacity in events.
            field(4, &varint(u64::MAX)), // The capacity in bytes.
            field(5, &varint(u64::MAX)), // The age.
        ];
        message(1, &[field(2, &description.concat())])
    }
}

/// The numbers in an `Offer` message that the test makes extreme. The message has one consumer and one
/// layout.
#[derive(Clone, Copy)]
struct Offer {
    start: u64,
    claimed_consumers_len: Option<u64>,
    /// `None` stands for a layout in full.
    layout_number: Option<u64>,
    claimed_layout_len: Option<u64>,
}

impl Offer {
    const VALID: Self =
        Self { start: 1, claimed_consumers_len: None, layout_number: None, claimed_layout_len: None };

    fn encode(self) -> Vec<u8> {
        let consumers = item(&[field(1, &varint(1)), field(2, &varint(self.start))].concat());
        let layout = match self.layout_number {
            Some(number) => varint(number),
            None => [varint(0), crate::data::Layout::Structured.encode()].concat(),
        };
        let fields = [
            field(1, &9_u64.to_le_bytes()), // The stream.
            field(3, b"a"),                 // Its subject.
            field(4, &[239, 1, 1, 1]),      // Its multicast group.
            field(5, &varint(1472)),        // The datagram size.
            field(7, &varint(0)),           // The first packet.
            [tag(8, true), with_length(self.claimed_consumers_len, &consumers)].concat(),
            field(9, &with_length(self.claimed_layout_len, &layout)),
        ];
        message(5, &fields)
    }
}

#[test]
fn extreme_lengths_counts_and_nesting_in_a_message_are_dropped_with_no_allocation_to_match() {
    let mut world = World::with_nodes(2);
    // The script notes where the link from node 0 to node 1 has got to, so that the test can continue it.
    let latest = Rc::new(Cell::new(None));
    let seen = Rc::clone(&latest);
    world.network.script(move |datagram| {
        if let (0, 1, Frame::Link(segment)) = (datagram.from, datagram.to, &datagram.frame) {
            seen.set(Some(Segment {
                offset: segment.offset + segment.bytes.len() as u64,
                bytes: &[],
                ..*segment
            }));
        }
        None
    });
    world.listen(0, ConsumerPlan::default());
    world.crash(0);
    let source = Source { domain: world.network.domain, node: world.nodes[0].engine.id() };
    let mut next = latest.get().expect("the link was used");
    let mut segment = |len: Option<u32>, message: &[u8]| {
        let bytes = [&len.unwrap_or(message.len() as u32).to_le_bytes(), message].concat();
        let datagram = source.datagram(&[&Segment { bytes: &bytes, ..next }.encode()]);
        next.offset += bytes.len() as u64;
        datagram
    };
    expect_accepted(&mut world, &segment(None, &Interest::VALID.encode(9)));
    let interests = [
        (
            "a huge length of the patterns",
            Interest { claimed_patterns_len: Some(u64::MAX), ..Interest::VALID },
        ),
        ("a huge length of a pattern", Interest { claimed_pattern_len: Some(u64::MAX), ..Interest::VALID }),
        ("a filter of 300 negations", Interest { negations: 300, ..Interest::VALID }),
    ];
    for (consumer, (flaw, interest)) in (10..).zip(interests) {
        expect_dropped(&mut world, flaw, &segment(None, &interest.encode(consumer)), |stats| stats.malformed);
    }

    expect_accepted(&mut world, &segment(None, &Offer::VALID.encode()));
    for (flaw, offer) in [
        ("a huge start", Offer { start: 1 << 62, ..Offer::VALID }),
        ("a huge length of the consumers", Offer { claimed_consumers_len: Some(u64::MAX), ..Offer::VALID }),
        ("a huge number of a layout", Offer { layout_number: Some(u64::MAX), ..Offer::VALID }),
        ("a huge length of a layout", Offer { claimed_layout_len: Some(u64::MAX), ..Offer::VALID }),
    ] {
        expect_dropped(&mut world, flaw, &segment(None, &offer.encode()), |stats| stats.malformed);
    }

    let overlong = segment(Some(u32::MAX), &Offer::VALID.encode());
    expect_dropped(&mut world, "a huge length of a message", &overlong, |stats| stats.refused);
}
