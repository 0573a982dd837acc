//! Refuses a filter that cannot mean what it says: from its text alone, or given a consumer's methods.

use std::fmt;

use super::expression::{Comparison, Expression, Form, Language, Literal, Parsed};
use super::path::{Fact, Path, Root, Step};
use super::reach::{Types, reach};
use super::{Filter, FilterError};
use crate::base::error::Error;
use crate::data::schema::Method;

/// Checks that conditions stand where conditions must, and numbers where numbers must.
pub(super) fn without_schema(parsed: &Parsed) -> Result<(), FilterError> {
    let checker = Checker { parsed, paths: None, methods: &[] };
    match (parsed.language, &parsed.root.form) {
        // Here a clash is an error only once it is evaluated, and `TRUE or 1/0` is valid.
        (
            Language::Etcl,
            Form::And(_)
            | Form::Or(_)
            | Form::Not(_)
            | Form::Compare(..)
            | Form::Substring(_)
            | Form::Element(_),
        ) => Ok(()),
        (Language::Etcl, Form::Sign { .. } | Form::Arithmetic(..)) => {
            Err(checker.mismatch(&parsed.root, Types::BOOL, Types::NUMBER))
        }
        _ => checker.require(&parsed.root, Types::BOOL),
    }
}

impl Filter {
    /// Refuses a filter that is too large, or that could never match the methods of a typed consumer.
    pub(crate) fn check_for(&self, expected: Option<&[Method]>) -> Result<(), Error> {
        let checked =
            self.check_limits().and_then(|()| expected.map_or(Ok(()), |methods| self.check(methods)));
        checked.map_err(Error::invalid)
    }

    /// Refuses a field that none of `methods` has, and a comparison that can hold for none.
    pub(crate) fn check(&self, methods: &[Method]) -> Result<(), FilterError> {
        let mut result = Ok(());
        self.for_each_text(&mut |parsed| result = result.clone().and_then(|()| against(parsed, methods)));
        result
    }
}

fn against(parsed: &Parsed, methods: &[Method]) -> Result<(), FilterError> {
    let types = |path: &Path| match path.root {
        Root::Fact(_) if !path.steps.is_empty() => Err("this header has no parts".to_owned()),
        Root::Fact(
            Fact::Priority | Fact::Sequence | Fact::Time | Fact::Clock | Fact::RecordId | Fact::RecordTime,
        ) => Ok(Types::NUMBER),
        Root::Fact(_) => Ok(Types::TEXT),
        Root::Header => Err("typed events have no header properties".to_owned()),
        Root::Body => Err("typed events have no body".to_owned()),
        _ if path.falls_back_to_priority() => {
            Ok(field_types(&path.steps, methods).unwrap_or_default() | Types::NUMBER)
        }
        _ => field_types(&path.steps, methods),
    };
    let located = |path: &Path| {
        let is_quoted = parsed.text[path.offset..].starts_with('"');
        let hint = if is_quoted { "; a string takes single quotes" } else { "" };
        types(path).map_err(|cause| FilterError::at(&parsed.text, path.offset, cause + hint))
    };
    let paths = parsed.paths.iter().map(located).collect::<Result<_, _>>()?;
    Checker { parsed, paths: Some(paths), methods }.require(&parsed.root, Types::BOOL)
}

/// What the field at `steps` can be, or why none of `methods` has it.
pub(super) fn field_types(steps: &[Step], methods: &[Method]) -> Result<Types, String> {
    let mut reached = reach(steps, methods);
    if reached.types != Types::default() {
        return Ok(reached.types);
    }
    let family = methods.first().map_or("the interface", Method::family);
    Err(match steps.get(reached.steps) {
        Some(Step::Name(name) | Step::Lookup(name)) => {
            reached.names.sort_by_cached_key(|known| distance(name, known));
            let hint = reached.names.first().map(|nearest| format!("; the nearest is `{nearest}`"));
            let is_header =
                reached.steps == 0 && matches!(&**name, "priority" | "subject" | "type" | "family" | "seq");
            let hint = if is_header { Some(format!("; the header is `${name}`")) } else { hint };
            format!(
                "no method of {family} has a field `{name:.80}`{}{}",
                if reached.steps > 0 { " there" } else { "" },
                hint.unwrap_or_default()
            )
        }
        _ => format!("no method of {family} has anything at this path"),
    })
}

/// How many characters must be inserted, removed or replaced, ignoring case.
fn distance(one: &str, other: &str) -> usize {
    let letters = |text: &str| text.to_lowercase().chars().take(80).collect::<Vec<_>>();
    let (one, other) = (letters(one), letters(other));
    let mut row: Vec<_> = (0..=other.len()).collect();
    for letter in one {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, known) in other.iter().enumerate() {
            let replaced = std::mem::replace(&mut diagonal, row[at + 1]) + usize::from(letter != *known);
            row[at + 1] = replaced.min(row[at] + 1).min(diagonal + 1);
        }
    }
    row[other.len()]
}

struct Checker<'a> {
    parsed: &'a Parsed,
    /// What each path can lead to, if there is a schema.
    paths: Option<Vec<Types>>,
    methods: &'a [Method],
}

impl Checker<'_> {
    fn error(&self, at: &Expression, cause: impl fmt::Display) -> FilterError {
        FilterError::at(&self.parsed.text, at.offset, cause)
    }

    fn mismatch(&self, at: &Expression, wanted: Types, found: Types) -> FilterError {
        self.error(at, format_args!("expected {wanted}, and this is {found}"))
    }

    fn require(&self, expression: &Expression, wanted: Types) -> Result<(), FilterError> {
        let found = self.types(expression)?;
        if found.overlaps(wanted) { Ok(()) } else { Err(self.mismatch(expression, wanted, found)) }
    }

    /// Without a schema, a comparison of unlike types is merely false.
    fn compare(&self, at: &Expression, left: Types, right: Types, ordered: bool) -> Result<(), FilterError> {
        let bools =
            if ordered && self.parsed.language == Language::Sql { Types::default() } else { Types::BOOL };
        let comparable = [Types::NUMBER, Types::TEXT, bools]
            .into_iter()
            .any(|like| left.overlaps(like) && right.overlaps(like));
        if comparable || self.paths.is_none() {
            return Ok(());
        }
        Err(self.error(
            at,
            format_args!(
                "this {} {left} with {right}, which is never true",
                if ordered { "orders" } else { "compares" }
            ),
        ))
    }

    /// Refuses `text` where `value` is a method's name or a variant, and none is called that.
    fn require_name(&self, value: &Expression, text: &str) -> Result<(), FilterError> {
        let Form::Path(path) = value.form else { return Ok(()) };
        let path = &self.parsed.paths[path];
        let (what, names) = match (path.root, reach(&path.steps, self.methods)) {
            (Root::Fact(Fact::Type), _) => ("method", self.methods.iter().map(Method::name).collect()),
            (Root::Fields | Root::FieldFirst | Root::HeaderFirst, reached) if !reached.has_free_text => {
                ("variant", reached.variants)
            }
            _ => return Ok(()),
        };
        match names.iter().min_by_key(|name| distance(text, name)).filter(|_| !names.contains(&text)) {
            Some(nearest) => Err(self
                .error(value, format_args!("no {what} is called '{text:.80}'; the nearest is '{nearest}'"))),
            None => Ok(()),
        }
    }

    fn types(&self, expression: &Expression) -> Result<Types, FilterError> {
        let number =
            if self.parsed.language == Language::Etcl { Types::NUMBER | Types::BOOL } else { Types::NUMBER };
        match &expression.form {
            Form::Literal(Literal::Int(_) | Literal::Float(_)) => return Ok(Types::NUMBER),
            Form::Literal(Literal::Text(_)) => return Ok(Types::TEXT),
            Form::Path(path) => return Ok(self.paths.as_ref().map_or(Types::ANY, |paths| paths[*path])),
            Form::Sign { operand, .. } => return self.require(operand, number).map(|()| Types::NUMBER),
            Form::Arithmetic(first, rest) => {
                let mut operands = [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand));
                return operands
                    .try_for_each(|operand| self.require(operand, number))
                    .map(|()| Types::NUMBER);
            }
            Form::Literal(Literal::Bool(_)) | Form::Exists(_) => {}
            Form::IsNull(operand) => _ = self.types(operand)?,
            Form::Compare(comparison, operands) => {
                self.compare(
                    expression,
                    self.types(&operands[0])?,
                    self.types(&operands[1])?,
                    comparison.orders(),
                )?;
                for (value, other) in [(&operands[0], &operands[1]), (&operands[1], &operands[0])] {
                    if let (Comparison::Equal | Comparison::Unequal, Form::Literal(Literal::Text(text))) =
                        (comparison, &other.form)
                    {
                        self.require_name(value, text)?;
                    }
                }
            }
            Form::Between { operands, .. } => {
                let value = self.types(&operands[0])?;
                operands[1..]
                    .iter()
                    .try_for_each(|bound| self.compare(expression, value, self.types(bound)?, true))?;
            }
            Form::In(operand, set) => {
                let kinds =
                    [(set.texts.len(), Types::TEXT), (set.ints.len() + set.floats.len(), Types::NUMBER)];
                let listed = kinds
                    .into_iter()
                    .filter(|(count, _)| *count > 0)
                    .fold(Types::default(), |all, (_, kind)| all | kind);
                self.compare(expression, self.types(operand)?, listed, false)?;
                set.texts.iter().try_for_each(|text| self.require_name(operand, text))?;
            }
            Form::Like(operand, _) => self.require(operand, Types::TEXT)?,
            Form::Substring(operands) => {
                operands.iter().try_for_each(|operand| self.require(operand, Types::TEXT))?
            }
            Form::Element(operands) => {
                self.types(&operands[0]).and_then(|_| self.require(&operands[1], Types::LIST))?
            }
            Form::Not(operand) => self.require(operand, Types::BOOL)?,
            Form::And(operands) | Form::Or(operands) => {
                operands.iter().try_for_each(|operand| self.require(operand, Types::BOOL))?
            }
        }
        Ok(Types::BOOL)
    }
}
