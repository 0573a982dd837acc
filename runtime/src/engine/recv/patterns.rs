//! What a change of a consumer's patterns needs: the change itself, and the history that an added pattern
//! brings.
//!
//! The node sends every peer the new patterns. For each stream, the supplier's node names the sequence from
//! which it goes by them, and the consumer's node switches there. Events can overtake that message. Those are
//! judged by the earlier patterns, which is right because the call that changes them has not returned.

use fanfare_multicast::Sequence;

use crate::base::error::Error;
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::engine::coverage::Coverage;

/// Some patterns more, or some fewer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PatternChange {
    Add(Vec<Pattern>),
    Remove(Vec<Pattern>),
}

impl PatternChange {
    pub(super) fn patterns(&self) -> &[Pattern] {
        match self {
            Self::Add(patterns) | Self::Remove(patterns) => patterns,
        }
    }

    /// Whether the change bears on the stream whose subject or pattern is `stream`.
    pub(super) fn overlaps(&self, stream: &str) -> bool {
        self.patterns().iter().any(|pattern| pattern.overlaps(stream))
    }

    pub(super) fn is_addition(&self) -> bool {
        matches!(self, Self::Add(_))
    }

    /// The patterns that this change has made into `after`.
    pub(super) fn undone(&self, after: &[Pattern]) -> Vec<Pattern> {
        match self {
            Self::Add(added) => after.iter().filter(|own| !added.contains(own)).cloned().collect(),
            Self::Remove(removed) => [after, removed].concat(),
        }
    }

    /// What becomes of `before`, or `None` if those patterns stay as they are.
    pub(super) fn apply_to(&self, before: &[Pattern]) -> Result<Option<Vec<Pattern>>, Error> {
        let mut after = before.to_vec();
        for pattern in self.patterns() {
            match (self, after.iter().position(|own| own == pattern)) {
                (Self::Add(_), Some(_)) => {}
                (Self::Add(_), None) if after.len() >= limits::PATTERNS => {
                    return Err(Error::invalid(format!(
                        "the consumer has {} patterns, which is the limit; remove one before adding {:?}",
                        limits::PATTERNS,
                        pattern.as_str()
                    )));
                }
                (Self::Add(_), None) => after.push(pattern.clone()),
                (Self::Remove(_), Some(_)) => after.retain(|own| own != pattern),
                (Self::Remove(_), None) => {
                    return Err(Error::invalid(format!(
                        "the consumer does not have the pattern {:?}; only a pattern that was given to it can be \
                         removed",
                        pattern.as_str()
                    )));
                }
            }
        }
        Ok((after.len() != before.len()).then_some(after))
    }
}

/// The history that one or more added patterns bring of a stream that the consumer already had.
#[derive(Debug)]
pub(super) struct AddedHistory {
    /// Where the first of those patterns began to hold. Live events wait from here on.
    pub hold_from: Sequence,
    /// Where the last of them began to hold. The history is of what came before.
    pub live_start: Sequence,
    /// The subjects that the consumer had before `hold_from`.
    pub earlier: Coverage,
}

/// Which events of a history that is under way are new to the consumer.
#[derive(Debug)]
pub(super) struct NewHistory {
    /// The subjects that the consumer had when it asked. A pattern that is added later brings its own
    /// history.
    pub wanted: Coverage,
    /// `None` for the history that precedes all of the consumer's live events.
    pub added: Option<AddedHistory>,
}
