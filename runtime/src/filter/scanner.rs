//! Reads filter text for both parsers, and holds the parts of the grammar that they share.

use std::fmt::Display;

use super::FilterError;
use super::expression::{Comparison, Expression, Form, Language, Literal, Operator, Parsed};
use super::path::{Path, Root, Step};
use crate::base::limits::{FILTER_BYTES, NESTING};

pub(super) type Parse<T = Expression> = Result<T, FilterError>;

/// One level of a grammar.
pub(super) type Rule = fn(&mut Scanner<'_>) -> Parse;

/// A place in a text. Between tokens it is past any white space.
#[derive(Debug)]
pub(super) struct Scanner<'a> {
    language: Language,
    text: &'a str,
    pub offset: usize,
    depth: usize,
    paths: Vec<Path>,
}

pub(super) fn check_size(bytes: usize) -> Parse<()> {
    if bytes > FILTER_BYTES {
        return Err(FilterError::new(format_args!(
            "the filter has {bytes} bytes, and the limit is {FILTER_BYTES}"
        )));
    }
    Ok(())
}

impl<'a> Scanner<'a> {
    pub fn new(language: Language, text: &'a str) -> Parse<Self> {
        check_size(text.len())?;
        let mut scanner = Self { language, text, offset: 0, depth: 0, paths: Vec::new() };
        scanner.skip_space();
        Ok(scanner)
    }

    /// Parses all of the text as `rule`.
    pub fn parse(mut self, rule: Rule) -> Parse<Parsed> {
        let root = rule(&mut self)?;
        if !self.rest().is_empty() {
            return Err(self.expected("an operator or the end"));
        }
        Ok(Parsed { language: self.language, text: self.text.into(), root, paths: self.paths })
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    pub fn error(&self, offset: usize, cause: impl Display) -> FilterError {
        FilterError::at(self.text, offset, cause)
    }

    pub fn expected(&self, what: &str) -> FilterError {
        let found = match (self.peek_word(), self.rest().chars().next()) {
            (_, None) => "the end".to_owned(),
            ("", Some('&')) => "`&`; write AND".to_owned(),
            ("", Some('|')) => "`|`; write OR".to_owned(),
            ("", Some(char)) => format!("`{char}`"),
            (word, _) => format!("`{word:.40}`"),
        };
        self.error(self.offset, format_args!("expected {what}, and found {found}"))
    }

    pub fn skip_space(&mut self) {
        self.take_while(char::is_whitespace);
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|char| !wanted(char)).unwrap_or(rest.len())];
        self.offset += taken.len();
        taken
    }

    pub fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|char| self.offset += char.len_utf8())
    }

    /// Takes `symbol` if it is next, but no white space after it.
    pub fn take(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.offset += if found { symbol.len() } else { 0 };
        found
    }

    /// Takes `symbol` as a token, if it is next.
    pub fn symbol(&mut self, symbol: &str) -> bool {
        self.take(symbol).then(|| self.skip_space()).is_some()
    }

    pub fn require(&mut self, symbol: &str) -> Parse<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn one_of<T: Copy>(&mut self, symbols: &[(&str, T)]) -> Option<T> {
        symbols.iter().find(|(symbol, _)| self.symbol(symbol)).map(|(_, meaning)| *meaning)
    }

    /// The name or keyword that is next, or else nothing.
    pub fn peek_word(&self) -> &'a str {
        let rest = self.rest();
        let is_letter = |char: char| {
            char.is_alphanumeric() || char == '_' || (char == '$' && self.language == Language::Sql)
        };
        let word = &rest[..rest.find(|char| !is_letter(char)).unwrap_or(rest.len())];
        if word.starts_with(|char: char| char.is_ascii_digit()) { "" } else { word }
    }

    /// Takes a name, but no white space after it.
    pub fn word(&mut self, what: &str) -> Parse<&'a str> {
        let word = self.peek_word();
        self.offset += word.len();
        if word.is_empty() { Err(self.expected(what)) } else { Ok(word) }
    }

    /// Takes `keyword` as a token, if it is next.
    pub fn keyword(&mut self, keyword: &str) -> bool {
        let word = self.peek_word();
        (word == keyword || (self.language == Language::Sql && word.eq_ignore_ascii_case(keyword)))
            && self.symbol(word)
    }

    pub fn starts_with_digit(&self) -> bool {
        self.rest().starts_with(|char: char| char.is_ascii_digit())
    }

    pub fn starts_with_number(&self) -> bool {
        let rest = self.rest();
        rest.strip_prefix('.').unwrap_or(rest).starts_with(|char: char| char.is_ascii_digit())
    }

    pub fn position(&mut self) -> Parse<usize> {
        if !self.starts_with_digit() {
            return Err(self.expected("a position, from 0"));
        }
        let start = self.offset;
        self.take_while(|char| char.is_ascii_digit())
            .parse()
            .map_err(|_| self.error(start, "the position is too large"))
    }

    /// The rest of `[N]`.
    pub fn index(&mut self) -> Parse<Step> {
        self.skip_space();
        let index = self.position()?;
        self.skip_space();
        if self.take("]") { Ok(Step::Index(index)) } else { Err(self.expected("`]`")) }
    }

    /// Takes digits with any fraction and exponent, and says whether there was either.
    pub fn decimal(&mut self, is_digit: fn(char) -> bool) -> (&'a str, bool) {
        let start = self.offset;
        let whole = self.take_while(is_digit).len();
        if self.take(".") {
            self.take_while(is_digit);
        }
        let mantissa_end = self.offset;
        if self.take("e") || self.take("E") {
            _ = self.take("+") || self.take("-");
            if self.take_while(is_digit).is_empty() {
                self.offset = mantissa_end;
            }
        }
        (&self.text[start..self.offset], self.offset > start + whole)
    }

    /// Ends the number that began at `start`, which is `None` if its digits did not parse.
    pub fn number(&mut self, start: usize, number: Option<Literal>) -> Parse<Literal> {
        let trailing = self.take_while(|char| char.is_alphanumeric() || matches!(char, '_' | '.'));
        let text = &self.text[start..self.offset];
        self.skip_space();
        let refuse = |why| Err(self.error(start, format_args!("`{text:.40}` {why}")));
        match number.filter(|_| trailing.is_empty()) {
            Some(Literal::Int(int)) if int > u64::MAX.into() => refuse("does not fit in 64 bits"),
            Some(Literal::Float(float)) if float.is_infinite() => refuse("is too large for a float"),
            Some(number) => Ok(number),
            None => refuse("is not a number"),
        }
    }

    /// Parses `rule` one level deeper.
    pub fn nested(&mut self, rule: Rule) -> Parse {
        if self.depth == NESTING {
            return Err(self.error(
                self.offset,
                format_args!("the filter nests deeper than the limit of {NESTING} levels"),
            ));
        }
        self.depth += 1;
        let expression = rule(self)?;
        self.depth -= 1;
        Ok(expression)
    }

    /// The rest of an expression in brackets.
    pub fn bracketed(&mut self, rule: Rule) -> Parse {
        let inner = self.nested(rule)?;
        self.require(")").map(|()| inner)
    }

    /// One or more of `operand`, with `keyword` between them.
    pub fn series(&mut self, keyword: &str, operand: Rule, form: fn(Vec<Expression>) -> Form) -> Parse {
        let (offset, first) = (self.offset, operand(self)?);
        if !self.keyword(keyword) {
            return Ok(first);
        }
        let mut operands = vec![first, operand(self)?];
        while self.keyword(keyword) {
            operands.push(operand(self)?);
        }
        Ok(Expression::new(offset, form(operands)))
    }

    /// Sums of products of `factor`.
    pub fn sum(&mut self, factor: Rule) -> Parse {
        const TIMES: &[(&str, Operator)] = &[("*", Operator::Multiply), ("/", Operator::Divide)];
        self.chain(&[("+", Operator::Add), ("-", Operator::Subtract)], |scanner| scanner.chain(TIMES, factor))
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: impl Fn(&mut Scanner<'_>) -> Parse,
    ) -> Parse {
        let (first, mut rest) = (operand(self)?, Vec::new());
        while let Some(operator) = self.one_of(operators) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { first.wrap(|first| Form::Arithmetic(first, rest)) })
    }

    /// A sign and the `operand` after it, if a sign is next.
    pub fn signed(&mut self, operand: Rule) -> Option<Parse> {
        let (offset, negative) = (self.offset, self.one_of(&[("-", true), ("+", false)])?);
        Some(self.nested(operand).and_then(|operand| {
            let form = match operand.form {
                Form::Literal(Literal::Int(int)) if negative && -int < i64::MIN.into() => {
                    return Err(self.error(offset, format_args!("`-{int}` does not fit in 64 bits")));
                }
                Form::Literal(Literal::Int(int)) => {
                    Form::Literal(Literal::Int(if negative { -int } else { int }))
                }
                Form::Literal(Literal::Float(float)) => {
                    Form::Literal(Literal::Float(if negative { -float } else { float }))
                }
                _ => Form::Sign { negative, operand: Box::new(operand) },
            };
            Ok(Expression::new(offset, form))
        }))
    }

    /// `!=` or a comparison that orders.
    pub fn inequality(&mut self) -> Option<Comparison> {
        use Comparison::*;
        self.one_of(&[("!=", Unequal), ("<=", AtMost), (">=", AtLeast), ("<", Less), (">", Greater)])
    }

    /// Ends a path that began at `offset`, and returns its place in the list of paths.
    pub fn path(&mut self, offset: usize, root: Root, steps: Vec<Step>) -> usize {
        self.skip_space();
        self.paths.push(Path { offset, root, steps });
        self.paths.len() - 1
    }
}
