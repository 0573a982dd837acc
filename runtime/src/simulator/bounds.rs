//! The limits on memory, and the sum of a consumer's counters, which hold at every moment.

use fanfare_multicast::Datagram;

use super::consumer::Consumer;
use super::node::Node;
use super::supplier::Supplier;
use crate::{ConsumerStats, limits};

/// The most that a small event keeps alive: its share of a buffer of jumbo datagrams.
const SMALL_FOOTPRINT: u64 = 32 * 1024;

/// What a node keeps out of order is within the span of its streams, and goes when they do.
pub fn check_node(node: &Node) {
    let (buffered, streams) = (node.engine.reordered_bytes(), node.engine.stats().streams_in as usize);
    // A packet may keep twice its size alive, and each stream may have one event half assembled.
    let allowed = (streams * (2 * limits::STREAM_BYTES + limits::EVENT_BYTES)).min(limits::REORDER_BYTES);
    assert!(buffered <= allowed, "node {} keeps {buffered} bytes of {streams} streams", node.engine.id());
}

pub fn check_supplier(supplier: &Supplier) {
    let (retained, limit) =
        (supplier.send_stream.lock().sender().retained_bytes(), supplier.send_stream.pacing().repair_buffer);
    // The send that starts within the buffer may be of any size. What only consumers that are not
    // waited for lack is released when the next burst leaves.
    let allowed = limit as u64 + supplier.journal.largest.1 + Datagram::MAX_BURST_BYTES as u64;
    assert!(
        retained <= allowed,
        "supplier {} retains {retained} of {limit} bytes",
        supplier.send_stream.id()
    );
}

pub fn check_consumer(consumer: &Consumer, suppliers: &[Supplier]) {
    let (id, capacity, stats) = (consumer.queue.id, consumer.plan.capacity, consumer.stats());
    let ConsumerStats {
        delivered,
        filtered,
        conflated,
        other_member,
        discarded,
        expired,
        invalid,
        lost,
        queued,
        ..
    } = stats;
    let sum = delivered + filtered + conflated + other_member + discarded + expired + invalid + lost + queued;
    assert_eq!(stats.sequenced, sum, "the counters of consumer {id} do not add up: {stats:?}");
    if queued <= capacity.events && stats.queued_bytes <= capacity.bytes {
        return;
    }
    // One send of any size may be in hand and one queued, and what waits for its start time comes on top.
    let journals = || suppliers.iter().map(|supplier| &supplier.journal);
    let footprint = |(events, bytes): (u64, u64)| 2 * bytes + 128 * events;
    let events = journals().map(|journal| journal.largest.0).max().unwrap_or(0);
    let bytes = journals().map(|journal| footprint(journal.largest)).fold(SMALL_FOOTPRINT, Ord::max);
    let held_events: u64 = journals().map(|journal| journal.delayed.0).sum();
    let held_bytes: u64 = journals().map(|journal| footprint(journal.delayed)).sum();
    let within = queued <= capacity.events.max(events) + events + held_events
        && stats.queued_bytes <= capacity.bytes.max(bytes) + bytes + held_bytes;
    assert!(within, "consumer {id} is over its capacity of {capacity:?}: {stats:?}");
}
