//! Reads the characters and tokens of a filter's text, for the parsers of both languages.
//!
//! There is no separate pass that makes tokens, because white space matters inside a path or a number. The
//! methods for a *token* or a *keyword* skip the white space that follows, and the other `eat` methods do
//! not.

use std::fmt::Display;

use super::error::{FilterError, check_size};
use super::expression::{Expr, Language, Literal, ParsedText};
use super::path::Path;
use crate::base::limits::NESTING;

pub(super) type ParseResult<T = Expr> = Result<T, FilterError>;

/// A function that parses one level of a grammar.
pub(super) type Rule = fn(&mut Scanner<'_>) -> ParseResult;

/// A position in a text that is being parsed. Between tokens, the position is past any white space.
#[derive(Debug)]
pub(super) struct Scanner<'a> {
    language: Language,
    text: &'a str,
    /// How many bytes of `text` have been read.
    offset: usize,
    /// How many brackets and prefix operators are open. Its limit keeps the parser within its stack.
    depth: usize,
    /// The paths that have been read so far.
    paths: Vec<Path>,
}

/// The digits of a decimal number, as [`Scanner::eat_decimal`] found them.
#[derive(Debug)]
pub(super) struct Decimal<'a> {
    pub text: &'a str,
    /// Whether the number has a fraction or an exponent.
    pub is_float: bool,
}

impl<'a> Scanner<'a> {
    /// Starts at the first token of `text`. Fails if the text is too large.
    pub fn new(language: Language, text: &'a str) -> ParseResult<Self> {
        check_size(text.len())?;
        let mut scanner = Self { language, text, offset: 0, depth: 0, paths: Vec::new() };
        scanner.skip_space();
        Ok(scanner)
    }

    /// Parses the whole text by `rule`.
    pub fn parse_all(mut self, rule: Rule) -> ParseResult<ParsedText> {
        let root = rule(&mut self)?;
        debug_assert_eq!(self.depth, 0);
        if !self.rest().is_empty() {
            return Err(self.expected("an operator or the end"));
        }
        Ok(ParsedText { language: self.language, text: self.text.into(), root, paths: self.paths })
    }

    /// Parses `rule` one level deeper. Every recursion of a grammar must pass through here.
    pub fn parse_nested(&mut self, rule: Rule) -> ParseResult {
        if self.depth == NESTING {
            let cause = format!("the filter nests deeper than the limit of {NESTING} levels");
            return Err(self.error(self.offset, cause));
        }
        self.depth += 1;
        let expr = rule(self)?;
        self.depth -= 1;
        Ok(expr)
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The text that has not been read.
    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// An error about the mistake at the byte `offset`.
    pub fn error(&self, offset: usize, cause: impl Display) -> FilterError {
        FilterError::at(self.text, offset, cause)
    }

    /// An error that says that `what` should come next, and what comes instead.
    pub fn expected(&self, what: &str) -> FilterError {
        let word = self.peek_word();
        let found = match self.rest().chars().next() {
            None => "the end".to_owned(),
            Some(_) if !word.is_empty() => format!("`{word:.40}`"),
            Some('&') => "`&`; write AND".to_owned(),
            Some('|') => "`|`; write OR".to_owned(),
            Some(char) => format!("`{char}`"),
        };
        self.error(self.offset, format_args!("expected {what}, and found {found}"))
    }

    /// The name or keyword that comes next, or else an empty string.
    pub fn peek_word(&self) -> &'a str {
        if self.is_at_digit() {
            return "";
        }
        let is_sql = self.language == Language::Sql;
        self.peek_while(|char| char.is_alphanumeric() || char == '_' || (char == '$' && is_sql))
    }

    fn peek_while(&self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest.find(|char| !is_wanted(char)).unwrap_or(rest.len());
        &rest[..len]
    }

    pub fn is_at_digit(&self) -> bool {
        self.rest().starts_with(|char: char| char.is_ascii_digit())
    }

    /// Whether a number comes next, such as `5` or `.5`.
    pub fn is_at_number(&self) -> bool {
        let rest = self.rest();
        let digits = rest.strip_prefix('.').unwrap_or(rest);
        digits.starts_with(|char: char| char.is_ascii_digit())
    }

    pub fn skip_space(&mut self) {
        self.eat_while(char::is_whitespace);
    }

    pub fn eat_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let eaten = self.peek_while(is_wanted);
        self.offset += eaten.len();
        eaten
    }

    pub fn eat_char(&mut self) -> Option<char> {
        let char = self.rest().chars().next()?;
        self.offset += char.len_utf8();
        Some(char)
    }

    /// Reads `symbol` if it comes next, and says whether it did.
    pub fn eat(&mut self, symbol: &str) -> bool {
        if !self.rest().starts_with(symbol) {
            return false;
        }
        self.offset += symbol.len();
        true
    }

    /// Reads a name. If none comes next, the error says that `what` was expected.
    pub fn eat_word(&mut self, what: &str) -> ParseResult<&'a str> {
        let word = self.peek_word();
        if word.is_empty() {
            return Err(self.expected(what));
        }
        self.offset += word.len();
        Ok(word)
    }

    /// Like [`eat_word`](Self::eat_word), for Extended TCL, in which a backslash makes a keyword a name.
    pub fn eat_escapable_word(&mut self, what: &str) -> ParseResult<&'a str> {
        self.eat("\\");
        self.eat_word(what)
    }

    /// Reads `token` if it comes next, and says whether it did.
    pub fn eat_token(&mut self, token: &str) -> bool {
        if !self.eat(token) {
            return false;
        }
        self.skip_space();
        true
    }

    /// Reads `token`, which must come next.
    pub fn expect_token(&mut self, token: &str) -> ParseResult<()> {
        if !self.eat_token(token) {
            return Err(self.expected(&format!("`{token}`")));
        }
        Ok(())
    }

    /// Reads the first token in `table` that comes next, and returns its meaning. So `<=` must be listed
    /// before `<`.
    pub fn eat_token_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        for (token, meaning) in table {
            if self.eat_token(token) {
                return Some(*meaning);
            }
        }
        None
    }

    /// Reads `keyword` if it is the next whole word, and says whether it did. Only SQL ignores case.
    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let word = self.peek_word();
        let is_keyword = match self.language {
            Language::Sql => word.eq_ignore_ascii_case(keyword),
            Language::Etcl => word == keyword,
        };
        is_keyword && self.eat_token(word)
    }

    /// Reads digits, with a fraction and an exponent if they follow.
    pub fn eat_decimal(&mut self, is_digit: fn(char) -> bool) -> Decimal<'a> {
        let start = self.offset;
        self.eat_while(is_digit);
        let integer_end = self.offset;
        if self.eat(".") {
            self.eat_while(is_digit);
        }
        let mantissa_end = self.offset;
        if self.eat("e") || self.eat("E") {
            if !self.eat("+") {
                self.eat("-");
            }
            if self.eat_while(is_digit).is_empty() {
                // Without digits, the `e` starts no exponent.
                self.offset = mantissa_end;
            }
        }
        Decimal { text: &self.text[start..self.offset], is_float: self.offset > integer_end }
    }

    /// Ends the token of the number that began at `start`, and checks its range. `number` is `None` if the
    /// digits did not parse.
    pub fn finish_number(&mut self, start: usize, number: Option<Literal>) -> ParseResult<Literal> {
        let trailing = self.eat_while(|char| char.is_alphanumeric() || matches!(char, '_' | '.'));
        let text = &self.text[start..self.offset];
        self.skip_space();
        let problem = match number {
            None if text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) => {
                "is not a number: one that starts with 0 is octal, and a date goes in single quotes"
            }
            None if text.bytes().all(|byte| byte.is_ascii_digit()) => "does not fit in 128 bits",
            None => "is not a number",
            Some(_) if !trailing.is_empty() => "is not a number",

            Some(Literal::Float(float)) if float.is_infinite() => "is too large for a float",
            Some(number) => return Ok(number),
        };
        Err(self.error(start, format_args!("`{text:.40}` {problem}")))
    }

    /// Ends the token of `path`, and returns the index that the path has in [`ParsedText::paths`].
    pub fn finish_path(&mut self, path: Path) -> usize {
        self.skip_space();
        self.paths.push(path);
        self.paths.len() - 1
    }
}
