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

/// One pattern more or one fewer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PatternChange {
    Add(Pattern),
    Remove(Pattern),
}

impl PatternChange {
    pub(super) fn pattern(&self) -> &Pattern {
        match self {
            Self::Add(pattern) | Self::Remove(pattern) => pattern,
        }
    }

    pub(super) fn is_addition(&self) -> bool {
        matches!(self, Self::Add(_))
    }

    /// What becomes of `patterns`, or `None` if they stay as they are.
    pub(super) fn apply_to(&self, patterns: &[Pattern]) -> Result<Option<Vec<Pattern>>, Error> {
        let is_present = patterns.contains(self.pattern());
        match self {
            Self::Add(_) if is_present => Ok(None),
            Self::Add(added) if patterns.len() >= limits::PATTERNS => Err(Error::invalid(format!(
                "the consumer has {} patterns, which is the limit; remove one before adding {:?}",
                limits::PATTERNS,
                added.as_str()
            ))),
            Self::Add(added) => Ok(Some(patterns.iter().chain([added]).cloned().collect())),
            Self::Remove(removed) if is_present => {
                Ok(Some(patterns.iter().filter(|own| *own != removed).cloned().collect()))
            }
            Self::Remove(removed) => Err(Error::invalid(format!(
                "the consumer does not have the pattern {:?}; only a pattern that was given to it can be removed",
                removed.as_str()
            ))),
        }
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
pub(super) struct HistoryScope {
    /// The subjects that the consumer had when it asked. A pattern that is added later brings its own
    /// history.
    pub wanted: Coverage,
    /// `None` for the history that precedes all of the consumer's live events.
    pub added: Option<AddedHistory>,
}
