//! [`Filter`], the type by which applications and the rest of the crate use this folder.

use std::fmt;
use std::time::SystemTime;

use super::content::FilterContext;
use super::error::FilterError;
use super::expression::{Junction, Language};
use super::program::{Program, Verdict};
use super::term::{Term, TermKind, TypeGlob};
use super::{check, wire};
use crate::base::error::Error;
use crate::data::Layout;
use crate::data::schema::Method;
use crate::data::structured::StructuredEvent;

/// A test of events, whether typed or structured. It is cheap to clone, and the default matches everything.
///
/// ```
/// use fanfare::{Filter, StructuredEvent};
///
/// let filter = Filter::sql("price > 100")?.or(Filter::event_types([("*", "halt*")])?);
/// assert!(filter.matches(&StructuredEvent::new("Quotes", "quote").with_field("price", 103.5)));
/// assert!(!(!filter).matches(&StructuredEvent::new("Quotes", "halted")));
/// # Ok::<(), fanfare::FilterError>(())
/// ```
///
/// Two filters are equal if they were built alike. A composition that is over the size or nesting
/// [limit](crate::limits) matches nothing, and is refused wherever it is set.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Filter(Term);

impl Filter {
    /// Matches every event.
    pub fn all() -> Self {
        Self(Term::all())
    }

    /// Parses an SQL selector, such as `symbol = 'ACME' AND price > 100`. An empty one matches everything.
    pub fn sql(selector: &str) -> Result<Self, FilterError> {
        Term::parse(Language::Sql, selector).map(Self)
    }

    /// Parses a constraint in Extended TCL, such as `$symbol == 'ACME'`. An empty one matches everything.
    pub fn etcl(constraint: &str) -> Result<Self, FilterError> {
        Term::parse(Language::Etcl, constraint).map(Self)
    }

    /// Matches events of any of these families and types, where `*` is any run of characters.
    pub fn event_types<F: AsRef<str>, T: AsRef<str>>(
        types: impl IntoIterator<Item = (F, T)>,
    ) -> Result<Self, FilterError> {
        let globs = types.into_iter().map(|(family, name)| TypeGlob::new(family.as_ref(), name.as_ref()));
        Term::try_new(TermKind::Types(globs.collect())).map(Self)
    }

    /// Matches the events that both filters match.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self.0.kind(), other.0.kind()) {
            (TermKind::All, _) => other,
            (_, TermKind::All) => self,
            _ => Self(self.0.join(Junction::And, other.0)),
        }
    }

    /// Matches the events that either filter matches.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(self.0.join(Junction::Or, other.0))
    }

    /// Matches the events that this filter does not. Unlike SQL's `NOT`, it matches events that lack the
    /// fields.
    #[must_use]
    #[allow(clippy::should_implement_trait, reason = "`Not` is implemented too, but this needs no import")]
    pub fn not(self) -> Self {
        Self(self.0.negate())
    }

    /// Whether `event` matches. The event has not been sent, so its subject is empty, its source and its
    /// sequence are 0, and its time is the present.
    pub fn matches(&self, event: &StructuredEvent) -> bool {
        let now = SystemTime::now().into();
        let context =
            FilterContext { priority: event.priority(), sent: now, now, ..FilterContext::default() };
        let Some(payload) = event.to_bytes() else { return false };
        self.compile(&Layout::Structured).eval(&payload, &context) == Verdict::Match
    }

    /// Encodes the filter in a form that [`from_bytes`](Self::from_bytes) reads in any later version.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        wire::encode(&self.0, &mut bytes);
        bytes
    }

    /// Parses what [`to_bytes`](Self::to_bytes) wrote, under the same limits as any filter.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FilterError> {
        wire::decode(bytes).map(Self)
    }

    /// Prepares the filter for the events of one layout.
    pub(crate) fn compile(&self, layout: &Layout) -> Program {
        Program::new(&self.0, layout)
    }

    /// Whether the filter is known to match every event, so that it need not be evaluated.
    pub(crate) fn is_all(&self) -> bool {
        self.0.is_all()
    }

    /// A filter that a supplier can evaluate before it sends, and that matches at least what this one does.
    pub(crate) fn at_source(&self) -> Self {
        Self(self.0.at_source())
    }

    /// A filter that reads no event's content, and that matches at least what this one does.
    pub(crate) fn without_content(&self) -> Self {
        Self(self.0.without_content())
    }

    /// Refuses a composition that is too large or too deep.
    pub(crate) fn check_limits(&self) -> Result<(), FilterError> {
        self.0.check_limits()
    }

    /// Refuses a field that none of `methods` has, and a comparison that can hold for none of them.
    pub(crate) fn check(&self, methods: &[Method]) -> Result<(), FilterError> {
        for parsed in self.0.texts() {
            check::against_methods(parsed, methods)?;
        }
        Ok(())
    }

    /// Makes every check that a consumer needs. `expected` holds the methods of a typed consumer, and is
    /// `None` for any other.
    pub(crate) fn check_for(&self, expected: Option<&[Method]>) -> Result<(), Error> {
        self.check_limits().map_err(Error::invalid)?;
        if let Some(methods) = expected {
            self.check(methods).map_err(Error::invalid)?;
        }
        Ok(())
    }
}

impl Default for Filter {
    fn default() -> Self {
        Self::all()
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::not(self)
    }
}

impl std::str::FromStr for Filter {
    type Err = FilterError;

    /// Parses an SQL selector.
    fn from_str(selector: &str) -> Result<Self, FilterError> {
        Self::sql(selector)
    }
}

/// For people to read: the text of a plain filter, or the parts of a composed one.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

mod sealed {
    /// Keeps other crates from implementing [`IntoFilter`](super::IntoFilter).
    pub trait Sealed {}

    impl Sealed for &str {}
    impl Sealed for String {}
    impl Sealed for &String {}
    impl Sealed for super::Filter {}
    impl Sealed for &super::Filter {}
}

/// A [`Filter`], or the text of an SQL selector.
pub trait IntoFilter: sealed::Sealed {
    /// Parses the text, or checks the filter against the limits.
    fn into_filter(self) -> Result<Filter, FilterError>;
}

impl IntoFilter for &str {
    fn into_filter(self) -> Result<Filter, FilterError> {
        Filter::sql(self)
    }
}

impl IntoFilter for String {
    fn into_filter(self) -> Result<Filter, FilterError> {
        Filter::sql(&self)
    }
}

impl IntoFilter for &String {
    fn into_filter(self) -> Result<Filter, FilterError> {
        Filter::sql(self)
    }
}

impl IntoFilter for Filter {
    fn into_filter(self) -> Result<Filter, FilterError> {
        self.check_limits()?;
        Ok(self)
    }
}

impl IntoFilter for &Filter {
    fn into_filter(self) -> Result<Filter, FilterError> {
        self.clone().into_filter()
    }
}
