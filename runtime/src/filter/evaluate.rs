//! Evaluates an expression on one event, by the rules of its language.

use std::cmp::Ordering;

use super::datum::{Datum, Unreadable};
use super::event::{Content, FilterContext};
use super::expression::{Comparison, Expression, Form, Language, Literal, Operator, Parsed};
use crate::data::schema::Shape;

/// Why an evaluation ended early.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    Unreadable,
    /// Integer overflow, or integer division by zero.
    Fault,
    /// A missing field or a clash of types, in the language that has no NULL.
    Undefined,
}

impl From<Unreadable> for Stop {
    fn from(_: Unreadable) -> Self {
        Self::Unreadable
    }
}

/// `None` is SQL's unknown.
type Truth = Result<Option<bool>, Stop>;

/// What one layout says of where a path leads.
#[derive(Debug)]
pub(super) enum Binding {
    /// It must be followed in each event.
    Dynamic,
    /// To a value of this shape, this far into the parameters.
    Fixed(usize, Shape),
}

#[derive(Debug)]
pub(super) struct Evaluation<'a> {
    pub parsed: &'a Parsed,
    /// For each path, or else for none.
    pub bindings: &'a [Binding],
    pub content: &'a Content<'a>,
    pub facts: &'a FilterContext<'a>,
}

impl<'a> Evaluation<'a> {
    /// Stops at the first operand that is `decisive`.
    fn series(&self, operands: &'a [Expression], decisive: bool) -> Truth {
        let mut result = Some(!decisive);
        for operand in operands {
            match self.truth(operand)? {
                Some(value) if value == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => result = None,
            }
        }
        Ok(result)
    }

    /// `sql`, unless the language gives up on a missing field or a clash of types.
    fn undefined<T>(&self, sql: T) -> Result<T, Stop> {
        if self.parsed.language == Language::Sql { Ok(sql) } else { Err(Stop::Undefined) }
    }

    pub fn truth(&self, expression: &'a Expression) -> Truth {
        match &expression.form {
            Form::Not(operand) => Ok(self.truth(operand)?.map(|value| !value)),
            Form::Exists(path) => Ok(Some(!matches!(self.load(*path)?, Datum::Null))),
            Form::IsNull(operand) => Ok(Some(matches!(self.value(operand)?, Datum::Null))),
            Form::Compare(comparison, operands) => {
                self.compare(*comparison, &self.value(&operands[0])?, &operands[1])
            }
            Form::Between { outside, operands } => self.between(*outside, operands),
            Form::In(operand, set) => Ok(match self.value(operand)? {
                Datum::Null => None,
                Datum::Int(int) => Some(set.has_int(int)),
                Datum::Float(float) => Some(set.has_float(float)),
                other => Some(other.text().is_some_and(|text| set.has_text(text))),
            }),
            Form::Like(operand, pattern) => Ok(match self.value(operand)? {
                Datum::Null => None,
                other => Some(other.text().is_some_and(|text| pattern.matches(text))),
            }),
            Form::Substring(operands) => self.substring(operands),
            Form::Element(operands) => self.element(operands),
            Form::And(operands) => self.series(operands, false),
            Form::Or(operands) => self.series(operands, true),
            Form::Literal(_) | Form::Path(_) | Form::Sign { .. } | Form::Arithmetic(..) => {
                match self.value(expression)? {
                    Datum::Bool(value) => Ok(Some(value)),
                    _ => self.undefined(None),
                }
            }
        }
    }

    fn compare(&self, comparison: Comparison, left: &Datum<'a>, right: &'a Expression) -> Truth {
        match (left, &self.value(right)?) {
            (Datum::Null, _) | (_, Datum::Null) => self.undefined(None),
            (Datum::Bool(_), _) if comparison.orders() && self.parsed.language == Language::Sql => {
                Ok(Some(false))
            }
            (left, right) => order(left, right)
                .map_or(self.undefined(Some(false)), |order| Ok(Some(comparison.holds(order)))),
        }
    }

    fn between(&self, outside: bool, [value, low, high]: &'a [Expression; 3]) -> Truth {
        let value = self.value(value)?;
        let (below, above) = if outside {
            (Comparison::Less, Comparison::Greater)
        } else {
            (Comparison::AtLeast, Comparison::AtMost)
        };
        let sides = [self.compare(below, &value, low)?, self.compare(above, &value, high)?];
        Ok(if sides.contains(&Some(outside)) { Some(outside) } else { sides[0].and(sides[1]) })
    }

    fn substring(&self, [part, whole]: &'a [Expression; 2]) -> Truth {
        let (part, whole) = (self.value(part)?, self.value(whole)?);
        part.text().zip(whole.text()).map(|(part, whole)| Some(whole.contains(part))).ok_or(Stop::Undefined)
    }

    fn element(&self, [wanted, list]: &'a [Expression; 2]) -> Truth {
        match (self.value(wanted)?, self.value(list)?) {
            (Datum::Null, _) => Err(Stop::Undefined),
            (wanted, Datum::List(list)) => {
                let is_wanted =
                    |element| Ok((order(&wanted, &element) == Some(Some(Ordering::Equal))).then_some(()));
                Ok(Some(list.find(is_wanted)?.is_some()))
            }
            _ => Err(Stop::Undefined),
        }
    }

    fn load(&self, path: usize) -> Result<Datum<'a>, Unreadable> {
        match (self.bindings.get(path), self.content) {
            (Some(Binding::Fixed(offset, shape)), Content::Typed(_, root)) => {
                Datum::at(root.inner(*offset, shape))
            }
            _ => self.content.resolve(&self.parsed.paths[path], self.facts),
        }
    }

    fn value(&self, expression: &'a Expression) -> Result<Datum<'a>, Stop> {
        Ok(match &expression.form {
            Form::Literal(Literal::Bool(bool)) => Datum::Bool(*bool),
            Form::Literal(Literal::Int(int)) => Datum::Int(*int),
            Form::Literal(Literal::Float(float)) => Datum::Float(*float),
            Form::Literal(Literal::Text(text)) => Datum::Str(text),
            Form::Path(path) => self.load(*path)?,
            Form::Sign { negative, operand } => {
                self.apply(&Datum::Int(if *negative { -1 } else { 1 }), Operator::Multiply, operand)?
            }
            Form::Arithmetic(first, rest) => {
                rest.iter().try_fold(self.value(first)?, |left, (operator, right)| {
                    self.apply(&left, *operator, right)
                })?
            }
            _ => self.truth(expression)?.map_or(Datum::Null, Datum::Bool),
        })
    }

    fn apply(&self, left: &Datum<'a>, operator: Operator, right: &'a Expression) -> Result<Datum<'a>, Stop> {
        let number = |datum: &Datum<'a>| match *datum {
            Datum::Bool(bool) if self.parsed.language == Language::Etcl => Datum::Int(bool.into()),
            other => other,
        };
        let (left, right) = match (number(left), number(&self.value(right)?)) {
            (Datum::Int(left), Datum::Int(right)) => {
                return integer(left, operator, right).map(Datum::Int).ok_or(Stop::Fault);
            }
            (Datum::Int(left), Datum::Float(right)) => (left as f64, right),
            (Datum::Float(left), Datum::Int(right)) => (left, right as f64),
            (Datum::Float(left), Datum::Float(right)) => (left, right),
            _ => return self.undefined(Datum::Null),
        };
        Ok(Datum::Float(match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
        }))
    }
}

/// The result must fit an `i64` if both operands do, and 64 bits of either sign if both do.
fn integer(left: i128, operator: Operator, right: i128) -> Option<i128> {
    let result = match operator {
        Operator::Add => left.checked_add(right),
        Operator::Subtract => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        Operator::Divide => left.checked_div(right),
    }?;
    let ranges = [i64::MAX.into(), u64::MAX.into()].map(|most| i128::from(i64::MIN)..=most);
    let narrowest = ranges.iter().find(|range| range.contains(&left) && range.contains(&right));
    narrowest.is_none_or(|range| range.contains(&result)).then_some(result)
}

/// The order of two values, which NaN lacks, if they are of like types.
fn order(left: &Datum<'_>, right: &Datum<'_>) -> Option<Option<Ordering>> {
    Some(match (left, right) {
        (Datum::Bool(left), Datum::Bool(right)) => left.partial_cmp(right),
        (Datum::Int(left), Datum::Int(right)) => left.partial_cmp(right),
        (Datum::Int(left), Datum::Float(right)) => (*left as f64).partial_cmp(right),
        (Datum::Float(left), Datum::Int(right)) => left.partial_cmp(&(*right as f64)),
        (Datum::Float(left), Datum::Float(right)) => left.partial_cmp(right),
        _ => left.text()?.partial_cmp(right.text()?),
    })
}
