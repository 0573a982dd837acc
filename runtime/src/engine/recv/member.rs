//! What one member of a consumer group knows of its part in one stream.
//!
//! The supplier names each event's owner and epoch in the record, and says in messages which epochs are
//! released. `send/stream/group.rs` explains why.

use std::ops::Range;
use std::time::Duration;

use fanfare_multicast::{NodeId, Sequence, StreamId, Time};

use super::subjects::StreamSubjects;
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::engine::coverage::Coverage;
use crate::engine::message::owner::{group_number, member_number};
use crate::engine::message::{self, EarlyShare};
use crate::engine::peers::PeerView;
use crate::event::EventSubjects;
use crate::event::extensions::Owner;
use crate::filter::Verdict;
use crate::queue::{Handled, RedeliveryProgress, Selection};

/// A member says how far it has got no more often than this.
const MIN_REPORT_INTERVAL: Duration = Duration::from_millis(1);
/// While a member has events to handle, its progress is looked at this often.
const BUSY_REPORT_INTERVAL: Duration = Duration::from_millis(20);

/// What the supplier has said last in a [`Release`](message::Release).
#[derive(Debug, Clone, Copy)]
struct Released {
    epoch: u16,
    is_default_owner: bool,
}

/// An [`EarlyShare`], ready to be matched.
#[derive(Debug)]
struct Share {
    sequences: Range<Sequence>,
    coverage: Coverage,
    is_own: bool,
}

/// How the events that name no owner are divided among several members.
#[derive(Debug)]
struct EarlyShares {
    subjects: StreamSubjects,
    shares: Vec<Share>,
}

impl EarlyShares {
    fn new(shares: &[EarlyShare], subjects: &StreamSubjects) -> Self {
        let prepare = |EarlyShare { start, end, patterns, is_own }: &EarlyShare| Share {
            sequences: *start..end.unwrap_or(Sequence::MAX),
            coverage: if patterns.is_empty() {
                Coverage::Whole
            } else {
                Coverage::of(patterns, subjects.offered())
            },
            is_own: *is_own,
        };
        Self { subjects: subjects.clone(), shares: shares.iter().map(prepare).collect() }
    }

    /// Whether the first share that has the event is this member's.
    #[cold]
    fn is_own(&self, sequence: Sequence, extensions: &[u8]) -> bool {
        let mut subjects = EventSubjects::default();
        if self.subjects.read(extensions, &mut subjects).is_err() {
            // The event goes on to be counted as invalid.
            return true;
        }
        let has_event = |share: &&Share| {
            share.sequences.contains(&sequence)
                && subjects.all(self.subjects.offered()).any(|subject| share.coverage.matches(subject))
        };
        self.shares.iter().find(has_event).is_some_and(|share| share.is_own)
    }
}

/// Whose an event is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    /// The supplier has given it to this member, and counts on that.
    Given,
    /// It names no owner, and is this member's if its patterns match.
    OwnIfMatched,
    OtherMember,
    /// It may be this member's, but must wait for a release.
    Unreleased,
}

impl Ownership {
    /// What a member makes of an event, given the `selection` of its patterns and its filter.
    #[inline]
    pub fn select(self, selection: Selection) -> Selection {
        match (self, selection.subject) {
            (Self::Given, subject) => Selection { subject: subject.or(Some(0)), ..selection },
            (_, None) => Selection::UNWANTED,
            (Self::OwnIfMatched, _) => selection,
            _ if selection.verdict == Verdict::Match => {
                Selection { verdict: Verdict::OtherMember, ..selection }
            }
            _ => selection,
        }
    }
}

/// What a member's supplier is told of its progress.
#[derive(Debug, Clone, Copy)]
pub(super) enum Report {
    /// It has handled its own events before this sequence.
    Handled(Sequence),
    Redelivered(RedeliveryProgress),
}

impl Report {
    pub fn send(self, node: NodeId, stream: StreamId, consumer: ConsumerIndex, peers: &mut PeerView<'_>) {
        match self {
            Self::Handled(end) => peers.send(node, &message::Handled { stream, consumer, end }),
            Self::Redelivered(RedeliveryProgress { round, end, is_over }) => {
                peers.send(node, &message::Redelivered { stream, consumer, round, end, is_over });
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct MemberState {
    /// The numbers by which records name the group and this member.
    group: u32,
    member: u64,
    /// `None` until the supplier's first release.
    released: Option<Released>,
    /// `None` if the supplier has sent none, because they would not fit a message.
    early_shares: Option<EarlyShares>,
    /// The shares go by the patterns that the supplier knew. From this event on it has known later ones.
    shares_end: Sequence,
    /// The stream has ended, so no further release will come and none is waited for.
    has_stream_ended: bool,
    /// Once the member has left, it was given no event from this sequence on.
    end: Option<Sequence>,
    /// What the supplier was last told that the member has handled.
    reported: Sequence,
    reported_redelivery: Option<RedeliveryProgress>,
    next_report: Time,
}

impl MemberState {
    /// The state of the consumer `id` in the group `name`, on a stream that it receives from `start` on.
    pub fn new(name: &str, id: ConsumerId, start: Sequence) -> Self {
        Self {
            group: group_number(name),
            member: member_number(id),
            released: None,
            early_shares: None,
            shares_end: Sequence::MAX,
            has_stream_ended: false,
            end: None,
            reported: start,
            reported_redelivery: None,
            next_report: Time::ZERO,
        }
    }

    pub fn release(&mut self, release: &message::Release, subjects: &StreamSubjects) {
        self.released = Some(Released { epoch: release.epoch, is_default_owner: release.is_default_owner });
        if !release.early_shares.is_empty() {
            self.early_shares = Some(EarlyShares::new(&release.early_shares, subjects));
        }
    }

    /// Notes that the supplier goes by changed patterns of the member from the event `from` on.
    pub fn note_patterns_hold(&mut self, from: Sequence) {
        self.shares_end = self.shares_end.min(from);
    }

    pub fn dismiss(&mut self, end: Sequence) {
        self.end = Some(end);
    }

    /// Where the events of a member that has left end, once the supplier has said so.
    pub fn end(&self) -> Option<Sequence> {
        self.end
    }

    pub fn note_stream_ended(&mut self) {
        self.has_stream_ended = true;
    }

    /// Whether the stream has ended before any release. The member can then never tell which events are its
    /// own.
    pub fn will_never_know(&self) -> bool {
        self.has_stream_ended && self.released.is_none()
    }

    /// Whose the event with this `sequence` and these `extensions` is.
    #[inline]
    pub fn ownership(&self, sequence: Sequence, extensions: &[u8]) -> Ownership {
        let Some(released) = self.released else { return Ownership::Unreleased };
        let Some(owner) = Owner::find(extensions, self.group) else {
            return match &self.early_shares {
                _ if !released.is_default_owner => Ownership::OtherMember,
                None => Ownership::OwnIfMatched,
                Some(shares) if !shares.is_own(sequence, extensions) => Ownership::OtherMember,
                Some(_) if sequence < self.shares_end => Ownership::Given,
                Some(_) => Ownership::OwnIfMatched,
            };
        };
        // Epochs wrap around, so they are compared by their difference.
        let is_later_epoch = owner.epoch.wrapping_sub(released.epoch) as i16 > 0;
        if owner.member != self.member {
            Ownership::OtherMember
        } else if is_later_epoch && !self.has_stream_ended {
            Ownership::Unreleased
        } else {
            Ownership::Given
        }
    }

    /// Calls `report` if the supplier should be told of the member's progress. Returns when to look again.
    pub fn report_progress(&mut self, handled: Handled, now: Time, mut report: impl FnMut(Report)) -> Time {
        let next_look = if handled.is_busy { now + BUSY_REPORT_INTERVAL } else { Time::NEVER };
        let redelivery = handled.redelivery.filter(|progress| Some(*progress) != self.reported_redelivery);
        if handled.until <= self.reported && redelivery.is_none() {
            return next_look;
        }
        if now < self.next_report {
            return next_look.min(self.next_report);
        }
        self.next_report = now + MIN_REPORT_INTERVAL;
        if handled.until > self.reported {
            self.reported = handled.until;
            report(Report::Handled(handled.until));
        }
        if let Some(progress) = redelivery {
            self.reported_redelivery = redelivery;
            report(Report::Redelivered(progress));
        }
        next_look
    }
}
