//! The filter as a value, which composes with others.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

use super::expression::{Language, Parsed};
use super::pattern::Pattern;
use super::scanner::check_size;
use super::{FilterContext, FilterError, Verdict, etcl, sql};
use crate::base::limits::NESTING;
use crate::data::Layout;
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
/// Two are equal if they were built alike. A composition that is over the size or nesting
/// [limit](crate::limits) matches nothing, and is refused wherever it is set.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Filter(Arc<Measured>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Measured {
    /// The bytes of its texts, and at least one for each part.
    size: usize,
    depth: usize,
    paths: usize,
    node: Node,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    All,
    Text(Arc<Parsed>),
    Types(Arc<[EventType]>),
    Not(Filter),
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Refused(FilterError),
}

/// The globs for a family and a type.
#[derive(Debug)]
pub(super) struct EventType {
    pub globs: [Box<str>; 2],
    patterns: [Pattern; 2],
}

impl EventType {
    pub fn matches(&self, family: &str, name: &str) -> bool {
        self.patterns[0].matches(family) && self.patterns[1].matches(name)
    }
}

/// What is compiled from a text is equal if the text is.
macro_rules! equal_by {
    ($($type:ty => |$this:ident| $key:expr,)*) => {$(
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                let ours = { let $this = self; $key };
                ours == { let $this = other; $key }
            }
        }

        impl Eq for $type {}

        impl Hash for $type {
            fn hash<H: Hasher>(&self, state: &mut H) {
                let $this = self;
                $key.hash(state);
            }
        }
    )*};
}

equal_by! {
    Parsed => |parsed| (parsed.language, &parsed.text),
    EventType => |types| (&types.globs[0], &types.globs[1]),
}

impl Filter {
    /// Matches every event.
    pub fn all() -> Self {
        Self::new(Node::All)
    }

    /// Parses an SQL selector, such as `symbol = 'ACME' AND price > 100`. An empty one matches everything.
    pub fn sql(selector: &str) -> Result<Self, FilterError> {
        Self::parse(Language::Sql, selector)
    }

    /// Parses a constraint in Extended TCL, such as `$symbol == 'ACME'`. An empty one matches everything.
    pub fn etcl(constraint: &str) -> Result<Self, FilterError> {
        Self::parse(Language::Etcl, constraint)
    }

    pub(super) fn parse(language: Language, text: &str) -> Result<Self, FilterError> {
        check_size(text.len())?;
        let parsed = match language {
            _ if text.trim().is_empty() => return Ok(Self::all()),
            Language::Sql => sql::parse(text)?,
            Language::Etcl => etcl::parse(text)?,
        };
        Ok(Self::new(Node::Text(Arc::new(parsed))))
    }

    /// Matches events of any of these families and types, where `*` is any run of characters.
    pub fn event_types<F: AsRef<str>, T: AsRef<str>>(
        types: impl IntoIterator<Item = (F, T)>,
    ) -> Result<Self, FilterError> {
        let compile = |(family, name): (F, T)| {
            let globs = [family.as_ref(), name.as_ref()];
            EventType { globs: globs.map(Box::from), patterns: globs.map(Pattern::glob) }
        };
        Self::new(Node::Types(types.into_iter().map(compile).collect())).into_filter()
    }

    /// Matches what both match.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self.node(), other.node()) {
            (Node::All, _) => other,
            (_, Node::All) => self,
            _ => self.join(other, true),
        }
    }

    /// Matches what either matches.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        self.join(other, false)
    }

    /// Matches what this does not. Unlike SQL's `NOT`, that includes events that lack the fields.
    #[must_use]
    #[allow(clippy::should_implement_trait, reason = "it does, and this needs no import")]
    pub fn not(self) -> Self {
        if let Node::Not(inner) = self.node() { inner.clone() } else { Self::new(Node::Not(self)) }
    }

    /// Whether `event` matches. It has not been sent, so its subject is empty, its source and its
    /// sequence are 0, and its time is the present.
    pub fn matches(&self, event: &StructuredEvent) -> bool {
        let now = SystemTime::now().into();
        let facts = FilterContext { priority: event.priority(), sent: now, now, ..FilterContext::default() };
        let judge = |bytes: Vec<u8>| self.compile(&Layout::Structured).eval(&bytes, &facts);
        event.to_bytes().map(judge) == Some(Verdict::Match)
    }

    /// A series of one operator grows in place, so that it gets no deeper.
    fn join(self, other: Self, all: bool) -> Self {
        let mut operands = Vec::new();
        for filter in [self, other] {
            match (Arc::unwrap_or_clone(filter.0), all) {
                (Measured { node: Node::And(series), .. }, true)
                | (Measured { node: Node::Or(series), .. }, false) => operands.extend(series),
                (measured, _) => operands.push(Self(Arc::new(measured))),
            }
        }
        Self::new(if all { Node::And(operands) } else { Node::Or(operands) })
    }

    pub(super) fn new(node: Node) -> Self {
        let (size, paths) = match &node {
            Node::Text(parsed) => (parsed.text.len(), parsed.paths.len()),
            Node::Types(types) => (
                1 + types.iter().flat_map(|wanted| &wanted.globs).map(|glob| glob.len() + 1).sum::<usize>(),
                0,
            ),
            _ => (1, 0),
        };
        let mut measured = Measured { size, depth: 0, paths, node: Node::All };
        let mut refusal = None;
        for operand in node.operands() {
            measured.size += operand.0.size;
            measured.paths += operand.0.paths;
            measured.depth = measured.depth.max(operand.0.depth + 1);
            refusal = refusal.or(operand.check_limits().err());
        }
        let too_deep = || (measured.depth > NESTING).then(too_deep);
        Self(Arc::new(match refusal.or_else(too_deep).or(check_size(measured.size).err()) {
            Some(error) => Measured { size: 1, depth: 0, paths: 0, node: Node::Refused(error) },
            None => Measured { node, ..measured },
        }))
    }

    #[inline]
    pub(super) fn node(&self) -> &Node {
        &self.0.node
    }

    pub(super) fn path_count(&self) -> usize {
        self.0.paths
    }

    pub(super) fn for_each_text(&self, visit: &mut impl FnMut(&Parsed)) {
        match self.node() {
            Node::Text(parsed) => visit(parsed),
            node => node.operands().iter().for_each(|operand| operand.for_each_text(visit)),
        }
    }

    pub(crate) fn is_all(&self) -> bool {
        match self.node() {
            Node::Or(operands) => operands.iter().any(Self::is_all),
            Node::And(operands) => operands.iter().all(Self::is_all),
            node => *node == Node::All,
        }
    }

    pub(crate) fn check_limits(&self) -> Result<(), FilterError> {
        if let Node::Refused(error) = self.node() { Err(error.clone()) } else { Ok(()) }
    }

    /// A filter that a supplier can evaluate, and that matches at least what this one does.
    pub(crate) fn at_source(&self) -> Self {
        Some(self.loosened(true))
            .filter(|filter| filter.check_limits().is_ok() && !filter.is_all())
            .unwrap_or_default()
    }

    /// Replaces each text that depends on where it is evaluated with `instead`.
    fn loosened(&self, instead: bool) -> Self {
        let each = |operands: &[Self]| operands.iter().map(|operand| operand.loosened(instead)).collect();
        match self.node() {
            Node::Text(parsed) if parsed.paths.iter().any(|path| path.depends_on_place()) => {
                if instead {
                    Self::all()
                } else {
                    Self::all().not()
                }
            }
            Node::Not(inner) => inner.loosened(!instead).not(),
            Node::And(operands) => Self::new(Node::And(each(operands))),
            Node::Or(operands) => Self::new(Node::Or(each(operands))),
            _ => self.clone(),
        }
    }
}

pub(super) fn too_deep() -> FilterError {
    FilterError::new(format_args!("the filter is composed deeper than the limit of {NESTING} levels"))
}

impl Node {
    pub fn operands(&self) -> &[Filter] {
        match self {
            Self::Not(inner) => std::slice::from_ref(inner),
            Self::And(operands) | Self::Or(operands) => operands,
            _ => &[],
        }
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
        let series = |operands: &[Self], word| {
            operands.iter().map(|operand| format!("({operand})")).collect::<Vec<_>>().join(word)
        };
        match self.node() {
            Node::All => f.write_str("TRUE"),
            Node::Text(parsed) => f.write_str(&parsed.text),
            Node::Types(types) => write!(
                f,
                "types [{}]",
                types.iter().map(|wanted| wanted.globs.join("/")).collect::<Vec<_>>().join(", ")
            ),
            Node::Not(inner) => write!(f, "not ({inner})"),
            Node::And(operands) => f.write_str(&series(operands, " and ")),
            Node::Or(operands) => f.write_str(&series(operands, " or ")),
            Node::Refused(error) => write!(f, "refused: {error}"),
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.to_string()).finish()
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A [`Filter`], or the text of an SQL selector.
pub trait IntoFilter: sealed::Sealed {
    /// Parses the text, or checks the filter against the limits.
    fn into_filter(self) -> Result<Filter, FilterError>;
}

macro_rules! into_filter {
    ($($($type:ty),* => |$this:ident| $filter:expr;)*) => {$($(
        impl sealed::Sealed for $type {}

        impl IntoFilter for $type {
            fn into_filter(self) -> Result<Filter, FilterError> {
                let $this = &self;
                $filter
            }
        }
    )*)*};
}

into_filter! {
    &str, String, &String => |text| Filter::sql(text);
    Filter, &Filter => |filter| filter.check_limits().map(|()| Filter::clone(filter));
}
