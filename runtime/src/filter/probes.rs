//! The quick form of a filter that only compares a typed event's fixed fields with literals.
//!
//! Such tests are never unknown and never fault, so the filter becomes a list of loads, each of which
//! names the next for either outcome.

use std::cmp::Ordering;

use super::compose::{Filter, Node};
use super::evaluate::Binding;
use super::expression::{Comparison, Expression, Form, Literal};
use crate::data::schema::description::Scalar;
use crate::data::schema::{Kind, Method, widen};

/// The bytes of a string, inline or pointing to its text, in rkyv's default format.
const STRING: usize = 8;

#[derive(Debug, Clone, Copy)]
enum Next {
    Probe(u16),
    Done(bool),
}

#[derive(Debug)]
enum Test {
    F64(f64),
    /// The `f32` nearest to the literal, and how that is ordered against the literal once it is widened.
    F32(f32, Ordering),
    /// An integer of this many bytes, with or without a sign.
    Int(usize, bool, i128),
    /// Whether the bits under a mask are these: an inline string and the byte that ends it.
    Inline {
        mask: u64,
        bits: u64,
    },
}

#[derive(Debug)]
struct Probe {
    /// From the end of the event.
    back: usize,
    test: Test,
    /// When the field is less than the literal, equal, greater, or NaN.
    next: [Next; 4],
}

#[derive(Debug)]
pub(super) struct Probes {
    probes: Vec<Probe>,
    first: Next,
}

/// Where to go on when a test holds, and when it does not.
type Exits = (Next, Next);

impl Probes {
    /// `None` unless all of `filter` has a quick form.
    pub fn compile(filter: &Filter, bindings: &[Binding], method: &Method) -> Option<Self> {
        let mut builder = Builder { probes: Vec::new(), method };
        let usable = method.has_default_format() && bindings.len() == filter.path_count();
        let first =
            usable.then(|| builder.filter(filter, bindings, (Next::Done(true), Next::Done(false))))??;
        Some(Self { probes: builder.probes, first })
    }

    /// `None` if the event is too short.
    #[inline]
    pub fn run(&self, payload: &[u8]) -> Option<bool> {
        let mut next = self.first;
        loop {
            let probe = match next {
                Next::Probe(at) => &self.probes[usize::from(at)],
                Next::Done(matches) => return Some(matches),
            };
            let order = probe.test.order(&payload[payload.len().checked_sub(probe.back)?..])?;
            next = probe.next[order.map_or(3, |order| (order as i8 + 1) as usize)];
        }
    }
}

impl Test {
    #[inline]
    fn order(&self, field: &[u8]) -> Option<Option<Ordering>> {
        let word = || field.first_chunk().copied().map(u64::from_le_bytes);
        Some(match *self {
            Self::F64(literal) => f64::from_bits(word()?).partial_cmp(&literal),
            Self::F32(nearest, tie) => {
                f32::from_le_bytes(*field.first_chunk()?).partial_cmp(&nearest).map(|order| order.then(tie))
            }
            Self::Inline { mask, bits } => Some((word()? & mask).cmp(&bits)),
            Self::Int(size, signed, literal) => {
                let bits = match size {
                    1 => (*field.first()?).into(),
                    2 => u16::from_le_bytes(*field.first_chunk()?).into(),
                    4 => u32::from_le_bytes(*field.first_chunk()?).into(),
                    _ => word()?,
                };
                let unused = 64 - 8 * size;
                let int = if signed { i128::from((bits << unused) as i64 >> unused) } else { bits.into() };
                Some(int.cmp(&literal))
            }
        })
    }

    fn new(kind: &Kind, comparison: Comparison, literal: &Literal) -> Option<Self> {
        use Scalar::*;
        let float = match *literal {
            Literal::Int(int) => Some(int as f64),
            Literal::Float(float) => Some(float),
            _ => None,
        };
        match (kind, literal) {
            (Kind::Scalar(F64), _) => float.map(Self::F64),
            (Kind::Scalar(F32), _) => widen(float? as f32)
                .partial_cmp(&float?)
                .map(|tie| Self::F32(float.unwrap_or_default() as f32, tie)),
            (Kind::Scalar(int @ (U8 | U16 | U32 | U64)), Literal::Int(literal)) => {
                Some(Self::Int(int.size(), false, *literal))
            }
            (Kind::Scalar(int @ (I8 | I16 | I32 | I64)), Literal::Int(literal)) => {
                Some(Self::Int(int.size(), true, *literal))
            }
            (Kind::Scalar(Bool), Literal::Bool(literal)) if !comparison.orders() => {
                Some(Self::Int(1, false, (*literal).into()))
            }
            (Kind::String, Literal::Text(text)) if !comparison.orders() && text.len() <= STRING => {
                let mut bytes = [0xff; STRING];
                bytes[..text.len()].copy_from_slice(text.as_bytes());
                let mask = u64::MAX >> (8 * STRING.saturating_sub(text.len() + 1));
                Some(Self::Inline { mask, bits: u64::from_le_bytes(bytes) & mask })
            }
            _ => None,
        }
    }
}

/// Works from the last test to the first, so that each one's exits are known.
struct Builder<'a> {
    probes: Vec<Probe>,
    method: &'a Method,
}

impl Builder<'_> {
    fn series<T>(
        &mut self,
        operands: impl DoubleEndedIterator<Item = T>,
        all: bool,
        (yes, no): Exits,
        mut build: impl FnMut(&mut Self, T, Exits) -> Option<Next>,
    ) -> Option<Next> {
        let link = |rest, operand| build(self, operand, if all { (rest, no) } else { (yes, rest) });
        operands.rev().try_fold(if all { yes } else { no }, link)
    }

    fn filter(
        &mut self,
        filter: &Filter,
        mut bindings: &[Binding],
        exits @ (yes, no): Exits,
    ) -> Option<Next> {
        match filter.node() {
            Node::All => Some(yes),
            Node::Refused(_) => Some(no),
            Node::Types(types) => {
                Some(if types.iter().any(|wanted| wanted.matches(self.method.family(), self.method.name())) {
                    yes
                } else {
                    no
                })
            }
            Node::Text(parsed) => self.expression(&parsed.root, bindings, exits),
            Node::Not(inner) => self.filter(inner, bindings, (no, yes)),
            node @ (Node::And(operands) | Node::Or(operands)) => self.series(
                operands.iter(),
                matches!(node, Node::And(_)),
                exits,
                |builder, operand, exits| {
                    builder.filter(
                        operand,
                        bindings.split_off(bindings.len() - operand.path_count()..)?,
                        exits,
                    )
                },
            ),
        }
    }

    fn expression(
        &mut self,
        expression: &Expression,
        bindings: &[Binding],
        exits @ (yes, no): Exits,
    ) -> Option<Next> {
        match &expression.form {
            form @ (Form::And(operands) | Form::Or(operands)) => self.series(
                operands.iter(),
                matches!(form, Form::And(_)),
                exits,
                |builder, operand, exits| builder.expression(operand, bindings, exits),
            ),
            Form::Not(operand) => self.expression(operand, bindings, (no, yes)),
            Form::Path(_) => self.probe(
                expression,
                Comparison::Equal,
                &Form::Literal(Literal::Bool(true)),
                bindings,
                exits,
            ),
            Form::Compare(comparison, operands) => {
                self.probe(&operands[0], *comparison, &operands[1].form, bindings, exits)
            }
            Form::Between { outside: false, operands } => {
                let below =
                    self.probe(&operands[0], Comparison::AtMost, &operands[2].form, bindings, exits)?;
                self.probe(&operands[0], Comparison::AtLeast, &operands[1].form, bindings, (below, no))
            }
            _ => None,
        }
    }

    fn probe(
        &mut self,
        field: &Expression,
        comparison: Comparison,
        literal: &Form,
        bindings: &[Binding],
        (yes, no): Exits,
    ) -> Option<Next> {
        let (Form::Path(path), Form::Literal(literal)) = (&field.form, literal) else { return None };
        let Binding::Fixed(offset, shape) = &bindings[*path] else { return None };
        let orders = [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None];
        let next = orders.map(|order| if comparison.holds(order) { yes } else { no });
        self.probes.push(Probe {
            back: self.method.root().size - offset,
            test: Test::new(&shape.kind, comparison, literal)?,
            next,
        });
        Some(Next::Probe(self.probes.len() as u16 - 1))
    }
}
