//! The tree that both languages parse to.
//!
//! A run of one operator is a list and not a ladder, so only brackets and prefixes deepen the tree.

use std::cmp::Ordering;

use super::path::Path;
use super::pattern::Pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Language {
    Sql,
    Etcl,
}

/// One text, parsed.
#[derive(Debug)]
pub(super) struct Parsed {
    pub language: Language,
    pub text: Box<str>,
    pub root: Expression,
    /// Expressions name these by position.
    pub paths: Vec<Path>,
}

#[derive(Debug)]
pub(super) struct Expression {
    /// Where it starts in the text, in bytes.
    pub offset: usize,
    pub form: Form,
}

#[derive(Debug)]
pub(super) enum Form {
    Literal(Literal),
    Path(usize),
    /// Whether the path leads to anything but null.
    Exists(usize),
    Sign {
        negative: bool,
        operand: Box<Expression>,
    },
    Arithmetic(Box<Expression>, Vec<(Operator, Expression)>),
    Compare(Comparison, Box<[Expression; 2]>),
    /// A value, and its lower and upper bound.
    Between {
        outside: bool,
        operands: Box<[Expression; 3]>,
    },
    In(Box<Expression>, Box<Set>),
    Like(Box<Expression>, Box<Pattern>),
    IsNull(Box<Expression>),
    /// The first occurs inside the second, which are strings.
    Substring(Box<[Expression; 2]>),
    /// The first equals an element of the second.
    Element(Box<[Expression; 2]>),
    Not(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Literal {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Box<str>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    /// `None` is the order of NaN and any number.
    #[inline]
    pub fn holds(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else { return self == Self::Unequal };
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    pub fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::Unequal)
    }
}

/// The literals of an `IN`, each kind sorted.
#[derive(Debug, Default)]
pub(super) struct Set {
    pub texts: Vec<Box<str>>,
    pub ints: Vec<i128>,
    pub floats: Vec<f64>,
}

impl Set {
    pub fn sort(&mut self) {
        self.texts.sort_unstable();
        self.ints.sort_unstable();
        self.floats.sort_unstable_by(f64::total_cmp);
    }

    pub fn has_text(&self, text: &str) -> bool {
        self.texts.binary_search_by(|known| (**known).cmp(text)).is_ok()
    }

    pub fn has_int(&self, int: i128) -> bool {
        self.ints.binary_search(&int).is_ok() || holds_float(&self.floats, |known| known, int as f64)
    }

    pub fn has_float(&self, float: f64) -> bool {
        holds_float(&self.floats, |known| known, float) || holds_float(&self.ints, |int| int as f64, float)
    }
}

fn holds_float<T: Copy>(sorted: &[T], widen: impl Fn(T) -> f64, float: f64) -> bool {
    sorted.binary_search_by(|known| widen(*known).partial_cmp(&float).unwrap_or(Ordering::Less)).is_ok()
}

impl Expression {
    pub fn new(offset: usize, form: Form) -> Self {
        Self { offset, form }
    }

    /// Applies `form` to this expression, and keeps its place.
    pub fn wrap(self, form: impl FnOnce(Box<Self>) -> Form) -> Self {
        Self::new(self.offset, form(Box::new(self)))
    }

    /// Applies `form` to this expression and `other`.
    pub fn pair(self, other: Self, form: impl FnOnce(Box<[Self; 2]>) -> Form) -> Self {
        Self::new(self.offset, form(Box::new([self, other])))
    }
}
