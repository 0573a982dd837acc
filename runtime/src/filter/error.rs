//! Why a filter was refused.

use std::fmt;
use std::sync::Arc;

use crate::base::text::printable;

/// How many characters before and after the fault an error quotes.
const CONTEXT: usize = 40;

/// Why a filter or a field's path was refused.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FilterError {
    cause: Arc<str>,
    /// The column, and the text around it.
    place: Option<(usize, Arc<str>)>,
}

impl FilterError {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { cause: printable(&cause.to_string()).into(), place: None }
    }

    /// A fault at the byte `offset` of `text`.
    pub(super) fn at(text: &str, offset: usize, cause: impl fmt::Display) -> Self {
        let before = text[..offset].chars().count();
        let skipped = before.saturating_sub(CONTEXT);
        let mut rest = text.chars().skip(skipped);
        let quoted: String = rest.by_ref().take(before - skipped + CONTEXT).collect();
        let ellipsis = |cut| if cut { "…" } else { "" };
        let excerpt = format!("{}{quoted}{}", ellipsis(skipped > 0), ellipsis(rest.next().is_some()));
        Self { place: Some((before + 1, printable(&excerpt).into())), ..Self::new(cause) }
    }

    /// Where in the text the fault is, in characters from 1. A filter that is too large has no such place.
    pub fn column(&self) -> Option<usize> {
        self.place.as_ref().map(|(column, _)| *column)
    }
}

impl fmt::Display for FilterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((column, excerpt)) => write!(f, "column {column} of `{excerpt}`: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for FilterError {}
