//! Datagrams that claim absurd sizes.

use std::cell::Cell;
use std::rc::Rc;

use fanfare_multicast::record::Header;
use fanfare_multicast::wire::{Data, Frame, Heartbeat, Layout, Put, Segment};
use fanfare_multicast::{PacketNumber, Sequence, Time, WallTime};

use super::*;
use crate::NodeStats;
use crate::simulator::consumer::Command;
use crate::simulator::heap::peak_during;

/// The most that one datagram may make a node allocate, whatever it claims.
const MODEST: usize = 128 * 1024;

/// Feeds `datagram` to node 1 as if from node 0, and checks which of its counters of drops rises.
#[track_caller]
fn feed(world: &mut World, datagram: &[u8], counter: Option<fn(NodeStats) -> u64>) {
    let before = world.nodes[1].engine.stats();
    world.inject(1, world.nodes[0].host.address, datagram);
    let peak = peak_during(|| world.run_for(millis(1)));
    assert!(peak <= MODEST, "{peak} bytes were allocated");
    let after = world.nodes[1].engine.stats();
    assert!(after.datagrams > before.datagrams);
    counter.inspect(|counter| assert_eq!(counter(after), counter(before) + 1, "{after:?}"));
}

#[test]
fn extreme_offsets_lengths_and_counts_in_a_stream_are_dropped_with_no_allocation_to_match() {
    let mut world = World::fanning_out(1, &SupplierPlan::default());
    world.crash(0);
    // The audit would refuse a report of events that no supplier sent.
    world.command(0, Command::Hang(seconds(1)));
    let (domain, stream) = (world.network.domain, world.suppliers[0].send_stream.id());
    let data = |packet, sequence, revision, layout, claimed: u32| {
        let (packet, sequence, sent, age) =
            (PacketNumber(packet), Sequence(sequence), WallTime(u64::MAX), NEVER);
        let head =
            Data { stream, packet, sequence, sent, cut: Time::NEVER, age, revision, layout, solicit: true }
                .encode(domain);
        [&head[..], &Header { len: claimed, ..Header::default() }.to_bytes()].concat()
    };
    let start = Layout { trail: 8, ..Layout::default() };
    let heartbeat = |oldest, next| {
        let (oldest, next) = (PacketNumber(oldest), PacketNumber(next));
        Heartbeat { stream, oldest, next, sequence: Sequence::FIRST, solicit: true }.encode(domain).to_vec()
    };
    for malformed in [
        data(u64::MAX, 1, 0, start, 0),
        data(0, u64::MAX, 0, start, 0),
        data(0, 1, 0, Layout { whole: 8, count: u16::MAX, ..Layout::default() }, 0),
        data(0, 1, 0, Layout { lead: 60_000, ..start }, 0),
        heartbeat(0, u64::MAX),
        heartbeat(1 << 61, 0),
    ] {
        feed(&mut world, &malformed, Some(|stats| stats.malformed));
    }
    feed(&mut world, &data(0, 1, u32::MAX, start, 0), Some(|stats| stats.overruns));
    // The start of an event of the largest size, and of one far beyond it.
    feed(&mut world, &data(0, 1, 0, start, 16 << 20), None);
    feed(&mut world, &data(1, 2, 0, start, u32::MAX), None);
    feed(&mut world, &data(2, 3, 0, Layout { lead: 8, ..Layout::default() }, 0), None);
    feed(&mut world, &data(1 << 61, 3, 0, start, 0), Some(|stats| stats.overruns));
    feed(&mut world, &heartbeat(0, (1 << 62) - 1), None);
    let stats = world.consumers[0].stats();
    assert_eq!((stats.queued, stats.lost), (0, 2));
}

#[test]
fn extreme_lengths_counts_and_nesting_in_a_message_are_dropped_with_no_allocation_to_match() {
    let mut world = World::with_nodes(2);
    let latest = Rc::new(Cell::new(None));
    let seen = Rc::clone(&latest);
    world.network.script(move |passage| {
        if let (0, 1, Frame::Link(segment)) = (passage.from, passage.to, &passage.frame) {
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
    let (domain, mut next) = (world.network.domain, latest.get().expect("the link was used"));
    let mut segment = |len: Option<u32>, message: &[u8]| {
        let bytes = [&len.unwrap_or(message.len() as u32).to_le_bytes(), message].concat();
        let datagram = Segment { bytes: &bytes, ..next }.encode(domain).to_vec();
        next.offset += bytes.len() as u64;
        datagram
    };
    let interest = || Vec::new().u8(1).u64(9).u8(0).u64(u64::MAX).u64(u64::MAX).u64(u64::MAX).clone();
    let offer = || Vec::new().u8(5).u64(9).blob(b"a").blob(&[239, 1, 1, 1]).u16(1472).u64(0).u64(0).clone();
    for malformed in [
        interest().u32(u32::MAX).clone(),
        interest().u32(1).u32(u32::MAX).clone(),
        // A filter of 300 negations.
        interest().u32(1).blob(b"a").blob(&[[4; 300].as_slice(), &[0]].concat()).clone(),
        offer().u32(u32::MAX).clone(),
        offer().u32(0).u32(65_535).u32(u32::MAX).clone(),
    ] {
        feed(&mut world, &segment(None, &malformed), Some(|stats| stats.malformed));
    }
    feed(&mut world, &segment(Some(u32::MAX), b"more"), Some(|stats| stats.refused));
}
