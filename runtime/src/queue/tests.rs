//! The limits of a queue that nobody reads.

use super::*;

#[test]
fn the_marks_of_suppliers_that_come_and_go_stay_bounded_and_the_excess_is_counted() {
    let (node, spec) = (NodeId(1), ConsumerSpec { history: true, ..ConsumerSpec::default() });
    let inbox =
        ConsumerQueue::new(ConsumerId { node, index: ConsumerIndex(1) }, spec, Policy::default(), None);
    let (subject, effects) = (Arc::<str>::from("a"), &mut Effects::default());
    for stream in (0..limits::STREAMS as u64 + 10).map(StreamId) {
        let subject = Arc::clone(&subject);
        inbox.attach(
            Attachment { stream, node, subject, start: Sequence::FIRST, stall: None, is_persistent: false },
            effects,
        );
        inbox.end_history(stream, 0, effects);
        inbox.detach(stream, Ending::Closed, effects);
    }
    let stats = inbox.stats(BatchCounts::default());
    assert_eq!((stats.catching_up, stats.history_lost), (limits::STREAMS as u64, 10));
}
