//! Shares out among a group's members the *early* events of a stream: those that name no owner, because they
//! were sent before the supplier's node knew all members.
//!
//! Each member *claims* the events that its patterns matched when they were sent. The claims are put in one
//! order, and an event belongs to the first that has it. Each member is told that order, so all agree.

use fanfare_multicast::Sequence;

use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::engine::coverage::Coverage;
use crate::engine::message::{EarlyShare, MAX_EARLY_SHARES};

/// The most bytes of patterns in the shares of one message, which leaves room for all that frames them.
const MAX_PATTERN_BYTES: usize = limits::MESSAGE_BYTES / 8;

/// The events that `member` takes from `start` to before `end`.
#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub member: ConsumerId,
    /// From when the member has taken all of `coverage` without a break. It is before `start` if the member has only
    /// narrowed its patterns there.
    pub since: Sequence,
    pub start: Sequence,
    pub end: Option<Sequence>,
    pub coverage: Coverage,
}

impl Claim {
    /// Whether each event of this claim is certain to be in one of `others`.
    pub fn is_within<'a>(&self, others: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let end_of = |claim: &Self| claim.end.unwrap_or(Sequence::MAX);
        let spanning = others.filter(|other| other.start <= self.start && end_of(other) >= end_of(self));
        self.coverage.is_within(spanning.map(|other| &other.coverage))
    }

    fn share_for(&self, reader: ConsumerId) -> EarlyShare {
        let patterns = match &self.coverage {
            Coverage::Whole => Vec::new(),
            Coverage::Part(patterns) => patterns.texts().flat_map(Pattern::parse_exact).collect(),
        };
        EarlyShare { start: self.start, end: self.end, patterns, is_own: self.member == reader }
    }
}

/// Those of `claims` that may get an event, if each event goes to the first that has it.
///
/// The claim that has stood longest goes first. So a member that adds a pattern takes no key away from another.
pub(super) fn winning(claims: impl Iterator<Item = Claim>) -> Vec<Claim> {
    let mut claims: Vec<_> = claims.collect();
    claims.sort_by_key(|claim| claim.since);
    let mut winners = Vec::new();
    for claim in claims {
        if !claim.is_within(winners.iter()) {
            winners.push(claim);
        }
    }
    winners
}

/// What `member` must know of the `winners` to tell its events from the others'.
///
/// If the shares are too large for a message, the list is empty. The member then takes every early event that
/// it matches, so that an event is handled twice rather than never.
pub(super) fn shares_for(member: ConsumerId, winners: &[Claim]) -> Vec<EarlyShare> {
    let Some(last_own) = winners.iter().rposition(|claim| claim.member == member) else { return Vec::new() };
    let shares: Vec<_> = winners[..=last_own].iter().map(|claim| claim.share_for(member)).collect();
    let bytes: usize =
        shares.iter().flat_map(|share| &share.patterns).map(|pattern| pattern.as_str().len()).sum();
    if shares.len() <= MAX_EARLY_SHARES && bytes <= MAX_PATTERN_BYTES { shares } else { Vec::new() }
}
