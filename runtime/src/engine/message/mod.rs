//! What nodes tell each other over their links. `docs/wire-format.md` gives the layouts.

mod decode;
mod encode;
#[cfg(test)]
mod recorded;

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

pub(super) use self::decode::list;
pub(super) use self::encode::{micros, put_list};
use super::calls::{Answer, CallId};
use super::survey::{Page, Place};
use crate::ConsumerId;
use crate::base::ids::ConsumerIndex;
use crate::event::{EventType, RecorderAck};
use crate::queue::ConsumerSpec;

/// A consumer, as its node describes it to all others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Interest {
    pub index: ConsumerIndex,
    pub spec: ConsumerSpec,
    /// Its encoded filter.
    pub filter: Vec<u8>,
    /// How long ago it began to open.
    pub age: Duration,
    /// Whether its `open` has returned, and it is owed whatever is sent.
    pub open: bool,
}

/// A stream, as its node describes it to one that has consumers for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Offer {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub group: Ipv4Addr,
    pub datagram: u16,
    /// How long it waits for a consumer that makes no progress, or `None` if it never waits.
    pub stall: Option<Duration>,
    pub first_packet: PacketNumber,
    /// The consumers that are added, and where each starts.
    pub indices: Vec<(ConsumerIndex, Sequence)>,
    pub layouts: Vec<Vec<u8>>,
    /// The key that its frames are sealed with, unless that is the domain's or there is none.
    pub key: Option<KeyId>,
    /// Whether it keeps its events until recorders have synced them.
    pub is_persistent: bool,
}

/// A stream, as its node describes it to one that watches the domain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Listed {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub layouts: Vec<Vec<u8>>,
    pub types: Vec<EventType>,
}

/// What a member that has gone was given, and did not acknowledge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Unhandled {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub group: Arc<str>,
    pub member: ConsumerId,
    pub range: Range<Sequence>,
}

/// Why a stream does not flow between two nodes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Denial {
    /// Otherwise it is by a limit.
    pub by_key: bool,
    pub subject: Arc<str>,
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Message {
    Interest(Interest),
    /// Every consumer that the node had when it met the receiver has been described.
    Synced,
    /// Every stream that matches this consumer has been offered, and later ones will be.
    Known(ConsumerIndex),
    Withdraw(ConsumerIndex),
    /// A consumer's encoded filter. With `true` it covers the old one and the new, and wants an answer.
    Refilter(ConsumerIndex, Vec<u8>, bool),
    /// From this sequence on, the stream has all that the consumer's latest `Refilter` asked for.
    Switch(StreamId, ConsumerIndex, Sequence),
    Offer(Offer),
    /// The consumers in an offer of the stream get all that arrives from now on.
    Attached(StreamId, Vec<ConsumerIndex>),
    /// One more entry for a stream's table of layouts.
    Describe(StreamId, Vec<u8>),
    /// The stream ends before this sequence.
    End(StreamId, Sequence),
    /// The stream's node has stopped repairing it.
    Abandon(StreamId),
    /// The node has all of an ended stream that it will get, and these consumers lost some of it.
    Finished(StreamId, Vec<ConsumerIndex>),
    /// The node cannot take the stream.
    Refuse(StreamId),
    /// The node will not take the stream, or with stream 0 will not offer one.
    Denied(StreamId, Denial),
    /// The node may now take a stream that it denied.
    Invite(StreamId),
    /// The consumer's live events start at this sequence, and it wants what was kept from before.
    WantHistory(StreamId, ConsumerIndex, Sequence),
    /// That comes on the second stream, as so many records.
    History(StreamId, ConsumerIndex, StreamId, u64),
    HistoryDone(StreamId),
    /// A member may have its events up to this epoch. With `true` those that name no owner are its own.
    Release(StreamId, ConsumerIndex, u16, bool),
    /// A member has handled its events before this sequence.
    Handled(StreamId, ConsumerIndex, Sequence),
    /// A member wants no more events. It is answered by `Dismissed` for each stream, and by `Known`.
    Leave(ConsumerIndex),
    /// It was given nothing from this sequence on.
    Dismissed(StreamId, ConsumerIndex, Sequence),
    Unhandled(Unhandled),
    Reply(CallId, ConsumerIndex, Answer),
    /// What the recorder of the log with this id says of a persistent stream.
    Receipt(StreamId, ConsumerIndex, u64, RecorderAck),
    /// The node wants to know all of the receiver's streams under this number, or with 0 no longer.
    Watch(u64),
    /// The answer to that watch begins, or with `true` has listed all the streams that there were.
    Listing(u64, bool),
    Listed(Listed),
    Unlisted(StreamId),
    /// The node wants one page of the receiver's counters, from this place on.
    Survey(Place),
    Report(Box<Page>),
    /// The node wants a roster, and knows nodes whose ids have this sum.
    Ask(u64),
    /// Whether the node has settled, and the nodes that it knows unless the asker knows the same.
    Roster(bool, Vec<(NodeId, SocketAddr)>),
    Stalled(StreamId, ConsumerIndex),
    Mismatch(StreamId, ConsumerIndex, String),
}

mod tag {
    pub const INTEREST: u8 = 1;
    pub const SYNCED: u8 = 2;
    pub const KNOWN: u8 = 3;
    pub const WITHDRAW: u8 = 4;
    pub const OFFER: u8 = 5;
    pub const DESCRIBE: u8 = 6;
    pub const END: u8 = 7;
    pub const ABANDON: u8 = 8;
    pub const FINISHED: u8 = 9;
    pub const REFUSE: u8 = 10;
    pub const STALLED: u8 = 11;
    pub const MISMATCH: u8 = 12;
    pub const ATTACHED: u8 = 13;
    pub const REFILTER: u8 = 14;
    pub const SWITCH: u8 = 15;
    pub const DENIED: u8 = 16;
    pub const INVITE: u8 = 17;
    pub const WANT_HISTORY: u8 = 18;
    pub const HISTORY: u8 = 19;
    pub const HISTORY_DONE: u8 = 20;
    pub const RELEASE: u8 = 21;
    pub const HANDLED: u8 = 22;
    pub const LEAVE: u8 = 23;
    pub const DISMISSED: u8 = 24;
    pub const UNHANDLED: u8 = 25;
    pub const REPLY: u8 = 26;
    pub const WATCH: u8 = 27;
    pub const LISTING: u8 = 28;
    pub const LISTED: u8 = 29;
    pub const UNLISTED: u8 = 30;
    pub const SYNCED_RANGE: u8 = 31;
    pub const DECLINED: u8 = 32;
    pub const SURVEY: u8 = 33;
    pub const REPORT: u8 = 34;
    pub const ASK: u8 = 35;
    pub const ROSTER: u8 = 36;
}
