//! The encoding in which a filter travels to suppliers and is stored.
//!
//! A term is a tag, its own data, and then its operands. A text travels as text, which the receiver parses
//! again. So the syntax tree is no part of the format, and a peer's filter passes the same checks as a local
//! one.

use std::sync::Arc;

use fanfare_multicast::wire::{Malformed, Put, Reader};

use super::error::{FilterError, check_size};
use super::expression::Language;
use super::term::{Term, TermKind, TypeGlob};
use crate::base::limits::{INTERFACE_BYTES, NESTING};
use crate::data::schema::Method;

/// The first byte of each kind of term.
mod tag {
    pub const ALL: u8 = 0;
    pub const SQL: u8 = 1;
    pub const ETCL: u8 = 2;
    pub const TYPES: u8 = 3;
    pub const NOT: u8 = 4;
    pub const AND: u8 = 5;
    pub const OR: u8 = 6;
    /// It is no term, but precedes the outermost one: the methods whose defaults the filter sees.
    pub const METHODS: u8 = 7;
}

/// The most bytes that the encoding takes for each byte that the limit on a filter's size counts. The worst
/// case is a text of one byte, with its tag and its length.
const MAX_EXPANSION: usize = 6;

/// Appends `term` to `out`. A refused term has no encoding of its own, and is written as one that matches
/// nothing, as it does.
pub(super) fn encode(term: &Term, out: &mut Vec<u8>) {
    match term.kind() {
        TermKind::All => {
            out.u8(tag::ALL);
        }
        TermKind::Refused(_) => {
            out.u8(tag::NOT).u8(tag::ALL);
        }
        TermKind::Text(parsed) => {
            let tag = match parsed.language {
                Language::Sql => tag::SQL,
                Language::Etcl => tag::ETCL,
            };
            out.u8(tag).blob(parsed.text.as_bytes());
        }
        TermKind::Types(globs) => {
            out.u8(tag::TYPES).u32(globs.len() as u32);
            for glob in globs.iter() {
                out.blob(glob.family().as_bytes()).blob(glob.name().as_bytes());
            }
        }
        TermKind::Not(_) => {
            out.u8(tag::NOT);
        }
        TermKind::And(operands) => {
            out.u8(tag::AND).u32(operands.len() as u32);
        }
        TermKind::Or(operands) => {
            out.u8(tag::OR).u32(operands.len() as u32);
        }
    }
    for operand in term.kind().operands() {
        encode(operand, out);
    }
}

/// Appends `methods` to `out`, unless there are none.
pub(super) fn encode_methods(methods: &[Arc<Method>], out: &mut Vec<u8>) {
    if !methods.is_empty() {
        out.u8(tag::METHODS).u32(methods.len() as u32);
        for method in methods {
            out.blob(&method.encode());
        }
    }
}

/// Reads any methods at the start of `bytes`, and returns them with the rest.
pub(super) fn decode_methods(bytes: &[u8]) -> Result<(Vec<Arc<Method>>, &[u8]), FilterError> {
    let [tag::METHODS, encoded @ ..] = bytes else { return Ok((Vec::new(), bytes)) };
    let mut input = Reader::new(encoded);
    let mut methods = Vec::new();
    let mut size = 0;
    for _ in 0..input.u32().map_err(malformed)? {
        let method = input.blob().map_err(malformed)?;
        size += method.len();
        if size > INTERFACE_BYTES {
            return Err(malformed(Malformed));
        }
        methods.push(Arc::new(Method::decode(method).map_err(FilterError::new)?));
    }
    Ok((methods, input.rest()))
}

/// Reads the term at the start of `bytes`, which may come from a peer.
pub(super) fn decode(bytes: &[u8]) -> Result<Term, FilterError> {
    // Refuses at once what cannot be within the limit, which bounds the work below.
    check_size(bytes.len() / MAX_EXPANSION)?;
    read_term(&mut Reader::new(bytes), 0)
}

fn read_term(input: &mut Reader<'_>, depth: usize) -> Result<Term, FilterError> {
    let tag = input.u8().map_err(malformed)?;
    if depth > NESTING {
        return Err(FilterError::composed_too_deep());
    }
    let kind = match tag {
        tag::ALL => TermKind::All,
        tag::SQL => return Term::parse(Language::Sql, input.text().map_err(malformed)?),
        tag::ETCL => return Term::parse(Language::Etcl, input.text().map_err(malformed)?),
        tag::TYPES => TermKind::Types(read_globs(input).map_err(malformed)?),
        tag::NOT => TermKind::Not(read_term(input, depth + 1)?),
        tag::AND => TermKind::And(read_operands(input, depth + 1)?),
        tag::OR => TermKind::Or(read_operands(input, depth + 1)?),
        _ => return Err(malformed(Malformed)),
    };
    Term::try_new(kind)
}

fn read_operands(input: &mut Reader<'_>, depth: usize) -> Result<Vec<Term>, FilterError> {
    let count = input.u32().map_err(malformed)?;
    // The count is the peer's claim, so no room is reserved for it.
    let mut operands = Vec::new();
    for _ in 0..count {
        operands.push(read_term(input, depth)?);
    }
    Ok(operands)
}

fn read_globs(input: &mut Reader<'_>) -> Result<Arc<[TypeGlob]>, Malformed> {
    let count = input.u32()?;
    let mut globs = Vec::new();
    for _ in 0..count {
        let family = input.text()?;
        let name = input.text()?;
        globs.push(TypeGlob::new(family, name));
    }
    Ok(globs.into())
}

fn malformed(_: Malformed) -> FilterError {
    FilterError::new("the filter's encoding is malformed")
}
