//! One sample of every link message, for tests.
//!
//! The ids are those that the node in `fuzzing.rs` knows, so that the samples get past its first checks.

use fanfare_multicast::wire::Malformed;

use super::raw::{field, item, message, tag, varint};
use super::*;
use crate::base::subject::Pattern;
use crate::data::Layout;
use crate::observe::stats::{ConsumerStats, NodeStats, SupplierStats};
use crate::queue::sorter::Load;
use crate::queue::{ConsumerSpec, Purpose};

/// A stream that the sender of the samples supplies.
const THEIR_STREAM: StreamId = StreamId(1);
/// A stream that the receiver of the samples supplies.
const OUR_STREAM: StreamId = StreamId(2);

/// A number that no message and no field has.
const UNKNOWN: u64 = 1000;

/// The encoded samples.
pub(crate) fn encoded() -> Vec<Vec<u8>> {
    samples().iter().map(encode).collect()
}

/// The type of a message that is read without an error.
pub(crate) fn type_if_valid(message: &[u8]) -> Option<u64> {
    matches!(read(message), Ok(Decoded::Message(_))).then(|| type_of(message))
}

pub(crate) fn type_of(message: &[u8]) -> u64 {
    Tag::read(&mut fanfare_multicast::wire::Reader::new(message)).unwrap().number
}

/// The type of every link message, in rising order.
pub(crate) fn all_types() -> Vec<u64> {
    let mut types = Message::TYPES.to_vec();
    types.sort_unstable();
    types
}

fn encode(message: &Message) -> Vec<u8> {
    message.encode(&mut SentLayouts::default())
}

fn read(bytes: &[u8]) -> Result<Decoded, Malformed> {
    decode(bytes, &ReceivedLayouts::default())
}

/// Every field that may be left out has another value than its default in some sample, so that its bytes are
/// pinned too.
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
    let other_spec = ConsumerSpec {
        passive: true,
        discards: true,
        no_local: true,
        capacity: Load { events: 100, bytes: 100_000 },
        group: Some("g".into()),
        replies: true,
        purpose: Purpose::Ask(vec![8]),
        ..ConsumerSpec::default()
    };
    let page = Page {
        next: Some(PageStart::Consumer(consumer)),
        program: "quotes".into(),
        pid: 7,
        uptime: Duration::from_secs(3),
        stats: NodeStats { naks: 6, ..NodeStats::default() },
        suppliers: vec![SupplierRow {
            stream: THEIR_STREAM,
            stats: SupplierStats { sequenced: 300, ..SupplierStats::default() },
            holders: vec![NodeId(5)],
        }],
        consumers: vec![ConsumerRow {
            index: consumer,
            stats: ConsumerStats { delivered: 2, ..ConsumerStats::default() },
            lag: 4,
            crowding: vec![OUR_STREAM],
        }],
    };
    let age = Duration::from_millis(5);
    let description =
        ConsumerDescription { index: ConsumerIndex(4), spec, filter: vec![0], age, is_open: true };
    let other_description = ConsumerDescription {
        index: ConsumerIndex(5),
        spec: other_spec,
        is_open: false,
        ..description.clone()
    };
    let other_node = NodeAddress { node: NodeId(5), address: ([10, 0, 0, 5], 1).into() };
    vec![
        Message::Greeting(Greeting { name: None, supported: 3, required: 0 }),
        Message::Greeting(Greeting { name: None, supported: 3, required: 1 }),
        Message::NotUnderstood(NotUnderstood {
            message_type: Offer::TYPE,
            field: Some(20),
            stream: Some(OUR_STREAM),
            consumer: Some(consumer),
        }),
        Message::DefineLayout(DefineLayout { number: 2, layout: Layout::Extended.encode() }),
        Message::Interest(Interest { consumer: description }),
        Message::Interest(Interest { consumer: other_description }),
        Message::Introduced(Introduced {}),
        Message::Known(Known { consumer, changes: Some(2) }),
        Message::Withdraw(Withdraw { consumer }),
        Message::Refilter(Refilter { consumer, widens: true, filter: vec![0] }),
        Message::Switch(Switch { stream: THEIR_STREAM, consumer, from: sequence }),
        Message::Repattern(Repattern { consumer, patterns: vec![Pattern::parse("a.*").unwrap()] }),
        Message::PatternsHold(PatternsHold { stream: THEIR_STREAM, consumer, from: sequence, is_last: true }),
        Message::Move(Move { stream: THEIR_STREAM, multicast_group: Ipv4Addr::new(239, 0, 0, 2) }),
        Message::Joined(Joined { stream: OUR_STREAM, multicast_group: Ipv4Addr::new(239, 0, 0, 2) }),
        Message::Moved(Moved { stream: THEIR_STREAM, first_packet: PacketNumber(5) }),
        Message::Offer(Offer { key: Some(KeyId(6)), ..offer() }),
        Message::Offer(offer()),
        Message::Attached(Attached { stream: OUR_STREAM, consumers: vec![consumer] }),
        Message::Describe(Describe { stream: THEIR_STREAM, layout: Layout::Structured.encode() }),
        Message::End(End { stream: THEIR_STREAM, end: sequence, last_position: None }),
        Message::Abandon(Abandon { stream: THEIR_STREAM }),
        Message::Finished(Finished {
            stream: OUR_STREAM,
            incomplete: vec![consumer],
            unreadable: Vec::new(),
        }),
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
        Message::WantHistory(WantHistory { is_again: true, stream: OUR_STREAM, consumer, start: sequence }),
        Message::History(History {
            evicted: 1,
            replaced_before: Some(Sequence(9)),
            stream: THEIR_STREAM,
            consumer,
            transfer,
            records: 2,
        }),
        Message::HistoryDone(HistoryDone { transfer }),
        Message::Release(Release {
            stream: THEIR_STREAM,
            consumer,
            epoch: 1,
            is_default_owner: true,
            early_shares: Vec::new(),
        }),
        Message::Release(Release {
            stream: THEIR_STREAM,
            consumer,
            epoch: 1,
            is_default_owner: true,
            early_shares: vec![EarlyShare {
                start: Sequence(1),
                end: Some(sequence),
                patterns: vec![Pattern::parse("a").unwrap()],
                is_own: true,
            }],
        }),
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
        Message::Reply(Reply {
            call: CallId { stream: OUR_STREAM, sequence },
            consumer,
            answer: Err("no".into()),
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
        Message::Listed(Listed { name: None, stream: THEIR_STREAM, subject: "a".into(), layouts, types }),
        Message::Unlisted(Unlisted { stream: THEIR_STREAM }),
        Message::Survey(Survey { start: PageStart::FIRST }),
        Message::Report(Report { page: Box::new(page) }),
        Message::AskForRoster(AskForRoster { checksum: 6 }),
        Message::Roster(Roster { is_settled: true, nodes: vec![other_node] }),
        Message::WantRing(WantRing { name: 1, secret: 2 }),
        Message::Greeting(Greeting { supported: 0, required: 0, name: Some("pricer".into()) }),
        Message::Offer(Offer { feed: Some("nyse".into()), run: Some(StreamId(8)), ..offer() }),
        Message::FeedCopy(FeedCopy {
            stream: THEIR_STREAM,
            name: Some("nyse".into()),
            subject: "a".into(),
            ticket: 1,
            follows_offers: true,
            run: Some(RunStart { began: 5, id: StreamId(8) }),
        }),
        Message::FeedCopyKnown(FeedCopyKnown { stream: StreamId(3), follows_offers: true }),
        Message::FeedCopyGone(FeedCopyGone { stream: THEIR_STREAM }),
        Message::Expects(Expects { consumer: ConsumerIndex(1), layouts: vec![Layout::Structured.encode()] }),
        Message::Answering(Answering {
            consumer: ConsumerIndex(1),
            before: CallId { stream: StreamId(3), sequence: Sequence(4) },
        }),
        Message::Redeliver(Redeliver {
            stream: THEIR_STREAM,
            consumer: ConsumerIndex(1),
            transfer: StreamId(9),
            records: 2,
            round: 1,
        }),
        Message::Redelivered(Redelivered {
            stream: StreamId(3),
            consumer: ConsumerIndex(1),
            round: 1,
            end: Some(Sequence(2)),
            is_over: true,
        }),
        Message::Unanswered(Unanswered {
            consumer: ConsumerIndex(1),
            stream: StreamId(3),
            range: Sequence(1)..Sequence(4),
        }),
        Message::Sent(Sent {
            run: None,
            last_position: None,
            stream: THEIR_STREAM,
            subject: "a".into(),
            marks: marks(),
            groups: vec![7],
        }),
        Message::End(End { stream: THEIR_STREAM, end: sequence, last_position: Some(9) }),
    ]
}

fn marks() -> Vec<Mark> {
    vec![Mark { age: Duration::from_secs(1), sequence: Sequence(3), withheld: 5 }]
}

fn offer() -> Offer {
    Offer {
        feed: None,
        run: None,
        name: None,
        stream: StreamId(3),
        subject: "a".into(),
        multicast_group: Ipv4Addr::new(239, 0, 0, 1),
        datagram: 1472,
        stall_timeout: Some(Duration::from_secs(2)),
        first_packet: PacketNumber(4),
        consumers: vec![ConsumerStart { consumer: ConsumerIndex(1), start: Sequence(3) }],
        layouts: vec![Layout::Structured.encode()],
        key: None,
        is_persistent: true,
        keeps_history: true,
        last_values_key: Some("k".into()),
        marks: marks(),
        groups: vec![7],
    }
}

/// Splits a message into its tag, and each of its fields.
fn split(message: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let mut input = Input { bytes: message, layouts: &ReceivedLayouts::default() };
    input.take(Tag::read).unwrap();
    let head = message[..message.len() - input.bytes.len()].to_vec();
    let mut fields = Vec::new();
    while !input.bytes.is_empty() {
        let start = input.bytes;
        input.take(Tag::read).unwrap();
        input.take_with_length().unwrap();
        fields.push(start[..start.len() - input.bytes.len()].to_vec());
    }
    (head, fields)
}

fn unknown_field(must_understand: bool) -> Vec<u8> {
    [tag(UNKNOWN, must_understand), item(b"later")].concat()
}

#[test]
fn every_type_of_message_has_a_sample() {
    let mut sampled: Vec<u64> = encoded().iter().map(|message| type_of(message)).collect();
    sampled.sort_unstable();
    sampled.dedup();
    assert_eq!(sampled, all_types(), "add a sample of the new message to this file");
}

/// Released builds send these bytes. A line may be added, and none may change.
#[test]
fn every_sample_has_the_bytes_that_are_pinned() {
    let mut lines = String::new();
    for bytes in encoded() {
        let name = Message::name_of(type_of(&bytes)).unwrap();
        let hex: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        lines += &format!("{name} {}\n", hex.concat());
    }
    assert!(lines == include_str!("samples.hex"), "the samples differ from samples.hex:\n{lines}");
}

#[test]
fn a_message_reads_back_whole_with_its_fields_in_any_order_and_among_unknown_ones_that_may_be_skipped() {
    for sample in samples() {
        let bytes = encode(&sample);
        let expected = Ok(Decoded::Message(sample));
        assert_eq!(read(&bytes), expected);
        let (head, mut fields) = split(&bytes);
        fields.reverse();
        fields.insert(0, unknown_field(false));
        assert_eq!(read(&[head, fields.concat(), unknown_field(false)].concat()), expected);
    }
}

#[test]
fn a_field_that_is_cut_short_or_comes_twice_is_malformed() {
    for bytes in encoded() {
        let (head, fields) = split(&bytes);
        for (position, whole) in fields.iter().enumerate() {
            assert_eq!(read(&[&bytes[..], whole].concat()), Err(Malformed));
            for len in 1..whole.len() {
                assert_eq!(
                    read(&[&head, &fields[..position].concat(), &whole[..len]].concat()),
                    Err(Malformed)
                );
            }
        }
    }
}

#[test]
fn an_absent_field_takes_its_default_unless_it_is_required() {
    let number = field(3, &varint(7));
    let expected = Message::Listing(Listing { number: 7, is_complete: false });
    assert_eq!(read(&message(Listing::TYPE, &[number])), Ok(Decoded::Message(expected)));
    assert_eq!(read(&message(Listing::TYPE, &[field(4, &[1])])), Err(Malformed));
}

#[test]
fn an_unknown_field_that_must_be_understood_is_answered_with_what_depends_on_the_message() {
    for sample in samples() {
        let bytes = [encode(&sample), unknown_field(true)].concat();
        let Ok(Decoded::NotUnderstood(answer)) = read(&bytes) else { panic!("{sample:?} is acted on") };
        assert_eq!((answer.message_type, answer.field), (type_of(&bytes), Some(UNKNOWN)));
        let depends = (answer.stream, answer.consumer);
        match sample {
            Message::Offer(Offer { stream, .. }) | Message::Attached(Attached { stream, .. }) => {
                assert_eq!(depends, (Some(stream), None));
            }
            Message::Interest(Interest { consumer: ConsumerDescription { index: consumer, .. } })
            | Message::Refilter(Refilter { consumer, .. })
            | Message::Repattern(Repattern { consumer, .. })
            | Message::Leave(Leave { consumer }) => assert_eq!(depends, (None, Some(consumer))),
            Message::Listed(_) | Message::Unlisted(_) => assert_eq!(depends, (None, None)),
            _ => assert_eq!(answer.consumer, None),
        }
    }
}

#[test]
fn unknown_fields_within_a_description_a_row_or_an_item_follow_the_same_rules() {
    let id = 5_u64.to_le_bytes();
    let with_extra = |extra: Vec<u8>| {
        let description = [varint(1), field(2, &[0]), field(3, &[1]), field(4, &[1]), extra.clone()].concat();
        let node = [field(1, &id), field(2, &[1, 0, 10, 0, 0, 5]), extra.clone()].concat();
        let row = [field(1, &id), extra.clone()].concat();
        let start = [field(1, &[1]), field(2, &[1]), extra.clone()].concat();
        let lone_offer = encode(&Message::Offer(Offer { consumers: Vec::new(), ..offer() }));
        [
            message(Interest::TYPE, &[field(2, &description)]),
            message(Roster::TYPE, &[field(4, &item(&node))]),
            message(Report::TYPE, &[field(3, &extra)]),
            message(Report::TYPE, &[field(3, &field(8, &item(&row)))]),
            [lone_offer, field(8, &item(&start))].concat(),
        ]
        .map(|bytes| read(&bytes).unwrap())
    };
    let plain = with_extra(Vec::new());
    assert!(plain.iter().all(|decoded| matches!(decoded, Decoded::Message(_))));
    assert_eq!(with_extra(unknown_field(false)), plain);
    for decoded in with_extra(unknown_field(true)) {
        assert!(matches!(decoded, Decoded::NotUnderstood(NotUnderstood { field: Some(UNKNOWN), .. })));
    }
}

#[test]
fn a_list_may_be_as_long_as_its_limit_and_no_longer() {
    let with_patterns = |count: usize| {
        read(&message(Repattern::TYPE, &[field(2, &[1]), field(3, &item(b"a").repeat(count))]))
    };
    assert!(matches!(with_patterns(limits::PATTERNS), Ok(Decoded::Message(_))));
    assert_eq!(with_patterns(limits::PATTERNS + 1), Err(Malformed));
}

#[test]
fn a_name_keeps_its_invisible_characters_but_no_control_and_a_reason_keeps_neither() {
    let reread = |text: &str| {
        let sent = Denied { stream: OUR_STREAM, by_key: false, subject: text.into(), detail: text.into() };
        let bytes = encode(&Message::Denied(sent));
        let Ok(Decoded::Message(Message::Denied(read))) = read(&bytes) else { panic!("{text:?}") };
        (read.subject.to_string(), read.detail)
    };
    assert_eq!(reread("a\u{200c}b"), ("a\u{200c}b".to_owned(), r"a\u{200c}b".to_owned()));
    assert_eq!(reread("a\nb"), (r"a\nb".to_owned(), r"a\nb".to_owned()));
}

#[test]
fn the_name_in_a_feed_copy_arrives_as_it_was_sent_so_that_copies_find_each_other() {
    let reread = |name: &str| {
        let sent = FeedCopy {
            stream: OUR_STREAM,
            name: Some(name.into()),
            subject: "a".into(),
            ticket: 1,
            run: None,
            follows_offers: false,
        };
        let bytes = encode(&Message::FeedCopy(sent));
        let Ok(Decoded::Message(Message::FeedCopy(read))) = read(&bytes) else { panic!("{name:?}") };
        read.name.unwrap()
    };
    assert_eq!(&*reread("a\u{200c}b"), "a\u{200c}b");
    assert_eq!(reread(&"a".repeat(limits::NAME_CHARS + 1)).len(), limits::NAME_CHARS);
}

#[test]
fn a_message_of_an_unknown_type_is_skipped_or_answered_as_its_tag_says() {
    let stream = field(1, &THEIR_STREAM.0.to_le_bytes());
    assert_eq!(read(&[tag(UNKNOWN, false), stream.clone()].concat()), Ok(Decoded::Skipped));
    let answer =
        NotUnderstood { message_type: UNKNOWN, field: None, stream: Some(THEIR_STREAM), consumer: None };
    assert_eq!(read(&message(UNKNOWN, &[stream])), Ok(Decoded::NotUnderstood(answer)));
}
