//! Checks what must hold at every moment: the limits on memory, and the sum of a consumer's counters.

use fanfare_multicast::Datagram;

use super::consumer::Consumer;
use super::journal::SendSize;
use super::node::Node;
use super::supplier::Supplier;
use crate::{ConsumerStats, limits};

/// The most that a small event keeps alive: its share of a buffer of jumbo datagrams.
const MAX_SMALL_EVENT_FOOTPRINT: u64 = 32 * 1024;

/// Checks that the packets which a node keeps out of order are within the allowance of its open streams.
pub fn check_node(node: &Node) {
    let buffered = node.engine.reordered_bytes();
    let streams = node.engine.stats().streams_in as usize;
    // A packet may keep twice its size alive, and each stream may have one event half assembled.
    let allowed = (streams * (2 * limits::STREAM_BYTES + limits::EVENT_BYTES)).min(limits::REORDER_BYTES);
    assert!(buffered <= allowed, "node {} keeps {buffered} bytes of {streams} streams", node.engine.id());
}

/// Checks that a supplier keeps no more for repairs than its repair buffer allows.
pub fn check_supplier(supplier: &Supplier) {
    let retained = supplier.send_stream.lock().sender().retained_bytes();
    let limit = supplier.send_stream.pacing().repair_buffer;
    // The send that starts within the buffer may be of any size. What only consumers that are not
    // waited for lack is released when the next burst leaves.
    let allowed = limit as u64 + supplier.journal.largest.bytes + Datagram::MAX_BURST_BYTES as u64;
    assert!(
        retained <= allowed,
        "supplier {} retains {retained} of {limit} bytes",
        supplier.send_stream.id()
    );
}

/// Checks that a consumer's counters add up, and that its queue is within its capacity.
pub fn check_consumer(consumer: &Consumer, suppliers: &[Supplier]) {
    let id = consumer.queue.id;
    let capacity = consumer.plan.capacity;
    let stats = consumer.stats();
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
    // One send of any size may be with the handler and one queued. Events that wait for a start time come on
    // top.
    let journals = || suppliers.iter().map(|supplier| &supplier.journal);
    let footprint = |size: SendSize| 2 * size.bytes + 128 * size.events;
    let events = journals().map(|journal| journal.largest.events).max().unwrap_or(0);
    let bytes =
        journals().map(|journal| footprint(journal.largest)).fold(MAX_SMALL_EVENT_FOOTPRINT, Ord::max);
    let held_events: u64 = journals().map(|journal| journal.delayed.events).sum();
    let held_bytes: u64 = journals().map(|journal| footprint(journal.delayed)).sum();
    let within = queued <= capacity.events.max(events) + events + held_events
        && stats.queued_bytes <= capacity.bytes.max(bytes) + bytes + held_bytes;
    assert!(within, "consumer {id} is over its capacity of {capacity:?}: {stats:?}");
}
