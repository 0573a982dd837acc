//! Parses SQL selectors. Each function is one level of precedence, loosest first.

use super::check;
use super::expression::{Comparison, Expression, Form, Language, Literal, Parsed, Set};
use super::path::{Fact, Root, Step};
use super::pattern::Pattern;
use super::scanner::{Parse, Scanner};

const KEYWORDS: [&str; 11] =
    ["AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"];

pub(super) fn parse(text: &str) -> Parse<Parsed> {
    let parsed = Scanner::new(Language::Sql, text)?.parse(disjunction)?;
    check::without_schema(&parsed).map(|()| parsed)
}

/// Parses a text that is only the path of a field.
pub(super) fn parse_field(text: &str) -> Parse<Vec<Step>> {
    let mut scanner = Scanner::new(Language::Sql, text)?;
    let steps = steps(&mut scanner)?;
    scanner.skip_space();
    if scanner.rest().is_empty() {
        return Ok(steps);
    }
    Err(scanner.expected("`.`, `[` or the end (a name with other characters goes in double quotes)"))
}

fn disjunction(scanner: &mut Scanner<'_>) -> Parse {
    scanner.series("OR", |scanner| scanner.series("AND", negation, Form::And), Form::Or)
}

fn negation(scanner: &mut Scanner<'_>) -> Parse {
    let offset = scanner.offset;
    if scanner.keyword("NOT") {
        return Ok(Expression::new(offset, Form::Not(Box::new(scanner.nested(negation)?))));
    }
    let left = scanner.sum(factor)?;
    test(scanner, left)
}

/// A comparison or a test of `left`, if one follows.
fn test(scanner: &mut Scanner<'_>, left: Expression) -> Parse {
    if scanner.rest().starts_with("==") {
        return Err(scanner.error(scanner.offset, "SQL compares with `=`, not `==`"));
    }
    let equality = scanner.one_of(&[("=", Comparison::Equal), ("<>", Comparison::Unequal)]);
    if let Some(comparison) = equality.or_else(|| scanner.inequality()) {
        return Ok(left.pair(scanner.sum(factor)?, |operands| Form::Compare(comparison, operands)));
    }
    let (is, negated) = (scanner.keyword("IS"), scanner.keyword("NOT"));
    let tested = if is {
        scanner.keyword("NULL").then(|| left.wrap(Form::IsNull)).ok_or_else(|| scanner.expected("NULL"))?
    } else if scanner.keyword("BETWEEN") {
        return between(scanner, left, negated);
    } else if scanner.keyword("IN") {
        let set = set(scanner)?;
        left.wrap(|left| Form::In(left, Box::new(set)))
    } else if scanner.keyword("LIKE") {
        let pattern = pattern(scanner)?;
        left.wrap(|left| Form::Like(left, Box::new(pattern)))
    } else if negated {
        return Err(scanner.expected("BETWEEN, IN or LIKE"));
    } else {
        left
    };
    Ok(if negated { tested.wrap(Form::Not) } else { tested })
}

fn between(scanner: &mut Scanner<'_>, value: Expression, outside: bool) -> Parse {
    let low = scanner.sum(factor)?;
    if !scanner.keyword("AND") {
        return Err(scanner.expected("AND and an upper bound"));
    }
    let high = scanner.sum(factor)?;
    Ok(Expression::new(value.offset, Form::Between { outside, operands: Box::new([value, low, high]) }))
}

fn set(scanner: &mut Scanner<'_>) -> Parse<Set> {
    let mut set = Set::default();
    scanner.require("(")?;
    loop {
        let Expression { offset, form } = factor(scanner)?;
        match form {
            Form::Literal(Literal::Text(text)) => set.texts.push(text),
            Form::Literal(Literal::Int(int)) => set.ints.push(int),
            Form::Literal(Literal::Float(float)) => set.floats.push(float),
            _ => return Err(scanner.error(offset, "expected a string in single quotes or a number")),
        }
        if !scanner.symbol(",") {
            set.sort();
            return scanner.require(")").map(|()| set);
        }
    }
}

fn pattern(scanner: &mut Scanner<'_>) -> Parse<Pattern> {
    let (offset, text) = (scanner.offset, string(scanner)?);
    let mut escape = None;
    if scanner.keyword("ESCAPE") {
        let (offset, text) = (scanner.offset, string(scanner)?);
        escape = Some(text.parse().map_err(|_| scanner.error(offset, "ESCAPE takes exactly one character"))?);
    }
    Pattern::like(&text, escape).map_err(|cause| scanner.error(offset, cause))
}

fn factor(scanner: &mut Scanner<'_>) -> Parse {
    if let Some(signed) = scanner.signed(factor) {
        return signed;
    }
    if scanner.symbol("(") {
        return scanner.bracketed(disjunction);
    }
    Ok(Expression::new(scanner.offset, atom(scanner)?))
}

fn atom(scanner: &mut Scanner<'_>) -> Parse<Form> {
    let (offset, word) = (scanner.offset, scanner.peek_word());
    Ok(Form::Literal(if scanner.starts_with_number() {
        number(scanner)?
    } else if scanner.rest().starts_with('\'') {
        Literal::Text(string(scanner)?.into())
    } else if scanner.keyword("TRUE") {
        Literal::Bool(true)
    } else if scanner.keyword("FALSE") {
        Literal::Bool(false)
    } else if scanner.keyword("NULL") {
        return Err(scanner.error(offset, "nothing equals NULL; test for it with IS NULL or IS NOT NULL"));
    } else if KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)) {
        return Err(scanner.expected("a value (a field named like a keyword goes in double quotes)"));
    } else if word.is_empty() && !scanner.rest().starts_with('"') {
        return Err(scanner.expected("a value"));
    } else {
        let mut steps = steps(scanner)?;
        let root = fact(word).inspect(|_| drop(steps.remove(0))).map_or(Root::FieldFirst, Root::Fact);
        return Ok(Form::Path(scanner.path(offset, root, steps)));
    }))
}

fn fact(name: &str) -> Option<Fact> {
    Some(match name {
        "$subject" => Fact::Subject,
        "$family" => Fact::Family,
        "$type" | "JMSType" => Fact::Type,
        "$name" => Fact::Name,
        "$priority" | "JMSPriority" => Fact::Priority,
        "$source" => Fact::Source,
        "$record_id" => Fact::RecordId,
        "$record_time" => Fact::RecordTime,
        "$seq" => Fact::Sequence,
        "$time" | "JMSTimestamp" => Fact::Time,
        _ => return None,
    })
}

fn steps(scanner: &mut Scanner<'_>) -> Parse<Vec<Step>> {
    let name = |scanner: &mut Scanner<'_>| {
        let name = if scanner.rest().starts_with('"') {
            quoted(scanner, "\"")?
        } else {
            scanner.word("a field's name")?.into()
        };
        Ok(Step::Name(name.into()))
    };
    let mut steps = vec![name(scanner)?];
    loop {
        steps.push(match () {
            () if scanner.take("[") => scanner.index()?,
            () if !scanner.take(".") => return Ok(steps),
            () if scanner.starts_with_digit() => Step::Position(scanner.position()?),
            () => name(scanner)?,
        });
    }
}

fn string(scanner: &mut Scanner<'_>) -> Parse<String> {
    if !scanner.rest().starts_with('\'') {
        return Err(scanner.expected("a string in single quotes"));
    }
    quoted(scanner, "'").inspect(|_| scanner.skip_space())
}

/// The text between two of `quote`, where a doubled one stands for itself.
fn quoted(scanner: &mut Scanner<'_>, quote: &str) -> Parse<String> {
    let (offset, mut text) = (scanner.offset, String::new());
    scanner.take(quote);
    loop {
        text += scanner.take_while(|char| !quote.starts_with(char));
        if !scanner.take(quote) {
            return Err(scanner.error(offset, format_args!("this {quote} is never closed")));
        }
        if !scanner.take(quote) {
            return Ok(text);
        }
        text += quote;
    }
}

/// A number, as Java writes it.
fn number(scanner: &mut Scanner<'_>) -> Parse<Literal> {
    let start = scanner.offset;
    let mut any_of = |symbols: [&str; 2]| symbols.iter().any(|symbol| scanner.take(symbol));
    let radix = any_of(["0x", "0X"]).then_some(16).or_else(|| any_of(["0b", "0B"]).then_some(2));
    let (digits, is_float) = match radix {
        Some(_) => (scanner.take_while(|char| char.is_ascii_hexdigit() || char == '_'), false),
        None => scanner.decimal(|char| char.is_ascii_digit() || char == '_'),
    };
    let digits = digits.replace('_', "");
    let suffix = ["l", "L", "f", "F", "d", "D"].into_iter().find(|suffix| scanner.take(suffix));
    let number = match (suffix, is_float) {
        (None | Some("l" | "L"), false) => {
            let radix = radix.unwrap_or(if digits.starts_with('0') { 8 } else { 10 });
            i128::from_str_radix(&digits, radix).ok().map(Literal::Int)
        }
        (Some("l" | "L"), true) => None,
        (Some("f" | "F"), _) => {
            digits.parse().ok().map(|float| Literal::Float(crate::data::schema::widen(float)))
        }
        _ => digits.parse().ok().map(Literal::Float),
    };
    scanner.number(start, number)
}
