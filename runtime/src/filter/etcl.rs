//! Parses Extended TCL. Each function is one level of precedence, loosest first.

use super::check;
use super::expression::{Comparison, Expression, Form, Language, Literal, Parsed};
use super::path::{Fact, Root, Step};
use super::scanner::{Parse, Scanner};

pub(super) fn parse(text: &str) -> Parse<Parsed> {
    let parsed = Scanner::new(Language::Etcl, text)?.parse(disjunction)?;
    check::without_schema(&parsed).map(|()| parsed)
}

fn disjunction(scanner: &mut Scanner<'_>) -> Parse {
    scanner.series("or", |scanner| scanner.series("and", comparison, Form::And), Form::Or)
}

fn comparison(scanner: &mut Scanner<'_>) -> Parse {
    let left = membership(scanner)?;
    match scanner.symbol("==").then_some(Comparison::Equal).or_else(|| scanner.inequality()) {
        Some(comparison) => {
            Ok(left.pair(membership(scanner)?, |operands| Form::Compare(comparison, operands)))
        }
        None if scanner.rest().starts_with('=') => {
            Err(scanner.error(scanner.offset, "Extended TCL compares with `==`, not `=`"))
        }
        None => Ok(left),
    }
}

fn membership(scanner: &mut Scanner<'_>) -> Parse {
    let mut left = scanner.sum(factor)?;
    if scanner.symbol("~") {
        left = left.pair(scanner.sum(factor)?, Form::Substring);
    }
    if scanner.keyword("in") {
        let list = Expression::new(scanner.offset, Form::Path(path(scanner)?));
        left = left.pair(list, Form::Element);
    }
    Ok(left)
}

fn factor(scanner: &mut Scanner<'_>) -> Parse {
    let offset = scanner.offset;
    if let Some(signed) = scanner.signed(factor) {
        return signed;
    }
    if scanner.symbol("(") {
        return scanner.bracketed(disjunction);
    }
    let form =
        if scanner.keyword("not") { Form::Not(Box::new(scanner.nested(factor)?)) } else { atom(scanner)? };
    Ok(Expression::new(offset, form))
}

fn atom(scanner: &mut Scanner<'_>) -> Parse<Form> {
    let offset = scanner.offset;
    if scanner.keyword("exist") {
        return path(scanner).map(Form::Exists);
    }
    if scanner.rest().starts_with('$') {
        return path(scanner).map(Form::Path);
    }
    if scanner.starts_with_number() {
        let number = match scanner.decimal(|char| char.is_ascii_digit()) {
            (digits, true) => digits.parse().ok().map(Literal::Float),
            (digits, false) => digits.parse().ok().map(Literal::Int),
        };
        return scanner.number(offset, number).map(Form::Literal);
    }
    let literal = match scanner.peek_word() {
        "" if scanner.take("'") => Literal::Text(string(scanner, offset)?.into()),
        "" | "and" | "or" | "in" => return Err(scanner.expected("a value")),
        "default" => {
            return Err(scanner.error(offset, "`default` tests a CORBA union, which events do not have"));
        }
        _ => match scanner.word("a value")? {
            "TRUE" => Literal::Bool(true),
            "FALSE" => Literal::Bool(false),
            member => Literal::Text(member.into()),
        },
    };
    scanner.skip_space();
    Ok(Form::Literal(literal))
}

/// The rest of the string that began at `start`.
fn string(scanner: &mut Scanner<'_>, start: usize) -> Parse<String> {
    let mut text = String::new();
    loop {
        let offset = scanner.offset;
        text.push(match scanner.next_char() {
            None => return Err(scanner.error(start, "this ' is never closed")),
            Some('\'') => return Ok(text),
            Some('\\') => match scanner.next_char() {
                Some(escaped @ ('\'' | '\\')) => escaped,
                _ => return Err(scanner.error(offset, r"the only escapes are \' and \\")),
            },
            Some(char) => char,
        });
    }
}

fn path(scanner: &mut Scanner<'_>) -> Parse<usize> {
    let offset = scanner.offset;
    if !scanner.take("$") {
        return Err(scanner.expected("a path that starts with `$`"));
    }
    let variable = Some(scanner.peek_word()).filter(|name| !name.is_empty() && scanner.take(name));
    let mut steps = Vec::from_iter(variable.map(|name| Step::Name(name.into())));
    while let Some(step) = step(scanner)? {
        steps.push(step);
    }
    let (root, used) = if variable.is_some() { variable_root(&steps) } else { long_root(&steps) };
    steps.drain(..used);
    Ok(scanner.path(offset, root, steps))
}

fn step(scanner: &mut Scanner<'_>) -> Parse<Option<Step>> {
    let offset = scanner.offset;
    let corba = |scanner: &Scanner<'_>, what: &str| {
        Err(scanner.error(
            offset,
            format_args!("`.{what}` is for CORBA's unions and type ids, which events do not have"),
        ))
    };
    Ok(Some(if scanner.take("[") {
        scanner.index()?
    } else if scanner.symbol("(") {
        let name = scanner.word("a name")?;
        scanner.skip_space();
        if !scanner.take(")") {
            return Err(scanner.expected("`)`"));
        }
        Step::Lookup(name.into())
    } else if !scanner.take(".") {
        return Ok(None);
    } else if scanner.starts_with_digit() {
        Step::Position(scanner.position()?)
    } else if scanner.rest().starts_with('(') {
        return corba(scanner, "(…)");
    } else {
        match scanner.word("a name or a position")? {
            "_length" => Step::Length,
            name @ ("_d" | "_type_id" | "_repos_id") => return corba(scanner, name),
            name => Step::Name(name.into()),
        }
    }))
}

/// The names of the first few steps, with an empty one for any other step.
fn names(steps: &[Step]) -> [&str; 4] {
    std::array::from_fn(|at| if let Some(Step::Name(name)) = steps.get(at) { &**name } else { "" })
}

/// Where `$name…` starts, and how many of its steps that accounts for.
fn variable_root(steps: &[Step]) -> (Root, usize) {
    match names(steps) {
        ["curtime", "time", ..] => (Root::Fact(Fact::Clock), 2),
        ["curtime", ..] => (Root::Fact(Fact::Clock), 1),
        ["record_id", ..] => (Root::Fact(Fact::RecordId), 1),
        ["record_time", ..] => (Root::Fact(Fact::RecordTime), 1),
        ["domain_name", ..] => (Root::Fact(Fact::Family), 1),
        ["type_name" | "event_type", ..] => (Root::Fact(Fact::Type), 1),
        ["event_name", ..] => (Root::Fact(Fact::Name), 1),
        _ => (Root::HeaderFirst, 0),
    }
}

/// Likewise for a path that starts with a bare `$`.
fn long_root(steps: &[Step]) -> (Root, usize) {
    match (names(steps), steps) {
        (["header", "fixed_header", "event_type", "domain_name"], _) => (Root::Fact(Fact::Family), 4),
        (["header", "fixed_header", "event_type", "type_name"], _) => (Root::Fact(Fact::Type), 4),
        (["header", "fixed_header", "event_name", _], _) => (Root::Fact(Fact::Name), 3),
        (["header", "variable_header", ..], _) => (Root::Header, 2),
        (["filterable_data", ..], _) => (Root::Fields, 1),
        (["remainder_of_body", ..], _) => (Root::Body, 1),
        // These mean nothing for fields, and are all that there is to say of an untyped event.
        (_, [] | [Step::Index(_) | Step::Length, ..]) => (Root::Body, 0),
        _ => (Root::Fields, 0),
    }
}
