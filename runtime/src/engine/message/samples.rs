//! One sample of every link message, for tests.
//!
//! The ids are those that the node in `fuzzing.rs` knows, so that the samples get past its first checks.

use super::*;
use crate::base::subject::Pattern;
use crate::data::Layout;
use crate::queue::ConsumerSpec;

/// A stream that the sender of the samples supplies.
const THEIR_STREAM: StreamId = StreamId(1);
/// A stream that the receiver of the samples supplies.
const OUR_STREAM: StreamId = StreamId(2);

/// The encoded samples.
pub(crate) fn encoded() -> Vec<Vec<u8>> {
    samples().iter().map(Message::encode).collect()
}

/// The type of a message that is read without an error.
pub(crate) fn type_if_valid(message: &[u8]) -> Option<u8> {
    matches!(Message::decode(message), Ok(Some(_))).then(|| message[0])
}

/// The type of every link message, in rising order.
pub(crate) fn all_types() -> Vec<u8> {
    let mut types = Message::TYPES.to_vec();
    types.sort_unstable();
    types
}

fn samples() -> Vec<Message> {
    let consumer = ConsumerIndex(1);
    let sequence = Sequence(3);
    let transfer = StreamId(9);
    let layouts = vec![Layout::Structured.encode()];
    let types = vec![EventType { family: "Quotes".into(), name: "quote".into() }];
    let spec = ConsumerSpec {
        patterns: vec![Pattern::parse("b").unwrap()],
        history: true,
        types: types.clone(),
        recorder: Some(7),
        ..ConsumerSpec::default()
    };
    let age = Duration::from_millis(5);
    let description =
        ConsumerDescription { index: ConsumerIndex(4), spec, filter: vec![0], age, is_open: true };
    let other_node = NodeAddress { node: NodeId(5), address: ([10, 0, 0, 5], 1).into() };
    vec![
        Message::Interest(Interest { consumer: description }),
        Message::Introduced(Introduced {}),
        Message::Known(Known { consumer }),
        Message::Withdraw(Withdraw { consumer }),
        Message::Refilter(Refilter { consumer, widens: true, filter: vec![0] }),
        Message::Switch(Switch { stream: THEIR_STREAM, consumer, from: sequence }),
        Message::Repattern(Repattern { consumer, patterns: vec![Pattern::parse("a.*").unwrap()] }),
        Message::PatternsHold(PatternsHold { stream: THEIR_STREAM, consumer, from: sequence, is_last: true }),
        Message::Move(Move { stream: THEIR_STREAM, multicast_group: Ipv4Addr::new(239, 0, 0, 2) }),
        Message::Joined(Joined { stream: OUR_STREAM, multicast_group: Ipv4Addr::new(239, 0, 0, 2) }),
        Message::Moved(Moved { stream: THEIR_STREAM, first_packet: PacketNumber(5) }),
        Message::Offer(Offer {
            stream: StreamId(3),
            subject: "a".into(),
            multicast_group: Ipv4Addr::new(239, 0, 0, 1),
            datagram: 1472,
            stall_timeout: Some(Duration::from_secs(2)),
            first_packet: PacketNumber(4),
            consumers: vec![ConsumerStart { consumer, start: sequence }],
            layouts: layouts.clone(),
            key: None,
            is_persistent: true,
        }),
        Message::Attached(Attached { stream: OUR_STREAM, consumers: vec![consumer] }),
        Message::Describe(Describe { stream: THEIR_STREAM, layout: Layout::Structured.encode() }),
        Message::End(End { stream: THEIR_STREAM, end: sequence }),
        Message::Abandon(Abandon { stream: THEIR_STREAM }),
        Message::Finished(Finished { stream: OUR_STREAM, incomplete: vec![consumer] }),
        Message::Refuse(Refuse { stream: OUR_STREAM }),
        Message::Stalled(Stalled { stream: OUR_STREAM, consumer }),
        Message::Mismatch(Mismatch { stream: OUR_STREAM, consumer, detail: "it differs".into() }),
        Message::Denied(Denied {
            stream: OUR_STREAM,
            by_key: true,
            subject: "b".into(),
            detail: "no key".into(),
        }),
        Message::Invite(Invite { stream: OUR_STREAM }),
        Message::WantHistory(WantHistory { stream: OUR_STREAM, consumer, start: sequence }),
        Message::History(History { stream: THEIR_STREAM, consumer, transfer, records: 2 }),
        Message::HistoryDone(HistoryDone { transfer }),
        Message::Release(Release { stream: THEIR_STREAM, consumer, epoch: 1, is_default_owner: true }),
        Message::Handled(Handled { stream: OUR_STREAM, consumer, end: sequence }),
        Message::Leave(Leave { consumer }),
        Message::Dismissed(Dismissed { stream: THEIR_STREAM, consumer, end: sequence }),
        Message::Unhandled(Unhandled {
            stream: THEIR_STREAM,
            subject: "a".into(),
            group: "g".into(),
            member: ConsumerId { node: NodeId(5), index: consumer },
            range: Sequence::FIRST..sequence,
        }),
        Message::Reply(Reply {
            call: CallId { stream: OUR_STREAM, sequence },
            consumer,
            answer: Ok(vec![1]),
        }),
        Message::Stored(Stored {
            stream: OUR_STREAM,
            consumer,
            log: 7,
            first: Sequence(1),
            end: Sequence(2),
        }),
        Message::Declined(Declined { stream: OUR_STREAM, consumer, log: 7, reason: "it is full".into() }),
        Message::Watch(Watch { number: 1 }),
        Message::Listing(Listing { number: 1, is_complete: true }),
        Message::Listed(Listed { stream: THEIR_STREAM, subject: "a".into(), layouts, types }),
        Message::Unlisted(Unlisted { stream: THEIR_STREAM }),
        Message::Survey(Survey { start: PageStart::FIRST }),
        Message::Report(Report { page: Box::default() }),
        Message::AskForRoster(AskForRoster { checksum: 6 }),
        Message::Roster(Roster { is_settled: true, nodes: vec![other_node] }),
    ]
}

#[test]
fn every_type_of_message_has_a_sample() {
    let mut sampled: Vec<u8> = encoded().iter().map(|message| message[0]).collect();
    sampled.sort_unstable();
    assert_eq!(sampled, all_types(), "add a sample of the new message to this file");
}

#[test]
fn a_message_reads_back_whole_also_with_later_fields_and_no_part_of_one_reads_at_all() {
    for sample in samples() {
        let bytes = sample.encode();
        assert_eq!(Message::decode(&bytes), Ok(Some(sample.clone())));
        assert_eq!(Message::decode(&[&bytes[..], b"later"].concat()), Ok(Some(sample.clone())));
        for len in 0..bytes.len() {
            assert_eq!(Message::decode(&bytes[..len]), Err(Malformed), "{len} bytes of {sample:?}");
        }
    }
}

#[test]
fn a_name_keeps_its_invisible_characters_but_no_control_and_a_reason_keeps_neither() {
    let reread = |text: &str| {
        let sent = Denied { stream: OUR_STREAM, by_key: false, subject: text.into(), detail: text.into() };
        let Ok(Some(Message::Denied(read))) = Message::decode(&sent.encode()) else { panic!("{sent:?}") };
        (read.subject.to_string(), read.detail)
    };
    assert_eq!(reread("a\u{200c}b"), ("a\u{200c}b".to_owned(), r"a\u{200c}b".to_owned()));
    assert_eq!(reread("a\nb"), (r"a\nb".to_owned(), r"a\nb".to_owned()));
}

#[test]
fn a_message_of_an_unknown_type_is_skipped() {
    assert_eq!(Message::decode(&[u8::MAX, 1, 2]), Ok(None));
}
