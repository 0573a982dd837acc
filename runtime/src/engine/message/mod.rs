//! What nodes tell each other over their links.
//!
//! The table in this file is the only definition of a link message. For each entry it makes a struct, a
//! variant of [`Message`], and the code that writes and reads the message: a byte for its type, and then its
//! fields in order.
//!
//! To add a message:
//!
//! 1. Add an entry to the table, with the next free type. Each field's type must be a [`Field`].
//! 2. Route it in `engine/router.rs`, to the part that owns the state that it changes. The compiler asks for
//!    this.
//! 3. Add a sample to `samples.rs`, which the round-trip test and the fuzzing test use. A test asks for this.
//! 4. Describe it in `docs/wire-format.md`.
//!
//! A part sends it with `peers.send(node, &message)`. An older node skips a type that it does not know, and
//! any bytes after the fields that it knows.
//!
//! - `define` is the macro behind the table, and `field` says how each type of field is written.
//! - `description` and `page` are the two fields with layouts of their own.
//! - `history` and `owner` are formats that both ends of a stream share, beside the messages.
//! - `samples` and `recorded` are tests: one sample of each message, and datagrams that real programs sent.

mod define;
mod description;
mod field;
pub(super) mod history;
pub(super) mod owner;
mod page;
#[cfg(test)]
pub(crate) mod samples;

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

use self::define::link_messages;
pub(super) use self::description::ConsumerDescription;
use self::field::{Count, DatagramSize, Field, Subject};
pub(crate) use self::page::PageStart;
pub(super) use self::page::{ConsumerRow, MAX_CROWDING_STREAMS, MAX_HOLDERS, Page, SupplierRow};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::base::subject::Pattern;
use crate::event::EventType;

/// Stands for the stream in a message that is about no particular one. No real stream has this id.
pub(super) const NO_STREAM: StreamId = StreamId(0);

/// The number in a [`Watch`] that ends the watching.
pub(super) const NO_WATCH: u64 = 0;

link_messages! {
    // Consumers. Every node tells every peer of all its consumers.

    /// The sender has this consumer. It is answered by an [`Offer`] for each matching stream, and then
    /// [`Known`].
    1 => Interest {
        consumer: ConsumerDescription,
    }

    /// The sender has described every consumer that it had when the two nodes met.
    2 => Introduced {}

    /// The sender has acted on the latest [`Interest`], [`Refilter`] or [`Leave`] for `consumer`. After an
    /// `Interest`, it has offered every stream that matches, and will offer later ones as they open.
    3 => Known {
        consumer: ConsumerIndex,
    }

    /// `consumer` has closed.
    4 => Withdraw {
        consumer: ConsumerIndex,
    }

    /// Suppliers should apply the encoded `filter` for `consumer` from now on.
    14 => Refilter {
        consumer: ConsumerIndex,
        /// This is the first step of a change, in which `filter` covers both the old filter and the new one.
        /// It is answered by a [`Switch`] for each stream, and then [`Known`].
        widens: bool,
        filter: Vec<u8>,
    }

    /// From the sequence `from` on, `stream` has all that the latest [`Refilter`] for `consumer` asked for.
    15 => Switch {
        stream: StreamId,
        consumer: ConsumerIndex,
        from: Sequence,
    }

    /// `consumer` has these `patterns` from now on. It is answered by an [`Offer`] for each stream that the
    /// consumer did not match before, a [`PatternsHold`] for each stream that it was a subscriber of and that
    /// the change bears on, and then [`Known`].
    37 => Repattern {
        consumer: ConsumerIndex,
        patterns: Vec<Pattern>,
    }

    /// From the sequence `from` on, the supplier of `stream` goes by the latest [`Repattern`] for `consumer`.
    38 => PatternsHold {
        stream: StreamId,
        consumer: ConsumerIndex,
        from: Sequence,
        /// Whether none of the new patterns overlaps the stream's, so that the consumer's part of the stream
        /// ends before `from`.
        is_last: bool,
    }

    // The life of a stream, between its supplier's node and one node that has consumers for it.

    /// The sender adds some of the receiver's consumers to one of its streams.
    5 => Offer {
        stream: StreamId,
        /// The supplier's subject or pattern.
        subject: Arc<str> as Subject,
        multicast_group: Ipv4Addr,
        /// The size of the stream's largest datagram.
        datagram: u16 as DatagramSize,
        /// How long the supplier waits for a consumer that makes no progress, or `None` if it never waits.
        stall_timeout: Option<Duration>,
        /// Where the receiver starts, unless it is receiving the stream already.
        first_packet: PacketNumber,
        consumers: Vec<ConsumerStart>,
        /// The stream's whole table of encoded layouts so far.
        layouts: Vec<Vec<u8>>,
        /// The subject's own encryption key, if it has one.
        key: Option<KeyId>,
        /// Whether the supplier keeps its events until recorders have synced them.
        is_persistent: bool,
    }

    /// Answers an [`Offer`]: `consumers` get every event of `stream` that arrives from now on.
    13 => Attached {
        stream: StreamId,
        consumers: Vec<ConsumerIndex>,
    }

    /// The encoded `layout` is the next entry in the table of `stream`.
    6 => Describe {
        stream: StreamId,
        layout: Vec<u8>,
    }

    /// `stream` ends before the sequence `end`. This message can overtake the stream's last packets.
    7 => End {
        stream: StreamId,
        end: Sequence,
    }

    /// The sender has stopped repairing `stream`, so whatever is still missing is lost.
    8 => Abandon {
        stream: StreamId,
    }

    /// Answers an [`End`]: the sender has all of `stream` that it will get.
    9 => Finished {
        stream: StreamId,
        /// The consumers that lost some of it.
        incomplete: Vec<ConsumerIndex>,
    }

    /// The sender cannot take `stream`, because it is at one of the fixed limits.
    10 => Refuse {
        stream: StreamId,
    }

    /// `consumer` has made no progress for the stall timeout, and no longer counts in its node's credit.
    11 => Stalled {
        stream: StreamId,
        consumer: ConsumerIndex,
    }

    /// `consumer` cannot read one of the layouts of `stream`, for the reason in `detail`.
    12 => Mismatch {
        stream: StreamId,
        consumer: ConsumerIndex,
        detail: String,
    }

    /// A rule for `subject` keeps a supplier and a consumer of the two nodes apart.
    16 => Denied {
        /// The stream that the sender will not take, or [`NO_STREAM`] if the sender will not offer one.
        stream: StreamId,
        /// Whether the cause is the subject's encryption key. Otherwise it is a limit on suppliers or
        /// consumers.
        by_key: bool,
        subject: Arc<str>,
        detail: String,
    }

    /// The sender has room now for `stream`, which it [denied](Denied). It may be offered again.
    17 => Invite {
        stream: StreamId,
    }

    /// The sender is about to send `stream` to `multicast_group`, which the receiver should join as well.
    39 => Move {
        stream: StreamId,
        multicast_group: Ipv4Addr,
    }

    /// Answers a [`Move`]: the sender has joined `multicast_group`.
    40 => Joined {
        stream: StreamId,
        multicast_group: Ipv4Addr,
    }

    /// The packets of `stream` from `first_packet` on go to the multicast group of the latest [`Move`].
    41 => Moved {
        stream: StreamId,
        first_packet: PacketNumber,
    }

    // History, for a consumer that joins late.

    /// The live events of `consumer` begin at `start`, and it wants what the supplier has kept from before.
    18 => WantHistory {
        stream: StreamId,
        consumer: ConsumerIndex,
        start: Sequence,
    }

    /// Answers a [`WantHistory`]: the history follows on the unicast stream `transfer`, as `records` records.
    19 => History {
        stream: StreamId,
        consumer: ConsumerIndex,
        transfer: StreamId,
        records: u64 as Count,
    }

    /// The sender has all of the stream `transfer`, or wants no more of it.
    20 => HistoryDone {
        transfer: StreamId,
    }

    // Consumer groups.

    /// The member `consumer` may be handed its events of all epochs up to `epoch`.
    21 => Release {
        stream: StreamId,
        consumer: ConsumerIndex,
        epoch: u16,
        /// Whether the events that name no owner are this member's.
        is_default_owner: bool,
    }

    /// The member `consumer` has handled all its events of `stream` before the sequence `end`.
    22 => Handled {
        stream: StreamId,
        consumer: ConsumerIndex,
        end: Sequence,
    }

    /// The member `consumer` wants no more events. It is answered by a [`Dismissed`] for each stream, and
    /// then [`Known`].
    23 => Leave {
        consumer: ConsumerIndex,
    }

    /// The member `consumer`, which is leaving, was given no event of `stream` from the sequence `end` on.
    24 => Dismissed {
        stream: StreamId,
        consumer: ConsumerIndex,
        end: Sequence,
    }

    /// `member` has gone, and never said that it had handled the events in `range` that it was given.
    25 => Unhandled {
        stream: StreamId,
        subject: Arc<str> as Subject,
        group: Arc<str>,
        member: ConsumerId,
        range: Range<Sequence>,
    }

    // Requests and recorders.

    /// `consumer` answers the request `call`.
    26 => Reply {
        call: CallId,
        consumer: ConsumerIndex,
        answer: Answer,
    }

    /// The recorder `consumer` has synced the events from `first` to before `end` into the log with the id
    /// `log`. The log lacks the event before `first`.
    31 => Stored {
        stream: StreamId,
        consumer: ConsumerIndex,
        log: u64,
        first: Sequence,
        end: Sequence,
    }

    /// The recorder `consumer` stores nothing into the log with the id `log` for now.
    32 => Declined {
        stream: StreamId,
        consumer: ConsumerIndex,
        log: u64,
        reason: String,
    }

    // Directories and surveys.

    /// The sender has a directory, and wants to know of all the receiver's streams.
    27 => Watch {
        /// Tells this watch from the sender's earlier ones. [`NO_WATCH`] ends the watching.
        number: u64,
    }

    /// Answers a [`Watch`] twice: before the streams that are open are [listed](Listed), and after.
    28 => Listing {
        number: u64,
        is_complete: bool,
    }

    /// For a node that watches: `stream` is open, or has changed.
    29 => Listed {
        stream: StreamId,
        subject: Arc<str> as Subject,
        layouts: Vec<Vec<u8>>,
        types: Vec<EventType>,
    }

    /// For a node that watches: `stream` has begun to close.
    30 => Unlisted {
        stream: StreamId,
    }

    /// The sender wants one page of the receiver's counters.
    33 => Survey {
        start: PageStart,
    }

    /// Answers a [`Survey`].
    34 => Report {
        page: Box<Page>,
    }

    // Discovery without multicast.

    /// The sender wants a [`Roster`].
    35 => AskForRoster {
        /// The wrapping sum of the ids of all nodes that the sender knows.
        checksum: u64,
    }

    /// Answers an [`AskForRoster`].
    36 => Roster {
        is_settled: bool,
        /// The other nodes that the sender has heard lately, or none if the checksums are equal.
        nodes: Vec<NodeAddress>,
    }
}

/// What an encoded layout counts against the limit on a stream's table of layouts.
///
/// Both ends must count alike, or a consumer's node would refuse a table that the supplier's node has accepted.
pub(super) fn counted_layout_size(encoded: &[u8]) -> usize {
    const OVERHEAD: usize = 8;
    encoded.len() + OVERHEAD
}

/// One entry of the table above.
pub(super) trait LinkMessage {
    /// The message's type, and then its fields.
    fn encode(&self) -> Vec<u8>;
}

/// A consumer in an [`Offer`], and the first event that it is owed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ConsumerStart {
    pub consumer: ConsumerIndex,
    pub start: Sequence,
}

/// A node in a [`Roster`], and where its unicast socket listens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct NodeAddress {
    pub node: NodeId,
    pub address: SocketAddr,
}

/// Names a request, by its place in its supplier's stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId {
    pub stream: StreamId,
    pub sequence: Sequence,
}

/// The bytes of a reply, or the reason why the responder could not send them.
pub(crate) type Answer = Result<Vec<u8>, String>;
