//! What nodes tell each other over their links.
//!
//! The table in this file is the only definition of a link message. For each entry it makes a struct, a
//! variant of [`Message`], and the code that writes and reads the message: its type, and then its fields,
//! each with its number and its length. A part sends one with `peers.send(node, &message)`.
//!
//! Nodes of different builds share a domain, so each type is marked `must_understand` or `may_skip`, and each
//! field has one of three rules:
//!
//! | Rule | The field is sent | A node that does not know the field |
//! |---|---|---|
//! | `required` | always, and a message without it is malformed | does not exist: only a new type can have a new one |
//! | `must_understand` | unless it has its type's default | ignores the message, and answers [`NotUnderstood`] |
//! | `may_skip` | unless it has its type's default | acts on the rest of the message |
//!
//! Two numbers mean the same in every message, so that a node knows what depends on one that it cannot read.
//! Field 1 is a stream that cannot go on without the message. Field 2 is the sender's consumer that waits for
//! a [`Known`]. All other fields count from 3, and no number is ever given another meaning.
//!
//! To add a message:
//!
//! 1. Add an entry to the table, with the next free type. Each field's type must be a [`Field`].
//! 2. Route it in `engine/router.rs`, to the part that owns the state that it changes. The compiler asks for
//!    this.
//! 3. Add a sample to `samples.rs`, and its bytes to `samples.hex`. Tests ask for both.
//! 4. Describe it in `docs/internals/wire-format.md`.
//!
//! - `define` has the macros behind the table, `tagged` frames the fields, and `field` writes their values.
//! - `decode` reads a whole message, and `layouts` sends each layout once on a link.
//! - `description` and `page` are the two fields with tables of their own.
//! - `history` and `owner` are formats that both ends of a stream share, beside the messages.
//! - `samples` and `raw` are for tests: one sample of each message, and a way to build any other bytes.

mod decode;
mod define;
mod description;
mod field;
pub(super) mod history;
mod layouts;
pub(super) mod owner;
mod page;
#[cfg(any(test, fuzzing))]
pub(crate) mod raw;
#[cfg(test)]
pub(crate) mod samples;
mod tagged;

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

pub(super) use self::decode::{Decoded, decode};
use self::define::{link_messages, tagged_structs};
pub(super) use self::description::ConsumerDescription;
use self::field::{Count, DatagramSize, ExactName, Field, List, LongList, Name, Random, Subject, Timeout};
use self::layouts::Numbered;
pub(super) use self::layouts::{ReceivedLayouts, SentLayouts};
pub(crate) use self::page::PageStart;
pub(super) use self::page::{ConsumerRow, MAX_CROWDING_STREAMS, MAX_HOLDERS, Page, SupplierRow};
use self::tagged::{Input, Tag, Unreadable, Writer};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::event::EventType;

/// Stands for the stream in a message that is about no particular one. No real stream has this id.
pub(super) const NO_STREAM: StreamId = StreamId(0);

/// The number in a [`Watch`] that ends the watching.
pub(super) const NO_WATCH: u64 = 0;

/// The most marks of one stream.
pub(super) const MAX_MARKS: usize = 8;

/// The most shares in a [`Release`].
pub(super) const MAX_EARLY_SHARES: usize = 1024;

link_messages! {
    // The link itself.

    /// The first message in each direction of a link, with two masks of features. Two nodes exchange nothing
    /// more if one requires a feature that the other does not support.
    42 must_understand => Greeting {
        3 may_skip supported: u64,
        4 must_understand required: u64,
        /// The sender's name.
        5 may_skip name: Option<Arc<str>> as Name,
    }

    /// The sender has not acted on a message, which has a type or a field that must be understood and that it
    /// does not know. This message is never answered in the same way.
    43 may_skip => NotUnderstood {
        3 required message_type: u64,
        /// The unknown field, at any depth of the message, or `None` if the type is unknown.
        4 may_skip field: Option<u64>,
        /// The stream in the message's field 1, which ends between the two nodes.
        5 may_skip stream: Option<StreamId>,
        /// The consumer in the message's field 2, which gets this answer in the place of a [`Known`].
        6 may_skip consumer: Option<ConsumerIndex>,
    }

    /// The sender's later messages on this link name the encoded `layout` by `number`.
    44 must_understand => DefineLayout {
        3 required number: u64,
        4 required layout: Vec<u8>,
    }

    /// The sender has events for the receiver, and both have one address. The receiver may hand over a ring of shared
    /// memory at the Unix socket with this `name`, by quoting `secret`.
    50 may_skip => WantRing {
        3 required name: u64 as Random,
        4 required secret: u64 as Random,
    }

    // Consumers. Every node tells every peer of all its consumers.

    /// The sender has this consumer. It is answered by an [`Offer`] for each matching stream, and then
    /// [`Known`].
    1 must_understand => Interest {
        2 required consumer: ConsumerDescription,
    }

    /// The sender has described every consumer that it had when the two nodes met.
    2 must_understand => Introduced {}

    /// The sender has acted on the latest [`Interest`], [`Refilter`] or [`Leave`] for `consumer`. After an
    /// `Interest`, it has offered every stream that matches, and will offer later ones as they open.
    3 must_understand => Known {
        3 required consumer: ConsumerIndex,
        /// How many changes the sender has had since the `Interest`, by which an answer to an earlier one is told
        /// from that to the latest. It is `None` if the sender does not serve the consumer.
        4 may_skip changes: Option<u64>,
    }

    /// `consumer` has closed.
    4 must_understand => Withdraw {
        3 required consumer: ConsumerIndex,
    }

    /// Suppliers should apply the encoded `filter` for `consumer` from now on.
    14 must_understand => Refilter {
        2 required consumer: ConsumerIndex,
        /// This is the first step of a change, in which `filter` covers both the old filter and the new one.
        /// It is answered by a [`Switch`] for each stream, and then [`Known`].
        3 must_understand widens: bool,
        4 required filter: Vec<u8>,
    }

    /// From the sequence `from` on, `stream` has all that the latest [`Refilter`] for `consumer` asked for.
    15 must_understand => Switch {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required from: Sequence,
    }

    /// `consumer` has these `patterns` from now on. It is answered by an [`Offer`] for each stream that the
    /// consumer did not match before, a [`PatternsHold`] for each stream that it was a subscriber of and that
    /// the change bears on, and then [`Known`].
    37 must_understand => Repattern {
        2 required consumer: ConsumerIndex,
        3 must_understand patterns: Vec<Pattern> as List<{ limits::PATTERNS }>,
    }

    /// From the sequence `from` on, the supplier of `stream` goes by the latest [`Repattern`] for `consumer`.
    38 must_understand => PatternsHold {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required from: Sequence,
        /// Whether none of the new patterns overlaps the stream's, so that the consumer's part of the stream
        /// ends before `from`.
        5 must_understand is_last: bool,
    }

    // The life of a stream, between its supplier's node and one node that has consumers for it.

    /// The sender adds some of the receiver's consumers to one of its streams.
    5 must_understand => Offer {
        1 required stream: StreamId,
        /// The supplier's subject or pattern.
        3 required subject: Arc<str> as Subject,
        4 required multicast_group: Ipv4Addr,
        /// The size of the stream's largest datagram.
        5 required datagram: u16 as DatagramSize,
        /// How long the supplier waits for a consumer that makes no progress, or `None` if it never waits.
        6 must_understand stall_timeout: Option<Duration> as Timeout,
        /// Where the receiver starts, unless it is receiving the stream already.
        7 required first_packet: PacketNumber,
        8 must_understand consumers: Vec<ConsumerStart> as LongList,
        /// The stream's whole table of encoded layouts so far.
        9 must_understand layouts: Vec<Vec<u8>> as Numbered,
        /// The subject's own encryption key, if it has one.
        10 must_understand key: Option<KeyId>,
        /// Whether the supplier keeps its events until recorders have synced them.
        11 must_understand is_persistent: bool,
        /// How far the stream was at some times, oldest first and ending with the present.
        12 may_skip marks: Vec<Mark> as List<MAX_MARKS>,
        /// The numbers of the consumer groups that had a member before this offer.
        13 may_skip groups: Vec<u64> as List<{ limits::GROUPS }>,
        /// Whether the supplier keeps events for late joiners.
        14 may_skip keeps_history: bool,
        /// If those are last values, the field that is their key. It is empty for each method's own key.
        15 may_skip last_values_key: Option<String>,
        /// The supplier's name.
        16 may_skip name: Option<Arc<str>> as Name,
        /// The name of the feed, if the supplier is redundant.
        17 must_understand feed: Option<Arc<str>> as Name,
        /// The id of that feed's run.
        18 must_understand run: Option<StreamId>,
    }



    /// `stream` has ended. A consumer that was open meanwhile, and was never offered it, has missed events. This
    /// message also travels in a farewell.
    45 may_skip => Sent {
        3 required stream: StreamId,
        4 required subject: Arc<str> as Subject,
        /// As in an [`Offer`], and ending with the stream's end.
        5 may_skip marks: Vec<Mark> as List<MAX_MARKS>,
        /// The numbers of the consumer groups that have had a member.
        6 may_skip groups: Vec<u64> as List<{ limits::GROUPS }>,
        /// The id of the feed's run, if the supplier was redundant.
        7 may_skip run: Option<StreamId>,
        /// As in an [`End`].
        8 may_skip last_position: Option<u64>,
    }

    /// Answers an [`Offer`]: `consumers` get every event of `stream` that arrives from now on.
    13 must_understand => Attached {
        1 required stream: StreamId,
        3 must_understand consumers: Vec<ConsumerIndex> as LongList,
    }

    /// The encoded `layout` is the next entry in the table of `stream`.
    6 must_understand => Describe {
        1 required stream: StreamId,
        3 required layout: Vec<u8> as Numbered,
    }

    /// `stream` ends before the sequence `end`. This message can overtake the stream's last packets.
    7 must_understand => End {
        1 required stream: StreamId,
        3 required end: Sequence,
        /// The position of the last event, if the supplier is redundant and has sent any.
        4 may_skip last_position: Option<u64>,
    }

    /// The sender has stopped repairing `stream`, so whatever is still missing is lost.
    8 must_understand => Abandon {
        1 required stream: StreamId,
    }

    /// Answers an [`End`]: the sender has all of `stream` that it will get.
    9 must_understand => Finished {
        1 required stream: StreamId,
        /// The consumers that lost some of it.
        3 must_understand incomplete: Vec<ConsumerIndex> as LongList,
        /// The consumers that got events in a layout that they cannot read.
        4 may_skip unreadable: Vec<UnreadEvents> as LongList,
    }

    /// The sender cannot take `stream`, because it is at one of the fixed limits.
    10 must_understand => Refuse {
        1 required stream: StreamId,
    }

    /// `consumer` has made no progress for the stall timeout, and no longer counts in its node's credit.
    11 must_understand => Stalled {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
    }

    /// `consumer` cannot read one of the layouts of `stream`, for the reason in `detail`.
    12 must_understand => Mismatch {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required detail: String,
    }

    /// A rule for `subject` keeps a supplier and a consumer of the two nodes apart.
    16 must_understand => Denied {
        /// The stream that the sender will not take, or [`NO_STREAM`] if the sender will not offer one.
        1 required stream: StreamId,
        /// Whether the cause is the subject's encryption key. Otherwise it is a limit on suppliers or
        /// consumers.
        3 must_understand by_key: bool,
        4 required subject: Arc<str>,
        5 required detail: String,
    }

    /// The sender has room now for `stream`, which it [denied](Denied). It may be offered again.
    17 must_understand => Invite {
        1 required stream: StreamId,
    }

    /// The sender is about to send `stream` to `multicast_group`, which the receiver should join as well.
    39 must_understand => Move {
        1 required stream: StreamId,
        3 required multicast_group: Ipv4Addr,
    }

    /// Answers a [`Move`]: the sender has joined `multicast_group`.
    40 must_understand => Joined {
        1 required stream: StreamId,
        3 required multicast_group: Ipv4Addr,
    }

    /// The packets of `stream` from `first_packet` on go to the multicast group of the latest [`Move`].
    41 must_understand => Moved {
        1 required stream: StreamId,
        3 required first_packet: PacketNumber,
    }

    // Redundant suppliers. Every node tells every peer of all its copies.

    /// The sender has a copy of the feed with this `name` and `subject`. The message comes again when the copy has
    /// chosen a run, or has moved to another.
    52 may_skip => FeedCopy {
        3 required stream: StreamId,
        4 may_skip name: Option<Arc<str>> as ExactName,
        5 required subject: Arc<str> as Subject,
        /// The copy's place in the line of those that may begin a run.
        6 required ticket: u64,
        /// `None` while the copy is opening, and waits for a [`FeedCopyKnown`].
        7 may_skip run: Option<RunStart>,
        /// Whether the copy has just opened, and waits for a [`FeedCopyKnown`] to show that its offers have come.
        8 may_skip follows_offers: bool,
    }

    /// Answers a [`FeedCopy`] that has no run, or that `follows_offers`. The sender has told of all its own copies before.
    53 may_skip => FeedCopyKnown {
        3 required stream: StreamId,
        4 may_skip follows_offers: bool,
    }

    /// The copy with this `stream` sends no more.
    54 may_skip => FeedCopyGone {
        3 required stream: StreamId,
    }

    // History, for a consumer that joins late.

    /// The live events of `consumer` begin at `start`, and it wants what the supplier has kept from before.
    18 must_understand => WantHistory {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required start: Sequence,
        /// It has had the history, and wants it again because it has lost live events since.
        5 must_understand is_again: bool,
    }

    /// Answers a [`WantHistory`]: the history follows on the unicast stream `transfer`, as `records` records.
    19 must_understand => History {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required transfer: StreamId,
        5 required records: u64 as Count,
        /// How many events the history would have had beyond those, but for the supplier's limit on memory.
        6 may_skip evicted: u64 as Count,
        /// If live events have replaced some last values meanwhile, they come before this sequence.
        7 may_skip replaced_before: Option<Sequence>,
    }

    /// The sender has all of the stream `transfer`, or wants no more of it.
    20 must_understand => HistoryDone {
        3 required transfer: StreamId,
    }

    // Consumer groups.

    /// The member `consumer` may be handed its events of all epochs up to `epoch`.
    21 must_understand => Release {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required epoch: u16,
        /// Whether the events that name no owner are this member's, as far as `early_shares` allow.
        5 must_understand is_default_owner: bool,
        /// If there are any, such an event is this member's only if the first share that has it is its own.
        /// They are sent in the first release after an offer, and hold for the later ones too.
        6 must_understand early_shares: Vec<EarlyShare> as List<MAX_EARLY_SHARES>,
    }

    /// The member `consumer` has handled all its events of `stream` before the sequence `end`.
    22 must_understand => Handled {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required end: Sequence,
    }

    /// The member `consumer` wants no more events. It is answered by a [`Dismissed`] for each stream, and
    /// then [`Known`].
    23 must_understand => Leave {
        2 required consumer: ConsumerIndex,
    }

    /// The member `consumer`, which is leaving, was given no event of `stream` from the sequence `end` on.
    24 must_understand => Dismissed {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required end: Sequence,
    }

    /// The member `consumer` is to handle `records` events that another member has left. They follow on the
    /// unicast stream `transfer`, in the form of a history.
    47 must_understand => Redeliver {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required transfer: StreamId,
        5 required records: u64 as Count,
        /// Tells this redelivery from the stream's others.
        6 required round: u64,
    }

    /// The member `consumer` has handled the events of the redelivery `round` that come before `end`.
    48 must_understand => Redelivered {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required round: u64,
        /// `None` stands for all of them.
        5 must_understand end: Option<Sequence>,
        /// Whether it will handle no more of them.
        6 must_understand is_over: bool,
    }

    /// `member` has gone, and never said that it had handled the events in `range` that it was given.
    25 must_understand => Unhandled {
        3 required stream: StreamId,
        4 required subject: Arc<str> as Subject,
        5 required group: Arc<str>,
        6 required member: ConsumerId,
        7 required range: Range<Sequence>,
    }

    // Requests and recorders.

    /// `consumer` answers the request `call`.
    26 must_understand => Reply {
        3 required call: CallId,
        4 required consumer: ConsumerIndex,
        5 required answer: Answer,
    }

    /// `consumer` is about to be withdrawn, and will still answer the requests of one stream that come `before`.
    46 may_skip => Answering {
        3 required consumer: ConsumerIndex,
        4 required before: CallId,
    }

    /// `consumer` has dropped or lost these events of `stream`, and will answer no request among them. With [`NO_STREAM`] it
    /// has been withdrawn, and will answer nothing more at all.
    49 may_skip => Unanswered {
        3 required consumer: ConsumerIndex,
        4 required stream: StreamId,
        5 required range: Range<Sequence>,
    }

    /// The recorder `consumer` has synced the events from `first` to before `end` into the log with the id
    /// `log`. The log lacks the event before `first`.
    31 must_understand => Stored {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required log: u64 as Random,
        5 required first: Sequence,
        6 required end: Sequence,
    }

    /// The recorder `consumer` stores nothing into the log with the id `log` for now.
    32 must_understand => Declined {
        1 required stream: StreamId,
        3 required consumer: ConsumerIndex,
        4 required log: u64 as Random,
        5 required reason: String,
    }

    // Directories and surveys.

    /// The sender has a directory, and wants to know of all the receiver's streams.
    27 must_understand => Watch {
        /// Tells this watch from the sender's earlier ones. [`NO_WATCH`] ends the watching.
        3 required number: u64,
    }

    /// Answers a [`Watch`] twice: before the streams that are open are [listed](Listed), and after.
    28 must_understand => Listing {
        3 required number: u64,
        4 must_understand is_complete: bool,
    }

    /// For a node that watches: `stream` is open, or has changed.
    29 must_understand => Listed {
        3 required stream: StreamId,
        4 required subject: Arc<str> as Subject,
        5 must_understand layouts: Vec<Vec<u8>> as Numbered,
        6 must_understand types: Vec<EventType> as List<{ limits::EVENT_TYPES }>,
        /// The supplier's name.
        7 may_skip name: Option<Arc<str>> as Name,
    }

    /// For a node that watches: the sender's typed `consumer` has the methods of these encoded `layouts`.
    51 may_skip => Expects {
        3 required consumer: ConsumerIndex,
        4 must_understand layouts: Vec<Vec<u8>> as Numbered,
    }

    /// For a node that watches: `stream` has begun to close.
    30 must_understand => Unlisted {
        3 required stream: StreamId,
    }

    /// The sender wants one page of the receiver's counters.
    33 must_understand => Survey {
        3 required start: PageStart,
    }

    /// Answers a [`Survey`].
    34 must_understand => Report {
        3 required page: Box<Page>,
    }

    // Discovery without multicast.

    /// The sender wants a [`Roster`].
    35 must_understand => AskForRoster {
        /// The wrapping sum of the ids of all nodes that the sender knows.
        3 required checksum: u64 as Random,
    }

    /// Answers an [`AskForRoster`].
    36 must_understand => Roster {
        3 must_understand is_settled: bool,
        /// The other nodes that the sender has heard lately, or none if the checksums are equal.
        4 must_understand nodes: Vec<NodeAddress> as List<{ limits::NODES }>,
    }
}

/// What an encoded layout counts against the limit on a stream's table of layouts.
///
/// Both ends must count alike, or a consumer's node would refuse a table that the supplier's node has
/// accepted.
pub(super) fn counted_layout_size(encoded: &[u8]) -> usize {
    const OVERHEAD: usize = 8;
    encoded.len() + OVERHEAD
}

/// One entry of the table above.
pub(super) trait LinkMessage {
    const TYPE: u64;

    /// The message's type, and then its fields. The definitions that this leaves in `layouts` must be sent
    /// first.
    fn encode(&self, layouts: &mut SentLayouts) -> Vec<u8>;
}

tagged_structs! {
    /// How far a stream was, `age` before the message was written.
    #[derive(Copy)]
    pub(super) struct Mark {
        1 may_skip age: Duration,
        2 required sequence: Sequence,
        /// How many events had been withheld, because no consumer was known to want them.
        3 may_skip withheld: u64 as Count,
    }

    /// A consumer in an [`Offer`], and the first event that it is owed.
    #[derive(Copy)]
    pub(super) struct ConsumerStart {
        1 required consumer: ConsumerIndex,
        2 required start: Sequence,
    }

    /// Some of the events that name no owner, in a [`Release`]: those from `start` to before `end` that have a
    /// subject which `patterns` match. Without an end or without patterns, that condition does not apply.
    pub(super) struct EarlyShare {
        1 required start: Sequence,
        2 must_understand end: Option<Sequence>,
        3 must_understand patterns: Vec<Pattern> as List<{ limits::PATTERNS }>,
        /// Whether they are for the member that is released, and not for another.
        4 must_understand is_own: bool,
    }

    /// A run in a [`FeedCopy`]. An older run is less than a newer one.
    #[derive(Copy, PartialOrd, Ord)]
    pub(super) struct RunStart {
        /// When the run began, in nanoseconds since 1970 by the clock of its first copy.
        1 required began: u64,
        2 required id: StreamId,
    }

    /// A node in a [`Roster`], and where its unicast socket listens.
    #[derive(Copy)]
    pub(super) struct NodeAddress {
        1 required node: NodeId,
        2 required address: SocketAddr,
    }

    /// How many events of a stream one consumer could not read.
    pub(super) struct UnreadEvents {
        1 required consumer: ConsumerIndex,
        2 required count: u64,
    }

    /// Names a request, by its place in its supplier's stream.
    #[derive(Copy, PartialOrd, Ord)]
    pub(crate) struct CallId {
        1 required stream: StreamId,
        2 required sequence: Sequence,
    }
}

/// The bytes of a reply, or the reason why the responder could not send them. An empty reason says that it has let
/// the request go unanswered.
pub(crate) type Answer = Result<Vec<u8>, String>;
